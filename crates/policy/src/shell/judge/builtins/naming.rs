//! Builtins that take a variable's name. Each gives nothing when it cannot tell which variable is meant.

use super::options::Options;
use super::split_assignment;
use crate::commands::Argument;
use crate::shell::judge::Judge;
use crate::shell::judge::variables::EVALUATES_TEXT;
use crate::shell::syntax::ARRAY_KEYS;
use crate::shell::{is_name, is_name_byte};

fn name<'w>(word: &'w Argument<'_>) -> Option<&'w str> {
    word.exact().filter(|name| is_name(name))
}

/// printf's `%n` assigns a count to the variable that its value names.
fn assigns_count(format: &str) -> bool {
    let is_modifier = |letter: char| "#'-+ .*hjlLtz".contains(letter) || letter.is_ascii_digit();
    format.split('%').skip(1).any(|directive| directive.trim_start_matches(is_modifier).starts_with('n'))
}

impl Judge<'_> {
    /// `test -v 'a[$(command)]'` runs the command.
    pub(super) fn test(&mut self, words: &[Argument<'_>]) -> Option<()> {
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

    pub(super) fn printf(&mut self, words: &[Argument<'_>]) -> Option<()> {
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
        if format.written().is_none_or(assigns_count) {
            values.iter().filter_map(name).for_each(|name| self.change(name));
            if format.written().is_some() && values.iter().any(|value| value.exact().is_none()) {
                return None;
            }
        }
        (!may_be_option).then_some(())
    }

    pub(super) fn read(&mut self, words: &[Argument<'_>]) -> Option<()> {
        let options = Options::read(words, "rs", "adnNptu")?;
        options.values('a').try_for_each(|array| self.read_into(std::slice::from_ref(array), true))?;
        self.read_into(options.operands, false)
    }

    pub(super) fn mapfile(&mut self, words: &[Argument<'_>]) -> Option<()> {
        self.read_into(Options::read(words, "t", "dnOsu")?.operands, true)
    }

    pub(super) fn getopts(&mut self, words: &[Argument<'_>]) -> Option<()> {
        let (_, rest) =
            words.split_first().filter(|(letters, _)| letters.is_one_word() && !letters.may_be("--"))?;
        self.read_into(rest.get(..1)?, false)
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
    pub(super) fn wait(&mut self, words: &[Argument<'_>]) -> Option<()> {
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

    pub(super) fn declare(&mut self, builtin: &str, words: &[Argument<'_>]) -> Option<()> {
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

    pub(super) fn unset(&mut self, words: &[Argument<'_>]) -> Option<()> {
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

    pub(super) fn arithmetic(&mut self, words: &[Argument<'_>]) -> Option<()> {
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
}
