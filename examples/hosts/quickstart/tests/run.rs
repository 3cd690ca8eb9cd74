//! Runs the example as people will: on this machine as it is, and as a machine that lacks things.

#![cfg(test)]

use std::process::Command;

/// Checks the example's output, and gives what the kernel said of the second write.
fn refusal_after(set_up: &str, wrapper: &str) -> String {
    let script = format!("{set_up} && exec {wrapper} \"$0\"");
    let mut command = Command::new("unshare");
    command.args(["--user", "--map-root-user", "--mount", "sh", "-c", &script]);
    check(command.arg(env!("CARGO_BIN_EXE_quickstart")))
}

fn check(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{text}{}", String::from_utf8_lossy(&output.stderr));
    for expected in [
        "org wins over biome",
        "apply    Applied",
        "again    Unchanged",
        "deliverables/notes.md: done",
        "begins \"Search is twice as fast.\"",
        "begins \"# House style\"",
    ] {
        assert!(text.contains(expected), "no `{expected}` in:\n{text}");
    }
    text.lines().find_map(|line| line.split_once("guide.md: ")).unwrap().1.to_owned()
}

const NO_NAMESPACES: &str = "echo 0 > /proc/sys/user/max_user_namespaces";
const NO_CAPABILITIES: &str = "setpriv --bounding-set=-all --inh-caps=-all";

#[test]
fn as_it_is() {
    assert!(check(&mut Command::new(env!("CARGO_BIN_EXE_quickstart"))).contains("os error"));
}

#[test]
fn as_an_ordinary_user_without_fuse() {
    let no_fuse = "{ [ ! -e /dev/fuse ] || mount --bind /dev/null /dev/fuse; }";
    assert!(
        refusal_after(no_fuse, "unshare --map-user=1000 --map-group=1000")
            .starts_with("Read-only file system")
    );
}

#[test]
fn as_root_without_user_namespaces() {
    assert!(refusal_after(NO_NAMESPACES, "").starts_with("Permission denied"));
}

#[test]
fn without_privileges_or_user_namespaces() {
    assert!(refusal_after(NO_NAMESPACES, NO_CAPABILITIES).starts_with("Permission denied"));
}
