//! Fitting a git index to a copy of its work tree (gitformat-index(5), version 2).
//!
//! An index holds what `stat` said of each file. With the original's figures, the agent's first `git status`
//! would read every file again, and in a read-only repository so would every later one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::Stat;

use crate::tree::{Node, Stamp};

/// An entry starts with ten 32-bit fields, and its id is followed by 16 bits of flags.
const STAT_LENGTH: usize = 40;
const FLAGS_LENGTH: usize = 2;

/// `None` if `index` is not in version 2.
pub(super) fn restamp(index: &mut [u8], id_length: usize, copy: &Node, owner: &Stat) -> Option<()> {
    let (body, checksum) = index.split_at_mut_checked(index.len().checked_sub(id_length)?)?;
    let (header, mut rest) = body.split_first_chunk_mut::<12>()?;
    let count = u32::from_be_bytes(header.strip_prefix(b"DIRC\0\0\0\x02")?.try_into().ok()?);
    let name_start = STAT_LENGTH + id_length + FLAGS_LENGTH;
    for _ in 0..count {
        let name_length = rest.get(name_start..)?.iter().position(|&byte| byte == 0)?;
        let (entry, next) = rest.split_at_mut_checked((name_start + name_length + 1).next_multiple_of(8))?;
        let file = copy.get(OsStr::from_bytes(entry.get(name_start..name_start + name_length)?));
        let stamp = file.filter(|file| !file.is_folder()).map_or(Stamp::NONE, |file| file.stamp);
        for (slot, value) in entry.chunks_exact_mut(4).zip(fields(stamp, owner)) {
            if let Some(value) = value {
                slot.copy_from_slice(&value.to_be_bytes());
            }
        }
        rest = next;
    }
    // Zeros mean "not computed". Git accepts that, and only git reads SHA-256 repositories.
    checksum.fill(0);
    if let Ok(checksum) = <&mut [u8; 20]>::try_from(checksum) {
        *checksum = sha1_smol::Sha1::from(body).digest().bytes();
    }
    Some(())
}

/// The ten fields, cut to 32 bits as git cuts them. The mode stays. A size of zero makes git look at the content.
fn fields(stamp: Stamp, owner: &Stat) -> [Option<u32>; 10] {
    let split = |time: i64| ((time / 1_000_000_000) as u32, (time % 1_000_000_000) as u32);
    let (changed, modified) = (split(stamp.changed), split(stamp.modified));
    [
        Some(changed.0),
        Some(changed.1),
        Some(modified.0),
        Some(modified.1),
        Some(owner.st_dev as u32),
        Some(stamp.inode as u32),
        None,
        Some(owner.st_uid),
        Some(owner.st_gid),
        Some(if stamp == Stamp::NONE { 0 } else { stamp.size as u32 }),
    ]
}
