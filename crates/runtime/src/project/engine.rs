//! From the config's `engine` to a model's provider.

use std::collections::BTreeMap;
use std::sync::Arc;

use bailiwick_host::tools::EngineConfig;
use bailiwick_manifest::SecretText;
use serde::Deserialize;
use serde_json::Value;

use super::Error;
use super::edition::Edition;
use crate::engine::{self, ApiFormat, Engine, Provider, Service};

/// The argument of `Ollama(..)` and its kin.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Options {
    model: Option<String>,
    #[serde(default)]
    models: BTreeMap<String, String>,
    #[serde(alias = "baseURL", alias = "host", alias = "url")]
    base_url: Option<SecretText>,
    api_key: Option<SecretText>,
    #[serde(default)]
    headers: BTreeMap<String, SecretText>,
    context_window: Option<u64>,
}

pub(super) fn of(edition: &Edition) -> Result<Arc<dyn Engine>, Error> {
    let own = || match &edition.tools.config().engine {
        Some(config) => provider(config, edition).map(Some).map_err(|why| {
            engine::Error::setup(edition.config_error(format_args!("engine: {why}")).to_string())
        }),
        None => inherited(edition),
    };
    edition.engine.get_or_init(|| edition.common.settings.engine.resolve(own).map_err(Error::refused)).clone()
}

/// The `provider:` of the nearest AGENTS.md that has one.
fn inherited(edition: &Edition) -> Result<Option<Provider>, engine::Error> {
    let inheritance = edition.tools.ladder().and_then(|ladder| Ok(ladder.inheritance()?));
    let inheritance = inheritance.map_err(|error| engine::Error::setup(error.to_string()))?;
    let written = inheritance.nearest(|defaults| defaults.provider.as_ref());
    written
        .map(|written| {
            Provider::written(written, edition.tools.workspace(), &edition.common.settings.tools.variables)
        })
        .transpose()
}

fn provider(config: &EngineConfig, edition: &Edition) -> Result<Provider, bailiwick_capsule::BoxError> {
    let (name, service) = (&config.service, Service::named(&config.service));
    if service.is_none() && config.options.keys().all(|key| !key.to_lowercase().ends_with("url")) {
        let fix = "set BAILIWICK_BASE_URL and BAILIWICK_MODEL, or name another, such as `Ollama({ model })`";
        return Err(format!("`{name}()` is not a service that can be reached from here; {fix}").into());
    }
    let options: Options = serde_json::from_value(Value::Object(config.options.clone()))?;
    let base_url =
        options.base_url.as_ref().map(SecretText::as_str).or(service.map(|service| service.base_url));
    let variables = &edition.common.settings.tools.variables;
    let secrets = engine::secrets_for(base_url.unwrap_or_default(), edition.tools.workspace(), variables)?;
    let (mut provider, usual_key) = match (&options.base_url, service) {
        // A service's key goes to that service alone.
        (Some(url), _) => (Provider::at(secrets.reveal(url)?), None),
        (None, Some(service)) => (Provider::at(service.base_url), service.key_variable),
        (None, None) => return Err("it needs a `baseUrl`".into()),
    };
    if let Some(key) =
        options.api_key.map(|key| secrets.reveal(&key)).or_else(|| Some(secrets.require(usual_key?)))
    {
        provider = provider.token(key?.trim());
    }
    for (header, value) in options.headers {
        provider = provider.header(header, secrets.reveal(&value)?);
    }
    if name == "Anthropic" {
        provider = provider.format(ApiFormat::Anthropic);
    }
    provider = options.models.into_iter().fold(provider, |provider, (tier, id)| provider.tier(tier, id));
    provider = options.context_window.into_iter().fold(provider, Provider::context_window);
    Ok(options.model.into_iter().fold(provider, Provider::model))
}
