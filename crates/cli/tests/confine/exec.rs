//! Statuses, messages, signals, and what a killed host leaves.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use test_support::{eventually, is_running};

use crate::fixture::Place;

const EXEC: &str = "bailiwick exec --policy ../policy.yaml";

fn under(policy: &str) -> Place {
    Place::new().with("../policy.yaml", policy).with("data/file", "text")
}

/// Starts `script` and gives its first line of output.
fn start(place: &Place, script: &str) -> (Child, String) {
    let mut child = place.command(&[], script).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    (child, line)
}

#[test]
fn a_grant_that_names_a_link_is_pointed_out() {
    let place = under("{fs: {read: ./linked}, proc: {allow: cat *}}");
    place.sh("ln -s data linked").ok();
    place.sh(&format!("{EXEC} -- cat linked/file")).ends(1, "grant `./data`");
    let granted = place.with("../policy.yaml", "{fs: {read: [./linked, ./data]}, proc: {allow: cat *}}");
    assert_eq!(granted.sh(&format!("{EXEC} -- cat linked/file")).ok(), "text");
}

#[test]
fn the_status_says_what_happened() {
    let place = under("{fs: {read: ./**}, proc: {allow: [cat *, ./data/file, sleep *]}, limits: {wall: 2s}}");
    assert_eq!(place.sh(&format!("echo in | {EXEC} -- cat - data/file")).ok(), "in\ntext");
    place.sh(&format!("{EXEC} -- sh -c 'exit 9'")).ends(9, "");
    place.sh(&format!("{EXEC} -- sleep 0")).ok();
    place.sh(&format!("{EXEC} -- sleep 60")).ends(124, "limits.wall");
    under("proc: {allow: id}").sh(&format!("{EXEC} -- id")).ok();
    place.sh(&format!("{EXEC} -- id")).ends(126, "`id` in proc.allow would");
    place.sh(&format!("{EXEC} -- ./data/file")).ends(126, "Permission denied");
    place.sh(&format!("{EXEC} -- no-such")).ends(127, "cannot run no-such");
    place.sh(&format!("{EXEC} --root absent -- cat")).ends(125, "absent");
    place.sh("bailiwick exec --policy absent.yaml -- cat").ends(125, "absent.yaml");
    place.sh("bailiwick exec -- cat").ends(2, "--policy");
    place.sh(&format!("{EXEC} --accept-gap nonsense -- cat")).ends(2, "path-rules");
}

#[test]
fn a_broken_policy_runs_nothing() {
    under("{fs: {write: ./**}, proc: {allow: true}}").sh(&format!("{EXEC} -- touch ran")).ok();
    let place = under("fs: {write: ./**, denny: .env}\nproc: {allow: true}");
    place.sh(&format!("{EXEC} -- touch ran")).ends(125, "policy.yaml:1:");
    assert!(!place.path("ran").exists());
}

#[test]
fn the_root_and_narrowings_apply() {
    let place = under("{fs: {write: ./**}, proc: {allow: true}}").with("../narrow.yaml", "fs: {write: []}");
    assert_eq!(place.sh(&format!("{EXEC} --root data -- sh -c 'touch new; ls'")).ok(), "file\nnew\n");
    place.sh(&format!("{EXEC} -- touch new")).ok();
    place
        .sh(&format!("{EXEC} --narrow ../narrow.yaml -- touch new"))
        .ends(1, "narrow.yaml does not grant it");
}

#[test]
fn a_policy_in_a_writable_root_is_protected() {
    let place = Place::new().with("policy.yaml", "{fs: {write: ./**}, proc: {allow: true}}");
    let removal = "-- sh -c 'touch other && rm policy.yaml'";
    place.sh(&format!("cp policy.yaml ..; {EXEC} {removal}; rm other; cp ../policy.yaml .")).ok();
    let run = place.sh(&format!("bailiwick exec --policy policy.yaml {removal}"));
    if place.has("fuse") {
        run.ends(1, "names it exactly");
        assert!(place.path("other").exists());
    } else {
        run.ends(125, "--accept-gap protected-files");
    }
}

#[test]
fn each_refusal_is_printed_once_and_cannot_steer_the_terminal() {
    under("proc: {allow: true}").sh(&format!("{EXEC} -- id")).ok();
    let place = under("proc: {allow: true, deny: id}");
    let twice = r#"-- sh -c 'id "$(printf "\033[2J")"; id "$(printf "\033[2J")"' "#;
    let stderr = place.sh(&format!("{EXEC} {twice}")).ends(126, "it matches `id` in proc.deny").stderr;
    assert_eq!((stderr.matches("bailiwick: ").count(), stderr.contains('\x1b')), (1, false));
    let line = place.sh(&format!("{EXEC} --json -- id")).ends(126, "").stderr;
    let event: serde_json::Value = serde_json::from_str(&line).unwrap();
    assert_eq!(event["refused"]["ruling"]["rule"], "id");
}

#[test]
fn a_hidden_path_is_printed_if_a_rule_names_it_or_the_command_fails() {
    let place = under("{fs: {read: [.., ~/.ssh]}, proc: {allow: true}}")
        .with("../home/.ssh/key", "")
        .with("../diary", "");
    place.sh(&format!("{EXEC} -- sh -c 'cat ~/.ssh/key ../diary'")).ok();
    place.write("../policy.yaml", "{fs: {read: ./**}, proc: {allow: true}}");
    let printed = |words: &str, status| place.sh(&format!("{EXEC} {words}")).ends(status, "").stderr;
    let has_fuse = place.has("fuse");
    assert_eq!(printed("-- cat ../diary", 1).contains("/diary` in fs.read would"), has_fuse);
    assert_eq!(printed("--json -- sh -c '! test -e ../diary'", 0).contains(r#"/diary""#), has_fuse);
    assert!(printed("--watch reads -- sh -c '! test -e ../diary'", 0).contains("/diary`"));
    assert_eq!(printed("-- sh -c '! test -e ../diary'", 0), "");
    assert_eq!(printed("-- sh -c 'ls; id; git --version; grep absent data/file' >/dev/null", 1), "");
    place.write("../policy.yaml", "{fs: {read: ./**, deny: ~/.ssh}, proc: {allow: true}}");
    assert!(printed("-- sh -c '! test -e ~/.ssh/key'", 0).contains("it matches `~/.ssh` in fs.deny"));
}

#[test]
fn a_datagram_a_bind_and_a_change_through_a_descriptor_are_printed() {
    let python = |code: &str| format!("{EXEC} -- python3 -Sc 'import os; from socket import *; {code}'");
    let send = |to| format!(r#"socket(AF_INET, SOCK_DGRAM).sendto(b"x", ("{to}", 9))"#);
    let (bind, change) =
        (r#"socket(AF_UNIX).bind("socket")"#, r#"os.fchmod(os.open("data/file", 0), 0o600)"#);
    let all = format!("{}; {bind}; {change}", send("127.0.0.1"));
    under("{fs: {write: ./**}, proc: {allow: true}}").sh(&python(&all)).ok();
    let place = under("{fs: {read: ./**}, proc: {allow: true}}");
    place.sh(&python(&send("192.0.2.1"))).ends(1, "a datagram to `192.0.2.1:9` is denied");
    place.sh(&python(bind)).ends(1, "`./socket` in fs.write");
    place.sh(&python(change)).ends(1, "`./data/file` in fs.write");
}

#[test]
fn a_secrets_key_that_is_made_after_the_start_is_hidden() {
    let place = under("{fs: {read: [./**, '~']}, proc: {allow: true}}").with("agents/a/agent.md", "");
    let script =
        "echo up; until [ -e made ]; do sleep 0.01; done; cat ~/.local/share/bailiwick/keys/* ../home/beside";
    let mut child = place
        .command(&[], &format!("{EXEC} -- sh -c '{script}' 2>&1"))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "up");
    let make = "echo value | bailiwick secret set TOKEN; echo granted > ../home/beside";
    place.sh(&format!("{make}; test -s ~/.local/share/bailiwick/keys/secrets.key; touch made")).ok();
    let [key, beside]: [String; 2] = lines.collect::<Vec<_>>().try_into().unwrap();
    assert!(key.ends_with("No such file or directory") && beside == "granted", "{key} {beside}");
    child.wait().unwrap();
    let look = "--watch everything -- cat ../home/.local/share/bailiwick/keys/secrets.key";
    place.sh(&format!("{EXEC} {look}")).ends(1, "fs.deny of the key to the secrets");
}

#[test]
fn a_signal_reaches_the_command() {
    let place = under("proc: {allow: true}");
    let (mut child, _) =
        start(&place, &format!("exec {EXEC} -- sh -c 'trap \"exit 5\" TERM; sleep 60 & echo up; wait'"));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(5));
}

#[test]
fn a_killed_host_leaves_nothing() {
    let place =
        under("{fs: {write: ./**, deny: .env}, proc: {allow: true}, limits: {memory: 1GiB, processes: 99}}");
    let marker = format!("600.{}2", std::process::id());
    let script = format!(
        "touch ~/file; exec 3<data/file; setsid sleep {marker} & grep -o \"bailiwick-.*\" /proc/self/cgroup || echo none; wait"
    );
    for without in ["", "--without namespaces"] {
        let gaps = "--accept-gap path-rules,memory-limit,process-limit";
        let (mut child, cgroup) = start(&place, &format!("exec {EXEC} {without} {gaps} -- sh -c '{script}'"));
        let cgroups = || place.sh(&format!("find /sys/fs/cgroup -name {cgroup} 2>/dev/null || :")).ok();
        assert!(is_running(&marker) && cgroups().is_empty() != place.has("cgroups"));
        kill_process_group(Pid::from_child(&child), Signal::KILL).unwrap();
        child.wait().unwrap();
        eventually(|| !is_running(&marker));
        eventually(|| place.sh("ls -A ../tmp").ok().is_empty());
        eventually(|| cgroups().is_empty());
        assert_eq!(place.sh("find . -type f").ok(), "./data/file\n");
        let project = place.path("").canonicalize().unwrap();
        assert!(
            !fs::read_to_string(Path::new("/proc/self/mounts")).unwrap().contains(project.to_str().unwrap())
        );
    }
}
