//! A stable fingerprint of what a policy decides.

use std::fmt;

use sha2::{Digest as _, Sha256};

use crate::Policy;
use crate::layer::Compiled;

/// Identifies a policy's rules and anchors. It ignores layer names and the order of lists and narrowings, and
/// is the same on every machine and run. `Display` gives 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest([u8; 32]);

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(formatter, "{byte:02x}"))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Digest({self})")
    }
}

impl Policy {
    /// A fingerprint for caches and pools: policies with equal digests decide alike.
    pub fn digest(&self) -> Digest {
        let narrowings = self.narrowings.iter().map(|layer| format!("narrowing {}", hash_layer(layer)));
        hash_set(narrowings.chain([format!("base {}", hash_layer(&self.base))]).collect())
    }
}

fn hash_layer(layer: &Compiled) -> Digest {
    let limits = layer.source.document.limits.unwrap_or_default();
    let mut facts = vec![
        format!("root {}", layer.anchors.root),
        format!("home {}", layer.anchors.home.clone().unwrap_or_default()),
        format!("memory {}", limits.memory.map_or(-1, i128::from)),
        format!("processes {}", limits.processes.map_or(-1, i64::from)),
        format!("wall {}", limits.wall.map_or(u128::MAX, |wall| wall.as_nanos())),
    ];
    let blocks = [
        ("fs.read", &layer.paths.read),
        ("fs.write", &layer.paths.write),
        ("network", &layer.hosts.terms),
        ("proc", &layer.commands.terms),
        ("tools", &layer.tools.terms),
        ("env", &layer.env.terms),
    ];
    facts.extend(blocks.map(|(name, terms)| format!("{name} {} {}", terms.grant.name(), terms.otherwise)));
    facts.extend(
        layer
            .rules
            .iter()
            .map(|rule| format!("rule {} {} {}", rule.key().block, rule.key().list, rule.text())),
    );
    facts.extend(layer.paths.links.iter().map(|(link, target)| format!("link {link}\0{target}")));
    hash_set(facts)
}

fn hash_set(mut facts: Vec<String>) -> Digest {
    facts.sort_unstable();
    facts.dedup();
    let mut hasher = Sha256::new();
    for fact in facts {
        hasher.update((fact.len() as u64).to_le_bytes());
        hasher.update(fact);
    }
    Digest(hasher.finalize().into())
}
