//! A composition with its inputs bound and every name resolved: all that an image is built from.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use bailiwick_manifest::{
    AgentSpec, Credential, DeliverableSpec, EnvVar, Inputs, Located, Mode, OutputSurface, Pin, Reference,
    RepoSource, SeedFile, Slot, Spec, ToolSelection, nearest,
};
use bailiwick_policy::Layer;
use camino::Utf8PathBuf;
use semver::Version;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::error::Gathered;
use crate::ladder::Place;
use crate::source::Stamp;
use crate::{Agent, Composition, Error, Kind, Prose, Resource, Snapshot, Tier};

/// All that an image is built from. Every path is relative and stays in its folder, and every name is one segment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Bound {
    /// The manifest's slug.
    pub slug: String,
    /// The manifest's version.
    pub version: Version,
    /// The manifest, then each of its bases.
    pub lineage: Vec<Ancestor>,
    /// The caller's values, and the defaults of the rest.
    pub inputs: Inputs,
    /// The slots that are mounted.
    pub mounts: BTreeMap<Slot, Mode>,
    /// What goes under `repos/`.
    pub repos: Vec<Located<RepoSource>>,
    /// What goes under `references/external-projects/`.
    pub external_projects: Vec<Located<RepoSource>>,
    /// What goes under `references/kb/`.
    pub knowledge: Vec<Bundle>,
    /// What goes under `.agents/skills/`.
    pub skills: Vec<Bundle>,
    /// The seed files.
    pub seeds: Vec<Located<Seed>>,
    /// The environment.
    pub env: Vec<EnvVar>,
    /// The secrets that the host supplies when a process starts.
    pub credentials: Vec<Credential>,
    /// Who works in the image.
    pub agent: Option<AgentSpec>,
    /// That agent's prompt, if the ladder has the agent.
    pub prompt: Option<String>,
    /// The tiers' prose, farthest first.
    pub prose: Vec<Prose>,
    /// The Handlebars text of the `agents-md` template.
    pub agents_md: String,
    /// The contract for the agent's output.
    pub deliverable: Option<Deliverable>,
    /// Writable paths that outlive a re-apply, relative to the image.
    pub persistence: Vec<Utf8PathBuf>,
    /// The manifest's policy, merged with those of its bases.
    pub policy: Option<Layer>,
    /// `permissions`, the agent's restrictions and the tiers' ceilings. All must be applied.
    pub narrowings: Vec<Layer>,
    /// The files on disk that the policy and its narrowings came from.
    pub policy_files: Vec<Utf8PathBuf>,
    /// For the host.
    pub tool_selection: Vec<ToolSelection>,
    /// For the host.
    pub output_surface: Option<OutputSurface>,
}

/// One manifest of a composition.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Ancestor {
    /// Its slug.
    pub slug: String,
    /// Its version.
    pub version: Version,
    /// The tier that it came from.
    pub tier: Tier,
    /// Its file.
    pub file: String,
    /// That tier's folder, if it is on disk. The relative path of a repository that the manifest names starts there.
    pub folder: Option<Utf8PathBuf>,
}

/// A file to render before the agent starts.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Seed {
    /// The slot that holds it.
    pub slot: Slot,
    /// Its path in the slot.
    pub path: Utf8PathBuf,
    /// What messages call its template.
    pub name: String,
    /// Handlebars text.
    pub template: String,
    /// The template's variables.
    pub vars: Map<String, Value>,
}

/// A knowledge space or a skill: a folder made of parts. Where two parts have one file, the earlier wins.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bundle {
    /// The folder's name in the image.
    pub name: String,
    /// Nearest first.
    pub parts: Vec<BundlePart>,
}

/// What one tier adds to a [`Bundle`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct BundlePart {
    /// Where it goes in the bundle. Empty for the bundle's top.
    pub path: Utf8PathBuf,
    /// What goes there.
    pub content: Content,
}

/// The content of a [`BundlePart`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Content {
    /// A folder on disk, which has not been walked.
    Folder(Utf8PathBuf),
    /// A file on disk.
    File(Utf8PathBuf),
    /// A file of a tier that is not on disk.
    Bytes(Arc<[u8]>),
}

/// The contract for an agent's output.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Deliverable {
    /// The spec's name, without a version.
    pub slug: String,
    /// Its file's text.
    pub text: String,
    /// What the text says.
    pub spec: DeliverableSpec,
}

impl Bound {
    pub(crate) fn new(composition: &Composition, mut spec: Spec) -> Result<Self, Error> {
        let Composition { snapshot, lineage, merged, agent: named } = composition;
        let defined = match (named, &spec.agent) {
            (None, Some(agent)) => snapshot.lookup(Kind::Agent, &agent.slug)?,
            _ => named.as_ref(),
        };
        // A broken agent must not hide the manifest's own faults.
        let mut faults = Gathered::default();
        let agent = defined.and_then(|file| faults.keep(&file.origin(), snapshot.agent_from(file)));
        let ladder = match (&agent, defined) {
            (Some(agent), _) => Cow::Borrowed(&agent.ladder),
            (None, Some(broken)) => snapshot.ladder_of(broken).map_or(Cow::Borrowed(snapshot), Cow::Owned),
            (None, None) => Cow::Borrowed(snapshot),
        };
        let ladder = &*ladder;
        let inheritance =
            agent.as_ref().map_or_else(|| snapshot.inheritance(), |it| Ok(it.inheritance.clone()))?;
        let directly = agent.as_ref().filter(|_| named.is_some());

        faults.0.extend(agent.as_ref().map_or_else(|| inheritance.unenforced().collect(), Agent::unenforced));
        let seeds = spec
            .seed_files
            .iter()
            .filter_map(|seed| faults.keep(&seed.origin, Seed::new(ladder, seed)))
            .collect();
        let knowledge = knowledge(ladder, &spec, &mut faults);
        let skills = skills(ladder, &spec, directly, &mut faults);
        let deliverable = spec.agent.as_ref().and_then(|agent| {
            faults.keep(&agent.origin, Deliverable::new(ladder, agent.deliverable_spec_ref.as_ref()?))
        });
        faults.or(())?;

        if let (Some(agent), Some(permissions)) = (&agent, &mut spec.permissions) {
            agent.name_servers_in(&mut permissions.value);
        }
        let layer = |document: Located<_>| Layer::new(document.origin.file(), document.value);
        let repos = |slot| spec.mounts.get(&slot).map(|mount| mount.repos.clone()).unwrap_or_default();
        let ceilings = agent.as_ref().map_or_else(|| inheritance.ceilings(&[]), Agent::restrictions_in_image);
        let metadata = merged.manifest().metadata();
        Ok(Self {
            slug: metadata.slug.clone(),
            version: metadata.version.clone(),
            lineage: lineage.iter().filter_map(|manifest| Ancestor::new(manifest)).collect(),
            mounts: spec.mounts.iter().map(|(slot, mount)| (*slot, mount.mode)).collect(),
            repos: repos(Slot::Repos),
            external_projects: repos(Slot::References),
            knowledge,
            skills,
            seeds,
            deliverable,
            prompt: agent.as_ref().map(|agent| agent.definition.prompt.clone()),
            prose: inheritance.prose(),
            agents_md: ladder.find(Kind::Template, "agents-md", &Pin::Any)?.text()?.to_owned(),
            policy: spec.policy().map(layer).or_else(|| directly.map(Agent::grants_in_image)),
            narrowings: spec
                .permissions
                .map(|it| Layer::new(format!("spec.permissions of {}", it.origin.file()), it.value))
                .into_iter()
                .chain(ceilings.into_iter().map(|ceiling| ceiling.layer))
                .collect(),
            policy_files: lineage
                .iter()
                .chain(defined)
                .filter_map(|file| file.path())
                .chain(inheritance.files())
                .collect(),
            agent: match (spec.agent.map(|agent| agent.value), named) {
                (declared, Some(named)) => {
                    Some(AgentSpec { slug: named.name().to_owned(), ..declared.unwrap_or_default() })
                }
                (declared, None) => declared,
            },
            env: spec.env.into_iter().map(|variable| variable.value).collect(),
            credentials: spec.credentials.into_iter().map(|credential| credential.value).collect(),
            persistence: spec.persistence.into_iter().map(Into::into).collect(),
            inputs: spec.inputs,
            tool_selection: spec.tool_selection,
            output_surface: spec.output_surface,
        })
    }
}

impl Ancestor {
    fn new(manifest: &Resource) -> Option<Self> {
        Some(Self {
            slug: manifest.name().to_owned(),
            version: manifest.version()?.clone(),
            tier: manifest.tier(),
            file: manifest.file(),
            folder: manifest.place.on_disk(""),
        })
    }
}

impl Seed {
    fn new(ladder: &Snapshot, Located { value, origin }: &Located<SeedFile>) -> Result<Located<Self>, Error> {
        let SeedFile { slot, path, template, content, vars } = value;
        let (name, template) = match template {
            Some(name) => {
                let template =
                    ladder.find(Kind::Template, name.strip_suffix(".hbs").unwrap_or(name), &Pin::Any)?;
                (template.file(), checked_text(template)?)
            }
            None => (format!("the content of {slot}/{path}"), content.clone().unwrap_or_default()),
        };
        let value = Self { slot: *slot, path: path.into(), name, template, vars: vars.clone() };
        Ok(Located { value, origin: origin.clone() })
    }
}

fn checked_text(template: &Resource) -> Result<String, Error> {
    template.definition()?;
    Ok(template.text()?.to_owned())
}

impl Deliverable {
    fn new(ladder: &Snapshot, reference: &str) -> Result<Self, Error> {
        let Reference { name, pin } = reference.parse()?;
        let resource = ladder.find(Kind::DeliverableSpec, &name, &pin)?;
        Ok(Self {
            spec: Arc::unwrap_or_clone(resource.get()?),
            text: resource.text()?.to_owned(),
            slug: name,
        })
    }
}

fn knowledge(ladder: &Snapshot, spec: &Spec, faults: &mut Gathered) -> Vec<Bundle> {
    let spaces: BTreeMap<_, _> = spec
        .mounts
        .values()
        .flat_map(|mount| &mount.spaces)
        .map(|space| (&space.value, &space.origin))
        .collect();
    spaces.into_iter().filter_map(|(name, origin)| faults.keep(origin, space(ladder, name))).collect()
}

fn space(ladder: &Snapshot, name: &str) -> Result<Bundle, Error> {
    let places = || ladder.places().filter(|place| place.tier != Tier::Shared);
    let folder = format!("knowledge/{name}");
    let holders: Vec<_> = places().filter(|place| place.stamp(&folder) != Stamp::Absent).collect();
    if holders.is_empty() {
        let known: Vec<_> = places().flat_map(|place| place.list("knowledge").unwrap_or_default()).collect();
        let meant =
            nearest(name, known.iter().filter(|entry| entry.is_folder).map(|entry| entry.name.as_str()));
        let fix = meant.map_or_else(
            || format!("add the folder `{folder}/` to a tier"),
            |meant| format!("did you mean `{meant}`?"),
        );
        return Err(Error::NotFound { kind: Kind::Knowledge, reference: name.to_owned(), fix });
    }
    if holders.windows(2).any(|pair| matches!(pair, [one, other] if one.rank() == other.rank())) {
        // Two modules add to the space, and may not both have one file.
        let prefix = format!("{name}/");
        for file in
            ladder.resources(Kind::Knowledge)?.into_iter().filter(|file| file.name().starts_with(&prefix))
        {
            ladder.lookup(Kind::Knowledge, file.name())?;
        }
    }
    let mut parts = Vec::new();
    holders.into_iter().try_for_each(|place| add_folder(place, &folder, "", &mut parts))?;
    Ok(Bundle { name: name.to_owned(), parts })
}

/// The manifest's skills, and those of an agent that was named directly.
fn skills(ladder: &Snapshot, spec: &Spec, agent: Option<&Agent>, faults: &mut Gathered) -> Vec<Bundle> {
    let mut bundles = BTreeMap::new();
    for skill in agent.into_iter().flat_map(Agent::skills) {
        bundles.insert(skill.name(), faults.keep(&skill.origin(), skill_bundle(skill)));
    }
    for Located { value: Reference { name, pin }, origin } in &spec.skills {
        let skill = ladder
            .find(Kind::Skill, name, pin)
            .and_then(|skill| skill.definition().and_then(|_| skill_bundle(skill)));
        bundles.insert(name, faults.keep(origin, skill));
    }
    bundles.into_values().flatten().collect()
}

fn skill_bundle(skill: &Resource) -> Result<Bundle, Error> {
    let mut parts = Vec::new();
    match skill.own_folder() {
        Some(folder) => add_folder(&skill.place, folder, "", &mut parts)?,
        None => parts
            .push(BundlePart { path: "SKILL.md".into(), content: file_content(&skill.place, &skill.path)? }),
    }
    Ok(Bundle { name: skill.name().to_owned(), parts })
}

/// Adds the place's `folder` to a bundle, at `inner`.
fn add_folder(place: &Place, folder: &str, inner: &str, parts: &mut Vec<BundlePart>) -> Result<(), Error> {
    if let Some(path) = place.on_disk(folder) {
        parts.push(BundlePart { path: inner.into(), content: Content::Folder(path) });
        return Ok(());
    }
    for entry in place.list(folder)? {
        let (path, inner) = (format!("{folder}/{}", entry.name), Utf8PathBuf::from(inner).join(&entry.name));
        match entry.is_folder {
            true => add_folder(place, &path, inner.as_str(), parts)?,
            false => parts.push(BundlePart { path: inner, content: file_content(place, &path)? }),
        }
    }
    Ok(())
}

fn file_content(place: &Place, path: &str) -> Result<Content, Error> {
    match place.on_disk(path) {
        Some(file) => Ok(Content::File(file)),
        None => Ok(Content::Bytes(
            place.read(path, usize::MAX).map_err(Error::unreadable(place.describe(path)))?.into(),
        )),
    }
}
