//! Collecting work and checking it.

use bailiwick_mount::{Digest, Error};
use serde_json::json;

use crate::world::{World, fails};

fn with_spec(target: &serde_json::Value) -> World {
    let world = World::full();
    world.manifest(
        "mounts: {repos: {work: [{url: $ROOT/origin, name: app}]}, deliverables: true, deliverable-specs: true}
         agent: {slug: writer, deliverableSpecRef: report}",
    );
    let spec = json!({
        "ref": "report",
        "contentSchema": {"type": "object", "required": ["title"], "properties": {"score": {"type": "number"}}},
        "outputContract": {"targetSlot": target, "files": [
            {"canonicalPath": "report.json", "contentKind": "json"},
            {"canonicalPath": "data.json"},
            {"canonicalPath": "summary.md", "fallbackPaths": ["docs/summary.md"], "contentKind": "text"},
            {"canonicalPath": "log.txt", "contentKind": "text"},
            {"canonicalPath": "linked.md"},
            {"canonicalPath": "extra.json", "required": false},
        ]},
    });
    world.write("project/deliverable-specs/report.json", spec.to_string());
    world
}

#[test]
fn every_miss_is_named_and_the_work_then_passes() {
    for (target, folder) in [
        (json!({"kind": "deliverables"}), "deliverables"),
        (json!({"kind": "repos", "repoSlug": "app"}), "repos/app"),
    ] {
        let world = with_spec(&target);
        world.apply_for("first").unwrap();
        world.sh(&format!(
            r#"cd image/{folder}; echo '{{"score": "high"}}' > report.json; echo '{{' > data.json
            printf '\377' > log.txt; ln -s report.json linked.md"#
        ));
        let Err(Error::Misses(harvest)) = world.harvest("out") else { panic!("it should have missed") };
        let misses: Vec<_> = harvest.misses.iter().map(ToString::to_string).collect();
        let expected = [
            "report.json: at the top: \"title\" is a required",
            "report.json: at /score:",
            "data.json: not valid JSON",
            "summary.md: required, but missing",
            "log.txt: not text",
            "linked.md is a link",
        ];
        assert!(expected.iter().all(|part| misses.iter().any(|miss| miss.contains(part))), "{misses:#?}");
        assert_eq!(misses.len(), expected.len());
        fails(world.apply_for("second"), &["not been harvested"]);

        world.sh(&format!(
            r#"cd image/{folder}; printf '\357\273\277{{"title": "t"}}' | tee report.json data.json
            rm linked.md; mkdir docs; echo text | tee log.txt linked.md docs/summary.md"#
        ));
        assert_eq!(world.harvest("out").unwrap().misses, []);
        world.apply_for("second").unwrap();
    }
}

#[test]
fn a_broken_schema_fails_the_plan_and_no_reference_is_followed() {
    let world = with_spec(&json!({"kind": "deliverables"}));
    world.write("schema.json", "{}");
    for schema in [json!({"type": "integr"}), json!({"$ref": format!("file://{}/schema.json", world.root)})] {
        let spec = json!({"ref": "report", "contentSchema": schema, "outputContract": {"files": []}});
        world.write("project/deliverable-specs/report.json", spec.to_string());
        fails(world.try_plan(), &["contentSchema", "report"]);
    }
}

#[test]
fn files_are_listed_with_sizes_and_digests() {
    let world = World::full();
    world.apply();
    world.sh("cd image; printf answer > deliverables/a; ln deliverables/a deliverables/b; printf kept > .memory/notes");
    let harvest = world.harvest("out").unwrap();
    let listed: Vec<_> =
        harvest.files.iter().map(|file| (file.path.as_str(), file.size, file.digest)).collect();
    let files = [
        ("deliverables/a", "answer"),
        ("deliverables/b", "answer"),
        ("deliverables/draft/notes.md", "seed"),
        ("other/.memory/notes", "kept"),
    ];
    assert_eq!(listed, files.map(|(path, text)| (path, text.len() as u64, Digest::of(text))));
    assert!(files.iter().all(|(path, text)| world.read(format!("out/{path}")) == *text));
    assert_eq!(
        serde_json::from_str::<bailiwick_mount::Harvest>(&world.read("out/harvest.json")).unwrap(),
        harvest
    );
    assert_eq!(world.sh("ls -A out"), "deliverables\nharvest.json\nother");
}

#[test]
fn a_patch_takes_the_original_commit_to_the_agents_work_tree() {
    for is_pruned in [false, true] {
        let world = World::full();
        let commit = world.origin(
            r"printf '\0\1' > old.bin; touch gone script becomes-folder; mkdir becomes-file; touch becomes-file/x
            printf '*.bat text eol=crlf\n' > .gitattributes; printf 'a\r\nb\r\n' > run.bat",
        );
        world.apply();
        world.sh(r#"cd image/repos/app; echo committed > a.txt; git mv src lib; git commit -qam 'First step'
            echo uncommitted >> a.txt; head -c 5000 /dev/urandom > new.bin; printf '\0\2' > old.bin; rm gone; chmod +x script
            rm -r becomes-*; mkdir becomes-folder; echo x > becomes-folder/x; echo y > becomes-file; ln -s a.txt link
            printf 'a\r\nc\r\n' > run.bat; echo odd > ':(glob) café *'; : > empty
            mkdir build; echo junk > build/junk; echo wanted > build/wanted; git add -f build/wanted"#);
        if is_pruned {
            world.sh("rm -r cache; git -C image/repos/app gc -q");
        }
        let harvest = world.harvest("out").unwrap();
        assert_eq!(harvest.patches[0].commit, commit);
        assert_eq!(harvest.left_out, []);
        assert_eq!(world.sh("cd out/other; grep -r '' ."), "./repos/app/build/junk:junk");

        let replay = "git clone -q origin replay; cd replay; git apply --index ../out/repos/app.patch
            git fetch -q ../out/repos/app.bundle main; git log -1 --format=%s FETCH_HEAD
            cd ..; rm -rf replay/.git image/repos/app/.git image/repos/app/build/junk";
        assert_eq!(world.sh(replay), "First step");
        assert_eq!(world.content("replay"), world.content("image/repos/app"));
    }
}

#[test]
fn work_on_another_branch_a_stash_or_in_a_nested_repository_is_collected() {
    let world = World::full();
    world.apply();
    world.sh("cd image/repos/app; git checkout -qb side; echo side > a.txt; git commit -qam Side; git checkout -q main
        echo stashed > a.txt; git stash -q; git init -q nested; echo inner > nested/file");
    world.harvest("out").unwrap();
    let replay = "cd origin; git fetch -q ../out/repos/app.bundle 'refs/*:refs/got/*'; git apply ../out/repos/app.patch
        git show refs/got/heads/side:a.txt refs/got/stash:a.txt; cat nested/file";
    assert_eq!(world.sh(replay), "side\nstashed\ninner");
    assert!(world.has("out/other/repos/app/nested/.git/HEAD"));
}

#[test]
fn a_patch_survives_the_loss_of_the_agents_git_folder() {
    let world = World::full();
    world.apply();
    world.sh("cd image/repos/app; rm -rf .git; echo changed > a.txt");
    world.harvest("out").unwrap();
    assert_eq!(world.sh("cd origin; git apply ../out/repos/app.patch; git status --porcelain"), "M a.txt");
}

#[test]
fn a_harvest_overwrites_only_its_own_earlier_self() {
    let world = World::full();
    world.apply_for("first").unwrap();
    world.write("image/.memory/old", "x");
    world.harvest("out").unwrap();
    world.sh("rm image/.memory/old; touch out/mine");
    world.harvest("out").unwrap();
    assert_eq!(world.sh("ls -A out"), "deliverables\nharvest.json\nmine");

    for session in ["second", "first"] {
        world.apply_for(session).unwrap();
        fails(world.harvest("out"), &["another image or session"]);
    }
    fails(world.harvest("project"), &["not empty"]);
    fails(world.harvest("image/deliverables/out"), &["inside the image"]);
    fails(world.mounter.harvest(world.root.join("project"), world.root.join("new")), &["not an image"]);
}

#[test]
fn ignored_files_outlive_the_next_session() {
    let world = World::full();
    world.apply_for("first").unwrap();
    world.write("image/repos/app/build/results.csv", "1,2");
    assert_eq!(world.harvest("out").unwrap().patches, []);
    world.apply_for("second").unwrap();
    assert!(!world.has("image/repos/app/build"));
    assert_eq!(world.read("out/other/repos/app/build/results.csv"), "1,2");
}

#[test]
fn work_that_only_the_git_folder_holds_is_bundled() {
    for (work, reference) in [
        ("git checkout -q --detach; git commit -qam x; git tag mine; git checkout -q main", "tags/mine"),
        ("git stash -q; echo later > a.txt; git stash -q", "harvest/stash-1"),
        ("git add a.txt; echo one > a.txt", "harvest/staged"),
        (
            "git worktree add -q --detach ../wt; cp a.txt ../wt; git -C ../wt commit -qam x",
            "harvest/worktree-1",
        ),
    ] {
        let world = World::full();
        world.apply();
        world.sh(&format!("cd image/repos/app; echo mine > a.txt; {work}"));
        world.harvest("out").unwrap();
        let fetch = "cd origin; git fetch -q ../out/repos/app.bundle 'refs/*:refs/got/*'";
        assert_eq!(world.sh(&format!("{fetch}; git show refs/got/{reference}:a.txt")), "mine");
    }
}

#[test]
fn the_origins_tags_and_an_index_like_the_work_tree_make_no_bundle() {
    let world = World::full();
    world.origin("git checkout -q --detach; echo release > a.txt");
    world.origin("git tag -am release v1; git checkout -q main");
    world.apply();
    world.sh("cd image/repos/app; echo mine > a.txt; git add a.txt; echo unstaged > src/b.txt");
    assert_eq!(world.harvest("out").unwrap().patches[0].bundle, None);
}

#[test]
fn a_history_that_git_cannot_read_is_copied_as_it_is() {
    let world = World::full();
    world.apply();
    let commit = world.sh("cd image/repos/app; git commit -qm mine --allow-empty; git rev-parse HEAD
        printf '%040d\n' 1 > .git/refs/heads/broken");
    assert!(world.harvest("out").unwrap().left_out[0].reason.contains("history"));
    world.sh(&format!("cp -rn out/other/repos/app/.git/objects origin/.git; git -C origin show {commit}"));
}

#[test]
fn a_harvest_replaces_no_file_that_someone_added_or_edited() {
    for path in ["deliverables/mine.txt", "deliverables/draft/notes.md", "other/mine.txt"] {
        let world = World::full();
        world.apply();
        world.harvest("out").unwrap();
        world.write(format!("out/{path}"), "mine");
        world.write("image/.memory/notes", "new");
        let before = world.content("out");
        fails(world.harvest("out"), &[path, "choose a new folder"]);
        assert_eq!(world.content("out"), before);
    }
}
