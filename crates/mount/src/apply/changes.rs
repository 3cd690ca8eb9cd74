//! What an apply changes, for people to read.

use std::path::Path;

use serde::Serialize;
use similar::TextDiff;

use super::survey::Survey;
use crate::path::shown;
use crate::plan::MountPlan;
use crate::tree::{Difference, Dir, Node, Origin};

/// A folder that comes or goes with more files than this is one change.
const MAX_LISTED: u64 = 25;
/// The largest file whose lines are compared.
const MAX_COMPARED: u64 = 64 << 10;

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
    /// In a preview, the hunks of a unified diff for a small text file that is replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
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
            diff: None,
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

/// Compares the lines of the first few files that are replaced.
pub(super) fn add_diffs(changes: &mut [Change], survey: &Survey, image: &Dir) {
    let diff = |path: &Path| {
        let is_small = |node: &Node| node.is_file() && node.bytes() <= MAX_COMPARED;
        survey.actual.get(path).filter(|node| is_small(node))?;
        let old = image.descend(path.parent()?).ok()?.read(path.file_name()?).ok()?;
        let new = match survey.target.extract(path).filter(is_small)?.origin.as_deref()? {
            Origin::Bytes(bytes) => bytes.clone(),
            Origin::Disk(source) => std::fs::read(source).ok()?,
            Origin::Made => return None,
        };
        let [old, new] =
            [old, new].map(|bytes| String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')));
        Some(TextDiff::from_lines(&old?, &new?).unified_diff().context_radius(2).to_string())
    };
    for change in
        changes.iter_mut().filter(|change| change.kind == ChangeKind::Update).take(MAX_LISTED as usize)
    {
        change.diff = diff(Path::new(&change.path)).filter(|hunks| !hunks.is_empty());
    }
}

/// The names of the terms that differ, such as `env` and `policy`.
pub(super) fn changed_terms(survey: &Survey) -> Vec<String> {
    let Some(old) = survey.old.as_ref().map(|old| old.terms.essence()) else { return Vec::new() };
    let new = survey.new.terms.essence();
    let members = new.as_object().into_iter().flatten();
    members.filter(|(name, value)| old.get(name) != Some(value)).map(|(name, _)| name.clone()).collect()
}
