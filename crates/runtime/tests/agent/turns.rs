//! How a task ends.

use std::sync::Mutex;
use std::time::Duration;

use bailiwick_capsule::BoxError;
use bailiwick_runtime::agent::{Error, Meter, ModelCall};
use bailiwick_runtime::engine::ApiFormat::OpenAi;
use bailiwick_runtime::engine::Usage;
use bailiwick_runtime::{Cancel, Entry, Task, Thread};
use scripted_model::{Reply, Server};
use serde_json::json;

use crate::fixture::{Till, assert_has, layer, results, sell};

#[test]
fn the_last_turns_calls_are_not_run_and_the_thread_can_go_on() {
    let server = Server::new(
        |request| if request.prompt() == "Stop." { Reply::text("Stopped.") } else { sell("rye") },
    );
    let (till, mut thread) = (Till::new(), Thread::in_memory());
    let agent = till.agent(&server, OpenAi);
    assert!(matches!(agent.run(&mut thread, Task::new("Sell.").max_turns(3)), Err(Error::TurnLimit(3))));
    assert_eq!((server.requests().len(), till.sales().len()), (3, 2));
    assert_eq!(agent.run(&mut thread, Task::new("Stop.")).unwrap().text, "Stopped.");
}

#[test]
fn a_stream_a_wait_and_a_tool_can_each_be_cancelled() {
    let waits = Reply::error(429, "Later").header("Retry-After", "290");
    for reply in [Reply::text("So").stall(), waits, Reply::call("till.hang", json!({}))] {
        let (server, till) = (Server::scripted([reply, Reply::text("Back.")]), Till::new());
        let (agent, mut thread, cancel) = (till.agent(&server, OpenAi), Thread::in_memory(), Cancel::new());
        let from_afar = |_: &Entry| {
            let cancel = cancel.clone();
            std::thread::spawn(move || cancel.cancel());
        };
        let task = Task::new("Go.").cancel(cancel.clone()).on_entry(from_afar);
        assert!(matches!(agent.run(&mut thread, task), Err(Error::Cancelled)));
        assert_eq!(agent.run(&mut thread, Task::new("Again.")).unwrap().text, "Back.");
    }
}

#[test]
fn a_timeout_ends_its_own_task_only() {
    let (server, shared) = (Server::new(|_| Reply::call("till.hang", json!({}))), Cancel::new());
    let task = Task::new("Go.").cancel(shared.clone()).timeout(Duration::from_millis(200));
    let ended = Till::new().agent(&server, OpenAi).run(&mut Thread::in_memory(), task);
    assert!(matches!(ended, Err(Error::TimedOut(_))) && !shared.is_cancelled());
}

#[test]
fn a_narrowed_task_is_not_offered_a_tool_and_cannot_call_it() {
    let server =
        Server::new(|request| if request.results().is_empty() { sell("rye") } else { Reply::text("Done.") });
    let till = Till::new();
    let run = |task| till.agent(&server, OpenAi).run(&mut Thread::in_memory(), task).unwrap();
    assert_eq!(results(&run(Task::new("Sell."))), [r#"{"sold":1}"#]);
    let told = results(&run(Task::new("Sell.").narrow(layer(json!({ "tools": { "deny": "till.sell" } })))));
    assert!(told[0].starts_with("Error: ") && till.sales().len() == 1);
    assert!(!server.requests()[2].tools().contains(&"till_sell".to_owned()));
}

#[test]
fn an_answer_in_json_is_checked_and_corrected() {
    let schema = json!({ "type": "object", "properties": { "loaves": { "type": "integer" } }, "required": ["loaves"] });
    let run = |replies: &[&str]| {
        let server = Server::scripted(replies.iter().copied().map(Reply::text));
        let task = Task::new("Count.").output(schema.clone());
        (Till::new().agent(&server, OpenAi).run(&mut Thread::in_memory(), task), server.requests())
    };
    let (outcome, requests) = run(&["Three", r#"{"loaves": "3"}"#, "Here:\n```json\n{\"loaves\": 3}\n```"]);
    assert_eq!(outcome.unwrap().value, Some(json!({ "loaves": 3 })));
    assert_has(requests[0].prompt(), &schema.to_string());
    assert_has(requests[2].prompt(), "at `/loaves`");
    assert!(matches!(run(&["a", "b", "c"]).0, Err(Error::Output(_))));
}

/// Refuses once a dollar is spent.
#[derive(Default)]
pub(crate) struct Purse(pub(crate) Mutex<Vec<(String, Option<f64>)>>);

impl Meter for Purse {
    fn before(&self, _: &ModelCall<'_>) -> Result<(), BoxError> {
        let spent: f64 = self.0.lock().unwrap().iter().filter_map(|(_, cost)| *cost).sum();
        if spent < 1.0 { Ok(()) } else { Err("the purse is empty".into()) }
    }

    fn after(&self, call: &ModelCall<'_>, usage: Option<&Usage>) -> Result<(), BoxError> {
        self.0
            .lock()
            .unwrap()
            .push((format!("{}/{}", call.agent, call.model), usage.and_then(|usage| usage.cost)));
        self.before(call)
    }
}

#[test]
fn a_meter_hears_of_every_request_and_can_stop_the_task() {
    let failure = Reply::error(500, "Oops").header("Retry-After", "0");
    let server = Server::scripted([failure, sell("rye").cost(0.5), sell("spelt").cost(0.5)]);
    let (till, purse, mut thread) = (Till::new(), Purse::default(), Thread::in_memory());
    for _ in 0..2 {
        let ended = till.agent(&server, OpenAi).run(&mut thread, Task::new("Sell.").meter(&purse));
        assert!(matches!(ended, Err(Error::Stopped(why)) if why.to_string() == "the purse is empty"));
    }
    let costs: Vec<_> = purse.0.into_inner().unwrap().into_iter().map(|(_, cost)| cost).collect();
    assert_eq!((costs, till.sales()), (vec![None, Some(0.5), Some(0.5)], vec!["rye".to_owned()]));
    assert_eq!(server.requests().len(), 3);
}
