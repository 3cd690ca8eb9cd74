//! What an apply changes, for people to read.

use std::path::Path;

use serde::Serialize;

use super::survey::Survey;
use crate::path::shown;
use crate::plan::MountPlan;
use crate::tree::{Difference, Node};

/// A folder that comes or goes with more files than this is one change.
const MAX_LISTED: u64 = 25;

/// A difference between an image and its plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// What happens.
    pub kind: ChangeKind,
    /// The path in the image. A folder's ends in `/`.
    pub path: String,
    /// How many files that is.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

/// What happens at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    /// It is new.
    Add,
    /// It is replaced.
    Update,
    /// It is removed.
    Remove,
    /// The plan for it changed, and the agent's version stays.
    Keep,
}

impl Change {
    fn new(kind: ChangeKind, path: &Path, node: Option<&Node>) -> Self {
        let slash = if node.is_some_and(Node::is_folder) { "/" } else { "" };
        Self {
            kind,
            path: shown(path) + slash,
            files: node.map_or(0, Node::files),
            bytes: node.map_or(0, Node::bytes),
        }
    }
}

pub(super) fn describe(survey: &Survey, plan: &MountPlan, differences: &[Difference<'_>]) -> Vec<Change> {
    let mut changes = Vec::new();
    for Difference { path, before, after } in differences {
        match (survey.new.git_folder_at(path), before, after) {
            (Some(git), ..) => changes.push(Change::new(ChangeKind::Update, &git, survey.target.get(&git))),
            (_, None, Some(node)) => expand(ChangeKind::Add, path, node, plan, &mut changes),
            (_, Some(node), None) => expand(ChangeKind::Remove, path, node, plan, &mut changes),
            (_, _, node) => changes.push(Change::new(ChangeKind::Update, path, *node)),
        }
    }
    changes
        .extend(survey.kept.iter().map(|path| Change::new(ChangeKind::Keep, path, survey.actual.get(path))));
    changes.sort_by(|left, right| left.path.cmp(&right.path));
    changes.dedup();
    changes
}

fn expand(kind: ChangeKind, path: &Path, node: &Node, plan: &MountPlan, changes: &mut Vec<Change>) {
    let mut entries = plan.entries().iter().filter_map(|entry| entry.path.as_path().parent());
    let is_large = node.files() > MAX_LISTED && !entries.any(|parent| parent.starts_with(path));
    if node.entries().is_empty() || is_large || node.get(".git").is_some() {
        return changes.push(Change::new(kind, path, Some(node)));
    }
    for (name, child) in node.entries() {
        expand(kind, &path.join(name), child, plan, changes);
    }
}

/// The names of the terms that differ, such as `env` and `policy`.
pub(super) fn changed_terms(survey: &Survey) -> Vec<String> {
    let Some(old) = survey.old.as_ref().map(|old| old.terms.essence()) else { return Vec::new() };
    let new = survey.new.terms.essence();
    let members = new.as_object().into_iter().flatten();
    members.filter(|(name, value)| old.get(name) != Some(value)).map(|(name, _)| name.clone()).collect()
}
