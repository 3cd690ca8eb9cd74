//! What a session can leave on a file or folder without changing its content: modes and extended attributes.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use crate::image::record::Record;
use crate::path::CONTEXT_FILE;
use crate::tree::{Dir, Node};

/// The placed files and folders in the writable paths that a fresh image would not have as they are.
pub(super) fn marked(root: &Dir, record: &Record, placed: &Node, scanned: &Node) -> Vec<PathBuf> {
    // No session can write this file, so its mode shows the umask that the image was made under.
    let context = root.path().join(CONTEXT_FILE).symlink_metadata();
    let plain = context.map_or(0o644, |context| context.mode() & 0o644);
    let mut marked = Vec::new();
    scanned.walk(&mut |path, node| {
        if !record.terms.is_writable(path) {
            return !record.terms.is_read_only(path);
        }
        let is_placed = (node.is_file() || node.is_folder()) && placed.get(path).is_some();
        let is_marked = is_placed && is_marked(&root.path().join(path), plain);
        marked.extend(is_marked.then(|| path.to_owned()));
        is_placed && !is_marked
    });
    marked
}

fn is_marked(path: &Path, plain: u32) -> bool {
    let Ok(found) = path.symlink_metadata() else { return true };
    let runnable = plain | (plain & 0o444) >> 2;
    let is_plain = match found.is_dir() {
        // A folder inherits the set-group-id bit.
        true => found.mode() & 0o5777 == runnable,
        false => [plain, runnable].contains(&(found.mode() & 0o7777)),
    };
    !is_plain || has_attributes(path)
}

/// Security labels are the system's, and a fresh file has them too.
fn has_attributes(path: &Path) -> bool {
    let mut names = [0u8; 1024];
    match rustix::fs::llistxattr(path, &mut names[..]) {
        Ok(length) => (names.get(..length).unwrap_or_default().split(|&byte| byte == 0))
            .any(|name| !name.is_empty() && !name.starts_with(b"security.")),
        Err(error) => error != Errno::NOTSUP,
    }
}
