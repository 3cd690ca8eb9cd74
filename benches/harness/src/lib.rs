//! Times Bailiwick beside its peers, in the same run.
//!
//! A shared machine drifts by tens of percent within a minute, so the contestants of a [`Race`] take turns,
//! one sample each, and the result is a ratio of medians.

use std::hint::black_box;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// The least that one sample lasts; quicker work is repeated to fill it.
const SAMPLE: Duration = Duration::from_millis(10);

/// Runs the work some number of times and says how long that took.
type Sampler<'a> = Box<dyn FnMut(u32) -> Duration + 'a>;

/// One piece of work, done by Bailiwick (the first entry) and by each peer.
pub struct Race<'a> {
    title: String,
    rounds: usize,
    items: u32,
    entries: Vec<(String, Sampler<'a>)>,
}

impl std::fmt::Debug for Race<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.title)
    }
}

/// Whether the command line asks for this work: it names no filter, or one that `title` contains.
pub fn wanted(title: &str) -> bool {
    let mut filters = std::env::args().skip(1).filter(|word| !word.starts_with('-')).peekable();
    filters.peek().is_none() || filters.any(|filter| title.contains(&filter))
}

/// The command to time: the one that `BAILIWICK_UNDER_TEST` names, or else the release build.
pub fn program() -> PathBuf {
    let built = || test_support::repository("target/release/bailiwick").into();
    std::env::var_os("BAILIWICK_UNDER_TEST").map_or_else(built, PathBuf::from)
}

impl<'a> Race<'a> {
    /// A race of 21 rounds.
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), rounds: 21, items: 1, entries: Vec::new() }
    }

    /// Takes this many samples of each entry.
    pub fn rounds(self, rounds: usize) -> Self {
        Self { rounds, ..self }
    }

    /// Reports the time for one item, where each call does this many.
    pub fn items(self, items: usize) -> Self {
        Self { items: u32::try_from(items).unwrap_or(u32::MAX), ..self }
    }

    /// Adds work that is timed whole.
    pub fn entry<T>(mut self, name: &str, mut work: impl FnMut() -> T + 'a) -> Self {
        let sampler = move |calls| {
            time(|| {
                for _ in 0..calls {
                    black_box(work());
                }
            })
        };
        self.entries.push((name.to_owned(), Box::new(sampler)));
        self
    }

    /// Adds work that has set-up or clean-up, and so reports its own [`time`].
    pub fn self_timed(mut self, name: &str, mut work: impl FnMut() -> Duration + 'a) -> Self {
        self.entries.push((name.to_owned(), Box::new(move |calls| (0..calls).map(|_| work()).sum())));
        self
    }

    /// Prints a Markdown table row: each median, and each peer's time as a multiple of the first entry's.
    #[expect(clippy::print_stdout, reason = "the row is the benchmark's result")]
    pub fn run(mut self) {
        if !wanted(&self.title) {
            return;
        }
        let medians = self.medians();
        let mut row = format!("| {} |", self.title);
        let mut ours = None;
        for ((name, _), median) in self.entries.iter().zip(medians) {
            let ratio = ours.map(|ours| format!(" ({:.2}x)", median / ours)).unwrap_or_default();
            row += &format!(" {name} {}{ratio} |", readable(median));
            ours.get_or_insert(median);
        }
        println!("{row}");
    }

    /// Takes the samples, and gives each entry's median in seconds.
    pub fn medians(&mut self) -> Vec<f64> {
        let mut samples: Vec<(u32, Vec<f64>)> = Vec::new();
        for (_, sampler) in &mut self.entries {
            let mut calls = 1;
            while sampler(calls) < SAMPLE && calls < 1 << 24 {
                calls *= 2;
            }
            samples.push((calls, Vec::new()));
        }
        for _ in 0..self.rounds {
            for ((_, sampler), (calls, seconds)) in self.entries.iter_mut().zip(&mut samples) {
                seconds.push(sampler(*calls).as_secs_f64() / f64::from(*calls) / f64::from(self.items));
            }
        }
        let median = |(_, mut seconds): (u32, Vec<f64>)| {
            seconds.sort_by(f64::total_cmp);
            seconds.get(seconds.len() / 2).copied().unwrap_or(f64::NAN)
        };
        samples.into_iter().map(median).collect()
    }
}

/// How long `work` takes, leaving out the dropping of its result.
pub fn time<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    let _result = black_box(work());
    start.elapsed()
}

/// A time in the unit that suits it.
pub fn readable(seconds: f64) -> String {
    match seconds {
        ..1e-6 => format!("{:.0} ns", seconds * 1e9),
        ..1e-3 => format!("{:.1} µs", seconds * 1e6),
        ..1.0 => format!("{:.1} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}
