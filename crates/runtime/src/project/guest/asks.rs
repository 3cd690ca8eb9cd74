//! What a guest may ask of the host. Nothing that it sends is trusted.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use bailiwick_capsule::BoxError;
use bailiwick_policy::Document;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Desk, Guest, tool};
use crate::Cancel;
use crate::project::scope::Scope;
use crate::project::{Arguments, Request, Sink, prompt, request, script, server};

/// A guest that cancels jobs which it never started must not fill the host's memory.
const MOST_JOBS: usize = 1 << 16;

#[derive(Deserialize)]
struct Ask {
    scope: Option<u64>,
    /// The stream that entries go to.
    job: Option<u64>,
    action: Action,
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase", deny_unknown_fields)]
enum Action {
    Tool { name: String, input: Value },
    Prompt { name: String, props: Map<String, Value> },
    Request(Box<Request>),
    Script { name: String, args: Value, policy: Option<Box<Document>> },
    Hook { name: String, payload: Vec<Value> },
}

impl Desk {
    pub(super) fn answer(&self, input: Value) -> Result<Value, BoxError> {
        let Ask { scope, job, action } = serde_json::from_value(input)?;
        let scope = self.scope(scope).ok_or("the work that this was part of is over")?;
        let cancel = job.map(|job| self.job(job)).unwrap_or_default();
        let ((mut scope, _with_scope), _with_guest) = (scope.ended_by(&cancel), self.ended.pass_on(&cancel));
        if self.is_server {
            scope.server = self.guest();
        }

        self.busy.fetch_add(1, Ordering::SeqCst);
        let answer = perform(&scope, action, job.map(|job| self.sink(job, &scope)));
        job.map(|job| self.jobs.lock().remove(&job));
        self.busy.fetch_sub(1, Ordering::SeqCst);
        answer
    }

    fn scope(&self, number: Option<u64>) -> Option<Scope> {
        let own = number.and_then(|number| self.scopes.lock().get(&number).cloned());
        let was_abandoned = || number.is_some_and(|number| self.abandoned.lock().contains(&number));
        own.or_else(|| self.background.clone().filter(|_| !was_abandoned()))
    }

    pub(super) fn cancel_job(&self, job: &Value) -> Result<Value, BoxError> {
        self.job(job.as_u64().ok_or("a job is a number")?).cancel();
        Ok(Value::Null)
    }

    /// Each ask has a thread of its own, so a job's cancelling may come before the job.
    fn job(&self, job: u64) -> Cancel {
        let mut jobs = self.jobs.lock();
        if jobs.len() >= MOST_JOBS {
            jobs.retain(|_, cancel| !cancel.is_cancelled());
        }
        jobs.entry(job).or_default().clone()
    }

    fn guest(&self) -> Weak<Guest> {
        self.guest.get().cloned().unwrap_or_default()
    }

    /// Delivers entries one at a time, so that a slow reader holds the work back.
    fn sink(&self, job: u64, scope: &Scope) -> Sink {
        let (guest, scope) = (self.guest(), scope.clone());
        Arc::new(move |entry| {
            let (guest, delivery) = (
                guest.upgrade().filter(|_| !scope.cancel.is_cancelled()),
                json!({ "job": job, "entry": entry }),
            );
            if guest.is_none_or(|guest| scope.cancel.call(&guest.capsule, &tool("push"), &delivery).is_err())
            {
                scope.cancel.cancel();
            }
        })
    }
}

fn perform(scope: &Scope, action: Action, sink: Option<Sink>) -> Result<Value, BoxError> {
    scope.check_cancel()?;
    Ok(match action {
        Action::Tool { name, input } => scope.cancel.call(&scope.capsule, &name, &input)?,
        Action::Prompt { name, props } => prompt::render(&scope.deeper(None)?, &name, &props)?.into(),
        Action::Request(request) => {
            let is_streamed = sink.is_some();
            let outcome = request::run(scope, *request, sink)?;
            if is_streamed { Value::Null } else { serde_json::to_value(outcome)? }
        }
        Action::Script { name, args, policy } => {
            let scope = scope.deeper(policy.map(|policy| *policy))?;
            serde_json::to_value(script::run(&scope, &name, &Arguments::from_json(args), sink)?)?
        }
        Action::Hook { name, payload } => server::call_hook(&scope.deeper(None)?, &name, payload)?,
    })
}
