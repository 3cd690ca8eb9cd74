use std::time::Duration;

use bailiwick_capsule::{ErrorKind, Event};
use serde_json::{Value, json};
use test_support::eventually;

use crate::fixture::Project;

#[test]
fn a_panic_fails_its_call_and_keeps_the_guest() {
    let project = Project::new(json!({}));
    let capsule = project.capsule();
    let error = capsule.call("panic", &Value::Null).unwrap_err();
    assert_eq!(
        (error.kind(), error.to_string()),
        (ErrorKind::Failed, "the tool panicked: out of cheese".into())
    );
    assert_eq!(capsule.call("echo", &json!(1)).unwrap(), 1);
    assert_eq!(project.guests(), (1, 0));
}

#[test]
fn a_crash_fails_the_calls_that_it_hit_and_none_runs_again() {
    let project = Project::new(json!({}));
    let capsule = project.capsule();
    let bystander = capsule.start("sleep", &json!(50_000)).unwrap();
    let error = capsule.call("exit", &Value::Null).unwrap_err();
    assert_eq!(
        (error.kind(), error.to_string()),
        (ErrorKind::Crashed, "the tool's process exited with code 3".into())
    );
    assert!(error.output().ends_with("last words\n"), "{error:?}");
    assert_eq!(bystander.wait().unwrap_err().kind(), ErrorKind::Crashed);
    assert_eq!(project.guests(), (1, 1));
    assert_eq!(capsule.call("echo", &json!(1)).unwrap(), 1);
    assert!(project.events().iter().any(|event| matches!(event, Event::GuestStarted { restart: true, .. })));
}

#[test]
fn a_hang_times_out_and_costs_the_guest_once_the_others_are_done() {
    let project = Project::new(json!({}));
    let capsule = project.capsule();
    capsule.call("echo", &json!(1)).unwrap();
    let bystander = capsule.start("sleep", &json!(1000)).unwrap();
    let error = capsule.with_timeout(Duration::from_millis(100)).call("spin", &Value::Null).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert_eq!(capsule.call("echo", &json!(1)).unwrap(), 1);
    assert_eq!(bystander.wait().unwrap(), "first");
    eventually(|| project.guests() == (2, 1));
}

#[test]
fn a_tool_that_ignores_a_cancel_is_killed() {
    let project = Project::new(json!({}));
    let capsule = project.capsule();
    let call = capsule.start("spin", &Value::Null).unwrap();
    capsule.call("sleep", &json!(100)).unwrap();
    drop(call);
    eventually(|| project.guests() == (1, 1));
}

#[test]
fn a_memory_blow_up_ends_at_the_limit() {
    let project = Project::new(json!({ "limits": { "memory": "200MiB" } }));
    let capsule = project.capsule();
    let error = capsule.call("bloat", &Value::Null).unwrap_err();
    assert!(error.to_string().contains("memory"), "{error:?}");
    assert_eq!(capsule.call("echo", &json!(1)).unwrap(), 1);
}

#[test]
fn the_wall_limit_bounds_each_call_and_not_the_capsule() {
    let project = Project::new(json!({ "limits": { "wall": "2s" } }));
    let capsule = project.capsule();
    (0..3).for_each(|_| assert_eq!(capsule.call("sleep", &json!(800)).unwrap(), "first"));
    assert!(capsule.call("sleep", &json!(50_000)).is_err());
}

#[test]
fn a_crash_loop_backs_off() {
    let project = Project::new(json!({}));
    let capsule = project.capsule();
    (0..7)
        .for_each(|_| assert_eq!(capsule.call("exit", &Value::Null).unwrap_err().kind(), ErrorKind::Crashed));
    let error = capsule.with_timeout(Duration::from_millis(1)).call("echo", &json!(1)).unwrap_err();
    assert_eq!((error.kind(), project.guests().0), (ErrorKind::Unavailable, 7));
    assert_eq!(capsule.call("echo", &json!(1)).unwrap(), 1);
}
