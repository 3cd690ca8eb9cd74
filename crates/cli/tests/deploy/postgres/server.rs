//! A PostgreSQL server of the test's own, on a socket in its folder.

use std::path::Path;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, geteuid, kill_process};

pub(super) const PASSWORD: &str = "sesame-4711";

pub(super) struct Server {
    /// Its folder, which belongs to the user that it runs as.
    home: tempfile::TempDir,
    process: Option<Child>,
    pub(super) port: u16,
    settings: String,
}

/// The start of a shell line that runs one of the server's programs. They refuse to run as root.
fn program(name: &str) -> String {
    let user = if geteuid().is_root() { "--reuid=65534 --regid=65534 --clear-groups" } else { "" };
    format!("setpriv {user} --pdeathsig QUIT $(ls -d /usr/lib/postgresql/*/bin | tail -1)/{name}")
}

#[track_caller]
fn sh(folder: &Path, script: &str) -> String {
    let output =
        Command::new("timeout").args(["120", "sh", "-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}\n{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

impl Server {
    /// A server that listens on its socket alone.
    pub(super) fn new() -> Self {
        Self::with("", 5432, "-h ''")
    }

    /// `prepare` runs in its folder first.
    pub(super) fn with(prepare: &str, port: u16, settings: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let owner = if geteuid().is_root() { "chown -R 65534 ." } else { "" };
        sh(
            home.path(),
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

    pub(super) fn start(&mut self) {
        let Self { home, port, settings, .. } = self;
        let line =
            format!("exec {} -D data -k \"$PWD\" -p {port} {settings} >>log 2>&1", program("postgres"));
        self.process = Some(Command::new("sh").args(["-c", &line]).current_dir(home.path()).spawn().unwrap());
        sh(
            home.path(),
            &format!(
                "until {} -q -h \"$PWD\" -p {port}; do kill -0 {} || {{ cat log; exit 1; }}; sleep 0.05; done",
                program("pg_isready"),
                self.process.as_ref().unwrap().id()
            ),
        );
    }

    /// Stops it with no checkpoint, as a crash would.
    pub(super) fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = kill_process(Pid::from_child(&process), Signal::QUIT);
            let _ = process.wait();
        }
    }

    pub(super) fn folder(&self) -> &Path {
        self.home.path()
    }

    /// Runs a file of SQL, such as a dump.
    pub(super) fn load(&self, file: &str) {
        sh(self.folder(), &format!("{} -v ON_ERROR_STOP=1 '{}' < '{file}'", program("psql"), self.url()));
    }

    pub(super) fn url(&self) -> String {
        format!(
            "postgres://deployer:{PASSWORD}@/postgres?host={}&port={}",
            self.home.path().display(),
            self.port
        )
    }

    pub(super) fn sql(&self, query: &str) -> String {
        sh(self.home.path(), &format!("{} -At '{}' -c \"{query}\"", program("psql"), self.url()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.crash();
    }
}
