//! Tells `run`'s own options from a script's.
//!
//! clap would give a script every word after its first argument, and a `--narrow` among them would go unheeded.

use std::ffi::OsString;

use clap::Command;

/// Moves the words after `run NAME` that are not our options behind a `--`.
pub(crate) fn separate_script_words(root: impl FnOnce() -> Command, line: Vec<OsString>) -> Vec<OsString> {
    if !line.iter().any(|word| word == "run") {
        return line;
    }
    let mut root = root();
    root.build();
    let Some(run) = root.find_subcommand("run") else { return line };
    let (mut words, mut ours, mut theirs) = (line.iter().cloned(), Vec::new(), Vec::new());
    ours.extend(words.next());
    let mut is_run = false;
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        match (wants_value(run, &text), is_run) {
            (Some(wants_value), _) => {
                ours.extend([word].into_iter().chain(wants_value.then(|| words.next()).flatten()))
            }
            (None, false) if text == "run" => {
                is_run = true;
                ours.push(word);
            }
            (None, false) => return line,
            (None, true) if text == "--" => theirs.extend(words.by_ref()),
            // Before the name, an unknown option is a slip, for clap to report.
            (None, true) if theirs.is_empty() && text.starts_with('-') => ours.push(word),
            (None, true) => theirs.push(word),
        }
    }
    ours.into_iter().chain(is_run.then(|| "--".into())).chain(theirs).collect()
}

/// Whether the next word is this option's value, or `None` if it is no option of ours.
fn wants_value(run: &Command, word: &str) -> Option<bool> {
    let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
    let is_named = |option: &&clap::Arg| match name.strip_prefix("--") {
        Some(long) => option.get_long() == Some(long),
        None => option.get_short().is_some_and(|short| name == format!("-{short}")),
    };
    Some(run.get_arguments().find(is_named)?.get_action().takes_values() && value.is_none())
}
