//! A folder to run the command in, and a terminal to run it on.

use std::env;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use test_support::{Ran, Scratch};

const PATH: &str = "/usr/local/bin:/usr/local/sbin:/usr/bin:/usr/sbin:/bin";
/// Names a copy of the program, for a user who cannot reach the build folder.
pub(crate) const PROGRAM: &str = "BAILIWICK_UNDER_TEST";

pub(crate) fn program() -> PathBuf {
    env::var_os(PROGRAM).map_or(env!("CARGO_BIN_EXE_bailiwick").into(), PathBuf::from)
}

/// Scripts run in `project`, with `home` and `tmp` beside it, and `bailiwick` on the `PATH`.
pub(crate) struct Place(Scratch);

impl std::ops::Deref for Place {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Place {
    pub(crate) fn new() -> Self {
        let place = Self(Scratch::default().beneath("project"));
        fs::create_dir(place.path("../tmp")).unwrap();
        place.link("../bin/bailiwick", program());
        place.with("../home/.gitconfig", "[user]\nname = test\nemail = test@example.invalid\n")
    }

    pub(crate) fn with(self, name: &str, content: &str) -> Self {
        self.write(name, content);
        self
    }

    /// In a session of its own, so that no test asks the person who runs the tests.
    pub(crate) fn command(&self, session: &[&str], script: &str) -> Command {
        let top = self.root().parent().unwrap();
        let mut command = Command::new("setsid");
        command
            .args(session)
            .args(["sh", "-ec", script])
            .current_dir(self.path(""))
            .env_clear()
            .stdin(Stdio::null());
        command.env("PATH", format!("{top}/bin:{PATH}:{}", env::var("PATH").unwrap()));
        command.env("HOME", top.join("home")).env("TMPDIR", top.join("tmp")).env("TERM", "xterm");
        command
    }

    pub(crate) fn sh(&self, script: &str) -> Ran {
        Ran::of(&mut self.command(&[], script))
    }

    pub(crate) fn on_terminal(&self, script: &str) -> Terminal {
        let (mut terminal, slave) = Terminal::open();
        let slave = || slave.try_clone().unwrap();
        let mut command = self.command(&["--ctty"], &format!("stty rows 40 cols 100; {script}"));
        terminal.child = Some(command.stdin(slave()).stdout(slave()).stderr(slave()).spawn().unwrap());
        terminal
    }

    /// Whether this user can have a mechanism, by `doctor`.
    pub(crate) fn has(&self, mechanism: &str) -> bool {
        let findings: Vec<serde_json::Value> =
            serde_json::from_str(&self.sh("bailiwick doctor --json").ok()).unwrap();
        let finding = findings.iter().find(|finding| finding.get("mechanism").unwrap() == mechanism).unwrap();
        finding.get("available").unwrap() == true
    }
}

pub(crate) struct Terminal {
    pub(crate) master: File,
    child: Option<Child>,
    unread: String,
}

impl Terminal {
    /// Also gives the end for a program.
    pub(crate) fn open() -> (Self, OwnedFd) {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::unlockpt(&master).unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap();
        let slave =
            rustix::fs::open(&name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).unwrap();
        (Self { master: master.into(), child: None, unread: String::new() }, slave)
    }

    /// Waits for `text` to be shown, and gives all that was shown up to it.
    #[track_caller]
    pub(crate) fn expect(&mut self, text: &str) -> String {
        loop {
            if let Some(at) = self.unread.find(text) {
                return self.unread.drain(..at + text.len()).collect();
            }
            let (patience, mut shown) = (Timespec { tv_sec: 60, tv_nsec: 0 }, [0; 4096]);
            let ready = rustix::event::poll(&mut [PollFd::new(&self.master, PollFlags::IN)], Some(&patience));
            let length = if ready == Ok(1) { self.master.read(&mut shown).unwrap_or(0) } else { 0 };
            assert!(length > 0, "expected {text:?} after:\n{}", self.unread);
            self.unread += &String::from_utf8_lossy(shown.get(..length).unwrap());
        }
    }

    pub(crate) fn type_in(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.take().map(|mut child| child.kill().and_then(|()| child.wait()));
    }
}
