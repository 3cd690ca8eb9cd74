//! The pieces that a `spec` is cut into: what a child replaces or adds to, one at a time.

use bailiwick_policy::Document;
use foldhash::{HashSet, HashSetExt};

use super::expression::{self, Piece};
use super::fields::{
    AgentSpec, Credential, EnvEntry, EnvPart, EnvVar, OutputSurface, SeedFile, SkillEntry, Slot,
    ToolSelection,
};
use super::inputs::{Input, InputType};
use super::mounts::{self, Mount};
use super::permissions::Permissions;
use super::substitute::{Context, Scope, misplaced_credential};
use crate::diagnostic::Problem;
use crate::origin::Origin;
use crate::policy::WrittenPolicy;
use crate::reader::Reader;
use crate::reference::{Pin, Reference};
use crate::yaml::{Meaning, Node, Value};
use crate::{names, yaml};

/// A key of `spec`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Section {
    Inputs,
    Mounts,
    Agent,
    SeedFiles,
    Env,
    Skills,
    Credentials,
    Permissions,
    Persistence,
    ToolSelection,
    OutputSurface,
    Policy,
}

impl Section {
    pub(crate) const ALL: [Self; 12] = [
        Self::Inputs,
        Self::Mounts,
        Self::Agent,
        Self::SeedFiles,
        Self::Env,
        Self::Skills,
        Self::Credentials,
        Self::Permissions,
        Self::Persistence,
        Self::ToolSelection,
        Self::OutputSurface,
        Self::Policy,
    ];

    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Inputs => "inputs",
            Self::Mounts => "mounts",
            Self::Agent => "agent",
            Self::SeedFiles => "seedFiles",
            Self::Env => "env",
            Self::Skills => "skills",
            Self::Credentials => "credentials",
            Self::Permissions => "permissions",
            Self::Persistence => "persistence",
            Self::ToolSelection => "toolSelection",
            Self::OutputSurface => "outputSurface",
            Self::Policy => "policy",
        }
    }

    /// Whether the section is a map with an entry under each key.
    pub(crate) fn is_map(self) -> bool {
        matches!(self, Self::Inputs | Self::Mounts)
    }

    /// For a section that is a list of entries, the keys whose values name an entry.
    pub(crate) fn naming_keys(self) -> &'static [&'static str] {
        match self {
            Self::SeedFiles => &["slot", "path"],
            Self::Env | Self::Credentials => &["name"],
            Self::Skills => &["slug"],
            _ => &[],
        }
    }

    /// Whether a child's entry is combined with its base's, rather than replacing it.
    pub(crate) fn adds_up(self) -> bool {
        matches!(self, Self::Permissions | Self::Persistence | Self::Policy)
    }
}

/// An entry as a typed value.
#[derive(Debug, Clone)]
pub(crate) enum Part {
    Input(Input),
    Mount(Slot, Option<Mount>),
    Agent(AgentSpec),
    Seed(SeedFile),
    Env(EnvVar),
    Skill(Reference),
    Credential(Credential),
    Permissions(Permissions),
    Persistence(Vec<String>),
    ToolSelection(Vec<ToolSelection>),
    OutputSurface(OutputSurface),
    Policy(Box<WrittenPolicy>),
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) section: Section,
    /// What tells it from the section's other entries. Empty where the section is one entry.
    pub(crate) name: String,
    pub(crate) origin: Origin,
    pub(crate) node: Node,
    /// The typed value, if it does not wait for inputs.
    pub(crate) fixed: Option<Part>,
    pub(crate) has_expressions: bool,
}

impl Entry {
    /// Cuts a `spec` into entries, and checks each as far as is possible without inputs.
    pub(crate) fn read_all(reader: &mut Reader, spec: Node) -> Vec<Self> {
        reader.refuse_unknown_keys(&spec, &Section::ALL.map(Section::key));
        let mut entries = Vec::new();
        let Value::Map(sections) = spec.value else { return entries };
        for yaml::Entry { key, at, node } in sections.into_iter().filter(|section| !section.node.is_null()) {
            let Some(section) = Section::ALL.into_iter().find(|section| section.key() == key) else {
                continue;
            };
            let is_list = !section.naming_keys().is_empty();
            match node.value {
                Value::Map(named) if section.is_map() => {
                    entries.extend(
                        named
                            .into_iter()
                            .map(|each| Self::new(reader, section, each.key, each.at, each.node)),
                    );
                }
                Value::List(items) if is_list => {
                    entries.extend(
                        items
                            .into_iter()
                            .map(|item| Self::new(reader, section, name_of(section, &item), item.at, item)),
                    );
                }
                _ if section.is_map() => reader.error(node.at, node.mismatch("a map of keys and values")),
                _ if is_list => reader.error(node.at, node.mismatch("a list")),
                _ => entries.push(Self::new(reader, section, String::new(), at, node)),
            }
        }
        let mut seen = HashSet::with_capacity(entries.len());
        for entry in entries
            .iter()
            .filter(|entry| !entry.name.is_empty() && !seen.insert((entry.section, &entry.name)))
        {
            reader
                .diagnostics
                .push(entry.origin.diagnose(crate::Severity::Error, repeated(entry.section, &entry.name)));
        }
        entries
    }

    fn new(reader: &mut Reader, section: Section, name: String, at: usize, node: Node) -> Self {
        let mut entry =
            Self { section, name, origin: reader.start.at(at), node, fixed: None, has_expressions: false };
        let mut waiting = Vec::new();
        if section != Section::Inputs {
            entry.node.each_text(&mut |at, text| waiting.extend(text.contains("${").then_some(at)));
        }
        entry.has_expressions = !waiting.is_empty();
        if entry.has_expressions {
            entry.each_expression(reader, |_, _, _| {});
            // What is wrong with a value that holds an expression can be told only once the expression is gone.
            reader.excusing(waiting, |reader| entry.typed(reader, &entry.node));
        } else {
            entry.fixed = entry.typed(reader, &entry.node);
        }
        entry
    }

    /// Reports the expressions that cannot be read or do not belong, and visits the others.
    pub(crate) fn each_expression(
        &self,
        reader: &mut Reader,
        mut visit: impl FnMut(&mut Reader, usize, Piece<'_>),
    ) {
        if !self.has_expressions {
            return;
        }
        let env_value =
            self.node.get("value").filter(|_| self.section == Section::Env).and_then(Node::as_str);
        self.node.each_text(&mut |at, text| {
            if !text.contains("${") {
                return;
            }
            for piece in reader.accept(at, expression::split(text)).unwrap_or_default() {
                match piece {
                    Piece::Credential(name) if !env_value.is_some_and(|value| std::ptr::eq(value, text)) => {
                        reader.error(at, misplaced_credential(name));
                    }
                    piece => visit(reader, at, piece),
                }
            }
        });
    }

    /// The typed value, if binding has nothing to add to it.
    pub(crate) fn settled(&self) -> Option<&Part> {
        self.fixed.as_ref().filter(|_| !matches!(self.section, Section::SeedFiles | Section::Mounts))
    }

    /// The typed value, with inputs in place of expressions.
    pub(crate) fn bind(&self, reader: &mut Reader, scope: &Scope<'_>) -> Option<Part> {
        // These two are not plain text afterwards, so they are taken from what was written.
        let kept = match self.section {
            Section::Env => "value",
            Section::SeedFiles => "content",
            _ => "",
        };
        let written =
            self.node.get(kept).filter(|_| !kept.is_empty()).and_then(|node| Some((node.at, node.as_str()?)));
        let mut part = match &self.fixed {
            Some(part) => part.clone(),
            None => {
                let context = if self.section == Section::Policy { Context::Policy } else { Context::Field };
                let node = scope.node(reader, &self.node, context, kept)?;
                self.typed(reader, &node)?
            }
        };
        match (&mut part, written) {
            (Part::Env(variable), Some((at, text))) => {
                variable.value = reader.accept(at, scope.env_value(text))?
            }
            (Part::Seed(seed), Some((at, text))) => reader.accept(at, scope.inline_template(text, seed))?,
            (Part::Mount(_, Some(mount)), _) if self.has_expressions => self.mark_repos_from_inputs(mount),
            _ => {}
        }
        Some(part)
    }

    /// A URL is the author's if it stands where it was written, unchanged.
    fn mark_repos_from_inputs(&self, mount: &mut Mount) {
        let mut written = HashSet::new();
        let sources = ["work", "externalProjects"].into_iter().filter_map(|key| self.node.get(key));
        for repo in sources.flat_map(|source| source.get("repos").unwrap_or(source).one_or_many()) {
            written.extend(repo.get("url").unwrap_or(repo).as_str().filter(|url| !url.contains("${")));
        }
        for repo in &mut mount.repos {
            repo.value.from_input = !written.contains(repo.url.as_str());
        }
    }

    fn typed(&self, reader: &mut Reader, node: &Node) -> Option<Part> {
        let key_at = self.origin.offset();
        Some(match self.section {
            Section::Inputs => {
                reader.accept(key_at, names::identifier(&self.name));
                Part::Input(Input::read(reader, node)?)
            }
            Section::Mounts => {
                let slot = Slot::ALL.into_iter().find(|slot| slot.as_str() == self.name);
                let unknown = || Problem::unknown_key(&self.name, &Slot::ALL.map(Slot::as_str));
                let slot = reader.accept(key_at, slot.ok_or_else(unknown))?;
                Part::Mount(slot, mounts::read(reader, slot, node)?)
            }
            Section::Agent => Part::Agent(agent(reader, node)?),
            Section::SeedFiles => Part::Seed(seed(reader, node)?),
            Section::Env => {
                let EnvEntry { name, value } = reader.decode(node)?;
                reader.accept(node.at_key("value"), names::variable_value(&value));
                reader.accept(node.at_key("name"), names::variable(&name));
                Part::Env(EnvVar { name, value: vec![EnvPart::Text(value)] })
            }
            Section::Skills => Part::Skill(skill(reader, node)?),
            Section::Credentials => {
                let credential: Credential = reader.decode(node)?;
                reader.accept(node.at_key("name"), names::identifier(&credential.name));
                Part::Credential(credential)
            }
            Section::Permissions => Part::Permissions(reader.decode(node)?),
            Section::Persistence => Part::Persistence(persistence(reader, node)),
            Section::ToolSelection => Part::ToolSelection(reader.decode(node)?),
            Section::OutputSurface => Part::OutputSurface(reader.decode(node)?),
            Section::Policy => Part::Policy(Box::new(WrittenPolicy::from_node(reader, node)?)),
        })
    }

    /// The entry for showing to a person. What is read as text is shown as typed, so `1.10` is not `1.1`.
    pub(crate) fn to_json(&self) -> serde_json::Value {
        let mut node = self.node.clone();
        match (self.section, &self.fixed, &mut node.value) {
            (_, Some(Part::Input(input)), Value::Map(keys)) => {
                let is_text = matches!(input.kind, InputType::String | InputType::Strings);
                let values = keys.iter_mut().filter(|each| matches!(each.key.as_str(), "default" | "enum"));
                values.filter(|_| is_text).for_each(|each| keep_spelling(&mut each.node, true));
            }
            (Section::Inputs | Section::OutputSurface | Section::Policy, ..) => {}
            (section, ..) => keep_spelling(&mut node, section == Section::Env),
        }
        node.to_json()
    }

    /// The policy as written, where its expressions leave it readable.
    pub(crate) fn written_policy(&self) -> Option<Document> {
        yaml::decode(&self.node).0
    }
}

/// Makes text of the numbers outside free-form data, and of the booleans too if there are `no_flags` here.
fn keep_spelling(node: &mut Node, no_flags: bool) {
    match &mut node.value {
        Value::Scalar(_, meaning @ Meaning::Number(_)) => *meaning = Meaning::Text,
        Value::Scalar(_, meaning @ Meaning::Bool(_)) if no_flags => *meaning = Meaning::Text,
        Value::Scalar(..) => {}
        Value::List(items) => items.iter_mut().for_each(|item| keep_spelling(item, no_flags)),
        Value::Map(entries) => entries
            .iter_mut()
            .filter(|entry| !matches!(entry.key.as_str(), "vars" | "defaultModel"))
            .for_each(|entry| keep_spelling(&mut entry.node, no_flags)),
    }
}

pub(crate) fn repeated(section: Section, name: &str) -> Problem {
    Problem::new(
        "duplicate-entry",
        format!("`{}` has two entries for `{name}`", section.key()),
        "keep one of them",
    )
}

fn name_of(section: Section, item: &Node) -> String {
    let name = |key: &&str| item.get(key)?.as_str();
    let name = section.naming_keys().iter().filter_map(name).collect::<Vec<_>>().join("/");
    if section == Section::SeedFiles { names::relative_path(&name).unwrap_or(name) } else { name }
}

fn agent(reader: &mut Reader, node: &Node) -> Option<AgentSpec> {
    let agent: AgentSpec = reader.decode(node)?;
    reader.accept(node.at_key("slug"), names::segment(&agent.slug));
    if let Some(model) = node.get("defaultModel").filter(|model| model.as_list().is_some()) {
        reader.error(model.at, model.mismatch("a model's name or a map"));
    }
    if let Some(text) = &agent.deliverable_spec_ref {
        let reference = text.parse::<Reference>().map_err(Problem::from);
        reader
            .accept(node.at_key("deliverableSpecRef"), reference.and_then(|spec| names::segment(&spec.name)));
    }
    Some(agent)
}

fn seed(reader: &mut Reader, node: &Node) -> Option<SeedFile> {
    let mut seed: SeedFile = reader.decode(node)?;
    if seed.template.is_some() == seed.content.is_some() {
        let message = "a seed file needs exactly one of `template` and `content`";
        reader.error(
            node.at,
            Problem::new("seed-source", message, "name a template, or write the content inline"),
        );
    }
    seed.path = reader.accept(node.at_key("path"), names::relative_path(&seed.path))?;
    Some(seed)
}

fn skill(reader: &mut Reader, node: &Node) -> Option<Reference> {
    let SkillEntry { slug, version } = reader.decode(node)?;
    reader.accept(node.at_key("slug"), names::segment(&slug));
    let pin = version.map_or(Ok(Pin::Any), |version| version.parse().map_err(Problem::from));
    Some(Reference { name: slug, pin: reader.accept(node.at_key("version"), pin)? })
}

fn persistence(reader: &mut Reader, node: &Node) -> Vec<String> {
    reader.refuse_unknown_keys(node, &["paths"]);
    let paths = node.get("paths").map_or(&[][..], |paths| reader.items(paths));
    let mut read = |item: &Node| {
        let text: String = reader.decode(item)?;
        let path = reader
            .accept(item.at, names::relative_path(text.strip_prefix("/workspace/").unwrap_or(&text)))?;
        if matches!(path.split('/').next(), Some(".bailiwick" | "AGENTS.md" | "context.json")) {
            let message = format!("`{path}` belongs to the image and cannot be made writable");
            reader.error(item.at, Problem::new("unsafe-path", message, "choose another path"));
        }
        Some(path)
    };
    paths.iter().filter_map(&mut read).collect()
}
