//! Programs whose job is to start another: wrappers, shells and `find`.

mod find;
mod runners;
mod shells;
mod wrappers;

use std::borrow::Cow;

use self::find::find_actions;
pub(crate) use self::runners::without_version;
use self::shells::script;
use self::wrappers::wrapper;
use super::{Argument, Command, Unknown};

/// What a command starts.
#[derive(Debug)]
pub(crate) struct Launch<'a> {
    /// Whether the launcher itself needs a grant.
    pub(crate) needs_grant: bool,
    pub(crate) inner: Vec<Inner<'a>>,
}

#[derive(Debug)]
pub(crate) enum Inner<'a> {
    Program {
        words: Cow<'a, [Argument<'a>]>,
        /// Each `NAME=VALUE` that it is given.
        assignments: &'a [Argument<'a>],
        /// Where it starts, if not here.
        folder: Option<Argument<'a>>,
        /// False where the launcher's own grant covers it, and only the deny and escalate rules apply.
        needs_grant: bool,
    },
    Script {
        text: &'a str,
        is_bash: bool,
        needs_grant: bool,
    },
    /// Something that cannot be known, and why.
    Unknown(&'static str),
}

const NOT_UNDERSTOOD: &str = "it has a wrapper option that is not understood";

/// Programs that only print or test, like the builtins of the same names.
const INERT: [&str; 7] = ["echo", "printf", "true", "false", "test", "[", "pwd"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Trust {
    /// Needs no grant.
    Transparent,
    /// Needs a grant, and so does what it starts.
    Privileged,
    /// Needs a grant, which covers what it starts.
    Ordinary,
}

fn is_shell(name: &str) -> bool {
    matches!(name, "sh" | "bash" | "dash" | "ash" | "ksh" | "zsh")
}

/// Makes each `marker` in `word` unknown.
fn substitute(word: &mut Argument<'_>, marker: &str, unknown: &Unknown) {
    let Some((start, _)) = word.text.split_once(marker) else {
        if let Some(known) = word.unknown.as_mut() {
            known.suffix.clear();
        }
        return;
    };
    let suffix =
        word.written().and_then(|text| text.rsplit_once(marker)).map_or("", |(_, end)| end).to_owned();
    let splits = unknown.splits || !word.is_one_word();
    let is_operand = unknown.is_operand && start.is_empty() && word.is_one_word();
    let unknown = Unknown { suffix, splits, is_operand, variables: None };
    *word = Argument { text: start.to_owned().into(), unknown: Some(Box::new(unknown)), glob: None };
}

impl<'a> Launch<'a> {
    pub(crate) fn of(command: &Command<'a>) -> Self {
        let (inner, trust) = match (command.name, wrapper(command.name)) {
            (_, Some(wrapper)) => (wrapper.inner(command), wrapper.trust),
            (name, _) if is_shell(name) => (script(command), Trust::Transparent),
            ("find", _) => return Self { needs_grant: true, inner: find_actions(command.arguments) },
            (name, _) => {
                return Self {
                    needs_grant: !(INERT.contains(&name) && command.is_standard()),
                    inner: runners::inner(command),
                };
            }
        };
        let mut inner = match inner {
            Ok(inner) => Vec::from_iter(inner),
            Err(_) if trust == Trust::Ordinary => runners::programs(command.arguments).collect(),
            Err(why) => vec![Inner::Unknown(why)],
        };
        let is_transparent = trust == Trust::Transparent && !inner.is_empty() && command.is_standard();
        inner.extend(runners::inner(command));
        Self { needs_grant: !is_transparent, inner }
    }

    /// Whether an exec needs no grant, because the kernel will show each program that it starts.
    pub(crate) fn passes_through(command: &Command<'a>) -> bool {
        !Self::of(command).needs_grant
    }
}
