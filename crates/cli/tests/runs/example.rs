//! The example account's flow, killed on its way.

use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use scripted_model::{Reply, Request};
use serde_json::json;

use crate::{Home, instruction, text};

const NEWSLETTER: &str = "acme/workspaces/newsletter";
const LAST: &str = "make the changes that the approver asks for,";

/// The editor wants one more draft. The first second draft writes its files and then hangs.
fn bakery() -> Home {
    let has_hung = AtomicBool::new(false);
    let home = Home::new(move |instruction, request: &Request| {
        let (message, has_acted) = (request.prompt(), !request.results().is_empty());
        let is_second_draft = message.contains("shorter, please");
        let run = |command: &str| Reply::call("code.run", json!({ "command": command }));
        let reply = match instruction {
            "draft the letter" if !has_acted => {
                run("echo Rye is back > outputs/draft; cp outputs/draft workspace/storage/letter.md")
            }
            "draft the letter" if is_second_draft && !has_hung.swap(true, SeqCst) => {
                Reply::text("Draf").stall()
            }
            "draft the letter" => Reply::text(if is_second_draft { "Second draft" } else { "First draft" }),
            "check the letter" => {
                Reply::text(if message.contains("Second draft") { "APPROVED" } else { "shorter, please" })
            }
            LAST if !has_acted => run("echo Rye >> workspace/state/subjects.md"),
            _ => Reply::text("Done"),
        };
        reply.cost(0.01)
    });
    home.copy(test_support::repository("examples/workspaces/bakery"), "acme");
    home.write(format!("{NEWSLETTER}/state/subjects.md"), "Easter\n");
    home
}

#[test]
fn the_weekly_letter_survives_a_kill_in_a_step_and_another_at_its_gate() {
    let mut home = bakery();
    // The relay takes the gate's email and says nothing, which keeps the process alive at the gate.
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    home.variables = vec![
        ("BAILIWICK_SMTP_URL", format!("smtp://{}", relay.local_addr().unwrap())),
        ("SALES_TOKEN", "sales-token".into()),
        ("BAILIWICK_ALLOW_ENV", "SALES_TOKEN".into()),
    ];

    let running = home.spawn(NEWSLETTER, &["run", "weekly"]);
    assert_eq!(
        home.model.wait_for(7).len(),
        7,
        "{:?}",
        home.run(NEWSLETTER, &["runs", &home.newest(NEWSLETTER)])
    );
    assert_eq!(home.runs(NEWSLETTER), ["weekly running"]);
    drop(running);
    home.await_runs(NEWSLETTER, &["weekly interrupted"]);

    let id = home.newest(NEWSLETTER);
    let resumed = home.spawn(NEWSLETTER, &["runs", "resume", &id]);
    let _call = relay.accept().unwrap();
    drop(resumed);
    assert_eq!(home.runs("acme"), ["weekly awaiting-approval"]);
    let shown = home.run("acme", &["runs", &id]).stdout;
    assert!(shown.contains("storage/letter.md:\n    Rye is back\n  Is anything to change"), "{shown}");

    let relay = test_support::mail::smtp(0);
    home.variables[0].1 = format!("smtp://127.0.0.1:{}", relay.port);
    assert_eq!(home.json(NEWSLETTER, &["runs", "resume", &id])["status"], "awaiting-approval");
    assert_eq!(relay.all().len(), 1, "the email that the kill cut off is sent");
    let done = home.json(NEWSLETTER, &["approve", &id, "Mention the new oven."]);
    assert_eq!(done["status"], "completed");

    let first_turns = home.model.requests().into_iter().filter(|request| request.results().is_empty());
    let mut begun: Vec<_> = first_turns.map(|request| instruction(&request)).collect();
    begun[..2].sort();
    let (draft, check) = ("draft the letter", "check the letter");
    assert_eq!(
        begun,
        [
            "find this week's risers",
            "find what sold out before noon",
            draft,
            check,
            draft,
            draft,
            check,
            LAST
        ]
    );
    assert_eq!(home.read(format!("{NEWSLETTER}/state/subjects.md")), "Easter\nRye\n");

    let cut = done["steps"].as_array().unwrap().iter().find(|step| step["key"] == "2@2").unwrap();
    for (each, status) in cut["tries"].as_array().unwrap().iter().zip(["interrupted", "completed"]) {
        assert_eq!(each["status"], status);
        assert_eq!(
            home.read(format!("{NEWSLETTER}/runs/{id}/{}/draft", text(&each["outputs"]))),
            "Rye is back\n"
        );
    }
    let prompts: Vec<_> = home.model.requests().iter().map(Request::prompt).collect();
    assert!(prompts[7].contains("It was interrupted") && prompts[7].contains("- code.run"), "{}", prompts[7]);
    assert!(prompts.last().unwrap().contains("Answer: Mention the new oven."));
}
