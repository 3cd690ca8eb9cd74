//! Answers Claude Code's PreToolUse hook from a policy.
//!
//! ```
//! use bailiwick_host::hook::Hook;
//! use bailiwick_policy::{Anchors, Layer, Policy};
//!
//! let team = serde_json::from_str(r#"{"proc": {"allow": "git *", "escalate": "git push *"}}"#)?;
//! let hook = Hook::new(&Policy::new(Layer::new("team", team), &Anchors::new("/srv/app"))?)?;
//! let output = hook.answer(r#"{"tool_name": "Bash", "tool_input": {"command": "git push"}}"#)?;
//! assert_eq!(output.ok_or("no answer")?["hookSpecificOutput"]["permissionDecision"], "ask");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod call;
mod search;

use bailiwick_policy::{
    Access, Decision, Document, FsBlock, FsRules, Layer, LoadError, OnDisk, Policy, Rules, escape_path,
};
use camino::Utf8Path;
use serde_json::{Value, json};

use self::call::Call;

/// Why a call cannot be judged. The hook must then block it, by exiting with status 2.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HookError {
    /// The input is not the JSON of a tool call.
    #[error("the hook's input is not a tool call: {0}")]
    Input(#[from] serde_json::Error),
    /// The input is for this event, not for PreToolUse.
    #[error("this hook answers PreToolUse, not {0}")]
    OtherEvent(String),
    /// The call lacks a field that its tool needs.
    #[error("this {tool} call has no `{field}`")]
    Missing {
        /// The tool's name.
        tool: String,
        /// The field of its input.
        field: &'static str,
    },
    /// A field of the call has another type.
    #[error("the `{field}` of this {tool} call is not text")]
    NotText {
        /// The tool's name.
        tool: String,
        /// The field of its input.
        field: &'static str,
    },
    /// The address to fetch names no web host.
    #[error("`{0}` is not an http or https URL")]
    Url(String),
}

/// A policy, ready to judge the calls of Claude Code's tools.
#[derive(Debug, Clone)]
pub struct Hook {
    policy: OnDisk,
}

impl Hook {
    /// Judges by `policy`, whose layers' names are taken as files that the agent may not write.
    pub fn new(policy: &Policy) -> Result<Self, LoadError> {
        Ok(Self { policy: guard(policy)?.on_disk() })
    }

    /// What the hook prints for this input. With none, Claude Code's own permissions decide.
    pub fn answer(&self, input: &str) -> Result<Option<Value>, HookError> {
        let call: Call = serde_json::from_str(input.trim_start_matches('\u{feff}'))?;
        Ok(call.judge(&self.policy)?.map(|(decision, reason)| {
            let decision = if decision == Decision::Escalate { json!("ask") } else { json!(decision) };
            json!({ "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": decision,
                "permissionDecisionReason": reason,
            }})
        }))
    }
}

/// Keeps the agent from rewriting its own policy, or quietly switching this hook off.
fn guard(policy: &Policy) -> Result<Policy, LoadError> {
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
    policy.narrow(Layer::new("the hook's own files", Document { fs: Some(fs), ..Document::default() }))
}
