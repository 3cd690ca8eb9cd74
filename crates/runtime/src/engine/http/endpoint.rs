//! A provider's URL and headers, and the client that reaches it.

use std::collections::BTreeMap;
use std::time::Duration;

use bailiwick_capsule::Redactor;
use genai::adapter::AdapterKind;
use genai::chat::ReasoningEffort;
use genai::resolver::{self, AuthData};
use genai::{ModelIden, ServiceTarget};
use reqwest::header::{HeaderName, HeaderValue};
use secrecy::ExposeSecret;
use url::Url;

use crate::engine::{ApiFormat, Error, Provider};

/// People give local servers a word such as `ollama` for a key, and masking that would spoil ordinary text.
const SHORTEST_KEY: usize = 8;
const PLACEHOLDERS: [&str; 5] = ["lm-studio", "not-needed", "not-required", "placeholder", "anything"];

pub(super) struct Endpoint {
    pub(super) client: genai::Client,
    pub(super) format: ApiFormat,
    /// The scheme, host and port, for messages.
    pub(super) origin: String,
    url: Url,
    headers: Vec<(String, String)>,
}

impl Endpoint {
    pub(super) fn new(provider: &Provider) -> Result<Self, Error> {
        let base = Url::parse(provider.base_url.expose_secret())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| Error::setup("the model's base URL must be like `http://localhost:11434/v1`"))?;
        let is_anthropic = base.host_str() == Some("api.anthropic.com");
        let format =
            provider.format.unwrap_or(if is_anthropic { ApiFormat::Anthropic } else { ApiFormat::OpenAi });
        let no_client = |error: String| Error::setup(format!("cannot make an HTTP client: {error}"));
        let http =
            http_client(provider, &base).map_err(|error| no_client(super::failure::root_cause(&error)))?;
        Ok(Self {
            client: genai::Client::builder()
                .with_reqwest(http)
                .build()
                .map_err(|error| no_client(error.to_string()))?,
            format,
            origin: base.origin().ascii_serialization(),
            headers: headers(provider, format)?,
            url: chat_url(base, format),
        })
    }

    /// A target that is complete, so that genai looks at no variable of the process.
    pub(super) fn target(&self, model: &str) -> ServiceTarget {
        let adapter = match self.format {
            ApiFormat::OpenAi => AdapterKind::OpenAI,
            ApiFormat::Anthropic => AdapterKind::Anthropic,
        };
        // genai would read the end of `qwen3-max` as a level of effort. The id that is sent is set in the options.
        let disguise = if ReasoningEffort::from_model_name(model).0.is_some() { "." } else { "" };
        ServiceTarget {
            endpoint: resolver::Endpoint::from_owned(self.origin.as_str()),
            auth: AuthData::RequestOverride {
                url: self.url.to_string(),
                headers: self.headers.clone().into(),
            },
            model: ModelIden::new(adapter, format!("{model}{disguise}")),
        }
    }
}

pub(super) fn redactor(provider: &Provider) -> Redactor {
    let mut redactor = Redactor::default();
    let is_credential =
        |name: &str| ["auth", "key", "secret", "token"].iter().any(|word| name.contains(word));
    let headers = provider.headers.iter().filter(|(name, _)| is_credential(&name.to_lowercase()));
    // The key is what follows a scheme such as `Bearer`.
    let in_headers = headers.filter_map(|(_, value)| value.expose_secret().split_whitespace().next_back());
    let secrets =
        provider.token.iter().chain(&provider.secrets).map(ExposeSecret::expose_secret).chain(in_headers);
    secrets
        .filter(|secret| secret.len() >= SHORTEST_KEY && !PLACEHOLDERS.contains(secret))
        .for_each(|secret| redactor.add(secret));
    redactor
}

/// People write a base with and without its `/v1`, and sometimes the whole URL.
fn chat_url(mut base: Url, format: ApiFormat) -> Url {
    let path = base.path().trim_end_matches('/');
    let rest = match format {
        ApiFormat::OpenAi if path.ends_with("/chat/completions") => "",
        ApiFormat::OpenAi if path.is_empty() => "/v1/chat/completions",
        ApiFormat::OpenAi => "/chat/completions",
        ApiFormat::Anthropic if path.ends_with("/messages") => "",
        ApiFormat::Anthropic if path.ends_with("/v1") => "/messages",
        ApiFormat::Anthropic => "/v1/messages",
    };
    base.set_path(&format!("{path}{rest}"));
    base
}

fn headers(provider: &Provider, format: ApiFormat) -> Result<Vec<(String, String)>, Error> {
    let token = provider.token.as_ref().map(|token| token.expose_secret().trim());
    let mut headers = BTreeMap::new();
    match format {
        ApiFormat::OpenAi => {
            headers.extend(token.map(|token| ("authorization".to_owned(), format!("Bearer {token}"))))
        }
        ApiFormat::Anthropic => {
            headers.extend(token.map(|token| ("x-api-key".to_owned(), token.to_owned())));
            headers.insert("anthropic-version".to_owned(), "2023-06-01".to_owned());
        }
    }
    let own = provider.headers.iter();
    headers.extend(own.map(|(name, value)| (name.to_lowercase(), value.expose_secret().trim().to_owned())));
    let is_valid =
        |name: &str, value: &str| HeaderName::try_from(name).is_ok() && HeaderValue::try_from(value).is_ok();
    match headers.iter().find(|(name, value)| !is_valid(name, value)) {
        Some((name, _)) => {
            Err(Error::setup(format!("the model's header `{name}` has a character that cannot be sent")))
        }
        None => Ok(headers.into_iter().collect()),
    }
}

fn http_client(provider: &Provider, base: &Url) -> reqwest::Result<reqwest::Client> {
    // This fails if the host has chosen a provider of cryptography already, and then that one serves.
    #[expect(deprecated, reason = "the alternative, aws-lc, takes minutes to compile")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("bailiwick/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(30))
        .no_proxy();
    if let Some((url, except)) = &provider.proxy {
        let except = reqwest::NoProxy::from_string(&format!("localhost,127.0.0.0/8,::1,{except}"));
        builder = builder.proxy(reqwest::Proxy::https(url.expose_secret())?.no_proxy(except));
    }
    // Loading the system's roots takes milliseconds, and fails where there are none.
    if base.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    builder.build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_is_completed_however_it_is_written() {
        let cases = [
            (ApiFormat::OpenAi, "http://h:1", "http://h:1/v1/chat/completions"),
            (ApiFormat::OpenAi, "http://h/v1/", "http://h/v1/chat/completions"),
            (ApiFormat::OpenAi, "http://h/v1/chat/completions", "http://h/v1/chat/completions"),
            (ApiFormat::OpenAi, "http://h/d/x?api-version=1", "http://h/d/x/chat/completions?api-version=1"),
            (ApiFormat::Anthropic, "http://h", "http://h/v1/messages"),
            (ApiFormat::Anthropic, "http://h/anthropic/", "http://h/anthropic/v1/messages"),
            (ApiFormat::Anthropic, "http://h/api/v1", "http://h/api/v1/messages"),
        ];
        for (format, base, whole) in cases {
            assert_eq!(chat_url(base.parse().unwrap(), format).as_str(), whole);
        }
    }
}
