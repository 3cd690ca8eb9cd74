//! Repositories inside repositories.

use bailiwick_mount::Outcome;

use crate::world::{World, fails};

const STATUS: &str = "cd image/repos/app; git status --porcelain; git submodule status --recursive | cut -c1,42- | cut -d'(' -f1";

/// `origin` has `lib` at `vendor/lib`, which has `core`. No submodule is checked out in its parent's work tree.
fn nested(more: &str) -> World {
    let mut world =
        World::with(&format!("mounts: {{repos: {{work: [{{url: $ROOT/origin, name: app, {more}}}]}}}}"));
    world.mounter = world.mounter.clone().permit_repositories(|_| true);
    world.sh("for name in core lib origin; do git init -q -b main $name; echo $name > $name/file; done
        add() { git -C $1 -c protocol.file.allow=always submodule -q add ../$2 $3; }
        commit() { git -C $1 add -A; git -C $1 commit -qm start; }
        commit core; add lib core core; commit lib; add origin lib vendor/lib; commit origin
        rm -rf lib/core/.git origin/vendor/lib/.git");
    world
}

#[test]
fn submodules_are_checked_out_only_when_asked_for() {
    let world = nested("submodules: false");
    world.apply();
    assert_eq!(world.sh("ls -A image/repos/app/vendor/lib"), "");

    let world = nested("submodules: true");
    world.sh("cd lib; echo later > file; git commit -qam later");
    world.apply();
    assert_eq!(world.sh("cd image/repos/app/vendor/lib; cat file core/file"), "lib\ncore");
    assert_eq!(world.sh(STATUS).split_whitespace().collect::<Vec<_>>(), ["vendor/lib", "vendor/lib/core"]);
    // A confined agent cannot write a clone's settings, and neither can git while they are locked.
    world.sh("cd image/repos/app; locks='.git/config.lock vendor/lib/.git/config.lock'
        touch $locks; git submodule update --init --recursive; rm $locks");
    assert_eq!(world.apply().outcome, Outcome::Unchanged);
    assert_eq!(world.apply_for("next").unwrap().image.session(), Some("next"), "looking is not work");
}

#[test]
fn the_host_must_permit_a_submodules_url_unless_a_local_parent_holds_its_clone() {
    let mut world = nested("submodules: true");
    world.plan();
    world.mounter = world.mounter.clone().permit_repositories(|url| url.ends_with("/core"));
    fails(world.try_plan(), &["/lib", "does not permit"]);
    world.sh("rm -r origin/vendor/lib; git clone -q lib origin/vendor/lib; rm -rf lib");
    world.sh("ln -s ../../core origin/vendor/core");
    world.apply();
    assert_eq!(world.read("image/repos/app/vendor/lib/core/file"), "core\n");
}

#[test]
fn a_submodule_follows_its_parent_and_its_work_is_kept_and_harvested() {
    let world = nested("submodules: true");
    let advance = |text: &str| {
        world.sh(&format!(
            "echo {text} > lib/file; git -C lib commit -qam next; cd origin
            git update-index --cacheinfo 160000,$(git -C ../lib rev-parse HEAD),vendor/lib; git commit -qm next"
        ))
    };
    world.apply_for("first").unwrap();
    advance("second");
    world.apply();
    assert_eq!(world.sh("cd image/repos/app; git status -s; cat vendor/lib/file"), "second");

    world
        .sh("cd image/repos/app; echo outer > file; cd vendor/lib; echo inner > file; git commit -qam inner");
    assert_eq!(world.apply().outcome, Outcome::Unchanged);
    let harvest = world.harvest("out").unwrap();
    let files: Vec<_> = harvest.files.iter().map(|file| file.path.as_str()).collect();
    assert_eq!(files, ["repos/app/vendor/lib.bundle", "repos/app/vendor/lib.patch", "repos/app.patch"]);
    let replay = "git -C origin apply --stat ../out/repos/app.patch; git -C lib apply ../out/repos/app/vendor/lib.patch";
    assert!(world.sh(replay).contains("1 file changed"));
    assert_eq!(world.read("lib/file"), "inner\n");

    advance("third");
    fails(world.try_apply(), &["repos/app/vendor/lib/file", "repos/app/vendor/lib/.git"]);
    world.apply_for("second").unwrap();
    assert_eq!(world.sh("cd image/repos/app; git status -s; cat file vendor/lib/file"), "origin\nthird");

    world.sh("rm -r image/repos/app/vendor/lib");
    assert_eq!(world.apply().outcome, Outcome::Unchanged, "removing it is work");
}

#[test]
fn the_submodules_of_a_read_only_repository_are_read_only_and_repaired() {
    let world = nested("submodules: true, mode: read-only");
    assert_eq!(world.apply().image.writable(), []);
    world.write("image/repos/app/vendor/lib/core/file", "damage");
    world.apply();
    assert_eq!(world.read("image/repos/app/vendor/lib/core/file"), "core\n");
}
