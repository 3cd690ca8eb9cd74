//! An account with a library, a workspace `desk` that grows with the size, and more or fewer small ones.

use super::model::STOCK;
use super::{joined, prose};
use crate::site::Site;
use crate::size::{
    AGENTS, CASES, DATA, FLOWS, KNOWLEDGE, MANIFESTS, SECRETS, SKILLS, STEPS, TOOLS, WORKSPACES,
};

pub(crate) fn generate(site: &Site) {
    sources(site);
    data(site);
    site.write("secret", "a-new-value");
    for n in site.each(SECRETS) {
        site.shell(&format!("echo sk-{:016x} | bailiwick secret set KEY_{n}", (n + 1) * 0x9e37_79b9_7f4a));
    }
}

/// All that people write.
pub(super) fn sources(site: &Site) {
    site.write("acme/AGENTS.md", format!("---\nbudget: 100000\n---\n{}", prose("account", 20)));
    site.write("acme/policy.yaml", "proc: { deny: ['git push --force*'] }\n");
    site.write("acme/library/tools/rates.md", http_tool(0));
    for n in site.each(WORKSPACES) {
        site.write(format!("acme/workspaces/branch-{n}/AGENTS.md"), prose(n, 10));
        for name in ["buyer", "planner", "writer"] {
            site.write(format!("acme/workspaces/branch-{n}/agents/{name}/agent.md"), agent(n, "read, rates"));
        }
    }

    site.write("acme/workspaces/desk/AGENTS.md", format!("---\nbudget: 50000\n---\n{}", prose("desk", 20)));
    site.link("work", site.path("acme/workspaces/desk"));
    resources(site);
    clerk(site);
}

/// What the timed agent does not name.
fn resources(site: &Site) {
    for n in site.each(AGENTS) {
        let tools = format!("read, write, api-{}", n % site.size.of(TOOLS));
        site.write(format!("work/agents/agent-{n}/agent.md"), agent(n, &tools));
    }
    for n in site.each(TOOLS) {
        site.write(format!("work/tools/api-{n}.md"), http_tool(n));
    }
    for n in site.each(SKILLS) {
        let head = format!("name: skill-{n}\ndescription: {}", prose(n, 1));
        site.write(format!("work/skills/skill-{n}/SKILL.md"), format!("---\n{head}---\n{}", prose(n, 80)));
        site.write(format!("work/skills/skill-{n}/references/notes.md"), prose(n, 100));
    }
    for n in site.each(KNOWLEDGE) {
        site.write(format!("work/knowledge/handbook/part-{}/page-{n}.md", n / 25), prose(n, 20 + n % 100));
    }
    for n in site.each(MANIFESTS) {
        site.write(format!("work/manifests/job-{n}.yaml"), manifest(n));
    }
    for n in site.each(FLOWS) {
        let step =
            |step| format!("{step}. [[agent-{}]] - {}", (n + step) % site.size.of(AGENTS), prose(step, 1));
        site.write(format!("work/flows/flow-{n}.md"), joined(1..6, step));
    }
}

/// The timed agent, with its tool, its flows and its eval.
fn clerk(site: &Site) {
    site.write("work/agents/clerk/agent.md", agent(0, "read, write, code, count, rates"));
    site.write(
        "work/tools/count.md",
        "---\ntype: script\ndescription: Counts.\n---\n```sh\necho twelve\n```\n",
    );
    site.write(
        "work/flows/weekly.md",
        joined(site.each(STEPS), |n| format!("{}. [[clerk]] - count\n", n + 1)),
    );
    site.write("work/flows/gated.md", "1! [[clerk]] - count\n");
    site.write("work/flows/order.md", "---\ntrigger: webhook\n---\n1! [[clerk]] - count\n");
    site.write("work/state/stock.md", STOCK);
}

/// What agents have left, and the eval that runs on a copy of it.
pub(super) fn data(site: &Site) {
    for n in site.each(DATA) {
        let folder = ["memory", "state", "storage"].get(n % 3).unwrap();
        site.write(format!("work/{folder}/note-{n}.md"), prose(n, 30));
    }
    let case = |n| format!("## Shelf {n}\ntask: Count shelf {n}.\nexpect:\n  - contains: twelve\n");
    site.write("work/evals/stock.md", format!("---\nagent: clerk\n---\n{}", joined(site.each(CASES), case)));
}

fn agent(seed: usize, tools: &str) -> String {
    format!("---\ndescription: {}tools: [{tools}]\n---\n{}", prose(seed, 1), prose(seed, 30))
}

fn http_tool(n: usize) -> String {
    let head =
        format!("base: https://api{n}.example.com/v1\nmethods: [GET, POST]\ndescription: {}", prose(n, 1));
    format!("---\n{head}---\n{}", prose(n, 10))
}

fn manifest(n: usize) -> String {
    format!(
        "apiVersion: bailiwick/v1
kind: WorkspaceManifest
extends: primary-agent-base@1.0.0
metadata: {{ slug: job-{n}, version: 1.{n}.0 }}
spec:
  inputs:
    tone: {{ type: string, default: plain, enum: [plain, strict] }}
  mounts:
    references: {{ kbSpaces: [handbook] }}
  agent: {{ slug: clerk, role: writer, stage: draft }}
  skills: [{{ slug: skill-0 }}]
  seedFiles:
    - {{ slot: deliverables, path: report.md, content: 'A ${{input.tone}} report' }}
  policy:
    fs: {{ deny: ['.env'] }}
    proc: {{ allow: ['git *', 'cat *'] }}
"
    )
}
