//! Snapshots for a host that runs for a long time.

use std::sync::{Arc, Mutex, PoisonError};

use arc_swap::ArcSwap;

use crate::ladder::Reading;
use crate::watch::Watch;
use crate::{Composition, Error, Snapshot, Tiers};

/// Keeps a [`Snapshot`] up to date. Share one between all of a host's threads.
///
/// Its snapshots read every authored file when they are made, so each gives the same answers for as long as it is
/// held. They fix which knowledge, memory and code files there are, but not what those hold.
#[derive(Debug)]
pub struct Resolver {
    tiers: Tiers,
    current: ArcSwap<Snapshot>,
    watch: Watch,
    /// Held by the one thread that makes the next snapshot.
    turn: Mutex<()>,
}

impl Resolver {
    /// Reads the tiers.
    ///
    /// # Errors
    /// If a `modules/` folder cannot be listed.
    pub fn new(tiers: &Tiers) -> Result<Self, Error> {
        let first = Snapshot::build(tiers, Reading::UpFront, None)?;
        Ok(Self {
            tiers: tiers.clone(),
            current: ArcSwap::from_pointee(first),
            watch: Watch::new(),
            turn: Mutex::new(()),
        })
    }

    /// A snapshot that has every change made before this call.
    ///
    /// Where the kernel reports changes (Linux, on a local filesystem) and there are none, this takes no lock and
    /// does not grow with the ladder. Otherwise it looks at each file's stamp, and reads only those that changed.
    ///
    /// # Errors
    /// If a `modules/` folder cannot be listed, or a tier cannot be [settled](Tiers::settled).
    pub fn snapshot(&self) -> Result<Arc<Snapshot>, Error> {
        if !self.is_fresh()? {
            let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
            if !self.is_fresh()? {
                self.watch.renew(|| {
                    let previous = self.current.load_full();
                    let next = Arc::new(Snapshot::build(&self.tiers, Reading::UpFront, Some(&previous))?);
                    self.current.store(Arc::clone(&next));
                    Ok(next)
                })?;
            }
        }
        Ok(self.latest())
    }

    fn is_fresh(&self) -> Result<bool, Error> {
        Ok(self.watch.is_quiet() && !self.tiers.has_left(self.current.load().tiers())?)
    }

    /// The snapshot that [`Resolver::snapshot`] last made. This never waits and never touches the disk.
    pub fn latest(&self) -> Arc<Snapshot> {
        self.current.load_full()
    }

    /// Composes a reference from the files as they are now. See [`Snapshot::compose`].
    pub fn compose(&self, reference: &str) -> Result<Composition, Error> {
        self.snapshot()?.compose(reference)
    }
}
