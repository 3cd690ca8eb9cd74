//! Every form of step, and every option.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use bailiwick_runtime::flow::Target;
use bailiwick_runtime::runs::Status;
use scripted_model::Reply;

use crate::{Desk, assert_completed, assert_failed, echo, statuses, work};

#[test]
fn equal_numbers_run_side_by_side_and_later_steps_get_their_replies() {
    let both = Barrier::new(2);
    let desk = Desk::new(move |instruction, _| {
        if instruction != "say done" {
            both.wait();
        }
        echo(instruction)
    });
    desk.write("flows/main.md", "10. [[b]] - say done\n2. [[a]] - say rye\n2. [[a]] - say spelt");
    let detail = work(desk.runner().start(Target::Flow("main".into()), "about bread").unwrap());
    assert_eq!(statuses(&detail), ["10 completed", "2.1 completed", "2.2 completed"]);
    assert_eq!(detail.reply.unwrap(), "done");
    assert_eq!(
        desk.message("say done"),
        "say done\n\n# The task\n\nabout bread\n\n# The reply of step 2 (a)\n\nrye\n\n# The reply of step 2 (a)\n\nspelt"
    );
}

#[test]
fn an_agent_with_a_task_is_a_run_and_gets_the_task_alone() {
    let desk = Desk::echoing();
    let detail = work(desk.runner().start(Target::Agent("a".into()), "say hello").unwrap());
    assert_eq!((detail.reply.as_deref(), desk.message("say hello").as_str()), (Some("hello"), "say hello"));
    assert_eq!(desk.runner().runs().show(&detail.run.id).unwrap(), detail);
}

#[test]
fn a_failure_ends_the_run_unless_the_step_may_fail() {
    let desk = Desk::echoing();
    let detail =
        desk.flow("1? [[a]] - break\n2. [[a]] - break again\n2. [[b]] - say kept\n3. [[a]] - say never");
    assert_failed(&detail, "step 2.1 (a): ");
    assert_eq!(statuses(&detail), ["1 failed", "2.1 failed", "2.2 completed"]);
}

#[test]
fn when_case_and_else_choose_by_the_previous_result() {
    let routes = "2. [[a]] - say bug\n   case: BUG\n2. [[a]] - say urgent\n   case: URGENT\n2. [[a]] - say other\n   else:\n\
                  2. [[b]] - say page\n   when: URGENT\n3. [[b]] - say never\n   when: BUG";
    for (verdict, reply) in
        [("URGENT|BUG: crash", "bug\n\npage"), ("URGENT", "urgent\n\npage"), ("no BUG here", "other")]
    {
        let detail = Desk::echoing().flow(&format!("1. [[a]] - say {verdict}\n{routes}"));
        assert_eq!(detail.reply.unwrap(), reply, "{verdict}");
    }
    let past_a_skipped_step = "1. [[a]] - say B\n2. [[a]] - say x\n   when: A\n3. [[a]] - say y\n   when: B";
    assert_eq!(
        statuses(&Desk::echoing().flow(past_a_skipped_step)),
        ["1 completed", "2 skipped", "3 completed"]
    );
}

#[test]
fn a_loop_repeats_the_previous_group_until_its_marker_stands_alone() {
    let reviews = AtomicUsize::new(0);
    let desk = Desk::new(move |instruction, _| match instruction {
        "review" => Reply::text(
            ["NOT APPROVED: too long", "APPROVED if shorter", "Good.\nAPPROVED"]
                [reviews.fetch_add(1, SeqCst)],
        ),
        _ => echo(instruction),
    });
    let detail = desk.flow(
        "1. [[a]] - say PROSE\n2. [[a]] - say draft\n   case: PROSE\n3. [[b]] - review\n   loop: 5\n   until: APPROVED\n4. [[a]] - say sent",
    );
    assert_completed(&detail);
    assert_eq!(
        desk.asked(),
        ["say PROSE", "say draft", "review", "say draft", "review", "say draft", "review", "say sent"]
    );
    let last_draft = desk.message("say draft");
    assert!(last_draft.contains("APPROVED if shorter") && !last_draft.contains("too long"), "{last_draft}");
}

#[test]
fn a_loop_that_runs_out_fails_and_one_with_no_marker_just_repeats() {
    let desk = Desk::echoing();
    let detail =
        desk.flow("1. [[a]] - say draft\n2. [[b]] - say no\n   loop: 1\n   until: YES\n3. [[a]] - say sent");
    assert_failed(&detail, "ran out without `YES`");
    assert_eq!(statuses(&detail), ["1 completed", "1@2 completed", "2 completed", "2@2 failed"]);
    assert_eq!(
        statuses(&desk.flow("1. [[a]] - say again\n   loop: 2")),
        ["1 completed", "1@2 completed", "1@3 completed"]
    );
}

/// Its model answers `one` with the item in brackets, and fails on the item `bad`.
fn fanning(each_call: impl Fn() + Send + Sync + 'static) -> Desk {
    Desk::new(move |instruction, request| {
        match request.prompt().split_once("# The one item that is yours\n\n") {
            Some((_, "bad")) => echo("break"),
            Some((_, item)) => {
                each_call();
                Reply::text(format!("<{}>", item.split("\n\n#").next().unwrap()))
            }
            None => echo(instruction),
        }
    })
}

#[test]
fn each_fans_out_over_lines_items_and_rows() {
    let desk =
        fanning(|| ()).with("storage/shops.csv", "\u{feff}shop,town\r\nQuay,\"Porto, N\"\r\nHill,Faro\r\n");
    let lines = desk.flow("1. [[a]] - say x||y|z\n2. [[b]] - one\n   each: lines\n   max: 2");
    assert_eq!((lines.reply.unwrap().as_str(), lines.steps[1].items_left_out), ("<x>\n\n<y>", 1));
    let items =
        desk.flow("1. [[a]] - say [\"x\", {\"n\": 12345678901234567890123}]\n   output: json\n2. [[b]] - one\n   each: items");
    assert_eq!(items.reply.unwrap(), "<x>\n\n<{\"n\": 12345678901234567890123}>");
    for path in ["storage/shops.csv", "workspace/storage/shops.csv", "../../storage/shops.csv"] {
        let rows = desk.flow(&format!("1. [[b]] - one\n   each: rows of {path}"));
        assert_eq!(
            rows.reply.as_deref(),
            Some("<shop: Quay\ntown: Porto, N>\n\n<shop: Hill\ntown: Faro>"),
            "{:?}",
            rows.run.error
        );
    }
}

#[test]
fn rows_come_only_from_a_file_that_the_agent_may_read() {
    let desk = fanning(|| ()).with("private.csv", "name\nhidden").with("storage/open.csv", "name\nshown");
    std::os::unix::fs::symlink("../private.csv", desk.root.join("storage/link.csv")).unwrap();
    assert_completed(&desk.flow("1. [[b]] - one\n   each: rows of storage/open.csv"));
    for path in ["private.csv", "storage/link.csv", "storage/missing.csv"] {
        assert_failed(
            &desk.flow(&format!("1. [[b]] - one\n   each: rows of {path}")),
            "no such file that `b` can read",
        );
    }
    assert_eq!(desk.asked().len(), 1);
}

#[test]
fn parallel_says_how_many_items_run_at_once() {
    let (pair, [now, most]) = (Barrier::new(2), [0, 0].map(|count| Arc::new(AtomicUsize::new(count))));
    let seen = most.clone();
    let desk = fanning(move || {
        most.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        pair.wait();
        now.fetch_sub(1, SeqCst);
    });
    assert_completed(
        &desk.flow("1. [[a]] - say 1|2|3|4|5|6\n2. [[b]] - one\n   each: lines\n   parallel: 2"),
    );
    assert_eq!(seen.load(SeqCst), 2);
}

#[test]
fn an_item_that_fails_stops_the_rest_unless_the_step_may_fail() {
    let flow = |mark: &str| {
        fanning(|| ())
            .flow(&format!("1. [[a]] - say x|bad|z\n2{mark} [[b]] - one\n   each: lines\n   parallel: 1"))
    };
    let strict = flow(".");
    assert!(strict.run.error.as_ref().unwrap().starts_with("step 2:2 (b): "), "{:?}", strict.run.error);
    assert_eq!(statuses(&strict), ["1 completed", "2 failed", "2:1 completed", "2:2 failed"]);
    assert_eq!(flow("?").reply.unwrap(), "<x>\n\n<z>");
}

#[test]
fn a_structured_reply_must_fit_its_schema() {
    let schema = r#"{"type": "object", "required": ["kg"], "properties": {"kg": {"type": "number"}}}"#;
    let desk = Desk::new(|instruction, _| {
        echo(if instruction.starts_with("That answer") { "say {}" } else { instruction })
    })
    .with("schemas/order.json", schema)
    .with("flows/inner.md", "1. [[a]] - say {\"kg\": \"four\"}");
    for named in [schema, "schemas/order.json"] {
        let flow = |reply: &str| desk.flow(&format!("1. [[a]] - say {reply}\n   schema: {named}"));
        assert_eq!(flow("```json|{\"kg\": 4}|```").reply.unwrap(), r#"{"kg": 4}"#);
        assert_failed(&flow(r#"{"kg": "four"}"#), "kg");
    }
    assert_failed(&desk.flow("1. [[flow:inner]]\n   schema: schemas/order.json"), "/kg");
}

#[test]
fn retry_tells_of_the_last_failure_and_on_fail_takes_over() {
    let desk = Desk::new(|_, request| {
        Reply::text(if request.system().contains("You are B") { "sourdough" } else { "cake" })
    });
    let detail =
        desk.flow("1. [[a]] - name a loaf\n   verify: contains: SOURDOUGH\n   retry: 2\n   on-fail: [[b]]");
    let tries: Vec<_> =
        detail.steps[0].tries.iter().map(|each| format!("{} {}", each.by.name(), each.status)).collect();
    assert_eq!(tries, ["a failed", "a failed", "a failed", "b completed"]);
    assert!(
        desk.message("name a loaf")
            .contains("It failed: `verify` failed: the reply does not contain `SOURDOUGH`")
    );
}

#[test]
fn a_timeout_ends_a_try_a_command_and_a_called_flow() {
    let desk = Desk::new(
        |instruction, _| if instruction == "think" { Reply::text("hm").stall() } else { echo(instruction) },
    )
    .with("flows/slow.md", "1. [[a]] - say never\n   wait: 1h");
    for step in ["[[a]] - think", "[[a]] - say x\n   verify: sleep 600", "[[flow:slow]]"] {
        assert_failed(&desk.flow(&format!("1. {step}\n   timeout: 0.5")), "it timed out");
    }
}

#[test]
fn wait_holds_a_step_back() {
    let step = Desk::echoing().flow("1. [[a]] - say late\n   wait: 300ms").steps.remove(0);
    assert!(
        step.waits_until.unwrap().since(step.started) >= Duration::from_millis(300)
            && step.ended >= step.waits_until
    );
}

#[test]
fn verify_takes_every_assertion_and_any_command() {
    let desk = Desk::new(|instruction, _| match instruction.strip_prefix("Claim: ") {
        Some(claim) => {
            Reply::text(format!(r#"{{"pass": {}, "reason": "I looked"}}"#, claim == "it is polite"))
        }
        None => echo(instruction),
    })
    .with("storage/letter.md", "")
    .with("private.md", "");
    let flow = |check: &str| desk.flow(&format!("1. [[a]] - say Rye is 4.50\n   verify: {check}"));
    for (holds, fails, why) in [
        ("contains: RYE", "contains: spelt", "does not contain"),
        ("not-contains: spelt", "not-contains: rye", "contains `rye`"),
        (r"matches: ^rye.*\d$", "matches: ^4", "does not match"),
        ("file: storage/letter.md", "file: private.md", "no file private.md"),
        (
            "grep -q Rye && test -f workspace/storage/letter.md",
            "run: echo stale; exit 3",
            "exited with 3\nstale",
        ),
        ("judge: it is polite", "judge: it rhymes", "I looked"),
    ] {
        assert_completed(&flow(holds));
        assert_failed(&flow(fails), why);
    }
}

#[test]
fn a_reply_stays_text_to_a_command_and_the_command_is_confined() {
    let desk =
        Desk::echoing().with("private.md", "x").with("../../policy.yaml", "proc: { deny: [\"touch *\"] }");
    let reply = "$(echo > workspace/state/a) `echo > workspace/state/b`'\"; echo > workspace/state/c";
    assert_completed(&desk.flow(&format!("1. [[a]] - say {reply}\n   verify: cat > workspace/state/reply")));
    assert_eq!(std::fs::read_to_string(desk.root.join("state/reply")).unwrap(), reply);
    assert_eq!(desk.root.join("state").read_dir().unwrap().count(), 1);
    for refused in ["cat ../../private.md", "touch workspace/state/d"] {
        assert_failed(&desk.flow(&format!("1. [[a]] - say x\n   verify: {refused}")), "`verify` failed");
    }
}

#[test]
fn a_step_overrides_its_flow_which_overrides_its_agent() {
    let desk = Desk::new(|instruction, _| {
        if instruction == "spin" { Reply::call("nothing", serde_json::json!({})) } else { echo(instruction) }
    })
    .with("agents/a/agent.md", "---\nmodel: own\neffort: low\n---\nYou are A.");
    desk.flow("1. [[a]] - say x");
    let detail = desk.flow("---\nmodel: fast\n---\n1. [[a]] - say x\n2. [[a]] - spin\n   model: big\n   effort: high\n   max_turns: 2");
    assert_failed(&detail, "after 2 turns");
    let used: Vec<_> = desk
        .model
        .requests()
        .iter()
        .map(|request| format!("{} {}", request.model(), request.body()["reasoning_effort"]))
        .collect();
    assert_eq!(used, [r#"own "low""#, r#"quick "low""#, r#"big "high""#, r#"big "high""#]);
}

#[test]
fn a_flow_calls_a_flow_inside_the_same_run() {
    let desk =
        Desk::echoing().with("flows/inner.md", "1. [[b]] - say drawn\n   when: DRAFT\n2. [[b]] - say framed");
    let detail = desk.flow("1. [[a]] - say DRAFT\n2. [[flow:inner]] - find a picture\n3. [[a]] - say sent");
    assert_eq!(
        statuses(&detail),
        ["1 completed", "2 completed", "2/1 completed", "2/2 completed", "3 completed"]
    );
    assert!(
        desk.message("say drawn").contains("find a picture")
            && desk.message("say sent").ends_with("(inner)\n\nframed")
    );
}

#[test]
fn what_is_missing_or_endless_is_refused_before_anything_is_spent() {
    let desk = Desk::echoing().with("flows/back.md", "1. [[flow:main]]").with("../outside.json", "{}");
    for (second, why) in [
        ("2. [[nobody]] - x", "nobody"),
        ("2. [[a]] - x\n   on-fail: nobody", "nobody"),
        ("2. [[flow:back]]", "main → back → main"),
        ("2. [[a]] - x\n   effort: hard", "not a level of effort"),
        ("2. [[a]] - x\n   verify: matches: (", "regular expression"),
        ("2. [[a]] - x\n   schema: {type: loaf}", "not valid"),
        ("2. [[a]] - x\n   schema: ../outside.json", "not among the workspace's own files"),
    ] {
        desk.write("flows/main.md", &format!("1. [[a]] - say x\n{second}"));
        let error = desk.runner().start(Target::Flow("main".into()), "").unwrap_err().to_string();
        assert!(error.contains(why), "{second}: {error}");
    }
    desk.write("flows/main.md", "---\napprovers: [ana]\n---\n1! [[a]] - say x");
    assert!(
        desk.runner()
            .start(Target::Flow("main".into()), "")
            .unwrap_err()
            .to_string()
            .contains("does not enforce")
    );
    assert_eq!((desk.asked().len(), desk.runner().runs().list().unwrap().count()), (0, 0));
}

#[test]
fn a_failed_run_is_resumed_at_the_step_that_failed() {
    let desk = Desk::echoing()
        .with("flows/inner.md", "1. [[b]] - say first\n2. [[b]] - say second\n   verify: file: state/ready");
    let failed = desk.flow("1? [[a]] - break\n2. [[a]] - say one\n3. [[flow:inner]]");
    assert_eq!(failed.run.status, Status::Failed);
    desk.write("state/ready", "");
    assert_completed(&work(desk.runner().resume(&failed.run.id).unwrap()));
    assert_eq!(desk.asked(), ["break", "say one", "say first", "say second", "say second"]);
    assert!(desk.runner().resume(&failed.run.id).unwrap_err().to_string().contains("is completed"));
}

#[test]
fn a_reply_that_is_cut_off_or_empty_is_a_failed_try() {
    let tries = AtomicUsize::new(0);
    let desk = Desk::new(move |_, _| {
        [Reply::text("It is $1").at_length(), Reply::text(""), Reply::text("It is $12")]
            [tries.fetch_add(1, SeqCst)]
        .clone()
    });
    let step = desk.flow("1. [[a]] - price it\n   retry: 2").steps.remove(0);
    let errors: Vec<_> = step.tries.iter().filter_map(|each| each.error.as_deref()).collect();
    assert!(
        matches!(errors[..], [cut, "the model said and did nothing"] if cut.contains("cut off")),
        "{errors:?}"
    );
    assert_eq!(step.reply.unwrap(), "It is $12");
}

#[test]
fn a_loop_over_items_needs_the_marker_from_each() {
    let flow = |lines: &str| {
        fanning(|| ()).flow(&format!(
            "1. [[a]] - say {lines}\n2. [[b]] - one\n   each: lines\n   loop: 1\n   until: <OK>"
        ))
    };
    assert_eq!(statuses(&flow("OK|OK")), ["1 completed", "2 completed", "2:1 completed", "2:2 completed"]);
    assert_failed(&flow("OK|needs work"), "step 2@2 (b): its loop ran out");
}

#[test]
fn the_last_word_of_a_loop_that_may_run_out_is_handed_on() {
    let desk = Desk::echoing();
    assert_completed(&desk.flow(
        "1. [[a]] - say draft\n2? [[b]] - say too long\n   loop: 1\n   until: YES\n3. [[a]] - say sent",
    ));
    assert!(desk.message("say sent").ends_with("(b), whose loop ran out without YES\n\ntoo long"));
}

#[test]
fn a_host_with_no_model_fails_even_a_step_that_may() {
    let mut desk = Desk::echoing();
    desk.options.agent.engine = Default::default();
    assert_failed(&desk.flow("1? [[a]] - say x"), "no model is configured");
}

#[test]
fn a_schema_is_read_only_from_source_that_the_ceilings_leave_open() {
    let desk =
        Desk::echoing().with("keys.json", "{}").with("state/keys.json", "{}").with(".env", "KEY=hidden");
    assert_completed(&desk.flow("1. [[a]] - say 1\n   schema: keys.json"));
    desk.write("../../policy.yaml", "fs: {deny: ./keys.json}");
    for (file, cause) in
        [("keys.json", "a ceiling"), ("state/keys.json", "own files"), (".env", "does not hold")]
    {
        desk.write("flows/main.md", &format!("1. [[a]] - say 1\n   schema: {file}"));
        let error = desk.runner().start(Target::Flow("main".into()), "").unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hidden"), "{error}");
    }
}
