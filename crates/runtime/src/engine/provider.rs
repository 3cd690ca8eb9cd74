//! Where models are served.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use secrecy::SecretString;
use url::Url;

use super::ApiFormat;

pub(super) const TIERS: [&str; 3] = ["fast", "default", "max"];

/// A service that is known by name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Service {
    /// Its name, in lower case.
    name: &'static str,
    /// Its base URL.
    pub(crate) base_url: &'static str,
    /// The variable that usually holds its key, unless it needs none. That value goes nowhere else.
    pub(crate) key_variable: Option<&'static str>,
}

impl Service {
    /// Every known service.
    const ALL: [Self; 9] = [
        Self::hosted("anthropic", ANTHROPIC, "ANTHROPIC_API_KEY"),
        Self::hosted("cerebras", "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
        Self::hosted("deepseek", "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
        Self::hosted("groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
        Self::hosted("mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
        Self::hosted("openai", OPENAI, "OPENAI_API_KEY"),
        Self::hosted("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
        Self { name: "llamacpp", base_url: "http://127.0.0.1:8080/v1", key_variable: None },
        Self { name: "ollama", base_url: "http://127.0.0.1:11434/v1", key_variable: None },
    ];

    const fn hosted(name: &'static str, base_url: &'static str, key_variable: &'static str) -> Self {
        Self { name, base_url, key_variable: Some(key_variable) }
    }

    /// The service that is at this URL's scheme, host and port.
    pub(crate) fn at(url: &str) -> Option<Self> {
        let origin = |url| Url::parse(url).ok().map(|url| url.origin());
        Self::ALL.into_iter().find(|service| origin(service.base_url) == origin(url))
    }

    /// The service of this name, in any case.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|service| service.name.eq_ignore_ascii_case(name))
    }
}

pub(super) const ANTHROPIC: &str = "https://api.anthropic.com/v1";
pub(super) const OPENAI: &str = "https://api.openai.com/v1";

/// An endpoint, its key and its models.
#[derive(Clone)]
#[must_use]
pub struct Provider {
    pub(super) base_url: SecretString,
    pub(super) format: Option<ApiFormat>,
    pub(super) token: Option<SecretString>,
    pub(super) headers: Vec<(String, SecretString)>,
    /// Values that stand somewhere in the URL or the headers.
    pub(super) secrets: Vec<SecretString>,
    pub(super) models: BTreeMap<String, String>,
    pub(super) context_window: Option<u64>,
    pub(super) patience: Duration,
    pub(super) proxy: Option<(SecretString, String)>,
}

impl Provider {
    /// The API at this URL, such as `http://localhost:11434/v1`.
    pub fn at(base_url: impl Into<String>) -> Self {
        Self {
            base_url: base_url.into().into(),
            format: None,
            token: None,
            headers: Vec::new(),
            secrets: Vec::new(),
            models: BTreeMap::new(),
            context_window: None,
            patience: Duration::from_secs(600),
            proxy: None,
        }
    }

    /// Sets the dialect. The default is Anthropic's for `api.anthropic.com`, and OpenAI's elsewhere.
    pub fn format(self, format: ApiFormat) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Sets the key.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into().into()), ..self }
    }

    /// Adds a request header. Its value is a secret if its name has `auth`, `key`, `secret` or `token` in it.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into().into()));
        self
    }

    /// Sets the `default` model, which also serves a tier that has none.
    pub fn model(self, id: impl Into<String>) -> Self {
        self.tier("default", id)
    }

    /// Sets the model that a name, such as `fast` or `max`, stands for.
    pub fn tier(mut self, name: impl Into<String>, id: impl Into<String>) -> Self {
        self.models.insert(name.into(), id.into());
        self
    }

    /// Says how many tokens its models take, for a server that drops the excess without an error.
    pub fn context_window(self, tokens: u64) -> Self {
        Self { context_window: Some(tokens), ..self }
    }

    /// How long the server may be silent, before or during a reply. The default is ten minutes.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Connects through an HTTP proxy, except to loopback and the hosts in `except`, a list as in `NO_PROXY`.
    pub fn proxy(self, url: impl Into<String>, except: impl Into<String>) -> Self {
        Self { proxy: Some((url.into().into(), except.into())), ..self }
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Provider");
        fields.field("format", &self.format).field("models", &self.models).finish_non_exhaustive()
    }
}
