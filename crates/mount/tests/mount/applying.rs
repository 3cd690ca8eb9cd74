//! Building an image, and bringing it up to date.

use std::sync::{Arc, Mutex};

use bailiwick_mount::{ApplyOptions, ChangeKind, Image, Outcome, Progress};

use crate::world::{World, fails};

#[test]
fn run_bits_links_empty_folders_and_odd_names_are_kept() {
    let world = World::with("mounts: {references: {kbSpaces: [docs]}}");
    world.sh(r#"mkdir -p project/knowledge/docs/empty; cd project/knowledge/docs
        echo run > tool; chmod +x tool; ln -s tool link; : > 'nothing at all'; echo odd > "$(printf 'caf\351\nx')""#);
    world.apply();
    let check = "diff -r --no-dereference project/knowledge/docs image/references/kb/docs
        cd image/references/kb/docs; test -x tool -a ! -x 'nothing at all'; find . -type f -links +1";
    assert_eq!(world.sh(check), "");
}

#[test]
fn a_space_is_the_union_of_the_tiers_and_the_nearest_wins() {
    let world = World::with(
        "mounts: {references: {kbSpaces: [docs]}}\nseedFiles: [{slot: references, path: kb/docs/sub/seed, content: s}]",
    );
    for (tier, name) in [
        ("project", "sub/both"),
        ("project", "near"),
        ("org", "sub/both"),
        ("org", "sub/far"),
        ("org", "deep/far"),
    ] {
        world.write(format!("{tier}/knowledge/docs/{name}"), tier);
    }
    let read = |name| world.read(format!("image/references/kb/docs/{name}"));
    world.apply();
    assert_eq!(
        ["sub/both", "near", "sub/far", "deep/far", "sub/seed"].map(read),
        ["project", "project", "org", "org", "s"]
    );
    world.sh("rm project/knowledge/docs/sub/both; echo new > org/knowledge/docs/deep/far");
    world.apply();
    assert_eq!(["sub/both", "deep/far"].map(read), ["org", "new\n"]);
}

#[test]
fn the_same_key_writes_nothing_but_changed_ids() {
    let world = World::full();
    assert_eq!(world.apply().outcome, Outcome::Applied);
    world.sh("echo work > image/deliverables/out; git -C image/repos/app status");
    let mut before = world.stamps("image");
    assert_eq!(world.apply().outcome, Outcome::Unchanged);
    assert_eq!(world.stamps("image"), before);

    let options = ApplyOptions { run: Some("run-2".into()), ..ApplyOptions::default() };
    assert_eq!(world.apply_to("image", &options).unwrap().outcome, Outcome::Unchanged);
    assert!(world.read("image/context.json").contains("run-2"));
    let after = world.stamps("image");
    before.retain(|path, stamp| after[path] != *stamp);
    assert_eq!(Vec::from_iter(before.into_keys()), [".bailiwick", "context.json"]);
}

#[test]
fn another_key_writes_only_what_differs_as_the_preview_said() {
    let world = World::full();
    world.write("project/knowledge/docs/same.md", "same");
    world.write("project/knowledge/docs/old.md", "old");
    world.apply();
    world.sh("cd project/knowledge/docs; rm old.md; echo new > new.md; echo better > guide.md");
    let before = world.stamps("image");
    let preview =
        world.mounter.preview(&world.plan(), world.root.join("image"), &ApplyOptions::default()).unwrap();
    assert_eq!(world.stamps("image"), before);

    let changes: Vec<_> =
        preview.changes.iter().map(|change| (change.kind, change.path.rsplit('/').next().unwrap())).collect();
    assert_eq!(
        changes,
        [(ChangeKind::Update, "guide.md"), (ChangeKind::Add, "new.md"), (ChangeKind::Remove, "old.md")]
    );
    assert!(preview.changes[0].diff.as_ref().unwrap().ends_with("+better\n"));
    assert_eq!(world.apply().changes[1..], preview.changes[1..]);
    let after = world.stamps("image");
    for path in ["references/kb/docs/same.md", "AGENTS.md", "repos/app/a.txt", "deliverables/draft/notes.md"]
    {
        assert_eq!(after[path], before[path], "{path}");
    }
    assert_eq!(world.content("image/references/kb/docs"), world.content("project/knowledge/docs"));
}

#[test]
fn damage_to_read_only_content_is_repaired() {
    let world = World::full();
    world.apply();
    let intact = world.content("image");
    let guide = "references/kb/docs/guide.md";
    let damages = [
        format!("touch -r {guide} ../time; printf GUIDE > {guide}; touch -r ../time {guide}"),
        format!("rm {guide}"),
        format!("chmod +x {guide}"),
        format!("chmod 0 {guide}"),
        format!("rm {guide}; mkdir {guide}"),
        "echo stray > references/stray".into(),
        "rm -r references AGENTS.md".into(),
        "rm -r deliverables repos/app .memory".into(),
    ];
    for damage in damages {
        world.sh(&format!("cd image; {damage}"));
        assert_eq!(world.apply().outcome, Outcome::Applied, "{damage}");
        assert_eq!(world.content("image"), intact, "{damage}");
    }
}

#[test]
fn a_changed_seed_replaces_only_an_untouched_file() {
    let spec = |text: &str, names: &[&str]| {
        let seeds: Vec<_> = names
            .iter()
            .map(|name| format!("{{slot: deliverables, path: {name}, content: {text}}}"))
            .collect();
        format!("mounts: {{deliverables: true}}\nseedFiles: [{}]", seeds.join(", "))
    };
    let world = World::with(&spec(
        "one",
        &["edited", "untouched", "deleted", "dropped", "dropped-but-edited", "gone/old"],
    ));
    world.apply();
    world.sh("cd image/deliverables; printf own | tee edited dropped-but-edited taken; rm -r deleted gone; mkdir sub; printf own > sub/own");
    world.manifest(&spec(
        "two",
        &["edited", "untouched", "deleted", "taken", "sub/seed", "gone/old", "gone/new"],
    ));
    let applied = world.apply();
    let read = |name| world.read(format!("image/deliverables/{name}"));
    assert_eq!(["edited", "dropped-but-edited", "taken", "sub/own"].map(read), ["own"; 4]);
    assert_eq!(["untouched", "sub/seed", "gone/new"].map(read), ["two"; 3]);
    assert!(
        ["deleted", "dropped", "gone/old"]
            .iter()
            .all(|name| !world.has(format!("image/deliverables/{name}")))
    );
    assert!(
        applied
            .changes
            .iter()
            .any(|change| change.kind == ChangeKind::Keep && change.path == "deliverables/edited")
    );
}

#[test]
fn a_plan_that_would_discard_work_stops_and_says_which() {
    let world = World::with("mounts: {deliverables: true}\npersistence: {paths: [state/db]}");
    world.apply();
    world.sh("cd image; echo a > deliverables/report.md; echo b > state/db/rows");
    let before = world.content("image");
    for (spec, lost) in [
        ("mounts: {deliverables: true}", "state/db/rows"),
        ("persistence: {paths: [state/db]}", "deliverables/report.md"),
        (
            "mounts: {deliverables: {mode: read-only}}\npersistence: {paths: [state]}",
            "deliverables/report.md",
        ),
    ] {
        world.manifest(spec);
        fails(world.try_apply(), &[lost, "--discard"]);
        assert_eq!(world.content("image"), before);
    }
    world.apply_to("image", &ApplyOptions { discard: true, ..ApplyOptions::default() }).unwrap();
    assert!(!world.has("image/deliverables/report.md") && world.has("image/state/db/rows"));
}

#[test]
fn work_that_appears_during_an_apply_is_rescued() {
    let mut world =
        World::with("mounts: {deliverables: true}\nseedFiles: [{slot: deliverables, path: a, content: one}]");
    world.apply();
    let seed = world.root.join("image/deliverables/a");
    world.mounter = world.mounter.clone().on_progress(move |progress| {
        if matches!(progress, Progress::Writing { .. }) {
            std::thread::sleep(std::time::Duration::from_millis(20));
            std::fs::write(&seed, "late").unwrap();
        }
    });
    world.manifest("mounts: {deliverables: true}\nseedFiles: [{slot: deliverables, path: a, content: two}]");
    let rescued = world.apply().rescued;
    assert_eq!(
        rescued.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect::<Vec<_>>(),
        ["late"]
    );
}

#[test]
fn a_source_that_changes_under_the_copy_fails_the_apply() {
    let world = World::full();
    let plan = world.plan();
    world.write("project/knowledge/docs/guide.md", "GUIDE");
    fails(
        world.mounter.apply(&plan, world.root.join("image"), &ApplyOptions::default()),
        &["guide.md changed"],
    );
    assert_eq!(world.sh("ls -A"), "cache\norg\norigin\nproject");
}

#[test]
fn only_a_new_folder_an_empty_one_or_an_image_is_built_in() {
    let world = World::full();
    world.sh("mkdir empty used lookalike lookalike/.bailiwick; touch used/mine lookalike/mine file");
    let apply = |folder| world.apply_to(folder, &ApplyOptions::default());
    let inode = world.sh("stat -c %i empty");
    apply("empty").unwrap();
    assert_eq!(world.sh("stat -c %i empty"), inode);
    apply("new/deep/image").unwrap();
    for folder in ["used", "lookalike"] {
        let before = world.stamps(folder);
        fails(apply(folder), &["not an image"]);
        assert_eq!(world.stamps(folder), before);
    }
    fails(apply("file"), &["Not a directory"]);
    fails(apply("project/knowledge/docs/image"), &["lies inside"]);
}

#[test]
fn a_copied_image_is_still_intact() {
    let world = World::full();
    world.apply_for("one").unwrap();
    world.sh("cp -a image copy; rm -r image; mv copy image");
    assert_eq!(Image::open(world.root.join("image")).unwrap().session(), Some("one"));
    assert_eq!(world.apply().outcome, Outcome::Unchanged);
    world.apply_for("two").unwrap();
}

#[test]
fn progress_adds_up_to_what_was_announced() {
    let mut world = World::full();
    let left = Arc::new(Mutex::new(None));
    let shared = left.clone();
    world.mounter = world.mounter.clone().on_progress(move |progress| {
        let mut left = shared.lock().unwrap();
        match progress {
            Progress::Writing { bytes } => *left = Some(bytes).filter(|&bytes| bytes > 0),
            Progress::Wrote { bytes } => *left = Some(left.unwrap() - bytes),
            _ => {}
        }
    });
    world.apply();
    assert_eq!(*left.lock().unwrap(), Some(0));
}

#[test]
fn a_read_only_folder_that_keeps_no_file_is_swapped_whole() {
    let world = World::with("mounts: {references: {kbSpaces: [docs]}}");
    let fill = |folder: &str, text| {
        (0..20).for_each(|name| world.write(format!("project/knowledge/docs/{folder}/{name}"), text))
    };
    ["all", "most"].into_iter().for_each(|folder| fill(folder, "old"));
    world.write("project/knowledge/docs/most/same", "same");
    world.apply();
    let before = world.stamps("image/references/kb/docs");
    ["all", "most"].into_iter().for_each(|folder| fill(folder, "new"));
    let changes = world.apply().changes;
    assert_eq!((changes[0].path.as_str(), changes.len()), ("references/kb/docs/all/", 21));
    assert_eq!(world.stamps("image/references/kb/docs")["most/same"], before["most/same"]);
    assert_eq!(world.content("image/references/kb/docs"), world.content("project/knowledge/docs"));
}

#[test]
fn the_holes_of_a_large_file_stay_holes() {
    let world = World::with("mounts: {references: {kbSpaces: [docs]}}");
    world.sh("mkdir -p project/knowledge/docs; cd project/knowledge/docs
        echo start > disk; truncate -s 2M disk; echo middle >> disk; truncate -s 3M disk");
    world.apply();
    world.sh("cmp project/knowledge/docs/disk image/references/kb/docs/disk");
    assert_eq!(world.sh("du -sm image | cut -f1"), "1");
}
