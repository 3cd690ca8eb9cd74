//! Trying one name of a path against the patterns that float: those that a wildcard leads to.

use std::ops::Range;

use super::extensions::Extensions;
use super::index::{Index, Node, NodeId};
use super::matched::Matched;
use super::name::Name;
use super::wilds::{Sieve, Wilds};

/// The [`Scope::starts`] that take in every name of a path.
pub(super) const ANYWHERE: (u8, u8) = (0, u8::MAX);

/// A node whose floating edges apply to a path.
#[derive(Debug, Clone, Copy)]
pub(super) struct Scope {
    node: NodeId,
    sieve: Sieve,
    /// What its wildcard edges can lead to.
    by_wildcard: Matched,
    /// What its literal edges can lead to, if they float.
    by_name: Matched,
    /// The first and the last offset at which a name that they apply to can start.
    pub(super) starts: (u8, u8),
}

impl Scope {
    /// There is none for a node with no floating edges.
    pub(super) fn new(index: &Index, id: NodeId, starts: (u8, u8)) -> Option<Self> {
        let node = index.node(id).filter(|node| node.has_floating_edges())?;
        Some(Self {
            node: id,
            sieve: node.sieve,
            by_wildcard: Matched::of_slots(node.ahead_by_wildcard),
            by_name: Matched::of_slots(if node.floats { node.ahead_by_name } else { 0 }),
            starts,
        })
    }

    pub(super) fn may_match(&self) -> Matched {
        self.by_wildcard | self.by_name
    }
}

/// Some of the scopes in a [`Scopes`].
#[derive(Debug, Clone, Default)]
pub(super) struct Group {
    range: Range<u32>,
    sieve: Sieve,
}

/// A name in a path.
#[derive(Clone, Copy)]
pub(super) struct Probe<'a> {
    name: Name<'a>,
    start: u8,
    is_last: bool,
}

impl<'a> Probe<'a> {
    /// There is none for an empty name, `.` or `..`.
    #[inline(always)]
    pub(super) fn new((start, name): (usize, Name<'a>), is_last: bool) -> Option<Self> {
        name.is_plain().then_some(Self { name, start: start as u8, is_last })
    }

    #[inline(always)]
    fn is_within(&self, scope: &Scope) -> bool {
        (scope.starts.0 <= self.start) & (self.start <= scope.starts.1)
    }

    /// What the path matches, given that this name leads to `node`.
    #[inline(always)]
    fn reaching(&self, node: Option<&Node>) -> Matched {
        node.map_or(Matched::UNSURE, |node| if self.is_last { node.matched } else { node.matched_beneath })
    }
}

#[derive(Debug, Default)]
pub(super) struct Scopes(Vec<Scope>);

impl Scopes {
    pub(super) fn add(&mut self, scopes: &[Scope]) -> Option<Group> {
        let start = self.0.len().try_into().ok()?;
        self.0.extend_from_slice(scopes);
        let sieve = scopes.iter().fold(Sieve::default(), |sieve, scope| sieve.or(scope.sieve));
        Some(Group { range: start..self.0.len().try_into().ok()?, sieve })
    }

    /// Divides a group for a path's last name: the extensions that apply at any depth, and a group for all the rest.
    pub(super) fn split_extensions(&self, index: &Index, group: &Group) -> (Extensions, Group) {
        let (mut extensions, mut sieve) = (Extensions::new(), Sieve::default());
        for scope in self.of(group) {
            for edge in index.wilds_of(scope.node).into_iter().flat_map(Wilds::all) {
                let extension =
                    edge.extension().filter(|_| scope.starts == ANYWHERE).zip(index.node(edge.child));
                if extension.and_then(|(word, child)| extensions.insert(word, child.matched)).is_none() {
                    sieve = sieve.or(Sieve::of(edge.test.outline()));
                }
            }
        }
        (extensions, Group { range: group.range.clone(), sieve })
    }

    #[inline(always)]
    fn of(&self, group: &Group) -> &[Scope] {
        self.0.get(group.range.start as usize..group.range.end as usize).unwrap_or_default()
    }

    /// Adds to `known` what the group's wildcard edges match.
    #[inline(always)]
    pub(super) fn try_wildcards(&self, index: &Index, group: &Group, probe: &Probe<'_>, known: &mut Matched) {
        if !group.sieve.is_empty() && group.sieve.meets(Sieve::of_name(&probe.name)) {
            *known = self.match_wildcards(index, group, *probe, *known);
        }
    }

    #[inline(never)]
    fn match_wildcards(&self, index: &Index, group: &Group, probe: Probe<'_>, mut known: Matched) -> Matched {
        let sieve = Sieve::of_name(&probe.name);
        for scope in self.of(group) {
            if probe.is_within(scope) & scope.sieve.meets(sieve) & scope.by_wildcard.adds_to(known) {
                index.wild_children(
                    scope.node,
                    &probe.name,
                    #[inline(always)]
                    |child| known |= probe.reaching(index.node(child)),
                );
            }
        }
        known
    }

    /// Adds to `known` what the groups' literal edges match.
    #[inline(always)]
    pub(super) fn try_names(
        &self,
        index: &Index,
        groups: [&Group; 2],
        probe: &Probe<'_>,
        known: &mut Matched,
    ) {
        if index.by_floating_name(&probe.name).adds_to(*known) {
            *known = self.look_up_name(index, groups, *probe, *known);
        }
    }

    #[inline(never)]
    fn look_up_name(
        &self,
        index: &Index,
        groups: [&Group; 2],
        probe: Probe<'_>,
        mut known: Matched,
    ) -> Matched {
        for scope in groups.into_iter().flat_map(|group| self.of(group)) {
            if probe.is_within(scope) & scope.by_name.adds_to(known)
                && let Some(child) = index.floating_child(scope.node, &probe.name)
            {
                known |= probe.reaching(index.node(child));
            }
        }
        known
    }
}
