//! Kills, full disks and applies at the same time.
//!
//! `strace` stops the real binary as it enters the n-th system call of a kind that changes the disk, for every n.

use crate::project::Project;

const OLD: &str = "mounts: {references: {kbSpaces: [docs]}, deliverables: true, repos: {work: [{url: ./origin, ref: v1}]}}
    seedFiles: [{slot: deliverables, path: edited, content: old}, {slot: deliverables, path: untouched, content: old}]";

/// An image in `start` with the agent's work in it, and a manifest and sources that have moved on since.
fn moved_on() -> Project {
    let project = Project::new(OLD);
    project.sh("echo gone > knowledge/docs/gone.md; cd origin; git tag v1; echo two > a.txt; git commit -qam two; git tag v2
        cd ..; bailiwick apply job --into start --session first
        echo work | tee start/deliverables/edited start/deliverables/own
        cd knowledge/docs; rm gone.md; echo newer > guide.md; mkdir new; echo new > new/file; ln -s file new/link");
    project.manifest(&OLD.replace("old", "new").replace("v1", "v2"));
    project
}

/// Interrupts `apply` at each step, starting each time from what `prepare` leaves, and has the next apply finish.
fn at_every_step(project: &Project, prepare: &str, options: &str, fault: &str, calls: &[&str]) -> usize {
    let apply = format!("bailiwick apply job --into image {options}");
    let restart = format!("rm -rf image .image.unfinished; {prepare}");
    let state = || project.root().join("image").exists().then(|| project.content("image"));
    project.sh(&restart);
    let old = state();
    project.sh(&apply);
    let new = state();
    assert_ne!(old, new);
    let mut steps = 0;
    // Calls are counted for each thread apart, so the main thread and the one worker each get a pass.
    let in_worker = calls.iter().filter(|call| !["/^rename", "unlinkat"].contains(call));
    for (threads, call) in
        calls.iter().map(|call| ("", call)).chain(in_worker.map(|call| ("-f -b execve", call)))
    {
        for nth in 1.. {
            let trace = format!(
                "RAYON_NUM_THREADS=1 strace {threads} -o trace -e trace={call} -e inject={call}:{fault}:when={nth}"
            );
            project.sh(&restart);
            project.run(&format!("{trace} {apply}"));
            let log = std::fs::read_to_string(project.root().join("trace")).expect("these tests need strace");
            if !log.contains("(INJECTED)") && !log.contains("killed by SIGKILL") {
                break;
            }
            steps += 1;
            let left = state();
            if left != old && left != new {
                assert!(old.is_some(), "half a first image after {call} {nth}");
                project.fails("bailiwick harvest image --out out", 1, "unfinished");
            }
            assert_eq!(
                project.sh(&format!("{apply} >/dev/null; ls -A image/.bailiwick | grep -v harvested")),
                RECORD
            );
            assert_eq!(state(), new, "after {call} {nth}");
        }
    }
    println!("{steps} steps of {fault}");
    steps
}

const RECORD: &str = "occupied\nplaced\nplan.json\nrecord.json";
const CHANGING: &[&str] = &["/^mkdir", "/^rename", "unlinkat", "write", "copy_file_range", "symlinkat"];

#[test]
fn an_update_that_is_killed_at_any_step_is_finished_by_the_next() {
    let project = moved_on();
    let steps = at_every_step(&project, "cp -a start image", "", "signal=KILL", CHANGING);
    assert!(steps > 50, "only {steps} steps");
    assert_eq!(
        project.sh("cd image/deliverables; cat edited own untouched; git -C ../repos/origin status -s"),
        "work\nwork\nnew"
    );
}

#[test]
fn a_first_apply_that_is_killed_appears_whole_or_not_at_all() {
    let project = moved_on();
    project.manifest("mounts: {references: {kbSpaces: [docs]}, deliverables: true}");
    assert!(at_every_step(&project, "", "", "signal=KILL", CHANGING) > 20);
    assert!(at_every_step(&project, "mkdir image", "", "signal=KILL", &["/^rename"]) > 5);
}

#[test]
fn a_change_of_session_that_is_killed_leaves_nothing_of_the_first() {
    let project = moved_on();
    project.sh("rm -r start; sed -i 's/, repos.*/}/' manifests/job.yaml
        bailiwick apply job --into start --session first; echo work | tee start/deliverables/edited start/deliverables/own");
    let harvested = "cp -a start image; bailiwick harvest image --out out";
    assert!(at_every_step(&project, harvested, "--session second", "signal=KILL", &["/^rename"]) > 5);
    assert_eq!(project.sh("grep -rlx work image || true"), "");
}

#[test]
fn an_update_that_finds_no_space_at_any_step_is_finished_by_the_next() {
    let project = moved_on();
    assert!(
        at_every_step(&project, "cp -a start image", "", "error=ENOSPC", &["mkdirat", "/^rename", "write"])
            > 30
    );
}

#[test]
fn a_disk_that_really_fills_leaves_the_old_image() {
    let project = moved_on();
    let script = r#"mount -t tmpfs -o size=1m none disk; cp -a start disk/image
        head -c 2000000 /dev/zero > knowledge/docs/large
        for target in image new; do ! bailiwick apply job --into disk/$target 2>&1; done
        diff -r start disk/image; ls -A disk
        rm knowledge/docs/large; ! cat /dev/zero > disk/filler; ! bailiwick apply job --into disk/image 2>&1
        diff -r start disk/image; rm disk/filler
        bailiwick apply job --into disk/image >/dev/null; cat disk/image/deliverables/*"#;
    let said = project.sh(&format!("mkdir disk; unshare -Urm sh -ec '{script}'"));
    assert!(said.contains("cannot write references/kb/docs/large: "), "{said}");
    let lines: Vec<_> = said
        .lines()
        .map(|line| if line.contains("No space left on device") { "full" } else { line })
        .collect();
    assert_eq!(lines, ["full", "full", "image", "full", "work", "work", "new"]);
}

#[test]
fn eight_applies_at_once_all_end_right() {
    let project = moved_on();
    project.sh("bailiwick apply job --into expected; cp -a start warm; cp -a start updated; bailiwick apply job --into updated");
    let eight = |target: &str| {
        let apply = format!("bailiwick apply job --into {target} --json");
        project.sh(&format!(
            "rm -r home/.cache; for n in 1 2 3 4 5 6 7 8; do {apply} > said-$n & done; wait; cat said-?"
        ))
    };
    for (target, expected) in [("new", "expected"), ("warm", "updated")] {
        let said = eight(target);
        assert_eq!(
            [r#""applied""#, r#""unchanged""#].map(|word| said.matches(word).count()),
            [1, 7],
            "{said}"
        );
        assert_eq!(project.content(target), project.content(expected));
    }
    assert_eq!(eight("image-$n").matches(r#""applied""#).count(), 8);
    assert!((1..=8).all(|number| project.content(&format!("image-{number}")) == project.content("expected")));
    assert_eq!(project.sh("ls -A | grep unfinished || true"), "");
}
