//! examples/workspaces/allotment, which has every part of a project.

use serde_json::json;
use test_support::{eventually, repository};

use crate::fixture::{Project, RUNTIMES, json, text_of_events};

const PLAN: &str = "heard: Put these jobs in order for the work party on **Sunday**.\n\n\
                    - Mend the gate (plot 4)\n- Net the brassicas (plot 4)\n";

fn allotment(runtime: &'static str) -> Project {
    let project = Project::new(runtime, "{}");
    project.copy(repository("examples/workspaces/allotment"), ".");
    project
}

#[test]
fn one_script_gives_one_result_from_the_terminal_the_picker_a_route_and_another_script() {
    for runtime in RUNTIMES {
        let project = allotment(runtime);
        assert_eq!(project.sh("bailiwick run work-party --day Sunday").ok(), PLAN);
        assert_eq!(project.sh("bailiwick run minutes -i day=Sunday").ok(), PLAN);
        assert_eq!(project.read("data/minutes/spring.md"), PLAN);
        let events = project.serve().ok(r#"/api/work-party --json '{"day": "Sunday"}'"#);
        assert_eq!(text_of_events(&events), PLAN);

        let mut terminal = project.on_terminal("bailiwick run -i day=Sunday >picked; echo status $?");
        terminal.expect("workspace:frost-check");
        terminal.type_in("work-party script\r");
        terminal.expect("status 0");
        assert_eq!(project.read("picked"), PLAN);

        // All four went on with one thread, under the rendered boot.vue.
        let last = project.model.requests().pop().unwrap();
        assert_eq!(last.messages().len(), 8);
        assert_eq!(last.system(), project.sh("bailiwick prompt boot").ok().trim_end());
        assert!(
            last.system().starts_with("# Fern\n\nYou keep the jobs list of a community garden, and answer")
        );
        assert!(
            last.system().contains("## House rules\n\n- Never")
                && last.system().ends_with("brassicas (plot 4)")
        );
    }
}

#[test]
fn its_tools_modules_and_shared_folder_work() {
    for runtime in RUNTIMES {
        let project = allotment(runtime);
        assert_eq!(
            project.sh("GARDEN_SEASON=winter bailiwick run status").ok(),
            "It is winter, with 2 jobs open.\nA plot is 50 square metres.\n3 jobs are on record.\n\
             Plot 9 waters next, and members write to /api/inbox/messages.\nThe last frost is usually in April.\n"
        );
        assert_eq!(
            project.sh("bailiwick run inbox:welcome Ada").ok(),
            "heard: Welcome Ada to the garden, in one sentence.\n"
        );
        assert!(
            project
                .sh("cd src; bailiwick run workspace:frost-check")
                .ok()
                .contains("note.\n\n> # Frost\n>\n> Fleece")
        );
        let added = project.sh(r#"bailiwick run fern 'call jobs.add {"title": "Dig", "plot": 2}'"#).ok();
        assert_eq!(json(&added)["id"], 4);

        let server = project.serve();
        assert_eq!(json(&server.ok("/api/plots/2?status=open"))[0]["title"], "Dig");
        assert_eq!(
            server.curl(r#"/api/inbox/messages --json '{"from": "ada", "body": "<Slugs> & co"}'"#).0,
            202
        );
        let letter = json!([{ "to": "ada", "text": "heard: Answer this message from ada.\n\n<Slugs> & co\n\nThe garden committee" }]);
        eventually(|| json(&server.ok("/api/inbox/replies")) == letter);
    }
}

#[test]
fn its_public_route_keeps_the_model_from_a_file_that_it_can_otherwise_read() {
    let project = allotment("bun");
    let server = project.serve();
    for call in
        [r#"call garden.fetch {"record": "members.txt"}"#, r#"call read.file {"path": "data/members.txt"}"#]
    {
        assert!(project.sh(&format!("bailiwick run fern '{call}'")).ok().contains("4417"));
        let answer = server.ok(&format!("/api/ask --json '{}'", json!({ "question": call })));
        assert!(answer.contains("policy does not allow") && !answer.contains("4417"), "{answer}");
    }
}

#[test]
fn its_types_pass_tsc_and_catch_slips() {
    let project = allotment("node");
    let check = "bailiwick prepare; node_modules/.bin/tsc -p .agent --types node";
    project.write(
        "server/api/h3.ts",
        "import { readBody, type H3Event } from 'h3'\nexport default (event: H3Event) => readBody(event)",
    );
    project.write(
        "src/scripts/slips.ts",
        "// @ts-expect-error\naxon.request({ prompt: 'a', polcy: {} })
         // @ts-expect-error\naxon.request({ prompt: axon.prompt('a') })
         // @ts-expect-error\ndefineAgent({ policy: { fs: { raed: true } } })
         // @ts-expect-error\ndefineModule({ options: { size: 1 }, setup: ({ options }) => options.size.length })
         // @ts-expect-error\njobs.list('shut')",
    );
    project.sh(check).ok();
}

#[test]
fn the_picker_can_be_left_and_asks_an_agents_task() {
    let project = allotment("bun");
    let mut terminal = project.on_terminal("bailiwick run || echo status $?; bailiwick run");
    terminal.expect("fern");
    terminal.type_in("\x1b");
    terminal.expect("status 130");
    terminal.expect("fern");
    terminal.type_in("fern agent\r");
    terminal.expect("Task");
    terminal.type_in("Any slugs?\r");
    terminal.expect("heard: Any slugs?");
    project.sh("bailiwick run").ends(2, "workspace:frost-check");
}

#[test]
fn check_reads_every_part() {
    let project = allotment("bun");
    project.sh("bailiwick check").ok();
    let broken = [
        ("server/api/bad.ts", "oops("),
        ("server/plugins/bad.ts", "oops("),
        ("src/scripts/bad.ts", "import 'nowhere'"),
        ("src/prompts/bad.vue", "<template><Nowhere /></template>"),
        ("src/prompts/worse.md", "{{> nowhere}}"),
    ];
    broken.iter().for_each(|(file, text)| project.write(file, text));
    broken.iter().fold(project.sh("bailiwick check"), |run, (file, _)| run.ends(1, file));
}
