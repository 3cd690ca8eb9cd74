//! Fitting a thread to the context window.

use bailiwick_runtime::engine::ApiFormat::OpenAi;
use bailiwick_runtime::{Cancel, Entry, Task, Thread, Threads};
use scripted_model::{Message, Reply, Request, Server};
use serde_json::json;

use crate::fixture::{Folder, Till, agent, assert_has, in_both, provider};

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
fn a_new_process_starts_where_the_last_did_unless_there_is_room_for_all() {
    let (server, folder) = (small_model(|_| Reply::text("x".repeat(1000))), Folder::new(&[]));
    let ask = |threads: &Threads, provider, prompt: &str| {
        let mut thread = threads.open("long", &Cancel::new()).unwrap();
        agent(provider).run(&mut thread, Task::new(prompt)).unwrap();
    };
    let first = Threads::new(folder.root());
    (0..60).for_each(|number| ask(&first, provider(&server, OpenAi), &format!("Task {number}.")));
    ask(&Threads::new(folder.root()), provider(&server, OpenAi), "More.");
    assert_eq!(overflows(&server), 1);

    let larger = Server::scripted([Reply::text("Yes.")]);
    ask(&Threads::new(folder.root()), provider(&larger, OpenAi).context_window(100_000), "All?");
    assert_has(&larger.requests()[0].raw, "Task 0.");
}

#[test]
fn the_task_after_a_long_one_sees_its_prompt_and_its_end() {
    in_both(|format| {
        let replies =
            (0..20).map(|_| print(3000)).chain(["The fault is in till.rs.", "Mended."].map(Reply::text));
        let server = Server::scripted(replies);
        let agent =
            agent(provider(&server, format).context_window(WINDOW as u64 / 4)).tools(Till::new().capsule);
        let mut thread = Thread::in_memory();
        agent.run(&mut thread, Task::new("Find the fault.")).unwrap();
        agent.run(&mut thread, Task::new("Mend it.")).unwrap();
        let last = server.requests().pop().unwrap();
        ["Find the fault.", "are left out", "is in till.rs", "Mend it."]
            .iter()
            .for_each(|part| assert_has(&last.raw, part));
    });
}

#[test]
fn a_system_prompt_that_fills_most_of_the_window_leaves_the_rest_to_the_thread() {
    let (server, system) = (Server::new(|_| Reply::text("x".repeat(200))), "Be brief. ".repeat(1000));
    let agent = agent(provider(&server, OpenAi).context_window(5000)).system(system.as_str());
    let mut thread = Thread::in_memory();
    for number in 1..30 {
        agent.run(&mut thread, Task::new(format!("Task {number}."))).unwrap();
        let last = server.requests().pop().unwrap();
        assert_eq!(last.system(), system);
        assert_has(&last.raw, &format!("Task {}.", 1.max(number - 1)));
    }
    assert_has(&server.requests().pop().unwrap().raw, "are left out");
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
fn a_reply_and_the_arguments_of_its_calls_are_abridged_too() {
    let long = "x".repeat(WINDOW);
    let large =
        Reply::text(&long).and_call("till.sell", json!({ "item": long, "notes": [{ "text": long }] }));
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
