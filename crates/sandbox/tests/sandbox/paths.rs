//! Whole-folder grants, what is always there, and where views are put.

use std::os::unix::net::UnixListener;

use bailiwick_policy::{Answer, RefusalCause};
use bailiwick_sandbox::{GapKind, Mechanism, Support, Watch};
use serde_json::json;

use crate::project::{Project, READ_ONLY, Runs, VIEWS, answering};

fn project() -> Project {
    Project::new().with("src/main.rs", "code").with("data/old", "old").with("secret", "hidden")
}

#[test]
fn whole_folders_are_granted_natively() {
    let project = project();
    let sandbox = project.sandbox(json!({"fs": {"read": "./src/**", "write": "./data/**"}}));
    assert_eq!(
        sandbox.sh(&format!("ls; cat src/main.rs; echo new > data/new; {VIEWS}")).ok(),
        "data\nsrc\ncode"
    );
    assert_eq!(project.read("data/new"), "new\n");
    let granted = project.granting_all();
    sandbox.hides(&granted, "cat secret");
    sandbox.hides(&granted, "ln -sf ../secret data/link; cat data/link");
    for write in [
        "touch src/new",
        "mv src/main.rs src/other; mv src/other src/main.rs",
        "chmod 777 src/main.rs",
        "touch beside",
        "touch ../beside",
    ] {
        sandbox.keeps_read_only(&granted, write);
    }
}

#[test]
fn a_writable_folder_may_lie_in_a_readable_one() {
    let project = project();
    let sandbox = project.sandbox(json!({"fs": {"read": "./**", "write": ["./data/**", "./secret"]}}));
    assert_eq!(sandbox.sh(&format!("touch data/new; echo x > secret; {VIEWS}")).ok(), "");
    assert_eq!(project.read("secret"), "x\n");
    sandbox.keeps_read_only(&project.granting_all(), "touch src/new");
}

#[test]
fn the_system_is_there_without_its_secrets() {
    let project = project();
    let (granted, sandbox) = (project.sandbox(json!({"fs": {"read": true}})), project.sandbox(json!({})));
    sandbox.sh("id -un; ls /etc/ssl/certs/; awk 'BEGIN {}'; head -c1 /dev/urandom >/dev/null; echo > /dev/stdout").ok();
    sandbox.hides(&granted, "ls /etc/shadow");
    sandbox.hides(&granted, "ls -d /var");
    let modes = "for place in / /usr /etc /proc /tmp; do findmnt -no OPTIONS -T $place | cut -c1-2; done";
    assert_eq!(sandbox.sh(modes).ok(), "ro\nro\nro\nro\nrw\n");
    sandbox.hides(&granted, "ls /../etc/shadow /proc/../../etc/shadow");
}

#[test]
fn a_grant_of_everything_keeps_the_private_places() {
    let project = project();
    let sandbox = project.sandbox(json!({"fs": {"read": true, "write": "./data/**"}}));
    assert_eq!(
        sandbox.sh("cat secret; touch /tmp/own data/new; grep -c nameserver /etc/resolv.conf; echo $$").ok(),
        "hidden1\n2\n"
    );
    sandbox.keeps_read_only(&project.granting_all(), "touch secret");
}

#[test]
fn any_depth_rules_leave_the_system_alone_and_anchored_ones_do_not() {
    let project = project();
    let read = "cat /etc/ssl/certs/ca-certificates.crt /usr/bin/env /etc/passwd >/dev/null";
    let sandbox = project.sandbox(json!({"fs": {"read": true, "deny": ["*.crt", "env", "passwd"]}}));
    if sandbox.has_views_or(GapKind::PathRules) {
        sandbox.sh(read).ok();
        project.sandbox(json!({"fs": {"read": true}})).sh("cat /etc/pam.d/passwd").ok();
        sandbox.sh("cat /etc/pam.d/passwd").refused("`passwd` in fs.deny");
    }
    project.sandbox(json!({"fs": {"deny": "/etc/passwd"}})).hides_by(
        &project.sandbox(json!({})),
        read,
        "`/etc/passwd` in fs.deny",
    );
    let sandbox = project.sandbox(json!({"fs": {"deny": "/usr/bin/env"}}));
    if sandbox.has_views_or(GapKind::PathRules) {
        sandbox.sh(read).refused("`/usr/bin/env` in fs.deny");
    }
}

#[test]
fn the_folders_on_path_are_there_but_never_a_whole_home() {
    let project = project().with("../outside/bin/hello", "#!/bin/sh\necho hello").with("../home/.token", "t");
    let path = format!("{}/bin:{}:/usr/bin:/bin", project.outside.display(), project.home.display());
    let sandbox = project.sandbox(json!({})).host_environment([("PATH", path)]);
    assert_eq!(sandbox.sh("hello").ok(), "hello\n");
    sandbox.hides(&project.granting_all(), "cat ../home/.token");
}

#[test]
fn a_shim_on_path_finds_its_interpreter() {
    let project = project()
        .with("../home/.env-manager/shims/run", "#!/bin/sh\nexec $(dirname $0)/../versions/1/run")
        .with("../home/.env-manager/versions/1/run", "#!/bin/sh\necho ran")
        .with("../home/.env-manager/token", "t");
    let path = format!("{}/.env-manager/shims:/usr/bin:/bin", project.home.display());
    let sandbox = project.sandbox(json!({})).host_environment([("PATH", path)]);
    assert_eq!(sandbox.sh("run").ok(), "ran\n");
    sandbox.hides(&project.granting_all(), "cat ../home/.env-manager/token");
}

#[test]
fn a_grant_that_names_a_link_grants_nothing_new() {
    let project = project().with("../outside/file", "far");
    project.host("ln -s ../outside linked");
    let granted = project.sandbox(json!({"fs": {"read": ["./linked/**", project.outside]}}));
    assert_eq!(granted.sh("cat linked/file").ok(), "far");
    project.sandbox(json!({"fs": {"read": "./linked/**"}})).hides(&granted, "cat linked/file");
}

#[test]
fn a_granted_folder_need_not_exist_yet() {
    for sandbox in [
        |sandbox| sandbox,
        |sandbox: bailiwick_sandbox::Sandbox| sandbox.without(Mechanism::Fuse).watch(Watch::Everything),
    ] {
        let project = project();
        let sandbox = sandbox(
            project.sandbox(json!({"fs": {"read": ["./src", "./absent"], "write": "./out/logs/**"}})),
        );
        let project = project.with("out/other", "");
        sandbox.sh("mkdir -p out/logs; echo a > out/logs/a; cat src/main.rs").ok();
        assert_eq!(project.read("out/logs/a"), "a\n");
        sandbox.hides(&project.granting_all(), "cat out/other");
    }
}

#[test]
fn a_folder_is_shown_at_another_path() {
    let project = project();
    let sandbox =
        project.sandbox(json!({"fs": {"read": "./src", "write": "./data"}})).show_at(".", "/workspace");
    assert_eq!(sandbox.sh("pwd; ls; echo x > /workspace/data/new").ok(), "/workspace\ndata\nsrc\n");
    assert_eq!(project.read("data/new"), "x\n");
    assert_eq!(sandbox.inside("src"), std::path::Path::new("/workspace/src"));
    let granted = project.sandbox(json!({"fs": {"write": "./**"}})).show_at(".", "/workspace");
    sandbox.keeps_read_only(&granted, "touch /workspace/new");
    sandbox.sh(&format!("test ! -e {}", project.root.display())).ok();
    assert_eq!(sandbox.without(Mechanism::Namespaces).inside("src"), project.root.join("src"));
}

#[test]
fn a_tools_own_code_loads_whatever_the_rules_say() {
    let project = project().with("tools/a.js", "tool").with("tools/b.js", "other").with("notes.md", "");
    let plain = project.sandbox(json!({"fs": {"read": false}})).expose("tools/a.js");
    let filtered = project.sandbox(json!({"fs": {"read": "./*.md"}})).expose("tools/a.js");
    for sandbox in
        [Some(&plain), filtered.has_views_or(GapKind::PathRules).then_some(&filtered)].into_iter().flatten()
    {
        assert_eq!(sandbox.sh("cat tools/a.js").ok(), "tool");
        sandbox.hides(&project.granting_all(), "cat tools/b.js");
        sandbox.keeps_read_only(&project.granting_all(), "touch tools/a.js");
    }
}

#[test]
fn a_link_appears_inside_only() {
    let project = project().with("agent/prompt", "p").with("agent/memory/m", "");
    let policy = json!({"fs": {"read": ["./agent", "./src"], "write": "./agent/memory"}});
    let sandbox = project.sandbox(policy).start_in("agent").link("agent/workspace", ".");
    assert_eq!(sandbox.sh("cat prompt workspace/src/main.rs; touch memory/new").ok(), "pcode");
    let granted =
        project.sandbox(json!({"fs": {"write": "./**"}})).start_in("agent").link("agent/workspace", ".");
    sandbox.hides(&granted, "cat workspace/secret");
    sandbox.keeps_read_only(&granted, "touch prompt");
    assert!(project.has("agent/memory/new") && !project.has("agent/workspace"));
}

#[test]
fn a_link_can_be_added_to_a_writable_folder() {
    let project = project().with("agent/notes", "");
    let sandbox =
        project.sandbox(json!({"fs": {"write": "./**"}})).start_in("agent").link("agent/workspace", ".");
    let work = "echo a > notes; cat workspace/secret; test -L workspace; touch workspace/data/new";
    assert_eq!(sandbox.clone().without(Mechanism::Fuse).sh(work).ok(), "hidden");
    if Support::probe().has(Mechanism::Fuse) {
        assert_eq!(sandbox.sh(&format!("{work}; touch new")).ok(), "hidden");
        assert!(project.has("agent/new"));
    } else {
        sandbox.sh("touch new").fails_with(READ_ONLY).refused("agent/new");
    }
    assert!(!project.has("agent/workspace"));
}

#[test]
fn a_socket_in_a_readable_folder_cannot_be_used() {
    let project = Project::within("/var/tmp").with("data/old", "");
    let _server = UnixListener::bind(project.root.join("data/socket")).unwrap();
    let connect = r#"python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("data/socket")'"#;
    project.sandbox(json!({"fs": {"write": "./**"}})).sh(connect).ok();
    let version = project.host("python3 -c 'import ctypes; print(ctypes.CDLL(None).syscall(444, 0, 0, 1))'");
    let run = project.sandbox(json!({"fs": {"read": "./**"}})).sh(connect);
    if version.trim().parse::<i32>().unwrap() >= 9 {
        run.fails_with("Permission denied").refused("`./data/socket` in fs.write");
    } else {
        eprintln!("this kernel's Landlock does not hold sockets, as docs/security.md says");
        run.ok();
    }
}

#[test]
fn a_view_covers_only_the_folder_that_needs_one() {
    let project = project();
    let sandbox =
        project.sandbox(json!({"fs": {"read": "./src/**", "write": "./data/**", "deny": "./data/*.key"}}));
    if sandbox.has_views_or(GapKind::PathRules) {
        assert_eq!(sandbox.sh(VIEWS).ok(), format!("{}/data\n", project.root.display()));
    }
}

#[test]
fn an_escalated_file_waits_for_the_approver() {
    let project = project();
    let sandbox = project.sandbox(json!({"fs": {"read": "./secret", "escalate": "./secret"}}));
    if sandbox.has_views_or(GapKind::PathRules) {
        assert_eq!(sandbox.clone().approvals(answering(Answer::Once).0).sh("cat secret").ok(), "hidden");
        assert_eq!(
            sandbox.sh("cat secret").refused("`./secret` in fs.escalate").cause,
            RefusalCause::NoApprover
        );
    }
}

#[test]
fn escalating_all_else_asks_about_the_hosts_files_and_not_the_systems() {
    let project = Project::within("/var/tmp").with("own", "own").with("../outside/far", "far");
    let sandbox = project.sandbox(json!({"fs": {"write": "./**", "otherwise": "escalate"}}));
    if sandbox.has_views_or(GapKind::PathRules) {
        let run = sandbox.sh("cat own; cat /etc/os-release /etc/localtime >/dev/null");
        assert_eq!((run.objections().len(), run.ok().as_str()), (0, "own"));
        assert_eq!(sandbox.clone().approvals(answering(Answer::Once).0).sh("cat ../outside/far").ok(), "far");
        assert_eq!(sandbox.sh("cat ../outside/far").refused("far").cause, RefusalCause::NoApprover);
    }
}
