//! Starting and leaving: what a command is given, what it is not, and how it ends.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{env, process, thread};

use bailiwick_sandbox::{Command, Error, Exit, GapKind, HeadStart, Mechanism, Sandbox, Stdio};
use serde_json::json;
use test_support::is_running;

use crate::project::{Project, Runs, shell, with_and_without_namespaces};

/// With namespaces, and without.
fn both(project: &Project) -> [Sandbox; 2] {
    with_and_without_namespaces(project.sandbox(json!({"fs": {"write": "./**"}})))
}

#[test]
fn gives_the_commands_own_status() {
    let project = Project::new();
    for sandbox in both(&project) {
        assert_eq!(sandbox.sh("exit 7").exit, Exit::Code(7));
        assert_eq!(sandbox.sh("kill -TERM $$; sleep 5").exit, Exit::Signal(15));
    }
}

#[test]
fn names_a_program_that_cannot_be_run() {
    let project = Project::new().with("plain", "text");
    for sandbox in both(&project) {
        for (name, kind) in [
            ("no-such", ErrorKind::NotFound),
            ("", ErrorKind::NotFound),
            ("./plain", ErrorKind::PermissionDenied),
        ] {
            let error = sandbox.spawn(Command::new(name)).unwrap_err();
            assert!(
                matches!(&error, Error::Program { program, source } if program == name && source.kind() == kind),
                "{error}"
            );
        }
    }
}

#[test]
fn refuses_text_that_the_kernel_would_cut_short() {
    let project = Project::new();
    let sandbox = project.sandbox(json!({}));
    for command in [
        Command::new("echo").arg("a\0b"),
        Command::new("true").env("A=B", "c"),
        Command::new("true").env("A", "\0"),
    ] {
        assert!(matches!(sandbox.spawn(command), Err(Error::Invalid(reason)) if reason.contains("NUL byte")));
    }
}

#[test]
fn passes_only_the_floor_and_what_the_policy_allows() {
    let project = Project::new();
    let host =
        [("CI", "1"), ("LC_TIME", "C"), ("TOKEN", "secret"), ("TERM", "dumb"), ("PATH", ".:/usr/bin:/bin")];
    let granted = project.sandbox(json!({"env": {"allow": "TOKEN"}})).host_environment(host);
    assert_eq!(granted.sh("echo $TOKEN").ok(), "secret\n");
    let sandbox =
        project.sandbox(json!({"env": {"allow": ["CI", "LC_*"]}})).host_environment(host).env("OWN", "x");
    assert_eq!(
        sandbox.sh("echo $CI $LC_TIME ${TOKEN-none} $TERM $OWN $PATH").ok(),
        "1 C none dumb x /usr/bin:/bin\n"
    );
}

#[test]
fn inherits_only_the_descriptors_that_it_is_given() {
    let project = Project::new();
    let _inheritable =
        rustix::fs::open("/etc/passwd", rustix::fs::OFlags::RDONLY, rustix::fs::Mode::empty()).unwrap();
    for sandbox in both(&project) {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        ours.write_all(b"ping\n").unwrap();
        let run = sandbox
            .command(shell("read word <&5; echo $word back >&5; ls /proc/$$/fd").descriptor(5, theirs));
        assert_eq!(run.ok(), "0\n1\n2\n5\n");
        let mut reply = String::new();
        ours.read_to_string(&mut reply).unwrap();
        assert_eq!(reply, "ping back\n");
    }
}

#[test]
fn has_no_capability_and_cannot_gain_one() {
    let project = Project::new();
    project.host("unshare --user true");
    for sandbox in both(&project) {
        let status = sandbox.sh("grep -E '^(CapPrm|CapEff|NoNewPrivs)' /proc/self/status").ok();
        assert_eq!(status, "CapPrm:\t0000000000000000\nCapEff:\t0000000000000000\nNoNewPrivs:\t1\n");
        sandbox.sh("unshare --user true").fails_with("Operation not permitted");
    }
}

#[test]
fn cannot_signal_a_process_of_the_host() {
    let project = Project::new();
    let mut outsider = process::Command::new("sleep").arg("60").spawn().unwrap();
    let probe = format!("kill -0 {}", outsider.id());
    project.host(&probe);
    let [namespaced, plain] = both(&project);
    namespaced.sh(&probe).fails_with("No such process");
    plain.sh(&probe).fails_with("Operation not permitted");
    outsider.kill().and_then(|()| outsider.wait()).unwrap();
}

#[test]
fn nothing_outlives_the_command() {
    let project = Project::new();
    let marker = format!("600.{}1", process::id());
    for sandbox in both(&project) {
        let script = format!("(setsid sh -c 'sleep {marker} & sleep {marker}' &); echo up; read _");
        let mut child = sandbox.spawn(shell(&script).stdin(Stdio::Piped)).unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        assert!(is_running(&marker));
        child.stdin.take().unwrap().write_all(b"\n").unwrap();
        assert_eq!(child.wait(), Exit::Code(0));
        assert!(!is_running(&marker));
    }
}

/// Runs this program again as the host, which the variable tells where to work.
#[test]
fn nothing_outlives_a_host_that_is_killed() {
    const MARKER: &str = "SANDBOX_TEST_MARKER";
    let project = Project::within(&env::var("SANDBOX_TEST_FOLDER").unwrap_or_else(|_| "/tmp".into()));
    if let Ok(marker) = env::var(MARKER) {
        let gaps = [GapKind::PathRules, GapKind::MemoryLimit];
        let sandbox =
            project.sandbox(json!({"fs": {"write": "./**", "deny": ".env"}, "limits": {"memory": "1GiB"}}));
        let sandbox =
            gaps.into_iter().fold(sandbox.host_environment([("TMPDIR", &project.outside)]), Sandbox::accept);
        let script = format!("touch ~/file; setsid sleep {marker} & echo up; wait");
        let children = with_and_without_namespaces(sandbox)
            .map(|sandbox| sandbox.spawn(shell(&script).stdout(Stdio::Inherit)));
        return children.into_iter().for_each(|child| drop(child.unwrap().output()));
    }
    let marker = format!("600.{}3", process::id());
    let mut host = process::Command::new(env::current_exe().unwrap());
    host.arg("nothing_outlives_a_host_that_is_killed")
        .env(MARKER, &marker)
        .env("SANDBOX_TEST_FOLDER", &project.root);
    let mut host = host.stdout(process::Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(host.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.filter(|line| line.ends_with("up")).take(2).count(), 2);
    let left = || project.host("find . -name 'bailiwick-*'; grep $PWD /proc/mounts || :");
    assert!(is_running(&marker) && !left().is_empty());
    host.kill().and_then(|()| host.wait()).unwrap();
    project.host("timeout 30 sh -c 'while ls -d .tmp*/outside/bailiwick-*; do sleep 0.01; done'");
    project.host(&format!(
        "timeout 30 sh -c 'while grep -qs [6]{} /proc/*/cmdline; do sleep 0.01; done'",
        marker.trim_start_matches('6')
    ));
    assert!(!is_running(&marker) && left().is_empty());
}

#[test]
fn is_signalled_and_killed_from_any_thread() {
    let project = Project::new();
    for sandbox in both(&project) {
        let started = sandbox.clone();
        // The sandbox outlives the thread that started it.
        let spawn = move || {
            started.spawn(shell("trap 'echo got' USR1; echo up; while :; do sleep 1 & wait || :; done"))
        };
        let mut child = thread::spawn(spawn).join().unwrap().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "up");
        assert_eq!(child.wait_timeout(Duration::from_millis(50)), None);
        child.signal(libc::SIGUSR1);
        assert_eq!(lines.next().unwrap(), "got");
        let handle = child.handle();
        thread::spawn(move || handle.kill());
        assert_eq!(child.wait(), Exit::Signal(9));

        let dropped = sandbox.spawn(shell("sleep 60")).unwrap().handle();
        assert_eq!(dropped.wait(), Exit::Signal(9));
    }
}

#[test]
fn a_head_start_changes_nothing() {
    let project = Project::new().with("secret", "");
    let script =
        "grep -E '^(Cpus_allowed|SigIgn|CapEff):' /proc/self/status; ls /proc/$$/fd; ulimit -d; ! cat secret";
    for limits in [json!({}), json!({"memory": "1GiB"})] {
        let sandbox = project.sandbox(json!({"limits": limits})).accept(GapKind::MemoryLimit);
        for sandbox in [sandbox.clone().without(Mechanism::Cgroups)]
            .into_iter()
            .chain(with_and_without_namespaces(sandbox))
        {
            assert_eq!(
                sandbox.command(shell(script).head_start(HeadStart::begin())).ok(),
                sandbox.sh(script).ok()
            );
        }
    }
}

#[test]
fn many_start_at_once() {
    let project = Project::new();
    let sandbox = project.sandbox(json!({"proc": {"allow": "expr *"}}));
    thread::scope(|scope| {
        for number in 0..24 {
            let sandbox = &sandbox;
            scope.spawn(move || {
                assert_eq!(sandbox.sh(&format!("expr {number} + 1")).ok(), format!("{}\n", number + 1))
            });
        }
    });
}

#[test]
fn what_is_left_running_may_clear_up() {
    let project = Project::new();
    for sandbox in both(&project) {
        let holder =
            r#"perl -e '$SIG{TERM} = sub { unlink "lock"; exit }; open my $lock, ">", "lock"; sleep 60'"#;
        sandbox.sh(&format!("{holder} & until [ -e lock ]; do sleep 0.01; done")).ok();
        assert!(!project.has("lock"));
    }
}
