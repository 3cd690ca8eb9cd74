//! Gates, where a run waits for a person.

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use globset::{GlobBuilder, GlobSet};

use super::outputs::files_beneath;
use super::session::Session;
use super::step::Errand;
use super::stop::Stop;
use crate::runs::{Answer, Gate, Status, Time, shorten};

const MOST_PREVIEWS: usize = 100;
/// The most characters of the previous result that a gate shows.
const MOST_TEXT: usize = 4_000;

/// A gate that a step has come to. It opens when the run parks, so the steps beside it use none of its time.
#[derive(Debug)]
pub(super) struct Pending {
    gate: Gate,
    /// The result before it, whole.
    pub(super) previous: String,
    preview: GlobSet,
    within: Option<Duration>,
}

impl Pending {
    pub(super) fn step(&self) -> &str {
        &self.gate.step
    }

    pub(super) fn open(self, root: &Utf8Path) -> Gate {
        let files = if self.preview.is_empty() { Vec::new() } else { files_beneath(&root.join("storage")) };
        let shown = files.into_iter().filter(|file| self.preview.is_match(file)).take(MOST_PREVIEWS);
        Gate {
            preview: shown.map(|file| Utf8PathBuf::from("storage").join(file)).collect(),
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
            (None, false) => Err(Stop::Parked(vec![Pending {
                gate: Gate {
                    step: key.clone(),
                    instruction: step.instruction.clone(),
                    question: step.ask.clone(),
                    previous: String::new(),
                    preview: Vec::new(),
                    expires: None,
                    optional: step.optional || frame.is_optional,
                },
                previous: (*previous).to_owned(),
                preview: previews(&step.preview).map_err(Stop::failed)?,
                within: frame.approve_within,
            }])),
        }
    }
}

/// The globs of a `preview`, from `storage/` however they spell it.
pub(super) fn previews(globs: &[String]) -> Result<GlobSet, globset::Error> {
    let compile = |glob: &String| {
        let glob = glob.trim_matches(['"', '\'']);
        let starts = ["workspace/storage/", "../../storage/", "storage/", "./"];
        let glob = starts.iter().find_map(|start| glob.strip_prefix(start)).unwrap_or(glob);
        GlobBuilder::new(glob).literal_separator(true).build()
    };
    GlobSet::new(globs.iter().map(compile).collect::<Result<Vec<_>, _>>()?)
}
