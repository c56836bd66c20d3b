//! `train`.

use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum};
use commonweal_analysis::save_figure;
use commonweal_analysis::section::{Figure, Layer, Mark};
use commonweal_models::Checkpoint;
use commonweal_models::train::{History, Recipe, Training};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::interrupt::Interrupt;
use super::print;
use crate::Error;

const LOG_LINE: Duration = Duration::from_secs(15);

/// Train a LoRA adapter in PEFT's format. Running it again resumes.
#[derive(Args)]
#[command(after_help = "Example:
  commonweal train --model HuggingFaceTB/SmolLM2-135M-Instruct --data stories.jsonl --out adapters/stories")]
pub(super) struct Train {
    /// A hub name or a folder
    #[arg(long, value_name = "M")]
    model: String,
    /// JSON Lines of {"text"} documents or {"messages"} chats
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
    /// Where the settings below start from
    #[arg(long, default_value = "small")]
    preset: Preset,
    /// The rank of each module's adapter
    #[arg(long, value_name = "N")]
    rank: Option<usize>,
    /// An adapter's change is scaled by alpha / rank [default: twice the rank]
    #[arg(long, value_name = "X")]
    alpha: Option<f64>,
    /// The share of an adapter's inputs that is dropped
    #[arg(long, value_name = "X")]
    dropout: Option<f64>,
    /// The peak learning rate
    #[arg(long, value_name = "X")]
    learning_rate: Option<f64>,
    /// The steps over which the learning rate rises
    #[arg(long, value_name = "N")]
    warmup: Option<usize>,
    /// AdamW's weight decay
    #[arg(long, value_name = "X")]
    weight_decay: Option<f64>,
    /// The norm that the gradient is clipped to
    #[arg(long, value_name = "X")]
    clip: Option<f64>,
    /// The most tokens in a sequence
    #[arg(long, value_name = "N")]
    length: Option<usize>,
    /// The sequences in one step
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
    /// Passes over the data
    #[arg(long, value_name = "N")]
    epochs: Option<usize>,
    /// In place of epochs, exactly this many predicted tokens
    #[arg(long, value_name = "N", conflicts_with = "epochs")]
    tokens: Option<usize>,
    /// Of the first weights, the order of the data and the dropout
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Preset {
    /// Rank 32, 4 sequences of 512 tokens, learning rate 3e-4
    Small,
    /// Rank 32, 8 sequences of 4,096 tokens, learning rate 1e-4, 300 steps of warm-up
    SocialPriors,
}

impl Train {
    fn recipe(&self) -> Recipe {
        let preset = match self.preset {
            Preset::Small => Recipe::default(),
            Preset::SocialPriors => Recipe::SOCIAL_PRIORS,
        };
        let rank = self.rank.unwrap_or(preset.rank);
        Recipe {
            rank,
            alpha: self.alpha.unwrap_or(2.0 * rank as f64),
            dropout: self.dropout.unwrap_or(preset.dropout),
            learning_rate: self.learning_rate.unwrap_or(preset.learning_rate),
            warmup: self.warmup.or(preset.warmup),
            weight_decay: self.weight_decay.unwrap_or(preset.weight_decay),
            clip: self.clip.unwrap_or(preset.clip),
            length: self.length.unwrap_or(preset.length),
            batch: self.batch.unwrap_or(preset.batch),
            epochs: self.epochs.unwrap_or(preset.epochs),
            tokens: self.tokens,
            seed: self.seed,
        }
    }

    pub fn execute(self, out: &mut dyn Write) -> Result<(), Error> {
        let base = Checkpoint::locate(&self.model).map_err(|error| Error::Input(error.to_string()))?;
        let recipe = self.recipe();
        let training = Training { validation: self.validation, from: self.from, recipe, ..Training::new(self.data) };
        let mut meter = None;
        let trained =
            training.run(&base, &self.out, |history| meter.get_or_insert_with(|| Meter::new(history)).update(history));
        // Whatever went wrong before the first step was in the input.
        let has_started = meter.take().is_some();
        let history =
            trained.map_err(|error| if has_started { Error::Failed } else { Error::Input }(error.to_string()))?;

        save_figure(&loss_plot(&history), &self.out, "loss")?;
        let History { steps, tokens, losses, validation, .. } = &history;
        if losses.len() < *steps {
            return Err(Error::Failed(format!(
                "stopped after {} of {steps} steps; the same command resumes",
                losses.len()
            )));
        }
        // One step's loss is noisy, and the last may hold only a few tokens.
        let ends = steps.div_ceil(3).min(15);
        let (first, last) = (median(&losses[..ends]), median(&losses[steps - ends..]));
        let mut text = format!("{}: {steps} steps, {tokens} tokens, loss {first:.3} to {last:.3}", self.out.display());
        if let [(_, first), .., (_, last)] = validation[..] {
            text += &format!(", validation loss {first:.3} to {last:.3}");
        }
        print(out, text)
    }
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
            .map(|loss| format!(", loss {loss:.3}, {rate:.0} tokens a second"))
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

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2].midpoint(sorted[(sorted.len() - 1) / 2])
}

fn loss_plot(history: &History) -> Figure {
    let training = (0u32..).map(f64::from).zip(history.losses.iter().copied()).collect();
    let validation = history.validation.iter().map(|(steps, loss)| (*steps as f64, *loss)).collect();
    let layers = [("training", Mark::Line, training), ("validation", Mark::Points, validation)];
    let layers = layers.map(|(label, mark, points)| Layer { label: label.into(), mark, points });
    Figure {
        title: "Loss".into(),
        x_label: "steps taken".into(),
        y_label: "nats a token".into(),
        layers: layers.into_iter().filter(|layer| !layer.points.is_empty()).collect(),
        ..Figure::default()
    }
}
