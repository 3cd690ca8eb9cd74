//! Writing all that an apply needs under `staging/`, and the journal that will move it into place.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rayon::prelude::*;
use serde_json::json;

use super::ApplyOptions;
use super::journal::{Journal, Move};
use super::survey::Survey;
use crate::error::{Error, Result};
use crate::git::{Checkout, INDEX};
use crate::image::record::{Locked, PLACED, PLAN, RECORD, Record, STAGING};
use crate::path::{CONTEXT_FILE, ImagePath, RECORD_FOLDER};
use crate::plan::MountPlan;
use crate::progress::{Progress, Reporter};
use crate::tree::{Difference, Dir, Node, Scan, Stamp, Writer, flush, store, wait_for_tick};

/// The effort of reading moved files again, in bytes, past which their new stamps are stored.
const WORTH_RESTAMPING: u64 = 256 << 10;

pub(super) struct Stage<'a> {
    image: &'a Locked,
    survey: &'a Survey,
    staging: Dir,
    progress: Reporter<'a>,
    moves: Vec<Move>,
    displaced: u64,
    /// The image as it will be, with stamps, until the record is staged.
    result: Node,
}

impl<'a> Stage<'a> {
    pub(super) fn begin(image: &'a Locked, survey: &'a Survey, progress: Reporter<'a>) -> Result<Self> {
        image.home.remove(STAGING)?;
        let staging = image.home.make_child(STAGING)?;
        Ok(Self {
            image,
            survey,
            staging,
            progress,
            moves: Vec::new(),
            displaced: 0,
            result: survey.actual.clone(),
        })
    }

    /// Stages the files that differ, and an index for each repository that is made or mended. This comes first.
    pub(super) fn content(&mut self, differences: &[Difference<'_>], options: &ApplyOptions) -> Result<()> {
        let Survey { old, new, target, checkouts, .. } = self.survey;
        let indexes: Vec<_> = checkouts.keys().map(|path| path.as_path().join(INDEX)).collect();
        let differences: Vec<_> = differences
            .iter()
            .filter(|difference| !(difference.path.ends_with(INDEX) && indexes.contains(&difference.path)))
            .collect();
        let bytes = differences.iter().filter_map(|difference| difference.after).map(Node::bytes).sum();
        (self.progress)(Progress::Writing { bytes });

        // Git reads a file again unless it is older than the index, which it goes by to the second. But `make`
        // would take an earlier file for one that it has built from, so a clone that is in use gets the present.
        let resumed = old.as_ref().filter(|old| old.session == new.session);
        let is_unused = |clone| resumed.is_none_or(|old| !old.repositories.contains_key(clone));
        let unused: Vec<_> = checkouts.keys().filter(|clone| is_unused(*clone)).collect();
        let earlier = SystemTime::now().checked_sub(Duration::from_secs(2));
        let written = differences.par_iter().enumerate().map(|(number, difference)| {
            let is_unused = unused.iter().any(|path| path.overlaps(&difference.path));
            let writer = Writer::new(self.progress).for_image(earlier.filter(|_| is_unused));
            let write = |node| writer.write(&node, &self.staging, number.to_string().as_ref());
            let written = target.extract(&difference.path).map(write).transpose().map_err(|error| {
                renamed(error, &self.staging.path().join(number.to_string()), &difference.path)
            })?;
            Ok((difference.path.clone(), written))
        });
        self.result = self.result.edited(written.collect::<Result<Vec<_>>>()?);
        self.moves.extend(differences.iter().map(|difference| Move {
            path: difference.path.clone().into(),
            is_staged: difference.after.is_some(),
            is_guarded: !options.discard
                && !old.as_ref().is_some_and(|old| old.terms.is_read_only(&difference.path)),
        }));
        self.displaced = differences.iter().filter_map(|difference| difference.before).map(Node::files).sum();
        // An edit from now on must change a stamp.
        wait_for_tick(&self.staging)?;
        for ((path, checkout), index) in checkouts.iter().zip(indexes) {
            let copy = self.result.get(path).cloned().unwrap_or_else(Node::empty_folder);
            let written = self.put(&index, &checkout.index_for(&copy, &self.staging)?)?;
            self.result = self.result.edited([(index, Some(written))]);
        }
        Ok(())
    }

    fn put(&mut self, path: &Path, node: &Node) -> Result<Node> {
        let written = Writer::new(&|_| {}).for_image(None).write(
            node,
            &self.staging,
            self.moves.len().to_string().as_ref(),
        )?;
        self.moves.push(Move { path: path.into(), is_staged: true, is_guarded: false });
        Ok(written)
    }

    pub(super) fn context(&mut self, text: String) -> Result<()> {
        self.put(CONTEXT_FILE.as_ref(), &Node::file(text)).map(drop)
    }

    /// Stages the parts of the record that change, and returns the tree that is stored as placed, if one is.
    fn record(&mut self, plan: &MountPlan, with_tree: bool) -> Result<Option<Node>> {
        let Survey { old, new, planned, checkouts, .. } = self.survey;
        let placed = with_tree.then(|| {
            let indexes = checkouts.keys().map(|path| path.as_path().join(INDEX));
            let indexes = indexes.map(|index| (index.clone(), self.result.get(index).cloned()));
            planned.edited(indexes).stamped_like(Some(&self.result))
        });
        self.result = Node::empty_folder();
        let files = [
            (PLACED, placed.as_ref().map(store::encode)),
            (
                PLAN,
                (old.as_ref().map(|old| old.key) != Some(new.key))
                    .then(|| format!("{:#}\n", json!(plan)).into()),
            ),
            (RECORD, (old.as_ref() != Some(new)).then(|| format!("{:#}\n", json!(new)).into())),
        ];
        for (name, content) in files.into_iter().filter_map(|(name, content)| Some((name, content?))) {
            self.put(&Path::new(RECORD_FOLDER).join(name), &Node::file(content))?;
        }
        Ok(placed)
    }

    /// Stages the record, moves everything into place, and returns where any work that was in the way has gone.
    ///
    /// A rename changes a file's stamp, by which the next apply would know it and a torn one would be found. So a
    /// file that moves by itself is flushed. Where that, or reading them all again, would be slow, the new stamps are
    /// stored, and only the writable files are flushed. A git index holds stamps too, and is always given the new ones.
    pub(super) fn finish(mut self, plan: &MountPlan, with_tree: bool) -> Result<Vec<PathBuf>> {
        let placed = self.record(plan, with_tree)?.unwrap_or_else(Node::empty_folder);
        let Self { image, survey, staging, moves, displaced, .. } = self;
        let staged = moves.iter().enumerate().filter(|(_, step)| step.is_staged);
        // An index is always flushed, and reading it again costs less than storing its stamp.
        let stamped = |path: &Path| placed.get(path).filter(|_| !path.ends_with(INDEX));
        let staged =
            staged.map(|(number, step)| (number, Path::new(&step.path), stamped(step.path.as_ref())));
        let moved = staged.clone().filter_map(|(_, path, node)| Some((path.to_owned(), node?)));
        let moved: Vec<_> = moved.filter(|(_, node)| !node.is_folder()).collect();
        let files = staged.filter(|(.., node)| node.is_none_or(Node::is_file));
        let is_indexed = |clone: &ImagePath, path: &Path| {
            clone.covers(path) && !path.starts_with(clone.as_path().join(".git"))
        };
        let stale: Vec<_> = (survey.checkouts.iter())
            .filter(|(clone, _)| moved.iter().any(|(path, _)| is_indexed(clone, path)))
            .collect();
        let restamps = moved.iter().map(|(_, node)| Scan::effort_for(node)).sum::<u64>() > WORTH_RESTAMPING;
        let is_restamped =
            |path, node: Option<_>| restamps && node.is_some() && survey.new.terms.is_read_only(path);
        let durable: Vec<_> =
            files.filter(|&(_, path, node)| !is_restamped(path, node)).map(|(number, ..)| number).collect();

        let journal = Journal { surveyed: survey.started, moves, displaced };
        journal.commit(image, &staging, &durable)?;
        journal.complete(image, || {
            if (restamps || !stale.is_empty())
                && let Err(error) = restamp(image, &placed, &moved, &stale)
            {
                tracing::debug!(%error, "the next apply will read the moved files again");
            }
        })
    }
}

/// Names a file by its path in the image, and not by its number under `staging/`.
fn renamed(mut error: Error, staged: &Path, shown: &Path) -> Error {
    if let Error::Io { path, .. } = &mut error
        && let Ok(rest) = path.strip_prefix(staged)
    {
        *path = shown.iter().chain(rest).collect();
    }
    error
}

/// Stores `placed`, and the indexes of the `stale` clones, with the stamps that the `moved` files have now.
fn restamp(
    image: &Locked,
    placed: &Node,
    moved: &[(PathBuf, &Node)],
    stale: &[(&ImagePath, &Checkout)],
) -> Result<()> {
    let by_folder = moved.par_chunk_by(|(one, _), (next, _)| one.parent() == next.parent());
    let restamped = by_folder.flat_map_iter(|files| {
        let folder = files.first().and_then(|(path, _)| image.root.descend(path.parent()?).ok());
        files.iter().filter_map(move |&(ref path, node)| {
            let stamp = Stamp::of(&folder.as_ref()?.stat(path.file_name()?).ok()??);
            let is_only_moved = Stamp { changed: node.stamp.changed, ..stamp } == node.stamp;
            is_only_moved.then(|| (path.clone(), Some(Node { stamp, ..node.clone() })))
        })
    });
    let mut placed = placed.edited(restamped.collect::<Vec<_>>());
    let staging = image.home.child(STAGING)?;
    let replace = |path: &Path, node: &Node| -> Result<Node> {
        let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
        let written = Writer::new(&|_| {}).for_image(None).write(node, &staging, name)?;
        flush(&[staging.path().join(name)])?;
        staging.rename(name, &image.root.descend(folder)?, name).map(|()| written)
    };
    for (clone, checkout) in stale {
        let index = checkout.index_for(placed.get(clone).unwrap_or(&Node::empty_folder()), &staging)?;
        let path = clone.as_path().join(INDEX);
        placed = placed.edited([(path.clone(), Some(replace(&path, &index)?))]);
    }
    replace(&Path::new(RECORD_FOLDER).join(PLACED), &Node::file(store::encode(&placed))).map(drop)
}

/// The text of `context.json`.
pub(super) fn context(record: &Record, options: &ApplyOptions) -> String {
    let agent = record.terms.agent.as_ref();
    let mut context = json!({
        "sessionId": record.session,
        "runId": options.run,
        "jobId": options.job,
        "agent": agent.map(|agent| &agent.slug),
        "role": agent.and_then(|agent| agent.role.as_ref()),
        "stage": agent.and_then(|agent| agent.stage.as_ref()),
        "manifest": { "slug": record.terms.slug, "version": record.terms.version },
        "key": record.key,
    });
    context.sort_all_objects();
    format!("{context:#}\n")
}
