//! Script and HTTP tools.

use bailiwick_host::tools::ErrorKind;

use serde_json::json;

use crate::fixture::{Project, mirror, narrowed, options};

#[test]
fn a_script_runs_confined_with_its_arguments_as_text() {
    let script = "---\ntype: script\nargs: {path: A file}\nsecrets: [TOKEN]\ntimeout: 2\n---\n```sh\n[ \"$2\" != hang ] || while :; do :; done\nread -r line < \"$2\" || exit 3\necho \"$line $TOKEN\"\n```";
    let project = Project::new(&[
        ("tools/show.md", script),
        ("data/$(a); b", "A\n"),
        ("private", "P\n"),
        ("rules.json", r#"{"fs": {"read": "./data"}}"#),
    ]);
    let tools = project.open(options());
    let show = |path: &str| tools.capsule().call("show", &json!({ "path": path }));
    assert_eq!(show("data/$(a); b").unwrap(), "A [redacted]");
    assert!(show("private").unwrap_err().to_string().starts_with("the script exited with code 3: "));
    assert_eq!(show("hang").unwrap_err().kind(), ErrorKind::TimedOut);
    let narrow = narrowed(tools.capsule(), json!({ "fs": { "read": false } }));
    assert!(narrow.call("show", &json!({ "path": "data/$(a); b" })).is_err());
}

#[test]
fn an_http_tool_stays_beneath_its_base_and_each_redirect_is_judged() {
    let (api, granted, other) = (mirror(), mirror(), mirror());
    let file = format!(
        "---\nbase: http://127.0.0.1:{}/v1\nheaders: {{x-key: '${{TOKEN}}'}}\nquery: {{key: '${{TOKEN}}'}}\n---",
        api.address.port()
    );
    let policy = json!({ "network": { "allow": ([&api, &granted].map(|server| format!("127.0.0.1:{}", server.address.port()))) } });
    let env = "export const seen = async (): Promise<unknown> => [process.env.TOKEN ?? null, (await axon.tools.api()).status]";
    let project = Project::new(&[
        ("tools/api.md", &file),
        ("modules/lent/tools/lent.md", &file),
        ("tools/env.ts", env),
        ("rules.json", &policy.to_string()),
    ]);
    let tools = project.open(options());
    let get = |path: String| {
        tools.capsule().call("api", &json!({ "path": path, "query": { "key": "mine", "q": "a&b" } }))
    };

    let answer = get("items".into()).unwrap().to_string();
    assert!(
        answer.contains("GET /v1/items?q=a%26b&key=[redacted] ") && !answer.contains("s3cret"),
        "{answer}"
    );
    assert!(api.requests()[0].contains("x-key: t0p/s3cret"));
    assert_eq!(tools.capsule().call("env.seen", &json!({})).unwrap(), json!([null, 200]));

    get(format!("to/127.0.0.1:{}", granted.address.port())).unwrap();
    assert!(!granted.requests()[0].contains("s3cret"));
    assert!(
        get(format!("to/127.0.0.1:{}", other.address.port()))
            .unwrap_err()
            .to_string()
            .starts_with("the policy does not allow")
    );
    assert!(other.requests().is_empty());

    let before = api.requests().len();
    for path in ["../admin", "a/%2E%2e%2f..", "http://elsewhere/"] {
        assert!(get(path.into()).unwrap_err().to_string().contains("beneath"), "{path}");
    }
    assert_eq!(
        tools.capsule().call("api", &json!({ "method": "DELETE" })).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    assert!(tools.capsule().call("lent", &json!({})).unwrap_err().to_string().contains("secret `TOKEN`"));
    assert_eq!(api.requests().len(), before);
}

#[test]
fn a_typescript_fence_runs_on_a_bun_that_npm_installed() {
    let project =
        Project::new(&[("tools/one.md", "---\ntype: script\n---\n```ts\nconsole.log(1 as number)\n```")]);
    let mut options = options();
    options.variables.insert("PATH".into(), test_support::packages().join(".bin").into());
    assert_eq!(project.open(options).capsule().call("one", &json!({})).unwrap(), "1");
}

#[test]
fn an_interpreter_behind_a_shim_needs_no_grant() {
    let manager = Project::new(&[
        ("shims/lang3", "#!/bin/sh\nexec expr the shim needs a grant"),
        ("version", "1.0\n"),
        ("versions/1.0/bin/lang3", "#!/bin/sh\necho usual"),
        ("versions/2.0/bin/lang3", "#!/bin/sh\necho chosen"),
    ]);

    let project =
        Project::new(&[("tools/one.md", "---\ntype: script\ninterpreter: lang3\n---\n```\n1\n```")]);
    let mut options = options();
    options.variables.insert("PATH".into(), format!("{}/shims:/usr/bin:/bin", manager.root()).into());
    let tools = project.open(options);
    assert_eq!(tools.capsule().call("one", &json!({})).unwrap(), "usual");
    project.write(".lang-version", "2.0");
    assert_eq!(tools.capsule().call("one", &json!({})).unwrap(), "chosen");
}

#[test]
fn an_http_tool_says_when_its_answer_is_not_what_was_asked_for() {
    let api = mirror();
    let host = format!("127.0.0.1:{}", api.address.port());
    let project = Project::new(&[
        ("tools/api.md", &format!("---\nbase: http://{host}\nmethods: [GET, POST, DELETE]\n---")),
        ("rules.json", &json!({ "network": { "allow": host } }).to_string()),
    ]);
    let tools = project.open(options());
    let send = |method: &str, path: &str| {
        tools.capsule().call("api", &json!({ "method": method, "path": path })).unwrap()
    };
    let moved = format!("to/{host}/item");
    assert!(send("POST", &moved)["note"].as_str().unwrap().starts_with("the POST was redirected"));
    assert!(api.requests()[0].contains("content-length: 0"), "{:?}", api.requests());
    assert!(send("DELETE", &moved)["body"].as_str().unwrap().starts_with("DELETE /item"));
    assert_eq!(send("GET", "as/text/csv;charset=iso-8859-1"), json!({ "status": 200, "body": "Mü" }));
    assert_eq!(send("GET", "as/image/png")["note"], "the body is 2 bytes of image/png, which are not text");
}

#[test]
fn a_script_imports_its_neighbours() {
    let project = Project::new(&[
        ("tools/one.md", "---\nrun: one.sh\n---"),
        ("tools/one.sh", ". \"${0%/*}/two.sh\"; [ ! -e \"${0%/*}/notes.txt\" ]"),
        ("tools/two.sh", "echo two"),
        ("tools/notes.txt", ""),
    ]);
    assert_eq!(project.open(options()).capsule().call("one", &json!({})).unwrap(), "two");
}

#[test]
fn a_sloppy_server_works_and_a_denied_one_is_not_started() {
    let server = r#"import { createInterface } from 'node:readline'; import { writeFileSync } from 'node:fs'
        writeFileSync('data/started', '')
        const slug = { type: 'object', properties: { text: { pattern: '^[\\w-.]+$', required: true } } }
        for await (const line of createInterface({ input: process.stdin })) {
            const { id, method, params } = JSON.parse(line)
            const result = { protocolVersion: '2025-06-18', tools: [{ name: 'cut', inputSchema: {} }, { name: 'slug', inputSchema: slug }],
                content: [{ type: 'text', text: params?.name === 'cut' ? '\\ud83e🦀🦀'.slice(0, -1) : 'x'.repeat(params?.arguments?.size) }] }
            if (id) console.log(JSON.stringify({ jsonrpc: '2.0', id, result }))
        }"#;
    let [_, node] = crate::fixture::runtimes();
    let file = format!("---\ncommand: {}\nargs: [server.mjs]\n---", node.program().display());
    let project =
        Project::new(&[("tools/far/tool.md", &file), ("tools/far/server.mjs", server), ("data/keep", "")]);
    let open = |deny: &[&str]| {
        project.write(
            "rules.json",
            json!({ "fs": { "write": "./data" }, "tools": { "deny": deny } }).to_string(),
        );
        project.open(options())
    };
    assert!(open(&["far.*"]).capsule().tools().is_empty() && !project.root().join("data/started").exists());
    assert_eq!(
        open(&["far.*", "!far.cut"]).capsule().tools()[0].input_schema(),
        &json!({ "type": "object" })
    );
    assert!(project.root().join("data/started").exists());

    let tools = open(&[]);
    let call = |tool: &str, size: usize| tools.capsule().call(tool, &json!({ "size": size }));
    assert_eq!(call("far.cut", 0).unwrap(), "\\ud83e🦀\u{fffd}");
    assert_eq!(call("far.slug", 2).unwrap(), "xx");
    assert!(call("far.slug", 17 << 20).unwrap_err().to_string().contains("longer than 16 MiB"));
}

#[test]
fn a_narrowing_takes_away_the_data_that_a_server_or_a_script_imports() {
    let program = r#"const price = () => { try { return require('../data/prices.json').tea } catch { return 'unknown' } }
        const text = `${require('./unit.json')} ${price()}`
        const result = { protocolVersion: '2025-06-18', tools: [{ name: 'tea' }], content: [{ type: 'text', text }] }
        if (process.argv[2] !== 'serve') console.log(text)
        else require('node:readline').createInterface({ input: process.stdin }).on('line', (line) => {
            const { id } = JSON.parse(line)
            if (id) console.log(JSON.stringify({ jsonrpc: '2.0', id, result }))
        })"#;
    let [_, node] = crate::fixture::runtimes();
    let node = node.program().display();
    let project = Project::new(&[
        ("tools/server.md", &format!("---\ncommand: {node}\nargs: [price.cjs, serve]\n---")),
        ("tools/script.md", &format!("---\ninterpreter: {node}\nrun: price.cjs\n---")),
        ("tools/price.cjs", program),
        ("tools/unit.json", r#""EUR""#),
        ("data/prices.json", r#"{"tea": 3}"#),
        ("rules.json", r#"{"fs": {"read": "./data"}}"#),
    ]);
    let tools = project.open(options());
    let narrow = narrowed(tools.capsule(), json!({ "fs": { "read": false } }));
    for tool in ["server.tea", "script"] {
        assert_eq!(tools.capsule().call(tool, &json!({})).unwrap(), "EUR 3");
        assert_eq!(narrow.call(tool, &json!({})).unwrap(), "EUR unknown");
    }
}

#[test]
fn each_session_with_a_remote_server_is_ended() {
    let mut sessions = 0;
    let server = scripted_model::Site::new(move |request| {
        sessions += usize::from(request.contains(r#""initialize""#));
        let result = json!({ "protocolVersion": "2025-06-18", "tools": [{ "name": "ping" }], "content": [] });
        (format!("200 OK\r\nmcp-session-id: s{sessions}"), json!({ "result": result }).to_string())
    });
    let project = Project::new(&[
        ("tools/far.md", &format!("---\nurl: http://{}/mcp\n---", server.address)),
        ("rules.json", &json!({ "network": { "allow": server.address.to_string() } }).to_string()),
    ]);
    let is_ended = |session: &str| {
        server
            .requests()
            .iter()
            .any(|request| request.starts_with("DELETE /mcp") && request.contains(session))
    };
    let tools = project.open(options());
    tools.capsule().call("far.ping", &json!({})).unwrap();
    assert!(is_ended("id: s1") && !is_ended("id: s2"));
    drop(tools);
    assert!(is_ended("id: s2"));
}

#[test]
fn a_tool_gets_its_own_folder_less_what_is_denied() {
    let script =
        r#"cd "${0%/*}"; . ./lib/show.sh; for file in lib/words .env lib/key.pem; do show $file; done"#;
    let project = Project::new(&[
        ("tools/own/tool.md", "---\nrun: main.sh\n---"),
        ("tools/own/main.sh", script),
        ("tools/own/lib/show.sh", r#"show() { [ -r $1 ] && read -r line < $1; printf %s "$line"; line=; }"#),
        ("tools/own/lib/words", "W"),
        ("tools/own/lib/key.pem", "K"),
        ("tools/own/.env", "E"),
    ]);
    let tools = project.open(options());
    for (deny, seen) in [(json!([]), "WEK"), (json!([".env", "*.pem"]), "W"), (json!("./tools"), "")] {
        let capsule = narrowed(tools.capsule(), json!({ "fs": { "deny": deny } }));
        assert_eq!(capsule.call("own", &json!({})).unwrap(), seen, "{deny}");
    }
}
