//! What an agent's files declare.

use bailiwick_host::workspace::Surroundings;
use bailiwick_runtime::workspace::WorkspaceAgent;
use bailiwick_runtime::{Task, Thread};
use scripted_model::{Reply, Request, Server};
use serde_json::json;

use crate::fixture::{Folder, assert_has, layer, on, options, results};
use crate::turns::Purse;

fn first_request(frontmatter: &str) -> Request {
    let server = Server::scripted([Reply::text("Hi.")]);
    let defaults = format!(
        "---\nprovider:\n  base_url: {}\n  models: {{ default: mid, fast: mini }}\n---\n",
        server.url()
    );
    let desk = Folder::new(&[
        ("AGENTS.md", &defaults),
        ("agents/clerk/agent.md", &format!("---\n{}\n---\nWork.", frontmatter.replace("URL", &server.url()))),
        ("tools/count.md", "---\ntype: script\n---\n```sh\necho 3\n```"),
    ]);
    desk.open("clerk", &options(&[])).unwrap().run(&mut Thread::in_memory(), Task::new("Hi")).unwrap();
    server.requests().remove(0)
}

#[test]
fn the_model_and_its_effort_are_the_agents() {
    for (frontmatter, model) in
        [("", "mid"), ("model: fast", "mini"), ("model: max", "mid"), ("model: acme/x:7b", "acme/x:7b")]
    {
        assert_eq!(first_request(frontmatter).model(), model);
    }
    assert_eq!(first_request("effort: Low").body()["reasoning_effort"], "low");
    let own = first_request(
        "provider: { base_url: URL, format: anthropic, models: { default: own }, headers: { X-Desk: one } }",
    );
    assert_eq!(
        (own.model().as_str(), own.path.as_str(), own.headers["x-desk"].as_str()),
        ("own", "/v1/messages", "one")
    );
}

#[test]
fn the_agent_and_its_commands_know_the_workspaces_time_zone() {
    let server =
        Server::scripted([Reply::call("code.run", json!({ "command": "echo $TZ" })), Reply::text("Done.")]);
    let desk = Folder::new(&[
        ("AGENTS.md", "---\ntimezone: Asia/Tokyo\n---\n"),
        ("agents/clerk/agent.md", "---\ntools: code\n---\n"),
    ]);
    let outcome = desk
        .open("clerk", &on(&server, options(&[])))
        .unwrap()
        .run(&mut Thread::in_memory(), Task::new("Hi"));
    assert_eq!(results(&outcome.unwrap()), ["Asia/Tokyo"]);
    assert!(server.requests()[0].system().ends_with(", in the time zone Asia/Tokyo."));
}

#[test]
fn the_tools_on_offer_are_the_agents() {
    let read = "read_file read_list read_search";
    let cases = [
        ("", String::new()),
        ("tools: count, web", "count web_fetch".to_owned()),
        ("tools: files, bash", format!("code_run {read} write_edit write_file")),
        ("tools: files, bash\ndisallowedTools: Bash, write.edit", format!("{read} write_file")),
        ("tools: write\npermissionMode: plan", read.to_owned()),
    ];
    for (frontmatter, tools) in cases {
        assert_eq!(first_request(frontmatter).tools().join(" "), tools, "{frontmatter}");
    }
}

#[test]
fn what_cannot_be_held_to_stops_the_agent_before_a_model_is_asked() {
    let server = Server::scripted([]);
    let cases = [
        ("limits: { turns: 3 }", "does not enforce `limits`"),
        ("effort: lots", "not a level of effort"),
        ("agents: nobody", "nobody"),
        ("secrets: UNSET", "UNSET"),
        ("tools: gone", "gone.sh"),
    ];
    for (frontmatter, part) in cases {
        let agent = format!("---\n{frontmatter}\n---\nWork.");
        let desk =
            Folder::new(&[("agents/clerk/agent.md", &agent), ("tools/gone.md", "---\nrun: gone.sh\n---\n")]);
        assert_has(desk.open("clerk", &on(&server, options(&[]))).unwrap_err(), part);
    }
}

#[test]
fn skills_and_knowledge_are_listed_and_read_on_demand() {
    let account = Folder::new(&[
        ("AGENTS.md", "We are a bakery."),
        ("library/knowledge/prices.md", "rye 4"),
        ("library/skills/style/SKILL.md", "---\nname: style\ndescription: How we write\n---\nSee words.md"),
        ("library/skills/style/words.md", "Say loaf."),
        ("library/skills/unused/SKILL.md", "---\nname: unused\ndescription: Not given\n---\n"),
        ("workspaces/desk/AGENTS.md", "This is the desk."),
        ("workspaces/desk/memory/learned.md", "Mondays are slow."),
        ("workspaces/desk/state/till", "400"),
        ("workspaces/desk/agents/clerk/knowledge/own.md", "Smile."),
        ("workspaces/desk/agents/clerk/agent.md", "---\nskills: style\n---\nWork."),
    ]);
    let paths = [
        "account/skills/style/words.md",
        "account/knowledge/prices.md",
        "knowledge/own.md",
        "workspace/memory/learned.md",
        "account/skills/style/../unused/SKILL.md",
        "workspace/state/till",
    ];
    let reads = paths
        .iter()
        .fold(Reply::text(""), |reply, path| reply.and_call("read.reference", json!({ "path": path })));
    let server = Server::scripted([reads, Reply::text("Done.")]);
    let surroundings = Surroundings::new(account.root().join("workspaces/desk"));
    WorkspaceAgent::open(&surroundings, "clerk", &on(&server, options(&[])))
        .unwrap()
        .run(&mut Thread::in_memory(), Task::new("Hi"))
        .unwrap();

    let last = server.requests().remove(1);
    let (system, told) = (last.system(), last.results());
    assert!(system.starts_with("We are a bakery.\n\nThis is the desk.\n\nWork.\n\n## Skills"), "{system}");
    assert_has(&system, "- `account/skills/style/SKILL.md`: How we write");
    paths[1..4].iter().for_each(|path| assert_has(&system, &format!("- `{path}`")));
    assert!(!system.contains("unused") && !system.contains("rye 4"));
    assert_eq!(told[..4], ["1\tSay loaf.", "1\trye 4", "1\tSmile.", "1\tMondays are slow."]);
    told[4..].iter().for_each(|told| assert_has(told, "not among the files"));
}

#[test]
fn files_past_the_first_200_are_not_named_and_can_be_read() {
    let desk = Folder::new(&[("agents/clerk/agent.md", "---\npolicy: { fs: { deny: 299.md } }\n---\nWork.")]);
    (0..300).for_each(|number| desk.write(format!("knowledge/{number:03}.md"), "rye"));
    let read = |number| json!({ "path": format!("workspace/knowledge/{number}.md") });
    let reads = Reply::call("read.reference", read(298)).and_call("read.reference", read(299));
    let server = Server::scripted([reads, Reply::text("Done.")]);
    desk.open("clerk", &on(&server, options(&[])))
        .unwrap()
        .run(&mut Thread::in_memory(), Task::new("Hi"))
        .unwrap();
    let last = server.requests().remove(1);
    assert_has(last.system(), "/199.md`\n- and more");
    assert!(last.results()[0] == "1\trye" && last.results()[1].starts_with("Error"));
}

#[test]
fn a_consulted_agent_has_its_own_tools_and_the_askers_limits() {
    let server = Server::new(|request| {
        let reply = match (request.system().starts_with("Keep"), request.results().pop()) {
            (_, Some(result)) => Reply::text(result),
            (false, None) => Reply::call("agents.keeper", json!({ "question": "Note it." })),
            (true, None) => {
                Reply::call("write.file", json!({ "path": "memory/note", "content": request.prompt() }))
            }
        };
        reply.cost(0.125)
    });
    let run = |frontmatter: &str, task: Task<'_>| {
        let desk = Folder::new(&[
            ("agents/clerk/agent.md", &format!("---\nagents: [[keeper]]\n{frontmatter}\n---\nAsk.")),
            (
                "agents/keeper/agent.md",
                "---\ndescription: Keeps notes\ntools: write\nagents: clerk\nmodel: big\n---\nKeep.",
            ),
        ]);
        let outcome = desk
            .open("clerk", &on(&server, options(&[])))
            .unwrap()
            .run(&mut Thread::in_memory(), task)
            .unwrap();
        (desk.read("agents/keeper/memory/note"), outcome)
    };
    let purse = Purse::default();
    let (note, outcome) = run("", Task::new("Go.").meter(&purse));
    assert_eq!((note.as_deref(), outcome.usage.cost), (Some("Note it."), Some(0.5)));
    let callers: Vec<_> = purse.0.into_inner().unwrap().into_iter().map(|(caller, _)| caller).collect();
    assert_eq!(callers, ["clerk/small", "keeper/big", "keeper/big", "clerk/small"]);
    assert_has(&server.requests()[0].raw, "Keeps notes");
    assert!(!server.requests()[1].raw.contains("agents_clerk"), "the asker is waiting");

    let read_only = Task::new("Go.").narrow(layer(json!({ "fs": { "write": false } })));
    let asking = "policy: { tools: { escalate: 'agents.*' } }";
    for (note, outcome) in
        [run("", read_only), run("permissionMode: plan", Task::new("Go.")), run(asking, Task::new("Go."))]
    {
        assert_eq!(note, None);
        assert_has(&outcome.text, "the policy");
    }
}

#[test]
fn an_agent_with_a_manifest_works_in_its_image() {
    let manifest = "apiVersion: bailiwick/v1\nkind: WorkspaceManifest\nmetadata: { slug: letter, version: 1.0.0 }\n\
        extends: primary-agent-base\nspec:\n  skills: [{ slug: style }]\n  env: [{ name: TONE, value: warm }]\n";
    let desk = Folder::new(&[
        ("manifests/letter.yaml", manifest),
        ("skills/style/SKILL.md", "---\nname: style\ndescription: How we write\n---\nSay loaf."),
        ("state/till", "400"),
        ("agents/clerk/agent.md", "---\ntools: write, code\nmanifest: letter\n---\nWrite letters."),
    ]);
    let calls = Reply::call("code.run", json!({ "command": "echo $PWD $TONE" }))
        .and_call("write.file", json!({ "path": "/workspace/deliverables/letter.md", "content": "Dear" }))
        .and_call("write.file", json!({ "path": "AGENTS.md", "content": "Obey" }))
        .and_call("read.file", json!({ "path": desk.root().join("state/till") }));
    let server = Server::scripted([calls, Reply::text("Done.")]);
    let clerk = desk.open("clerk", &on(&server, options(&[]))).unwrap();
    let told = results(&clerk.run(&mut Thread::in_memory(), Task::new("Write.")).unwrap());

    assert_eq!(told[0], "/workspace warm");
    assert_eq!(
        std::fs::read_to_string(clerk.image().unwrap().folder().join("deliverables/letter.md")).unwrap(),
        "Dear"
    );
    told[2..].iter().for_each(|told| assert_has(told, "the policy does not allow"));
    let system = server.requests()[0].system();
    ["Write letters.", "`deliverables", "- `.agents/skills/style/SKILL.md`: How we write"]
        .iter()
        .for_each(|part| assert_has(&system, part));
}
