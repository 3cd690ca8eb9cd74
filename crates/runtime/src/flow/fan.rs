//! A step with `each`, which is done once for each of its items.

use bailiwick_manifest::Each;

use super::brief::Brief;
use super::items;
use super::session::Session;
use super::step::Errand;
use super::stop::Stop;
use crate::parallel::side_by_side;
use crate::runs::journal::Event;

/// The most items for a step that has no `max`.
const MOST_ITEMS: usize = 1_000;
/// How many items run at once for a step that has no `parallel`.
const USUAL_WIDTH: u32 = 4;

pub(super) fn item_key(step: &str, index: usize) -> String {
    format!("{step}:{}", index + 1)
}

impl Session<'_> {
    pub(super) fn fan_out(&self, errand: &Errand<'_>, items: &[String]) -> Result<String, Stop> {
        let Errand { step, key, .. } = errand;
        let one = |index: usize, item: &String| {
            let brief = Brief { item: Some(item), ..errand.brief };
            let errand = Errand { key: item_key(key, index), brief, ..errand.clone() };
            self.once(&errand, || self.persist(&errand))
        };
        let is_last = |outcome: &Result<_, Stop>| !matches!(outcome, Ok(_) | Err(Stop::Parked { .. }));
        let width = step.parallel.unwrap_or(USUAL_WIDTH) as usize;
        let replies: Vec<_> =
            Stop::gather(side_by_side(items, width, is_last, one))?.into_iter().flatten().collect();
        match (replies.is_empty() && !items.is_empty(), step.json) {
            (true, _) => Err(Stop::failed("every one of its items failed")),
            (false, true) => Ok(format!("[{}]", replies.join(","))),
            (false, false) => Ok(replies.join("\n\n")),
        }
    }

    /// The items are recorded, as a file may have changed by the time that the run is resumed.
    pub(super) fn items(
        &self,
        Errand { step, key, previous, .. }: &Errand<'_>,
        each: &Each,
    ) -> Result<Vec<String>, Stop> {
        if let Some(items) = self.look(key, |seen| seen.items.clone()).flatten() {
            return Ok(items);
        }
        let all = match each {
            Each::Lines => Ok(items::lines(previous)),
            Each::Items => items::of_list(previous),
            Each::Rows(file) => self
                .read_as(self.plan.last_agent(&step.target), file)?
                .and_then(|text| items::rows(&text))
                .map_err(|error| format!("cannot take the rows of {file}: {error}")),
        };
        let all = all.map_err(Stop::failed)?;
        if step.max.is_none() && all.len() > MOST_ITEMS {
            return Err(Stop::failed(format!(
                "there are {} items; give it a `max` to take over {MOST_ITEMS}",
                all.len()
            )));
        }
        let most = step.max.map_or(MOST_ITEMS, |max| max as usize);
        let left_out = all.len().saturating_sub(most);
        let items: Vec<_> = all.into_iter().take(most).map(|item| self.redact(item)).collect();
        self.record(key, Event::Listed { items: items.clone(), left_out })?;
        Ok(items)
    }
}
