//! One image, one session's work.

use bailiwick_mount::{ApplyOptions, Error, Outcome};
use rustix::fs::XattrFlags;

use crate::repositories::assert_index_fits;
use crate::world::{World, fails};

const WORK: &str = "cd image; echo secret | tee deliverables/out.md deliverables/draft/notes.md .memory/notes beside repos/loose
    mkdir deliverables/secret; chmod 500 deliverables/draft
    cd repos/app; echo secret > a.txt; git commit -qam secret; git branch secret; mkdir build; echo secret > build/ignored
    git config secret.key secret; echo secret > .git/hooks/pre-commit; echo secret > src/b.txt; git add -A; chmod 400 .gitignore";

#[test]
fn a_second_session_sees_nothing_of_the_first() {
    let world = World::full();
    world.apply_for("first").unwrap();
    world.sh(WORK);
    world.harvest("out").unwrap();
    let warm = world.stamps("image/references");
    assert_eq!(world.apply_for("second").unwrap().outcome, Outcome::Applied);

    world
        .apply_to("fresh", &ApplyOptions { session: Some("second".into()), ..ApplyOptions::default() })
        .unwrap();
    assert_eq!(world.content("image"), world.content("fresh"));
    assert_eq!(world.sh("grep -rl secret image || true; git -C image/repos/app status --porcelain"), "");
    assert_eq!(world.stamps("image/references"), warm);
    assert_eq!(world.harvest("second-out").unwrap().files.len(), 1, "only the seed");
}

#[test]
fn unharvested_work_stops_another_session() {
    for (work, named) in [
        ("echo x > deliverables/out.md", "deliverables/out.md"),
        ("printf SEED > deliverables/draft/notes.md", "deliverables/draft/notes.md"),
        ("echo x > .memory/notes", ".memory/notes"),
        ("rm repos/app/a.txt", "repos/app/a.txt"),
        ("git -C repos/app commit -qm empty --allow-empty", "repos/app/.git"),
    ] {
        let world = World::full();
        world.apply_for("first").unwrap();
        world.sh(&format!("cd image; {work}"));
        let before = world.content("image");
        fails(world.apply_for("second"), &["\"first\"", "not been harvested", named]);
        assert_eq!(world.apply_for("first").unwrap().outcome, Outcome::Unchanged);
        assert_eq!(world.apply().image.session(), Some("first"));
        assert_eq!(world.content("image"), before);

        let discard =
            ApplyOptions { session: Some("second".into()), discard: true, ..ApplyOptions::default() };
        assert_eq!(world.apply_to("image", &discard).unwrap().outcome, Outcome::Applied);
        world.apply_for("third").unwrap();
    }
}

#[test]
fn work_after_a_harvest_is_unharvested() {
    let world = World::full();
    world.apply_for("first").unwrap();
    world.write("image/deliverables/out.md", "one");
    world.harvest("out").unwrap();
    world.write("image/deliverables/out.md", "two");
    fails(world.apply_for("second"), &["deliverables/out.md"]);
    world.harvest("out").unwrap();
    world.apply_for("second").unwrap();
    assert_eq!(world.read("out/deliverables/out.md"), "two");
}

#[test]
fn looking_at_a_repository_is_not_work() {
    let world = World::full();
    assert_eq!(world.apply().image.session(), None);
    assert_eq!(world.apply_for("first").unwrap().outcome, Outcome::Unchanged);
    world.sh("cd image/repos/app; touch a.txt; git status; git log; git diff");
    world.apply_for("second").unwrap();
}

#[test]
fn an_occupied_image_is_updated_but_never_reset() {
    let world = World::full();
    let image = world.apply_for("first").unwrap().image;
    let occupancy = image.occupy().unwrap();
    world.write("project/knowledge/docs/guide.md", "newer");
    assert_eq!(world.apply_for("first").unwrap().outcome, Outcome::Applied);
    fails(world.apply_for("second"), &["still running"]);
    drop(occupancy);
    world.apply_for("second").unwrap();
    fails(image.occupy(), &["another session"]);
}

#[test]
fn modes_and_attributes_do_not_reach_another_session() {
    let world = World::full();
    world.apply_for("first").unwrap();
    assert_eq!(world.apply_for("second").unwrap().outcome, Outcome::Unchanged);
    let modes = "cd image; find deliverables repos .memory -printf '%p %m\n' | sort";
    let fresh = world.sh(modes);
    world.sh("cd image; chmod 1777 .memory repos/app/src; chmod 606 repos/app/a.txt");
    let labelled = ["deliverables", "repos/app/.gitignore"].map(|path| world.root.join("image").join(path));
    for path in &labelled {
        rustix::fs::setxattr(path.as_std_path(), "user.note", b"secret", XattrFlags::empty()).unwrap();
    }
    world.apply_for("third").unwrap();
    assert_eq!(world.sh(modes), fresh);
    for path in &labelled {
        let note = rustix::fs::getxattr(path.as_std_path(), "user.note", &mut [0u8; 16][..]);
        assert!(note.is_err(), "{path}");
    }
}

#[test]
fn work_that_a_harvest_could_not_reach_still_stops_another_session() {
    let world = World::full();
    world.apply_for("first").unwrap();
    world.write(format!("image/deliverables/{}out.md", "d/".repeat(110)), "deep");
    assert!(world.harvest("out").unwrap().left_out[0].reason.contains("deep"));
    fails(world.apply_for("second"), &["not been harvested", "cannot read"]);
}

#[test]
fn a_nested_repository_is_named_once() {
    let world = World::full();
    world.apply_for("first").unwrap();
    world.sh("git init -q image/repos/app/inner");
    let Err(Error::Unharvested { paths, .. }) = world.apply_for("second") else { panic!("it should stop") };
    assert_eq!(paths, ["repos/app/inner/.git"]);
}

#[test]
fn times_do_not_reach_another_session() {
    let world = World::full();
    world.origin("ln -s a.txt link");
    world.apply_for("first").unwrap();
    let old = "cd image; find deliverables repos .memory ! -newermt 2002-01-01";
    world.sh("cd image; touch -hd 2001-02-03 .memory deliverables/draft/notes.md repos/app/a.txt repos/app/link repos/app/src");
    // An apply that looks at the files in the meantime must not take their times for its own.
    world.origin("touch new");
    world.apply_for("first").unwrap();
    assert!(world.sh(old).lines().count() >= 4);
    world.apply_for("second").unwrap();
    assert_eq!(world.sh(old), "");
    world.sh("git -C image/repos/app diff-files --quiet");
    assert_index_fits(&world, "image/repos/app");
}

#[test]
fn times_of_access_tell_another_session_nothing() {
    let world = World::full();
    world.origin("ln -s a.txt link");
    world.apply_for("first").unwrap();
    world.sh("cd image; ls -lR; cat AGENTS.md references/kb/docs/guide.md repos/app/link
         touch -ahd 2001-02-03 .memory deliverables/draft/notes.md repos/app/link repos/app/src repos/app/src/b.txt");
    world.apply_for("second").unwrap();
    let times = world.sh("cd image; find . -name .bailiwick -prune -o -printf '%A@\\n' | sort -u");
    assert_eq!(times.lines().count(), 1, "{times}");
}

#[test]
fn no_writable_path_lies_where_a_reset_would_not_look() {
    World::with("persistence: {paths: [lost]}").plan();
    fails(World::with("persistence: {paths: [lost+found/notes]}").try_plan(), &["cannot be a path"]);
}
