//! The data that one case works on.

use std::path::Path;
use std::{fs, io};

use bailiwick_host::workspace::Workspace;
use bailiwick_resolve::deployed::{AXON_CONFIG, AXON_DATA};
use camino::{Utf8Path, Utf8PathBuf};
use tempfile::TempDir;

/// A copy of what a workspace's agents know: its memory and its state. `storage/` starts empty, so that `file:`
/// cannot pass on what an earlier run left.
pub(super) struct Scratch {
    folder: Utf8PathBuf,
    _top: TempDir,
}

impl Scratch {
    pub(super) fn like(workspace: &Workspace) -> io::Result<Self> {
        let (root, top) = (workspace.root(), tempfile::Builder::new().prefix("bailiwick-eval-").tempdir()?);
        let folder = Utf8PathBuf::try_from(top.path().to_owned()).map_err(io::Error::other)?;
        let folder = folder.join(root.file_name().unwrap_or("workspace"));
        fs::create_dir(&folder)?;
        let agents = root.join("agents").read_dir_utf8().into_iter().flatten().flatten();
        let of_agents = agents.map(|agent| format!("agents/{}/memory", agent.file_name()));
        let of_project = workspace.source().join(AXON_CONFIG).exists().then_some(AXON_DATA);
        for path in of_agents.chain(["memory", "state"].into_iter().chain(of_project).map(String::from)) {
            let named =
                |error: io::Error| io::Error::new(error.kind(), format!("cannot copy {path}/: {error}"));
            copy(root.join(&path).as_ref(), folder.join(&path).as_ref()).map_err(named)?;
        }
        Ok(Self { folder, _top: top })
    }

    pub(super) fn folder(&self) -> &Utf8Path {
        &self.folder
    }
}

/// Copies a folder, if it is there. A link within it is copied as a link, and never followed.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let mut pending: Vec<_> = from.is_dir().then(|| (from.to_owned(), to.to_owned())).into_iter().collect();
    while let Some((from, to)) = pending.pop() {
        fs::create_dir_all(&to)?;
        for entry in from.read_dir()? {
            let entry = entry?;
            let (kind, from, to) = (entry.file_type()?, entry.path(), to.join(entry.file_name()));
            if kind.is_dir() {
                pending.push((from, to));
            } else if kind.is_symlink() {
                std::os::unix::fs::symlink(from.read_link()?, to)?;
            } else if kind.is_file() {
                fs::copy(from, to)?;
            }
        }
    }
    Ok(())
}
