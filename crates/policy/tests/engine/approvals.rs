use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bailiwick_policy::{Answer, Approvals, Policy, Question, RefusalCause, Request};
use serde_json::json;

use crate::{layer, policy};

fn asking() -> Policy {
    policy(json!({"tools": {"escalate": "deploy.*", "deny": "deploy.drop"}}))
}

fn call(approvals: &Approvals, policy: &Policy, tool: &str) -> Result<(), RefusalCause> {
    let request = Request::Tool(tool.to_owned());
    approvals.settle(&request, &policy.decide(&request)).map_err(|refusal| refusal.cause)
}

fn always(answer: Answer) -> (Approvals, Arc<AtomicUsize>) {
    let asked = Arc::new(AtomicUsize::new(0));
    let counter = asked.clone();
    let approver = move |_: &Question| {
        counter.fetch_add(1, Ordering::SeqCst);
        Ok(answer)
    };
    (Approvals::new(approver), asked)
}

#[test]
fn only_a_session_answer_is_remembered_and_only_for_that_request() {
    for (answer, questions) in [(Answer::Once, 3), (Answer::Session, 2)] {
        let (approvals, asked) = always(answer);
        for tool in ["time.now", "deploy.run", "deploy.run", "deploy.undo"] {
            assert_eq!(call(&approvals.clone(), &asking(), tool), Ok(()));
        }
        assert_eq!(asked.load(Ordering::SeqCst), questions);
    }
}

#[test]
fn no_approval_passes_a_deny() {
    let (approvals, asked) = always(Answer::Session);
    assert_eq!(call(&approvals, &asking(), "deploy.run"), Ok(()));
    let narrowed = asking().narrow(layer(json!({"tools": {"deny": "deploy.run"}}))).unwrap();
    assert_eq!(call(&approvals, &narrowed, "deploy.run"), Err(RefusalCause::Denied));
    assert_eq!(call(&approvals, &asking(), "deploy.drop"), Err(RefusalCause::Denied));
    assert_eq!(asked.load(Ordering::SeqCst), 1);
}

#[test]
fn each_way_of_not_saying_yes_has_its_own_reason() {
    let silent = Approvals::new(|_: &Question| {
        loop {
            std::thread::park();
        }
    });
    for (approvals, cause) in [
        (Approvals::none(), RefusalCause::NoApprover),
        (always(Answer::No).0, RefusalCause::Declined),
        (
            Approvals::new(|_: &Question| Err("no terminal".into())),
            RefusalCause::ApproverFailed("no terminal".into()),
        ),
        (
            Approvals::new(|_: &Question| panic!("on purpose")),
            RefusalCause::ApproverFailed("it panicked".into()),
        ),
        (silent.with_timeout(Duration::from_millis(10)), RefusalCause::TimedOut),
    ] {
        assert_eq!(call(&approvals, &asking(), "deploy.run"), Err(cause));
    }
}
