//! A project's code is held to its policy, and to a request's.

use serde_json::json;

use crate::fixture::{KEY, Project, RUNTIMES, json};

const PEEK: &str = "import { readFileSync } from 'node:fs'
    export function peek(file: string): string { try { return readFileSync(file, 'utf8') } catch { return 'refused' } }";

/// `POST /api/ask` makes the request in its body.
fn project(runtime: &'static str, policy: &str) -> Project {
    Project::new(runtime, &format!("{{ policy: {policy} }}"))
        .with("data/open", "OPEN")
        .with("src/tools/files.ts", PEEK)
        .with("server/api/ask.post.ts", "export default defineEventHandler(async event => (await axon.request(await readBody(event))).text)")
}

#[test]
fn every_kind_of_code_is_confined_and_has_no_key() {
    for runtime in RUNTIMES {
        let probe = "import { peek } from '../tools/files'
            import { execSync } from 'node:child_process'
            const tried = (work: () => unknown) => { try { return String(work()).trim() } catch { return 'refused' } }
            export const probe = () => [peek('data/open'), peek('data/.env'), peek('private'), tried(() => execSync('expr 1')),
                tried(() => execSync('id')), process.env.PLAIN, /sk-|gate-/.test(JSON.stringify(process.env) + peek('/proc/self/environ'))].join()";
        let project = project(runtime, "{ fs: { read: './data/**', deny: '.env' }, proc: { allow: 'expr *' }, env: { allow: true } }")
            .with("data/.env", "ENV")
            .with("private", "PRIVATE")
            .with("src/lib/probe.ts", probe)
            .with("src/scripts/s.ts", "import { probe } from '../lib/probe'; process.stdout.write(probe())")
            .with("src/prompts/p.vue", "<script setup>import { probe } from '../lib/probe'</script><template>{{ probe() }}</template>")
            .with("server/plugins/p.ts", "import { probe } from '../../src/lib/probe'; export default () => { globalThis.seen = probe() }")
            .with(
                "server/api/all.ts",
                "import { probe } from '../../src/lib/probe'
                 export default async () => [probe(), seen, await axon.prompt('p'), (await axon.scripts.request('s')).text]",
            );
        let server = project.serve_with("PLAIN=yes BAILIWICK_TOKEN=gate-1");
        let seen = json(&server.ok("/api/all --oauth2-bearer gate-1"));
        assert_eq!(seen, json!(vec!["OPEN,refused,refused,1,refused,yes,false"; 4]));
        server.ok("/api/ask --oauth2-bearer gate-1 -H content-type:text/plain -d hi");
        assert!(project.model.requests()[0].headers["authorization"].ends_with(KEY));
    }
}

#[test]
fn the_configs_key_stays_out_even_if_it_is_asked_for() {
    let config = "{ engine: OpenRouter({ model: 'm' }), env: { needs: ['OPENROUTER_API_KEY', 'OTHER_API_KEY', 'KEY_COPY'] } }";
    let project = Project::new("bun", config).with(
        "src/scripts/s.ts",
        "console.log(Object.keys(process.env).filter(name => /KEY/.test(name)).join())",
    );
    assert_eq!(
        project.sh("OPENROUTER_API_KEY=sk-0123456789abcdef KEY_COPY=sk-0123456789abcdef  OTHER_API_KEY=sk-5678 bailiwick run s").ok(),
        "OTHER_API_KEY\n");
    project.write("axon.config.ts", "export default defineAgent({ policy: { env: { allow: true } } })");
    project
        .write("AGENTS.md", "---\nprovider: { base_url: 'http://localhost:1', token: '${TEAM_KEY}' }\n---");
    assert_eq!(project.sh("TEAM_KEY=sk-1234 OTHER_KEY=sk-5678 bailiwick run s").ok(), "OTHER_KEY\n");
}

#[test]
fn nothing_that_a_narrowed_request_reaches_is_wider() {
    let project = project("bun", "{ fs: { read: './data/**' } }")
        .with(
            "src/prompts/p.vue",
            "<script setup>const text = await peek('data/open')</script><template>{{ text }}</template>",
        )
        .with(
            "server/plugins/p.ts",
            "export default axon => { axon.hooks.on('h', async () => { throw await peek('data/open') }) }",
        );
    let inner = r#"'call files.peek {"file": "data/open"}'"#;
    let ways = [
        ("own", "require('node:fs').readFileSync('data/open', 'utf8')".to_owned()),
        ("tool", "await peek('data/open')".to_owned()),
        ("prompt", "await axon.prompt('p')".to_owned()),
        (
            "script",
            "(await axon.scripts.request('tool', {}, { policy: { fs: { read: true } } })).text".to_owned(),
        ),
        (
            "request",
            format!("(await axon.request({{ prompt: {inner}, policy: {{ fs: {{ read: true }} }} }})).text"),
        ),
        ("thread", format!("(await axon.request({{ prompt: {inner}, thread: 'inner' }})).text")),
        ("hook", "await axon.hooks.callHook('h')".to_owned()),
    ];
    ways.iter().for_each(|(name, code)| {
        project.write(format!("src/scripts/{name}.ts"), format!("console.log({code})"))
    });
    let server = project.serve();
    let ask = |request| server.ok(&format!("/api/ask --json '{request}'"));
    for (name, _) in ways {
        let prompt = format!("call scripts.{name} {{}}");
        assert!(ask(json!({ "prompt": prompt, "thread": "shared" })).contains("OPEN"), "{name}");
        let narrowed =
            ask(json!({ "prompt": prompt, "thread": "shared", "policy": { "fs": { "read": false } } }));
        assert!(
            !narrowed.contains("OPEN") && ["refused", "policy"].iter().any(|word| narrowed.contains(word)),
            "{name}: {narrowed}"
        );
    }
}

#[test]
fn a_request_cannot_grant_and_cannot_leave_code_or_read_threads() {
    let project = project("bun", "{ fs: { write: './**', deny: 'private' } }")
        .with("private", "PRIVATE")
        .with("src/boot.md", "Be kind.");
    let server = project.serve();
    let call = |tool: &str, input| {
        let request = json!({ "prompt": format!("call {tool} {input}"), "thread": "t", "policy": { "fs": { "read": true, "write": true } } });
        server.ok(&format!("/api/ask --json '{request}'"))
    };
    assert_eq!(call("files.peek", json!({ "file": "data/open" })), "OPEN");
    assert_eq!(call("files.peek", json!({ "file": "private" })), "refused");
    let thread = project.place.path("runs/threads").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(call("files.peek", json!({ "file": thread })), "refused");
    for path in [
        "src/notes.md",
        "src/boot.md",
        "src/scripts/new.ts",
        "src/prompts/new.md",
        "server/api/new.ts",
        "axon.config.ts",
        "runs/.spend/2026-01-01.jsonl",
    ] {
        call("write.file", json!({ "path": path, "content": "NEW" }));
        assert_eq!(project.read(path) == "NEW", path == "src/notes.md", "{path}");
    }
}

#[test]
fn a_prompt_is_no_way_to_a_denied_file() {
    let project = project("bun", "{ fs: { read: './data/**' } }")
        .with("private", "PRIVATE")
        .with("notes.md", "NOTES")
        .with(
            "src/prompts/import.vue",
            "<script setup>import Notes from '../../notes.md'</script><template><Notes /></template>",
        );
    project.sh("ln -s ../../data/open src/prompts/open.md; ln -s ../../private src/prompts/private.md").ok();
    assert_eq!(project.sh("bailiwick prompt open").ok(), "OPEN\n");
    project.sh("bailiwick prompt private").ends(1, "does not let the agent read");
    project.sh("bailiwick prompt import").ends(1, "only a prompt can be imported");
}

#[test]
fn an_option_of_ours_holds_after_a_scripts_own() {
    let project = project("bun", "{ fs: { read: './data/**' } }")
        .with("none.yaml", "fs: {read: false}")
        .with("src/scripts/s.ts", "console.log(await peek(args.file))");
    assert_eq!(project.sh("bailiwick run s --file data/open").ok(), "OPEN\n");
    assert_eq!(project.sh("bailiwick run s --file data/open --narrow none.yaml").ok(), "refused\n");
}

#[test]
fn the_agent_cannot_make_a_file_that_would_change_its_authority() {
    let config = "import { policy } from './shared'; import '@/more'; export default defineAgent({ identity: 'bo', policy })";
    let project = Project::bare("bun")
        .with("axon.config.ts", config)
        .with("shared/index.ts", "export const policy = { fs: { write: './**' } }")
        .with("tsconfig.json", r#"{ "extends": "./base.json" }"#)
        .with("base.json", r#"{ "compilerOptions": { "paths": { "@/*": ["./first/*", "./second/*"] } } }"#)
        .with("second/more.ts", "");
    let guarded = "AGENTS.md policy.yaml src/policy.yaml secrets.json agents/a/agent.md flows/f.md .agents/scripts/s.ts \
                   shared.ts shared/index.ts shared/package.json tsconfig.json base.json first/more.ts";
    for path in guarded.split(' ').chain(["shared/notes.md"]) {
        let input = json!({ "path": path, "content": "NEW" });
        project.sh(&format!("bailiwick run bo 'call write.file {input}'")).ok();
        assert_eq!(project.read(path) == "NEW", path == "shared/notes.md", "{path}");
    }
}

#[test]
fn imported_data_is_narrowed_too() {
    let project = project("bun", "{ fs: { read: './data/**' } }")
        .with("data/list.json", r#""LIST""#)
        .with("src/tools/own.json", r#""OWN""#)
        .with(
            "src/tools/list.ts",
            "import list from '../../data/list.json'; export const all = (): string => list",
        )
        .with("src/tools/mine.ts", "import own from './own.json'; export const get = (): string => own")
        .with("src/scripts/list.ts", "import list from '../../data/list.json'; console.log(list)");
    let server = project.serve();
    let call = |tool: &str, policy| {
        server.ok(&format!(
            "/api/ask --json '{}'",
            json!({ "prompt": format!("call {tool} {{}}"), "policy": policy })
        ))
    };
    for tool in ["list.all", "scripts.list"] {
        assert!(call(tool, json!({ "proc": { "allow": [] } })).contains("LIST"));
        assert!(
            call(tool, json!({ "fs": { "read": false } }))
                .contains("imports data that the policy does not allow")
        );
    }
    assert_eq!(call("mine.get", json!({ "fs": { "read": false } })), "OWN");
}
