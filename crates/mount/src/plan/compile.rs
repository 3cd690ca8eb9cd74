//! From a bound composition and its pins to entries and terms.

use bailiwick_manifest::{EnvPart, EnvVar, Mode, Slot};
use bailiwick_resolve::{Bound, Bundle, Seed};
use serde_json::{Value, json};

use super::render::render;
use super::{Content, Contents, Entry, Terms, add, assemble, briefing};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::git::Repository;
use crate::harvest::check_schema;
use crate::path::{CONTEXT_FILE, ImagePath};
use crate::pin::{self, Pinned, SKILLS};
use crate::tree::Node;

pub(super) const AGENTS_FILE: &str = "AGENTS.md";

pub(super) fn compile(bound: &Bound, pinned: &Pinned) -> Result<(Terms, Value, Vec<Entry>)> {
    let inputs = tidy(json!(bound.inputs), pinned);
    let mut contents = contents(bound, pinned, &inputs, |seed, path| {
        let text = render(&seed.name, &seed.template, &tidy(json!(seed.vars), pinned), path.as_str())?;
        Ok(rendered(scrub(&text, pinned), &scrub(&seed.template, pinned)))
    })?;
    let terms = terms(bound, pinned, &mut contents)?;
    if let Some(deliverable) = &bound.deliverable {
        check_schema(&deliverable.spec)?;
    }
    let briefing = briefing::write(bound, &terms, &contents, &inputs)?;
    add(&mut contents, ImagePath::new(AGENTS_FILE)?, rendered(briefing, &bound.agents_md))?;
    let entries = entries(contents, &terms)?;
    Ok((terms, inputs, entries))
}

/// Finds a path that cannot be in the image, without pinning or rendering anything.
pub(crate) fn rehearse(bound: &Bound) -> Result<()> {
    let mut pinned = Pinned::default();
    let clones = pin::repositories(bound)?.into_iter().map(|(path, _)| path);
    pinned.contents.extend(clones.map(|path| (path, Content::Repository(Repository::unpinned()))));
    let bundles = pin::bundles(bound)?;
    pinned.contents.extend(bundles.iter().map(|(path, _)| (path.clone(), Content::Folder)));
    let mut contents = contents(bound, &pinned, &Value::Null, |_, path| {
        match bundles.iter().any(|(place, bundle)| has_on_disk(bundle, place, path)) {
            true => Err(Error::Collision { path: path.to_string() }),
            false => Ok(rendered(String::new(), "")),
        }
    })?;
    let terms = terms(bound, &pinned, &mut contents)?;
    entries(contents, &terms).map(drop)
}

/// Whether the bundle that goes to `place` has something at `path` in the image.
fn has_on_disk(bundle: &Bundle, place: &ImagePath, path: &ImagePath) -> bool {
    bundle.parts.iter().any(|part| {
        match (&part.content, path.as_path().strip_prefix(place.as_path().join(&part.path))) {
            (bailiwick_resolve::Content::Folder(folder), Ok(rest)) => {
                folder.as_std_path().join(rest).exists()
            }
            _ => false,
        }
    })
}

fn entries(contents: Contents, terms: &Terms) -> Result<Vec<Entry>> {
    let entry = |(path, content)| {
        let mode = if terms.is_writable(&path) { Mode::ReadWrite } else { Mode::ReadOnly };
        Entry { path, mode, content }
    };
    let entries: Vec<_> = contents.into_iter().map(entry).collect();
    // Finds the collisions. A clone's files are not known yet, but for its `.git`.
    assemble(&entries, |entry| match &entry.content {
        Content::Files(files) => Ok(files.known_tree().cloned().unwrap_or_else(Node::empty_folder)),
        _ => Ok(Node::empty_folder().edited([(".git".into(), Some(Node::file("")))])),
    })?;
    Ok(entries)
}

fn contents(
    bound: &Bound,
    pinned: &Pinned,
    inputs: &Value,
    sow: impl Fn(&Seed, &ImagePath) -> Result<Content>,
) -> Result<Contents> {
    let mut contents = pinned.contents.clone();
    let repositories = pin::repositories(bound)?.into_iter().map(|(path, _)| path);
    let mut needed = repositories.chain(pin::bundles(bound)?.into_iter().map(|(path, _)| path));
    if let Some(path) = needed.find(|path| !contents.contains_key(path)) {
        return Err(Error::NotPinned { path: path.to_string() });
    }
    for &slot in bound.mounts.keys() {
        contents.entry(slot.into()).or_insert(Content::Folder);
    }
    let spec = bound.deliverable.as_ref();
    let spec = spec.map(|spec| (Slot::DeliverableSpecs, format!("{}.json", spec.slug), spec.text.clone()));
    for (slot, name, text) in
        spec.into_iter().chain([(Slot::Inputs, "inputs.json".into(), format!("{inputs:#}\n"))])
    {
        if bound.mounts.contains_key(&slot) {
            add(&mut contents, ImagePath::from(slot).join(name)?, Content::Text { text, template: None })?;
        }
    }
    for seed in &bound.seeds {
        let path = ImagePath::from(seed.slot).join(&seed.path)?;
        add(&mut contents, path.clone(), sow(seed, &path)?)?;
    }
    Ok(contents)
}

fn rendered(text: String, template: &str) -> Content {
    Content::Text { text, template: Some(Digest::of(template)) }
}

fn terms(bound: &Bound, pinned: &Pinned, contents: &mut Contents) -> Result<Terms> {
    let (read_only, mut writable) = divide(bound, contents)?;
    for path in &bound.persistence {
        writable.push(persist(ImagePath::new(path)?, &read_only, contents)?);
    }
    let scrubbed = |part: &EnvPart| match part {
        EnvPart::Text(text) => EnvPart::Text(scrub(text, pinned)),
        EnvPart::Credential(_) => part.clone(),
    };
    let variable =
        |old: &EnvVar| EnvVar { name: old.name.clone(), value: old.value.iter().map(scrubbed).collect() };
    let mut terms = Terms {
        slug: bound.slug.clone(),
        version: bound.version.clone(),
        bases: bound.lineage.iter().skip(1).map(|base| format!("{}@{}", base.slug, base.version)).collect(),
        agent: bound.agent.clone(),
        read_only: outermost(read_only),
        writable: outermost(writable),
        env: bound.env.iter().map(variable).collect(),
        credentials: bound.credentials.clone(),
        policy: bound.policy.clone(),
        narrowings: bound.narrowings.clone(),
        policy_files: bound.policy_files.clone(),
        deliverable: bound.deliverable.as_ref().map(|deliverable| deliverable.spec.clone()),
        tool_selection: bound.tool_selection.clone(),
        output_surface: bound.output_surface.clone(),
    };
    terms.env.sort_by(|left, right| left.name.cmp(&right.name));
    terms.credentials.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(terms)
}

/// The read-only paths and the writable ones.
fn divide(bound: &Bound, contents: &Contents) -> Result<(Vec<ImagePath>, Vec<ImagePath>)> {
    let mut read_only = vec![ImagePath::new(AGENTS_FILE)?, ImagePath::new(CONTEXT_FILE)?];
    let mut writable: Vec<ImagePath> = Vec::new();
    if !bound.skills.is_empty() {
        read_only.push(ImagePath::new(SKILLS)?);
    }
    let repositories = pin::repositories(bound)?.into_iter();
    let locked: Vec<_> =
        repositories.filter(|(_, repo)| repo.mode == Mode::ReadOnly).map(|(path, _)| path).collect();
    for (&slot, &mode) in &bound.mounts {
        let slot = ImagePath::from(slot);
        if mode == Mode::ReadOnly {
            read_only.push(slot);
        } else if !locked.iter().any(|repository| slot.covers(repository)) {
            writable.push(slot);
        } else {
            // If the slot itself were writable, the agent could move a read-only repository aside.
            for (path, content) in contents.iter().filter(|(path, _)| slot.covers(path) && **path != slot) {
                let is_locked =
                    matches!(content, Content::Text { .. }) || locked.iter().any(|it| it.covers(path));
                if !writable.iter().any(|root| root.covers(path)) {
                    if is_locked { &mut read_only } else { &mut writable }.push(path.clone());
                }
            }
        }
    }
    Ok((read_only, writable))
}

/// Makes a persistence path a folder, unless it is a seed or a clone, or lies among a source's files.
fn persist(path: ImagePath, read_only: &[ImagePath], contents: &mut Contents) -> Result<ImagePath> {
    if let Some(other) = read_only.iter().find(|other| other.overlaps(&path)) {
        return Err(Error::PersistenceInReadOnly { path: path.to_string(), read_only: other.to_string() });
    }
    let is_a_file = |(other, content): (&ImagePath, &Content)| {
        matches!(content, Content::Text { .. }) && other.covers(&path) && *other != path
    };
    if contents.iter().any(is_a_file) {
        return Err(Error::Collision { path: path.to_string() });
    }
    let is_filled = |content: &Content| matches!(content, Content::Text { .. } | Content::Files(_));
    if !contents.iter().any(|(other, content)| other.covers(&path) && is_filled(content)) {
        contents.entry(path.clone()).or_insert(Content::Folder);
    }
    Ok(path)
}

fn outermost(mut paths: Vec<ImagePath>) -> Vec<ImagePath> {
    paths.sort_by(|left, right| left.as_path().cmp(right.as_path()));
    paths.dedup_by(|inner, outer| outer.covers(&*inner));
    paths
}

/// A value with its keys in order, and without the credentials of any repository's URL.
fn tidy(mut value: Value, pinned: &Pinned) -> Value {
    let mut pending = vec![&mut value];
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => *text = scrub(text, pinned),
            Value::Array(items) => pending.extend(items),
            Value::Object(members) => pending.extend(members.values_mut()),
            _ => {}
        }
    }
    value.sort_all_objects();
    value
}

fn scrub(text: &str, pinned: &Pinned) -> String {
    pinned.addresses.iter().fold(text.to_owned(), |text, address| address.scrub(&text))
}
