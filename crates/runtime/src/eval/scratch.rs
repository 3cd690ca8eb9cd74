//! The data that one case works on.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use bailiwick_host::workspace::Workspace;
use bailiwick_resolve::deployed::{AXON_CONFIG, AXON_DATA};
use camino::{Utf8Path, Utf8PathBuf};
use tempfile::TempDir;

/// A copy of what a workspace's agents know: its memory and its state. `storage/` starts empty, so that `file:`
/// cannot pass on what an earlier run left.
///
/// One case after another uses it, and only what a case has changed is copied again.
pub(super) struct Scratch {
    folder: Utf8PathBuf,
    /// All that belongs in the folder, as it was when it was made.
    made: HashMap<PathBuf, State>,
    _top: TempDir,
}

/// Differs after any change to a file or a link, or to a folder's mode.
#[derive(PartialEq)]
struct State {
    identity: (u64, u32),
    /// Its length, and the times of its last write and its last change.
    content: Option<(u64, [i64; 4])>,
}

impl State {
    fn of(found: &fs::Metadata) -> Self {
        let times = [found.mtime(), found.mtime_nsec(), found.ctime(), found.ctime_nsec()];
        Self {
            identity: (found.ino(), found.mode()),
            content: (!found.is_dir()).then_some((found.len(), times)),
        }
    }
}

impl Scratch {
    /// A copy of the workspace's data, in the folder of `used` if that can be cleared of what its case did.
    pub(super) fn like(workspace: &Workspace, used: Option<Self>) -> io::Result<Self> {
        let root = workspace.root();
        let cleared = used.and_then(|mut used| used.clear().ok().map(|()| used));
        let mut scratch = cleared.map_or_else(|| Self::empty(root.file_name().unwrap_or("workspace")), Ok)?;
        let agents = root.join("agents").read_dir_utf8().into_iter().flatten().flatten();
        let of_agents = agents.map(|agent| format!("agents/{}/memory", agent.file_name()));
        let of_project = workspace.source().join(AXON_CONFIG).exists().then_some(AXON_DATA);
        for path in of_agents.chain(["memory", "state"].into_iter().chain(of_project).map(String::from)) {
            let named =
                |error: io::Error| io::Error::new(error.kind(), format!("cannot copy {path}/: {error}"));
            scratch.copy(root.join(&path).into(), scratch.folder.join(&path).into()).map_err(named)?;
        }
        Ok(scratch)
    }

    pub(super) fn folder(&self) -> &Utf8Path {
        &self.folder
    }

    fn empty(name: &str) -> io::Result<Self> {
        let top = tempfile::Builder::new().prefix("bailiwick-eval-").tempdir()?;
        let folder = Utf8PathBuf::try_from(top.path().join(name)).map_err(io::Error::other)?;
        fs::create_dir(&folder)?;
        let made = HashMap::from([(folder.clone().into(), State::of(&folder.metadata()?))]);
        Ok(Self { folder, made, _top: top })
    }

    /// Removes all that is not as it was made. No link is followed.
    fn clear(&mut self) -> io::Result<()> {
        let mut before = std::mem::take(&mut self.made);
        let mut pending = vec![(PathBuf::from(&self.folder), self.folder.symlink_metadata()?)];
        while let Some((path, found)) = pending.pop() {
            match before.remove(&path).filter(|state| *state == State::of(&found)) {
                Some(state) => {
                    for entry in found.is_dir().then(|| path.read_dir()).transpose()?.into_iter().flatten() {
                        let entry = entry?;
                        pending.push((entry.path(), entry.metadata()?));
                    }
                    self.made.insert(path, state);
                }
                None if path == self.folder => return Err(io::Error::other("the folder itself has changed")),
                None if found.is_dir() => fs::remove_dir_all(path)?,
                None => fs::remove_file(path)?,
            }
        }
        Ok(())
    }

    /// Copies what is missing of a folder, if that is there. A link within it is copied as a link, and never followed.
    fn copy(&mut self, from: PathBuf, to: PathBuf) -> io::Result<()> {
        let mut pending: Vec<_> = from.is_dir().then_some((from, to)).into_iter().collect();
        while let Some((from, to)) = pending.pop() {
            self.make_folder(&to)?;
            for entry in from.read_dir()? {
                let entry = entry?;
                let (kind, to) = (entry.file_type()?, to.join(entry.file_name()));
                if kind.is_dir() {
                    pending.push((entry.path(), to));
                } else if (kind.is_file() || kind.is_symlink()) && !self.made.contains_key(&to) {
                    copy_entry(&entry, &to)?;
                    self.made.insert(to.clone(), State::of(&to.symlink_metadata()?));
                }
            }
        }
        Ok(())
    }

    fn make_folder(&mut self, folder: &Path) -> io::Result<()> {
        if self.made.get(folder).is_none_or(|state| state.content.is_some()) {
            folder.parent().map_or(Ok(()), |parent| self.make_folder(parent))?;
            fs::create_dir(folder)?;
            self.made.insert(folder.to_owned(), State::of(&folder.metadata()?));
        }
        Ok(())
    }
}

/// A file keeps the time of its last write, so that a write within the clock's tick of the copying shows too.
fn copy_entry(entry: &fs::DirEntry, to: &Path) -> io::Result<()> {
    let found = entry.metadata()?;
    if found.is_symlink() {
        return std::os::unix::fs::symlink(entry.path().read_link()?, to);
    }
    fs::copy(entry.path(), to)?;
    fs::File::open(to)?.set_modified(found.modified()?)
}
