//! Builtins. Most only steer the shell and need no grant, but several can be made to run text.

mod naming;
mod options;

use self::options::Options;
use super::Judge;
use super::folders::{Flow, Places};
use super::invoke::Lookup;
use crate::commands::{Argument, Command};

const NOT_UNDERSTOOD: &str = "it gives a builtin an option or a name that is not understood";
const RUN_TIME_TEXT: &str = "the text that it runs is known only at run time";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Builtin {
    /// Cannot fail in a way that abandons the line.
    Inert,
    /// Does nothing that a verdict depends on.
    Harmless,
    ChangeFolder,
    Exit,
    Test,
    Printf,
    Read,
    Mapfile,
    Getopts,
    Wait,
    Declare,
    Unset,
    Let,
    Set,
    Shopt,
    Eval,
    Trap,
    Command,
    Exec,
    Hash,
    /// Changes what later names mean, or runs text. It needs a grant, and even then cannot be followed.
    Opaque,
}

fn classify(name: &str) -> Option<Builtin> {
    Some(match name {
        "echo" | "true" | "false" | ":" | "pwd" | "[[" => Builtin::Inert,
        "break" | "continue" | "return" | "shift" | "type" | "dirs" | "umask" | "ulimit" | "times"
        | "disown" => Builtin::Harmless,
        "cd" | "pushd" | "popd" => Builtin::ChangeFolder,
        "exit" => Builtin::Exit,
        "test" | "[" => Builtin::Test,
        "printf" => Builtin::Printf,
        "read" => Builtin::Read,
        "mapfile" | "readarray" => Builtin::Mapfile,
        "getopts" => Builtin::Getopts,
        "wait" | "jobs" => Builtin::Wait,
        "export" | "local" | "declare" | "typeset" | "readonly" => Builtin::Declare,
        "unset" => Builtin::Unset,
        "let" => Builtin::Let,
        "set" => Builtin::Set,
        "shopt" => Builtin::Shopt,
        "eval" => Builtin::Eval,
        "trap" => Builtin::Trap,
        "command" | "builtin" => Builtin::Command,
        "exec" => Builtin::Exec,
        "hash" => Builtin::Hash,
        "alias" | "enable" | "compgen" | "complete" | "bind" | "fc" | "history" => Builtin::Opaque,
        _ => return None,
    })
}

pub(super) fn is_builtin(name: &str) -> bool {
    classify(name).is_some()
}

/// Whether this option of `set -o` or `shopt` leaves alone how a line is read and where its words lead.
pub(crate) fn is_harmless_option(name: &str) -> bool {
    const NAMES: &str = "errexit nounset pipefail xtrace verbose noglob noclobber errtrace functrace monitor noexec \
        nullglob globstar nocasematch inherit_errexit lastpipe";
    NAMES.split_ascii_whitespace().any(|harmless| harmless == name)
}

/// The name and the value of `NAME=VALUE` or `NAME+=VALUE`.
pub(super) fn split_assignment<'w>(word: &'w Argument<'_>) -> Option<(&'w str, Argument<'w>)> {
    let (name, value) = word.text.split_once('=')?;
    let value = Argument { text: value.into(), unknown: word.unknown.clone(), glob: word.glob.clone() };
    Some((name.strip_suffix('+').unwrap_or(name), value))
}

/// `exit` goes on after printing its help, or an error for too many words.
fn surely_exits(words: &[Argument<'_>]) -> bool {
    words.len() < 2 && words.iter().all(|word| word.is_one_word() && !word.may_be("--help"))
}

/// Understands a builtin that has only these flags, and then known words that are harmless.
fn only_names(words: &[Argument<'_>], flags: &str, is_harmless: fn(&str) -> bool) -> Option<()> {
    let names = Options::read(words, flags, "")?.operands;
    names.iter().all(|name| name.exact().is_some_and(is_harmless)).then_some(())
}

impl Judge<'_> {
    pub(super) fn builtin(&mut self, command: &Command<'_>, at: Places) -> Flow {
        let (Some(builtin), words) = (classify(command.program), command.arguments) else {
            return Flow::stay(at);
        };
        let needs_grant = builtin == Builtin::Opaque
            || (matches!(builtin, Builtin::Command | Builtin::Exec) && words.is_empty());
        self.record(command.judge(self.policy, needs_grant));
        let understood = match builtin {
            Builtin::Inert => return Flow::stay(at),
            Builtin::ChangeFolder => return self.change_folder(command.program, words, at),
            Builtin::Exit if surely_exits(words) => return Flow::stay(Places::NOWHERE),
            Builtin::Eval => return self.eval(words, at),
            Builtin::Command => return self.command(words, at),
            Builtin::Exit | Builtin::Harmless => Some(()),
            Builtin::Test => self.test(words),
            Builtin::Printf => self.printf(words),
            Builtin::Read => self.read(words),
            Builtin::Mapfile => self.mapfile(words),
            Builtin::Getopts => self.getopts(words),
            Builtin::Wait => self.wait(words),
            Builtin::Declare => self.declare(command.program, words),
            Builtin::Unset => self.unset(words),
            Builtin::Let => self.arithmetic(words),
            Builtin::Set => self.set(words),
            Builtin::Shopt => only_names(words, "suqp", is_harmless_option),
            Builtin::Trap => self.trap(words, at),
            Builtin::Exec => Options::read(words, "c", "").map(|options| {
                self.nested(at, |judge| judge.invoke(options.operands, Lookup::Program, at));
            }),
            Builtin::Hash => only_names(words, "rdtl", |_| true),
            Builtin::Opaque => words.is_empty().then_some(()),
        };
        if understood.is_none() {
            self.doubt_command(command.subject(), NOT_UNDERSTOOD);
        }
        self.may_abandon(at);
        Flow::stay(at)
    }

    fn command(&mut self, words: &[Argument<'_>], at: Places) -> Flow {
        match Options::read(words, "pvV", "") {
            Some(options) if options.has("vV") => {}
            Some(options) => {
                return self.nested(at, |judge| judge.invoke(options.operands, Lookup::Builtin, at));
            }
            None => self.doubt(NOT_UNDERSTOOD),
        }
        Flow::stay(at)
    }

    fn eval(&mut self, words: &[Argument<'_>], at: Places) -> Flow {
        self.may_abandon(at);
        let words = Options::read(words, "", "").map(|options| options.operands);
        let Some(text) =
            words.and_then(|words| words.iter().map(Argument::exact).collect::<Option<Vec<_>>>())
        else {
            self.doubt(RUN_TIME_TEXT);
            return Flow::stay(at);
        };
        let text = text.join(" ");
        // Braces can make each level longer than the last.
        if !self.spend(text.len() / 4) {
            self.doubt(RUN_TIME_TEXT);
            return Flow::stay(at);
        }
        self.nested(at, |judge| judge.text(&text, at))
    }

    fn trap(&mut self, words: &[Argument<'_>], at: Places) -> Option<()> {
        match Options::read(words, "lp", "")?.operands {
            [action, signals @ ..] if !signals.is_empty() || action.exact().is_none() => match action.exact()
            {
                Some("-") => {}
                Some(text) => self.deferred(|judge| judge.nested(at, |judge| judge.text(text, at))),
                None => self.doubt(RUN_TIME_TEXT),
            },
            _ => {}
        }
        Some(())
    }

    fn set(&mut self, words: &[Argument<'_>]) -> Option<()> {
        let mut words = words.iter();
        while let Some(word) = words
            .next()
            .filter(|word| word.text.is_empty() || word.text.starts_with(['-', '+']) || word.glob.is_some())
        {
            let Some(letters) = word.exact()?.get(1..).filter(|letters| *letters != "-") else { break };
            for letter in letters.chars() {
                let option = if letter == 'o' { words.next().map(Argument::exact) } else { None };
                match (letter, option) {
                    ('a', _) | (_, Some(Some("allexport"))) => self.functions.are_exported = true,
                    (_, Some(option)) => drop(option.filter(|option| is_harmless_option(option))?),
                    _ => "oCeEfmnuvxTbh".contains(letter).then_some(())?,
                }
            }
        }
        Some(())
    }
}
