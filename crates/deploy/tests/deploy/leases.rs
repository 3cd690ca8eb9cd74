//! What a deploy waits for.

use std::time::SystemTime;

use bailiwick_deploy::{Error, Lease, Outcome, Removal};

use crate::{World, options};

fn deployed() -> World {
    let world = World::new();
    world.deploy();
    world
}

#[test]
fn a_lease_has_one_holder_and_ends_once() {
    let world = deployed();
    let lease = Lease::take(&world.at(""), "run").unwrap();
    assert!(matches!(Lease::resume(&world.at(""), "run"), Err(Error::Leased(_))));
    lease.release().unwrap();
    assert!(matches!(Lease::resume(&world.at(""), "run"), Err(Error::Lapsed(_))));
    assert!(matches!(Lease::take(&world.at(""), "../run"), Err(Error::Name(_))));
}

#[test]
fn a_workspace_that_was_never_deployed_needs_none() {
    let world = World::new();
    let lease = Lease::take(&world.source(), "run").unwrap();
    assert_eq!(lease.revision(), None);
    lease.park(None).unwrap();
    Lease::resume(&world.source(), "run").unwrap().release().unwrap();
    assert_eq!(world.source().read_dir().unwrap().count(), 1);
}

#[test]
fn an_expired_gate_blocks_nothing_and_keeps_its_revision() {
    let world = deployed();
    Lease::take(&world.at(""), "run").unwrap().park(Some(SystemTime::now())).unwrap();
    for version in 2..=45 {
        assert_eq!(world.release(&version.to_string()).outcome, Outcome::Deployed);
    }
    assert_eq!(Lease::resume(&world.at(""), "run").unwrap().revision(), Some(1));
    assert!(world.top.path("acme/.deploys/desk/revisions/1/AGENTS.md").is_file());
}

#[test]
fn a_parked_run_whose_record_was_deleted_blocks_nothing() {
    let world = deployed();
    world.top.write(world.at("runs/run/journal"), "");
    Lease::take(&world.at(""), "run").unwrap().park(None).unwrap();
    assert_eq!(
        [world.release("2"), world.release("2")].map(|it| (it.outcome, it.revision)),
        [(Outcome::Waiting, Some(2)); 2]
    );
    std::fs::remove_dir_all(world.at("runs")).unwrap();
    assert_eq!(world.release("3").outcome, Outcome::Deployed);
}

#[test]
fn a_later_run_does_not_hold_a_waiting_deploy_up() {
    let world = deployed();
    let first = Lease::take(&world.at(""), "first").unwrap();
    assert_eq!(world.release("2").waits_for, ["first"]);
    let second = Lease::take(&world.at(""), "second").unwrap();
    first.release().unwrap();
    assert_eq!((world.live(), second.revision()), ("2".into(), Some(1)));
}

#[test]
fn a_preview_is_removed_once_no_process_runs_in_it() {
    let world = deployed();
    let preview = world.target.preview("try").unwrap();
    preview.stage(&world.source()).unwrap().publish(&options(|_| ())).unwrap();
    Lease::take(&preview.folder(), "parked").unwrap().park(None).unwrap();
    let running = Lease::take(&preview.folder(), "running").unwrap();
    assert_eq!(preview.remove().unwrap(), Removal::Waiting);
    assert!(preview.folder().exists());
    running.release().unwrap();
    assert_eq!(world.top.path("acme/.deploys").read_dir().unwrap().count(), 1);
    assert_eq!((preview.folder().exists(), preview.remove().unwrap()), (false, Removal::Absent));
}
