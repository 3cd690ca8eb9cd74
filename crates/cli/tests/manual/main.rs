//! The manual against the command.
#![cfg(test)]

mod axon;
mod foldrun;
mod images;
mod sandbox;
mod tools;
mod transcript;
mod view;

use std::process::Command;

use scripted_model::{Reply, Server};
use serde_json::json;
use test_support::{Ran, repository};

fn page(name: &str) -> String {
    std::fs::read_to_string(repository(name)).unwrap()
}

fn bailiwick(arguments: &[&str]) -> String {
    Ran::of(Command::new(env!("CARGO_BIN_EXE_bailiwick")).args(arguments)).ok()
}

#[test]
fn the_tutorial_goes_as_it_shows() {
    let read = Reply::call("read.file", json!({ "path": "workspace/storage/bank.key" }));
    let model = Server::scripted([read, Reply::text("I may not read that.")]);
    let variables = [("BAILIWICK_BASE_URL", &*model.url()), ("BAILIWICK_MODEL", "any")];
    transcript::run(&page("docs/tutorial.md"), &variables);
    assert!(!model.requests()[1].results()[0].contains("1234"));
}

#[test]
fn the_readme_s_policy_holds_as_shown() {
    let readme = page("README.md");
    let policy = readme.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let before = "```console
$ git init -q project && cd project && mkdir api && echo TOKEN=1 > api/.env
$ echo \"$POLICY\" > agent-policy.yaml
```";
    let after = "```console\n$ git ls-files\nagent-policy.yaml\n```";
    transcript::run(&[before, &readme, after].join("\n"), &[("POLICY", policy)]);
}

#[test]
fn the_policy_commands_go_as_shown() {
    transcript::run(&page("docs/policy-engine.md"), &[]);
}

#[test]
fn every_command_is_in_the_index_of_commands() {
    let (help, index) = (bailiwick(&["--help"]), page("docs/architecture.md"));
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names: Vec<_> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help").collect();
    assert!(names.contains(&"exec"));
    let is_indexed = |name: &&str| ["`", " "].iter().any(|end| index.contains(&format!("`{name}{end}")));
    assert_eq!(names.into_iter().filter(|name| !is_indexed(name)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = regex::Regex::new(r"\]\(([^:)#]*)(?:#([^)]+))?\)").unwrap();
    let entries = ignore::Walk::new(repository("docs")).map(|entry| entry.unwrap().into_path());
    let mut broken = Vec::new();
    for file in entries.filter(|path| path.is_file()).chain([repository("README.md").into()]) {
        for found in link.captures_iter(&std::fs::read_to_string(&file).unwrap()) {
            let target = if found[1].is_empty() { file.clone() } else { file.with_file_name(&found[1]) };
            let has_heading = |wanted: &str| {
                let text = std::fs::read_to_string(&target).unwrap();
                let headings = text.lines().filter(|line| line.starts_with('#'));
                headings.map(anchor).any(|heading| heading == wanted)
            };
            if !target.exists() || !found.get(2).is_none_or(|heading| has_heading(heading.as_str())) {
                broken.push(format!("{}: {}", file.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|&character| character.is_alphanumeric() || "-_".contains(character)).collect()
}

#[test]
fn a_reader_that_stops_early_is_no_failure() {
    for arguments in [["completions", "bash"], ["schema", "manifest"]] {
        let (_, closed) = std::io::pipe().unwrap();
        let output =
            Command::new(env!("CARGO_BIN_EXE_bailiwick")).args(arguments).stdout(closed).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn bash_completes_a_command_and_an_option() {
    let complete = |words: &str| {
        let script = format!(
            "{}\nCOMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _bailiwick bailiwick ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo -n ${{COMPREPLY[@]}}",
            bailiwick(&["completions", "bash"])
        );
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, script).unwrap();
        String::from_utf8(Command::new("bash").arg(file.path()).output().unwrap().stdout).unwrap()
    };
    assert_eq!(complete("bailiwick harv"), "harvest");
    assert_eq!(complete("bailiwick apply --sess"), "--session");
}
