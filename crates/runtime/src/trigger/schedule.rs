//! Flows that start by the clock.

use bailiwick_manifest::{Flow, Target, Trigger};
use bailiwick_resolve::Kind;
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::flow::{Error, Runner, keys_of};
use crate::runs::store::id_for;
use crate::runs::{Cause, Time, time};

/// Adds a run of each flow that is due after `since` and by `now`, unless some process has. It gives what stood in
/// the way of any flow.
pub(super) fn fire(runner: &Runner, since: Time, now: Time) -> Result<Vec<Error>, Error> {
    if runner.workspace().preview()?.is_some() {
        return Ok(Vec::new());
    }
    let ladder = runner.workspace().snapshot()?;
    let inheritance = ladder.inheritance()?;
    let usual_zone = inheritance.nearest(|defaults| defaults.timezone.as_deref());
    let fire_one = |name: &str, flow: &Flow| {
        let Some(pattern) = flow.schedule.as_ref().filter(|_| flow.trigger == Trigger::Schedule) else {
            return Ok(());
        };
        let zone = time::zone(flow.timezone.as_deref().or(usual_zone)).map_err(Error::Invalid)?;
        let cron =
            parse(pattern).map_err(|error| Error::Invalid(format!("the schedule of `{name}`: {error}")))?;
        let Some(due) = last_due(&cron, &zone, since.0, now.0) else { return Ok(()) };
        let id = id_for(Time(due), &format!("{name} on schedule"));
        runner.add(id, Target::Flow(name.to_owned()), Cause::Schedule, "").map(drop)
    };
    let files = ladder.winners(Kind::Flow)?.into_iter();
    Ok(files
        .filter_map(|file| {
            keys_of(file).map_err(Error::from).and_then(|flow| fire_one(file.name(), &flow)).err()
        })
        .collect())
}

/// As in Vixie cron, a list or a range of hours names fixed times, each of which comes once on the day that the
/// clocks change.
fn parse(pattern: &str) -> Result<Cron, croner::errors::CronError> {
    CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(pattern)
}

/// The last time in the span, so that a machine that slept through several fires once.
fn last_due(cron: &Cron, zone: &TimeZone, since: Timestamp, now: Timestamp) -> Option<Timestamp> {
    let next = |after: &Timestamp| {
        let whole_second = Timestamp::from_second(after.as_second()).ok()?.to_zoned_datetime(zone.clone());
        let next = cron.find_next_occurrence(&whole_second, false).ok()?.timestamp();
        (next > *after && next <= now).then_some(next)
    };
    std::iter::successors(next(&since), next).last()
}

#[cfg(test)]
mod tests {
    use jiff::ToSpan;

    use super::*;

    /// The times that a scheduler finds which looks once a minute through the two days from `start`.
    fn fired(pattern: &str, zone: &str, start: &str) -> Vec<String> {
        let (cron, zone) = (parse(pattern).unwrap(), time::zone(Some(zone)).unwrap());
        let looks: Vec<_> =
            start.parse::<Timestamp>().unwrap().series(1.minute()).take(2 * 24 * 60).collect();
        let due = looks.windows(2).filter_map(|span| last_due(&cron, &zone, span[0], span[1]));
        due.map(|due| due.to_zoned_datetime(zone.clone()).strftime("%d %H:%M %z").to_string()).collect()
    }

    #[test]
    fn a_time_that_the_clocks_skip_fires_when_they_have_changed() {
        assert_eq!(
            fired("30 1 * * *", "Europe/Lisbon", "2026-03-28T12:00:00.4Z"),
            ["29 02:00 +0100", "30 01:30 +0100"]
        );
    }

    #[test]
    fn a_time_that_comes_twice_fires_once() {
        let start = "2026-10-24T12:00:00.4Z";
        assert_eq!(fired("30 1 * * *", "Europe/Lisbon", start), ["25 01:30 +0100", "26 01:30 +0000"]);
        assert_eq!(fired("30 1,9 25 * *", "Europe/Lisbon", start), ["25 01:30 +0100", "25 09:30 +0000"]);
        assert_eq!(fired("0 * 25 * *", "Europe/Lisbon", start).len(), 25);
    }

    #[test]
    fn a_schedule_keeps_its_zone() {
        assert_eq!(fired("@daily", "+05:30", "2026-01-01T00:00:00Z"), ["02 00:00 +0530", "03 00:00 +0530"]);
        assert_eq!(fired("0 7 * * 5", "Australia/Sydney", "2026-01-01T00:00:00Z"), ["02 07:00 +1100"]);
    }

    #[test]
    fn several_times_that_were_slept_through_fire_once() {
        let [since, now] = ["2026-01-01T00:00:00Z", "2026-01-01T05:30:00Z"].map(|time| time.parse().unwrap());
        let due = last_due(&parse("@hourly").unwrap(), &TimeZone::UTC, since, now);
        assert_eq!(due.unwrap().to_string(), "2026-01-01T05:00:00Z");
    }
}
