//! What a host says about the engine, over what an agent's files say.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{ApiFormat, Engine, Error, HttpEngine, Provider, Service};

const NO_ENGINE: &str = "no model is configured. Set BAILIWICK_BASE_URL and BAILIWICK_MODEL (for Ollama: \
    http://localhost:11434/v1 and a model that you have pulled), and BAILIWICK_API_KEY if the server needs a key. \
    Or name one in the agent's files: `provider:` in AGENTS.md, or `engine:` in axon.config.ts";

/// A host's say over which engine an agent gets. By default it has none, and the agent's files decide.
#[derive(Clone, Default)]
#[must_use]
pub struct Choice {
    engine: Option<Arc<dyn Engine>>,
    provider: Option<Provider>,
    model: Option<String>,
    context_window: Option<u64>,
    patience: Option<Duration>,
    proxy: Option<(String, String)>,
}

impl Choice {
    /// The variable that holds the key for `BAILIWICK_BASE_URL`.
    pub(crate) const KEY_VARIABLE: &str = "BAILIWICK_API_KEY";

    /// Every agent gets this engine.
    pub fn engine(engine: Arc<dyn Engine>) -> Self {
        Self { engine: Some(engine), ..Self::default() }
    }

    /// Every agent gets this provider. Nothing of the provider in its files is used.
    pub fn provider(provider: Provider) -> Self {
        Self { provider: Some(provider), ..Self::default() }
    }

    /// Reads a host's variables through `variable`. An empty value counts as none.
    ///
    /// | Variable | Sets |
    /// |---|---|
    /// | `BAILIWICK_BASE_URL` | The provider: a URL, or a name such as `ollama` |
    /// | `BAILIWICK_API_KEY`, `BAILIWICK_API_FORMAT` | That provider's key and dialect, and no other's |
    /// | `BAILIWICK_MODEL` | The model, whatever an agent asks for |
    /// | `BAILIWICK_CONTEXT_WINDOW` | Its context window, in tokens |
    /// | `BAILIWICK_MODEL_TIMEOUT` | The seconds for which it may be silent |
    /// | `HTTPS_PROXY`, `NO_PROXY` | The proxy |
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let set = |name: &str| {
            variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let count = |name: &str| {
            let number = |value: String| value.parse().ok().filter(|number: &u64| *number > 0);
            let bad = || Error::setup(format!("{name} must be a whole number above 0"));
            set(name).map(|value| number(value).ok_or_else(bad)).transpose()
        };
        let either_case = |name: &str| set(&name.to_lowercase()).or_else(|| set(name));
        Ok(Self {
            engine: None,
            provider: set("BAILIWICK_BASE_URL").map(|url| provider_at(url, &set)).transpose()?,
            model: set("BAILIWICK_MODEL"),
            context_window: count("BAILIWICK_CONTEXT_WINDOW")?,
            patience: count("BAILIWICK_MODEL_TIMEOUT")?.map(Duration::from_secs),
            proxy: either_case("HTTPS_PROXY").map(|url| (url, either_case("NO_PROXY").unwrap_or_default())),
        })
    }

    /// The engine for an agent. `own` gives the provider in its files, and is called only if that is needed.
    pub fn resolve(
        &self,
        own: impl FnOnce() -> Result<Option<Provider>, Error>,
    ) -> Result<Arc<dyn Engine>, Error> {
        if let Some(engine) = &self.engine {
            return Ok(engine.clone());
        }
        let provider = self.provider.clone().map_or_else(own, |provider| Ok(Some(provider)))?;
        let mut provider = provider.ok_or_else(|| Error::setup(NO_ENGINE))?;
        provider = self.context_window.into_iter().fold(provider, Provider::context_window);
        provider = self.patience.into_iter().fold(provider, Provider::patience);
        provider = self.proxy.iter().fold(provider, |provider, (url, except)| provider.proxy(url, except));
        Ok(Arc::new(HttpEngine::new(provider)?.only(self.model.clone())))
    }
}

fn provider_at(url: String, set: &dyn Fn(&str) -> Option<String>) -> Result<Provider, Error> {
    let service = Service::named(&url);
    let provider = Provider::at(service.map_or(url, |service| service.base_url.to_owned()));
    let token = set(Choice::KEY_VARIABLE).or_else(|| set(service?.key_variable?));
    let provider = token.into_iter().fold(provider, Provider::token);
    match set("BAILIWICK_API_FORMAT").map(|format| format.to_lowercase()).as_deref() {
        None => Ok(provider),
        Some("openai") => Ok(provider.format(ApiFormat::OpenAi)),
        Some("anthropic") => Ok(provider.format(ApiFormat::Anthropic)),
        Some(_) => Err(Error::setup("BAILIWICK_API_FORMAT must be `openai` or `anthropic`")),
    }
}

impl fmt::Debug for Choice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Choice");
        fields.field("provider", &self.provider).field("model", &self.model).finish_non_exhaustive()
    }
}
