//! A bar on a terminal, and a line now and then in a log.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use commonweal_analysis::Gathered;
use commonweal_sim::driver::Tally;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::interrupt::Interrupt;
use crate::brains::Servers;
use crate::play::{GRACE, Watch};

const REDRAW: Duration = Duration::from_millis(100);
const LOG_LINE: Duration = Duration::from_secs(15);

pub(super) struct Progress {
    bar: ProgressBar,
    interrupt: Interrupt,
    drawn: Option<Instant>,
    /// When the log last had a line with a tally, and one with a wait.
    logged: [Option<Instant>; 2],
    has_said_stopping: bool,
    is_silent: bool,
    gathered: Option<Gathered>,
}

impl Progress {
    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template("{spinner} {elapsed_precise} {bar:30} {percent:>3}% {prefix}\n{wide_msg}");
        let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
        bar.enable_steady_tick(REDRAW);
        Self {
            bar: bar.with_finish(ProgressFinish::AndClear),
            interrupt: Interrupt::catch(),
            drawn: None,
            logged: [None; 2],
            has_said_stopping: false,
            is_silent: false,
            gathered: None,
        }
    }

    /// One that draws nothing, for a terminal that a person is playing on.
    pub fn silent() -> Self {
        let progress = Self { is_silent: true, ..Self::new() };
        progress.bar.finish_and_clear();
        progress.bar.set_draw_target(ProgressDrawTarget::hidden());
        progress
    }

    /// A log on a full disk must not stop the run.
    fn say(&self, line: &str) {
        self.bar.suspend(|| _ = writeln!(io::stderr(), "{line}"));
    }
}

/// Whether `interval` has passed since `last`, which then becomes now.
fn is_due(last: &mut Option<Instant>, interval: Duration) -> bool {
    let is_due = last.is_none_or(|last| last.elapsed() >= interval);
    if is_due {
        *last = Some(Instant::now());
    }
    is_due
}

impl Watch for Progress {
    fn update(&mut self, tally: Option<&Tally>, servers: &Servers) {
        if self.is_interrupted() && servers.open_calls() > 0 && !std::mem::replace(&mut self.has_said_stopping, true) {
            let seconds = GRACE.as_secs();
            self.say(&format!("stopping: waiting up to {seconds} s for calls in flight; Ctrl-C again gives them up"));
        }
        if self.is_silent || !is_due(&mut self.drawn, REDRAW) {
            return;
        }
        let counts =
            tally.map_or("trying each API brain".into(), |Tally { complete, invalid, pending, replies, .. }| {
                format!("{replies} replies; episodes: {complete} complete, {invalid} invalid, {pending} to go")
            });
        let (done, rounds) = tally.map_or((0, 1), |tally| (tally.rounds_done, tally.rounds.max(1)));
        let (money, waiting) = (servers.money(), servers.waiting());
        let is_news = tally.is_some() || waiting.is_some();
        if self.bar.is_hidden() && is_news && is_due(&mut self.logged[usize::from(waiting.is_some())], LOG_LINE) {
            let rest: String = money.iter().chain(&waiting).map(|part| format!("; {part}")).collect();
            self.say(&format!("{:>3}% {counts}{rest}", 100 * done / rounds));
        }
        self.bar.set_length(rounds);
        self.bar.set_position(done);
        self.bar.set_prefix(money.unwrap_or_default());
        // The wait comes first, since a narrow terminal cuts the line.
        self.bar.set_message(waiting.map_or(counts.clone(), |waiting| format!("{waiting}; {counts}")));
    }

    fn warn(&mut self, warning: &str) {
        self.say(&format!("warning: {warning}"));
    }

    fn is_interrupted(&self) -> bool {
        self.interrupt.is_raised()
    }

    fn gathered(&mut self) -> Option<&mut Option<Gathered>> {
        Some(&mut self.gathered)
    }

    fn finish(&mut self, servers: &Servers) {
        self.bar.finish_and_clear();
        servers.money().inspect(|money| self.say(money));
    }
}
