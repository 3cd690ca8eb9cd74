//! Memory that both a deploy and an agent write.

use std::fs;
use std::os::unix::fs::symlink;

use crate::World;

#[test]
fn a_deploy_writes_only_the_memory_that_it_changes_and_keeps_what_was_learned() {
    let world = World::new();
    ["memory/same.md", "memory/changed.md", "memory/unlearned.md", "memory/dropped.md"]
        .iter()
        .for_each(|path| world.edit(path, "seed"));
    world.deploy();
    ["memory/same.md", "memory/changed.md"]
        .iter()
        .for_each(|path| world.top.write(world.at(path), "learned"));
    ["memory/changed.md", "memory/unlearned.md"].iter().for_each(|path| world.edit(path, "new"));
    fs::remove_file(world.source().join("memory/dropped.md")).unwrap();

    assert_eq!(
        world.deploy_with(&crate::options(|it| it.dry_run = true)).will_overwrite,
        ["memory/changed.md"]
    );
    assert_eq!(world.deploy().kept_memory, [world.at("replaced-memory/2/memory/changed.md")]);
    let paths = ["memory/same.md", "memory/changed.md", "memory/unlearned.md", "memory/dropped.md"];
    assert_eq!(paths.map(|path| world.read(path)), ["learned", "new", "new", "seed"]);
    assert_eq!(world.read("replaced-memory/2/memory/changed.md"), "learned");
    assert_eq!(world.read("current/memory/same.md"), "seed");
}

#[test]
fn no_link_that_an_agent_left_is_followed() {
    let world = World::new();
    world.deploy();
    world.top.write(world.top.path("outside/note.md"), "outside");
    world.top.write(world.at("memory/folder.md/learned.md"), "learned");
    symlink(world.top.path("outside"), world.at("memory/linked")).unwrap();
    symlink(world.top.path("outside/note.md"), world.at("memory/note.md")).unwrap();
    let paths = ["memory/linked/note.md", "memory/note.md", "memory/folder.md"];
    paths.iter().for_each(|path| world.edit(path, "deployed"));

    assert_eq!(world.deploy().kept_memory.len(), 3);
    assert_eq!(paths.map(|path| world.read(path)), ["deployed"; 3]);
    assert_eq!(fs::read_to_string(world.top.path("outside/note.md")).unwrap(), "outside");
    assert_eq!(world.read("replaced-memory/2/memory/folder.md/learned.md"), "learned");
}
