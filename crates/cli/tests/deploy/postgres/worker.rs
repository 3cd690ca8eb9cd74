//! Worker processes that follow a server.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use bailiwick_deploy::postgres::{Address, Channel};
use bailiwick_resolve::{Kind, Memory, Resolver, Tier, Tiers};
use test_support::postgres::Server;

/// A process that keeps one resolver, and says who wins `knowledge/price.md` whenever it is asked.
pub(super) struct Worker(Child, BufReader<ChildStdout>);

#[test]
#[ignore = "other tests start it"]
fn work_until_killed() {
    let [url, cache] = ["URL", "CACHE"].map(|name| std::env::var(name).unwrap());
    let replica =
        Channel::new(Address::parse(&url).unwrap(), Tier::Org).follow(cache.as_ref(), None).unwrap();
    let kit = Memory::new("kit").with("knowledge/price.md", "the kit's");
    let resolver =
        Resolver::new(&Tiers::new().with_source(Tier::Biome, kit).with_source(Tier::Org, replica)).unwrap();
    for _ in std::io::stdin().lines() {
        let winner = resolver
            .snapshot()
            .and_then(|ladder| Ok(ladder.lookup(Kind::Knowledge, "price.md")?.unwrap().text()?.to_owned()));
        println!("\nanswer: {}", winner.unwrap_or_else(|error| error.to_string()));
    }
}

impl Worker {
    pub(super) fn start(server: &Server, cache: &camino::Utf8Path) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args(["--ignored", "--nocapture", "work_until_killed"])
            .env("URL", server.url())
            .env("CACHE", cache);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(child, output)
    }

    pub(super) fn ask(&mut self) -> String {
        self.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        (&mut self.1)
            .lines()
            .find_map(|line| Some(line.unwrap().strip_prefix("answer: ")?.to_owned()))
            .unwrap()
    }

    /// Asks until the answer holds `wanted`, and gives that answer.
    #[track_caller]
    pub(super) fn wait_for(&mut self, wanted: &str) -> String {
        let begun = Instant::now();
        loop {
            let answer = self.ask();
            if answer.contains(wanted) {
                println!("`{wanted}` after {:?}", begun.elapsed());
                return answer;
            }
            assert!(begun.elapsed() < Duration::from_secs(60), "still `{answer}`");
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
