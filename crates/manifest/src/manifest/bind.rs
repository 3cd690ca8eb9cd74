//! From a merged manifest and a caller's inputs to typed values.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bailiwick_policy::Document;
use serde_json::{Value, json};

use super::OrderedMap;
use super::entry::{Entry, Part, Section, repeated};
use super::fields::{AgentSpec, Credential, EnvVar, Mode, OutputSurface, SeedFile, Slot, ToolSelection};
use super::inputs::{Input, InputType, Inputs};
use super::merge::{Merged, declared_input};
use super::mounts::Mount;
use super::permissions::Permissions;
use super::substitute::Scope;
use crate::diagnostic::{Diagnostic, Faults, Problem, Report, Severity, suggest};
use crate::origin::{Located, Origin};
use crate::policy::WrittenPolicy;
use crate::reader::Reader;
use crate::reference::Reference;
use crate::yaml::Node;

/// The text that [`Merged::rehearse`] puts where only a caller can supply a value.
pub const STAND_IN: &str = "input-stand-in";

/// A manifest with its bases and inputs applied. No expression is left, and every name and path is checked.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Spec {
    /// The caller's values, and the defaults of the rest.
    pub inputs: Inputs,
    /// The slots that are mounted.
    pub mounts: BTreeMap<Slot, Located<Mount>>,
    /// Who works in the image.
    pub agent: Option<Located<AgentSpec>>,
    /// The seed files. Inline `content` has become a Handlebars template, with input values moved into `vars`.
    pub seed_files: Vec<Located<SeedFile>>,
    /// The environment.
    pub env: Vec<Located<EnvVar>>,
    /// The skills to mount.
    pub skills: Vec<Located<Reference>>,
    /// The secrets that the host supplies.
    pub credentials: Vec<Located<Credential>>,
    /// Writable paths that outlive a re-apply, relative to the image.
    pub persistence: Vec<String>,
    /// For the host.
    pub tool_selection: Vec<ToolSelection>,
    /// For the host.
    pub output_surface: Option<OutputSurface>,
    /// The policy of each manifest that has one, farthest first. [`Spec::policy`] is their sum.
    pub policies: Vec<WrittenPolicy>,
    /// `permissions`, as a narrowing of the policy.
    pub permissions: Option<Located<Document>>,
}

impl Spec {
    /// The policy merged with those of the bases, at the nearest place that adds to it.
    pub fn policy(&self) -> Option<Located<Document>> {
        let documents = self.policies.iter().map(|policy| policy.document.clone());
        let sum = documents.reduce(|base, child| base.extend(&child))?;
        Some(self.policies.last()?.origin().clone().holding(sum))
    }
}

impl Merged {
    /// Checks `given` against the declared inputs, and puts the values in place of the expressions.
    ///
    /// # Errors
    /// With every input that is unknown, missing or ill-typed; or else every value that is wrong once it is bound.
    pub fn bind(&self, given: &Inputs) -> Result<Spec, Faults> {
        let (spec, faults) = self.substitute(self.complete(given)?);
        Report::new(Some(spec), faults).into_result()
    }

    /// Binds without a caller, to find the faults that no caller could avoid.
    ///
    /// An input with no default gets a value of its type, which holds [`STAND_IN`] if it is text.
    pub fn rehearse(&self) -> (Spec, Vec<Diagnostic>) {
        let value = |input: &Input| input.default.clone().unwrap_or_else(|| stand_in(input));
        let (spec, mut faults) =
            self.substitute(self.inputs().map(|(name, input)| (name.to_owned(), value(input))).collect());
        let open = || self.inputs().map(|(_, input)| input).filter(|input| input.default.is_none());
        if open().next().is_some() {
            // Only in text can a stand-in be told from a name that was written.
            let are_marked =
                open().all(|input| !matches!(input.kind, InputType::Number | InputType::Boolean));
            faults.retain(|fault| match fault.code {
                "duplicate-entry" => are_marked && !fault.message.contains(STAND_IN),
                code => matches!(code, "wrong-type" | "unmounted-slot" | "read-only-slot"),
            });
        }
        faults.extend(spec.seed_files.iter().filter_map(|seed| {
            let (_, problem) = crate::template::syntax_fault(seed.content.as_ref()?)?;
            Some(seed.origin.diagnose(Severity::Error, problem))
        }));
        (spec, faults)
    }

    fn complete(&self, given: &Inputs) -> Result<Inputs, Faults> {
        let (mut values, mut faults) = (Inputs::new(), Vec::new());
        for (_, entry) in self.entries() {
            let (Entry { name, origin, .. }, Some(input)) = (entry, declared_input(entry)) else { continue };
            let passed = given.get(name).filter(|value| !value.is_null());
            if let Some(Err(reason)) = passed.map(|value| input.check(value)) {
                faults.push(origin.error(
                    "invalid-input",
                    format!("the input `{name}` {reason}"),
                    "pass a value that fits",
                ));
            } else if let Some(value) = passed.or(input.default.as_ref()) {
                values.insert(name.clone(), value.clone());
            } else if input.required {
                let fix = format!("pass {} as `{name}`", input.kind.describe());
                faults.push(origin.error("missing-input", format!("the input `{name}` is required"), fix));
            }
        }
        for name in given.keys().filter(|name| !values.contains_key(*name)) {
            let declared: Vec<_> = self.inputs().map(|(name, _)| name).collect();
            if !declared.contains(&name.as_str()) {
                let message = format!("`{}` has no input named `{name}`", self.manifest().metadata().slug);
                faults.push(self.manifest().origin().error(
                    "unknown-input",
                    message,
                    suggest(name, &declared),
                ));
            }
        }
        if faults.is_empty() { Ok(values) } else { Err(Faults(faults)) }
    }

    fn substitute(&self, inputs: Inputs) -> (Spec, Vec<Diagnostic>) {
        let declared = self.inputs().collect();
        let scope = Scope { declared: &declared, values: &inputs };
        let mut builder = Builder::default();
        for (layer, entry) in self.entries().filter(|(_, entry)| entry.section != Section::Inputs) {
            if let Some(part) = entry.settled() {
                builder.add(layer, entry.origin.clone(), part.clone());
                continue;
            }
            let mut reader = Reader::new(entry.origin.clone());
            if let Some(mut part) = entry.bind(&mut reader, &scope) {
                if let Part::Mount(slot, Some(mount)) = &mut part {
                    take_conventional_source(&mut reader, *slot, mount, &inputs);
                }
                builder.add(layer, entry.origin.clone(), part);
            }
            builder.faults.append(&mut reader.diagnostics);
        }
        builder.finish(inputs)
    }
}

fn stand_in(input: &Input) -> Value {
    match input.kind {
        InputType::String => STAND_IN.into(),
        InputType::Number => 1.into(),
        InputType::Boolean => true.into(),
        InputType::Strings => json!([STAND_IN]),
        InputType::Array => json!([]),
        InputType::Object => json!({}),
    }
}

/// Xema's manifests leave `repos` and `references` without a source, and expect inputs of fixed names to fill them.
fn take_conventional_source(reader: &mut Reader, slot: Slot, mount: &mut Mount, inputs: &Inputs) {
    let at = reader.start.offset();
    let source =
        |name| inputs.get(name).filter(|_| !mount.has_source).map(|value| Node::from_json(at, value));
    match (slot, source("repoRef"), source("kbSpaceIds")) {
        (Slot::Repos, Some(repos), _) => {
            mount.add_repos(reader, &repos, mount.mode);
            mount.repos.iter_mut().for_each(|repo| repo.value.from_input = true);
        }
        (Slot::References, _, Some(spaces)) => mount.add_spaces(reader, &spaces),
        _ => {}
    }
}

/// Entries, each with the index of its manifest.
type Layered<T> = Vec<(usize, Located<T>)>;

#[derive(Default)]
struct Builder {
    spec: Spec,
    seeds: Layered<SeedFile>,
    env: Layered<EnvVar>,
    skills: Layered<Reference>,
    permissions: Option<Located<Permissions>>,
    persistence: Vec<Located<String>>,
    faults: Vec<Diagnostic>,
}

impl Builder {
    fn add(&mut self, layer: usize, origin: Origin, part: Part) {
        let Self { spec, seeds, env, skills, permissions, persistence, .. } = self;
        match part {
            Part::Input(_) | Part::Mount(_, None) => {}
            Part::Mount(slot, Some(mount)) => drop(spec.mounts.insert(slot, origin.holding(mount))),
            Part::Agent(agent) => spec.agent = Some(origin.holding(agent)),
            Part::Seed(seed) => seeds.push((layer, origin.holding(seed))),
            Part::Env(variable) => env.push((layer, origin.holding(variable))),
            Part::Skill(skill) => skills.push((layer, origin.holding(skill))),
            Part::Credential(credential) => spec.credentials.push(origin.holding(credential)),
            Part::Permissions(child) => {
                let base = permissions.take().map(|base| base.value).unwrap_or_default();
                *permissions = Some(origin.holding(base.extend(child)));
            }
            Part::Persistence(paths) => {
                persistence.extend(paths.into_iter().map(|path| origin.clone().holding(path)))
            }
            Part::ToolSelection(selection) => spec.tool_selection = selection,
            Part::OutputSurface(surface) => spec.output_surface = Some(surface),
            Part::Policy(policy) => spec.policies.push(*policy),
        }
    }

    fn finish(mut self, inputs: Inputs) -> (Spec, Vec<Diagnostic>) {
        let mounts = &self.spec.mounts;
        for (_, seed) in self.seeds.iter().filter(|(_, seed)| !mounts.contains_key(&seed.slot)) {
            let message = format!("`{}` is seeded into `{}`, which is not mounted", seed.path, seed.slot);
            self.faults.push(seed.origin.error(
                "unmounted-slot",
                message,
                format!("add `{}: true` to `spec.mounts`", seed.slot),
            ));
        }
        for path in &self.persistence {
            let holds_path = |slot: &Slot| path.split('/').next() == Some(slot.as_str());
            if mounts.iter().any(|(slot, mount)| holds_path(slot) && mount.mode == Mode::ReadOnly) {
                let message = format!("`{}` cannot persist: it is in a read-only slot", path.value);
                let problem = Problem::new(
                    "read-only-slot",
                    message,
                    "choose another path, or make the slot `read-write`",
                );
                self.faults.push(path.origin.diagnose(Severity::Error, problem));
            }
        }
        let persistence: indexmap::IndexSet<_> =
            self.persistence.into_iter().map(|path| path.value).collect();
        let spec = Spec {
            inputs,
            seed_files: distinct(
                self.seeds,
                Section::SeedFiles,
                |seed| format!("{}/{}", seed.slot, seed.path).into(),
                &mut self.faults,
            ),
            env: distinct(self.env, Section::Env, |variable| (&variable.name).into(), &mut self.faults),
            skills: distinct(self.skills, Section::Skills, |skill| (&skill.name).into(), &mut self.faults),
            persistence: persistence.into_iter().collect(),
            permissions: self.permissions.map(|sum| sum.origin.holding(sum.value.to_narrowing())),
            ..self.spec
        };
        (spec, self.faults)
    }
}

/// Inputs can make two names equal. The nearer manifest then wins as usual; within one manifest it is a fault.
fn distinct<T>(
    entries: Layered<T>,
    section: Section,
    name: fn(&T) -> Cow<'_, str>,
    faults: &mut Vec<Diagnostic>,
) -> Vec<Located<T>> {
    let mut winners = OrderedMap::with_capacity_and_hasher(entries.len(), Default::default());
    let mut is_kept = vec![true; entries.len()];
    for (index, (layer, entry)) in entries.iter().enumerate() {
        let winner = winners.entry(name(entry)).or_insert((*layer, index));
        if winner.1 == index {
            continue;
        }
        if winner.0 == *layer {
            faults.push(entry.origin.diagnose(Severity::Error, repeated(section, &name(entry))));
        }
        let loser = if winner.0 < *layer { std::mem::replace(winner, (*layer, index)).1 } else { index };
        is_kept.get_mut(loser).into_iter().for_each(|kept| *kept = false);
    }
    entries.into_iter().zip(is_kept).filter_map(|((_, entry), is_kept)| is_kept.then_some(entry)).collect()
}
