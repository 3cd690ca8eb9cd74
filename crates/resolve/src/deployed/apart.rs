//! How a source that lies apart from its data is shown as one workspace.

use camino::{Utf8Path, Utf8PathBuf};

use super::{AXON_CONFIG, AXON_DATA, is_data};
use crate::{Error, Tier, Tiers};

/// The source of a workspace whose data is in another folder. Agents see it, and rules speak of it, as if it were
/// in that folder.
#[derive(Debug, Clone)]
pub struct Apart {
    source: Utf8PathBuf,
    root: Utf8PathBuf,
    names: Vec<Utf8PathBuf>,
}

impl Apart {
    /// The source of [settled](Tiers::settled) tiers, if it lies apart.
    ///
    /// # Errors
    /// If it cannot be listed.
    pub fn of(tiers: &Tiers) -> Result<Option<Self>, Error> {
        let (Some(source), Some(root)) = (tiers.source_apart(), tiers.folder(Tier::Project)) else {
            return Ok(None);
        };
        let real = |folder: &Utf8Path| folder.canonicalize_utf8().map_err(Error::unreadable(folder));
        let (source, root, mut names) = (real(&source)?, real(root)?, Vec::new());
        add_names(&source, "".into(), &mut names).map_err(Error::unreadable(&source))?;
        names.retain(|name| name != AXON_DATA || !source.join(AXON_CONFIG).exists());
        names.sort();
        Ok(Some(Self { source, root, names }))
    }

    /// The real folder of the source.
    pub fn source(&self) -> &Utf8Path {
        &self.source
    }

    /// The outermost files and folders that hold nothing but source, from the workspace's top.
    pub fn names(&self) -> &[Utf8PathBuf] {
        &self.names
    }

    /// Where the real path `path` is seen.
    pub fn as_seen(&self, path: &Utf8Path) -> Utf8PathBuf {
        path.strip_prefix(&self.source).map_or_else(|_| path.to_owned(), |rest| beneath(&self.root, rest))
    }

    /// Where what is seen at `path` really is. The path is absolute, and has no `..`.
    pub fn locate(&self, path: &Utf8Path) -> Utf8PathBuf {
        let is_source = |rest: &&Utf8Path| self.names.iter().any(|name| rest.starts_with(name));
        let rest = path.strip_prefix(&self.root).ok().filter(is_source);
        rest.map_or_else(|| path.to_owned(), |rest| beneath(&self.source, rest))
    }
}

fn beneath(folder: &Utf8Path, rest: &Utf8Path) -> Utf8PathBuf {
    folder.components().chain(rest.components()).collect()
}

/// Only the top, `agents/` and each agent's folder hold both source and data.
fn add_names(source: &Utf8Path, folder: &Utf8Path, names: &mut Vec<Utf8PathBuf>) -> std::io::Result<()> {
    for entry in std::fs::read_dir(source.join(folder))? {
        let entry = entry?;
        let Some(name) = entry.file_name().to_str().map(|name| folder.join(name)) else { continue };
        if name.starts_with("agents") && name.iter().count() < 3 && entry.path().is_dir() {
            add_names(source, &name, names)?;
        } else if !is_data(name.as_str()) {
            names.push(name);
        }
    }
    Ok(())
}
