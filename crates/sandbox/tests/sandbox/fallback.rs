//! Machines that lack a mechanism: the gaps, and what still holds once they are accepted.

use std::net::TcpListener;

use bailiwick_sandbox::{GapKind, Mechanism, Watch};
use serde_json::json;

use crate::project::{Project, Runs};

const DENIED: &str = "Permission denied";

fn project() -> Project {
    Project::new()
        .with("src/main.rs", "code")
        .with("data/.env", "KEY")
        .with("secret", "hidden")
        .with("private/file", "")
}

#[test]
fn whole_folders_hold_without_namespaces() {
    let project = project();
    let actions = [
        "cat secret",
        "ls private",
        "touch src/new",
        "echo x >> src/main.rs",
        "truncate -s1 src/main.rs",
        "chmod 600 src/main.rs",
        "ln -sf ../secret data/link; chmod 600 data/link",
        "touch -cd 2001-01-01 secret",
        "mv src/main.rs data/; mv data/main.rs src/",
    ];
    let granted = project.sandbox(json!({"fs": {"write": "./**"}})).without(Mechanism::Namespaces);
    let sandbox =
        project.sandbox(json!({"fs": {"read": "./src", "write": "./data"}})).without(Mechanism::Namespaces);
    assert_eq!(sandbox.gaps().unwrap(), []);
    for action in actions {
        granted.sh(action).ok();
        sandbox.clone().watch(Watch::Everything).sh(action).fails_with(DENIED).refused(" in fs.");
    }
    let work = "cp -a src data/copy; chmod 751 data/copy/new; touch -d @86400 data/copy/new; tar cf - src | tar xf - -C data";
    sandbox.sh(work).ok();
    assert_eq!(project.host("stat -c '%a %Y' data/copy/new"), "751 86400\n");
}

#[test]
fn the_private_folders_are_removed_without_namespaces() {
    let project = project();
    let sandbox = project
        .sandbox(json!({}))
        .without(Mechanism::Namespaces)
        .host_environment([("TMPDIR", &project.outside)]);
    let made = sandbox.sh("mkdir -p ~/a/b; chmod 0 ~/a; mktemp").ok();
    assert!(made.starts_with(project.outside.to_str().unwrap()));
    assert_eq!(project.host("ls -A ../outside"), "");
}

#[test]
fn the_network_is_closed_without_namespaces_unless_the_gap_is_accepted() {
    let project = project();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("bash -c ': </dev/tcp/127.0.0.1/{}'", server.local_addr().unwrap().port());
    let granted = project.sandbox(json!({"network": {"allow": "localhost"}})).without(Mechanism::Namespaces);
    assert_eq!(granted.stopping_gaps(), [GapKind::Hosts]);
    let granted = granted.accept(GapKind::Hosts);
    granted.sh(&connect).ok();
    project.granting_all().sh("cat secret").ok();
    granted.watch(Watch::Everything).sh("cat secret").fails_with(DENIED).refused("fs.read");
    project
        .sandbox(json!({}))
        .without(Mechanism::Namespaces)
        .accept(GapKind::Hosts)
        .sh(&connect)
        .fails_with(DENIED)
        .refused("network.allow grants no host");
}

#[test]
fn path_rules_are_a_gap_without_views_and_the_rest_still_holds() {
    let project = project();
    let policy = json!({"fs": {"read": "./src", "write": "./data", "deny": ".env"}, "proc": {"allow": ["cat *", "touch *"]}});
    for (missing, hidden, read_only) in
        [(Mechanism::Fuse, "No such file", "Read-only"), (Mechanism::Namespaces, DENIED, DENIED)]
    {
        let sandbox = project.sandbox(policy.clone()).without(missing);
        assert_eq!(sandbox.stopping_gaps(), [GapKind::PathRules]);
        assert_eq!(sandbox.clone().accept(GapKind::Hosts).stopping_gaps(), [GapKind::PathRules]);
        let sandbox = sandbox.accept(GapKind::PathRules);
        assert_eq!(sandbox.sh("cat data/.env src/main.rs; touch data/new").ok(), "KEYcode");
        project.granting_all().sh("cat secret; touch src/new; id").ok();
        sandbox.clone().watch(Watch::Everything).sh("cat secret").fails_with(hidden).refused("fs.read");
        sandbox.sh("touch src/new").fails_with(read_only).refused("fs.write");
        sandbox.sh("id").refused("proc.allow");
    }
}

#[test]
fn what_no_one_can_be_asked_about_is_refused_once_the_gap_is_accepted() {
    let project = project().with("../outside/far", "");
    for asking in [
        json!({"write": "./data", "otherwise": "escalate"}),
        json!({"write": "./data", "escalate": ["./private/**", project.outside]}),
    ] {
        for missing in [Mechanism::Fuse, Mechanism::Namespaces] {
            let sandbox = project.sandbox(json!({"fs": asking})).without(missing);
            assert_eq!(sandbox.stopping_gaps(), [GapKind::PathRules]);
            let sandbox = sandbox.accept(GapKind::PathRules).watch(Watch::Everything);
            sandbox.sh("touch data/new").ok();
            for action in ["cat private/file", "touch private/new", "touch ../outside/far"] {
                project.granting_all().sh(action).ok();
                sandbox.sh(action).refused("no one is asked");
            }
        }
    }
}

#[test]
fn an_accepted_gap_changes_nothing_where_the_rule_can_be_held() {
    let project = project();
    let sandbox = project.sandbox(json!({"fs": {"write": "./**", "deny": ".env"}}));
    if sandbox.has_views_or(GapKind::PathRules) {
        project.granting_all().sh("cat data/.env").ok();
        sandbox.accept(GapKind::PathRules).sh("cat data/.env").refused("`.env` in fs.deny");
    }
}

#[test]
fn the_mounts_hold_alone_and_with_neither_wall_paths_are_a_gap() {
    let project = project();
    let sandbox = project.sandbox(json!({"fs": {"read": "./src"}})).without(Mechanism::Landlock);
    sandbox.sh("cat src/main.rs").ok();
    sandbox.keeps_read_only(&project.granting_all(), "touch src/new");
    assert_eq!(sandbox.without(Mechanism::Namespaces).stopping_gaps(), [GapKind::Paths, GapKind::Signals]);
}
