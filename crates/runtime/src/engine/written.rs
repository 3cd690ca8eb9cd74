//! A provider that a workspace's files declare, and the secrets that it may have.

use std::collections::BTreeMap;
use std::ffi::OsStr;

use bailiwick_host::secrets::{self, Secrets, Variables};
use bailiwick_host::workspace::Workspace;
use bailiwick_manifest::SecretText;

use super::provider::{ANTHROPIC, OPENAI};
use super::{ApiFormat, Choice, Error, Provider, Service};

impl Provider {
    /// The `provider:` of an AGENTS.md or an agent.md in `workspace`.
    ///
    /// The file's author chose the URL. So a `${NAME}` is one of the host's `variables` only if `BAILIWICK_ALLOW_ENV`
    /// names it, or if it is the usual key of the [`Service`] at that URL.
    pub(crate) fn written(
        written: &bailiwick_manifest::Provider,
        workspace: &Workspace,
        variables: &Variables,
    ) -> Result<Self, Error> {
        let of_format =
            written.format.map(|format| if format == ApiFormat::Anthropic { ANTHROPIC } else { OPENAI });
        let base_url = written.base_url.as_ref().map(SecretText::as_str).or(of_format);
        let base_url = base_url.ok_or_else(|| Error::setup("`provider` needs a `base_url`"))?;
        let unrevealed = |error: secrets::Error| Error::setup(format!("provider: {error}"));
        let secrets = secrets_for(base_url, workspace, variables).map_err(unrevealed)?;
        let reveal = |text: &SecretText| secrets.reveal(text).map_err(unrevealed);

        let mut provider =
            Self::at(written.base_url.as_ref().map_or_else(|| Ok(base_url.to_owned()), reveal)?);
        provider.token = written.token.as_ref().map(reveal).transpose()?.map(Into::into);
        for (name, value) in &written.headers {
            provider.headers.push((name.clone(), reveal(value)?.into()));
        }
        let texts = written.base_url.iter().chain(written.headers.values()).chain(&written.token);
        let names: Vec<_> = texts.flat_map(SecretText::secrets).map(str::to_owned).collect();
        let values = secrets.values_of(&names).map(BTreeMap::into_values).map_err(unrevealed)?;
        provider.secrets = values.map(Into::into).collect();
        Ok(Self { format: written.format, models: written.models.clone(), ..provider })
    }
}

/// What a workspace's files may send to a model server at `base_url`, as that is written.
pub(crate) fn secrets_for(
    base_url: &str,
    workspace: &Workspace,
    variables: &Variables,
) -> Result<Secrets, secrets::Error> {
    let usual = Service::at(base_url).and_then(|service| service.key_variable);
    let mut variables = variables.clone();
    variables.remove(OsStr::new(Choice::KEY_VARIABLE));
    Ok(workspace.secrets(&variables)?.allowing(|name| usual == Some(name)))
}
