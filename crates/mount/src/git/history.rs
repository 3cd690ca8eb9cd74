//! Bundling what only a clone's `.git` holds. As for a patch, git is shown copies alone.

use std::path::Path;

use super::mirror::is_full_id;
use super::patch::{is_object, paths};
use super::{AUTHOR, Git, INDEX, Patcher};
use crate::error::Result;
use crate::tree::Node;

/// The scratch repository.
const HISTORY: &str = "history";
const PACKED_REFS: &str = ".git/packed-refs";
/// What is copied besides objects.
const REFERENCES: [&str; 6] =
    [".git/refs", ".git/HEAD", PACKED_REFS, ".git/shallow", ".git/logs/refs/stash", INDEX];

impl Patcher<'_> {
    /// Bundles all that the agent put into the repository, and returns whether there was any. It follows the patch.
    pub(crate) fn bundle(&self, placed: &Node, output: &Path) -> Result<bool> {
        let is_new = |path: &Path, node: &Node| placed.get(path).is_none_or(|old| !old.same(node));
        let base = self.scratch.path().join("base/.git/objects");
        self.make_git_folder(HISTORY, Some(&base), &mut |path, node| {
            REFERENCES.iter().any(|start| path.starts_with(start))
                || is_object(path) && self.mirror.is_some() && is_new(path, node)
        })?;
        if self.clone.1.get(PACKED_REFS).is_some_and(|packed| !is_new(PACKED_REFS.as_ref(), packed)) {
            self.count_packed_tags_as_remote()?;
        }
        let staged = self.staged().ok().flatten().map(|commit| ("staged".to_owned(), commit));
        for (name, commit) in self.older_stashes().into_iter().chain(self.detached_work_trees()).chain(staged)
        {
            self.history(["update-ref", &format!("refs/harvest/{name}"), &commit]).run()?;
        }
        let range = ["--exclude=refs/remotes/*", "--all", "--not", "--remotes", self.commit];
        if self.history(["rev-list", "--objects", "--max-count=1"]).args(range).run()?.is_empty() {
            return Ok(false);
        }
        self.history(["bundle", "create", "--quiet"]).args([output]).args(range).run().map(|_| true)
    }

    fn history<const N: usize>(&self, args: [&str; N]) -> Git<'_> {
        self.git(HISTORY).args(args)
    }

    /// The tags that came with the clone are not work, even those that are on no branch.
    fn count_packed_tags_as_remote(&self) -> Result<()> {
        let git = self.scratch.descend(Path::new(HISTORY).join(".git"))?;
        let packed =
            String::from_utf8_lossy(&git.read("packed-refs")?).replace(" refs/tags/", " refs/remotes/tags/");
        git.remove("packed-refs")?;
        git.write("packed-refs", packed.as_bytes())
    }

    /// Only the latest stash has a reference; the rest are entries in its log.
    fn older_stashes(&self) -> Vec<(String, String)> {
        let log = self.history(["rev-list", "--walk-reflogs", "refs/stash", "--"]).text().unwrap_or_default();
        log.lines().enumerate().skip(1).map(|(age, id)| (format!("stash-{age}"), id.to_owned())).collect()
    }

    /// The commits at which linked work trees stand, where no branch holds them.
    fn detached_work_trees(&self) -> Vec<(String, String)> {
        let folder = Path::new(".git/worktrees");
        let trees = self.clone.1.get(folder).map_or(&[][..], Node::entries);
        let heads = trees.iter().filter_map(|(name, tree)| {
            tree.get("HEAD").filter(|head| head.is_file() && head.bytes() < 100)?;
            let head = self.clone.0.descend(folder.join(name)).ok()?.read("HEAD").ok()?;
            Some(String::from_utf8(head).ok()?.trim().to_owned()).filter(|id| is_full_id(id))
        });
        heads.zip(1..).map(|(id, number): (_, u64)| (format!("worktree-{number}"), id)).collect()
    }

    /// A commit of the index, if that has a version of some file that neither `HEAD` nor the work tree has.
    fn staged(&self) -> Result<Option<String>> {
        let differing = |tree: &str| self.history(["diff-index", "--cached", "--name-only", "-z", tree]);
        let staged = paths(&differing("HEAD").args(["--diff-filter=d", "--"]).run()?);
        if staged.is_empty() {
            return Ok(None);
        }
        let tree = self.history(["write-tree"]).text()?;
        let as_left = self.scratch.path().join("base").join(INDEX);
        if staged.is_disjoint(&paths(&differing(&tree).args(["--"]).env("GIT_INDEX_FILE", as_left).run()?)) {
            return Ok(None);
        }
        let author = ["-c", &format!("user.name={}", AUTHOR.0), "-c", &format!("user.email={}", AUTHOR.1)];
        self.history(author)
            .args(["commit-tree", "-p", "HEAD", "-m", "Staged changes", &tree])
            .text()
            .map(Some)
    }
}
