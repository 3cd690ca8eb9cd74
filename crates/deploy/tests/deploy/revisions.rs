//! What is published, what is refused, and what is pruned.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use bailiwick_deploy::{ChangeKind, Error, Outcome, Target};
use bailiwick_resolve::{Kind, Snapshot, Tiers};

use crate::{World, options};

fn assert_same_as_source(world: &World) {
    let compare = ["-rcn", "--links", "--executability", "--delete", "--out-format=%n"];
    let output = Command::new("rsync")
        .args(compare)
        .args([world.source().join(""), world.at("current/")])
        .output()
        .unwrap();
    assert!(output.status.success());
    assert_eq!(String::from_utf8_lossy(&output.stdout), "");
}

/// Large enough for spare folders to be kept and used again.
fn large() -> World {
    let world = World::new();
    (0..520).for_each(|at| world.edit(&format!("knowledge/{}/{at}.md", at % 7), &at.to_string()));
    world
}

#[test]
fn a_revision_is_the_source_byte_for_byte_whatever_its_folder_held_before() {
    let world = large();
    world.edit("odd name\n[é]", "\u{feff}a\r\n\0");
    let thing = world.source().join("thing");
    for round in 0..12 {
        let _ = fs::remove_file(&thing).or_else(|_| fs::remove_dir_all(&thing));
        match round % 5 {
            0 => world.edit("thing/inner/file", "x"),
            1 => world.edit("thing", "x"),
            2 => symlink("knowledge/0", &thing).unwrap(),
            3 => fs::create_dir(&thing).unwrap(),
            _ => {
                world.edit("thing", "x");
                fs::set_permissions(&thing, fs::Permissions::from_mode(0o755)).unwrap();
            }
        }
        assert_eq!(world.deploy().outcome, Outcome::Deployed);
        assert_same_as_source(&world);
    }
    assert!(world.stored("revisions") + world.stored("spare") <= 4);
}

#[test]
fn what_is_private_stays_so() {
    let world = World::new();
    ["key", ".env.production", "agents/a/.env", ".env.example"].iter().for_each(|path| world.edit(path, "1"));
    fs::set_permissions(world.source().join("key"), fs::Permissions::from_mode(0o600)).unwrap();
    assert_eq!(world.deploy().left_out, [".env.production", "agents/a/.env"]);
    assert_eq!(world.at("current/key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn only_new_content_is_sent() {
    let world = large();
    assert_eq!(world.deploy().sent_files, 520, "AGENTS.md has the content of one other file");
    world.edit("knowledge/0/0.md", "changed");
    fs::rename(world.source().join("knowledge/1"), world.source().join("knowledge/moved")).unwrap();
    let report = world.deploy();
    assert_eq!((report.sent_files, report.sent_bytes), (1, 7));
    assert_eq!(world.deploy().outcome, Outcome::Unchanged);
}

#[test]
fn a_dry_run_lists_the_changes_and_makes_none() {
    let (world, dry) = (World::new(), options(|it| it.dry_run = true));
    world.edit("old.md", "");
    assert_eq!(world.deploy_with(&dry).changes.len(), 2);
    assert!(!world.top.path("acme").exists());
    world.deploy();
    world.edit("AGENTS.md", "2");
    fs::rename(world.source().join("old.md"), world.source().join("new.md")).unwrap();
    let changes: Vec<_> = world.deploy_with(&dry).changes.into_iter().map(|it| (it.path, it.kind)).collect();
    let expected =
        [("AGENTS.md", ChangeKind::Changed), ("new.md", ChangeKind::Added), ("old.md", ChangeKind::Removed)];
    assert_eq!(changes, expected.map(|(path, kind)| (path.to_owned(), kind)));
    assert_eq!((world.live(), world.target.history().unwrap().revisions.len()), ("1".into(), 1));
}

#[test]
fn only_the_first_deploy_copies_state_and_no_deploy_copies_other_data() {
    let world = World::new();
    for path in
        ["state/deep/seed", "storage/x", "runs/x", "secrets.json", ".env", ".git/HEAD", "agents/a/outputs/x"]
    {
        world.edit(path, "first");
    }
    assert_eq!(world.deploy().left_out, [".env", "agents/a/outputs", "runs", "secrets.json", "storage"]);
    assert_eq!(world.read("state/deep/seed"), "first");
    assert_eq!(world.at("").read_dir().unwrap().count(), 2);
    assert_eq!(world.at("current").read_dir().unwrap().count(), 2);

    fs::remove_dir_all(world.at("state")).unwrap();
    world.release("2");
    assert!(!world.at("state").exists());
}

#[test]
fn old_revisions_are_pruned_but_not_from_under_a_reader() {
    let world = World::new();
    world.deploy();
    let reader = Snapshot::open(&Tiers::discover(&world.at(""))).unwrap();
    (2..=45).for_each(|version| drop(world.release(&version.to_string())));
    assert_eq!(reader.resources(Kind::AgentsMd).unwrap()[0].text().unwrap(), "1");
    assert!(world.stored("revisions") <= 10 && world.stored("objects") <= 31 && world.stored("trees") <= 31);

    assert!(matches!(world.target.recall(Some(2)), Err(Error::NoRevision(Some(2)))));
    world.target.recall(Some(26)).unwrap().publish(&options(|_| ())).unwrap();
    assert_eq!(world.live(), "26");
    world.target.recall(None).unwrap().publish(&options(|_| ())).unwrap();
    assert_eq!(world.live(), "25");
}

#[test]
fn an_edit_in_the_store_is_mended_by_a_deploy_and_never_rolled_back_to() {
    let world = large();
    world.deploy();
    world.top.write(world.at("current/knowledge/0/7.md"), "8");
    assert_eq!(world.deploy().outcome, Outcome::Deployed);
    assert_same_as_source(&world);

    world.release("only in this revision");
    world.top.write(world.at("current/AGENTS.md"), "edited");
    world.release("next");
    assert!(matches!(world.target.recall(None), Err(Error::Damaged(_))));
    assert_eq!(world.live(), "next");
}

#[test]
fn a_file_that_changes_after_it_was_listed_stops_the_deploy() {
    let world = World::new();
    world.deploy();
    world.edit("AGENTS.md", "checked");
    let staged = world.target.stage(&world.source()).unwrap();
    world.edit("AGENTS.md", "unchecked");
    assert!(matches!(staged.publish(&options(|_| ())), Err(Error::Unfit { .. })));
    assert_eq!(world.live(), "1");
    world.release("checked");
    assert_eq!(world.live(), "checked");
}

#[test]
fn links_may_not_lead_out() {
    let world = World::new();
    world.edit("knowledge/a.md", "");
    let link = world.source().join("knowledge/link");
    for (target, is_fit) in
        [("../AGENTS.md", true), ("./a.md", true), ("../../acme", false), ("/", false), ("other/..", false)]
    {
        let _ = fs::remove_file(&link);
        symlink(target, &link).unwrap();
        assert_eq!(world.target.stage(&world.source()).is_ok(), is_fit, "{target}");
    }
}

#[test]
fn a_folder_of_data_is_adopted_and_one_with_source_is_left_alone() {
    let world = World::new();
    world.top.write(world.at("agents/a/memory/learned.md"), "learned");
    world.top.write(world.at("agents/a/agent.md"), "written by hand");
    assert!(matches!(world.target.stage(&world.source()), Err(Error::Occupied { .. })));
    fs::remove_file(world.at("agents/a/agent.md")).unwrap();
    world.deploy();
    assert_eq!(world.read("agents/a/memory/learned.md"), "learned");
    assert!(matches!(world.target.remove(), Err(Error::Occupied { .. })));
    for name in ["", "..", "a/b", ".hidden", "-x"] {
        assert!(matches!(Target::workspace(world.top.root(), name), Err(Error::Name(_))), "{name}");
    }
}

#[test]
fn deploys_at_once_each_end_whole_and_colliding_previews_get_a_name_each() {
    let world = World::new();
    let branches = ["a/b", "a-b", "a_b", "A.B"];
    let targets = branches.map(|branch| world.target.preview(branch).unwrap());
    std::thread::scope(|scope| {
        for (at, preview) in targets.iter().enumerate() {
            let (source, world) = (world.top.path(at.to_string()), &world);
            scope.spawn(move || {
                ["AGENTS.md", "other.md"]
                    .iter()
                    .for_each(|file| world.top.write(source.join(file), at.to_string()));
                [preview, &world.target]
                    .map(|it| it.stage(&source).unwrap().publish(&options(|_| ())).unwrap())
            });
        }
    });
    assert_eq!(world.live(), world.read("current/other.md"));
    assert_eq!(world.target.history().unwrap().revisions.len(), 4);
    for (at, branch) in branches.iter().enumerate() {
        let file = world.target.preview(branch).unwrap().folder().join("current/AGENTS.md");
        assert_eq!(fs::read_to_string(file).unwrap(), at.to_string());
    }
}
