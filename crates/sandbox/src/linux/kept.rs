//! A home that is kept: where it may be, and what an earlier start has left in it.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use bailiwick_policy::Access;
use rustix::fs::AtFlags;

use super::layout::{GRANTED, LIST_OF_LINKS, PRIVATE_HOME, Trail, is_made_for_git, locate, read_small};
use super::plan::Plan;
use crate::{Error, Sandbox};

/// A kept home is granted whole, so it would be a way around the protection of anything that it holds.
pub(super) fn check(sandbox: &Sandbox) -> Result<(), Error> {
    let (Some(home), policy) = (&sandbox.home, &sandbox.policy) else { return Ok(()) };
    let guarded = sandbox.protected.iter().chain(&sandbox.concealed).map(|path| Trail::follow(path).end);
    if let Some(path) = guarded.chain([policy.root().into()]).find(|path| path.starts_with(home)) {
        return Err(unfit(home, format!("it holds {}", path.display())));
    }
    if let Some(verdict) = policy.restriction(Access::Write, home) {
        return Err(unfit(home, verdict.to_string()));
    }
    match policy.regions().into_iter().find(|region| region.path.starts_with(PRIVATE_HOME)) {
        Some(region) => {
            Err(unfit(home, format!("a rule names {}, and must name its path on the host", region.path)))
        }
        None => Ok(()),
    }
}

/// Removes the links of earlier starts that this one does not want, and fails if the home has something of its own
/// where a path that a rule names is to be found.
pub(super) fn tidy(plan: &Plan) -> Result<(), Error> {
    let (Some(home), Some(real)) = (&plan.sandbox.home, plan.sandbox.policy.home()) else { return Ok(()) };
    let (real, wanted) = (real.as_std_path(), &plan.layout.home_links);
    let target_of = |name: &Path| home.join(name).read_link().ok();
    // The command may have written the list.
    for name in read_small(&home.join(LIST_OF_LINKS)).unwrap_or_default().lines().map(Path::new) {
        let is_stale = |target: PathBuf| {
            (target.starts_with(GRANTED) || target == real.join(name))
                && !wanted.contains(&(name.into(), target))
        };
        if name.is_relative() && name.iter().all(|part| part != "..") && target_of(name).is_some_and(is_stale)
        {
            remove(&home.join(name), AtFlags::empty());
            let folders = name.ancestors().skip(1).filter(|folder| folder.parent().is_some());
            folders.for_each(|folder| remove(&home.join(folder), AtFlags::REMOVEDIR));
        }
    }

    let named: Vec<_> = plan.sandbox.policy.regions().into_iter().map(|region| region.path).collect();
    for (name, target) in wanted {
        let path = home.join(name);
        if is_made_for_git(name, &path) {
            remove(&path, AtFlags::empty());
        }
        let is_taken = path.symlink_metadata().is_ok() && target_of(name).as_ref() != Some(target);
        if is_taken && named.iter().any(|named| *named == real.join(name)) {
            let name = name.display();
            return Err(unfit(
                home,
                format!("its own `{name}` would hide the granted `~/{name}`; move it, or drop the grant"),
            ));
        }
    }
    Ok(())
}

/// Follows no link, which a command could have put on the way.
fn remove(path: &Path, flags: AtFlags) {
    let folder: Option<OwnedFd> = path.parent().and_then(|folder| locate(folder).ok());
    if let Some((folder, name)) = folder.zip(path.file_name()) {
        let _ = rustix::fs::unlinkat(folder, name, flags);
    }
}

fn unfit(home: &Path, why: String) -> Error {
    Error::Invalid(format!("cannot keep the home in {}: {why}", home.display()))
}
