//! Finds every fault of a file, a workspace or an account at once.

mod layout;
mod references;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bailiwick_manifest::{Diagnostic, Severity};
use bailiwick_resolve::deployed::AXON_CONFIG;
use bailiwick_resolve::{Kind, Resource, Snapshot, Tier, Tiers};
use camino::{Utf8Path, Utf8PathBuf};
use rayon::prelude::*;
use serde::Serialize;

use self::references::Checker;
use super::{Error, Surroundings, Workspace, entries};

/// How far beneath a plain folder files are looked for.
const MAX_DEPTH: usize = 8;

/// What a check found.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Checked {
    /// The files that were read.
    pub files: BTreeSet<String>,
    /// Their faults, by file and position.
    pub diagnostics: Vec<Diagnostic>,
}

impl Checked {
    /// How many diagnostics are errors.
    pub fn errors(&self) -> usize {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count()
    }

    fn in_order(mut self) -> Self {
        self.diagnostics.sort();
        self.diagnostics.dedup_by(|later, first| {
            (&later.file, later.line, &later.message) == (&first.file, first.line, &first.message)
        });
        self
    }
}

impl Workspace {
    /// Checks each of `paths`, or else all of this workspace or account.
    ///
    /// A name that nothing defines is an error in a whole workspace. In a file that is checked by itself it is a
    /// warning, as the file may be meant for another ladder.
    ///
    /// # Errors
    /// If a path does not exist, or a folder cannot be listed.
    pub fn check(&self, paths: &[Utf8PathBuf]) -> Result<Checked, Error> {
        let (mut checked, mut files) = (Checked::default(), Vec::new());
        if paths.is_empty() {
            self.check_folder(self.root(), 0, &mut checked, &mut files)?;
        }
        for path in paths {
            if path.metadata().map_err(Error::of("read", path))?.is_dir() {
                self.at(path)?.check_folder(path, 0, &mut checked, &mut files)?;
            } else if path.ends_with(AXON_CONFIG) {
                // It is code, so it is only listed here, for `Checked::evaluate_configs`.
                checked.files.insert(path.to_string());
            } else {
                files.push((
                    layout::kind_of(path).map_or_else(|| layout::guess_kind(path), Ok)?,
                    path.clone(),
                ));
            }
        }
        files.retain(|(_, path)| !checked.files.contains(path.as_str()));
        self.check_files(&files, &mut checked)?;
        Ok(checked.in_order())
    }

    /// Checks this one ladder, whatever folders lie around it.
    pub(crate) fn check_alone(&self) -> Result<Checked, Error> {
        let mut checked = Checked::default();
        self.check_ladder(&mut checked)?;
        Ok(checked.in_order())
    }

    fn at(&self, start: &Utf8Path) -> Result<Self, Error> {
        Self::open(&Surroundings { start: start.to_owned(), ..self.surroundings.clone() })
    }

    /// Checks a workspace or an account whole. In any other folder, gathers the files that it can tell the kind of.
    fn check_folder(
        &self,
        folder: &Utf8Path,
        depth: usize,
        checked: &mut Checked,
        files: &mut Vec<(Kind, Utf8PathBuf)>,
    ) -> Result<(), Error> {
        if self.root() == folder {
            let is_account = self.tiers.folder(Tier::Org) == Some(folder);
            let workspaces = if is_account { self.siblings()? } else { vec![self.clone()] };
            workspaces.iter().try_for_each(|workspace| workspace.check_ladder(checked))?;
            if Tiers::is_root(folder) {
                return Ok(());
            }
        }
        for path in entries(folder)? {
            if !path.is_dir() {
                files.extend(layout::kind_of(&path).map(|kind| (kind, path)));
            } else if Tiers::is_root(&path) && !layout::is_foreign(&path.join(Kind::Manifest.folder())) {
                self.at(&path)?.check_folder(&path, depth + 1, checked, files)?;
            } else if depth < MAX_DEPTH
                && !path.is_symlink()
                && !layout::is_foreign(&path)
                && !matches!(path.file_name(), Some("node_modules" | "target"))
            {
                self.check_folder(&path, depth + 1, checked, files)?;
            }
        }
        Ok(())
    }

    fn check_ladder(&self, checked: &mut Checked) -> Result<(), Error> {
        let plain = self.snapshot()?;
        let agents = plain.resources(Kind::Agent)?;
        let ladder = if agents.is_empty() { plain.with_shared() } else { super::explain::in_use(&plain)? };
        self.check_resources(&ladder, Severity::Error, &resources_of(&ladder)?, checked);
        for ladder in agents.into_iter().filter_map(|agent| plain.ladder_of(agent).ok()) {
            let mut own = Vec::new();
            for kind in [Kind::Skill, Kind::Tool, Kind::Template, Kind::Policy] {
                own.extend(ladder.resources_in(kind, ..=Tier::Agent)?);
            }
            self.check_resources(&ladder, Severity::Error, &own, checked);
        }
        checked
            .files
            .extend(Some(self.source().join(AXON_CONFIG)).filter(|file| file.exists()).map(String::from));
        checked.diagnostics.extend(references::inheritance(&plain));
        checked.diagnostics.extend(layout::misplaced(&plain));
        Ok(())
    }

    fn check_files(&self, files: &[(Kind, Utf8PathBuf)], checked: &mut Checked) -> Result<(), Error> {
        let mut groups: HashMap<Utf8PathBuf, (Self, Vec<_>)> = HashMap::new();
        for siblings in files.chunk_by(|(_, one), (_, next)| one.parent() == next.parent()) {
            let Some(folder) = siblings.first().and_then(|(_, path)| path.parent()) else { continue };
            let workspace = Some(self.at(folder)?)
                .filter(|own| Tiers::is_root(own.root()))
                .unwrap_or_else(|| self.clone());
            groups.entry(workspace.root().to_owned()).or_insert((workspace, Vec::new())).1.extend(siblings);
        }
        for (workspace, files) in groups.values() {
            let ladder = workspace.snapshot()?;
            let known: HashMap<_, _> =
                resources_of(&ladder)?.into_iter().map(|resource| (resource.file(), resource)).collect();
            let resource = |(kind, path): &&(Kind, Utf8PathBuf)| {
                known
                    .get(path.as_str())
                    .map_or_else(|| Resource::loose(*kind, path), |known| Arc::clone(known))
            };
            let resources: Vec<_> = files.iter().map(resource).collect();
            workspace.check_resources(
                &ladder,
                Severity::Warning,
                &resources.iter().collect::<Vec<_>>(),
                checked,
            );
        }
        Ok(())
    }

    fn check_resources(
        &self,
        ladder: &Snapshot,
        missing: Severity,
        resources: &[&Arc<Resource>],
        checked: &mut Checked,
    ) {
        let checker = Checker { ladder, missing, root: self.root(), home: self.surroundings.home.as_deref() };
        checked
            .diagnostics
            .par_extend(resources.par_iter().flat_map_iter(|resource| checker.check(resource)));
        checked.files.extend(resources.iter().map(|resource| resource.file()));
    }
}

/// All that people write and that can be wrong.
fn resources_of(ladder: &Snapshot) -> Result<Vec<&Arc<Resource>>, Error> {
    let mut all = Vec::new();
    for kind in
        Kind::ALL.into_iter().filter(|kind| !matches!(kind, Kind::Knowledge | Kind::Memory | Kind::Module))
    {
        all.extend(ladder.resources(kind)?.into_iter().filter(|resource| resource.tier() != Tier::System));
    }
    Ok(all)
}
