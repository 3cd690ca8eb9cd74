//! `spec.mounts`: which slots exist, and what fills them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fields::{Mode, Slot};
use crate::diagnostic::Problem;
use crate::names;
use crate::origin::Located;
use crate::reader::Reader;
use crate::yaml::Node;

/// A mounted slot.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Mount {
    /// Whether the agent may change it.
    pub mode: Mode,
    /// The knowledge spaces of `references`.
    pub spaces: Vec<Located<String>>,
    /// The work repositories of `repos`, or the external projects of `references`.
    pub repos: Vec<Located<RepoSource>>,
    /// Whether the manifest gives a source, even an empty one.
    #[serde(skip)]
    pub(crate) has_source: bool,
}

/// A git repository to mount.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RepoSource {
    /// Its folder in the image.
    pub name: String,
    /// A git URL, a local path or `owner/repo`.
    pub url: String,
    /// A branch, tag or commit.
    pub reference: Option<String>,
    /// What the repository is to the agent.
    pub role: Option<String>,
    /// Never wider than its slot's.
    pub mode: Mode,
    /// Whether its submodules are checked out too.
    pub submodules: bool,
    /// Whether an input chose the URL, or any part of it.
    pub from_input: bool,
}

/// A git repository to mount.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RepoEntry {
    /// A git URL, a local path or `owner/repo`.
    url: String,
    /// What the repository is to the agent.
    role: Option<String>,
    /// A branch, tag or commit.
    #[serde(rename = "ref")]
    reference: Option<String>,
    /// Its folder in the image. The default is the URL's last segment without `.git`.
    name: Option<String>,
    /// `read-only` keeps this one repository from being changed.
    mode: Option<Mode>,
    /// `true` checks its submodules out too, at any depth.
    #[serde(default)]
    submodules: bool,
}

/// Reads one slot's value. The inner `None` is a slot that is switched off.
pub(crate) fn read(reader: &mut Reader, slot: Slot, node: &Node) -> Option<Option<Mount>> {
    let mut mount =
        Mount { mode: slot.default_mode(), spaces: Vec::new(), repos: Vec::new(), has_source: false };
    if node.as_map().is_none() {
        let wanted = || node.mismatch("`true`, `false` or a map");
        return reader.accept(node.at, node.as_bool().ok_or_else(wanted)).map(|is_on| is_on.then_some(mount));
    }
    reader.refuse_unknown_keys(
        node,
        match slot {
            Slot::References => &["mode", "kbSpaces", "kb", "externalProjects"],
            Slot::Repos => &["mode", "work"],
            _ => &["mode"],
        },
    );
    refuse_empty_mode(reader, node);
    mount.mode = node.get("mode").and_then(|mode| reader.decode(mode)).unwrap_or(mount.mode);
    if slot == Slot::Repos {
        node.get("work").into_iter().for_each(|work| mount.add_repos(reader, work, mount.mode));
    }
    if slot == Slot::References {
        for spaces in
            [node.get("kbSpaces"), unwrapped(reader, node.get("kb"), "spaces")].into_iter().flatten()
        {
            mount.add_spaces(reader, spaces);
        }
        if let Some(projects) = unwrapped(reader, node.get("externalProjects"), "repos") {
            mount.add_repos(reader, projects, Mode::ReadOnly);
        }
    }
    Some(Some(mount))
}

/// The default that it would fall back to may be `read-write`.
fn refuse_empty_mode(reader: &mut Reader, node: &Node) {
    for empty in
        node.as_map().unwrap_or_default().iter().filter(|entry| entry.key == "mode" && entry.node.is_null())
    {
        reader.error(empty.at, empty.node.mismatch("`read-only` or `read-write`"));
    }
}

/// A source is written by itself, or under one key of a map.
fn unwrapped<'n>(reader: &mut Reader, node: Option<&'n Node>, key: &str) -> Option<&'n Node> {
    let node = node.filter(|node| node.as_bool().is_none())?;
    if node.as_map().is_none() {
        return Some(node);
    }
    reader.refuse_unknown_keys(node, &[key]);
    node.get(key)
}

impl Mount {
    pub(crate) fn add_spaces(&mut self, reader: &mut Reader, spaces: &Node) {
        self.has_source = true;
        for node in spaces.one_or_many() {
            let Some(space) = reader.located::<String>(node) else { continue };
            if reader.accept(node.at, names::segment(&space)).is_some() {
                self.spaces.push(space);
            }
        }
    }

    pub(crate) fn add_repos(&mut self, reader: &mut Reader, repos: &Node, widest: Mode) {
        self.has_source = true;
        let mut taken = std::collections::HashSet::new();
        for node in repos.one_or_many() {
            refuse_empty_mode(reader, node);
            let entry = match node.as_str() {
                Some(url) => Some(RepoEntry { url: url.to_owned(), ..RepoEntry::default() }),
                None => reader.decode(node),
            };
            let Some(repo) = entry.and_then(|entry| reader.accept(node.at, entry.check(widest))) else {
                continue;
            };
            if !taken.insert(repo.name.clone()) {
                let message = format!("two repositories would be mounted as `{}`", repo.name);
                reader.error(node.at, Problem::new("duplicate-entry", message, "give one of them a `name`"));
            }
            self.repos.push(reader.start.at(node.at).holding(repo));
        }
    }
}

impl RepoEntry {
    fn check(self, widest: Mode) -> Result<RepoSource, Problem> {
        let Self { url, role, reference, name, mode, submodules } = self;
        for word in std::iter::once(&url).chain(&reference) {
            if word.is_empty() || word.starts_with('-') || word.contains(char::is_control) {
                let message = format!("`{}` cannot be a repository's URL or ref", word.escape_debug());
                return Err(Problem::invalid(message, "write one line that does not start with `-`"));
            }
        }
        if mode > Some(widest) {
            let fix = "remove this `mode`, or make the slot `read-write`";
            return Err(Problem::invalid("a repository cannot be writable in a read-only slot", fix));
        }
        let name = name.unwrap_or_else(|| {
            let path = url.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
            path.rsplit(['/', ':']).next().unwrap_or_default().to_owned()
        });
        names::segment(&name)
            .map_err(|problem| Problem { fix: "give the repository a plain `name`".into(), ..problem })?;
        Ok(RepoSource {
            name,
            url,
            reference,
            role,
            mode: mode.unwrap_or(widest),
            submodules,
            from_input: false,
        })
    }
}
