//! `deploy`, through the real binary, with real git and PostgreSQL.

#![cfg(test)]
#![cfg(target_os = "linux")]

mod commands;
mod evals;
mod layout;
mod postgres;
#[expect(dead_code, reason = "the image tests use the rest")]
#[path = "../image/project.rs"]
mod project;
mod push;
mod runs;
mod survival;

use project::Project;

const DEPLOY: &str = "bailiwick deploy desk --to acme";
/// The command, started in the deployed workspace.
const IN_DESK: &str = "bailiwick -C acme/workspaces/desk";

/// The workspace `desk`, and beside it the account `acme`, whose ceiling denies `*.key`.
fn account() -> Project {
    let project = Project::empty();
    project.sh("mkdir -p acme/library/knowledge desk/agents/writer/knowledge desk/knowledge desk/memory
        echo 'fs: {deny: [\"*.key\"]}' > acme/policy.yaml; echo prices > acme/library/knowledge/prices.md
        cd desk; echo one > AGENTS.md; echo guide > knowledge/guide.md; echo own > agents/writer/knowledge/own.md
        echo seed > memory/seed.md");
    project.agent("tools: [write, code]");
    project
}

impl Project {
    /// Gives the agent `writer` of the source these keys.
    fn agent(&self, keys: &str) {
        self.write("desk/agents/writer/agent.md", format!("---\n{keys}\n---\nWrite."));
    }

    /// The live AGENTS.md of a deployed workspace.
    fn live(&self, workspace: &str) -> String {
        self.sh(&format!("cat acme/workspaces/{workspace}/current/AGENTS.md"))
    }

    fn deployed(&self) -> camino::Utf8PathBuf {
        self.path("acme/workspaces/desk")
    }
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}
