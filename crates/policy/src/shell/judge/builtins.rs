//! Builtins. Most only steer the shell and need no grant, but several can be made to run text.

use super::Judge;
use super::folders::{Flow, Places};
use super::invoke::Lookup;
use super::variables::EVALUATES_TEXT;
use crate::commands::{Argument, Command};
use crate::shell::syntax::ARRAY_KEYS;
use crate::shell::{is_name, is_name_byte};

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
        "break" | "continue" | "return" | "shift" | "type" | "dirs" | "umask" | "ulimit" | "times" => {
            Builtin::Harmless
        }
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

/// A builtin's options, as letters with their values, and its operands.
struct Options<'w> {
    given: Vec<(char, Option<Argument<'w>>)>,
    operands: &'w [Argument<'w>],
}

impl<'w> Options<'w> {
    /// Nothing if a letter is in neither `flags` nor `values`, or a word that could be an option is not known.
    fn read(mut words: &'w [Argument<'w>], flags: &str, values: &str) -> Option<Self> {
        let mut given = Vec::new();
        while let Some((word, rest)) =
            words.split_first().filter(|(word, _)| word.text.starts_with('-') && word.text != "-")
        {
            words = rest;
            let mut letters = word.exact()?.get(1..)?.chars();
            if letters.as_str() == "-" {
                break;
            }
            while let Some(letter) = letters.next() {
                if flags.contains(letter) {
                    given.push((letter, None));
                    continue;
                }
                let value = match (values.contains(letter), letters.as_str()) {
                    (false, _) => return None,
                    (true, "") => words.split_off_first().filter(|value| value.is_one_word())?.clone(),
                    (true, attached) => Argument::literal(attached),
                };
                given.push((letter, Some(value)));
                break;
            }
        }
        Some(Self { given, operands: words })
    }

    fn has(&self, letters: &str) -> bool {
        self.given.iter().any(|(letter, _)| letters.contains(*letter))
    }

    fn values(&self, wanted: char) -> impl Iterator<Item = &Argument<'w>> {
        self.given.iter().filter(move |(letter, _)| *letter == wanted).filter_map(|(_, value)| value.as_ref())
    }
}

fn name<'w>(word: &'w Argument<'_>) -> Option<&'w str> {
    word.exact().filter(|name| is_name(name))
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
            Builtin::Exit
                if words.len() < 2
                    && words.iter().all(Argument::is_one_word)
                    && !words.iter().any(|word| word.may_be("--help")) =>
            {
                return Flow::stay(Places::NOWHERE);
            }
            Builtin::Eval => return self.eval(words, at),
            Builtin::Command => return self.command(words, at),
            Builtin::Exit | Builtin::Harmless => Some(()),
            Builtin::Test => self.test(words),
            Builtin::Printf => self.printf(words),
            Builtin::Read => self.read(words),
            Builtin::Mapfile => {
                Options::read(words, "t", "dnOsu").and_then(|options| self.read_into(options.operands, true))
            }
            Builtin::Getopts => words
                .split_first()
                .filter(|(letters, _)| letters.is_one_word() && !letters.may_be("--"))
                .and_then(|(_, rest)| self.read_into(rest.get(..1)?, false)),
            Builtin::Wait => self.wait(words),
            Builtin::Declare => self.declare(command.program, words),
            Builtin::Unset => self.unset(words),
            Builtin::Let => self.arithmetic(words),
            Builtin::Set => self.set(words),
            Builtin::Shopt => Options::read(words, "suqp", "")
                .filter(|options| {
                    options.operands.iter().all(|word| word.exact().is_some_and(is_harmless_option))
                })
                .map(drop),
            Builtin::Trap => self.trap(words, at),
            Builtin::Exec => Options::read(words, "c", "").map(|options| {
                self.nested(at, |judge| judge.invoke(options.operands, Lookup::Program, at));
            }),
            Builtin::Hash => Options::read(words, "rdtl", "")
                .filter(|options| options.operands.iter().all(|word| word.exact().is_some()))
                .map(drop),
            Builtin::Opaque => words.is_empty().then_some(()),
        };
        if understood.is_none() {
            self.doubt_about(command.subject(), NOT_UNDERSTOOD, |layer| layer.commands.terms.is_closed());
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

    /// `test -v 'a[$(command)]'` runs the command.
    fn test(&mut self, words: &[Argument<'_>]) -> Option<()> {
        let may_glob_to_option = |word: &Argument<'_>| {
            word.glob.as_ref().is_some_and(|glob| {
                glob.starts_with(['*', '?', '[', '-']) && glob.ends_with(['*', '?', ']', 'v'])
            })
        };
        for (word, next) in words.iter().zip(words.iter().skip(1).map(Some).chain([None])) {
            if word.splits() || may_glob_to_option(word) {
                self.variables.require_inert(word);
            }
            if let Some(next) = next.filter(|_| word.may_be("-v") || word.may_be("-R")) {
                self.variables.require_inert(next);
            }
        }
        Some(())
    }

    fn printf(&mut self, words: &[Argument<'_>]) -> Option<()> {
        let options = Options::read(words, "", "v").or_else(|| {
            // Any other option is an error.
            words
                .first()
                .filter(|first| !first.text.starts_with("-v") && first.text != "-")
                .map(|_| Options { given: Vec::new(), operands: words })
        })?;
        options.values('v').try_for_each(|target| self.read_into(std::slice::from_ref(target), false))?;
        let Some((format, values)) = options.operands.split_first() else { return Some(()) };
        let ends_as_name =
            |end: &str| end.bytes().last().is_none_or(|byte| byte == b']') || end.bytes().all(is_name_byte);
        let may_be_option = match &format.unknown {
            Some(unknown) => {
                unknown.splits
                    || (format.text.is_empty() && ends_as_name(&unknown.suffix) && !values.is_empty())
            }
            None => format.glob.as_ref().is_some_and(|glob| glob.starts_with(['*', '?', '[', '-'])),
        };
        // `%n` assigns a count to the variable that its value names.
        if format.written().is_none_or(|format| format.contains('%') && format.contains('n')) {
            let counts = format.written().is_none_or(|format| {
                format.split('%').skip(1).any(|directive| {
                    directive
                        .trim_start_matches(|letter: char| {
                            "#'-+ .*hjlLtz".contains(letter) || letter.is_ascii_digit()
                        })
                        .starts_with('n')
                })
            });
            values.iter().filter(|_| counts).filter_map(name).for_each(|name| self.change(name));
            if counts && format.written().is_some() && values.iter().any(|value| value.exact().is_none()) {
                return None;
            }
        }
        (!may_be_option).then_some(())
    }

    fn read(&mut self, words: &[Argument<'_>]) -> Option<()> {
        let options = Options::read(words, "rs", "adnNptu")?;
        options.values('a').try_for_each(|array| self.read_into(std::slice::from_ref(array), true))?;
        self.read_into(options.operands, false)
    }

    fn read_into(&mut self, targets: &[Argument<'_>], is_array: bool) -> Option<()> {
        targets.iter().map(name).try_for_each(|name| {
            self.assign(name?, &Argument::anything());
            if is_array {
                self.variables.declare_array(name?);
            }
            Some(())
        })
    }

    /// `wait -p NAME` assigns, and `jobs -x` runs a command.
    fn wait(&mut self, words: &[Argument<'_>]) -> Option<()> {
        for word in Options::read(words, "nfl", "")
            .map(|options| options.operands)
            .or_else(|| (words.len() == 1).then_some(words))?
        {
            match &word.unknown {
                Some(unknown) if word.text.is_empty() => {
                    unknown.variables.as_ref()?.iter().for_each(|name| self.variables.evaluate(name))
                }
                _ if word.text.starts_with('-') && word.exact() != Some("-p") => return None,
                _ => word.glob.is_none().then_some(())?,
            }
        }
        Some(())
    }

    fn declare(&mut self, builtin: &str, words: &[Argument<'_>]) -> Option<()> {
        let only_marks = matches!(builtin, "export" | "readonly");
        let options = Options::read(words, if builtin == "export" { "np" } else { "aAigrxp" }, "")?;
        if options.has("A") {
            self.variables.hold(ARRAY_KEYS, &Argument::anything());
        }
        for word in options.operands {
            let assignment = split_assignment(word).filter(|_| word.is_one_word());
            let name =
                assignment.as_ref().map(|(name, _)| *name).or(word.exact()).filter(|name| is_name(name))?;
            match &assignment {
                Some((_, value)) => self.assign(name, value),
                None if only_marks || options.has("p") => {}
                None => self.change(name),
            }
            // An array that is declared from text reads the text as a list of words, and expands them.
            if assignment.is_some_and(|(_, value)| value.unknown.is_some() || value.text.contains('(')) {
                self.variables.declare_from_text(name);
            }
            if options.has("aA") {
                self.variables.declare_array(name);
            }
            if options.has("i") {
                self.variables.evaluate(name);
            }
        }
        Some(())
    }

    fn unset(&mut self, words: &[Argument<'_>]) -> Option<()> {
        Options::read(words, "fv", "")?.operands.iter().try_for_each(|word| {
            let name = word.exact().filter(|name| !name.contains('['))?;
            // Without it, these programs run as they would by default.
            if matches!(name, "PATH" | "HOME") {
                self.change(name);
            }
            self.functions.unset(name);
            Some(())
        })
    }

    fn arithmetic(&mut self, words: &[Argument<'_>]) -> Option<()> {
        for word in words {
            match word.exact().filter(|text| !text.contains(['[', '$', '`'])) {
                Some(text) => text
                    .split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
                    .filter(|part| is_name(part))
                    .for_each(|name| self.variables.evaluate(name)),
                None => self.doubt(EVALUATES_TEXT),
            }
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
