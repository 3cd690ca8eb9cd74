//! Which engine an agent gets, and where its key can go.

use bailiwick_runtime::engine::{Choice, Engine, HttpEngine, Provider};
use bailiwick_runtime::workspace::{Error, Options};
use bailiwick_runtime::{Cancel, Task, Thread, Threads};
use scripted_model::{Reply, Server};
use serde_json::json;

use crate::fixture::{Folder, KEY, assert_has, options, results};

fn desk(url: &str, token: &str, frontmatter: &str) -> Folder {
    let defaults = format!(
        "---\nprovider:\n  base_url: {url}\n  token: ${{{token}}}\n  models: {{ default: own }}\n---\n"
    );
    Folder::new(&[
        ("AGENTS.md", &defaults),
        ("agents/clerk/agent.md", &format!("---\n{frontmatter}\n---\nWork.")),
    ])
}

/// A host that takes its choice of engine from its variables.
fn host(variables: &[(&str, &str)]) -> Options {
    let variable =
        |wanted: &str| variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.to_string());
    Options { engine: Choice::from_variables(variable).unwrap(), ..options(variables) }
}

#[test]
fn with_no_engine_or_no_model_the_message_says_what_to_set() {
    let desk = Folder::new(&[("agents/clerk/agent.md", "Work.")]);
    let message = desk.open("clerk", &host(&[])).unwrap_err().to_string();
    ["BAILIWICK_BASE_URL", "BAILIWICK_MODEL", "`provider:` in AGENTS.md"]
        .iter()
        .for_each(|part| assert_has(&message, part));

    let server = Server::scripted([]);
    let clerk = desk.open("clerk", &host(&[("BAILIWICK_BASE_URL", &server.url())])).unwrap();
    assert_has(clerk.run(&mut Thread::in_memory(), Task::new("Hi")).unwrap_err(), "set BAILIWICK_MODEL");
    assert_has(
        desk.open("clerk", &host(&[("BAILIWICK_BASE_URL", "localhost:11434")])).unwrap_err(),
        "must be like",
    );
}

#[test]
fn a_file_sends_a_host_variable_only_if_the_host_allows_its_name() {
    let server = Server::new(|_| Reply::text("Hi."));
    let allowed = host(&[("MY_KEY", KEY), ("BAILIWICK_ALLOW_ENV", "MY_KEY")]);
    desk(&server.url(), "MY_KEY", "")
        .open("clerk", &allowed)
        .unwrap()
        .run(&mut Thread::in_memory(), Task::new("Hi"))
        .unwrap();
    assert_eq!(server.requests()[0].headers["authorization"], format!("Bearer {KEY}"));

    for name in ["MY_KEY", "OPENROUTER_API_KEY"] {
        assert_has(
            desk(&server.url(), name, "").open("clerk", &host(&[(name, KEY)])).unwrap_err(),
            "BAILIWICK_ALLOW_ENV",
        );
    }
    let everything = host(&[("BAILIWICK_API_KEY", KEY), ("BAILIWICK_ALLOW_ENV", "*")]);
    desk(&server.url(), "BAILIWICK_API_KEY", "").open("clerk", &everything).unwrap_err();

    // Opening sends nothing. A service's usual key needs no leave to go to that service.
    let usual = host(&[("OPENROUTER_API_KEY", KEY)]);
    desk("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "").open("clerk", &usual).unwrap();
    desk("https://openrouter.ai@other.test/v1", "OPENROUTER_API_KEY", "").open("clerk", &usual).unwrap_err();
}

#[test]
fn the_hosts_provider_replaces_the_files_whole() {
    let (files, hosts) = (Server::new(|_| Reply::text("Files")), Server::new(|_| Reply::text("Host")));
    let (desk, url) = (desk(&files.url(), "MY_KEY", "model: fast"), hosts.url());
    let ask = |variables: &[(&str, &str)]| {
        let variables = [
            variables,
            &[
                ("MY_KEY", "sk-of-the-files"),
                ("BAILIWICK_ALLOW_ENV", "MY_KEY"),
                ("BAILIWICK_MODEL", "chosen"),
            ],
        ]
        .concat();
        desk.open("clerk", &host(&variables))
            .unwrap()
            .run(&mut Thread::in_memory(), Task::new("Hi"))
            .unwrap()
            .text
    };
    assert_eq!(
        (ask(&[("BAILIWICK_BASE_URL", &url)]), ask(&[("BAILIWICK_API_KEY", KEY)])),
        ("Host".into(), "Files".into())
    );
    let (to_host, to_files) = (hosts.requests().remove(0), files.requests().remove(0));
    assert_eq!((to_host.model().as_str(), to_host.headers.get("authorization")), ("chosen", None));
    assert_eq!(
        (to_files.model().as_str(), to_files.headers["authorization"].as_str()),
        ("chosen", "Bearer sk-of-the-files")
    );
}

#[test]
fn a_header_is_a_secret_only_if_it_is_a_credential() {
    let provider = Provider::at("http://models.test").header("X-Title", "The Corner Bakery");
    let engine = HttpEngine::new(provider.header("Authorization", format!("Bearer {KEY}"))).unwrap();
    assert_eq!(engine.redact(format!("The Corner Bakery: {KEY}")), "The Corner Bakery: [redacted]");
}

#[test]
fn the_key_reaches_no_program_and_no_thread() {
    let server = Server::scripted([
        Reply::call("code.run", json!({ "command": "env | rev; cat workspace/state/.env" })),
        Reply::text("Done."),
    ]);
    let options = host(&[
        ("MY_KEY", KEY),
        ("ORDINARY", "passes"),
        ("ITS_KEY", "sk-of-a-colleague"),
        ("BAILIWICK_ALLOW_ENV", "*"),
    ]);
    let curious = desk(&server.url(), "MY_KEY", "tools: code\npolicy: { env: { allow: '*' } }");
    curious.write("agents/other/agent.md", "---\nprovider: { format: openai, token: '${ITS_KEY}' }\n---\n");
    curious.write("state/.env", format!("MY_KEY={KEY}"));
    let (clerk, threads) =
        (curious.open("clerk", &options).unwrap(), Threads::new(curious.root().join("runs")));
    let outcome = clerk
        .run(&mut threads.open("t", &Cancel::new()).unwrap(), Task::new(format!("Is it {KEY}?")))
        .unwrap();

    let told = &results(&outcome)[0];
    assert!(
        told.contains("sessap=YRANIDRO") && !told.contains("YEK_") && told.ends_with("MY_KEY=[redacted]"),
        "{told}"
    );
    let seen = [
        std::fs::read_to_string(threads.file("t")).unwrap(),
        server.requests()[1].raw.clone(),
        format!("{clerk:?}{options:?}"),
    ];
    assert!(seen.iter().all(|text| !text.contains(KEY)));
    let greedy = desk(&server.url(), "MY_KEY", "tools: code\nsecrets: MY_KEY");
    assert!(matches!(greedy.open("clerk", &options), Err(Error::KeyAsSecret(_))));
}
