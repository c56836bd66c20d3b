//! A bar on a terminal, and a line now and then in a log.

use std::time::{Duration, Instant};

use commonweal_sim::driver::Tally;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const REDRAW: Duration = Duration::from_millis(100);
const LOG_LINE: Duration = Duration::from_secs(15);

pub(super) struct Progress {
    bar: ProgressBar,
    shown: Instant,
}

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed_precise} {bar:30} {percent:>3}% {wide_msg}");
        let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
        bar.enable_steady_tick(REDRAW);
        Self { bar: bar.with_finish(ProgressFinish::AndClear), shown: Instant::now() }
    }

    pub fn update(&mut self, tally: &Tally) {
        let is_log = self.bar.is_hidden();
        if self.bar.length().is_some() && self.shown.elapsed() < if is_log { LOG_LINE } else { REDRAW } {
            return;
        }
        self.shown = Instant::now();
        let Tally { complete, invalid, pending, replies, .. } = tally;
        let message = format!("{replies} replies; episodes: {complete} complete, {invalid} invalid, {pending} to go");
        if is_log {
            eprintln!("{:>3}% {message}", 100 * tally.rounds_done / tally.rounds);
        }
        self.bar.set_length(tally.rounds);
        self.bar.set_position(tally.rounds_done);
        self.bar.set_message(message);
    }
}
