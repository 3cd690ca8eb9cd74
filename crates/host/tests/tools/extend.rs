//! What a host adds to the tools, and builds beside them.

use std::sync::Arc;

use bailiwick_host::tools::{Capsule, Context, ErrorKind, Kit, Tool};

use bailiwick_sandbox::Sandbox;
use serde_json::{Value, json};

use crate::fixture::{Project, narrowed, options};

#[test]
fn a_host_kit_passes_the_gate_and_is_given_the_narrowed_sandbox() {
    let project = Project::new(&[
        ("tools/ask.ts", "export default (): Promise<unknown> => axon.ask('hour', null)"),
        ("rules.json", r#"{"fs": {"read": "./data"}}"#),
    ]);
    let mut options = options();
    options.methods.insert("hour".to_owned(), Arc::new(|_, _| Ok(9.into())));
    let tools = project.open(options);
    let token = tools.secrets().require("TOKEN").unwrap();
    let kit = tools.host_kit(vec![Tool::new("may", json!({}))], move |sandbox: Sandbox| {
        let token = token.clone();
        move |_: &str, _: Value, _: &Context| Ok(json!([sandbox.policy().read("data/a").is_allowed(), token]))
    });
    let capsule = tools.capsule().with_kit(kit.clone()).unwrap();
    let may = |capsule: &Capsule| capsule.call("may", &json!({})).map_err(|error| error.kind());
    assert_eq!(may(&capsule), Ok(json!([true, "[redacted]"])));
    assert_eq!(
        may(&narrowed(&capsule, json!({ "fs": { "read": false } }))),
        Ok(json!([false, "[redacted]"]))
    );
    assert_eq!(may(&narrowed(&capsule, json!({ "tools": { "deny": "may" } }))), Err(ErrorKind::Refused));
    assert_eq!(may(tools.capsule()), Err(ErrorKind::UnknownTool));
    assert!(capsule.with_kit(kit).is_err());
    assert_eq!(capsule.call("ask", &json!({})).unwrap(), 9);
}

#[test]
fn a_companion_needs_no_grant_and_the_tools_that_it_calls_do() {
    let project = Project::new(&[
        ("tools/math.ts", "export const one = (): number => 1"),
        ("rules.json", r#"{"tools": {"allow": "math.*"}}"#),
    ]);
    let tools = project.open(options());
    let script = "export const main = async ({ add }) => add + await one()";
    let launcher = tools
        .javascript(Default::default(), &[])
        .with_file("own.mjs", script)
        .with_entry("run", "own.mjs", "main");
    let companion =
        tools.capsule().companion().kit(Kit::new(launcher, [Tool::new("run", json!({}))])).build().unwrap();
    let input = json!({ "add": 2 });
    assert_eq!(companion.call("run", &input).unwrap(), 3);
    let error = narrowed(&companion, json!({ "tools": { "deny": "*" } })).call("run", &input).unwrap_err();
    assert_eq!(error.to_string(), "the policy does not allow the agent to call math.one");
}
