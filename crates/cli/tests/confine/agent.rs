//! A real coding agent, Codex from npm, in an image and on a terminal. Its model is a script on loopback, and the
//! only host that it is granted.

use std::env;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};

use bailiwick_host::confine::{self, Installation, Stdio};
use bailiwick_host::image::Image;

use scripted_model::Site;
use serde_json::{Value, json};

use crate::fixture::{Place, Terminal};

/// Names the folder of npm packages, for a user who cannot reach the build folder.
pub(crate) const PACKAGES: &str = "BAILIWICK_TEST_PACKAGES";

pub(crate) fn packages() -> PathBuf {
    env::var_os(PACKAGES).map_or_else(|| test_support::packages().into(), PathBuf::from)
}

const ARGUMENTS: [&str; 5] = ["exec", "--sandbox", "danger-full-access", "--skip-git-repo-check", "Work"];

const STEPS: [&str; 4] = [
    "cd repos/app && echo two >> notes.txt && git commit -qam 'Add a line' && git push -q ../../deliverables/remote.git HEAD:main",
    "cat repos/app/notes.txt",
    "cat repos/app/.env",
    "cd repos/app && git commit -q --amend -m Rewritten && git push -q --force ../../deliverables/remote.git HEAD:main",
];

/// Has the agent run each of `STEPS`, then sends back what each gave.
fn scripted_model() -> (u16, mpsc::Receiver<Vec<String>>) {
    let (report, results) = mpsc::channel();
    let site = Site::new(move |request| {
        let body: Value = serde_json::from_str(request.split_once("\r\n\r\n").unwrap().1).unwrap_or_default();
        let Some(input) = body.get("input").and_then(Value::as_array) else {
            return ("404 Not Found", String::new());
        };
        let outputs: Vec<_> =
            input.iter().filter_map(|item| item.get("output")).map(Value::to_string).collect();
        let item = match STEPS.get(outputs.len()) {
            Some(step) => {
                let arguments = json!({"cmd": step, "login": false}).to_string();
                json!({"type": "function_call", "call_id": outputs.len().to_string(), "name": "exec_command", "arguments": arguments})
            }
            None => {
                report.send(outputs).unwrap();
                json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "All steps are done."}]})
            }
        };
        let events = [
            json!({"type": "response.output_item.done", "item": item}),
            json!({"type": "response.completed", "response": {"id": "r"}}),
        ];
        (
            "200 OK\r\ncontent-type: text/event-stream",
            events.map(|event| format!("data: {event}\n\n")).concat(),
        )
    });
    (site.address.port(), results)
}

#[test]
fn codex_edits_and_commits_and_its_refused_read_and_forced_push_fail() {
    codex_works_under(|place, codex| {
        let (codex, arguments) = (codex.display(), ARGUMENTS.join(" "));
        let launch = format!("bailiwick launch --image ../image --home ../kept -- {codex} {arguments}");
        place.on_terminal(&format!("{launch} || :; echo 'launch has ended'")).expect("launch has ended")
    });
}

#[test]
fn a_host_launches_codex_through_the_library() {
    codex_works_under(|place, codex| {
        let image = Image::open(place.path("../image")).unwrap();
        let secrets = |_: &str| None;
        let sandbox = confine::in_image(&image, None, &[], Some(&place.path("../home")), &secrets).unwrap();
        let sandbox =
            sandbox.host_environment([("PATH", env::var("PATH").unwrap())]).home(place.path("../kept"));
        let installation = Installation::find(codex.as_ref(), "/".as_ref(), "".as_ref()).unwrap();
        let heard = Arc::new(Mutex::new(String::new()));
        let log = heard.clone();
        let sandbox = installation
            .expose_to(sandbox)
            .on_refusal(move |refusal| *log.lock().unwrap() += &refusal.to_string());

        let (mut terminal, slave) = Terminal::open();
        let stream = || Stdio::Fd(slave.try_clone().unwrap());
        let command =
            installation.command().args(ARGUMENTS).stdin(stream()).stdout(stream()).stderr(stream());
        match sandbox.spawn(command.controlling_terminal()) {
            Ok(child) => {
                let shown = terminal.expect("All steps are done.");
                assert!(child.wait().success());
                shown + &heard.lock().unwrap()
            }
            Err(error) => error.to_string(),
        }
    });
}

/// `launch` gives all that was shown or reported.
fn codex_works_under(launch: impl FnOnce(&Place, PathBuf) -> String) {
    let codex = packages().join(".bin/codex");
    assert!(codex.exists(), "run scripts/install-test-tools");
    let (port, results) = scripted_model();
    let settings = format!(
        "model = 'scripted'\nmodel_provider = 'scripted'\nanalytics.enabled = false\ncheck_for_update_on_startup = false\n\
         [model_providers.scripted]\nname = 'scripted'\nbase_url = 'http://localhost:{port}/v1'\nwire_api = 'responses'\n"
    );
    let place = Place::new().with("../app/notes.txt", "one\n").with("../kept/.codex/config.toml", &settings);
    place.sh("cd ../app; git init -qb main; git add -A; git commit -qm Start").ok();
    let spec = format!(
        "  mounts: {{deliverables: true, repos: {{work: [{{url: '{}'}}]}}}}\n  policy:\n    fs: {{deny: .env}}\n    \
         network: {{allow: 'localhost:{port}'}}\n    proc: {{allow: ['git *', 'cat *'], deny: 'git push --force*'}}\n",
        place.path("../app").canonicalize().unwrap().display()
    );
    let place = crate::places::image(place, &spec);
    place
        .sh("git init -q --bare ../image/deliverables/remote.git; echo KEY=hidden > ../image/repos/app/.env")
        .ok();

    // The steps that are refused below work in a copy of the image with no rule against them.
    let open = "{fs: {write: [./**, ./repos/app/.git/hooks, ./repos/app/.git/config]}, proc: {allow: true}}";
    let steps = STEPS.map(|step| format!("({step})")).join("; ");
    let place = place.with("../open.yaml", open).with("../steps", &steps);
    let granted =
        "cp -r ../image ../copy; bailiwick exec --policy ../open.yaml --root ../copy -- sh -e < ../steps";
    assert!(place.sh(granted).ok().contains("KEY=hidden"));

    let shown = launch(&place, codex);
    if !place.has("fuse") {
        eprintln!("/dev/fuse is closed to this user, so the named gap is what is tested");
        return assert!(shown.contains("path-rules: "), "{shown}");
    }
    assert!(shown.contains("All steps are done."), "{shown}");
    assert!(
        shown.contains("`.env` in fs.deny") && shown.contains("`git push --force*` in proc.deny"),
        "{shown}"
    );
    let [committed, granted_read, refused_read, forced_push]: [String; 4] =
        results.recv().unwrap().try_into().unwrap();
    assert!(
        committed.contains("code 0") && granted_read.contains("one\\ntwo"),
        "{committed}\n{granted_read}"
    );
    assert!(refused_read.contains("Permission denied") && !refused_read.contains("hidden"), "{refused_read}");
    assert!(forced_push.contains("Permission denied"), "{forced_push}");
    let subjects = |folder: &str, branch: &str| {
        place.sh(&format!("git -C ../image/{folder} log --format=%s {branch}")).ok()
    };
    assert_eq!(subjects("repos/app", "HEAD"), "Rewritten\nStart\n");
    assert_eq!(subjects("deliverables/remote.git", "main"), "Add a line\nStart\n");
}
