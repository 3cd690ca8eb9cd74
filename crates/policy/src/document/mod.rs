//! The policy as people write it.

mod forms;
mod limits;
#[cfg(feature = "schema")]
mod schema;

use serde::{Deserialize, Serialize};

pub use limits::Limits;

/// One layer of rules. It reads from any self-describing serde format, and an unknown key is an error.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Policy", transform = schema::add_proc_spellings))]
#[serde(default, deny_unknown_fields, expecting = "a policy, with blocks such as `fs` and `proc`")]
pub struct Document {
    /// Which files may be read and written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fs: Option<FsBlock>,
    /// Which hosts may be reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<Block>,
    /// Which commands may run.
    #[serde(alias = "procs", alias = "process", skip_serializing_if = "Option::is_none")]
    pub proc: Option<Block>,
    /// Which tools may be called. All may, unless `allow` is given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Block>,
    /// Which of the host's variables pass in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env: Option<EnvBlock>,
    /// Caps on memory, processes and time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<Limits>,
}

/// The rules for hosts, commands or tools.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "PolicyBlock"))]
#[serde(default, deny_unknown_fields, expecting = "a map of `allow`, `deny`, `escalate` and `otherwise`")]
pub struct Block {
    /// What is granted.
    #[serde(deserialize_with = "forms::mentioned", skip_serializing_if = "Option::is_none")]
    pub allow: Option<Grant>,
    /// What is refused, whatever else matches.
    #[serde(skip_serializing_if = "Rules::is_empty")]
    pub deny: Rules,
    /// What a person is asked about, unless it is denied.
    #[serde(skip_serializing_if = "Rules::is_empty")]
    pub escalate: Rules,
    /// The verdict when no rule matches: `deny` unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub otherwise: Option<Otherwise>,
}

/// The rules for files.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a map of `read`, `write`, `deny`, `escalate` and `otherwise`"
)]
pub struct FsBlock {
    /// What may be read.
    #[serde(deserialize_with = "forms::mentioned", skip_serializing_if = "Option::is_none")]
    pub read: Option<Grant>,
    /// What may be written, and so read too.
    #[serde(deserialize_with = "forms::mentioned", skip_serializing_if = "Option::is_none")]
    pub write: Option<Grant>,
    /// What is refused, whatever else matches.
    #[serde(skip_serializing_if = "FsRules::is_empty")]
    pub deny: FsRules,
    /// What a person is asked about, unless it is denied.
    #[serde(skip_serializing_if = "FsRules::is_empty")]
    pub escalate: FsRules,
    /// The verdict when no rule matches: `deny` unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub otherwise: Option<Otherwise>,
}

/// The rules for the host's environment variables.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a map with `allow`")]
pub struct EnvBlock {
    /// The names that pass in, such as `CI` or `LC_*`.
    #[serde(deserialize_with = "forms::mentioned", skip_serializing_if = "Option::is_none")]
    pub allow: Option<Grant>,
}

/// A list of rules, written as a list or as one string. A rule that starts with `!` is an exception.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Rules(pub Vec<String>);

/// What is permitted: `true`, `false` or rules.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Grant {
    /// Written `true`.
    Everything,
    /// What these rules match. `false` is an empty list.
    Only(Rules),
}

/// Restrictions on files, written as rules or as `{write: rules, any: rules}`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FsRules {
    /// Rules on reading and writing.
    pub any: Rules,
    /// Rules that leave reading alone.
    pub write: Rules,
}

/// The verdict when no rule matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Otherwise {
    /// Refuse.
    Deny,
    /// Ask a person.
    Escalate,
}

impl Rules {
    /// Whether there is no rule.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn plus(&self, more: &Self) -> Self {
        self.0.iter().chain(&more.0).collect()
    }
}

impl FsRules {
    /// Whether there is no rule.
    pub fn is_empty(&self) -> bool {
        self.any.is_empty() && self.write.is_empty()
    }

    fn plus(&self, more: &Self) -> Self {
        Self { any: self.any.plus(&more.any), write: self.write.plus(&more.write) }
    }
}

impl<T: Into<String>> FromIterator<T> for Rules {
    fn from_iter<I: IntoIterator<Item = T>>(rules: I) -> Self {
        Self(rules.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<String>> FromIterator<T> for Grant {
    fn from_iter<I: IntoIterator<Item = T>>(rules: I) -> Self {
        Self::Only(rules.into_iter().collect())
    }
}

impl Document {
    /// This document as the base of `child`: each grant or limit that the child gives replaces the base's, while
    /// deny and escalate rules add up. Unlike a narrowing, the result may permit more than the base.
    #[must_use]
    pub fn extend(&self, child: &Self) -> Self {
        let block = |base: &Block, child: &Block| Block {
            allow: child.allow.as_ref().or(base.allow.as_ref()).cloned(),
            deny: base.deny.plus(&child.deny),
            escalate: base.escalate.plus(&child.escalate),
            otherwise: child.otherwise.or(base.otherwise),
        };
        Self {
            fs: merge(&self.fs, &child.fs, |base, child| FsBlock {
                read: child.read.as_ref().or(base.read.as_ref()).cloned(),
                write: child.write.as_ref().or(base.write.as_ref()).cloned(),
                deny: base.deny.plus(&child.deny),
                escalate: base.escalate.plus(&child.escalate),
                otherwise: child.otherwise.or(base.otherwise),
            }),
            network: merge(&self.network, &child.network, block),
            proc: merge(&self.proc, &child.proc, block),
            tools: merge(&self.tools, &child.tools, block),
            env: merge(&self.env, &child.env, |base, child| EnvBlock {
                allow: child.allow.as_ref().or(base.allow.as_ref()).cloned(),
            }),
            limits: merge(&self.limits, &child.limits, |base, child| Limits {
                memory: child.memory.or(base.memory),
                processes: child.processes.or(base.processes),
                wall: child.wall.or(base.wall),
            }),
        }
    }
}

fn merge<T: Clone>(base: &Option<T>, child: &Option<T>, both: impl Fn(&T, &T) -> T) -> Option<T> {
    match (base, child) {
        (Some(base), Some(child)) => Some(both(base, child)),
        (one, None) | (None, one) => one.clone(),
    }
}
