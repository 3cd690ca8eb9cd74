//! Programs with a subcommand or an option that runs a command. Their own grant covers it, as it does a git hook,
//! so only the deny and escalate rules apply.

use super::Inner;
use crate::commands::{Argument, Command};

/// Each is a program and the words after which a command follows.
const RUNS_PROGRAM: [&str; 13] = [
    "npm exec",
    "npm x",
    "pnpm exec",
    "pnpm dlx",
    "yarn exec",
    "yarn dlx",
    "uv run",
    "poetry run",
    "pipenv run",
    "bundle exec",
    "python -m",
    "python3 -m",
    "git bisect run",
];

const GIT_COMMAND_SETTINGS: [&str; 5] =
    ["core.sshcommand", "core.pager", "core.editor", "sequence.editor", "diff.external"];

fn script(text: &str) -> Inner<'_> {
    Inner::Script { text, is_bash: false, needs_grant: false }
}

/// The words after `leading`, without the options that come first.
fn after<'a>(words: &'a [Argument<'a>], leading: &str) -> Option<&'a [Argument<'a>]> {
    let rest = leading.split(' ').try_fold(words, |words, wanted| {
        words.split_first().filter(|(word, _)| word.text == wanted).map(|(_, rest)| rest)
    })?;
    rest.get(rest.iter().position(|word| !word.text.starts_with('-'))?..)
}

/// The values that follow any of `options`, or are attached to one with `=`.
fn values<'a>(words: &'a [Argument<'a>], options: &'static [&str]) -> impl Iterator<Item = &'a str> {
    let nexts = words.iter().skip(1).map(Argument::written).chain([None]);
    words.iter().zip(nexts).filter_map(move |(word, next)| match word.written()?.split_once('=') {
        Some((option, value)) => options.contains(&option).then_some(value),
        None => next.filter(|_| options.contains(&&*word.text)),
    })
}

pub(super) fn inner<'a>(command: &Command<'a>) -> Vec<Inner<'a>> {
    let (name, words) = (command.name, command.arguments);
    let program = |words: &'a [Argument<'a>]| Inner::Program {
        words: words.into(),
        assignments: &[],
        folder: None,
        needs_grant: false,
    };
    let leading = RUNS_PROGRAM.iter().filter_map(|runner| runner.strip_prefix(name)?.strip_prefix(' '));
    let mut inner: Vec<_> = leading.filter_map(|leading| after(words, leading)).map(program).collect();
    if matches!(name, "npx" | "npm") {
        let own = words.iter().take_while(|word| word.text.starts_with('-') || word.text == "exec").count();
        inner.extend(values(words.get(..=own).unwrap_or(words), &["-c", "--call"]).map(script));
    } else if name == "git" {
        let is_command = |(key, _): &(&str, &str)| {
            GIT_COMMAND_SETTINGS.iter().any(|known| known.eq_ignore_ascii_case(key))
        };
        inner.extend(
            values(words, &["-c"])
                .filter_map(|setting| setting.split_once('='))
                .filter(is_command)
                .map(|(_, text)| script(text)),
        );
        if words.iter().any(|word| word.text == "rebase") {
            inner.extend(values(words, &["-x", "--exec"]).map(script));
        }
        inner.extend(after(words, "submodule foreach").map(|words| match words {
            [line] => script(&line.text),
            words => program(words),
        }));
    }
    inner
}
