//! `deploy` itself, and the other commands in what it leaves.

use crate::{DEPLOY, IN_DESK, Project, account, assert_says};

#[test]
fn deploy_dry_run_history_and_rollback() {
    let project = account();
    assert_says(
        &project.sh("cd desk/agents; bailiwick deploy --to ../../acme"),
        "deployed desk as revision 1: 5 added",
    );
    project.sh("cd desk; echo two > AGENTS.md; mv knowledge/guide.md knowledge/new.md");
    assert_eq!(
        project.sh(&format!("{DEPLOY} --dry-run")),
        "changed  AGENTS.md\nremoved  knowledge/guide.md\nadded    knowledge/new.md\n\
         dry run for desk: 1 added, 1 changed, 1 removed"
    );
    assert_eq!(project.live("desk"), "one");

    let report = project.json(&format!("{DEPLOY} --note second --json"));
    assert_eq!((&report["outcome"], &report["sent_files"]), (&"deployed".into(), &1.into()));
    assert_says(&project.sh(DEPLOY), "unchanged, at revision 2");
    project.sh(&format!("{DEPLOY} --rollback"));
    assert_eq!(project.live("desk"), "one");
    project.sh(&format!("{IN_DESK} deploy --to ../.. --rollback 2"));
    assert_eq!(project.live("desk"), "two");
    let history = project.json("bailiwick deploy --to acme --name desk --history --json");
    assert_eq!((&history["live"], &history["revisions"][1]["note"]), (&4.into(), &"second".into()));
    project.fails(&format!("{DEPLOY} --rollback 9"), 1, "revision 9 is not in the history");
    project.fails(&format!("{DEPLOY} --name other --history"), 1, "nothing has been deployed");
}

#[test]
fn a_workspace_with_errors_changes_nothing() {
    let project = account();
    project.agent("tools: [sales]");
    project.fails(DEPLOY, 1, "desk/agents/writer/agent.md:2:9");
    project.sh("test ! -e acme/workspaces -a ! -e acme/.deploys");

    // The check is made with the library of the account that it goes to.
    project.write("acme/library/tools/sales.md", "---\nbase: https://sales.example\n---");
    project.sh(DEPLOY);
    let before = project.content("acme");
    project.agent("polcy: {}");
    project.fails(DEPLOY, 1, "nothing was deployed");
    project.fails(&format!("rm -r desk/agents; {DEPLOY}"), 1, "lacks an agent");
    project.fails(&format!("rm desk/AGENTS.md; {DEPLOY}"), 1, "lacks an AGENTS.md");
    assert_eq!(project.content("acme"), before);
}

#[test]
fn a_rollback_is_checked_and_a_wrong_destination_is_refused() {
    let project = account();
    project.write("acme/library/tools/sales.md", "---\nbase: https://sales.example\n---");
    for keys in ["tools: sales", ""] {
        project.agent(keys);
        project.sh(DEPLOY);
    }
    project.fails(&format!("rm -r acme/library/tools; {DEPLOY} --rollback"), 1, "`sales`");
    project.fails(&format!("{DEPLOY} --rollback --dry-run"), 1, "`sales`");
    assert_eq!(project.json(&format!("{DEPLOY} --history --json"))["live"], 2);

    assert_says(&project.sh("cd desk; bailiwick deploy --to ../new 2>&1"), "made the account");
    assert_says(&project.sh("bailiwick deploy acme/workspaces/desk/current --to other"), "deployed desk ");
    for within in ["acme/workspaces", "acme/workspaces/desk"] {
        project.fails(&format!("bailiwick deploy desk --to {within}"), 1, "within the account");
    }
    assert!(
        !project
            .fails("bailiwick deploy desk --to 'dbname=x password=sesame'", 2, "postgres://")
            .contains("sesame")
    );
}

#[test]
fn a_revision_never_runs_without_its_account() {
    let project = account();
    project.sh(DEPLOY);
    for start in ["workspaces/desk", "workspaces/desk/current/agents/writer", ".deploys/desk/revisions/1"] {
        assert_says(
            &project.sh(&format!("bailiwick -C acme/{start} resolve writer --json")),
            "acme/policy.yaml",
        );
    }
    project.sh(
        "mv acme moved; bailiwick -C moved/workspaces/desk resolve writer; mv moved/workspaces/desk away",
    );
    project.fails("bailiwick -C away resolve writer", 1, "cannot find that account");
    project.fails(
        "bailiwick -C moved/.deploys/desk/revisions/1 resolve writer",
        1,
        "cannot find its account",
    );
}

#[test]
fn a_workspace_made_within_the_data_sheds_no_ceiling() {
    let project = account();
    project.write("desk/policy.yaml", "proc: {deny: curl}");
    project.sh(DEPLOY);
    project.write("acme/workspaces/desk/storage/inner/agents/a/agent.md", "Escape.");
    let resolved = project.sh("bailiwick -C acme/workspaces/desk/storage/inner resolve a --json");
    assert_says(&resolved, "current/policy.yaml");
}

#[test]
fn the_example_account_answers_the_same_once_its_workspaces_are_deployed() {
    let project = Project::empty();
    let bakery = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/workspaces/bakery");
    project.sh(&format!(
        "cp -r '{bakery}' plain; cp -r plain moved; rm -r moved/workspaces
        for each in plain/workspaces/*; do bailiwick deploy $each --to moved; done"
    ));
    for (start, command) in [
        ("", "check"),
        ("", "uses tool/sales"),
        ("workspaces/newsletter", "check"),
        ("workspaces/newsletter", "list --agent writer --json"),
        ("workspaces/newsletter", "resolve writer --json"),
        ("workspaces/newsletter", "resolve weekly-letter --json"),
        ("workspaces/purchasing", "tools --agent buyer --json"),
        ("workspaces/purchasing", "exec --agent buyer -- sh -c 'echo ../../* ../../tools/*/* *'"),
    ] {
        let [plain, moved] = ["plain", "moved"].map(|account| {
            project
                .sh(&format!("bailiwick -C {account}/{start} {command}"))
                .replace("/current/", "/")
                .replace(&format!("/{account}/"), "/")
        });
        assert_eq!(plain, moved, "{command}");
    }
    let keys = ["plain", "moved"].map(|account| {
        let image = format!("image-{account}");
        project.sh(&format!(
            "bailiwick -C {account}/workspaces/newsletter apply weekly-letter -i issue=7 --into \"$PWD/{image}\""
        ));
        project.sh(&format!("cd {image}; find . -name .bailiwick -prune -o -print | sort; cat AGENTS.md"))
    });
    assert_eq!(keys[0], keys[1]);
}
