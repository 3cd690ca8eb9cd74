//! Deciding what an image should become. Nothing in the image is written here.
//!
//! Four trees take part: what the last apply *placed*, what is *actual*ly there, what is *planned*, and the
//! *target*, which is the plan with the agent's work laid over it. An apply turns actual into target.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::ApplyOptions;
use super::found::{Checkouts, Found};
use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::image::record::{Locked, Record};
use crate::image::work::Work;
use crate::path::shown;
use crate::plan::MountPlan;
use crate::tree::{Difference, Node, coarse_differences, now};

/// How many paths an error names before it only counts them.
const MAX_NAMED: usize = 40;
/// Below this, moving files one by one costs little and makes a clearer list of changes.
const MANY_FILES: u64 = 16;

pub(super) struct Survey {
    pub(super) old: Option<Record>,
    pub(super) new: Record,
    pub(super) actual: Node,
    pub(super) planned: Node,
    pub(super) target: Node,
    /// The repositories that are made or mended.
    pub(super) checkouts: Checkouts,
    /// Edited files that the plan would otherwise have changed.
    pub(super) kept: Vec<PathBuf>,
    /// Whether the image passes to another session, or loses work.
    pub(super) evicts: bool,
    /// As in [`Found`].
    pub(super) handed_on: Vec<PathBuf>,
    pub(super) learned: bool,
    pub(super) started: i64,
}

impl Survey {
    pub(super) fn take(
        cache: &Cache<'_>,
        plan: &MountPlan,
        image: Option<&Locked>,
        options: &ApplyOptions,
    ) -> Result<Self> {
        let started = now();
        let old = image.map(Locked::record).transpose()?.flatten();
        let new = Record::new(plan, options.session.as_ref(), old.as_ref());
        let found = match (image, old.clone()) {
            (Some(image), Some(record)) => Found::scan(cache, image, record, &new)?,
            _ => Found::nothing(&new),
        };
        let work = Work::find(&found.record, &found.placed, &found.scanned);
        let (kept, lost) = found.sort_work(&work, plan, &new);
        if !lost.is_empty() && !options.discard {
            let paths = name_work(&lost);
            if !found.changes_hands {
                return Err(Error::WouldDiscard { paths });
            } else if !image.is_some_and(|image| work.is_harvested(image)) {
                return Err(Error::Unharvested { session: found.record.session.clone(), paths });
            }
        }
        let (planned, checkouts) = found.plan_tree(cache, plan, &new)?;
        let replanned = kept.iter().filter(|change| is_replanned(change, &planned));
        Ok(Self {
            target: lay_over(&planned, &kept),
            kept: replanned.map(|change| change.path.clone()).collect(),
            evicts: found.changes_hands || !lost.is_empty(),
            learned: found.learned,
            actual: found.actual,
            handed_on: found.handed_on,
            old,
            new,
            planned,
            checkouts,
            started,
        })
    }

    /// What must be written or removed. A read-only folder that changes throughout is swapped whole.
    pub(super) fn differences(&self) -> Vec<Difference<'_>> {
        // A slot's own folder stays, as a running sandbox may have it mounted.
        let is_inside = |record: &Record, path: &Path| {
            path.parent().is_some_and(|above| record.terms.is_read_only(above))
        };
        // A clone that stays has no source to be copied from.
        let staying: Vec<_> = self.new.clones().filter(|path| !self.checkouts.contains_key(path)).collect();
        coarse_differences(&self.actual, &self.target, &|path, folder| {
            folder.files() >= MANY_FILES
                && self.old.iter().chain([&self.new]).all(|record| is_inside(record, path))
                && !staying.iter().any(|clone| clone.overlaps(path))
        })
    }
}

fn lay_over(planned: &Node, work: &[&Difference<'_>]) -> Node {
    planned.edited(work.iter().filter_map(|change| {
        let node = match (change.after, planned.extract(&change.path)) {
            (None, None) => return None,
            // New seeds still arrive in a folder that the agent happened to make first.
            (Some(after), Some(planned)) => Some(after.over(&planned)),
            (Some(after), None) => Some(after.clone()),
            // Deleting a folder deletes the seeds that it had, and not those that it gets later.
            (None, Some(planned)) => {
                let is_new = |path: &Path| change.before.is_some_and(|deleted| deleted.get(path).is_none());
                Some(planned.filtered(&mut |path, _| is_new(path))).filter(|rest| rest.files() > 0)
            }
        };
        Some((change.path.clone(), node))
    }))
}

fn is_replanned(change: &Difference<'_>, planned: &Node) -> bool {
    change.before.map(Node::digest) != planned.get(&change.path).map(Node::digest)
}

/// The files that some work consists of, with any repository's commits and settings as one `.git`.
fn name_work(work: &[&Difference<'_>]) -> Vec<String> {
    let name = |path: &Path| {
        let git = path.ancestors().filter(|above| above.ends_with(".git")).last();
        shown(git.unwrap_or(path)).escape_debug().to_string()
    };
    let is_small = |node: &&Node| (1..MAX_NAMED as u64).contains(&node.files());
    let files = work.iter().flat_map(|change| match change.after.filter(is_small) {
        Some(node) => node.leaves(&change.path).iter().map(|(path, _)| name(path)).collect(),
        None => vec![name(&change.path)],
    });
    let mut names = Vec::from_iter(files.collect::<BTreeSet<_>>());
    if names.len() > MAX_NAMED {
        let rest = names.split_off(MAX_NAMED);
        names.push(format!("and {} more", rest.len()));
    }
    names
}
