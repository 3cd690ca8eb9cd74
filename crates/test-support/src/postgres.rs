//! A PostgreSQL server of the test's own, on a socket in its folder.

use std::process::{Child, Command};

use camino::Utf8Path;
use rustix::process::{Pid, Signal, geteuid, kill_process};

use crate::{Ran, Scratch};

/// The password of the user `deployer`.
pub const PASSWORD: &str = "sesame-4711";

/// It is stopped when it is dropped.
#[derive(Debug)]
pub struct Server {
    /// Its folder, which belongs to the user that it runs as.
    home: Scratch,
    process: Option<Child>,
    /// Also a part of its socket's name.
    pub port: u16,
    settings: String,
}

/// The start of a shell line that runs one of the server's programs. They refuse to run as root.
fn program(name: &str) -> String {
    let user = if geteuid().is_root() { "--reuid=65534 --regid=65534 --clear-groups" } else { "" };
    format!("setpriv {user} --pdeathsig QUIT $(ls -d /usr/lib/postgresql/*/bin | tail -1)/{name}")
}

#[track_caller]
fn sh(folder: &Scratch, script: &str) -> String {
    Ran::of(&mut folder.shell(script)).ok().trim().to_owned()
}

impl Server {
    /// A server that listens on its socket alone.
    #[expect(clippy::new_without_default, reason = "it starts a process")]
    pub fn new() -> Self {
        Self::with("", 5432, "-h ''")
    }

    /// `prepare` runs in its folder first.
    pub fn with(prepare: &str, port: u16, settings: &str) -> Self {
        let home = Scratch::default();
        let owner = if geteuid().is_root() { "chown -R 65534 ." } else { "" };
        sh(
            &home,
            &format!(
                "{prepare}\necho {PASSWORD} > password; {owner}
            {} -D data -U deployer --pwfile password -A scram-sha-256 --no-sync --no-locale -E UTF8",
                program("initdb")
            ),
        );
        let mut server = Self { home, process: None, port, settings: settings.to_owned() };
        server.start();
        server
    }

    /// Starts it again, and waits until it is ready.
    pub fn start(&mut self) {
        let Self { home, port, settings, .. } = self;
        let line =
            format!("exec {} -D data -k \"$PWD\" -p {port} {settings} >>log 2>&1", program("postgres"));
        self.process = Some(Command::new("sh").args(["-c", &line]).current_dir(home.root()).spawn().unwrap());
        sh(
            home,
            &format!(
                "until {} -q -h \"$PWD\" -p {port}; do kill -0 {} || {{ cat log; exit 1; }}; sleep 0.05; done",
                program("pg_isready"),
                self.process.as_ref().unwrap().id()
            ),
        );
    }

    /// Stops it with no checkpoint, as a crash would.
    pub fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = kill_process(Pid::from_child(&process), Signal::QUIT);
            let _ = process.wait();
        }
    }

    /// Where its data and its socket are.
    pub fn folder(&self) -> &Utf8Path {
        self.home.root()
    }

    /// Runs a file of SQL, such as a dump.
    pub fn load(&self, file: &str) {
        sh(&self.home, &format!("{} -v ON_ERROR_STOP=1 '{}' < '{file}'", program("psql"), self.url()));
    }

    /// Its address, with the password.
    pub fn url(&self) -> String {
        format!("postgres://deployer:{PASSWORD}@/postgres?host={}&port={}", self.home.root(), self.port)
    }

    /// What a query gives, unformatted.
    pub fn sql(&self, query: &str) -> String {
        sh(&self.home, &format!("{} -At '{}' -c \"{query}\"", program("psql"), self.url()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.crash();
    }
}
