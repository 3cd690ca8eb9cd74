//! What every command shares: the global options, the surroundings that libraries never read by themselves,
//! and how a result or a failure is printed.

use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct GlobalOptions {
    /// Start in this folder
    #[arg(short = 'C', global = true, value_name = "DIR")]
    directory: Option<Utf8PathBuf>,
    /// Use this folder, or postgres:// URL, for a tier (user, project, org or biome) in place of the one found; repeatable
    #[arg(long = "tier", global = true, value_name = "TIER=DIR")]
    tiers: Vec<String>,
    /// Print one JSON value on stdout
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Context {
    /// The real path of the folder that relative arguments start from.
    pub(crate) directory: Utf8PathBuf,
    /// The same folder as the user reached it, with its links not resolved.
    pub(crate) start: Utf8PathBuf,
    pub(crate) home: Option<Utf8PathBuf>,
    /// Each `--tier TIER=DIR`, as typed.
    pub(crate) tiers: Vec<String>,
    pub(crate) json: bool,
}

impl Context {
    pub(crate) fn new(options: GlobalOptions) -> Result<Self, Failure> {
        let given = options.directory.unwrap_or_else(|| ".".into());
        let directory = given
            .canonicalize_utf8()
            .map_err(|error| Failure::new(format!("cannot start in {given}: {error}")))?;
        // `PWD` can be stale, and `..` after a link leads elsewhere than it reads.
        let start = Some(folder_variable("PWD").unwrap_or_default().join(given))
            .filter(|start| start.is_absolute() && start.components().all(|part| part.as_str() != ".."))
            .filter(|start| start.canonicalize_utf8().is_ok_and(|real| real == directory))
            .map_or_else(|| directory.clone(), |start| start.components().collect());
        Ok(Self { directory, start, home: folder_variable("HOME"), tiers: options.tiers, json: options.json })
    }

    /// A path argument, made absolute.
    pub(crate) fn path(&self, argument: impl AsRef<Utf8Path>) -> Utf8PathBuf {
        self.directory.join(argument).components().collect()
    }

    /// Prints a command's result: `value` under `--json`, else `text`.
    pub(crate) fn print(&self, value: &impl Serialize, text: impl Display) -> Result<(), Failure> {
        printed(match self.json {
            true => writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?),
            false => write!(anstream::stdout(), "{text}"),
        })
    }
}

/// The outcome of writing to stdout. A reader that has had enough, such as `head`, is no failure.
pub(crate) fn printed(written: io::Result<()>) -> Result<(), Failure> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// The absolute folder that an environment variable names, if it does.
pub(crate) fn folder_variable(name: &str) -> Option<Utf8PathBuf> {
    std::env::var(name).ok().map(Utf8PathBuf::from).filter(|path| path.is_absolute())
}

/// Writes a line of diagnostics or progress. A closed stderr is no reason to stop the work.
pub(crate) fn note(line: impl Display) {
    let _ = writeln!(anstream::stderr(), "{line}");
}

pub(crate) type Outcome = Result<ExitCode, Failure>;

/// Why a command stopped, and the status that it exits with.
#[derive(Debug)]
pub(crate) struct Failure {
    message: String,
    status: u8,
}

impl Failure {
    /// A fault in the user's files, or a refusal.
    pub(crate) fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), status: 1 }
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(message).with_status(2)
    }

    pub(crate) fn with_status(self, status: u8) -> Self {
        Self { status, ..self }
    }

    pub(crate) fn into_message(self) -> String {
        self.message
    }

    pub(crate) fn report(self, json: bool) -> ExitCode {
        note(format_args!("error: {}", self.message));
        if json {
            let _ = writeln!(io::stdout(), "{}", serde_json::json!({ "error": self.message }));
        }
        ExitCode::from(self.status)
    }
}

impl<E: Error> From<E> for Failure {
    fn from(error: E) -> Self {
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string) {
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self::new(message)
    }
}

/// `1 file`, or `2 files`.
pub(crate) fn counted(count: impl ToString, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}
