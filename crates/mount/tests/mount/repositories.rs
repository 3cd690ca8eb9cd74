//! Clones.

use bailiwick_mount::{ApplyOptions, Outcome};
use serde_json::json;

use crate::world::{World, fails};

fn at(reference: &str) -> String {
    format!("mounts: {{repos: {{work: [{{url: $ROOT/origin, name: app, ref: '{reference}'}}]}}}}")
}

#[test]
fn a_clone_is_real_and_needs_neither_the_cache_nor_the_origin() {
    let world = World::full();
    world.origin("echo run > tool; chmod +x tool; ln -s /etc/hostname outward; git tag v1; git branch other");
    world.apply();
    // `diff-files` trusts the index's stamps, so it shows whether they are those of the copy.
    let check = "git clone -q origin reference; diff -r --no-dereference -x .git reference image/repos/app
        rm -rf cache origin; cd image/repos/app; git diff-files --quiet; git fsck --strict; find . -type f -links +1
        unset GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL
        echo more >> a.txt; git commit -qam mine; git status -sb; git rev-list --count HEAD v1 origin/other";
    assert_eq!(world.sh(check), "## main...origin/main [ahead 1]\n3");
}

#[test]
fn a_branch_a_tag_or_a_commit_is_checked_out() {
    let world = World::new();
    let first = world.origin("echo first > file");
    let second =
        world.origin("git tag -a -m release v1; git tag light; git checkout -qb topic/x; echo second > file");
    let review = world.origin("git checkout -q --detach; echo review > file");
    world.origin("git update-ref refs/pull/1/head HEAD; git checkout -q main; echo third > file");
    for (reference, commit, head) in [
        ("topic/x", &second, "topic/x"),
        ("v1", &first, "HEAD"),
        ("light", &first, "HEAD"),
        (&second, &second, "HEAD"),
        (first.get(..10).unwrap(), &first, "HEAD"),
        ("refs/pull/1/head", &review, "HEAD"),
    ] {
        world.manifest(&at(reference));
        world.apply();
        let state =
            world.sh("cd image/repos/app; git status --porcelain; git rev-parse HEAD --abbrev-ref HEAD");
        assert_eq!(state, format!("{commit}\n{head}"), "{reference}");
    }
    for (reference, fault) in [
        ("absent", "no branch, tag or commit `absent`"),
        ("deadbeef", "`deadbeef`"),
        ("main~1", "not a branch"),
    ] {
        world.manifest(&at(reference));
        fails(world.try_plan(), &[fault]);
    }
}

#[test]
fn a_cached_commit_needs_no_network_and_a_branch_does() {
    let world = World::new();
    let commit = world.origin("echo one > file");
    let over_url = |reference| at(reference).replace("$ROOT", "file://$ROOT");
    world.manifest(&over_url("main"));
    world.plan();
    world.sh("mv origin gone");
    fails(world.try_plan(), &["cannot use the repository file://", "does not appear to be a git repository"]);
    for spec in [over_url(&commit), at(&commit)] {
        world.sh("mv gone origin");
        world.manifest(&spec);
        world.plan();
        world.sh("mv origin gone; rm -rf image");
        world.apply();
        assert_eq!(world.read("image/repos/app/file"), "one\n");
    }
}

#[test]
fn a_moved_branch_updates_a_clean_clone_and_stops_at_a_changed_one() {
    let world = World::full();
    world.apply();
    let untouched = world.stamps("image/repos/app/src");
    let commit = world.origin("echo newer > a.txt");
    world.write("built", "");
    world.apply();
    // `make` must not take what it has just built for up to date.
    world.sh("test ! image/repos/app/a.txt -ot built");
    let state = "cd image/repos/app; git diff-files --quiet; git status --porcelain; git rev-parse HEAD";
    assert_eq!((world.sh(state), world.stamps("image/repos/app/src")), (commit, untouched));
    assert_index_fits(&world, "image/repos/app");

    world.write("image/repos/app/src/b.txt", "mine");
    assert_eq!(world.apply().outcome, Outcome::Unchanged);
    world.origin("echo newest > a.txt");
    fails(world.try_apply(), &["repos/app/src/b.txt"]);
    assert_eq!(world.read("image/repos/app/a.txt"), "newer\n");
}

#[test]
fn one_repository_can_be_mounted_at_two_commits_and_read_only() {
    let world = World::with(
        "mounts: {repos: {work: [{url: $ROOT/origin, name: new}, {url: $ROOT/origin, name: old, ref: v1, mode: read-only}]}}",
    );
    world.origin("echo old > file");
    world.origin("git tag v1; echo new > file");
    let image = world.apply().image;
    assert_eq!(image.writable().iter().map(|path| path.as_str()).collect::<Vec<_>>(), ["repos/new"]);
    world.sh("cd image/repos; echo mine > new/file; echo damage > old/file; rm old/.git/index");
    world.apply();
    assert_eq!(world.sh("cd image/repos; cat new/file old/file; git -C old status --porcelain"), "mine\nold");
}

#[test]
fn a_repository_from_an_input_must_be_permitted() {
    let world = World::with("inputs: {repoRef: {type: string}}\nmounts: {repos: true}");
    world.origin("touch file");
    world.sh("mkdir -p hub/acme; ln -s ../../origin hub/acme/app");
    let origin = world.root.join("origin");
    let plan = |mounter: &bailiwick_mount::Mounter, url: &str| {
        mounter.plan(&world.try_bind(&json!({ "repoRef": url })).unwrap(), &[])
    };
    fails(plan(&world.mounter, origin.as_str()), &["does not permit"]);

    let hub = world.root.join("hub");
    let in_hub = world
        .mounter
        .clone()
        .repository_base(hub.as_str())
        .permit_repositories(move |url| url.starts_with(hub.as_str()));
    plan(&in_hub, "acme/app").unwrap();
    for sneaky in ["{}/hub/../origin", "{}/hub/acme/app"] {
        fails(plan(&in_hub, &sneaky.replace("{}", world.root.as_str())), &["does not permit"]);
    }
}

#[test]
fn a_url_is_never_an_option_or_a_command() {
    let world = World::new();
    for url in ["ext::sh -c touch% $ROOT/ran", "--upload-pack=touch $ROOT/ran"] {
        world.manifest(&format!("mounts: {{repos: {{work: [{{url: '{url}', name: app}}]}}}}"));
        if let Ok(bound) = world.try_bind(&json!({})) {
            fails(world.mounter.plan(&bound, &[]), &["not a git URL"]);
        }
        assert!(!world.has("ran"));
    }
}

#[test]
fn shallow_and_sha256_repositories_are_cloned() {
    for prepare in [
        "mv origin whole; git clone -q --depth 1 file://$ROOT/whole origin",
        "rm -rf origin; git init -q -b main --object-format=sha256 origin",
    ] {
        let world = World::full();
        world.origin("echo two > a.txt");
        world.sh(prepare);
        world.origin("echo three > a.txt");
        world.apply();
        world.sh(
            "cd image/repos/app; git diff-files --quiet; git log; echo four > a.txt; git commit -qam four",
        );
        assert!(world.harvest("out").unwrap().patches[0].bundle.is_some());
        assert_eq!(world.sh("git -C origin apply ../out/repos/app.patch; cat origin/a.txt"), "four");
    }
}

#[test]
fn a_damaged_or_stale_checkout_in_the_cache_is_not_copied() {
    let world = World::full();
    world.apply();
    world.sh("cd cache/git-v1/*/checkout-0/tree; echo bad > a.txt; touch stray");
    world.apply_to("second", &ApplyOptions::default()).unwrap();
    assert_eq!(world.content("second"), world.content("image"));

    world.origin("echo '*.txt eol=crlf' > .gitattributes");
    world.sh("cd cache/git-v1/*; touch mirror.git/refs/heads/main.lock checkout-0/index.lock");
    world.origin("true");
    world.apply();
    assert_eq!(world.read("image/repos/app/a.txt"), "one\r\n");
}

#[test]
fn a_path_may_start_at_the_home_folder() {
    let world = World::with("mounts: {repos: {work: [{url: ~/origin}]}}");
    world.origin("echo one > file");
    fails(world.try_plan(), &["~/origin", "no home folder"]);
    let mounter = world.mounter.clone().home(&world.root).repository_base("/elsewhere");
    let plan = mounter.plan(&world.bound(), &[]).unwrap();
    mounter.apply(&plan, world.root.join("image"), &ApplyOptions::default()).unwrap();
    assert_eq!(world.read("image/repos/origin/file"), "one\n");
}

#[test]
fn a_persistence_path_in_a_clone_outlives_a_new_commit() {
    let world = World::new();
    world.manifest(&format!(
        "{}\npersistence: {{paths: [repos/app/build, repos/app/src, repos/app/file]}}",
        at("main")
    ));
    world.origin("echo one > file; mkdir src; echo one > src/lib; echo /build > .gitignore");
    world.apply();
    world.sh("echo kept > image/repos/app/build/cache");
    world.origin("echo two > file");
    world.apply();
    assert_eq!(world.sh("cd image/repos/app; git status --porcelain; cat file build/cache"), "two\nkept");
    world.harvest("out").unwrap();
    assert_eq!(world.read("out/other/repos/app/build/cache"), "kept\n");

    world.write("image/repos/app/src/lib", "mine");
    world.origin("echo three > src/lib");
    fails(world.try_apply(), &["repos/app/src/lib"]);
}

#[test]
fn a_seed_goes_into_the_patch_once_the_agent_adds_it() {
    let seeds =
        "seedFiles: [{slot: repos, path: app/added, content: x}, {slot: repos, path: app/loose, content: y}]";
    let world = World::with(&format!("{}\n{seeds}", at("main")));
    world.origin("touch file");
    world.apply();
    world.sh("cd image/repos/app; git add added; git commit -qm seed");
    world.harvest("out").unwrap();
    assert_eq!(world.sh("cd origin; git apply ../out/repos/app.patch; git status --porcelain"), "?? added");
}

/// Git itself compares times only to the second.
#[track_caller]
pub(crate) fn assert_index_fits(world: &World, clone: &str) {
    let indexed =
        "git ls-files --debug | awk '/ctime/ {split($2, t, \":\"); printf \"%s.%09d\\n\", t[1], t[2]}'";
    let found = "git ls-files -z | xargs -0 stat -c %.9Z";
    let [indexed, found] = [indexed, found].map(|list| world.sh(&format!("cd {clone}; {list}")));
    assert_eq!(indexed, found);
}

#[test]
fn what_a_local_repository_has_dropped_or_stashed_stays_out_of_the_image() {
    let world = World::full();
    let ids = world.sh("cd origin; echo dropped > a.txt; git commit -qam dropped; git rev-parse HEAD:a.txt
         git reset -q --hard HEAD^; echo stashed > a.txt; git hash-object a.txt; git stash -q; git gc -q");
    world.apply();
    world.sh("rm -r origin cache; git -C image/repos/app fsck");
    let objects = world.sh("git -C image/repos/app cat-file --batch-all-objects --batch-check");
    assert_eq!(ids.lines().map(|id| objects.contains(id)).collect::<Vec<_>>(), [false, false]);
}

#[test]
fn a_commit_that_left_the_remote_or_was_pinned_by_another_stays_out_of_new_images() {
    let has = |world: &World, image: &str, id: &str| {
        world.apply_to(image, &ApplyOptions::default()).unwrap();
        world
            .sh(&format!("cd {image}/repos/app; git fsck; git cat-file --batch-all-objects --batch-check"))
            .contains(id)
    };
    for (leak, purge) in [
        ("git commit -qam leak", "git reset -q --hard HEAD~2; echo clean > a.txt"),
        ("git checkout -qb side; git commit -qam leak; git checkout -q main", "git branch -qD side"),
        ("git tag blob $(git hash-object -w a.txt); git checkout -q a.txt", "git tag -d blob"),
    ] {
        let world = World::full();
        let secret = world.sh(&format!(
            "cd origin; git tag -am note v1; echo secret > a.txt; git hash-object a.txt; {leak}"
        ));
        assert!(has(&world, "first", &secret));
        world.origin("echo forward > other");
        assert!(has(&world, "second", &secret));
        assert_eq!(world.sh("find cache -name exports"), "", "the mirror's own packs will do");
        let stored = world.plan();
        world.origin(purge);
        assert!(!has(&world, "third", &secret), "{purge}");
        world.mounter.apply(&stored, world.root.join("stored"), &ApplyOptions::default()).unwrap();
        world.sh("git -C stored/repos/app fsck");
    }

    let world = World::full();
    let pull = world.sh("cd origin; git commit-tree -m pull -p HEAD HEAD^{tree}");
    world.sh(&format!("git -C origin update-ref refs/pull/1/head {pull}"));
    for (reference, is_there) in [("refs/pull/1/head", true), ("main", false)] {
        world.manifest(&at(reference));
        assert_eq!(has(&world, &is_there.to_string(), &pull), is_there);
    }
}

#[test]
fn a_file_that_a_new_commit_changes_is_newer_than_what_was_built_from_it() {
    let world = World::full();
    world.apply();
    world.origin("echo newer > a.txt");
    world.write("built", "");
    world.apply();
    world.sh("test image/repos/app/a.txt -nt built");
}

#[test]
fn a_folder_inside_a_repository_is_refused_as_such() {
    let world = World::full();
    world.manifest("mounts: {repos: {work: [$ROOT/origin/src]}}");
    fails(world.try_plan(), &["not the top of a git repository"]);
}
