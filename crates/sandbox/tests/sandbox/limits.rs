//! Memory, processes and time. A limit either holds or is a named gap.

use bailiwick_sandbox::{Exit, GapKind, Mechanism, Support};
use serde_json::json;

use crate::project::{Project, Runs, with_and_without_namespaces};

/// Holds 60 MB in each of so many processes at once.
fn hold_memory(processes: u32) -> String {
    let hold = "python3 -c 'import time; held = b\"x\" * 60_000_000; time.sleep(1)'";
    format!(
        "for _ in $(seq {processes}); do {hold} & all=\"$all $!\"; done; for one in $all; do wait $one; done"
    )
}

#[test]
fn the_wall_clock_ends_everything() {
    let project = Project::new();
    project.sandbox(json!({"limits": {"wall": "30s"}})).sh("sleep 0.3").ok();
    let sandbox = project.sandbox(json!({"limits": {"wall": "200ms"}}));
    for sandbox in with_and_without_namespaces(sandbox) {
        assert_eq!(sandbox.sh("trap '' TERM; sleep 60 & sleep 60").exit, Exit::TimedOut);
    }
}

#[test]
fn memory_is_limited_for_all_processes_together() {
    let project = Project::new();
    let sandbox = project.sandbox(json!({"limits": {"memory": "128MiB"}}));
    if Support::probe().has(Mechanism::Cgroups) {
        sandbox.sh(&hold_memory(1)).ok();
        project.sandbox(json!({"limits": {"memory": "1GiB"}})).sh(&hold_memory(4)).ok();
        let run = sandbox.sh(&hold_memory(4));
        assert_eq!(run.exit, Exit::OutOfMemory);
        run.refused("limits.memory");
    } else {
        eprintln!("this user cannot make a cgroup, so the named gap is what is tested");
        assert_eq!(sandbox.stopping_gaps(), [GapKind::MemoryLimit]);
    }
}

#[test]
fn without_a_cgroup_memory_is_limited_for_each_process() {
    let project = Project::new();
    let sandbox = project.sandbox(json!({"limits": {"memory": "256MiB"}})).without(Mechanism::Cgroups);
    assert_eq!(sandbox.stopping_gaps(), [GapKind::MemoryLimit]);
    let sandbox = sandbox.accept(GapKind::MemoryLimit);
    sandbox.sh("python3 -c 'bytearray(60_000_000)'; node -e 'new WebAssembly.Memory({initial: 1})'").ok();
    let large = "python3 -c 'bytes(400_000_000)'";
    project.sandbox(json!({})).sh(large).ok();
    sandbox.sh(large).fails_with("MemoryError");
}

#[test]
fn processes_are_limited() {
    let project = Project::new();
    let start = |count| format!("for _ in $(seq {count}); do sleep 30 & done");
    project.sandbox(json!({})).sh(&start(10)).ok();
    let sandbox = project.sandbox(json!({"limits": {"processes": 10}}));
    for (sandbox, has_cgroup) in [
        (sandbox.clone(), Support::probe().has(Mechanism::Cgroups)),
        (sandbox.without(Mechanism::Cgroups), false),
    ] {
        if has_cgroup || !rustix::process::geteuid().is_root() {
            sandbox.sh(&start(9)).ok();
            assert!(sandbox.sh(&format!("{}; exit 1", start(8))).objections().is_empty());
            let refusal = sandbox.sh(&start(10)).fails_with("fork").refused("limits.processes of test is 10");
            assert_eq!(refusal.ruling.rule.as_deref(), Some("limits.processes"));
        } else {
            assert_eq!(sandbox.stopping_gaps(), [GapKind::ProcessLimit]);
        }
    }
}
