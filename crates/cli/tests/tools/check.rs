//! What `check` says of TypeScript.

use serde_json::Value;

use crate::place::Place;

/// Each fault as `file:line code`.
fn faults(place: &Place, paths: &str) -> Vec<String> {
    let report: Value =
        serde_json::from_str(&place.sh(&format!("bailiwick check --json {paths}")).stdout).unwrap();
    let brief = |fault: &Value| {
        let file = fault["file"].as_str().unwrap().rsplit('/').next().unwrap();
        format!("{file}:{} {}", fault["line"], fault["code"].as_str().unwrap())
    };
    report["diagnostics"].as_array().unwrap().iter().map(brief).collect()
}

#[test]
fn check_reads_tool_files_and_what_they_import() {
    let place = Place::new()
        .with("agents/clerk/agent.md", "---\ntools: [own]\n---\nWork.")
        .with("agents/clerk/tools/own.ts", "\nexport const guess = () => 1")
        .with("tools/sound.ts", "export const one = (): number => 1")
        .with("tools/greet.md", "---\nrun: hello.mjs\n---")
        .with("tools/hello.mjs", "console.log('hello')")
        .with("tools/idle.mjs", "console.log('hello')")
        .with("tools/uses.ts", "import { two } from '../lib/two'\nexport const f = (): number => two")
        .with("lib/two.ts", "\n\nexport const two = (");
    assert_eq!(
        faults(&place, ""),
        ["own.ts:2 unannotated", "two.ts:3 syntax", "idle.mjs:1 no-tools", "uses.ts:1 import"]
    );
    assert_eq!(faults(&place, "tools/uses.ts"), ["two.ts:3 syntax", "uses.ts:1 import"]);
    place.sh("bailiwick check tools/sound.ts").ok();
}

#[test]
fn check_evaluates_the_config_and_says_what_policy_to_add() {
    let mut place = Place::new();
    for (config, expected) in [
        ("\nexport default defineAgent({})", &["axon.config.ts:2 no-policy"][..]),
        ("export default defineAgent({ policy: { fs: { read: './data' } } })", &[]),
        ("export default defineAgent({ polcy: {} })", &["axon.config.ts:1 config"]),
        (
            "export default defineAgent({\npolicy: { proc: { allow: 'bash *' } } })",
            &["axon.config.ts:2 grants-any-command"],
        ),
        ("\nexport default defineAgent({", &["axon.config.ts:2 syntax"]),
    ] {
        place = place.with("axon.config.ts", config);
        assert_eq!(faults(&place, ""), expected, "{config}");
        assert_eq!(faults(&place, "axon.config.ts"), expected, "{config}");
    }
    place
        .with("axon.config.ts", "export default defineAgent({})")
        .sh("bailiwick check")
        .ends(0, "policy: { fs: { read:");
}
