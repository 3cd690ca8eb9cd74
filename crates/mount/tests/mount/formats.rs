//! What was stored by this version must open in every later one.

use bailiwick_mount::{ApplyOptions, Harvest, Image, MountPlan, Outcome};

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
