//! What the cache saves, and what it must never hide.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bailiwick_mount::{ApplyOptions, Mounter, Outcome, Progress};

use crate::world::World;

const LARGE: usize = 1_200_000;

/// Counts the bytes read for digests, and the fetches.
fn watch(world: &mut World) -> Arc<[AtomicU64; 2]> {
    let counts = Arc::new([AtomicU64::new(0), AtomicU64::new(0)]);
    let shared = counts.clone();
    world.mounter = world.mounter.clone().on_progress(move |progress| match progress {
        Progress::Read { bytes } => drop(shared[0].fetch_add(bytes, Ordering::Relaxed)),
        Progress::Fetching { .. } => drop(shared[1].fetch_add(1, Ordering::Relaxed)),
        _ => {}
    });
    counts
}

#[test]
fn digests_are_remembered_and_no_quick_edit_is_missed() {
    let mut world = World::with("mounts: {references: {kbSpaces: [docs]}}");
    let counts = watch(&mut world);
    world.write("project/knowledge/docs/large", vec![0; LARGE]);
    world.sh("sleep 0.1");
    world.apply();
    assert_eq!(counts[0].swap(0, Ordering::Relaxed), LARGE as u64);
    world.apply();
    assert!(counts[0].load(Ordering::Relaxed) < 10_000);

    // The same size, the same time of modification, and no pause.
    let path = world.root.join("project/knowledge/docs/large");
    let time = path.metadata().unwrap().modified().unwrap();
    let bound = world.bound();
    let keys = (1..12).map(|byte| {
        std::fs::write(&path, vec![byte; LARGE]).unwrap();
        std::fs::File::open(&path).unwrap().set_modified(time).unwrap();
        world.mounter.plan(&bound, &[]).unwrap().key()
    });
    assert_eq!(keys.collect::<std::collections::HashSet<_>>().len(), 11);
}

#[test]
fn eight_threads_fetch_a_repository_once() {
    let mut world = World::full();
    let counts = watch(&mut world);
    std::thread::scope(|scope| {
        for number in 0..8 {
            let world = &world;
            scope
                .spawn(move || world.apply_to(&format!("image-{number}"), &ApplyOptions::default()).unwrap());
        }
    });
    assert_eq!(counts[1].load(Ordering::Relaxed), 1);
    assert!((1..8).all(|number| world.content(&format!("image-{number}")) == world.content("image-0")));
}

#[test]
fn pruning_removes_what_is_old_and_no_image_minds() {
    let world = World::full();
    world.write("project/knowledge/docs/large", vec![0; LARGE]);
    world.apply();
    let week = Duration::from_hours(7 * 24);
    assert_eq!(world.mounter.prune(week).unwrap().entries, 0);
    world.sh("touch -d '8 days ago' cache/git-v1/*");
    assert_eq!(world.mounter.prune(week).unwrap().entries, 1);
    assert_eq!(world.mounter.prune(Duration::ZERO).unwrap().entries, 1);
    assert_eq!(world.sh("find cache -type f"), "");
    assert_eq!(world.apply().outcome, Outcome::Unchanged);
}

#[test]
fn folders_apply_with_a_damaged_cache_or_none() {
    let mut world = World::with("mounts: {references: {kbSpaces: [docs]}}");
    world.write("project/knowledge/docs/large", vec![0; LARGE]);
    world.apply();
    world.sh("for file in cache/digests-v1/*; do printf damage | dd of=$file bs=1 seek=60 conv=notrunc; done; touch file");
    assert_eq!(world.apply().outcome, Outcome::Unchanged);
    world.mounter = Mounter::new(world.root.join("file/cache"));
    assert_eq!(world.apply().outcome, Outcome::Unchanged);
}
