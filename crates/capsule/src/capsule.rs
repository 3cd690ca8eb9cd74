//! The tools by name, and the way from a call to its guest.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bailiwick_policy::{Decision, Digest, Layer, LoadError, Policy};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use crate::builder::Settings;
use crate::event::Reporter;
use crate::pool::{Pool, Supervisors};
use crate::process::{Answerer, Order, Process};
use crate::wire;
use crate::{
    BoxError, Builder, Call, CallError, CallId, Canceller, DuplicateTool, ErrorKind, Event, Kit, Tool,
};

/// Stands in for a timeout too long to add to the clock.
const FOREVER: Duration = Duration::from_secs(1 << 30);

/// Calls tools under a policy. Clones and narrowings share the guests, which end when the last is dropped.
#[derive(Clone)]
pub struct Capsule {
    pub(crate) shared: Arc<Shared>,
    pub(crate) scope: Arc<Scope>,
    timeout: Option<Duration>,
    /// For a call that a tool makes, the time that the tool's own call has left.
    time_left: Duration,
    /// The tools that [`with_kit`](Self::with_kit) added.
    added: Arc<Routes>,
}

type Routes = BTreeMap<String, Arc<Route>>;

pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) reporter: Arc<Reporter>,
    pub(crate) supervisors: Supervisors,
    routes: Mutex<Routes>,
    last_call: Arc<AtomicU64>,
}

struct Route {
    tool: Tool,
    pool: Arc<Pool>,
}

/// A policy, and how it came from the base.
pub(crate) struct Scope {
    pub(crate) policy: Policy,
    pub(crate) narrowings: Vec<Layer>,
    pub(crate) digest: Digest,
    pub(crate) wall: Option<Duration>,
}

impl Scope {
    fn new(policy: Policy, narrowings: Vec<Layer>) -> Arc<Self> {
        Arc::new(Self { digest: policy.digest(), wall: policy.limits().wall, policy, narrowings })
    }
}

impl Capsule {
    /// Starts to set a capsule up. A launcher that confines should be given the same policy.
    pub fn builder(policy: Policy) -> Builder {
        Builder::new(policy)
    }

    pub(crate) fn new(policy: Policy, settings: Settings, reporter: Arc<Reporter>) -> Self {
        let (scope, last_call) = match &settings.principal {
            Some(principal) => (principal.scope.clone(), principal.shared.last_call.clone()),
            None => (Scope::new(policy, Vec::new()), Arc::default()),
        };
        let (supervisors, routes) = Default::default();
        let shared = Shared { settings, reporter, supervisors, routes, last_call };
        Self { shared: Arc::new(shared), scope, timeout: None, time_left: FOREVER, added: Arc::default() }
    }

    /// Starts to set up a capsule for a host's own entry points, such as scripts and routes, which no model is
    /// offered. It has this one's policy, approver, listener and secrets, but the `tools` rules do not apply to its
    /// own tools. The tools that its guests call, and the capsule that its methods are given, are this one's,
    /// narrowed as the asking call is.
    pub fn companion(&self) -> Builder {
        Builder::beside(self)
    }

    /// The policy that calls are held to.
    pub fn policy(&self) -> &Policy {
        &self.scope.policy
    }

    /// The tools that the policy does not deny, by name.
    pub fn tools(&self) -> Vec<Tool> {
        let mut routes = self.shared.routes.lock().clone();
        routes.extend(Routes::clone(&self.added));
        let offered = routes.iter().filter(|(name, _)| self.policy().tool(name).decision() != Decision::Deny);
        offered.map(|(_, route)| route.tool.clone()).collect()
    }

    /// The same tools under a narrower policy. Its calls run in guests that are confined to that policy, and
    /// that serve no other.
    pub fn narrow(&self, layer: Layer) -> Result<Self, LoadError> {
        let policy = self.policy().narrow(layer.clone())?;
        let narrowings = self.scope.narrowings.iter().cloned().chain([layer]).collect();
        Ok(Self { scope: Scope::new(policy, narrowings), ..self.clone() })
    }

    /// The same capsule with further tools behind its gate, for this value and its clones and narrowings only. A
    /// [reload](Self::reload) leaves them alone, and other tools cannot call them.
    pub fn with_kit(&self, Kit { launcher, tools }: Kit) -> Result<Self, DuplicateTool> {
        let (mut added, pool) = (Routes::clone(&self.added), Arc::new(Pool::new(launcher)));
        if let Some(tool) = tools.iter().find(|tool| self.route(tool.name()).is_some()) {
            return Err(DuplicateTool(tool.name().to_owned()));
        }
        add_routes(&mut added, tools, &pool)?;
        Ok(Self { added: Arc::new(added), ..self.clone() })
    }

    /// Whether a tool has this name, denied or not.
    pub fn has(&self, tool: &str) -> bool {
        self.route(tool).is_some()
    }

    fn route(&self, tool: &str) -> Option<Arc<Route>> {
        self.added.get(tool).cloned().or_else(|| self.shared.routes.lock().get(tool).cloned())
    }

    /// The same capsule, giving each call this long whatever its tool says. `limits.wall` still caps it.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self.clone() }
    }

    /// Replaces all tools, for every clone and narrowing. Calls in flight finish on the old guests. A clone of a
    /// kit that is already in use keeps its guests.
    pub fn reload(&self, kits: impl IntoIterator<Item = Kit>) -> Result<(), DuplicateTool> {
        let in_use: Vec<_> = self.shared.routes.lock().values().map(|route| route.pool.clone()).collect();
        let mut routes = BTreeMap::new();
        for Kit { launcher, tools } in kits {
            let kept = in_use.iter().find(|pool| pool.is_of(&launcher)).cloned();
            let pool = kept.unwrap_or_else(|| Arc::new(Pool::new(launcher)));
            add_routes(&mut routes, tools, &pool)?;
        }
        // The old pools retire their guests as they drop, which must not happen under the lock.
        std::mem::swap(&mut *self.shared.routes.lock(), &mut routes);
        Ok(())
    }

    /// Calls a tool and waits for its result. The items of a stream come as an array.
    pub fn call(&self, tool: &str, input: &Value) -> Result<Value, CallError> {
        self.start(tool, input)?.wait()
    }

    /// Passes the gate and sends a call, without waiting for its result. This blocks while an approver is asked
    /// or a guest is started.
    pub fn start(&self, tool: &str, input: &Value) -> Result<Call, CallError> {
        let (call, reporter, begun) = (self.announce(tool, input), &self.shared.reporter, Instant::now());
        let process = self.dispatch(call, tool, input).inspect_err(|error| {
            reporter.emit(|| Event::Finished { call, elapsed: begun.elapsed(), error: Some(error.clone()) });
        })?;
        Ok(Call::new(call, process, self.shared.clone()))
    }

    /// Passes the gate, with its events, for a tool that is in no kit because the host itself does its work.
    pub fn permit(&self, tool: &Tool, input: &Value) -> Result<(), CallError> {
        let (call, begun) = (self.announce(tool.name(), input), Instant::now());
        let outcome = self.admit(call, tool.name(), input, Some(tool));
        let finished = || Event::Finished { call, elapsed: begun.elapsed(), error: outcome.clone().err() };
        self.shared.reporter.emit(finished);
        outcome
    }

    fn announce(&self, tool: &str, input: &Value) -> CallId {
        let call = CallId(self.shared.last_call.fetch_add(1, Ordering::Relaxed) + 1);
        let redactor = &self.shared.reporter.redactor;
        self.shared.reporter.emit(|| Event::Called {
            call,
            tool: redactor.text(tool),
            input: redactor.value(input.clone()),
        });
        call
    }

    fn dispatch(&self, call: CallId, name: &str, input: &Value) -> Result<Arc<Process>, CallError> {
        let route = self.route(name);
        self.admit(call, name, input, route.as_ref().map(|route| &route.tool))?;
        let route = route.ok_or_else(|| self.unknown(name))?;
        let frame = wire::encode_call(call.0, name, input).map_err(|error| {
            self.error(ErrorKind::InvalidInput, format!("bad input for `{name}`: {error}"))
        })?;
        let timeout = self.timeout.or(route.tool.timeout).unwrap_or(self.shared.settings.timeout);
        let timeout = timeout.min(self.scope.wall.unwrap_or(FOREVER)).min(self.time_left);
        route.pool.send(self, Order { call, frame, started: Instant::now(), timeout })
    }

    pub(crate) fn error(&self, kind: ErrorKind, message: String) -> CallError {
        CallError::new(kind, self.shared.reporter.redactor.text(message))
    }

    /// Serves a guest's calls back to the host under this capsule's policy, without keeping the capsule alive.
    pub(crate) fn answerer(&self) -> Answerer {
        let (shared, scope) = (Arc::downgrade(&self.shared), self.scope.clone());
        Arc::new(move |method, input, time_left, adopt| {
            let shared = shared.upgrade().ok_or("the host has closed the capsule")?;
            Self { shared, scope: scope.clone(), timeout: None, time_left, added: Arc::default() }
                .answer(method, input, adopt)
        })
    }

    fn answer(&self, method: &str, input: Value, adopt: &dyn Fn(Canceller)) -> Result<Value, BoxError> {
        #[derive(Deserialize)]
        struct Nested {
            name: String,
            input: Value,
        }
        let Settings { methods, principal, .. } = &self.shared.settings;
        let tools = principal.as_ref().map_or_else(
            || self.clone(),
            |principal| Self { scope: self.scope.clone(), time_left: self.time_left, ..principal.clone() },
        );
        if method == "tool" {
            let Nested { name, input } = serde_json::from_value(input)?;
            let call = tools.start(&name, &input)?;
            adopt(call.canceller());
            return Ok(call.wait()?);
        }
        methods.get(method).ok_or_else(|| format!("the host has no method `{method}`"))?(input, &tools)
    }
}

fn add_routes(routes: &mut Routes, tools: Vec<Tool>, pool: &Arc<Pool>) -> Result<(), DuplicateTool> {
    for tool in tools {
        if let Some(other) =
            routes.insert(tool.name().to_owned(), Arc::new(Route { tool, pool: pool.clone() }))
        {
            return Err(DuplicateTool(other.tool.name().to_owned()));
        }
    }
    Ok(())
}

impl fmt::Debug for Capsule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Capsule").field("policy", self.policy()).finish_non_exhaustive()
    }
}
