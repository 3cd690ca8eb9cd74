//! The refusals that the kernel makes alone reach the host too.

use std::net::TcpListener;

use bailiwick_policy::Request;
use bailiwick_sandbox::{GapKind, Sandbox, Watch};
use serde_json::{Value, json};

use crate::project::{Project, Runs, with_and_without_namespaces};

const OPENAT2: &str = r#"perl -e '($path, $how) = ("src/main.rs", pack "Q3", 1, 0, 0); exit(syscall(437, -100, $path, $how, 24) < 0)'"#;

fn project() -> Project {
    let project =
        Project::new().with("src/main.rs", "code").with("src/empty/file", "").with("data/old", "old");
    project.host("rm src/empty/file; ln -s ../src/main.rs data/link");
    project.with("secret", "hidden").with("../outside/far", "far").with("../home/.token", "t")
}

fn both(project: &Project, paths: Value) -> [Sandbox; 2] {
    with_and_without_namespaces(project.sandbox(json!({"fs": paths})))
}

#[test]
fn a_write_outside_the_grants_is_reported_with_the_grant_that_it_lacks() {
    for (write, path) in [
        ("echo > src/new", "src/new"),
        ("echo >> src/main.rs", "src/main.rs"),
        ("echo > data/link", "src/main.rs"),
        ("cd src; mkdir ../src/new", "src/new"),
        ("rm -f src/main.rs", "src/main.rs"),
        ("rmdir src/empty", "src/empty"),
        ("mv src/main.rs src/other.rs", "src/main.rs"),
        ("ln -s old src/new", "src/new"),
        ("chmod 600 src/main.rs", "src/main.rs"),
        ("echo > beside", "beside"),
        ("echo > secret", "secret"),
        (OPENAT2, "src/main.rs"),
    ] {
        project().sandbox(json!({"fs": {"write": "./**"}})).sh(write).ok();
        let project = project();
        for sandbox in both(&project, json!({"read": "./src", "write": "./data"})) {
            let refusal = sandbox.sh(write).refused("fs.write");
            assert_eq!(
                refusal.request,
                Request::Write(project.root.join(path).try_into().unwrap()),
                "{write}"
            );
            assert_eq!(refusal.ruling.suggestion, Some(format!("./{path}")));
        }
    }
}

#[test]
fn a_write_is_reported_though_nothing_is_granted_read_only() {
    let project = project();
    project
        .sandbox(json!({"fs": {"write": "./**"}}))
        .keeps_read_only(&project.granting_all(), "touch ../beside");
    project
        .sandbox(json!({"fs": {"write": "./**"}}))
        .keeps_read_only(&project.granting_all(), "mkdir -p ../outside/a/b");
    let label = r#"python3 -Sc 'import os; os.setxattr("src/main.rs", "user.a", b"")'"#;
    project.sandbox(json!({"fs": {"read": "./src"}})).keeps_read_only(&project.granting_all(), label);
}

#[test]
fn a_write_is_reported_by_its_path_on_the_host() {
    let project = project();
    let sandbox = project.sandbox(json!({"fs": {"read": "./src"}})).show_at(".", "/workspace");
    project.granting_all().show_at(".", "/workspace").sh("touch /workspace/src/new /workspace/new").ok();
    sandbox.sh("touch /workspace/src/new").refused("`./src/new`");
    sandbox.sh("touch /workspace/new").refused("`./new`");

    let protected = project.sandbox(json!({"fs": {"write": "./**"}})).protect("src");
    protected.sh("touch src/new").refused("names it exactly");
}

#[test]
fn what_succeeds_or_would_fail_anywhere_is_not_reported() {
    let project = project();
    let work = "mkdir -p src $PWD/data/a/b; touch data/a/new $(mktemp) ~/own; echo >/dev/null; rm -r data/a data/link
        ln -s ../src/main.rs data/link; cat data/link; ! cat missing data/missing; ! touch src/no/folder";
    for sandbox in both(&project, json!({"read": "./src", "write": "./data"})) {
        let run = sandbox.watch(Watch::Everything).sh(work);
        let own = run.refusals.iter().filter(|refusal| refusal.to_string().contains("`./"));
        assert_eq!(own.count(), 0, "{run:#?}");
        assert_eq!(run.ok(), "code");
    }
    assert_eq!(project.sandbox(json!({"fs": {"read": "./src", "write": "./data"}})).sh(work).refusals, []);
}

#[test]
fn pythons_cache_among_the_systems_files_is_not_reported() {
    let project = project().with("../outside/bin/module.py", "");
    let path = format!("{}/bin:/usr/bin:/bin", project.outside.display());
    let import = "cd ../outside/bin; python3 -Sc 'import module'";
    let run = project.sandbox(json!({})).host_environment([("PATH", path)]).sh(import);
    assert_eq!((run.refusals.len(), run.ok().as_str()), (0, ""));
    project.granting_all().sh(&format!("{import}; test -d __pycache__")).ok();
}

#[test]
fn a_look_for_a_hidden_file_is_reported_when_everything_is_watched() {
    let project = project();
    let granted =
        project.sandbox(json!({"fs": {"read": ["./**", project.outside, "~/.token", "/etc/shells"]}}));
    let hidden = both(&project, json!({"read": "./src"})).map(|sandbox| sandbox.watch(Watch::Everything));
    for (look, name) in [
        ("cat secret", "`./secret`"),
        ("ls data", "`./data`"),
        ("cat ../outside/far", "outside/far`"),
        ("cat ~/.token", ".token`"),
        ("cat /etc/shells", "`/etc/shells`"),
    ] {
        granted.sh(look).ok();
        for sandbox in &hidden {
            assert!(matches!(sandbox.sh(look).refused(name).request, Request::Read(_)));
        }
    }
}

#[test]
fn with_nothing_watched_the_rules_still_hold() {
    let project = project();
    let sandbox = project.sandbox(json!({"fs": {"read": "./src"}})).watch(Watch::Nothing);
    project.granting_all().sh("touch src/new").ok();
    assert_eq!(sandbox.sh("touch src/new").fails_with("Read-only file system").refusals, []);
}

#[test]
fn a_loopback_port_is_reported_only_if_the_hosts_server_was_withheld() {
    let (project, server) = (project(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = server.local_addr().unwrap().port();
    let connect = format!("bash -c ': </dev/tcp/127.0.0.1/{port}'");
    project.sandbox(json!({"network": {"allow": format!("localhost:{port}")}})).sh(&connect).ok();
    let sandbox = project.sandbox(json!({}));
    let refusal = sandbox.sh(&connect).refused("network.allow");
    assert_eq!(refusal.request, Request::Connect(format!("localhost:{port}")));

    let address = format!("(\"127.0.0.1\", {port})");
    let own = format!(
        "python3 -Bc 'import socket; s = socket.create_server({address}); socket.create_connection({address})'"
    );
    let run = sandbox.sh(&own);
    assert_eq!((run.refusals.len(), run.ok().as_str()), (0, ""));
}

#[test]
fn a_glob_leaves_writes_watched_and_is_named_when_it_keeps_a_folder() {
    let project = project().with("data/config/.env", "");
    let sandbox = project.sandbox(json!({"fs": {"read": "./src", "write": "./data", "deny": ".env"}}));
    if sandbox.has_views_or(GapKind::PathRules) {
        project
            .granting_all()
            .sh("touch beside; rm -r data/config; mkdir data/config; touch data/config/.env")
            .ok();
        sandbox.sh("touch beside").refused("`./beside`");
        sandbox.sh("rm -r data/config").refused("it matches `.env`");
    }
}

#[test]
fn a_refused_lookup_suggests_the_name_with_no_port() {
    let project = project();
    project.sandbox(json!({"network": {"allow": "no.test"}})).sh("getent ahostsv4 no.test").ok();
    let refusal =
        project.sandbox(json!({})).sh("getent ahostsv4 no.test").refused("`no.test` in network.allow");
    assert_eq!(refusal.ruling.suggestion.as_deref(), Some("no.test"));
}
