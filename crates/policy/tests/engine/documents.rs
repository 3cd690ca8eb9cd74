use std::time::Duration;

use bailiwick_policy::{Anchors, Document, Limits, LoadError, Policy};
use serde_json::{Value, json};

use crate::{layer, policy};

fn document(value: Value) -> Document {
    layer(value).document
}

#[test]
fn a_document_that_cannot_be_read_says_why() {
    for (text, cause) in [
        (r#"{"fs": {"denny": []}}"#, "unknown field `denny`"),
        (r#"{"proc": {}, "procs": {}}"#, "duplicate field `proc`"),
        (r#"{"proc": {"deny": true}}"#, "a rule or a list of rules"),
        (r#"{"fs": {"deny": {"read": "a"}}}"#, "unknown field `read`"),
        (r#"{"env": {"deny": "a"}}"#, "unknown field `deny`"),
        (r#"{"tools": {"otherwise": "allow"}}"#, "`deny` or `escalate`"),
        (r#"{"limits": {"memory": "lots"}}"#, "such as 2GiB"),
        (r#"{"limits": {"wall": 0}}"#, "above zero"),
    ] {
        let error = serde_json::from_str::<Document>(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn every_unreadable_rule_is_reported_with_its_fix() {
    let rules = json!({
        "fs": {"read": ["ok", "a{b", "src\\main", "*/..", "~/a", "$HOME/a", "!"]},
        "network": {"allow": ["https://api.example.com:8443/v1", "a.example/x", "a*.example", "10.0.0.0/33"]},
        "proc": {"deny": ["curl * | sh", "Bash(git:*)", "say 'a", "git\u{a0}push"]},
        "tools": {"deny": "a, b"},
    });
    let Err(LoadError::Rules { findings, .. }) = Policy::new(layer(rules), &Anchors::new("/w")) else {
        panic!("it loaded")
    };
    let fixes = [
        "close each",
        "with `/`",
        "without `..`",
        "set HOME",
        "`~/`",
        "quote a rule",
        "`api.example.com:8443`",
        "`a.example`",
        "`*.name`",
        "CIDR",
        "a rule for each",
        "only the command's words",
        "close it",
        "a plain space",
        "one name a rule",
    ];
    assert_eq!(findings.len(), fixes.len(), "{findings:#?}");
    findings
        .iter()
        .zip(fixes)
        .for_each(|(finding, fix)| assert!(finding.is_error && finding.fix.contains(fix), "{finding}"));
    assert_eq!(findings[0].key.to_string(), "fs.read[1]");
    assert!(matches!(Policy::new(layer(json!({})), &Anchors::new("w")), Err(LoadError::RelativeAnchor(_))));
}

#[test]
fn a_grant_with_no_value_grants_nothing() {
    let narrowed =
        policy(json!({"proc": {"allow": true}})).narrow(layer(json!({"process": {"allow": null}}))).unwrap();
    assert!(!narrowed.shell("ls").is_allowed());
}

#[test]
fn a_child_replaces_grants_and_adds_restrictions_and_the_result_round_trips() {
    let base = document(
        json!({"fs": {"read": "a", "write": true, "deny": "x"}, "limits": {"memory": "1.5 GiB", "wall": "1h 30m"}}),
    );
    let child = document(
        json!({"fs": {"read": false, "deny": {"write": "y"}}, "limits": {"wall": 90}, "env": {"allow": "CI"}}),
    );
    let merged = base.extend(&child);
    let wanted = json!({
        "fs": {"read": [], "write": true, "deny": {"any": ["x"], "write": ["y"]}},
        "env": {"allow": ["CI"]},
        "limits": {"memory": 1_610_612_736_u64, "wall": "1m 30s"},
    });
    assert_eq!(serde_json::to_value(&merged).unwrap(), wanted);
    assert_eq!(document(wanted), merged);
}

#[test]
fn variables_intersect_and_the_lower_limit_holds() {
    let base = policy(json!({"env": {"allow": ["CI", "LC_*"]}, "limits": {"memory": "2GB", "processes": 9}}));
    let narrowed = base
        .narrow(layer(
            json!({"env": {"allow": ["LC_ALL", "KEY"]}, "limits": {"memory": "3GB", "wall": "2m"}}),
        ))
        .unwrap();
    assert_eq!(
        ["CI", "LC_ALL", "KEY"].map(|name| (base.passes_env(name), narrowed.passes_env(name))),
        [(true, false), (true, true), (false, false)]
    );
    assert_eq!(
        narrowed.limits(),
        Limits { memory: Some(2_000_000_000), processes: Some(9), wall: Some(Duration::from_secs(120)) }
    );
}

#[test]
fn the_digest_is_stable_and_sees_every_change() {
    let digest = |value| policy(value).digest();
    let one = digest(json!({"fs": {"read": ["a", "b"]}}));
    assert_eq!(one, digest(json!({"fs": {"read": ["b", "a"]}})));
    assert_eq!(one.to_string(), "fd9f4cb1efde8c2b77538962384341de1d27f08215bf8c11b4018396c5da0082");
    let moved = policy(json!({"fs": {"read": ["a", "b"]}}))
        .with_anchors(&Anchors::new("/v").with_home("/h"))
        .unwrap();
    assert!(moved.read("/v/a").is_allowed());
    let others = [
        json!({"fs": {"write": ["a", "b"]}}),
        json!({"fs": {"read": ["a", "b"], "otherwise": "escalate"}}),
        json!({"fs": {"read": ["a", "b"]}, "tools": {"allow": []}}),
        json!({"fs": {"read": ["a", "b"]}, "limits": {"wall": 1}}),
        json!({"fs": {"read": true}}),
        json!({"fs": {"read": "true"}}),
    ];
    let all: std::collections::HashSet<_> =
        others.map(digest).into_iter().chain([one, moved.digest()]).collect();
    assert_eq!(all.len(), 8);
}
