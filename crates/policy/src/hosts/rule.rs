//! Reading a host rule.

use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net};

use super::address::{Host, split_port};
use crate::finding::Unreadable;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Target {
    /// `*`
    Any,
    Name(String),
    /// `*.name`
    Below(String),
    Range(IpNet),
}

pub(crate) fn read(text: &str) -> Result<(Target, Option<u16>), Unreadable> {
    parse(text).ok_or_else(|| match host_form(text) {
        Some(form) => Unreadable::new("it is a URL, and a rule is a host", format!("write `{form}`")),
        None => Unreadable::new(
            "it is not a host",
            "write a name, `*.name`, an address, a CIDR range or `*`, with an optional `:port`",
        ),
    })
}

fn parse(text: &str) -> Option<(Target, Option<u16>)> {
    let (host, port) = match text.rsplit_once('/') {
        // The colons of an IPv6 range come before its length.
        Some((_, length)) if !length.contains(':') => (text, None),
        Some(_) => {
            text.rsplit_once(':').and_then(|(host, port)| Some((host, split_port(&format!(":{port}"))?.1)))?
        }
        None => split_port(text.strip_suffix(":*").unwrap_or(text))?,
    };
    let target = if host == "*" {
        Target::Any
    } else if let Some(name) = host.strip_prefix("*.") {
        let Host::Name(name) = Host::parse(name)? else { return None };
        Target::Below(name)
    } else if host.contains('/') {
        Target::Range(canonical(host.replace(['[', ']'], "").parse().ok()?))
    } else {
        match Host::parse(host)? {
            Host::Name(name) => Target::Name(name),
            Host::Address(address) => Target::Range(address.into()),
        }
    };
    Some((target, port))
}

/// A range of IPv4-mapped addresses as the IPv4 range, which is how requests are spelt.
fn canonical(range: IpNet) -> IpNet {
    match (range, range.addr().to_canonical(), range.prefix_len().checked_sub(96)) {
        (IpNet::V6(_), IpAddr::V4(address), Some(length)) => {
            Ipv4Net::new(address, length).map_or(range, IpNet::V4)
        }
        _ => range,
    }
    .trunc()
}

/// The rule that the author of a URL meant.
fn host_form(url: &str) -> Option<&str> {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let authority = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
    let is_range = !url.contains("://") && matches!(parse(authority)?, (Target::Range(_), None));
    parse(authority).filter(|_| !is_range).map(|_| authority)
}
