//! The body of a flow. It is lines, not YAML.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::lines::{self, Line, Place};
use super::{Assertion, lists};
use crate::diagnostic::{Problem, nearest};
use crate::origin::Located;
use crate::reader::Reader;
use crate::yaml;

const OPTIONS: [&str; 21] = [
    "approve",
    "ask",
    "preview",
    "when",
    "case",
    "else",
    "loop",
    "until",
    "each",
    "max",
    "parallel",
    "output",
    "schema",
    "retry",
    "on-fail",
    "timeout",
    "wait",
    "verify",
    "model",
    "effort",
    "max_turns",
];
const DASHES: [char; 7] = ['-', '‐', '‑', '‒', '–', '—', '―'];

/// One step of a flow.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// Steps with equal numbers run side by side.
    pub number: u32,
    /// Who does it.
    pub target: Located<Target>,
    /// What they are asked.
    pub instruction: String,
    /// Whether the flow goes on if it fails (`?`).
    pub optional: bool,
    /// Whether a person approves first (`!`, `approve` or `ask`).
    pub approve: bool,
    /// The question at the gate.
    pub ask: Option<String>,
    /// Globs under `storage/` to show at the gate.
    pub preview: Vec<String>,
    /// Runs only if a line of the previous result begins with this.
    pub when: Option<String>,
    /// As `when`, but only the first match of a group runs.
    pub case: Option<String>,
    /// Runs if no `case` of its group matched.
    #[serde(rename = "else")]
    pub otherwise: bool,
    /// How many more times the previous group and this one may repeat.
    #[serde(rename = "loop")]
    pub repeat: Option<u32>,
    /// The marker that ends the repeating.
    pub until: Option<String>,
    /// What the step fans out over.
    pub each: Option<Each>,
    /// The most items to fan out over.
    pub max: Option<u32>,
    /// How many of them run at once.
    pub parallel: Option<u32>,
    /// Whether the reply is JSON.
    pub json: bool,
    /// What the reply must satisfy: a schema written in place, or the name of its file.
    pub schema: Option<serde_json::Value>,
    /// How many more tries a failure gets.
    pub retry: u32,
    /// The agent that takes over after the last failure.
    pub on_fail: Option<Located<String>>,
    /// How long the step may take.
    #[serde(serialize_with = "lines::serialize_duration")]
    pub timeout: Option<Duration>,
    /// How long to wait before it.
    #[serde(serialize_with = "lines::serialize_duration")]
    pub wait: Option<Duration>,
    /// What must hold of the result.
    pub verify: Vec<Assertion>,
    /// The model, in place of the flow's.
    pub model: Option<String>,
    /// The effort, in place of the agent's.
    pub effort: Option<String>,
    /// The most turns that the agent gets.
    pub max_turns: Option<u32>,
}

/// Who does a step, or is evaluated.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    /// An agent, by name.
    Agent(String),
    /// Another flow, by name.
    Flow(String),
}

impl Target {
    /// The agent's or the flow's name.
    pub fn name(&self) -> &str {
        let (Self::Agent(name) | Self::Flow(name)) = self;
        name
    }
}

/// What a step fans out over.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Each {
    /// The lines of the previous result.
    Lines,
    /// The items of the previous result, a JSON list.
    Items,
    /// The rows of this CSV file.
    Rows(String),
}

/// An option, whose value deeper-indented lines continue.
struct Written<'t> {
    line: Line<'t>,
    key: &'t str,
    value: String,
}

pub(super) fn read_all(reader: &mut Reader, from: usize) -> Vec<Step> {
    let start = reader.start.clone();
    let mut lines = lines::body(start.text(), from)
        .filter(|line| !line.text.is_empty() && line.place != Place::Comment)
        .peekable();
    let mut steps = Vec::new();
    while let Some(line) = lines.next() {
        let Some(mut step) = heading(reader, line) else {
            report_near_miss(reader, line);
            continue;
        };
        if parts(line.text).is_some_and(|(.., rest)| rest.trim_start().starts_with(['!', '?'])) {
            let fix = "put it after the number, as in `2! [[agent]]`";
            reader
                .error(line.at, Problem::new("near-step", "a `!` or `?` after the name has no effect", fix));
        }
        let mut options = Vec::new();
        let is_step = |next: &Line<'_>| next.place == Place::Prose && parts(next.text).is_some();
        while let Some(next) = lines.next_if(|next| next.indent > line.indent && !is_step(next)) {
            step.continue_with(reader, next, &mut options);
        }
        for (index, option) in options.iter().enumerate().take(crate::reader::MAX_DIAGNOSTICS) {
            if option.key != "verify" && options.iter().take(index).any(|earlier| earlier.key == option.key) {
                reader.error(
                    option.line.at,
                    Problem::new(
                        "duplicate-key",
                        format!("`{}` is given twice", option.key),
                        "keep one of them",
                    ),
                );
            }
        }
        for option in options {
            doubt_yaml(reader, &option);
            let outcome = step.set(reader, &option);
            reader.accept(option.line.at, outcome);
        }
        steps.push(step);
    }
    if steps.is_empty() {
        reader.error(
            from,
            Problem::new(
                "no-steps",
                "the flow has no steps",
                "add a line such as `1. [[writer]] - draft it`",
            ),
        );
    }
    steps
}

/// The number, the marks after it, what the brackets hold, and the rest.
fn parts(text: &str) -> Option<(u32, &str, &str, &str)> {
    let (number, rest) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit())?);
    let (marks, rest) = rest.split_once("[[")?;
    let (name, rest) = rest.split_once("]]")?;
    let is_marks = marks.chars().all(|mark| "?!.".contains(mark) || mark.is_whitespace());
    (is_marks && !name.trim().is_empty() && !name.contains('[')).then_some((
        number.parse().ok()?,
        marks,
        name.trim(),
        rest,
    ))
}

fn heading(reader: &Reader, line: Line<'_>) -> Option<Step> {
    let (number, marks, name, rest) = parts(line.text).filter(|_| line.place == Place::Prose)?;
    let target = match name.strip_prefix("flow:") {
        Some(flow) => Target::Flow(flow.trim().to_owned()),
        None => Target::Agent(name.to_owned()),
    };
    Some(Step {
        number,
        target: reader.start.at(line.at + line.text.find("[[")? + 2).holding(target),
        instruction: rest.trim_start().trim_start_matches(DASHES).trim_start().to_owned(),
        optional: marks.contains('?'),
        approve: marks.contains('!'),
        ask: None,
        preview: Vec::new(),
        when: None,
        case: None,
        otherwise: false,
        repeat: None,
        until: None,
        each: None,
        max: None,
        parallel: None,
        json: false,
        schema: None,
        retry: 0,
        on_fail: None,
        timeout: None,
        wait: None,
        verify: Vec::new(),
        model: None,
        effort: None,
        max_turns: None,
    })
}

/// A mistyped step must not pass for prose: the flow would run without it.
fn report_near_miss(reader: &mut Reader, line: Line<'_>) {
    if line.place != Place::Prose {
        return;
    }
    let is_numbered = line.text.starts_with(|first: char| first.is_ascii_digit());
    let words = line.text.trim_start_matches(|letter: char| !letter.is_alphabetic() && letter != '[');
    let is_link = words.contains("](");
    let second_word = words.split_whitespace().nth(1).unwrap_or_default();
    let problem = Problem::new(
        "near-step",
        "this line looks like a step, but is not one",
        "write it as `1. [[agent]] - instruction`",
    );
    if is_numbered && words.starts_with('[') && !is_link {
        reader.error(line.at, problem);
    } else if lines::key_and_value(line.text).is_some_and(|(key, _)| OPTIONS.contains(&key)) {
        reader.error(
            line.at,
            Problem::new("near-step", "this option belongs to no step", "indent it under its step"),
        );
    } else if words.starts_with("[[")
        || (is_numbered && (words.contains("]]") || second_word.starts_with(DASHES)))
    {
        reader.warning(line.at, problem);
    }
}

impl Step {
    fn continue_with<'t>(&mut self, reader: &mut Reader, line: Line<'t>, options: &mut Vec<Written<'t>>) {
        let text = line.text.strip_prefix("- ").unwrap_or(line.text);
        let pair = lines::key_and_value(text).or(matches!(text, "else" | "approve").then_some((text, "")));
        let pair = pair.filter(|_| line.place == Place::Prose);
        let option = pair.and_then(|(key, value)| {
            let spelling = key.replace('_', "-");
            Some((OPTIONS.into_iter().find(|option| option.replace('_', "-") == spelling)?, value))
        });
        match (options.last_mut(), option) {
            (Some(last), _)
                if line.indent > last.line.indent && (option.is_none() || last.key == "schema") =>
            {
                lines::continue_with(&mut last.value, &line.whole.replace('\t', "    "));
            }
            (_, Some((key, value))) => options.push(Written { line, key, value: value.to_owned() }),
            _ => {
                match pair {
                    Some((key, _)) => report_unknown_option(reader, line.at, key),
                    None if line.text.contains('[') && !line.text.starts_with(['-', '[']) => {
                        report_near_miss(reader, line)
                    }
                    None => {}
                }
                lines::continue_with(&mut self.instruction, line.text);
            }
        }
    }

    fn set(&mut self, reader: &Reader, Written { line, key, value }: &Written<'_>) -> Result<(), Problem> {
        let schema = value.as_str();
        let value = value.lines().map(str::trim).collect::<Vec<_>>().join("\n");
        let value = if matches!(*key, "verify" | "preview") { value } else { lines::unquoted(value) };
        let value = value.as_str();
        let invalid = |wanted: &str| {
            Problem::invalid(format!("`{key}` cannot be `{value}`"), format!("write {wanted}"))
        };
        let text = || if value.is_empty() { Err(invalid("its value")) } else { Ok(Some(value.to_owned())) };
        let count = |range: RangeInclusive<u32>| {
            let wanted = || invalid(&format!("a whole number from {} to {}", range.start(), range.end()));
            value.parse().ok().filter(|count| range.contains(count)).ok_or_else(wanted)
        };
        let flag = || match value.to_lowercase().as_str() {
            "" | "true" | "yes" => Ok(true),
            "false" | "no" => Ok(false),
            _ => Err(invalid("`true` or `false`")),
        };
        match *key {
            "approve" => self.approve |= flag()?,
            "ask" => (self.approve, self.ask) = (true, text()?),
            "preview" => self.preview = value.split([',', '\n']).map(|glob| glob.trim().to_owned()).collect(),
            "when" => self.when = text()?,
            "case" => self.case = text()?,
            "else" => self.otherwise = flag()?,
            "loop" => self.repeat = Some(count(1..=5)?),
            "until" => self.until = text()?,
            "each" => {
                self.each = Some(each(value).ok_or_else(|| invalid("`lines`, `items` or `rows of <file>`"))?)
            }
            "max" => self.max = Some(count(1..=1_000_000)?),
            "parallel" => self.parallel = Some(count(1..=1_000)?),
            "output" if matches!(value, "json" | "text") => self.json |= value == "json",
            "output" => return Err(invalid("`json`")),
            "schema" => {
                let parsed =
                    yaml::parse(schema).0.ok_or_else(|| invalid("a JSON Schema, or the name of its file"))?;
                (self.json, self.schema) = (true, Some(parsed.to_json()));
            }
            "retry" => self.retry = count(0..=5)?,
            "on-fail" => {
                self.on_fail =
                    text()?.map(|name| reader.start.at(line.at).holding(lists::unlinked(&name).to_owned()))
            }
            "timeout" => self.timeout = Some(lines::duration(value)?),
            "wait" => self.wait = Some(lines::duration(value)?),
            "verify" => self.verify.extend(text()?.map(Assertion::or_command).transpose()?),
            "model" => self.model = text()?,
            "effort" => self.effort = text()?,
            _ => self.max_turns = Some(count(1..=10_000)?),
        }
        Ok(())
    }
}

/// Options look like YAML, but a comment in one is part of its value.
fn doubt_yaml(reader: &mut Reader, Written { line, key, value }: &Written<'_>) {
    let has_comment = value.contains(" # ") && lines::unquoted(value.clone()) == *value;
    if has_comment && matches!(*key, "when" | "case" | "until") {
        let fix = "put the marker in quotes, and any comment after them";
        reader.warning(line.at, Problem::new("syntax", "the comment is part of this marker", fix));
    }
}

/// `Note: be brief` is part of the instruction. `aprove: true` is a gate that would be lost.
fn report_unknown_option(reader: &mut Reader, at: usize, key: &str) {
    let message = format!("`{key}` is not an option, so this line is part of the instruction");
    let is_lower_case = key.starts_with(char::is_lowercase);
    match nearest(key, OPTIONS)
        .filter(|meant| strsim::osa_distance(&key.to_lowercase(), meant) <= meant.len() / 3)
    {
        Some(meant) => {
            let report = if is_lower_case || meant == "approve" { Reader::error } else { Reader::warning };
            report(reader, at, Problem::new("unknown-key", message, format!("did you mean `{meant}`?")));
        }
        None if is_lower_case => {
            reader.warning(at, Problem::new("unknown-key", message, "reword it if that is what you meant"))
        }
        None => {}
    }
}

fn each(text: &str) -> Option<Each> {
    match text {
        "lines" => Some(Each::Lines),
        "items" => Some(Each::Items),
        _ => text.strip_prefix("rows of ").map(|file| Each::Rows(lines::unquoted(file.trim().to_owned()))),
    }
}
