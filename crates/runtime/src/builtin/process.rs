//! Running a system program in the sandbox, for one call.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use bailiwick_capsule::{BoxError, Context};
use bailiwick_policy::{Decision, Refusal, RefusalCause, Request};
use bailiwick_sandbox::{Child, Command, Exit, Sandbox, Stdio};
use camino::Utf8PathBuf;

/// How often a running program's call is checked for cancellation.
const PULSE: Duration = Duration::from_millis(20);
const SHIELD: Duration = Duration::from_secs(30);
const LONGEST_COMPLAINT: u64 = 2048;

/// Where a call does its work.
pub(super) struct Place<'a> {
    /// Held to the call's policy.
    pub(super) sandbox: &'a Sandbox,
    pub(super) call: &'a Context,
    /// If set, cancelling the call stops no program before this.
    shielded_until: Option<Instant>,
}

/// What a program gave.
pub(super) struct Ran<T> {
    pub(super) read: T,
    /// What it said on standard error, if it ran to its end and failed.
    pub(super) complaint: Option<String>,
}

impl<T> Ran<T> {
    pub(super) fn or_complaint(self) -> Result<T, BoxError> {
        self.complaint.map_or(Ok(self.read), |complaint| Err(complaint.into()))
    }

    pub(super) fn misses_a_file(&self) -> bool {
        self.complaint.as_ref().is_some_and(|complaint| complaint.contains("No such file"))
    }
}

impl<'a> Place<'a> {
    pub(super) fn new(sandbox: &'a Sandbox, call: &'a Context) -> Self {
        Self { sandbox, call, shielded_until: None }
    }

    /// For work that must not be left half done.
    pub(super) fn to_the_end(&self) -> Self {
        Self { shielded_until: Some(Instant::now() + SHIELD), ..*self }
    }

    fn check(&self) -> Result<(), BoxError> {
        if self.shielded_until.is_some_and(|end| Instant::now() < end) { Ok(()) } else { self.call.check() }
    }

    /// Runs a system program for its effect.
    pub(super) fn command(&self, program: &str, arguments: &[&str]) -> Result<(), BoxError> {
        self.run(program, arguments, &[], |_| Ok(()))?.or_complaint()
    }

    /// Runs a system program, which needs no grant. It is stopped once `read` has had enough of its output.
    pub(super) fn run<T>(
        &self,
        program: &str,
        arguments: &[&str],
        input: &[u8],
        read: impl FnOnce(&mut dyn BufRead) -> io::Result<T>,
    ) -> Result<Ran<T>, BoxError> {
        let path = system_program(program).ok_or_else(|| format!("this machine has no `{program}`"))?;
        let command = Command::new(&path).args(arguments).as_tool().env("LC_ALL", "C.UTF-8");
        let mut child =
            self.sandbox.spawn(command.stdin(Stdio::Piped).stdout(Stdio::Piped).stderr(Stdio::Piped))?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((mut stdin, stdout), mut stderr) = pipes.ok_or("the program has no pipes")?;
        std::thread::scope(|scope| {
            let watcher = spawn(scope, || self.watch(&child, None))?;
            // A program that fails does not read it all, and says why.
            spawn(scope, move || drop(stdin.write_all(input)))?;
            let complaint = spawn(scope, move || {
                let mut start = Vec::new();
                let _ = stderr.by_ref().take(LONGEST_COMPLAINT).read_to_end(&mut start);
                let _ = io::copy(&mut stderr, &mut io::sink());
                String::from_utf8_lossy(&start).replace(&format!("{path}: "), "").trim().to_owned()
            })?;
            let mut stdout = BufReader::with_capacity(64 << 10, stdout);
            let read = read(&mut stdout);
            let is_stopped = read.is_err() || !stdout.fill_buf().is_ok_and(<[u8]>::is_empty);
            if is_stopped {
                child.kill();
            }
            let has_failed = !is_stopped && !watcher.join().is_ok_and(|exit| exit.is_some_and(Exit::success));
            self.check()?;
            Ok(Ran { read: read?, complaint: complaint.join().ok().filter(|_| has_failed) })
        })
    }

    /// Waits for the end. `None` if it was killed first, at the deadline or because the call was cancelled.
    pub(super) fn watch(&self, child: &Child, deadline: Option<Instant>) -> Option<Exit> {
        while self.check().is_ok() && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            if let Some(exit) = child.wait_timeout(PULSE) {
                return Some(exit);
            }
        }
        child.kill();
        None
    }

    /// Fails, and reports the refusal, if the policy denies this use of a path.
    pub(super) fn unless_denied(
        &self,
        request: fn(Utf8PathBuf) -> Request,
        path: &str,
    ) -> Result<(), BoxError> {
        let path = Utf8PathBuf::try_from(self.sandbox.outside(path))?;
        let request = request(path.clone());
        let ruling = self.sandbox.policy().on_disk().decide(&request).to_ruling();
        if ruling.verdict != Decision::Deny {
            return Ok(());
        }
        self.sandbox.report(&Refusal { request, ruling, cause: RefusalCause::Denied });
        // The capsule adds what was refused to a message that has the file's name in it.
        Err(format!("`{}` is out of reach", path.file_name().unwrap_or("/")).into())
    }

    /// What reading gave. What the policy hides looks missing inside, and the model is told which it was.
    pub(super) fn explained<T>(&self, path: &str, ran: Ran<T>) -> Result<T, BoxError> {
        if ran.misses_a_file() {
            self.unless_denied(Request::Read, path)?;
        }
        ran.or_complaint()
    }
}

pub(super) fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope std::thread::Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> io::Result<std::thread::ScopedJoinHandle<'scope, T>> {
    std::thread::Builder::new().name("built-in tool".to_owned()).spawn_scoped(scope, work)
}

/// Never one on `PATH`, where an agent may be able to put a program of its own.
pub(super) fn system_program(name: &str) -> Option<String> {
    ["/usr/bin", "/bin"]
        .into_iter()
        .map(|folder| format!("{folder}/{name}"))
        .find(|path| Path::new(path).exists())
}

/// A path as an argument that no program takes for an option or an operator.
pub(super) fn operand(path: &str) -> String {
    let is_plain = path.starts_with(|letter: char| letter.is_alphanumeric() || "/._".contains(letter));
    if is_plain { path.to_owned() } else { format!("./{path}") }
}

/// The next record without its `end`, cut to `most` bytes; and whether it was cut.
pub(super) fn next_record(
    reader: &mut dyn BufRead,
    end: u8,
    most: usize,
) -> io::Result<Option<(Vec<u8>, bool)>> {
    let mut record = Vec::new();
    if reader.take(most as u64).read_until(end, &mut record)? == 0 {
        return Ok(None);
    }
    let is_cut = record.pop_if(|last| *last == end).is_none() && reader.skip_until(end)? > 1;
    Ok(Some((record, is_cut)))
}
