//! A running sandbox, and how it ended.

use std::fmt;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::platform::Remote;

const SIGKILL: i32 = 9;

/// How a confined command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It exited with this code.
    Code(i32),
    /// This signal killed it.
    Signal(i32),
    /// It ran past `limits.wall`.
    TimedOut,
    /// It failed after the kernel killed it, or something that it started, for passing `limits.memory`.
    OutOfMemory,
}

impl Exit {
    pub(crate) const KILLED: Self = Self::Signal(SIGKILL);

    /// Whether the code was 0.
    pub fn success(self) -> bool {
        self == Self::Code(0)
    }

    /// The status that a shell would give: the code, 128 plus the signal, or 124 as `timeout` does.
    pub fn status(self) -> u8 {
        let status = match self {
            Self::Code(code) => code,
            Self::Signal(signal) => signal.saturating_add(128),
            Self::TimedOut => 124,
            Self::OutOfMemory => 128 + SIGKILL,
        };
        u8::try_from(status).unwrap_or(u8::MAX)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(formatter, "exited with code {code}"),
            Self::Signal(signal) => write!(formatter, "was killed by signal {signal}"),
            Self::TimedOut => formatter.write_str("ran past the policy's time limit (limits.wall)"),
            Self::OutOfMemory => formatter.write_str("ran past the policy's memory limit (limits.memory)"),
        }
    }
}

/// What a command wrote to its piped streams, and how it ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    /// How it ended.
    pub exit: Exit,
    /// Its standard output, if that was piped.
    pub stdout: Vec<u8>,
    /// Its standard error, if that was piped.
    pub stderr: Vec<u8>,
}

/// Waits for and signals a sandbox from any thread. Unlike its [`Child`], dropping it does nothing.
#[derive(Clone, Debug)]
pub struct Handle(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    remote: Remote,
    exit: Mutex<Option<Exit>>,
    ended: Condvar,
}

impl Handle {
    pub(crate) fn new(remote: Remote) -> Self {
        Self(Arc::new(Shared { remote, exit: Mutex::new(None), ended: Condvar::new() }))
    }

    pub(crate) fn remote(&self) -> &Remote {
        &self.0.remote
    }

    /// Records the end, unless one is recorded already.
    pub(crate) fn finish(&self, exit: Exit) {
        self.0.exit.lock().get_or_insert(exit);
        self.0.ended.notify_all();
    }

    /// Waits until the command has ended and all that it started is dead.
    pub fn wait(&self) -> Exit {
        let mut exit = self.0.exit.lock();
        self.0.ended.wait_while(&mut exit, |exit| exit.is_none());
        exit.unwrap_or(Exit::KILLED)
    }

    /// As [`wait`](Self::wait), but gives `None` if the command is still running after `timeout`.
    pub fn wait_timeout(&self, timeout: Duration) -> Option<Exit> {
        let mut exit = self.0.exit.lock();
        self.0.ended.wait_while_for(&mut exit, |exit| exit.is_none(), timeout);
        *exit
    }

    /// Kills everything inside, without waiting. Does nothing after the end.
    pub fn kill(&self) {
        self.remote().kill();
    }

    /// Sends a signal to the command's process group. Does nothing after the end.
    pub fn signal(&self, signal: i32) {
        self.remote().signal(signal);
    }
}

/// A running sandbox. Dropping it kills everything inside.
#[derive(Debug)]
pub struct Child {
    /// The command's standard input, if it is piped.
    pub stdin: Option<PipeWriter>,
    /// Its standard output, if it is piped.
    pub stdout: Option<PipeReader>,
    /// Its standard error, if it is piped.
    pub stderr: Option<PipeReader>,
    handle: Owner,
}

/// Holds the `Drop`, so that the pipes can be moved out of a `Child`.
#[derive(Debug)]
struct Owner(Handle);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.kill();
    }
}

/// The host's ends of a command's piped streams.
#[derive(Debug, Default)]
pub(crate) struct Pipes {
    pub(crate) stdin: Option<PipeWriter>,
    pub(crate) stdout: Option<PipeReader>,
    pub(crate) stderr: Option<PipeReader>,
}

impl Pipes {
    /// Makes the pipe for a standard stream, keeps the host's end and gives the command's.
    pub(crate) fn open<End: From<PipeReader> + From<PipeWriter>>(&mut self, stream: u8) -> io::Result<End> {
        let (reader, writer) = io::pipe()?;
        if stream == 0 {
            self.stdin = Some(writer);
            return Ok(reader.into());
        }
        *(if stream == 1 { &mut self.stdout } else { &mut self.stderr }) = Some(reader);
        Ok(writer.into())
    }
}

impl Child {
    pub(crate) fn new(handle: Handle, Pipes { stdin, stdout, stderr }: Pipes) -> Self {
        Self { stdin, stdout, stderr, handle: Owner(handle) }
    }

    /// A handle for other threads.
    pub fn handle(&self) -> Handle {
        self.handle.0.clone()
    }

    /// See [`Handle::wait`].
    pub fn wait(&self) -> Exit {
        self.handle.0.wait()
    }

    /// See [`Handle::wait_timeout`].
    pub fn wait_timeout(&self, timeout: Duration) -> Option<Exit> {
        self.handle.0.wait_timeout(timeout)
    }

    /// See [`Handle::kill`].
    pub fn kill(&self) {
        self.handle.0.kill();
    }

    /// See [`Handle::signal`].
    pub fn signal(&self, signal: i32) {
        self.handle.0.signal(signal);
    }

    /// Closes a piped standard input, reads the piped outputs to their end, and waits.
    pub fn output(self) -> io::Result<Output> {
        let Self { stdin, stdout, stderr, handle } = self;
        drop(stdin);
        let errors = stderr.map(|pipe| thread::Builder::new().spawn(|| read_all(pipe))).transpose()?;
        let stdout = stdout.map(read_all).transpose()?.unwrap_or_default();
        let stderr = errors.and_then(|reader| reader.join().ok()).transpose()?.unwrap_or_default();
        Ok(Output { exit: handle.0.wait(), stdout, stderr })
    }
}

fn read_all(mut pipe: PipeReader) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.read_to_end(&mut bytes)?;
    Ok(bytes)
}
