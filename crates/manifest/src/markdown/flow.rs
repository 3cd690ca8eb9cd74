//! A flow: a numbered list of steps, and what starts it.

use std::time::Duration;

use croner::{Cron, Weekday};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::frontmatter::{Front, Frontmatter, Manner};
use super::{Budget, Step, Window, defaults, lines, lists, step};
use crate::diagnostic::{Problem, Report, suggest};
use crate::origin::Located;
use crate::reader::Reader;

/// A flow file. The flow's name is its file's.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(title = "Flow frontmatter")]
#[non_exhaustive]
pub struct Flow {
    /// A name for people.
    pub name: Option<String>,
    /// What the flow does.
    pub description: Option<String>,
    /// What starts it.
    #[schemars(default)]
    pub trigger: Trigger,
    /// With `trigger: schedule`: five cron fields, or `@daily` and its kin.
    pub schedule: Option<String>,
    /// With `trigger: flow`: the flow whose end starts this one.
    #[schemars(default, schema_with = "lists::schema")]
    pub after: Option<Located<String>>,
    /// With `trigger: flow`: the outcomes of that flow which count.
    #[schemars(default, schema_with = "lists::schema")]
    pub on: Vec<Ending>,
    /// The schedule's time zone, in place of the workspace's.
    pub timezone: Option<String>,
    /// The model for every step, in place of each agent's.
    pub model: Option<String>,
    /// In USD: `2`, `$2`, `5/day` or `unlimited`. A bare amount is for a run.
    #[schemars(default, schema_with = "lists::scalar_schema")]
    pub budget: Option<Budget>,
    /// What happens when it is started while it runs.
    pub overlap: Option<Overlap>,
    /// How long a gate waits for an answer.
    #[serde(serialize_with = "lines::serialize_duration")]
    #[schemars(default, schema_with = "lists::scalar_schema")]
    pub approve_within: Option<Duration>,
    /// The steps, in the order written.
    #[schemars(skip)]
    pub steps: Vec<Step>,
    /// The keys as written.
    #[serde(skip)]
    pub frontmatter: Frontmatter,
}

/// What starts a [`Flow`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Trigger {
    /// A person.
    #[default]
    Manual,
    /// Its `schedule`.
    Schedule,
    /// An HTTP request.
    Webhook,
    /// The end of the flow named in `after`.
    Flow,
}

/// What happens when a [`Flow`] is started while it runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Overlap {
    /// The new run is dropped.
    Skip,
    /// The new run waits.
    Queue,
}

/// An outcome of a run that another [`Flow`] may follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    /// It did its work.
    Completed,
    /// It failed, was rejected, or expired at a gate.
    Failed,
    /// A person stopped it.
    Cancelled,
    /// Any of those.
    Any,
}

fn ending(word: &str) -> Result<Ending, Problem> {
    match word.to_lowercase().as_str() {
        "completed" | "success" => Ok(Ending::Completed),
        "failed" | "failure" => Ok(Ending::Failed),
        "cancelled" | "canceled" => Ok(Ending::Cancelled),
        "any" | "always" => Ok(Ending::Any),
        _ => {
            let fix = suggest(word, &["completed", "failed", "cancelled", "any"]);
            Err(Problem::invalid(format!("`{word}` is not an outcome of a run"), fix))
        }
    }
}

impl Flow {
    /// How deep flows may call flows.
    pub const MAX_DEPTH: usize = 16;

    /// Reads a flow. `file` names it in diagnostics.
    pub fn read(file: &str, text: &str) -> Report<Self> {
        Reader::run(file, text, |reader| {
            let mut front = Front::read(reader, Manner::Strict)?;
            let trigger = front.take("trigger").unwrap_or_default();
            for (needs, key) in [(Trigger::Schedule, "schedule"), (Trigger::Flow, "after")] {
                match (trigger == needs, front.node(key)) {
                    (true, None) => front.reader.error(0, Problem::missing_key(key)),
                    (false, Some(node)) => {
                        let fix = format!("write `trigger: {}`", if key == "after" { "flow" } else { key });
                        front.reader.warning(
                            node.at,
                            Problem::new("no-effect", format!("`{key}` does not start this flow"), fix),
                        );
                    }
                    _ => {}
                }
            }
            let on = front.node("on").map(|node| lists::names(front.reader, &node)).unwrap_or_default();
            Some(Self {
                name: front.take("name"),
                description: front.description(),
                trigger,
                schedule: front.parsed("schedule", schedule),
                after: front.with("after", lists::name).map(without_flow_prefix),
                on: on
                    .iter()
                    .filter_map(|word| front.reader.accept(word.origin.offset(), ending(word)))
                    .collect(),
                timezone: front.parsed("timezone", defaults::timezone),
                model: front.take("model"),
                budget: front.parsed("budget", |text| Budget::parse(text, Window::Run)),
                overlap: front.take("overlap"),
                approve_within: front.parsed("approve_within", lines::duration),
                steps: step::read_all(front.reader, front.body_at),
                frontmatter: front.finish(),
            })
        })
    }
}

pub(super) fn without_flow_prefix(Located { value, origin }: Located<String>) -> Located<String> {
    origin.holding(value.strip_prefix("flow:").unwrap_or(&value).trim().to_owned())
}

fn schedule(text: &str) -> Result<String, Problem> {
    let has_shape = text.starts_with('@') || text.split_whitespace().count() == 5;
    let known = if text == "@midnight" { "@daily" } else { text };
    let Some(cron) = known.parse::<Cron>().ok().filter(|_| has_shape) else {
        let fix = "write five cron fields in quotes, such as \"0 9 * * 1-5\", or \"@daily\"";
        return Err(Problem::invalid(format!("`{text}` is not a schedule"), fix));
    };
    let fix = "name a day that the month has; the fields are minute, hour, day, month and weekday";
    let never = || Problem::invalid(format!("`{text}` names a day that never comes"), fix);
    ever_fires(&cron).then(|| known.to_owned()).ok_or_else(never)
}

/// In some year, each day of the calendar falls on each weekday. February has two lengths.
fn ever_fires(Cron { pattern, .. }: &Cron) -> bool {
    let fires_on = |year, month, day| {
        let mut weekdays = (0..7).map(Weekday::from_days_from_sunday);
        weekdays.any(|weekday| pattern.day_match(year, month, day, weekday).unwrap_or(false))
    };
    let mut months = (1..=12).filter(|&month| pattern.month_match(month).unwrap_or(false));
    months.any(|month| (1..=31).any(|day| fires_on(2000, month, day) || fires_on(2001, month, day)))
}
