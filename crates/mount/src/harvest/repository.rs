//! Harvesting one clone: which of its changes go into the patch, and what becomes of the rest.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Collector, OTHER, Patch};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::git::{Patcher, Repository};
use crate::image::record::Record;
use crate::path::ImagePath;
use crate::pin::LeftOut;
use crate::tree::{Difference, Kind, Node, differences, stays_inside};

/// A clone's changes, by their paths in it.
#[derive(Default)]
struct Sorted {
    removed: BTreeSet<PathBuf>,
    written: BTreeSet<PathBuf>,
    /// Those of `written` that the original does not have.
    new: BTreeSet<PathBuf>,
}

impl Collector<'_> {
    /// Returns `None` for a clone in which nothing changed.
    pub(super) fn repository(
        &mut self,
        record: &Record,
        path: &ImagePath,
        repository: &Repository,
    ) -> Result<Option<Patch>> {
        let [placed, actual] =
            [self.placed, self.actual].map(|image| without_submodules(image, record, path));
        let placed = &placed.unwrap_or_else(Node::empty_folder);
        let Some(actual) = actual.as_ref().filter(|actual| !actual.same(placed)) else { return Ok(None) };
        let (history, changes): (Vec<_>, Vec<_>) =
            differences(placed, actual).into_iter().partition(|change| change.path.starts_with(".git"));
        let mut sorted = self.sort(path.as_path(), placed, actual, &changes);
        let copyable = actual.filtered(&mut |_, node| !self.is_foreign(node));
        let scratch = self.output.scratch.make_child(Digest::of(path.as_str()).to_string())?;
        let patcher = Patcher::new(self.cache, repository, (self.root.descend(path)?, &copyable), scratch)?;

        let added = patcher.added()?;
        // Ignored files would spoil the patch, but a reset removes them, so they are copied as other work.
        for file in patcher.ignored(&sorted.new)?.difference(&added) {
            sorted.written.remove(file);
            self.others.insert(path.as_path().join(file));
        }
        // A seed that the agent added to git is part of its change, edited or not.
        sorted.written.extend(added.into_iter().filter(|file| {
            let seed = placed.get(file).filter(|seed| seed.is_file() && !file.starts_with(".git"));
            seed.zip(copyable.get(file)).is_some_and(|(seed, now)| seed.same(now))
        }));

        let (way, name) = path.as_str().rsplit_once('/').unwrap_or((".", path.as_str()));
        let folder = Path::new(way)
            .iter()
            .try_fold(self.output.draft.child(".")?, |dir, name| dir.ensure_child(name))?;
        let (patch, bundle) = (format!("{name}.patch"), format!("{name}.bundle"));
        patcher.patch(&sorted.removed, &sorted.written, folder.create_file(patch.as_ref(), false)?)?;
        let has_patch = folder.stat(&patch)?.is_some_and(|stat| stat.st_size > 0);
        if !has_patch {
            folder.remove(&patch)?;
        }
        let has_bundle = history.iter().any(|change| change.path.starts_with(".git/objects"))
            && patcher.bundle(placed, &folder.path().join(&bundle)).unwrap_or_else(|error| {
                self.keep_raw_history(path.as_path(), &history, &error);
                false
            });
        Ok((has_patch || has_bundle).then(|| Patch {
            repository: path.clone(),
            commit: repository.commit.clone(),
            patch: has_patch.then(|| format!("{path}.patch")),
            bundle: has_bundle.then(|| format!("{path}.bundle")),
        }))
    }

    fn sort(&mut self, clone: &Path, placed: &Node, actual: &Node, changes: &[Difference<'_>]) -> Sorted {
        let mut sorted = Sorted::default();
        for change in changes {
            // A checkout has no empty folders but submodules and persistence paths, which stay out of a patch.
            let above = change.path.parent().filter(|above| !above.as_os_str().is_empty());
            let is_apart =
                above.and_then(|above| placed.get(above)).is_some_and(|above| above.entries().is_empty());
            sorted.removed.extend(
                change.before.iter().flat_map(|node| node.leaves(&change.path)).map(|(file, _)| file),
            );
            for (file, node) in change.after.iter().flat_map(|node| node.leaves(&change.path)) {
                let is_new = !sorted.removed.remove(&file);
                let is_gits = file.iter().any(|name| name.eq_ignore_ascii_case(".git"));
                let is_sound_link = matches!(node.kind, Kind::Link(_))
                    && stays_inside(actual, &file)
                    && !file.ends_with(".gitmodules");
                if is_gits || is_apart || !is_sound_link && self.objection(node).is_some() {
                    // It is copied as other work, or reported.
                    self.others.insert(clone.join(&file));
                } else {
                    sorted.new.extend(is_new.then(|| file.clone()));
                    sorted.written.insert(file);
                }
            }
        }
        sorted
    }

    /// Copies the new objects and references as they are, for someone to recover by hand.
    fn keep_raw_history(&mut self, clone: &Path, history: &[Difference<'_>], error: &Error) {
        let kept = [".git/objects", ".git/refs", ".git/logs", ".git/packed-refs"];
        let files = history.iter().filter_map(|change| Some(change.after?.leaves(&change.path))).flatten();
        let files = files.map(|(file, _)| file).filter(|file| {
            kept.iter().any(|start| file.starts_with(start)) && !file.starts_with(".git/objects/info")
        });
        self.others.extend(files.map(|file| clone.join(file)));
        let reason = format!("a history that git cannot read, whose new files are under {OTHER}/: {error}");
        self.left_out.push(LeftOut::new(&clone.join(".git"), reason));
    }
}

/// The clone at `path`, if that is a folder. Its submodules, which get patches of their own, are empty.
fn without_submodules(image: &Node, record: &Record, path: &ImagePath) -> Option<Node> {
    let clone = image.get(path).filter(|clone| clone.is_folder())?;
    let inner = record.repositories.keys().filter_map(|other| other.as_path().strip_prefix(path).ok());
    let inner = inner.filter(|inner| *inner != "" && clone.get(inner).is_some_and(Node::is_folder));
    let mut outermost: Vec<_> = inner.collect::<BTreeSet<_>>().into_iter().collect();
    outermost.dedup_by(|inner, outer| inner.starts_with(outer));
    Some(clone.edited(outermost.into_iter().map(|inner| (inner.to_owned(), Some(Node::empty_folder())))))
}
