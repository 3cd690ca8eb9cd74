//! Files by their names and places: what kind each is, and which will be overlooked.

use std::io;

use bailiwick_manifest::{Diagnostic, Origin, nearest};
use bailiwick_resolve::deployed::AXON_CONFIG;
use bailiwick_resolve::{Kind, Snapshot, Tier, Tiers};
use camino::Utf8Path;

use crate::workspace::{Error, entries, read_text};

const FILES: [&str; 4] = ["policy.yaml", "policy.yml", "policy.json", "AGENTS.md"];

/// The kind of a file, where that is beyond doubt.
pub(super) fn kind_of(path: &Utf8Path) -> Option<Kind> {
    let of_folder = path.parent().and_then(Utf8Path::file_name).and_then(Kind::named);
    match (path.file_name()?, path.extension()?, of_folder) {
        ("README.md", ..) => None,
        ("AGENTS.md", ..) => Some(Kind::AgentsMd),
        ("agent.md", ..) => Some(Kind::Agent),
        ("SKILL.md", ..) => Some(Kind::Skill),
        ("tool.md", ..) => Some(Kind::Tool),
        (_, "md", Some(kind @ (Kind::Skill | Kind::Tool | Kind::Flow | Kind::Eval)))
        | (_, "json", Some(kind @ Kind::DeliverableSpec))
        | (_, "yaml" | "yml", Some(kind @ Kind::Manifest)) => Some(kind),
        (_, "hbs", _) => Some(Kind::Template),
        (_, "yaml" | "yml", _) if read_text(path).is_ok_and(|text| text.contains("WorkspaceManifest")) => {
            Some(Kind::Manifest)
        }
        ("policy.yaml" | "policy.yml" | "policy.json", ..) => Some(Kind::Policy),
        _ => None,
    }
}

/// Whether `folder` is a `manifests/` of another program's, such as Kubernetes.
pub(super) fn is_foreign(folder: &Utf8Path) -> bool {
    let is_ours = |text: String| ["WorkspaceManifest", "slug:"].iter().any(|word| text.contains(word));
    folder.ends_with(Kind::Manifest.folder())
        && entries(folder).is_ok_and(|files| {
            !files.is_empty() && !files.iter().any(|file| read_text(file).is_ok_and(is_ours))
        })
}

/// The kind of a file that someone asked about by name.
pub(super) fn guess_kind(path: &Utf8Path) -> Result<Kind, Error> {
    let text = read_text(path)?;
    let has_any = |keys: &[&str]| keys.iter().any(|key| text.contains(key));
    match path.extension() {
        Some("json") if has_any(&["\"outputContract\""]) => Ok(Kind::DeliverableSpec),
        Some("yaml" | "yml" | "json") if has_any(&["apiVersion", "metadata:", "\nspec:"]) => {
            Ok(Kind::Manifest)
        }
        Some("yaml" | "yml" | "json") => Ok(Kind::Policy),
        Some(extension)
            if Kind::CODE_EXTENSIONS.contains(&extension)
                && path.parent().is_some_and(|folder| folder.ends_with("tools")) =>
        {
            Ok(Kind::Tool)
        }
        _ => {
            let hint = "give a YAML or JSON file, AGENTS.md, agent.md, SKILL.md, or a file in tools/, flows/ or evals/";
            Err(Error::of("tell the format of", path)(io::Error::other(hint)))
        }
    }
}

/// Warnings for files that look meant for the ladder and are not on it.
pub(super) fn misplaced(ladder: &Snapshot) -> Vec<Diagnostic> {
    let mut found = undeployed(ladder.tiers());
    for (tier, folder) in ladder.with_shared().folders() {
        for path in entries(&folder).unwrap_or_default() {
            found.extend(if tier == Tier::Shared { powerless(&path) } else { misspelt(&path) });
        }
        for path in
            entries(&folder.join("agents")).unwrap_or_default().iter().filter(|_| tier != Tier::Shared)
        {
            let name = path.file_stem().unwrap_or_default();
            let is_known = ladder
                .namesakes(Kind::Agent, path.file_name().unwrap_or_default())
                .is_ok_and(|all| !all.is_empty());
            let is_known = is_known || path.join(AXON_CONFIG).exists();
            if !is_known && name != "README" && (path.is_dir() || path.extension() == Some("md")) {
                found.push(ignored(
                    path,
                    "this is not an agent",
                    format!("put its file at `agents/{name}/agent.md`"),
                ));
            }
        }
    }
    found
}

/// Source that was put among a deployed workspace's data.
fn undeployed(tiers: &Tiers) -> Vec<Diagnostic> {
    let Some(root) = tiers.source_apart().and(tiers.folder(Tier::Project)) else { return Vec::new() };
    let folders =
        Kind::ALL.map(Kind::folder).into_iter().filter(|name| !matches!(*name, "" | "agents" | "memory"));
    let agents =
        entries(&root.join("agents")).unwrap_or_default().into_iter().map(|own| own.join("agent.md"));
    let paths = folders.chain(FILES).map(|name| root.join(name)).chain(agents).filter(|path| path.exists());
    let fix = || "put it in the workspace's source, and deploy that".to_owned();
    paths
        .map(|path| ignored(&path, "this workspace is deployed, so this has no effect here", fix()))
        .collect()
}

fn powerless(path: &Utf8Path) -> Option<Diagnostic> {
    let name = path.file_name()?;
    let is_identity =
        matches!(name, "manifests" | "workspace-manifests" | "agents" | "agent.md" | "AGENTS.md");
    (is_identity
        || name.starts_with("policy.")
        || name.starts_with("axon.config.")
        || kind_of(path) == Some(Kind::Manifest))
    .then(|| {
        ignored(
            path,
            "`.agents/` has no identity or policy, so this has no effect",
            "move it to the workspace".to_owned(),
        )
    })
}

fn misspelt(path: &Utf8Path) -> Option<Diagnostic> {
    let name = path.file_name().filter(|name| !FILES.contains(name) && *name != "agent.md")?;
    let meant = nearest(name, FILES).filter(|meant| !path.with_file_name(meant).exists())?;
    Some(ignored(path, "a file of this name has no effect", format!("did you mean `{meant}`?")))
}

fn ignored(path: &Utf8Path, message: &str, fix: String) -> Diagnostic {
    Origin::start(path.as_str(), "").warning("ignored", message, fix)
}
