//! What a run's record says.

use std::fmt;
use std::ops::AddAssign;
use std::time::Duration;

use bailiwick_manifest::Target;
use bailiwick_policy::Refusal;
use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::Time;
use crate::notify::Delivery;

/// One run of a flow or an agent, in brief.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    /// The name of its folder. Ids sort by the time of starting.
    pub id: String,
    /// What it runs.
    pub target: Target,
    /// What started it.
    pub cause: Cause,
    /// Where it stands.
    pub status: Status,
    /// When it was asked for.
    pub started: Time,
    /// When it ended.
    pub ended: Option<Time>,
    /// The revision that it is pinned to, in a deployed workspace.
    pub revision: Option<u64>,
    /// What its model calls came to.
    pub cost: Cost,
    /// The gates at which it waits.
    pub gates: Vec<Gate>,
    /// When the `wait` that it is parked for is over.
    pub wakes: Option<Time>,
    /// Whether its turn has come, which it then keeps until it ends.
    pub has_begun: bool,
    /// Why it ended as it did, unless it completed.
    pub error: Option<String>,
}

impl Run {
    /// A run that is asked for now.
    pub(crate) fn queued(id: String, target: Target, cause: Cause) -> Self {
        Self {
            id,
            target,
            cause,
            status: Status::Queued,
            started: Time::now(),
            ended: None,
            revision: None,
            cost: Cost::default(),
            gates: Vec::new(),
            wakes: None,
            has_begun: false,
            error: None,
        }
    }
}

/// What started a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "trigger", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cause {
    /// A person or a host program.
    Manual,
    /// The flow's schedule.
    Schedule,
    /// An HTTP request.
    Webhook,
    /// The end of another run.
    Flow {
        /// That run's id.
        after: String,
        /// The flows that led here, first to last. None of them follows again.
        chain: Vec<String>,
    },
}

impl fmt::Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Manual => "manual",
            Self::Schedule => "schedule",
            Self::Webhook => "webhook",
            Self::Flow { .. } => "flow",
        })
    }
}

/// Where a run or a step stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// It has not begun.
    Queued,
    /// A process is working on it.
    Running,
    /// The process that was working on it has gone. It can be resumed.
    Interrupted,
    /// It waits at a gate, and needs no process meanwhile.
    AwaitingApproval,
    /// It is parked for a long `wait`, and `serve` will wake it.
    Waiting,
    /// It did its work.
    Completed,
    /// A step failed, or a budget stopped it.
    Failed,
    /// A person said no at a gate.
    Rejected,
    /// Nobody answered a gate in time.
    Expired,
    /// A person stopped it.
    Cancelled,
    /// It never began: a run because of `overlap: skip`, a step because of its condition.
    Skipped,
}

impl Status {
    /// Every status.
    pub const ALL: [Self; 11] = [
        Self::Queued,
        Self::Running,
        Self::Interrupted,
        Self::AwaitingApproval,
        Self::Waiting,
        Self::Completed,
        Self::Failed,
        Self::Rejected,
        Self::Expired,
        Self::Cancelled,
        Self::Skipped,
    ];

    /// Its name in a record and on the command line.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Interrupted => "interrupted",
            Self::AwaitingApproval => "awaiting-approval",
            Self::Waiting => "waiting",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::Cancelled => "cancelled",
            Self::Skipped => "skipped",
        }
    }

    /// Whether nothing more will happen by itself.
    pub fn has_ended(self) -> bool {
        !matches!(
            self,
            Self::Queued | Self::Running | Self::Interrupted | Self::AwaitingApproval | Self::Waiting
        )
    }

    /// Whether it counts as `failed` for `notify` and for a flow's `on`.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Rejected | Self::Expired)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

/// What some model calls came to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cost {
    /// US dollars, for the calls that could be priced.
    pub usd: f64,
    /// How many calls there were.
    pub calls: u64,
    /// How many of them could not be priced.
    pub unpriced: u64,
    /// Tokens sent, cached or not.
    pub input_tokens: u64,
    /// Tokens received.
    pub output_tokens: u64,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.usd += other.usd;
        self.calls = self.calls.saturating_add(other.calls);
        self.unpriced = self.unpriced.saturating_add(other.unpriced);
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

/// A step's wait for a person.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gate {
    /// The step's [key](Step::key).
    pub step: String,
    /// What the step will do.
    pub instruction: String,
    /// The step's `ask`.
    pub question: Option<String>,
    /// The result of the steps before it, cut short if it is long.
    pub previous: String,
    /// The files that the step's `preview` matched, from the workspace's root.
    pub preview: Vec<Utf8PathBuf>,
    /// The globs of its `preview` that matched nothing.
    pub unmatched: Vec<String>,
    /// For a step that fans out, the first of its items, each cut short if it is long.
    pub items: Vec<String>,
    /// How many items it has in all.
    pub item_count: Option<usize>,
    /// When it opened.
    pub opened: Time,
    /// When it stops waiting, by the flow's `approve_within`.
    pub expires: Option<Time>,
    /// Whether the run goes on without the step if it is rejected or expires.
    pub optional: bool,
}

impl Gate {
    pub(crate) const EXPIRED: &str = "its gate expired without an answer";

    /// The files of its preview that have changed or gone since it opened. `root` is the workspace's folder.
    pub fn changed(&self, root: &Utf8Path) -> Vec<&Utf8Path> {
        // `opened` is rounded down.
        let opened = self.opened.after(Duration::from_millis(1)).to_system_time();
        let is_same = |file: &&Utf8Path| {
            root.join(file)
                .symlink_metadata()
                .and_then(|found| found.modified())
                .is_ok_and(|time| Some(time) <= opened)
        };
        self.preview.iter().map(Utf8PathBuf::as_path).filter(|file| !is_same(file)).collect()
    }

    pub(crate) fn has_ended_its_run(&self) -> bool {
        !self.optional && self.has_expired()
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.expires.is_some_and(|expires| expires <= Time::now())
    }
}

/// What a person said at a gate.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer {
    /// Whether the step may run.
    pub approved: bool,
    /// The answer to its `ask`, or any other note. The step and those after it are told.
    pub text: Option<String>,
}

impl Answer {
    /// Lets the step run.
    pub fn approve(text: Option<String>) -> Self {
        Self { approved: true, text }
    }

    /// Refuses the step, which ends the run unless the step may fail.
    pub fn reject(text: Option<String>) -> Self {
        Self { approved: false, text }
    }
}

/// All that is recorded of one run.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Detail {
    /// The run in brief.
    #[serde(flatten)]
    pub run: Run,
    /// What it was given.
    pub task: String,
    /// The name of each narrowing that it is under.
    pub narrowings: Vec<String>,
    /// The result of its last steps, once it has completed.
    pub reply: Option<String>,
    /// The steps that it has reached, in that order.
    pub steps: Vec<Step>,
    /// What was sent about it, or could not be.
    pub notifications: Vec<Delivery>,
}

/// One step of a run, one round of a repeated step, or one item of a step that fans out.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// Its place: `2` is step 2, `2.1` the first of several, `2@3` its third round, `2:5` its fifth item, and
    /// `2/1` step 1 of the flow that it calls. After one failed try at that flow, that is `2+1/1`.
    pub key: String,
    /// Who does it.
    pub target: Target,
    /// What the flow asks of them.
    pub instruction: String,
    /// Where it stands.
    pub status: Status,
    /// When the run reached it.
    pub started: Time,
    /// When it ended.
    pub ended: Option<Time>,
    /// Its result.
    pub reply: Option<String>,
    /// Why it did not complete.
    pub error: Option<String>,
    /// The end of its `wait`.
    pub waits_until: Option<Time>,
    /// Its gate, once that has opened.
    pub gate: Option<Gate>,
    /// What was said there.
    pub answer: Option<Answer>,
    /// What it fans out over.
    pub items: Option<Vec<String>>,
    /// How many more items there were than its `max`.
    pub items_left_out: usize,
    /// Each try at it.
    pub tries: Vec<Try>,
    /// How many tries count against its `retry`.
    #[serde(skip)]
    pub(crate) failures: u32,
    /// Whether the run went on although it failed.
    #[serde(skip)]
    pub(crate) is_excused: bool,
}

impl Step {
    /// Whether it is an item of the step with this key, or part of the flow that that step calls.
    pub fn is_within(&self, key: &str) -> bool {
        self.key.strip_prefix(key).is_some_and(|rest| rest.starts_with([':', '/', '+']))
    }

    /// What its own tries came to, without the steps that are [within](Self::is_within) it.
    pub fn cost(&self) -> Cost {
        let mut cost = Cost::default();
        self.tries.iter().for_each(|each| cost += each.cost);
        cost
    }
}

/// One try at a step.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Try {
    /// The step's agent or flow, or the agent of its `on-fail`.
    pub by: Target,
    /// Where it stands.
    pub status: Status,
    /// Why it failed.
    pub error: Option<String>,
    /// What its model calls came to.
    pub cost: Cost,
    /// The tools that it called.
    pub calls: Vec<ToolCall>,
    /// What the policy refused it.
    pub refusals: Vec<Refusal>,
    /// The archive of its `outputs/`, from the run's folder, if it left anything there.
    pub outputs: Option<Utf8PathBuf>,
    /// The files in that archive from which a secret was taken out.
    pub redacted: Vec<String>,
}

/// One call of a tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// The tool.
    pub tool: String,
    /// Its input as JSON, cut short if it is long.
    pub input: String,
    /// Whether it came to an end.
    pub finished: bool,
    /// Why it failed.
    pub error: Option<String>,
    #[serde(skip)]
    pub(crate) id: String,
}
