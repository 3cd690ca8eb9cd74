//! Where a file system ignores case, `.ENV` finds `.env`, and no rule would be consulted about the real name. So a name
//! is found only as it is listed.

use std::ffi::{OsStr, OsString};
use std::os::fd::BorrowedFd;

use foldhash::HashSet;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::Server;
use super::names::Place;
use crate::disk::{self, Identity, Stamp};

/// The names in the folder that was last listed for their spelling.
#[derive(Default)]
pub(super) struct Spellings {
    folder: Option<(Identity, Stamp)>,
    names: HashSet<OsString>,
}

impl Spellings {
    fn lists(&mut self, folder: BorrowedFd<'_>, name: &OsStr) -> Result<bool, Errno> {
        let status = disk::status(folder)?;
        let version @ (_, stamp) = (Identity::of(&status), Stamp::of(&status));
        if self.folder != Some(version) || !self.names.contains(name) {
            let lasts = stamp.is_settled();
            *self = Self::default();
            disk::each_entry(disk::open_beneath(folder, b".", OFlags::RDONLY)?, |entry, _| {
                self.names.insert(entry.to_owned());
                Ok(())
            })?;
            self.folder = lasts.then_some(version);
        }
        Ok(self.names.contains(name))
    }
}

impl Server {
    /// Whether an entry that was found has this very name.
    pub(super) fn is_spelled_exactly(&mut self, place: &Place<'_>) -> Result<bool, Errno> {
        let (name, folder) = (place.name, self.nodes.folder_mut(place.parent)?);
        let other =
            [name.to_ascii_uppercase(), name.to_ascii_lowercase()].into_iter().find(|other| other != name);
        if let (None, Some(other)) = (folder.heeds_case, &other) {
            folder.heeds_case = Some(disk::status_in(place.folder, other).err() == Some(Errno::NOENT));
        }
        let has_no_case = other.is_none() && name.is_ascii();
        if folder.heeds_case == Some(true) || has_no_case || folder.children.contains_key(name) {
            return Ok(true);
        }
        self.spellings.lists(place.folder, name)
    }
}
