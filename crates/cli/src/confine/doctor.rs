//! `doctor`: what this machine can enforce.

use std::fmt::Write;
use std::process::ExitCode;

use bailiwick_sandbox::{Mechanism, Support};
use serde::Serialize;

use crate::context::{Context, Outcome};

#[derive(Serialize)]
struct Finding<'a> {
    mechanism: Mechanism,
    available: bool,
    enforces: &'static str,
    cause: Option<&'a str>,
    fix: Option<&'static str>,
}

pub(super) fn run(context: &Context) -> Outcome {
    let support = Support::probe();
    let findings: Vec<_> = Mechanism::ALL
        .iter()
        .map(|&mechanism| Finding {
            mechanism,
            available: support.has(mechanism),
            enforces: mechanism.purpose(),
            cause: support.why_missing(mechanism),
            fix: (!support.has(mechanism)).then(|| mechanism.fix()),
        })
        .collect();
    let mut text = String::new();
    for Finding { mechanism, available, enforces, cause, fix } in &findings {
        writeln!(text, "{:8} {mechanism:11} {enforces}", if *available { "ok" } else { "missing" })?;
        if let (Some(cause), Some(fix)) = (cause, fix) {
            writeln!(text, "{:21}cause: {cause}\n{:21}fix: {fix}", "", "")?;
        }
    }
    context.print(&findings, text)?;
    Ok(ExitCode::SUCCESS)
}
