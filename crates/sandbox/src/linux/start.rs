//! From a keeper that is making its namespaces to a command that runs.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, mpsc};
use std::{fs, io, process, thread};

use parking_lot::Mutex;
use rustix::process::Pid;

use super::layout::Survey;
use super::plan::{Ground, Plan};
use super::processors::Processors;
use super::script::{Label, Script};
use super::supervisor::{Stop, Supervisor};
use super::{gate, keeper, program, setup};
use crate::{Command, Error, Exit, Handle, Mechanism};

/// Why the command did not start.
#[derive(Debug)]
pub(super) enum Failure {
    /// The machine turned out to lack a mechanism. Another plan may do without.
    Lacks(Mechanism, Error),
    Fatal(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

/// The sandbox's thread, while it begins one that needs nothing outside its namespaces.
#[derive(Debug)]
pub(crate) struct Preparation(Mutex<mpsc::Receiver<Begun>>);

impl Preparation {
    pub(crate) fn begin() -> Self {
        let (processors, (hand_back, begun)) = (Processors::of_this_thread(), mpsc::sync_channel(1));
        let (thread, work) = mpsc::sync_channel(1);
        let begin = move || {
            if let Ok((script, ending)) = start_keeper(None) {
                let _ = hand_back.send(Begun { script, ending, processors, survey: Survey::take(), thread });
            }
        };
        let _ = start_thread(processors, begin, work);
        Self(Mutex::new(begun))
    }

    /// Gives `None` if what was begun does not suit `ground`.
    pub(super) fn adopt(self, ground: &Ground) -> Option<Begun> {
        let mut begun = (!ground.needs_cleanup()).then(|| self.0.into_inner())?.recv().ok()?;
        ground.limits.write(&mut begun.script);
        Some(begun)
    }
}

/// A sandbox whose init is making its namespaces. Dropping it ends that, and leaves nothing.
pub(super) struct Begun {
    script: Script,
    ending: Ending,
    processors: Option<Processors>,
    pub(super) survey: Survey,
    thread: Thread,
}

/// Sets the sandbox's thread to work. Dropping it ends that thread.
type Thread = mpsc::SyncSender<Supervisor>;

impl Begun {
    pub(super) fn new(ground: &Ground) -> Result<Self, Error> {
        let (script, ending) = start_keeper(Some(ground))?;
        let processors = Processors::of_this_thread();
        processors.inspect(|processors| processors.send_elsewhere(Some(Pid::from_child(&ending.keeper))));
        let (thread, work) = mpsc::sync_channel(1);
        start_thread(processors, || (), work)?;
        Ok(Self { script, ending, processors, survey: Survey::take(), thread })
    }

    /// Returns once the command's program is running.
    pub(super) fn start(
        self,
        plan: Plan,
        command: &Command,
        descriptors: &BTreeMap<u8, OwnedFd>,
    ) -> Result<Handle, Failure> {
        let Self { mut script, ending, processors, thread, .. } = self;
        for folder in &plan.layout.to_create {
            fs::create_dir_all(folder).map_err(Error::during(format!("create {}", folder.display())))?;
        }
        super::kept::tidy(&plan)?;
        let (handle, plan, (report, outcome)) =
            (ending.handle.clone(), Arc::new(plan), mpsc::sync_channel(1));
        let supervisor = Supervisor::new(plan.clone(), command, ending, report);
        // If the thread is gone, so is `report`.
        let _ = thread.send(supervisor);

        setup::finish(&mut script, &plan, command, descriptors, processors);
        let passed = Vec::from_iter(descriptors.values().map(AsFd::as_fd));
        let sent =
            handle.remote().send_whole(&script.file(), &passed).inspect_err(|_| handle.remote().hang_up());
        gate::warm_up(&plan.sandbox.policy);
        let failure = match outcome.recv() {
            Ok(Ok(())) => return Ok(handle),
            Ok(Err(stop)) => explain(stop, &script.into_labels(), &plan, command),
            Err(_) => Error::during("set the sandbox up")(
                sent.err().unwrap_or_else(|| io::Error::other("its init was killed")),
            )
            .into(),
        };
        handle.wait();
        Err(failure)
    }
}

fn explain(stop: Stop, labels: &[Label], plan: &Plan, command: &Command) -> Failure {
    let (label, source, refusal) = match stop {
        Stop::Step { label, source, refusal } => (labels.get(label as usize), source, refusal),
        Stop::Other(failure) => return failure,
    };
    match (label, refusal) {
        (Some(Label::Doing(step)), _) => Error::during(step)(source).into(),
        (Some(Label::Trying(mechanism, step)), _) => Failure::Lacks(*mechanism, Error::during(step)(source)),
        (Some(Label::Exec), Some(refusal)) => Error::Refused(refusal).into(),
        (Some(Label::Exec), None) => {
            let source = program::explain(plan, &command.program, source);
            Error::Program { program: command.program.display().to_string(), source }.into()
        }
        (None, _) => Error::during("start the command's process")(source).into(),
    }
}

fn start_keeper(ground: Option<&Ground>) -> Result<(Script, Ending), Error> {
    let script = setup::begin(ground);
    let (keeper, remote) =
        keeper::start(&script.file()).map_err(Error::during("start the sandbox's init"))?;
    let needs_cleanup = ground.is_some_and(Ground::needs_cleanup);
    Ok((script, Ending { handle: Handle::new(remote), keeper, exit: Exit::KILLED, needs_cleanup }))
}

/// It works on the init's processors, where the two wake each other fastest.
fn start_thread(
    processors: Option<Processors>,
    first: impl FnOnce() + Send + 'static,
    work: mpsc::Receiver<Supervisor>,
) -> Result<(), Error> {
    let run = move || {
        processors.inspect(|processors| processors.send_elsewhere(None));
        first();
        let _ = work.recv().map(|supervisor| supervisor.run(processors));
    };
    thread::Builder::new().name("sandbox".to_owned()).spawn(run).map_err(Error::during("start a thread"))?;
    // It may be queued behind this thread, and can move only once it runs.
    thread::yield_now();
    Ok(())
}

/// However it is dropped, by a panic in the host's listener included, the sandbox ends and its waiters wake.
pub(super) struct Ending {
    pub(super) handle: Handle,
    pub(super) exit: Exit,
    keeper: process::Child,
    needs_cleanup: bool,
}

impl Drop for Ending {
    fn drop(&mut self) {
        self.handle.remote().hang_up();
        // Otherwise all inside is known to be dead, and only the kernel's dismantling of the namespaces is left.
        if self.needs_cleanup || self.exit == Exit::KILLED {
            let _ = self.keeper.wait();
        }
        self.handle.finish(self.exit);
        let _ = self.keeper.wait();
    }
}
