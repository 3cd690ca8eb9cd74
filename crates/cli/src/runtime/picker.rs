//! The searchable list that `run` offers when it is given no name.

use std::io::{self, IsTerminal};

use dialoguer::console::Term;
use dialoguer::{FuzzySelect, Input};

use super::run::{Kind, Target};
use crate::confine::refusals::printable;
use crate::context::Failure;

/// The one that is chosen, with its task if it is an agent. `None` if the person leaves the list.
pub(super) fn pick(mut targets: Vec<Target>) -> Result<Option<(Target, Vec<String>)>, Failure> {
    let width = targets.iter().map(|target| target.name.chars().count()).max().unwrap_or_default();
    let line = |Target { kind, name, description }: &Target| {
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
    let Some(index) = chosen.inspect_err(|_| drop(Term::stderr().show_cursor()))? else { return Ok(None) };
    let target = targets.swap_remove(index);
    let task =
        (target.kind == Kind::Agent).then(|| Input::new().with_prompt("Task").interact_text()).transpose()?;
    Ok(Some((target, task.into_iter().collect())))
}
