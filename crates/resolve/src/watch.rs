//! Tells cheaply that nothing has changed.
//!
//! A watcher with a thread of its own delivers an event some time after the write, so a resolve just after a write
//! could miss it. Here the caller asks the kernel's queue itself, and the event is in the queue before the write
//! returns. Whenever that cannot be relied on, the watch is never quiet, and stamps decide.

#[cfg(target_os = "linux")]
pub(crate) use linux::Watch;
#[cfg(not(target_os = "linux"))]
pub(crate) use portable::Watch;

#[cfg(not(target_os = "linux"))]
mod portable {
    use std::sync::Arc;

    use crate::{Error, Snapshot};

    #[derive(Debug)]
    pub(crate) struct Watch;

    impl Watch {
        pub(crate) fn new() -> Self {
            Self
        }

        pub(crate) fn is_quiet(&self) -> bool {
            false
        }

        pub(crate) fn renew(&self, rebuild: impl Fn() -> Result<Arc<Snapshot>, Error>) -> Result<(), Error> {
            rebuild().map(drop)
        }
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::{BTreeSet, HashSet};
    use std::os::fd::OwnedFd;
    use std::os::unix::fs::MetadataExt;
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::sync::{Arc, Mutex, PoisonError};

    use arc_swap::ArcSwapOption;
    use camino::{Utf8Path, Utf8PathBuf};
    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
    use rustix::io::Errno;

    use crate::{Error, Snapshot};

    /// Filesystems on which every change passes through this kernel: ext4, XFS, Btrfs, tmpfs, overlay, ZFS, F2FS.
    const LOCAL: [u32; 7] =
        [0xEF53, 0x5846_5342, 0x9123_683E, 0x0102_1994, 0x794C_7630, 0x2FC1_2FC1, 0xF2F5_2010];

    /// The device and inode that a path leads to, if it leads anywhere.
    type Destination = Option<(u64, u64)>;

    #[derive(Debug)]
    pub(crate) struct Watch {
        queue: Option<OwnedFd>,
        /// The tiers' folders and every link. No event tells when one of these comes to lead elsewhere.
        /// None while events alone cannot be trusted.
        anchors: ArcSwapOption<Vec<(Utf8PathBuf, Destination)>>,
        is_hopeless: AtomicBool,
        known: Mutex<Known>,
    }

    #[derive(Debug, Default)]
    struct Known {
        watches: HashSet<i32>,
        anchors: BTreeSet<Utf8PathBuf>,
    }

    impl Watch {
        pub(crate) fn new() -> Self {
            let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
            Self {
                queue,
                anchors: ArcSwapOption::empty(),
                is_hopeless: AtomicBool::new(false),
                known: Mutex::default(),
            }
        }

        pub(crate) fn is_quiet(&self) -> bool {
            // The queue comes first: `renew` withdraws the anchors before it empties the queue.
            self.queue.as_ref().is_some_and(|queue| rustix::io::ioctl_fionread(queue) == Ok(0))
                && self
                    .anchors
                    .load()
                    .as_ref()
                    .is_some_and(|anchors| anchors.iter().all(|(path, was)| destination(path) == *was))
        }

        /// Calls `rebuild`, and again if what it read was not yet being watched while it read.
        pub(crate) fn renew(&self, rebuild: impl Fn() -> Result<Arc<Snapshot>, Error>) -> Result<(), Error> {
            self.anchors.store(None);
            let Some(queue) = self.queue.as_ref().filter(|_| !self.is_hopeless.load(Ordering::Relaxed))
            else {
                return rebuild().map(drop);
            };
            let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
            for _ in 0..2 {
                while rustix::io::read(queue, &mut [0_u8; 16 << 10]).is_ok() {}
                let anchors = known.anchors.iter().map(|path| (path.clone(), destination(path))).collect();
                let snapshot = rebuild()?;
                let Some(needed) = cover(queue, &snapshot) else {
                    tracing::debug!(
                        "changes to the tiers cannot be watched, so each resolve checks every stamp"
                    );
                    self.is_hopeless.store(true, Ordering::Relaxed);
                    break;
                };
                let was_covered =
                    needed.watches.is_subset(&known.watches) && needed.anchors.is_subset(&known.anchors);
                for unused in known.watches.difference(&needed.watches) {
                    let _ = inotify::remove_watch(queue, *unused);
                }
                *known = needed;
                if was_covered && snapshot.is_complete() {
                    self.anchors.store(Some(Arc::new(anchors)));
                    break;
                }
            }
            Ok(())
        }
    }

    fn destination(path: &Utf8Path) -> Destination {
        path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
    }

    /// Watches all that `snapshot` depends on, if that can be done.
    fn cover(queue: &OwnedFd, snapshot: &Snapshot) -> Option<Known> {
        let events = WatchFlags::MODIFY
            | WatchFlags::ATTRIB
            | WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MOVE
            | WatchFlags::CLOSE_WRITE;
        let (mut known, mut seen, mut devices) =
            (Known::default(), foldhash::HashSet::default(), HashSet::new());
        for (place, witness) in
            snapshot.witnesses().filter(|(place, _)| place.source.name() != crate::system::NAME)
        {
            let (source, path) = (place.source.locate("")?, place.on_disk(witness)?);
            let top = if path.starts_with(&source) { &source } else { place.source.folder()? };
            for path in path.ancestors().take_while(|path| path.starts_with(top)) {
                if !seen.insert(path.to_owned()) {
                    break;
                }
                let metadata = path.symlink_metadata().ok();
                let is_link = metadata.as_ref().is_some_and(std::fs::Metadata::is_symlink);
                if is_link || path == top {
                    known.anchors.insert(path.to_owned());
                }
                // A file's changes are reported to its folder, unless it is written under another name.
                let Some(metadata) = metadata.filter(|it| is_link || it.is_dir() || it.nlink() > 1) else {
                    continue;
                };
                match inotify::add_watch(queue, path.as_str(), events) {
                    Ok(watch) => known.watches.insert(watch),
                    Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => continue,
                    Err(_) => return None,
                };
                if (is_link || devices.insert(metadata.dev())) && !is_local(path) {
                    return None;
                }
            }
        }
        Some(known)
    }

    fn is_local(path: &Utf8Path) -> bool {
        rustix::fs::statfs(path.as_str()).is_ok_and(|filesystem| LOCAL.contains(&(filesystem.f_type as u32)))
    }
}
