//! The command's own program: where it is looked for, and why it may not start.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::layout::{Content, read_start};
use super::plan::Plan;

/// Runs a script that has no `#!`.
pub(super) const SHELL: &str = "/bin/sh";

/// The paths to try, as seen inside.
pub(super) fn candidates(plan: &Plan, program: &OsStr) -> Vec<PathBuf> {
    match program.as_bytes() {
        [] => vec![PathBuf::new()],
        [b'/', ..] => vec![plan.layout.inside(program.as_ref())],
        name if name.contains(&b'/') => vec![program.into()],
        _ => plan.variables.path().iter().map(|folder| folder.join(program)).collect(),
    }
}

/// As much of a host's file as the kernel reads to learn how to run it.
pub(super) fn head(file: &Path) -> Option<Vec<u8>> {
    read_start(file, 256)
}

/// The kernel says "not found" also of a program that is there, if its interpreter or loader is not.
pub(super) fn explain(plan: &Plan, program: &OsStr, error: io::Error) -> io::Error {
    let readable = |path: PathBuf| {
        let file = plan.layout.on_host(&plan.start.join(path))?.canonicalize().ok()?;
        // A link may lead out of the grants, and the message must tell nothing of what is there.
        let is_readable = match plan.layout.cover(&plan.layout.inside(&file))? {
            (_, Content::View(view)) => view.policy.read(&file).is_allowed(),
            (_, content) => content.source().is_some(),
        };
        is_readable.then(|| head(&file))?
    };
    let found = (error.kind() == io::ErrorKind::NotFound)
        .then(|| candidates(plan, program).into_iter().find_map(readable));
    let Some(head) = found.flatten() else { return error };
    let missing = match head.strip_prefix(b"#!") {
        Some(line) => {
            let mut words = line.trim_ascii_start().split(|byte| b" \t\n".contains(byte));
            format!("its interpreter {:?}", OsStr::from_bytes(words.next().unwrap_or_default()))
        }
        None => "its dynamic loader".to_owned(),
    };
    io::Error::other(format!("{missing} does not exist inside the sandbox"))
}
