use bailiwick_manifest::{
    Agent, Budget, Code, Defaults, Ending, Event, Flow, Level, Skill, Tool, Transport, Window,
};
use serde_json::json;

use crate::codes;

fn front(keys: &str) -> String {
    format!("---\n{keys}\n---\n\nBody.\n")
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = "---\ndescription: Café: résumés\ntools: [read]\n---\n\nÉcris.\n\nBien.\n";
    let read = |text: &str| json!(Agent::read("a", text).into_result().unwrap());
    assert_eq!(
        (&read(clean)["description"], &read(clean)["prompt"]),
        (&json!("Café: résumés"), &json!("Écris.\n\nBien."))
    );
    let variants = [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.trim_end().into(),
        clean.replace("---", "--- "),
        format!("\n{clean}"),
    ];
    for text in variants {
        assert_eq!(read(&text), read(clean), "{text:?}");
    }
    assert_eq!(read("Only prose.\n\n---\n\nMore.")["prompt"], "Only prose.\n\n---\n\nMore.");
    assert_eq!(read("---\n---")["prompt"], "");
}

#[test]
fn a_typo_never_widens() {
    for key in [
        "polcy",
        "Policy",
        "policies",
        "budgte",
        "netwrok",
        "tool",
        "disallowed-tools",
        "disalowedTools",
        "permission_mode",
        "limit",
        "Hooks",
        "guardrails:\n  network",
        "governence:\n  limits",
    ] {
        assert_eq!(codes(&Agent::read("a", &front(&format!("{key}: x")))), ["misspelt-restriction"], "{key}");
    }
    assert_eq!(codes(&Defaults::read("a", &front("policy: {}"))), ["misspelt-restriction"]);
    for broken in [
        "---\nnetwork: none\n\nProse.",
        "----\nnetwork: none\n---",
        &front("tools: [read"),
        &front("network: nnoe"),
        &front("permissionMode: pln"),
    ] {
        assert!(Agent::read("a", broken).value.is_none(), "{broken}");
    }
}

#[test]
fn a_word_that_is_only_near_a_restriction_is_a_warning() {
    for keys in ["books: x", "approved: x", "guardrails: { tone: kind }", "metadata: { tools: x }"] {
        assert_eq!(codes(&Agent::read("a", &front(keys))), ["unknown-key"], "{keys}");
    }
}

#[test]
fn another_unknown_key_is_kept_with_a_warning() {
    let report = Agent::read("a", &front("goals: [a]\nhooks: x"));
    assert_eq!(codes(&report), ["unknown-key", "unenforced"]);
    let frontmatter = report.value.unwrap().frontmatter;
    assert_eq!(
        (&frontmatter.settings[0].value, frontmatter.unenforced[0].as_str()),
        (&json!(["a"]), "hooks")
    );
}

#[test]
fn grouped_keys_count_as_top_level() {
    let agent = Agent::read("a", &front("guardrail:\n  network: none")).into_result().unwrap();
    assert_eq!(agent.network.unwrap().level, Level::None);
    assert_eq!(codes(&Agent::read("a", &front("budget: 1\ngovernance:\n  budget: 9"))), ["duplicate-key"]);
}

#[test]
fn a_name_list_has_many_forms() {
    let both = json!([{ "name": "a", "ask": false }, { "name": "bash", "ask": true }]);
    for form in [
        "[a, bash: ask]",
        "'a, bash: ask'",
        "\n  - [[a]]\n  - bash: ask",
        "{ a: allow, bash: ask, web: deny }",
        "['[[a]]', 'bash: ask']",
    ] {
        assert_eq!(
            json!(Agent::read("a", &front(&format!("tools: {form}"))).into_result().unwrap().tools),
            both,
            "{form}"
        );
    }
    let skills = |keys| Agent::read("a", &front(keys)).into_result().unwrap().skills.map(|names| names.len());
    assert_eq!([skills("model: fast"), skills("skills:"), skills("skills: [[x]]")], [None, Some(0), Some(1)]);
}

#[test]
fn budgets_and_time_zones() {
    let defaults = |keys: &str| Defaults::read("a", &front(keys)).value;
    let capped = |usd, per| Some(Budget::Capped { usd, per });
    for (text, budget) in [
        ("60", capped(60.0, Window::Month)),
        ("$0", capped(0.0, Window::Month)),
        ("0.5 / day", capped(0.5, Window::Day)),
    ] {
        assert_eq!(defaults(&format!("budget: {text}")).unwrap().budget, budget);
    }
    assert_eq!(Agent::read("a", &front("budget: 2")).value.unwrap().budget, capped(2.0, Window::Run));
    for (text, zone) in
        [("asia/kolkata", "Asia/Kolkata"), ("+05:30", "+05:30"), ("-3", "-03:00"), ("UTC+10", "+10:00")]
    {
        assert_eq!(defaults(&format!("timezone: {text}")).unwrap().timezone.unwrap(), zone);
    }
    for bad in ["budget: -1", "budget: 5/year", "budget: .nan", "budget: 1,5", "timezone: Europe/Lisboa"] {
        assert!(defaults(bad).is_none(), "{bad}");
    }
}

#[test]
fn notify_and_provider() {
    let text = front("notify: a@b.example\nprovider:\n  token: k-${KEY}\n  format: openai");
    let Defaults { notify, provider, .. } = Defaults::read("a", &text).into_result().unwrap();
    assert_eq!(notify.unwrap().events, [Event::Failed, Event::AwaitingApproval]);
    let token = provider.unwrap().token.unwrap();
    assert_eq!(token.reveal(|name| Some(format!("${{{name}2}}"))).unwrap(), "k-${KEY2}");
    assert_eq!(token.reveal(|_| None).unwrap_err().0, "KEY");
}

#[test]
fn a_skill_loads_whole_even_when_its_yaml_is_loose() {
    for description in
        ["Use when: a, b", "`code` first", "[draft]", "\"Quoted\" start", "Fixes bug #12 too", "*Bold* claim"]
    {
        let text = front(&format!(
            "name: s\ndescription: {description}\nneeds: [a[b], c]\nmetadata:\n  version: 1.10\n  note: x: y"
        ));
        let skill = Skill::read("s", &text).into_result().unwrap();
        assert_eq!(skill.description.as_deref(), Some(description));
        assert_eq!((skill.version, &skill.metadata["note"]), ("1.10.0".parse().ok(), &json!("x: y")));
    }
    let report = Skill::read("s", &front(&format!("name: Bad Name\ndescription: {}", "x".repeat(2000))));
    assert_eq!(
        (codes(&report), report.value.unwrap().description.unwrap().len()),
        (vec!["invalid-name", "too-long"], 2000)
    );
}

#[test]
fn allowed_tools_split_outside_parentheses() {
    for form in ["Bash(git add:*) Read", "Bash(git add:*), Read", "['Bash(git add:*)', Read]"] {
        let skill = Skill::read("s", &front(&format!("allowed-tools: {form}"))).value.unwrap();
        assert_eq!(skill.allowed_tools, ["Bash(git add:*)", "Read"]);
    }
}

#[test]
fn a_tools_transport_follows_from_its_keys() {
    let tool = |text: &str| Tool::read("t", text).into_result().unwrap();
    let http =
        tool(&front("base: https://u:p@api.example:8443/v1?k=${A}\nheaders: { X: '${B}' }\ntimeout: 90"));
    assert_eq!(
        (http.host(), http.secrets(), http.timeout.unwrap().as_secs()),
        (Some("api.example:8443"), vec!["B", "A"], 90)
    );
    assert_eq!(json!(http)["methods"], json!(["GET"]));
    assert!(
        matches!(tool(&front("command: srv\nargs: [--port, 80]")).transport, Transport::McpCommand { args, .. } if args == ["--port", "80"])
    );
    assert_eq!(tool(&front("url: https://${HOST}/mcp")).host(), None);
    let Transport::Script { code, interpreter, .. } =
        tool("---\ntype: script\n---\nText\n```python\nif a:\n  b\n```\n").transport
    else {
        panic!()
    };
    assert_eq!((code, interpreter.as_deref()), (Code::Inline("if a:\n  b\n".into()), Some("python3")));
    for bad in
        ["description: x", "base: api.example", "type: script", "base: https://a.example\nmethods: [GTE]"]
    {
        assert!(Tool::read("t", &front(bad)).value.is_none(), "{bad}");
    }
}

#[test]
fn a_price_and_an_outcome_are_checked() {
    let prices =
        |price: &str| Defaults::read("a", &format!("---\nprovider: {{ prices: {{ m: {price} }} }}\n---"));
    let price = prices("{ input: 3, output: 0.5 }").value.unwrap().provider.unwrap().prices["m"];
    assert_eq!((price.input.of(2_000_000), price.output.of(1_000_000)), (6.0, 0.5));
    for bad in ["{ input: -1, output: 1 }", "{ input: 1 }", "{ input: 1, output: 1, cached: 1 }", "3"] {
        assert!(prices(bad).value.is_none(), "{bad}");
    }
    let after = |on: &str| Flow::read("f", &format!("---\ntrigger: flow\nafter: a\non: {on}\n---\n1. [[b]]"));
    assert_eq!(after("[success, Failed]").value.unwrap().on, [Ending::Completed, Ending::Failed]);
    assert!(after("faild").value.is_none());
}
