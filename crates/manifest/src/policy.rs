//! A policy as a file of its own, or as a block of another format.

use bailiwick_policy::{Document, Finding, RuleKey};

use crate::diagnostic::{Problem, Report};
use crate::origin::{Located, Origin};
use crate::reader::Reader;
use crate::yaml::{Node, Value};

/// Reads a policy written as YAML or JSON, and checks each of its rules. `file` names it in diagnostics.
pub fn read_policy(file: &str, text: &str) -> Report<Document> {
    WrittenPolicy::read(file, text).map(|policy| policy.document)
}

/// A policy that remembers where each of its rules was written.
#[derive(Debug, Clone, serde::Serialize, schemars::JsonSchema)]
#[serde(transparent)]
#[schemars(inline, description = "What the agent may do.")]
pub struct WrittenPolicy {
    /// The rules.
    pub document: Document,
    #[serde(skip)]
    tree: Located<Node>,
}

impl PartialEq for WrittenPolicy {
    fn eq(&self, other: &Self) -> bool {
        self.document == other.document
    }
}

impl WrittenPolicy {
    /// As [`read_policy`], keeping the positions.
    pub fn read(file: &str, text: &str) -> Report<Self> {
        Reader::run(file, text, |reader| {
            let mut root = reader.yaml()?;
            if let Value::Map(entries) = &mut root.value {
                // Editors find a JSON file's schema by this key.
                entries.retain(|entry| entry.key != "$schema");
            }
            Self::from_node(reader, &root)
        })
    }

    pub(crate) fn from_node(reader: &mut Reader, node: &Node) -> Option<Self> {
        let document = document(reader, node)?;
        Some(Self { document, tree: reader.start.at(node.at).holding(node.clone()) })
    }

    /// Where the policy starts.
    pub fn origin(&self) -> &Origin {
        &self.tree.origin
    }

    /// Where one of its rules is written.
    pub fn origin_of(&self, rule: &RuleKey) -> Origin {
        self.origin().at(offset_of(&self.tree, rule))
    }
}

/// Decodes and checks a policy block.
fn document(reader: &mut Reader, node: &Node) -> Option<Document> {
    let document: Document = reader.decode(node)?;
    for Finding { key, code, is_error, message, fix, .. } in document.check() {
        let report = if is_error { Reader::error } else { Reader::warning };
        report(reader, offset_of(node, &key), Problem::new(code, message, fix));
    }
    Some(document)
}

fn offset_of(policy: &Node, key: &RuleKey) -> usize {
    let spellings: &[&str] = if key.block == "proc" { &["proc", "procs", "process"] } else { &[key.block] };
    let block = spellings.iter().find_map(|name| policy.get(name)).unwrap_or(policy);
    let list = key.list.split('.').fold(block, |node, step| node.get(step).unwrap_or(node));
    list.one_or_many().get(key.index).unwrap_or(list).at
}
