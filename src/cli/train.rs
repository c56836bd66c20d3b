//! `train`.

use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use commonweal_models::Checkpoint;
use commonweal_models::train::{History, Training};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::interrupt::Interrupt;
use super::print;
use crate::Error;
use crate::training::{RecipeKeys, describe, train};

const LOG_LINE: Duration = Duration::from_secs(15);

/// Train a LoRA adapter in PEFT's format. Running it again resumes.
#[derive(Args)]
#[command(after_help = "Example:
  commonweal train --model HuggingFaceTB/SmolLM2-135M-Instruct --data stories.jsonl --out adapters/stories")]
pub(super) struct Train {
    /// A hub name or a folder
    #[arg(long, value_name = "M")]
    model: String,
    /// JSON Lines of {"text"} documents or {"messages"} chats, or CSV with a column `text`
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    /// The adapter's folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Held-out data, to measure the loss on
    #[arg(long, value_name = "FILE")]
    validation: Option<PathBuf>,
    /// Carry on from this adapter, with its modules, ranks and scales
    #[arg(long, value_name = "DIR", conflicts_with_all = ["rank", "alpha"])]
    from: Option<PathBuf>,
    #[command(flatten)]
    recipe: RecipeKeys,
    /// Of the first weights, the order of the data and the dropout
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

impl Train {
    pub fn execute(self, out: &mut dyn Write) -> Result<(), Error> {
        let base = Checkpoint::locate(&self.model).map_err(|error| Error::Input(error.to_string()))?;
        let recipe = self.recipe.recipe(self.seed);
        let training = Training { validation: self.validation, from: self.from, recipe, ..Training::new(self.data) };
        let history = train(&training, &base, &self.out, meter())?;
        print(out, format!("{}: {}", self.out.display(), describe(&history)))
    }
}

/// Shows a training's progress from its first step, and stops it on Ctrl-C.
pub(super) fn meter() -> impl FnMut(&History) -> ControlFlow<()> {
    let mut meter = None;
    move |history| meter.get_or_insert_with(|| Meter::new(history)).update(history)
}

/// A bar on a terminal, and a line now and then in a log.
struct Meter {
    bar: ProgressBar,
    interrupt: Interrupt,
    first_tokens: usize,
    logged: Instant,
}

impl Meter {
    fn new(history: &History) -> Self {
        let style = ProgressStyle::with_template("{elapsed_precise} {bar:30} step {pos}/{len}, {eta} left{wide_msg}");
        let bar = ProgressBar::new(history.steps as u64).with_style(style.expect("the template is valid"));
        let bar = bar.with_position(history.losses.len() as u64).with_finish(ProgressFinish::AndClear);
        Self { bar, interrupt: Interrupt::catch(), first_tokens: history.tokens, logged: Instant::now() }
    }

    fn update(&mut self, history: &History) -> ControlFlow<()> {
        let rate = (history.tokens - self.first_tokens) as f64 / self.bar.elapsed().as_secs_f64();
        let news = history
            .losses
            .last()
            .map(|loss| format!(", loss {loss:.3}, {rate:.0} predicted tokens a second"))
            .unwrap_or_default();
        if self.bar.is_hidden() && self.logged.elapsed() >= LOG_LINE {
            self.logged = Instant::now();
            eprintln!("step {}/{}{news}", history.losses.len(), history.steps);
        }
        self.bar.set_position(history.losses.len() as u64);
        self.bar.set_message(news);
        if self.interrupt.is_raised() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
