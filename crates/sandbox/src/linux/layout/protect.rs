//! What stays unwritable within a write grant, because writing it would widen the next sandbox or run a
//! program outside this one: the policy's own files, and git's hooks and settings.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use bailiwick_policy::{Access, Coverage, Document, FsBlock, Grant, Layer, Policy, escape_path};
pub(in crate::platform) use bailiwick_view::Protected;
use bailiwick_view::TRUSTED_BY_GIT;

use super::system::anchors;
use super::{Bind, Content, Planner, Trail, children, read_small};
use crate::{Error, GapKind};

/// How many names beneath a write grant are looked at, nearest first, to find repositories.
const MOST_NAMES: usize = 512;

/// With both of these granted, there is nothing left to protect in a git folder.
const GIT_PROGRAMS: [&str; 2] = ["hooks", "config"];

impl Planner<'_> {
    pub(super) fn add_protection(&mut self) -> Result<(), Error> {
        let mut files = BTreeSet::new();
        for path in &self.sandbox.protected {
            let trail = Trail::follow(path);
            files.extend(trail.links.into_iter().map(|(name, _)| name).chain([trail.end]));
        }
        let mut git_folders = BTreeSet::new();
        for work_tree in self.work_trees() {
            let entry = work_tree.join(".git");
            if entry.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir()) {
                files.insert(entry.clone());
            }
            let Some(GitFolders { own, shared }) = GitFolders::of(&work_tree) else { continue };
            if !entry.is_dir() {
                self.follow_work_tree(&work_tree, &shared)?;
            }
            self.serve_index(&work_tree, &shared)?;
            self.layout.indexes.push((own, work_tree));
            git_folders.insert(shared);
        }
        for folder in git_folders {
            self.protect_git_folder(&folder);
            let hidden: Vec<_> =
                children(&folder.join("worktrees")).filter(|own| self.hides_work_tree_of(own)).collect();
            for records in hidden {
                self.protect_file(&records);
                self.layout.protected.push(Protected::HiddenWorktree(records));
            }
            self.layout.protected.push(Protected::GitFolder(folder));
        }
        for file in files {
            self.protect_file(&file);
            self.layout.protected.push(Protected::File(file));
        }
        Ok(())
    }

    /// The repositories at the root, at a write grant or near its top, and their submodules.
    fn work_trees(&self) -> BTreeSet<PathBuf> {
        let mut candidates = vec![self.root.to_owned(), self.sandbox.start.clone()];
        candidates.extend(self.sandbox.repositories.iter().map(|path| Trail::follow(path).end));
        for region in self.policy.regions() {
            let path = PathBuf::from(region.path);
            if region.write != Coverage::Denied && self.shows(&path) {
                candidates.extend(nearest_folders(&path));
                candidates.extend(path.parent().filter(|_| path.ends_with(".git")).map(Path::to_owned));
            }
        }
        let mut found = BTreeSet::new();
        while let Some(folder) = candidates.pop() {
            if folder.join(".git").symlink_metadata().is_ok() && found.insert(folder.clone()) {
                let submodules = settings(&folder.join(".gitmodules"), "path");
                let paths = submodules.iter().map(|path| Trail::follow(&folder.join(path)).end);
                candidates.extend(paths.filter(|path| path.starts_with(&folder)));
            }
        }
        found
    }

    /// Grants the real git folder of a linked worktree or submodule as its work tree is granted.
    fn follow_work_tree(&mut self, work_tree: &Path, shared: &Path) -> Result<(), Error> {
        let entry = work_tree.join(".git");
        let may = |access| {
            self.policy.path(access, &entry).is_allowed() && self.policy.restriction(access, shared).is_none()
        };
        let is_writable = may(Access::Write);
        let wanted = if is_writable { Access::Write } else { Access::Read };
        if !may(Access::Read) || (self.policy.path(wanted, shared).is_allowed() && self.shows(shared)) {
            return Ok(());
        }
        self.bind(shared, is_writable);
        if is_writable { self.view_whole(shared, true) } else { Ok(()) }
    }

    /// Only through a view is git told that the files which it cannot read have not changed. One that can be
    /// written gets its view for protection.
    fn serve_index(&mut self, work_tree: &Path, git_folder: &Path) -> Result<(), Error> {
        let is_bound = matches!(self.layout.cover(git_folder), Some((_, Content::Bind(bind))) if !bind.is_writable)
            && self.policy.beneath(Access::Write, git_folder) == Coverage::Denied;
        let hides_files = self.policy.beneath(Access::Read, work_tree) != Coverage::Allowed;
        if is_bound && hides_files { self.view_whole(git_folder, false) } else { Ok(()) }
    }

    /// Puts a view that grants all of it on a git folder, if there can be one.
    fn view_whole(&mut self, git_folder: &Path, is_writable: bool) -> Result<(), Error> {
        let Some(text) = git_folder.to_str().filter(|_| self.means.fuse) else { return Ok(()) };
        let mut fs = FsBlock::default();
        *(if is_writable { &mut fs.write } else { &mut fs.read }) =
            Some(Grant::from_iter([escape_path(text)]));
        let layer = Layer::new("the git folder's grant", Document { fs: Some(fs), ..Document::default() });
        self.view(git_folder, &Policy::new(layer, &anchors(self.policy))?, is_writable);
        Ok(())
    }

    /// Whether a linked worktree's records belong to a work tree that cannot be seen inside. Git would take it to
    /// be gone, and `git gc` would delete them.
    fn hides_work_tree_of(&self, records: &Path) -> bool {
        let entry = read_small(&records.join("gitdir"))
            .and_then(|text| records.join(text.trim()).canonicalize().ok());
        entry.is_some_and(|entry| !self.shows(&entry) || !self.policy.read(&entry).is_allowed())
    }

    fn protect_git_folder(&mut self, folder: &Path) {
        if !GIT_PROGRAMS.iter().any(|name| self.is_open(&folder.join(name))) {
            return;
        }
        if self.means.fuse {
            self.pin_the_way_to(folder);
            return self.view(folder, self.policy, true);
        }
        self.give_up(
            GapKind::ProtectedFiles,
            format!("the hooks and settings in {} could be changed", folder.display()),
        );
        let worktrees = children(&folder.join("worktrees"));
        for own in worktrees.chain([folder.to_owned()]) {
            for path in TRUSTED_BY_GIT.map(|name| own.join(name)) {
                if self.is_open(&path) {
                    self.bind_read_only(&path);
                }
            }
        }
        // A mount needs a file to cover. Git never makes this one here, and would take its settings from
        // wherever it points.
        let redirection = folder.join("commondir");
        if self.is_open(&redirection) && redirection.symlink_metadata().is_err() {
            self.layout.to_remove.push(redirection);
        }
    }

    fn protect_file(&mut self, path: &Path) {
        if !self.is_open(path) {
            return;
        }
        let kind = path.symlink_metadata().map(|metadata| metadata.file_type());
        // Editors save a file by replacing it, which would take a mount on it away. Nothing replaces these.
        let is_stable = kind.is_ok_and(|kind| kind.is_dir() || (kind.is_file() && path.ends_with(".git")));
        let folder = path
            .ancestors()
            .skip(1)
            .find(|folder| folder.is_dir())
            .filter(|folder| self.layout.is_writable(folder) && self.shows(folder));
        match folder {
            None => self.bind_read_only(path),
            Some(_) if is_stable && self.means.namespaces => self.bind_read_only(path),
            Some(folder) if self.means.fuse => {
                self.pin_the_way_to(folder);
                self.view(folder, self.policy, true);
            }
            Some(_) => {
                self.give_up(GapKind::ProtectedFiles, format!("{} could be changed", path.display()));
                self.bind_read_only(path);
            }
        }
    }

    /// Whether a bind mount would let `path` be written, though no grant names it exactly.
    fn is_open(&self, path: &Path) -> bool {
        matches!(self.layout.cover(path), Some((_, Content::Bind(Bind { is_writable: true, .. }))))
            && !self.policy.names_exactly(Access::Write, path)
    }

    fn bind_read_only(&mut self, path: &Path) {
        let exists = path.symlink_metadata().is_ok_and(|metadata| !metadata.is_symlink());
        if exists && (self.means.namespaces || self.layout.at(path).is_some()) {
            self.pin_the_way_to(path);
            self.bind(path, false);
        }
    }

    /// A mount goes along when a folder above it is renamed, which would free its name. A mount point cannot be
    /// renamed, so each writable folder on the way becomes one.
    pub(super) fn pin_the_way_to(&mut self, path: &Path) {
        for folder in path.ancestors().skip(1) {
            if self.layout.is_writable(folder) && self.shows(folder) {
                self.bind(folder, true);
            }
        }
    }
}

/// `top` and the folders nearest beneath it. The search is bounded, so that a grant costs the same in any tree.
fn nearest_folders(top: &Path) -> Vec<PathBuf> {
    let (mut folders, mut listed, mut room) = (vec![top.to_owned()], 0, MOST_NAMES);
    while let Some(folder) = folders.get(listed).filter(|_| room > 0) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(room) {
            room -= 1;
            let is_generated = [".git", "node_modules"].iter().any(|name| entry.file_name() == *name);
            if !is_generated && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            }
        }
        listed += 1;
    }
    folders
}

/// Where git keeps a work tree's records. The two differ only for a linked worktree.
struct GitFolders {
    own: PathBuf,
    shared: PathBuf,
}

impl GitFolders {
    /// An earlier command may have written a `.git` file, so the folder that it names must point back.
    fn of(work_tree: &Path) -> Option<Self> {
        let entry = work_tree.join(".git");
        let alone = |own: &Path| Self { own: own.to_owned(), shared: own.to_owned() };
        if entry.is_dir() {
            return Some(alone(&Trail::follow(&entry).end));
        }
        let own = work_tree.join(read_small(&entry)?.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
        let leads_to = |text: &str, expected: &Path| {
            own.join(text.trim()).canonicalize().is_ok_and(|path| path == expected)
        };
        if read_small(&own.join("gitdir")).is_some_and(|back| leads_to(&back, &entry)) {
            let shared = own.parent().filter(|folder| folder.ends_with("worktrees"))?.parent()?.to_owned();
            let is_repository = shared.join("HEAD").is_file() && shared.join("objects").is_dir();
            return is_repository.then_some(Self { own, shared });
        }
        settings(&own.join("config"), "worktree")
            .iter()
            .any(|back| leads_to(back, work_tree))
            .then(|| alone(&own))
    }
}

/// The values of a key in one of git's settings files, in any section.
fn settings(file: &Path, key: &str) -> Vec<String> {
    let text = read_small(file).unwrap_or_default();
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    pairs
        .filter(|(name, _)| name.trim() == key)
        .map(|(_, value)| value.trim().trim_matches('"').to_owned())
        .collect()
}
