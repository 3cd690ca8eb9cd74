//! The answer to a request, and its reason in words.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::layer::Compiled;
use crate::lists::{Outcome, RuleId};
use crate::{Access, Policy, Rule, paths};

/// What may happen, from the most permissive to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    /// Go ahead.
    Allow,
    /// Ask a person.
    Escalate,
    /// Refuse. No approval can pass this.
    Deny,
}

impl fmt::Display for Decision {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Allow => "allow",
            Self::Escalate => "escalate",
            Self::Deny => "deny",
        })
    }
}

/// The part of a request that a verdict is about.
#[derive(Debug, Clone)]
pub(crate) enum Subject<'a> {
    /// All of it, which the caller has.
    Whole,
    Path {
        access: Access,
        base: &'a [u8],
        path: Cow<'a, [u8]>,
    },
    Host(Cow<'a, str>),
    /// A command, spelt as the rule that would grant it.
    Command(String),
    Tool(&'a str),
    Variable(String),
}

/// The layer and the rule behind a verdict.
#[derive(Clone, Copy)]
enum Deciding<'a> {
    Known(&'a Compiled, Option<RuleId>),
    /// Whichever decide the subject's path. Most callers never ask, and finding the first written takes a longer look.
    ByPath(&'a Policy),
}

/// A decision, with the layer and the rule behind it. `Display` gives the reason.
#[derive(Clone)]
#[must_use]
pub struct Verdict<'a> {
    decision: Decision,
    deciding: Deciding<'a>,
    subject: Subject<'a>,
    /// The reason, where it is not simply that a rule matched or that none did.
    cause: Option<&'static str>,
}

impl<'a> Verdict<'a> {
    #[inline]
    pub(crate) fn new(layer: &'a Compiled, outcome: Outcome, subject: Subject<'a>) -> Self {
        Self {
            decision: outcome.decision,
            deciding: Deciding::Known(layer, outcome.rule),
            subject,
            cause: None,
        }
    }

    #[inline]
    pub(crate) fn on_path(policy: &'a Policy, decision: Decision, subject: Subject<'a>) -> Self {
        Self { decision, deciding: Deciding::ByPath(policy), subject, cause: None }
    }

    pub(crate) fn because(self, cause: &'static str) -> Self {
        Self { cause: Some(cause), ..self }
    }

    /// A decision that no rule is behind.
    pub(crate) fn unruled(layer: &'a Compiled, decision: Decision, cause: &'static str) -> Self {
        Self { decision, deciding: Deciding::Known(layer, None), subject: Subject::Whole, cause: Some(cause) }
    }

    pub(crate) fn about(self, subject: Subject<'a>) -> Self {
        Self { subject, ..self.with_rule_found() }
    }

    /// For a caller that will ask for the rule many times.
    pub(crate) fn with_rule_found(self) -> Self {
        let (layer, rule) = self.source();
        Self { deciding: Deciding::Known(layer, rule), ..self }
    }

    pub(crate) fn softened_to(self, decision: Decision) -> Self {
        Self { decision: self.decision.min(decision), ..self }
    }

    /// The stricter of the two; of equals, the earlier.
    pub(crate) fn strictest(self, later: Self) -> Self {
        if later.decision > self.decision { later } else { self }
    }

    /// Allow, escalate or deny.
    #[inline]
    pub fn decision(&self) -> Decision {
        self.decision
    }

    /// Whether the action may go ahead without asking.
    #[inline]
    pub fn is_allowed(&self) -> bool {
        self.decision == Decision::Allow
    }

    /// The name of the layer that decided.
    pub fn layer(&self) -> &'a str {
        &self.source().0.source.name
    }

    /// The rule that decided: of several, the first written. For a path, it is looked for only now.
    pub fn rule(&self) -> Option<&'a Rule> {
        let (layer, rule) = self.source();
        layer.rule(rule?)
    }

    /// For what no grant covers, a rule that would have satisfied the layer that decided.
    pub fn suggestion(&self) -> Option<String> {
        self.missing_grant().map(|(_, rule)| rule)
    }

    /// An owned copy, to keep, send or serialise.
    pub fn to_ruling(&self) -> Ruling {
        let verdict = self.clone().with_rule_found();
        Ruling {
            verdict: verdict.decision,
            rule: verdict.rule().map(|rule| rule.text().to_owned()),
            layer: verdict.layer().to_owned(),
            reason: verdict.to_string(),
            suggestion: verdict.suggestion(),
        }
    }

    fn source(&self) -> (&'a Compiled, Option<RuleId>) {
        match (self.deciding, &self.subject) {
            (Deciding::Known(layer, rule), _) => (layer, rule),
            (Deciding::ByPath(policy), Subject::Path { access, base, path }) => {
                let judge =
                    |layer: &Compiled| layer.paths.judge(*access, base, path).unwrap_or(Outcome::FREE);
                let (layer, outcome) = policy.strictest(judge);
                // An any-depth rule starts to count once the path is granted, so a grant is no cure.
                let waiting = || {
                    let rule = layer.paths.restriction(*access, base, path, true)?;
                    rule.rule
                        .filter(|_| rule.decision == Decision::Deny && outcome.decision == Decision::Deny)
                };
                (layer, outcome.rule.or_else(waiting))
            }
            (Deciding::ByPath(policy), _) => (&policy.base, None),
        }
    }

    fn missing_grant(&self) -> Option<(&'static str, String)> {
        if self.is_allowed() || self.cause.is_some() || self.rule().is_some() {
            return None;
        }
        Some(match &self.subject {
            Subject::Whole | Subject::Variable(_) => return None,
            Subject::Path { access, base, path } => {
                let list = if *access == Access::Read { "fs.read" } else { "fs.write" };
                (list, paths::escape_path(&self.source().0.paths.spell(base, path)))
            }
            Subject::Host(host) => ("network.allow", host.to_string()),
            Subject::Command(command) => ("proc.allow", command.clone()),
            Subject::Tool(name) => ("tools.allow", paths::escape_path(name)),
        })
    }

    fn describe_subject(&self) -> String {
        match &self.subject {
            Subject::Whole => "the request".to_owned(),
            Subject::Path { access, base, path } => {
                let verb = if *access == Access::Read { "reading" } else { "writing" };
                format!("{verb} `{}`", self.source().0.paths.spell(base, path))
            }
            Subject::Host(host) => format!("connecting to `{host}`"),
            Subject::Command(command) => format!("running `{command}`"),
            Subject::Tool(name) => format!("calling `{name}`"),
            Subject::Variable(name) => format!("setting `{name}`"),
        }
    }
}

impl fmt::Display for Verdict<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let result = match self.decision {
            Decision::Allow => "is allowed",
            Decision::Escalate => "needs approval",
            Decision::Deny => "is denied",
        };
        write!(formatter, "{} {result}: ", self.describe_subject())?;
        let layer = self.layer();
        let rule = self
            .rule()
            .map(|rule| format!("`{}` in {}.{} of {layer}", rule.text(), rule.key().block, rule.key().list));
        match (self.cause, rule, self.missing_grant()) {
            (Some(cause), Some(rule), _) => write!(formatter, "{cause} {rule}"),
            (Some(cause), None, _) => formatter.write_str(cause),
            (None, Some(rule), _) => write!(formatter, "it matches {rule}"),
            (None, None, Some((list, rule))) => {
                write!(formatter, "{layer} does not grant it; `{rule}` in {list} would")
            }
            (None, None, None) => formatter.write_str("no rule restricts it"),
        }
    }
}

impl fmt::Debug for Verdict<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_ruling().fmt(formatter)
    }
}

/// A [`Verdict`] that borrows nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ruling {
    /// Allow, escalate or deny.
    pub verdict: Decision,
    /// The rule that decided, as written.
    pub rule: Option<String>,
    /// The name of the layer that decided.
    pub layer: String,
    /// Why, in words for a person. The wording is not stable.
    pub reason: String,
    /// For what no grant covers, a rule that would have satisfied that layer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<String>,
}
