//! Paths that stay unwritable under any grant that does not name them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// Something that the host will later trust, so a sandbox must not change it. The path is absolute, and spelled as
/// the policy spells it.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Protected {
    /// A file, such as a policy or a linked worktree's `.git`, or a folder with all that is beneath it.
    File(PathBuf),
    /// A repository's git folder: the entry itself, and whatever in it makes git run a program later. That is
    /// each of [`TRUSTED_BY_GIT`], its own and those of its worktrees and submodules. Git can still note in
    /// `config` which branch follows which.
    GitFolder(PathBuf),
    /// Git's records of a linked worktree that cannot be seen: all but what `git gc` writes to expire its reflog.
    HiddenWorktree(PathBuf),
}

/// The entries of a git folder that hold programs or settings, or say where those are.
pub const TRUSTED_BY_GIT: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];
/// Where a view puts a `config` that it has checked, for the moment until it is in place.
pub(crate) const CHECKED_CONFIG: &str = "config.checked";
/// The entries of a git folder that hold other git folders.
const NESTS: [&str; 2] = ["worktrees", "modules"];
const WRITTEN_BY_GC: [&str; 3] = ["HEAD.lock", "logs/HEAD", "logs/HEAD.lock"];
/// The records without which a linked worktree is lost.
const VITAL_RECORDS: [&str; 4] = ["gitdir", "HEAD", "index", "logs/HEAD"];

impl Protected {
    /// The folder of a linked worktree's records, if `path` is a vital one of them.
    pub(super) fn worktree_that_needs<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let records = path.ancestors().skip(1).find(|folder| self.has_worktree_at(folder))?;
        VITAL_RECORDS.iter().any(|name| path == records.join(name)).then_some(records)
    }

    /// The protected file or folder that `path` is, or is beneath.
    pub(super) fn covering<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let beneath = path.strip_prefix(self.path()).ok()?;
        let names: Vec<&OsStr> = beneath.iter().collect();
        let depth = match self {
            Self::GitFolder(_) if !names.is_empty() => trusted_depth(&names)?,
            Self::HiddenWorktree(_) if WRITTEN_BY_GC.iter().any(|name| beneath == *name) => return None,
            _ => 0,
        };
        path.ancestors().nth(names.len() - depth)
    }

    /// Whether a protected path is, or could come to be, beneath `path`.
    pub(super) fn lies_beneath(&self, path: &Path) -> bool {
        let is_nest = |git: &Path| NESTS.iter().any(|nest| path.starts_with(git.join(nest)));
        self.path().starts_with(path) || matches!(self, Self::GitFolder(git) if is_nest(git))
    }

    /// Whether `path` is where git keeps one of this repository's linked worktrees.
    pub(super) fn has_worktree_at(&self, path: &Path) -> bool {
        matches!(self, Self::GitFolder(git) if path.parent() == Some(&git.join("worktrees")))
    }

    pub(super) fn reason(&self) -> &'static str {
        match self {
            Self::File(_) | Self::HiddenWorktree(_) => "the host relies on it",
            Self::GitFolder(_) => "it can make git run a program outside the sandbox",
        }
    }

    fn path(&self) -> &Path {
        let (Self::File(path) | Self::GitFolder(path) | Self::HiddenWorktree(path)) = self;
        path
    }
}

/// How many of `names`, a path beneath a git folder, spell an entry that git trusts.
fn trusted_depth(names: &[&OsStr]) -> Option<usize> {
    // On some file systems git would find `HOOKS` when it looks for `hooks`.
    let is_among = |list: &[&str], name: &OsStr| list.iter().any(|&listed| name.eq_ignore_ascii_case(listed));
    let is_trusted = |name: &OsStr| is_among(&TRUSTED_BY_GIT, name) || is_among(&[CHECKED_CONFIG], name);
    let first = names.first()?;
    if !is_among(&NESTS, first) {
        return is_trusted(first).then_some(1);
    }
    // A submodule's name may have slashes, so its entries are at no fixed depth. A branch may have any name.
    let branches = names.windows(2).skip(2).position(|pair| {
        matches!(pair, [refs, kind] if *refs == "refs" && is_among(&["heads", "tags", "remotes"], kind))
    });
    let mut entries = names.iter().skip(2).take(branches.unwrap_or(usize::MAX));
    entries.position(|name| is_trusted(name)).map(|index| index + 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_git_folder_covers_what_git_trusts_and_no_more() {
        let git = Protected::GitFolder("/r/.git".into());
        for (path, covering) in [
            ("/r/.git", Some("/r/.git")),
            ("/r/.git/config", Some("/r/.git/config")),
            ("/r/.git/commondir", Some("/r/.git/commondir")),
            ("/r/.git/hooks/pre-push", Some("/r/.git/hooks")),
            ("/r/.git/worktrees/w/config.worktree", Some("/r/.git/worktrees/w/config.worktree")),
            ("/r/.git/modules/libs/a/hooks/post-merge", Some("/r/.git/modules/libs/a/hooks")),
            ("/r/.git/modules/a/modules/b/config", Some("/r/.git/modules/a/modules/b/config")),
            ("/r/.git/modules/vendor/refs/config", Some("/r/.git/modules/vendor/refs/config")),
            ("/r", None),
            ("/r/.github/config", None),
            ("/r/.git/index", None),
            ("/r/.git/refs/heads/config", None),
            ("/r/.git/worktrees/hooks/HEAD", None),
            ("/r/.git/modules/config/index", None),
            ("/r/.git/modules/a/logs/refs/heads/hooks/fix", None),
        ] {
            assert_eq!(git.covering(Path::new(path)), covering.map(Path::new), "{path}");
        }
    }
}
