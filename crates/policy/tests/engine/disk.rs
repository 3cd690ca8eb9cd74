//! Links, and the files that a command names.

use bailiwick_policy::{Anchors, Decision, OnDisk, Policy, Request};
use serde_json::{Value, json};
use test_support::Scratch;

use crate::{check, layer};

struct Tree(Scratch);

impl Tree {
    /// Each entry is a file, or `link -> target`.
    fn new(entries: &[&str]) -> Self {
        let scratch = Scratch::default().beneath("root");
        for entry in entries {
            match entry.split_once(" -> ") {
                Some((name, target)) => scratch.link(name, target),
                None => scratch.write(entry, ""),
            }
        }
        Self(scratch)
    }

    fn policy(&self, document: Value) -> OnDisk {
        Policy::new(layer(document), &Anchors::new(self.0.root())).unwrap().on_disk()
    }
}

fn read(policy: &OnDisk, path: &str) -> Decision {
    policy.decide(&Request::Read(path.into())).decision()
}

#[test]
fn a_restriction_holds_on_every_spelling_along_the_way() {
    let tree = Tree::new(&[
        "plain",
        "a/.env -> ../plain",
        "first -> a/.env",
        "other -> plain",
        "d/x",
        "a/ask -> ../d",
    ]);
    let policy = tree.policy(json!({"fs": {"read": true, "deny": ".env", "escalate": "a/ask/x"}}));
    assert_eq!(
        ["other", "first", "a/ask/x"].map(|path| read(&policy, path)),
        [Decision::Allow, Decision::Deny, Decision::Escalate]
    );
    assert_eq!(["plain/x", "/proc/self/cwd/a"].map(|path| read(&policy, path)), [Decision::Deny; 2]);
}

#[test]
fn a_rule_that_names_a_link_restricts_its_target_and_grants_nothing_new() {
    let tree = Tree::new(&["store/key", "elsewhere/a", "later/a", "secrets -> store", "data -> elsewhere"]);
    let mut policy =
        tree.policy(json!({"fs": {"read": ["store", "later", "data"], "deny": ["secrets", "./new/**"]}}));
    assert_eq!(
        ["store/key", "data/a", "later/a"].map(|path| read(&policy, path)),
        [Decision::Deny, Decision::Deny, Decision::Allow]
    );
    let findings = policy.linked_grants();
    assert_eq!(findings.iter().map(|(_, finding)| &finding.fix).collect::<Vec<_>>(), ["grant `./elsewhere`"]);

    tree.0.link("new", "later");
    policy.refresh();
    assert_eq!(read(&policy, "later/a"), Decision::Deny);
}

#[test]
fn a_root_behind_a_link_works_by_either_name() {
    let tree = Tree::new(&["src/a", "../secrets -> root"]);
    let linked = tree.0.root().with_file_name("secrets");
    let policy =
        Policy::new(layer(json!({"fs": {"read": "src", "deny": "secrets"}})), &Anchors::new(&linked))
            .unwrap()
            .on_disk();
    for path in ["src/a", linked.join("src/a").as_str(), tree.0.root().join("src/a").as_str()] {
        assert_eq!(read(&policy, path), Decision::Allow, "{path}");
    }
}

#[test]
fn a_command_that_names_a_restricted_file_escalates() {
    let tree = Tree::new(&[
        ".env",
        "a/.env",
        "a/b/k.pem",
        "a/ok.txt",
        "alias -> .env",
        "lock.json",
        "out/x",
        "out/up -> ../a",
    ]);
    let policy = tree.policy(json!({
        "fs": {"read": ".", "write": "out", "deny": {"any": [".env", "*.pem"], "write": "lock.json"}},
        "proc": {"allow": ["cat *", "rm *", "curl *", "sed *", "grep *", "cp *", "git *", "rg *"]},
    }));
    check(
        r#"escalate cat alias
        escalate cd a && cat ./.env
        escalate cd "$d" && cat .env
        escalate cat .e*
        escalate cat */*/*.p[e]m
        escalate cat **/*.pem
        escalate cat a/{ok.txt,.env}
        escalate curl --data=@.env x
        escalate env cat .env
        allow cat a/*.txt a/o* out/.env
        allow cat 'a/b/*'
        allow echo .env
        escalate cat "$PWD/.env"
        escalate git -C a/b diff --no-index /dev/null k.pem
        allow cat "$PWD/a/ok.txt" "$file"
        allow git commit -m .env; git log -S.env --grep .env; git grep .env
        allow grep -A 3 .env a; grep -rn -e .env a; rg -t py .env
        escalate git commit -F .env
        escalate rg -g .env a
        allow git --no-pager diff lock.json
        escalate git --no-pager rm lock.json
        allow grep -rn .env a --exclude=.env; cp lock.json out/b
        escalate grep a .env
        escalate grep -f .env a
        escalate grep .env -e a
        escalate cp out/x lock.json
        allow cat lock.json; sed -n 1p lock.json
        escalate rm lock.json
        escalate sed -i s/a/b/ lock.json
        deny cat < alias
        deny echo > out/up/new
        deny cd out/up && echo > ../x"#,
        |line| policy.decide(Box::leak(Box::new(Request::Shell(line.to_owned())))),
    );
    assert!(policy.policy().shell("cat .env").is_allowed(), "the pure entry point does not look");
}

#[test]
fn neither_a_nul_nor_a_detour_hides_a_path() {
    let tree = Tree::new(&["store/k", "store/open", "store/d/x", "a/s -> ../store"]);
    let policy = tree.policy(json!({"fs": {"read": ".", "deny": "*/s/k"}}));
    for (path, wanted) in [
        ("new/x/../../store/open", Decision::Allow),
        ("new/x\0/../../store/open", Decision::Deny),
        ("a/s/d/../open", Decision::Allow),
        ("a/s/d/../k", Decision::Deny),
        ("new/../a/s/k", Decision::Deny),
    ] {
        assert_eq!(read(&policy, path), wanted, "{path}");
    }
}
