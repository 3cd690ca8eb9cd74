use std::sync::{Arc, Mutex};
use std::time::Duration;

use bailiwick_capsule::{BoxError, ErrorKind};
use bailiwick_policy::{Answer, Approvals, Question, RefusalCause};
use serde_json::json;

use crate::fixture::Project;

#[test]
fn the_rule_comes_first_then_the_schema_and_nothing_runs() {
    let project = Project::new(json!({ "tools": { "deny": "ec*" } }));
    let capsule = project.capsule();
    let error = capsule.call("echo", &json!(1)).unwrap_err();
    assert_eq!(
        (error.kind(), error.to_string()),
        (ErrorKind::Refused, "the policy does not allow the agent to call echo".into())
    );
    assert_eq!(error.refusal().unwrap().ruling.rule.as_deref(), Some("ec*"));
    assert!(capsule.tools().iter().all(|tool| tool.name() != "echo"));

    let error = capsule.call("typed", &json!({ "n": "one" })).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert_eq!(error.to_string(), r#"bad input for `typed`: `n`: the value is not of type "number""#);
    assert_eq!(capsule.call("absent", &json!({})).unwrap_err().kind(), ErrorKind::UnknownTool);
    assert_eq!(project.guests(), (0, 0));
    assert_eq!(capsule.call("typed", &json!({ "n": 1 })).unwrap(), json!({ "n": 1 }));
}

#[test]
fn an_escalation_is_answered_once_for_the_session_or_not_at_all() {
    let project = Project::new(json!({ "tools": { "escalate": "typed" } }));
    let (answers, asked) =
        (Mutex::new(vec![Answer::Session, Answer::No, Answer::Once]), Arc::new(Mutex::new(Vec::new())));
    let log = asked.clone();
    let approver = move |question: &Question| -> Result<Answer, BoxError> {
        log.lock().unwrap().push((question.detail.clone().unwrap(), question.ruling.rule.clone().unwrap()));
        Ok(answers.lock().unwrap().pop().unwrap())
    };
    let capsule = project.builder().approvals(Approvals::new(approver)).build().unwrap();
    assert_eq!(capsule.call("typed", &json!({})).unwrap_err().kind(), ErrorKind::InvalidInput);
    let passed: Vec<_> = (0..4).map(|n| capsule.call("typed", &json!({ "n": n })).is_ok()).collect();
    assert_eq!(passed, [true, false, true, true]);
    assert_eq!(*asked.lock().unwrap(), [0, 1, 2].map(|n| (format!(r#"{{"n":{n}}}"#), "typed".to_owned())));
}

#[test]
fn no_approver_a_failing_one_and_a_silent_one_each_refuse() {
    let project = Project::new(json!({ "tools": { "escalate": "echo" } }));
    let failing = Approvals::new(|_: &Question| -> Result<Answer, BoxError> { Err("offline".into()) });
    let silent = Approvals::new(|_: &Question| -> Result<Answer, BoxError> {
        std::thread::sleep(Duration::from_secs(5));
        Ok(Answer::Once)
    });
    for (approvals, cause) in [
        (Approvals::none(), RefusalCause::NoApprover),
        (failing, RefusalCause::ApproverFailed("offline".into())),
        (silent.with_timeout(Duration::from_millis(20)), RefusalCause::TimedOut),
    ] {
        let error =
            project.builder().approvals(approvals).build().unwrap().call("echo", &json!(1)).unwrap_err();
        assert_eq!(error.refusal().unwrap().cause, cause);
    }
    assert_eq!(project.guests(), (0, 0));
}

#[test]
fn a_host_adds_escalations_by_input() {
    let project = Project::new(json!({}));
    let capsule =
        project.builder().escalate_if("large sums", |_, input| input.as_u64() > Some(100)).build().unwrap();
    assert_eq!(capsule.call("echo", &json!(100)).unwrap(), 100);
    assert_eq!(capsule.call("echo", &json!(101)).unwrap_err().refusal().unwrap().ruling.layer, "large sums");
}
