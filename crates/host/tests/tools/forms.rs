//! Every form of tool file: listed, run on both runtimes, and declared well enough for tsc.

use std::process::Command;

use serde_json::json;

use crate::fixture::{Project, names, on_both, options};

const FILES: &[(&str, &str)] = &[
    ("axon.config.ts", "export default defineAgent({ engine: Ollama({ model: 'x' }), workspace: true, policy: { fs: { read: false } } })"),
    ("tsconfig.json", r#"{ "compilerOptions": { "paths": { "@/*": ["./src/*"] } } }"#),
    ("src/lib/types.ts", "export interface Task { id: string; level: Level }\nexport enum Level { Low, High }\nexport const SIZES = ['s', 'l'] as const"),
    ("src/lib/math.ts", "/** Doubles. */ export const double = (n: number): number => n * 2\nexport function half(n: number): number { return n / 2 }"),
    ("src/lib/legacy.cjs", "module.exports = { where: require('node:path').basename(__dirname) }"),
    ("src/lib/prices.json", r#"{ "tea": 3 }"#),
    ("src/tools/time.ts", "import ms, { type StringValue } from 'ms'
        export async function millis(text: StringValue): Promise<number> { return ms(text) }
        export const sum = (first = 1, ...more: number[]): number => more.reduce((a, b) => a + b, first)
        export function fetch(): string { return typeof globalThis.fetch }"),
    ("src/tools/kanban.ts", "import { Level, SIZES, type Task } from '@/lib/types'
        import { double } from '../lib/math.js'
        export const kanban = {
            /** Lists. */ list: async (size?: (typeof SIZES)[number]): Promise<Task[]> => [{ id: size ?? 'all', level: Level.High }],
            async delete(): Promise<number> { return (await this.list()).length },
            double, admin: { reset({ hard }: { hard: boolean }): boolean { return hard } },
        }"),
    ("src/tools/notes.ts", "type Task = { text: string }; interface Comment<T> { on: T }
        type Handler<I> = (input: I) => Promise<Comment<I>>
        const comment: Handler<Task> = async (on) => ({ on })
        class Store { constructor(private prefix: string) {} key(name: string): string { return this.prefix + name } }
        const store = new Store('k:')
        export { comment as remark, store }; export { half } from '../lib/math'"),
    ("src/tools/all.ts", "export * as math from '../lib/math'; export default { async *count(last: number): AsyncGenerator<number> { for (let n = 1; n <= last; n++) yield n } }"),
    ("src/tools/greet.js", "import prices from '../lib/prices.json'; import legacy from '../lib/legacy.cjs'
        /** @param {string} name @returns {string} */
        export default function (name) { return `${name} ${prices.tea} ${legacy.where} ${import.meta.url.split('/').pop()}` }"),
    ("src/tools/relay.ts", "export const relay = async (): Promise<unknown> => [await kanban.double(2), await sum(1, 2, 3), await axon.tools.workspace.ops.ping()]"),
    ("src/tools/door.mts", "export const open = (): string => 'opened'"),
    ("src/tools/porter.mjs", "/** @returns {Promise<string>} */ export default () => open()"),
    ("src/tools/old.cjs", "module.exports = { /** @returns {number} */ one: () => 1 }\n/** @returns {number} */ module.exports.two = function () { return this.one() + 1 }"),
    ("src/tools/whole.js", "/** @returns {string} */ exports = module.exports = () => 'whole'"),
    ("src/tools/typed.cts", "import path = require('node:path'); export = { base: (file: string): string => path.basename(file) }"),
    ("src/lib/units.cjs", "/** @returns {number} */ exports.mile = () => 1609"),
    ("src/tools/units.cjs", "const { mile: far } = require('../lib/units.cjs'); module.exports = require('../lib/units.cjs'); Object.assign(module.exports, { far })"),
    ("src/tools/mixed.cts", "import legacy = require('../lib/legacy.cjs'); export const where = (): string => legacy.where"),
    ("src/tools/view.tsx", "export const title = (): string => 'title'"),
    ("src/tools/time.test.ts", "throw new Error('not a tool')"),
    ("src/tools/extra.d.ts", "declare const x: 1"),
    ("modules/@axon/github/src/tools/prs.ts", "export function openPr(title: string): { title: string } { return { title } }"),
    (".agents/tools/ops.ts", "export const ops = { ping: (): string => 'pong' }"),
];

fn project() -> Project {
    let project = Project::new(FILES);
    project.install(&["ms", "@types/ms"]);
    project
}

#[test]
fn every_form_lists_and_runs() {
    let calls = json!({
        "all.count": [{ "last": 100 }, (1..=100).collect::<Vec<_>>()],
        "all.math.double": [{ "n": 2 }, 4],
        "all.math.half": [{ "n": 2 }, 1],
        "door.open": [{}, "opened"],
        "github.openPr": [{ "title": "t" }, { "title": "t" }],
        "greet": [{ "name": "Ada" }, "Ada 3 lib greet.js"],
        "kanban.admin.reset": [{ "options": { "hard": true } }, true],
        "kanban.delete": [{}, 1],
        "kanban.double": [{ "n": 4 }, 8],
        "kanban.list": [{ "size": "s" }, [{ "id": "s", "level": 1 }]],
        "mixed.where": [{}, "lib"],
        "notes.half": [{ "n": 1 }, 0.5],
        "notes.remark": [{ "input": { "text": "x" } }, { "on": { "text": "x" } }],
        "notes.store.key": [{ "name": "a" }, "k:a"],
        "old.one": [{}, 1],
        "old.two": [{}, 2],
        "porter": [{}, "opened"],
        "relay.relay": [{}, [4, 6, "pong"]],
        "time.fetch": [{}, "function"],
        "time.millis": [{ "text": "2s" }, 2000],
        "time.sum": [{ "more": [2, 3] }, 6],
        "typed.base": [{ "file": "a/b" }, "b"],
        "units.far": [{}, 1609],
        "units.mile": [{}, 1609],
        "view.title": [{}, "title"],
        "whole": [{}, "whole"],
        "workspace.ops.ping": [{}, "pong"],
    });
    let (project, calls) = (project(), calls.as_object().unwrap());
    on_both(|options| {
        let tools = project.open(options);
        assert_eq!(names(&tools), calls.keys().cloned().collect::<Vec<_>>(), "{:#?}", tools.diagnostics());
        assert_eq!(
            tools.diagnostics().iter().map(|fault| fault.code).collect::<Vec<_>>(),
            ["global-taken"; 2],
            "{:#?}",
            tools.diagnostics()
        );
        for (name, case) in calls {
            assert_eq!(tools.capsule().call(name, &case[0]), Ok(case[1].clone()), "{name}");
        }
    });
}

#[test]
fn tsc_accepts_the_declarations_and_right_calls_and_no_wrong_one() {
    let project = project();
    project.write(
        "src/tools/bare.ts",
        "export const bare = {
        pull: async () => ({ number: 1, at: new Date(), tags: new Set(['a']) }),
        async next() { return (await axon.tools.bare.pull()).number + await one() },
        *pages() { yield 'a' },
        find: (): Deal | undefined => undefined,
        price: (): Money => new Money(),
        pattern: (): RegExp => /a/,
    }
    class Money { cents: number = 1; toJSON(): string { return '1c' } }
    interface Deal { history: Step[] }; type Step = { at: Date }",
    );
    let declared = std::fs::read_to_string(project.open(options()).prepare().unwrap()).unwrap();
    assert!(
        declared.contains("namespace github {\n        function openPr(")
            && declared.contains("const kanban")
    );
    project.write("right.ts", "export async function main() {
        const [task]: Task[] = await kanban.list('s')
        const numbers: number[] = [task.level, await millis('2s'), await time.sum(), await kanban.delete(), ...(await all.count(3))]
        const texts: string[] = [(await remark({ text: 'x' })).on.text, (await github.openPr('t')).title, await greet('Ada'), await bare.price()]
        const pull: { number: number, at: string, tags: string[] } = await bare.pull(), pages: string[] = await bare.pages()
        numbers.push(await bare.next(), await two())
        return [numbers, texts, await axon.tools.workspace.ops.ping(), await axon.tools.time.fetch(), (await fetch('u')).ok]
    }");
    let wrong = [
        "kanban.list('xl')",
        "millis(5)",
        "openPr('t')",
        "ops.ping()",
        "remark({ id: 'x', level: 0 })",
        "greet(1)",
        "sum().toFixed()",
        "bare.find().then((deal) => deal?.history[0].at.getTime())",
        "bare.find().then((deal) => deal === undefined || deal.history)",
        "bare.price().then((price) => price.cents)",
        "bare.pattern().then((pattern) => pattern.test('a'))",
        "bare.pull().then(({ at }) => at.getTime())",
        "bare.next().then((next) => next.length)",
    ];
    project.write("wrong.ts", wrong.join("\n"));
    let mut tsc = Command::new(test_support::packages().join(".bin/tsc"));
    tsc.args([
        "--strict",
        "--noEmit",
        "--target",
        "es2022",
        "--module",
        "preserve",
        ".agent/tool-globals.d.ts",
        "right.ts",
        "wrong.ts",
    ]);
    let said = String::from_utf8(tsc.current_dir(project.root()).output().unwrap().stdout).unwrap();
    let places: Vec<_> = said
        .lines()
        .filter(|line| line.contains("error TS"))
        .map(|line| line.split(',').next().unwrap())
        .collect();
    assert_eq!(
        places,
        (1..=wrong.len()).map(|line| format!("wrong.ts({line}")).collect::<Vec<_>>(),
        "{said}"
    );
}

#[test]
fn a_refresh_sees_helpers_and_deletions_and_spares_calls_in_flight() {
    let tool = "import { word } from '../lib/word'; export const say = (wait: number): Promise<string> => new Promise((done) => setTimeout(done, wait, word))";
    let project = Project::new(&[
        ("tools/a.ts", tool),
        ("lib/word.ts", "export const word = 'old'"),
        ("tools/b.ts", "export const gone = (): void => {}"),
    ]);
    let tools = project.open(options());
    let old = tools.capsule().start("a.say", &json!({ "wait": 300 })).unwrap();
    assert!(!tools.refresh().unwrap());
    project.write("lib/word.ts", "export const word = 'new'");
    std::fs::remove_file(project.root().join("tools/b.ts")).unwrap();
    assert!(tools.refresh().unwrap());
    assert_eq!(names(&tools), ["a.say"]);
    assert_eq!(tools.capsule().call("a.say", &json!({ "wait": 0 })).unwrap(), "new");
    assert_eq!(old.wait().unwrap(), "old");
}

#[test]
fn using_and_experimental_decorators_run_on_both_runtimes() {
    let tool = "const seen: string[] = []
        const open = (name: string) => ({ [Symbol.dispose]() { seen.push(name); if (name === 'bad') throw new Error(name) } })
        export async function resources(): Promise<string[]> {
            try {
                using first = open('first'), none = null, bad = open('bad')
                await using slow = { async [Symbol.asyncDispose]() { await null; seen.push('slow') } }
                throw new Error('body')
            } catch (error: any) { return [...seen, error.name, error.error.message, error.suppressed.message] }
        }
        const twice = (_: unknown, __: string, { value }: PropertyDescriptor) => ({ value: (n: number) => 2 * value(n) })
        const marked = (made: any) => class extends made { mark = 100 }
        @marked class Sums { @twice next(n: number) { return n + 1 } }
        export const decorated = (): number => new Sums().next(1) + (new Sums() as any).mark";
    let project = Project::new(&[("tools/modern.ts", tool)]);
    assert_eq!(project.open(options()).diagnostics()[0].code, "decorator");
    project.write("tsconfig.json", r#"{ "compilerOptions": { "experimentalDecorators": true } }"#);
    on_both(|options| {
        let tools = project.open(options);
        let call = |name: &str| tools.capsule().call(name, &json!({})).unwrap();
        assert_eq!(
            call("modern.resources"),
            json!(["slow", "bad", "first", "SuppressedError", "bad", "body"])
        );
        assert_eq!(call("modern.decorated"), 104);
    });
}
