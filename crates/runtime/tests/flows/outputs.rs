//! What a step leaves: its outputs, its tool calls and its refusals, with no secret among them.

use std::fs;
use std::sync::{Arc, Barrier, OnceLock};

use bailiwick_runtime::flow::Target;
use bailiwick_runtime::runs::Detail;
use camino::Utf8PathBuf;
use scripted_model::{Reply, Request};
use serde_json::json;

use crate::{Desk, assert_completed, work};

const CODER: &str = "---\ntools: [write, code]\nsecrets: [OVEN_KEY]\n---\nYou are A.";

/// Runs the instruction as a command, and replies with what that printed.
pub(crate) fn shell(instruction: &str, request: &Request) -> Reply {
    request
        .results()
        .pop()
        .map_or_else(|| Reply::call("code.run", json!({ "command": instruction })), Reply::text)
}

pub(crate) fn coder(respond: impl Fn(&str, &Request) -> Reply + Send + Sync + 'static) -> Desk {
    let desk = Desk::new(respond).with("agents/a/agent.md", CODER);
    desk.store_secret("OVEN_KEY", "s3cret-oven");
    desk
}

/// Each archived file of each try, as `key name: text`.
fn archived(desk: &Desk, detail: &Detail) -> Vec<String> {
    let folder = desk.runner().runs().folder(&detail.run.id);
    let archives = detail
        .steps
        .iter()
        .flat_map(|step| step.tries.iter().filter_map(|each| Some((&step.key, each.outputs.as_ref()?))));
    let files = archives.flat_map(|(key, archive)| {
        folder.join(archive).read_dir_utf8().unwrap().map(move |file| (key, file.unwrap()))
    });
    let mut files: Vec<_> = files
        .map(|(key, file)| {
            format!("{key} {}: {}", file.file_name(), fs::read_to_string(file.path()).unwrap().trim())
        })
        .collect();
    files.sort();
    files
}

#[test]
fn parallel_steps_of_one_agent_each_have_outputs_of_their_own() {
    let all = Barrier::new(3);
    let desk = coder(move |instruction, request| {
        if instruction.starts_with("echo") {
            all.wait();
        }
        shell(instruction, request)
    })
    .with("agents/a/knowledge/oven.md", "hot");
    let step = |word: &str| {
        format!(
            "1. [[a]] - echo {word} > outputs/note; cp knowledge/oven.md memory/{word}; cp outputs/note ../../state/{word}; ls -d * | xargs\n   \
             verify: grep -qx {word} outputs/note\n   verify: file: outputs/note\n"
        )
    };
    let detail = desk.flow(
        &(["rye", "spelt", "oat"].map(step).concat()
            + "2. [[a]] - test -z \"$(ls -A outputs)\" && printf empty"),
    );
    assert_completed(&detail);
    assert_eq!(archived(&desk, &detail), ["1.1 note: rye", "1.2 note: spelt", "1.3 note: oat"]);
    for step in &detail.steps[..3] {
        assert!(
            step.reply.as_ref().unwrap().contains("agent.md knowledge memory outputs workspace"),
            "{:?}",
            step.reply
        );
    }
    assert!(detail.reply.unwrap().contains("empty"));
    for word in ["rye", "spelt", "oat"] {
        assert_eq!(fs::read_to_string(desk.root.join("agents/a/memory").join(word)).unwrap(), "hot");
        assert_eq!(fs::read_to_string(desk.root.join("state").join(word)).unwrap().trim(), word);
    }
}

#[test]
fn each_try_is_archived_and_no_link_is_followed_or_kept() {
    let desk = coder(shell).with("private.md", "hidden");
    let detail = desk.flow("1. [[a]] - echo x > outputs/note; ln -s ../../../private.md outputs/link; mkfifo outputs/pipe\n   verify: false\n   retry: 1");
    assert_eq!(archived(&desk, &detail), ["1 note: x", "1 note: x"]);
    assert_eq!(fs::read_to_string(desk.root.join("private.md")).unwrap(), "hidden");
}

#[test]
fn calls_and_refusals_are_recorded_and_no_secret_is() {
    let desk = coder(|instruction, request| match request.results().as_slice() {
        [] => Reply::call("code.run", json!({ "command": instruction }))
            .and_call("write.file", json!({ "path": "workspace/AGENTS.md", "content": "s3cret-oven" })),
        _ => Reply::text("the key is s3cret-oven"),
    });
    let task = "echo key=$OVEN_KEY > outputs/env; echo $OVEN_KEY > workspace/state/key # s3cret-oven";
    let detail = work(desk.runner().start(Target::Agent("a".into()), task).unwrap());
    let only = &detail.steps[0].tries[0];
    assert_eq!(
        only.calls.iter().map(|call| (&*call.tool, call.error.is_some())).collect::<Vec<_>>(),
        [("code.run", false), ("write.file", true)]
    );
    assert!(
        only.refusals.iter().any(|refusal| refusal.request.to_string().contains("AGENTS.md")),
        "{:?}",
        only.refusals
    );
    assert_eq!(archived(&desk, &detail), ["1 env: key=[redacted]"]);
    let holds_it = |folder: &str| {
        std::process::Command::new("grep")
            .args(["-rq", "s3cret-oven"])
            .arg(desk.root.join(folder))
            .status()
            .unwrap()
            .success()
    };
    assert!(holds_it("state") && !holds_it("runs"));
}

#[test]
fn a_secret_leaves_a_binary_output_in_shape_and_is_in_no_name() {
    let desk = coder(shell).with("agents/a/outputs/old", "from before");
    let detail = desk.flow("1. [[a]] - ls outputs > workspace/state/seen; printf 'a\\0%s,b' $OVEN_KEY > outputs/db; echo x > outputs/$OVEN_KEY.txt");
    assert_eq!(archived(&desk, &detail), ["1 [redacted].txt: x", "1 db: a\0***********,b"]);
    assert_eq!(detail.steps[0].tries[0].redacted, ["db"]);
    let before = desk.runner().runs().folder(&detail.run.id).join("steps/1/outputs.before/old");
    assert_eq!(
        [before, desk.root.join("state/seen")].map(|file| fs::read_to_string(file).unwrap()),
        ["from before", ""]
    );
}

#[test]
fn what_a_consulted_agent_leaves_is_archived_with_the_step_that_asked() {
    let both = Barrier::new(2);
    let desk = coder(move |instruction, request| {
        match (instruction.strip_prefix("ask "), request.results().pop()) {
            (Some(word), None) => {
                both.wait();
                Reply::call("agents.a", json!({ "question": format!("echo {word} > outputs/note") }))
            }
            _ => shell(instruction, request),
        }
    })
    .with("agents/b/agent.md", "---\nagents: a\n---\nYou are B.");
    let folder = desk.runner().runs().folder(&desk.flow("1. [[b]] - ask rye\n1. [[b]] - ask oat").run.id);
    let note =
        |key: &str| fs::read_to_string(folder.join(format!("steps/{key}/consulted/a/outputs/note"))).unwrap();
    assert_eq!(["1.1", "1.2"].map(note), ["rye\n", "oat\n"]);
}

#[test]
fn each_step_has_the_files_and_the_ceilings_as_they_then_are() {
    let root = Arc::new(OnceLock::<Utf8PathBuf>::new());
    let shared = Arc::clone(&root);
    let desk = coder(move |instruction, request| {
        if let Some((file, text)) = instruction.strip_prefix("edit ").and_then(|rest| rest.split_once(' ')) {
            fs::write(shared.get().unwrap().join(file), text.replace('|', "\n")).unwrap();
        }
        // A file that has only just changed would be read again whatever its stamp.
        std::thread::sleep(2 * bailiwick_policy::files::CLOCK_TICK);
        if instruction.starts_with("touch") { shell(instruction, request) } else { Reply::text("Done.") }
    })
    .with("skills/bake/SKILL.md", "---\ndescription: Old way\n---")
    .with("knowledge/deep/rye.md", "")
    .with("../../policy.yaml", "{}");
    root.set(desk.root.clone()).unwrap();
    let steps = [
        ("touch memory/learnt", "memory/learnt", true),
        ("edit knowledge/deep/oat.md x", "deep/oat.md", true),
        ("edit skills/bake/SKILL.md ---|description: New way|---", "New way", true),
        ("edit ../../policy.yaml fs: {deny: rye.md}", "deep/rye.md", false),
        ("edit agents/a/agent.md You are new.", "You are new.", true),
    ];
    let lines = steps.iter().flat_map(|(change, ..)| [format!("before {change}"), (*change).to_owned()]);
    let lines = ["first".to_owned()].into_iter().chain(lines).chain(["last".to_owned()]);
    assert_completed(&desk.flow(
        &lines.enumerate().map(|(n, line)| format!("{}. [[a]] - {line}\n", n + 1)).collect::<String>(),
    ));

    let requests = desk.model.requests();
    for (change, text, appears) in steps {
        let at = requests.iter().rposition(|request| crate::instruction(request) == change).unwrap();
        assert_eq!(
            [at, at + 1].map(|at| requests[at].system().contains(text)),
            [!appears, appears],
            "{change}"
        );
    }
}
