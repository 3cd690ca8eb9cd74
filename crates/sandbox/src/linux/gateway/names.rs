//! The sandbox's resolver. It asks no one: a name that could be allowed gets a made-up address, and any other
//! does not exist, so a lookup carries nothing out.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};

use bailiwick_policy::{Refusal, RefusalCause, Request};

use super::OWN_ADDRESS;
use crate::Sandbox;

/// What fits in 198.18.0.0/15.
const MOST_NAMES: usize = 131_000;

const HEADER: usize = 12;
const TYPE_A: u16 = 1;
const FOUND: u8 = 0;
const FAILED: u8 = 2;
const NO_SUCH_NAME: u8 = 3;

/// A lookup has no port. Its refusal is reported as that of the likeliest connection.
const LIKELY_PORT: u16 = 443;

#[derive(Debug, Default)]
pub(super) struct Names {
    /// In the order of their addresses.
    names: Vec<String>,
    addresses: HashMap<String, Ipv4Addr>,
}

impl Names {
    pub(super) fn name_of(&self, address: IpAddr) -> Option<&str> {
        let IpAddr::V4(address) = address else { return None };
        let index = address.to_bits().checked_sub(OWN_ADDRESS.to_bits() + 1)?;
        self.names.get(index as usize).map(String::as_str)
    }

    fn address_of(&mut self, name: &str) -> Option<Ipv4Addr> {
        if !self.addresses.contains_key(name) && self.names.len() < MOST_NAMES {
            self.names.push(name.to_owned());
            let address = Ipv4Addr::from_bits(OWN_ADDRESS.to_bits() + self.names.len() as u32);
            self.addresses.insert(name.to_owned(), address);
        }
        self.addresses.get(name).copied()
    }

    /// The reply to a DNS query; `None` for a packet that is not one.
    pub(super) fn answer(&mut self, packet: &[u8], sandbox: &Sandbox) -> Option<Vec<u8>> {
        let query = Query::parse(packet)?;
        let wants_address = query.kind == TYPE_A;
        if !sandbox.policy.could_connect(&query.name) {
            if wants_address {
                report(&query.name, sandbox);
            }
            return Some(query.reply(NO_SUCH_NAME, None));
        }
        Some(match wants_address.then(|| self.address_of(&query.name)) {
            None => query.reply(FOUND, None),
            Some(None) => query.reply(FAILED, None),
            Some(address) => query.reply(FOUND, address),
        })
    }
}

/// The grant that is suggested is the bare name, which is right whatever port was meant.
fn report(name: &str, sandbox: &Sandbox) {
    let endpoint = format!("{name}:{LIKELY_PORT}");
    let mut ruling = sandbox.policy.connect(&endpoint).to_ruling();
    if let Some(suggestion) = ruling.suggestion.as_mut().filter(|suggestion| **suggestion == endpoint) {
        ruling.reason = ruling.reason.replace(&format!("`{endpoint}` in"), &format!("`{name}` in"));
        *suggestion = name.to_owned();
    }
    sandbox.referee.report(&Refusal {
        request: Request::Connect(endpoint),
        ruling,
        cause: RefusalCause::Denied,
    });
}

#[derive(Debug)]
struct Query<'a> {
    id: [u8; 2],
    /// The question as it was sent.
    question: &'a [u8],
    name: String,
    kind: u16,
}

impl<'a> Query<'a> {
    fn parse(packet: &'a [u8]) -> Option<Self> {
        // A standard query, with one question.
        let (&[high, low, 0..8, _, 0, 1, ..], body) = packet.split_first_chunk::<HEADER>()? else {
            return None;
        };
        let (mut labels, mut rest) = (Vec::new(), body);
        while let (&length @ 1..64, after) = rest.split_first()? {
            let (label, after) = after.split_at_checked(length.into())?;
            labels.push(label.escape_ascii().to_string().to_lowercase());
            rest = after;
        }
        let (&[0, kind_high, kind_low, _, _], rest) = rest.split_first_chunk()? else { return None };
        let question = body.get(..body.len() - rest.len()).filter(|question| question.len() < 260)?;
        Some(Self {
            id: [high, low],
            question,
            name: labels.join("."),
            kind: u16::from_be_bytes([kind_high, kind_low]),
        })
    }

    fn reply(&self, code: u8, address: Option<Ipv4Addr>) -> Vec<u8> {
        // An authoritative response, with recursion; then the counts of questions and answers.
        let header = [0x85, 0x80 | code, 0, 1, 0, address.is_some().into(), 0, 0, 0, 0];
        let mut reply = [&self.id[..], &header, self.question].concat();
        if let Some(address) = address {
            // The question's name, type A, class IN, good for an hour, four bytes.
            reply.extend([0xc0, HEADER as u8, 0, 1, 0, 1, 0, 0, 0x0e, 0x10, 0, 4]);
            reply.extend(address.octets());
        }
        reply
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUERY: &[u8] = b"\x12\x34\x01\x00\x00\x01\0\0\0\0\0\0\x03API\x04test\0\0\x01\0\x01";

    #[test]
    fn reads_a_query() {
        let query = Query::parse(QUERY).unwrap();
        assert_eq!((query.name.as_str(), query.kind), ("api.test", TYPE_A));
    }

    #[test]
    fn ignores_a_query_that_is_cut_short_or_compressed() {
        for length in 0..QUERY.len() {
            assert!(Query::parse(&QUERY[..length]).is_none(), "{length}");
        }
        assert!(Query::parse(b"\x12\x34\x01\x00\x00\x01\0\0\0\0\0\0\xc0\x0c\0\x01\0\x01").is_none());
    }
}
