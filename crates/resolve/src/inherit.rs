//! What the tiers hand down to every agent: prose, defaults and ceilings.

use std::sync::Arc;

use bailiwick_manifest::{Defaults, Diagnostic, Located, Network, Setting, WrittenPolicy};
use bailiwick_policy::{Block, Document, Layer};
use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

use crate::deployed::{SourceReach, urls_of};
use crate::ladder::Role;
use crate::{Error, Kind, Resource, Snapshot, Tier};

/// The keys of an AGENTS.md that a nearer one replaces. `name` and `description` are each file's own.
const INHERITED_KEYS: [&str; 5] = ["timezone", "budget", "notify", "provider", "network"];

/// The body of one tier's AGENTS.md.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Prose {
    /// Whose it is.
    pub tier: Tier,
    /// The file.
    pub file: String,
    /// The text.
    pub text: String,
}

/// A layer that narrows a policy.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Ceiling {
    /// The rules, named for their file.
    #[serde(flatten)]
    pub layer: Layer,
    /// Where its relative rules start, for the ceiling of an enclosing workspace. Others start at the agent's root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<Utf8PathBuf>,
}

impl Ceiling {
    pub(crate) fn new(name: impl Into<String>, document: Document) -> Self {
        Self { layer: Layer::new(name, document), root: None }
    }
}

/// The AGENTS.md and the policy.yaml of every tier.
#[derive(Debug, Clone)]
pub struct Inheritance {
    documents: Files<Defaults>,
    policies: Files<WrittenPolicy>,
    /// In a preview.
    pub(crate) source_reach: Option<Arc<SourceReach>>,
}

/// Files and what they say, farthest first.
type Files<T> = Vec<(Arc<Resource>, Arc<T>)>;

impl Snapshot {
    /// What the tiers hand down to every agent.
    ///
    /// # Errors
    /// If any AGENTS.md or policy.yaml has errors: nothing runs without them.
    pub fn inheritance(&self) -> Result<Inheritance, Error> {
        fn all<T: Send + Sync + 'static>(files: Vec<&Arc<Resource>>) -> Result<Files<T>, Error> {
            files.into_iter().rev().map(|file| Ok((Arc::clone(file), file.get()?))).collect()
        }
        Ok(Inheritance {
            documents: all(self.accumulated(Kind::AgentsMd)?)?,
            policies: all(self.accumulated(Kind::Policy)?)?,
            source_reach: SourceReach::of(self.tiers())?.map(Arc::new),
        })
    }
}

impl Inheritance {
    /// Each tier's prose, farthest first.
    pub fn prose(&self) -> Vec<Prose> {
        let of_tiers =
            self.documents.iter().filter(|(file, _)| !matches!(file.place.role, Role::Enclosing(_)));
        let written = of_tiers.filter(|(_, defaults)| !defaults.prose.is_empty());
        written
            .map(|(file, defaults)| Prose {
                tier: file.tier(),
                file: file.file(),
                text: defaults.prose.clone(),
            })
            .collect()
    }

    /// The AGENTS.md files that set defaults, farthest first. A module's sets none, as it could otherwise send the
    /// workspace's secrets to a provider of its own. Each budget among them caps all that is below it.
    pub fn defaults(&self) -> impl DoubleEndedIterator<Item = &Defaults> {
        self.documents
            .iter()
            .filter(|(file, _)| file.place.role == Role::Whole)
            .map(|(_, defaults)| &**defaults)
    }

    /// Each AGENTS.md whose budget holds here, farthest first, with its tier and that tier's folder. That of a
    /// workspace or an account further up the path has no tier.
    pub fn owners(&self) -> impl Iterator<Item = (Option<Tier>, Option<&Utf8Path>, &Defaults)> {
        self.documents.iter().filter(|(file, _)| !matches!(file.place.role, Role::Module(_))).map(
            |(file, defaults)| {
                (
                    (file.place.role == Role::Whole).then(|| file.tier()),
                    file.place.source.folder(),
                    &**defaults,
                )
            },
        )
    }

    /// The nearest value of a key, as in `inheritance.nearest(|defaults| defaults.notify.as_ref())`.
    pub fn nearest<'a, T>(&'a self, key: impl Fn(&'a Defaults) -> Option<T>) -> Option<T> {
        self.defaults().rev().find_map(key)
    }

    /// Each default as written, with what it replaced.
    pub fn settings(&self) -> Vec<Setting> {
        let written = |key| {
            self.defaults()
                .flat_map(|defaults| &defaults.frontmatter.settings)
                .filter(move |setting| setting.key == key)
        };
        INHERITED_KEYS
            .into_iter()
            .filter_map(|key| written(key).cloned().reduce(|farther, nearer| nearer.replacing(farther)))
            .collect()
    }

    /// Every policy.yaml, and every `network:` as a bound for an agent whose tools use `tool_hosts`. Farthest first.
    /// In a preview, the hosts that its source may reach follow.
    pub fn ceilings(&self, tool_hosts: &[String]) -> Vec<Ceiling> {
        let policies = self.policies.iter().map(|(file, policy)| {
            let root = match &file.place.role {
                Role::Enclosing(root) => Some(root.clone()),
                _ => None,
            };
            Ceiling { root, ..Ceiling::new(file.file(), policy.document.clone()) }
        });
        let networks = self.documents.iter().filter_map(|(file, defaults)| {
            Some(Ceiling::new(file.file(), only_hosts(defaults.network.as_ref()?, tool_hosts)))
        });
        let of_source = self.source_reach.iter().flat_map(|reach| reach.ceilings.iter().cloned());
        policies.chain(networks).chain(of_source).collect()
    }

    /// The files on disk that can restrict an agent, and so must not be changed by one.
    pub fn files(&self) -> Vec<Utf8PathBuf> {
        let files =
            self.policies.iter().map(|(file, _)| file).chain(self.documents.iter().map(|(file, _)| file));
        files.filter_map(|file| file.path()).collect()
    }

    /// An error for each restriction that is asked for and not enforced, and for each call that a preview may not make.
    pub(crate) fn unenforced(&self) -> impl Iterator<Item = Diagnostic> {
        let beyond_source = self.source_reach.iter().flat_map(|reach| {
            let own = self.documents.iter().filter(|(file, _)| file.tier() == Tier::Project);
            own.flat_map(|(file, defaults)| reach.refuse_others(&file.origin(), urls_of(defaults)))
        });
        self.documents
            .iter()
            .flat_map(|(_, defaults)| &defaults.frontmatter.unenforced)
            .map(refuse_unenforced)
            .chain(beyond_source)
    }
}

pub(crate) fn only_hosts(network: &Network, tool_hosts: &[String]) -> Document {
    let allow = Some(network.rules(tool_hosts).into_iter().collect());
    Document { network: Some(Block { allow, ..Block::default() }), ..Document::default() }
}

/// The error for a key, among those that a frontmatter lists as unenforced, in a file that is about to run.
pub fn refuse_unenforced(key: &Located<String>) -> Diagnostic {
    let message = format!("Bailiwick does not enforce `{}`, and will not run without it", key.value);
    key.origin.error("unenforced", message, "remove it, or say the same in a policy")
}
