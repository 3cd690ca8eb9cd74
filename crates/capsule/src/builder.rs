//! Setting a capsule up.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bailiwick_policy::{Approvals, Policy};
use serde_json::Value;

use crate::event::Reporter;
use crate::{BoxError, Capsule, DuplicateTool, Event, Kit, Redactor};

type Method = Box<dyn Fn(Value, &Capsule) -> Result<Value, BoxError> + Send + Sync>;
type Predicate = Box<dyn Fn(&str, &Value) -> bool + Send + Sync>;

/// What stays the same through narrowings and reloads.
pub(crate) struct Settings {
    pub(crate) approvals: Approvals,
    pub(crate) timeout: Duration,
    pub(crate) pool_size: usize,
    pub(crate) is_resident: bool,
    pub(crate) methods: BTreeMap<String, Method>,
    /// The name that questions carry, and the test.
    pub(crate) escalation: Option<(String, Predicate)>,
    /// For a companion, the capsule whose tools its guests call.
    pub(crate) principal: Option<Capsule>,
}

/// Sets a [`Capsule`] up.
#[must_use]
pub struct Builder {
    policy: Policy,
    kits: Vec<Kit>,
    settings: Settings,
    reporter: Reporter,
}

impl Builder {
    pub(crate) fn new(policy: Policy) -> Self {
        let settings = Settings {
            approvals: Approvals::none(),
            timeout: Duration::from_secs(60),
            pool_size: 8,
            is_resident: false,
            methods: BTreeMap::new(),
            escalation: None,
            principal: None,
        };
        Self { policy, kits: Vec::new(), settings, reporter: Reporter::default() }
    }

    pub(crate) fn beside(principal: &Capsule) -> Self {
        let mut builder = Self::new(principal.policy().clone());
        builder.settings.approvals = principal.shared.settings.approvals.clone();
        builder.settings.principal = Some(principal.clone());
        Self { reporter: Reporter::clone(&principal.shared.reporter), ..builder }
    }

    /// Adds tools, and the guest that runs them.
    pub fn kit(mut self, kit: Kit) -> Self {
        self.kits.push(kit);
        self
    }

    /// Who is asked when a call, or something that a tool tries, escalates. With none, it is refused.
    pub fn approvals(mut self, approvals: Approvals) -> Self {
        self.settings.approvals = approvals;
        self
    }

    /// How long a call may take, unless its tool says otherwise. The default is 60 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// How many narrowings of one kit may have a guest at once. The default is 8.
    pub fn pool_size(mut self, guests: usize) -> Self {
        self.settings.pool_size = guests.max(1);
        self
    }

    /// For a guest that is a program of the host's, such as a server, rather than an agent's tools. Its state
    /// matters, so it is started once: after it has failed, calls are [unavailable](crate::ErrorKind::Unavailable).
    pub fn resident(mut self) -> Self {
        self.settings.is_resident = true;
        self
    }

    /// Calls `listener` with each event, on whichever thread sees it. It must not wait for the capsule.
    pub fn on_event(mut self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.reporter.listener = Some(Arc::new(listener));
        self
    }

    /// Keeps a value out of events and errors.
    pub fn secret(mut self, value: &str) -> Self {
        self.reporter.redactor.add(value);
        self
    }

    /// Keeps all the values of a redactor out of events and errors.
    pub fn secrets(mut self, redactor: &Redactor) -> Self {
        self.reporter.redactor.merge(redactor);
        self
    }

    /// Lets tools call back to the host. The method gets untrusted input and the capsule as the asking call has
    /// it, narrowings included, and runs on a thread of its own. The name `tool` is taken: it calls another tool.
    pub fn method(
        mut self,
        name: impl Into<String>,
        method: impl Fn(Value, &Capsule) -> Result<Value, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.settings.methods.insert(name.into(), Box::new(method));
        self
    }

    /// Also asks the approver about each allowed call for whose name and input `test` is true. `layer` is the
    /// name that the question carries.
    pub fn escalate_if(
        mut self,
        layer: impl Into<String>,
        test: impl Fn(&str, &Value) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.settings.escalation = Some((layer.into(), Box::new(test)));
        self
    }

    /// The capsule. No guest starts until a tool is called.
    pub fn build(self) -> Result<Capsule, DuplicateTool> {
        let capsule = Capsule::new(self.policy, self.settings, Arc::new(self.reporter));
        capsule.reload(self.kits)?;
        Ok(capsule)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Builder").field("kits", &self.kits).finish_non_exhaustive()
    }
}
