use bailiwick_manifest::{EnvPart, InputType, Mode, Slot};
use bailiwick_policy::{Anchors, Layer, Policy};
use serde_json::{Value, json};

use crate::{bind, first_code, merged};

fn policy(rules: &str, kind: &str, value: Value) -> Result<Policy, bailiwick_manifest::Faults> {
    let spec =
        bind(&[&format!("inputs: {{ x: {{ type: '{kind}' }} }}\npolicy: {rules}")], json!({ "x": value }))?;
    Ok(Policy::new(Layer::new("m", spec.policy().unwrap().value), &Anchors::new("/w").with_home("/home/u"))
        .unwrap())
}

#[test]
fn a_whole_value_keeps_its_type_in_any_field() {
    let spec = r#"
inputs: { n: { type: number }, on: { type: boolean }, list: { type: "string[]" }, mode: { type: string } }
mounts:
  uploads: ${input.on}
  deliverables: { mode: "${input.mode}" }
  references: { kbSpaces: [first, "${input.list}"] }
outputSurface: { kind: web, port: "${input.n}" }
seedFiles: [{ slot: deliverables, path: a, template: t, vars: { all: ["${input.list}"], n: "${input.n}", text: "n=${input.n}" } }]
policy: { limits: { processes: "${input.n}" } }"#;
    let spec =
        bind(&[spec], json!({ "n": 80, "on": false, "list": ["a", "b"], "mode": "read-only" })).unwrap();
    assert!(
        !spec.mounts.contains_key(&Slot::Uploads) && spec.mounts[&Slot::Deliverables].mode == Mode::ReadOnly
    );
    assert_eq!(json!(spec.mounts[&Slot::References].spaces), json!(["first", "a", "b"]));
    assert_eq!(json!(spec.seed_files[0].vars), json!({ "all": [["a", "b"]], "n": 80, "text": "n=80" }));
    assert_eq!(spec.policy().unwrap().limits.unwrap().processes, Some(80));
    assert_eq!(spec.output_surface.unwrap().port, Some(80));
}

#[test]
fn the_caller_comes_before_the_declared_default_and_that_before_the_fallback() {
    let spec = r#"
inputs: { a: { type: string, default: declared }, b: { type: string }, c: { type: number } }
env: [{ name: V, value: "${input.a | default: x} ${input.b | default: 'one } two'} ${input.c | default: 3} $${input.a}" }]"#;
    let value = |inputs| bind(&[spec], inputs).unwrap().env.remove(0).value.value;
    assert_eq!(value(json!({})), [EnvPart::Text("declared one } two 3 ${input.a}".into())]);
    assert_eq!(value(json!({ "a": "A", "b": "B", "c": 1 })), [EnvPart::Text("A B 1 ${input.a}".into())]);
}

#[test]
fn an_input_is_never_scanned_for_expressions() {
    let spec = "inputs: { a: { type: string } }\ncredentials: [{ name: K }]\nenv: [{ name: V, value: '${input.a}:${credential.K}' }]";
    let bound = bind(&[spec], json!({ "a": "${credential.K}" })).unwrap();
    assert_eq!(
        bound.env[0].value.value,
        [EnvPart::Text("${credential.K}:".into()), EnvPart::Credential("K".into())]
    );
}

#[test]
fn inputs_are_held_to_their_declarations() {
    let cases = [
        ("type: string, enum: [a, b]", json!("a"), json!("c")),
        ("type: string, pattern: '^a+$'", json!("aa"), json!("aa\n")),
        ("type: string, minLength: 2, maxLength: 2", json!("éé"), json!("é")),
        ("type: number, minimum: 1, exclusiveMaximum: 2", json!(1), json!(2)),
        ("type: number, exclusiveMinimum: 1, maximum: 2, enum: [1, 2]", json!(2.0), json!(1)),
        ("type: boolean", json!(true), json!("true")),
        ("type: 'string[]', enum: [a, b]", json!(["b", "a"]), json!(["a", "c"])),
        ("type: 'string[]'", json!([]), json!([1])),
        ("type: object", json!({}), json!([])),
    ];
    for (declaration, fits, does_not) in cases {
        let spec = format!("inputs: {{ x: {{ {declaration} }} }}");
        assert!(bind(&[&spec], json!({ "x": fits })).is_ok(), "{declaration}");
        assert_eq!(first_code(bind(&[&spec], json!({ "x": does_not }))), "invalid-input", "{declaration}");
    }
    let faults =
        bind(&["inputs: { repo: { type: string, required: true } }"], json!({ "rpeo": "x" })).unwrap_err().0;
    assert_eq!(
        (faults[0].code, faults[1].code, faults[1].fix.as_str()),
        ("missing-input", "unknown-input", "did you mean `repo`?")
    );
    assert_eq!(
        first_code(bind(&["inputs: { a: { type: string } }\nagent: { slug: '${input.a}' }"], json!({}))),
        "missing-input"
    );
}

#[test]
fn command_line_text_is_read_by_the_declared_type() {
    assert_eq!(InputType::String.parse("007"), "007");
    assert_eq!(InputType::Number.parse("1.5"), 1.5);
    assert_eq!(InputType::Strings.parse("a, b"), json!(["a", "b"]));
    assert_eq!(InputType::Strings.parse(r#"["a,b"]"#), json!(["a,b"]));
    assert_eq!(InputType::Strings.parse(""), json!([]));
}

#[test]
fn paths_and_names_are_checked_after_substitution() {
    let uses = [
        "mounts: { deliverables: true }\nseedFiles: [{ slot: deliverables, path: 'a/${input.x}', content: c }]",
        "mounts: { references: { kbSpaces: '${input.x}' } }",
        "mounts: { repos: { work: [{ url: u, name: '${input.x}' }] } }",
        "persistence: { paths: ['${input.x}'] }",
        "skills: [{ slug: '${input.x}' }]",
        "agent: { slug: a, deliverableSpecRef: '${input.x}' }",
    ];
    for spec in uses.map(|spec| format!("inputs: {{ x: {{ type: string }} }}\n{spec}")) {
        assert!(bind(&[&spec], json!({ "x": "fine" })).is_ok());
        for bad in ["..", "../../x", "a\0b"] {
            assert!(bind(&[&spec], json!({ "x": bad })).is_err(), "{spec} took {bad:?}");
        }
    }
}

#[test]
fn an_input_in_a_rule_is_literal_text() {
    let paths = policy("{ fs: { read: ['./data/${input.x}/**'] } }", "string", json!("*")).unwrap();
    assert!(paths.read("data/*/a").is_allowed() && !paths.read("data/other/a").is_allowed());
    let listed = policy("{ fs: { read: '${input.x}' } }", "string[]", json!(["~/a", "{b,c}"])).unwrap();
    assert!(
        listed.read("{b,c}").is_allowed()
            && !listed.read("b").is_allowed()
            && !listed.read("/home/u/a").is_allowed()
    );
    let denied =
        policy("{ fs: { read: '.', deny: ['*.pem', '${input.x}'] } }", "string", json!("!a.pem")).unwrap();
    assert!(!denied.read("a.pem").is_allowed());
    for rule in ["git checkout ${input.x}", "git checkout \"${input.x}\""] {
        let commands =
            policy(&format!("{{ proc: {{ allow: ['{rule}'] }} }}"), "string", json!("a \"*")).unwrap();
        assert!(commands.argv(&["git", "checkout", "a \"*"]).is_allowed(), "{rule}");
        assert!(
            !commands.argv(&["git", "checkout", "a \"b"]).is_allowed()
                && !commands.argv(&["git", "checkout", "a", "b"]).is_allowed()
        );
    }
    assert!(
        policy("{ network: { allow: ['${input.x}'] } }", "string", json!("a.example"))
            .unwrap()
            .connect("a.example:1")
            .is_allowed()
    );
    for (rules, value) in [
        ("network: { allow", "*"),
        ("tools: { allow", "a*"),
        ("fs: { read", "../up"),
        ("fs: { read", "/etc"),
        ("fs: { read", ""),
    ] {
        assert_eq!(
            first_code(policy(&format!("{{ {rules}: ['${{input.x}}'] }} }}"), "string", json!(value))),
            "unsafe-input"
        );
    }
}

#[test]
fn a_repository_knows_whether_an_input_chose_it() {
    let spec = "inputs: { x: { type: string } }\nmounts: { repos: { work: [{ url: /srv/a.git/, ref: '${input.x}' }, 'git@h:${input.x}'] } }";
    let repos = |spec, inputs| -> Vec<_> {
        bind(&[spec], inputs).unwrap().mounts[&Slot::Repos]
            .repos
            .iter()
            .map(|repo| (repo.name.clone(), repo.from_input))
            .collect()
    };
    assert_eq!(repos(spec, json!({ "x": "b" })), [("a".into(), false), ("b".into(), true)]);
    assert_eq!(
        repos("inputs: { repoRef: { type: string } }\nmounts: { repos: true }", json!({ "repoRef": "o/c" })),
        [("c".into(), true)]
    );
}

#[test]
fn a_child_replaces_by_key_and_restrictions_add_up() {
    let base = r#"
inputs: { unset: { type: string }, kept: { type: number, default: 1 } }
mounts: { uploads: true, deliverables: true, references: { kbSpaces: [a] } }
agent: { slug: base, role: gone }
seedFiles: [{ slot: deliverables, path: ./a, template: old }, { slot: deliverables, path: b, template: old }]
env: [{ name: A, value: "${input.unset}" }, { name: B, value: base }]
persistence: { paths: [one] }
permissions: { tools: { allow: [read], deny: [web] } }
policy: { proc: { allow: [old], deny: [rm] } }"#;
    let child = r#"
mounts: { uploads: false, references: true }
agent: { slug: child }
seedFiles: [{ slot: deliverables, path: a, template: new }]
env: [{ name: A, value: "${input.kept}" }]
persistence: { paths: [two, one] }
permissions: { tools: { allow: [write, exec, web, mcp, delegate] } }
policy: { proc: { allow: [new], deny: [dd] } }"#;
    let spec = bind(&[base, child], json!({})).unwrap();
    assert_eq!(spec.mounts.keys().collect::<Vec<_>>(), [&Slot::References, &Slot::Deliverables]);
    assert!(spec.mounts[&Slot::References].spaces.is_empty() && spec.agent.as_ref().unwrap().role.is_none());
    assert_eq!(
        spec.seed_files.iter().map(|seed| seed.template.as_deref().unwrap()).collect::<Vec<_>>(),
        ["new", "old"]
    );
    assert_eq!(
        json!(spec.env),
        json!([{ "name": "A", "value": [{ "text": "1" }] }, { "name": "B", "value": [{ "text": "base" }] }])
    );
    assert_eq!(spec.persistence, ["one", "two"]);
    assert_eq!(json!(spec.policy()), json!({ "proc": { "allow": ["new"], "deny": ["rm", "dd"] } }));
    assert_eq!(json!(spec.permissions), json!({ "network": { "allow": [] } }));

    let merged = merged(&[base, child]).unwrap();
    assert_eq!(merged.to_json()["spec"]["policy"], json!(spec.policy()));
    let setting = merged.settings().into_iter().find(|setting| setting.key == "spec.agent").unwrap();
    assert_eq!(
        (setting.origin.to_string(), setting.replaces[0].origin.to_string()),
        ("1.yaml:7".into(), "0.yaml:8".into())
    );
}

#[test]
fn what_depends_on_the_mounts_is_checked_once_they_are_merged() {
    let seed = "seedFiles: [{ slot: deliverables, path: a, content: b }]";
    assert!(bind(&["mounts: { deliverables: true }", seed], json!({})).is_ok());
    assert_eq!(first_code(bind(&[seed], json!({}))), "unmounted-slot");
    assert_eq!(
        first_code(bind(&["mounts: { uploads: true }\npersistence: { paths: [uploads/x] }"], json!({}))),
        "read-only-slot"
    );
}

#[test]
fn a_rehearsal_finds_an_input_of_the_wrong_type_without_a_caller() {
    let faults = |kind| {
        let spec = format!(
            "inputs: {{ p: {{ type: {kind}, required: true }} }}\noutputSurface: {{ kind: web, port: '${{input.p}}' }}"
        );
        merged(&[&spec]).unwrap().rehearse().1
    };
    assert_eq!((faults("number"), faults("string")[0].code), (vec![], "wrong-type"));
}

#[test]
fn names_that_inputs_make_equal_follow_the_same_rules() {
    let (fixed, chosen) = ("{ name: A, value: fixed }", "{ name: '${input.n}', value: chosen }");
    let spec = |entries: &str| format!("inputs: {{ n: {{ type: string, default: A }} }}\nenv: [{entries}]");
    let env = bind(&[&spec(fixed), &spec(chosen)], json!({})).unwrap().env;
    assert_eq!(json!(env), json!([{ "name": "A", "value": [{ "text": "chosen" }] }]));
    assert_eq!(first_code(bind(&[&spec(&format!("{fixed}, {chosen}"))], json!({}))), "duplicate-entry");
}
