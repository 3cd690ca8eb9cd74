//! A tier that follows a channel.
//!
//! A thread listens for notifications, and asks the server for the live revision at each one and once a second. A
//! revision is given out only while the server has lately confirmed it, because it may hold a ceiling.

use std::cell::Cell;
use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bailiwick_resolve::deployed::Joined;
use bailiwick_resolve::{Entry, Source, Stamp};
use camino::{Utf8Path, Utf8PathBuf};
use parking_lot::{Condvar, Mutex};
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::Type;
use postgres::{Client, GenericClient};

use super::copy::LocalCopy;
use super::{Channel, Told, schema};
use crate::error::{During, Error, Result};

const HEARTBEAT: Duration = Duration::from_secs(1);
/// A server that has been silent for this long counts as unreachable.
const SILENCE: Duration = Duration::from_secs(5);
/// The same while a revision is being copied, which keeps the disk busy too.
const SILENCE_IN_COPYING: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(250);

/// A [`Source`] with the live revision of a [`Channel`]. It reconnects by itself, and while it cannot reach the
/// server, no snapshot can be made of it. Clones share one connection, which ends with the last of them.
#[derive(Debug, Clone)]
pub struct Replica(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    name: String,
    data: Utf8PathBuf,
    /// What the thread last said, and when.
    state: Mutex<(State, Instant)>,
    changed: Condvar,
}

#[derive(Debug)]
enum State {
    Connecting,
    Copying,
    Fresh(Arc<Joined>),
    /// The connection broke, and may be back in a moment, as after a restart.
    Interrupted(String),
    Failed(String),
}

impl Channel {
    /// Follows the channel with a copy under `home`, and returns once that is up to date. Parked runs need their
    /// revisions from there, so it should be no cache.
    ///
    /// `data` is the folder for what the tier's agents and runs write, which stays on this machine: a workspace's
    /// own folder, or an account's. Without one, it is kept beside the copy.
    ///
    /// # Errors
    /// If the server cannot be reached, or nothing has been published.
    pub fn follow(&self, home: &Utf8Path, data: Option<&Utf8Path>) -> Result<Replica> {
        let copy = LocalCopy::new(self.clone(), home, data)?;
        let state = Mutex::new((State::Connecting, Instant::now()));
        let shared = Arc::new(Shared {
            name: self.to_string(),
            data: copy.data.clone(),
            state,
            changed: Condvar::new(),
        });
        let follower = Follower { copy, shared: Arc::downgrade(&shared) };
        let thread = std::thread::Builder::new().name("bailiwick-replica".into());
        thread.spawn(move || follower.run()).during("start a thread for", home)?;
        shared.present().map_err(Error::Database)?;
        Ok(Replica(shared))
    }
}

impl Shared {
    /// Waits for a revision that is known to be coming, rather than give the one before it.
    fn present(&self) -> Result<Arc<Joined>, String> {
        let mut guard = self.state.lock();
        loop {
            let (state, heard) = &*guard;
            let limit = if matches!(state, State::Copying) { SILENCE_IN_COPYING } else { SILENCE };
            // One more heartbeat is waited for, in case it was this process that stood still.
            let (is_recent, left) =
                (heard.elapsed() < limit, (limit + HEARTBEAT).saturating_sub(heard.elapsed()));
            match state {
                State::Fresh(revision) if is_recent => return Ok(Arc::clone(revision)),
                State::Failed(cause) => return Err(cause.clone()),
                _ => {}
            }
            if self.changed.wait_for(&mut guard, left.max(HEARTBEAT)).timed_out() {
                return Err(match &guard.0 {
                    State::Interrupted(cause) => cause.clone(),
                    _ => format!("cannot reach {}: the server does not answer", self.name),
                });
            }
        }
    }

    fn revision(&self) -> io::Result<Arc<Joined>> {
        self.present()
            .map_err(|cause| io::Error::other(format!("{cause}; an older copy is never used in its place")))
    }
}

struct Follower {
    copy: LocalCopy,
    shared: Weak<Shared>,
}

impl Follower {
    fn run(self) {
        let last_fresh = Cell::new(None::<Instant>);
        while let Err(error) = self.listen(&last_fresh) {
            tracing::warn!(channel = %self.copy.channel, %error, "a tier cannot be kept fresh");
            let is_brief = last_fresh.get().is_some_and(|then| then.elapsed() < SILENCE);
            if !self.tell(if is_brief { State::Interrupted } else { State::Failed }(error.to_string())) {
                break;
            }
            std::thread::sleep(RETRY);
        }
    }

    /// Whether anyone is left to tell.
    fn tell(&self, state: State) -> bool {
        let Some(shared) = self.shared.upgrade() else { return false };
        *shared.state.lock() = (state, Instant::now());
        shared.changed.notify_all();
        true
    }

    fn listen(&self, last_fresh: &Cell<Option<Instant>>) -> Result<()> {
        let mut client = self.copy.channel.address.connect()?;
        // Listening comes before reading, so that no revision falls between the two.
        client.batch_execute(&format!("listen {}", schema::TOPIC)).told()?;
        loop {
            self.tell(State::Copying);
            let (digest, revision) = self.copy.refresh(&mut client, &|| _ = self.tell(State::Copying))?;
            let revision = Arc::new(revision);
            while self.live_digest(&mut client)?.as_ref() == Some(&digest) {
                last_fresh.set(Some(Instant::now()));
                if !self.tell(State::Fresh(Arc::clone(&revision))) {
                    return Ok(());
                }
                client
                    .notifications()
                    .timeout_iter(HEARTBEAT)
                    .next()
                    .told()
                    .map_err(|cause| self.lost(cause))?;
                client.notifications().iter().count().told().map_err(|cause| self.lost(cause))?;
            }
        }
    }

    fn live_digest(&self, client: &mut Client) -> Result<Option<String>> {
        let query = "select digest from bailiwick.revisions where tier = $1 and name = $2 order by number desc limit 1";
        let (tier, name) = (self.copy.channel.tier.as_str(), self.copy.channel.name());
        let rows = GenericClient::query_typed(client, query, &[(&tier, Type::TEXT), (&name, Type::TEXT)]);
        let digest = rows.and_then(|rows| rows.first().map(|row| row.try_get(0)).transpose());
        digest.told().map_err(|cause| self.lost(cause))
    }

    fn lost(&self, cause: Error) -> Error {
        Error::Database(format!("cannot reach {}: {cause}", self.copy.channel.address))
    }
}

/// A snapshot reads only what [`Source::settle`] gives. The rest serves a host that looks for itself.
impl Source for Replica {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn folder(&self) -> Option<&Utf8Path> {
        Some(&self.0.data)
    }

    fn locate(&self, path: &str) -> Option<Utf8PathBuf> {
        self.0.revision().ok()?.locate(path)
    }

    fn list(&self, path: &str) -> io::Result<Vec<Entry>> {
        self.0.revision()?.list(path)
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        self.0.revision()?.read(path, limit)
    }

    fn stamp(&self, path: &str) -> Stamp {
        self.0.revision().map_or(Stamp::Unknown, |revision| revision.stamp(path))
    }

    fn settle(&self) -> io::Result<Option<Arc<dyn Source>>> {
        Ok(Some(self.0.revision()?))
    }
}
