use bailiwick_manifest::{Agent, Defaults, Eval, Flow, Format, Manifest, Skill, Tool};
use serde_json::Value;

use crate::{FULL_MANIFEST, codes, manifest};

fn fits(format: Format, yaml: &str) -> bool {
    jsonschema::validator_for(&format.schema())
        .unwrap()
        .is_valid(&serde_yaml::from_str::<Value>(yaml).unwrap())
}

#[test]
fn the_manifest_schema_agrees_with_the_reader() {
    let bad = [
        "mount: {}",
        "mounts: { uploads: { work: [] } }",
        "agent: { role: a }",
        "inputs: { a: { type: text } }",
        "policy: { fs: { x: 1 } }",
    ];
    let good = [
        "mounts: { references: { kb: { spaces: [a] }, externalProjects: { repos: u } } }",
        "agent: { slug: a, phase: b }",
        "env: [{ name: A, value: 1 }]",
    ];
    for text in bad.into_iter().chain(good).map(manifest).chain([FULL_MANIFEST.to_owned()]) {
        assert_eq!(fits(Format::Manifest, &text), Manifest::read("m", &text).value.is_some(), "{text}");
    }
}

#[test]
fn frontmatter_as_it_is_written_fits_its_schema() {
    let cases = [
        (
            Format::AgentsMd,
            "{ budget: 60, notify: { email: a@b.example, events: [failed] }, network: { level: trusted } }",
        ),
        (
            Format::Agent,
            "{ tools: [read, bash: ask], skills: [[x]], budget: $2, manifest: a@^1, policy: { fs: { read: . } } }",
        ),
        (Format::Skill, "{ name: a, allowed-tools: Read Bash, version: 1.0 }"),
        (Format::Tool, "{ run: a.py, args: { n: a number }, timeout: 30 }"),
        (Format::Flow, "{ trigger: flow, after: other, approve_within: 2h }"),
        (Format::Eval, "{ agent: a }"),
        (Format::Policy, "{ proc: { allow: true }, limits: { memory: 2GiB } }"),
    ];
    for (format, yaml) in cases {
        assert!(fits(format, yaml) && fits(format, "{}") && !fits(format, "[]"), "{format:?}");
    }
}

#[test]
fn every_key_of_a_schema_is_one_that_its_reader_knows() {
    let is_known = |format, key: &str| {
        let text = |more| format!("---\n{more}\n{key}:\n---\n");
        let found = match format {
            Format::AgentsMd => vec![codes(&Defaults::read("f", &text("")))],
            Format::Agent => vec![codes(&Agent::read("f", &text("")))],
            Format::Skill => vec![codes(&Skill::read("f", &text("")))],
            Format::Flow => vec![codes(&Flow::read("f", &text("")))],
            Format::Eval => vec![codes(&Eval::read("f", &text("")))],
            _ => ["", "run: a", "command: a", "url: a"]
                .map(|more| codes(&Tool::read("f", &text(more))))
                .to_vec(),
        };
        found.iter().any(|codes| !codes.contains(&"unknown-key"))
    };
    for format in [Format::AgentsMd, Format::Agent, Format::Skill, Format::Tool, Format::Flow, Format::Eval] {
        assert!(!is_known(format, "invented"));
        for key in format.schema()["properties"].as_object().unwrap().keys() {
            assert!(is_known(format, key), "{format:?} does not read `{key}`");
        }
    }
}

#[test]
fn the_committed_schemas_are_current() {
    for format in Format::ALL {
        let file = format!("{}/../../schemas/{}.json", env!("CARGO_MANIFEST_DIR"), format.as_str());
        let committed: Value = serde_json::from_str(&std::fs::read_to_string(&file).unwrap()).unwrap();
        assert!(committed == format.schema(), "run: bailiwick schema {} > {file}", format.as_str());
    }
}
