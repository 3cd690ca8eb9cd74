//! Names, schemas and faults. The host's tests run the code, and give the declarations to tsc.

#![cfg(test)]

use bailiwick_toolset::{Globals, ToolFile, Toolset};
use serde_json::{Value, json};
use test_support::Scratch;

/// The files directly in `tools/` are tool files; those of `github/` are a module's.
fn read(files: &[(&str, &str)]) -> Toolset {
    let (scratch, mut tools) = (Scratch::new(files), Vec::new());
    for (name, _) in files {
        let path = scratch.path(name);
        match name.split_once('/') {
            Some(("tools", _)) => tools.push(ToolFile::new(&path, path.file_stem().unwrap())),
            Some(("github", _)) => {
                tools.push(ToolFile { globals: Globals::Namespace, ..ToolFile::new(path, "github") })
            }
            _ => {}
        }
    }
    Toolset::read(scratch.root(), &tools, &|file| !file.ends_with("secret.json")).unwrap()
}

fn names(toolset: &Toolset) -> Vec<&str> {
    toolset.tools().iter().map(|tool| tool.name.as_str()).collect()
}

fn codes(toolset: &Toolset) -> Vec<&str> {
    toolset.diagnostics().iter().map(|fault| fault.code).collect()
}

#[test]
fn names_and_globals_follow_the_exports() {
    let toolset = read(&[
        ("tools/time.ts", "export function now(): string { return '' }; export const ZONE = 'UTC'"),
        (
            "tools/issue-board.ts",
            "export const issueBoard = { list: (): void => {} }, admin = { reset(): void {} }",
        ),
        ("tools/greet.ts", "export default function (): void {}"),
        ("github/prs.ts", "export function openPr(): void {}"),
        ("github/more.ts", "export const github = { merge(): void {} }"),
    ]);
    assert_eq!(
        names(&toolset),
        ["github.merge", "github.openPr", "greet", "issue-board.admin.reset", "issue-board.list", "time.now"]
    );
    let globals = json!({ "admin": "issue-board.admin", "github": "github", "greet": "greet", "issueBoard": "issue-board", "now": "time.now", "time": "time" });
    assert_eq!((json!(toolset.globals()), codes(&toolset)), (globals, vec![]));
}

#[test]
fn a_builtin_or_a_contested_global_is_reported_and_the_tools_stay() {
    let toolset = read(&[
        ("tools/a.ts", "export function fetch(): void {} export function run(): void {}"),
        ("tools/b.ts", "export function run(): void {}"),
    ]);
    assert_eq!(names(&toolset), ["a.fetch", "a.run", "b.run"]);
    assert_eq!(
        (json!(toolset.globals()), codes(&toolset)),
        (json!({ "a": "a", "b": "b" }), vec!["global-taken"; 3])
    );
}

#[test]
fn no_file_goes_missing_in_silence() {
    let deep = format!("export const x = {}", "(".repeat(100_000));
    for (text, code) in [
        ("export function (", "syntax"),
        ("let a; let a; export const f = (): void => {}", "syntax"),
        ("function f() {}", "no-tools"),
        ("module.exports = require('./bad')", "unknown-export"),
        ("export const f = wrap(() => 1), g = (): void => {}", "unknown-export"),
        ("export const f = () => 1", "unannotated"),
        ("export const f = (when: Date): void => {}", "not-json"),
        ("export const f = (a: Nowhere): void => {}", "unknown-type"),
        ("import { a } from './gone'; export const f = (): void => a", "import"),
        ("import a from '../secret.json'; export const f = (): void => a", "import"),
        ("import a from '../.env'; export const f = (): void => a", "import"),
        ("const t = { t, u: t }; export const x = { t, f(): void {} }", "unknown-export"),
        (&deep, "too-deep"),
    ] {
        let toolset = read(&[
            ("tools/bad.ts", text),
            ("tools/good.ts", "export const ok = (): void => {}"),
            ("secret.json", "1"),
            (".env", "A=1"),
        ]);
        assert!(
            codes(&toolset).contains(&code) && names(&toolset).contains(&"good.ok"),
            "{text:.80}: {:.400}",
            format!("{:?}", toolset.diagnostics())
        );
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text = "/**\n * Adds.\n * @param a - The first.\n * @returns The sum.\n */\nexport function add(a: number): number { return a }\n";
    let (plain, saved) = (
        read(&[("tools/m.ts", text)]),
        read(&[("tools/m.ts", &format!("\u{feff}{}", text.replace('\n', "\r\n")))]),
    );
    assert_eq!(plain.tools()[0].description, "Adds.\n\nReturns: The sum.");
    assert_eq!(
        plain.tools()[0].input_schema["properties"]["a"],
        json!({ "type": "number", "description": "The first." })
    );
    assert_eq!(
        (plain.declarations(), &plain.tools()[0].input_schema),
        (saved.declarations(), &saved.tools()[0].input_schema)
    );
}

const TYPES: &str =
    "export interface Base { id: string } export interface Task extends Base { done?: boolean }
    export type Box<T = number> = { value: T }; export enum Level { Low, High = 'high' }
    export const SIZES = ['s', 'l'] as const; export type Tree = { kids: Tree[] }";

fn schema_of(written: &str) -> Value {
    let tool = format!(
        "import * as t from '../types'; import {{ SIZES, type Task }} from '../types.js'; export function f(a: {written}): void {{}}"
    );
    read(&[("tools/x.ts", &tool), ("types.ts", TYPES)]).tools()[0].input_schema.clone()
}

#[test]
fn types_become_schemas() {
    let (text, number) = (json!({ "type": "string" }), json!({ "type": "number" }));
    let task = json!({ "id": text, "done": { "type": "boolean" } });
    for (written, expected) in [
        ("'a' | 'b' | undefined", json!({ "type": "string", "enum": ["a", "b"] })),
        (
            "readonly (string | null)[]",
            json!({ "type": "array", "items": { "anyOf": [text, { "type": "null" }] } }),
        ),
        (
            "[string, number?]",
            json!({ "type": "array", "prefixItems": [text, number], "minItems": 1, "maxItems": 2 }),
        ),
        ("Task", json!({ "type": "object", "properties": task, "required": ["id"] })),
        ("Partial<Task>", json!({ "type": "object", "properties": task })),
        ("Omit<Task, 'done'>", json!({ "type": "object", "properties": { "id": text }, "required": ["id"] })),
        (
            "Record<string, t.Box['value']>",
            json!({ "type": "object", "properties": {}, "additionalProperties": number }),
        ),
        ("t.Box<string>['value'] & { brand: 1 }", text.clone()),
        ("t.Level", json!({ "enum": [0, "high"] })),
        ("(typeof SIZES)[number]", json!({ "type": "string", "enum": ["s", "l"] })),
        ("keyof t.Base", json!({ "type": "string", "enum": ["id"] })),
        ("Task extends object ? 1 : 2", json!({})),
    ] {
        assert_eq!(schema_of(written)["properties"]["a"], expected, "{written}");
    }
    assert_eq!(
        schema_of("t.Tree")["$defs"]["Tree"]["properties"]["kids"]["items"],
        json!({ "$ref": "#/$defs/Tree" })
    );
    assert_eq!(schema_of("string | undefined").get("required"), None);
}

#[test]
fn types_that_double_at_each_step_stay_small() {
    let types: String = (1..60).map(|n| format!("type T{n} = {{ a: T{0}, b: T{0} }}\n", n - 1)).collect();
    let toolset =
        read(&[("tools/x.ts", &format!("type T0 = string\n{types}export function f(a: T59): void {{}}"))]);
    assert!(toolset.tools()[0].input_schema.to_string().len() < 2 << 20);
}
