//! An agent's system prompt: its authors' words, then where it is.

use bailiwick_host::image::Image;
use bailiwick_host::tools::{Error, Tools};
use bailiwick_manifest::{Group, PermissionMode};
use bailiwick_resolve::Agent;
use jiff::Timestamp;
use jiff::tz::TimeZone;

const WRITABLE: [(&str, &str); 5] = [
    ("outputs/", "this task's scratch"),
    ("memory/", "what you learn, for your later runs"),
    ("workspace/memory/", "the same, shared with the other agents"),
    ("workspace/state/", "what the next run needs from this one"),
    ("workspace/storage/", "files for people"),
];

pub(super) fn system(agent: &Agent, image: Option<&Image>, tools: &Tools) -> Result<String, Error> {
    let mut prompt = match image {
        Some(image) => std::fs::read_to_string(image.folder().join("AGENTS.md"))?.trim_end().to_owned(),
        None => agent.prompt() + &folders(agent, tools),
    };
    if agent.definition.permission_mode == Some(PermissionMode::Plan) {
        prompt += "\n\nYou can change no file. Say what should be done instead.";
    }
    Ok(prompt)
}

/// The nearest `timezone`, if there is one.
pub(super) fn zone(agent: &Agent) -> Option<TimeZone> {
    let written = agent.inheritance.nearest(|defaults| defaults.timezone.as_deref())?;
    crate::runs::time::zone(Some(written)).ok()
}

/// Without the time, which would spoil a provider's cache of the prompt.
pub(super) fn today(zone: &TimeZone) -> String {
    Timestamp::now()
        .to_zoned_datetime(zone.clone())
        .strftime("Today is %A, %F, in the time zone %:Q.")
        .to_string()
}

fn folders(agent: &Agent, tools: &Tools) -> String {
    if !agent.groups.iter().any(|group| matches!(group, Group::Read | Group::Write | Group::Code)) {
        return String::new();
    }
    let mut text =
        "\n\n## Your folders\n\nPaths start at your own folder. `workspace/` is the workspace".to_owned();
    text += if agent.library().is_some() { ", and `account/` is the account's library." } else { "." };

    let (sandbox, can_write) =
        (tools.sandbox(), agent.groups.iter().any(|group| matches!(group, Group::Write | Group::Code)));
    let is_writable =
        |folder: &str| can_write && sandbox.policy().write(&sandbox.outside(folder)).is_allowed();
    let writable = WRITABLE.iter().filter(|(folder, _)| is_writable(folder));
    let writable: String = writable.map(|(folder, purpose)| format!("\n- `{folder}`: {purpose}")).collect();
    if writable.is_empty() { text } else { format!("{text} You can write in:\n{writable}") }
}
