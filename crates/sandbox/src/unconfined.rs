//! Systems on which nothing can be confined. Every start has the `platform` gap; a host that accepts it gets a
//! plain child process, with the policy's environment, time limit and verdict on the command itself.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, process, thread};

use bailiwick_policy::Request;

use crate::child::Pipes;
use crate::environment::Variables;
use crate::{Child, Command, Error, Exit, Gap, GapKind, Handle, Mechanism, Sandbox, Stdio, Support};

const NEEDS: &str = "confinement needs Linux on x86-64 or AArch64";

/// Asks the watching thread to kill the process, which is the only signal that every system has.
#[derive(Debug)]
pub(crate) struct Remote(mpsc::Sender<()>);

impl Remote {
    pub(crate) fn kill(&self) {
        let _ = self.0.send(());
    }

    pub(crate) fn signal(&self, _signal: i32) {
        self.kill();
    }
}

/// There is nothing to make ahead.
#[derive(Debug)]
pub(crate) struct Preparation;

impl Preparation {
    pub(crate) fn begin() -> Self {
        Self
    }
}

pub(crate) fn probe() -> Support {
    Support { missing: Mechanism::ALL.iter().map(|&mechanism| (mechanism, NEEDS.to_owned())).collect() }
}

pub(crate) fn has_namespaces(_: &Sandbox) -> bool {
    false
}

pub(crate) fn gaps(_: &Sandbox) -> Result<Vec<Gap>, Error> {
    Ok(vec![Gap::new(GapKind::Platform, format!("nothing would be confined: {NEEDS}"), "run in a Linux VM")])
}

pub(crate) fn spawn(sandbox: &Sandbox, mut command: Command) -> Result<Child, Error> {
    sandbox.require_accepted(&gaps(sandbox)?)?;
    if command.descriptors.len() > 3 {
        return Err(Error::Invalid(format!("cannot pass extra descriptors: {NEEDS}")));
    }
    let words = [&command.program].into_iter().chain(&command.arguments);
    let argv: Vec<_> = words.map(|word| word.to_string_lossy().into_owned()).collect();
    if !command.is_tool {
        sandbox
            .referee
            .settle(&Request::Argv(argv.clone()), &sandbox.policy.argv(&argv))
            .map_err(Error::Refused)?;
    }

    let mut pipes = Pipes::default();
    let mut process = start(sandbox, &mut command, &mut pipes)
        .map_err(|source| Error::Program { program: command.program.display().to_string(), source })?;
    let (remote, orders) = mpsc::channel();
    let handle = Handle::new(Remote(remote));
    let (watched, wall) = (handle.clone(), sandbox.policy.limits().wall);
    thread::Builder::new()
        .spawn(move || watched.finish(watch(&mut process, &orders, wall)))
        .map_err(Error::during("start a thread"))?;
    Ok(Child::new(handle, pipes))
}

fn start(sandbox: &Sandbox, command: &mut Command, pipes: &mut Pipes) -> io::Result<process::Child> {
    let mut process = process::Command::new(&command.program);
    process.args(&command.arguments).env_clear().envs(Variables::of(sandbox, command).0);
    process.current_dir(sandbox.absolute(command.folder.as_ref().unwrap_or(&sandbox.start)));
    for (number, stdio) in std::mem::take(&mut command.descriptors) {
        let stream = match stdio {
            Stdio::Inherit => process::Stdio::inherit(),
            Stdio::Null => process::Stdio::null(),
            Stdio::Piped => pipes.open(number)?,
            #[cfg(unix)]
            Stdio::Fd(descriptor) => descriptor.into(),
        };
        match number {
            0 => process.stdin(stream),
            1 => process.stdout(stream),
            _ => process.stderr(stream),
        };
    }
    process.spawn()
}

fn watch(process: &mut process::Child, orders: &mpsc::Receiver<()>, wall: Option<Duration>) -> Exit {
    let started = Instant::now();
    let exit = loop {
        if let Ok(Some(status)) = process.try_wait() {
            return status.code().map_or(Exit::KILLED, Exit::Code);
        }
        if wall.is_some_and(|wall| started.elapsed() >= wall) {
            break Exit::TimedOut;
        }
        if orders.recv_timeout(Duration::from_millis(5)) != Err(RecvTimeoutError::Timeout) {
            break Exit::KILLED;
        }
    };
    let _ = process.kill().and_then(|()| process.wait());
    exit
}
