//! What Claude Code's `Glob` and `Grep` tools would read.

use bailiwick_policy::{Access, Coverage, Decision, OnDisk, Request};
use camino::{Utf8Path, Utf8PathBuf};
use ignore::overrides::OverrideBuilder;
use ignore::types::TypesBuilder;
use ignore::{Walk, WalkBuilder};

use super::call::{Answer, answer};

/// The folder that a glob lists from, unless it could climb out of it later.
pub(super) fn glob_start(folder: &str, pattern: &str) -> Option<Utf8PathBuf> {
    let wildcard = pattern.find(['*', '?', '[', '{']).unwrap_or(pattern.len());
    let (start, rest) = pattern.split_at(pattern.get(..wildcard)?.rfind('/').map_or(0, |slash| slash + 1));
    let climbs = rest.split(['/', '{', ',', '}']).any(|name| name == "..")
        || rest.contains("{/")
        || rest.contains(",/");
    (!climbs).then(|| Utf8Path::new(folder).join(start))
}

/// A search prints from every file beneath its folder, so one that would reach a refused file needs approval.
pub(super) fn grep(
    policy: &OnDisk,
    cwd: &Utf8Path,
    path: &str,
    globs: Option<&str>,
    kind: Option<&str>,
) -> Answer {
    let whole = answer(&policy.decide_in(cwd, &Request::Read(path.into())));
    let home = path
        .strip_prefix('~')
        .filter(|rest| rest.is_empty() || rest.starts_with('/'))
        .zip(policy.policy().home());
    let folder = home.map_or_else(|| cwd.join(path), |(rest, home)| format!("{home}{rest}").into());
    let Some(folder) = folder.canonicalize_utf8().ok().filter(|_| whole.0 == Decision::Allow) else {
        return whole;
    };
    if policy.policy().beneath(Access::Read, &folder) == Coverage::Allowed {
        return whole;
    }
    let Ok(files) = ripgrep_walk(cwd, &folder, globs, kind) else {
        return (Decision::Escalate, "the search's `glob` or `type` is not understood".to_owned());
    };
    let mut files = files.flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let refused = files.find_map(|file| {
        Some(policy.policy().read(file.path()))
            .filter(|verdict| !verdict.is_allowed())
            .map(|verdict| verdict.to_string())
    });
    refused.map_or(whole, |reason| {
        (Decision::Escalate, format!("the search would read a file that it may not: {reason}"))
    })
}

/// The files that ripgrep reads, hidden ones included.
fn ripgrep_walk(
    cwd: &Utf8Path,
    folder: &Utf8Path,
    globs: Option<&str>,
    kind: Option<&str>,
) -> Result<Walk, ignore::Error> {
    let mut overrides = OverrideBuilder::new(cwd);
    for word in globs.unwrap_or_default().split_whitespace() {
        // Commas separate globs too, except between braces.
        for glob in
            word.split(|character| character == ',' && !word.contains('{')).filter(|glob| !glob.is_empty())
        {
            overrides.add(glob)?;
        }
    }
    let mut types = TypesBuilder::new();
    if let Some(kind) = kind {
        types.add_defaults().select(kind);
    }
    let mut walk = WalkBuilder::new(folder);
    walk.hidden(false)
        .add_custom_ignore_filename(".rgignore")
        .filter_entry(|entry| entry.file_name() != ".git");
    Ok(walk.overrides(overrides.build()?).types(types.build()?).build())
}
