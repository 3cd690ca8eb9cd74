//! What the last apply put in an image, and whether all of it reached the disk.
//!
//! Flushing an image would cost more than building it. So only the record is flushed, and the first use after the
//! machine has restarted reads the content again. A file that differs, though its stamp says that nobody has written
//! to it, was torn by a crash.

use std::path::PathBuf;

use super::record::{Locked, PLACED};
use crate::error::Result;
use crate::tree::{Hashing, Node, Scan, differences, store};

impl Locked {
    /// If this is lost, all that is writable counts as work and all else is written again.
    pub(crate) fn placed(&self) -> Result<Node> {
        let bytes = self.home.read(PLACED).unwrap_or_default();
        Ok(store::decode(&bytes, &self.home.path().join(PLACED))?.unwrap_or_else(Node::empty_folder))
    }

    /// Whether the machine has restarted since the content was written or last read.
    pub(crate) fn may_be_torn(&self) -> bool {
        self.home.open_file(PLACED).is_ok_and(|(file, _)| !store::is_of_this_boot(file))
    }

    /// Reads the content again, and returns the first torn file. If there is none, that holds until the next restart.
    pub(super) fn find_torn(&self) -> Result<Option<PathBuf>> {
        let (placed, skipped) = (self.placed()?, self.untracked([]));
        let scan = Scan::new(Hashing::Familiar, &|_| {}).skipping(&skipped).doubting(true);
        let found = scan.folder(&self.root, Some(&placed))?;
        let torn = differences(&placed, &found).into_iter().find(|change| change.is_torn());
        if torn.is_none()
            && let Err(error) = self.publish(PLACED, &store::encode(&placed))
        {
            tracing::debug!(%error, "the image will be read again when it is next opened");
        }
        Ok(torn.map(|change| change.path))
    }
}
