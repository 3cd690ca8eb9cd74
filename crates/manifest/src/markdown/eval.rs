//! An eval: tasks for an agent or a flow, and what is expected of each result.

use schemars::JsonSchema;
use serde::Serialize;

use super::frontmatter::{Front, Frontmatter, Manner};
use super::lines::{self, Line, Place};
use super::{flow, lists};
use crate::diagnostic::{Problem, Report, suggest};
use crate::origin::Located;
use crate::reader::Reader;

const TYPES: [&str; 6] = ["contains", "not-contains", "matches", "file", "run", "judge"];

/// An eval file. It has exactly one of `agent` and `flow`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(title = "Eval frontmatter")]
#[non_exhaustive]
pub struct Eval {
    /// A name for people.
    pub name: Option<String>,
    /// What is being tested.
    pub description: Option<String>,
    /// The agent under test.
    #[schemars(default, schema_with = "lists::schema")]
    pub agent: Option<Located<String>>,
    /// The flow under test.
    #[schemars(default, schema_with = "lists::schema")]
    pub flow: Option<Located<String>>,
    /// The judge's model.
    pub model: Option<String>,
    /// The cases, in the order written.
    #[schemars(skip)]
    pub cases: Vec<Case>,
    /// The keys as written.
    #[serde(skip)]
    pub frontmatter: Frontmatter,
}

/// One task, and what is expected of its result.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Case {
    /// Its heading.
    pub name: Located<String>,
    /// What the agent or flow is asked.
    pub task: String,
    /// All of these must hold.
    pub expect: Vec<Assertion>,
}

/// Something that must hold of a result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Assertion {
    /// The reply holds this text, in any case.
    Contains(String),
    /// The reply does not hold this text, in any case.
    NotContains(String),
    /// The reply matches this regular expression, in any case.
    Matches(String),
    /// This file exists.
    File(String),
    /// This command exits with 0.
    Run(String),
    /// A model finds this true of the reply.
    Judge(String),
}

impl Assertion {
    fn new(sort: &str, value: String) -> Option<Self> {
        let value = lines::unquoted(value);
        Some(match sort {
            "contains" => Self::Contains(value),
            "not-contains" => Self::NotContains(value),
            "matches" => Self::Matches(value),
            "file" => Self::File(value),
            "run" => Self::Run(value),
            "judge" => Self::Judge(value),
            _ => return None,
        })
    }

    /// `type: value`, or else a command. No command's name ends in a colon, so that is a mistyped type.
    pub(super) fn or_command(text: String) -> Result<Self, Problem> {
        let text = lines::unquoted(text);
        match lines::key_and_value(&text) {
            Some((sort, value)) => assertion(sort, value.to_owned()),
            None => Ok(Self::Run(text)),
        }
    }
}

/// Whether a value looks like YAML that is more than one quoted text: a list, a stray quote or a comment.
fn is_unclear(value: &str) -> bool {
    let opens_quote = value.trim_start_matches(['[', ' ']).starts_with(['"', '\'', '“', '‘']);
    (opens_quote || value.contains(" # ")) && lines::unquoted(value.to_owned()) == value
}

impl Eval {
    /// Reads an eval. `file` names it in diagnostics.
    pub fn read(file: &str, text: &str) -> Report<Self> {
        Reader::run(file, text, |reader| {
            let mut front = Front::read(reader, Manner::Strict)?;
            if front.has("agent") == front.has("flow") {
                let message = "an eval needs exactly one of `agent` and `flow`";
                front
                    .reader
                    .error(0, Problem::new("missing-key", message, "name what it tests in the frontmatter"));
            }
            Some(Self {
                name: front.take("name"),
                description: front.description(),
                agent: front.with("agent", lists::name),
                flow: front.with("flow", lists::name).map(flow::without_flow_prefix),
                model: front.take("model"),
                cases: cases(front.reader, front.body_at),
                frontmatter: front.finish(),
            })
        })
    }
}

fn cases(reader: &mut Reader, from: usize) -> Vec<Case> {
    let start = reader.start.clone();
    let lines: Vec<_> = lines::body(start.text(), from).filter(|line| line.place != Place::Comment).collect();
    let heading = |line: &Line<'_>| {
        line.place == Place::Prose && line.indent == 0 && line.text.split_whitespace().next() == Some("##")
    };
    let sections = lines.chunk_by(|_, next| !heading(next)).filter_map(<[_]>::split_first);
    let cases: Vec<_> = sections
        .filter(|(first, _)| heading(first))
        .filter_map(|(first, rest)| case(reader, first, rest))
        .collect();
    if cases.is_empty() {
        reader.error(
            from,
            Problem::new(
                "no-cases",
                "the eval has no cases",
                "add `## name`, `task: ...` and `expect:` with its items",
            ),
        );
    }
    cases
}

/// A section with neither a task nor expectations is prose.
fn case(reader: &mut Reader, heading: &Line<'_>, body: &[Line<'_>]) -> Option<Case> {
    let (mut task, mut expect) = (None, None::<Vec<Assertion>>);
    let mut lines = body.iter().filter(|line| !line.text.is_empty()).peekable();
    while let Some(line) = lines.next() {
        let item = line.text.strip_prefix("- ").or(line.text.strip_prefix("* ")).filter(|_| expect.is_some());
        let mut continued = |value: &str| {
            let mut value = value.to_owned();
            while let Some(next) = lines.next_if(|next| next.indent > line.indent) {
                lines::continue_with(&mut value, next.text);
            }
            value
        };
        match (line.place, item, lines::key_and_value(line.text)) {
            (Place::Prose, Some(item), _) => {
                let (sort, value) = item.split_once(':').unwrap_or((item, ""));
                let assertion = assertion(sort.trim(), continued(value.trim()));
                if let Ok(Assertion::Matches(pattern)) = &assertion {
                    doubt_pattern(reader, line.at, pattern);
                }
                expect.get_or_insert_default().extend(reader.accept(line.at, assertion));
            }
            (Place::Prose, _, Some(("task", value))) if task.is_none() => task = Some(continued(value)),
            (Place::Prose, _, Some(("expect", ""))) => drop(expect.get_or_insert_default()),
            (Place::Prose, _, Some((key, _))) if TYPES.contains(&key) || matches!(key, "task" | "expect") => {
                let fix = "give a case one `task:`, then `expect:` alone on a line, then items such as `- contains: text`";
                reader.error(line.at, Problem::new("syntax", format!("this `{key}:` is out of place"), fix));
            }
            _ => {}
        }
    }
    if task.is_none() && expect.is_none() {
        return None;
    }
    let name = reader.start.at(heading.at).holding(heading.text.trim_start_matches('#').trim().to_owned());
    let (task, expect) = (task.unwrap_or_default(), expect.unwrap_or_default());
    for (key, _) in [("task", task.is_empty()), ("expect", expect.is_empty())]
        .into_iter()
        .filter(|(_, is_empty)| *is_empty)
    {
        reader.error(heading.at, Problem::missing_key(key));
    }
    Some(Case { name, task, expect })
}

/// Only a warning, as evals written for other products may use look-around.
fn doubt_pattern(reader: &mut Reader, at: usize, pattern: &str) {
    if let Err(error) = regex_lite::Regex::new(pattern) {
        reader.warning(at, Problem::unreadable_pattern(&error));
    }
}

fn assertion(sort: &str, value: String) -> Result<Assertion, Problem> {
    if value.is_empty() && TYPES.contains(&sort) {
        return Err(Problem::invalid(format!("`{sort}` has no value"), "write it after the colon"));
    }
    // Taken as typed, it would hardly ever be found, and so could not fail.
    if sort == "not-contains" && is_unclear(&value) {
        let fix = "give each text an item of its own, whole in quotes: \"sorry\", or '\"status\": \"ok\"'";
        return Err(Problem::new("syntax", format!("it is not clear what text `{value}` means"), fix));
    }
    Assertion::new(sort, value).ok_or_else(|| {
        Problem::new("unknown-key", format!("`{sort}` is not a type of assertion"), suggest(sort, &TYPES))
    })
}
