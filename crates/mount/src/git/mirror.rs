//! The cache's bare copy of a repository, and the pinning of a branch or tag to a commit.

use std::collections::BTreeMap;
use std::fs::{self, File};

use bailiwick_resolve::files::LockFile;
use camino::{Utf8Path, Utf8PathBuf};

use super::{Address, Git, Repository};
use crate::cache::{Cache, publish};
use crate::digest::Digest;
use crate::error::{During, Result};
use crate::progress::Progress;
use crate::tree::{Dir, Hashing, Scan, flush};

/// Each fetch adds a pack of three files or so. Past this many files they are joined.
const MAX_PACK_FILES: usize = 96;

/// A stalled fetch ends, a crash tears nothing (git flushes its packs unasked), and no file is made for serving.
const SETTINGS: [&str; 5] = [
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=120",
    "core.fsync=reference,index",
    "repack.writeBitmaps=false",
    "repack.updateServerInfo=false",
];

/// A mirror, locked against every other process.
pub(crate) struct Mirror<'a> {
    pub(super) cache: &'a Cache<'a>,
    pub(super) address: &'a Address,
    /// Holds `mirror.git`, the checkouts and the locks.
    pub(super) folder: Utf8PathBuf,
    lock: LockFile,
}

pub(super) fn is_full_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether git would take `text` as a name, and not as an option, a refspec or a revision to work out.
pub(super) fn is_reference(text: &str) -> bool {
    !text.starts_with('-')
        && !text.contains(|letter: char| letter.is_control() || " ~^:?*[\\".contains(letter))
        && !text.contains("..")
        && !text.contains("@{")
        && text.split('/').all(|name| !name.is_empty() && !name.starts_with('.'))
}

pub(super) fn lock_file(path: &Utf8Path) -> Result<LockFile> {
    File::options().read(true).append(true).create(true).open(path).map(LockFile).during("open", path)
}

impl<'a> Mirror<'a> {
    pub(crate) fn lock(cache: &'a Cache<'a>, address: &'a Address) -> Result<Self> {
        let folder = cache.repository_folder(&address.url)?;
        let lock = lock_file(&folder.join("mirror.lock"))?;
        lock.lock().during("lock", &folder)?;
        Ok(Self { cache, address, folder, lock })
    }

    pub(super) fn git_folder(&self) -> Utf8PathBuf {
        self.folder.join("mirror.git")
    }

    /// Git gets the lock as its input, so that it stays held if git outlives this process.
    fn git_outside(&self) -> Result<Git<'a>> {
        let lock = self.lock.try_clone().during("lock", &self.folder)?;
        let settings = SETTINGS.map(str::to_owned).into_iter().chain(self.address.rewrite());
        let git = Git::new(self.address, &self.folder).stdin(lock);
        Ok(git.args(settings.flat_map(|setting| ["-c".to_owned(), setting])))
    }

    pub(super) fn git(&self) -> Result<Git<'a>> {
        Ok(self.git_outside()?.env("GIT_DIR", self.git_folder()))
    }

    /// Pins a branch, tag or commit; by default the remote's own branch. A cached commit needs no network.
    pub(crate) fn pin(&self, reference: Option<&str>) -> Result<Repository> {
        let pinned = |commit, branch| Repository {
            url: self.address.url.clone(),
            commit,
            branch,
            submodules: BTreeMap::new(),
        };
        let wanted = reference.unwrap_or("HEAD");
        if !is_reference(wanted) {
            return Err(self.address.fault(format_args!("{wanted:?} is not a branch, tag or commit")));
        }
        if let Some(commit) = self.cached_commit(wanted) {
            return Ok(pinned(commit, None));
        }
        let listing = self.list_remote(wanted)?;
        let found = find(&listing, wanted);
        let id = found.as_ref().map_or(wanted, |(id, _)| id);
        let missing = || match reference {
            Some(name) => self.address.fault(format_args!("it has no branch, tag or commit `{name}`")),
            None => self.address.fault("its default branch has no commit; give a `ref`"),
        };
        if found.is_none() && !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(missing());
        }
        self.update(&listing)?;
        let commit = self.cached_commit(id).or_else(|| self.fetch_commit(id)).ok_or_else(missing)?;
        Ok(pinned(commit, found.and_then(|(_, branch)| branch)))
    }

    /// The commit that a whole or shortened id stands for, if it is here.
    pub(super) fn cached_commit(&self, id: &str) -> Option<String> {
        if id.len() < 7 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) || !self.git_folder().exists() {
            return None;
        }
        let commit = self.git().ok()?.args(["rev-parse", "--verify", "--quiet", &format!("{id}^{{commit}}")]);
        // A branch may be named like an id, and git prefers the branch.
        commit.text().ok().filter(|commit| commit.starts_with(&id.to_ascii_lowercase()))
    }

    fn list_remote(&self, wanted: &str) -> Result<String> {
        let path = Utf8Path::new(&self.address.url);
        if path.is_absolute() && !path.as_std_path().with_added_extension("git").exists() {
            if !path.exists() {
                return Err(self.address.fault("there is no such folder"));
            } else if path.is_dir() && ![".git", "HEAD"].iter().any(|name| path.join(name).exists()) {
                return Err(self.address.fault("that folder is not the top of a git repository"));
            }
        }
        let list = ["ls-remote", "--symref", "--", &self.address.url, "HEAD", "refs/heads/*", "refs/tags/*"];
        self.git()?.args(list).args(wanted.starts_with("refs/").then_some(wanted)).text()
    }

    /// Fetches, unless the remote listed the same when that was last done.
    fn update(&self, listing: &str) -> Result<()> {
        let (marker, digest) = (self.folder.join("listing"), Digest::of(listing).to_string());
        let exists = self.git_folder().exists();
        if exists && fs::read_to_string(&marker).is_ok_and(|last| last == digest) {
            return Ok(());
        }
        (self.cache.progress)(Progress::Fetching { url: &self.address.url });
        if exists {
            let earlier = self.expect_strays()?.then(|| self.references()).transpose()?;
            self.fetch(&["--prune"], &["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"])?;
            if earlier.map_or(Ok(false), |earlier| self.still_reaches(&earlier))? {
                self.note_no_strays()?;
            }
            self.repack_if_due()?;
        } else {
            self.clone_remote()?;
            self.note_no_strays()?;
        }
        publish(&marker, digest)
    }

    fn clone_remote(&self) -> Result<()> {
        let folder = Dir::open(&self.folder)?;
        folder.remove("draft.git")?;
        // Of a local repository, this packs what the references reach, without inflating it as a transfer would. A
        // plain clone would copy its files as they are, with any links and all that was ever dropped.
        let clone = [
            "clone",
            "--quiet",
            "--bare",
            "--shared",
            "--dissociate",
            "--template=",
            "--origin=origin",
            "--",
        ];
        self.git_outside()?.args(clone).args([&self.address.url, "draft.git"]).run()?;
        flush(&["HEAD", "config"].map(|name| self.folder.join("draft.git").join(name)))?;
        folder.rename("draft.git", &folder, "mirror.git")
    }

    fn fetch(&self, options: &[&str], refspecs: &[&str]) -> Result<()> {
        self.remove_stale_locks()?;
        let fetch =
            ["fetch", "--quiet", "--no-write-fetch-head", "--update-shallow", "--no-recurse-submodules"];
        self.git()?.args(fetch).args(options).args(["--", &self.address.url]).args(refspecs).run().map(drop)
    }

    /// Fetches a commit that is on no branch or tag, as a pull request's may be.
    fn fetch_commit(&self, id: &str) -> Option<String> {
        let refspec = is_full_id(id).then(|| format!("+{id}:refs/pinned/{id}"))?;
        self.expect_strays().ok()?;
        self.fetch(&[], &[&refspec]).ok()?;
        self.cached_commit(id)
    }

    /// A git that was killed leaves its lock files, and none can be running now.
    fn remove_stale_locks(&self) -> Result<()> {
        let folder = self.git_folder();
        let files = Scan::new(Hashing::Familiar, &|_| {}).folder(&Dir::open(&folder)?, None)?;
        files.walk(&mut |path, _| {
            if path.extension().is_some_and(|extension| extension == "lock") {
                let _ = fs::remove_file(folder.as_std_path().join(path));
            }
            true
        });
        Ok(())
    }

    /// Held, shared, by whoever reads the mirror's packs without its lock.
    pub(super) fn readers(&self) -> Result<LockFile> {
        lock_file(&self.folder.join("readers.lock"))
    }

    fn repack_if_due(&self) -> Result<()> {
        let packs = self.git_folder().join("objects/pack").read_dir().map_or(0, Iterator::count);
        let readers = self.readers()?;
        if packs > MAX_PACK_FILES && readers.try_lock().is_ok() {
            // A commit that a forced push dropped may still be pinned.
            self.git()?.args(["repack", "-q", "-a", "-d", "--keep-unreachable"]).run()?;
        }
        Ok(())
    }
}

/// The id that a name has in the output of `ls-remote`, and the branch if it is one. A branch beats a tag.
fn find(listing: &str, wanted: &str) -> Option<(String, Option<String>)> {
    let lines = || listing.lines().filter_map(|line| line.split_once('\t'));
    let id_of = |name: &str| lines().find(|&(id, other)| other == name && is_full_id(id)).map(|(id, _)| id);
    let names = [wanted.to_owned(), format!("refs/heads/{wanted}"), format!("refs/tags/{wanted}")];
    let (name, id) =
        names.iter().find_map(|name| Some((name, id_of(&format!("{name}^{{}}")).or(id_of(name))?)))?;
    let target = lines().find_map(|(value, other)| value.strip_prefix("ref: ").filter(|_| other == name));
    let branch = target.unwrap_or(name).strip_prefix("refs/heads/").filter(|branch| is_reference(branch));
    Some((id.to_owned(), branch.map(str::to_owned)))
}
