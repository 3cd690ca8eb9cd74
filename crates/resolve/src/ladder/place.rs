//! A folder with the tier layout, and what it is to the ladder.

use std::io;
use std::sync::Arc;

use camino::Utf8PathBuf;

use crate::source::{Entry, Source, Stamp};
use crate::{Error, Kind, Tier};

#[derive(Debug, Clone)]
pub(crate) struct Place {
    pub(crate) source: Arc<dyn Source>,
    /// The folder within the source.
    pub(crate) prefix: String,
    pub(crate) tier: Tier,
    /// Orders the places of one tier. Two places of equal rank may not define one name.
    pub(crate) order: u8,
    pub(crate) role: Role,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    /// A tier's own folder.
    Whole,
    /// A module, whose code is namespaced by this name.
    Module(String),
    /// A workspace or an account further up the path, whose relative rules start at this folder.
    Enclosing(Utf8PathBuf),
}

impl Place {
    pub(crate) fn new(source: Arc<dyn Source>, tier: Tier) -> Self {
        Self { source, prefix: String::new(), tier, order: 0, role: Role::Whole }
    }

    pub(crate) fn beneath(&self, folder: &str, tier: Tier, order: u8, role: Role) -> Self {
        Self { source: Arc::clone(&self.source), prefix: self.within(folder), tier, order, role }
    }

    pub(crate) fn rank(&self) -> (Tier, u8) {
        (self.tier, self.order)
    }

    pub(crate) fn offers(&self, kind: Kind) -> bool {
        use Kind::{AgentsMd, Knowledge, Memory, Module, Policy, Prompt, Script, Skill, Template, Tool};
        match (self.tier, &self.role) {
            (_, Role::Enclosing(_)) => matches!(kind, Policy | AgentsMd),
            (Tier::Shared, Role::Module(_)) => matches!(kind, Tool | Prompt | Script | Skill),
            (Tier::Shared, _) => matches!(kind, Tool | Prompt | Script | Skill | Module | Knowledge),
            (Tier::Agent, _) => {
                matches!(kind, Tool | Prompt | Script | Skill | Template | Knowledge | Memory | Policy)
            }
            (_, Role::Module(_)) => kind != Module,
            _ => true,
        }
    }

    /// What goes before the names of this place's tools, prompts and scripts.
    pub(crate) fn namespace(&self) -> Option<&str> {
        match &self.role {
            Role::Module(name) => Some(name),
            _ => (self.tier == Tier::Shared).then_some("workspace"),
        }
    }

    fn within(&self, path: &str) -> String {
        join(&self.prefix, path)
    }

    /// The name by which messages call a path.
    pub(crate) fn describe(&self, path: &str) -> String {
        self.source.describe(&self.within(path))
    }

    pub(crate) fn on_disk(&self, path: &str) -> Option<Utf8PathBuf> {
        self.source.locate(&self.within(path))
    }

    pub(crate) fn list(&self, path: &str) -> Result<Vec<Entry>, Error> {
        self.source.list(&self.within(path)).map_err(|error| Error::unreadable(self.describe(path))(error))
    }

    pub(crate) fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        self.source.read(&self.within(path), limit)
    }

    pub(crate) fn stamp(&self, path: &str) -> Stamp {
        self.source.stamp(&self.within(path))
    }
}

pub(crate) fn join(folder: &str, path: &str) -> String {
    let separator = if folder.is_empty() || path.is_empty() || folder.ends_with('/') { "" } else { "/" };
    [folder, separator, path].concat()
}
