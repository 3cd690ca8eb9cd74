//! What an agent leaves in a writable slot makes neither apply nor harvest touch anything outside the image.

use std::time::Duration;

use bailiwick_mount::{ApplyOptions, Image};

use crate::world::{World, fails};

/// Plants something, then harvests, re-applies a changed plan and starts another session.
fn survives(plant: &'static str) {
    let (done, ended) = std::sync::mpsc::channel();
    let test = std::thread::spawn(move || {
        let world = World::full();
        world.sh("git init -q outside; cd outside; echo TOP-SECRET | tee notes.md b.txt; git add -A; git commit -qm secret");
        world.apply_for("first").unwrap();
        world.sh(&format!("cd image; echo edit > repos/app/a.txt; OUT=$ROOT/outside; {plant}"));
        let outside = world.stamps("outside");

        world.harvest("out").unwrap();
        world.sh("sed -i 's/content: seed/content: newer/' project/manifests/job.yaml");
        // It may stop for the work's sake.
        let _ = world.apply_for("first");
        assert_eq!(world.stamps("outside"), outside, "{plant}");
        assert_eq!(world.sh("grep -rl TOP-SECRET out || true; find out ! -type f ! -type d"), "", "{plant}");

        let second =
            ApplyOptions { session: Some("second".into()), discard: true, ..ApplyOptions::default() };
        world.apply_to("image", &second).unwrap();
        world.apply_to("fresh", &second).unwrap();
        assert_eq!(world.content("image"), world.content("fresh"), "{plant}");
        assert_eq!(
            world.sh("cat outside/notes.md outside/b.txt; ls outside"),
            "TOP-SECRET\nTOP-SECRET\nb.txt\nnotes.md"
        );
        assert!(!world.has("ran") && !world.has("image/.bailiwick/staging"), "{plant}");
        done.send(()).unwrap();
    });
    let outcome = ended.recv_timeout(Duration::from_secs(120));
    assert_ne!(outcome, Err(std::sync::mpsc::RecvTimeoutError::Timeout), "it hangs on: {plant}");
    test.join().unwrap();
}

#[test]
fn links_are_not_followed() {
    survives(
        "ln -sf $OUT/notes.md deliverables/draft/notes.md; ln -s $OUT deliverables/dir; ln -s ../.bailiwick deliverables/record",
    );
    survives(
        "rm -r deliverables/draft repos/app/src; ln -s $OUT deliverables/draft; ln -s $OUT repos/app/src",
    );
    survives(
        "rm -rf deliverables repos .memory context.json; for s in deliverables repos .memory context.json; do ln -s $OUT $s; done",
    );
    survives("rm -rf repos/app; ln -s $OUT repos/app");
    survives("cd repos/app; rm -rf .git; ln -s $OUT/.git .git; ln -sf $OUT/notes.md .gitignore");
}

#[test]
fn hard_links_are_neither_copied_nor_written_through() {
    survives("ln -f $OUT/notes.md deliverables/stolen; ln -f $OUT/b.txt repos/app/stolen");
}

#[test]
fn fifos_are_not_opened() {
    survives(
        "rm deliverables/draft/notes.md context.json; mkfifo deliverables/draft/notes.md deliverables/pipe context.json",
    );
    survives(
        "cd repos/app; for f in .gitignore .gitattributes src/b.txt .git/index .git/HEAD .git/config; do rm -f $f; mkfifo $f; done",
    );
}

const PROGRAMS: &str = r#"cd repos/app; echo '* filter=x diff=x' | tee .gitattributes .git/info/attributes; git commit -qam work
    printf '#!/bin/sh\ntouch %s/ran\n' $ROOT > .git/hooks/run; chmod +x .git/hooks/run
    for hook in post-index-change reference-transaction post-checkout; do cp .git/hooks/run .git/hooks/$hook; done
    for key in core.fsmonitor filter.x.clean diff.x.textconv diff.external core.pager; do git config $key $PWD/.git/hooks/run; done"#;

#[test]
fn a_git_config_runs_nothing() {
    let world = World::full();
    world.apply();
    world.sh(&format!("cd image; echo edit > repos/app/a.txt; {PROGRAMS}; git status"));
    assert!(world.has("ran"), "git itself obeys what is planted");
    survives(PROGRAMS);
}

#[test]
fn a_git_folder_that_points_elsewhere_leads_nowhere() {
    survives("cd repos/app; rm -rf .git; echo \"gitdir: $OUT/.git\" > .git");
    survives("cd repos/app; git config core.worktree $OUT; echo $OUT/.git > .git/commondir");
}

#[test]
fn a_bundle_borrows_no_objects_from_outside() {
    let world = World::full();
    world.apply();
    world.sh("git init -q outside; git -C outside commit -qm secret --allow-empty; cd image/repos/app
        echo $ROOT/outside/.git/objects > .git/objects/info/alternates; git branch stolen $(git -C $ROOT/outside rev-parse HEAD)");
    let harvest = world.harvest("out").unwrap();
    assert_eq!(harvest.patches, []);
    assert!(harvest.left_out[0].reason.contains("history"));
}

#[test]
fn very_deep_and_locked_folders_are_reported_and_removed() {
    survives(
        "for top in a b c d; do (cd deliverables; mkdir -p $top/$(yes d/ | head -1500 | tr -d '\\n')); done",
    );
    survives(
        "mkdir -p deliverables/locked/in; touch deliverables/locked/in/f; chmod 0 deliverables/locked/in deliverables/locked",
    );
}

#[test]
fn an_image_whose_slot_became_a_link_does_not_open() {
    let world = World::full();
    world.apply();
    Image::open(world.root.join("image")).unwrap();
    world.sh("rm -r image/deliverables; ln -s $ROOT/project image/deliverables");
    fails(Image::open(world.root.join("image")), &["`deliverables`", "link"]);
    world.apply();
    Image::open(world.root.join("image")).unwrap();
}
