//! Who may be sent what.
//!
//! A recipient is bounded like a tool's host: by every `policy.yaml`, and by each `network:` that is farther than the
//! file which names it. So a workspace cannot get round its account, and an account need not open its own chat
//! service to every agent in order to hear from them.

use bailiwick_host::secrets::Secrets;
use bailiwick_policy::{Anchors, Block, Document, Layer, Policy};
use bailiwick_resolve::Inheritance;
use bailiwick_sandbox::Sandbox;
use url::Url;

use super::{Failure, Mail, Notice, Recipient, Retry, mail, webhook};

const NO_RELAY: &str = "this process has no SMTP relay; set BAILIWICK_SMTP_URL";

/// The ways out of one workspace.
pub(crate) struct Channels<'a> {
    pub(crate) inheritance: &'a Inheritance,
    pub(crate) secrets: &'a Secrets,
    pub(crate) mail: Option<&'a Mail>,
    /// Adds the host's proxy and resolver.
    pub(crate) equip: &'a (dyn Fn(Sandbox) -> Result<Sandbox, String> + Sync),
}

impl Channels<'_> {
    pub(super) fn send(&self, to: &Recipient, notice: &Notice, id: &str) -> Result<(), Failure> {
        let sent = match to {
            Recipient::Email(address) => self.mail(to, address, notice, id),
            Recipient::Url(url) => self
                .secrets
                .reveal(url)
                .map_err(Failure::lasting)
                .and_then(|url| self.post(to, &url, notice, id)),
        };
        sent.map_err(|failure| Failure { message: self.secrets.redactor().text(failure.message), ..failure })
    }

    fn mail(&self, to: &Recipient, address: &str, notice: &Notice, id: &str) -> Result<(), Failure> {
        let mailbox = mail::mailbox(address)?;
        let relay =
            self.mail.ok_or_else(|| Failure { message: NO_RELAY.to_owned(), retry: Retry::Elsewhere })?;
        // The relay reaches any domain. One that is beyond the ceilings learns that something happened, and no more.
        let domain = format!("{}:25", mailbox.email.domain());
        let in_full = self.policy(to, &domain).is_ok_and(|policy| policy.connect(&domain).is_allowed());
        relay.send(mailbox, notice, id, in_full)
    }

    fn post(&self, to: &Recipient, url: &str, notice: &Notice, id: &str) -> Result<(), Failure> {
        let url =
            Url::parse(url.trim()).map_err(|error| Failure::lasting(format!("it is not a URL: {error}")))?;
        let place = url.host_str().zip(url.port_or_known_default());
        let (host, port) = place
            .filter(|_| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| Failure::lasting("it is not an http or https URL"))?;
        let endpoint = format!("{host}:{port}");
        let policy = self.policy(to, &endpoint)?;
        let ruling = Some(policy.connect(&endpoint))
            .filter(|verdict| !verdict.is_allowed())
            .map(|verdict| verdict.to_ruling());
        if let Some(ruling) = ruling {
            return Err(Failure::lasting(format!("refused: {}", ruling.reason)));
        }
        webhook::post((self.equip)(Sandbox::new(policy)).map_err(Failure::lasting)?, &url, notice, id)
    }

    /// Grants `endpoint` alone, under the ceilings over `to`.
    fn policy(&self, to: &Recipient, endpoint: &str) -> Result<Policy, Failure> {
        let names_it = |defaults: &bailiwick_manifest::Defaults| {
            defaults.notify.iter().flat_map(Recipient::all_of).any(|named| named == *to)
        };
        let from_its_own = self.inheritance.defaults().skip_while(|defaults| !names_it(defaults));
        let unbinding: Vec<_> =
            from_its_own.map(|defaults| defaults.frontmatter.origin_of("network")).collect();
        let only = |network| Document { network, ..Document::default() };
        let grant = only(Some(Block { allow: Some([endpoint].into_iter().collect()), ..Block::default() }));
        let mut layers =
            self.inheritance.ceilings(&[endpoint.to_owned()]).into_iter().map(|ceiling| ceiling.layer);
        let narrow = |policy: Policy, Layer { name, document }| match unbinding
            .iter()
            .any(|origin| origin.file() == name)
        {
            true => Ok(policy),
            false => policy.narrow(Layer::new(name, only(document.network))),
        };
        let base = Policy::new(Layer::new("notify", grant), &Anchors::new("/"));
        base.and_then(|base| layers.try_fold(base, narrow)).map_err(Failure::lasting)
    }
}
