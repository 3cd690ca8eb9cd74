//! A project folder, and shell scripts that run in it on the host or confined.

use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use bailiwick_policy::{Anchors, Layer, Policy};
use bailiwick_sandbox::{Sandbox, Stdio};
use camino::Utf8PathBuf;
use tempfile::NamedTempFile;
use test_support::Scratch;

/// Everything in the project may be written, except `.env`.
pub(crate) const GUARDED: &str = "{fs: {write: ['./**'], deny: ['.env']}, proc: {allow: true}}";
/// The same without the rule, which needs no view.
pub(crate) const OPEN: &str = "{fs: {write: ['./**']}, proc: {allow: true}}";
pub(crate) const REASON: &str = "it matches `.env` in fs.deny";

/// Names a copy of the program, for a user who cannot reach the build folder.
pub(crate) const PROGRAM: &str = "BAILIWICK_UNDER_TEST";
/// Names root's `~/.cargo`, lent to a user who has no home. The folder that it is in serves as one.
pub(crate) const LENT_CARGO: &str = "LENT_CARGO";
const TIME_LIMIT: Duration = Duration::from_secs(120);

pub(crate) fn program() -> PathBuf {
    env::var_os(PROGRAM).map_or(env!("CARGO_BIN_EXE_bailiwick").into(), PathBuf::from)
}

pub(crate) fn home() -> Utf8PathBuf {
    let lent = env::var(LENT_CARGO).map(|cargo| Utf8PathBuf::from(cargo).parent().unwrap().into());
    lent.unwrap_or_else(|_| env::var("HOME").unwrap_or("/nonexistent".into()).into())
}

fn variables() -> [(&'static str, String); 3] {
    let path = format!("{}/.cargo/bin:/usr/local/bin:/usr/bin:/bin", home());
    [("HOME", home().into()), ("PATH", path), ("GIT_CONFIG_GLOBAL", "/dev/null".into())]
}

/// What starts the sandboxes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Driver {
    /// `bailiwick exec`.
    Command,
    /// `Sandbox::spawn`, in this process.
    Library,
    /// The same, with the project seen at `/workspace` as an image is.
    Moved,
}

/// It has an empty folder `../home` beside it.
pub(crate) struct Project {
    scratch: Scratch,
    pub(crate) driver: Driver,
}

/// Runs a test under `bailiwick exec` and through the library, each in a project of its own.
pub(crate) fn both_ways(test: impl Fn(&Project) + Sync) {
    thread::scope(|scope| {
        for driver in [Driver::Command, Driver::Library] {
            let (thread, test) = (thread::Builder::new().name(format!("{driver:?}")), &test);
            thread.spawn_scoped(scope, move || test(&Project::new(driver))).unwrap();
        }
    });
}

impl Project {
    pub(crate) fn new(driver: Driver) -> Self {
        let scratch = Scratch::default().beneath("project");
        fs::create_dir(scratch.path("../home")).unwrap();
        Self { scratch, driver }
    }

    pub(crate) fn write(&self, path: &str, content: &str) {
        self.scratch.write(path, content);
    }

    /// What a script, which must succeed, prints on the host.
    #[track_caller]
    pub(crate) fn host(&self, script: &str) -> String {
        self.start_host(script).finish().succeeded()
    }

    /// What a script, which must succeed, prints when it is confined.
    #[track_caller]
    pub(crate) fn inside(&self, policy: &str, script: &str) -> String {
        self.start_inside(policy, script).finish().succeeded()
    }

    pub(crate) fn start_host(&self, script: &str) -> Running {
        Running::start(script, |streams| self.spawn(&["sh", "-ec", script], streams))
    }

    pub(crate) fn start_inside(&self, policy: &str, script: &str) -> Running {
        Running::start(script, |streams| match self.driver {
            Driver::Library | Driver::Moved => self.confine(policy, script, streams),
            Driver::Command => {
                let file = NamedTempFile::with_suffix_in(".yaml", self.scratch.path("..")).unwrap();
                let (program, file) = (program(), file.keep().unwrap().1);
                fs::write(&file, policy).unwrap();
                let [program, file] = [&program, &file].map(|path| path.to_str().unwrap());
                self.spawn(&[program, "exec", "--policy", file, "--", "sh", "-ec", script], streams)
            }
        })
    }

    fn spawn(&self, words: &[&str], (stdin, stdout, stderr): Streams) -> Wait {
        let mut command = Command::new("timeout");
        command.arg("--signal=KILL").arg(TIME_LIMIT.as_secs().to_string()).args(words);
        command.current_dir(self.scratch.root()).env_clear().envs(variables());
        let mut child = command.stdin(stdin).stdout(stdout).stderr(stderr).spawn().unwrap();
        Box::new(move || child.wait().unwrap().success())
    }

    /// Refusals, and why it cannot start, go to standard error as the command's do.
    fn confine(&self, policy: &str, script: &str, (stdin, stdout, stderr): Streams) -> Wait {
        let layer = Layer::new("the test's policy", serde_yaml::from_str(policy).unwrap());
        let anchors = Anchors::new(self.scratch.root()).with_optional_home(Some(home()));
        let [refusals, mut errors] = [(); 2].map(|()| stderr.try_clone().unwrap());
        let sandbox = Sandbox::new(Policy::new(layer, &anchors).unwrap())
            .host_environment(variables())
            .on_refusal(move |refusal| (&refusals).write_all(format!("{refusal}\n").as_bytes()).unwrap());
        let sandbox = if self.driver == Driver::Moved { sandbox.show_at(".", "/workspace") } else { sandbox };
        let command =
            bailiwick_sandbox::Command::new("sh").args(["-ec", script]).stdin(Stdio::Fd(stdin.into()));
        match sandbox.spawn(command.stdout(Stdio::Fd(stdout.into())).stderr(Stdio::Fd(stderr.into()))) {
            Ok(child) => {
                let end = thread::spawn(move || child.wait_timeout(TIME_LIMIT));
                Box::new(|| end.join().unwrap().is_some_and(|exit| exit.success()))
            }
            Err(error) => {
                writeln!(errors, "{error}").unwrap();
                Box::new(|| false)
            }
        }
    }
}

type Streams = (PipeReader, PipeWriter, File);
/// Waits for a script's end, and says whether it succeeded.
type Wait = Box<dyn FnOnce() -> bool + Send>;

/// A script that is under way. It can wait for the test with `read _`.
pub(crate) struct Running {
    script: String,
    stdin: PipeWriter,
    stdout: BufReader<PipeReader>,
    stderr: NamedTempFile,
    wait: Wait,
}

impl Running {
    fn start(script: &str, start: impl FnOnce(Streams) -> Wait) -> Self {
        let ((its_stdin, stdin), (stdout, its_stdout)) = (io::pipe().unwrap(), io::pipe().unwrap());
        let stderr = tempfile::Builder::new().append(true).tempfile().unwrap();
        let wait = start((its_stdin, its_stdout, stderr.as_file().try_clone().unwrap()));
        Self { script: script.to_owned(), stdin, stdout: BufReader::new(stdout), stderr, wait }
    }

    /// Waits until the script has printed `ready`.
    #[track_caller]
    pub(crate) fn ready(mut self) -> Self {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        assert!(line == "ready\n", "{line}{:#?}", self.finish());
        self
    }

    /// Lets the script go on, and waits for its end.
    pub(crate) fn finish(self) -> Finished {
        let Self { script, mut stdin, stdout, stderr, wait } = self;
        // A script that reads nothing may have ended.
        let _ = stdin.write_all(b"\n");
        drop(stdin);
        let (stdout, success) = (io::read_to_string(stdout).unwrap().trim_end().to_owned(), wait());
        Finished {
            script,
            success,
            stdout,
            stderr: String::from_utf8_lossy(&fs::read(stderr).unwrap()).into(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Finished {
    script: String,
    pub(crate) success: bool,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    #[track_caller]
    pub(crate) fn succeeded(self) -> String {
        assert!(self.success, "{}\n{}\n{}", self.script, self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts that the script failed, and that this reason was given.
    #[track_caller]
    pub(crate) fn refused(self, reason: &str) -> Self {
        assert!(!self.success && self.stderr.contains(reason), "{self:#?}");
        self
    }
}
