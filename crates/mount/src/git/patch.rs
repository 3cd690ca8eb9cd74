//! Turning the changes to a clone into a patch.
//!
//! Git is never shown the agent's repository. It works in a scratch folder, on copies of regular files, with no
//! settings but ours: so no hook, filter, alternate or link that the agent planted has any effect.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bailiwick_resolve::files::LockFile;

use super::checkout::format_config;
use super::{Address, Git, INDEX, Mirror, Repository};
use crate::cache::Cache;
use crate::error::{During, Result};
use crate::tree::{Dir, Node, Writer};

pub(crate) struct Patcher<'a> {
    pub(super) commit: &'a str,
    address: Address,
    /// The agent's clone, and the tree of it that may be copied.
    pub(super) clone: (Dir, &'a Node),
    pub(super) scratch: Dir,
    /// Keeps the mirror's packs in place, where the original commit is read from there.
    pub(super) mirror: Option<LockFile>,
}

impl<'a> Patcher<'a> {
    /// The original commit comes from the cache or, if that has been pruned, from the clone.
    pub(crate) fn new(
        cache: &Cache<'_>,
        repository: &'a Repository,
        clone: (Dir, &'a Node),
        scratch: Dir,
    ) -> Result<Self> {
        repository.check()?;
        let (commit, address) = (repository.commit.as_str(), Address::new(&repository.url));
        let mirrored = Mirror::lock(cache, &address).ok().and_then(|mirror| {
            let readers = mirror.cached_commit(commit).and(mirror.readers().ok())?;
            readers.lock_shared().ok()?;
            Some((readers, mirror.git_folder().join("objects").into_std_path_buf()))
        });
        let (mirror, objects) = mirrored.unzip();
        let patcher = Self { commit, address, clone, scratch, mirror };
        patcher.make_git_folder("base", objects.as_deref(), &mut |path, _| {
            objects.is_none() && is_object(path)
        })?;
        patcher.git("base").args(["read-tree", commit]).run()?;
        patcher.make_git_folder("rules", None, &mut |path, _| is_rules(path) || path == Path::new(INDEX))?;
        Ok(patcher)
    }

    /// Copies the clone's files that `keep` accepts into a new folder of the scratch folder.
    fn copy(&self, name: &str, keep: &mut impl FnMut(&Path, &Node) -> bool) -> Result<Dir> {
        let folder = self.scratch.make_child(name)?;
        Writer::new(&|_| {}).folder(&self.clone.1.filtered(keep), Some(&self.clone.0), &folder)?;
        Ok(folder)
    }

    pub(super) fn make_git_folder(
        &self,
        name: &str,
        borrowed: Option<&Path>,
        keep: &mut impl FnMut(&Path, &Node) -> bool,
    ) -> Result<()> {
        let git =
            self.copy(name, &mut |path, node| node.is_file() && keep(path, node))?.ensure_child(".git")?;
        git.ensure_child("refs")?;
        git.write("config", format_config(self.commit).as_bytes())?;
        if git.stat("HEAD")?.is_none() {
            git.write("HEAD", self.commit.as_bytes())?;
        }
        let info = git.ensure_child("objects")?.make_child("info")?;
        borrowed.map_or(Ok(()), |objects| info.write("alternates", objects.as_os_str().as_bytes()))
    }

    pub(super) fn git(&self, name: &str) -> Git<'_> {
        self.git_in(name, name)
    }

    fn git_in(&self, name: &str, work_tree: &str) -> Git<'_> {
        let work_tree = self.scratch.path().join(work_tree);
        Git::new(&self.address, &work_tree)
            .env("GIT_DIR", self.scratch.path().join(name).join(".git"))
            .env("GIT_WORK_TREE", work_tree)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CONFIG_COUNT", "0")
            .env("GIT_CONFIG_PARAMETERS", "")
            .args(["-c", "core.protectNTFS=false", "-c", "core.safecrlf=false"])
            // Comparing lines takes many times a file's size in memory. A larger one goes in a patch as binary.
            .args(["-c", "core.bigFileThreshold=16m"])
    }

    /// Paths as git's standard input. The `./` keeps a leading `:` from meaning anything.
    fn input<'p>(&self, paths: impl IntoIterator<Item = &'p PathBuf>) -> Result<File> {
        let list: Vec<_> =
            paths.into_iter().flat_map(|path| [b"./", path.as_os_str().as_bytes(), b"\0"].concat()).collect();
        let write = || {
            let mut file = tempfile::tempfile_in(self.scratch.path())?;
            file.write_all(&list).and_then(|()| file.rewind()).map(|()| file)
        };
        write().during("write in", self.scratch.path())
    }

    /// Those of some files that a `.gitignore` matches.
    pub(crate) fn ignored(&self, files: &BTreeSet<PathBuf>) -> Result<BTreeSet<PathBuf>> {
        let check = self.git("rules").args(["check-ignore", "--no-index", "-z", "--stdin"]);
        Ok(paths(&check.stdin(self.input(files)?).run_accepting(1)?))
    }

    /// The files that the agent's index has and the original commit has not. This precedes the patch.
    pub(crate) fn added(&self) -> Result<BTreeSet<PathBuf>> {
        let list = |name| self.git(name).args(["ls-files", "-z"]).run();
        Ok(&paths(&list("rules").unwrap_or_default()) - &paths(&list("base")?))
    }

    /// Writes the patch that takes the original commit to the clone's version of these paths.
    pub(crate) fn patch(
        &self,
        removed: &BTreeSet<PathBuf>,
        written: &BTreeSet<PathBuf>,
        output: File,
    ) -> Result<()> {
        self.copy("tree", &mut |path, node| written.contains(path) || node.is_file() && is_rules(path))?;
        for (options, paths) in [(&["--force-remove"][..], removed), (&["--add", "--replace"], written)] {
            let update =
                self.git_in("base", "tree").args(["update-index"]).args(options).args(["-z", "--stdin"]);
            update.stdin(self.input(paths)?).run()?;
        }
        let diff = [
            "diff-index",
            "--cached",
            "--patch",
            "--binary",
            "--full-index",
            "--no-ext-diff",
            "--no-textconv",
        ];
        self.git_in("base", "tree").args(diff).args([self.commit, "--"]).stdout(output).run().map(drop)
    }
}

/// A loose object, a pack or a pack's index; not `objects/info`, which can point elsewhere.
pub(super) fn is_object(path: &Path) -> bool {
    let folder = path.strip_prefix(".git/objects").ok().and_then(Path::parent).map(Path::as_os_str);
    let is_packed = path.extension().is_some_and(|extension| extension == "pack" || extension == "idx");
    folder.is_some_and(|folder| folder.len() == 2 || folder == "pack" && is_packed)
}

fn is_rules(path: &Path) -> bool {
    (path.ends_with(".gitignore") || path.ends_with(".gitattributes"))
        && !path.iter().any(|name| name == ".git")
}

pub(super) fn paths(output: &[u8]) -> BTreeSet<PathBuf> {
    let paths = output.split(|&byte| byte == 0).filter(|path| !path.is_empty());
    paths.map(|path| OsStr::from_bytes(path.strip_prefix(b"./").unwrap_or(path)).into()).collect()
}
