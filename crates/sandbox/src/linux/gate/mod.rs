//! The exec gate: judges each program that is started inside, on its real arguments.

mod exec;
mod mark;

use std::iter::once_with;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use bailiwick_policy::{Access, Coverage, Decision, Policy, Refusal, Request, Verdict};
use parking_lot::Mutex;
use rustix::io::Errno;

use self::exec::{Exec, base_name, climbs};
use self::mark::Mark;
pub(super) use self::mark::clear_mark;
use super::caller::errno_of;
use super::finder::{Finder, Places};
use super::notification::{Answer, Notification};
use super::plan::Plan;
use super::witness;
use crate::{Command, Watch};

#[derive(Debug)]
pub(super) struct Gate {
    plan: Arc<Plan>,
    places: Arc<Places>,
    /// The `PATH` that the command started with. What it sets later does not change what a name in a rule means.
    path: Vec<PathBuf>,
    /// The policy's root, as seen inside.
    root: PathBuf,
    /// The folders that a relative path in a grant may start from.
    starts: Vec<PathBuf>,
    tool_folders: Vec<PathBuf>,
    launch: Mutex<Launch>,
    last_refused: Mutex<Option<Refused>>,
}

/// How far a tool, which needs no grant, has got in starting.
#[derive(Clone, Copy, Debug)]
enum Launch {
    Ahead,
    /// This process has made the first exec. If that led to `env`, as `#!/usr/bin/env node` does, its next exec
    /// is still the tool.
    Begun(i32),
    Over,
}

#[derive(Debug)]
struct Refused {
    pid: i32,
    exec: Exec,
    refusal: Refusal,
}

/// What the policy says of an exec.
struct Judgement<'a> {
    /// What stands in its way: a command line, and the verdict on it.
    objection: Option<(Vec<String>, Verdict<'a>)>,
    /// Whether the program, once running, may start others with no grant.
    earns_trust: bool,
}

impl Gate {
    pub(super) fn new(plan: Arc<Plan>, places: Arc<Places>, command: &Command) -> Self {
        // In a folder that can be written, any program could be made a part of the tool.
        let is_fixed =
            |folder: &PathBuf| plan.sandbox.policy.beneath(Access::Write, folder) == Coverage::Denied;
        let real = |folder| plan.sandbox.absolute(folder).canonicalize().ok().filter(is_fixed);
        let root = plan.layout.inside(plan.sandbox.policy.root().as_ref());
        let usual_start = command.folder.is_none().then(|| plan.start.clone());
        Self {
            places,
            path: plan.variables.path(),
            starts: usual_start.into_iter().chain([root.clone()]).collect(),
            root,
            tool_folders: command
                .tool_folders
                .iter()
                .filter_map(real)
                .map(|real| plan.layout.inside(&real))
                .collect(),
            launch: Mutex::new(if command.is_tool { Launch::Ahead } else { Launch::Over }),
            last_refused: Mutex::new(None),
            plan,
        }
    }

    /// The most recent refusal: why the command did not start, if it did not.
    pub(super) fn last_refusal(&self) -> Option<Refusal> {
        self.last_refused.lock().take().map(|refused| refused.refusal)
    }

    pub(super) fn serve(self: &Arc<Self>, notification: Notification) {
        let finder = self.finder(&notification);
        let read = Exec::read(&finder)
            .and_then(|exec| Ok((exec, Mark::read(&notification.caller).map_err(|error| errno_of(&error))?)));
        let (exec, mark) = match read {
            Ok(read) => read,
            Err(errno) => {
                if errno == Errno::NOENT && self.plan.watch >= Watch::Reads {
                    witness::observe_look(&self.plan, &finder);
                }
                return notification.answer(Answer::Fail(errno));
            }
        };
        if self.is_the_tool_starting(&finder) {
            return notification.answer(Answer::Proceed);
        }
        let judgement = self.judge(&exec, mark, &finder);
        if judgement.decision() != Decision::Escalate {
            let answer = self.settle(&notification, exec, mark, judgement);
            return notification.answer(answer);
        }
        // If no thread can be had, dropping the notification refuses it.
        let gate = self.clone();
        let _ = thread::Builder::new().name("sandbox:ask".to_owned()).spawn(move || {
            let judgement = gate.judge(&exec, mark, &gate.finder(&notification));
            let answer = gate.settle(&notification, exec, mark, judgement);
            notification.answer(answer);
        });
    }

    fn finder<'a>(&'a self, notification: &'a Notification) -> Finder<'a> {
        Finder { places: &self.places, caller: &notification.caller }
    }

    fn is_the_tool_starting(&self, finder: &Finder<'_>) -> bool {
        let pid = finder.caller.pid;
        let is_env =
            || finder.program_at(Path::new("/proc/self/exe")) == finder.program_at(Path::new("/usr/bin/env"));
        let mut launch = self.launch.lock();
        *launch = match *launch {
            Launch::Ahead => Launch::Begun(pid),
            Launch::Begun(first) if first == pid && is_env() => Launch::Begun(pid),
            Launch::Begun(_) | Launch::Over => Launch::Over,
        };
        matches!(*launch, Launch::Begun(_))
    }

    fn judge(&self, exec: &Exec, mark: Mark, finder: &Finder<'_>) -> Judgement<'_> {
        let as_itself = self.judge_program(exec, mark, finder);
        let script = (!mark.is_trusted()).then(|| exec.script(finder)).flatten();
        let as_script = script.map(|script| self.judge_program(&script, mark, finder));
        // A rule against the shell itself still holds.
        let is_restricted = || !self.plan.sandbox.policy.descendant(&exec.line("sh")).is_allowed();
        as_script
            .filter(|other| other.decision() <= as_itself.decision() && !is_restricted())
            .unwrap_or(as_itself)
    }

    fn judge_program(&self, exec: &Exec, mark: Mark, finder: &Finder<'_>) -> Judgement<'_> {
        let policy = &self.plan.sandbox.policy;
        let mut names = vec![base_name(&exec.absolute), base_name(&exec.real), exec.own_name.clone()];
        names.retain(|name| !name.is_empty());
        names.dedup();
        // What restricts matches widely: by the name that was asked for, the file's own, and the one it is told.
        let restrictions = names.iter().map(|name| exec.line(name)).map(|line| {
            let verdict = policy.descendant(&line);
            (line, verdict)
        });
        let restriction = restrictions.rev().max_by_key(|(_, verdict)| verdict.decision());

        let is_part_of_tool = self.tool_folders.iter().any(|folder| exec.real.starts_with(folder));
        let grant = if mark.is_trusted() || is_part_of_tool { None } else { self.best_grant(exec, finder) };
        let earns_trust = grant.is_some();
        let objection = grant.into_iter().chain(restriction).max_by_key(|(_, verdict)| verdict.decision());
        Judgement { objection: objection.filter(|(_, verdict)| !verdict.is_allowed()), earns_trust }
    }

    /// The most permissive verdict among the ways to write the program; `None` if it is a shell or a wrapper,
    /// which needs no grant.
    fn best_grant(&self, exec: &Exec, finder: &Finder<'_>) -> Option<(Vec<String>, Verdict<'_>)> {
        let mut best: Option<(Vec<String>, Verdict<'_>)> = None;
        for spelling in self.spellings(exec, finder) {
            let line = exec.line(&spelling);
            let verdict = self.plan.sandbox.policy.start(&line)?;
            if verdict.is_allowed() {
                return Some((line, verdict));
            }
            best = best.filter(|(_, kept)| kept.decision() < verdict.decision()).or(Some((line, verdict)));
        }
        best
    }

    /// The ways in which a grant may name the program: the cheapest to find first, and the plainest last. A bare
    /// name means the program that `PATH` finds.
    fn spellings(&self, exec: &Exec, finder: &Finder<'_>) -> impl Iterator<Item = String> {
        let on_path = |name: String| {
            let found = self.path.iter().find_map(|folder| finder.program_at(&folder.join(&name)).ok());
            found.is_some_and(|found| found == exec.real).then_some(name)
        };
        let name = base_name(&exec.absolute);
        // A program with many names, such as BusyBox, is whichever it is told that it is.
        let assumed = (exec.own_name != name).then(|| exec.own_name.clone()).and_then(on_path);
        let is_itself = assumed.is_none();

        let from_root = || exec.absolute.strip_prefix(&self.root).ok().map(|rest| Path::new(".").join(rest));
        // `.venv/bin/python` needs no `./`, but a bare name would mean the program on `PATH`.
        let undotted = || {
            exec.absolute
                .strip_prefix(&self.root)
                .ok()
                .filter(|rest| rest.components().count() > 1)
                .map(Path::to_owned)
        };
        // Elsewhere, `./build` could be a file that the command has written.
        let is_at_start = move || {
            finder.caller.descriptor_path(exec.folder).is_ok_and(|folder| self.starts.contains(&folder))
        };
        let as_written = move || {
            Some(exec.written.clone()).filter(|path| {
                path.is_relative() && path.components().count() > 1 && !climbs(path) && is_at_start()
            })
        };
        let paths = [exec.absolute.clone()]
            .into_iter()
            .chain(once_with(as_written).chain(once_with(undotted)).chain(once_with(from_root)).flatten());
        let own = paths
            .map(|path| path.to_string_lossy().into_owned())
            .chain(once_with(move || on_path(name)).flatten());
        assumed.into_iter().chain(own.take_while(move |_| is_itself))
    }

    /// Blocks while a person is asked.
    fn settle(
        &self,
        notification: &Notification,
        exec: Exec,
        mark: Mark,
        judgement: Judgement<'_>,
    ) -> Answer {
        if let Some((line, verdict)) = judgement.objection {
            // A shell that is refused tries the same name in the next folder of its `PATH`.
            let is_retry = |last: &Refused| {
                last.pid == notification.caller.pid
                    && last.exec.absolute.file_name() == exec.absolute.file_name()
                    && last.exec.arguments == exec.arguments
            };
            if self.last_refused.lock().as_ref().is_some_and(is_retry) {
                return Answer::Fail(Errno::ACCESS);
            }
            if let Err(refusal) = self.plan.sandbox.referee.settle(&Request::Argv(line), &verdict) {
                *self.last_refused.lock() =
                    Some(Refused { pid: notification.caller.pid, exec, refusal: *refusal });
                return Answer::Fail(Errno::ACCESS);
            }
            // Another thread has had all the time that the person took to change what was approved.
            if Exec::read(&self.finder(notification)) != Ok(exec) {
                return Answer::Fail(Errno::ACCESS);
            }
        }
        let is_marked = mark.is_trusted()
            || (notification.check_live().is_ok() && mark.set(judgement.earns_trust).is_ok());
        if is_marked { Answer::Proceed } else { Answer::Fail(Errno::ACCESS) }
    }
}

impl Judgement<'_> {
    fn decision(&self) -> Decision {
        self.objection.as_ref().map_or(Decision::Allow, |(_, verdict)| verdict.decision())
    }
}

/// A process's first verdict on a command reads the policy's table of programs. This has that done while the init is
/// mounting, and not while the first exec waits.
pub(super) fn warm_up(policy: &Policy) {
    if policy.restricts_commands() {
        let _ = policy.start(&["true"]);
    }
}
