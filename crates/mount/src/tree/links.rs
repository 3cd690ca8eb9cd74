//! Where a link leads, worked out in a tree and not on the disk.

use std::ffi::OsStr;
use std::path::{Component, Path};

use super::{Kind, Node};

/// As many links as Linux follows in one path.
const MAX_HOPS: usize = 40;

/// Whether the link at `path` leads to a place in `root`, by way of any other links. The place need not exist.
pub(crate) fn stays_inside(root: &Node, path: &Path) -> bool {
    let mut trail: Vec<&OsStr> = Vec::new();
    let mut ahead: Vec<Component<'_>> = path.components().rev().collect();
    let mut hops = 0;
    while let Some(step) = ahead.pop() {
        match step {
            Component::CurDir => {}
            Component::ParentDir if trail.pop().is_some() => {}
            Component::Normal(name) => {
                let node = trail.iter().chain([&name]).try_fold(root, |folder, name| folder.child(name));
                match node.map(|node| &node.kind) {
                    Some(Kind::Link(_)) if hops == MAX_HOPS => return false,
                    Some(Kind::Link(target)) => {
                        hops += 1;
                        ahead.extend(Path::new(target).components().rev());
                    }
                    _ => trail.push(name),
                }
            }
            _ => return false,
        }
    }
    true
}
