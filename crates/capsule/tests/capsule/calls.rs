use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use bailiwick_capsule::{Capsule, ErrorKind, Event, Kit, Sandboxed, Tool, wire};
use bailiwick_sandbox::Sandbox;
use serde_json::{Value, json};
use test_support::eventually;

use crate::fixture::{Project, layer};

#[test]
fn ten_thousand_calls_in_flight_get_their_own_replies() {
    let project = Project::new(json!({}));
    let capsule = project.capsule();
    let calls: Vec<_> = (0..10_000).map(|number| capsule.start("echo", &json!(number)).unwrap()).collect();
    for (number, call) in calls.into_iter().enumerate().rev() {
        assert_eq!(call.wait().unwrap(), number);
    }
    assert_eq!(project.guests(), (1, 0));
}

#[test]
fn many_threads_share_one_guest_past_a_slow_call() {
    let project = Project::new(json!({}));
    let capsule = project.capsule();
    let slow = capsule.start("sleep", &json!(50_000)).unwrap();
    let canceller = slow.canceller();
    let waiter = thread::spawn(|| slow.wait());
    thread::scope(|scope| {
        for thread in 0..16 {
            let capsule = &capsule;
            scope.spawn(move || {
                (0..300)
                    .map(|n| json!([thread, n]))
                    .for_each(|own| assert_eq!(capsule.call("echo", &own).unwrap(), own))
            });
        }
    });
    canceller.cancel();
    assert_eq!(waiter.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    capsule.call("echo", &json!(1)).unwrap();
    assert_eq!(project.guests(), (1, 0), "a tool that stops when asked keeps its guest");
}

#[test]
fn a_call_can_be_awaited() {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let project = Project::new(json!({}));
    let (capsule, waker) = (project.capsule(), Waker::from(Arc::new(Unpark(thread::current()))));
    let mut call = pin!(capsule.start("count", &json!(100)).unwrap());
    let result = loop {
        match call.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(result) => break result,
            Poll::Pending => thread::park(),
        }
    };
    assert_eq!(result.unwrap(), (1..=100).collect::<Value>());
}

#[test]
fn a_stream_waits_for_its_reader() {
    let project = Project::new(json!({}));
    let capsule = project.capsule();
    let stream = capsule.start("count", &json!(1000)).unwrap();
    eventually(|| capsule.call("tally", &Value::Null).unwrap() == wire::WINDOW);
    capsule.call("sleep", &json!(50)).unwrap();
    assert_eq!(capsule.call("tally", &Value::Null).unwrap(), wire::WINDOW);
    assert!(stream.map(Result::unwrap).eq((1..=1000).map(Value::from)));
    assert_eq!(capsule.call("count", &json!(0)).unwrap(), json!([]));
}

#[test]
fn an_input_too_long_for_a_frame_is_refused_before_any_guest_starts() {
    let project = Project::new(json!({}));
    let error = project.capsule().call("echo", &"x".repeat(wire::MAX_FRAME).into());
    assert!(error.unwrap_err().to_string().contains("64 MiB"));
    assert_eq!(project.guests(), (0, 0));
}

#[test]
fn a_reload_serves_new_calls_while_old_ones_finish() {
    let project = Project::new(json!({}));
    let capsule = project.capsule();
    let (old, second) = (capsule.start("sleep", &json!(300)).unwrap(), project.kit("second"));
    capsule.reload([second.clone()]).unwrap();
    assert_eq!(capsule.call("edition", &Value::Null).unwrap(), "second");
    assert_eq!(old.wait().unwrap(), "first");
    eventually(|| project.guests() == (2, 1));

    assert_eq!(capsule.reload([second.clone(), second.clone()]).unwrap_err().0, "echo");
    capsule.reload([second]).unwrap();
    capsule.call("edition", &Value::Null).unwrap();
    assert_eq!(project.guests(), (2, 1));
    capsule.reload([]).unwrap();
    assert_eq!(capsule.call("edition", &Value::Null).unwrap_err().kind(), ErrorKind::UnknownTool);
}

#[test]
fn a_narrowed_call_cannot_read_what_a_wider_one_beside_it_can() {
    let project = Project::new(json!({ "fs": { "read": "." } }));
    let wide = project.capsule();
    let narrow = wide.narrow(layer(json!({ "fs": { "read": false, "write": false } }))).unwrap();
    let beside = wide.start("sleep", &json!(50_000)).unwrap();
    assert_eq!(wide.call("read", &json!("note")).unwrap(), "hello");
    assert_eq!(wide.call("nested", &json!(["read", "note"])).unwrap(), "hello");
    assert!(narrow.call("read", &json!("note")).unwrap_err().to_string().contains("os error"));
    assert!(narrow.call("nested", &json!(["read", "note"])).unwrap_err().to_string().contains("os error"));
    assert!(wide.call("write", &json!("note")).unwrap_err().to_string().contains("os error"));
    assert_eq!(project.folder.read("note"), "hello");
    drop(beside);
}

#[test]
fn the_pool_is_bounded_and_ends_with_the_capsule() {
    let project = Project::new(json!({}));
    let capsule = project.builder().pool_size(2).build().unwrap();
    let narrowed =
        |n: u32| capsule.narrow(layer(json!({ "tools": { "deny": format!("other{n}") } }))).unwrap();
    let calls: Vec<_> = (0..6).map(|n| narrowed(n).start("sleep", &json!(20)).unwrap()).collect();
    calls.into_iter().for_each(|call| assert_eq!(call.wait().unwrap(), "first"));
    narrowed(5).call("echo", &json!(1)).unwrap();
    eventually(|| project.guests() == (6, 4));
    drop(capsule);
    assert_eq!(project.guests(), (6, 6));
}

#[test]
fn a_tool_calls_back_to_the_host() {
    let project = Project::new(json!({ "tools": { "deny": "read" } }));
    let capsule = project.builder().method("twice", |input, _| Ok(json!([input, input]))).build().unwrap();
    assert_eq!(capsule.call("ask", &json!(["twice", 4])).unwrap(), json!([4, 4]));
    assert!(
        capsule.call("ask", &json!(["thrice", 4])).unwrap_err().to_string().contains("no method `thrice`")
    );
    assert!(
        capsule.call("nested", &json!(["read", "note"])).unwrap_err().to_string().contains("does not allow")
    );
}

#[test]
fn events_carry_their_call_and_no_secret() {
    let project = Project::new(json!({}));
    let capsule = project.builder().secret("hunter2").build().unwrap();
    capsule.call("print", &json!(["raw hunter2", 1])).unwrap();
    let call = capsule.start("say", &json!("key hunter2")).unwrap();
    let (id, error) = (call.id(), call.wait().unwrap_err());
    assert_eq!((error.to_string().as_str(), error.output()), ("key [redacted]", "key [redacted]"));

    let events = project.events();
    assert!(matches!(&events[events.len() - 3..], [
        Event::Called { call: first, .. },
        Event::Output { call: Some(second), .. },
        Event::Finished { call: third, error: Some(_), .. },
    ] if [*first, *second, *third] == [id; 3]));
    let text = serde_json::to_string(&events).unwrap();
    assert!(text.contains("raw [redacted]\\n") && !text.contains("hunter2"), "{text}");
}

#[test]
fn the_python_guest_in_the_docs_works() {
    let page = include_str!("../../../../docs/wire.md");
    let source = page.split_once("```python").unwrap().1.split_once("```").unwrap().0;
    let Project { policy, folder: _folder, .. } = Project::new(json!({}));
    let launcher = Sandboxed::new(Sandbox::new(policy.clone()), "/usr/bin/python3").args(["-c", source]);
    let capsule =
        Capsule::builder(policy).kit(Kit::new(launcher, [Tool::new("echo", json!({}))])).build().unwrap();
    assert_eq!(capsule.call("echo", &json!(["🦀", 1])).unwrap(), json!(["🦀", 1]));
}

#[test]
fn a_call_that_is_held_back_for_a_batch_runs_though_the_host_never_waits() {
    let project = Project::new(json!({ "fs": { "write": "." } }));
    let capsule = project.capsule();
    for round in 0..20 {
        let untaken = capsule.start("echo", &json!(0)).unwrap();
        capsule.call("sleep", &json!(1)).unwrap();
        let file = project.folder.path(format!("made-{round}"));
        let unawaited = capsule.start("write", &json!(file)).unwrap();
        eventually(|| file.exists());
        drop((untaken, unawaited));
    }
}
