//! When a host variable stands in for a tool's secret, and which secrets a program gets.

use bailiwick_host::secrets::Owner;
use bailiwick_host::tools::{Capsule, Holder, Tools};
use bailiwick_host::workspace::{Surroundings, Workspace};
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
        ("policy: {env: {allow: TOK*}}", "BAILIWICK_ALLOW_ENV", "keeps the secret");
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

#[test]
fn a_narrowings_env_list_takes_stored_secrets_from_every_program() {
    let api = mirror();
    let length = "```sh\necho ${#OWN} ${#OF_TOOL}\n```";
    let project = Project::new(&[
        ("agents/clerk/agent.md", "---\ntools: [env, plain, keyed, api]\nsecrets: OWN\n---\nWork."),
        ("tools/env.ts", "export const has = (): boolean => 'OWN' in process.env"),
        ("tools/plain.md", &format!("---\ntype: script\n---\n{length}")),
        ("tools/keyed.md", &format!("---\ntype: script\nsecrets: OF_TOOL\n---\n{length}")),
        ("tools/api.md", &format!("---\nbase: http://{}\nheaders: {{x-key: '${{OWN}}'}}\n---", api.address)),
    ]);
    let (home, mut options) = (Project::new(&[]), options());
    options.variables.insert("BAILIWICK_KEY_FILE".into(), home.path("key").into());
    let surroundings = Surroundings::new(project.root());
    let store =
        Workspace::open(&surroundings).unwrap().secret_store(Owner::Workspace, &options.variables).unwrap();
    ["OWN", "OF_TOOL"].into_iter().for_each(|name| assert!(!store.set(name, "s3cret").unwrap()));
    let tools = Tools::open(&surroundings, Holder::Agent("clerk".into()), options).unwrap();

    let (all, refused) = (json!([true, "6 0", "6 6"]), "refused");
    for (rules, expected) in [
        (json!({ "fs": { "write": false } }), all.clone()),
        (json!({ "env": { "allow": ["O*"] } }), all),
        (json!({ "env": { "allow": ["OF_TOOL"] } }), json!([false, "0 0", "0 6"])),
        (json!({ "env": { "allow": [] } }), json!([false, "0 0", refused])),
    ] {
        let capsule = narrowed(tools.capsule(), rules.clone());
        let call = |name| match capsule.call(name, &json!({})) {
            Err(error) if error.to_string().contains("keeps the secret `OF_TOOL` out") => refused.into(),
            other => other.unwrap(),
        };
        assert_eq!(json!(["env.has", "plain", "keyed"].map(call)), expected, "{rules}");
        assert!(call("api").to_string().contains("x-key: [redacted]"), "the host's own request keeps it");
    }
}
