//! The searchable list that `run` offers when it is given no name.

use std::io::{self, IsTerminal};

use bailiwick_runtime::dispatch::{Kind, Order, Target};
use dialoguer::console::Term;
use dialoguer::{FuzzySelect, Input};

use crate::confine::refusals::printable;
use crate::context::Failure;

/// An order for the one that is chosen, with its task if it is an agent.
pub(super) fn order(targets: Vec<Target>) -> Result<Option<Order>, Failure> {
    let Some(Target { kind, name, .. }) = pick(targets)? else { return Ok(None) };
    let ask = || Input::<String>::new().with_prompt("Task").allow_empty(true).interact_text();
    let mut order =
        Order::new(name, (kind == Kind::Agent).then(ask).transpose()?.filter(|task| !task.is_empty()));
    order.kind = Some(kind);
    Ok(Some(order))
}

/// `None` if the person leaves the list.
pub(super) fn pick(mut targets: Vec<Target>) -> Result<Option<Target>, Failure> {
    let width = targets.iter().map(|target| target.name.chars().count()).max().unwrap_or_default();
    let line = |Target { kind, name, description, .. }: &Target| {
        let kind = kind.as_str();
        printable(
            format!("{name:width$}  {kind:6}  {}", description.lines().next().unwrap_or_default()).trim_end(),
        )
    };
    let lines: Vec<_> = targets.iter().map(line).collect();
    if lines.is_empty() {
        return Err(Failure::new("there is nothing to run here: no script, flow or agent"));
    }
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Err(Failure::usage(format!("name what to run:\n  {}", lines.join("\n  "))));
    }
    // A line that wraps would spoil the redrawing of the list.
    let columns = usize::from(Term::stderr().size().1).saturating_sub(3);
    let lines = lines.iter().map(|line| dialoguer::console::truncate_str(line, columns, "…"));
    let chosen = FuzzySelect::new().with_prompt("Run").items(lines).default(0).interact_opt();
    match chosen.inspect_err(|_| drop(Term::stderr().show_cursor())).map_err(io::Error::from) {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(None),
        chosen => Ok(chosen?.map(|index| targets.swap_remove(index))),
    }
}
