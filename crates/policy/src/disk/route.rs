//! Following the links in a path, as the kernel would.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use camino::{Utf8Path, Utf8PathBuf};

/// As many links as Linux follows in one path.
const MAX_LINKS: usize = 40;

pub(super) fn real_or_same(path: &Utf8Path) -> Utf8PathBuf {
    resolve(path.as_std_path())
        .and_then(|route| route.real.try_into().ok())
        .unwrap_or_else(|| path.to_owned())
}

/// Where a path leads.
#[derive(Debug)]
pub(super) struct Route {
    pub(super) real: PathBuf,
    /// The path as it stood at each link that was followed.
    pub(super) spellings: Vec<PathBuf>,
    pub(super) exists: bool,
}

/// Follows the links in an absolute path. What does not exist yet is taken as written.
pub(super) fn resolve(path: &Path) -> Option<Route> {
    let mut route = Route { real: PathBuf::new(), spellings: Vec::new(), exists: true };
    let mut remaining = path.to_owned();
    let mut is_folder = true;
    'relinked: loop {
        let mut components = remaining.components();
        while let Some(component) = components.next() {
            if !is_folder {
                return None;
            }
            match component {
                Component::CurDir => continue,
                Component::ParentDir => drop(route.real.pop()),
                _ => route.real.push(component),
            }
            if !matches!(component, Component::Normal(_)) {
                continue;
            }
            match route.real.symlink_metadata() {
                Ok(found) if found.is_symlink() => {
                    // What `/proc/self` and its kin mean here is not what they mean to the agent.
                    if route.spellings.len() == MAX_LINKS || route.real.starts_with("/proc") {
                        return None;
                    }
                    let rest = components.as_path();
                    // With `..` ahead, the rest no longer lies beneath the link.
                    let climbs = rest.components().any(|component| component == Component::ParentDir);
                    route.spellings.push(if climbs { route.real.clone() } else { route.real.join(rest) });
                    remaining = route.real.read_link().ok()?.join(rest);
                    route.real.pop();
                    continue 'relinked;
                }
                Ok(found) => (is_folder, route.exists) = (found.is_dir(), true),
                Err(error) if error.kind() == ErrorKind::NotFound => route.exists = false,
                Err(_) => return None,
            }
        }
        return Some(route);
    }
}
