//! From a keeper that is making its namespaces to a command that runs.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::thread::{self, JoinHandle};
use std::{fs, process};

use rustix::process::Pid;

use super::layout::Survey;
use super::plan::{Ground, Plan};
use super::processors::Processors;
use super::script::Script;
use super::{keeper, setup, supervisor};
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

/// A thread that begins a sandbox which needs nothing outside its namespaces.
#[derive(Debug)]
pub(crate) struct Preparation(Option<JoinHandle<Option<Begun>>>);

impl Preparation {
    pub(crate) fn begin() -> Self {
        let processors = Processors::of_this_thread();
        let prepare = move || {
            processors.inspect(|processors| processors.send_elsewhere(None));

            let (script, ending) = start_keeper(None).ok()?;
            Some(Begun { script, ending, processors, survey: Survey::take() })
        };
        let thread = thread::Builder::new().name("sandbox:prepare".to_owned()).spawn(prepare);
        // It may be queued behind this thread, and can move only once it runs.
        thread::yield_now();
        Self(thread.ok())
    }

    /// Gives `None` if what was begun does not suit `ground`.
    pub(super) fn adopt(self, ground: &Ground) -> Option<Begun> {
        let mut begun = self.0.filter(|_| !ground.needs_cleanup())?.join().ok()??;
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
}

impl Begun {
    pub(super) fn new(ground: &Ground) -> Result<Self, Error> {
        let (script, ending) = start_keeper(Some(ground))?;
        let keeper = Some(Pid::from_child(&ending.keeper));
        let processors = Processors::of_this_thread().inspect(|processors| {
            processors.send_elsewhere(keeper);
            processors.release(keeper);
        });
        Ok(Self { script, ending, processors, survey: Survey::take() })
    }

    /// Returns once the command's program is running.
    pub(super) fn start(
        self,
        plan: Plan,
        command: &Command,
        descriptors: &BTreeMap<u8, OwnedFd>,
    ) -> Result<Handle, Failure> {
        let Self { mut script, ending, processors, .. } = self;
        for folder in &plan.layout.to_create {
            fs::create_dir_all(folder).map_err(Error::during(format!("create {}", folder.display())))?;
        }
        setup::finish(&mut script, &plan, command, descriptors);
        processors.inspect(|processors| processors.release_init(&mut script));
        let (handle, passed) = (ending.handle.clone(), Vec::from_iter(descriptors.values().map(AsFd::as_fd)));
        handle
            .remote()
            .send_script(&script.file(), &passed)
            .map_err(Error::during("send the init its script"))?;
        match supervisor::start(plan, command, script.into_labels(), ending) {
            Ok(()) => Ok(handle),
            Err(failure) => {
                handle.wait();
                Err(failure)
            }
        }
    }
}

fn start_keeper(ground: Option<&Ground>) -> Result<(Script, Ending), Error> {
    let script = setup::begin(ground);
    let (keeper, remote) =
        keeper::start(&script.file()).map_err(Error::during("start the sandbox's init"))?;
    let needs_cleanup = ground.is_some_and(Ground::needs_cleanup);
    Ok((script, Ending { handle: Handle::new(remote), keeper, exit: Exit::KILLED, needs_cleanup }))
}

/// However it is dropped, by a panic in the host's listener included, the sandbox ends and its waiters wake.
pub(super) struct Ending {
    pub(super) handle: Handle,
    pub(super) exit: Exit,
    pub(super) keeper: process::Child,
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
