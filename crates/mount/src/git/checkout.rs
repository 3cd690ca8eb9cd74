//! A clone as a tree to copy.
//!
//! Most of a clone's time goes on inflating files. So the cache keeps a work tree beside each mirror and moves it
//! from commit to commit, and an image's clone is a plain copy of that tree and of the objects that it needs, with the
//! rest of `.git` written here. Nothing else of the mirror, or of the user's git settings, can reach an image.

use std::fmt::Write as _;
use std::fs;
use std::path::PathBuf;

use bailiwick_resolve::files::LockFile;
use camino::{Utf8Path, Utf8PathBuf};

use super::mirror::lock_file;
use super::{AUTHOR, Address, Mirror, Repository, index};
use crate::cache::{Cache, publish};
use crate::error::{During, Result};
use crate::tree::{Dir, Node};

/// A repository at a commit, which stays as it is in the cache while this lives.
pub(crate) struct Checkout {
    /// The work tree and `.git`, but for the index.
    pub(crate) tree: Node,
    index: Utf8PathBuf,
    id_length: usize,
    _locks: [LockFile; 2],
}

impl Checkout {
    pub(crate) fn new(cache: &Cache<'_>, repository: &Repository) -> Result<Self> {
        repository.check()?;
        let address = Address::new(&repository.url);
        let mirror = Mirror::lock(cache, &address)?;
        if !mirror.git_folder().exists() {
            mirror.pin(Some(&repository.commit))?;
        }
        let (folder, lock, files) = work_tree(&mirror, &repository.commit)?;
        let git = git_folder(&mirror, repository)?;
        let readers = mirror.readers()?;
        readers.lock_shared().during("lock", &folder)?;
        Ok(Self {
            tree: files.edited([(".git".into(), Some(git))]),
            index: folder.join("index"),
            id_length: repository.commit.len() / 2,
            _locks: [lock, readers],
        })
    }

    /// The index of a copy of this checkout, whose files belong to the owner of `scratch`.
    pub(crate) fn index_for(&self, copy: &Node, scratch: &Dir) -> Result<Node> {
        let mut bytes = fs::read(&self.index).during("read", &self.index)?;
        index::restamp(&mut bytes, self.id_length, copy, &scratch.own_stat()?)
            .ok_or(std::io::ErrorKind::InvalidData)
            .during("read", &self.index)?;
        Ok(Node::file(bytes))
    }
}

/// Finds a work tree that is at the commit, or else moves one that nobody is copying from, or else adds one.
fn work_tree(mirror: &Mirror<'_>, commit: &str) -> Result<(Utf8PathBuf, LockFile, Node)> {
    let numbered = |number: usize| mirror.folder.join(format!("checkout-{number}"));
    let state = |folder: &Utf8Path| fs::read_to_string(folder.join("state")).unwrap_or_default();
    let describe = |commit: &str, files: &Node| format!("{commit} {}", files.digest());
    let scan = |folder: &Utf8Path| mirror.cache.scan(folder.join("tree").as_ref());
    // The commit that a work tree is at, unless it is damaged.
    let intact = |folder: &Utf8Path| {
        let (state, files) = (state(folder), scan(folder).ok()?);
        let (commit, _) = state.split_once(' ')?;
        (describe(commit, &files) == state).then(|| (commit.to_owned(), files))
    };
    let hold = |folder: Utf8PathBuf, lock: LockFile, files| {
        lock.lock_shared().during("lock", &folder)?;
        Ok((folder, lock, files))
    };
    for folder in (0..).map(numbered).take_while(|folder| folder.exists()) {
        if state(&folder).starts_with(commit)
            && let Some((_, files)) = intact(&folder)
        {
            let lock = lock_file(&folder.join("lock"))?;
            return hold(folder, lock, files);
        }
    }
    let mut number = 0;
    loop {
        let folder = numbered(number);
        fs::create_dir_all(folder.join("tree")).during("create", &folder)?;
        let lock = lock_file(&folder.join("lock"))?;
        match lock.try_lock() {
            Err(fs::TryLockError::WouldBlock) => number += 1,
            locked => {
                locked.during("lock", &folder)?;
                move_to(mirror, &folder, intact(&folder).map(|(old, _)| old).as_deref(), commit)?;
                let files = scan(&folder)?;
                publish(&folder.join("state"), describe(commit, &files))?;
                return hold(folder, lock, files);
            }
        }
    }
}

fn move_to(mirror: &Mirror<'_>, folder: &Utf8Path, old: Option<&str>, commit: &str) -> Result<()> {
    mirror.pin(Some(commit))?;
    let dir = Dir::open(folder)?;
    dir.remove("state")?;
    dir.remove("index.lock")?;
    // Git would leave a file as it is when only the rules for its line endings changed.
    let same_rules = |old| {
        let diff = ["diff-tree", "-r", "--quiet", old, commit, "--", "*.gitattributes"];
        mirror.git().is_ok_and(|git| git.args(diff).run().is_ok())
    };
    if !old.is_some_and(|old| old != commit && same_rules(old)) {
        dir.remove("index")?;
        dir.remove("tree")?;
        dir.make_child("tree")?;
    }
    let git =
        mirror.git()?.env("GIT_WORK_TREE", folder.join("tree")).env("GIT_INDEX_FILE", folder.join("index"));
    git.args(["-C", folder.join("tree").as_str(), "read-tree", "--reset", "-u", commit]).run().map(drop)
}

fn git_folder(mirror: &Mirror<'_>, repository: &Repository) -> Result<Node> {
    let references = mirror.references()?;
    let objects = mirror.cache.scan(mirror.objects_for(&repository.commit, &references)?.as_ref())?;
    let is_draft = |name: &std::ffi::OsStr| {
        [&b"tmp_"[..], b".tmp"].iter().any(|start| name.as_encoded_bytes().starts_with(start))
    };
    let drafts = objects.get("pack").map_or(&[][..], Node::entries).iter().filter(|(name, _)| is_draft(name));
    let objects = objects.edited(drafts.map(|(name, _)| (PathBuf::from("pack").join(name), None)));

    let Repository { commit, branch, .. } = repository;
    let head = branch.as_ref().map_or_else(|| commit.clone(), |branch| format!("ref: refs/heads/{branch}"));
    let mut entries = vec![
        ("HEAD".into(), Node::file(head + "\n")),
        ("config".into(), Node::file(config(repository))),
        ("objects".into(), objects),
        ("packed-refs".into(), Node::file(references.replace(" refs/heads/", " refs/remotes/origin/"))),
    ];
    entries
        .extend(["hooks", "info", "refs/heads", "refs/tags"].map(|name| (name.into(), Node::empty_folder())));
    entries
        .extend(branch.iter().map(|name| (format!("refs/heads/{name}"), Node::file(format!("{commit}\n")))));
    entries
        .extend(fs::read(mirror.git_folder().join("shallow")).map(|ids| ("shallow".into(), Node::file(ids))));
    Ok(Node::empty_folder().edited(entries.into_iter().map(|(path, node)| (path.into(), Some(node)))))
}

/// The start of a repository's config: its format, which the length of its ids gives away.
pub(super) fn format_config(commit: &str) -> &'static str {
    match commit.len() {
        64 => "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n",
        _ => "[core]\n\trepositoryformatversion = 0\n",
    }
}

fn config(repository: &Repository) -> String {
    let quoted =
        |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
    let (name, email) = AUTHOR;
    let mut config = format!(
        "{}[user]\n\tname = {name}\n\temail = {email}\n[submodule]\n\tactive = .\n\
         [remote \"origin\"]\n\turl = {}\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n",
        format_config(&repository.commit),
        quoted(&repository.url),
    );
    if let Some(branch) = &repository.branch {
        let merge = quoted(&format!("refs/heads/{branch}"));
        let _ = write!(config, "[branch {}]\n\tremote = origin\n\tmerge = {merge}\n", quoted(branch));
    }
    // With these, `git submodule update --init` has nothing to write.
    for (name, url) in &repository.submodules {
        let _ =
            write!(config, "[submodule {}]\n\turl = {}\n\tupdate = checkout\n", quoted(name), quoted(url));
    }
    config
}
