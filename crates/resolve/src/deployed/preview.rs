//! A preview reads its source's secrets, so it may send them only where its source could.

use std::collections::BTreeSet;
use std::io;

use bailiwick_manifest::{Defaults, Diagnostic, Origin, Provider, SecretText};
use bailiwick_policy::{Block, Document, Grant};
use camino::Utf8PathBuf;
use serde::Deserialize;

use super::{Deployment, source_of};
use crate::{Ceiling, Error, Kind, Snapshot, Tier, Tiers};

/// What a preview is a preview of.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Preview {
    /// The folder of the source workspace, which need not exist.
    pub source: Utf8PathBuf,
    /// The branch, as it was given.
    pub branch: String,
}

impl Preview {
    /// The file in a preview's store that holds `format`, `branch`, and the name of its `source`.
    pub const FILE: &str = "preview.json";
    /// The newest format of that file.
    pub const FORMAT: u32 = 1;
}

impl Deployment {
    /// What this is a preview of, if it is one.
    ///
    /// # Errors
    /// If its record is broken, or from a newer release.
    pub fn preview(&self) -> io::Result<Option<Preview>> {
        let record: serde_json::Value = match std::fs::read(self.store().join(Preview::FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => serde_json::from_slice(&bytes?)?,
        };
        if record.get("format") != Some(&Preview::FORMAT.into()) {
            return Err(io::Error::other(format!("{} was written by a newer release", Preview::FILE)));
        }
        let Preview { source, branch } = serde_json::from_value(record)?;
        Ok(Some(Preview { source: Self::new(self.account(), source).workspace(), branch }))
    }
}

/// Where the source of a preview may connect.
#[derive(Debug)]
pub(crate) struct SourceReach {
    name: String,
    pub(crate) ceilings: Vec<Ceiling>,
    /// What the host itself calls with secrets: model providers and notifications.
    endpoints: BTreeSet<String>,
}

impl SourceReach {
    /// None for a workspace that is no preview. A source that does not exist has only what its account gives it.
    pub(crate) fn of(tiers: &Tiers) -> Result<Option<Self>, Error> {
        let Some(Preview { source, .. }) = tiers.preview()? else { return Ok(None) };
        if Tiers::new().with(Tier::Project, &source).preview()?.is_some() {
            let cause = "it is a preview, and so cannot be the source of one".to_owned();
            return Err(Error::Unreadable { path: source.into(), cause });
        }
        let ladder = Snapshot::open(&tiers.clone().moved_to(source_of(&source)))?;
        Self::read(source.file_name().unwrap_or_default(), &ladder).map(Some)
    }

    /// What is broken in the source cannot run there, and so adds nothing.
    fn read(name: &str, ladder: &Snapshot) -> Result<Self, Error> {
        let inheritance = ladder.inheritance()?;
        let agents: Vec<_> = ladder
            .winners(Kind::Agent)?
            .into_iter()
            .filter_map(|file| ladder.agent_from(file).ok())
            .collect();
        let manifests = ladder.resources(Kind::Manifest)?.into_iter();
        let of_manifests = manifests
            .filter_map(|file| Some(ladder.compose_manifest(file).ok()?.merged.rehearse().0.policy()?.value));
        let granted = agents.iter().map(|agent| agent.grants_in_image().document).chain(of_manifests);
        let allow =
            granted.filter_map(|document| document.network?.allow).fold(Grant::from_iter([""; 0]), union);

        let title = format!("the hosts of `{name}`, of which this is a preview");
        let tool_hosts: Vec<_> = agents.iter().flat_map(|agent| agent.tool_hosts()).collect();
        let bounds = inheritance.ceilings(&tool_hosts).into_iter();
        let bounds = bounds.filter_map(|Ceiling { layer, .. }| Some((layer.name, layer.document.network?)));
        let ceilings =
            bounds.chain([(title, Block { allow: Some(allow), ..Block::default() })]).map(|(name, block)| {
                Ceiling::new(name, Document { network: Some(block), ..Document::default() })
            });
        let of_agents = agents.iter().flat_map(|agent| provider_url(agent.definition.provider.as_ref()));
        let urls = inheritance.defaults().flat_map(urls_of).chain(of_agents);
        Ok(Self {
            name: name.to_owned(),
            ceilings: ceilings.collect(),
            endpoints: urls.map(|url| endpoint(url).to_owned()).collect(),
        })
    }

    /// An error for each of `urls`, written in the file at `origin`, whose host the source does not use.
    pub(crate) fn refuse_others<'a>(
        &self,
        origin: &Origin,
        urls: impl Iterator<Item = &'a SecretText>,
    ) -> Vec<Diagnostic> {
        let refuse = |host| {
            let message = format!("a preview may not call `{host}`, as its source `{}` does not", self.name);
            origin.error(
                "preview-host",
                message,
                "deploy the new provider or notification to the source first",
            )
        };
        urls.map(endpoint).filter(|host| !self.endpoints.contains(*host)).map(refuse).collect()
    }
}

pub(crate) fn urls_of(defaults: &Defaults) -> impl Iterator<Item = &SecretText> {
    provider_url(defaults.provider.as_ref()).chain(defaults.notify.iter().flat_map(|notify| &notify.url))
}

pub(crate) fn provider_url(provider: Option<&Provider>) -> impl Iterator<Item = &SecretText> {
    provider.into_iter().flat_map(|provider| &provider.base_url)
}

/// Where a secret stands in the host, only the very same text is sure to lead to the same place.
fn endpoint(url: &SecretText) -> &str {
    url.host().unwrap_or(url.as_str())
}

fn union(one: Grant, other: Grant) -> Grant {
    match (one, other) {
        (Grant::Only(one), Grant::Only(other)) => one.0.into_iter().chain(other.0).collect(),
        _ => Grant::Everything,
    }
}
