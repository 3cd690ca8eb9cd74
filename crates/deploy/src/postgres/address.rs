//! A database's URL. No message holds any of its text but the user, the host and the database.

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use camino::Utf8PathBuf;
use percent_encoding::percent_decode_str;
use postgres::config::{Host, SslMode};
use postgres::{Client, Config, NoTls};

use super::Told;
use super::tls::Trust;
use crate::account::validate;
use crate::error::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(5);

/// Where a database is, and how to sign in.
///
/// It is a libpq URL, and may end in `#NAME` to tell several tiers of one rank apart. It is shown without its password.
#[derive(Clone)]
pub struct Address {
    config: Box<Config>,
    /// None for no TLS.
    trust: Option<Trust>,
    name: Option<String>,
}

impl Address {
    /// Whether `text` is meant as an address, rather than as a folder.
    pub fn is_meant(text: &str) -> bool {
        let scheme = text.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase());
        matches!(scheme.as_deref(), Some("postgres" | "postgresql"))
    }

    /// Reads a URL.
    ///
    /// # Errors
    /// If it is not valid.
    pub fn parse(url: &str) -> Result<Self> {
        let invalid = |fix: &str| Error::Database(format!("the database's URL is not valid: {fix}"));
        let form = || {
            invalid(
                "write postgres://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE#NAME, with libpq's options",
            )
        };
        let (_, rest) = url.trim().split_once("://").ok_or_else(form)?;
        // Part of such a password would be taken for the host, and be looked up and printed.
        if rest.rsplit_once('@').is_some_and(|(user, _)| user.contains(['@', '/', '?', '#'])) {
            return Err(invalid("in a user, a password or an option, write @ / ? # as %40 %2F %3F %23"));
        }
        let (rest, name) = rest.split_once('#').map_or((rest, None), |(rest, name)| (rest, Some(name)));
        let (server, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut options: Vec<_> = query.split('&').filter(|option| !option.is_empty()).collect();
        if options.iter().any(|option| option.starts_with("sslcert=") || option.starts_with("sslkey=")) {
            return Err(invalid(
                "client certificates (sslcert, sslkey) are not supported; sign in with a password",
            ));
        }
        let [mode, roots] = ["sslmode=", "sslrootcert="].map(|key| {
            let given = options.extract_if(.., |option| option.starts_with(key)).last()?;
            Some(percent_decode_str(given.strip_prefix(key)?).decode_utf8_lossy().into_owned())
        });
        // The client would take the nothing before such a port for a host's name.
        let (user, place) = server.split_at(server.rfind('@').map_or(0, |at| at + 1));
        let bare_port =
            place.strip_prefix(':').map(|rest| rest.split_at(rest.find('/').unwrap_or(rest.len())));
        let (server, port) = bare_port.map_or((server.to_owned(), None), |(port, database)| {
            ([user, database].concat(), Some(format!("port={port}")))
        });
        options.extend(port.as_deref());
        let mut config: Config =
            format!("postgres://{server}?{}", options.join("&")).parse().map_err(|_| form())?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            config.host_path("/var/run/postgresql");
        }
        let trust = secure(&mut config, mode.as_deref(), roots.map(Utf8PathBuf::from))
            .ok_or_else(|| invalid("sslmode is disable, prefer, require, verify-ca or verify-full"))?;
        let connect_timeout = config.get_connect_timeout().copied().unwrap_or(PATIENCE);
        config.connect_timeout(connect_timeout).tcp_user_timeout(2 * PATIENCE).keepalives_idle(PATIENCE);
        config.application_name("bailiwick");
        let address = Self { config: Box::new(config), trust, name: None };
        name.map_or(Ok(address.clone()), |name| address.named(name).map_err(|_| form()))
    }

    /// Uses this password, such as `PGPASSWORD`, unless the URL has one.
    #[must_use]
    pub fn or_password(mut self, password: &str) -> Self {
        if self.config.get_password().is_none() {
            self.config.password(password);
        }
        self
    }

    /// The name after `#`.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The same database, with this name.
    ///
    /// # Errors
    /// If it is not a plain name.
    pub fn named(self, name: &str) -> Result<Self> {
        Ok(Self { name: Some(validate(name)?.to_owned()), ..self })
    }

    pub(super) fn unnamed(self) -> Self {
        Self { name: None, ..self }
    }

    pub(super) fn database(&self) -> &str {
        self.config.get_dbname().or(self.config.get_user()).unwrap_or_default()
    }

    pub(super) fn connect(&self) -> Result<Client> {
        let connected = match &self.trust {
            Some(trust) => self.config.connect(trust.connector()?),
            None => self.config.connect(NoTls),
        };
        connected.told().map_err(|cause| {
            let is_untrusted = cause.to_string().contains("peer certificate");
            let fix = if is_untrusted {
                "; give its certificate, or its issuer's, as sslrootcert=FILE"
            } else {
                ""
            };
            Error::Database(format!("cannot reach {self}: {cause}{fix}"))
        })
    }
}

/// Applies `sslmode`, if it is known. Without one, any server but this machine must prove its name.
fn secure(config: &mut Config, mode: Option<&str>, roots: Option<Utf8PathBuf>) -> Option<Option<Trust>> {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        }
        Host::Unix(_) => true,
    };
    let is_local =
        config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
    let usual = if is_local && roots.is_none() { "disable" } else { "verify-full" };
    let given = roots.map(|file| if file == "system" { Trust::System } else { Trust::File(file) });
    let (mode, trust) = match mode.unwrap_or(usual) {
        "disable" => (SslMode::Disable, None),
        "prefer" | "allow" => (SslMode::Prefer, Some(given.unwrap_or(Trust::Anyone))),
        "require" => (SslMode::Require, Some(given.unwrap_or(Trust::Anyone))),
        "verify-ca" | "verify-full" => (SslMode::Require, Some(given.unwrap_or(Trust::System))),
        _ => return None,
    };
    // As in libpq, a socket in the filesystem never has TLS.
    let is_socket = config.get_hostaddrs().is_empty()
        && config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_)));
    config.ssl_mode(if is_socket { SslMode::Disable } else { mode });
    Some(trust.filter(|_| !is_socket))
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = &self.config;
        let user = config.get_user().map(|user| format!("{user}@")).unwrap_or_default();
        let port = config.get_ports().first().map(|port| format!(":{port}")).unwrap_or_default();
        let database = config.get_dbname().unwrap_or_default();
        match config.get_hosts().first() {
            Some(Host::Unix(folder)) => {
                write!(formatter, "postgres://{user}{port}/{database}?host={}", folder.display())
            }
            Some(Host::Tcp(host)) => write!(formatter, "postgres://{user}{host}{port}/{database}"),
            None => write!(formatter, "postgres://{user}{:?}{port}/{database}", config.get_hostaddrs()),
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
