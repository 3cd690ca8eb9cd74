//! Tool calls beside the MCP SDK, and declarations beside tsc. Run `scripts/install-test-tools` first.

#![expect(clippy::unwrap_used, reason = "a benchmark stops at the first fault")]

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use bailiwick_host::secrets::Redactor;
use bailiwick_host::tools::{Capsule, Holder, Options, Runtime, Tools};
use bailiwick_host::workspace::{Surroundings, read_policy};
use bench_harness::{Race, time, wanted};
use camino::{Utf8Path, Utf8PathBuf};
use serde_json::{Value, json};
use test_support::{Scratch, packages};

const TOOL: &str = "export async function echo(text: string): Promise<string> { return text }
export const resident = (): number => process.memoryUsage().rss";

/// With characters to escape, and some that are not ASCII.
const PROSE: &str = "The baker said \"come early\" — the café sells out before nine.\n";

fn main() {
    let scratch = Scratch::default();
    let root = scratch.root();
    scratch.write("calls/tools/text.ts", TOOL);
    scratch.write("calls/rules.yaml", "{fs: {read: ./tools}, proc: {allow: git *}, tools: {allow: text.*}}");
    scratch.write("peers/client.mjs", include_str!("peers/client.mjs"));
    scratch.write("peers/server.mjs", include_str!("peers/server.mjs"));
    scratch.write("peers/echo.mjs", include_str!("peers/echo.mjs"));
    scratch.link("peers/node_modules", packages());

    let bun = Runtime::bun(packages().join(".bin").as_os_str()).unwrap();
    let node = Runtime::node(&std::env::var_os("PATH").unwrap()).unwrap();
    for (name, runtime) in [("Bun", bun), ("Node", node)] {
        calls(root, name, &runtime);
        memory(root, name, runtime);
    }
    for files in [2, 20, 200] {
        declarations(&Scratch::default(), files);
    }
    redaction();
}

fn open(folder: &Utf8Path, policy: Option<Utf8PathBuf>, runtime: Option<Runtime>) -> Tools {
    let options = Options { runtime, ..Options::default() };
    let policy = policy.map(|file| read_policy(&folder.join(file)).unwrap());
    Tools::open(&Surroundings::new(folder), Holder::Project { policy }, options).unwrap()
}

fn calls(root: &Utf8Path, name: &str, runtime: &Runtime) {
    let open = || open(&root.join("calls"), Some("rules.yaml".into()), Some(runtime.clone()));
    let title = format!("{name}: start and first reply");
    if wanted(&title) {
        let (mut sdk, first_call) = (Peer::start(root, runtime, "client.mjs"), || {
            let tools = open();
            echo(tools.capsule(), 1, 1, "x");
            tools
        });
        Race::new(title)
            .rounds(11)
            .self_timed("Bailiwick", || time(first_call))
            .self_timed("MCP SDK", || sdk.timed("start"))
            .run();
    }
    for (work, count, in_flight, piece, bytes) in [
        ("small calls, 64 in flight", 5000, 64, "x", 16),
        ("one small call", 1000, 1, "x", 16),
        ("1 MiB each way", 10, 1, "x", 1 << 20),
        ("1 MiB of prose each way", 10, 1, PROSE, 1 << 20),
        ("4 MiB of prose each way", 2, 1, PROSE, 4 << 20),
    ] {
        let repeats = bytes / piece.len();
        let (text, order) = (piece.repeat(repeats), json!([count, in_flight, piece, repeats]).to_string());
        let title = format!("{name}: {work}");
        if !wanted(&title) {
            continue;
        }
        let (tools, mut sdk, mut bare) =
            (open(), Peer::start(root, runtime, "client.mjs"), Peer::start(root, runtime, "echo.mjs"));
        let race = Race::new(title)
            .rounds(11)
            .items(count)
            .entry("Bailiwick", || echo(tools.capsule(), count, in_flight, &text));
        let race = race.self_timed("MCP SDK", || sdk.timed(&order));
        let input = json!({ "text": text });
        let bare_echo = || (0..count).for_each(|_| assert!(bare.ask(&input.to_string()) == input));
        if in_flight == 1 { race.entry("bare echo", bare_echo) } else { race }.run();
    }
}

#[expect(clippy::print_stdout, reason = "the row is the benchmark's result")]
fn memory(root: &Utf8Path, name: &str, runtime: Runtime) {
    let title = format!("{name}: MiB of host + guest after each 250,000 calls");
    if !wanted(&title) {
        return;
    }
    let tools = open(&root.join("calls"), None, Some(runtime));
    let quarter = |_| {
        echo(tools.capsule(), 250_000, 64, "a small message");
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let host = status
            .split_whitespace()
            .skip_while(|word| *word != "VmRSS:")
            .nth(1)
            .unwrap()
            .parse::<u64>()
            .unwrap();
        let guest = tools.capsule().call("text.resident", &json!({})).unwrap().as_u64().unwrap();
        format!(" {} + {} |", host >> 10, guest >> 20)
    };
    println!("| {title} |{}", (0..4).map(quarter).collect::<String>());
}

fn echo(capsule: &Capsule, count: usize, in_flight: usize, text: &str) {
    let (input, mut calls) = (json!({ "text": text }), VecDeque::new());
    for sent in 1..=count {
        calls.push_back(capsule.start("text.echo", &input).unwrap());
        while let Some(oldest) =
            (calls.len() == in_flight || sent == count).then(|| calls.pop_front()).flatten()
        {
            assert!(oldest.wait().unwrap() == text);
        }
    }
}

/// A script that answers each line with a line of JSON.
struct Peer(Child, BufReader<ChildStdout>);

impl Peer {
    fn start(root: &Utf8Path, runtime: &Runtime, script: &str) -> Self {
        let mut command = Command::new(runtime.program());
        let mut child = command
            .arg(script)
            .current_dir(root.join("peers"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Self(child, answers)
    }

    fn ask(&mut self, line: &str) -> Value {
        self.0.stdin.as_ref().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
        let mut answer = String::new();
        self.1.read_line(&mut answer).unwrap();
        serde_json::from_str(&answer).unwrap()
    }

    fn timed(&mut self, line: &str) -> Duration {
        Duration::from_nanos(self.ask(line).as_u64().unwrap())
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

fn redaction() {
    for (secrets, bytes) in [(10, 64 << 10), (100, 64 << 10), (10, 640 << 10)] {
        let title = format!("Redact {secrets} secrets from {} KiB of JSON", bytes >> 10);
        let mut redactor = Redactor::default();
        redactor.extend((0..secrets).map(|number| format!("sk-{number:032}")));
        let text = json!(PROSE.repeat(bytes / PROSE.len())).to_string();
        if wanted(&title) {
            let redact = || assert!(redactor.text(format!("{text}sk-{:032}", 1)).ends_with("[redacted]"));
            Race::new(title).entry("Bailiwick", redact).run();
        }
    }
}

fn declarations(scratch: &Scratch, files: usize) {
    let title = format!("Declarations for {files} tool files");
    if !wanted(&title) {
        return;
    }
    scratch.write("src/page.ts", "export interface Page<T> { items: T[]; next?: string }");
    for file in 0..files {
        let method = |number| {
            format!(
                "  /** Finds some. */\n  async find{number}(filter: Partial<Item{file}>, limit = 20): Promise<Page<Item{file}>> {{\n    return {{ items: all.filter((item) => item.state === filter.state).slice(0, limit) }}\n  }},\n"
            )
        };
        let head = format!(
            "import type {{ Page }} from '../src/page'\nexport interface Item{file} {{ id: string; state: 'open' | 'done'; tags: string[] }}\nconst all: Item{file}[] = []\n"
        );
        scratch.write(
            format!("tools/board{file}.ts"),
            format!("{head}export const board{file} = {{\n{}}}\n", (0..8).map(method).collect::<String>()),
        );
    }
    let options = json!({ "declaration": true, "emitDeclarationOnly": true, "outDir": "out", "strict": true, "skipLibCheck": true, "types": [], "lib": ["es2022"] });
    scratch.write("tsconfig.json", json!({ "compilerOptions": options, "include": ["tools"] }).to_string());
    let tsc = || scratch.run(&[packages().join(".bin/tsc").as_str()]);
    Race::new(title)
        .rounds(7)
        .entry("Bailiwick", || open(scratch.root(), None, None).prepare().unwrap())
        .entry("tsc", tsc)
        .run();

    let signature = "find7(filter: Partial<Item1>, limit?: number): Promise<Page<Item1>>";
    for file in [".agent/tool-globals.d.ts", "out/tools/board1.d.ts"] {
        assert!(scratch.read(file).contains(signature), "{file}");
    }
}
