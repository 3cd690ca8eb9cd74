//! `AGENTS.md`: what the `agents-md` template is given.

use bailiwick_manifest::{RepoSource, Slot};
use bailiwick_resolve::{Bound, Deliverable};
use serde_json::{Value, json};

use super::compile::AGENTS_FILE;
use super::render::render;
use super::{Content, Contents, Terms};
use crate::error::Result;
use crate::harvest::{is_json, target_folder};
use crate::path::{CONTEXT_FILE, ImagePath};
use crate::pin;

pub(super) fn write(bound: &Bound, terms: &Terms, contents: &Contents, inputs: &Value) -> Result<String> {
    let agent = bound.agent.clone().unwrap_or_default();
    let prose =
        bound.prose.iter().map(|prose| (prose.tier, prose.text.trim())).filter(|(_, text)| !text.is_empty());
    let data = json!({
        "manifest": { "slug": bound.slug, "version": bound.version },
        "agent": { "slug": agent.slug },
        "role": agent.role.unwrap_or_default(),
        "stage": agent.stage.unwrap_or_default(),
        "prose": prose.clone().map(|(tier, text)| json!({ "tier": tier, "text": text })).collect::<Value>(),
        "prompt": bound.prompt.as_deref().unwrap_or_default().trim(),
        "input": inputs,
        "map": map(bound, terms, contents)?,
        "deliverable": bound.deliverable.as_ref().map(contract),
    });
    let text = render("agents-md", &bound.agents_md, &data, AGENTS_FILE)?;
    // Prose accumulates, so a nearer tier's template cannot drop it.
    let dropped = prose.filter(|(_, prose)| !text.contains(prose)).map(|(_, prose)| format!("{prose}\n\n"));
    Ok(dropped.collect::<String>() + &text)
}

fn map(bound: &Bound, terms: &Terms, contents: &Contents) -> Result<Value> {
    let repositories = pin::repositories(bound)?;
    let row = |path: &str, is_writable: bool, holds: &str| {
        let mode = if is_writable { "read-write" } else { "read-only" };
        json!({ "path": cell(path), "mode": mode, "holds": cell(holds) })
    };
    let folders = contents.iter().filter_map(|(path, content)| {
        let repo = repositories.iter().find(|(other, _)| other == path).map(|(_, repo)| &repo.value);
        Some(row(&format!("{path}/"), terms.is_writable(path), &describe(path, content, repo)?))
    });
    Ok([row(CONTEXT_FILE, false, "The ids of this session, run and job")]
        .into_iter()
        .chain(folders)
        .collect())
}

/// `None` for what the map leaves out.
fn describe(path: &ImagePath, content: &Content, repo: Option<&RepoSource>) -> Option<String> {
    let holds = match (Slot::ALL.into_iter().find(|&slot| *path == slot.into()), content) {
        (Some(Slot::Inputs), _) => "The inputs of this job, in `inputs.json`",
        (Some(Slot::Uploads), _) => "Files that the caller attached",
        (Some(Slot::References), _) => "Material to consult",
        (Some(Slot::Repos), _) => "Repositories",
        (Some(Slot::DeliverableSpecs), _) => "What your output is checked against",
        (Some(Slot::Deliverables), _) => "The output, which is collected afterwards",
        (_, Content::Repository(repository)) => {
            let role =
                repo.and_then(|repo| repo.role.as_ref()).map(|role| format!(" ({role})")).unwrap_or_default();
            let place = repository.branch.as_ref().map(|name| format!("on the branch {name}"));
            return Some(format!(
                "A git repository{role}, {}",
                place.as_deref().unwrap_or("at a fixed commit")
            ));
        }
        (_, Content::Files(_)) if path.as_str().starts_with(pin::SKILLS) => {
            "A skill: start with its SKILL.md"
        }
        (_, Content::Files(_)) if path.as_str().starts_with("references/") => "A knowledge space",
        (_, Content::Folder) => "Files that are kept for the whole session",
        _ => return None,
    };
    Some(holds.to_owned())
}

/// A name from an input stays within its cell of a Markdown table.
fn cell(text: &str) -> String {
    text.replace(char::is_control, " ").replace('|', "\\|")
}

fn contract(Deliverable { slug, spec, .. }: &Deliverable) -> Value {
    let files = spec.output_contract.files.iter().map(|file| {
        json!({ "path": file.canonical_path, "required": file.required, "json": is_json(file), "purpose": file.purpose })
    });
    json!({
        "slug": slug,
        "title": spec.output_contract.title,
        "folder": target_folder(spec),
        "files": files.collect::<Value>(),
        "schema": spec.content_schema.as_ref().map(|schema| format!("{schema:#}")),
    })
}
