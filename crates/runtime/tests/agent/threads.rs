//! Stored threads.

use std::process::{Command, Stdio};
use std::time::Duration;

use bailiwick_runtime::engine::ApiFormat::OpenAi;
use bailiwick_runtime::thread::{Error, Message};
use bailiwick_runtime::{Cancel, Task, Thread, Threads};
use scripted_model::{Reply, Server};
use serde_json::json;

use crate::fixture::{Folder, Till, agent, assert_has, options, provider};

const SAMPLE: &str = include_str!("samples/thread-v1.jsonl");

fn open(threads: &Threads, name: &str) -> Thread {
    threads.open(name, &Cancel::new()).unwrap()
}

fn stored(folder: &Folder, bytes: impl AsRef<[u8]>) -> Threads {
    let threads = Threads::new(folder.root());
    std::fs::write(threads.file("orders"), bytes).unwrap();
    threads
}

#[test]
fn the_sample_of_version_1_opens_and_goes_on() {
    let (folder, server) = (Folder::new(&[]), Server::scripted([Reply::text("Rye.")]));
    let threads = stored(&folder, SAMPLE);
    assert_eq!(threads.file("orders").file_name(), Some("orders.d86ec90a21034096602389cb4de70a54.jsonl"));
    Till::new().agent(&server, OpenAi).run(&mut open(&threads, "orders"), Task::new("What was it?")).unwrap();
    let sent = &server.requests()[0].raw;
    ["Sell a rye loaf.", "Rye is freshest.", "till_sell", "sold", "for 4 €"]
        .iter()
        .for_each(|part| assert_has(sent, part));
    assert!(std::fs::read_to_string(threads.file("orders")).unwrap().starts_with(SAMPLE));
}

#[test]
fn a_file_that_is_torn_at_any_byte_keeps_its_whole_lines() {
    let folder = Folder::new(&[]);
    let whole = open(&stored(&folder, SAMPLE), "orders").messages().to_vec();
    for length in 0..=SAMPLE.len() {
        open(&stored(&folder, &SAMPLE.as_bytes()[..length]), "orders").append(Message::user("Next")).unwrap();
        let lines = SAMPLE.match_indices('\n').filter(|(end, _)| *end <= length).count();
        let expected = [&whole[..lines.saturating_sub(1)], &[Message::user("Next")]].concat();
        assert_eq!(open(&Threads::new(folder.root()), "orders").messages(), expected, "at {length}");
    }
}

#[test]
fn a_file_from_an_editor_opens_and_a_damaged_or_newer_one_is_left_alone() {
    let folder = Folder::new(&[]);
    let edited = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n\r\n"));
    assert_eq!(open(&stored(&folder, edited), "orders").messages().len(), 4);
    let newer = SAMPLE.replace(r#"1,"thread":"orders""#, r#"2,"thread":{}"#);
    for (text, part) in [(SAMPLE.replace("\"tool\"", "tool"), ".jsonl:4: "), (newer, "version 2")] {
        let threads = stored(&folder, &text);
        assert_has(threads.open("orders", &Cancel::new()).unwrap_err(), part);
        assert_eq!(std::fs::read_to_string(threads.file("orders")).unwrap(), text);
    }
}

#[test]
fn any_name_is_a_thread_of_its_own_inside_the_folder() {
    let (folder, long) = (Folder::new(&[]), "é".repeat(5000));
    let names = [
        "",
        ".",
        "..",
        "../up",
        "/abs",
        "a/b",
        "a-b",
        "A-B",
        "a\0b",
        "a\nb",
        "-rf",
        "日本",
        &long,
        &"x".repeat(5000),
    ];
    let threads = Threads::new(folder.root().join("threads"));
    names.iter().for_each(|name| open(&threads, name).append(Message::user(*name)).unwrap());
    let fresh = Threads::new(folder.root().join("threads"));
    names.iter().for_each(|name| assert_eq!(open(&fresh, name).messages(), [Message::user(*name)]));
    assert!(folder.root().join("threads/.gitignore").exists());
    assert_eq!(folder.root().join("threads").read_dir().unwrap().count(), names.len() + 1);
}

#[test]
fn a_link_in_a_threads_place_is_not_followed_and_a_removed_file_is_forgotten() {
    let folder = Folder::new(&[("victim", "")]);
    let threads = Threads::new(folder.root());
    open(&threads, "a").append(Message::user("Old")).unwrap();
    std::fs::remove_file(threads.file("a")).unwrap();
    assert_eq!(open(&threads, "a").messages(), []);
    std::os::unix::fs::symlink(folder.root().join("victim"), threads.file("b")).unwrap();
    assert!(matches!(threads.open("b", &Cancel::new()), Err(Error::Io { .. })));
}

#[test]
fn requests_on_one_thread_take_turns() {
    let server =
        Server::new(|request| Reply::text(format!("{} of {}", request.prompt(), request.messages().len())));
    let (folder, agent) = (Folder::new(&[]), agent(provider(&server, OpenAi)));
    // Two stores on one folder share nothing but the files, as two processes do.
    let stores = [Threads::new(folder.root()), Threads::new(folder.root())];
    std::thread::scope(|scope| {
        for (number, threads) in stores.iter().cycle().take(12).enumerate() {
            let agent = &agent;
            scope.spawn(move || {
                agent.run(&mut open(threads, "shared"), Task::new(number.to_string())).unwrap()
            });
        }
    });
    let thread = open(&stores[0], "shared");
    assert_eq!(thread.messages().len(), 24);
    for (turn, pair) in thread.messages().chunks(2).enumerate() {
        let [Message::User { content }, Message::Assistant(reply)] = pair else { panic!("{pair:?}") };
        assert_eq!(reply.content, format!("{content} of {}", 2 * turn + 2));
    }
    let cancel = Cancel::new();
    cancel.cancel();
    assert!(matches!(stores[1].open("shared", &cancel), Err(Error::Cancelled)));
}

fn run_clerk(root: &str, url: &str, prompt: &str) {
    let mut options = options(&[]);
    options.engine = bailiwick_runtime::engine::Choice::provider(
        bailiwick_runtime::engine::Provider::at(url).model("small"),
    );
    let surroundings = bailiwick_host::workspace::Surroundings::new(root);
    let clerk = bailiwick_runtime::workspace::WorkspaceAgent::open(&surroundings, "clerk", &options).unwrap();
    clerk.run(&mut open(&Threads::new(format!("{root}/runs/threads")), "orders"), Task::new(prompt)).unwrap();
}

#[test]
#[ignore = "the process that `a_thread_survives_a_kill_mid_turn` starts and kills"]
fn victim() {
    if let (Ok(root), Ok(url)) = (std::env::var("VICTIM_ROOT"), std::env::var("VICTIM_URL")) {
        run_clerk(&root, &url, "Charge the card.");
    }
}

#[test]
fn a_thread_survives_a_kill_mid_turn() {
    let folder = Folder::new(&[("agents/clerk/agent.md", "---\ntools: code\n---\nWork.")]);
    let calls = Reply::call("code.run", json!({ "command": "echo reserved" }))
        .and_call("code.run", json!({ "command": "echo charged >> workspace/state/ledger; sleep 600" }));
    let server = Server::scripted([calls, Reply::text("I will check.")]);
    let mut victim = Command::new(std::env::current_exe().unwrap());
    victim.args(["--ignored", "--exact", "threads::victim"]).stdout(Stdio::null());
    let mut victim =
        victim.env("VICTIM_ROOT", folder.root()).env("VICTIM_URL", server.url()).spawn().unwrap();
    while folder.read("state/ledger").is_none_or(|ledger| ledger.is_empty()) {
        assert!(victim.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(10));
    }
    victim.kill().unwrap();
    victim.wait().unwrap();

    run_clerk(folder.root().as_str(), &server.url(), "Go on.");
    let sent = &server.requests()[1].raw;
    ["Charge the card.", r#""content":"reserved""#, "may or may not have taken effect", "Go on."]
        .iter()
        .for_each(|part| assert_has(sent, part));
    assert_eq!(folder.read("state/ledger").unwrap(), "charged\n");
}
