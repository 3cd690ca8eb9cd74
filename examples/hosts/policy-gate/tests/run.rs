//! The example runs, and the engine stays light.

use std::process::Command;

#[test]
fn it_asks_once_and_refuses_twice() {
    let output = Command::new(env!("CARGO_BIN_EXE_policy-gate")).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let outcomes: Vec<_> = text.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(outcomes, ["go", "asked", "go", "go", "refused", "refused"], "{text}");
}

#[test]
fn the_engine_needs_no_async_runtime_yaml_parser_or_c_compiler() {
    let arguments = "tree --offline --package policy-gate --edges normal,build --prefix none".split(' ');
    let tree =
        String::from_utf8(Command::new(env!("CARGO")).args(arguments).output().unwrap().stdout).unwrap();
    let crates: Vec<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    assert!(crates.contains(&"idna"), "{tree}");
    let is_heavy = |name: &&str| {
        ["tokio", "async", "futures", "yaml", "-sys"].iter().any(|part| name.contains(part)) || *name == "cc"
    };
    assert_eq!(crates.into_iter().filter(is_heavy).collect::<Vec<_>>(), [""; 0]);
}
