//! Plans, changes and harvests, as people read them.

use bailiwick_manifest::Mode;
use bailiwick_mount::{
    Applied, Change, ChangeKind, Content, Entry, Harvest, MountPlan, Outcome, Preview, Pruned,
};
use camino::Utf8Path;
use indicatif::HumanBytes;

use crate::context::counted;

/// How many lines of a list that the agent can make endless are shown.
const MAX_SHOWN: usize = 40;

pub(super) fn plan(plan: &MountPlan) -> String {
    let terms = plan.terms();
    let paths: Vec<_> = plan.entries().iter().map(entry_path).collect();
    let width = paths.iter().map(|path| path.chars().count()).max().unwrap_or(0).min(60);
    let entries = plan.entries().iter().zip(paths).map(|(entry, path)| {
        let mode = if entry.mode == Mode::ReadWrite { "rw" } else { "ro" };
        format!("  {mode}  {path:width$}  {}", content(&entry.content)).trim_end().to_owned()
    });
    let layers = terms.policy.iter().chain(&terms.narrowings).map(|layer| layer.name.as_str());
    let lists = [
        ("env", terms.env.iter().map(|variable| variable.name.as_str()).collect::<Vec<_>>()),
        ("credentials", terms.credentials.iter().map(|credential| credential.name.as_str()).collect()),
        ("policy", layers.collect()),
    ];
    let lists = lists
        .iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(title, names)| format!("{title}: {}", names.join(", ")));
    lines([name(plan), format!("key: {}", plan.key())].into_iter().chain(entries).chain(lists))
}

pub(super) fn preview(plan: &MountPlan, preview: &Preview, folder: &Utf8Path) -> String {
    let heading = match preview.outcome {
        Outcome::Applied => format!("Applying {} to {folder} would change it", name(plan)),
        Outcome::Unchanged => format!("Applying {} to {folder} would leave it unchanged", name(plan)),
    };
    let terms = preview.changed_terms.iter().map(|term| format!("  ~ {term} (a setting)"));
    lines(
        [heading, format!("key: {}", plan.key())]
            .into_iter()
            .chain(preview.changes.iter().map(change))
            .chain(terms),
    )
}

pub(super) fn applied(plan: &MountPlan, applied: &Applied, folder: &Utf8Path) -> String {
    let (kept, done): (Vec<_>, Vec<_>) =
        applied.changes.iter().partition(|change| change.kind == ChangeKind::Keep);
    let (removed, written): (Vec<_>, Vec<_>) =
        done.into_iter().partition(|change| change.kind == ChangeKind::Remove);
    let total = |changes: &[&Change]| {
        amount(changes.iter().map(|c| c.files).sum(), changes.iter().map(|c| c.bytes).sum())
    };
    let removed = match removed.iter().any(|change| change.files > 0) {
        true => format!("; removed {}", total(&removed)),
        false => String::new(),
    };
    let heading = match applied.outcome {
        Outcome::Applied => format!("applied {} to {folder}: wrote {}{removed}", name(plan), total(&written)),
        Outcome::Unchanged => format!("unchanged: {folder} already holds {}", name(plan)),
    };
    lines([heading, format!("key: {}", plan.key())].into_iter().chain(kept.into_iter().map(change)))
}

pub(super) fn harvest(harvest: &Harvest, out: &Utf8Path) -> String {
    let total = amount(harvest.files.len() as u64, harvest.files.iter().map(|file| file.size).sum());
    let files = harvest.files.iter().map(|file| {
        format!(
            "{:.12}  {:>10}  {}",
            file.digest,
            HumanBytes(file.size).to_string(),
            file.path.escape_debug()
        )
    });
    let files = abridged(files).map(|line| format!("  {line}"));
    lines([format!("harvested {total} into {out}")].into_iter().chain(files))
}

/// The start of one of a harvest's lists.
pub(super) fn abridged(lines: impl ExactSizeIterator<Item = String>) -> impl Iterator<Item = String> {
    let rest = lines.len().saturating_sub(MAX_SHOWN);
    lines.take(MAX_SHOWN).chain((rest > 0).then(|| format!("and {rest} more, listed in harvest.json")))
}

pub(super) fn pruned(pruned: Pruned) -> String {
    format!("removed {} from the cache, {}\n", counted(pruned.entries, "item"), HumanBytes(pruned.bytes))
}

fn name(plan: &MountPlan) -> String {
    format!("{}@{}", plan.terms().slug, plan.terms().version)
}

fn entry_path(entry: &Entry) -> String {
    let is_folder = matches!(entry.content, Content::Folder | Content::Repository(_));
    format!("{}{}", entry.path.as_str().escape_debug(), if is_folder { "/" } else { "" })
}

fn content(content: &Content) -> String {
    match content {
        Content::Folder => String::new(),
        Content::Text { text, .. } => HumanBytes(text.len() as u64).to_string(),
        Content::Files(files) => amount(files.files, files.bytes),
        Content::Repository(repository) => {
            let branch = repository.branch.as_ref().map(|branch| format!(" ({branch})")).unwrap_or_default();
            format!("{} at {:.12}{branch}", repository.url, repository.commit)
        }
    }
}

fn change(change: &Change) -> String {
    let path = change.path.escape_debug();
    let size = if change.path.ends_with('/') && change.files > 0 {
        format!("  ({})", amount(change.files, change.bytes))
    } else {
        String::new()
    };
    match change.kind {
        ChangeKind::Add => format!("  + {path}{size}"),
        ChangeKind::Update => format!("  ~ {path}{}", change.diff.as_deref().map(hunks).unwrap_or_default()),
        ChangeKind::Remove => format!("  - {path}{size}"),
        ChangeKind::Keep => format!("  = {path}  (the agent's version stays)"),
    }
}

/// A diff's lines, indented. The agent may have written them, so they cannot steer the terminal.
fn hunks(diff: &str) -> String {
    let lines = diff.lines().skip(1).filter_map(|line| line.split_at_checked(1));
    let line = |(sign, text): (&str, &str)| match sign {
        "@" => "\n        ...".to_owned(),
        _ => format!(
            "\n      {sign} {}",
            text.replace(|letter: char| letter.is_control() && letter != '\t', "")
        ),
    };
    lines.filter(|&(sign, _)| sign != "\\").map(line).collect()
}

fn amount(files: u64, bytes: u64) -> String {
    format!("{}, {}", counted(files, "file"), HumanBytes(bytes))
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.map(|line| line + "\n").collect()
}
