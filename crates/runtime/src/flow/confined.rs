//! What a flow does in an agent's sandbox by itself. The host opens no path that a step names, so the kernel holds
//! it to the policy whatever links an agent has made.

use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bailiwick_host::confine;
use bailiwick_sandbox::{Command, Exit, Sandbox, Stdio};

use super::MOST_BYTES;
use super::session::{PULSE, Session};
use super::stop::Stop;
use crate::runs::Status;

/// How long a command may take in a step that has no `timeout`.
const PATIENCE: Duration = Duration::from_secs(600);

pub(super) struct Ran {
    pub(super) exit: Exit,
    /// Both of its outputs, up to a byte more than [`MOST_BYTES`].
    pub(super) printed: Vec<u8>,
}

impl Session<'_> {
    /// The text of a file that `agent` may read, or why there is none.
    pub(super) fn read_as(&self, agent: &str, path: &str) -> Result<Result<String, String>, Stop> {
        let view = self.present(None)?.agent_view(agent).map_err(Stop::failed)?;
        let sandbox = confine::as_agent(&view, &self.options.agent.tools.narrowings).map_err(Stop::failed)?;
        let sandbox = self.options.equip(sandbox).map_err(Stop::failed)?;
        for place in places(&sandbox, path) {
            let command = Command::new("/bin/cat").arg("--").arg(place).as_tool();
            match self.execute(&sandbox, command, "", None)? {
                Ran { printed, .. } if printed.len() > MOST_BYTES => {
                    return Ok(Err("it is over 16 MiB".to_owned()));
                }
                Ran { exit, printed } if exit.success() => {
                    return Ok(String::from_utf8(printed).map_err(|_| "it is not UTF-8 text".to_owned()));
                }
                _ => {}
            }
        }
        Ok(Err(format!("there is no such file that `{agent}` can read")))
    }

    /// Whether anything is at `path` in the sandbox.
    pub(super) fn exists(
        &self,
        sandbox: &Sandbox,
        path: &str,
        deadline: Option<Instant>,
    ) -> Result<bool, Stop> {
        let command = Command::new("/bin/sh")
            .args(["-c", r#"[ -e "$1" ] || [ -e "$2" ]"#, "sh"])
            .args(places(sandbox, path));
        Ok(self.execute(sandbox, command.as_tool(), "", deadline)?.exit.success())
    }

    pub(super) fn execute(
        &self,
        sandbox: &Sandbox,
        command: Command,
        input: &str,
        deadline: Option<Instant>,
    ) -> Result<Ran, Stop> {
        let start = || -> Result<_, Box<dyn std::error::Error>> {
            let (mut file, (reader, writer)) = (tempfile::tempfile()?, io::pipe()?);
            file.write_all(input.as_bytes()).and_then(|()| file.rewind())?;
            let [stdin, stdout, stderr] =
                [file.into(), writer.try_clone()?.into(), writer.into()].map(Stdio::Fd);
            let child = sandbox.spawn(command.stdin(stdin).stdout(stdout).stderr(stderr))?;
            Ok((child, std::thread::Builder::new().spawn(move || drain(reader))?))
        };
        let (child, reading) = start()
            .map_err(|error| Stop::settled(Status::Failed, format!("a command cannot be run: {error}")))?;
        let deadline = deadline.or(Instant::now().checked_add(PATIENCE));
        loop {
            match child.wait_timeout(PULSE) {
                Some(exit) => return Ok(Ran { exit, printed: reading.join().unwrap_or_default() }),
                // Dropping the child kills it.
                None => self.check_time(deadline)?,
            }
        }
    }
}

/// A step's path starts at the agent's folder, or else at the workspace's.
fn places(sandbox: &Sandbox, path: &str) -> [PathBuf; 2] {
    [Path::new(".").join(path), sandbox.inside(sandbox.policy().root()).join(path)]
}

fn drain(mut reader: io::PipeReader) -> Vec<u8> {
    let mut printed = Vec::new();
    let _ = (&mut reader).take(MOST_BYTES as u64 + 1).read_to_end(&mut printed);
    let _ = io::copy(&mut reader, &mut io::sink());
    printed
}
