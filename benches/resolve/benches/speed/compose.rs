//! Five parsed layers to one typed value that knows where each part came from, beside figment.

use std::collections::BTreeMap;

use bailiwick_manifest::{EnvPart, Inputs, Mode, Slot, Spec};
use bailiwick_resolve::{Memory, Snapshot, Tiers};
use bench_harness::Race;
use bench_resolve::{Outcome, TIERS};
use figment::value::{Dict, Map};
use figment::{Figment, Metadata, Profile, Provider};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Settings {
    mounts: BTreeMap<Slot, Mount>,
    agent: Agent,
    env: BTreeMap<String, String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Mount {
    mode: Mode,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Agent {
    slug: String,
    role: Option<String>,
    stage: Option<String>,
}

/// Each layer sets twelve variables, half of which the next replaces, three mounts and the agent.
fn layer(level: usize) -> Settings {
    let mode = if level.is_multiple_of(2) { Mode::ReadOnly } else { Mode::ReadWrite };
    Settings {
        mounts: Slot::ALL
            .into_iter()
            .cycle()
            .skip(level)
            .take(3)
            .map(|slot| (slot, Mount { mode }))
            .collect(),
        agent: Agent {
            slug: format!("agent-{level}"),
            role: Some("engineer".into()),
            stage: Some("review".into()),
        },
        env: (level * 6..level * 6 + 12)
            .map(|key| (format!("SETTING_{key}"), format!("value {key} of layer {level}")))
            .collect(),
    }
}

/// The same layers as one manifest in each tier, each extending the one that it shadows.
fn ladder() -> Outcome<Snapshot> {
    let tiers = TIERS.into_iter().rev().enumerate().fold(Tiers::new(), |tiers, (level, tier)| {
        let Settings { mounts, agent, env } = layer(level);
        let env: Value = env.iter().map(|(name, value)| json!({ "name": name, "value": value })).collect();
        let file = json!({
            "apiVersion": "bailiwick/v1",
            "kind": "WorkspaceManifest",
            "extends": (level > 0).then_some("job"),
            "metadata": { "slug": "job", "version": "1.0.0" },
            "spec": { "mounts": mounts, "agent": agent, "env": env },
        });
        tiers.with_source(tier, Memory::new(tier.as_str()).with("manifests/job.yaml", file.to_string()))
    });
    Ok(Snapshot::open(&tiers)?)
}

/// A layer that is parsed already.
struct Parsed(&'static str, Map<Profile, Dict>);

impl Provider for Parsed {
    fn metadata(&self) -> Metadata {
        Metadata::named(self.0)
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        Ok(self.1.clone())
    }
}

fn settings_of(spec: &Spec) -> Option<Settings> {
    let text = |parts: &[EnvPart]| match parts {
        [EnvPart::Text(text)] => text.clone(),
        _ => String::new(),
    };
    let agent = spec.agent.clone()?.value;
    Some(Settings {
        mounts: spec.mounts.iter().map(|(slot, mount)| (*slot, Mount { mode: mount.mode })).collect(),
        agent: Agent { slug: agent.slug, role: agent.role, stage: agent.stage },
        env: spec.env.iter().map(|variable| (variable.name.clone(), text(&variable.value.value))).collect(),
    })
}

pub(crate) fn run() -> Outcome {
    let (snapshot, inputs) = (ladder()?, Inputs::new());
    let mut parsed = Vec::new();
    for (level, tier) in TIERS.into_iter().rev().enumerate() {
        parsed.push(Parsed(tier.as_str(), figment::providers::Serialized::defaults(layer(level)).data()?));
    }
    let ours = || -> Outcome<Spec> { Ok(snapshot.compose("job")?.merged().bind(&inputs)?) };
    let merged = || parsed.iter().fold(Figment::new(), Figment::merge);
    let theirs = || -> Outcome<Settings> { Ok(merged().extract()?) };

    assert_eq!(settings_of(&ours()?), Some(theirs()?));
    for variable in ours()?.env {
        let source = merged()
            .find_metadata(&format!("env.{}", variable.name))
            .map(|metadata| metadata.name.to_string());
        assert_eq!(variable.origin.file().split('/').next(), source.as_deref());
    }
    Race::new("compose five layers").entry("bailiwick", ours).entry("figment", theirs).run();
    Ok(())
}
