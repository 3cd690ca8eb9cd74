//! Collecting the agent's work. All that the agent could write is untrusted: only regular files are opened.

mod contract;
mod output;
mod repository;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use bailiwick_manifest::{DeliverableSpec, Slot};
use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

pub use self::contract::Miss;
pub(crate) use self::contract::{check_schema, is_json, target_folder};
use self::output::Output;
use crate::FORMAT;
use crate::cache::Cache;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::image::record::{Lock, Locked, Record};
use crate::image::work::Work;
use crate::path::{ImagePath, shown};
use crate::pin::LeftOut;
use crate::tree::{Dir, Hashing, Kind, Node, Scan, Writer, wait_for_tick};

/// The file in a harvest that lists the rest.
const LISTING: &str = "harvest.json";
/// The folder of a harvest for work that is neither a deliverable nor part of a patch.
const OTHER: &str = "other";

/// What a harvest collected. It is also written to `harvest.json`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Harvest {
    /// The version of this listing's format.
    pub format: u32,
    /// The image's folder.
    pub image: Utf8PathBuf,
    /// The image's key.
    pub key: Digest,
    /// The session whose work this is.
    pub session: Option<String>,
    /// When that session got the image, in microseconds since 1970.
    pub began: i64,
    /// Every file of the harvest but the listing, by path.
    pub files: Vec<HarvestedFile>,
    /// One for each writable repository that changed.
    pub patches: Vec<Patch>,
    /// What was not copied, and why.
    pub left_out: Vec<LeftOut>,
    /// How the work falls short of the deliverable spec.
    pub misses: Vec<Miss>,
}

/// A file in a harvest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HarvestedFile {
    /// Its path in the harvest's folder.
    pub path: String,
    /// Its size in bytes.
    pub size: u64,
    /// The digest of its content.
    pub digest: Digest,
}

/// The changes to one repository. The files' paths start at the harvest's folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Patch {
    /// The repository's path in the image.
    pub repository: ImagePath,
    /// The commit that the patch applies to.
    pub commit: String,
    /// A file for `git apply` that gives the work tree as the agent left it, if that differs from the commit.
    pub patch: Option<String>,
    /// A file for `git fetch` with the agent's commits, tags, stashes and staged content, if there are any.
    pub bundle: Option<String>,
}

struct Collector<'a> {
    cache: &'a Cache<'a>,
    root: &'a Dir,
    placed: &'a Node,
    actual: &'a Node,
    output: &'a Output,
    /// For each file that has several names, how many of them are in the image.
    names: HashMap<u64, u64>,
    /// The paths of work to copy under [`OTHER`].
    others: BTreeSet<PathBuf>,
    left_out: Vec<LeftOut>,
}

pub(crate) fn harvest(cache: &Cache<'_>, folder: &Utf8Path, out: &Utf8Path) -> Result<Harvest> {
    let (image, record) = Locked::finished(folder, Lock::Exclusive)?;
    let output = Output::open(out, folder, record.began)?;
    let placed = image.placed()?;
    let actual = scan(cache, &image, &record, &placed)?;
    let work = Work::find(&record, &placed, &actual);
    let collector = Collector {
        cache,
        root: &image.root,
        placed: &placed,
        actual: &actual,
        output: &output,
        names: count_names(&actual),
        others: BTreeSet::new(),
        left_out: Vec::new(),
    };
    let harvest = collector.collect(folder, &record, &work)?;
    output.publish(&harvest)?;
    if !harvest.misses.is_empty() {
        return Err(Error::Misses(Box::new(harvest)));
    }
    if work.is_readable() {
        work.mark_harvested(&image)?;
    }
    Ok(harvest)
}

/// Scans all but the read-only paths that nothing is copied from.
fn scan(cache: &Cache<'_>, image: &Locked, record: &Record, placed: &Node) -> Result<Node> {
    let target = record.terms.deliverable.as_ref().map(target_folder);
    let needed = [Slot::Deliverables.as_str(), target.as_deref().unwrap_or_default()];
    let skipped = image
        .untracked(record.terms.read_only.iter().filter(|root| !needed.iter().any(|path| root.covers(path))));
    let scan = Scan::new(Hashing::Familiar, cache.progress).skipping(&skipped).trusting();
    let actual = scan.doubting(image.may_be_torn()).folder(&image.root, Some(placed))?;
    // An edit that the copies miss must show as unharvested work.
    wait_for_tick(&image.home)?;
    Ok(actual)
}

impl Collector<'_> {
    fn collect(mut self, folder: &Utf8Path, record: &Record, work: &Work<'_>) -> Result<Harvest> {
        let spec = record.terms.deliverable.as_ref();
        self.deliverables(spec)?;
        let mut patches = Vec::new();
        for (path, repository) in
            record.repositories.iter().filter(|(path, _)| record.terms.is_writable(path))
        {
            patches.extend(self.repository(record, path, repository)?);
        }
        self.other_work(record, work)?;
        self.left_out.sort();
        self.left_out.dedup();
        Ok(Harvest {
            format: FORMAT,
            image: folder.to_owned(),
            key: record.key,
            session: record.session.clone(),
            began: record.began,
            files: self.list()?,
            patches,
            misses: spec
                .map_or(Ok(Vec::new()), |spec| contract::check(spec, &self.output.draft, &self.left_out))?,
            left_out: self.left_out,
        })
    }

    /// Copies `deliverables/`, and the files that the spec asks for in a repository.
    fn deliverables(&mut self, spec: Option<&DeliverableSpec>) -> Result<()> {
        let files = spec
            .iter()
            .flat_map(|spec| spec.output_contract.files.iter().map(|file| contract::places(spec, file)));
        let asked = files.collect::<Result<Vec<_>>>()?.concat();
        let is_asked = |path: &Path| asked.iter().any(|asked| asked.starts_with(path));
        let output = self.output;
        self.copy(&output.draft, |path| path.starts_with(Slot::Deliverables.as_str()) || is_asked(path))
    }

    fn other_work(&mut self, record: &Record, work: &Work<'_>) -> Result<()> {
        let is_collected =
            |path: &Path| path.starts_with(Slot::Deliverables.as_str()) || record.is_in_repository(path);
        let changes = work.changes.iter().filter(|change| !is_collected(&change.path));
        let files = changes.filter_map(|change| Some(change.after?.leaves(&change.path))).flatten();
        let others: BTreeSet<_> =
            files.map(|(path, _)| path).chain(std::mem::take(&mut self.others)).collect();
        let folder = self.output.draft.make_child(OTHER)?;
        self.copy(&folder, |path| others.contains(path))?;
        if folder.names()?.is_empty() { self.output.draft.remove(OTHER) } else { Ok(()) }
    }

    /// Copies the regular files among the wanted paths, and reports the rest.
    fn copy(&mut self, into: &Dir, is_wanted: impl Fn(&Path) -> bool) -> Result<()> {
        let tree = self.actual.filtered(&mut |path, node| {
            let objection = is_wanted(path).then(|| self.objection(node));
            self.left_out.extend(objection.iter().flatten().map(|reason| LeftOut::new(path, reason)));
            objection == Some(None)
        });
        Writer::new(self.cache.progress).folder(&tree, Some(self.root), into).map(drop)
    }

    /// Why something that is not a folder may not be copied.
    fn objection(&self, node: &Node) -> Option<String> {
        match &node.kind {
            Kind::Link(target) => Some(format!("a link, to {target:?}")),
            Kind::Other(oddity) => Some(oddity.reason().to_owned()),
            _ => self.is_foreign(node).then(|| "a hard link to a file outside the image".to_owned()),
        }
    }

    fn is_foreign(&self, node: &Node) -> bool {
        node.is_file()
            && self.names.get(&node.stamp.inode).is_some_and(|&inside| inside < node.stamp.hard_links)
    }

    fn list(&self) -> Result<Vec<HarvestedFile>> {
        let copies = Scan::new(Hashing::Everything, &|_| {}).folder(&self.output.draft, None)?;
        let file = |(path, node): (PathBuf, &Node)| match node.kind {
            Kind::File { digest, size, .. } => Some(HarvestedFile { path: shown(&path), size, digest }),
            _ => None,
        };
        Ok(copies.leaves(Path::new("")).into_iter().filter_map(file).collect())
    }
}

fn count_names(tree: &Node) -> HashMap<u64, u64> {
    let mut names = HashMap::new();
    tree.walk(&mut |_, node| {
        if node.is_file() && node.stamp.hard_links > 1 {
            *names.entry(node.stamp.inode).or_default() += 1;
        }
        true
    });
    names
}
