use bailiwick_manifest::{Assertion, Each, Eval, Flow, Target};
use serde_json::json;

use crate::codes;

const FLOW: &str = "---
trigger: schedule
schedule: 0 9 * * 1-5
---
Prose, with a [link](x).

```
9. [[example]] - not a step
```

1. [[a]] — gather
   the week's news
   Note: be brief
   retry: 2
   on-fail: [[b]]
2? [[b]] draft
\teach: rows of data.csv
\tschema:
\t  type: object
\t  required: [max]
2!. [[flow:inner]] -- send
   verify: contains: done
   verify: test -s out
   timeout: 2h
";

#[test]
fn a_flow_is_read_line_by_line() {
    let report = Flow::read("f", FLOW);
    assert_eq!(report.diagnostics, []);
    let [first, second, third] = &report.value.unwrap().steps[..] else { panic!() };
    assert_eq!((first.instruction.as_str(), first.retry), ("gather\nthe week's news\nNote: be brief", 2));
    assert_eq!((first.on_fail.as_ref().unwrap().as_str(), first.target.origin.position()), ("b", (11, 6)));
    assert_eq!(
        (second.number, second.optional, &second.each),
        (2, true, &Some(Each::Rows("data.csv".into())))
    );
    assert_eq!(second.schema, Some(json!({ "type": "object", "required": ["max"] })));
    assert_eq!(
        (&*third.target, third.approve, third.instruction.as_str()),
        (&Target::Flow("inner".into()), true, "send")
    );
    assert_eq!(third.verify, [Assertion::Contains("done".into()), Assertion::Run("test -s out".into())]);
}

#[test]
fn what_is_nearly_a_step_or_an_option_is_reported() {
    let cases = [
        ("2) [[b]] - x", "near-step", true),
        ("2. [b] - x", "near-step", true),
        ("  2. [[b] - x", "near-step", true),
        ("- [[b]] - x", "near-step", false),
        ("2. b — x", "near-step", false),
        ("retry: 2", "near-step", true),
        ("  aprove: true", "unknown-key", true),
        ("  retry: 6", "invalid-value", true),
        ("  wait: soon", "invalid-value", true),
        ("  max: 1\n  max: 2", "duplicate-key", true),
    ];
    for (line, code, is_error) in cases {
        let report = Flow::read("f", &format!("1. [[a]] - go\n{line}\n"));
        assert_eq!((codes(&report), report.value.is_none()), (vec![code], is_error), "{line}");
    }
    assert_eq!(codes(&Flow::read("f", &FLOW.replace("0 9 *", "0 25 *"))), ["invalid-value"]);
    assert_eq!(codes(&Flow::read("f", &FLOW.replace("0 9 * * 1-5", "'@daily'"))), [""; 0]);
    assert_eq!(codes(&Flow::read("f", "Only prose.")), ["no-steps"]);
}

#[test]
fn an_eval_is_read_line_by_line() {
    let text = "---\nagent: [[a]]\n---\n## Notes\nProse.\n## One\ntask: Say: hi\n  and more\nexpect:\n  - contains: a: #b\n  - judge: It is\n      polite\n";
    let eval = Eval::read("e", text).into_result().unwrap();
    assert_eq!((eval.cases.len(), eval.cases[0].task.as_str()), (1, "Say: hi\nand more"));
    assert_eq!(
        eval.cases[0].expect,
        [Assertion::Contains("a: #b".into()), Assertion::Judge("It is\npolite".into())]
    );
    assert_eq!(codes(&Eval::read("e", &text.replace("judge:", "jugde:"))), ["unknown-key"]);
    assert_eq!(
        codes(&Eval::read("e", &text.replace("agent:", "name:").replace("[[a]]", "a"))),
        ["missing-key"]
    );
}

#[test]
fn a_mark_after_the_name_and_yaml_in_an_option_are_reported() {
    let read = |step: &str| Flow::read("f", step);
    assert!(["1. [[a]]! publish", "1. [[a]] ? - try"].iter().all(|step| read(step).value.is_none()));
    for option in ["verify: not-contains: x # never", "when: A # only then"] {
        assert_eq!(crate::codes(&read(&format!("1. [[a]] - x\n   {option}"))), ["syntax"], "{option}");
    }
    assert!(crate::codes(&read("1. [[a]] - is it?\n   verify: test -n \"$A\"\n   when: #12")).is_empty());
}

#[test]
fn a_schedule_must_name_a_day_that_comes() {
    let faults = |cron| {
        let text = format!("---\ntrigger: schedule\nschedule: {cron}\n---\n1. [[a]] - work\n");
        Flow::read("f.md", &text)
            .diagnostics
            .into_iter()
            .map(|fault| (fault.line, fault.message))
            .collect::<Vec<_>>()
    };
    for cron in ["0 0 29 2 *", "0 0 31 4,5 *", "0 0 30 2 1", "0 0 L 2 *", "0 0 * 2 1#5"] {
        assert_eq!(faults(cron), [], "{cron}");
    }
    for cron in ["0 0 30 2 *", "0 9 31 4,6 *"] {
        assert_eq!(faults(cron), [(3, format!("`{cron}` names a day that never comes"))]);
    }
}

#[test]
fn quotes_around_a_whole_value_are_no_part_of_it() {
    let expect =
        |item: &str| Eval::read("e", &format!("---\nagent: a\n---\n## c\ntask: t\nexpect:\n  - {item}"));
    for (written, meant) in [
        (r#""sorry""#, "sorry"),
        ("'it''s' # never", "it's"),
        ("“sorry”", "sorry"),
        ("`rm -rf`", "rm -rf"),
        (r#""say \"no\" # now""#, r#"say "no" # now"#),
        (r#"'"ok"'"#, r#""ok""#),
        (r#""\d\\d""#, r"\d\d"),
        (r#"'"status": "ok"'"#, r#""status": "ok""#),
        ("[TODO]", "[TODO]"),
        ("```", "```"),
    ] {
        let (item, meant) = (format!("not-contains: {written}"), [Assertion::NotContains(meant.into())]);
        assert!(crate::codes(&expect(&item)).is_empty(), "{item}");
        assert_eq!(expect(&item).value.unwrap().cases[0].expect, meant);
        assert_eq!(
            Flow::read("f", &format!("1. [[a]] - x\n   verify: {item}")).value.unwrap().steps[0].verify,
            meant
        );
    }
    for unclear in
        ["sorry # never", r#""sorry", "oops""#, r#"["sorry"]"#, r#""sorry"."#, r#""sorry"#, r#""""#]
    {
        let report = expect(&format!("not-contains: {unclear}"));
        assert!(crate::codes(&report).contains(&"syntax") && report.value.is_none(), "{unclear}");
    }
}

#[test]
fn any_option_may_be_quoted_and_a_mistyped_verify_is_no_command() {
    let read =
        |options: &str| Flow::read("f", &format!("1. [[a]] - x\n   {}", options.replace('|', "\n   ")));
    let step = |options: &str| serde_json::to_value(&read(options).into_result().unwrap().steps[0]).unwrap();
    assert_eq!(
        step(r#"model: "fast"|when: 'BUG' # only then|retry: "2"|each: rows of "a b.csv""#),
        step("model: fast|when: BUG|retry: 2|each: rows of a b.csv")
    );
    for option in ["verify: contains:", "verify: not_contains: x"] {
        assert!(read(option).value.is_none(), "{option}");
    }
    assert_eq!(step("verify: curl -f http://localhost/x")["verify"][0]["run"], "curl -f http://localhost/x");
}
