//! The processes that run a project's code, and the host's side of their `axon` object.

mod asks;
mod program;

use std::collections::{HashMap, VecDeque};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use bailiwick_capsule::{Call, CallError, Capsule, ErrorKind, Kit, Tool};
use bailiwick_host::tools::Listener;
use parking_lot::Mutex;
use serde_json::{Value, json};

pub(super) use self::program::Program;
use super::Error;
use super::scope::Scope;
use crate::{Cancel, OnCancel};

/// A file's name and text.
type File = (&'static str, &'static str);

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_str!($name))),*] };
}

/// What every role with an `axon` object needs.
const AXON: &[File] = files!["axon.cjs", "channel.cjs", "hooks.cjs"];

/// By the time that this many more calls are cancelled, the guest has heard, and asks nothing for the first.
const MOST_ABANDONED: usize = 1024;

const LONGEST_END: Duration = Duration::from_secs(5);

/// What a guest is for.
pub(super) enum Role {
    /// One run of a script, with the listener of its events and its standard input.
    Script(Listener, Option<Arc<OwnedFd>>),
    /// Setups, plugins and routes, which may also work between calls.
    Server,
    Renderer,
    VueCompiler,
}

impl Role {
    /// Its files, of which the first has the entry points, and the names of those.
    fn parts(&self) -> (&'static [File], &'static [&'static str]) {
        match self {
            Self::Script(..) => (files!["script.cjs"], &["run", "push"]),
            Self::Server => (
                files!["server.cjs", "event.cjs", "h3.cjs", "response.cjs"],
                &["live", "start", "stop", "hook", "route", "push"],
            ),
            Self::Renderer => (files!["prompt.cjs"], &["render", "push"]),
            Self::VueCompiler => (files!["sfc.cjs"], &["translate"]),
        }
    }
}

/// One process, which starts at the first call. Dropping this ends it, and all that it asked for.
pub(super) struct Guest {
    capsule: Capsule,
    desk: Arc<Desk>,
    is_spent: AtomicBool,
}

/// Where a guest's asks are answered. Every scope here has the policy that the guest is confined to.
#[derive(Default)]
struct Desk {
    /// The scope of each call in flight.
    scopes: Mutex<HashMap<u64, Scope>>,
    last_scope: AtomicU64,
    /// The latest calls that were cancelled. An ask may cross the cancelling, and must not pass for background work.
    abandoned: Mutex<VecDeque<u64>>,
    /// The scope of what is asked outside any call.
    background: Option<Scope>,
    is_server: bool,
    /// What ends each stream, by the guest's number for it.
    jobs: Mutex<HashMap<u64, Cancel>>,
    /// Calls and asks in flight.
    busy: AtomicUsize,
    /// Given when the guest is gone.
    ended: Cancel,
    guest: OnceLock<Weak<Guest>>,
}

/// A call in flight, which is cancelled with its scope.
pub(super) struct Visit {
    pub(super) call: Call,
    _entered: Entered,
    _listening: [OnCancel; 2],
}

struct Entered(Arc<Desk>, u64);

impl Drop for Entered {
    fn drop(&mut self) {
        let mut abandoned = self.0.abandoned.lock();
        let scope = self.0.scopes.lock().remove(&self.1);
        if scope.as_ref().is_some_and(|scope| scope.cancel.is_cancelled()) {
            abandoned.truncate(MOST_ABANDONED);
            abandoned.push_front(self.1);
        }
        drop(abandoned);
        self.0.busy.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Guest {
    /// Confined to the scope's policy.
    pub(super) fn new(scope: &Scope, program: &Program, role: Role) -> Result<Arc<Self>, Error> {
        let (tools, (files, entries)) = (&scope.edition.tools, role.parts());
        let launcher = tools.javascript(program.code.clone(), &program.entries);
        let launcher = launcher.with_file("identity.json", json!(tools.config().identity).to_string());
        let launcher =
            files.iter().chain(AXON).fold(launcher, |launcher, (name, text)| launcher.with_file(name, *text));
        let main = files.first().map_or("", |(name, _)| name);
        let launcher =
            entries.iter().fold(launcher, |launcher, entry| launcher.with_entry(&tool(entry), main, entry));
        let launcher = match &role {
            Role::Script(_, Some(stdin)) => launcher.with_stdin(stdin.clone()),
            _ => launcher,
        };
        let kit = Kit::new(launcher, entries.iter().map(|entry| as_tool(entry)));

        // A renderer is kept by the edition, which a scope would in turn keep for ever.
        let background = matches!(role, Role::Script(..) | Role::Server).then(|| scope.clone());
        let desk = Arc::new(Desk { background, is_server: matches!(role, Role::Server), ..Desk::default() });
        let (asked, told) = (desk.clone(), desk.clone());
        let builder = scope.capsule.companion().resident().kit(kit);
        let builder = builder.method("axon", move |input, _| asked.answer(input));
        let builder = builder.method("cancel", move |job, _| told.cancel_job(&job));
        let builder = match role {
            Role::Script(listener, _) => builder.on_event(move |event| listener(event)),
            _ => builder,
        };
        let guest = Arc::new(Self {
            capsule: builder.build().map_err(Error::refused)?,
            desk,
            is_spent: AtomicBool::new(false),
        });
        guest.desk.guest.get_or_init(|| Arc::downgrade(&guest));
        Ok(guest)
    }

    /// Calls an entry point with `input`, an object, to which the scope's number is added.
    pub(super) fn start(&self, scope: &Scope, entry: &str, mut input: Value) -> Result<Visit, CallError> {
        let number = self.desk.last_scope.fetch_add(1, Ordering::Relaxed);
        self.desk.busy.fetch_add(1, Ordering::SeqCst);
        self.desk.scopes.lock().insert(number, scope.clone());
        let entered = Entered(self.desk.clone(), number);
        input.as_object_mut().map(|input| input.insert("scope".to_owned(), number.into()));
        let call = self.capsule.start(&tool(entry), &input).inspect_err(|error| {
            self.is_spent.fetch_or(error.kind() == ErrorKind::Unavailable, Ordering::Relaxed);
        })?;
        let _listening = [&scope.cancel, self.ended()].map(|signal| signal.ends(&call));
        Ok(Visit { call, _entered: entered, _listening })
    }

    pub(super) fn call(&self, scope: &Scope, entry: &str, input: Value) -> Result<Value, CallError> {
        let Visit { call, _entered, _listening } = self.start(scope, entry, input)?;
        call.wait()
    }

    /// Starts the server's lasting call, which is no work in itself.
    pub(super) fn live(&self) -> Result<Call, CallError> {
        self.capsule.start(&tool("live"), &json!({}))
    }

    /// Whether it takes no more calls, having crashed, hung or been ended.
    pub(super) fn is_spent(&self) -> bool {
        self.is_spent.load(Ordering::Relaxed) || self.ended().is_cancelled()
    }

    /// Whether neither side is waiting for the other.
    pub(super) fn is_idle(&self) -> bool {
        self.desk.busy.load(Ordering::SeqCst) == 0
    }

    /// Cancels all that it has asked for, and waits a little for that to stop, so that no process or file is left.
    pub(super) fn end(&self) {
        self.ended().cancel();
        let begun = Instant::now();
        while !self.is_idle() && begun.elapsed() < LONGEST_END {
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// The signal that ends its calls, and all that it has asked for.
    pub(super) fn ended(&self) -> &Cancel {
        &self.desk.ended
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.desk.ended.cancel();
    }
}

/// No tool of a project can have this name.
fn tool(entry: &str) -> String {
    format!("/{entry}")
}

fn as_tool(entry: &str) -> Tool {
    let timeout = match entry {
        "stop" => Duration::from_secs(5),
        "render" | "start" | "translate" => Duration::from_secs(60),
        // These last while someone waits for them.
        _ => Duration::MAX,
    };
    Tool::new(tool(entry), json!({})).with_timeout(timeout)
}
