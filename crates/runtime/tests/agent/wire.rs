//! What goes over the wire, and what the loop does when that fails.

use std::time::Duration;

use bailiwick_runtime::agent::Error;
use bailiwick_runtime::engine::{ApiFormat, Effort, Provider, Usage};
use bailiwick_runtime::{Entry, Task, Thread};
use scripted_model::{Message, Reply, Server};
use serde_json::{Value, json};

use crate::fixture::{KEY, Till, agent, assert_has, in_both, provider, sell};

#[test]
fn text_streams_and_tools_are_called() {
    in_both(|format| {
        let answer = "Zwei Brötchen für 3 € – danke 😀";
        let first = Reply::text("One moment.").and_call("till.sell", json!({ "item": "Brötchen" }));
        let server =
            Server::scripted([first.usage(100, 20).cost(0.25), Reply::text(answer).usage(130, 9).cost(0.5)]);
        let (till, mut pieces) = (Till::new(), Vec::new());
        let task = Task::new("Sell one.").on_entry(|entry| {
            pieces.extend(if let Entry::Text(text) = entry { Some(text.clone()) } else { None })
        });
        let outcome = till.agent(&server, format).run(&mut Thread::in_memory(), task).unwrap();

        assert_eq!(
            (outcome.text.as_str(), outcome.turns, till.sales()),
            (answer, 2, vec!["Brötchen".to_owned()])
        );
        assert_eq!(
            outcome.usage,
            Usage { input_tokens: 230, output_tokens: 29, cost: Some(0.75), ..Usage::default() }
        );
        assert!(pieces.len() > 4 && pieces.concat() == format!("One moment.{answer}"));
        let entries = serde_json::to_value(&outcome.entries).unwrap();
        assert_eq!(entries[0], json!({ "type": "text", "content": "One moment." }));
        assert_eq!(
            (&entries[1]["type"], &entries[1]["content"]["name"]),
            (&json!("tool-call"), &json!("till.sell"))
        );

        let last = &server.requests()[1];
        assert_eq!(
            (last.system(), last.model(), last.results()),
            ("Be brief.".into(), "small".into(), vec![r#"{"sold":1}"#.into()])
        );
        assert_eq!(last.tools(), ["till_hang", "till_meet", "till_print", "till_sell"]);
        match format {
            ApiFormat::OpenAi => assert_eq!(last.headers["authorization"], format!("Bearer {KEY}")),
            ApiFormat::Anthropic => {
                assert_eq!((&*last.headers["x-api-key"], &*last.path), (KEY, "/v1/messages"))
            }
        }
    });
}

#[test]
fn calls_in_one_reply_run_side_by_side() {
    in_both(|format| {
        // Neither call returns until the other has started.
        let both =
            Reply::call("till.meet", json!({ "name": "a" })).and_call("till.meet", json!({ "name": "b" }));
        let server = Server::scripted([both, Reply::text("Met.")]);
        Till::new().agent(&server, format).run(&mut Thread::in_memory(), Task::new("Meet.")).unwrap();
        assert_eq!(server.requests()[1].results(), ["a", "b"]);
    });
}

#[test]
fn malformed_calls_run_nothing_and_the_model_is_told() {
    in_both(|format| {
        let bad = Reply::text("")
            .and_raw_call("till.sell", r#"{"item": "rye"#)
            .and_raw_call("till.sell", "[1]")
            .and_raw_call("till.sell", "")
            .and_call("till.sell", json!({ "item": 7 }))
            .and_call("till.rob it", json!({}));
        let (server, till) = (Server::scripted([bad, sell("rye"), Reply::text("Sold.")]), Till::new());
        till.agent(&server, format).run(&mut Thread::in_memory(), Task::new("Sell.")).unwrap();
        let told = server.requests()[1].results();
        let expected = [
            r#"one JSON object, so nothing was run. They were: {"item": "rye"#,
            "one JSON object",
            "\"item\" is a required",
            "`item`",
            "no tool named",
        ];
        assert_eq!(told.len(), expected.len());
        told.iter().zip(expected).for_each(|(told, part)| assert_has(told, part));
        assert_eq!(till.sales(), ["rye"]);
    });
}

#[test]
fn a_429_is_waited_out_and_no_tool_runs_twice() {
    in_both(|format| {
        let limited = Reply::error(429, "Slow down").header("Retry-After", "1");
        let (server, till) = (Server::scripted([sell("rye"), limited, Reply::text("Sold.")]), Till::new());
        let outcome = till.agent(&server, format).run(&mut Thread::in_memory(), Task::new("Sell.")).unwrap();
        assert!(
            matches!(&outcome.entries[2], Entry::Retry { reason, wait } if reason.contains("Slow down") && wait.as_secs() == 1)
        );
        let requests = server.requests();
        assert_eq!((&requests[1].raw, till.sales().len()), (&requests[2].raw, 1));
    });
}

#[test]
fn a_stream_that_is_cut_short_is_asked_for_again_and_its_calls_are_not_run() {
    in_both(|format| {
        for broken in [Reply::cut_short, Reply::unfinished, Reply::then_overloaded, Reply::stall] {
            let half = Reply::text("I will").and_call("till.sell", json!({ "item": "lost" }));
            let (server, till) =
                (Server::scripted([broken(half), sell("rye"), Reply::text("Sold.")]), Till::new());
            let agent =
                agent(provider(&server, format).patience(Duration::from_secs(3))).tools(till.capsule.clone());
            let mut thread = Thread::in_memory();
            let outcome = agent.run(&mut thread, Task::new("Sell.")).unwrap();
            assert!(matches!(outcome.entries[0], Entry::Retry { .. }));
            assert_eq!((till.sales(), thread.messages().len()), (vec!["rye".to_owned()], 4));
        }
    });
}

#[test]
fn failures_that_last_are_reported() {
    in_both(|format| {
        let failure = |reply: Reply| {
            let server = Server::new(move |_| reply.clone());
            let error =
                agent(provider(&server, format)).run(&mut Thread::in_memory(), Task::new("Hi")).unwrap_err();
            (error.to_string(), server.requests().len())
        };
        let cases = [
            (Reply::error(503, "Down").header("Retry-After", "0"), "503: Down (tried 5 times)", 5),
            (Reply::error(429, "Tomorrow").header("Retry-After", "86400"), "a wait of 86400 s", 1),
            (Reply::error(404, "No such model"), "No such model", 1),
            // The second request is the one that reads the body.
            (
                Reply::error(200, format!("No credit on {KEY}")),
                "200 with no reply: No credit on [redacted]",
                2,
            ),
            (Reply::error(307, "Moved").header("Location", "/v1/elsewhere"), "redirects are not followed", 1),
            (Reply::error(401, format!("Bad key {KEY}")), "(check the key): Bad key [redacted]", 1),
        ];
        for (reply, part, tries) in cases {
            let (message, requests) = failure(reply);
            assert_has(message, part);
            assert_eq!(requests, tries);
        }
    });
}

#[test]
fn a_server_that_is_not_there_is_named() {
    // The port stays ours, and nothing listens on it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let origin = format!("http://{}", socket.local_addr().unwrap());
    let agent = agent(Provider::at(format!("{origin}/v1?key={KEY}")).model("small"));
    let error = agent.run(&mut Thread::in_memory(), Task::new("Hi")).unwrap_err().to_string();
    assert_has(&error, &format!("cannot reach the model server at {origin}: Connection refused"));
    assert!(!error.contains(KEY));
}

#[test]
fn reasoning_goes_back_to_the_model_that_gave_it() {
    in_both(|format| {
        let server = Server::scripted([
            sell("rye").reasoning("Rye is freshest."),
            Reply::text("Sold."),
            Reply::text("Yes."),
        ]);
        let (agent, mut thread) = (Till::new().agent(&server, format), Thread::in_memory());
        let outcome = agent.run(&mut thread, Task::new("Sell.").effort(Effort::High)).unwrap();
        assert_eq!(outcome.entries[0], Entry::Reasoning("Rye is freshest.".to_owned()));
        agent.run(&mut thread, Task::new("Sure?").model("qwen3-max")).unwrap();

        let requests = server.requests();
        let body = requests[1].body();
        match format {
            ApiFormat::OpenAi => {
                assert_eq!(
                    (&body["reasoning_effort"], &body["messages"][2]["reasoning_content"]),
                    (&json!("high"), &json!("Rye is freshest."))
                );
            }
            ApiFormat::Anthropic => {
                let block =
                    json!({ "type": "thinking", "thinking": "Rye is freshest.", "signature": "signed" });
                assert_eq!(
                    body["messages"][1]["content"][1],
                    json!({ "type": "redacted_thinking", "data": "sealed" })
                );
                assert_eq!(
                    (&body["thinking"]["type"], &body["messages"][1]["content"][0]),
                    (&json!("enabled"), &block)
                );
            }
        }
        assert_eq!(requests[2].model(), "qwen3-max");
        assert!(
            !["freshest", "effort", "thinking"].iter().any(|word| requests[2].raw.contains(word)),
            "{}",
            requests[2].raw
        );
    });
}

#[test]
fn anthropics_blocks_go_back_in_the_order_that_they_came() {
    let thinking =
        |text: &str| json!({ "type": "thinking", "thinking": text, "signature": text.len().to_string() });
    let text = |text: &str| json!({ "type": "text", "text": text });
    let call =
        |id: &str| json!({ "type": "tool_use", "id": id, "name": "till_sell", "input": { "item": id } });
    let blocks = json!([
        thinking("Rye."),
        text("Rye first."),
        call("rye"),
        { "type": "redacted_thinking", "data": "sealed" },
        thinking("And spelt."),
        text("Now spelt."),
        call("spelt"),
    ]);
    let server = Server::scripted([Reply::blocks(&blocks), Reply::text("Sold."), Reply::text("Yes.")]);
    let (agent, mut thread) = (Till::new().agent(&server, ApiFormat::Anthropic), Thread::in_memory());
    agent.run(&mut thread, Task::new("Sell.")).unwrap();
    agent.run(&mut thread, Task::new("Sure?").model("other")).unwrap();

    let requests = server.requests();
    assert_eq!(requests[1].body()["messages"][1]["content"], blocks);
    assert_eq!(requests[1].body()["messages"][2]["content"][1]["cache_control"]["type"], "ephemeral");
    let for_another = json!([text("Rye first.Now spelt."), call("rye"), call("spelt")]);
    assert_eq!(requests[2].body()["messages"][1]["content"], for_another);
}

#[test]
fn a_thread_goes_on_after_an_empty_reply_a_failure_or_a_cut_off_one() {
    in_both(|format| {
        let server =
            Server::scripted([Reply::text(""), Reply::error(400, "No"), Reply::text("Half").at_length()]);
        let (agent, mut thread) = (agent(provider(&server, format)), Thread::in_memory());
        assert_eq!(agent.run(&mut thread, Task::new("One")).unwrap().text, "");
        agent.run(&mut thread, Task::new("Two")).unwrap_err();
        assert!(
            matches!(agent.run(&mut thread, Task::new("Three")), Err(Error::CutOff(text)) if text == "Half")
        );
        // Joined to the next prompt, an unanswered one would be carried out under that one's policy.
        let sent = server.requests()[2].messages();
        let [_, _, Message::Assistant(_), _, Message::Assistant(note), Message::User(last)] = &sent[..]
        else {
            panic!("{sent:?}")
        };
        assert!(note.contains("I will not go on with it") && last == "Three");
    });
}

#[test]
fn the_quirks_of_compatible_servers_are_understood() {
    let run = |deltas: &[Value], finish: &str| {
        let chunk = |delta: &Value, finish: Option<&str>| json!({ "error": null, "choices": [{ "delta": delta, "finish_reason": finish }] });
        // There is no `[DONE]`, either.
        let events = deltas.iter().map(|delta| chunk(delta, None)).chain([chunk(&json!({}), Some(finish))]);
        let server = Server::scripted([Reply::events(events)]);
        agent(provider(&server, ApiFormat::OpenAi)).run(&mut Thread::in_memory(), Task::new("Hi"))
    };
    assert_eq!(
        run(&[json!({ "content": "Good " }), json!({ "content": "day." })], "stop").unwrap().text,
        "Good day."
    );
    assert!(
        matches!(run(&[json!({ "refusal": "I cannot." })], "stop"), Err(Error::Declined(why)) if why == "I cannot.")
    );
    assert!(matches!(run(&[], "content_filter"), Err(Error::Declined(_))));
}

#[test]
fn it_works_inside_a_hosts_own_async_runtime() {
    let server = Server::new(|_| Reply::text("word ".repeat(1000)));
    let host = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let task = host.spawn(async move {
        let task = Task::new("Hi").timeout(Duration::from_secs(60));
        agent(provider(&server, ApiFormat::OpenAi)).run(&mut Thread::in_memory(), task).unwrap().text.len()
    });
    assert_eq!(host.block_on(task).unwrap(), 5000);
}
