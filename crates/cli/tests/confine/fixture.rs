//! A folder to run the command in, and a terminal to run it on.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use tempfile::TempDir;

pub(crate) const PATH: &str = "/usr/local/bin:/usr/local/sbin:/usr/bin:/usr/sbin:/bin";
/// Names a copy of the program, for a user who cannot reach the build folder.
pub(crate) const PROGRAM: &str = "BAILIWICK_UNDER_TEST";

pub(crate) fn program() -> PathBuf {
    env::var_os(PROGRAM).map_or(env!("CARGO_BIN_EXE_bailiwick").into(), PathBuf::from)
}

/// Scripts run in `project`, with `home` and `tmp` beside it, and `bailiwick` on the `PATH`.
pub(crate) struct Place(TempDir);

impl Place {
    pub(crate) fn new() -> Self {
        let place = Self(tempfile::tempdir().unwrap());
        for name in ["project", "home", "tmp", "bin"] {
            fs::create_dir(place.0.path().join(name)).unwrap();
        }
        std::os::unix::fs::symlink(program(), place.0.path().join("bin/bailiwick")).unwrap();
        place.with("../home/.gitconfig", "[user]\nname = test\nemail = test@example.invalid\n")
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("project").join(name)
    }

    pub(crate) fn with(self, name: &str, content: &str) -> Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        if content.starts_with("#!") {
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        self
    }

    /// In a session of its own, so that no test asks the person who runs the tests.
    pub(crate) fn command(&self, session: &[&str], script: &str) -> Command {
        let top = self.0.path();
        let mut command = Command::new("setsid");
        command
            .args(session)
            .args(["sh", "-ec", script])
            .current_dir(self.path(""))
            .env_clear()
            .stdin(Stdio::null());
        command.env("PATH", format!("{}/bin:{PATH}:{}", top.display(), env::var("PATH").unwrap()));
        command.env("HOME", top.join("home")).env("TMPDIR", top.join("tmp")).env("TERM", "xterm");
        command
    }

    pub(crate) fn sh(&self, script: &str) -> Run {
        let output = self.command(&[], script).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Run { status: output.status.code(), stdout, stderr }
    }

    pub(crate) fn on_terminal(&self, script: &str) -> Terminal {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::unlockpt(&master).unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap();
        let slave = || {
            rustix::fs::open(&name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).unwrap()
        };
        let mut command = self.command(&["--ctty"], &format!("stty rows 40 cols 100; {script}"));
        let child = command.stdin(slave()).stdout(slave()).stderr(slave()).spawn().unwrap();
        Terminal { master: master.into(), child, unread: String::new() }
    }

    /// Whether this user can have a mechanism, by `doctor`.
    pub(crate) fn has(&self, mechanism: &str) -> bool {
        let findings: Vec<serde_json::Value> =
            serde_json::from_str(&self.sh("bailiwick doctor --json").ok()).unwrap();
        let finding = findings.iter().find(|finding| finding.get("mechanism").unwrap() == mechanism).unwrap();
        finding.get("available").unwrap() == true
    }
}

#[derive(Debug)]
pub(crate) struct Run {
    status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Run {
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        self.ends(0, "").stdout
    }

    #[track_caller]
    pub(crate) fn ends(self, status: i32, message: &str) -> Self {
        assert!(
            self.status == Some(status) && self.stderr.contains(message),
            "expected {status}, {message:?}: {self:#?}"
        );
        self
    }
}

pub(crate) struct Terminal {
    pub(crate) master: File,
    child: Child,
    unread: String,
}

impl Terminal {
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
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "never: {what}");
        thread::sleep(Duration::from_millis(10));
    }
}
