use serde_json::{Value, json};

use crate::layer;

fn findings(document: Value) -> Vec<String> {
    layer(document)
        .document
        .check()
        .iter()
        .map(|finding| format!("{} {}", finding.key, finding.code))
        .collect()
}

#[test]
fn a_sound_policy_has_no_finding() {
    let sound = json!({
        "fs": {
            "read": [".", "!private", "~/notes/*.md", "app/[id]/**", ".env*"], "write": ["data/**", "**/*.lock"],
            "deny": [".env*", "!.env.example", "keys/*", "!keys/README", "data/private", "caf[eé]"], "escalate": {"write": "package.json"},
        },
        "network": {"allow": ["*.example.com", "10.0.0.0/8"], "deny": ["*", "a.example.com", "10.0.0.0/24", "10.255.255.255"]},
        "proc": {"allow": ["git *", "python manage.py *", "bun test", "env *"], "deny": "git push --force*", "escalate": "git push *"},
        "tools": {"allow": "github.*", "deny": "github.delete*"},
    });
    assert_eq!(findings(sound), [""; 0]);
}

#[test]
fn a_rule_that_can_never_match() {
    for (document, key) in [
        (json!({"proc": {"deny": "CI=1 npm publish"}}), "proc.deny[0]"),
        (json!({"proc": {"allow": "git:*"}}), "proc.allow[0]"),
        (json!({"proc": {"deny": "git *", "escalate": "git push *"}}), "proc.escalate[0]"),
        (json!({"proc": {"deny": "git push*--force*"}}), "proc.deny[0]"),
        (json!({"proc": {"deny": "*DROP TABLE*"}}), "proc.deny[0]"),
        (json!({"proc": {"deny": "git {push,pull}"}}), "proc.deny[0]"),
        (json!({"fs": {"deny": ".env, *.pem"}}), "fs.deny[0]"),
        (json!({"fs": {"deny": "^secrets"}}), "fs.deny[0]"),
        (json!({"fs": {"deny": "!.env"}}), "fs.deny[0]"),
        (json!({"fs": {"deny": ["vault/", "!vault/README"]}}), "fs.deny[1]"),
    ] {
        assert_eq!(findings(document), [format!("{key} rule-never-matches")]);
    }
    assert_eq!(findings(json!({"fs": {"deny": "\\.env$"}})), ["fs.deny[0] unreadable-rule"]);
}

#[test]
fn a_grant_that_a_deny_wholly_covers() {
    let document = json!({
        "fs": {"read": ["secrets/a", "certs/*.pem", "certs/*"], "write": "Cargo.lock", "deny": {"any": ["secrets", "*.pem"], "write": "*.lock"}},
        "network": {"allow": ["*.a.example", "10.1.0.0/16"], "deny": ["a.example", "10.0.0.0/8"]},
        "proc": {"allow": ["git push -f *", "git push *"], "deny": "git push --force*"},
        "tools": {"allow": "admin.reset*", "deny": "admin.*"},
    });
    let keys = [
        "fs.read[0]",
        "fs.read[1]",
        "fs.write[0]",
        "network.allow[0]",
        "network.allow[1]",
        "proc.allow[0]",
        "tools.allow[0]",
    ];
    assert_eq!(findings(document), keys.map(|key| format!("{key} grant-wholly-denied")));
}

#[test]
fn a_grant_that_amounts_to_any_command_and_a_deny_of_everything() {
    let allow = ["bash *", "python3 *", "node -e *", "uv *", ".venv/bin/python3.12 *", "node server.js *"];
    assert_eq!(
        findings(json!({"proc": {"allow": allow}})),
        [0, 1, 2, 3, 4].map(|at| format!("proc.allow[{at}] grants-any-command"))
    );
    assert_eq!(findings(json!({"tools": {"deny": "*"}})), ["tools.deny[0] denies-everything"]);
}
