use bailiwick_policy::{Access, Anchors, Coverage, Decision, Policy, escape_path};
use serde_json::json;

use crate::{check, layer, policy};

#[test]
fn grants_match_narrowly() {
    let policy = policy(json!({"fs": {"read": [
        "src", "logs/*", "*.md", "a/**/b", "{x,y}", "p/?.txt", "n/[0-9].txt", "app/[user-id]", "../shared/**", "~/notes"
    ]}}));
    check(
        "allow src/a/b
        allow logs/.today
        deny logs/a/b
        deny logs
        allow README.md
        deny docs/a.md
        allow a/b
        allow a/1/2/b
        deny a/1/b/c
        allow x/deep
        allow p/é.txt
        deny p/ab.txt
        allow n/7.txt
        allow n/[0-9].txt
        deny n/x.txt
        allow app/[user-id]/page.tsx
        allow /shared/a
        allow ../w/./src//a
        deny /w2/src
        deny src/../../../etc/passwd
        allow ~/notes/a
        deny ~/.ssh/id",
        |path| policy.read(path),
    );
}

#[test]
fn an_exception_lifts_only_what_it_matches() {
    let policy = policy(json!({"fs": {
        "read": [".", "!private"],
        "deny": ["*.pem", "!test/fixtures", "keys/*", "!keys/README", "vault", "!vault/README", ".env*", "!.env.example"],
    }}));
    check(
        "allow test/fixtures/deep/a.pem
        deny test/a.pem
        allow keys/README
        deny keys/id
        deny vault/README
        allow a/.env.example
        deny a/.env.example/.env
        deny .env.d/.env.example
        deny a/private/b",
        |path| policy.read(path),
    );
}

#[test]
fn any_depth_rules_ignore_the_folders_above_the_root() {
    let document = json!({"fs": {"read": [".", "/opt"], "deny": "secrets", "escalate": "*.sql"}});
    let policy = Policy::new(layer(document), &Anchors::new("/srv/secrets/[app]*")).unwrap();
    check(
        "allow a
        deny secrets/a
        deny /opt/secrets/a
        escalate /opt/a.sql
        deny /etc/a.sql
        deny /srv/secrets/appx/a",
        |path| policy.read(path),
    );
    assert!(policy.restriction(Access::Read, "/etc/secrets").is_none());
    assert!(policy.restriction(Access::Read, "/opt/secrets").is_some());
}

#[test]
fn what_cannot_be_read_cannot_be_written() {
    let base = policy(
        json!({"fs": {"read": "src", "write": ["out", "data"], "escalate": {"write": ["src/a", "elsewhere"]}}}),
    );
    check("allow out/a \n escalate src/a \n deny elsewhere \n deny src/b", |path| base.write(path));
    let reads = base.narrow(layer(json!({"fs": {"read": "out"}}))).unwrap();
    check("allow out/a \n deny data/a", |path| reads.write(path));
    let writes = base.narrow(layer(json!({"fs": {"write": "out"}}))).unwrap();
    assert!(writes.read("data/a").is_allowed() && !writes.write("data/a").is_allowed());
}

#[test]
fn a_verdict_names_its_layer_and_first_rule_or_a_rule_that_would_allow_it() {
    let base = policy(json!({"fs": {"read": "src", "deny": ["*.key", "src/a.key"]}}));
    let rule = base.read("src/a.key").rule().cloned().unwrap();
    assert_eq!((rule.text(), rule.key().to_string().as_str()), ("*.key", "fs.deny[0]"));

    let mut nearer = layer(json!({"fs": {"read": "src/public"}}));
    nearer.name = "request".to_owned();
    let ruling = base.narrow(nearer).unwrap().read("src/[a].ts").to_ruling();
    assert_eq!((ruling.verdict, ruling.layer.as_str(), ruling.rule), (Decision::Deny, "request", None));
    assert!(policy(json!({"fs": {"read": ruling.suggestion}})).read("src/[a].ts").is_allowed());
}

#[test]
fn no_grant_is_suggested_that_another_layers_deny_would_override() {
    let ceiling = layer(json!({"fs": {"deny": "*.key"}, "proc": {"deny": "curl"}}));
    let narrowed = policy(json!({})).narrow(ceiling).unwrap();
    let told = |ruling: bailiwick_policy::Ruling| (ruling.rule, ruling.suggestion);
    assert_eq!(told(narrowed.read("a.key").to_ruling()), (Some("*.key".into()), None));
    assert_eq!(told(narrowed.argv(&["curl"]).to_ruling()), (Some("curl".into()), None));
    assert_eq!(told(narrowed.read("a").to_ruling()), (None, Some("./a".into())));
}

#[test]
fn escaped_text_matches_only_itself() {
    for name in ["*", "**", "!a", "~", "a{b,c}", "[ab]", "a\\b", " a ", "a?", "$HOME"] {
        let policy = policy(json!({"fs": {"read": escape_path(name)}}));
        assert!(policy.read(&format!("./{name}")).is_allowed(), "{name}");
        assert!(["a", "ab", "/h"].iter().all(|other| !policy.read(other).is_allowed()), "{name}");
    }
}

#[test]
fn a_path_that_is_no_path_is_denied() {
    let policy = policy(json!({"fs": {"read": true}}));
    assert!(policy.read("a").is_allowed());
    assert!(
        ["", "a\0b", &"a".repeat(300_000)].iter().all(|path| policy.read(path).decision() == Decision::Deny)
    );
}

#[test]
fn folders_are_allowed_alike_denied_alike_or_mixed() {
    use Coverage::{Allowed, Denied, Mixed};
    let policy =
        policy(json!({"fs": {"read": ["src", "logs/*.log"], "write": "data", "deny": "data/private/**"}}));
    let beneath = |folder| (policy.beneath(Access::Read, folder), policy.beneath(Access::Write, folder));
    assert_eq!(
        ["src", "data", "data/x", "data/private", "logs", "other", "/"].map(beneath),
        [
            (Allowed, Denied),
            (Mixed, Mixed),
            (Allowed, Allowed),
            (Denied, Denied),
            (Mixed, Denied),
            (Denied, Denied),
            (Mixed, Mixed)
        ]
    );
    let regions: Vec<_> =
        policy.regions().into_iter().map(|region| (region.path.into_string(), region.read)).collect();
    let wanted = [
        ("/", Denied),
        ("/w", Denied),
        ("/w/data", Allowed),
        ("/w/data/private", Denied),
        ("/w/logs", Mixed),
        ("/w/src", Allowed),
    ];
    assert_eq!(regions, wanted.map(|(path, coverage)| (path.to_owned(), coverage)));
    assert!(policy.names_exactly(Access::Write, "data") && !policy.names_exactly(Access::Write, "data/x"));
}

#[test]
fn a_path_verdict_allocates_nothing() {
    let rules: Vec<_> =
        (0..200).flat_map(|n| [format!("d{n}/**"), format!("d{n}/**/a_*.x{n}"), format!("*.e{n}")]).collect();
    let base = policy(
        json!({"fs": {"read": rules, "write": ["d1", "n/[0-9]"], "deny": [".env*", "!.env.example"]}}),
    );
    let policy = base.narrow(layer(json!({"fs": {"escalate": "**/*.sql"}}))).unwrap();
    let paths = ["d1/x/a_1.x1", "/w/d2/../d1/.env", "/etc/passwd", "nowhere", "d3/a.sql", "n/1"];
    let allowed = || {
        paths.iter().filter(|path| policy.read(path).is_allowed() && policy.write(path).is_allowed()).count()
    };
    // The first match of a bracket class on a thread sets up that thread's scratch space.
    assert_eq!(allowed(), 2);
    assert_eq!(allocation_counter::measure(|| assert_eq!(allowed(), 2)).count_total, 0);
    assert_ne!(allocation_counter::measure(|| drop(policy.read("a").to_ruling())).count_total, 0);
}

#[test]
fn a_class_matches_a_character_and_not_a_byte() {
    let deny = ["caf?-[0-9].txt", "[!a]x.key", "r[éè]s", "[]-]z", "*[!é].tmp"];
    let policy = policy(json!({"fs": {"read": ["./*", "x/[!a][!a]"], "deny": deny}}));
    let table = "
        deny café-1.txt
        allow café-x.txt
        deny éx.key
        allow ax.key
        deny rès
        allow rês
        deny ]z
        deny -z
        allow é.tmp
        deny è.tmp
        allow x/éé
        deny x/é
    ";
    check(table, |path| policy.read(path));
}
