//! The host's own way out, where it has no direct one.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use url::Url;

use crate::Error;

/// An upstream HTTP proxy, through which granted connections are tunnelled with `CONNECT`. The command never
/// sees it, or its password.
#[derive(Clone, PartialEq, Eq)]
pub struct Proxy {
    pub(crate) url: Url,
    bypassed: Vec<String>,
}

impl Proxy {
    /// Takes `http://[user:password@]host[:port]`, or just `host:port`.
    pub fn new(address: &str) -> Result<Self, Error> {
        let address = address.trim();
        let url = Url::parse(&if address.contains("://") {
            address.to_owned()
        } else {
            format!("http://{address}")
        });
        match url {
            Ok(url) if url.scheme() == "http" => Ok(Self { url, bypassed: Vec::new() }),
            Ok(url) => {
                Err(Error::Invalid(format!("the proxy must be an http:// one, not {}://", url.scheme())))
            }
            Err(error) => Err(Error::Invalid(format!("the proxy's address cannot be read: {error}"))),
        }
    }

    /// The proxy that `https_proxy`, `http_proxy` or `all_proxy` names, with the exceptions in `no_proxy`. `variable`
    /// gives a variable's value; each is tried in lower case, then in upper.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, Error> {
        let either_case = |name: &str| {
            let value = |name: String| {
                variable(&name).filter(|value| !value.trim().is_empty()).map(|value| (name, value))
            };
            value(name.to_owned()).or_else(|| value(name.to_uppercase()))
        };
        let Some((name, address)) =
            ["https_proxy", "http_proxy", "all_proxy"].into_iter().find_map(either_case)
        else {
            return Ok(None);
        };
        let proxy = Self::new(&address).map_err(|error| Error::Invalid(format!("{name}: {error}")))?;
        let (_, exceptions) = either_case("no_proxy").unwrap_or_default();
        Ok(Some(proxy.bypass(&exceptions)))
    }

    /// Dials these hosts directly. The list is written as in `NO_PROXY`: names, which cover what is below
    /// them, addresses, ranges or `*`, each with an optional port, between commas.
    #[must_use]
    pub fn bypass(mut self, list: &str) -> Self {
        self.bypassed.extend(list.split([',', ' ']).filter(|entry| !entry.is_empty()).map(str::to_lowercase));
        self
    }

    pub(crate) fn carries(&self, host: &str, port: u16) -> bool {
        let address = host.parse::<IpAddr>().ok();
        let is_local = host == "localhost" || address.is_some_and(|address| address.is_loopback());
        let covers = |entry: &String| {
            let entry = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry);
            let domain = entry.trim_start_matches(['*', '.']).trim_matches(['[', ']']);
            entry == "*"
                || host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
                || entry.parse::<IpNet>().is_ok_and(|range| address.is_some_and(|own| range.contains(&own)))
        };
        !is_local && !self.bypassed.iter().any(covers)
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Proxy").field(&self.url.host_str()).field(&self.url.port()).finish()
    }
}
