//! Runs as text. Much of it was written by a model or sent by a webhook, and must not steer the terminal.

use std::fmt::Write as _;
use std::io::Read;
use std::time::Duration;

use bailiwick_runtime::flow::{Target, Update};
use bailiwick_runtime::notify::Delivery;
use bailiwick_runtime::runs::{Cost, Detail, Gate, Run, Status, Step, Time, Try};
use camino::Utf8Path;

/// The most characters of a value on one line.
const WIDEST: usize = 160;
/// How much of a previewed file is shown.
const PREVIEW: (u64, usize) = (4_096, 20);

pub(crate) fn plain(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && !"\n\t".contains(letter), "")
}

fn one_line(text: &str) -> String {
    let line = text.split_whitespace().take(WIDEST).collect::<Vec<_>>().join(" ");
    let end = if line.chars().nth(WIDEST).is_some() { "…" } else { "" };
    plain(&line.chars().take(WIDEST).collect::<String>()) + end
}

pub(crate) fn indented(text: &str) -> String {
    plain(text).lines().fold(String::new(), |all, line| all + format!("    {line}").trim_end() + "\n")
}

pub(crate) fn dollars(cost: &Cost) -> String {
    match (cost.unpriced, cost.usd > 0.0) {
        (0, _) => format!("${:.4}", cost.usd),
        (_, true) => format!("${:.4}+", cost.usd),
        (_, false) => "unpriced".to_owned(),
    }
}

fn span(started: Time, ended: Option<Time>) -> String {
    let time = ended.unwrap_or_else(Time::now).since(started);
    match time.as_secs() {
        ..60 => format!("{:.1}s", Duration::as_secs_f64(&time)),
        seconds @ ..3_600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3_600, seconds % 3_600 / 60),
    }
}

/// Each run with its workspace's name, or none where there is one workspace.
pub(super) fn list(runs: &[(Option<&str>, &Run)]) -> String {
    let name = |(workspace, run): &(Option<&str>, &Run)| {
        plain(&workspace.iter().copied().chain([run.target.name()]).collect::<Vec<_>>().join("/"))
    };
    let width = runs.iter().map(|listed| name(listed).chars().count()).chain([4]).max().unwrap_or_default();
    let mut text = format!(
        "{:24}  {:width$}  {:17}  {:8}  {:>8}  {:>9}\n",
        "RUN", "NAME", "STATUS", "TRIGGER", "TIME", "COST"
    );
    for listed @ (_, Run { id, status, cause, started, ended, cost, .. }) in runs {
        let (name, time, cost) = (name(listed), span(*started, *ended), dollars(cost));
        let _ = writeln!(text, "{id}  {name:width$}  {status:17}  {cause:8}  {time:>8}  {cost:>9}");
    }
    text
}

/// `root` is the workspace's folder.
pub(super) fn detail(
    Detail { run, task, narrowings, reply, steps, notifications, .. }: &Detail,
    root: &Utf8Path,
) -> String {
    let Cost { calls, input_tokens, output_tokens, .. } = run.cost;
    let mut text = format!("{} {}: {}\n", run.id, plain(run.target.name()), run.status);
    let facts = [
        ("started", Some(format!("{} ({}), {}", run.started, run.cause, span(run.started, run.ended)))),
        ("wakes", run.wakes.map(|wakes| wakes.to_string())),
        ("revision", run.revision.map(|revision| revision.to_string())),
        (
            "cost",
            Some(format!(
                "{} for {calls} model calls, {input_tokens} tokens in and {output_tokens} out",
                dollars(&run.cost)
            )),
        ),
        ("task", Some(one_line(task)).filter(|task| !task.is_empty())),
        ("narrowed", Some(one_line(&narrowings.join(", "))).filter(|names| !names.is_empty())),
        ("error", run.error.as_deref().map(plain)),
    ];
    text.extend(facts.into_iter().filter_map(|(name, value)| Some(format!("  {name:9} {}\n", value?))));
    let sections = [
        ("Steps", steps.iter().map(|each| step(each, steps, &run.id)).collect()),
        ("Notifications", notifications.iter().map(delivery).collect()),
        ("Reply", reply.as_deref().map(indented).unwrap_or_default()),
    ];
    text.extend(
        sections
            .into_iter()
            .filter(|(_, body)| !body.is_empty())
            .map(|(title, body): (_, String)| format!("\n{title}\n{body}")),
    );
    text + &gates(run, root)
}

fn step(step: &Step, all: &[Step], run: &str) -> String {
    let (mut cost, has_parts) = (step.cost(), step.items.is_some() || matches!(step.target, Target::Flow(_)));
    all.iter()
        .take_while(|_| has_parts)
        .filter(|part| part.is_within(&step.key))
        .for_each(|part| cost += part.cost());
    let mut text = format!("  {}, {}, {}\n", heading(step), span(step.started, step.ended), dollars(&cost));
    let mut line = |label: &str, value: &str| text += &format!("      {label:8} {}\n", one_line(value));
    if let Some(answer) = &step.answer {
        line(
            if answer.approved { "approved" } else { "rejected" },
            answer.text.as_deref().unwrap_or("with no note"),
        );
    }
    if let Some(items) = &step.items {
        line("items", &format!("{} taken, {} left out", items.len(), step.items_left_out));
    }
    for (index, Try { by, status, error, calls, refusals, outputs, redacted, .. }) in
        step.tries.iter().enumerate()
    {
        if step.tries.len() > 1 {
            let reason = error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
            line(&format!("try {}", index + 1), &format!("{} {status}{reason}", by.name()));
        }
        for call in calls {
            line("call", &format!("{} {}", call.tool, call.input));
            call.error.iter().for_each(|error| line("  failed", error));
        }
        refusals.iter().for_each(|refusal| line("refused", &format!("{}: {refusal}", refusal.request)));
        outputs.iter().for_each(|outputs| line("outputs", &format!("runs/{run}/{outputs}")));
        redacted.iter().for_each(|file| line("redacted", file));
    }
    step.reply.iter().for_each(|reply| line("reply", reply));
    step.error.iter().for_each(|error| line("why", error));
    text
}

fn heading(step: &Step) -> String {
    let stand_in =
        step.tries.last().filter(|last| last.by != step.target).map(|last| format!(" by {}", last.by.name()));
    plain(&format!("{} {}: {}{}", step.key, step.target.name(), step.status, stand_in.unwrap_or_default()))
}

pub(super) fn delivery(Delivery { event, to, delivered, attempts, next_try, .. }: &Delivery) -> String {
    let outcome = match (delivered, next_try) {
        (true, _) => "sent".to_owned(),
        (false, Some(next)) => format!("not sent; `bailiwick serve` tries again at {next}"),
        (false, None) => "not sent".to_owned(),
    };
    let failures = attempts
        .iter()
        .filter_map(|attempt| Some(format!("      {} {}\n", attempt.at, one_line(attempt.error.as_ref()?))));
    failures.fold(
        format!("  the `{}` notice to {}: {outcome}\n", event.as_str(), plain(to.as_str())),
        |text, line| text + &line,
    )
}

/// What each gate shows, and how to answer it.
pub(super) fn gates(run: &Run, root: &Utf8Path) -> String {
    let gate = |gate @ Gate { step, instruction, question, previous, preview, expires, .. }: &Gate| {
        let until = expires.map(|expires| format!(" until {expires}")).unwrap_or_default();
        let mut text = format!("\nStep {step} waits for approval{until}: {}\n", plain(instruction));
        text.extend((!previous.is_empty()).then(|| format!("  The result so far:\n{}", indented(previous))));
        text.extend(
            preview.iter().map(|file| {
                format!("  {}:\n{}", plain(file.as_str()), indented(&start_of(&root.join(file))))
            }),
        );
        text.extend(gate.changed(root).iter().map(|file| format!("  {}\n", change(file))));
        text.extend(
            gate.unmatched.iter().map(|glob| format!("  No file in storage/ matches {}\n", plain(glob))),
        );
        text.extend(gate.item_count.map(|count| format!("  It is done for each of {count} items:\n")));
        text.extend(gate.items.iter().map(|item| indented(&one_line(item))));
        text.extend(question.iter().map(|question| format!("  {}\n", plain(question))));
        let which = if run.gates.len() > 1 { format!(" --step {step}") } else { String::new() };
        text + &format!("  bailiwick approve {}{which} [ANSWER] [--reject]\n", run.id)
    };
    run.gates.iter().map(gate).collect()
}

pub(super) fn change(file: &Utf8Path) -> String {
    format!("{} has changed since the gate opened", plain(file.as_str()))
}

fn start_of(file: &Utf8Path) -> String {
    let mut bytes = Vec::new();
    let read = |bytes| std::fs::File::open(file)?.take(PREVIEW.0).read_to_end(bytes);
    if !file.symlink_metadata().is_ok_and(|found| found.is_file()) || read(&mut bytes).is_err() {
        return "(it cannot be read)".to_owned();
    }
    if bytes.contains(&0) {
        return "(it is not text)".to_owned();
    }
    let text = String::from_utf8_lossy(&bytes);
    let has_more = bytes.len() as u64 == PREVIEW.0 || text.lines().nth(PREVIEW.1).is_some();
    text.lines().take(PREVIEW.1).chain(has_more.then_some("…")).collect::<Vec<_>>().join("\n")
}

/// A line of progress.
pub(super) fn update(update: Update<'_>) -> Option<String> {
    let said =
        |step: &Step, text: &str| format!("{} {}: {}", step.key, plain(step.target.name()), one_line(text));
    Some(match update {
        Update::Waiting(step) => said(step, &format!("waiting until {}", step.waits_until?)),
        Update::Trying(step) => match step.tries.as_slice() {
            [.., last, next] => {
                let reason = last.error.clone().unwrap_or_else(|| last.status.to_string());
                said(step, &format!("try {} by {}, after: {reason}", step.tries.len(), next.by.name()))
            }
            _ => heading(step),
        },
        Update::Delayed(step, reason, wait) => said(step, &format!("asking again in {wait:.0?}: {reason}")),
        Update::Called(step, call) => said(step, &format!("{} {}", call.tool, call.input)),
        Update::Refused(step, refusal) => said(step, &format!("refused to {}: {refusal}", refusal.request)),
        Update::Ended(step) if matches!(step.status, Status::Skipped | Status::Completed) => heading(step),
        Update::Ended(step) => {
            said(step, &step.error.iter().fold(step.status.to_string(), |text, error| text + ": " + error))
        }
        Update::Outage(cause) => format!("waiting: {cause}"),
        _ => return None,
    })
}

/// Where a run has come to rest.
pub(super) fn outcome(run: &Run) -> String {
    let reason = run.error.as_ref().map(|error| format!(": {}", plain(error))).unwrap_or_default();
    format!("run {} {} ({}){reason}", run.id, run.status, dollars(&run.cost))
}
