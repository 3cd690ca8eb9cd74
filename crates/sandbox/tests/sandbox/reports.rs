//! The refusals that the kernel makes alone reach the host too.

use std::net::TcpListener;

use bailiwick_policy::Request;
use bailiwick_sandbox::{GapKind, Mechanism, Sandbox, Stdio, Watch};
use serde_json::{Value, json};

use crate::project::{MISSING, Project, Runs, can_open_fuse, shell, with_and_without_namespaces};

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
    let run = project.sandbox(json!({"fs": {"read": "./src", "write": "./data"}})).sh(work);
    assert!(run.objections().is_empty(), "{run:#?}");
}

#[test]
fn pythons_cache_among_the_systems_files_is_not_reported() {
    let project = project().with("../outside/bin/module.py", "");
    let path = format!("{}/bin:/usr/bin:/bin", project.outside.display());
    let import = "cd ../outside/bin; python3 -Sc 'import module'";
    let run = project.sandbox(json!({})).host_environment([("PATH", path)]).sh(import);
    assert_eq!((run.objections().len(), run.ok().as_str()), (0, ""));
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
fn each_look_for_a_hidden_path_is_reported_whole_by_default() {
    let project = project().with("../outside/deep/down/tool", "#!/bin/sh");
    project.host("ln -s ../../outside/far src/far; ln -s far ../outside/link");
    let (far, tool) = (project.outside.join("far"), project.outside.join("deep/down/tool"));
    let in_a_thread = r#"python3 -Sc 'import concurrent.futures as f; f.ThreadPoolExecutor().submit(open, "secret").result()'"#;
    for (look, path, commands) in [
        ("cat secret", project.root.join("secret"), json!(true)),
        (in_a_thread, project.root.join("secret"), json!(true)),
        ("cd src; stat ../data/old", project.root.join("data/old"), json!(true)),
        ("cat src/far", far, json!(true)),
        ("readlink -v ../outside/link", project.outside.join("link"), json!(true)),
        ("cat /etc/shells", "/etc/shells".into(), json!(true)),
        ("../outside/deep/down/tool", tool.clone(), json!(true)),
        ("../outside/deep/down/tool", tool.clone(), json!(tool)),
    ] {
        let under = |read: Value| project.sandbox(json!({"fs": {"read": read}, "proc": {"allow": commands}}));
        under(json!(["./**", project.outside, "/etc/shells"])).sh(look).ok();
        let run = under(json!("./src")).sh(&format!("({look}) || ({look})"));
        let request = Request::Read(path.try_into().unwrap());
        let heard = run.refusals.iter().filter(|refusal| refusal.request == request).count();
        assert!(!run.exit.success() && heard == if can_open_fuse() { 2 } else { 0 }, "{look}: {run:#?}");
    }
}

#[test]
fn a_hidden_path_that_no_grant_would_open_is_reported_with_its_rule() {
    let project = project().with("../outside/.env", "");
    let sandbox = project.sandbox(json!({"fs": {"read": "./src/main.rs", "deny": ".env"}}));
    sandbox.hides_by(&project.granting_all(), "cat ../outside/.env", "it matches `.env` in fs.deny");
}

#[test]
fn the_served_root_looks_like_a_plain_one() {
    let project = (0..100).fold(project(), |project, number| project.with(&format!("many/{number}"), ""));
    let grants: Vec<_> = (0..100).map(|number| format!("./many/{number}")).collect();
    let sandbox = project.sandbox(json!({"fs": {"read": grants}}));
    let survey = "find / /etc /dev/ $PWD/.. many -maxdepth 1 -printf '%p %y %m %u %l\n' | sort; ls -a many; stat -fc %l /
        mkdir -p $PWD/many; cat many/* /etc/hosts; cd /; pwd -P; ! test -w /; ! test -e /var";
    assert_eq!(sandbox.sh(survey).ok(), sandbox.clone().watch(Watch::Writes).sh(survey).ok());
}

#[test]
fn a_path_that_a_rule_spells_out_is_reported_with_that_rule_on_any_machine() {
    let project = project().with("../home/.ssh/key", "").with("../home/.config/cloud/a.json", "");
    let in_tmp = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let in_tmp = in_tmp.path().to_str().unwrap();
    let granted = project.sandbox(json!({"fs": {"read": ["./**", "~", "/etc/shells", in_tmp]}}));
    for (path, rule) in [
        ("~/.ssh/key", "~/.ssh"),
        ("../home/.ssh/key", "~/.ssh"),
        ("~/.config/cloud/a.json", "~/.config/cloud/*.json"),
        ("/etc/shells", "/etc/shells"),
        ("secret", "./secret"),
        (in_tmp, in_tmp),
    ] {
        let read = format!("cat {path}");
        granted.sh(&read).ok();
        let sandbox = project.sandbox(json!({"fs": {"read": "./src", "deny": rule}}));
        for sandbox in [sandbox.clone(), sandbox.clone().without(Mechanism::Fuse)] {
            let run = sandbox.sh(&read).fails_with(MISSING);
            assert_eq!(run.refused(rule).ruling.rule.as_deref(), Some(rule));
        }
        sandbox.without(Mechanism::Namespaces).sh(&read).refused(rule);
    }
}

#[test]
fn the_private_folders_keep_every_name_that_a_rule_spells_out() {
    let project = project().with("../home/.ssh/key", "");
    let in_tmp = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let sandbox = project.sandbox(json!({"fs": {"deny": ["~/.ssh", "~/.token", in_tmp.path()]}}));
    let files = format!("~/.ssh/key ~/.token {}", in_tmp.path().display());
    let run = sandbox.sh(&format!("! test -e ~/.token; mkdir -p ~/.ssh; echo a | tee {files}; cat {files}"));
    assert_eq!(run.ok(), "a\na\na\na\n");
    assert_eq!(project.host(&format!("cat {files}")), "t");
}

#[test]
fn a_change_through_a_descriptor_and_a_bind_are_reported() {
    for (change, path) in [
        ("os.fchmod(file, 0o600)", "src/main.rs"),
        ("os.utime(file)", "src/main.rs"),
        ("os.fchown(file, -1, -1)", "src/main.rs"),
        (r#"os.chmod(f"/proc/self/fd/{file}", 0o600)"#, "src/main.rs"),
        (r#"socket.socket(socket.AF_UNIX).bind("src/socket")"#, "src/socket"),
    ] {
        let change =
            format!(r#"python3 -Sc 'import os, socket; file = os.open("src/main.rs", 0); {change}'"#);
        project().granting_all().sh(&change).ok();
        let project = project();
        for sandbox in both(&project, json!({"read": "./src"})) {
            sandbox.sh(&change).refused(&format!("`./{path}` in fs.write"));
        }
    }
}

#[test]
fn a_descriptor_that_was_passed_in_is_refused_nothing() {
    let project = project();
    let output = std::fs::File::create(project.root.join("src/log")).unwrap();
    let script = r#"echo a > /dev/stdout; python3 -Sc 'import os; os.fchmod(1, 0o600)'"#;
    let run = project
        .sandbox(json!({"fs": {"read": "./src"}}))
        .command(shell(script).stdout(Stdio::Fd(output.into())));
    assert!(run.exit.success() && run.objections().is_empty(), "{run:#?}");
    assert_eq!(project.read("src/log"), "a\n");
}

/// The addresses are reserved for examples, and local in the sandbox's network, which has no way out.
#[test]
fn a_datagram_is_reported_unless_it_stays_inside() {
    let project = project();
    let send = |how: &str, to: &str| {
        let (family, own) = if to.contains(':') { ("AF_INET6", "::1") } else { ("AF_INET", "127.0.0.1") };
        let to = if to.ends_with("own") { own } else { to };
        format!(r#"python3 -Sc 'from socket import *; socket({family}, SOCK_DGRAM).{how}("{to}", 9))'"#)
    };
    for network in [json!({}), json!({"allow": "192.0.2.1"})] {
        let sandbox = project.sandbox(json!({"network": network}));
        for how in [r#"sendto(b"x", "#, r#"sendmsg([b"x"], [], 0, "#] {
            for own in ["own", ":own"] {
                let run = sandbox.sh(&send(how, own));
                assert!(run.exit.success() && run.objections().is_empty(), "{run:#?}");
            }
            for (to, endpoint) in [("192.0.2.1", "192.0.2.1:9"), ("2001:db8::1", "[2001:db8::1]:9")] {
                let run = sandbox.sh(&format!("{}; false", send(how, to)));
                assert_eq!(run.refused("TCP connections only").request, Request::Connect(endpoint.into()));
            }
        }
    }
    let sandbox = project.sandbox(json!({"network": {"allow": "192.0.2.0/24", "deny": "192.0.2.2"}}));
    sandbox
        .sh(&send(r#"sendto(b"x", "#, "192.0.2.2"))
        .fails_with("Permission denied")
        .refused("in network.deny");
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
    assert_eq!((run.objections().len(), run.ok().as_str()), (0, ""));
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
