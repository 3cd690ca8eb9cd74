//! `completions`: the script that a shell needs to complete the command's arguments.

use std::io::{self, Write};
use std::process::ExitCode;

use clap_complete::Shell;

use crate::context::{Outcome, printed};

pub(crate) fn run(shell: Shell, mut command: clap::Command) -> Outcome {
    // The generator panics if its writer fails, as a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "bailiwick", &mut script);
    printed(io::stdout().write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}
