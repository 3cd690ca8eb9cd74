//! What a sandbox needs to run a command as one of a workspace's agents.

use std::collections::BTreeMap;

use bailiwick_manifest::Group;
use bailiwick_policy::Policy;
use bailiwick_resolve::deployed::Apart;
use bailiwick_resolve::{Agent, Tier, Tiers};
use camino::{Utf8Path, Utf8PathBuf};

use super::{Error, Workspace, authority, entries};

/// What an agent sees of its workspace.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AgentView {
    /// What it may do, with every ceiling applied.
    pub policy: Policy,
    /// The workspace's real folder.
    pub root: Utf8PathBuf,
    /// The agent's own folder.
    pub folder: Utf8PathBuf,
    /// Where it starts: its own folder, unless its outputs are [moved](Adjustments::outputs).
    pub start: Utf8PathBuf,
    /// Names in `start` that exist only inside, and what each leads to: `workspace`, `account`, and the files of an
    /// agent from another tier. A link grants nothing.
    pub links: Vec<(Utf8PathBuf, Utf8PathBuf)>,
    /// The files that the policy came from, and those that say what the workspace runs next and with which authority.
    pub protected: Vec<Utf8PathBuf>,
    /// The names of the secrets that the agent's file asks for.
    pub secrets: Vec<String>,
    /// In a deployed workspace, the source that is seen within `root`.
    pub apart: Option<Apart>,
    /// The tiers at the revisions that it sees, which are not pruned while this lasts.
    pub tiers: Tiers,
}

/// How an agent's usual view is changed for one step of a run.
#[derive(Debug, Clone, Default)]
pub struct Adjustments {
    /// Folders that each lie directly in some agent's `outputs/`, which that agent then sees under that name. It starts
    /// in an empty folder beside its own, with links to all else that its own holds.
    pub outputs: Vec<Utf8PathBuf>,
    /// Lets it run any command, as the `code` group would. Its own restrictions and the ceilings still hold.
    pub any_command: bool,
}

impl AgentView {
    fn move_outputs(&mut self, outputs: &Utf8Path) -> Result<(), Error> {
        let (own, usual) = (&self.folder, self.folder.join("outputs"));
        let names = own.file_name().zip(outputs.file_name());
        let Some((agent, name)) = names.filter(|_| outputs.parent() == Some(&usual)) else { return Ok(()) };
        if !self.policy.write(outputs).is_allowed() {
            return Ok(());
        }
        self.start = self.root.join(format!("agents/.{agent}{name}"));
        for folder in [&self.start, outputs] {
            std::fs::create_dir_all(folder).map_err(Error::of("make the folder", folder))?;
        }
        let of_source = self.apart.iter().flat_map(Apart::names).map(|name| self.root.join(name));
        let held = entries(own)?.into_iter().chain(of_source.filter(|path| path.parent() == Some(own)));
        let links = held
            .map(|path| (path.clone(), path))
            .chain(self.links.drain(..))
            .chain([(usual, outputs.to_owned())]);
        let moved = links.filter_map(|(name, target)| Some((self.start.join(name.file_name()?), target)));
        self.links = moved.collect::<BTreeMap<_, _>>().into_iter().collect();
        Ok(())
    }

    /// What a relative path leads to if it is spelt as the agent would, through a link such as `workspace/`, and the
    /// root has nothing of that name.
    pub fn through_link(&self, path: &Utf8Path) -> Option<Utf8PathBuf> {
        let inside = self.start.join(path);
        let (name, target) = self.links.iter().find(|(name, _)| inside.starts_with(name))?;
        let rest = inside.strip_prefix(name).ok()?;
        (!self.root.join(name.file_name()?).exists()).then(|| target.join(rest))
    }

    /// Where the host finds what the agent sees at `path`, which is absolute and has no `..`.
    pub fn locate(&self, path: &Utf8Path) -> Utf8PathBuf {
        self.apart.as_ref().map_or_else(|| path.to_owned(), |apart| apart.locate(path))
    }
}

impl Workspace {
    /// An agent's view. This makes those of its data folders that it may write in and that do not exist yet.
    ///
    /// # Errors
    /// If the agent, something that it names, or a ceiling is missing or broken.
    pub fn agent_view(&self, name: &str) -> Result<AgentView, Error> {
        self.adjusted_view(name, &Adjustments::default())
    }

    /// As [`agent_view`](Self::agent_view), for one step of a run.
    pub fn adjusted_view(&self, name: &str, adjustments: &Adjustments) -> Result<AgentView, Error> {
        let mut agent = self.agent(name)?;
        agent.groups.extend(adjustments.any_command.then_some(Group::Code));
        let (policy, run_later) =
            authority::kept_from(&agent, agent.policy(self.surroundings.home.as_deref())?)?;
        let (root, start) = (agent.root()?, agent.folder()?);
        for folder in
            agent.data_folders()?.iter().filter(|folder| policy.write(folder).is_allowed()).chain([&start])
        {
            std::fs::create_dir_all(folder).map_err(Error::of("make the folder", folder))?;
        }
        let start = start.canonicalize_utf8().map_err(Error::of("open the folder", &start))?;
        let names = [("workspace", Some(root.clone())), ("account", agent.library())];
        let links = names.into_iter().filter_map(|(name, folder)| Some((start.join(name), folder?)));
        let borrowed = borrowed_files(&agent)?;
        let borrowed = borrowed.into_iter().filter_map(|path| Some((start.join(path.file_name()?), path)));
        let mut links: Vec<_> = links.chain(borrowed).collect();
        links.sort_by(|(one, _), (other, _)| one.cmp(other));
        links.dedup_by(|(later, _), (first, _)| later == first);
        let tiers = agent.ladder.tiers().clone();
        let apart = agent.ladder.apart()?;
        let is_free = |name: &Utf8Path| {
            name.symlink_metadata().is_err() && apart.as_ref().is_none_or(|apart| apart.locate(name) == name)
        };
        let mut view = AgentView {
            links: links.into_iter().filter(|(name, _)| is_free(name)).collect(),
            protected: agent
                .inheritance
                .files()
                .into_iter()
                .chain(agent.resource.path())
                .chain(run_later)
                .collect(),
            secrets: agent.definition.secrets.iter().map(|name| name.value.clone()).collect(),
            policy,
            root,
            folder: start.clone(),
            start,
            apart,
            tiers,
        };
        adjustments.outputs.iter().try_for_each(|outputs| view.move_outputs(outputs))?;
        Ok(view)
    }
}

/// What an agent from another tier has in its folder there.
fn borrowed_files(agent: &Agent) -> Result<Vec<Utf8PathBuf>, Error> {
    let file = agent.resource.path().filter(|_| agent.resource.tier() != Tier::Project);
    let Some(folder) = file.as_deref().and_then(Utf8Path::parent) else { return Ok(Vec::new()) };
    entries(&folder.canonicalize_utf8().map_err(Error::of("open the folder", folder))?)
}
