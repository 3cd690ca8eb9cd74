//! Cases as text.

use bailiwick_runtime::eval::{CaseReport, Report};
use bailiwick_runtime::runs::Status;

use crate::runs::text::{dollars, indented, plain};

/// How much of a failing case's reply is shown: lines, and characters.
const REPLY: (usize, usize) = (12, 1_200);

/// One line, and for a failure why, and what the agent said.
pub(super) fn case(report: &CaseReport) -> String {
    let CaseReport { eval, case, passed, error, reply, findings, seconds, run, .. } = report;
    let run = run.as_ref().map(|detail| &detail.run);
    let cost = run.filter(|run| run.cost.calls > 0).map(|run| format!(", {}", dollars(&run.cost)));
    let gate = run.filter(|run| run.status == Status::AwaitingApproval).map(|_| ", as far as its first gate");
    let heading = format!(
        "{}  {eval}: {case} ({seconds:.1} s{}{})\n",
        if *passed { "pass" } else { "FAIL" },
        cost.unwrap_or_default(),
        gate.unwrap_or_default()
    );
    let reasons = error.iter().chain(findings.iter().flat_map(|finding| &finding.failure));
    let reasons = reasons.map(|reason| format!("  - {}", indented(reason).trim_start()));
    let reply =
        reply.iter().filter(|_| !passed).map(|reply| format!("  The reply:\n{}", indented(&start_of(reply))));
    [plain(&heading)].into_iter().chain(reasons).chain(reply).collect()
}

fn start_of(reply: &str) -> String {
    let (lines, letters) = REPLY;
    let start: String = reply.split_inclusive('\n').take(lines).flat_map(str::chars).take(letters).collect();
    match reply.trim() {
        "" => "(empty)".to_owned(),
        _ if start.len() < reply.trim_end().len() => format!("{}\n(more with --json)", start.trim_end()),
        _ => start,
    }
}

pub(super) fn summary(Report { passed, failed, not_run, cost, .. }: &Report) -> String {
    let not_run = if *not_run > 0 { format!(", {not_run} not run") } else { String::new() };
    format!("evals: {passed} passed, {failed} failed{not_run}; cost {}\n", dollars(cost))
}
