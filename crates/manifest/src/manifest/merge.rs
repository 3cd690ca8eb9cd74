//! A manifest laid over its bases.

use std::sync::Arc;

use foldhash::HashSet;
use serde_json::{Map, Value, json};

use super::entry::{Entry, Part, Section};
use super::expression::{Piece, Use};
use super::inputs::Input;
use super::permissions::Permissions;
use super::substitute::fallback_value;
use super::{API_VERSIONS, KIND, Manifest, OrderedMap};
use crate::diagnostic::{Diagnostic, Faults, Problem, nearest};
use crate::origin::Setting;
use crate::reader::Reader;
use crate::yaml;

/// A manifest laid over its bases, with its expressions still in it.
#[derive(Debug, Clone)]
pub struct Merged {
    manifest: Arc<Manifest>,
    /// Nearest first.
    bases: Vec<Arc<Manifest>>,
    /// The entries that count, each as the index of its manifest (farthest first) and its index there.
    chosen: Vec<(usize, usize)>,
}

impl Merged {
    /// Lays `manifest` over `bases`, which are given nearest first.
    ///
    /// # Errors
    /// If an expression uses an input or a credential that none of them declares.
    pub fn new(manifest: Arc<Manifest>, bases: Vec<Arc<Manifest>>) -> Result<Self, Faults> {
        let mut merged = Self { manifest, bases, chosen: Vec::new() };
        let mut chosen = OrderedMap::with_capacity_and_hasher(
            merged.layers().map(|layer| layer.entries.len()).sum(),
            Default::default(),
        );
        for (layer, manifest) in merged.layers().enumerate() {
            for (index, Entry { section, name, .. }) in manifest.entries.iter().enumerate() {
                chosen.insert((*section, name, section.adds_up().then_some(layer)), (layer, index));
            }
        }
        merged.chosen = chosen.into_values().collect();
        let faults = check_mentions(&merged.entries().map(|(_, entry)| entry).collect::<Vec<_>>());
        if faults.is_empty() { Ok(merged) } else { Err(Faults(faults)) }
    }

    /// The manifest on top.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Farthest first.
    fn layers(&self) -> impl Iterator<Item = &Arc<Manifest>> {
        self.bases.iter().rev().chain([&self.manifest])
    }

    /// The entries that count, with the index of the manifest that each is in.
    pub(super) fn entries(&self) -> impl Iterator<Item = (usize, &Entry)> {
        self.chosen.iter().filter_map(|&(layer, index)| {
            let base = self.bases.len().checked_sub(layer + 1).and_then(|index| self.bases.get(index));
            Some((layer, base.unwrap_or(&self.manifest).entries.get(index)?))
        })
    }

    /// The declared inputs, by name.
    pub fn inputs(&self) -> impl Iterator<Item = (&str, &Input)> {
        self.entries().filter_map(|(_, entry)| Some((entry.name.as_str(), declared_input(entry)?)))
    }

    /// Every value that counts, where it was written, and what it replaced.
    pub fn settings(&self) -> Vec<Setting> {
        let mut settings = OrderedMap::default();
        for (layer, manifest) in self.layers().enumerate() {
            for entry @ Entry { section, name, origin, .. } in &manifest.entries {
                let key = format!("spec.{}{}{name}", section.key(), if name.is_empty() { "" } else { "." });
                let setting = Setting::new(&key, entry.to_json(), origin.clone());
                let slot: &mut Option<Setting> =
                    settings.entry((key, section.adds_up().then_some(layer))).or_default();
                *slot = Some(slot.take().into_iter().fold(setting, Setting::replacing));
            }
        }
        settings.into_values().flatten().collect()
    }

    /// The result as the JSON of one manifest with no base.
    pub fn to_json(&self) -> Value {
        let mut spec = Map::new();
        for section in Section::ALL {
            let entries: Vec<_> =
                self.entries().map(|(_, entry)| entry).filter(|entry| entry.section == section).collect();
            let Some(last) = entries.last() else { continue };
            let value = match section {
                _ if section.is_map() => entries.iter().map(|entry| (&entry.name, entry.to_json())).collect(),
                _ if !section.naming_keys().is_empty() => {
                    entries.iter().map(|entry| entry.to_json()).collect()
                }
                _ if section.adds_up() && entries.len() > 1 => {
                    added_up(section, &entries).unwrap_or_else(|| last.to_json())
                }
                _ => last.to_json(),
            };
            spec.insert(section.key().to_owned(), value);
        }
        json!({ "apiVersion": API_VERSIONS[0], "kind": KIND, "metadata": self.manifest.metadata, "spec": spec })
    }
}

/// The sum of several manifests' blocks, unless an expression leaves one unreadable until it is bound.
fn added_up(section: Section, entries: &[&Entry]) -> Option<Value> {
    match section {
        Section::Policy => {
            let documents = entries.iter().map(|entry| entry.written_policy()).collect::<Option<Vec<_>>>()?;
            serde_json::to_value(documents.into_iter().reduce(|base, child| base.extend(&child))).ok()
        }
        Section::Permissions => {
            let blocks =
                entries.iter().map(|entry| yaml::decode(&entry.node).0).collect::<Option<Vec<_>>>()?;
            serde_json::to_value(blocks.into_iter().reduce(Permissions::extend)).ok()
        }
        _ => {
            let paths =
                entries.iter().filter_map(|entry| entry.node.get("paths")).flat_map(yaml::Node::one_or_many);
            Some(json!({ "paths": paths.map(yaml::Node::to_json).collect::<Value>() }))
        }
    }
}

pub(super) fn declared_input(entry: &Entry) -> Option<&Input> {
    match &entry.fixed {
        Some(Part::Input(input)) => Some(input),
        _ => None,
    }
}

/// Finds the expressions that use an input or a credential which `entries` do not declare.
pub(super) fn check_mentions(entries: &[&Entry]) -> Vec<Diagnostic> {
    if !entries.iter().any(|entry| entry.has_expressions) {
        return Vec::new();
    }
    let of = |section| entries.iter().filter(move |entry| entry.section == section);
    let inputs: OrderedMap<_, _> =
        of(Section::Inputs).map(|entry| (entry.name.as_str(), declared_input(entry))).collect();
    let credentials: HashSet<_> = of(Section::Credentials).map(|entry| entry.name.as_str()).collect();
    let mut faults = Vec::new();
    for entry in entries.iter().filter(|entry| entry.has_expressions) {
        let mut reader = Reader::new(entry.origin.clone());
        entry.each_expression(&mut reader, |reader, at, piece| match piece {
            Piece::Input(Use { name, fallback }) => match (inputs.get(name), fallback) {
                (None, _) => {
                    reader.error(at, undeclared("undeclared-input", "input", name, inputs.keys().copied()))
                }
                (Some(Some(input)), Some(literal)) => {
                    drop(reader.accept(at, fallback_value(name, literal, input.kind)))
                }
                _ => {}
            },
            Piece::Credential(name) if !credentials.contains(name) => {
                reader.error(
                    at,
                    undeclared("undeclared-credential", "credential", name, credentials.iter().copied()),
                );
            }
            _ => {}
        });
        faults.append(&mut reader.diagnostics);
        if faults.len() > crate::reader::MAX_DIAGNOSTICS {
            break;
        }
    }
    faults
}

fn undeclared<'a>(
    code: &'static str,
    sort: &str,
    name: &str,
    declared: impl Iterator<Item = &'a str>,
) -> Problem {
    let fix = match nearest(name, declared) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("declare it under `spec.{sort}s`"),
    };
    Problem::new(code, format!("the {sort} `{name}` is not declared"), fix)
}
