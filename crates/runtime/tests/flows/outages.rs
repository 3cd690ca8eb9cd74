//! An account that cannot be read for a time, as when its database is down.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use bailiwick_host::workspace::{Surroundings, Workspace};
use bailiwick_resolve::{Entry, Folder, Source, Stamp, Tier};
use bailiwick_runtime::Cancel;
use bailiwick_runtime::flow::{Runner, Target, Update};
use bailiwick_runtime::runs::{Cause, Status, Time};
use bailiwick_runtime::trigger::{Report, Triggers};

use crate::{Desk, assert_completed, echo, statuses};

#[derive(Debug)]
struct Unsteady {
    folder: Folder,
    is_down: Arc<AtomicBool>,
}

impl Source for Unsteady {
    fn name(&self) -> &str {
        "the account"
    }

    fn settle(&self) -> io::Result<Option<Arc<dyn Source>>> {
        if self.is_down.load(SeqCst) {
            Err(io::Error::other("down"))
        } else {
            Ok(Some(Arc::new(self.folder.clone())))
        }
    }

    fn list(&self, path: &str) -> io::Result<Vec<Entry>> {
        self.folder.list(path)
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        self.folder.read(path, limit)
    }

    fn stamp(&self, path: &str) -> Stamp {
        self.folder.stamp(path)
    }
}

fn unsteady(desk: &Desk, is_down: &Arc<AtomicBool>) -> Workspace {
    let account =
        Unsteady { folder: Folder::new(desk.root.ancestors().nth(2).unwrap()), is_down: is_down.clone() };
    let mut surroundings = Surroundings::new(&desk.root);
    surroundings.sources.push((Tier::Org, Arc::new(account)));
    Workspace::open(&surroundings).unwrap()
}

/// A desk whose account goes down in every model call.
fn failing_desk(flow: &str) -> (Desk, Runner, Arc<AtomicBool>) {
    let is_down = Arc::new(AtomicBool::new(false));
    let switch = is_down.clone();
    let desk = Desk::new(move |instruction, _| {
        switch.store(true, SeqCst);
        echo(instruction)
    });
    desk.write("flows/main.md", flow);
    let runner = Runner::new(unsteady(&desk, &is_down), desk.options.clone());
    (desk, runner, is_down)
}

#[test]
fn a_run_waits_out_each_outage_and_goes_on_under_the_account_as_it_then_is() {
    let (desk, runner, is_down) = failing_desk("1. [[a]] - say one\n   verify: true\n2? [[a]] - say two");
    let job = runner.start(Target::Flow("main".into()), "").unwrap();
    is_down.store(true, SeqCst);
    let recover = |update: Update<'_>| {
        if let Update::Outage(cause) = update {
            desk.write("../../AGENTS.md", &format!("Was {cause} after {} calls.", desk.asked().len()));
            is_down.store(false, SeqCst);
        }
    };
    let detail = job.work(&Cancel::new(), &recover).unwrap();
    assert_completed(&detail);
    assert_eq!(statuses(&detail), ["1 completed", "2 completed"]);
    assert!(detail.steps.iter().all(|step| step.tries.len() == 1));
    for (calls, request) in desk.model.requests().iter().enumerate() {
        assert!(request.system().starts_with(&format!("Was down after {calls} calls.")));
    }
}

#[test]
fn a_run_that_is_stopped_in_an_outage_can_be_resumed() {
    let (desk, runner, is_down) = failing_desk("1. [[a]] - say one\n2. [[a]] - say two");
    let (job, stop) = (runner.start(Target::Flow("main".into()), "").unwrap(), Cancel::new());
    let give_up = |update: Update<'_>| {
        if matches!(update, Update::Outage(_)) {
            stop.cancel();
        }
    };
    let run = job.work(&stop, &give_up).unwrap().run;
    assert_eq!(run.status, Status::Interrupted);
    is_down.store(false, SeqCst);
    assert_completed(&crate::work(runner.resume(&run.id).unwrap()));
    assert_eq!(desk.asked(), ["say one", "say two"]);
}

#[test]
fn a_schedule_that_comes_due_in_an_outage_fires_after_it() {
    let (desk, is_down, stop) = (Desk::echoing(), Arc::new(AtomicBool::new(true)), Cancel::new());
    let (recovered, (rested, rests)) = (is_down.clone(), mpsc::channel());
    let triggers =
        Triggers::new(unsteady(&desk, &is_down), desk.options.clone(), move |report| match report {
            Report::Fault { .. } => recovered.store(false, SeqCst),
            Report::Rested { run, .. } => rested.send(run.clone()).unwrap(),
            _ => {}
        });
    // Once an hour, in the present minute, which a server that starts looks back on. It must not be about to end.
    let clock = |field| Time::now().to_string().split([':', 'Z']).nth(field).unwrap().parse::<u8>().unwrap();
    while clock(2) >= 45 {
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    let schedule = format!("{} * * * *", clock(1));
    desk.write(
        "flows/main.md",
        &format!("---\ntrigger: schedule\nschedule: '{schedule}'\n---\n1. [[a]] - say due"),
    );
    let began = Time::now().to_string().replace(['-', ':'], "").replace('T', "-");
    let run = std::thread::scope(|scope| {
        scope.spawn(|| triggers.run(&stop));
        let run = rests.recv_timeout(std::time::Duration::from_secs(120));
        stop.cancel();
        run.unwrap()
    });
    assert_eq!((&run.cause, run.status), (&Cause::Schedule, Status::Completed));
    assert!(run.id <= began, "{} was not due by {began}", run.id);
}
