//! When a host variable stands in for a tool's secret.

use bailiwick_host::tools::{Capsule, Holder, Tools};
use bailiwick_host::workspace::Surroundings;
use serde_json::json;

use crate::fixture::{Project, mirror, narrowed, options};

#[test]
fn naming_a_variable_does_not_get_it_and_every_ceiling_bounds_what_does() {
    let api = mirror();
    let tool = format!("---\nbase: http://{}\nheaders: {{x-key: '${{TOKEN}}'}}\n---", api.address);
    let open = |list: Option<&str>, agent: &str, ceiling: &str| {
        let project = Project::new(&[
            ("tools/api.md", &tool),
            ("agents/clerk/agent.md", &format!("---\ntools: api\n{agent}\n---\nWork.")),
            ("policy.yaml", ceiling),
        ]);
        let mut options = options();
        options.variables.insert("BAILIWICK_ALLOW_ENV".into(), list.unwrap_or_default().into());
        options.variables.retain(|_, value| !value.is_empty());
        let tools = Tools::open(&Surroundings::new(project.root()), Holder::Agent("clerk".into()), options);
        (tools.unwrap(), project)
    };
    let refusal = |capsule: &Capsule| {
        let before = api.requests().len();
        let error = capsule.call("api", &json!({})).err();
        assert_eq!(api.requests()[before..].concat().contains("t0p/s3cret"), error.is_none());
        error.map(|error| error.to_string()).unwrap_or_default()
    };
    let (granted, unlisted, withheld) =
        ("policy: {env: {allow: TOK*}}", "BAILIWICK_ALLOW_ENV", "keeps the host's");
    for (list, agent, ceiling, reason) in [
        (Some("TOKEN"), "", "{}", ""),
        (Some("TOKEN"), "", "env: {allow: TOKEN}", ""),
        (None, granted, "{}", ""),
        (None, "", "{}", unlisted),
        (None, "secrets: TOKEN", "{}", unlisted),
        (None, "", "env: {allow: TOKEN}", unlisted),
        (Some("OTHER"), granted, "{}", unlisted),
        (Some("TOKEN"), "", "env: {allow: CI}", withheld),
        (None, granted, "env: {allow: CI}", withheld),
    ] {
        let said = refusal(open(list, agent, ceiling).0.capsule());
        assert!(
            said.contains(reason) && said.is_empty() == reason.is_empty(),
            "{list:?} {agent} {ceiling}: {said}"
        );
    }
    let (tools, _project) = open(Some("TOKEN"), "", "{}");
    assert!(refusal(&narrowed(tools.capsule(), json!({ "env": { "allow": [] } }))).contains(withheld));
}
