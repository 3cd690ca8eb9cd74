//! Email, through the host's SMTP relay.

use std::ffi::OsStr;
use std::fmt;
use std::time::Duration;

use bailiwick_host::secrets::Variables;
use lettre::message::header::ContentType;
use lettre::message::{Mailbox, SinglePart};
use lettre::{Message, SmtpTransport, Transport};
use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

use super::{Failure, Notice};

const TIMEOUT: Duration = Duration::from_secs(10);

/// How a host sends email. It is never a workspace's to choose.
#[derive(Clone)]
pub struct Mail {
    relay: SecretString,
    from: Option<String>,
}

impl Mail {
    /// `relay` is `smtps://user:password@host` for TLS, or `smtp://...` for STARTTLS, which only a relay on this
    /// machine may do without. `from` is the sender's address; the default is the recipient's own.
    pub fn new(relay: impl Into<String>, from: Option<String>) -> Self {
        Self { relay: relay.into().into(), from }
    }

    /// The relay that `BAILIWICK_SMTP_URL` and `BAILIWICK_SMTP_FROM` describe. Both are taken out of `variables`, as the
    /// URL may hold a password, which is no secret of any workspace's.
    pub fn take_from(variables: &mut Variables) -> Option<Self> {
        let mut take = |name: &str| {
            variables.remove(OsStr::new(name))?.into_string().ok().filter(|value| !value.trim().is_empty())
        };
        let from = take("BAILIWICK_SMTP_FROM");
        take("BAILIWICK_SMTP_URL").map(|relay| Self::new(relay, from))
    }

    /// With `in_full`, the message holds what the run said too.
    pub(super) fn send(&self, to: Mailbox, notice: &Notice, id: &str, in_full: bool) -> Result<(), Failure> {
        let from = self.from.as_deref().map_or_else(|| Ok(to.clone()), mailbox)?;
        let particulars = if in_full { notice.particulars() } else { Vec::new() };
        let body = [vec![notice.headline()], notice.advice(), particulars].concat().join("\n\n");
        // SMTP has no room for a lone carriage return or a NUL.
        let body = body.replace(|letter: char| letter.is_control() && !"\n\t".contains(letter), "");
        let message = Message::builder()
            .message_id(Some(format!("<{id}@{}>", from.email.domain())))
            .from(from)
            .to(to)
            .subject(notice.headline())
            .singlepart(SinglePart::builder().header(ContentType::TEXT_PLAIN).body(body))
            .map_err(Failure::lasting)?;
        match self.transport()?.send(&message) {
            Ok(_) => Ok(()),
            Err(error) if error.is_permanent() => Err(Failure::lasting(error)),
            Err(error) => Err(Failure::passing(error)),
        }
    }

    fn transport(&self) -> Result<SmtpTransport, Failure> {
        let unusable =
            |error: &dyn fmt::Display| Failure::lasting(format!("the SMTP relay's URL is unusable: {error}"));
        let mut url = Url::parse(self.relay.expose_secret().trim()).map_err(|error| unusable(&error))?;
        if url.scheme() == "smtp" && url.query().is_none() && !is_local(&url) {
            url.set_query(Some("tls=required"));
        }
        let builder = SmtpTransport::from_url(url.as_str()).map_err(|error| unusable(&error))?;
        Ok(builder.timeout(Some(TIMEOUT)).build())
    }
}

impl fmt::Debug for Mail {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Mail").field("from", &self.from).finish_non_exhaustive()
    }
}

pub(super) fn mailbox(address: &str) -> Result<Mailbox, Failure> {
    address.parse().map_err(|error| Failure::lasting(format!("`{address}` is not an email address: {error}")))
}

fn is_local(url: &Url) -> bool {
    match url.host_str().map(Host::parse) {
        Some(Ok(Host::Domain(name))) => name == "localhost",
        Some(Ok(Host::Ipv4(address))) => address.is_loopback(),
        Some(Ok(Host::Ipv6(address))) => address.is_loopback(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_relay_on_this_machine_goes_without_tls() {
        let is_local = |url| is_local(&Url::parse(url).unwrap());
        assert!(["smtp://localhost", "smtp://127.0.0.1:25", "smtp://[::1]"].into_iter().all(is_local));
        assert!(
            !["smtp://mail.example", "smtp://localhost@mail.example", "smtp://192.0.2.1"]
                .into_iter()
                .any(is_local)
        );
    }
}
