//! What was stored by this version must open in every later one.

use std::time::Duration;

use bailiwick_manifest::Slot;
use bailiwick_mount::{ApplyOptions, BoxError, Harvest, Image, MountPlan, Outcome, Source, SourceFile};
use bailiwick_resolve::Bound;

use crate::world::{World, fails};

/// An image of format 1, with an edited seed, an untouched one, and its harvest's listing beside it.
fn stored() -> World {
    let world = World::new();
    world.sh(&format!("cp -r '{}/tests/mount/format-1/.' .", env!("CARGO_MANIFEST_DIR")));
    world
}

#[test]
fn a_stored_image_plan_and_listing_open() {
    let world = stored();
    let image = Image::open(world.root.join("image")).unwrap();
    let plan: MountPlan = serde_json::from_str(&world.read("image/.bailiwick/plan.json")).unwrap();
    let listing: Harvest = serde_json::from_str(&world.read("harvest.json")).unwrap();
    assert_eq!((plan.key(), listing.key), (image.key(), image.key()));

    let apply = |session: &str| {
        world.mounter.apply(
            &plan,
            &image,
            &ApplyOptions { session: Some(session.into()), ..ApplyOptions::default() },
        )
    };
    assert_eq!(apply("first").unwrap().outcome, Outcome::Unchanged);
    let Err(bailiwick_mount::Error::Unharvested { paths, .. }) = apply("second") else {
        panic!("it should stop")
    };
    assert_eq!(paths, ["deliverables/edited.md"]);
}

#[test]
fn a_newer_or_damaged_record_is_refused_and_left_alone() {
    for (file, edit, fault) in [
        ("record.json", "s/\"format\": 1/\"format\": 2/", "record.json has format 2"),
        ("placed", "1s/tree 1/tree 2/", "placed has format 2"),
        ("record.json", "1d", "is damaged"),
    ] {
        let world = stored();
        world.manifest("mounts: {inputs: true}");
        world.sh(&format!("sed -i '{edit}' image/.bailiwick/{file}"));
        let before = world.stamps("image");
        fails(Image::open(world.root.join("image")), &[fault]);
        fails(world.try_apply(), &[fault]);
        fails(world.harvest("out"), &[fault]);
        assert_eq!(world.stamps("image"), before);
    }
}

#[test]
fn a_newer_listing_is_not_harvested_over() {
    let world = stored();
    world.harvest("out").unwrap();
    world.harvest("out").unwrap();
    world.write("out/harvest.json", r#"{"format": 2}"#);
    fails(world.harvest("out"), &["harvest.json has format 2"]);
}

/// The journal moves `staging/0` over `AGENTS.md`.
#[test]
fn a_stored_journal_is_completed_and_a_newer_one_is_refused() {
    let world = stored();
    let plan: MountPlan = serde_json::from_str(&world.read("image/.bailiwick/plan.json")).unwrap();
    let apply = || world.mounter.apply(&plan, world.root.join("image"), &ApplyOptions::default());
    world.sh(
        "cd image; mkdir .bailiwick/staging; mv AGENTS.md .bailiwick/staging/0; cp ../journal .bailiwick",
    );
    fails(Image::open(world.root.join("image")), &["unfinished"]);
    assert_eq!(apply().unwrap().changes, [], "the journal left nothing to do");

    world.write("image/.bailiwick/journal", [2]);
    fails(apply(), &["journal has format 2"]);
}

/// The cache holds the blob `1` of the source `sample`.
#[test]
fn a_stored_blob_is_used() {
    struct Offline;
    impl Source for Offline {
        fn name(&self) -> &str {
            "sample"
        }

        fn list(&self, _: Slot, _: &Bound) -> Result<Vec<SourceFile>, BoxError> {
            Ok(vec![SourceFile::new("note.md", "1")])
        }

        fn open(&self, _: &str) -> Result<Box<dyn std::io::Read + '_>, BoxError> {
            Err("it is offline".into())
        }
    }
    let mut world = stored();
    world.sh("rm -r image");
    world.manifest("mounts: {uploads: true}");
    world.mounter = world.mounter.clone().source(Slot::Uploads, Offline);
    world.apply();
    assert_eq!(world.read("image/uploads/note.md"), "stored\n");
    assert_eq!(world.mounter.prune(Duration::ZERO).unwrap().entries, 2);
    fails(world.try_apply(), &["offline"]);
}

/// The cache holds a mirror of a repository that is nowhere else, and a checkout of its last commit.
#[test]
fn a_stored_mirror_and_checkout_are_used() {
    let world = stored();
    world.sh("rm -r image");
    let files = || world.sh("stat -c '%i %z' cache/git-v1/*/checkout-0/tree/note.md");
    let checkout = files();
    for (commit, note, is_checked_out) in
        [("c68839f27f0d", "newer\n", true), ("fea03f7b64ec", "stored\n", false)]
    {
        world.manifest(&format!(
            "mounts: {{repos: {{work: [{{url: 'file:///nowhere/app.git', ref: {commit}}}]}}}}"
        ));
        world.apply();
        assert_eq!(world.read("image/repos/app/note.md"), note);
        assert_eq!(world.sh("cd image/repos/app; git fsck; git status --porcelain"), "");
        assert_eq!(files() == checkout, is_checked_out);
    }
}

#[test]
fn a_newer_cache_is_refused_and_left_alone() {
    for kind in ["blobs", "digests", "git"] {
        let world = stored();
        world.manifest("mounts: {inputs: true}");
        world.sh("mkdir cache/unrelated-v3");
        let plan = world.plan();
        world.sh(&format!("mkdir cache/{kind}-v2"));
        let (before, fault) = (world.stamps("."), ["cache has format 2", "use another cache"]);
        fails(world.try_plan(), &fault);
        fails(world.mounter.apply(&plan, world.root.join("new"), &ApplyOptions::default()), &fault);
        fails(world.harvest("out"), &fault);
        fails(world.mounter.prune(Duration::ZERO), &fault);
        assert_eq!(world.stamps("."), before);
    }
}

/// A list of digests is a stored tree, as an image's `placed` is.
#[test]
fn a_stored_list_of_digests_is_read_and_a_newer_one_is_refused() {
    let world = stored();
    world.manifest("mounts: {references: {kbSpaces: [docs]}}");
    world.write("project/knowledge/docs/large", vec![0; 1_200_000]);
    let key = world.plan().key();
    world.sh("cp image/.bailiwick/placed cache/digests-v1/*");
    assert_eq!(world.plan().key(), key);
    world.sh("sed -i '1s/tree 1/tree 2/' cache/digests-v1/*");
    fails(world.try_plan(), &["digests-v1", "has format 2"]);
}
