//! The wide match that a deny or escalate rule makes: options anywhere, in any spelling.

use smallvec::{SmallVec, smallvec};

use super::argument::{Argument, Fit, Outline};
use super::programs::{self, Program, Scope};
use super::reading::{Form, Plain, Reading, Switch};
use super::rule::{STAR, wildcard};
use crate::wildcard::Wildcard;

/// One way to read a rule. It matches when its plain words lead the command's, and all its options are there.
#[derive(Debug, Clone)]
pub(super) struct Restriction {
    /// Each word's spellings.
    plain: Vec<Vec<Wildcard>>,
    /// From this word on, other operands may come between: they are items of one list.
    list_start: usize,
    options: Vec<Wanted>,
}

#[derive(Debug, Clone)]
struct Wanted {
    /// The key as written, then those that do the same.
    keys: Vec<Wildcard>,
    /// The starts of operands that do the same, such as the `+` of a forced refspec.
    operands: Vec<Wildcard>,
    value: Option<Wildcard>,
}

impl Restriction {
    /// A word after an option that the table does not know may be plain or its value, which gives two readings.
    pub(super) fn read(program: &'static Program, words: &[String]) -> Vec<Self> {
        let named = words.strip_suffix(&[STAR.to_string()]).unwrap_or(words);
        let arguments: Vec<_> = named.iter().map(Argument::literal).collect();
        let reading = Reading::new(program, &arguments);
        let is_ambiguous = reading.plain.iter().any(|plain| plain.skippable == Fit::Yes);
        let readings = [false, true].into_iter().take(1 + usize::from(is_ambiguous));
        readings.map(|as_values| Self::new(&reading, as_values)).collect()
    }

    fn new(reading: &Reading<'_>, as_values: bool) -> Self {
        let program = reading.program;
        let (values, words): (Vec<&Plain<'_>>, Vec<_>) =
            reading.plain.iter().partition(|plain| as_values && plain.skippable == Fit::Yes);
        let mut plain: Vec<_> = words.iter().map(|plain| spellings(&plain.word.text, program)).collect();
        let first = plain.first().and_then(|spellings| spellings.first().cloned());
        let is_named = |command: &&Scope| {
            first.as_ref().is_none_or(|first| command.names.iter().any(|name| first.matches(name.as_bytes())))
        };
        let commands: Vec<_> = program.commands.iter().filter(is_named).collect();
        if let Some(spellings) = plain.first_mut() {
            spellings.extend(commands.iter().flat_map(|command| &command.names).map(|name| wildcard(name)));
        }
        let lists = commands.iter().filter_map(|command| Some(command.list_after? + 1));
        let list_start = lists.chain(program.own.list_after).min().unwrap_or(usize::MAX);
        let scopes = [commands, vec![&program.own]].concat();
        let forms = || scopes.iter().flat_map(|scope| &scope.operand_forms);
        for (word, spellings) in words.iter().zip(&mut plain).skip(usize::from(!program.commands.is_empty()))
        {
            for word in synonyms(&word.word.text, program) {
                spellings.extend(
                    forms().map(|form| wildcard(&form.replace('*', &STAR.to_string()).replace('%', word))),
                );
            }
        }
        let is_value =
            |outline: &Outline<'_>| values.iter().any(|plain| std::ptr::eq(&*plain.word.text, outline.start));
        let options = named_switches(reading).flat_map(|switch| {
            let value = switch.value.filter(|value| switch.value_is_certain || is_value(value));
            Wanted::read(switch.key, value.map(|value| wildcard(value.start)), &scopes)
        });
        Self { options: options.collect(), plain, list_start }
    }

    pub(super) fn has_plain_words(&self) -> bool {
        !self.plain.is_empty()
    }

    pub(super) fn fit(&self, reading: &Reading<'_>) -> Fit {
        let mut options = self.options.iter().map(|wanted| wanted.fit(reading));
        let narrow = |fit: Fit, next: Fit| Some(fit.min(next)).filter(|&fit| fit != Fit::No);
        narrow(Fit::Yes, self.plain_fit(reading))
            .and_then(|fit| options.try_fold(fit, narrow))
            .unwrap_or(Fit::No)
    }

    /// Follows every reading at once: `reached[n]` is how surely one has matched just `n` of the rule's words.
    fn plain_fit(&self, reading: &Reading<'_>) -> Fit {
        let mut reached: SmallVec<[Fit; 8]> = smallvec![Fit::Yes];
        reached.resize(self.plain.len() + 1, Fit::No);
        for plain in &reading.plain {
            let (mut carried, mut spilled) = (Fit::No, Fit::No);
            let wanted = self.plain.iter().map(Some).chain([None]);
            for (at, (here, spellings)) in reached.iter_mut().zip(wanted).enumerate() {
                let must_be_next = spellings.is_some() && at < self.list_start;
                let stays = if must_be_next { plain.skippable.min(*here) } else { *here };
                let fit = || {
                    spellings
                        .into_iter()
                        .flatten()
                        .map(|word| plain.word.outline().fit(word))
                        .max()
                        .unwrap_or(Fit::No)
                };
                let moves = if *here == Fit::No || plain.is_value { Fit::No } else { fit().min(*here) };
                *here = stays.max(carried).max(spilled);
                carried = moves;
                if plain.word.splits() {
                    spilled = spilled.max(stays.max(moves).min(Fit::Maybe));
                }
            }
            if reached.iter().rev().skip(1).all(|&fit| fit == Fit::No) {
                break;
            }
        }
        reached.last().copied().unwrap_or(Fit::No)
    }
}

/// A plain word as written, then its synonyms and its other spellings as a path.
fn spellings(word: &str, program: &Program) -> Vec<Wildcard> {
    let path = Some(word.trim_start_matches("./").trim_end_matches('/'))
        .filter(|path| !path.is_empty() && !path.starts_with(STAR));
    let as_paths = path
        .into_iter()
        .flat_map(|path| [path.to_owned(), format!("{path}/"), format!("./{path}"), format!("./{path}/")]);
    // Only operands are paths: a subcommand has one spelling.
    let as_paths = as_paths.filter(|_| program.commands.is_empty() || word.contains(['/', '.']));
    synonyms(word, program).map(wildcard).chain(as_paths.map(|path| wildcard(&path))).collect()
}

fn synonyms<'a>(word: &'a str, program: &'a Program) -> impl Iterator<Item = &'a str> {
    let others = program.synonyms.iter().filter(move |same| same.contains(&word)).flatten().copied();
    [word].into_iter().chain(others)
}

/// The options that a rule asks for: a cluster's letters, or the whole of what is no cluster.
fn named_switches<'r, 'a>(reading: &'r Reading<'a>) -> impl Iterator<Item = &'r Switch<'a>> {
    let whole = |switch: &&Switch<'_>| switch.form == Form::Cluster { all_letters: false };
    let within_whole = move |letter: &Switch<'_>| {
        reading
            .switches
            .iter()
            .filter(whole)
            .any(|word| word.key.as_bytes().as_ptr_range().contains(&letter.key.as_ptr()))
    };
    reading.switches.iter().filter(move |switch| match switch.form {
        // `git checkout -- .` is about `.`, while `git checkout -- *` is about the `--`.
        Form::Word => switch.key != "-" || reading.plain.len() < 2,
        Form::Letter => !within_whole(switch),
        Form::Cluster { all_letters } => !all_letters,
    })
}

impl Wanted {
    fn read(key: &str, value: Option<Wildcard>, scopes: &[&Scope]) -> Vec<Self> {
        let mut effects = scopes.iter().flat_map(|scope| &scope.effects);
        match effects
            .find(|effect| effect.is_exact && programs::key(effect.cause) == key && scopes.len() <= 2)
        {
            Some(effect) => effect.keys.iter().map(|key| Self::new(key, None, scopes)).collect(),
            None => vec![Self::new(key, value, scopes)],
        }
    }

    fn new(key: &str, value: Option<Wildcard>, scopes: &[&Scope]) -> Self {
        let written = wildcard(key);
        let (mut keys, mut operands) = (Vec::new(), Vec::new());
        for scope in scopes {
            let spellings = |is_wanted: &dyn Fn(&str) -> bool| {
                let options = scope.options.iter().filter(|keys| keys.iter().any(|key| is_wanted(key)));
                options.flatten().copied().collect::<Vec<_>>()
            };
            let same = spellings(&|key| written.matches(key.as_bytes()));
            for effect in
                scope.effects.iter().filter(|effect| effect.keys.iter().any(|key| same.contains(key)))
            {
                match effect.cause.strip_suffix('*') {
                    Some(start) => operands.push(wildcard(&format!("{start}{STAR}"))),
                    None => keys.extend(spellings(&|key| key == programs::key(effect.cause))),
                }
            }
            keys.extend(same);
        }
        keys.sort_unstable();
        keys.dedup();
        Self { keys: [written].into_iter().chain(keys.into_iter().map(wildcard)).collect(), operands, value }
    }

    fn fit(&self, reading: &Reading<'_>) -> Fit {
        let given =
            reading.switches.iter().filter(|switch| self.is_spelt(switch, reading.program)).map(|switch| {
                self.value
                    .as_ref()
                    .map_or(Fit::Yes, |wanted| switch.value.map_or(Fit::No, |value| value.fit(wanted)))
            });
        let by_operand = self.operands.iter().flat_map(|start| {
            reading.plain.iter().filter(|plain| !plain.is_value).map(|plain| plain.word.outline().fit(start))
        });
        let is_open =
            reading.any_option || reading.open.iter().any(|&word| self.may_be(word, reading.program));
        given.chain(by_operand).chain(is_open.then_some(Fit::Maybe)).max().unwrap_or(Fit::No)
    }

    fn is_spelt(&self, switch: &Switch<'_>, program: &Program) -> bool {
        let given = switch.key.as_bytes();
        let may_abbreviate = program.abbreviates && !switch.is_listed && matches!(given, [b'-', _, ..]);
        self.keys.iter().any(|key| {
            key.matches(given) || (may_abbreviate && key.prefix().take(given.len()).eq(given.iter().copied()))
        })
    }

    /// Whether a run-time word, given without its first dash, could be this option.
    fn may_be(&self, Outline { start, end }: Outline<'_>, program: &Program) -> bool {
        let end = end.unwrap_or_default();
        // The known end could belong to a value, as in `--force=x.txt` or `-fox.txt`, unless no option takes one.
        let takes_no_values =
            program.commands.is_empty() && !program.names.is_empty() && !program.own.has_short_value_option();
        let end_fits = !takes_no_values
            || self.value.is_some()
            || end.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        end_fits
            && self.keys.iter().any(|key| {
                let is_letter = key.is_literal() && key.prefix().count() == 1 && !program.one_dash;
                if is_letter { !start.starts_with('-') } else { key.may_match(start, "") }
            })
    }
}
