use bailiwick_policy::{Decision, Policy, Request};
use bailiwick_resolve::{Kind, Snapshot, Tier, Tiers};

use crate::Tree;

const AGENT: &str = "@/agents/a/agent.md";

fn with_agent(keys: &str, files: &[(&str, &str)]) -> Tree {
    let tree = Tree::new(files);
    tree.write(AGENT, &format!("---\n{keys}\n---\nOwn prompt."));
    tree
}

fn policy(tree: &Tree) -> Policy {
    tree.snapshot().agent("a").unwrap().policy(None).unwrap()
}

/// `w`, `r` or `-` for each path, with links resolved.
fn access(tree: &Tree, paths: &[&str]) -> String {
    let disk = policy(tree).on_disk();
    let one = |path: &&str| match [Request::Write, Request::Read]
        .map(|ask| disk.decide(&ask(tree.path(path))).is_allowed())
    {
        [true, _] => 'w',
        [_, true] => 'r',
        _ => '-',
    };
    paths.iter().map(one).collect()
}

fn api(host: &str) -> String {
    format!("---\nbase: https://{host}/v1\n---")
}

#[test]
fn an_agent_reaches_its_own_and_the_shared_and_nothing_else() {
    let readable = [
        "@/knowledge/k",
        "@/tools/t.ts",
        "@/AGENTS.md",
        "library/knowledge/k",
        "library/memory/m",
        "library/notes.md",
        AGENT,
    ];
    let hidden = [
        "@/agents/b/memory/m",
        "@/runs/1",
        "@/secrets.json",
        "@/.env",
        "secrets.json",
        "library/secrets.json",
        "library/agents/c/agent.md",
    ];
    let tree = with_agent("", &readable.iter().chain(&hidden).map(|path| (*path, "")).collect::<Vec<_>>());
    assert_eq!(access(&tree, &readable), "rrrrrrr");
    assert_eq!(access(&tree, &hidden), "-------");
    assert_eq!(
        access(
            &tree,
            &["@/agents/a/memory/m", "@/agents/a/outputs/o", "@/memory/m", "@/state/s", "@/storage/s"]
        ),
        "wwwww"
    );
}

#[test]
fn an_agents_own_policy_replaces_the_grants_of_the_blocks_that_it_grants_in() {
    let paths = ["@/src/x", "@/storage/x", "@/secrets.json"];
    assert_eq!(access(&with_agent("policy: { fs: { read: [.], write: [src] } }", &[]), &paths), "wr-");
    assert_eq!(access(&with_agent("policy: { fs: { deny: { write: [storage] } } }", &[]), &paths), "-r-");
    assert_eq!(
        access(&with_agent("permissionMode: plan\npolicy: { fs: { write: [.] } }", &[]), &paths),
        "rr-"
    );
}

#[test]
fn commands_need_the_code_group_but_a_script_tool_brings_its_own() {
    let files = [("@/tools/t/tool.md", "---\nrun: t.py\n---"), ("@/tools/t/t.py", "")];
    let cases = [
        ("tools: [t]", Decision::Deny),
        ("tools: [t, code]", Decision::Allow),
        ("tools: [t, bash: ask]", Decision::Escalate),
        ("tools: [t, code]\ndisallowedTools: Bash", Decision::Deny),
    ];
    for (keys, decision) in cases {
        let tree = with_agent(keys, &files);
        assert_eq!(policy(&tree).argv(&["python3", "-c", "1"]).decision(), decision, "{keys}");
        assert_ne!(
            policy(&tree).argv(&["python3", tree.path("@/tools/t/t.py").as_str(), "--n", "1"]).decision(),
            Decision::Deny
        );
    }
}

#[test]
fn tools_are_granted_by_file_function_or_module() {
    let files = [
        "@/tools/time.ts",
        "@/tools/disk.ts",
        "@/tools/other.ts",
        "@/modules/@scope/github/src/tools/prs.ts",
    ]
    .map(|path| (path, ""));
    let tree =
        with_agent("tools: [time, disk.free, 'github: ask', files]\ndisallowedTools: [time.set]", &files);
    let names: Vec<_> = tree.snapshot().agent("a").unwrap().tools.into_iter().map(|tool| tool.name).collect();
    assert_eq!(names, ["disk", "github", "time"]);
    let policy = policy(&tree);
    let allowed = ["time.now", "disk.free", "read", "time.set", "disk.wipe", "other.x", "code"]
        .map(|name| policy.tool(name).is_allowed());
    assert_eq!(
        (allowed, policy.tool("github.openPr").decision()),
        ([true, true, true, false, false, false, false], Decision::Escalate)
    );
}

#[test]
fn a_farther_network_bounds_a_nearer_one_and_the_tools() {
    let cases = [
        ("", "", [true, false, false]),
        ("", ", web", [true, true, true]),
        ("", ", web]\nnetwork: [b.example", [true, true, false]),
        ("", "]\nnetwork: none\nx: [", [false, false, false]),
        ("network: open", "", [true, true, true]),
        ("network: trusted", ", web]\nnetwork: open\nx: [", [true, false, false]),
        ("network: [b.example]", "]\nnetwork: open\nx: [", [false, true, false]),
    ];
    for (account, own, expected) in cases {
        let tree = with_agent(
            &format!("tools: [t{own}]"),
            &[("AGENTS.md", &format!("---\n{account}\n---")), ("@/tools/t.md", &api("a.example"))],
        );
        let policy = policy(&tree);
        assert_eq!(
            ["a.example:443", "b.example:443", "c.example:443"].map(|host| policy.connect(host).is_allowed()),
            expected,
            "{account} {own}"
        );
    }
}

#[test]
fn a_workspace_cannot_drop_the_accounts_prose() {
    let tree = with_agent(
        "",
        &[
            ("AGENTS.md", "---\nnotify: a@x.example\ntimezone: UTC\n---\nAccount."),
            ("@/AGENTS.md", "---\nnotify: b@x.example\n---\nDesk."),
        ],
    );
    let agent = tree.snapshot().agent("a").unwrap();
    assert_eq!(agent.prompt(), "Account.\n\nDesk.\n\nOwn prompt.");
    assert_eq!(agent.inheritance.nearest(|file| file.notify.as_ref()).unwrap().email, ["b@x.example"]);
    assert_eq!(agent.inheritance.nearest(|file| file.timezone.as_deref()), Some("UTC"));
    tree.write("@/AGENTS.md", "");
    assert_eq!(tree.snapshot().agent("a").unwrap().prompt(), "Account.\n\nOwn prompt.");
}

#[test]
fn a_workspace_cannot_widen_the_accounts_ceiling() {
    let everything =
        "{ fs: { write: true, deny: ['!*.key'] }, proc: { allow: true }, network: { allow: ['*'] } }";
    let tree = with_agent(
        &format!("policy: {everything}"),
        &[("@/policy.yaml", everything), ("@/AGENTS.md", "---\nnetwork: open\n---")],
    );
    let verdicts = || {
        let policy = policy(&tree);
        [policy.read("a.key"), policy.write("src/a"), policy.argv(&["curl"]), policy.connect("b.example:443")]
            .map(|verdict| verdict.is_allowed())
    };
    assert_eq!(verdicts(), [true; 4]);
    tree.write("policy.yaml", "{ fs: { write: [storage], deny: ['*.key'] }, proc: { allow: [ls] }, network: { allow: [a.example] } }");
    assert_eq!(verdicts(), [false; 4]);
}

#[test]
fn sibling_workspaces_share_nothing() {
    let files = ["knowledge/k", "memory/m", "storage/s", "skills/s.md", "AGENTS.md"]
        .map(|path| format!("workspaces/other/{path}"));
    let tree = with_agent("", &files.each_ref().map(|path| (path.as_str(), "Theirs.")));
    tree.link("@/scripts", "workspaces/other/knowledge");
    let agent = tree.snapshot().agent("a").unwrap();
    assert!(
        agent.skills().is_empty()
            && agent.ladder.winners(Kind::Knowledge).unwrap().is_empty()
            && agent.prompt() == "Own prompt."
    );
    assert_eq!(access(&tree, &files.each_ref().map(String::as_str)), "-----");

    // An agent from the library learns in each workspace apart.
    tree.write("library/agents/shared/agent.md", "");
    let theirs = Snapshot::open(&Tiers::discover(&tree.path("workspaces/other")))
        .unwrap()
        .agent("shared")
        .unwrap()
        .policy(None)
        .unwrap();
    let writable = ["workspaces/other", "@", "library"]
        .map(|place| theirs.write(&tree.path(&format!("{place}/agents/shared/memory/m"))).is_allowed());
    assert_eq!(writable, [true, false, false]);
}

#[test]
fn an_agents_own_policy_opens_no_sibling_and_no_secrets() {
    let closed = [
        "workspaces/other/storage/s",
        "workspaces/other/secrets.json",
        "@/runs/1/journal.jsonl",
        "runs/.spend/today.jsonl",
        "../far/s",
        "@/secrets.json",
        "secrets.json",
    ];
    let open = ["@/src/x", "library/x", "../near/x"];
    let files: Vec<_> = closed.iter().chain(&open).map(|path| (*path, "")).collect();
    let tree = with_agent("policy: { fs: { write: [/], deny: ['*.key', '!secrets.json'] } }", &files);
    tree.link("workspaces/linked", "../far");
    tree.link("workspaces/alias", "@");
    assert_eq!((access(&tree, &open), access(&tree, &closed)), ("www".into(), "-------".into()));
}

#[test]
fn a_sibling_that_is_made_after_the_start_is_denied_too() {
    let tree = with_agent("policy: { fs: { write: [/] } }", &[]);
    let policy = policy(&tree);
    tree.write("workspaces/desk-preview-x/storage/s", "");
    assert!(policy.write(&tree.path("@/storage/s")).is_allowed());
    for path in ["workspaces/desk-preview-x/storage/s", ".deploys/desk-preview-x/history.json"] {
        assert!(!policy.read(&tree.path(path)).is_allowed(), "{path}");
    }
}

#[test]
fn a_narrow_grant_stays_a_whole_folder_within_the_bounds() {
    let tree = with_agent("policy: { fs: { read: [./src] } }", &[]);
    let policy = policy(&tree);
    let mixed = policy.regions().into_iter().filter(|it| it.read == bailiwick_policy::Coverage::Mixed);
    assert_eq!(mixed.collect::<Vec<_>>(), []);
}

#[test]
fn the_agents_folder_adds_nothing_without_the_opt_in_and_no_authority_with_it() {
    let files = [
        ("@/.agents/tools/board.ts", ""),
        ("@/.agents/tools/api.md", &api("a.example")),
        ("@/.agents/tools/server.md", "---\ncommand: curl\n---"),
        ("@/.agents/prompts/triage.md", ""),
        ("@/.agents/skills/s/SKILL.md", ""),
        ("@/.agents/data/knowledge/k.md", ""),
        ("@/.agents/AGENTS.md", "---\nnetwork: open\n---\nInjected."),
        ("@/.agents/policy.yaml", "{ fs: { write: true }, proc: { allow: true } }"),
        ("@/policy.yaml", "fs: { deny: ['*.key'] }"),
    ];
    let paths = [
        "@/.agents/data/knowledge/k.md",
        "@/.agents/data/knowledge/a.key",
        "@/.agents/policy.yaml",
        "@/src/x",
    ];
    let without = with_agent("", &files);
    let agent = without.snapshot().agent("a").unwrap();
    assert!(
        agent.tools.is_empty()
            && agent.skills().is_empty()
            && agent.ladder.winners(Kind::Prompt).unwrap().is_empty()
    );
    assert_eq!(access(&without, &paths), "----");

    let with = with_agent("workspace: true\ntools: [workspace.api, workspace.server]", &files);
    with.write("@/agents/a/skills/s.md", "");
    let (agent, policy) = (with.snapshot().agent("a").unwrap(), policy(&with));
    assert!(
        policy.tool("workspace.board.list").is_allowed()
            && agent.ladder.lookup(Kind::Prompt, "workspace:triage").unwrap().is_some()
    );
    assert!(!policy.connect("a.example:443").is_allowed() && !policy.argv(&["curl"]).is_allowed());
    assert_eq!(
        (access(&with, &paths).as_str(), agent.prompt().as_str(), agent.skills()[0].tier()),
        ("r---", "Own prompt.", Tier::Agent)
    );

    let linked = with_agent("workspace: true", &[("private/x", "")]);
    assert_eq!(access(&linked, &["private/x"]), "-");
    linked.link("@/.agents/data/knowledge", "private");
    assert_eq!(access(&linked, &["private/x"]), "-");
}

#[test]
fn a_linked_folder_is_reached_like_a_real_one() {
    let tree = with_agent("", &[("../kb/k.md", ""), ("../disk/s", "")]);
    tree.link("@/knowledge", "../kb");
    tree.link("@/storage", "../disk");
    assert_eq!(access(&tree, &["@/knowledge/k.md", "@/storage/s"]), "rw");
}

#[test]
fn a_restriction_that_is_not_enforced_stops_the_run() {
    let tree = with_agent("", &[("AGENTS.md", "---\napprovers: [a@x.example]\n---")]);
    assert!(
        tree.snapshot()
            .agent("a")
            .unwrap()
            .policy(None)
            .unwrap_err()
            .to_string()
            .contains("does not enforce `approvers`")
    );
    assert!(tree.snapshot().compose("a").unwrap().bind(&Default::default()).is_err());
}
