use bailiwick_manifest::{EnvPart, Identity, MAX_FILE_SIZE, Manifest, read_policy};
use bailiwick_policy::Grant;
use serde_json::json;

use crate::{FULL_MANIFEST, bind, codes, manifest};

#[test]
fn scalars_stay_as_typed_where_text_is_wanted() {
    for typed in
        ["1.10", "007", "no", "True", "0x1F", "+5", "1e3", ".inf", "123456789012345678901234567890", "12"]
    {
        let spec = format!(
            "inputs: {{ v: {{ type: string, default: {typed} }} }}\nenv:\n- name: V\n  value: {typed}"
        );
        let spec = bind(&[&spec], json!({})).unwrap();
        assert_eq!(spec.env[0].value.value, [EnvPart::Text(typed.into())]);
        assert_eq!(spec.inputs["v"], typed);
    }
}

#[test]
fn merges_apply_and_own_keys_win() {
    let text = "proc: &base { allow: [a], deny: [b] }\ntools:\n  allow: [c]\n  <<: [*base, { deny: [d], escalate: [e] }]\n";
    let tools = read_policy("p", text).into_result().unwrap().tools.unwrap();
    assert_eq!(tools.allow, Some(["c"].into_iter().collect()));
    assert_eq!((tools.deny.0, tools.escalate.0), (vec!["b".to_owned()], vec!["e".to_owned()]));
}

#[test]
fn a_repeated_key_is_an_error_at_the_second() {
    let report = read_policy("p", "fs:\n  deny: [a]\n  deny: [b]\n");
    assert_eq!((codes(&report), report.diagnostics[0].line), (vec!["duplicate-key"], 3));
    assert_eq!(codes(&read_policy("p", "proc: {}\nprocs: {}\n")), ["duplicate-key"]);
}

#[test]
fn unquoted_rules_that_yaml_would_misread_are_refused() {
    for text in
        ["fs:\n  deny:\n    - !.env.example\n", "proc:\n  deny:\n    - !git push\n", "fs:\n  deny: [*.pem]\n"]
    {
        let fault = &read_policy("p", text).into_result().unwrap_err().0[0];
        assert!(fault.fix.contains("quotes") && fault.line > 1, "{fault}");
    }
}

#[test]
fn an_empty_grant_grants_nothing() {
    let policy = read_policy("p", "proc:\n  allow:\n").into_result().unwrap();
    assert_eq!(policy.proc.unwrap().allow, Some(Grant::Only(Default::default())));
    assert_eq!(read_policy("p", "# nothing yet\n").into_result().unwrap(), Default::default());
}

#[test]
fn json_is_read_as_editors_save_it() {
    let text = "\u{feff}{\r\n\t\"$schema\": \"x\",\r\n\t\"fs\": {\"read\":[\".\\/src\"]}\r\n}";
    assert_eq!(
        read_policy("p", text).into_result().unwrap().fs.unwrap().read,
        Some(["./src"].into_iter().collect())
    );
}

#[test]
fn json_may_escape_a_character_as_two_halves() {
    let text = r#"{"fs": {"read": ["\"a\ud83d\ude00\u00e9\u00e9\uD83D\uDE00", "\\\\ud83d"]}}"#;
    let read = read_policy("p", text).into_result().unwrap().fs.unwrap().read;
    assert_eq!(read, Some(["\"a😀éé😀", "\\\\ud83d"].into_iter().collect()));
    let misspelt = r#"{"$schema": "\ud83d\ude00", "fz": {}}"#;
    assert_eq!(read_policy("p", misspelt).diagnostics[0].column, misspelt.find("fz").unwrap() + 1);
    assert_eq!(codes(&read_policy("p", r#"{"$schema": "\ud83d"}"#)), ["syntax"]);
}

#[test]
fn limits_refuse_what_would_exhaust_memory_or_time() {
    let aliases = format!(
        "a: &a \"{}\"\nb: &b [{}]\nc: [{}]\n",
        "x".repeat(5000),
        "*a,".repeat(300),
        "*b,".repeat(300)
    );
    let cases = [
        (aliases, "too-large"),
        ("#".repeat(MAX_FILE_SIZE + 1), "too-large"),
        ("[".repeat(70) + &"]".repeat(70), "too-deep"),
        ("[".repeat(1 << 20), "too-deep"),
        ("[']',".repeat(1 << 19), "too-deep"),
        ("a: &a [*a]".to_owned(), "too-deep"),
    ];
    for (text, code) in cases {
        assert_eq!(codes(&read_policy("p", &text)), [code]);
    }
}

#[test]
fn positions_count_characters_whatever_the_line_ends() {
    let clean = manifest("agent: { role: éé, slug: a, stag: b }");
    for text in [clean.clone(), format!("\u{feff}{}", clean.replace('\n', "\r\n"))] {
        let fault = &Manifest::read("m", &text).diagnostics[0];
        assert_eq!((fault.line, fault.column), (5, 31));
    }
}

#[test]
fn identity_agrees_with_the_parser_however_it_is_written() {
    let blocks = [
        "metadata:\n  slug: job\n  version: 1.2.0\n",
        "metadata: # who\n    version: \"1.2.0\" # new\n\n    slug: 'job'\n",
        "metadata: { title: \"a, slug: other\", slug: \"job\", version: 1.2.0 }\n",
        "metadata:\n  title: The team's [own\n  slug: job\n  version: 1.2.0\n",
        "metadata: { version: 1.2.0, slug: job }\n",
        "metadata: { display: { slug: other }, slug: job, version: 1.2.0 }\n",
        "metadata:\n  display:\n    slug: other\n  slug: job\n  version: 1.2.0\n",
        "metadata:\n  description: \"one\n  slug: other\n  two\"\n  slug: job\n  version: 1.2.0\n",
        "metadata:\n  <<: { slug: job }\n  version:\n    1.2.0\n",
        "spec:\n  agent:\n    slug: other\nmetadata:\n  slug: job\n  version: 1.2.0",
    ];
    for block in blocks {
        let text = format!("apiVersion: bailiwick/v1\nkind: WorkspaceManifest\n{block}");
        for text in [text.replace('\n', "\r\n"), text] {
            let metadata = Manifest::read("m", &text).into_result().unwrap().metadata().clone();
            assert_eq!(
                Identity::of(&text),
                Identity { slug: Some(metadata.slug), version: Some(metadata.version) },
                "{block}"
            );
        }
    }
}

#[test]
fn a_broken_manifest_still_says_what_it_was_meant_to_be() {
    let broken = FULL_MANIFEST.replace("kind: WorkspaceManifest", "kind: [WorkspaceManifest");
    assert_eq!(Identity::of(&broken), Identity::of(FULL_MANIFEST));
}

#[test]
fn a_colour_code_is_reported_where_it_stands() {
    let fault = &read_policy("p", "fs:\n  read: \u{1b}[32mdocs\n").diagnostics[0];
    assert_eq!((fault.code, fault.line, fault.column), ("syntax", 2, 9));
    assert!(fault.fix.contains("colour"), "{fault:?}");
}
