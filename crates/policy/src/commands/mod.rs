//! Command rules, applied to one program and its arguments.

mod argument;
mod launch;
mod paths;
mod programs;
mod reading;
mod restriction;
pub(crate) mod rule;

use std::cell::OnceCell;

use camino::Utf8Path;
use foldhash::{HashMap, HashSet};

use self::argument::Fit;
pub use self::argument::escape_word;
pub(crate) use self::argument::{Argument, Unknown};
pub(crate) use self::launch::{Inner, Launch, without_version};
use self::programs::Program;
use self::reading::Reading;
use self::restriction::Restriction;
use self::rule::{Permission, STAR};
use crate::finding::Unreadable;
use crate::lists::{Breadth, Catalogue, Hits, List, Mark, Outcome, Terms};
use crate::verdict::Subject;
use crate::wildcard::Wildcard;
use crate::{Block, Decision, Policy, Verdict};

/// How many of a command's words a reason shows.
const SHOWN_WORDS: usize = 64;

/// A program that is known before it runs, with its arguments.
#[derive(Debug)]
pub(crate) struct Command<'a> {
    /// The program as written.
    pub(crate) program: &'a str,
    /// Its base name.
    pub(crate) name: &'a str,
    pub(crate) arguments: &'a [Argument<'a>],
    reading: OnceCell<Box<Reading<'a>>>,
}

impl<'a> Command<'a> {
    pub(crate) fn new(words: &'a [Argument<'a>]) -> Option<Self> {
        let (program, arguments) = words.split_first()?;
        let program = program.exact()?;
        Some(Self { program, name: base_name(program), arguments, reading: OnceCell::new() })
    }

    /// A keyword or an assignment, as a command that rules can name.
    pub(crate) fn named(name: &'a str) -> Self {
        Self { program: name, name, arguments: &[], reading: OnceCell::new() }
    }

    /// Whether the program is written as a bare name, or as that name in a standard folder.
    pub(crate) fn is_standard(&self) -> bool {
        matches!(self.program.strip_suffix(self.name), Some("" | "/usr/bin/" | "/bin/" | "/usr/local/bin/"))
    }

    fn reading(&self) -> &Reading<'a> {
        self.reading.get_or_init(|| Box::new(Reading::new(Program::named(self.name), self.arguments)))
    }

    /// Its words that are no options, nor known to be their values.
    fn operands(&self) -> impl Iterator<Item = &Argument<'a>> {
        self.reading().plain.iter().map(|plain| plain.word)
    }

    /// Its words, but for those that the table knows to be text, such as a commit message.
    fn words_beside_text(&self) -> impl Iterator<Item = (usize, &Argument<'a>)> {
        let end = |text: &str| text.as_bytes().as_ptr_range().end;
        let texts = self.reading().switches.iter().filter(|switch| switch.value_is_text);
        let ends: HashSet<_> =
            texts.filter_map(|switch| switch.value).map(|value| end(value.start)).collect();
        self.arguments.iter().enumerate().filter(move |(_, word)| !ends.contains(&end(&word.text)))
    }

    /// Whether the command defines a git alias, which its later words could then use for anything.
    fn defines_alias(&self) -> bool {
        let is_alias = |value: &str| value.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("alias."));
        let mut settings =
            self.reading().switches.iter().filter(|switch| matches!(switch.key, "c" | "-config-env"));
        self.name == "git" && settings.any(|switch| switch.value.is_some_and(|value| is_alias(value.start)))
    }

    pub(crate) fn subject(&self) -> Subject<'static> {
        let words = self.arguments.iter().take(SHOWN_WORDS).map(Argument::spell);
        let more = (self.arguments.len() > SHOWN_WORDS).then(|| "*".to_owned());
        Subject::Command(
            [escape_word(self.program)].into_iter().chain(words).chain(more).collect::<Vec<_>>().join(" "),
        )
    }

    /// The verdict of the command rules on this command alone, whatever it starts.
    pub(crate) fn judge<'p>(&self, policy: &'p Policy, needs_grant: bool) -> Verdict<'p> {
        let (mut strictest, mut is_proved) = (Decision::Allow, true);
        let (layer, outcome) = policy.strictest(|layer| {
            let (outcome, proved) = layer.commands.judge(self, needs_grant);
            if outcome.decision > strictest || outcome.is_denied_by_rule() {
                (strictest, is_proved) = (outcome.decision, proved);
            }
            outcome
        });
        if outcome.decision == Decision::Allow {
            return Verdict::new(layer, outcome, Subject::Whole);
        }
        let verdict = Verdict::new(layer, outcome, self.subject());
        if is_proved { verdict } else { verdict.because("a word known only at run time could make it match") }
    }
}

pub(crate) fn base_name(program: &str) -> &str {
    program.rsplit_once('/').map_or(program, |(_, name)| name)
}

#[derive(Debug)]
enum Matcher {
    Narrow(Permission),
    Wide(Restriction),
}

#[derive(Debug, Default)]
struct Index {
    by_name: HashMap<String, Vec<(Matcher, Mark)>>,
    /// Rules with a wildcard in the program, each with the base names that a restriction is for.
    others: Vec<(Wildcard, Matcher, Mark)>,
}

impl Index {
    fn insert(&mut self, words: &[String], mark: Mark) -> Result<(), Unreadable> {
        let Some((program, words)) =
            words.split_first().filter(|(program, _)| !base_name(program).is_empty())
        else {
            return Err(Unreadable::new("it names no program", "start it with a program, such as `git *`"));
        };
        let name = base_name(program);
        let known = Program::named(name);
        if mark.permits() {
            let matcher = Matcher::Narrow(Permission::new(program, words));
            if program.contains(STAR) {
                self.others.push((Wildcard::parse("*"), matcher, mark));
            } else {
                self.by_name.entry(name.to_owned()).or_default().push((matcher, mark));
            }
            return Ok(());
        }
        for restriction in Restriction::read(known, words) {
            if name.contains(STAR) {
                self.others.push((rule::wildcard(name), Matcher::Wide(restriction), mark));
                continue;
            }
            for name in known.names.iter().copied().filter(|other| *other != name).chain([name]) {
                self.by_name
                    .entry(name.to_owned())
                    .or_default()
                    .push((Matcher::Wide(restriction.clone()), mark));
            }
        }
        Ok(())
    }

    fn visit(&self, command: &Command<'_>, mut visit: impl FnMut(Mark, Fit)) {
        let named =
            |name| self.by_name.get(name).into_iter().flatten().map(|(matcher, mark)| (matcher, *mark));
        let others = self.others.iter().filter(|(name, ..)| name.matches(command.name.as_bytes()));
        for (matcher, mark) in named(command.name).chain(others.map(|(_, matcher, mark)| (matcher, *mark))) {
            visit(
                mark,
                match matcher {
                    Matcher::Narrow(permission) => permission.matches(command).into(),
                    Matcher::Wide(restriction) => match restriction.fit(command.reading()) {
                        Fit::No if command.defines_alias() => Fit::Maybe,
                        fit => fit,
                    },
                },
            );
        }
        // git installs its subcommands as programs too: `git-push` is `git push`.
        if let Some(subcommand) = command.name.strip_prefix("git-") {
            let words = [&[Argument::literal(subcommand)], command.arguments].concat();
            let reading = Reading::new(Program::named("git"), &words);
            for (matcher, mark) in named("git") {
                if let Matcher::Wide(restriction) = matcher
                    && restriction.has_plain_words()
                {
                    visit(mark, restriction.fit(&reading));
                }
            }
        }
    }
}

#[derive(Debug)]
pub(crate) struct CommandRules {
    pub(crate) terms: Terms,
    index: Index,
    /// Whether some rule refuses or escalates any command, whatever the grant.
    restricts: bool,
    /// Whether one of them could match `NAME=VALUE`.
    pub(crate) restricts_assignments: bool,
}

impl CommandRules {
    pub(crate) fn new(
        catalogue: &mut Catalogue,
        block: Option<&Block>,
        unmentioned: Breadth,
        home: Option<&Utf8Path>,
    ) -> Self {
        let (mut index, mut restricts, mut restricts_assignments) = (Index::default(), false, false);
        let terms = catalogue.block("proc", block, unmentioned, &mut |text, mark| {
            restricts |= !mark.permits();
            restricts_assignments |=
                !mark.permits() && text.split(' ').next().is_some_and(|first| first.contains(['=', '*']));
            // Claude Code writes "and any words" as `:*`. A restriction in that form must not match nothing.
            if let Some(start) = text
                .strip_suffix(":*")
                .filter(|start| !mark.permits() && !start.ends_with([' ', '\\']) && !start.is_empty())
            {
                index.insert(&rule::words(start, home)?, mark)?;
            }
            index.insert(&rule::words(text, home)?, mark)
        });
        Self { terms, index, restricts, restricts_assignments }
    }

    /// The rules that surely match, and those with the restrictions that might.
    pub(crate) fn hits(&self, command: &Command<'_>) -> (Hits, Hits) {
        let (mut sure, mut possible) = (Hits::NONE, Hits::NONE);
        self.index.visit(command, |mark, fit| {
            if fit == Fit::Yes {
                sure.add(mark);
            }
            if fit != Fit::No {
                possible.add(mark);
            }
        });
        (sure, possible)
    }

    /// The outcome, and whether it is proved.
    fn judge(&self, command: &Command<'_>, needs_grant: bool) -> (Outcome, bool) {
        let outcome = |hits: &Hits| {
            if needs_grant {
                self.terms.judge(hits)
            } else {
                hits.restriction(List::Deny, List::Escalate).unwrap_or(Outcome::FREE)
            }
        };
        let (sure, possible) = self.hits(command);
        match (outcome(&sure), outcome(&possible)) {
            (Outcome { decision: Decision::Allow, .. }, feared) if feared.decision != Decision::Allow => {
                let decision = if self.terms.is_closed() { Decision::Deny } else { Decision::Escalate };
                (Outcome { decision, rule: feared.rule }, false)
            }
            (sure, _) => (sure, true),
        }
    }

    pub(crate) fn allows_everything(&self) -> bool {
        let is_lone_star = |(_, matcher, mark): &(Wildcard, Matcher, Mark)| {
            mark.list == List::Grant
                && matches!(matcher, Matcher::Narrow(permission) if permission.is_everything())
        };
        !self.restricts && (self.terms.grants_everything() || self.index.others.iter().any(is_lone_star))
    }
}
