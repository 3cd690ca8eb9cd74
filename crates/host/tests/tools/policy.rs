//! A tool that goes straight to the runtime is still held, and is told that it was the policy.

use bailiwick_host::tools::{CallError, Capsule};
use bailiwick_policy::Layer;
use serde_json::{Value, json};

use crate::fixture::{Project, mirror, on_both};

const TOOL: &str = "import { readFileSync, writeFileSync } from 'node:fs'; import { execSync } from 'node:child_process'; import ms from 'ms'
    export const raw = {
        read: (target: string): string => readFileSync(target, 'utf8'),
        write: (target: string): void => writeFileSync(target, 'x'),
        get: async (target: string): Promise<number> => (await fetch(target)).status,
        run: (target: string): string => execSync(target, { encoding: 'utf8' }),
        wait: (target: string): Promise<number> => new Promise((done) => setTimeout(done, ms(target), ms(target))),
    }";

fn call(capsule: &Capsule, tool: &str, target: &str) -> Result<Value, CallError> {
    capsule.call(&format!("raw.{tool}"), &json!({ "target": target }))
}

#[track_caller]
fn assert_refused(capsule: &Capsule, tool: &str, target: &str) {
    let error = call(capsule, tool, target).unwrap_err();
    assert!(
        error.to_string().starts_with("the policy does not allow") && error.refusal().is_some(),
        "{tool} {target}: {error:?}"
    );
}

#[test]
fn files_hosts_and_commands_are_held_and_a_narrowed_call_has_none() {
    let (granted, other) = (mirror(), mirror());
    let url = |server: &scripted_model::Site| format!("http://localhost:{}/", server.address.port());
    let policy = json!({
        "fs": { "read": ["./src/**", "./data/**"], "write": ["./data/**"], "deny": [".env"] },
        "network": { "allow": [format!("localhost:{}", granted.address.port())] },
        "proc": { "allow": ["git *", "bun test"], "deny": ["git push --force*"] },
    });
    let config = format!("export default defineAgent({{ policy: {policy} }})");
    let project = Project::new(&[
        ("axon.config.ts", &config),
        ("src/tools/raw.ts", TOOL),
        ("data/a", "A"),
        ("data/.env", "S"),
        ("private", "P"),
        ("node_modules/unused/index.js", ""),
    ]);
    project.install(&["ms"]);
    on_both(|options| {
        let tools = project.open(options);
        let wide = tools.capsule();
        assert_eq!(call(wide, "read", "data/a").unwrap(), "A");
        assert_eq!(call(wide, "write", "data/b").unwrap(), Value::Null);
        assert_eq!(call(wide, "get", &url(&granted)).unwrap(), 200);
        assert!(call(wide, "run", "git --version").unwrap().as_str().unwrap().starts_with("git version"));
        for (tool, target) in [
            ("read", "data/.env"),
            ("read", "private"),
            ("read", "node_modules/unused/index.js"),
            ("write", "src/new"),
            ("get", &url(&other)),
            ("run", "git push --force"),
            ("run", "ls"),
        ] {
            assert_refused(wide, tool, target);
        }
        assert!(call(wide, "read", "data/absent").unwrap_err().refusal().is_none());

        let nothing = json!({ "fs": { "read": false, "write": false }, "proc": { "allow": [] } });
        let narrow = wide.narrow(Layer::new("request", serde_json::from_value(nothing).unwrap())).unwrap();
        let beside = wide.start("raw.wait", &json!({ "target": "50s" })).unwrap();
        assert_eq!(call(&narrow, "wait", "1ms").unwrap(), 1);
        for (tool, target) in
            [("read", "data/a"), ("read", "src/tools/raw.ts"), ("write", "data/c"), ("run", "git --version")]
        {
            assert_refused(&narrow, tool, target);
        }
        assert_eq!(call(wide, "read", "data/a").unwrap(), "A");
        drop(beside);
    });
    assert_eq!((granted.requests().len(), other.requests().len()), (2, 0));
}

#[test]
fn tools_run_without_user_namespaces() {
    use bailiwick_host::tools::{Holder, Tools};
    let project = Project::new(&[
        ("rules.json", r#"{"fs": {"read": "./data/**"}}"#),
        ("tools/raw.ts", TOOL),
        ("data/a", "A"),
        ("private", "P"),
    ]);
    project.install(&["ms"]);
    on_both(|options| {
        let (place, holder) = (
            bailiwick_host::workspace::Surroundings::new(project.root()),
            Holder::Project {
                policy: Some(bailiwick_host::workspace::read_policy(&project.path("rules.json")).unwrap()),
            },
        );
        let tools = Tools::open_with(&place, holder, options, &|sandbox| {
            Ok(sandbox.without(bailiwick_sandbox::Mechanism::Namespaces))
        })
        .unwrap();
        assert_eq!(call(tools.capsule(), "read", "data/a").unwrap(), "A");
        assert_refused(tools.capsule(), "read", "private");
    });
}
