//! Deploys a workspace of 10,000 files beside `rsync`.
//!
//! Each of our samples starts from nothing in memory, and includes the check and the flushes to disk. Dirty pages are
//! flushed before each sample, and both results are compared with the source.

#![expect(clippy::unwrap_used, reason = "a benchmark that cannot run should stop")]

use std::cell::Cell;
use std::time::Duration;

use bailiwick_host::deploy::{Deployer, Lease, Options, Outcome, Report, Target};
use bailiwick_host::workspace::{Surroundings, Workspace};
use bench_harness::{Race, time, wanted};
use test_support::Scratch;

const FILE_SIZE: usize = 2048;

struct Bench {
    top: Scratch,
    files: usize,
    folders: usize,
    edits: Cell<usize>,
}

impl Bench {
    fn new(files: usize, folders: usize) -> Self {
        let bench = Self { top: Scratch::default(), files, folders, edits: Cell::new(0) };
        bench.write("AGENTS.md", "Be brief.");
        bench.write("agents/writer/agent.md", "Write.");
        (0..files).for_each(|at| bench.write(&bench.path(at), &format!("{at:FILE_SIZE$}")));
        bench
    }

    fn path(&self, at: usize) -> String {
        format!("knowledge/{}/note-{at}.md", at % self.folders)
    }

    fn write(&self, path: &str, text: &str) {
        self.top.write(format!("source/{path}"), text);
    }

    /// Gives one file content that it never had, and a size too: rsync would miss a second edit within one second.
    fn edit(&self) {
        let edit = self.edits.replace(self.edits.get() + 1) + 1;
        self.write(&self.path(self.files / 2), &"x".repeat(FILE_SIZE + edit));
    }

    fn target(&self, account: &str) -> Target {
        Target::workspace(&self.top.path(account), "desk").unwrap()
    }

    fn deploy(&self, account: &str) -> Report {
        let deployer = Deployer::new(Surroundings::new(self.top.root()));
        deployer.deploy(&self.top.path("source"), &self.target(account), &Options::default()).unwrap()
    }

    /// How many files it sent.
    fn rsync(&self, into: &str) -> usize {
        let sent = self.top.run(&["rsync", "-a", "--delete", "--out-format=%n", "source/", into]);
        sent.lines().filter(|name| !name.ends_with('/')).count()
    }

    fn timed(&self, work: impl FnOnce()) -> Duration {
        self.top.run(&["sync", "-f", "."]);
        time(work)
    }
}

fn main() {
    for (title, files, folders) in [
        ("10,000 files in 100 folders, one changed", 10_000, 100),
        ("10,000 files in 100 folders, none changed", 10_000, 100),
        ("10,000 files in one folder, one changed", 10_000, 1),
        ("10,000 files in 5,000 folders, one changed", 10_000, 5_000),
        ("50 files, one changed", 50, 5),
    ] {
        if wanted(title) {
            again(&Bench::new(files, folders), title);
        }
    }
    if wanted("First deploy of 10,000 files") {
        first(&Bench::new(10_000, 100), "First deploy of 10,000 files");
    }
    for (title, files) in [("Rollback of 10,000 files", 10_000), ("Rollback of 50 files", 50)] {
        if wanted(title) {
            rollback(&Bench::new(files, 100), title);
        }
    }
    if wanted("A lease, taken and released") {
        lease(&Bench::new(10_000, 100), "A lease, taken and released");
    }
}

fn again(bench: &Bench, title: &str) {
    let changed = usize::from(title.contains("one changed"));
    let edit = || (0..changed).for_each(|_| bench.edit());
    bench.deploy("account");
    bench.rsync("copy");
    Race::new(title)
        .rounds(11)
        .self_timed("Bailiwick", || {
            edit();
            bench.timed(|| assert_eq!(bench.deploy("account").sent_files, changed as u64))
        })
        .self_timed("`rsync -a --delete`", || {
            edit();
            bench.timed(|| assert_eq!(bench.rsync("copy"), changed))
        })
        .run();
    bench.deploy("account");
    bench.top.run(&["diff", "-r", "source", "copy"]);
    bench.top.run(&["diff", "-r", "source", "account/workspaces/desk/current/"]);
}

/// Ours is on the disk when it returns, so rsync's is flushed too.
fn first(bench: &Bench, title: &str) {
    let fresh = || format!("new-{}", bench.edits.replace(bench.edits.get() + 1));
    Race::new(title)
        .rounds(3)
        .self_timed("Bailiwick", || {
            bench.timed(|| assert_eq!(bench.deploy(&fresh()).outcome, Outcome::Deployed))
        })
        .self_timed("`rsync -a`, then `sync`", || {
            bench.timed(|| {
                assert_eq!(bench.rsync(&fresh()), bench.files + 2);
                bench.top.run(&["sync", "-f", "."]);
            })
        })
        .run();
}

/// A large revision keeps its folder until the second deploy after it, and is then written out again for its check.
fn rollback(bench: &Bench, title: &str) {
    let (deployer, target) = (Deployer::new(Surroundings::new(bench.top.root())), bench.target("account"));
    let after = |deploys: usize| {
        let wanted = bench.deploy("account").revision;
        for _ in 0..deploys {
            bench.edit();
            bench.deploy("account");
        }
        bench.timed(|| {
            assert_eq!(deployer.rollback(&target, wanted, &Options::default()).unwrap().changes.len(), 1)
        })
    };
    Race::new(title)
        .rounds(5)
        .self_timed("of the last deploy", || after(1))
        .self_timed("of the last ten", || after(10))
        .run();
}

fn lease(bench: &Bench, title: &str) {
    bench.deploy("account");
    let workspace = Workspace::open(&Surroundings::new(bench.top.path("account/workspaces/desk"))).unwrap();
    Race::new(title).entry("Bailiwick", || Lease::take(&workspace, "run").unwrap().release().unwrap()).run();
}
