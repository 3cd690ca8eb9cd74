//! An account as format 1 left it: a preview at revision 2, with a parked run for which revision 3 waits.

use std::fs;

use bailiwick_deploy::git::Remote;
use bailiwick_deploy::{Error, Lease, Target};
use bailiwick_resolve::Tiers;

use crate::{World, options};

fn sample() -> (World, Target) {
    let world = World::new();
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/deploy/format-1");
    world.top.copy(sample, "acme");
    let preview = world.target.preview("Try/It").unwrap();
    (world, preview)
}

#[test]
fn format_1_is_read() {
    let (_world, preview) = sample();
    let (history, folder) = (preview.history().unwrap(), preview.folder());
    assert_eq!(
        (history.live, history.waiting, history.waits_for),
        (Some(2), Some(3), vec!["parked".to_owned()])
    );
    assert_eq!(Tiers::discover(&folder).preview().unwrap().unwrap().branch, "Try/It");
    let live = || fs::read_to_string(folder.join("current/AGENTS.md")).unwrap();
    Lease::resume(&folder, "parked").unwrap().release().unwrap();
    assert_eq!(live(), "3");
    preview.recall(Some(1)).unwrap().publish(&options(|_| ())).unwrap();
    assert_eq!(live(), "1");
}

#[test]
fn a_newer_format_is_refused() {
    for record in ["history.json", "leases/parked", "preview.json"] {
        let (world, _) = sample();
        let file = world.top.path("acme/.deploys/desk-preview-try-it").join(record);
        fs::write(&file, fs::read_to_string(&file).unwrap().replace("\"format\": 1", "\"format\": 2"))
            .unwrap();
        let history = world.target.preview("Try/It").and_then(|preview| preview.history());
        assert!(matches!(history, Err(Error::NewerFormat { found: 2, .. })), "{record}");
    }
}

#[test]
fn a_newer_listing_is_refused() {
    let (world, preview) = sample();
    for listing in world.top.path("acme/.deploys/desk-preview-try-it/trees").read_dir().unwrap() {
        let file = listing.unwrap().path();
        fs::write(&file, [&[2], &fs::read(&file).unwrap()[1..]].concat()).unwrap();
    }
    assert!(matches!(preview.recall(Some(1)), Err(Error::NewerFormat { found: 2, .. })));
}

#[test]
fn a_remote_of_format_1_is_opened_and_a_newer_one_is_refused() {
    let (world, config) = (World::new(), include_str!("remote-1/config"));
    let folder = world.top.path("desk.git");
    ["objects", "refs"].iter().for_each(|name| fs::create_dir_all(folder.join(name)).unwrap());
    fs::write(folder.join("HEAD"), include_str!("remote-1/HEAD")).unwrap();
    fs::write(folder.join("config"), config).unwrap();
    let remote = Remote::open(&folder).unwrap();
    assert!(remote.target(remote.main()).unwrap().folder().ends_with("acme/workspaces/desk"));
    fs::write(folder.join("config"), config.replace("\tformat = 1", "\tformat = 2")).unwrap();
    assert!(matches!(Remote::open(&folder), Err(Error::NewerFormat { found: 2, .. })));
}
