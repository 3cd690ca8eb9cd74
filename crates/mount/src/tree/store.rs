//! A tree as a file: a header with the format's version, the digest of the rest, and the tree in postcard.

use super::Node;
use crate::digest::Digest;

const HEADER: &[u8] = b"bailiwick tree 1\n";

pub(crate) fn encode(tree: &Node) -> Vec<u8> {
    let start = HEADER.len() + blake3::OUT_LEN;
    let mut bytes = Vec::with_capacity(start + tree.files() as usize * 96);
    bytes.extend(HEADER);
    bytes.resize(start, 0);
    // Appending to a vector cannot fail, and `decode` would refuse the empty result.
    let mut bytes = postcard::to_io(tree, bytes).unwrap_or_default();
    if let Some((digest, body)) = bytes.get_mut(HEADER.len()..).and_then(<[u8]>::split_first_chunk_mut) {
        *digest = *Digest::of(body).as_bytes();
    }
    bytes
}

/// `None` if the bytes are damaged, or in another format.
pub(crate) fn decode(bytes: &[u8]) -> Option<Node> {
    let (digest, body) = bytes.strip_prefix(HEADER)?.split_first_chunk()?;
    (Digest::of(body).as_bytes() == digest).then(|| postcard::from_bytes(body).ok())?
}
