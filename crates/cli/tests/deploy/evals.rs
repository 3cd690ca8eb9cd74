//! `eval`, against a scripted model.

use scripted_model::{Reply, Server};
use serde_json::json;

use crate::{DEPLOY, IN_DESK, Project, account, assert_says};

/// A model that runs the text between backticks in its task, and replies with what that printed. As a judge, it
/// finds true what is said to be fair. Each call costs a cent.
pub(crate) fn model() -> Server {
    Server::new(|request| {
        let reply = match (request.prompt().split('`').nth(1), request.results().last()) {
            _ if request.system().contains("You judge") => Reply::text(
                json!({ "reason": "So it seems.", "pass": request.prompt().contains("Claim: fair") })
                    .to_string(),
            ),
            (_, Some(result)) => Reply::text(format!("Printed: {result}")),
            (Some(line), None) => Reply::call("code.run", json!({ "command": line })),
            (None, None) => Reply::text(format!("Told: {}", request.system())),
        };
        reply.cost(0.01)
    })
}

impl Project {
    /// Has the account's agents use `server`.
    pub(crate) fn use_model(&self, server: &Server, keys: &str) {
        let provider =
            format!("provider: {{base_url: '{}', models: {{default: m, max: judge}}}}", server.url());
        self.write("acme/AGENTS.md", format!("---\n{provider}\n{keys}\n---"));
    }
}

const PASSING: &str = "---\nagent: writer\nmodel: max\n---
## Reads and writes
task: `cat ../../memory/seed.md ../../knowledge/guide.md; echo new | tee ../../memory/seed.md ../../state/n ../../storage/out.md outputs/draft.md`
expect:
  - contains: SEED
  - not-contains: error
  - matches: SEED\\s+gui.e
  - file: workspace/storage/out.md
  - file: outputs/draft.md
  - run: grep -q new ../../state/n && grep -q guide
  - judge: fair enough

## Starts afresh
task: `cat ../../memory/seed.md; ls ../../storage`
expect:
  - contains: seed
  - not-contains: .md
";

const FAILING: &str = "---\nagent: writer\n---
## Misses everything
task: `echo plain`
expect:
  - contains: fancy
  - not-contains: plain
  - matches: ^fancy$
  - file: workspace/storage/stale.md
  - run: echo because; exit 3
  - judge: flattering
";

#[test]
fn every_assertion_can_pass_and_fail_and_the_data_is_left_alone() {
    let (project, server) = (account(), model());
    project.use_model(&server, "");
    project.write("desk/evals/good.md", PASSING);
    project.write("desk/evals/bad.md", FAILING);
    project.sh(&format!("{DEPLOY}; cp -r desk acme/workspaces/plain"));
    for folder in ["acme/workspaces/desk", "acme/workspaces/plain"] {
        project.write(format!("{folder}/storage/stale.md"), "from an earlier run");
        let data = || {
            project.sh(&format!(
                "cd {folder}; find . -path ./runs -prune -o -type f -exec cksum {{}} + -o -print | sort"
            ))
        };
        let before = data();
        let eval = format!("mkdir -p tmp; TMPDIR=$PWD/tmp bailiwick -C {folder} eval");
        assert_says(
            &project.sh(&format!("{eval} evals/good.md -j 2")),
            "evals: 2 passed, 0 failed; cost $0.0500",
        );

        let said = project.sh(&format!("{eval} || echo status $?"));
        for part in [
            "FAIL  bad: Misses everything",
            "does not contain `fancy`",
            "because",
            "Printed: ",
            "pass  good: Starts afresh",
            "status 1",
        ] {
            assert_says(&said, part);
        }
        let report = project.json(&format!("{eval} --json --case MISSES || true"));
        let findings = report["cases"][0]["findings"].as_array().unwrap();
        assert!(
            findings.len() == 6 && findings.iter().all(|finding| finding["failure"].is_string()),
            "{report}"
        );
        assert_eq!((&report["ok"], &report["failed"]), (&false.into(), &1.into()));

        assert_eq!(data(), before);
        assert_eq!(project.sh(&format!("ls -A tmp; bailiwick -C {folder} runs --json")), "[]");
    }
    assert!(server.requests().iter().any(|request| request.model() == "judge"));
}

#[test]
fn a_wide_grant_reaches_none_of_the_real_data() {
    let (project, server) = (account(), model());
    project.use_model(&server, "");
    let real = project.root().join("acme/workspaces/desk/state");
    project.agent(&format!("tools: code\npolicy: {{fs: {{write: [./state, '{}']}}}}", project.root()));
    let task = format!("`echo changed > {}/n; echo changed > ../../state/n`", real);
    project.write(
        "desk/evals/wide.md",
        format!("---\nagent: writer\n---\n## a\ntask: {task}\nexpect:\n  - run: grep changed ../../state/n"),
    );
    for publish in [DEPLOY, "rm -r acme/workspaces/desk; cp -r desk acme/workspaces/desk"] {
        project.sh(publish);
        project.write("acme/workspaces/desk/state/n", "real");
        project.sh(&format!("{IN_DESK} eval"));
        assert_eq!(project.sh("cat acme/workspaces/desk/state/n"), "real");
    }
}

#[test]
fn budgets_hold_across_cases_and_across_commands() {
    let (project, server) = (account(), model());
    project.use_model(&server, "budget: 0.02");
    let case = |name| format!("## {name}\ntask: Hello.\nexpect:\n  - contains: Told\n");
    project.write(
        "desk/evals/three.md",
        format!("---\nagent: writer\n---\n{}", ["a", "b", "c"].map(case).concat()),
    );
    project.sh(DEPLOY);
    let said = project.sh(&format!("{IN_DESK} eval || true"));
    assert!(said.contains("2 passed, 1 failed") && said.contains("budget"), "{said}");
    project.fails(&format!("{IN_DESK} run writer Hello"), 1, "budget");
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_flow_is_tried_as_far_as_its_first_gate() {
    let (project, server) = (account(), model());
    project.use_model(&server, "");
    project.write("desk/flows/weekly.md", "1. [[writer]] - `echo drafted`\n2! [[writer]] - `echo sent`");
    project.write(
        "desk/evals/weekly.md",
        "---\nflow: weekly\n---\n## Drafts\ntask: Go.\nexpect:\n  - contains: drafted",
    );
    assert_says(&project.sh(&format!("{DEPLOY}; {IN_DESK} eval")), "as far as its first gate");
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn nothing_to_run_is_a_failure_and_a_broken_eval_spends_nothing() {
    let (project, server) = (account(), model());
    project.use_model(&server, "");
    let eval = "bailiwick -C desk --tier org=../acme eval";
    project.fails(eval, 1, "there are no evals");
    project.write("desk/evals/good.md", PASSING);
    project.fails(&format!("{eval} god"), 1, "did you mean `good`?");
    project.fails(&format!("{eval} --case nothing"), 1, "no case's heading");
    project.write("desk/evals/typo.md", FAILING.replace("matches", "macthes"));
    project.fails(eval, 1, "typo.md:9");
    assert_eq!(server.requests().len(), 0);
}
