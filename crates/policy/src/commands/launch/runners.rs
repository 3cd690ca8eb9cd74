//! Programs with a subcommand or an option that runs a command. Their own grant covers it, as it does a git hook,
//! so only the deny and escalate rules apply. Their options are not known, so every reading of them is tried.

use std::borrow::Cow;

use super::{Inner, is_shell};
use crate::commands::{Argument, Command};

/// A program, the words after which a command follows, and the words that this command is taken to start with.
const RUNNERS: &[(&str, &str, &str)] = &[
    ("npm", "exec", ""),
    ("npm", "x", ""),
    ("pnpm", "exec", ""),
    ("pnpm", "dlx", ""),
    ("yarn", "exec", ""),
    ("yarn", "dlx", ""),
    ("yarn", "workspace *", "yarn"),
    ("bun", "x", ""),
    ("uv", "run", ""),
    ("uv", "tool run", ""),
    ("uv", "pip", "pip"),
    ("uvx", "", ""),
    ("pipx", "run", ""),
    ("poetry", "run", ""),
    ("pipenv", "run", ""),
    ("pdm", "run", ""),
    ("conda", "run", ""),
    ("bundle", "exec", ""),
    ("corepack", "", ""),
    ("rustup", "run *", ""),
    ("runuser", "", ""),
    ("setpriv", "", ""),
    ("unshare", "", ""),
    ("chroot", "*", ""),
    ("git", "bisect run", ""),
    ("git", "submodule foreach", ""),
    ("source", "", ""),
    (".", "", ""),
    ("docker-compose", "", "docker compose"),
    ("docker", "image push", "docker push"),
    ("docker", "image pull", "docker pull"),
    ("docker", "image build", "docker build"),
    ("docker", "image rm", "docker rmi"),
    ("docker", "image remove", "docker rmi"),
];

const GIT_COMMAND_SETTINGS: [&str; 6] =
    ["core.sshcommand", "core.fsmonitor", "core.pager", "core.editor", "sequence.editor", "diff.external"];

type Words<'a> = &'a [Argument<'a>];

pub(super) fn inner<'a>(command: &Command<'a>) -> Vec<Inner<'a>> {
    let (name, words) = (command.name, command.arguments);
    let mut inner = Vec::new();
    for (_, leading, start) in RUNNERS.iter().filter(|runner| runner.0 == name) {
        match after(words, leading) {
            Some(rest) if start.is_empty() => inner.extend(programs(rest)),
            Some(rest) => inner.push(respelt(start, rest)),
            None => {}
        }
    }
    match name {
        "npx" | "npm" => {
            let own = words.iter().take_while(|word| is_option(word) || word.text == "exec").count();
            inner.extend(values(words.get(..=own).unwrap_or(words), 'c', "--call").map(script));
        }
        "flock" | "su" | "runuser" | "script" => inner.extend(values(words, 'c', "--command").map(script)),
        "terraform" | "tofu" => inner.extend(terraform_destroy(name, words)),
        "watch" => inner.extend(operands(words).filter_map(lone_script)),
        "git" => inner.extend(git_scripts(words)),
        "python" | "python2" | "python3" => inner.extend(python_module(words)),
        _ if is_shell(name) && values(words, 'c', "").next().is_none() => inner.extend(programs(words)),
        _ => inner.extend(without_version(name).map(|name| respelt(name, words))),
    }
    inner
}

/// Each command that `words` may be, after some options.
pub(super) fn programs<'a>(words: Words<'a>) -> impl Iterator<Item = Inner<'a>> {
    operands(words).map(|words| trusted(words.into()))
}

/// `pip3` for `pip3.12`, and `prisma` for `prisma@latest`.
pub(crate) fn without_version(name: &str) -> Option<&str> {
    let minor = name.rsplit_once('.').filter(|(major, minor)| {
        major.ends_with(|last: char| last.is_ascii_digit()) && minor.parse::<u8>().is_ok()
    });
    name.split_once('@').or(minor).map(|(name, _)| name).filter(|name| !name.is_empty())
}

fn git_scripts<'a>(words: Words<'a>) -> impl Iterator<Item = Inner<'a>> {
    let is_command = |key: &str| GIT_COMMAND_SETTINGS.iter().any(|known| known.eq_ignore_ascii_case(key));
    let settings = values(words, 'c', "").filter_map(|setting| setting.split_once('='));
    let by_rebase = after(words, "rebase").into_iter().flat_map(|rest| values(rest, 'x', "--exec"));
    let for_each = after(words, "submodule foreach").into_iter().flat_map(operands).filter_map(lone_script);
    settings
        .filter(move |(key, _)| is_command(key))
        .map(|(_, text)| text)
        .chain(by_rebase)
        .map(script)
        .chain(for_each)
}

/// `destroy` is short for `apply -destroy`.
fn terraform_destroy<'a>(name: &'a str, words: Words<'a>) -> Option<Inner<'a>> {
    let destroys =
        |word: &Argument<'_>| matches!(word.text.trim_start_matches('-'), "destroy" | "destroy=true");
    let rest = after(words, "apply").filter(|rest| rest.iter().any(destroys))?;
    Some(trusted([name, "destroy"].map(Argument::literal).into_iter().chain(rest.iter().cloned()).collect()))
}

/// What follows `-m`, among Python's own options.
fn python_module<'a>(words: Words<'a>) -> Option<Inner<'a>> {
    let own = words.len() - operands(words).last().map_or(0, <[_]>::len);
    (0..own).find_map(|at| {
        let (option, rest) = words.get(at..)?.split_first()?;
        let module =
            option.written()?.strip_prefix('-')?.trim_start_matches(['u', 'B', 'I', 'E', 'O', 's', 'S']);
        Some(respelt(module.strip_prefix('m')?, rest))
    })
}

fn is_option(word: &Argument<'_>) -> bool {
    word.text.starts_with('-')
}

/// The words from each that may be the first operand, since a word after an option may be its value.
fn operands<'a>(mut words: Words<'a>) -> impl Iterator<Item = Words<'a>> {
    std::iter::from_fn(move || {
        let (options, rest) = words.split_at(words.iter().position(|word| !is_option(word))?);
        let may_be_value = options.last().is_some_and(|last| last.text != "--" && !last.text.contains('='));
        words = rest.get(1..).filter(|_| may_be_value).unwrap_or_default();
        Some(rest)
    })
}

/// The words after the operands `leading`, of which `*` is any one.
fn after<'a>(words: Words<'a>, leading: &str) -> Option<Words<'a>> {
    leading.split_whitespace().try_fold(words, |words, wanted| {
        let mut readings = operands(words).filter_map(<[_]>::split_first);
        readings.find(|(word, _)| wanted == "*" || word.text == wanted).map(|(_, rest)| rest)
    })
}

/// The values of an option, attached or in the next word. Its letter may end a cluster.
fn values<'a>(words: Words<'a>, letter: char, long: &'static str) -> impl Iterator<Item = &'a str> {
    let nexts = words.iter().skip(1).map(Argument::written).chain([None]);
    words.iter().zip(nexts).filter_map(move |(word, next)| {
        let word = word.written()?;
        let attached = if word.starts_with("--") {
            let (option, value) = word.split_once('=').unwrap_or((word, ""));
            (option == long).then_some(value)?
        } else {
            let (before, value) = word.strip_prefix('-')?.split_once(letter)?;
            before.bytes().all(|byte| byte.is_ascii_alphabetic()).then_some(value)?
        };
        if attached.is_empty() { next } else { Some(attached) }
    })
}

fn script(text: &str) -> Inner<'_> {
    Inner::Script { text, is_bash: false, needs_grant: false }
}

/// One last word is given to a shell.
fn lone_script(words: Words<'_>) -> Option<Inner<'_>> {
    if let [line] = words { Some(script(&line.text)) } else { None }
}

fn trusted<'a>(words: Cow<'a, [Argument<'a>]>) -> Inner<'a> {
    Inner::Program { words, assignments: &[], folder: None, needs_grant: false }
}

/// The same command as it could also be written.
fn respelt<'a>(start: &'a str, rest: Words<'a>) -> Inner<'a> {
    trusted(start.split_whitespace().map(Argument::literal).chain(rest.iter().cloned()).collect())
}
