//! Following the links in a path, as the kernel would.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use camino::{Utf8Path, Utf8PathBuf};

/// As many links as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// The absolute path without links, though its last names need not exist yet. One that leads nowhere stays as it is.
pub fn real_path(path: &Utf8Path) -> Utf8PathBuf {
    let path = camino::absolute_utf8(path).unwrap_or_else(|_| path.to_owned());
    real_beneath("".into(), &path).unwrap_or(path)
}

/// Where `rest` leads from a real folder, which is not looked at again.
pub(super) fn real_beneath(folder: &Utf8Path, rest: &Utf8Path) -> Option<Utf8PathBuf> {
    resolve(folder.into(), rest.as_std_path())?.real.try_into().ok()
}

/// Where a path leads.
#[derive(Debug)]
pub(super) struct Route {
    pub(super) real: PathBuf,
    /// The path as it stood at each link that was followed.
    pub(super) spellings: Vec<PathBuf>,
    pub(super) exists: bool,
}

/// Follows the links in `path`, from the real folder `start`. What does not exist yet is taken as written.
pub(super) fn resolve(start: PathBuf, path: &Path) -> Option<Route> {
    let mut route = Route { real: start, spellings: Vec::new(), exists: true };
    let mut remaining = path.to_owned();
    // Nothing is beneath a missing name, until a `..` leads out again.
    let (mut is_folder, mut is_in_missing) = (true, false);
    'relinked: loop {
        let mut components = remaining.components();
        while let Some(component) = components.next() {
            if !is_folder {
                return None;
            }
            match component {
                Component::CurDir => continue,
                Component::ParentDir => {
                    route.real.pop();
                    is_in_missing = false;
                }
                _ => route.real.push(component),
            }
            if is_in_missing || !matches!(component, Component::Normal(_)) {
                continue;
            }
            match route.real.symlink_metadata() {
                Ok(found) if found.is_symlink() => {
                    // What `/proc/self` and its kin mean here is not what they mean to the agent.
                    if route.spellings.len() == MAX_LINKS || route.real.starts_with("/proc") {
                        return None;
                    }
                    let rest = components.as_path();
                    route.spellings.push(if climbs_out(rest) {
                        route.real.clone()
                    } else {
                        route.real.join(rest)
                    });
                    remaining = route.real.read_link().ok()?.join(rest);
                    route.real.pop();
                    continue 'relinked;
                }
                Ok(found) => (is_folder, route.exists) = (found.is_dir(), true),
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    (route.exists, is_in_missing) = (false, true)
                }
                Err(_) => return None,
            }
        }
        return Some(route);
    }
}

/// Whether `..` takes a relative path above where it starts.
fn climbs_out(path: &Path) -> bool {
    let step = |depth: usize, component| match component {
        Component::ParentDir => depth.checked_sub(1),
        _ => Some(depth + usize::from(component != Component::CurDir)),
    };
    path.components().try_fold(0, step).is_none()
}
