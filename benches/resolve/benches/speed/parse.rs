//! Reading and checking a manifest, beside serde_yaml filling plain structs and checking nothing.
#![expect(dead_code, reason = "the peer fills every field, and few are compared")]

use std::collections::BTreeMap;

use bailiwick_manifest::{Manifest, Merged};
use bench_harness::Race;
use bench_resolve::Outcome;
use serde::Deserialize;
use serde_json::Value;

const TEXT: &str = include_str!("../../../../crates/manifest/tests/formats/full.yaml");

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    api_version: String,
    kind: String,
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    slug: String,
    version: String,
    title: String,
    description: String,
    surface_compat: Vec<String>,
    display: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    inputs: BTreeMap<String, bailiwick_manifest::Input>,
    mounts: BTreeMap<String, Value>,
    agent: bailiwick_manifest::AgentSpec,
    seed_files: Vec<bailiwick_manifest::SeedFile>,
    env: Vec<Variable>,
    skills: Vec<Skill>,
    credentials: Vec<bailiwick_manifest::Credential>,
    permissions: BTreeMap<String, BTreeMap<String, Vec<String>>>,
    persistence: BTreeMap<String, Vec<String>>,
    tool_selection: Vec<bailiwick_manifest::ToolSelection>,
    output_surface: Value,
    policy: BTreeMap<String, BTreeMap<String, Vec<String>>>,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    value: String,
}

#[derive(Deserialize)]
struct Skill {
    slug: String,
    version: Option<String>,
}

pub(crate) fn run() -> Outcome {
    let ours = Merged::new(Manifest::read("full.yaml", TEXT).into_result()?.into(), Vec::new())?;
    let theirs: File = serde_yaml::from_str(TEXT)?;
    assert_eq!(ours.manifest().metadata().slug, theirs.metadata.slug);
    assert_eq!(
        ours.inputs().collect::<BTreeMap<_, _>>(),
        theirs.spec.inputs.iter().map(|(name, input)| (name.as_str(), input)).collect()
    );
    Race::new(format!("parse and check {} bytes", TEXT.len()))
        .entry("bailiwick", || Manifest::read("full.yaml", TEXT))
        .entry("serde_yaml", || serde_yaml::from_str::<File>(TEXT))
        .run();
    Ok(())
}
