//! A tree as a file: a line with the format's version and the machine's boot id, the digest of the rest, and the
//! tree in postcard.
//!
//! A stamp vouches for what the kernel holds, which a power cut may keep from reaching the disk. So it is good only
//! for the boot that took it.

use std::path::Path;
use std::sync::LazyLock;

use super::Node;
use crate::digest::Digest;
use crate::error::Result;
use crate::format::{FORMAT, refuse_newer};

const NAME: &str = "bailiwick tree ";

/// Where the system has no boot id, every boot is taken for the same.
static FIRST_LINE: LazyLock<String> = LazyLock::new(|| {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{NAME}{FORMAT} {}\n", boot.trim())
});

pub(crate) fn encode(tree: &Node) -> Vec<u8> {
    let start = FIRST_LINE.len() + blake3::OUT_LEN;
    let mut bytes = Vec::with_capacity(start + tree.files() as usize * 96);
    bytes.extend(FIRST_LINE.as_bytes());
    bytes.resize(start, 0);
    // Appending to a vector cannot fail, and `decode` would refuse the empty result.
    let mut bytes = postcard::to_io(tree, bytes).unwrap_or_default();
    if let Some((digest, body)) = bytes.get_mut(FIRST_LINE.len()..).and_then(<[u8]>::split_first_chunk_mut) {
        *digest = *Digest::of(body).as_bytes();
    }
    bytes
}

/// `None` if the bytes of the file at `path` are damaged. A newer format is an error.
pub(crate) fn decode(bytes: &[u8], path: &Path) -> Result<Option<Node>> {
    let split = || {
        let mut parts = bytes.strip_prefix(NAME.as_bytes())?.splitn(2, |&byte| byte == b'\n');
        let format = str::from_utf8(parts.next()?).ok()?.split(' ').next()?.parse().ok()?;
        Some((format, parts.next().unwrap_or_default()))
    };
    let Some((format, rest)) = split() else { return Ok(None) };
    refuse_newer(format, path)?;
    let whole = rest.split_first_chunk().filter(|(digest, body)| Digest::of(body).as_bytes() == *digest);
    Ok(whole.and_then(|(_, body)| postcard::from_bytes(body).ok()))
}

/// Whether a stored tree was written since the machine last started. This reads only its first line.
pub(crate) fn is_of_this_boot(mut stored: impl std::io::Read) -> bool {
    let mut line = vec![0; FIRST_LINE.len()];
    stored.read_exact(&mut line).is_ok() && line == FIRST_LINE.as_bytes()
}
