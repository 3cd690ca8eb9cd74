//! Fitting a thread to the context window.

use bailiwick_runtime::engine::ApiFormat::OpenAi;
use bailiwick_runtime::{Cancel, Entry, Task, Thread, Threads};
use scripted_model::{Message, Reply, Request, Server};
use serde_json::json;

use crate::fixture::{Folder, Till, agent, assert_has, in_both, provider, sell};

const WINDOW: usize = 20_000;

/// A model that takes `WINDOW` bytes.
fn small_model(respond: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Server {
    Server::new(move |request| match request.raw.len() {
        bytes @ ..=WINDOW => respond(request).usage(bytes as u64 / 4, 5),
        _ => Reply::overflow(),
    })
}

fn overflows(server: &Server) -> usize {
    server.requests().iter().filter(|request| request.raw.len() > WINDOW).count()
}

fn print(size: usize) -> Reply {
    Reply::call("till.print", json!({ "size": size }))
}

#[test]
fn an_overflow_drops_the_oldest_turns_and_is_remembered() {
    in_both(|format| {
        let server =
            small_model(
                |request| if request.results().is_empty() { print(1500) } else { Reply::text("Noted.") },
            );
        let (agent, mut thread, mut entries) =
            (Till::new().agent(&server, format), Thread::in_memory(), Vec::new());
        for number in 0..40 {
            entries.extend(agent.run(&mut thread, Task::new(format!("Task {number}"))).unwrap().entries);
        }
        assert_eq!((overflows(&server), thread.messages().len()), (1, 160));
        assert!(entries.iter().any(|entry| matches!(entry, Entry::Trimmed { .. })));
        let last = server.requests().pop().unwrap();
        assert!(
            last.raw.contains("Task 38")
                && last.raw.contains("are left out")
                && !last.raw.contains("Task 20")
        );
        assert_eq!(last.system(), "Be brief.");
    });
}

#[test]
fn a_new_process_finds_a_long_threads_window_with_one_overflow() {
    let (server, folder) = (small_model(|_| Reply::text("x".repeat(4000))), Folder::new(&[]));
    let ask = |threads: &Threads| {
        let mut thread = threads.open("long", &Cancel::new()).unwrap();
        agent(provider(&server, OpenAi)).run(&mut thread, Task::new("More.")).unwrap();
    };
    let first = Threads::new(folder.root());
    (0..60).for_each(|_| ask(&first));
    let before = overflows(&server);
    ask(&Threads::new(folder.root()));
    assert_eq!(overflows(&server), before + 1);
}

#[test]
fn a_known_window_is_never_passed_and_a_long_task_keeps_its_prompt() {
    let server = small_model(|_| print(3000));
    let agent = agent(provider(&server, OpenAi).context_window(WINDOW as u64 / 4)).tools(Till::new().capsule);
    agent.run(&mut Thread::in_memory(), Task::new("Print for ever.").max_turns(40)).unwrap_err();
    let requests = server.requests();
    assert_eq!((requests.len(), overflows(&server)), (40, 0));
    assert!(requests.iter().all(
        |request| matches!(&request.messages()[1], Message::User(text) if text.starts_with("Print for ever."))
    ));
}

#[test]
fn a_huge_result_is_abridged_for_the_thread_and_again_for_a_small_model() {
    in_both(|format| {
        let server =
            small_model(
                |request| if request.results().is_empty() { print(8 << 20) } else { Reply::text("Long.") },
            );
        let outcome =
            Till::new().agent(&server, format).run(&mut Thread::in_memory(), Task::new("Print.")).unwrap();
        assert!(
            matches!(&outcome.entries[1], Entry::ToolResult(result) if (60_000..=65_536).contains(&result.content.len()))
        );
        let told = server.requests().pop().unwrap().results().remove(0);
        assert!(
            told.starts_with("top") && told.ends_with("end") && told.len() > WINDOW / 3,
            "{}",
            told.len()
        );
    });
}

#[test]
fn the_arguments_of_a_call_that_is_over_are_abridged_too() {
    let large = sell(&"x".repeat(WINDOW));
    let server = small_model(
        move |request| if request.results().is_empty() { large.clone() } else { Reply::text("Sold.") },
    );
    let till = Till::new();
    assert_eq!(
        till.agent(&server, OpenAi).run(&mut Thread::in_memory(), Task::new("Sell.")).unwrap().text,
        "Sold."
    );
    assert_eq!(till.sales(), ["x".repeat(WINDOW)]);
}

#[test]
fn a_prompt_that_can_never_fit_is_an_error_that_spoils_nothing() {
    in_both(|format| {
        let server = small_model(|_| Reply::text("Yes."));
        let (agent, mut thread) = (agent(provider(&server, format)), Thread::in_memory());
        agent.run(&mut thread, Task::new("My name is Ada.")).unwrap();
        let error = agent.run(&mut thread, Task::new("x".repeat(10 * WINDOW))).unwrap_err();
        assert_has(error, "too long for the model");
        assert!(server.requests().len() <= 3);
        assert_eq!(agent.run(&mut thread, Task::new("Still there?")).unwrap().text, "Yes.");
    });
}
