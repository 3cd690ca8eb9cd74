//! One row of the table: a command line, what readies it, and what shows that it did its job.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::site::Site;
use crate::size::Count;

#[derive(Clone, Copy)]
pub(crate) struct Case {
    /// The arguments of `bailiwick`, or a `git` command whose hook runs it.
    pub(crate) line: &'static str,
    pub(crate) samples: usize,
    says: &'static str,
    note: Option<&'static str>,
    before: Option<&'static str>,
    after: Option<&'static str>,
    stdin: Option<&'static str>,
    request: Option<&'static str>,
    each: Option<Count>,
}

/// A command that must exit with 0 and print `says`.
pub(crate) const fn case(line: &'static str, says: &'static str) -> Case {
    Case {
        line,
        samples: 5,
        says,
        note: None,
        before: None,
        after: None,
        stdin: None,
        request: None,
        each: None,
    }
}

impl Case {
    pub(crate) const fn note(self, note: &'static str) -> Self {
        Self { note: Some(note), ..self }
    }

    /// Runs this script before each sample. What it prints stands for the word `RUN`.
    pub(crate) const fn before(self, script: &'static str) -> Self {
        Self { before: Some(script), ..self }
    }

    /// Runs this script after each sample, to check its effect or to undo it.
    pub(crate) const fn after(self, script: &'static str) -> Self {
        Self { after: Some(script), ..self }
    }

    /// Feeds it this file of the site.
    pub(crate) const fn stdin(self, file: &'static str) -> Self {
        Self { stdin: Some(file), ..self }
    }

    /// Times a server from its start to its answer to this method and path.
    pub(crate) const fn request(self, request: &'static str) -> Self {
        Self { request: Some(request), ..self }
    }

    /// Expects what it says once for each of these, at least.
    pub(crate) const fn for_each(self, count: Count) -> Self {
        Self { each: Some(count), ..self }
    }

    /// Takes one sample after the warm-up, of work that is itself the sum of many like parts.
    pub(crate) const fn slow(self) -> Self {
        Self { samples: 1, ..self }
    }

    pub(crate) fn title(&self) -> String {
        format!("`{}`{}", self.line, self.note.map(|note| format!(", {note}")).unwrap_or_default())
    }

    /// Takes one sample, and checks its output.
    pub(crate) fn time(&self, site: &Site) -> Duration {
        let printed = self.before.map(|script| site.shell(script)).unwrap_or_default();
        let line = self.line.replace("RUN", printed.trim());
        let (program, words) =
            line.strip_prefix("git ").map_or(("bailiwick", &*line), |words| ("git", words));
        let mut command = site.command(program);
        command.args(words.split(' '));
        if let Some(file) = self.stdin {
            command.stdin(File::open(site.path(file)).unwrap());
        }

        let (time, said) = match self.request {
            Some(request) => until_answer(command, request),
            None => until_exit(command),
        };
        let least = self.each.map_or(1, |count| site.size.of(count));
        assert!(
            said.matches(self.says).count() >= least,
            "`{line}` lacks {least} of `{}`: {said}",
            self.says
        );
        if let Some(script) = self.after {
            site.shell(script);
        }
        time
    }
}

fn until_exit(mut command: Command) -> (Duration, String) {
    let start = Instant::now();
    let output = command.output().unwrap();
    let time = start.elapsed();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{command:?} failed: {said}");
    (time, said)
}

fn until_answer(mut command: Command, request: &str) -> (Duration, String) {
    let start = Instant::now();
    let mut server = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let answer = ask(server.stdout.as_mut().unwrap(), request);
    let time = start.elapsed();
    server.kill().and_then(|()| server.wait()).unwrap();
    (time, answer.unwrap())
}

/// Sends a request to the address that a server prints when it is ready.
fn ask(stdout: impl Read, request: &str) -> std::io::Result<String> {
    let mut listening = String::new();
    BufReader::new(stdout).read_line(&mut listening)?;
    let mut connection = TcpStream::connect(listening.trim().rsplit('/').next().unwrap_or_default())?;
    let head = format!("{request} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n");
    connection.write_all(head.as_bytes())?;
    std::io::read_to_string(connection)
}
