//! Deciding what an image should become. Nothing in the image is written here.
//!
//! Four trees take part: what the last apply *placed*, what is *actual*ly there, what is *planned*, and the
//! *target*, which is the plan with the agent's work laid over it. An apply turns actual into target.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::{ApplyOptions, marks};
use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::git::{Checkout, INDEX};
use crate::image::record::{Locked, Record};
use crate::image::work::Work;
use crate::path::{ImagePath, shown};
use crate::plan::{Content, MountPlan, assemble};
use crate::tree::{Difference, Hashing, Kind, Node, Oddity, Scan, coarse_differences, now};

/// How many paths an error names before it only counts them.
const MAX_NAMED: usize = 40;
/// Below this, moving files one by one costs little and makes a clearer list of changes.
const MANY_FILES: u64 = 16;

type Checkouts = BTreeMap<ImagePath, Checkout>;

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
    /// Whether the scan had to read so much that its stamps are worth storing.
    pub(super) learned: bool,
    pub(super) started: i64,
}

/// An image as it was found.
struct Found {
    record: Record,
    placed: Node,
    /// What is there.
    scanned: Node,
    /// The same, but for what must be written again though it holds the right bytes, or need not though it does not.
    actual: Node,
    changes_hands: bool,
    learned: bool,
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
            actual: found.actual.clone(),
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
        coarse_differences(&self.actual, &self.target, &|path, folder| {
            folder.files() >= MANY_FILES
                && self.old.iter().chain([&self.new]).all(|record| is_inside(record, path))
        })
    }
}

impl Found {
    fn nothing(new: &Record) -> Self {
        let [placed, scanned, actual] = std::array::from_fn(|_| Node::empty_folder());
        Self { record: new.clone(), placed, scanned, actual, changes_hands: false, learned: false }
    }

    fn scan(cache: &Cache<'_>, image: &Locked, record: Record, new: &Record) -> Result<Self> {
        let placed = image.placed();
        let changes_hands = record.session != new.session;
        // A writable folder for which the plan is the same is the agent's affair, however much it holds.
        let is_there = |path: &ImagePath| placed.get(path).is_some() && image.root.has_folder(path);
        let settled = new.terms.writable.iter().filter(|root| {
            let mut repositories = new.repositories.keys().filter(|path| root.covers(path));
            !changes_hands && record.agrees_on(new, root) && is_there(root) && repositories.all(is_there)
        });
        let skipped = image.untracked(settled);
        let scan = Scan::new(Hashing::Familiar, cache.progress).skipping(&skipped);
        let scanned = scan.folder(&image.root, Some(&placed))?;
        let learned = scan.worth_remembering();

        let is_handed_on = |path: &Path| changes_hands && record.terms.is_writable(path);
        // `git status` rewrites an index, which is neither work nor damage. Another session must not inherit one.
        let indexes = record.repositories.keys().map(|path| path.as_path().join(INDEX));
        let indexes =
            indexes.filter(|index| !is_handed_on(index) && scanned.get(index).is_some_and(Node::is_file));
        let forgiven = indexes.filter_map(|index| Some((index.clone(), Some(placed.get(index)?.clone()))));
        let locked = scan.into_locked().into_iter().filter_map(|locked| {
            let path = locked.strip_prefix(image.root.path()).ok()?;
            (record.terms.is_read_only(path) && placed.get(path).is_some()).then(|| path.to_owned())
        });
        let marked = changes_hands.then(|| marks::marked(&image.root, &record, &placed, &scanned));
        let mut spoiled = Vec::from_iter(locked.chain(marked.unwrap_or_default()).collect::<BTreeSet<_>>());
        spoiled.dedup_by(|inner, outer| inner.starts_with(outer));
        let spoiled =
            spoiled.into_iter().map(|path| (path, Some(Node::new(Kind::Other(Oddity::Unreadable)))));
        let actual = scanned.edited(forgiven).edited(spoiled);
        Ok(Self { record, placed, scanned, actual, changes_hands, learned })
    }

    /// The work that stays, and the work that has no place. What is in neither is worth nothing.
    fn sort_work<'a>(
        &self,
        work: &'a Work<'a>,
        plan: &MountPlan,
        new: &Record,
    ) -> (Vec<&'a Difference<'a>>, Vec<&'a Difference<'a>>) {
        let roots = || new.terms.read_only.iter().chain(&new.terms.writable).chain(new.repositories.keys());
        // A link or nothing, where the image needs a folder of its own.
        let is_damage = |change: &Difference<'_>| {
            change.after.is_none_or(|node| matches!(node.kind, Kind::Link(_) | Kind::Other(Oddity::Special)))
                && roots().any(|root| root.as_path().starts_with(&change.path))
        };
        let changes = work.changes.iter().filter(|change| !is_damage(change));
        // New files in a persistence path outlive a change of the commit around them.
        let persists = |change: &Difference<'_>| {
            let mut folders = plan.entries().iter().filter(|entry| entry.content == Content::Folder);
            change.before.is_none()
                && new.git_folder_at(&change.path).is_none()
                && folders.any(|entry| {
                    entry.path.covers(&change.path) && new.is_in_repository(entry.path.as_path())
                })
        };
        let (kept, mut lost): (Vec<_>, Vec<_>) = changes
            .partition(|change| !self.changes_hands && (self.has_place(change, new) || persists(change)));
        lost.retain(|change| work.is_valuable(change));
        (kept, lost)
    }

    fn has_place(&self, change: &Difference<'_>, new: &Record) -> bool {
        let path = change.path.as_path();
        let mut repositories = self.record.repositories.keys().chain(new.repositories.keys());
        if let Some(repository) = repositories.find(|repository| repository.overlaps(path)) {
            return self.record.is_in_repository(path) && self.record.agrees_on(new, repository);
        }
        let blocks_a_root = !change.after.is_some_and(Node::is_folder)
            && new.terms.writable.iter().any(|root| root.as_path().starts_with(path));
        // A file that someone left beside the slots stays until a plan needs its place.
        let is_stray =
            !self.record.terms.writable.iter().chain(&new.terms.read_only).any(|root| root.overlaps(path));
        !blocks_a_root && (new.terms.is_writable(path) || is_stray)
    }

    /// The plan as a tree. A repository that can stay as it is needs neither the cache nor the network.
    fn plan_tree(&self, cache: &Cache<'_>, plan: &MountPlan, new: &Record) -> Result<(Node, Checkouts)> {
        let staying = |path: &ImagePath| {
            let (placed, actual) = (self.placed.get(path)?, self.actual.get(path)?);
            let is_resumed = new.terms.is_writable(path) && !self.changes_hands && actual.is_folder();
            (self.record.agrees_on(new, path) && (is_resumed || placed.same(actual))).then_some(placed)
        };
        let is_in_staying =
            |path: &Path| new.is_in_repository(path) && new.repository_at(path).and_then(staying).is_some();
        let mut checkouts = Checkouts::new();
        let entries = plan.entries().iter().filter(|entry| !is_in_staying(entry.path.as_path()));
        let tree = assemble(entries, |entry| match (&entry.content, staying(&entry.path)) {
            (Content::Files(files), _) => files.tree(cache, &entry.path),
            (Content::Repository(repository), None) => {
                let checkout = Checkout::new(cache, repository)?;
                Ok(checkouts.entry(entry.path.clone()).or_insert(checkout).tree.clone())
            }
            (_, placed) => Ok(placed.cloned().unwrap_or_else(Node::empty_folder)),
        })?;
        Ok((tree, checkouts))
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
