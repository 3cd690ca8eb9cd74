//! Scripts: their arguments, output, ends and faults.

use serde_json::json;
use test_support::eventually;

use crate::fixture::{Project, RUNTIMES, json};

#[test]
fn arguments_arrive_by_name_and_as_words() {
    for runtime in RUNTIMES {
        let project = Project::new(runtime, "{}")
            .with(
                "src/scripts/show.ts",
                "export default { args, argv: process.argv.slice(2), bun: 'Bun' in globalThis }",
            )
            .with(
                "src/scripts/outer.js",
                "export default async () => (await axon.scripts.request('show', { n: 2 })).value",
            );
        let value = |line: &str| json(&project.sh(line).ok())["value"].take();
        let bun = runtime == "bun";
        assert_eq!(
            value("bailiwick run show a --id 007 --json -i n=2 -- --model x"),
            json!({ "args": { "_": ["a"], "id": "007", "model": "x", "n": 2 }, "argv": ["a", "--id", "007", "--model", "x", "--n", "2"], "bun": bun })
        );
        assert_eq!(
            value("bailiwick --json run outer"),
            json!({ "args": { "n": 2 }, "argv": ["--n", "2"], "bun": bun })
        );
    }
}

#[test]
fn a_script_ends_as_it_would_from_a_terminal() {
    for runtime in RUNTIMES {
        let project = Project::new(runtime, "{ policy: { proc: { allow: ['date *'] } } }");
        let run = |code: &str| {
            project.write("src/scripts/s.ts", code);
            project.sh("bailiwick run s")
        };
        let order = "import { execSync } from 'node:child_process'
            process.stdout.write('a'); console.log('b', 1); execSync('date +c', { stdio: 'inherit' })
            async function main() { await new Promise(done => setTimeout(done, 30)); console.log((await axon.request('é')).text) }
            main()";
        assert_eq!(run(order).ok(), "ab 1\nc\nheard: é\n");
        assert_eq!(
            run("await null; console.log('€'.repeat(1e6)); process.exit(3)").ends(3, "status 3").stdout.len(),
            3_000_001
        );
        assert_eq!(run("console.log('a'); process.exit(0); console.log('b')").ok(), "a\n");
        assert_eq!(run("if (import.meta.main) console.log('main')").ok(), "main\n");
        assert_eq!(
            run("if (require.main === module) process.on('exit', () => console.log('end'))").ok(),
            "end\n"
        );
        assert_eq!(
            run("for await (const entry of axon.stream('a').stream) process.stdout.write(entry.content)")
                .ok(),
            "heard: a"
        );
        run("process.stdout.write(Buffer.from([255]))").ends(1, "must be UTF-8");
        run("await axon.request('a', { policy: {} })").ends(1, "one argument");
        run("await axon.request({ prompt: 'a', policy: Promise.resolve({}) })").ends(1, "plain data");
        run("if (args.inner) console.error('why'), process.exit(2); else await axon.scripts.request('s', { inner: true })").ends(1, "status 2: why");
        run("console.error('oh'); process.exitCode = 4").ends(4, "oh");
        run("type A = 1\n\nthrow new TypeError('bad')")
            .ends(1, "s.ts: TypeError: bad")
            .ends(1, "scripts/s.ts:3:");
        run("require('node:fs').readFileSync('axon.config.ts')").ends(1, "the policy does not allow");
        run("setTimeout(() => { throw new Error('late') })").ends(1, "late");
        run("void axon.prompt('none')").ends(1, "there is no prompt named `none`");
        run("await new Promise(() => {})").ends(1, "can never happen");
        run("\u{feff}let a =\r\n  = 1").ends(1, "s.ts:2:3: error[syntax]");
        run("await axon.request({ prompt: 'a', polcy: {} })").ends(1, "unknown field `polcy`");
        run("await axon.request({ prompt: 'a', policy: { fs: { deny: [/env/] } } })").ends(1, "plain data");
    }
}

#[test]
fn a_wrong_name_or_setting_says_what_to_do() {
    let project = Project::new("bun", "{ engine: Axon(), env: { needs: ['CRM_TOKEN'] } }")
        .with("src/scripts/ask.ts", "await axon.request('hi'); console.log(process.env.CRM_TOKEN.length)")
        .with(".agents/scripts/scout.ts", "");
    project.write("src/scripts/tell.ts", "export default process.env.CRM_TOKEN");
    assert_eq!(project.sh("CRM_TOKEN=12345 bailiwick run tell").ok(), "[redacted]\n");
    project.sh("bailiwick run aks").ends(1, "did you mean `ask`?");
    project.sh("bailiwick run src/scripts/ask.ts").ends(1, "did you mean `ask`?");
    project.sh("bailiwick run ask --into x").ends(2, "put it after `--`");
    project.sh("bailiwick run workspace:scout").ends(1, "`workspace: true`");
    project.sh("bailiwick run ask").ends(1, "CRM_TOKEN");
    assert_eq!(project.sh("CRM_TOKEN=12345 bailiwick run ask").ok(), "5\n");
    project.sh("CRM_TOKEN=12345 BAILIWICK_BASE_URL= bailiwick run ask").ends(1, "set BAILIWICK_BASE_URL");
    project.write("axon.config.ts", "export default defineAgent({})");
    project.sh("BAILIWICK_BASE_URL= bailiwick run ask").ends(1, "no model is configured");
    project.write("axon.config.ts", "export default defineAgent({ modules: ['@acme/crm'] })");
    project.sh("bailiwick run ask").ends(1, "`crm` is not installed");
}

#[test]
fn the_config_names_the_engine() {
    let project =
        Project::new("bun", "{}").with("src/scripts/ask.ts", "console.log((await axon.request('hi')).text)");
    for (service, path, header) in
        [("OpenAI", "/v1/chat/completions", "authorization"), ("Anthropic", "/v1/messages", "x-api-key")]
    {
        let engine = format!(
            "{service}({{ model: 'm1', baseUrl: '{}', apiKey: '${{OWN_KEY}}' }})",
            project.model.url()
        );
        project.write(
            "axon.config.ts",
            format!("export default defineAgent({{ identity: 'Bo', engine: {engine} }})"),
        );
        assert_eq!(
            project.sh("OWN_KEY=sk-own BAILIWICK_ALLOW_ENV=OWN_KEY BAILIWICK_BASE_URL= BAILIWICK_MODEL= bailiwick run ask").ok(),
            "heard: hi\n"
        );
        let request = project.model.requests().pop().unwrap();
        assert_eq!(
            (request.path.as_str(), request.model(), request.system()),
            (path, "m1".into(), "You are Bo.".into())
        );
        assert!(request.headers[header].ends_with("sk-own"));
    }
}

#[test]
fn the_agent_runs_scripts_through_the_gate() {
    let project = Project::new(
        "bun",
        "{ identity: 'bo', workspace: true, policy: { tools: { deny: 'scripts.wipe' } } }",
    )
    .with(
        ".agents/scripts/scout.ts",
        "// .agents/scripts/scout.ts\n/**\n * Look around.\n */\nconsole.log('saw', args.what)",
    )
    .with("src/scripts/wipe.ts", "console.log('wiped')")
    .with("src/scripts/wrap.ts", "console.log((await axon.scripts.request('wipe')).text)");
    assert_eq!(
        project.sh(r#"bailiwick run bo 'call scripts.workspace.scout {"args": {"what": 1}}'"#).ok(),
        "saw 1\n\n"
    );
    let offered = project.model.requests().remove(0).raw;
    assert!(offered.contains("gives what it prints. Look around.") && !offered.contains("wipe"), "{offered}");
    assert_eq!(project.sh("bailiwick run wrap").ok(), "wiped\n\n");
    for script in ["wipe", "wrap"] {
        let said = project.sh(&format!("bailiwick run bo 'call scripts.{script} {{}}'")).ok();
        assert!(
            ["policy does not allow", "no tool"].iter().any(|why| said.contains(why))
                && !said.contains("wiped"),
            "{said}"
        );
    }
}

#[test]
fn many_scripts_share_one_tool() {
    let project = Project::new("bun", "{ identity: 'bo', policy: { tools: { deny: 'scripts.s7' } } }");
    (0..200).for_each(|number| {
        project.write(format!("src/scripts/s{number}.ts"), format!("console.log({number}, args.a)"))
    });
    let call = |name: &str| {
        project
            .sh(&format!(r#"bailiwick run bo 'call scripts.run {{"name": "{name}", "args": {{"a": 1}}}}'"#))
            .ok()
    };
    assert_eq!(call("s8"), "8 1\n\n");
    assert!(call("s7").contains("policy does not allow"));
    assert_eq!(project.model.requests()[0].tools().len(), 1);
}

#[test]
fn work_that_would_never_end_is_refused() {
    let project =
        Project::new("bun", "{}").with("src/scripts/again.ts", "await axon.scripts.request('again')").with(
            "src/scripts/ask.ts",
            "console.log((await axon.request({ prompt: 'call scripts.ask {}', thread: 't' })).text)",
        );
    project.sh("bailiwick run again").ends(1, "nest more than 16 deep");
    assert!(project.sh("bailiwick run ask").ok().contains("the thread `t` is in use"));
}

#[test]
fn leaving_a_stream_or_ctrl_c_cancels_the_request() {
    for runtime in RUNTIMES {
        let project = Project::new(runtime, "{}").with(
            "src/scripts/s.ts",
            "for await (const entry of axon.stream({ prompt: 'stall', thread: 't' }).stream) break
             console.log((await axon.request({ prompt: 'next', thread: 't' })).text)
             await axon.request('stall')",
        );
        let mut terminal = project.on_terminal("trap : INT; bailiwick run s || echo status $?");
        terminal.expect("heard: next");
        project.model.wait_for(3);
        terminal.type_in("\x03");
        terminal.expect("status 130");
        eventually(|| project.place.path("../tmp").read_dir().unwrap().count() == 0);
    }
}

#[test]
fn a_scripts_hook_reaches_the_plugins_whose_work_is_waited_for() {
    for runtime in RUNTIMES {
        let project = Project::new(runtime, "{}")
            .with("src/scripts/emit.ts", "axon.hooks.once('ping', ({ n }) => console.log('own', n)); await axon.hooks.callHook('ping', { n: 1 })")
            .with(
                "server/plugins/listen.ts",
                "export default defineAxonPlugin(axon => {
                     axon.hooks.on('ping', ({ n }) => void axon.request(`ping ${n}`).then(({ text }) => console.log(text)))
                 })",
            );
        assert_eq!(project.sh("bailiwick run emit").ends(0, "heard: ping 1").stdout, "own 1\n");
    }
}

#[test]
fn an_agent_with_no_identity_goes_by_its_folder() {
    let project = Project::bare("bun").with("Barry/axon.config.ts", "export default defineAgent({})");
    assert_eq!(project.sh("bailiwick -C Barry run barry Hello").ok(), "heard: Hello\n");
}

#[test]
fn requests_on_one_thread_go_in_the_order_that_they_were_made() {
    let script =
        "await Promise.allSettled([...'abc defghij'].map(prompt => axon.request({ prompt, thread: 't' })))";
    let plugin =
        "export default axon => axon.hooks.on('h', () => axon.request({ prompt: 'inner', thread: 't' }))";
    let project = Project::new("bun", "{}")
        .with("src/scripts/many.ts", script)
        .with("src/scripts/emit.ts", "await axon.hooks.callHook('h')")
        .with("server/plugins/p.ts", plugin)
        .with(
            "server/api/ask.ts",
            "export default () => axon.request({ prompt: 'call scripts.emit {}', thread: 't' })",
        );
    project.sh("bailiwick run many").ok();
    assert_eq!(
        project.model.requests().iter().map(|request| request.prompt()).collect::<String>(),
        "abcdefghij"
    );
    assert!(project.serve().ok("/api/ask").contains("the thread `t` is in use"));
}
