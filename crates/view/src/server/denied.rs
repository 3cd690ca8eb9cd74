//! What is said of a denied name, where the plain truth would mislead the one who asks. Nothing here opens it.

use std::path::{Path, PathBuf};

use bailiwick_policy::Access;
use rustix::fs::{FileType, OFlags, Statx};
use rustix::io::Errno;

use super::{Outcome, Server};

use crate::disk::{self, Identity};
use crate::gate::Visibility;
use crate::git::command::Intent;
use crate::wire::Call;

impl Server {
    /// The status of the request's node, as its caller is to see it.
    pub(super) fn status_for(&mut self, call: &Call<'_>, mut status: Statx) -> Result<Statx, Errno> {
        // The kernel answers by the mode. Were others shown this one, it would refuse their opens unreported.
        if self.gate.is_unlisted(&self.path(call.node)?) && self.callers.asks_access(call.thread) {
            status.stx_mode &=
                if Identity::of(&status).kind() == FileType::Directory { !0o666 } else { !0o777 };
        }
        Ok(status)
    }

    /// The answer to git's lookup of a name that is not listed, unless it is the answer that anyone gets. `found` is
    /// what the host has there.
    pub(super) fn look_up_for_git(
        &mut self,
        thread: u32,
        path: &Path,
        visibility: Visibility,
        found: Option<FileType>,
    ) -> Option<Outcome> {
        // It looks for `.gitattributes` in every folder, and for much in `.git`.
        let is_gits_own = path.iter().any(|name| name.as_encoded_bytes().starts_with(b".git"));
        let is_stopped = match self.callers.git_command(thread)?.intent {
            Intent::Checkout => return self.look_up_for_checkout(thread, path, found),
            Intent::Report | Intent::Unstage => false,
            // A stash that held a change to the file could not be applied again.
            Intent::Record => found != Some(FileType::Directory),
            // Told that it is missing, git would commit its removal, or begin work that it cannot finish.
            _ => found.is_none(),
        };
        (is_stopped && !is_gits_own && visibility == Visibility::Unlisted).then(|| {
            self.report(Access::Read, path);
            Err(Errno::ACCESS.into())
        })
    }

    /// The result of removing a folder that is not empty. If it only looks so, the host is told why it stays, and
    /// `git clean` goes on as it does past a folder of ignored files.
    pub(super) fn keep_folder(&mut self, call: &Call<'_>, folder: &Path) -> Result<(), Errno> {
        let unlisted = self.unlisted_alone_in(folder).ok_or(Errno::NOTEMPTY)?;
        self.report(Access::Write, &unlisted);
        if self.callers.git_command(call.thread).is_some_and(|command| command.intent == Intent::Clean) {
            Ok(())
        } else {
            Err(Errno::NOTEMPTY)
        }
    }

    /// One of the unlisted entries beneath a folder in which no file is listed.
    fn unlisted_alone_in(&self, folder: &Path) -> Option<PathBuf> {
        let (mut folders, mut unlisted) = (vec![folder.to_owned()], None);
        while let Some(folder) = folders.pop() {
            let opened = self.disk.open(&folder, OFlags::RDONLY | OFlags::DIRECTORY).ok()?;
            let listed = disk::each_entry(opened, |name, kind| {
                let (path, is_folder) = (folder.join(name), kind == FileType::Directory);
                match self.gate.visibility(&path, is_folder) {
                    Visibility::Listed if is_folder => folders.push(path),
                    Visibility::Listed => return Err(Errno::NOTEMPTY),
                    Visibility::Unlisted | Visibility::Absent => unlisted = Some(path),
                }
                Ok(())
            });
            listed.ok()?;
        }
        unlisted
    }
}
