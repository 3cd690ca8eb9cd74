//! A case's copy of the data, and the rules over it.

use bailiwick_host::workspace::read_policy;
use bailiwick_runtime::eval::{Report, Suite};

use crate::Desk;
use crate::outputs::{coder, shell};

fn evaluate(desk: &Desk, subject: &str, task: &str, expect: &[&str]) -> Report {
    let items: String = expect.iter().map(|item| format!("  - {item}\n")).collect();
    desk.write("evals/e.md", &format!("---\n{subject}\n---\n## case\ntask: {task}\nexpect:\n{items}"));
    Suite::of(&desk.workspace(), &[]).unwrap().run(&desk.options, &Default::default(), &|_| ())
}

fn failures(report: &Report) -> Vec<Option<&str>> {
    assert_eq!(report.cases[0].error, None);
    report.cases[0].findings.iter().map(|finding| finding.failure.as_deref()).collect()
}

#[test]
fn a_case_leaves_the_data_alone_and_stops_at_a_gate() {
    let desk = coder(|instruction, request| shell(instruction, request).cost(0.25))
        .with("AGENTS.md", "---\nbudget: 0.5\n---")
        .with(
            "flows/main.md",
            "1. [[a]] - echo rye | tee outputs/note workspace/state/note\n2! [[a]] - never",
        );
    let expect = ["file: outputs/note", "run: test -s ../../state/note", "not-contains: \"rye\""];
    let report = evaluate(&desk, "flow: main", "go", &expect);
    assert_eq!(failures(&report), [None, None, Some("the reply contains `rye`")]);
    assert!(!desk.root.join("state").exists() && desk.runner().runs().list().unwrap().count() == 0);
    let over_the_real_budget = evaluate(&desk, "flow: main", "go", &expect);
    assert!(
        !over_the_real_budget.ok && over_the_real_budget.cases[0].error.as_ref().unwrap().contains("used up")
    );
}

#[test]
fn a_rule_that_names_the_real_workspace_holds_on_the_copy() {
    let mut desk = coder(shell)
        .with("state/pay/june", "")
        .with("state/open", "")
        .with("../../library/knowledge/pay", "");
    let (root, account) = (desk.root.clone(), desk.root.ancestors().nth(2).unwrap().to_owned());
    let (ceiling, narrowing) = ("../../policy.yaml", "../../../narrow.yaml");
    let (state, library) = ("../../state/pay/june", "account/knowledge/pay");
    for (file, rules, path, is_readable) in [
        (ceiling, "nothing".to_owned(), state, true),
        (ceiling, "nothing".to_owned(), library, true),
        (ceiling, format!("{root}/state/pay"), state, false),
        (ceiling, format!("{account}/workspaces/*/state/p*/"), state, false),
        (ceiling, format!("{account}/**/june"), state, false),
        (ceiling, format!("{account}/{{workspaces/desk/state/pay,other}}"), state, false),
        (ceiling, format!("{account}/workspaces/other/state"), state, true),
        (ceiling, format!("{root}/state/pay/*', '!{root}/state/pay/june"), state, true),
        (ceiling, "../desk/state/pay".to_owned(), state, false),
        (ceiling, "../../library/knowledge/pay".to_owned(), library, false),
        (narrowing, format!("{root}/state/pay"), state, false),
    ] {
        [ceiling, narrowing].iter().for_each(|file| desk.write(file, "{}"));
        desk.write(file, &format!("fs: {{deny: ['{rules}']}}"));
        desk.options.agent.tools.narrowings = vec![read_policy(&root.join(narrowing)).unwrap()];
        let report =
            evaluate(&desk, "agent: a", "true", &["run: cat ../../state/open", &format!("run: cat {path}")]);
        assert_eq!(
            failures(&report).iter().map(Option::is_none).collect::<Vec<_>>(),
            [true, is_readable],
            "{rules}"
        );
    }
}

#[test]
fn a_grant_that_names_the_real_data_opens_the_copy_instead() {
    let mut desk = Desk::new(shell);
    // In no account, whose bounds would close the real folder anyway.
    desk.root = desk.root.ancestors().nth(3).unwrap().join("alone");
    let state = desk.root.join("state");
    desk.write("state/count", "real");
    desk.write(
        "agents/a/agent.md",
        &format!("---\ntools: code\npolicy: {{fs: {{write: '{state}'}}}}\n---\nYou are A."),
    );
    let task = format!("echo changed | tee ../../state/count {state}/count");
    assert_eq!(
        failures(&evaluate(&desk, "agent: a", &task, &["run: grep changed ../../state/count"])),
        [None]
    );
    assert_eq!(std::fs::read_to_string(state.join("count")).unwrap(), "real");
    desk.flow(&format!("1. [[a]] - {task}"));
    assert_eq!(std::fs::read_to_string(state.join("count")).unwrap(), "changed\n");
}

#[test]
fn no_case_finds_what_an_earlier_one_did_to_the_copy() {
    let desk = coder(shell)
        .with("agents/a/memory/own", "o")
        .with("memory/kept", "k")
        .with("state/deep/count", "1")
        .with("state/other", "2");
    let look = "cd ../..; find agents/a/memory memory state storage -printf '%p %y %m %n\\n' | sort; cat state/*/* state/o*";
    let changes = [
        "printf 9 > count; touch -r ../other count",
        "rm ../other; mv count ../../memory/count",
        "cd ..; rm -r deep; ln -s ../memory deep",
        "chmod 500 . ../other; ln ../other ../twin",
        "rm count; mkdir count; touch ../../storage/new ../../agents/a/memory/new",
    ];
    let case = |task: &str| format!("## case\ntask: {task}\nexpect:\n  - matches: .\n");
    let cases = changes
        .map(|change| case(&format!("set -e; cd ../../state/deep; {change}; echo done")) + &case(look));
    desk.write("evals/e.md", &format!("---\nagent: a\n---\n{}{}", case(look), cases.concat()));
    let report = Suite::of(&desk.workspace(), &[]).unwrap().run(&desk.options, &Default::default(), &|_| ());
    let replies: Vec<_> = report.cases.iter().map(|case| case.reply.as_deref().unwrap().trim()).collect();
    assert!(
        replies.len() == 11 && replies[0].contains("memory/own f") && replies[0].ends_with("12"),
        "{replies:?}"
    );
    assert!(replies[1..].chunks(2).all(|pair| pair == ["done", replies[0]]), "{replies:#?}");
    assert!(desk.model.requests().iter().all(|request| !request.system().contains("memory/new")));
}
