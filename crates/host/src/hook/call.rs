//! One call of a Claude Code tool, as the requests that a policy judges.

use bailiwick_policy::{Decision, OnDisk, Request, Verdict};
use camino::Utf8PathBuf;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{HookError, search};

#[derive(Debug, Deserialize)]
pub(super) struct Call {
    hook_event_name: Option<String>,
    cwd: Option<Utf8PathBuf>,
    tool_name: String,
    tool_input: Map<String, Value>,
}

/// A decision and its reason.
pub(super) type Answer = (Decision, String);

pub(super) fn answer(verdict: &Verdict<'_>) -> Answer {
    (verdict.decision(), verdict.to_string())
}

impl Call {
    fn optional(&self, field: &'static str) -> Result<Option<&str>, HookError> {
        match self.tool_input.get(field) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(HookError::NotText { tool: self.tool_name.clone(), field }),
        }
    }

    fn text(&self, field: &'static str) -> Result<&str, HookError> {
        self.optional(field)?.ok_or_else(|| HookError::Missing { tool: self.tool_name.clone(), field })
    }

    /// What the path, host and command rules say, if the tool is one that they are about.
    fn judge_action(&self, policy: &OnDisk) -> Result<Option<Answer>, HookError> {
        let cwd = policy.policy().root().join(self.cwd.as_deref().unwrap_or(".".into()));
        let decide = |request| answer(&policy.decide_in(&cwd, &request));
        let folder =
            || Ok::<_, HookError>(self.optional("path")?.filter(|path| !path.is_empty()).unwrap_or("."));
        let unread = |what: &str| {
            // Like any text that cannot be read, it escalates unless no command could pass.
            (decide(Request::Shell("$unknown".to_owned())).0, format!("the policy cannot judge {what}"))
        };
        Ok(Some(match self.tool_name.as_str() {
            "Monitor" if self.tool_input.contains_key("ws") => unread("a WebSocket watch"),
            "Bash" | "Monitor" => decide(Request::Shell(self.text("command")?.to_owned())),
            "PowerShell" => unread("PowerShell"),
            "Read" => decide(Request::Read(self.text("file_path")?.into())),
            "NotebookRead" => decide(Request::Read(self.text("notebook_path")?.into())),
            "Write" | "Edit" | "MultiEdit" => decide(Request::Write(self.text("file_path")?.into())),
            "NotebookEdit" => decide(Request::Write(self.text("notebook_path")?.into())),
            "LS" => decide(Request::Read(folder()?.into())),
            "Glob" => search::glob_start(folder()?, self.text("pattern")?)
                .map_or_else(|| unread("where this pattern leads"), |start| decide(Request::Read(start))),
            "Grep" => search::grep(policy, &cwd, folder()?, self.optional("glob")?, self.optional("type")?),
            "WebFetch" => decide(Request::Connect(endpoint(self.text("url")?)?)),
            "WebSearch" if !policy.policy().grants_network() => {
                (Decision::Deny, "the policy grants no network".to_owned())
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn judge(&self, policy: &OnDisk) -> Result<Option<Answer>, HookError> {
        if let Some(event) = self.hook_event_name.as_ref().filter(|event| *event != "PreToolUse") {
            return Err(HookError::OtherEvent(event.clone()));
        }
        let name = self
            .tool_name
            .strip_prefix("mcp__")
            .map_or_else(|| self.tool_name.clone(), |name| name.replacen("__", ".", 1));
        let (dotted, written) = (policy.policy().tool(&name), policy.policy().tool(&self.tool_name));
        // A restriction holds by either name.
        let by_name =
            if written.rule().is_some() && written.decision() > dotted.decision() { written } else { dotted };
        Ok(match self.judge_action(policy)? {
            // `tools.allow` lists what else may be called, so it does not take away the shell or the file tools.
            Some(action) if action.0 >= by_name.decision() || by_name.rule().is_none() => Some(action),
            // To allow is to skip Claude Code's own prompt, and for that a rule must name the tool. Nor does the list take
            // away the tools that it steers itself with, such as `TodoWrite`.
            None if by_name.rule().is_none() && (by_name.is_allowed() || name == self.tool_name) => None,
            _ => Some(answer(&by_name)),
        })
    }
}

fn endpoint(text: &str) -> Result<String, HookError> {
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let endpoint = url.and_then(|url| Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?)));
    endpoint.ok_or_else(|| HookError::Url(text.to_owned()))
}
