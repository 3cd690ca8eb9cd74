//! `notify`, against real listeners.

use bailiwick_runtime::flow::Target;
use bailiwick_runtime::notify::Mail;
use bailiwick_runtime::runs::{Answer, Detail};
use scripted_model::{Reply, Site};
use serde_json::Value;
use test_support::mail::{Relay, smtp};

use crate::{Desk, assert_completed, work};

fn notify(to: &str) -> String {
    let key = if to.contains('@') { "email" } else { "url" };
    format!("---\nnotify: {{ {key}: \"{to}\", events: [completed, failed, awaiting-approval] }}\n---")
}

fn url(listener: &Site) -> String {
    format!("http://{}/hook", listener.address)
}

fn body(request: &str) -> Value {
    serde_json::from_str(request.split_once("\r\n\r\n").unwrap().1).unwrap()
}

fn mailing(mut desk: Desk, relay: &Relay) -> Desk {
    desk.options.mail =
        Some(Mail::new(format!("smtp://127.0.0.1:{}", relay.port), Some("runs@acme.example".into())));
    desk
}

/// The error of each try at the run's first notification, and `sent` for one that went.
fn tries(detail: &Detail) -> Vec<&str> {
    detail.notifications[0]
        .attempts
        .iter()
        .map(|attempt| attempt.error.as_deref().unwrap_or("sent"))
        .collect()
}

#[test]
fn the_usual_events_are_a_failure_and_a_gate_and_each_is_sent_once() {
    let listener = Site::answering(&["204 No Content"]);
    let desk = Desk::echoing().with("../../AGENTS.md", &format!("---\nnotify: {}\n---", url(&listener)));
    desk.flow("1. [[a]] - say fine");
    let parked = desk.flow("1. [[a]] - say draft\n2. [[a]] - break\n   ask: Send it?").run.id;
    work(desk.runner().resume(&parked).unwrap());
    work(desk.runner().answer(&parked, None, Answer::approve(None)).unwrap());

    let [gate, failure] = &listener.requests().iter().map(|request| body(request)).collect::<Vec<_>>()[..]
    else {
        panic!("{:?}", listener.requests())
    };
    assert_eq!(
        [&gate["event"], &gate["run"], &gate["gate"]["question"], &gate["gate"]["previous"]],
        ["awaiting-approval", &parked, "Send it?", "draft"]
    );
    assert_eq!(failure["text"], format!("desk/main: failed (run {parked})"));
    assert!(failure["error"].as_str().unwrap().contains("no such model"));
}

#[test]
fn a_failing_notification_is_retried_and_recorded_and_the_run_completes() {
    let (flaky, down, wrong, relay) = (
        Site::answering(&["503 Busy", "200 OK"]),
        Site::answering(&["500 Broken"]),
        Site::answering(&["404 Gone"]),
        smtp(1),
    );
    let desk = mailing(Desk::echoing(), &relay).with(
        "AGENTS.md",
        &format!(
            "---\nnotify: {{ email: ops@acme.example, url: [{}, {}, {}], events: completed }}\n---",
            url(&flaky),
            url(&down),
            url(&wrong)
        ),
    );
    let detail = desk.flow("1. [[a]] - say fine");
    assert_completed(&detail);
    let outcomes: Vec<_> = detail
        .notifications
        .iter()
        .map(|each| (each.delivered, each.attempts.len(), each.next_try.is_some()))
        .collect();
    assert_eq!(outcomes, [(true, 2, false), (true, 2, false), (false, 3, true), (false, 1, false)]);
    assert_eq!(detail.notifications[2].attempts[0].error.as_deref(), Some("the server answered 500"));
    assert_eq!((relay.all().len(), &flaky.requests()[0]), (1, &flaky.requests()[1]));
    assert!(flaky.requests()[0].contains("idempotency-key: "));
}

#[test]
fn a_models_text_stays_text_in_a_request_and_in_a_message() {
    const REPLY: &str =
        "fine\r\nBcc: thief@evil.example\r\n\r\n.\r\nRCPT TO:<thief@evil.example>\n.\n\"}, <!channel>";
    let (listener, relay) = (Site::answering(&["200 OK"]), smtp(0));
    let desk = mailing(Desk::new(|_, _| Reply::text(REPLY)), &relay).with(
        "AGENTS.md",
        &format!(
            "---\nnotify: {{ email: ops@acme.example, url: {}, events: completed }}\n---",
            url(&listener)
        ),
    );
    desk.flow("1. [[a]] - anything");

    let request = &listener.requests()[0];
    assert!(
        !request.split_once("\r\n\r\n").unwrap().0.contains("thief")
            && !body(request)["text"].to_string().contains("channel")
    );
    assert_eq!(body(request)["reply"], REPLY);
    let [message] = &relay.all()[..] else { panic!("{:?}", relay.all()) };
    let (envelope_and_headers, text) = message.split_once("\r\n\r\n").unwrap();
    assert!(
        !envelope_and_headers.contains("thief")
            && envelope_and_headers.contains("Subject: desk/main: completed")
    );
    assert!(
        text.contains("\r\n..\r\nRCPT TO:<thief@evil.example>\r\n..\r\n") && text.contains("<!channel>"),
        "{text}"
    );
}

#[test]
fn a_workspace_cannot_notify_past_its_accounts_network() {
    let (listener, elsewhere) = (Site::answering(&["200 OK"]), Site::answering(&["200 OK"]));
    let redirecting = Site::answering(&[&format!("307 Moved\r\nlocation: {}", url(&elsewhere))]);
    let desk = Desk::echoing().with("AGENTS.md", &notify(&url(&listener)));
    let under = |file: &str, text: &str| {
        desk.write(file, text);
        tries(&desk.flow("1. [[a]] - say fine")).concat()
    };
    assert_eq!(under("../../AGENTS.md", "---\nnetwork: [127.0.0.1]\n---"), "sent");
    for network in ["none", "open", "[api.acme.example]"] {
        assert!(
            under("../../AGENTS.md", &format!("---\nnetwork: {network}\n---")).starts_with("refused"),
            "{network}"
        );
    }
    assert_eq!(
        under("../../AGENTS.md", &format!("---\nnetwork: none\nnotify: {}\n---", url(&listener))),
        "sent"
    );
    assert!(under("../../policy.yaml", "network: { deny: [127.0.0.1] }").starts_with("refused"));
    assert_eq!(listener.requests().len(), 2);

    desk.write("../../policy.yaml", "{}");
    desk.write("../../AGENTS.md", "");
    assert!(
        under("AGENTS.md", &notify(&url(&redirecting))).contains("refused")
            && elsewhere.requests().is_empty()
    );
}

#[test]
fn an_address_beyond_the_accounts_network_is_not_told_what_the_run_said() {
    let relay = smtp(0);
    let desk = mailing(Desk::echoing(), &relay)
        .with("../../AGENTS.md", "---\nnetwork: [acme.example]\nnotify: boss@mail.example\n---");
    for (address, is_told) in
        [("ops@acme.example", true), ("boss@mail.example", true), ("other@mail.example", false)]
    {
        desk.write("AGENTS.md", &notify(address));
        desk.flow("1. [[a]] - say the takings");
        let message = relay.all().pop().unwrap();
        assert_eq!(
            (message.contains(address), message.contains("the takings")),
            (true, is_told),
            "{message}"
        );
    }
}

#[test]
fn a_url_takes_a_stored_secret_and_only_a_host_variable_that_is_listed() {
    let listener = Site::answering(&["200 OK"]);
    let mut desk = Desk::echoing().with("AGENTS.md", &notify(&format!("{}/${{KEY}}", url(&listener))));
    let set = |desk: &mut Desk, name: &str, value: &str| {
        desk.options.agent.tools.variables.insert(name.into(), value.into())
    };
    set(&mut desk, "KEY", "of-the-host");
    assert!(
        tries(&desk.flow("1. [[a]] - say x"))[0].contains("BAILIWICK_ALLOW_ENV")
            && listener.requests().is_empty()
    );
    set(&mut desk, "BAILIWICK_ALLOW_ENV", "KEY");
    desk.flow("1. [[a]] - say x");
    desk.store_secret("KEY", "stored-key");
    let detail = desk.flow("1. [[a]] - say x");
    let lines: Vec<_> =
        listener.requests().iter().map(|request| request.lines().next().unwrap().to_owned()).collect();
    assert_eq!(lines, ["POST /hook/of-the-host HTTP/1.1", "POST /hook/stored-key HTTP/1.1"]);
    assert!(!serde_json::to_string(&detail).unwrap().contains("stored-key"));
}

#[test]
fn email_with_no_relay_is_left_to_a_server_that_has_one() {
    let detail = Desk::echoing().with("AGENTS.md", &notify("ops@acme.example")).flow("1. [[a]] - say x");
    assert_eq!(tries(&detail), ["this process has no SMTP relay; set BAILIWICK_SMTP_URL"]);
    assert!(detail.notifications[0].next_try.is_some());
}

#[test]
fn a_gate_that_is_answered_meanwhile_is_not_told_of_again() {
    let listener = Site::answering(&["503 Busy"]);
    let desk = Desk::echoing()
        .with("AGENTS.md", &format!("---\nnotify: {}\n---", url(&listener)))
        .with("flows/main.md", "1! [[a]] - say x");
    let job = desk.runner().start(Target::Flow("main".into()), "").unwrap();
    let (id, parking) = (job.run().id.clone(), std::thread::spawn(|| work(job)));
    while listener.requests().is_empty() {
        std::thread::yield_now();
    }
    assert_completed(&work(desk.runner().answer(&id, None, Answer::approve(None)).unwrap()));
    assert_eq!(tries(&parking.join().unwrap()).last(), Some(&"the gate is no longer open"));
}
