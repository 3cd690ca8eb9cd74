//! Gates, where a run waits for a person.

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use globset::{GlobBuilder, GlobSet};

use super::archive::files_beneath;
use super::session::Session;
use super::step::Errand;
use super::stop::Stop;
use crate::runs::{Answer, Gate, Status, Time, shorten};

/// The most files, and the most items, that a gate shows.
const MOST_SHOWN: usize = 100;
/// The most characters of one item.
const MOST_OF_ITEM: usize = 200;
/// The most characters of the previous result that a gate shows.
const MOST_TEXT: usize = 4_000;

/// A gate that a step has come to. It opens when the run parks, so the steps beside it use none of its time.
#[derive(Debug)]
pub(super) struct Pending {
    gate: Gate,
    /// The result before it, whole.
    pub(super) previous: String,
    preview: Vec<(String, GlobSet)>,
    within: Option<Duration>,
}

impl Pending {
    pub(super) fn step(&self) -> &str {
        &self.gate.step
    }

    pub(super) fn open(self, root: &Utf8Path) -> Gate {
        let files = if self.preview.is_empty() { Vec::new() } else { files_beneath(&root.join("storage")) };
        let is_shown = |file: &&Utf8PathBuf| self.preview.iter().any(|(_, globs)| globs.is_match(file));
        let unmatched =
            self.preview.iter().filter(|(_, globs)| !files.iter().any(|file| globs.is_match(file)));
        Gate {
            preview: files
                .iter()
                .filter(is_shown)
                .take(MOST_SHOWN)
                .map(|file| Utf8Path::new("storage").join(file))
                .collect(),
            unmatched: unmatched.map(|(written, _)| written.clone()).collect(),
            opened: Time::now(),
            expires: self.within.map(|within| Time::now().after(within)),
            previous: shorten(&self.previous, MOST_TEXT),
            ..self.gate
        }
    }
}

impl Session<'_> {
    /// What the person said, once the step may pass.
    pub(super) fn pass_gate(
        &self,
        Errand { frame, step, key, previous, .. }: &Errand<'_>,
    ) -> Result<Option<String>, Stop> {
        let seen =
            self.look(key, |seen| (seen.answer.clone(), seen.gate.as_ref().is_some_and(Gate::has_expired)));
        match seen.unwrap_or_default() {
            (Some(Answer { approved: true, text }), _) => Ok(text.map(|text| match &step.ask {
                Some(question) => format!("Question: {question}\nAnswer: {text}"),
                None => text,
            })),
            (Some(Answer { text, .. }), _) => {
                let reason = text.map(|text| format!(": {text}")).unwrap_or_default();
                Err(Stop::settled(Status::Rejected, format!("it was rejected{reason}")))
            }
            (None, true) => Err(Stop::settled(Status::Expired, Gate::EXPIRED)),
            (None, false) => {
                let items = self.look(key, |seen| seen.items.clone()).flatten();
                let gate = Gate {
                    step: key.clone(),
                    instruction: step.instruction.clone(),
                    question: step.ask.clone(),
                    previous: String::new(),
                    preview: Vec::new(),
                    unmatched: Vec::new(),
                    items: items
                        .iter()
                        .flatten()
                        .take(MOST_SHOWN)
                        .map(|item| shorten(item, MOST_OF_ITEM))
                        .collect(),
                    item_count: items.map(|items| items.len()),
                    opened: Time::now(),
                    expires: None,
                    optional: step.optional || frame.is_optional,
                };
                let (previous, preview) =
                    ((*previous).to_owned(), previews(&step.preview).map_err(Stop::failed)?);
                Err(Stop::Parked {
                    gates: vec![Pending { gate, previous, preview, within: frame.approve_within }],
                    wakes: None,
                })
            }
        }
    }
}

/// Each glob of a `preview`, from `storage/` however it spells that. One that names a folder takes all in it.
pub(super) fn previews(globs: &[String]) -> Result<Vec<(String, GlobSet)>, globset::Error> {
    let compile = |written: &String| {
        let glob = written.trim_matches(['"', '\'']);
        let starts = ["workspace/storage/", "../../storage/", "storage/", "./"];
        let glob =
            starts.iter().find_map(|start| glob.strip_prefix(start)).unwrap_or(glob).trim_end_matches('/');
        let build = |glob: &str| GlobBuilder::new(glob).literal_separator(true).build();
        Ok((
            written.clone(),
            GlobSet::new([build(glob)?, build(format!("{glob}/**").trim_start_matches('/'))?])?,
        ))
    };
    globs.iter().filter(|glob| !glob.is_empty()).map(compile).collect()
}
