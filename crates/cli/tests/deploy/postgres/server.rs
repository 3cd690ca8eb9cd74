//! A PostgreSQL server of the test's own, on a socket in its folder, and worker processes that follow it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use bailiwick_deploy::postgres::{Address, Channel};
use bailiwick_resolve::{Kind, Memory, Resolver, Tier, Tiers};
use rustix::process::{Pid, Signal, geteuid, kill_process};

use crate::Project;

pub(super) const PASSWORD: &str = "sesame-4711";

pub(super) struct Server {
    /// Its folder, which belongs to the user that it runs as.
    pub(super) home: Project,
    process: Option<Child>,
    pub(super) port: u16,
    settings: String,
}

/// The start of a shell line that runs one of the server's programs. They refuse to run as root.
fn program(name: &str) -> String {
    let user = if geteuid().is_root() { "--reuid=65534 --regid=65534 --clear-groups" } else { "" };
    format!("setpriv {user} --pdeathsig QUIT $(ls -d /usr/lib/postgresql/*/bin | tail -1)/{name}")
}

impl Server {
    /// A server that listens on its socket alone.
    pub(super) fn new() -> Self {
        Self::with("", 5432, "-h ''")
    }

    /// `prepare` runs in its folder first.
    pub(super) fn with(prepare: &str, port: u16, settings: &str) -> Self {
        let home = Project::empty();
        let owner = if geteuid().is_root() { "chown -R 65534 ." } else { "" };
        home.sh(&format!(
            "{prepare}\necho {PASSWORD} > password; {owner}
            {} -D data -U deployer --pwfile password -A scram-sha-256 --no-sync --no-locale -E UTF8",
            program("initdb")
        ));
        let mut server = Self { home, process: None, port, settings: settings.to_owned() };
        server.start();
        server
    }

    pub(super) fn start(&mut self) {
        let Self { home, port, settings, .. } = self;
        let line =
            format!("exec {} -D data -k \"$PWD\" -p {port} {settings} >>log 2>&1", program("postgres"));
        self.process = Some(Command::new("sh").args(["-c", &line]).current_dir(home.root()).spawn().unwrap());
        home.sh(&format!(
            "until {} -q -h \"$PWD\" -p {port}; do kill -0 {} || {{ cat log; exit 1; }}; sleep 0.05; done",
            program("pg_isready"),
            self.process.as_ref().unwrap().id()
        ));
    }

    /// Stops it with no checkpoint, as a crash would.
    pub(super) fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = kill_process(Pid::from_child(&process), Signal::QUIT);
            let _ = process.wait();
        }
    }

    pub(super) fn url(&self) -> String {
        format!(
            "postgres://deployer:{PASSWORD}@/postgres?host={}&port={}",
            self.home.root().display(),
            self.port
        )
    }

    pub(super) fn sql(&self, query: &str) -> String {
        self.home.sh(&format!("{} -At '{}' -c \"{query}\"", program("psql"), self.url()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.crash();
    }
}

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
    pub(super) fn start(server: &Server, cache: &std::path::Path) -> Self {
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
