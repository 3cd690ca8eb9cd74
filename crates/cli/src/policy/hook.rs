//! `policy hook`: Claude Code's PreToolUse hook.
//!
//! The call comes as one JSON object on stdin. The answer is a `permissionDecision` on stdout, or no output, which
//! leaves the call to Claude Code's own permissions.

use std::io::{self, Write};
use std::process::ExitCode;

use bailiwick_policy::{
    Access, Decision, Document, FsBlock, FsRules, Layer, OnDisk, Policy, Request, Rules, Verdict, escape_path,
};
use camino::{Utf8Path, Utf8PathBuf};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Files, search};
use crate::context::{Context, Failure, Outcome, folder_variable};

/// The only failing status that stops the call: with any other, Claude Code goes ahead.
pub(super) const BLOCK: u8 = 2;

#[derive(Debug, Deserialize)]
struct Call {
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
    fn optional(&self, field: &str) -> Result<Option<&str>, Failure> {
        match self.tool_input.get(field) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => {
                Err(Failure::new(format!("the `{field}` of this {} call is not text", self.tool_name)))
            }
        }
    }

    fn text(&self, field: &str) -> Result<&str, Failure> {
        self.optional(field)?
            .ok_or_else(|| Failure::new(format!("this {} call has no `{field}`", self.tool_name)))
    }

    /// What the path, host and command rules say, if the tool is one that they are about.
    fn judge_action(&self, policy: &OnDisk) -> Result<Option<Answer>, Failure> {
        let cwd = policy.policy().root().join(self.cwd.as_deref().unwrap_or(".".into()));
        let decide = |request| answer(&policy.decide_in(&cwd, &request));
        let folder =
            || Ok::<_, Failure>(self.optional("path")?.filter(|path| !path.is_empty()).unwrap_or("."));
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

    fn judge(&self, policy: &OnDisk) -> Result<Option<Answer>, Failure> {
        if let Some(event) = self.hook_event_name.as_ref().filter(|event| *event != "PreToolUse") {
            return Err(Failure::new(format!("this hook answers PreToolUse, not {event}")));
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
            // To allow is to skip Claude Code's own prompt, and for that a rule must name the tool.
            None if by_name.is_allowed() && by_name.rule().is_none() => None,
            _ => Some(answer(&by_name)),
        })
    }
}

fn endpoint(text: &str) -> Result<String, Failure> {
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let endpoint = url.and_then(|url| Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?)));
    endpoint.ok_or_else(|| Failure::new(format!("`{text}` is not an http or https URL")))
}

/// Keeps the agent from rewriting its own policy, or quietly switching this hook off.
fn guard(policy: &Policy) -> Result<Policy, Failure> {
    let files = policy.layers().map(|layer| Utf8Path::new(&layer.name));
    let files = files
        .filter(|file| !policy.names_exactly(Access::Write, file))
        .map(|file| escape_path(file.as_str()));
    let settings = ["**/.claude/settings.json", "**/.claude/settings.local.json"];
    let on_writes = |write: Rules| FsRules { write, ..FsRules::default() };
    let fs = FsBlock {
        deny: on_writes(files.collect()),
        escalate: on_writes(settings.into_iter().collect()),
        ..FsBlock::default()
    };
    Ok(policy.narrow(Layer::new("the hook's own files", Document { fs: Some(fs), ..Document::default() }))?)
}

pub(super) fn run(files: &Files, context: &Context) -> Outcome {
    let call: Call = serde_json::from_str(io::read_to_string(io::stdin())?.trim_start_matches('\u{feff}'))
        .map_err(|error| Failure::new(format!("the hook's input is not a tool call: {error}")))?;
    // A hook starts wherever the agent last went, which must move neither the root nor the policy.
    let project =
        folder_variable("CLAUDE_PROJECT_DIR").map(|directory| Context { directory, ..context.clone() });
    let policy = guard(&files.load(project.as_ref().unwrap_or(context))?)?;
    if let Some((decision, reason)) = call.judge(&policy.on_disk())? {
        let decision = if decision == Decision::Escalate { "ask".to_owned() } else { decision.to_string() };
        let output = json!({ "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason });
        writeln!(io::stdout(), "{}", json!({ "hookSpecificOutput": output }))?;
    }
    Ok(ExitCode::SUCCESS)
}
