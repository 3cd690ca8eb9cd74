//! One spelling for each host.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The longest text that could spell a name of 253 bytes.
const MAX_SPELLING: usize = 1024;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Host {
    /// Lower case ASCII, with no trailing dot.
    Name(String),
    Address(IpAddr),
}

impl Host {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if text.len() > MAX_SPELLING {
            return None;
        }
        let unbracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if let Ok(address) = unbracketed.unwrap_or(text).parse::<Ipv6Addr>() {
            return Some(Self::Address(address.to_canonical()));
        }
        let ascii = idna::domain_to_ascii_cow(text.as_bytes(), idna::AsciiDenyList::URL).ok()?;
        let name = ascii.strip_suffix('.').unwrap_or(&ascii);
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        if name.len() > 253 || !name.split('.').all(is_label) {
            return None;
        }
        // As in browsers and `inet_aton`, what ends in a number is an address or nothing.
        let last = name.rsplit('.').next()?;
        if last.bytes().all(|byte| byte.is_ascii_digit()) || number(last).is_some() {
            return legacy_ipv4(name).map(|address| Self::Address(address.into()));
        }
        Some(Self::Name(name.to_owned()))
    }

    /// Whether a grant of `*` covers it.
    pub(crate) fn is_public(&self) -> bool {
        match self {
            Self::Name(name) => {
                !matches!(
                    name.as_str(),
                    "localhost" | "localhost.localdomain" | "ip6-localhost" | "ip6-loopback"
                ) && !name.ends_with(".localhost")
            }
            Self::Address(address) => is_public(*address),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub(crate) host: Host,
    pub(crate) port: u16,
}

impl Endpoint {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (host, port) = split_port(text)?;
        Some(Self { host: Host::parse(host)?, port: port? })
    }
}

/// `HOST:PORT`, with an IPv6 address in brackets.
pub(crate) fn spell(host: &str, port: impl std::fmt::Display) -> String {
    if host.contains(':') && !host.starts_with('[') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    }
}

/// Nothing if the port is malformed. A bare IPv6 address has none.
pub(super) fn split_port(text: &str) -> Option<(&str, Option<u16>)> {
    match text.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
            let port = port.parse().ok().filter(|&number| number != 0 && !port.starts_with('+'))?;
            Some((host, Some(port)))
        }
        _ => Some((text, None)),
    }
}

fn number(part: &str) -> Option<u32> {
    match (part.strip_prefix("0x"), part.strip_prefix('0')) {
        (Some(""), _) | (_, Some("")) => Some(0),
        (Some(hex), _) => u32::from_str_radix(hex, 16).ok(),
        (_, Some(octal)) => u32::from_str_radix(octal, 8).ok(),
        _ => part.parse().ok(),
    }
}

/// `127.0.0.1`, `127.1`, `0x7f.1`, `017700000001` and `2130706433` are one address.
fn legacy_ipv4(text: &str) -> Option<Ipv4Addr> {
    let parts: Vec<u32> = text.split('.').map(number).collect::<Option<_>>()?;
    let (&last, leading) = parts.split_last().filter(|(_, leading)| leading.len() < 4)?;
    let fits = leading.iter().all(|&part| part < 256) && u64::from(last) < 1 << (32 - 8 * leading.len());
    fits.then(|| {
        leading.iter().zip([24, 16, 8]).fold(last, |bits, (part, shift)| bits | part << shift).into()
    })
}

/// The IPv4 address that a NAT64, 6to4 or IPv4-compatible address leads to.
pub(super) fn tunnelled(address: IpAddr) -> Option<IpAddr> {
    let IpAddr::V6(address) = address else { return None };
    match address.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..]
        | [0, 0, 0, 0, 0, 0, high @ 1..=0xffff, low] => {
            Some(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
        }
        _ => None,
    }
}

pub(super) fn is_public(address: IpAddr) -> bool {
    match tunnelled(address).unwrap_or(address) {
        IpAddr::V4(address) => {
            // "This network", carrier-grade NAT, and multicast with all above it.
            let is_special = matches!(address.octets(), [0, ..] | [100, 64..=127, ..] | [224..=255, ..]);
            !(is_special || address.is_loopback() || address.is_private() || address.is_link_local())
        }
        // Global unicast. Loopback, unique-local, link-local and multicast addresses all lie outside it.
        IpAddr::V6(address) => matches!(address.segments(), [0x2000..=0x3fff, ..]),
    }
}
