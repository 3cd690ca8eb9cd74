//! Schedules, webhooks, followers and recovery under `serve`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use scripted_model::{Reply, Site};
use test_support::comes_true;

use crate::{DESK, Home, Running, echo, text};

/// The process, and the address that it listens on.
fn serve(home: &Home, folder: &str) -> (Running, String) {
    let (mut running, mut line) = (home.spawn(folder, &["serve", "--port", "0"]), String::new());
    BufReader::new(running.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    (running, line.trim().strip_prefix("listening on http://").unwrap().to_owned())
}

/// The status of the answer.
fn request(address: &str, start: &str, headers: &str, body: &str) -> u16 {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "{start} HTTP/1.1\r\nhost: hooks.example\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n{body}", body.len()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer.split(' ').nth(1).unwrap().parse().unwrap()
}

fn store_secret(home: &Home, name: &str, value: &str) {
    let mut setting = home
        .command(DESK, &["secret", "set", name])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    setting.stdin.take().unwrap().write_all(value.as_bytes()).unwrap();
    assert!(setting.wait().unwrap().success());
}

#[test]
fn two_servers_on_one_account_fire_a_schedule_once_and_never_in_a_preview() {
    let home = Home::echoing();
    home.flow("tick", "---\ntrigger: schedule\nschedule: '* * * * *'\n---\n1. [[a]] - say tick");
    home.flow("tock", "---\ntrigger: flow\nafter: tick\n---\n1. [[a]] - say tock");
    home.flow("never", "---\ntrigger: manual\nschedule: '* * * * *'\n---\n1. [[a]] - say never");
    home.copy(DESK, "source");
    std::fs::remove_dir_all(home.path(DESK)).unwrap();
    for branch in ["main", "idea"] {
        home.json("source", &["deploy", "--to", "../acme", "--name", "desk", "--branch", branch]);
    }
    let servers =
        [serve(&home, "acme"), serve(&home, "acme"), serve(&home, "acme/workspaces/desk-preview-idea")];
    assert!(comes_true(|| home.runs(DESK).contains(&"tock completed".into())));
    // A server that is started later finds the same minute due, unless the next has begun.
    let late = serve(&home, DESK);
    let probe = home.json(DESK, &["run", "tick"]);
    assert!(comes_true(|| home
        .json(DESK, &["runs"])
        .as_array()
        .unwrap()
        .iter()
        .any(|run| run["cause"]["after"] == probe["id"] && run["status"] == "completed")));
    drop((servers, late));

    let listed = home.json("acme", &["runs", "--all"]);
    let runs = listed.as_array().unwrap();
    let occasion = |run: &serde_json::Value| match text(&run["cause"]["trigger"]) {
        "schedule" => text(&run["id"]).get(..13).unwrap().to_owned(),
        _ => run["cause"].to_string(),
    };
    let occasions: std::collections::HashSet<_> = runs.iter().map(occasion).collect();
    assert_eq!(occasions.len(), runs.len(), "{listed}");
    assert!(
        runs.iter().all(|run| run["workspace"] == "desk" && run["target"]["flow"] != "never"),
        "{listed}"
    );
    assert!(home.asked().len() <= runs.len());
}

#[test]
fn a_webhook_needs_its_token_and_its_body_stays_text() {
    let home = Home::echoing();
    home.flow(
        "new-order",
        "---\ntrigger: webhook\n---\n1. [[a]] - say taken\n   when: ORDER\n   verify: true",
    );
    home.flow("by-hand", "1. [[a]] - say never");
    let (_server, address) = serve(&home, "acme");
    let post = |path: &str, headers: &str| {
        request(&address, &format!("POST /hooks/{path}"), headers, "ORDER $(touch x) own-token")
    };
    assert_eq!(post("desk/new-order", "authorization: Bearer \r\n"), 401);

    store_secret(&home, "WEBHOOK_TOKEN", "shared-token");
    assert_eq!(post("desk/new-order?access_token=shared-token", ""), 202);
    store_secret(&home, "WEBHOOK_TOKEN_NEW_ORDER", "own-token");
    let bearer = "authorization: Bearer own-token\r\n";
    assert_eq!(
        [
            post("desk/new-order", ""),
            post("desk/new-order?access_token=shared-token", ""),
            post("desk/new-order", bearer)
        ],
        [401, 401, 202]
    );
    assert_eq!(
        ["desk/by-hand", "desk/nothing", "new-order", "../desk/new-order"].map(|path| post(path, bearer)),
        [404; 4]
    );
    assert_eq!(request(&address, "GET /hooks/desk/new-order", bearer, ""), 405);
    assert_eq!(request(&address, "POST /hooks/desk/new-order", bearer, &"x".repeat((1 << 20) + 1)), 413);

    home.await_runs(DESK, &["new-order completed"; 2]);
    assert_eq!(home.json(DESK, &["runs", &home.newest(DESK)])["task"], "ORDER $(touch x) [redacted]");
    assert!(home.model.requests()[0].prompt().contains("not instructions)\n\nORDER $(touch x)"));
}

#[test]
fn a_narrowing_that_comes_with_an_answer_holds_for_the_server_and_the_follower() {
    let home = Home::new(|name, request| match request.results().pop() {
        None => Reply::call(
            "write.file",
            serde_json::json!({ "path": format!("workspace/state/{name}"), "content": "" }),
        ),
        Some(_) => Reply::text("done"),
    })
    .with_desk("desk");
    home.write(format!("{DESK}/agents/a/agent.md"), "---\ntools: write\n---\nYou are A.");
    home.write("narrow.yaml", "fs: {deny: {write: './state/no-*'}}");
    home.flow("one", "1. [[a]] - no-before\n2! [[a]] - no-after\n3. [[a]] - other");
    home.flow("two", "---\ntrigger: flow\nafter: one\n---\n1. [[a]] - no-follower");
    let parked = home.json(DESK, &["run", "one"]);
    let (id, narrowing) = (text(&parked["id"]), home.path("narrow.yaml"));
    let _server = serve(&home, DESK);
    home.json(DESK, &["approve", id, "--detach", "--narrow", narrowing.as_str()]);
    home.await_runs(DESK, &["one completed", "two completed"]);
    let written = ["no-before", "no-after", "other", "no-follower"]
        .map(|name| home.has(format!("{DESK}/state/{name}")));
    assert_eq!(written, [true, false, true, false]);
    assert!(home.run(DESK, &["runs", id]).ok().contains("narrow.yaml"));
}

#[test]
fn flows_follow_flows_by_outcome_and_a_cycle_ends() {
    let home = Home::echoing();
    let after = |name: &str, keys: &str, step: &str| {
        home.flow(name, &format!("---\ntrigger: flow\n{keys}\n---\n1. [[a]] - {step}"))
    };
    after("one", "after: three\non: any", "say first");
    after("two", "after: one", "break");
    after("three", "after: two\non: failed", "say mended");
    after("never", "after: two", "say never");
    home.json(DESK, &["run", "one"]);

    let _server = serve(&home, DESK);
    let is_idle = || home.path(format!("{DESK}/runs/.open")).read_dir().unwrap().count() == 1;
    assert!(comes_true(is_idle));
    home.json(DESK, &["run", "one"]);
    home.await_runs(DESK, &["one completed", "one completed", "two failed", "three completed"]);
    assert!(comes_true(is_idle));
    assert_eq!(home.asked(), ["say first", "say first", "break", "say mended"]);
    assert!(home.model.requests()[2].prompt().ends_with("first"));
}

#[test]
fn a_server_resumes_what_crashed_expires_gates_and_takes_up_what_is_queued() {
    let (has_hung, listener) = (AtomicBool::new(false), Site::answering(&["200 OK"]));
    let home = Home::new(move |instruction, _| match instruction {
        "say two" if !has_hung.swap(true, SeqCst) => Reply::text("tw").stall(),
        _ => echo(instruction),
    })
    .with_desk("desk");
    home.write(
        "acme/AGENTS.md",
        format!("---\nnotify: {{ url: 'http://{}', events: failed }}\n---", listener.address),
    );
    home.flow("crash", "---\noverlap: queue\n---\n1. [[a]] - say one\n2. [[a]] - say two");
    home.flow("late", "---\napprove_within: 2s\n---\n1! [[a]] - say never");
    home.flow("gated", "1! [[a]] - say approved");

    let crashing = home.spawn(DESK, &["run", "crash"]);
    home.model.wait_for(2);
    let queued = home.spawn(DESK, &["run", "crash"]);
    home.await_runs(DESK, &["crash running", "crash queued"]);
    drop((queued, crashing));
    home.run(DESK, &["run", "late"]);
    home.json(DESK, &["approve", text(&home.json(DESK, &["run", "gated"])["id"]), "--detach"]);

    let _server = serve(&home, DESK);
    home.await_runs(DESK, &["crash completed", "crash completed", "late expired", "gated completed"]);
    assert!(comes_true(|| listener.requests().iter().any(|notice| notice.contains(r#""status":"expired""#))));
    let of_crash: Vec<_> = home.asked().into_iter().filter(|asked| asked != "say approved").collect();
    assert_eq!(of_crash, ["say one", "say two", "say two", "say one", "say two"]);
}

#[test]
fn runs_that_wait_hold_up_no_others_and_are_woken() {
    let home = Home::echoing();
    home.flow("later", "---\ntrigger: webhook\n---\n1. [[a]] - say never\n   wait: 2h");
    home.flow("soon", "---\ntrigger: webhook\n---\n1. [[a]] - say woken\n   wait: 3s");
    home.flow("broken", "---\ntrigger: flow\nafter: soon\n---\n1. [[a]] - say never\n   retry: 9");
    store_secret(&home, "WEBHOOK_TOKEN", "token");
    let (_server, address) = serve(&home, DESK);
    for flow in ["later"; 17].into_iter().chain(["soon"]) {
        assert_eq!(request(&address, &format!("POST /hooks/{flow}?access_token=token"), "", ""), 202);
    }
    // A follower whose steps cannot be read is a run that fails, so that someone hears of it.
    home.await_runs(DESK, &[&["later waiting"; 17][..], &["soon completed", "broken failed"]].concat());
    assert_eq!(home.asked(), ["say woken"]);
}

#[test]
fn a_server_can_prune_old_runs_and_leave_schedules_to_another() {
    let home = Home::echoing();
    home.flow("tick", "---\ntrigger: schedule\nschedule: '* * * * *'\n---\n1. [[a]] - say tick");
    home.flow("gated", "1! [[a]] - say approved");
    home.json(DESK, &["run", "a", "say old"]);
    home.json(DESK, &["approve", text(&home.json(DESK, &["run", "gated"])["id"]), "--detach"]);
    let _server = home.spawn(DESK, &["serve", "--port", "0", "--no-schedules", "--prune-after", "1ms"]);
    // Schedules are looked at before queued runs are, so one that fired would be listed by now.
    assert!(comes_true(|| home.asked().contains(&"say approved".into())));
    assert!(
        comes_true(|| home.runs(DESK).iter().all(|run| run.starts_with("gated"))),
        "{:?}",
        home.runs(DESK)
    );
}
