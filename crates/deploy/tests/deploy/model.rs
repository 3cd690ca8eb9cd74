//! Deploys, rollbacks, runs and an agent's writes in any order, beside a model and a reader that never rests.

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use bailiwick_deploy::{Error, Lease, Outcome};
use bailiwick_resolve::{Kind, Resolver, Snapshot, Tier, Tiers};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::{World, options};

const DATA: [&str; 9] = [
    "state/seen.json",
    "storage/out/report.md",
    "runs/1/record.json",
    "secrets.json",
    "memory/learned.md",
    "memory/deep/er/learned.md",
    "agents/a/memory/deep/learned.md",
    "agents/a/outputs/draft.md",
    SHARED_MEMORY,
];
/// The one file that deploys write too.
const SHARED_MEMORY: &str = "agents/a/memory/shared.md";

#[derive(Debug, Clone)]
enum Step {
    Deploy { now: bool, changes_memory: bool },
    Rollback { now: bool },
    Write(usize),
    Start(u8),
    Park(u8),
    Crash(u8),
    Resume(u8),
    End(u8),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => any::<(bool, bool)>().prop_map(|(now, changes_memory)| Step::Deploy { now, changes_memory }),
        2 => any::<bool>().prop_map(|now| Step::Rollback { now }),
        3 => (0..DATA.len() + 2).prop_map(|at| Step::Write(at.min(DATA.len() - 1))),
        2 => (0..2_u8).prop_map(Step::Start),
        1 => (0..2_u8).prop_map(Step::Park),
        1 => (0..2_u8).prop_map(Step::Crash),
        2 => (0..2_u8).prop_map(Step::Resume),
        2 => (0..2_u8).prop_map(Step::End),
    ]
}

/// Every file of a version holds its number, and which files there are depends on it.
fn write_version(world: &World, version: usize) {
    let _ = fs::remove_dir_all(world.source().join("knowledge"));
    for path in ["AGENTS.md", "agents/a/agent.md"].map(String::from).into_iter().chain(knowledge_of(version))
    {
        world.edit(&path, &version.to_string());
    }
    // A developer's own data lies beside the source, and must not be taken for it.
    DATA.iter().filter(|path| !path.contains("memory")).for_each(|path| world.edit(path, "the developer's"));
}

fn knowledge_of(version: usize) -> impl Iterator<Item = String> {
    (0..version % 4).map(move |at| format!("knowledge/{}/{at}.md", version % 3))
}

/// The version that a snapshot sees, given that it sees all of it and nothing else.
fn version_in(snapshot: &Snapshot) -> usize {
    let own = |kind| snapshot.resources_in(kind, Tier::Project..=Tier::Project).unwrap();
    let version: usize = own(Kind::AgentsMd)[0].text().unwrap().parse().unwrap();
    let knowledge = own(Kind::Knowledge);
    assert_eq!(knowledge.len(), knowledge_of(version).count());
    for file in knowledge.into_iter().chain(own(Kind::Agent)) {
        assert_eq!(file.text().unwrap(), version.to_string(), "{}", file.file());
    }
    version
}

struct Run {
    version: usize,
    lease: Option<Lease>,
    blocks: bool,
}

#[derive(Default)]
struct Model {
    /// Each revision's version, and the revision that a rollback from it goes to.
    revisions: Vec<(usize, Option<usize>)>,
    live: usize,
    waiting: Option<(usize, Vec<u8>)>,
    runs: BTreeMap<u8, Run>,
    written: BTreeMap<&'static str, String>,
}

impl Model {
    fn propose(&mut self, revision: (usize, Option<usize>), now: bool) -> Outcome {
        self.waiting = None;
        if revision.0 == self.revisions[self.live].0 {
            return Outcome::Unchanged;
        }
        self.revisions.push(revision);
        let runs = self.runs.iter().filter(|(_, run)| run.blocks && !now).map(|(name, _)| *name);
        self.waiting = Some((self.revisions.len() - 1, runs.collect()));
        self.settle();
        if self.waiting.is_some() { Outcome::Waiting } else { Outcome::Deployed }
    }

    fn settle(&mut self) {
        let blocks = |name| self.runs.get(&name).is_some_and(|run: &Run| run.blocks);
        if let Some((next, _)) = self.waiting.take_if(|(_, runs)| !runs.iter().copied().any(blocks)) {
            self.live = next;
        }
    }

    fn take(&mut self, world: &World, tick: usize, step: &Step) {
        let folder = world.target.folder();
        match *step {
            Step::Deploy { now, changes_memory } => {
                write_version(world, tick);
                if changes_memory {
                    world.edit(SHARED_MEMORY, &format!("deployed {tick}"));
                }
                let report = world.deploy_with(&options(|it| it.now = now));
                assert_eq!(report.outcome, self.propose((tick, Some(self.live)), now));
            }
            Step::Rollback { now } => {
                let result = world
                    .target
                    .recall(None)
                    .and_then(|earlier| earlier.publish(&options(|it| it.now = now)));
                match if self.waiting.is_some() { Some(self.live) } else { self.revisions[self.live].1 } {
                    Some(back) => {
                        assert_eq!(result.unwrap().outcome, self.propose(self.revisions[back], now))
                    }
                    None => assert!(matches!(result, Err(Error::NoRevision(None)))),
                }
            }
            Step::Write(at) => {
                self.written.insert(DATA[at], format!("learned {tick}"));
                world.top.write(world.at(DATA[at]), &self.written[DATA[at]]);
            }
            Step::Start(name) if !self.runs.contains_key(&name) => {
                let lease = Some(Lease::take(&folder, &name.to_string()).unwrap());
                self.runs.insert(name, Run { version: self.revisions[self.live].0, lease, blocks: true });
            }
            Step::Resume(name)
                if let Some(run) = self.runs.get_mut(&name).filter(|run| run.lease.is_none()) =>
            {
                (run.lease, run.blocks) = (Some(Lease::resume(&folder, &name.to_string()).unwrap()), true);
            }
            Step::Park(name) | Step::Crash(name) | Step::End(name)
                if let Some(run) = self.runs.get_mut(&name)
                    && let Some(lease) = run.lease.take() =>
            {
                run.blocks = matches!(step, Step::Park(_));
                match step {
                    Step::Park(_) => lease.park(None).unwrap(),
                    Step::End(_) => lease.release().map(|()| drop(self.runs.remove(&name))).unwrap(),
                    _ => {
                        drop(lease);
                        bailiwick_deploy::Target::catch_up(&folder).unwrap();
                    }
                }
                self.settle();
            }
            _ => {}
        }
    }

    fn compare(&self, world: &World, resolver: &Resolver) {
        assert_eq!(version_in(&resolver.snapshot().unwrap()), self.revisions[self.live].0);
        for (run, lease) in self.runs.values().filter_map(|run| Some((run, run.lease.as_ref()?))) {
            let pinned = Tiers::new().with_source(Tier::Project, lease.source().unwrap().clone());
            assert_eq!(version_in(&Snapshot::open(&pinned).unwrap()), run.version);
        }
        for (path, text) in &self.written {
            let kept = world.at("replaced-memory").read_dir_utf8().into_iter().flatten().flatten();
            let mut places = kept.filter(|_| *path == SHARED_MEMORY).map(|kept| kept.path().join(path));
            let holds = |place| fs::read_to_string(place).is_ok_and(|found| found == *text);
            assert!(holds(world.at(path)) || places.any(holds), "{path} lost `{text}`");
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(7), failure_persistence: None, max_shrink_iters: 50, ..Config::default() })]

    #[test]
    fn data_survives_and_no_reader_sees_two_revisions(steps in prop::collection::vec(step(), 10..70)) {
        let world = World::new();
        write_version(&world, 0);
        world.deploy();
        let tiers = Tiers::discover(&world.target.folder());
        let (resolver, is_done) = (Resolver::new(&tiers).unwrap(), AtomicBool::new(false));
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                let mut model = Model { revisions: vec![(0, None)], ..Model::default() };
                for (tick, step) in (1..).zip(&steps) {
                    model.take(&world, tick, step);
                    model.compare(&world, &resolver);
                }
            });
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    version_in(&Snapshot::open(&tiers).unwrap());
                }
            });
            let ended = writer.join();
            is_done.store(true, Ordering::Relaxed);
            ended.unwrap();
        });
    }
}
