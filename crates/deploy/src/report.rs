//! What a caller asks of a deploy, and hears back.

use camino::Utf8PathBuf;
use serde::Serialize;

/// How to publish or roll back.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// Only say what would happen.
    pub dry_run: bool,
    /// Switch at once. Runs in flight keep the revision that they started on.
    pub now: bool,
    /// A line for the history, such as a commit.
    pub note: Option<String>,
}

/// What became of a deploy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// The new revision is live.
    Deployed,
    /// It is accepted, and goes live when the runs that were in flight have ended.
    Waiting,
    /// The live revision is the same already.
    Unchanged,
    /// Nothing was done, as asked.
    DryRun,
}

/// What a deploy or a rollback did, or would do.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// What was published, as people name it.
    pub name: String,
    /// What became of it.
    pub outcome: Outcome,
    /// The new revision; or the live one, where none was made.
    pub revision: Option<u64>,
    /// How it differs from the revision that was live, by path.
    pub changes: Vec<Change>,
    /// How many files' content the destination did not have yet.
    pub sent_files: u64,
    /// Their size.
    pub sent_bytes: u64,
    /// The runs that it waits for.
    pub waits_for: Vec<String>,
    /// Where learned memory that it overwrote is kept.
    pub kept_memory: Vec<Utf8PathBuf>,
    /// For a dry run, or a deploy that waits: the learned memory that it will overwrite, and keep aside.
    pub will_overwrite: Vec<String>,
    /// What the source holds and is never published: data, and `.env` files.
    pub left_out: Vec<String>,
}

impl Report {
    pub(crate) fn new(name: impl Into<String>, revision: Option<u64>, changes: Vec<Change>) -> Self {
        Self {
            name: name.into(),
            outcome: Outcome::DryRun,
            revision,
            changes,
            sent_files: 0,
            sent_bytes: 0,
            waits_for: Vec::new(),
            kept_memory: Vec::new(),
            will_overwrite: Vec::new(),
            left_out: Vec::new(),
        }
    }
}

/// A file or link that differs between two revisions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// From the top of the source.
    pub path: String,
    /// How it differs.
    pub kind: ChangeKind,
}

/// How a file differs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    /// Only the new revision has it.
    Added,
    /// Its content, its run bit or its target differs.
    Changed,
    /// Only the old revision has it.
    Removed,
}
