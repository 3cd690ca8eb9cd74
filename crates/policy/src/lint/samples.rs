//! Whether one rule covers another is asked of the engine itself, with a *sample*: a request that spells the
//! rule, with text that only a wildcard can match in place of each wildcard.

use camino::Utf8PathBuf;

use crate::commands::rule::{self as command_rule, STAR};
use crate::commands::{Argument, Command};
use crate::hosts::rule::{self as host_rule, Target};
use crate::hosts::{Endpoint, Host};
use crate::layer::Compiled;
use crate::lists::{Hits, Mark};
use crate::names::{self, NameRules};
use crate::paths::pattern::{self, Segment};
use crate::policy::bytes;
use crate::{Anchors, Rule};

/// What in `layer` matches each of the rule's samples.
pub(super) fn samples(rule: &Rule, layer: &Compiled) -> Vec<Hits> {
    let (text, mark) = rule.parts();
    let by_name = |rules: &NameRules| {
        names::parse(text, true).iter().flatten().map(|name| rules.hits(&name.sample())).collect()
    };
    match rule.key().block {
        "fs" => {
            let paths = path_samples(text, mark, &layer.anchors);
            paths.iter().map(|path| layer.paths.hits(b"/", bytes(path))).collect()
        }
        "network" => host_samples(text).iter().map(|endpoint| layer.hosts.hits(endpoint)).collect(),
        "proc" => command_sample(text, layer).into_iter().collect(),
        "tools" => by_name(&layer.tools),
        _ => by_name(&layer.env),
    }
}

fn path_samples(text: &str, mark: Mark, anchors: &Anchors) -> Vec<Utf8PathBuf> {
    let mut samples = Vec::new();
    let _ = pattern::read(text, mark, anchors, &mut |pattern| {
        let (mut start, mut rest) = pattern.literal_prefix(&anchors.root);
        if pattern.start == pattern::Start::AnyDepth {
            (start, rest) = (anchors.root.join("\0"), &pattern.segments);
        }
        samples.extend(["", "\0/\0/\0"].map(|deep| {
            rest.iter().fold(start.clone(), |path, segment| match segment {
                Segment::Name(name) => path.join(&**name),
                Segment::Wild(test) => path.join(test.outline().sample()),
                Segment::Deep => path.join(deep),
            })
        }));
    });
    samples
}

fn host_samples(text: &str) -> Vec<Endpoint> {
    let Ok((target, port)) = host_rule::read(text) else { return Vec::new() };
    let hosts = match target {
        Target::Any => vec![Host::Name("\0".to_owned())],
        Target::Name(name) => vec![Host::Name(name)],
        Target::Below(name) => vec![Host::Name(format!("\0.{name}"))],
        Target::Range(range) => vec![Host::Address(range.network()), Host::Address(range.broadcast())],
    };
    hosts.into_iter().map(|host| Endpoint { host, port: port.unwrap_or(0) }).collect()
}

pub(super) fn command_sample(text: &str, layer: &Compiled) -> Option<Hits> {
    let mut words = command_rule::words(text, layer.anchors.home.as_deref()).ok()?;
    let is_open = words.len() > 1 && words.pop_if(|last| *last == STAR.to_string()).is_some();
    let arguments: Vec<_> =
        words.iter().map(Argument::literal).chain(is_open.then(Argument::anything)).collect();
    Some(layer.commands.hits(&Command::new(&arguments)?).0)
}
