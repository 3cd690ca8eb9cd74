//! Whole-folder grants, what is always there, and where views are put.

use std::fs;
use std::os::unix::net::UnixListener;

use bailiwick_policy::{Answer, RefusalCause};
use bailiwick_sandbox::{GapKind, Mechanism, Support};
use serde_json::json;

use crate::project::{Project, Runs, after_the_start, answering};

const MISSING: &str = "No such file or directory";
const READ_ONLY: &str = "Read-only file system";
const VIEWS: &str = "grep ' fuse ' /proc/mounts | cut -d' ' -f2";

fn project() -> Project {
    Project::new().with("src/main.rs", "code").with("data/old", "old").with("secret", "hidden")
}

#[test]
fn whole_folders_are_granted_natively() {
    let project = project();
    project
        .sandbox(json!({"fs": {"write": "./**"}}))
        .sh("cat secret; touch src/new beside; rm src/new beside")
        .ok();

    let sandbox = project.sandbox(json!({"fs": {"read": "./src/**", "write": "./data/**"}}));
    assert_eq!(
        sandbox.sh(&format!("ls; cat src/main.rs; echo new > data/new; {VIEWS}")).ok(),
        "data\nsrc\ncode"
    );
    assert_eq!(project.read("data/new"), "new\n");
    sandbox.sh("cat secret").fails_with(MISSING);
    sandbox.sh("ln -s ../secret data/link; cat data/link").fails_with(MISSING);
    for write in [
        "touch src/new",
        "rm src/main.rs",
        "chmod 777 src/main.rs",
        "touch beside",
        "touch ../beside",
        "touch /beside",
        "touch /usr/beside",
        "touch /etc/beside",
    ] {
        sandbox.sh(write).fails_with(READ_ONLY);
    }
}

#[test]
fn a_writable_folder_may_lie_in_a_readable_one() {
    let project = project();
    let sandbox = project.sandbox(json!({"fs": {"read": "./**", "write": ["./data/**", "./secret"]}}));
    assert_eq!(sandbox.sh(&format!("touch data/new; echo x > secret; {VIEWS}")).ok(), "");
    assert_eq!(project.read("secret"), "x\n");
    sandbox.sh("touch src/new").fails_with(READ_ONLY);
}

#[test]
fn tmp_and_home_are_private() {
    let project = project().with("../home/.token", "t");
    let sandbox = project.sandbox(json!({}));
    assert_eq!(sandbox.sh("echo a > /tmp/own; echo b > ~/own; echo c > /dev/shm/own; cat /tmp/own ~/own; mktemp >/dev/null").ok(), "a\nb\n");
    for path in ["/tmp/own", "~/own", "~/.token", "../home/.token"] {
        sandbox.sh(&format!("cat {path}")).fails_with(MISSING);
    }
}

#[test]
fn grants_in_the_home_are_found_from_home() {
    let project = project()
        .with("../home/.config/tool/rc", "rc")
        .with("../home/.cache/x", "")
        .with("../home/.token", "t");
    let sandbox = project.sandbox(json!({"fs": {"read": "~/.config/tool", "write": "~/.cache/**"}}));
    for sandbox in [sandbox.clone(), sandbox.without(Mechanism::Namespaces)] {
        assert_eq!(
            sandbox.sh("cat ~/.config/tool/rc; echo y > ~/.cache/x; touch ~/.config/other").ok(),
            "rc"
        );
        assert_eq!(project.read("../home/.cache/x"), "y\n");
        assert!(!project.has("../home/.config/other"));
        sandbox.sh("cat ~/.token").fails_with(MISSING);
    }
}

#[test]
fn a_kept_home_lasts() {
    let project = project();
    let sandbox = project.sandbox(json!({})).home(&project.outside);
    sandbox.sh("echo kept > ~/note").ok();
    let around_the_rules = sandbox.clone().home("..").gaps().unwrap_err();
    assert!(around_the_rules.to_string().starts_with("cannot keep the home in"), "{around_the_rules}");
    assert_eq!(sandbox.without(Mechanism::Namespaces).sh("cat ~/note").ok(), "kept\n");
}

#[test]
fn the_system_is_there_without_its_secrets() {
    let project = project();
    let listing = "ls -d /etc/shadow /var";
    project.sandbox(json!({"fs": {"read": true}})).sh(listing).ok();
    let sandbox = project.sandbox(json!({}));
    sandbox.sh("id -un; ls /etc/ssl/certs/; awk 'BEGIN {}'; head -c1 /dev/urandom >/dev/null; echo > /dev/stdout").ok();
    assert_eq!(sandbox.sh(listing).fails_with(MISSING).stdout, "");
    assert_eq!(sandbox.sh("grep ' /proc ' /proc/mounts | cut -d' ' -f4 | cut -c1-3").ok(), "ro,\n");
}

#[test]
fn a_grant_of_everything_keeps_the_private_places() {
    let project = project();
    let sandbox = project.sandbox(json!({"fs": {"read": true, "write": "./data/**"}}));
    assert_eq!(
        sandbox.sh("cat secret; touch /tmp/own data/new; grep -c nameserver /etc/resolv.conf; echo $$").ok(),
        "hidden1\n2\n"
    );
    sandbox.sh("touch secret").fails_with(READ_ONLY);
}

#[test]
fn any_depth_rules_leave_the_system_alone_and_anchored_ones_do_not() {
    let project = project();
    let read = "cat /etc/ssl/certs/ca-certificates.crt /usr/bin/env /etc/passwd >/dev/null";
    let sandbox = project.sandbox(json!({"fs": {"read": true, "deny": ["*.crt", "env", "passwd"]}}));
    if sandbox.has_views_or(GapKind::PathRules) {
        sandbox.sh(read).ok();
        sandbox.sh("cat /etc/pam.d/passwd").refused("passwd");
    }
    project.sandbox(json!({"fs": {"deny": "/etc/passwd"}})).sh(read).fails_with("/etc/passwd: No such file");
    let sandbox = project.sandbox(json!({"fs": {"deny": "/usr/bin/env"}}));
    if sandbox.has_views_or(GapKind::PathRules) {
        sandbox.sh(read).refused("/usr/bin/env");
    }
}

#[test]
fn the_folders_on_path_are_there_but_never_a_whole_home() {
    let project = project().with("../outside/bin/hello", "#!/bin/sh\necho hello").with("../home/.token", "t");
    let path = format!("{}/bin:{}:/usr/bin:/bin", project.outside.display(), project.home.display());
    let sandbox = project.sandbox(json!({})).host_environment([("PATH", path)]);
    assert_eq!(sandbox.sh("hello").ok(), "hello\n");
    sandbox.sh("cat ../home/.token").fails_with(MISSING);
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
    sandbox.sh("cat ../home/.env-manager/token").fails_with(MISSING);
}

#[test]
fn a_grant_that_names_a_link_grants_nothing_new() {
    let project = project().with("../outside/file", "far");
    project.host("ln -s ../outside linked");
    let granted = project.sandbox(json!({"fs": {"read": ["./linked/**", project.outside]}}));
    assert_eq!(granted.sh("cat linked/file").ok(), "far");
    project.sandbox(json!({"fs": {"read": "./linked/**"}})).sh("cat linked/file").fails_with(MISSING);
}

#[test]
fn a_granted_folder_need_not_exist_yet() {
    for sandbox in [|sandbox| sandbox, |sandbox: bailiwick_sandbox::Sandbox| sandbox.without(Mechanism::Fuse)]
    {
        let project = project();
        let sandbox = sandbox(
            project.sandbox(json!({"fs": {"read": ["./src", "./absent"], "write": "./out/logs/**"}})),
        );
        let project = project.with("out/other", "");
        sandbox.sh("mkdir -p out/logs; echo a > out/logs/a; cat src/main.rs").ok();
        assert_eq!(project.read("out/logs/a"), "a\n");
        sandbox.sh("cat out/other").fails_with(MISSING);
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
    sandbox.sh("touch /workspace/new").fails_with(READ_ONLY);
    sandbox.sh(&format!("ls {}", project.root.display())).fails_with(MISSING);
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
        sandbox.sh("cat tools/b.js").fails_with(MISSING);
        sandbox.sh("echo > tools/a.js").fails_with(READ_ONLY);
    }
}

#[test]
fn a_link_appears_inside_only() {
    let project = project().with("agent/prompt", "p").with("agent/memory/m", "");
    let policy = json!({"fs": {"read": ["./agent", "./src"], "write": "./agent/memory"}});
    let sandbox = project.sandbox(policy).start_in("agent").link("agent/workspace", ".");
    assert_eq!(sandbox.sh("cat prompt workspace/src/main.rs; touch memory/new").ok(), "pcode");
    sandbox.sh("cat workspace/secret").fails_with(MISSING);
    sandbox.sh("touch new").fails_with(READ_ONLY);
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
        run.fails_with("Permission denied");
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
fn a_denied_name_is_refused_with_its_rule_whenever_it_came_to_exist() {
    let project = project();
    let create = || fs::write(project.root.join("data/.env"), "KEY").unwrap();
    assert_eq!(
        after_the_start(
            &project.sandbox(json!({"fs": {"write": "./**"}})),
            create,
            "cat data/.env; rm data/.env"
        )
        .ok(),
        "KEY"
    );
    let sandbox =
        project.sandbox(json!({"fs": {"write": "./**", "deny": ".env"}})).show_at(".", "/workspace");
    if sandbox.has_views_or(GapKind::PathRules) {
        after_the_start(&sandbox, create, "cat data/.env").fails_with("Permission denied");
        let refusal = sandbox.sh("cat /workspace/data/.env").refused("data/.env");
        assert_eq!(refusal.ruling.rule.as_deref(), Some(".env"));
    }
}

#[test]
fn an_escalated_file_waits_for_the_approver() {
    let project = project();
    let sandbox = project.sandbox(json!({"fs": {"read": "./secret", "escalate": "./secret"}}));
    if sandbox.has_views_or(GapKind::PathRules) {
        assert_eq!(sandbox.clone().approvals(answering(Answer::Once).0).sh("cat secret").ok(), "hidden");
        assert_eq!(sandbox.sh("cat secret").refused("secret").cause, RefusalCause::NoApprover);
    }
}

#[test]
fn escalating_all_else_asks_about_the_hosts_files_and_not_the_systems() {
    let project = Project::within("/var/tmp").with("own", "own").with("../outside/far", "far");
    let sandbox = project.sandbox(json!({"fs": {"write": "./**", "otherwise": "escalate"}}));
    if sandbox.has_views_or(GapKind::PathRules) {
        let run = sandbox.sh("cat own");
        assert_eq!((run.refusals.len(), run.ok().as_str()), (0, "own"));
        assert_eq!(sandbox.clone().approvals(answering(Answer::Once).0).sh("cat ../outside/far").ok(), "far");
        assert_eq!(sandbox.sh("cat ../outside/far").refused("far").cause, RefusalCause::NoApprover);
    }
}
