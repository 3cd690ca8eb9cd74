//! Gates, cancelling, interrupting and overlap.

use bailiwick_runtime::Cancel;
use bailiwick_runtime::flow::{Error, Target};
use bailiwick_runtime::runs::{Answer, Status, Time};
use scripted_model::Reply;

use crate::{Desk, assert_completed, assert_failed, echo, statuses, work};

#[test]
fn a_gate_parks_the_run_and_its_answer_reaches_the_steps() {
    let desk = Desk::echoing()
        .with("storage/letter.md", "")
        .with("storage/old/letter.md", "")
        .with("storage/notes.txt", "");
    let parked = desk.flow("1. [[a]] - say draft\n2. [[b]] - say sent\n   ask: Which day?\n   preview: *.md\n2. [[a]] - say beside\n3. [[a]] - say filed");
    assert_eq!(statuses(&parked), ["1 completed", "2.1 awaiting-approval", "2.2 completed"]);
    let gate = &parked.run.gates[0];
    assert_eq!((gate.question.as_deref(), gate.previous.as_str()), (Some("Which day?"), "draft"));
    assert_eq!(gate.preview, ["storage/letter.md"]);

    // The run keeps the flow that it began with.
    desk.write("flows/main.md", "1. [[a]] - say changed");
    assert_eq!(work(desk.runner().resume(&parked.run.id).unwrap()).run.status, Status::AwaitingApproval);
    assert_completed(&work(
        desk.runner().answer(&parked.run.id, None, Answer::approve(Some("Friday".into()))).unwrap(),
    ));
    assert_eq!(desk.asked(), ["say draft", "say beside", "say sent", "say filed"]);
    assert!(
        ["say sent", "say filed"]
            .iter()
            .all(|step| desk.message(step).contains("Question: Which day?\nAnswer: Friday"))
    );
    assert!(matches!(
        desk.runner().answer(&parked.run.id, None, Answer::approve(None)),
        Err(Error::Status { .. })
    ));
}

#[test]
fn a_rejection_ends_the_run_unless_the_step_may_fail() {
    let desk = Desk::echoing().with("flows/inner.md", "1! [[a]] - say never");
    let reject = |flow: &str| {
        work(
            desk.runner()
                .answer(&desk.flow(flow).run.id, None, Answer::reject(Some("too dear".into())))
                .unwrap(),
        )
    };
    for step in ["1! [[a]] - say never", "1. [[flow:inner]]"] {
        let rejected = reject(&format!("{step}\n   retry: 2\n   on-fail: b"));
        assert_eq!(rejected.run.status, Status::Rejected);
        assert_failed(&rejected, "it was rejected: too dear");
        assert_eq!(
            work(desk.runner().resume(&rejected.run.id).unwrap()).run.status,
            Status::AwaitingApproval
        );
    }
    assert_eq!(statuses(&reject("1?! [[a]] - say never\n2. [[a]] - say on")), ["1 rejected", "2 completed"]);
    assert_eq!(desk.asked(), ["say on"]);
}

#[test]
fn each_of_several_gates_needs_its_own_answer() {
    let desk = Desk::echoing().with("flows/inner.md", "1. [[b]] - say before\n2! [[b]] - say inner");
    let id = desk.flow("1! [[a]] - say outer\n1. [[flow:inner]]").run.id;
    let approve = |step| desk.runner().answer(&id, step, Answer::approve(None)).map(work);
    assert_eq!(
        approve(None).unwrap_err().to_string(),
        "say which gate this answers; the run waits at step 1.1 and at step 1.2/2"
    );
    assert_eq!(approve(Some("1.2/2")).unwrap().run.gates.len(), 1);
    assert_completed(&approve(None).unwrap());
    assert_eq!(desk.asked(), ["say before", "say inner", "say outer"]);
}

#[test]
fn a_gate_in_a_loop_asks_in_each_round() {
    let desk = Desk::echoing();
    let id = desk.flow("1! [[a]] - say x\n   loop: 1").run.id;
    let approve = || work(desk.runner().answer(&id, None, Answer::approve(None)).unwrap());
    assert_eq!(approve().run.gates[0].step, "1@2");
    assert_completed(&approve());
}

#[test]
fn a_gate_expires_with_no_process_alive() {
    let desk = Desk::echoing();
    let within = |time: &str, step: &str| {
        desk.flow(&format!(
            "---\napprove_within: {time}\noverlap: skip\n---\n{step} [[a]] - say never\n2. [[a]] - say on"
        ))
        .run
    };
    let id = within("50ms", "1!").id;
    while desk.runner().runs().show(&id).unwrap().run.status != Status::Expired {
        std::thread::yield_now();
    }
    let optional = within("0", "1?!");
    assert!(matches!(desk.runner().answer(&id, None, Answer::approve(None)), Err(Error::Expired(_))));
    assert_eq!(statuses(&desk.runner().runs().show(&id).unwrap()), ["1 expired"]);
    assert_eq!(statuses(&work(desk.runner().resume(&optional.id).unwrap())), ["1 expired", "2 completed"]);
    assert!(within("1h", "1!").gates[0].expires > Some(Time::now()));
    assert_eq!(desk.asked(), ["say on"]);
}

#[test]
fn a_run_is_cancelled_whether_it_is_parked_or_running() {
    let desk = Desk::new(|_, _| Reply::text("hm").stall());
    let parked = desk.flow("1! [[a]] - never").run.id;
    assert_eq!(desk.runner().cancel(&parked).unwrap().status, Status::Cancelled);
    assert!(
        desk.runner().cancel(&parked).is_err()
            && desk.runner().answer(&parked, None, Answer::approve(None)).is_err()
    );

    desk.write("flows/main.md", "1? [[a]] - think\n   retry: 5\n2. [[a]] - never");
    let job = desk.runner().start(Target::Flow("main".into()), "").unwrap();
    let (id, working) = (job.run().id.clone(), std::thread::spawn(|| work(job)));
    desk.model.wait_for(1);
    assert!(matches!(desk.runner().resume(&id), Err(Error::Busy(_))));
    desk.runner().cancel(&id).unwrap();
    assert_eq!(statuses(&working.join().unwrap()), ["1 cancelled"]);
    assert_eq!(desk.asked(), ["think"]);
}

#[test]
fn a_host_that_stops_leaves_the_run_to_be_resumed() {
    let stop = Cancel::new();
    let signal = stop.clone();
    let desk = Desk::new(move |instruction, _| match instruction {
        "say two" if !signal.is_cancelled() => {
            signal.cancel();
            Reply::text("tw").stall()
        }
        _ => echo(instruction),
    })
    .with("flows/main.md", "1. [[a]] - say one\n2. [[a]] - say two");
    let stopped = desk.runner().start(Target::Flow("main".into()), "").unwrap().work(&stop, &|_| ()).unwrap();
    assert_eq!(
        (stopped.run.status, statuses(&stopped)),
        (Status::Interrupted, vec!["1 completed".into(), "2 interrupted".into()])
    );
    assert_completed(&work(desk.runner().resume(&stopped.run.id).unwrap()));
    assert_eq!(desk.asked(), ["say one", "say two", "say two"]);
}

#[test]
fn overlap_skips_or_queues_a_run_while_another_is_in_flight() {
    let desk = Desk::echoing();
    let first = desk.flow("---\noverlap: skip\n---\n1! [[a]] - say first").run.id;
    let skipped = desk.flow("---\noverlap: skip\n---\n1. [[a]] - say never").run;
    assert!(skipped.status == Status::Skipped && skipped.error.unwrap().contains(&first));

    desk.write("flows/main.md", "---\noverlap: queue\n---\n1. [[a]] - say second");
    let queued = desk.runner().start(Target::Flow("main".into()), "").unwrap();
    assert_eq!(queued.waits_for().unwrap(), Some(first.clone()));
    let waiting = std::thread::spawn(|| work(queued));
    assert_completed(&work(desk.runner().answer(&first, None, Answer::approve(None)).unwrap()));
    assert_completed(&waiting.join().unwrap());
    assert_eq!(desk.asked(), ["say first", "say second"]);
}

#[test]
fn a_gate_closes_with_the_called_flow_that_it_is_in() {
    let desk = Desk::echoing().with("flows/inner.md", "1! [[a]] - say one\n1! [[b]] - say other");
    let id = desk.flow("1? [[flow:inner]]\n2! [[a]] - say on").run.id;
    let parked = work(desk.runner().answer(&id, Some("1/1.1"), Answer::reject(None)).unwrap());
    assert_eq!(statuses(&parked), ["1 rejected", "1/1.1 rejected", "1/1.2 cancelled", "2 awaiting-approval"]);
}

#[test]
fn a_gate_shows_its_items_and_approves_no_others() {
    let desk = Desk::echoing().with("storage/lists/to.csv", "name\nann\nbob\n");
    let parked = desk
        .flow("1! [[a]] - say mailed\n   each: rows of storage/lists/to.csv\n   preview: lists/, letter.md")
        .run;
    let gate = &parked.gates[0];
    assert_eq!([&gate.items[..], &gate.unmatched].concat(), ["name: ann", "name: bob", "letter.md"]);
    assert_eq!(gate.preview, ["storage/lists/to.csv"]);
    desk.write("storage/lists/to.csv", "name\nann\nbob\neve\n");
    assert_completed(&work(desk.runner().answer(&parked.id, None, Answer::approve(None)).unwrap()));
    assert_eq!(desk.asked().len(), 2);
}

#[test]
fn a_run_that_has_begun_keeps_its_turn_over_an_older_one_that_is_resumed() {
    let (desk, flow) = (
        Desk::echoing(),
        "---\noverlap: queue\n---\n1. [[a]] - say x\n   verify: file: state/ready\n2! [[a]] - say y",
    );
    let older = desk.flow(flow).run.id;
    desk.write("state/ready", "");
    let parked = desk.flow(flow).run.id;
    let resumed = desk.runner().resume(&older).unwrap();
    let approved = desk.runner().answer(&parked, None, Answer::approve(None)).unwrap();
    assert_eq!([resumed.waits_for().unwrap(), approved.waits_for().unwrap()], [Some(parked), None]);
}
