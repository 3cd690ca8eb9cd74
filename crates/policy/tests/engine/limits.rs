//! No input panics or overflows the stack, at the limits or past them.

use bailiwick_policy::{Anchors, Decision, Policy, Request};
use proptest::prelude::*;
use serde_json::json;

use crate::{layer, policy, seeded};

const LIMIT: usize = 256 * 1024;

fn generous() -> Policy {
    policy(
        json!({"fs": {"write": true, "deny": ".env"}, "proc": {"allow": "*", "deny": ["git push --force*", "rm -rf *"]}}),
    )
}

/// Judges on a quarter of a thread's usual stack.
fn decide(line: String) -> Decision {
    let judge = move || generous().shell(&line).decision();
    std::thread::Builder::new().stack_size(512 * 1024).spawn(judge).unwrap().join().unwrap()
}

#[test]
fn nesting_is_read_to_the_limit_and_escalates_past_it() {
    for (open, close) in [
        ("echo $(", ")"),
        ("echo \"$(", ")\""),
        ("( ", " )"),
        ("{ ", "; }"),
        ("if ", "; then :; fi"),
        ("f() { ", "; }"),
        ("cat <(", ")"),
        ("env ", ""),
        ("eval ", ""),
        ("command ", ""),
        ("xargs nice ", ""),
    ] {
        let nest = |depth: usize| format!("{}ls{}", open.repeat(depth), close.repeat(depth));
        assert_eq!(decide(nest(if open.starts_with('x') { 16 } else { 32 })), Decision::Allow, "{open}");
        assert_eq!(decide(nest(33)), Decision::Escalate, "{open}");
        assert_eq!(decide(nest(LIMIT / 16)), Decision::Escalate, "{open}");
    }
    for open in ["${a:-", "$((", "${a[", "$[", "{a,", "coproc ", "a[", "\"${a:-"] {
        assert_eq!(decide(format!(": ; {}", open.repeat(LIMIT / 8))), Decision::Escalate, "{open}");
    }
}

#[test]
fn readings_that_multiply_escalate() {
    let nest = |depth| decide(format!("uvx {}ls", "-a uvx ".repeat(depth)));
    assert_eq!(
        [nest(4), nest(30), nest(LIMIT / 8)],
        [Decision::Allow, Decision::Escalate, Decision::Escalate]
    );
}

#[test]
fn a_long_line_is_read_to_the_limit_and_escalates_past_it() {
    for unit in [
        "ls; ",
        "ls && ",
        "ls | ",
        "! ",
        "a=1 ",
        "cd a && ",
        "f() { :; }\n",
        "cat <<E\n$a\nE\n",
        "ls {a,b}; ",
        "ls >a; ",
    ] {
        assert_eq!(decide(unit.repeat((LIMIT - 16) / unit.len()) + "git push -f"), Decision::Deny, "{unit}");
    }
    assert_eq!(decide(" ".repeat(LIMIT)), Decision::Allow);
    assert_eq!(decide(" ".repeat(LIMIT + 1)), Decision::Escalate);
}

#[test]
fn expansions_that_would_explode_are_cut_short() {
    assert_eq!(decide(format!("git push {}", "{a,b}".repeat(1000))), Decision::Escalate);
    assert_eq!(decide("git push {1..999999999}".to_owned()), Decision::Escalate);
    assert!(Policy::new(layer(json!({"fs": {"read": "{a,b}".repeat(100)}})), &Anchors::new("/w")).is_err());
    let stars = policy(json!({"fs": {"read": ["*a".repeat(100) + "b", "**/a/".repeat(100) + "b"]}}));
    assert!(!stars.read(&"a".repeat(4000)).is_allowed() && !stars.read(&"a/".repeat(4000)).is_allowed());
}

fn noise() -> impl Strategy<Value = String> {
    let tokens = "$( ${ $(( ) } ]] [[ ' \" ` \\ << <<- > & | ; ;; \n # ! * ** ? [ ] { , .. = : - -- -c / . ~ é \0 a 1 \
        $' \\x \\u if then fi for in do done case esac git push env xargs -I find -exec sh eval cd printf read set";
    let tokens: Vec<_> = tokens.split(' ').chain([" "; 12]).collect();
    prop::collection::vec(prop::sample::select(tokens), 0..14).prop_map(|tokens| tokens.concat())
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn no_rule_or_request_panics(rule in noise(), text in noise()) {
        let requests = [Request::Write(text.clone().into()), Request::Shell(text.clone()), Request::Connect(text.clone()), Request::Tool(text)];
        for (block, grant) in [("fs", "write"), ("proc", "allow"), ("network", "allow"), ("tools", "allow")] {
            let layer = layer(json!({block: {grant: [&rule], "escalate": [&rule]}}));
            let has_error = layer.document.check().iter().any(|finding| finding.is_error);
            let loaded = Policy::new(layer, &Anchors::new("/w").with_home("/h"));
            prop_assert_eq!(has_error, loaded.is_err());
            for policy in loaded.into_iter().chain([generous()]) {
                prop_assert!(requests.iter().all(|request| !policy.decide(request).to_string().is_empty()));
            }
        }
    }
}
