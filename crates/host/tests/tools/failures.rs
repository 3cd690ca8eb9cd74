//! Tools that misbehave, and calls in bulk.

use std::time::Duration;

use bailiwick_host::tools::{ErrorKind, Event, Options};
use serde_json::{Value, json};

use crate::fixture::{Project, on_both};

const TOOL: &str = "import { writeSync, writeFileSync } from 'node:fs'
    export const bad = {
        echo: async (value: unknown): Promise<unknown> => value,
        throws(): void { console.log('about to'); throw new RangeError('too far') },
        late: (): Promise<void> => new Promise(() => setTimeout(() => { throw new Error('from a timer') })),
        exits(): void { console.error('bye'); process.exit(7) },
        loops(): void { for (;;); },
        bloats(): void { for (const all = []; ; ) all.push(Buffer.alloc(1 << 24, 1)) },
        garbles: (): Promise<void> => new Promise(() => writeSync(3, 'garbage on the wire')),
        prints(): string { for (let n = 0; n < 1000; n++) console.log('x'.repeat(n % 2 ? 199_000 : 1000)); return 'done' },
        circular(): unknown { const all: unknown[] = []; all.push(all); return all },
        odd: (): unknown => ({ cut: '🦀'.slice(0, 1), text: '\\\\ud83e', big: 1n, set: new Set([1]), bytes: new Uint8Array([2]) }),
        waits: (): Promise<void> => new Promise(() => axon.signal.addEventListener('abort', () => writeFileSync('out/aborted', ''))),
    }";

fn project() -> Project {
    Project::new(&[
        ("tools/bad.ts", TOOL),
        ("out/keep", ""),
        ("rules.json", r#"{"fs": {"write": "./out"}, "limits": {"memory": "400MiB"}}"#),
    ])
}

#[test]
fn each_failure_is_a_structured_result_and_the_next_call_works() {
    on_both(|options| {
        let project = project();
        let tools = project.open(options);
        let capsule = tools.capsule();
        let works = || assert_eq!(capsule.call("bad.echo", &json!({ "value": 1 })).unwrap(), 1);
        for (tool, kind, message, output) in [
            ("throws", ErrorKind::Failed, "RangeError: too far", "about to"),
            ("late", ErrorKind::Failed, "from a timer", ""),
            ("circular", ErrorKind::Failed, "TypeError", ""),
            ("exits", ErrorKind::Crashed, "exited with code 7", "bye"),
            ("garbles", ErrorKind::Protocol, "broke the wire protocol", ""),
            ("loops", ErrorKind::TimedOut, "did not finish", ""),
            ("waits", ErrorKind::TimedOut, "did not finish", ""),
        ] {
            let limit = Duration::from_secs(if kind == ErrorKind::TimedOut { 1 } else { 30 });
            let error = capsule.with_timeout(limit).call(&format!("bad.{tool}"), &json!({})).unwrap_err();
            assert!(
                error.kind() == kind
                    && error.to_string().contains(message)
                    && error.output().contains(output),
                "{tool}: {error:?}"
            );
            works();
        }
        // A cgroup kills the process; a limit on its data makes the allocation throw.
        assert!(matches!(
            capsule.call("bad.bloats", &json!({})).unwrap_err().kind(),
            ErrorKind::Crashed | ErrorKind::Failed
        ));
        assert_eq!(capsule.call("bad.prints", &json!({})).unwrap(), "done");
        assert_eq!(
            capsule.call("bad.odd", &json!({})).unwrap(),
            json!({ "cut": "\u{fffd}", "text": "\\ud83e", "big": "1", "set": [1], "bytes": [2] })
        );
        drop(tools);
        assert!(project.root().join("out/aborted").exists());
    });
}

#[test]
fn ten_thousand_calls_and_megabytes_of_emoji_come_back_intact() {
    on_both(|options| {
        let project = project();
        let tools = project.open(options);
        let values: Vec<Value> = (0..10_000)
            .map(|n| if n % 4000 == 1 { "🦀é\"👩‍👩‍👧".repeat(150_000).into() } else { n.into() })
            .collect();
        let calls: Vec<_> = values
            .iter()
            .map(|value| tools.capsule().start("bad.echo", &json!({ "value": value })).unwrap())
            .collect();
        assert!(calls.into_iter().map(|call| call.wait().unwrap()).eq(values));
    });
}

#[test]
fn a_tool_file_that_throws_as_it_loads_fails_only_its_own_tools() {
    let project = project();
    project.write("tools/broken.ts", "throw new Error('no key'); export const f = (): void => {}");
    on_both(|options: Options| {
        let tools = project.open(options);
        assert_eq!(tools.capsule().call("broken.f", &json!({})).unwrap_err().to_string(), "no key");
        assert_eq!(tools.capsule().call("bad.echo", &json!({ "value": 1 })).unwrap(), 1);
    });
}

#[test]
fn a_file_that_exports_then_still_loads() {
    let project = Project::new(&[(
        "tools/a.ts",
        "export const then = (): number => 1; export const other = (): number => 2",
    )]);
    on_both(|options: Options| {
        assert_eq!(project.open(options).capsule().call("a.other", &json!({})).unwrap(), 2)
    });
}

#[test]
fn a_failure_names_the_source_and_its_line() {
    let project = Project::new(&[
        (
            "tools/a.ts",
            "import { fail } from '../lib/deep'\n\nexport function f(): number {\n  return fail() + __dirname.length\n}",
        ),
        (
            "lib/deep.ts",
            "interface Unseen {\n  a: 1\n}\n// A comment.\nexport function fail(): never {\n  throw new Error('no')\n}",
        ),
        ("tools/b.ts", "import { one } from '../lib/relay'\nexport const f = (): number => one"),
        (
            "lib/relay.ts",
            "\nimport other, { 'an odd name' as odd } from './absent'\nexport { one } from './absent'\nother(odd)",
        ),
    ]);
    let root = project.root().canonicalize_utf8().unwrap();
    on_both(|options: Options| {
        let tools = project.open(options);
        let error = tools.capsule().call("a.f", &json!({})).unwrap_err();
        for place in ["lib/deep.ts:6:", "tools/a.ts:4:"] {
            assert!(error.stack().unwrap().contains(&format!("({root}/{place}")), "{error:#?}");
        }
        let error = tools.capsule().call("b.f", &json!({})).unwrap_err().to_string();
        assert!(error.contains("relay.ts:2:") && error.ends_with("`./absent`: it is not there"), "{error}");
    });
}

#[test]
fn a_tool_that_calls_others_fans_out_and_takes_them_with_it_when_cancelled() {
    let relay = "export const many = (count: number): Promise<unknown[]> => Promise.all(Array.from({ length: count }, (_, n) => bad.echo(n)))
        export const slow = (): Promise<unknown> => axon.tools.brief()
        export const linger = (): Promise<unknown> => axon.tools.relay.inner()
        export const inner = (): Promise<void> => new Promise((done) => (console.log('in'), axon.signal.onabort = () => done(console.log('out'))))";
    on_both(|options| {
        let (project, (printed, lines)) = (project(), std::sync::mpsc::channel());
        project.write("tools/relay.ts", relay);
        project.write(
            "tools/brief.md",
            "---\ntype: script\ntimeout: 1\n---\n```sh\nwhile :; do read -r _; done\n```",
        );
        let on_event = move |event: &Event| {
            if let Event::Output { text, .. } = event {
                let _ = printed.send(text.clone());
            }
        };
        let tools = project.open(Options { on_event: Some(std::sync::Arc::new(on_event)), ..options });
        let capsule = tools.capsule().with_timeout(Duration::from_secs(600));
        assert_eq!(
            capsule.call("relay.many", &json!({ "count": 1000 })).unwrap(),
            (0..1000).collect::<Value>()
        );
        let error = capsule.call("relay.slow", &json!({})).unwrap_err().to_string();
        assert_eq!(error, "the call did not finish within 1.0s");

        let (call, next_line) =
            (capsule.start("relay.linger", &json!({})), || lines.recv_timeout(Duration::from_secs(30)));
        assert_eq!(next_line().unwrap(), "in\n");
        drop(call);
        assert_eq!(next_line().unwrap(), "out\n");
    });
}
