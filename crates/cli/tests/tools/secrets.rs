//! `bailiwick secret`, and what reads the secrets.

use std::os::unix::fs::PermissionsExt;

use crate::place::Place;

/// Prints the secret backwards, which no redactor knows.
const REVERSE: &str = "---\ntype: script\nsecrets: [TOKEN]\n---\n```sh\necho \"$TOKEN\" | rev\n```";
const SHOW: &str = "bailiwick exec --agent clerk -- printenv TOKEN";
const KEY: &str = "../home/.local/share/bailiwick/keys/secrets.key";

/// `project` is an account, with the workspace `desk`.
fn account() -> Place {
    Place::new()
        .with("AGENTS.md", "An account.")
        .with("workspaces/desk/AGENTS.md", "A desk.")
        .with("workspaces/desk/tools/reverse.md", REVERSE)
        .with(
            "workspaces/desk/agents/clerk/agent.md",
            "---\ntools: [code, reverse]\nsecrets: [TOKEN]\n---\nWork.",
        )
}

fn at_desk(script: &str) -> String {
    format!("cd workspaces/desk; {script}")
}

#[test]
fn a_name_is_the_workspaces_else_the_accounts_else_an_allowed_variable() {
    let place = account();
    let sh = |script: &str| place.sh(&at_desk(script));
    let show = || sh(&format!("BAILIWICK_ALLOW_ENV=TOKEN TOKEN=from-host {SHOW}")).ok();
    sh(SHOW).ends(1, "the secret `TOKEN` is not set");
    assert_eq!(show(), "from-host\n");
    sh(&format!("TOKEN=x {SHOW}")).ends(1, "naming it in BAILIWICK_ALLOW_ENV");
    assert_eq!(sh(&format!("BAILIWICK_ALLOW_ENV='A, TO*' TOKEN=x {SHOW}")).ok(), "x\n");
    sh(&format!("BAILIWICK_ALLOW_ENV=TOKENS TOKEN=x {SHOW}")).ends(1, "naming it in BAILIWICK_ALLOW_ENV");

    sh("echo from-account | bailiwick secret set --account TOKEN").ends(0, "made the key");
    assert_eq!(show(), "from-account\n");
    sh("echo from-desk | bailiwick secret set TOKEN").ok();
    assert_eq!(show(), "from-desk\n");
    assert_eq!(sh("bailiwick call --agent clerk reverse").ok(), "\"ksed-morf\"\n");
    assert_eq!(sh("bailiwick secret list").ok(), "TOKEN  workspace\nTOKEN  account (shadowed)\n");

    sh("bailiwick secret remove TOKEN").ok();
    assert_eq!(show(), "from-account\n");
    sh("bailiwick secret remove TOKEN").ends(1, "add --account");
}

#[test]
fn a_value_comes_back_as_it_went_in_and_is_on_no_disk() {
    let place = account();
    for (given, stored) in [(r"\357\273\277plain\r\n", "plain"), (r" two\nlines é \n\n", " two\nlines é \n")]
    {
        let script = format!("printf '{given}' | bailiwick secret set TOKEN >/dev/null; {SHOW}");
        assert_eq!(place.sh(&at_desk(&script)).ok(), format!("{stored}\n"));
    }
    place.sh("grep -r 'lines é' . ../home ../tmp").ends(1, "");
    for file in ["workspaces/desk/secrets.json", KEY] {
        assert_eq!(place.path(file).metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file}");
    }
}

#[test]
fn bad_input_is_refused_without_being_shown() {
    let place = Place::new();
    for (script, status, reason) in [
        ("bailiwick secret set TOKEN hunter2", 2, "history"),
        ("bailiwick secret set TOKEN=hunter2", 2, "history"),
        ("bailiwick secret set 'hunter2 !'", 2, "letters, digits"),
        ("echo | bailiwick secret set TOKEN", 1, "empty"),
        ("yes hunter2 | bailiwick secret set TOKEN", 1, "64 KiB"),
        (r"printf 'hunter2\377' | bailiwick secret set TOKEN", 1, "UTF-8"),
        (r"printf 'hunter2\0' | bailiwick secret set TOKEN", 1, "NUL"),
        ("echo hunter2 | bailiwick secret set --account TOKEN", 1, "in no account"),
        ("echo hunter2 | BAILIWICK_KEY_FILE=$PWD/key bailiwick secret set TOKEN", 1, "outside"),
        (r#"echo '{"version": "hunter2"}' > secrets.json; bailiwick secret list"#, 1, "was not written by"),
        (r#"echo '{"version": 2}' > secrets.json; echo hunter2 | bailiwick secret set A"#, 1, "format 2"),
    ] {
        let run = place.sh(script).ends(status, reason);
        assert!(!run.stderr.contains("hunter2") && run.stdout.is_empty(), "{run:?}");
    }
}

#[test]
fn a_value_that_cannot_be_decrypted_is_an_error_and_nothing_stands_in() {
    let place = account();
    let sh = |script: &str| place.sh(&at_desk(script));
    sh("echo first | bailiwick secret set TOKEN; echo second | bailiwick secret set OTHER").ok();
    let elsewhere = "export TOKEN=from-host BAILIWICK_ALLOW_ENV=TOKEN BAILIWICK_KEY_FILE=$HOME/other.key";
    sh(&format!("{elsewhere}; {SHOW}")).ends(125, "cannot read the key");
    sh(&format!("{elsewhere}; openssl rand -base64 32 > ~/other.key; {SHOW}"))
        .ends(125, "cannot be decrypted");
    sh(&format!("{elsewhere}; bailiwick tools")).ends(0, "cannot be kept out of output");
    sh(&format!("{elsewhere}; bailiwick run clerk work")).ends(1, "cannot be kept out of output");
    sh(&format!("{elsewhere}; echo third | bailiwick secret set THIRD")).ends(1, "cannot be decrypted");
    assert_eq!(sh(SHOW).ok(), "first\n");
    sh("echo broken > ../../secrets.json").ok();
    assert_eq!(sh(SHOW).ok(), "first\n");
    sh("bailiwick run clerk work").ends(1, "cannot be kept out of output").ends(1, "not JSON");
    sh(&format!("mv secrets.json kept; TOKEN=from-host {SHOW}")).ends(125, "not JSON");
    sh("mv kept secrets.json").ok();
    sh(&format!("sed -i 's/TOKEN/X/; s/OTHER/TOKEN/' secrets.json; {SHOW}")).ends(125, "cannot be decrypted");
}

#[test]
fn writers_at_once_lose_nothing_and_share_one_key() {
    let names: Vec<_> = (1..=12).map(|number| format!("S{number}")).collect();
    let agent = format!("---\ntools: [code]\nsecrets: [{}]\n---\nWork.", names.join(", "));
    let place = Place::new().with("agents/all/agent.md", &agent);
    let all = names.join(" ");
    place.sh(&format!("for name in {all}; do echo $name | bailiwick secret set $name & done; wait")).ok();
    assert_eq!(
        place.sh(&format!("bailiwick exec --agent all -- printenv {all}")).ok(),
        names.join("\n") + "\n"
    );
}

#[test]
fn a_grant_of_the_home_leaves_out_the_key() {
    let place = Place::new().with("../home/.local/share/note", "N");
    place.sh("echo value | bailiwick secret set TOKEN").ok();
    let key = place.path(KEY).canonicalize().unwrap();
    let tool = "import { readFileSync } from 'node:fs'; export default (path: string): string => readFileSync(path, 'utf8')";
    let place =
        place.with("tools/show.ts", tool).with("../rules.yaml", "{fs: {write: ~/**}, proc: {allow: true}}");
    for command in ["exec --policy ../rules.yaml -- cat", "call --policy ../rules.yaml show"] {
        assert!(place.sh(&format!("bailiwick {command} ~/.local/share/note")).ok().contains('N'));
        place.sh(&format!("bailiwick {command} {}", key.display())).ends(1, "");
    }
    place.sh("bailiwick exec --policy ../rules.yaml --home ~ -- true").ends(125, "home");
    for change in ["rm $0", "mv ~/.local/share/bailiwick ~/moved", "ln $0 ~/linked"] {
        let script = format!("bailiwick exec --policy ../rules.yaml -- sh -c '{change}' {}", key.display());
        place.sh(&script).ends(1, "");
    }
}

#[test]
fn a_project_gets_the_secrets_that_it_needs_and_they_are_redacted() {
    let tool = "export default (): unknown => (console.log(process.env.TOKEN), [process.env.TOKEN?.length, process.env.OTHER])";
    let place = Place::new()
        .with("axon.config.ts", "export default defineAgent({ policy: {}, env: { needs: ['TOKEN'] } })")
        .with("src/tools/peek.ts", tool)
        .with("../none.yaml", "env: {allow: []}");
    place.sh("bailiwick tools").ends(0, "warning[secret]: the secret `TOKEN` is not set");
    place.sh("echo hunter2 | bailiwick secret set TOKEN; echo other | bailiwick secret set OTHER").ok();
    let run = place.sh("bailiwick call peek");
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("[7,null]\n", "[redacted]\n"));
    assert_eq!(place.sh("bailiwick call --narrow ../none.yaml peek").ok(), "[null,null]\n");
}

#[test]
fn an_image_gets_its_credentials() {
    let manifest = "apiVersion: bailiwick/v1\nkind: WorkspaceManifest\nmetadata: {slug: job, version: 1.0.0}\n\
        spec: {agent: {slug: worker}, credentials: [{name: TOKEN, required: true}], policy: {proc: {allow: true}}}";
    let place = Place::new().with("manifests/job.yaml", manifest);
    place.sh("bailiwick apply job --into ../image; echo 'env: {allow: CI}' > ../narrow.yaml").ok();
    let show = |option: &str| {
        place.sh(&format!("TOKEN=host bailiwick exec --image ../image {option} -- printenv TOKEN"))
    };
    assert_eq!(show("").ok(), "host\n");
    show("--narrow ../narrow.yaml").ends(125, "TOKEN");
    place.sh("echo stored | bailiwick secret set TOKEN").ok();
    assert_eq!(show("").ok(), "stored\n");
}

#[test]
fn the_prompt_hides_what_is_typed_and_refuses_a_paste_of_lines() {
    let place = account();
    let mut terminal = place.on_terminal(&at_desk("bailiwick secret set TOKEN; bailiwick secret set TOKEN"));
    terminal.expect("(hidden): ");
    terminal.type_in("hunter2\n");
    assert!(!terminal.expect("(hidden): ").contains("hunter2"));
    terminal.type_in("one\ntwo\n");
    terminal.expect("pipe it in");
    assert_eq!(place.sh(&at_desk(SHOW)).ok(), "hunter2\n");
}

#[test]
fn the_committed_sample_of_format_1_opens() {
    let place = Place::new()
        .with("secrets.json", include_str!("format-1/secrets.json"))
        .with(KEY, include_str!("format-1/sample.key"))
        .with("agents/clerk/agent.md", "---\ntools: [code]\nsecrets: [SAMPLE]\n---\nWork.");
    assert_eq!(
        place.sh("bailiwick exec --agent clerk -- printenv SAMPLE").ok(),
        "a sample, not a secret: é\n"
    );
}

#[test]
fn a_preview_reads_its_sources_secrets_and_nothing_deployed_gets_a_variable_unasked() {
    let place = account().with("../live/AGENTS.md", "A server.");
    let deploy = "bailiwick deploy workspaces/desk --to ../live";
    place.sh(&format!("{deploy}; {deploy} --branch next")).ok();
    let sh = |name: &str, script: &str| {
        place.sh(&format!("cd ../live/workspaces/{name}; export TOKEN=host; {script}"))
    };
    sh("desk", SHOW).ends(1, "BAILIWICK_ALLOW_ENV");
    assert_eq!(sh("desk", &format!("BAILIWICK_ALLOW_ENV=TOKEN {SHOW}")).ok(), "host\n");
    sh("desk", "echo live | bailiwick secret set TOKEN").ok();
    place.sh(deploy).ok();
    for name in ["desk", "desk-preview-next"] {
        assert_eq!(sh(name, SHOW).ok(), "live\n");
    }
    assert_eq!(sh("desk-preview-next", "bailiwick secret list").ok(), "TOKEN  source\n");
}

/// A manifest with a credential, which it also puts in another variable.
const MANIFEST: &str =
    "apiVersion: bailiwick/v1\nkind: WorkspaceManifest\nmetadata: {slug: job, version: 1.0.0}
spec:
  agent: {slug: clerk, role: writer, stage: draft}
  credentials: [{name: TOKEN, kind: token, required: true}]
  env: [{name: URL, value: 'db:${credential.TOKEN}'}, {name: MODE, value: plain}]
  policy: {proc: {allow: true}}";

#[test]
fn a_workspaces_own_grant_of_a_variable_yields_to_the_hosts_list_and_to_a_deploy() {
    let place = Place::new()
        .with("desk/AGENTS.md", "A desk.")
        .with("desk/agents/clerk/agent.md", "---\ntools: code\npolicy: {env: {allow: '*'}}\n---\nWork.")
        .with("desk/manifests/job.yaml", MANIFEST)
        .with("axon/axon.config.ts", "export default defineAgent({ env: { passthrough: ['TOKEN'] } })")
        .with("axon/src/tools/env.ts", "export const get = (): string => process.env.TOKEN ?? ''")
        .with("plain/tools/env.ts", "export const get = (): string => process.env.TOKEN ?? ''")
        .with("plain/rules.yaml", "env: {allow: TOKEN}")
        .with("../live/AGENTS.md", "A server.");
    place.sh("bailiwick deploy desk --to ../live; bailiwick -C desk apply job --into ../../image").ok();
    let in_image =
        format!("bailiwick exec --image {} -- printenv TOKEN", place.sh("realpath ../image").ok().trim());
    let gets = |folder: &str, list: &str, line: &str| {
        let said = place.sh(&format!("cd {folder}; {list} TOKEN=of-host {line} 2>&1 || true")).ok();
        assert!(said.contains("of-host") || said.contains("BAILIWICK_ALLOW_ENV"), "{folder}: {said}");
        said.contains("of-host")
    };
    let (listed, other) = ("BAILIWICK_ALLOW_ENV=TOKEN", "BAILIWICK_ALLOW_ENV=OTHER");
    for (folder, line) in [("desk", SHOW), ("desk", &in_image), ("axon", "bailiwick call env.get")] {
        assert_eq!(["", listed, other].map(|list| gets(folder, list, line)), [true, true, false], "{line}");
    }
    assert_eq!(["", listed].map(|list| gets("../live/workspaces/desk", list, SHOW)), [false, true]);
    assert!(gets("plain", other, "bailiwick call --policy rules.yaml env.get"));
}

#[test]
fn a_narrowing_takes_a_stored_credential_from_an_image_under_every_name() {
    let place = Place::new().with("manifests/job.yaml", MANIFEST).with("none.yaml", "env: {allow: URL}");
    place.sh("echo s3cret | bailiwick secret set TOKEN; bailiwick apply job --into ../image").ok();
    let show = |more| {
        place.sh(&format!("bailiwick exec --image ../image {more} -- sh -c 'echo $TOKEN $URL $MODE'")).ok()
    };
    assert_eq!(["", "--narrow none.yaml"].map(show), ["s3cret db:s3cret plain\n", "plain\n"]);
}
