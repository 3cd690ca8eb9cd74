use bailiwick_manifest::{DeliverableSpec, Manifest, read_policy};

use crate::{FULL_MANIFEST, codes, manifest};

#[test]
fn every_field_reads_without_a_diagnostic() {
    assert_eq!(Manifest::read("full.yaml", FULL_MANIFEST).diagnostics, []);
    let for_xema = FULL_MANIFEST.replace("bailiwick/v1", "xema.dev/workspace/v1").replace("stage:", "phase:");
    assert_eq!(Manifest::read("full.yaml", &for_xema).diagnostics, []);
}

#[test]
fn each_fault_has_its_code_and_its_fix() {
    let cases = [
        ("mount: {}", "unknown-key", "`mounts`"),
        ("mounts: { repo: true }", "unknown-key", "`repos`"),
        ("mounts: { uploads: { work: [] } }", "unknown-key", "`mode`"),
        ("mounts: { uploads: { mode: readonly } }", "invalid-value", "`read-only`"),
        ("mounts: { uploads: yes }", "wrong-type", "`true`"),
        ("mounts: { references: { kbSpaces: [../x] } }", "invalid-name", "no `/`"),
        ("mounts: { repos: { work: [a/x.git, b/x] } }", "duplicate-entry", "`name`"),
        ("mounts: { repos: { work: [--upload-pack=x] } }", "invalid-value", "`-`"),
        (
            "mounts: { repos: { mode: read-only, work: [{ url: x, mode: read-write }] } }",
            "invalid-value",
            "slot",
        ),
        ("inputs: { a: { type: strng } }", "invalid-value", "`string`"),
        ("inputs: { a: { tpye: string } }", "unknown-key", "`type`"),
        ("inputs: { a: { type: number, default: x } }", "invalid-value", "default"),
        ("inputs: { a: { type: string, pattern: '(' } }", "invalid-value", "regular expression"),
        ("inputs: { a: { type: number, minimum: 5, maximum: 1 } }", "invalid-value", "widen"),
        ("inputs: { a: { type: number, exclusiveMinimum: 1, maximum: 1 } }", "invalid-value", "widen"),
        ("agent: { role: x }", "missing-key", "`slug:`"),
        ("agent: { slug: a, stage: x, phase: y }", "duplicate-key", "keep one"),
        ("seedFiles: [{ slot: deliverables, path: ../x, content: a }]", "unsafe-path", "`..`"),
        ("seedFiles: [{ slot: deliverables, path: x }]", "seed-source", "template"),
        ("env: [{ name: lower, value: a }]", "invalid-name", "capitals"),
        ("env: [{ name: A, value: a }, { name: A, value: b }]", "duplicate-entry", "keep one"),
        ("env: [{ name: A, value: '${HOME}' }]", "invalid-expression", "`$${`"),
        ("env: [{ name: A, value: '${input.a' }]", "invalid-expression", "input.name"),
        ("env: [{ name: A, value: ${input.a} }]", "syntax", "quotes"),
        (
            "inputs: { tone: { type: string } }\nenv: [{ name: A, value: '${input.ton}' }]",
            "undeclared-input",
            "`tone`",
        ),
        ("env: [{ name: A, value: '${credential.K}' }]", "undeclared-credential", "credentials"),
        (
            "credentials: [{ name: K }]\nagent: { slug: a, role: '${credential.K}' }",
            "misplaced-credential",
            "variable",
        ),
        ("skills: [{ slug: a, version: one }]", "invalid-value", "`name@^1`"),
        ("persistence: { paths: [.bailiwick/x] }", "unsafe-path", "another path"),
        ("outputSurface: { kind: web, port: 70000 }", "wrong-type", "65535"),
        ("policy: { fs: { dney: [a] } }", "unknown-key", "`deny`"),
    ];
    for (spec, code, fix) in cases {
        let report = Manifest::read("m", &manifest(spec));
        assert_eq!(codes(&report), [code], "{spec}");
        assert!(
            report.value.is_none() && report.diagnostics[0].fix.contains(fix),
            "{}",
            report.diagnostics[0]
        );
    }
}

#[test]
fn faults_are_reported_together_in_the_order_of_the_file() {
    let text =
        manifest("inputs:\n  a: { type: 3 }\nmounts:\n  repos: 7\nenv:\n- { name: x, value: a, note: b }")
            .replace("job", "Job");
    let found: Vec<_> =
        Manifest::read("m", &text).diagnostics.iter().map(|it| (it.line, it.column, it.code)).collect();
    let expected = [
        (3, 19, "invalid-name"),
        (6, 16, "invalid-value"),
        (8, 12, "wrong-type"),
        (10, 13, "invalid-name"),
        (10, 26, "unknown-key"),
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_newer_format_is_refused_as_such() {
    let newer = FULL_MANIFEST.replace("bailiwick/v1", "bailiwick/v2").replace("mounts:", "volumes:");
    assert_eq!(codes(&Manifest::read("m", &newer)), ["unknown-format"]);
}

#[test]
fn a_rule_that_cannot_be_read_is_shown_at_its_line() {
    let report = read_policy("p", "network:\n  allow:\n    - a.example\n    - https://b.example/x\n");
    assert_eq!((report.value.is_none(), report.diagnostics[0].line), (true, 4));
}

#[test]
fn a_deliverable_spec_keeps_its_paths_inside() {
    let spec = |path: &str| {
        format!(
            "{{\"ref\": \"r@1.2.0\",\n\"outputContract\": {{\"files\": [{{\"canonicalPath\": \"{path}\"}}]}}}}"
        )
    };
    let read = DeliverableSpec::read("d", &spec("a/b.json")).into_result().unwrap();
    assert!(read.output_contract.files[0].required && read.version() == "1.2.0".parse().ok());
    let report = DeliverableSpec::read("d", &spec("../b.json"));
    assert_eq!((codes(&report), report.diagnostics[0].line), (vec!["unsafe-path"], 2));
    assert_eq!(codes(&DeliverableSpec::read("d", "{\"ref\": \"r\",}")), ["syntax"]);
    assert_eq!(codes(&DeliverableSpec::read("d", "{\"ref\": \"r\"}")), ["missing-key"]);
}

#[test]
fn an_empty_mode_is_not_taken_for_the_default() {
    for spec in ["mounts: { repos: { mode: MODE } }", "mounts: { repos: { work: [{ url: a, mode: MODE }] } }"]
    {
        let read = |mode| codes(&Manifest::read("m.yaml", &manifest(&spec.replace("MODE", mode))));
        assert_eq!([read("read-only"), read("")], [vec![], vec!["wrong-type"]]);
    }
}
