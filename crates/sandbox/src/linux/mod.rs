//! Confinement on Linux. A start goes through these stages:
//!
//! 1. `plan` works out what to enforce and with what: the `layout` of the files, the `limits`, and the gaps.
//! 2. `setup` writes that as a `script` of system calls.
//! 3. `start` has a `keeper`, the embedded init program, run the script. It is making the namespaces while the
//!    layout is still being worked out.
//! 4. `supervisor`, a thread of the host, serves the views, the exec `gate`, the `gateway` and the `witness` until
//!    the end.

mod caller;
mod finder;
mod gate;
mod gateway;
mod keeper;
mod kept;
mod layout;
mod limits;
mod metadata;
mod notification;
mod plan;
mod processors;
mod program;
#[path = "../../init/protocol.rs"]
mod protocol;
mod script;
mod setup;
mod start;
mod supervisor;
#[expect(unsafe_code, reason = "the one module that calls libc")]
mod sys;
mod witness;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use self::keeper::Remote;
use self::layout::Survey;
use self::plan::{Ground, Means, Plan};
use self::script::{Label, Script};
pub(crate) use self::start::Preparation;
use self::start::{Begun, Failure};
use crate::child::Pipes;
use crate::{Child, Command, Error, Gap, Mechanism, Sandbox, Stdio, Support};

/// Trying a mechanism costs as much as using it, so a start assumes that all are there. When the set-up shows
/// that one is not, which is before the command runs, it plans again without.
pub(crate) fn spawn(sandbox: &Sandbox, mut command: Command) -> Result<Child, Error> {
    let mut pipes = Pipes::default();
    let descriptors = open_descriptors(&mut command, &mut pipes)?;
    let terminal = descriptors.get(&0).filter(|_| command.owns_terminal).and_then(terminal_name);
    let mut means = Means::assumed(sandbox);
    loop {
        let ground = Ground::new(sandbox, means)?;
        let prepared = command.head_start.take().and_then(|head_start| head_start.0.adopt(&ground));
        let begun = prepared.map_or_else(|| Begun::new(&ground), Ok)?;
        let plan = Plan::new(sandbox, &command, terminal.clone(), ground, &begun.survey)?;
        if let Err(gaps) = sandbox.require_accepted(&plan.gaps) {
            // The list must be whole, and would be longer without namespaces.
            if means.namespaces && try_namespaces().is_err() {
                means.lose(Mechanism::Namespaces);
                continue;
            }
            return Err(gaps);
        }
        match begun.start(plan, &command, &descriptors) {
            Ok(handle) => return Ok(Child::new(handle, pipes)),
            Err(Failure::Lacks(mechanism, error)) => {
                tracing::debug!(%mechanism, %error, "planning again without a mechanism");
                if !means.lose(mechanism) {
                    return Err(error);
                }
            }
            Err(Failure::Fatal(error)) => return Err(error),
        }
    }
}

pub(crate) fn gaps(sandbox: &Sandbox) -> Result<Vec<Gap>, Error> {
    let mut means = Means::assumed(sandbox);
    if !has_namespaces(sandbox) {
        means.lose(Mechanism::Namespaces);
    } else if means.fuse && try_view().is_err() {
        means.lose(Mechanism::Fuse);
    }
    Ok(Plan::new(sandbox, &Command::new("true"), None, Ground::new(sandbox, means)?, &Survey::take())?.gaps)
}

pub(crate) fn has_namespaces(sandbox: &Sandbox) -> bool {
    // Each translation of a path asks, and a trial takes milliseconds. A failure may be a passing one.
    static HAVE_WORKED: AtomicBool = AtomicBool::new(false);
    let works = || {
        HAVE_WORKED.load(Relaxed) || try_namespaces().inspect(|()| HAVE_WORKED.store(true, Relaxed)).is_ok()
    };
    !sandbox.unused.contains(&Mechanism::Namespaces) && works()
}

pub(crate) fn probe() -> Support {
    let namespaces = try_namespaces().map_err(|error| error.to_string());
    let fuse = match (open_fuse(), &namespaces) {
        (Err(error), _) => Err(format!("cannot open /dev/fuse: {error}")),
        (Ok(_), Err(_)) => Err("a view cannot be mounted without namespaces".to_owned()),
        (Ok(_), Ok(())) => try_view().map_err(|error| error.to_string()),
    };
    let tried = [
        (Mechanism::Namespaces, namespaces),
        (Mechanism::Fuse, fuse),
        (Mechanism::Landlock, sys::landlock_version().map(drop).map_err(|error| error.to_string())),
        (Mechanism::Cgroups, limits::try_cgroups()),
    ];
    Support {
        missing: tried.into_iter().filter_map(|(which, result)| Some((which, result.err()?))).collect(),
    }
}

fn open_fuse() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/fuse")
}

/// Makes the namespaces and mounts `/proc` in them. Ubuntu allows the first and forbids the second.
fn try_namespaces() -> Result<(), Error> {
    run_trial(setup::trial(false))
}

fn try_view() -> Result<(), Error> {
    run_trial(setup::trial(true))
}

fn run_trial(script: Script) -> Result<(), Error> {
    let (file, labels) = (script.file(), script.into_labels());
    let (mut keeper, remote) = keeper::start(&file).map_err(Error::during("start the sandbox's init"))?;
    // If this fails, the init has ended, and says why.
    let _ = remote.send_whole(&file, &[]);
    let mut messages = std::iter::from_fn(|| remote.receive());
    let failure = match messages.find(|([kind, ..], _)| *kind != protocol::DESCRIPTOR) {
        Some(([protocol::NO_NAMESPACES, _, errno], _)) => Some(("make a user namespace", errno)),
        Some(([protocol::FAILED, label, errno], _)) => match labels.get(label as usize) {
            Some(Label::Trying(_, step)) => Some((step.as_str(), errno)),
            _ => None,
        },
        _ => None,
    };
    remote.hang_up();
    let _ = keeper.wait();
    failure.map_or(Ok(()), |(step, errno)| Err(Error::during(step)(os_error(errno))))
}

fn terminal_name(terminal: &OwnedFd) -> Option<PathBuf> {
    Some(OsString::from_vec(rustix::termios::ttyname(terminal, Vec::new()).ok()?.into_bytes()).into())
}

fn os_error(errno: u32) -> io::Error {
    io::Error::from_raw_os_error(errno.cast_signed())
}

/// The descriptors that the command starts with, by number.
fn open_descriptors(command: &mut Command, pipes: &mut Pipes) -> Result<BTreeMap<u8, OwnedFd>, Error> {
    let null = || File::options().read(true).write(true).open("/dev/null").map(OwnedFd::from);
    let open = |(number, stdio)| {
        if number > Command::LAST_DESCRIPTOR {
            let last = Command::LAST_DESCRIPTOR;
            return Err(Error::Invalid(format!("cannot pass descriptor {number}: the highest is {last}")));
        }
        let descriptor = match (stdio, number) {
            (Stdio::Fd(descriptor), _) => Ok(descriptor),
            (Stdio::Null, _) => null(),
            (Stdio::Piped, _) => pipes.open(number),
            (Stdio::Inherit, 0) => io::stdin().as_fd().try_clone_to_owned(),
            (Stdio::Inherit, 1) => io::stdout().as_fd().try_clone_to_owned(),
            (Stdio::Inherit, _) => io::stderr().as_fd().try_clone_to_owned(),
        };
        Ok((number, descriptor.map_err(Error::during(format!("open descriptor {number}")))?))
    };
    std::mem::take(&mut command.descriptors).into_iter().map(open).collect()
}
