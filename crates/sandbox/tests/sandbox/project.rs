//! A project on disk, and commands run in it.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bailiwick_policy::{Anchors, Answer, Approvals, Layer, Policy, Question, Refusal, Request};
use bailiwick_sandbox::{Command, Error, Exit, GapKind, Mechanism, Sandbox, Stdio, Watch};
use serde_json::Value;
use test_support::{GIT_IDENTITY, Ran, Scratch};

pub(crate) const MISSING: &str = "No such file or directory";
/// Lists the views. The root and the other skeletons, which are FUSE too, are read-only.
pub(crate) const VIEWS: &str = "grep ' fuse rw,' /proc/mounts | cut -d' ' -f2";
pub(crate) const PINNED: &str = "cannot be moved or removed";
pub(crate) const READ_ONLY: &str = "Read-only file system";

/// A root, a home and a folder outside both, side by side.
pub(crate) struct Project {
    scratch: Scratch,
    pub(crate) root: PathBuf,
    pub(crate) home: PathBuf,
    pub(crate) outside: PathBuf,
}

impl std::ops::Deref for Project {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl Project {
    pub(crate) fn new() -> Self {
        Self::within("/tmp")
    }

    pub(crate) fn within(parent: &str) -> Self {
        let scratch = Scratch::within(parent).beneath("project");
        let [home, outside] = ["home", "outside"].map(|name| scratch.root().with_file_name(name).into());
        [&home, &outside].into_iter().for_each(|path: &PathBuf| fs::create_dir(path).unwrap());
        Self { root: scratch.root().into(), home, outside, scratch }
    }

    pub(crate) fn with(self, name: &str, content: &str) -> Self {
        self.write(name, content);
        self
    }

    /// Runs a script unconfined in the root.
    pub(crate) fn host(&self, script: &str) -> String {
        Ran::of(self.shell(script).env("HOME", &self.home)).ok()
    }

    /// A sandbox that grants the root, the home and the folder outside, and every program.
    pub(crate) fn granting_all(&self) -> Sandbox {
        self.sandbox(serde_json::json!({"fs": {"write": self.root.parent()}}))
    }

    /// Every program is granted, unless the policy has a `proc` block.
    pub(crate) fn sandbox(&self, mut policy: Value) -> Sandbox {
        policy.as_object_mut().unwrap().entry("proc").or_insert(serde_json::json!({"allow": true}));
        let anchors = Anchors::new(self.root.to_str().unwrap()).with_home(self.home.to_str().unwrap());
        let policy =
            Policy::new(Layer::new("test", serde_json::from_value(policy).unwrap()), &anchors).unwrap();
        let sandbox = Sandbox::new(policy).resolver(|name: &str| panic!("{name} was looked up"));
        GIT_IDENTITY.into_iter().fold(sandbox, |sandbox, (name, value)| sandbox.env(name, value))
    }
}

#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) exit: Exit,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    pub(crate) refusals: Vec<Refusal>,
}

impl Run {
    /// Asserts success, and gives the output.
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert!(self.exit.success(), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub(crate) fn fails_with(self, message: &str) -> Self {
        assert!(!self.exit.success() && self.stderr.contains(message), "expected {message:?}: {self:#?}");
        self
    }

    /// Its refusals but the looks for paths that no rule names, which programs make of their own accord.
    pub(crate) fn objections(&self) -> Vec<&Refusal> {
        let is_probe =
            |refusal: &&Refusal| matches!(refusal.request, Request::Read(_)) && refusal.ruling.rule.is_none();
        self.refusals.iter().filter(|refusal| !is_probe(refusal)).collect()
    }

    /// Asserts failure with a refusal whose reason holds `reason`, and gives that refusal.
    #[track_caller]
    pub(crate) fn refused(self, reason: &str) -> Refusal {
        let found = self.refusals.iter().find(|refusal| refusal.to_string().contains(reason));
        assert!(!self.exit.success() && found.is_some(), "expected a refusal with {reason:?}: {self:#?}");
        found.unwrap().clone()
    }
}

pub(crate) fn can_open_fuse() -> bool {
    fs::File::options().write(true).open("/dev/fuse").is_ok()
}

pub(crate) fn shell(script: &str) -> Command {
    Command::new("sh").args(["-ec", script]).stdin(Stdio::Null).stdout(Stdio::Piped).stderr(Stdio::Piped)
}

pub(crate) trait Runs {
    /// Runs `meanwhile` on the host once the command has started, and then closes its input.
    fn command_with(&self, command: Command, meanwhile: impl FnOnce()) -> Run;

    fn command(&self, command: Command) -> Run {
        self.command_with(command, || ())
    }

    /// Asserts that `script` works in `granted`, and here finds nothing for lack of a read grant.
    #[track_caller]
    fn hides(&self, granted: &Sandbox, script: &str) {
        self.hides_by(granted, script, "fs.read");
    }

    fn hides_by(&self, granted: &Sandbox, script: &str, reason: &str);

    /// Asserts that `script` works in `granted`, and here meets a read-only mount for lack of a write grant.
    #[track_caller]
    fn keeps_read_only(&self, granted: &Sandbox, script: &str) {
        granted.sh(script).ok();
        self.sh(script).fails_with(READ_ONLY).refused("fs.write");
    }

    fn sh(&self, script: &str) -> Run {
        self.command(shell(script))
    }

    /// The gaps that stop the start.
    fn stopping_gaps(&self) -> Vec<GapKind>;

    /// Whether views work here. If they do not, asserts that the start fails with `gap`.
    fn has_views_or(&self, gap: GapKind) -> bool {
        let has_views = can_open_fuse();
        if !has_views {
            eprintln!("/dev/fuse is closed to this user, so the named gap is what is tested");
            assert!(self.stopping_gaps().contains(&gap));
        }
        has_views
    }
}

impl Runs for Sandbox {
    #[track_caller]
    fn hides_by(&self, granted: &Sandbox, script: &str, reason: &str) {
        granted.sh(script).ok();
        // With no FUSE, a look for what no rule spells out is heard only on request.
        let watch = if can_open_fuse() { self.watching() } else { Watch::Everything };
        self.clone().watch(watch).sh(script).fails_with(MISSING).refused(reason);
    }

    fn command_with(&self, command: Command, meanwhile: impl FnOnce()) -> Run {
        let refusals = Arc::new(Mutex::new(Vec::new()));
        let heard = refusals.clone();
        let sandbox = self.clone().on_refusal(move |refusal| heard.lock().unwrap().push(refusal.clone()));
        let child = sandbox.spawn(command).unwrap();
        meanwhile();
        let output = child.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Run { exit: output.exit, stdout, stderr, refusals: refusals.lock().unwrap().clone() }
    }

    fn stopping_gaps(&self) -> Vec<GapKind> {
        match self.spawn(shell("true")) {
            Err(Error::Gaps(gaps)) => {
                gaps.iter().inspect(|gap| assert!(!gap.fix.is_empty())).map(|gap| gap.kind).collect()
            }
            other => other.map(|_| Vec::new()).unwrap(),
        }
    }
}

/// An approver that always gives one answer, and the questions that it has been asked.
pub(crate) fn answering(answer: Answer) -> (Approvals, Arc<Mutex<Vec<Question>>>) {
    let questions = Arc::new(Mutex::new(Vec::new()));
    let asked = questions.clone();
    let approver = move |question: &Question| {
        asked.lock().unwrap().push(question.clone());
        Ok(answer)
    };
    (Approvals::new(approver), questions)
}

/// Starts `script`, runs `meanwhile` on the host once the sandbox is up, and only then lets the script go on.
pub(crate) fn after_the_start(sandbox: &Sandbox, meanwhile: impl FnOnce(), script: &str) -> Run {
    sandbox.command_with(shell(&format!("read _ || :; {script}")).stdin(Stdio::Piped), meanwhile)
}

pub(crate) fn with_and_without_namespaces(sandbox: Sandbox) -> [Sandbox; 2] {
    [sandbox.clone(), sandbox.without(Mechanism::Namespaces)]
}
