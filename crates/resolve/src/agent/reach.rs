//! Which folders an agent can reach. Every grant is a whole folder or file, which a sandbox holds with a bind mount.

use std::collections::BTreeSet;

use bailiwick_policy::{FsBlock, Grant, escape_path};
use camino::{Utf8Path, Utf8PathBuf};

use super::Agent;
use crate::deployed::{Apart, Deployment};
use crate::files::real_path;
use crate::ladder::{Place, Role};
use crate::tiers::account_of;
use crate::{Error, Kind, Tier};

const SECRETS: &str = "secrets.json";
/// It holds the answers to gates and what budgets have spent, which an agent must not be able to write.
const RUNS: &str = "runs";
/// All of a workspace's data, which an agent that works on a copy must not reach.
const DATA: &str = "{state,storage,runs,memory,secrets.json,agents/*/memory,agents/*/outputs}";
/// What is never shared with an agent, even in the library.
const PRIVATE: [&str; 5] = ["agents", RUNS, "workspaces", Deployment::STORES, SECRETS];

impl Agent {
    /// The folder that it starts in: the workspace's `agents/<name>/`, even for an agent from another tier.
    ///
    /// # Errors
    /// If there is no workspace on disk.
    pub fn folder(&self) -> Result<Utf8PathBuf, Error> {
        Ok(self.root()?.join("agents").join(self.name()))
    }

    /// The folders that it usually may write in, whether or not they exist yet.
    ///
    /// # Errors
    /// If there is no workspace on disk.
    pub fn data_folders(&self) -> Result<Vec<Utf8PathBuf>, Error> {
        let (root, own) = (self.root()?, self.folder()?);
        Ok(vec![
            own.join("memory"),
            own.join("outputs"),
            root.join("memory"),
            root.join("state"),
            root.join("storage"),
        ])
    }

    /// The real folder of the account's library, if there is one.
    pub fn library(&self) -> Option<Utf8PathBuf> {
        let account = self.ladder.tiers().source(Tier::Org)?.locate("")?;
        let is_plain_tier = || !account.join("workspaces").exists();
        account
            .join("library")
            .canonicalize_utf8()
            .ok()
            .or_else(|| account.canonicalize_utf8().ok().filter(|_| is_plain_tier()))
    }
}

pub(super) struct Reach<'a> {
    agent: &'a Agent,
    root: Utf8PathBuf,
    /// The org tier's folder, and the account that holds the workspace where that is another.
    accounts: BTreeSet<Utf8PathBuf>,
    apart: Option<Apart>,
    own: Utf8PathBuf,
    /// The real folder of its agent.md, which differs from `own` for an agent from another tier.
    own_source: Option<Utf8PathBuf>,
    data: Vec<Utf8PathBuf>,
}

impl<'a> Reach<'a> {
    pub(super) fn new(agent: &'a Agent) -> Result<Self, Error> {
        let tiers = agent.ladder.tiers();
        let accounts = tiers.folder(Tier::Org).into_iter().chain(tiers.home().and_then(account_of));
        let accounts = accounts.filter_map(|folder| folder.canonicalize_utf8().ok()).collect();
        let apart = agent.ladder.apart()?;
        Ok(Self {
            agent,
            root: agent.root()?,
            accounts,
            apart,
            own: agent.folder()?,
            own_source: agent.resource.path().and_then(|file| file.parent().map(real_path)),
            data: agent.data_folders()?,
        })
    }

    /// The grants of an agent that makes none of its own, added to its `restrictions`.
    pub(super) fn usual(&self, restrictions: FsBlock) -> FsBlock {
        let of_tiers =
            self.agent.ladder.places().filter(|place| place.tier != Tier::Shared).flat_map(source_of);
        let tools =
            self.agent.tools.iter().map(|tool| &tool.resource).filter(|tool| tool.tier() != Tier::Shared);
        // A skill's or a tool's folder may be a link that leads out of its tier's folder.
        let bundles = self.agent.skills().into_iter().chain(tools).filter_map(|resource| {
            let path = resource.place.on_disk(resource.own_folder().unwrap_or(&resource.path))?;
            if resource.tier() == Tier::Shared {
                self.inside_shared(&path)
            } else {
                Some(path).filter(|path| path.is_symlink() && path.is_dir())
            }
        });
        let read = self.rules(of_tiers.chain(bundles).filter(|path| path.exists()).chain([self.own.clone()]));
        FsBlock { read: Some(read), write: Some(self.rules(self.data.iter().cloned())), ..restrictions }
    }

    /// What no grant of an agent's own opens, as layers: the account's other workspaces, whenever they are made;
    /// then the stored secrets, runs and revisions. One list would let the first's exception reopen the second.
    pub(super) fn out_of_bounds(&self) -> [FsBlock; 2] {
        let [mut others, mut stored] = [FsBlock::default(), FsBlock::default()];
        let mut closed = BTreeSet::from([SECRETS, RUNS].map(|name| self.root.join(name)));
        for account in &self.accounts {
            let holder = real_path(&account.join("workspaces"));
            let listed =
                holder.read_dir_utf8().into_iter().flatten().flatten().map(|entry| entry.into_path());
            for (name, real) in listed.map(|name| (name.clone(), real_path(&name))) {
                if self.root.starts_with(&real) {
                    others.deny.any.0.push(format!("!{}", escape_path(name.as_str())));
                    closed.insert(real.join(SECRETS));
                } else if real != name {
                    closed.insert(real);
                }
            }
            others.deny.any.0.push(format!("{}/*", self.rule(&self.as_seen(&holder))));
            closed.extend([SECRETS, RUNS, Deployment::STORES].map(|name| account.join(name)));
        }
        if let Some(apart) = &self.apart {
            closed.insert(self.root.join(Deployment::LINK));
            let home = self.agent.ladder.tiers().home().map(real_path).filter(|home| *home != self.root);
            stored.deny.any.0.extend(home.map(|home| format!("{}/{DATA}", escape_path(home.as_str()))));
            stored.deny.write.0.extend(apart.names().iter().map(|name| self.rule(&self.root.join(name))));
        }
        stored.deny.any.0.extend(closed.iter().map(|path| self.rule(&self.as_seen(path))));
        [others, stored]
    }

    /// Rules speak of a source that lies apart as if it were in the workspace.
    fn as_seen(&self, path: &Utf8Path) -> Utf8PathBuf {
        self.apart.as_ref().map_or_else(|| path.to_owned(), |apart| apart.as_seen(path))
    }

    /// The rule for `.agents/data/knowledge`.
    pub(super) fn shared_knowledge(&self) -> Option<String> {
        let folder = self.agent.ladder.tiers().folder(Tier::Shared)?.join("data/knowledge");
        self.inside_shared(&folder).map(|real| self.rule(&self.as_seen(&real)))
    }

    /// The real path of something in `.agents/`, unless a link leads out of it: the layer gains no authority.
    fn inside_shared(&self, path: &Utf8Path) -> Option<Utf8PathBuf> {
        let shared = self.agent.ladder.tiers().folder(Tier::Shared)?;
        let expected = shared.canonicalize_utf8().ok()?.join(path.strip_prefix(shared).ok()?);
        path.canonicalize_utf8().ok().filter(|real| *real == expected)
    }

    fn rules(&self, paths: impl Iterator<Item = Utf8PathBuf>) -> Grant {
        let real: BTreeSet<_> =
            paths.map(|path| self.as_seen(&real_path(&path))).filter(|path| !self.is_private(path)).collect();
        let mut outermost: Vec<_> = real.into_iter().collect();
        outermost.dedup_by(|inner, outer| inner.starts_with(outer));
        outermost.iter().map(|path| self.rule(path)).collect()
    }

    /// A linked folder is followed, but not to another agent, another workspace, the runs or the secrets.
    fn is_private(&self, path: &Utf8Path) -> bool {
        let owners = || self.accounts.iter().chain([&self.root]);
        let is_own = |owner: &&Utf8PathBuf| {
            path.starts_with(&self.own) || (**owner != self.root && path.starts_with(&self.root))
        };
        owners().any(|owner| owner.starts_with(path))
            || (!self.own_source.as_ref().is_some_and(|own| path.starts_with(own))
                && owners()
                    .filter(|owner| !is_own(owner))
                    .any(|owner| PRIVATE.iter().any(|name| path.starts_with(owner.join(name)))))
    }

    fn rule(&self, path: &Utf8Path) -> String {
        match path.strip_prefix(&self.root) {
            Ok(inner) => format!("./{}", escape_path(inner.as_str())),
            Err(_) => escape_path(path.as_str()),
        }
    }
}

/// What an agent may read of one place.
fn source_of(place: &Place) -> Vec<Utf8PathBuf> {
    let is_library = place.rank() == (Tier::Org, 0);
    let mut names: Vec<_> =
        Kind::ALL.iter().map(|kind| kind.folder()).chain(["AGENTS.md", "workspace-manifests"]).collect();
    // All of the library is shared on purpose. A workspace may be a repository with anything in it.
    let listing = if is_library { place.list("").unwrap_or_default() } else { Vec::new() };
    names.extend(listing.iter().filter(|entry| !entry.is_link).map(|entry| entry.name.as_str()));
    names.retain(|name| !name.is_empty() && !name.starts_with('.') && !PRIVATE.contains(name));
    match (place.tier, &place.role) {
        (Tier::Agent, _) => names.push(""),
        (_, Role::Module(_)) => names.push("src"),
        _ => {}
    }
    // A module is someone else's work, and a link in it must not open the rest of the machine.
    let is_followed = |path: &Utf8PathBuf| place.role == Role::Whole || !path.is_symlink();
    names.into_iter().filter_map(|name| place.on_disk(name)).filter(is_followed).collect()
}
