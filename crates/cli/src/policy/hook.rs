//! `policy hook`: Claude Code's PreToolUse hook, on stdin and stdout.

use std::io::{self, Write};
use std::process::ExitCode;

use bailiwick_host::hook::Hook;

use super::Files;
use crate::context::{Context, Outcome, folder_variable};

/// The only failing status that stops the call: with any other, Claude Code goes ahead.
pub(super) const BLOCK: u8 = 2;

pub(super) fn run(files: &Files, context: &Context) -> Outcome {
    let input = io::read_to_string(io::stdin())?;
    // A hook starts wherever the agent last went, which must move neither the root nor the policy.
    let project =
        folder_variable("CLAUDE_PROJECT_DIR").map(|directory| Context { directory, ..context.clone() });
    let hook = Hook::new(&files.load(project.as_ref().unwrap_or(context))?)?;
    if let Some(output) = hook.answer(&input)? {
        writeln!(io::stdout(), "{output}")?;
    }
    Ok(ExitCode::SUCCESS)
}
