//! Where two trees differ.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Kind, Node, Oddity};

type Pair<'a> = (&'a OsStr, Option<&'a Node>, Option<&'a Node>);

/// The entries of two folders, side by side.
pub(super) fn pairs<'a>(left: Option<&'a Node>, right: Option<&'a Node>) -> Vec<Pair<'a>> {
    let [mut left, mut right] =
        [left, right].map(|side| side.map_or(&[][..], Node::entries).iter().peekable());
    let next = || {
        let name = [left.peek(), right.peek()].into_iter().flatten().map(|&(name, _)| name).min()?;
        let [left, right] = [&mut left, &mut right]
            .map(|side| side.next_if(|(other, _)| other == name).map(|(_, node)| node));
        Some((name.as_os_str(), left, right))
    };
    std::iter::from_fn(next).collect()
}

/// A place where two trees differ, and are not both folders.
#[derive(Clone, Debug)]
pub(crate) struct Difference<'a> {
    pub(crate) path: PathBuf,
    pub(crate) before: Option<&'a Node>,
    pub(crate) after: Option<&'a Node>,
}

impl Difference<'_> {
    pub(crate) fn is_torn(&self) -> bool {
        self.after.is_some_and(|node| matches!(node.kind, Kind::Other(Oddity::Torn)))
    }
}

/// Every place where two folders differ, in the order of their paths.
pub(crate) fn differences<'a>(before: &'a Node, after: &'a Node) -> Vec<Difference<'a>> {
    coarse_differences(before, after, &|_, _| false)
}

/// Each difference costs an apply about a kilobyte of memory, and a whole folder next to nothing.
const MOST_IN_A_FOLDER: usize = 25_000;
/// Below this, making the differences one by one takes no time worth saving.
const FEW: usize = 500;

/// The same, but if `may_join` accepts it, a folder is one difference when all of its files are new or changed, most
/// of many are, or very many are.
pub(crate) fn coarse_differences<'a>(
    before: &'a Node,
    after: &'a Node,
    may_join: MayJoin<'_>,
) -> Vec<Difference<'a>> {
    let mut found = Vec::new();
    compare(Path::new(""), before, after, may_join, &mut found);
    found
}

type MayJoin<'a> = &'a dyn Fn(&Path, &Node) -> bool;

fn compare<'a>(
    folder: &Path,
    before: &'a Node,
    after: &'a Node,
    may_join: MayJoin<'_>,
    found: &mut Vec<Difference<'a>>,
) {
    for (name, before, after) in pairs(Some(before), Some(after)) {
        if before.zip(after).is_some_and(|(before, after)| before.same(after)) {
            continue;
        }
        let (path, start) = (folder.join(name), found.len());
        if let Some((before, after)) =
            before.zip(after).filter(|(before, after)| before.is_folder() && after.is_folder())
        {
            compare(&path, before, after, may_join, found);
            if !may_join(&path, after) || !is_worth_joining(found.get(start..).unwrap_or_default(), after) {
                continue;
            }
            found.truncate(start);
        }
        found.push(Difference { path, before, after });
    }
}

/// Moving a file into place, and the old one out, costs more than writing a small file.
fn is_worth_joining(inner: &[Difference<'_>], folder: &Node) -> bool {
    let written = || inner.iter().filter_map(|difference| difference.after);
    let (files, bytes): (u64, u64) = (written().map(Node::files).sum(), written().map(Node::bytes).sum());
    let is_most = files + inner.len() as u64 >= folder.files() && bytes >= folder.bytes() / 2;
    files >= folder.files() || inner.len() > FEW && is_most || inner.len() > MOST_IN_A_FOLDER
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn most_of_many_changes_or_very_many_become_one_where_that_is_allowed() {
        let folder = |entries| Node::new(Kind::folder(entries));
        let count = |files: usize, changed: usize, untouched: &str, may_join| {
            let [before, after] = ["old", "new"].map(|text| {
                let file =
                    |at| (format!("{at:06}").into(), Node::file(if at < changed { text } else { untouched }));
                folder(vec![("kb".into(), folder((0..files).map(file).collect()))])
            });
            coarse_differences(&before, &after, &|_, _| may_join).len()
        };
        assert_eq!([count(100, 90, "old", true), count(100, 100, "old", true)], [90, 1]);
        assert_eq!([count(1_500, 700, "old", true), count(1_500, 800, "old", true)], [700, 1]);
        assert_eq!([count(1_500, 800, "longer", true), count(1_500, 800, "old", false)], [800, 800]);
        assert_eq!(count(MOST_IN_A_FOLDER + 2, MOST_IN_A_FOLDER + 1, &"long".repeat(30_000), true), 1);
    }
}
