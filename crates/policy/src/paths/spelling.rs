//! Paths as bytes: splitting and normalising them without the disk, and without allocating.

use camino::{Utf8Path, Utf8PathBuf};
use smallvec::SmallVec;

/// The names in a path, without the empty ones and `.`.
#[inline]
pub(crate) fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !matches!(name, [] | [b'.']))
}

/// The names from `/` down to `path`, which starts at `base` unless it is absolute.
pub(crate) fn normalise<'a>(base: &'a [u8], path: &'a [u8]) -> SmallVec<[&'a [u8]; 64]> {
    let base = if path.starts_with(b"/") { &[] } else { base };
    let mut names = SmallVec::new();
    for name in segments(base).chain(segments(path)) {
        if name == b".." {
            names.pop();
        } else {
            names.push(name);
        }
    }
    names
}

pub(crate) fn absolute(base: &[u8], path: &[u8]) -> Vec<u8> {
    [b"/".to_vec(), normalise(base, path).join(&b'/')].concat()
}

/// An absolute path without `.`, `..` and `//`. A relative one is left as it is.
pub(crate) fn tidy(path: &Utf8Path) -> Utf8PathBuf {
    if !path.as_str().starts_with('/') {
        return path.to_owned();
    }
    String::from_utf8_lossy(&absolute(b"/", path.as_str().as_bytes())).as_ref().into()
}
