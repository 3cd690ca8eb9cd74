//! The submodules of a commit. Each is cloned as a repository of its own, inside its parent.

use std::collections::HashMap;

use camino::Utf8Path;

use super::{Address, Mirror};
use crate::error::Result;

/// How git marks the entry of a tree that stands for a submodule's commit.
const GITLINK: &str = "160000 commit ";

pub(crate) struct Submodule {
    pub(crate) name: String,
    /// From the top of its parent.
    pub(crate) path: String,
    pub(crate) commit: String,
    /// As `.gitmodules` has it, which anyone who can commit may have written.
    url: String,
}

impl Mirror<'_> {
    /// Those that `.gitmodules` gives a URL for, and does not switch off with `update = none`.
    pub(crate) fn submodules(&self, commit: &str) -> Result<Vec<Submodule>> {
        let tree = self.git()?.args(["ls-tree", "-r", "-z", commit]).text()?;
        let links = tree.split('\0').filter_map(|entry| entry.strip_prefix(GITLINK)?.split_once('\t'));
        let links: Vec<_> = links.collect();
        if links.is_empty() || !tree.contains("\t.gitmodules\0") {
            return Ok(Vec::new());
        }
        let list = ["config", "--no-includes", "-z", "--list", "--blob", &format!("{commit}:.gitmodules")];
        let settings = self.git()?.args(list).text()?;
        let settings: HashMap<_, _> =
            settings.split('\0').filter_map(|entry| entry.split_once('\n')).collect();
        let declared: HashMap<_, _> = (settings.iter())
            .filter_map(|(key, path)| {
                let section = key.strip_suffix(".path")?;
                let value = |key| settings.get(&*format!("{section}.{key}")).copied();
                let url = value("url").filter(|_| value("update") != Some("none"))?;
                Some((*path, (section.strip_prefix("submodule.")?, url)))
            })
            .collect();
        let submodule = |(commit, path): (&str, &str)| {
            let &(name, url) = declared.get(path)?;
            Some(Submodule { name: name.into(), path: path.into(), commit: commit.into(), url: url.into() })
        };
        Ok(links.into_iter().filter_map(submodule).collect())
    }
}

impl Submodule {
    /// Its clone in the work tree of a local parent, which needs no network and may hold commits that nobody else has.
    pub(crate) fn clone_in(&self, parent: &Address) -> Option<Address> {
        let folder = Utf8Path::new(&parent.url).join(&self.path);
        let is_there = folder.is_absolute() && folder.join(".git").exists();
        (is_there && folder.canonicalize_utf8().ok()? == folder).then(|| Address::new(folder.as_str()))
    }

    pub(crate) fn address(&self, parent: &Address) -> Result<Address> {
        parent.follow(&self.url)
    }
}
