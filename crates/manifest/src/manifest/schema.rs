//! The shape of a manifest file, for its JSON Schema. The reader takes a file apart entry by entry, so these
//! types only say how the typed parts fit together.
#![expect(dead_code, reason = "the types are never built, only described")]

use std::collections::BTreeMap;

use bailiwick_policy::Document;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::fields::{
    AgentSpec, Credential, EnvEntry, Metadata, Mode, OutputSurface, SeedFile, SkillEntry, ToolSelection,
};
use super::inputs::Input;
use super::mounts::RepoEntry;
use super::permissions::Permissions;
use super::{API_VERSIONS, KIND};

/// What an agent sees, and what it may do.
#[derive(JsonSchema)]
#[schemars(title = "Bailiwick manifest", rename_all = "camelCase", deny_unknown_fields)]
struct File {
    /// Where an editor finds this schema.
    #[schemars(rename = "$schema")]
    schema: Option<String>,
    /// The version of this format.
    #[schemars(extend("enum" = API_VERSIONS))]
    api_version: String,
    /// Always `WorkspaceManifest`.
    #[schemars(extend("const" = KIND))]
    kind: String,
    /// The base to build on: `slug@version`.
    extends: Option<String>,
    metadata: Metadata,
    /// What the image holds, and the rules in it.
    spec: Option<Spec>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase", deny_unknown_fields)]
struct Spec {
    /// What the caller may pass, by name.
    inputs: Option<BTreeMap<String, Input>>,
    /// The image's top folders, and what fills them.
    mounts: Option<Mounts>,
    /// Who works in the image.
    agent: Option<AgentSpec>,
    /// Files that are there before the agent starts.
    seed_files: Option<Vec<SeedFile>>,
    /// Environment variables.
    env: Option<Vec<EnvEntry>>,
    /// Skills to put under `.agents/skills/`.
    skills: Option<Vec<SkillEntry>>,
    /// Secrets that the host supplies when a process starts.
    credentials: Option<Vec<Credential>>,
    /// Abilities to take away, on top of the policy.
    permissions: Option<Permissions>,
    /// More folders that the agent may write.
    persistence: Option<Persistence>,
    /// Tools that the host should offer.
    tool_selection: Option<Vec<ToolSelection>>,
    /// How the host should show the agent's output.
    output_surface: Option<OutputSurface>,
    /// What the agent may do. Without `fs.read` and `fs.write`, the mounts' modes are the grant.
    policy: Option<Document>,
}

/// The slots of the image. `true` mounts one, and `false` drops a base's.
#[derive(JsonSchema)]
#[schemars(rename_all = "kebab-case", deny_unknown_fields)]
struct Mounts {
    /// The bound inputs, as `inputs.json`.
    inputs: Option<Either<bool, Plain>>,
    /// Files that the caller attaches.
    uploads: Option<Either<bool, Plain>>,
    /// Knowledge spaces and other projects, to read.
    references: Option<Either<bool, References>>,
    /// Repositories to work in.
    repos: Option<Either<bool, Repos>>,
    /// The contract for the agent's output.
    deliverable_specs: Option<Either<bool, Plain>>,
    /// The agent's output.
    deliverables: Option<Either<bool, Plain>>,
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
enum Either<A, B> {
    First(A),
    Second(B),
}

type OneOrMany<T> = Either<T, Vec<T>>;
type Repositories = OneOrMany<Either<String, RepoEntry>>;

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Plain {
    mode: Option<Mode>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase", deny_unknown_fields)]
struct References {
    mode: Option<Mode>,
    /// Folders under `knowledge/` on the ladder.
    kb_spaces: Option<OneOrMany<String>>,
    kb: Option<Either<bool, Spaces>>,
    /// Repositories to read.
    external_projects: Option<Either<Repositories, Either<bool, Projects>>>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Spaces {
    spaces: Option<OneOrMany<String>>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Projects {
    repos: Option<Repositories>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Repos {
    mode: Option<Mode>,
    /// Repositories to work in.
    work: Option<Repositories>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Persistence {
    /// Paths under the image that are writable and outlive a re-apply.
    paths: Option<Vec<String>>,
}

pub(crate) fn schema() -> Schema {
    let mut schema = schemars::schema_for!(File);
    let definitions = schema.get_mut("$defs").and_then(Value::as_object_mut).into_iter().flatten();
    for (name, definition) in
        definitions.filter(|(name, _)| !matches!(name.as_str(), "Spec" | "Input" | "Metadata"))
    {
        let Some(properties) = definition.get_mut("properties").and_then(Value::as_object_mut) else {
            continue;
        };
        if let Some(stage) = properties.get("stage").filter(|_| name == "AgentSpec").cloned() {
            properties.insert("phase".to_owned(), stage);
        }
        properties.values_mut().for_each(admit_expression);
    }
    schema
}

/// An expression may stand for a value of any type.
fn admit_expression(property: &mut Value) {
    let description = property.get("description").cloned();
    *property = json!({ "anyOf": [property.take(), { "type": "string", "pattern": r"\$\{input\." }] });
    if let (Some(description), Some(wrapper)) = (description, property.as_object_mut()) {
        wrapper.insert("description".to_owned(), description);
    }
}
