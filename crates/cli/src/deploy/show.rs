//! Deploys and histories as text.

use std::fmt::{self, Display, Formatter};

use bailiwick_host::deploy::{ChangeKind, History, Outcome, Removal, Report};
use indicatif::HumanBytes;

use crate::context::counted;
use crate::runs::text::plain;

/// A deploy lists this many changes. A dry run lists them all.
const MOST_LISTED: usize = 20;

pub(super) struct Shown<'a, T>(pub(super) &'a T);

impl Display for Shown<'_, Report> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Report { name, outcome, changes, waits_for, .. } = self.0;
        let listed = if *outcome == Outcome::DryRun { changes.len() } else { MOST_LISTED };
        for change in changes.iter().take(listed) {
            writeln!(out, "{:8} {}", word(change.kind), plain(&change.path))?;
        }
        if let Some(more @ 1..) = changes.len().checked_sub(listed) {
            writeln!(out, "and {more} more")?;
        }
        if !self.0.left_out.is_empty() {
            writeln!(out, "left out: {}", plain(&self.0.left_out.join(", ")))?;
        }
        for path in &self.0.kept_memory {
            writeln!(out, "learned memory that this overwrote is kept at {}", plain(path.as_str()))?;
        }
        for path in &self.0.will_overwrite {
            writeln!(
                out,
                "it overwrites what was learned in {}, which is kept in replaced-memory/",
                plain(path)
            )?;
        }
        let count =
            |kind| format!("{} {}", changes.iter().filter(|change| change.kind == kind).count(), word(kind));
        let counts = [ChangeKind::Added, ChangeKind::Changed, ChangeKind::Removed].map(count).join(", ");
        let sent = format!("sent {} ({})", counted(self.0.sent_files, "file"), HumanBytes(self.0.sent_bytes));
        let revision = self.0.revision.unwrap_or_default();
        match outcome {
            Outcome::Deployed => writeln!(out, "deployed {name} as revision {revision}: {counts}; {sent}"),
            Outcome::Unchanged => writeln!(out, "{name} is unchanged, at revision {revision}"),
            Outcome::DryRun if waits_for.is_empty() => writeln!(out, "dry run for {name}: {counts}"),
            Outcome::DryRun => {
                writeln!(out, "dry run for {name}: {counts}; it would wait for {}", runs(waits_for))
            }
            Outcome::Waiting => {
                writeln!(out, "accepted {name} as revision {revision}: {counts}; {sent}")?;
                writeln!(
                    out,
                    "it waits for {}, and then goes live by itself; --now or `git push -o now` does not wait",
                    runs(waits_for)
                )
            }
        }
    }
}

impl Display for Shown<'_, History> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let History { revisions, live, waiting, waits_for, .. } = self.0;
        for revision in revisions.iter().rev() {
            let states = [(live, "live"), (waiting, "waiting")];
            let state = states
                .iter()
                .find(|(number, _)| **number == Some(revision.number))
                .map_or("", |(_, state)| state);
            let note = plain(revision.note.as_deref().unwrap_or_default());
            let line = format!(
                "{:>4}  {state:7}  {}  {:.12}  {note}",
                revision.number, revision.time, revision.digest
            );
            writeln!(out, "{}", line.trim_end())?;
        }
        waiting.iter().try_for_each(|number| writeln!(out, "revision {number} waits for {}", runs(waits_for)))
    }
}

impl Display for Shown<'_, (&str, Removal)> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            (name, Removal::Removed) => writeln!(out, "removed the preview {name}"),
            (name, Removal::Waiting) => {
                writeln!(out, "the preview {name} waits for a run, and is removed when that ends")
            }
            (_, Removal::Absent) => writeln!(out, "the branch has no preview"),
        }
    }
}

fn word(kind: ChangeKind) -> &'static str {
    match kind {
        ChangeKind::Added => "added",
        ChangeKind::Changed => "changed",
        ChangeKind::Removed => "removed",
    }
}

fn runs(names: &[String]) -> String {
    format!("the run{} {}", if names.len() == 1 { "" } else { "s" }, names.join(", "))
}
