//! Programs whose job is to start another: wrappers, shells and `find`.

use std::borrow::Cow;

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

/// A program that takes options, then some operands, then a command.
#[derive(Debug)]
struct Wrapper {
    trust: Trust,
    /// Options with no value, or only an attached one.
    flags: &'static str,
    values: &'static str,
    operands: usize,
}

fn wrapper(name: &str) -> Option<Wrapper> {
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
    fn inner<'a>(&self, command: &Command<'a>) -> Result<Option<Inner<'a>>, &'static str> {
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

/// What a shell runs with `-c`: nothing if it reads a file or its input.
fn script<'a>(command: &Command<'a>) -> Result<Option<Inner<'a>>, &'static str> {
    let (mut words, mut has_script) = (command.arguments.iter(), false);
    let mut understood = true;
    let operand = loop {
        let Some(word) = words.next() else { break None };
        match word.exact() {
            Some("--" | "-") => break words.next(),
            Some("--login" | "--norc" | "--noprofile" | "--noediting") => {}
            Some(long) if long.starts_with("--") => understood = false,
            Some(letters) if letters.starts_with(['-', '+']) => {
                for letter in letters.chars().skip(1) {
                    has_script |= letter == 'c';
                    understood &= match letter {
                        'o' | 'O' => words
                            .next()
                            .and_then(Argument::exact)
                            .is_some_and(crate::shell::is_harmless_option),
                        letter => "celuxvnfEC".contains(letter),
                    };
                }
            }
            _ => break Some(word),
        }
    };
    let mentions_script =
        || command.arguments.iter().any(|word| word.text.starts_with('-') && word.text.contains('c'));
    match operand {
        _ if !understood && mentions_script() => Err(NOT_UNDERSTOOD),
        Some(word) if has_script => {
            let text = word.exact().ok_or("the text that it runs is known only at run time")?;
            Ok(Some(Inner::Script { text, is_bash: command.name == "bash" }))
        }
        _ => Ok(None),
    }
}

const FIND_ACTIONS: [&str; 4] = ["-exec", "-execdir", "-ok", "-okdir"];

/// The commands of find's `-exec` and its kin.
fn find_actions<'a>(mut words: &'a [Argument<'a>]) -> Vec<Inner<'a>> {
    let mut inner = Vec::new();
    if hides_action(words) {
        inner.push(Inner::Unknown("a word known only at run time could make find run a command"));
    }
    let is_action = |word: &Argument<'_>| word.written().is_some_and(|text| FIND_ACTIONS.contains(&text));
    while let Some([action, rest @ ..]) = words.iter().position(is_action).and_then(|at| words.get(at..)) {
        // In `-name -exec -exec curl \;` the first is a value. No program's name starts with a dash.
        if rest.first().is_some_and(|next| next.text.starts_with('-')) {
            words = rest;
            continue;
        }
        let ends = |pair: &[Argument<'_>]| match pair {
            [before, word] => {
                word.written() == Some(";")
                    || (word.written() == Some("+")
                        && before.text.contains("{}")
                        && action.text.starts_with("-exec"))
            }
            _ => false,
        };
        let length = rest.windows(2).position(ends).map_or(rest.len(), |at| at + 1);
        let (command, after) = rest.split_at_checked(length).unwrap_or_default();
        let splits = after.first().is_some_and(|end| end.text == "+");
        let mut command = command.to_vec();
        command.iter_mut().for_each(|word| {
            substitute(word, "{}", &Unknown { splits, is_operand: true, ..Unknown::default() })
        });
        let folder = action.text.ends_with("dir").then(Argument::anything);
        inner.push(Inner::Program { words: command.into(), assignments: &[], folder, needs_grant: true });
        words = after;
    }
    inner
}

/// Whether run-time words could start an action, or end one early so that another follows.
fn hides_action(words: &[Argument<'_>]) -> bool {
    let may_end = |word: &Argument<'_>| word.may_be(";") || word.may_be("+");
    let last_end = words.iter().rposition(may_end).unwrap_or(0);
    let mut ended_early = false;
    words.iter().enumerate().any(|(at, word)| {
        let may_start = FIND_ACTIONS.iter().any(|action| word.may_be(action))
            && at + 2 <= last_end
            && words.get(at + 1).is_some_and(|next| !next.text.starts_with(['-', '(', ')', '!']));
        let inside_action = || {
            words
                .get(..at)
                .unwrap_or_default()
                .iter()
                .rev()
                .take(64)
                .take_while(|word| word.written() != Some(";"))
                .any(|word| word.written().is_some_and(|text| FIND_ACTIONS.contains(&text)))
        };
        let hides = match &word.unknown {
            Some(unknown) => {
                (unknown.splits && !unknown.is_operand) || (may_start && (ended_early || !inside_action()))
            }
            None => may_start && ended_early,
        };
        ended_early = word.written() != Some(";")
            && (ended_early || (word.unknown.is_some() && may_end(word) && inside_action()));
        hides
    })
}

impl<'a> Launch<'a> {
    pub(crate) fn of(command: &Command<'a>) -> Self {
        let (inner, trust) = match (command.name, wrapper(command.name)) {
            (_, Some(wrapper)) => (wrapper.inner(command), wrapper.trust),
            ("sh" | "bash" | "dash" | "ash" | "ksh" | "zsh", _) => (script(command), Trust::Transparent),
            ("find", _) => return Self { needs_grant: true, inner: find_actions(command.arguments) },
            (name, _) => {
                return Self {
                    needs_grant: !(INERT.contains(&name) && command.is_standard()),
                    inner: Vec::new(),
                };
            }
        };
        let inner = inner.unwrap_or_else(|why| (trust != Trust::Ordinary).then_some(Inner::Unknown(why)));
        let is_transparent = trust == Trust::Transparent && inner.is_some() && command.is_standard();
        Self { needs_grant: !is_transparent, inner: inner.into_iter().collect() }
    }

    /// Whether an exec needs no grant, because the kernel will show each program that it starts.
    pub(crate) fn passes_through(command: &Command<'a>) -> bool {
        !Self::of(command).needs_grant
    }
}
