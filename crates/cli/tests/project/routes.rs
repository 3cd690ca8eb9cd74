//! Files as routes, h3's helpers, streams, modules and reloading.

use serde_json::json;
use test_support::eventually;

use crate::fixture::{Project, RUNTIMES, json, text_of_events};

fn with_routes(project: Project, routes: &[(&str, &str)]) -> Project {
    routes.iter().fold(project, |project, (file, body)| {
        project.with(
            &format!("server/{file}"),
            &format!("export default defineEventHandler(async event => {body})"),
        )
    })
}

#[test]
fn the_most_exact_file_answers() {
    let named = [
        "api/index.ts",
        "api/a/[id].post.ts",
        "api/a/new.post.ts",
        "api/a/[id]/index.get.js",
        "api/(group)/b/[...rest].ts",
        "routes/health.ts",
    ];
    let bodies = named.map(|file| (file, format!("`{file} ${{Object.entries(getRouterParams(event))}}`")));
    let project =
        with_routes(Project::new("bun", "{}"), &bodies.each_ref().map(|(file, body)| (*file, body.as_str())))
            .with("server/api/_helper.ts", "export default () => 'helper'")
            .with("modules/crm/server/api/hook.ts", "export default () => 'module'");
    let server = project.serve();
    for (request, answer) in [
        ("/api/", "api/index.ts "),
        ("/api/a/%C3%A9%2F1 -XPOST", "api/a/[id].post.ts id,é/1"),
        ("/api/a/new -XPOST", "api/a/new.post.ts "),
        ("/api/a/new", "api/a/[id]/index.get.js id,new"),
        ("/api/b/c/d -XDELETE", "api/(group)/b/[...rest].ts rest,c/d"),
        ("/health", "routes/health.ts "),
        ("/api/crm/hook", "module"),
    ] {
        assert_eq!(server.ok(request), answer);
    }
    for (request, status) in [
        ("/api/a/1 -I", 200),
        ("/api/a/1 -XPUT", 405),
        ("/api/_helper", 404),
        ("/api/a/%FF", 400),
        ("/api/a/..%2Fb", 400),
    ] {
        assert_eq!(server.curl(request).0, status, "{request}");
    }
}

#[test]
fn the_helpers_read_requests_and_shape_responses() {
    let routes = [
        (
            "api/echo.ts",
            "({ body: await readBody(event), query: getQuery(event), tag: getHeader(event, 'X-Tag'), id: getCookie(event, 'id') })",
        ),
        ("api/bytes.ts", "readRawBody(event, false)"),
        (
            "api/upload.ts",
            "(await readMultipartFormData(event)).map(part => `${part.name} ${part.filename} ${part.data}`)",
        ),
        (
            "api/made.ts",
            "(setResponseStatus(event, 201), setCookie(event, 'a', 'b c', { httpOnly: true }), setHeader(event, 'x-a', 1), [])",
        ),
        ("api/web.ts", "new Response('teapot', { status: 418 })"),
        ("api/nothing.ts", "{}"),
        ("api/moved.ts", "sendRedirect(event, '/api/web')"),
        ("api/valid.ts", "getValidatedQuery(event, query => 'a' in query)"),
        ("api/no.ts", "{ throw createError({ statusCode: 409, message: 'taken' }) }"),
        ("api/bug.ts", "{ throw new Error('internal detail') }"),
        ("api/split.ts", "(setHeader(event, 'x-a', 'a\\r\\nx-b: c'), 'body')"),
        ("api/admin/key.ts", "'key'"),
        (
            "middleware/guard.ts",
            "{ if (event.path.startsWith('/api/admin')) throw createError({ status: 401 }) }",
        ),
    ];
    for runtime in RUNTIMES {
        let project = with_routes(Project::new(runtime, "{}"), &routes).with(
            "server/api/imported.ts",
            "import { eventHandler, getMethod } from 'h3'; export default eventHandler(getMethod)",
        );
        let server = project.serve();
        assert_eq!(
            json(&server.ok(r#"/api/echo?a=1'&a=2&b=%20' -H x-tag:t -b 'id=a%20b' -d '{"é": 1}'"#)),
            json!({ "body": { "é": 1 }, "query": { "a": ["1", "2"], "b": " " }, "tag": "t", "id": "a b" })
        );
        assert_eq!(json(&server.ok("/api/echo -d a=b+c"))["body"], json!({ "a": "b c" }));
        project.sh("head -c 9000000 /dev/urandom >sent; echo -n text >note").ok();
        server.ok("/api/bytes --data-binary @sent -o received");
        project.sh("cmp sent received").ok();
        assert_eq!(server.ok("/api/upload -F file=@note"), r#"["file note text"]"#);
        assert_eq!(server.ok("/api/imported"), "GET");
        for (request, status, text) in [
            ("/api/made -i", 201, "set-cookie: a=b%20c; Path=/; HttpOnly\r\nx-a: 1"),
            ("/api/moved -L", 418, "teapot"),
            ("/api/nothing", 204, ""),
            ("/api/valid?a", 200, r#"{"a":""}"#),
            ("/api/valid", 400, "Validation Error"),
            ("/api/echo --json {", 400, "not valid JSON"),
            ("/api/no", 409, "taken"),
            ("/api/bug", 500, "log says why"),
            ("/api/split", 500, "not valid"),
            ("/api/admin/key", 401, ""),
            ("//api/%61dmin/key", 401, ""),
        ] {
            let answer = server.curl(request);
            assert!(answer.0 == status && answer.1.contains(text), "{request}: {answer:?}");
        }
        server.logs("internal detail");
    }
}

#[test]
fn a_returned_stream_is_server_sent_events() {
    let routes = [
        ("api/ask.ts", "axon.stream('two\\nlines')"),
        ("api/fail.ts", "axon.scripts.stream('fail').stream"),
        (
            "api/own.ts",
            "{ const events = createEventStream(event); events.push({ event: 'a', data: 'b\\nc' }); setTimeout(() => events.close()); return events.send() }",
        ),
    ];
    for runtime in RUNTIMES {
        let project = with_routes(Project::new(runtime, "{}"), &routes)
            .with("src/scripts/fail.ts", "console.log('begun'); throw new Error('broke')");
        let server = project.serve();
        let events = server.ok("/api/ask -i");
        assert!(events.contains("content-type: text/event-stream"));
        assert_eq!(text_of_events(&events), "heard: two\nlines");
        let events = server.ok("/api/fail");
        assert!(
            text_of_events(&events) == "begun\n" && events.contains(r#"data: {"type":"error""#),
            "{events}"
        );
        server.logs("broke");
        assert_eq!(server.ok("/api/own"), "event: a\ndata: b\ndata: c\n\n");
    }
}

#[test]
fn a_module_gets_its_options_and_no_more_than_the_agent_gives() {
    let module = "export default defineModule({
        options: { size: 2, name: { type: 'string', required: true } }, env: ['CRM_URL'], emits: ['crm:up'],
        setup: ({ options, env, callHook }) => callHook('crm:up', () => JSON.stringify([options, env])),
    })";
    let plugin = "export default defineAxonPlugin(axon => { axon.hooks.on('crm:up', tell => console.log(tell())); axon.hooks.on('crm:pu', () => {}) })";
    let project =
        Project::bare("bun").with("modules/crm/module.config.ts", module).with("server/plugins/p.ts", plugin);
    let configure =
        |config: &str| project.write("axon.config.ts", format!("export default defineAgent({config})"));
    for (config, fault) in [
        ("{}", "option `name` is required"),
        ("{ modules: [['crm', { name: 1 }]] }", "`name` must be a string"),
        ("{ modules: [{ name: './modules/crm', options: { nmae: 'a' } }] }", "no option `nmae`"),
        ("{ modules: { crm: { name: 'a' } } }", "needs the variable CRM_URL"),
    ] {
        configure(config);
        project.sh("CRM_URL=u timeout 60 bailiwick serve --port 0").ends(1, fault);
    }
    configure("{ modules: { crm: { name: 'a' } }, env: { passthrough: ['CRM_URL'] } }");
    let server = project.serve_with("CRM_URL=u");
    server.logs(r#"[{"size":2,"name":"a"},{"CRM_URL":"u"}]"#);
    server.logs("a plugin waits for `crm:pu`");
}

#[test]
fn an_edit_serves_the_next_request() {
    let ask = ("api/ask.ts", "(await axon.request({ prompt: await axon.prompt('p'), thread: 't' })).text");
    let project = with_routes(
        Project::new("bun", "{ policy: { fs: { read: './data' } } }"),
        &[ask, ("api/tool.ts", "get()")],
    )
    .with("data", "data")
    .with("src/boot.md", "one")
    .with("src/prompts/p.vue", "<template><Part /></template>")
    .with("src/components/Part.vue", "<template>a</template>")
    .with("src/tools/t.ts", "export const get = (): string => 'first'")
    .with(
        "server/plugins/p.ts",
        "export default () => { console.log('booted'); return () => console.log('disposed') }",
    );
    let server = project.serve();
    assert_eq!(server.ok("/api/ask"), "heard: a");
    project.write("src/boot.md", "two");
    project.write("src/components/Part.vue", "<template>b</template>");
    assert_eq!(server.ok("/api/ask"), "heard: b");
    let requests = project.model.requests();
    assert_eq!(
        (requests[0].system(), requests[1].system(), requests[1].messages().len()),
        ("one".into(), "two".into(), 4)
    );
    assert_eq!((server.ok("/api/tool"), server.log().matches("booted").count()), ("first".into(), 1));

    project.write(
        "src/tools/t.ts",
        "export const get = (): string => require('node:fs').readFileSync('data', 'utf8')",
    );
    assert_eq!(server.ok("/api/tool"), "data");
    server.logs("disposed");
    project.write("server/api/new/deep.ts", "export default () => = 1");
    assert_eq!((server.curl("/api/new/deep").0, server.ok("/api/tool")), (500, "data".into()));
    server.logs("deep.ts:1:");
    project.write("server/api/new/deep.ts", "export default () => 'new'");
    assert_eq!(server.ok("/api/new/deep"), "new");
    project.sh("rm -r server/api/new").ok();
    assert_eq!(server.curl("/api/new/deep").0, 404);

    // A config that is broken may have been meant to take something away.
    project.write("axon.config.ts", "export default defineAgent({ policy: { fs: { raed: false } } })");
    assert_eq!(server.curl("/api/ask").0, 500);
    project.write("axon.config.ts", "export default defineAgent({})");
    assert_eq!((server.curl("/api/ask").0, server.curl("/api/tool").0), (200, 500));
    project.write("server/plugins/p.ts", "export default () => console.log('with no request')");
    server.logs("with no request");
}

#[test]
fn a_reload_lets_requests_finish_and_a_crash_costs_only_those_in_flight() {
    let slow = "{ console.log('waiting'); while (!require('node:fs').existsSync('data/go')) await new Promise(done => setTimeout(done, 10)); return (await axon.request('old')).text }";
    let routes = [
        ("api/slow.ts", slow),
        ("api/exit.ts", "process.exit(1)"),
        ("api/stray.ts", "(void axon.prompt('none'), 'sent')"),
        ("api/spin.ts", "{ for (;;); }"),
    ];
    for runtime in RUNTIMES {
        let project = with_routes(Project::new(runtime, "{ policy: { fs: { read: './data' } } }"), &routes)
            .with("data/keep", "");
        let server = project.serve();
        std::thread::scope(|threads| {
            let old = threads.spawn(|| server.ok("/api/slow"));
            server.logs("waiting");
            project.write("server/api/slow.ts", "export default () => 'new'");
            assert_eq!(server.ok("/api/slow"), "new");
            project.write("data/go", "");
            assert_eq!(old.join().unwrap(), "heard: old");
        });
        assert_eq!(server.ok("/api/stray"), "sent");
        server.logs("no prompt named `none`");
        assert_eq!(server.curl("/api/exit").0, 500);
        assert_eq!(server.ok("/api/slow"), "new");
        project.sh(&format!("curl -s --max-time 1 {}/api/spin", server.url)).ends(28, "");
        eventually(|| project.sh(&format!("curl -s --max-time 2 {}/api/slow", server.url)).stdout == "new");
    }
}

#[test]
fn a_replaced_server_stops_polling_though_it_still_has_work() {
    let module = "export default defineModule({ setup({ callHook }) {
        void (async () => { for (;;) await new Promise(done => setTimeout(done, 10)), await callHook('m:tick', VERSION) })()
    } })";
    for runtime in RUNTIMES {
        let project = Project::new(runtime, "{}")
            .with("modules/m/module.config.ts", &module.replace("VERSION", "'old'"))
            .with("server/plugins/p.ts", "export default axon => (void axon.request('stall'), axon.hooks.on('m:tick', console.log), () => console.log('disposed'))");
        let server = project.serve();
        server.logs("old");
        project.write("modules/m/module.config.ts", module.replace("VERSION", "'new'"));
        let since =
            || server.log().split_once("disposed").map(|(_, rest)| rest.to_owned()).unwrap_or_default();
        eventually(|| since().matches("new\n").count() > 20);
        assert!(!since().contains("old\n"));
        server.kill();
    }
}
