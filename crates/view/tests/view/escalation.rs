//! Requests that wait for an approver.

use std::error::Error;
use std::fs;
use std::sync::{Mutex, mpsc};
use std::thread;

use bailiwick_policy::{Answer, Approvals, Question, RefusalCause, Request};
use serde_json::json;

use crate::fixture::{Host, Mounted, Python, errno, isolated};

/// An approver that the test plays.
struct Person {
    questions: mpsc::Receiver<Request>,
    answers: mpsc::Sender<Answer>,
}

fn escalating(host: &Host, escalate: &[&str]) -> (Mounted, Person) {
    let ((ask, questions), (answers, answered)) = (mpsc::channel(), mpsc::channel());
    let answered = Mutex::new(answered);
    let approver = move |question: &Question| -> Result<Answer, Box<dyn Error + Send + Sync>> {
        ask.send(question.request.clone())?;
        Ok(answered.lock().unwrap().recv()?)
    };
    let rules = json!({"write": ["./**"], "escalate": escalate});
    (
        host.view(rules, |builder| builder.approvals(Approvals::new(approver))).warm(),
        Person { questions, answers },
    )
}

isolated! {
    fn each_open_is_asked_about_until_the_answer_is_for_the_session() {
        let host = Host::with(&["a.pem"]);
        let (view, person) = escalating(&host, &["*.pem"]);
        for answer in [Answer::Once, Answer::No, Answer::Session] {
            person.answers.send(answer).unwrap();
        }
        assert_eq!(view.list(""), ["a.pem"]);
        assert_eq!(view.read("a.pem").unwrap(), "a.pem");
        view.refused(view.read("a.pem"), "*.pem");
        (0..3).for_each(|_| assert_eq!(view.read("a.pem").unwrap(), "a.pem"));
        assert_eq!(person.questions.try_iter().collect::<Vec<_>>(), vec![Request::Read("/w/a.pem".into()); 3]);
    }

    fn with_no_approver_it_is_refused() {
        let host = Host::with(&["a.pem"]);
        let attempt = |view: &Mounted, new| [errno(view.read("a.pem")), errno(fs::write(view.at(new), ""))];
        assert_eq!(attempt(&host.denying(&[]), "b.pem"), [0; 2]);
        let view = host.view(json!({"write": ["./**"], "escalate": ["*.pem"]}), |builder| builder);
        assert_eq!(attempt(&view, "c.pem"), [libc::EACCES; 2]);
        let refusals = view.take_refusals();
        assert_eq!(refusals.len(), 2);
        assert!(refusals.iter().all(|refusal| matches!(refusal.cause, RefusalCause::NoApprover)));
        assert!(refusals.iter().all(|refusal| refusal.ruling.reason.contains("*.pem")));
    }

    fn a_waiting_call_holds_up_no_other_even_in_its_folder() {
        let calls: [fn(&Mounted) -> std::io::Result<()>; 7] = [
            |view| view.read("d/a.pem").map(drop),
            |view| fs::write(view.at("d/new.pem"), "new"),
            |view| fs::write(view.at("top.pem"), "new"),
            |view| fs::create_dir(view.at("d/folder.pem")),
            |view| view.rename("d/a.pem", "moved"),
            |view| fs::hard_link(view.at("moved"), view.at("d/linked.pem")),
            |view| fs::remove_file(view.at("d/new.pem")),
        ];
        let host = Host::with(&["d/a.pem"]);
        let (view, person) = escalating(&host, &["*.pem"]);
        for (index, call) in calls.into_iter().enumerate() {
            thread::scope(|scope| {
                let waiting = scope.spawn(|| call(&view));
                person.questions.recv().unwrap();
                for folder in ["", "d"] {
                    fs::write(view.at(folder).join(index.to_string()), "").unwrap();
                    assert!(view.list(folder).contains(&index.to_string()));
                }
                assert!(!waiting.is_finished());
                person.answers.send(Answer::Once).unwrap();
                waiting.join().unwrap().unwrap();
            });
            assert!(person.questions.try_recv().is_err(), "call {index} was asked about twice");
        }
        assert_eq!(fs::read_to_string(host.at("d/linked.pem")).unwrap(), "d/a.pem");
    }

    fn an_approved_listing_is_not_served_again_from_the_cache() {
        let host = Host::with(&["private/a"]);
        let (view, person) = escalating(&host, &["private/"]);
        person.answers.send(Answer::Once).unwrap();
        assert_eq!(view.list("private"), ["a"]);
        person.answers.send(Answer::No).unwrap();
        view.refused(fs::read_dir(view.at("private")).unwrap().next().unwrap(), "private/");
    }

    fn a_waiting_caller_can_be_killed_and_its_call_is_not_made() {
        let host = Host::with(&[]);
        let (view, person) = escalating(&host, &["*.pem"]);
        let mut caller = Python::at(&view.at(""));
        caller.send("open('a.pem', 'w')");
        person.questions.recv().unwrap();
        drop(caller);
        person.answers.send(Answer::Once).unwrap();
        assert!(view.list("").is_empty());
    }

    fn dropping_the_view_fails_a_waiting_call() {
        let host = Host::with(&["a.pem"]);
        let (mut view, person) = escalating(&host, &["*.pem"]);
        let path = view.at("a.pem");
        let waiting = thread::spawn(|| fs::read(path));
        person.questions.recv().unwrap();
        view.view = None;
        assert_eq!(errno(waiting.join().unwrap()), libc::ENOTCONN);
    }
}
