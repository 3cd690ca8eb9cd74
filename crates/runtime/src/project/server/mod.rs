//! The one guest of a project's module setups, plugins and routes, and its replacement when they change.

mod exchange;
mod plan;
mod routes;

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use bailiwick_resolve::files::Stamps;
use camino::Utf8PathBuf;
use parking_lot::Mutex;
use serde_json::{Value, json};

pub(super) use self::exchange::{FAILED, respond};
use self::plan::Plan;
use super::Error;
use super::edition::Edition;
use super::guest::{Guest, Role};
use super::scope::Scope;
use crate::Cancel;

/// How long a replaced server may go on with the work that it has.
const LONGEST_DRAIN: Duration = Duration::from_secs(600);
/// A plugin may be between two asks, so one must be idle at two looks this far apart.
const LOOK: Duration = Duration::from_millis(25);
/// A plugin may have failed for a reason that passes.
const RETRY: Duration = Duration::from_secs(5);

pub(super) struct Server {
    plan: Arc<Plan>,
    /// `None` for a project with nothing to run.
    guest: Option<Arc<Guest>>,
}

/// The server that takes new work, and the threads that see the older ones out.
#[derive(Default)]
pub(super) struct Slot {
    current: Mutex<Option<Current>>,
    keepers: Mutex<Vec<JoinHandle<()>>>,
    /// Given when no server may start any more, and then when all must end.
    closing: Cancel,
    closed: Cancel,
}

struct Current {
    plan: Arc<Plan>,
    stamps: Stamps,
    server: Result<Arc<Server>, Error>,
    since: Instant,
    retirement: Cancel,
}

impl Drop for Current {
    fn drop(&mut self) {
        self.retirement.cancel();
    }
}

impl Slot {
    /// Starts it if need be. `cancel` gives that up.
    pub(super) fn get(&self, edition: &Arc<Edition>, cancel: &Cancel) -> Result<Arc<Server>, Error> {
        let mut current = self.current.lock();
        current.take_if(|kept| match &kept.server {
            Ok(server) => server.guest.as_ref().is_some_and(|guest| guest.is_spent()),
            Err(_) => kept.since.elapsed() > RETRY,
        });
        if let Some(kept) = &*current {
            return kept.server.clone();
        }
        if self.closing.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let (begun, retirement) = (SystemTime::now(), Cancel::new());
        let (plan, paths) = Plan::read(edition)?;
        let (plan, stamps) = (Arc::new(plan), Stamps::of(paths, begun));
        let server = self.start(edition, &plan, &retirement, cancel).inspect_err(|_| retirement.cancel());
        current.insert(Current { plan, stamps, server, since: Instant::now(), retirement }).server.clone()
    }

    fn start(
        &self,
        edition: &Arc<Edition>,
        plan: &Arc<Plan>,
        retirement: &Cancel,
        cancel: &Cancel,
    ) -> Result<Arc<Server>, Error> {
        if plan.is_empty() {
            return Ok(Arc::new(Server { plan: plan.clone(), guest: None }));
        }
        edition.check_needs()?;
        let scope = Scope::new(edition.clone(), Cancel::new());
        let guest = Guest::new(&scope, &plan.program, Role::Server)?;
        let _listening = [cancel, &self.closing].map(|signal| signal.pass_on(guest.ended()));
        let mut life = guest.live().map_err(Error::refused)?;
        life.next().transpose().map_err(Error::refused)?;

        let (kept, own, retirement, closed) =
            (guest.clone(), scope.clone(), retirement.clone(), self.closed.clone());
        let keeper = thread::Builder::new()
            .name("project server".to_owned())
            .spawn(move || keep(&kept, life, &own, &retirement, &closed));
        let mut keepers = self.keepers.lock();
        keepers.retain(|keeper| !keeper.is_finished());
        keepers.push(keeper.map_err(Error::refused)?);
        drop(keepers);

        for (file, part) in plan.parts()? {
            guest.call(&scope, "start", part).map_err(|error| plan.program.failure(file, &error))?;
        }
        Ok(Arc::new(Server { plan: plan.clone(), guest: Some(guest) }))
    }

    /// Retires the server if its code has changed. A file that was only touched leaves its plugins running.
    pub(super) fn refresh(&self, edition: &Edition) {
        let mut current = self.current.lock();
        let Some(kept) = current.as_mut().filter(|kept| !kept.stamps.hold()) else { return };
        let begun = SystemTime::now();
        match Plan::read(edition) {
            Ok((plan, paths)) if plan == *kept.plan => kept.stamps = Stamps::of(paths, begun),
            _ => {
                edition.common.notice("reloaded the plugins and routes");
                *current = None;
            }
        }
    }

    pub(super) fn sources(&self) -> Vec<Utf8PathBuf> {
        self.current.lock().iter().flat_map(|kept| kept.stamps.paths().cloned()).collect()
    }

    /// The next work gets a new server.
    pub(super) fn retire(&self) {
        *self.current.lock() = None;
    }

    pub(super) fn close(&self, patience: Duration, cancel: &Cancel) {
        self.closing.cancel();
        self.retire();
        let (keepers, begun) = (std::mem::take(&mut *self.keepers.lock()), Instant::now());
        while !keepers.iter().all(JoinHandle::is_finished)
            && begun.elapsed() < patience
            && !cancel.wait(LOOK / 5)
        {}
        self.closed.cancel();
        keepers.into_iter().for_each(|keeper| drop(keeper.join()));
    }
}

/// Holds a guest's lasting call, and sees the guest out once it is retired.
fn keep(guest: &Guest, life: bailiwick_capsule::Call, scope: &Scope, retirement: &Cancel, closed: &Cancel) {
    let _listening =
        [guest.ended().ends(&life), closed.pass_on(guest.ended()), guest.ended().pass_on(retirement)];
    let see_out = || {
        while !retirement.wait(LONGEST_DRAIN) {}
        if !guest.is_spent() {
            let _ = guest.call(scope, "stop", json!({}));
        }
        let (begun, mut was_idle) = (Instant::now(), false);
        while !(std::mem::replace(&mut was_idle, guest.is_idle()) && was_idle)
            && begun.elapsed() < LONGEST_DRAIN
            && !guest.ended().wait(LOOK)
        {}
        guest.ended().cancel();
    };
    thread::scope(|threads| {
        let ending = thread::Builder::new().spawn_scoped(threads, see_out).map(|_| life.wait());
        if let (Ok(Err(error)), false) = (ending, guest.ended().is_cancelled()) {
            let why = error.to_string().replacen("the tool's process", "their process", 1);
            scope.edition.common.notice(format_args!("error: the plugins and routes stopped: {why}"));
        }
        guest.end();
    });
}

impl Server {
    pub(super) fn routes(&self) -> Vec<String> {
        self.plan.routes.iter().map(ToString::to_string).collect()
    }
}

/// Fails if any of its files has an error.
pub(super) fn check(edition: &Edition) -> Result<(), Error> {
    Plan::read(edition)?.0.program.check()
}

/// Tells the plugins of a hook that a script or a prompt called.
pub(super) fn call_hook(scope: &Scope, name: &str, payload: Vec<Value>) -> Result<Value, Error> {
    if !scope.narrowings.is_empty() {
        let refusal = format!(
            "the hook `{name}` cannot be called under a narrowed policy, as plugins run under the whole one"
        );
        return if Plan::read(&scope.edition)?.0.has_listeners() {
            Err(Error::refused(refusal))
        } else {
            Ok(Value::Null)
        };
    }
    // A plugin that runs a script while it starts cannot wait for its own server.
    let guest = match scope.server.upgrade() {
        None => scope.edition.common.server.get(&scope.edition, &Cancel::new())?.guest.clone(),
        own => own,
    };
    let Some(guest) = guest else { return Ok(Value::Null) };
    let called = guest.call(scope, "hook", json!({ "name": name, "payload": payload }));
    called.map_err(|error| Error::refused(format!("a handler of `{name}` failed: {error}")))
}
