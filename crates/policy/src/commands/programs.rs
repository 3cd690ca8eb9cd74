//! The table of common programs, read from `programs.txt`.
//!
//! An option is known by its *key*: its spelling without the first dash, so `f` is `-f` and `-force` is `--force`.

use std::sync::LazyLock;

use foldhash::HashMap;

type Names = Vec<&'static str>;

#[derive(Debug, Default)]
pub(super) struct Program {
    pub(super) names: Names,
    pub(super) abbreviates: bool,
    pub(super) inherits: bool,
    pub(super) one_dash: bool,
    pub(super) toolchain: bool,
    /// Words that may stand before a subcommand and change nothing.
    pub(super) fillers: Names,
    /// Plain words that mean the same.
    pub(super) synonyms: Vec<Names>,
    pub(super) own: Scope,
    pub(super) commands: Vec<Scope>,
}

/// A program's own options, or a subcommand's.
#[derive(Debug, Default)]
pub(super) struct Scope {
    pub(super) names: Names,
    /// Each option's keys.
    pub(super) options: Vec<Names>,
    takes_value: HashMap<&'static str, bool>,
    /// The keys whose value is never a path.
    pub(super) texts: Names,
    pub(super) effects: Vec<Effect>,
    /// Other ways to write an operand, with `%` for it.
    pub(super) operand_forms: Names,
    /// How many operands lead, if the rest are a list in which each counts alike.
    pub(super) list_after: Option<usize>,
}

/// An option, or an operand with a certain start, that does what other options do.
#[derive(Debug)]
pub(super) struct Effect {
    /// As written in the table.
    pub(super) cause: &'static str,
    pub(super) keys: Names,
    /// Whether it does no more than they do.
    pub(super) is_exact: bool,
}

impl Scope {
    /// Whether the option takes a value, if it is known.
    pub(super) fn takes_value(&self, key: &str) -> Option<bool> {
        self.takes_value.get(key).copied()
    }

    pub(super) fn has_short_value_option(&self) -> bool {
        self.takes_value.iter().any(|(key, &takes)| takes && key.len() == 1)
    }

    fn describe(&mut self, keyword: &str, mut words: impl Iterator<Item = &'static str>) {
        if keyword == "operand" {
            self.operand_forms.extend(words);
        } else if keyword == "list" {
            self.list_after = Some(words.count());
        } else if let "flag" | "value" | "text" = keyword {
            for spellings in words {
                let keys: Names = spellings.split(',').map(key).collect();
                self.takes_value.extend(keys.iter().map(|&key| (key, keyword != "flag")));
                self.texts.extend(keys.iter().filter(|_| keyword == "text"));
                self.options.push(keys);
            }
        } else if let Some(cause) = words.next() {
            self.effects.push(Effect { cause, keys: words.map(key).collect(), is_exact: keyword == "means" });
        }
    }
}

pub(super) fn key(spelling: &str) -> &str {
    spelling.strip_prefix('-').unwrap_or(spelling)
}

impl Program {
    /// What is known of the program with this base name, which may be nothing.
    pub(super) fn named(name: &str) -> &'static Self {
        static TABLE: LazyLock<Vec<Program>> = LazyLock::new(read_table);
        static BY_NAME: LazyLock<HashMap<&str, &Program>> = LazyLock::new(|| {
            TABLE.iter().flat_map(|program| program.names.iter().map(move |&name| (name, program))).collect()
        });
        static UNKNOWN: LazyLock<Program> = LazyLock::new(Program::default);
        BY_NAME.get(name).copied().unwrap_or(&UNKNOWN)
    }

    pub(super) fn command(&self, word: &str) -> Option<&Scope> {
        self.commands.iter().find(|command| command.names.contains(&word))
    }
}

fn read_table() -> Vec<Program> {
    let mut programs: Vec<Program> = Vec::new();
    for line in include_str!("programs.txt").lines().filter(|line| !line.starts_with('#')) {
        let mut words = line.split_ascii_whitespace();
        let Some(keyword) = words.next() else { continue };
        let mut names = || words.next().unwrap_or_default().split(',').collect();
        match (keyword, programs.last_mut()) {
            ("program", _) => {
                let names = names();
                let has = |name| words.clone().any(|word| word == name);
                let [abbreviates, inherits, one_dash, toolchain] =
                    ["abbreviates", "inherits", "one-dash", "toolchain"].map(has);
                programs.push(Program {
                    names,
                    abbreviates,
                    inherits,
                    one_dash,
                    toolchain,
                    ..Program::default()
                });
            }
            ("command", Some(program)) => program.commands.push(Scope { names: names(), ..Scope::default() }),
            ("filler", Some(program)) => program.fillers = names(),
            ("same", Some(program)) => program.synonyms.push(names()),
            (_, Some(program)) => {
                program.commands.last_mut().unwrap_or(&mut program.own).describe(keyword, words)
            }
            (_, None) => {}
        }
    }
    programs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_well_formed() {
        for line in
            include_str!("programs.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
        {
            let keyword = line.split_whitespace().next().unwrap();
            assert!(
                [
                    "program", "command", "filler", "same", "flag", "value", "text", "operand", "list",
                    "means", "implies"
                ]
                .contains(&keyword),
                "{line}"
            );
        }
        for scope in read_table().iter().flat_map(|program| program.commands.iter().chain([&program.own])) {
            assert_eq!(
                scope.options.concat().len(),
                scope.takes_value.len(),
                "a repeated option in {scope:?}"
            );
            for effect in &scope.effects {
                assert!(effect.keys.iter().all(|key| scope.takes_value(key).is_some()), "{effect:?}");
                assert!(
                    effect.cause.ends_with('*') || scope.takes_value(key(effect.cause)).is_some(),
                    "{effect:?}"
                );
            }
        }
    }
}
