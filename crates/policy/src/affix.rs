//! Finds, among many wildcards, the few whose literal start and end fit a name.
//!
//! Prefixes form a trie, and each prefix has a trie of reversed suffixes. The cost of a search depends on the
//! name, and hardly on the number of wildcards.

use smallvec::SmallVec;

/// One set of wildcards within an [`AffixIndex`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct SetId(u32);

#[derive(Debug)]
struct Node<T> {
    edges: SmallVec<[(u8, u32); 2]>,
    /// In a prefix trie: where the suffixes that go with this prefix start.
    suffixes: Option<u32>,
    /// In a suffix trie: the wildcards with exactly these affixes.
    entries: Vec<T>,
}

#[derive(Debug)]
pub(crate) struct AffixIndex<T> {
    nodes: Vec<Node<T>>,
}

impl<T> AffixIndex<T> {
    pub(crate) fn new() -> Self {
        Self { nodes: Vec::new() }
    }

    pub(crate) fn new_set(&mut self) -> SetId {
        self.nodes.push(Node { edges: SmallVec::new(), suffixes: None, entries: Vec::new() });
        SetId(u32::try_from(self.nodes.len() - 1).unwrap_or(u32::MAX))
    }

    /// The entries with these affixes, to search or add to.
    pub(crate) fn entries(
        &mut self,
        set: SetId,
        prefix: impl Iterator<Item = u8>,
        reversed_suffix: impl Iterator<Item = u8>,
    ) -> Option<&mut Vec<T>> {
        let prefix = self.grow(set.0, prefix)? as usize;
        let suffixes = match self.nodes.get(prefix)?.suffixes {
            Some(suffixes) => suffixes,
            None => {
                let SetId(suffixes) = self.new_set();
                *self.nodes.get_mut(prefix)?.suffixes.insert(suffixes)
            }
        };
        let suffix = self.grow(suffixes, reversed_suffix)?;
        Some(&mut self.nodes.get_mut(suffix as usize)?.entries)
    }

    fn grow(&mut self, mut at: u32, bytes: impl Iterator<Item = u8>) -> Option<u32> {
        for byte in bytes {
            at = match edge(self.nodes.get(at as usize)?, byte) {
                Some(next) => next,
                None => {
                    let SetId(next) = self.new_set();
                    self.nodes.get_mut(at as usize)?.edges.push((byte, next));
                    next
                }
            };
        }
        Some(at)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &T> {
        self.nodes.iter().flat_map(|node| &node.entries)
    }

    /// Visits each entry whose affixes fit `name` without overlapping.
    #[inline]
    pub(crate) fn visit(&self, set: SetId, name: &[u8], mut visit: impl FnMut(&T)) {
        let (mut at, mut rest) = (Some(set.0), name);
        while let Some(prefix) = at.and_then(|at| self.nodes.get(at as usize)) {
            let (mut suffix_at, mut backwards) = (prefix.suffixes, rest.iter().rev());
            while let Some(suffix) = suffix_at.and_then(|at| self.nodes.get(at as usize)) {
                suffix.entries.iter().for_each(&mut visit);
                suffix_at = backwards.next().and_then(|&byte| edge(suffix, byte));
            }
            let Some((&byte, after)) = rest.split_first() else { return };
            (at, rest) = (edge(prefix, byte), after);
        }
    }
}

#[inline]
fn edge<T>(node: &Node<T>, byte: u8) -> Option<u32> {
    node.edges.iter().find(|edge| edge.0 == byte).map(|edge| edge.1)
}
