//! `network:` in AGENTS.md and agent.md.

use bailiwick_policy::{Block, Document};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::lists;
use crate::diagnostic::{Problem, suggest};
use crate::reader::Reader;
use crate::yaml::{self, Node};

/// Which hosts an agent may reach: those of a level, and a list beside them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Network {
    /// The hosts that need no listing.
    pub level: Level,
    /// Host rules, as in a policy.
    pub allow: Vec<String>,
}

/// The hosts that a [`Network`] allows without listing them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// None.
    None,
    /// The hosts of the agent's tools.
    Trusted,
    /// Every public host.
    Open,
}

impl Network {
    /// The host rules that this comes to, for an agent whose tools use `tool_hosts`.
    pub fn rules(&self, tool_hosts: &[String]) -> Vec<String> {
        let of_level = match self.level {
            Level::None => &[][..],
            Level::Trusted => tool_hosts,
            Level::Open => &["*".to_owned()],
        };
        of_level.iter().chain(&self.allow).cloned().collect()
    }

    pub(super) fn read(reader: &mut Reader, node: &Node) -> Option<Self> {
        if node.as_map().is_some() {
            reader.refuse_unknown_keys(node, &["level", "allow"]);
            let level = node.get("level").and_then(|level| reader.decode(level)).unwrap_or(Level::None);
            return Some(Self {
                level,
                allow: node.get("allow").map(|list| hosts(reader, list)).unwrap_or_default(),
            });
        }
        match (yaml::decode(node).0, node.as_str()) {
            (Some(level), _) => Some(Self { level, allow: Vec::new() }),
            (_, Some(word)) if !word.contains(['.', ':', '*']) && word != "localhost" => {
                let message = format!("`{word}` is neither a network level nor a host");
                reader.accept(
                    node.at,
                    Err(Problem::invalid(message, suggest(word, &["none", "trusted", "open"]))),
                )
            }
            _ => Some(Self { level: Level::None, allow: hosts(reader, node) }),
        }
    }

    pub(super) fn schema(generator: &mut SchemaGenerator) -> Schema {
        let level = generator.subschema_for::<Level>();
        let hosts = json_schema!({ "type": ["string", "array", "null"], "items": { "type": "string" } });
        let both = json_schema!({ "type": "object", "properties": { "level": level, "allow": hosts }, "additionalProperties": false });
        json_schema!({ "anyOf": [level, hosts, both] })
    }
}

fn hosts(reader: &mut Reader, node: &Node) -> Vec<String> {
    let hosts = lists::names(reader, node);
    let allow = Some(hosts.iter().map(|host| host.as_str()).collect());
    let document = Document { network: Some(Block { allow, ..Block::default() }), ..Document::default() };
    for finding in document.check().into_iter().filter(|finding| finding.is_error) {
        let at = hosts.get(finding.key.index).map_or(node.at, |host| host.origin.offset());
        reader.error(at, Problem::new(finding.code, finding.message, finding.fix));
    }
    hosts.into_iter().map(|host| host.value).collect()
}
