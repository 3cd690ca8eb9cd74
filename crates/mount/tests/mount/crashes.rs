//! Power cuts: files whose inodes reached the disk, and whose content did not.

use std::fs;
use std::os::unix::fs::MetadataExt;

use bailiwick_mount::{Digest, Image, Outcome};

use crate::world::{World, fails};

const GUIDE: &str = "image/references/kb/docs/guide.md";

/// Makes the stored trees those of an earlier boot.
fn restart(world: &World) {
    world.sh("find . -name placed -o -path '*/digests-v1/*' | xargs sed -i '1s/tree 1 .*/tree 1 earlier/'");
}

/// Gives a file other content behind the back of a stored tree. Only a crash can do that and leave the file's times
/// alone, so the tree is given the new ones.
fn tear(world: &World, file: &str, content: &[u8], tree: &str) {
    let (file, tree) = (world.root.join(file), world.root.join(tree));
    let times = || {
        let stat = file.metadata().unwrap();
        let times = [(stat.mtime(), stat.mtime_nsec()), (stat.ctime(), stat.ctime_nsec())];
        times.map(|(seconds, fraction)| (seconds * 1_000_000_000 + fraction).to_le_bytes()).concat()
    };
    let find = |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).position(|it| it == part).unwrap();
    let (before, mut bytes) = (times(), fs::read(&tree).unwrap());
    fs::write(&file, content).unwrap();
    let stamp = find(&bytes, &file.metadata().unwrap().ino().to_le_bytes());
    let at = stamp + find(&bytes[stamp..], &before);
    bytes[at..at + 16].copy_from_slice(&times());
    let start = find(&bytes, b"\n") + 1;
    let digest = blake3::hash(&bytes[start + 32..]);
    bytes[start..start + 32].copy_from_slice(digest.as_bytes());
    fs::write(tree, bytes).unwrap();
}

fn tear_in_image(world: &World, file: &str, content: &[u8]) {
    tear(world, file, content, "image/.bailiwick/placed");
    restart(world);
}

#[test]
fn an_image_that_is_whole_outlasts_a_restart_with_its_work() {
    let world = World::full();
    let image = world.apply().image;
    world.sh("cd image; printf SEED > deliverables/draft/notes.md; : > repos/app/a.txt");
    let before = world.content("image");
    restart(&world);
    Image::open(&image).unwrap();
    assert_eq!(world.sh("grep -ac earlier image/.bailiwick/placed || true"), "0", "it is read only once");
    restart(&world);
    assert_eq!(world.apply().outcome, Outcome::Unchanged);
    assert_eq!(world.content("image"), before);
}

#[test]
fn a_torn_file_is_refused_and_then_repaired_and_is_never_work() {
    for (file, content) in [
        (GUIDE, &b"\0\0\0\0\0"[..]),
        (GUIDE, b""),
        ("image/deliverables/draft/notes.md", b""),
        ("image/repos/app/src/b.txt", b"\0\0\0\0"),
    ] {
        let world = World::full();
        let image = world.apply().image;
        world.write("image/deliverables/own.md", "work");
        let whole = world.content("image");
        tear_in_image(&world, file, content);
        fails(Image::open(&image), &[file.trim_start_matches("image/"), "crash"]);

        let harvest = world.harvest("out").unwrap();
        assert_eq!(harvest.patches, []);
        assert!(harvest.files.iter().all(|file| file.digest != Digest::of(content)));
        assert_eq!(harvest.left_out.len(), usize::from(file != GUIDE));

        assert_eq!(world.apply().outcome, Outcome::Applied);
        assert_eq!(world.content("image"), whole);
        Image::open(&image).unwrap();
    }
}

#[test]
fn a_torn_clone_with_work_in_it_stops_the_apply() {
    let world = World::full();
    world.apply();
    world.write("image/repos/app/a.txt", "mine");
    tear_in_image(&world, "image/repos/app/src/b.txt", b"");
    fails(world.try_apply(), &["repos/app/a.txt", "Harvest it"]);
    world.harvest("out").unwrap();
    assert_eq!(world.sh("cd origin; git apply ../out/repos/app.patch; git status -s"), "M a.txt");
}

#[test]
fn a_torn_checkout_in_the_cache_is_not_copied() {
    let world = World::full();
    world.origin("yes | head -c 1200000 > large");
    world.apply();
    // Digests are remembered once the files are older than a tick of the clock.
    world.sh("sleep 0.05; rm -r image");
    world.apply();
    let tree = world.sh("grep -la large cache/digests-v1/*");
    tear(&world, &world.sh("echo cache/git-v1/*/checkout-0/tree/large"), &vec![0; 1_200_000], &tree);
    restart(&world);
    world.sh("rm -r image");
    world.apply();
    world.sh("cmp origin/large image/repos/app/large");
}
