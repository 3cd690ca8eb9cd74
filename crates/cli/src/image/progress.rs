//! A progress bar on stderr, for work that turns out to be long.

use std::io::IsTerminal;
use std::time::Duration;

use bailiwick_mount::Progress;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Quicker work shows nothing, but for a fetch, which may stall without a word.
const PATIENCE: Duration = Duration::from_millis(300);

pub(super) struct Bar(Option<ProgressBar>);

impl Bar {
    pub(super) fn new() -> Self {
        Self(std::io::stderr().is_terminal().then(ProgressBar::hidden))
    }

    pub(super) fn reporter(&self) -> impl Fn(Progress<'_>) + Send + Sync + 'static {
        let bar = self.0.clone();
        move |progress| bar.iter().for_each(|bar| advance(bar, progress))
    }

    /// Runs a step, and clears the bar before anything else is printed.
    pub(super) fn during<T>(&self, step: impl FnOnce() -> T) -> T {
        self.0.iter().for_each(|bar| begin(bar, "{spinner} {msg} {bytes}", "Reading".to_owned()));
        let result = step();
        self.0.iter().for_each(|bar| {
            bar.finish_and_clear();
            bar.set_draw_target(ProgressDrawTarget::hidden());
        });
        result
    }
}

fn advance(bar: &ProgressBar, progress: Progress<'_>) {
    match progress {
        Progress::Fetching { url } => begin(bar, "{spinner} {wide_msg}", format!("Fetching {url}")),
        Progress::Writing { bytes } => {
            begin(bar, "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left", "Writing".to_owned());
            bar.set_length(bytes);
        }
        Progress::Read { bytes } | Progress::Wrote { bytes } => bar.inc(bytes),
        _ => {}
    }
    if bar.is_hidden() && (bar.elapsed() > PATIENCE || matches!(progress, Progress::Fetching { .. })) {
        bar.set_draw_target(ProgressDrawTarget::stderr());
        bar.enable_steady_tick(Duration::from_millis(100));
    }
}

fn begin(bar: &ProgressBar, template: &str, message: String) {
    bar.set_style(
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()),
    );
    bar.set_message(message);
    bar.reset();
}
