//! Flows that an HTTP request starts.

use bailiwick_host::secrets::Secrets;
use bailiwick_manifest::{Target, Trigger};
use bailiwick_resolve::Kind;
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::Triggers;
use crate::flow::{Error, Runner, keys_of};
use crate::runs::{Cause, Run};
use crate::serve::{Request, Response, Token};

const TOKEN: &str = "WEBHOOK_TOKEN";
const MOST_BYTES: usize = 1 << 20;
/// The most unfinished runs in a workspace to which a webhook adds another.
const MOST_OPEN: usize = 1_000;

/// Why a webhook started no run.
enum Refusal {
    /// With this status and message.
    Request(u16, String),
    /// The workspace is broken, or its records cannot be written. The cause is not for the sender.
    Fault(Error),
}

impl<E: Into<Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::Fault(error.into())
    }
}

fn refuse<T>(status: u16, message: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::Request(status, message.into()))
}

impl Triggers {
    /// Where a server mounts [`webhook`](Self::webhook).
    pub const HOOKS: &str = "/hooks";

    /// Answers `POST /hooks/<workspace>/<flow>`, or `/hooks/<flow>` where one workspace is served. The run is on disk
    /// when this returns, and [`run`](Self::run) works on it.
    pub fn webhook(&self, request: &Request) -> Response {
        match self.queue(request) {
            Ok(run) => Response::json(202, &json!({ "run": run.id, "status": run.status })),
            Err(Refusal::Request(status @ 401, message)) => {
                Response::error(status, &message).with_header("www-authenticate", "Bearer")
            }
            Err(Refusal::Request(status @ 405, message)) => {
                Response::error(status, &message).with_header("allow", "POST")
            }
            Err(Refusal::Request(status, message)) => Response::error(status, &message),
            Err(Refusal::Fault(error)) => {
                self.log.fault("a webhook", &error);
                Response::error(500, "the workspace cannot take a run; the server's log says why")
            }
        }
    }

    fn queue(&self, request: &Request) -> Result<Run, Refusal> {
        let path = percent_decode_str(request.path.strip_prefix(Self::HOOKS).unwrap_or_default())
            .decode_utf8_lossy();
        let Some((runner, flow)) = self.addressee(path.trim_matches('/'))? else {
            return refuse(404, "there is no such webhook");
        };
        if request.method != "POST" {
            return refuse(405, "a webhook takes POST");
        }
        let secrets = self.options.secrets(runner.workspace())?;
        check_token(request, &secrets, &flow)?;
        if request.body.len() > MOST_BYTES {
            return refuse(413, "the body is over 1 MiB");
        }
        if runner.runs().open()?.len() >= MOST_OPEN {
            return refuse(429, format!("the workspace has {MOST_OPEN} unfinished runs; try again later"));
        }
        let task = secrets.redactor().text(String::from_utf8_lossy(&request.body));
        Ok(runner.add_anew(&Target::Flow(flow), &Cause::Webhook, &task)?.run().clone())
    }

    fn addressee(&self, path: &str) -> Result<Option<(Runner, String)>, Error> {
        let mut runners = self.runners()?;
        let (runner, name) = match path.split_once('/') {
            Some((workspace, flow)) => (runners.into_iter().find(|runner| runner.name() == workspace), flow),
            None => (runners.pop().filter(|runner| runner.workspace().root() == self.workspace.root()), path),
        };
        let Some(runner) = runner else { return Ok(None) };
        let flow =
            runner.workspace().snapshot()?.lookup(Kind::Flow, name)?.map(|file| keys_of(file)).transpose()?;
        Ok(flow.filter(|flow| flow.trigger == Trigger::Webhook).map(|_| (runner, name.to_owned())))
    }
}

fn check_token(request: &Request, secrets: &Secrets, flow: &str) -> Result<(), Refusal> {
    let own = format!(
        "{TOKEN}_{}",
        flow.to_ascii_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
    );
    let expected = [&own, TOKEN].into_iter().find_map(|name| secrets.get(name).transpose()).transpose()?;
    let Some(expected) = expected.filter(|token| !token.trim().is_empty()) else {
        return refuse(
            401,
            format!("this webhook has no token; store one with `bailiwick secret set {own}`"),
        );
    };
    if Token::new(&expected).is_in(request) {
        Ok(())
    } else {
        refuse(401, "send the webhook's token, as `Authorization: Bearer TOKEN`")
    }
}
