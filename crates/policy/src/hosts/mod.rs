//! Host rules.

mod address;
pub(crate) mod rule;

use std::net::IpAddr;

use foldhash::HashMap;
use ipnet::IpNet;

pub(crate) use self::address::{Endpoint, Host, spell};
use self::rule::Target;
use crate::lists::{Breadth, Catalogue, Hits, List, Mark, Outcome, Terms};
use crate::{Block, Decision, Grant};

#[derive(Debug, Clone, Copy)]
struct Entry {
    mark: Mark,
    port: Option<u16>,
}

impl Entry {
    fn record(&self, port: u16, hits: &mut Hits) {
        if self.port.is_none_or(|own| own == port) {
            hits.add(self.mark);
        }
    }
}

#[derive(Debug, Default)]
struct Index {
    any: Vec<Entry>,
    names: HashMap<String, Vec<Entry>>,
    below: HashMap<String, Vec<Entry>>,
    ranges: HashMap<IpNet, Vec<Entry>>,
    /// The prefix lengths in `ranges`.
    lengths: Vec<u8>,
}

impl Index {
    fn insert(&mut self, target: Target, entry: Entry) {
        match target {
            Target::Any => self.any.push(entry),
            Target::Below(name) => self.below.entry(name).or_default().push(entry),
            Target::Name(name) => {
                if !entry.mark.permits() {
                    self.below.entry(name.clone()).or_default().push(entry);
                }
                self.names.entry(name).or_default().push(entry);
            }
            Target::Range(range) => {
                if !self.lengths.contains(&range.prefix_len()) {
                    self.lengths.push(range.prefix_len());
                }
                self.ranges.entry(range).or_default().push(entry);
            }
        }
    }

    fn ranges_around(&self, address: IpAddr) -> impl Iterator<Item = &Entry> {
        let around = move |address| {
            let ranges = self.lengths.iter().filter_map(move |&length| IpNet::new(address, length).ok());
            ranges.filter_map(|range| self.ranges.get(&range.trunc())).flatten()
        };
        let tunnelled = address::tunnelled(address).into_iter().flat_map(around);
        around(address).chain(tunnelled.filter(|entry| !entry.mark.permits()))
    }

    /// The rules that match `host` on some port.
    fn entries<'a>(&'a self, host: &'a Host) -> impl Iterator<Item = &'a Entry> {
        let (name, address) = match host {
            Host::Name(name) => (name.as_str(), None),
            Host::Address(address) => ("", Some(*address)),
        };
        let parents = name.match_indices('.').filter_map(|(dot, _)| self.below.get(name.get(dot + 1..)?));
        // `*` grants only public hosts, but restricts them all.
        let any = self.any.iter().filter(|entry| !entry.mark.permits() || host.is_public());
        let ranges = address.into_iter().flat_map(|address| self.ranges_around(address));
        self.names.get(name).into_iter().chain(parents).flatten().chain(any).chain(ranges)
    }
}

#[derive(Debug)]
pub(crate) struct HostRules {
    pub(crate) terms: Terms,
    index: Index,
}

impl HostRules {
    pub(crate) fn new(catalogue: &mut Catalogue, block: Option<&Block>, unmentioned: Breadth) -> Self {
        let has_allow_list = matches!(block, Some(Block { allow: Some(Grant::Only(_)), .. }));
        let (mut index, mut only_these) = (Index::default(), false);
        let mut terms = catalogue.block("network", block, unmentioned, &mut |text, mark| {
            match rule::read(text)? {
                (Target::Any, None) if has_allow_list && mark.slot() == List::Deny.rules() => {
                    only_these = true
                }
                (target, port) => index.insert(target, Entry { mark, port }),
            }
            Ok(())
        });
        if only_these {
            terms.otherwise = Decision::Deny;
        }
        Self { terms, index }
    }

    pub(crate) fn hits(&self, endpoint: &Endpoint) -> Hits {
        let mut hits = Hits::NONE;
        self.index.entries(&endpoint.host).for_each(|entry| entry.record(endpoint.port, &mut hits));
        hits
    }

    pub(crate) fn judge(&self, endpoint: &Endpoint) -> Outcome {
        self.terms.judge(&self.hits(endpoint))
    }

    /// The ports that a rule for `host` names.
    pub(crate) fn ports<'a>(&'a self, host: &'a Host) -> impl Iterator<Item = u16> {
        self.index.entries(host).filter_map(|entry| entry.port)
    }

    /// What the rules on ranges say of an address that a name led to.
    pub(crate) fn range_restriction(&self, address: IpAddr, port: u16) -> Option<Outcome> {
        let mut hits = Hits::NONE;
        self.index.ranges_around(address).for_each(|entry| entry.record(port, &mut hits));
        let excepted = hits
            .first(List::Grant.exceptions())
            .map(|rule| Outcome { decision: self.terms.otherwise, rule: Some(rule) });
        excepted
            .into_iter()
            .chain(hits.restriction(List::Deny, List::Escalate))
            .max_by_key(|outcome| outcome.decision)
    }

    /// Whether `name` is granted only by a wildcard, and leads to a local address that is not granted itself.
    pub(crate) fn wildcard_leads_inside(&self, name: &str, address: IpAddr, port: u16) -> bool {
        if self.terms.grants_everything() || address::is_public(address) {
            return false;
        }
        let mut named = Hits::NONE;
        let entries =
            self.index.names.get(name).into_iter().flatten().chain(self.index.ranges_around(address));
        entries.for_each(|entry| entry.record(port, &mut named));
        let by_name = self.hits(&Endpoint { host: Host::Name(name.to_owned()), port });
        let by_wildcard = |list: List| by_name.holds(list).is_some();
        let is_named = [List::Grant, List::Escalate].iter().any(|list| named.first(list.rules()).is_some());
        !is_named && (by_wildcard(List::Grant) || by_wildcard(List::Escalate))
    }
}
