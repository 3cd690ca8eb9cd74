//! `spec.permissions`: a coarse way to narrow the policy.

use bailiwick_policy::{Block, Document, FsBlock, Grant, Rules};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A coarse narrowing of the policy.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Permissions {
    #[serde(default)]
    tools: Abilities,
}

/// What the agent is left with, and what is taken from it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Abilities {
    /// If given, everything else is taken away.
    #[serde(default, deserialize_with = "mentioned", skip_serializing_if = "Option::is_none")]
    allow: Option<Vec<Ability>>,
    /// Taken away.
    #[serde(default)]
    deny: Vec<Ability>,
}

/// An `allow:` with nothing after it allows nothing.
fn mentioned<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Ability>>, D::Error> {
    Vec::deserialize(deserializer).map(Some)
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Ability {
    Read,
    Write,
    Exec,
    Web,
    Mcp,
    Delegate,
}

impl Permissions {
    /// The child's `allow` replaces the base's, and the `deny` lists add up.
    pub(crate) fn extend(mut self, child: Self) -> Self {
        self.tools.allow = child.tools.allow.or(self.tools.allow);
        self.tools.deny.extend(child.tools.deny);
        self
    }

    fn lacks(&self, ability: Ability) -> bool {
        let implies =
            |given: &Ability| *given == ability || (*given, ability) == (Ability::Write, Ability::Read);
        let Abilities { allow, deny } = &self.tools;
        deny.contains(&ability) || allow.as_ref().is_some_and(|allow| !allow.iter().any(implies))
    }

    pub(crate) fn to_narrowing(&self) -> Document {
        let nothing_without = |ability| self.lacks(ability).then(|| Grant::Only(Rules::default()));
        let closed_without =
            |ability| nothing_without(ability).map(|none| Block { allow: Some(none), ..Block::default() });
        let fs = FsBlock {
            read: nothing_without(Ability::Read),
            write: nothing_without(Ability::Write),
            ..FsBlock::default()
        };
        let tools: [(_, &[_]); 2] =
            [(Ability::Mcp, &["mcp", "mcp.*"]), (Ability::Delegate, &["delegate", "delegate.*", "agents.*"])];
        let lacking = tools.into_iter().filter(|(ability, _)| self.lacks(*ability));
        let denied: Rules = lacking.flat_map(|(_, rules)| rules.iter().copied()).collect();
        Document {
            fs: (fs != FsBlock::default()).then_some(fs),
            network: closed_without(Ability::Web),
            proc: closed_without(Ability::Exec),
            tools: (!denied.0.is_empty()).then(|| Block { deny: denied, ..Block::default() }),
            ..Document::default()
        }
    }
}
