//! Sorting a command's words into options and plain words, keeping every reading that cannot be ruled out.

use smallvec::SmallVec;

use super::argument::{Argument, Fit, Outline};
use super::programs::{Program, Scope};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// `--name`, or a one-dash program's `-name`.
    Word,
    /// One letter of a cluster.
    Letter,
    /// A whole cluster, which is also listed letter by letter as far as it is letters.
    Cluster { all_letters: bool },
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Switch<'a> {
    pub(super) key: &'a str,
    pub(super) form: Form,
    /// Whether the table lists it, so that it is no abbreviation.
    pub(super) is_listed: bool,
    /// What is its value, or might be.
    pub(super) value: Option<Outline<'a>>,
    pub(super) value_is_certain: bool,
    pub(super) value_is_text: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Plain<'a> {
    pub(super) word: &'a Argument<'a>,
    /// Whether there is a reading in which it is an option or a value instead.
    pub(super) skippable: Fit,
    /// Whether it is a value, and plain only in the words that it splits into.
    pub(super) is_value: bool,
}

/// What the word before makes of the next one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Next {
    Fresh,
    Value,
    /// It follows an option that the table does not know (`Yes`), or a run-time word (`Maybe`).
    EitherWay(Fit),
}

#[derive(Debug)]
pub(super) struct Reading<'a> {
    pub(super) program: &'static Program,
    pub(super) switches: SmallVec<[Switch<'a>; 8]>,
    pub(super) plain: SmallVec<[Plain<'a>; 8]>,
    /// Run-time words that could be options, with their first dash if it is known.
    pub(super) open: Vec<Outline<'a>>,
    /// Whether a run-time word could be any options at all.
    pub(super) any_option: bool,
    /// The subcommand's options, once a word that may be a subcommand has passed.
    command: Option<Option<&'static Scope>>,
    options_ended: bool,
}

impl<'a> Reading<'a> {
    pub(super) fn new(program: &'static Program, words: &'a [Argument<'a>]) -> Self {
        let (switches, plain, open) = Default::default();
        let mut reading =
            Self { program, switches, plain, open, any_option: false, command: None, options_ended: false };
        let mut next = Next::Fresh;
        for (at, word) in words.iter().enumerate() {
            next = reading.take(word, next, words.get(at + 1).map(Argument::outline));
        }
        reading
    }

    /// The scope that lists an option, and whether it takes a value there.
    fn look_up(&self, key: &str) -> Option<(&'static Scope, bool)> {
        let has_own = self.command.is_none() || self.program.inherits || self.program.commands.is_empty();
        let mut scopes = self.command.flatten().into_iter().chain(has_own.then_some(&self.program.own));
        scopes.find_map(|scope| Some((scope, scope.takes_value(key)?)))
    }

    fn take(&mut self, word: &'a Argument<'a>, this: Next, following: Option<Outline<'a>>) -> Next {
        let skippable = if let Next::EitherWay(fit) = this { fit } else { Fit::No };
        let is_operand =
            self.options_ended || word.unknown.as_ref().is_some_and(|unknown| unknown.is_operand);
        if word.splits() {
            return self.take_splitting(word, this, is_operand);
        }
        if this == Next::Value {
            return Next::Fresh;
        }
        let Outline { start, end } = word.outline();
        let is_toolchain = self.program.toolchain && self.plain.is_empty() && start.starts_with('+');
        let next = match start.strip_prefix('-').filter(|_| !is_operand) {
            Some("-") if end.is_none() => {
                self.options_ended = this == Next::Fresh;
                self.take_word("-", None, None);
                return Next::Fresh;
            }
            Some(key) if end.is_some() || !key.is_empty() => self.take_option(key, end, following),
            _ if is_toolchain => {
                self.take_word(start, None, None);
                Next::Fresh
            }
            None if start.is_empty() && end.is_some() && !is_operand => {
                self.open.push(word.outline());
                self.take_plain(word, skippable.max(Fit::Maybe));
                Next::EitherWay(Fit::Maybe)
            }
            _ => {
                self.take_plain(word, skippable);
                Next::Fresh
            }
        };
        // If this option is really the last one's value, then it takes none of its own.
        if next == Next::Value && this != Next::Fresh { Next::EitherWay(Fit::Yes) } else { next }
    }

    fn take_splitting(&mut self, word: &'a Argument<'a>, this: Next, is_operand: bool) -> Next {
        let may_be_option = !is_operand && word.text.starts_with('-');
        let skippable =
            if word.text.is_empty() || may_be_option || this != Next::Fresh { Fit::Maybe } else { Fit::No };
        self.any_option |= !is_operand;
        self.command.get_or_insert(None);
        self.plain.push(Plain { word, skippable, is_value: this == Next::Value || may_be_option });
        if is_operand { Next::Fresh } else { Next::EitherWay(Fit::Maybe) }
    }

    fn take_plain(&mut self, word: &'a Argument<'a>, skippable: Fit) {
        if self.command.is_none() && word.written().is_some_and(|text| self.program.fillers.contains(&text)) {
            return self.plain.push(Plain { word, skippable: Fit::Yes, is_value: false });
        }
        let certain = word.written().filter(|_| skippable == Fit::No);
        self.command.get_or_insert_with(|| certain.and_then(|name| self.program.command(name)));
        self.plain.push(Plain { word, skippable, is_value: false });
    }

    /// `end` is the known end of a word whose middle is unknown.
    fn take_option(&mut self, key: &'a str, end: Option<&'a str>, following: Option<Outline<'a>>) -> Next {
        if !key.starts_with('-') && !self.program.one_dash {
            return self.take_cluster(key, end, following);
        }
        let key = if self.program.one_dash { super::programs::key(key) } else { key };
        match key.split_once('=') {
            Some((key, start)) => {
                self.take_word(key, Some(Outline { start, end }), None);
                Next::Fresh
            }
            None if end.is_some() => {
                self.open.push(Outline { start: key, end });
                Next::EitherWay(Fit::Maybe)
            }
            None => self.take_word(key, None, following),
        }
    }

    fn take_word(
        &mut self,
        key: &'a str,
        attached: Option<Outline<'a>>,
        following: Option<Outline<'a>>,
    ) -> Next {
        self.push_switch(key, Form::Word, attached, following)
    }

    fn push_switch(
        &mut self,
        key: &'a str,
        form: Form,
        attached: Option<Outline<'a>>,
        following: Option<Outline<'a>>,
    ) -> Next {
        let (scope, takes_value) = self.look_up(key).unzip();
        let value_is_text = scope.is_some_and(|scope| scope.texts.contains(&key));
        let value = attached.or(following.filter(|_| takes_value != Some(false)));
        let value_is_certain = takes_value == Some(true) || (attached.is_some() && form != Form::Letter);
        self.switches.push(Switch {
            key,
            form,
            is_listed: takes_value.is_some(),
            value,
            value_is_certain,
            value_is_text,
        });
        match takes_value {
            Some(true) => Next::Value,
            Some(false) => Next::Fresh,
            None => Next::EitherWay(Fit::Yes),
        }
    }

    fn take_cluster(
        &mut self,
        cluster: &'a str,
        end: Option<&'a str>,
        following: Option<Outline<'a>>,
    ) -> Next {
        let (mut rest, mut next, mut is_sure) = (cluster, Next::Fresh, true);
        while let Some((letter, after)) = rest
            .split_at_checked(1)
            .filter(|(letter, _)| letter.bytes().all(|byte| byte.is_ascii_alphanumeric()))
        {
            let attached = (!after.is_empty() || end.is_some())
                .then(|| Outline { start: after.trim_start_matches('='), end });
            next = self.push_switch(letter, Form::Letter, attached, following);
            rest = after;
            if next == Next::Value && attached.is_some() {
                // An attached value that turns out empty leaves the option to take the next word.
                return if after.is_empty() && end == Some("") {
                    Next::EitherWay(Fit::Maybe)
                } else {
                    Next::Fresh
                };
            }
            is_sure &= !matches!(next, Next::EitherWay(_));
        }
        if end.is_some() {
            self.open.push(Outline { start: cluster, end });
            return Next::EitherWay(Fit::Maybe);
        }
        // A NUL stands for `*` when a rule is read.
        let all_letters = rest.len() < cluster.len() && matches!(rest, "" | "\0");
        let (key, attached) = cluster
            .split_once('=')
            .map_or((cluster, None), |(key, start)| (key, Some(Outline { start, end })));
        self.push_switch(key, Form::Cluster { all_letters }, attached, following);
        if is_sure && all_letters { next } else { Next::EitherWay(Fit::Yes) }
    }
}
