//! What every block has in common: its lists of rules, and how their matches become a decision.

use std::fmt;

use crate::finding::Unreadable;
use crate::{Block, Decision, Finding, Grant, Otherwise, Rules};

/// The most bytes that a rule may hold.
const MAX_RULE: usize = 4096;

/// Where a rule is in its document.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct RuleKey {
    /// `fs`, `network`, `proc`, `tools` or `env`.
    pub block: &'static str,
    /// `allow`, `read`, `write`, `deny`, `escalate`, `deny.write` or `escalate.write`.
    pub list: &'static str,
    /// Its place in the list, from zero.
    pub index: usize,
}

impl fmt::Display for RuleKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}[{}]", self.block, self.list, self.index)
    }
}

/// One rule of a layer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rule {
    text: Box<str>,
    key: RuleKey,
    list: List,
}

impl Rule {
    /// The rule as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Where it was written.
    pub fn key(&self) -> RuleKey {
        self.key
    }

    /// Its text without the `!`, and what it is to its list.
    pub(crate) fn parts(&self) -> (&str, Mark) {
        let (text, exception) = split_exception(&self.text);
        (text, Mark { list: self.list, exception, rule: RuleId::MIN })
    }
}

/// A rule's place among all of its layer's rules.
pub(crate) type RuleId = u32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum List {
    /// `allow`, or `read` in `fs`.
    Grant,
    WriteGrant,
    Deny,
    DenyWrite,
    Escalate,
    EscalateWrite,
}

impl List {
    pub(crate) const COUNT: u32 = 6;

    pub(crate) fn is_grant(self) -> bool {
        matches!(self, Self::Grant | Self::WriteGrant)
    }

    pub(crate) const fn rules(self) -> Slot {
        Slot(self as u8)
    }

    pub(crate) const fn exceptions(self) -> Slot {
        Slot(self as u8 + 8)
    }

    fn name(self, block: &str) -> &'static str {
        match self {
            Self::Grant if block == "fs" => "read",
            Self::Grant => "allow",
            Self::WriteGrant => "write",
            Self::Deny => "deny",
            Self::DenyWrite => "deny.write",
            Self::Escalate => "escalate",
            Self::EscalateWrite => "escalate.write",
        }
    }
}

/// A list's rules, or its exceptions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Slot(u8);

impl Slot {
    /// Takes the lowest slot out of a set of them.
    #[inline]
    pub(crate) fn take_first(slots: &mut u16) -> Option<Self> {
        let first = (*slots != 0).then(|| Self(slots.trailing_zeros() as u8))?;
        *slots &= slots.wrapping_sub(1);
        Some(first)
    }

    pub(crate) const fn bit(self) -> u16 {
        1 << self.0
    }
}

/// A rule, and what it is to its list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) list: List,
    pub(crate) exception: bool,
    pub(crate) rule: RuleId,
}

impl Mark {
    /// Whether it matches narrowly: a grant, or an exception to a restriction.
    pub(crate) fn permits(self) -> bool {
        self.list.is_grant() != self.exception
    }

    pub(crate) fn slot(self) -> Slot {
        if self.exception { self.list.exceptions() } else { self.list.rules() }
    }
}

/// The first written of the rules that matched a request, for each slot.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Hits([RuleId; 16]);

impl Hits {
    pub(crate) const NONE: Self = Self([RuleId::MAX; 16]);

    #[inline]
    pub(crate) fn record(&mut self, slot: Slot, rule: RuleId) {
        if let Some(first) = self.0.get_mut(usize::from(slot.0)) {
            *first = rule.min(*first);
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, mark: Mark) {
        self.record(mark.slot(), mark.rule);
    }

    #[inline]
    pub(crate) fn first(&self, slot: Slot) -> Option<RuleId> {
        self.0.get(usize::from(slot.0)).copied().filter(|&rule| rule != RuleId::MAX)
    }

    /// The slots that have a hit.
    pub(crate) fn slots(&self) -> u16 {
        self.0.iter().rev().fold(0, |slots, &rule| slots << 1 | u16::from(rule != RuleId::MAX))
    }

    /// The rule by which `list` matches, unless one of its exceptions does too.
    #[inline]
    pub(crate) fn holds(&self, list: List) -> Option<RuleId> {
        self.first(list.rules()).filter(|_| self.first(list.exceptions()).is_none())
    }

    /// What the deny and escalate rules say, if anything.
    #[inline]
    pub(crate) fn restriction(&self, deny: List, escalate: List) -> Option<Outcome> {
        let by = |list, decision| self.holds(list).map(|rule| Outcome { decision, rule: Some(rule) });
        by(deny, Decision::Deny).or_else(|| by(escalate, Decision::Escalate))
    }
}

/// What one layer says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Outcome {
    pub(crate) decision: Decision,
    pub(crate) rule: Option<RuleId>,
}

impl Outcome {
    /// Nothing to object to.
    pub(crate) const FREE: Self = Self { decision: Decision::Allow, rule: None };

    pub(crate) fn is_denied_by_rule(self) -> bool {
        self.decision == Decision::Deny && self.rule.is_some()
    }
}

/// How much a grant gives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Breadth {
    NoOpinion,
    Everything(RuleId),
    Listed,
    Nothing,
}

impl Breadth {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::NoOpinion => "unmentioned",
            Self::Everything(_) => "everything",
            Self::Listed => "listed",
            Self::Nothing => "nothing",
        }
    }
}

/// What a block says beyond its rules.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) grant: Breadth,
    pub(crate) otherwise: Decision,
    pub(crate) escalates: bool,
}

impl Terms {
    pub(crate) fn new(grant: Breadth, otherwise: Option<Otherwise>, escalate: &Rules) -> Self {
        let asks = otherwise == Some(Otherwise::Escalate);
        Self {
            grant,
            otherwise: if asks { Decision::Escalate } else { Decision::Deny },
            escalates: asks || !escalate.is_empty(),
        }
    }

    #[inline]
    pub(crate) fn judge(&self, hits: &Hits) -> Outcome {
        hits.restriction(List::Deny, List::Escalate).unwrap_or_else(|| self.granted(hits, List::Grant))
    }

    /// What the grant alone says. A refusal names the exception that took the grant away, if one did.
    #[inline]
    pub(crate) fn granted(&self, hits: &Hits, list: List) -> Outcome {
        let allow = |rule| Outcome { decision: Decision::Allow, rule };
        match (self.grant, hits.holds(list)) {
            (Breadth::NoOpinion, _) => allow(None),
            (Breadth::Everything(rule), _) | (_, Some(rule)) => allow(Some(rule)),
            _ => Outcome {
                decision: self.otherwise,
                rule: hits.first(list.rules()).and(hits.first(list.exceptions())),
            },
        }
    }

    /// Whether nothing could pass, even with approval.
    pub(crate) fn is_closed(&self) -> bool {
        self.grant == Breadth::Nothing && !self.escalates
    }

    pub(crate) fn grants_everything(&self) -> bool {
        matches!(self.grant, Breadth::NoOpinion | Breadth::Everything(_))
    }
}

/// Takes one rule's text, without its `!`, into a block's index.
pub(crate) type Add<'a> = &'a mut dyn FnMut(&str, Mark) -> Result<(), Unreadable>;

/// Numbers a layer's rules as its blocks compile, and collects those that cannot be read.
#[derive(Debug, Default)]
pub(crate) struct Catalogue {
    pub(crate) rules: Vec<Rule>,
    pub(crate) faults: Vec<Finding>,
}

impl Catalogue {
    fn number(&mut self, text: &str, key: RuleKey, list: List) -> RuleId {
        self.rules.push(Rule { text: text.into(), key, list });
        RuleId::try_from(self.rules.len() - 1).unwrap_or(RuleId::MAX - 1)
    }

    pub(crate) fn list(&mut self, block: &'static str, list: List, rules: &Rules, add: Add<'_>) {
        self.rules.reserve(rules.0.len());
        for (index, written) in rules.0.iter().enumerate() {
            let key = RuleKey { block, list: list.name(block), index };
            let (text, exception) = split_exception(written);
            let mark = Mark { list, exception, rule: self.number(written, key, list) };
            if let Err(Unreadable { why, fix }) = readable(text).and_then(|()| add(text, mark)) {
                let shown: String = written.chars().take(200).collect();
                let message = format!("cannot read the rule `{shown}`: {why}");
                self.faults.push(Finding { key, code: "unreadable-rule", is_error: true, message, fix });
            }
        }
    }

    pub(crate) fn grant(
        &mut self,
        block: &'static str,
        list: List,
        grant: Option<&Grant>,
        unmentioned: Breadth,
        add: Add<'_>,
    ) -> Breadth {
        match grant {
            None => unmentioned,
            Some(Grant::Everything) => Breadth::Everything(self.number(
                "true",
                RuleKey { block, list: list.name(block), index: 0 },
                list,
            )),
            Some(Grant::Only(rules)) => {
                self.list(block, list, rules, add);
                if rules.0.iter().all(|rule| split_exception(rule).1) {
                    Breadth::Nothing
                } else {
                    Breadth::Listed
                }
            }
        }
    }

    pub(crate) fn block(
        &mut self,
        name: &'static str,
        block: Option<&Block>,
        unmentioned: Breadth,
        add: Add<'_>,
    ) -> Terms {
        let empty = Block::default();
        let block = block.unwrap_or(&empty);
        let grant = self.grant(name, List::Grant, block.allow.as_ref(), unmentioned, add);
        self.list(name, List::Deny, &block.deny, add);
        self.list(name, List::Escalate, &block.escalate, add);
        Terms::new(grant, block.otherwise, &block.escalate)
    }
}

/// A rule without its `!` and stray space, and whether it had the `!`.
fn split_exception(written: &str) -> (&str, bool) {
    let written = written.trim();
    written.strip_prefix('!').map_or((written, false), |rest| (rest.trim_start(), true))
}

/// With no early exit, so that it compiles to vector instructions.
#[inline]
pub(crate) fn holds_any<const N: usize>(text: &str, wanted: &[u8; N]) -> bool {
    text.bytes().fold(false, |found, byte| wanted.iter().fold(found, |found, &one| found | (byte == one)))
}

fn readable(text: &str) -> Result<(), Unreadable> {
    if text.is_empty() {
        Err(Unreadable::new("it is empty", "remove it; in YAML, quote a rule that starts with `!` or `*`"))
    } else if text.len() > MAX_RULE {
        Err(Unreadable::new(format!("it is longer than {MAX_RULE} bytes"), "split it into several rules"))
    } else if holds_any(text, b"\0\n\r") {
        Err(Unreadable::new("it holds a line break or a NUL", "write each rule as an item of a list"))
    } else {
        Ok(())
    }
}
