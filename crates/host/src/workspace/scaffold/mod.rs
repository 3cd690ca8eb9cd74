//! A new workspace that works as it is.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};

use bailiwick_resolve::deployed::Deployment;
use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

use super::Error;

const FILES: [(&str, &str); 10] = [
    ("AGENTS.md", include_str!("defaults.txt")),
    ("policy.yaml", include_str!("policy.txt")),
    (".gitignore", include_str!("gitignore.txt")),
    ("agents/assistant/agent.md", include_str!("agent.txt")),
    ("knowledge/handbook/style.md", include_str!("knowledge.txt")),
    ("skills/summarise/SKILL.md", include_str!("skill.txt")),
    ("flows/report.md", include_str!("flow.txt")),
    ("evals/assistant.md", include_str!("eval.txt")),
    ("manifests/report.yaml", include_str!("manifest.txt")),
    ("templates/report.hbs", include_str!("template.txt")),
];

/// What [`init`] did.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Scaffolded {
    /// The files that it wrote.
    pub created: Vec<Utf8PathBuf>,
    /// The files that were there already, and that it left alone.
    pub kept: Vec<Utf8PathBuf>,
}

/// Writes a small workspace into `folder`. It never changes a file that exists.
///
/// # Errors
/// If a file or a folder cannot be made.
pub fn init(folder: &Utf8Path) -> Result<Scaffolded, Error> {
    if Deployment::of(folder).map_err(Error::of("open", folder))?.is_some() {
        let cause = std::io::Error::other("it is a deployed workspace; change its source, and deploy that");
        return Err(Error::of("write in", folder)(cause));
    }
    let mut scaffolded = Scaffolded::default();
    for (name, text) in FILES {
        let path = folder.join(name);
        let parent = path.parent().unwrap_or(folder);
        fs::create_dir_all(parent).map_err(Error::of("make the folder", parent))?;
        match File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())) {
            Ok(()) => scaffolded.created.push(path),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => scaffolded.kept.push(path),
            Err(error) => return Err(Error::of("write", &path)(error)),
        }
    }
    Ok(scaffolded)
}
