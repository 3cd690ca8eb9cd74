//! An image as an apply finds it: what is work, what is damage, and what can stay.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::marks::Marks;
use crate::cache::Cache;
use crate::error::Result;
use crate::git::{Checkout, INDEX};
use crate::image::record::{Locked, Record};
use crate::image::work::Work;
use crate::path::ImagePath;
use crate::plan::{Content, MountPlan, assemble};
use crate::tree::{Difference, Hashing, Kind, Node, Oddity, Scan, differences};

pub(super) type Checkouts = BTreeMap<ImagePath, Checkout>;

pub(super) struct Found {
    pub(super) record: Record,
    pub(super) placed: Node,
    /// What is there.
    pub(super) scanned: Node,
    /// The same, but for what must be written again though it holds the right bytes, or need not though it does not.
    pub(super) actual: Node,
    pub(super) changes_hands: bool,
    /// The image's own folder and the writable ones that another session gets as they are.
    pub(super) handed_on: Vec<PathBuf>,
    /// Whether the scan had to read so much that its stamps are worth storing.
    pub(super) learned: bool,
}

impl Found {
    pub(super) fn nothing(new: &Record) -> Self {
        let [placed, scanned, actual] = std::array::from_fn(|_| Node::empty_folder());
        let record = new.clone();
        Self { record, placed, scanned, actual, changes_hands: false, handed_on: Vec::new(), learned: false }
    }

    pub(super) fn scan(cache: &Cache<'_>, image: &Locked, mut record: Record, new: &Record) -> Result<Self> {
        let (placed, may_be_torn) = (image.placed()?, image.may_be_torn());
        let changes_hands = record.session != new.session;
        // A writable folder for which the plan is the same is the agent's affair, however much it holds.
        let is_there = |path: &ImagePath| placed.get(path).is_some() && image.root.has_folder(path);
        let is_settled = |root: &&ImagePath| {
            record.agrees_on(new, root)
                && is_there(root)
                && new.clones().filter(|it| root.covers(it)).all(is_there)
        };
        let settled = new.terms.writable.iter().filter(|_| !changes_hands && !may_be_torn).filter(is_settled);
        let skipped = image.untracked(settled);
        let scan = Scan::new(Hashing::Familiar, cache.progress).skipping(&skipped).doubting(may_be_torn);
        let scanned = scan.folder(&image.root, Some(&placed))?;
        if may_be_torn {
            let torn = differences(&placed, &scanned).into_iter().filter(Difference::is_torn);
            torn.for_each(|file| record.distrust(&file.path));
        }
        let learned = may_be_torn || scan.worth_remembering();
        let actual = scanned.clone();
        let mut found =
            Self { record, placed, scanned, actual, changes_hands, handed_on: Vec::new(), learned };
        found.forgive_indexes();
        found.spoil(image, scan.into_locked());
        Ok(found)
    }

    /// `git status` rewrites an index, which is neither work nor damage. Another session must not inherit one.
    fn forgive_indexes(&mut self) {
        let is_handed_on = |path: &Path| self.changes_hands && self.record.terms.is_writable(path);
        let indexes = self.record.repositories.keys().map(|path| path.as_path().join(INDEX));
        let indexes = indexes
            .filter(|index| !is_handed_on(index) && self.scanned.get(index).is_some_and(Node::is_file));
        let as_placed = |index: PathBuf| Some((index.clone(), Some(self.placed.get(index)?.clone())));
        self.actual = self.actual.edited(indexes.filter_map(as_placed));
    }

    /// Has read-only paths that their owner cannot read written again, and whatever the last session has marked.
    fn spoil(&mut self, image: &Locked, locked: Vec<PathBuf>) {
        let Self { record, placed, scanned, .. } = &*self;
        let locked = locked.into_iter().filter_map(|locked| {
            let path = locked.strip_prefix(image.root.path()).ok()?;
            (record.terms.is_read_only(path) && placed.get(path).is_some()).then(|| path.to_owned())
        });
        let marks = Marks { record, placed, scanned };
        let ((marked, handed_on), unstamped) = match self.changes_hands {
            true => (marks.find(&image.root), Vec::new()),
            false => (Default::default(), marks.unstamp_redated()),
        };
        let mut spoiled = Vec::from_iter(locked.chain(marked).collect::<BTreeSet<_>>());
        spoiled.dedup_by(|inner, outer| inner.starts_with(outer));
        let spoiled =
            spoiled.into_iter().map(|path| (path, Some(Node::new(Kind::Other(Oddity::Unreadable)))));
        (self.actual, self.handed_on) = (self.actual.edited(spoiled.chain(unstamped)), handed_on);
    }

    /// The work that stays, and the work that has no place. What is in neither is worth nothing.
    pub(super) fn sort_work<'a>(
        &self,
        work: &'a Work<'a>,
        plan: &MountPlan,
        new: &Record,
    ) -> (Vec<&'a Difference<'a>>, Vec<&'a Difference<'a>>) {
        let roots = || new.terms.read_only.iter().chain(&new.terms.writable).chain(new.clones());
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

    /// The plan as a tree. A repository that can stay as it is, with its submodules, needs neither the cache nor the
    /// network.
    pub(super) fn plan_tree(
        &self,
        cache: &Cache<'_>,
        plan: &MountPlan,
        new: &Record,
    ) -> Result<(Node, Checkouts)> {
        let staying = |path: &ImagePath| {
            let (placed, actual) = (self.placed.get(path)?, self.actual.get(path)?);
            let is_resumed = new.terms.is_writable(path) && !self.changes_hands && actual.is_folder();
            let is_planned = !new.is_in_repository(path.as_path()) && self.record.agrees_on(new, path);
            (is_planned && (is_resumed || placed.same(actual))).then_some(placed)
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
