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
    for (edit, fault) in [("s/\"format\": 1/\"format\": 2/", "has format 2"), ("1d", "is damaged")] {
        let world = stored();
        world.manifest("mounts: {inputs: true}");
        world.sh(&format!("sed -i '{edit}' image/.bailiwick/record.json"));
        let before = world.stamps("image");
        fails(Image::open(world.root.join("image")), &[fault]);
        fails(world.try_apply(), &[fault]);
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

/// It holds the blob `1` of the source `sample`. Its lists of digests would be in the format of the image's `placed`.
#[test]
fn a_stored_cache_is_used_and_a_newer_one_beside_it_is_left_alone() {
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
    world.sh("rm -r image; mkdir cache/blobs-v2; echo newer > cache/blobs-v2/entry");
    world.manifest("mounts: {uploads: true}");
    world.mounter = world.mounter.clone().source(Slot::Uploads, Offline);
    world.apply();
    assert_eq!(world.read("image/uploads/note.md"), "stored\n");
    assert_eq!(world.mounter.prune(Duration::ZERO).unwrap().entries, 1);
    assert_eq!(world.sh("find cache -type f"), "cache/blobs-v2/entry");
    fails(world.try_apply(), &["offline"]);
}
