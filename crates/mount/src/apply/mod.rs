//! Making a folder match a plan: claim it, survey it, stage what differs, then move that into place by a journal.

mod changes;
mod found;
mod journal;
mod marks;
mod site;
mod stage;
mod survey;

use std::path::PathBuf;

use bailiwick_resolve::files::LockFile;
use camino::Utf8Path;
use serde::Serialize;

pub use self::changes::{Change, ChangeKind};
use self::journal::Journal;
use self::site::Site;
use self::stage::Stage;
use self::survey::Survey;
use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::image::Image;
use crate::image::record::{Locked, OCCUPIED, STAGING};
use crate::path::CONTEXT_FILE;
use crate::plan::{Content, MountPlan};
use crate::tree::Difference;

/// Whom an image is applied for. None of this is part of the key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApplyOptions {
    /// The session. The image's own, or none, resumes its work; another resets all that is writable.
    pub session: Option<String>,
    /// The run's id, for `context.json`.
    pub run: Option<String>,
    /// The job's id, for `context.json`.
    pub job: Option<String>,
    /// Throw away work that is in the way, where the apply would otherwise stop.
    pub discard: bool,
}

/// Whether an apply had anything to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// The image was built, changed or repaired.
    Applied,
    /// It had the same key and was intact. At most its ids changed.
    Unchanged,
}

/// What an apply would do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Preview {
    /// Whether it has anything to do.
    pub outcome: Outcome,
    /// The files and folders that differ, by path.
    pub changes: Vec<Change>,
    /// The fields of [`Terms`](crate::Terms) that differ, by their names in JSON.
    pub changed_terms: Vec<String>,
}

/// What an apply did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Applied {
    /// The image.
    pub image: Image,
    /// Whether there was anything to do.
    pub outcome: Outcome,
    /// The files and folders that differed, by path.
    pub changes: Vec<Change>,
    /// Where work now lies that appeared during an apply, at a path that the apply had to write.
    pub rescued: Vec<PathBuf>,
}

pub(crate) fn preview(
    cache: &Cache<'_>,
    plan: &MountPlan,
    folder: &Utf8Path,
    options: &ApplyOptions,
) -> Result<Preview> {
    check(plan, folder)?;
    let image = site::inspect(folder)?;
    let survey = Survey::take(cache, plan, image.as_ref(), options)?;
    let mut preview = summarise(&survey, plan, &survey.differences());
    if let Some(image) = image {
        changes::add_diffs(&mut preview.changes, &survey, &image.root);
    }
    Ok(preview)
}

pub(crate) fn apply(
    cache: &Cache<'_>,
    plan: &MountPlan,
    folder: &Utf8Path,
    options: &ApplyOptions,
) -> Result<Applied> {
    check(plan, folder)?;
    let site = Site::claim(folder)?;
    build(cache, plan, &site, options).inspect_err(|_| site.abandon())
}

fn check(plan: &MountPlan, folder: &Utf8Path) -> Result<()> {
    plan.verify()?;
    let parts = plan.entries().iter().flat_map(|entry| match &entry.content {
        Content::Files(files) => files.parts.as_slice(),
        _ => &[],
    });
    let mut sources =
        parts.filter(|part| part.path.is_none()).filter_map(|part| part.from.canonicalize().ok());
    match sources.find(|source| folder.starts_with(source)) {
        Some(outer) => Err(Error::InsideSource { folder: folder.to_owned(), outer }),
        None => Ok(()),
    }
}

fn build(cache: &Cache<'_>, plan: &MountPlan, site: &Site<'_>, options: &ApplyOptions) -> Result<Applied> {
    let image = &site.image;
    let interrupted = Journal::find(image)?;
    let mut rescued =
        interrupted.as_ref().map_or(Ok(Vec::new()), |journal| journal.complete(image, || {}))?;

    let survey = Survey::take(cache, plan, Some(image), options)?;
    let differences = survey.differences();
    let Preview { outcome, changes, .. } = summarise(&survey, plan, &differences);
    ensure_unoccupied(site, survey.evicts)?;
    marks::reset_times(&image.root, &survey.handed_on);

    let context = Some(stage::context(&survey.new, options)).filter(|text| !has_context(image, text));
    let with_tree = outcome == Outcome::Applied || survey.learned;
    if with_tree || context.is_some() || survey.old.as_ref() != Some(&survey.new) {
        let mut stage = Stage::begin(image, &survey, cache.progress)?;
        if outcome == Outcome::Applied {
            stage.content(&differences, options)?;
        }
        context.map(|text| stage.context(text)).transpose()?;
        rescued.extend(stage.finish(plan, with_tree)?);
    } else if image.has(STAGING)? {
        image.home.remove(STAGING)?;
    }
    site.publish()?;
    let outcome = if site.is_draft || interrupted.is_some() { Outcome::Applied } else { outcome };
    Ok(Applied { image: Image::new(site.folder, survey.new.clone()), outcome, changes, rescued })
}

fn summarise(survey: &Survey, plan: &MountPlan, differences: &[Difference<'_>]) -> Preview {
    let is_current = survey.old.as_ref().is_some_and(|old| old.key == plan.key());
    let is_intact = differences.is_empty() && survey.checkouts.is_empty();
    Preview {
        outcome: if is_current && is_intact { Outcome::Unchanged } else { Outcome::Applied },
        changes: changes::describe(survey, plan, differences),
        changed_terms: changes::changed_terms(survey),
    }
}

/// Nobody can move in after this test, as occupying an image waits for its lock.
fn ensure_unoccupied(site: &Site<'_>, evicts: bool) -> Result<()> {
    let home = &site.image.home;
    if !site.image.has(OCCUPIED)? {
        home.write(OCCUPIED, b"")?;
    } else if evicts {
        let (file, _) = home.open_file(OCCUPIED)?;
        LockFile(file).try_lock().map_err(|_| Error::Occupied { folder: site.folder.to_owned() })?;
    }
    Ok(())
}

fn has_context(image: &Locked, text: &str) -> bool {
    let size = image.root.stat_beneath(CONTEXT_FILE.as_ref()).map(|stat| stat.st_size);
    size == Some(text.len() as i64)
        && image.root.read(CONTEXT_FILE).is_ok_and(|bytes| bytes == text.as_bytes())
}
