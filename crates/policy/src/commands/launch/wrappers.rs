//! Programs such as `env`, `timeout` and `xargs`, and their options.

use super::{Inner, NOT_UNDERSTOOD, Trust, substitute};
use crate::commands::{Argument, Command, Unknown};

/// A program that takes options, then some operands, then a command.
#[derive(Debug)]
pub(super) struct Wrapper {
    pub(super) trust: Trust,
    /// Options with no value, or only an attached one.
    flags: &'static str,
    values: &'static str,
    operands: usize,
}

pub(super) fn wrapper(name: &str) -> Option<Wrapper> {
    use Trust::{Ordinary, Privileged, Transparent};
    let (trust, flags, values, operands) = match name {
        "env" => (Transparent, "- -i --ignore-environment -v --debug", "-u --unset -C --chdir", 0),
        "time" => (Transparent, "-p --portability -v --verbose -q --quiet", "-f --format", 0),
        "timeout" => (
            Transparent,
            "-f --foreground -p --preserve-status -v --verbose",
            "-k --kill-after -s --signal",
            1,
        ),
        "nice" => (Transparent, "-0 -1 -2 -3 -4 -5 -6 -7 -8 -9", "-n --adjustment", 0),
        "nohup" => (Transparent, "", "", 0),
        "stdbuf" => (Transparent, "", "-i --input -o --output -e --error", 0),
        "xargs" => (
            Transparent,
            "-0 --null -r --no-run-if-empty -t --verbose -x --exit -i --replace",
            "-I -n --max-args -L -P --max-procs -d --delimiter -s --max-chars -E",
            0,
        ),
        "sudo" => (
            Privileged,
            "-E --preserve-env -H --set-home -n --non-interactive -S --stdin -b --background -k -A -P",
            "-u --user -g --group -p --prompt -D --chdir",
            0,
        ),
        "doas" => (Privileged, "-n", "-u", 0),
        "setsid" => (Ordinary, "-c --ctty -f --fork -w --wait", "", 0),
        "ionice" => (Ordinary, "-t --ignore", "-c --class -n --classdata", 0),
        "taskset" => (Ordinary, "-a --all-tasks -c --cpu-list", "", 1),
        "flock" => (Ordinary, "-s --shared -x --exclusive -n --nonblock -o --close", "-w --timeout -E", 1),
        "watch" => (Ordinary, "-d --differences -t --no-title -x --exec -c --color", "-n --interval", 0),
        "strace" => (Ordinary, "-f -c -t -T -q -v -y", "-e -o -s", 0),
        "npx" | "bunx" => (Ordinary, "-y --yes -q --quiet --no-install --bun", "-p --package", 0),
        "busybox" | "unbuffer" => (Ordinary, "", "", 0),
        _ => return None,
    };
    Some(Wrapper { trust, flags, values, operands })
}

/// The options that a wrapper was given, each with its value.
type Given<'a> = Vec<(&'static str, Option<Argument<'a>>)>;

impl Wrapper {
    /// The options and the words after them, or nothing if an option is not understood.
    fn options<'a>(&self, mut words: &'a [Argument<'a>]) -> Option<(Given<'a>, &'a [Argument<'a>])> {
        let mut given = Given::new();
        while let Some((word, rest)) = words.split_first().filter(|(word, _)| word.text.starts_with('-')) {
            words = rest;
            let text = word.exact()?;
            if text == "--" {
                break;
            }
            if let Some(wanting) = self.take_option(text, &mut given)? {
                let (value, rest) = words.split_first().filter(|(value, _)| value.is_one_word())?;
                given.push((wanting, Some(value.clone())));
                words = rest;
            }
        }
        Some((given, words))
    }

    /// Notes one word of options, and gives the option that wants the next word, if one does.
    fn take_option<'a>(&self, text: &'a str, given: &mut Given<'a>) -> Option<Option<&'static str>> {
        let find = |list: &'static str, key: &str| {
            list.split(' ').find(|option| option.strip_prefix('-') == Some(key))
        };
        let mut rest = text.strip_prefix('-')?;
        loop {
            let (key, attached) = match rest.split_once('=') {
                Some((key, value)) if key.starts_with('-') => (key, Some(value)),
                _ if rest.is_empty() || rest.starts_with('-') => (rest, None),
                _ => rest
                    .split_at_checked(1)
                    .map(|(key, after)| (key, Some(after).filter(|after| !after.is_empty())))?,
            };
            if let Some(option) = find(self.values, key) {
                given.extend(attached.map(|value| (option, Some(Argument::literal(value)))));
                return Some(attached.is_none().then_some(option));
            }
            let option = find(self.flags, key)?;
            // xargs's `-i` takes the rest of its word as a value, and env's `-i` does not.
            let takes_rest = key.starts_with('-') || (option == "-i" && self.flags.contains("--replace"));
            given.push((option, attached.filter(|_| takes_rest).map(Argument::literal)));
            match attached.filter(|_| !takes_rest) {
                Some(after) if !after.starts_with('-') => rest = after,
                Some(_) => return None,
                None => return Some(None),
            }
        }
    }

    /// What it starts: nothing if it has no command.
    pub(super) fn inner<'a>(&self, command: &Command<'a>) -> Result<Option<Inner<'a>>, &'static str> {
        let (given, words) = self.options(command.arguments).ok_or(NOT_UNDERSTOOD)?;
        let Some((operands, words)) = words.split_at_checked(self.operands) else { return Ok(None) };
        if !operands.iter().all(|operand| operand.is_one_word() && !operand.may_be("-v")) {
            return Err(NOT_UNDERSTOOD);
        }
        let takes_assignments = matches!(command.name, "env" | "sudo");
        let count = words
            .iter()
            .take_while(|word| takes_assignments && word.text.contains('=') && !word.splits())
            .count();
        let Some((assignments, words)) = words.split_at_checked(count).filter(|(_, words)| !words.is_empty())
        else {
            return Ok(None);
        };
        let mut folders = given.iter().filter(|(option, _)| matches!(*option, "-C" | "-D" | "--chdir"));
        let folder = folders.next_back().and_then(|(_, folder)| folder.clone());
        let words = if command.name == "xargs" { with_input(words, &given)?.into() } else { words.into() };
        Ok(Some(Inner::Program { words, assignments, folder, needs_grant: self.trust != Trust::Ordinary }))
    }
}

/// The words that xargs runs, with what it reads as unknown.
fn with_input<'a>(words: &[Argument<'a>], given: &Given<'a>) -> Result<Vec<Argument<'a>>, &'static str> {
    let mut words = words.to_vec();
    let replaces = |option: &str| matches!(option, "-I" | "-i" | "--replace");
    for (_, marker) in given.iter().filter(|(option, _)| replaces(option)) {
        let marker = marker.as_ref().map_or(Some("{}"), Argument::exact).ok_or(NOT_UNDERSTOOD)?;
        words.iter_mut().for_each(|word| substitute(word, marker, &Unknown::default()));
    }
    // A later `-n` or `-L` turns replacing off again.
    let last =
        given.iter().rfind(|(option, _)| replaces(option) || matches!(*option, "-n" | "--max-args" | "-L"));
    if last.is_none_or(|(option, _)| !replaces(option)) {
        words.push(Argument::anything());
    }
    Ok(words)
}
