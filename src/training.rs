//! What the `train` command and a study's training stages share: their settings, and how a training ends.

use std::ops::ControlFlow;
use std::path::Path;

use clap::{Args, ValueEnum};
use commonweal_analysis::save_figure;
use commonweal_analysis::section::{Figure, Layer, Mark};
use commonweal_analysis::stats::quantile;
use commonweal_models::Checkpoint;
use commonweal_models::train::{History, Recipe, Training};
use serde::{Deserialize, Serialize};

use crate::Error;

/// A recipe as flags or keys, where what is left out comes from a preset.
#[derive(Args, Serialize, Deserialize)]
pub(crate) struct RecipeKeys {
    /// Where the settings below start from
    #[arg(long, default_value = "small")]
    #[serde(default)]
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
}

#[derive(Clone, Copy, Default, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Preset {
    /// Rank 32, 4 sequences of 512 tokens, learning rate 3e-4
    #[default]
    Small,
    /// Rank 32, 8 sequences of 4,096 tokens, learning rate 1e-4, 300 steps of warm-up
    SocialPriors,
}

impl RecipeKeys {
    pub fn recipe(&self, seed: u64) -> Recipe {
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
            seed,
        }
    }
}

/// Trains into `out` and plots the loss there. It is an error if `progress` stops it.
pub(crate) fn train(
    training: &Training,
    base: &Checkpoint,
    out: &Path,
    mut progress: impl FnMut(&History) -> ControlFlow<()>,
) -> Result<History, Error> {
    let mut has_started = false;
    let trained = training.run(base, out, |history| {
        has_started = true;
        progress(history)
    });
    // Whatever went wrong before the first step was in the input.
    let history = trained.map_err(|error| if has_started { Error::Failed } else { Error::Input }(error.to_string()))?;
    save_figure(&loss_plot(&history), out, "loss")?;
    match (history.losses.len(), history.steps) {
        (taken, steps) if taken < steps => {
            Err(Error::Failed(format!("stopped after {taken} of {steps} steps; the same command resumes")))
        }
        _ => Ok(history),
    }
}

/// How a finished training went, in a line.
pub(crate) fn describe(History { recipe, steps, tokens, losses, validation, .. }: &History) -> String {
    // One step's loss is noisy, and the last may hold only a few tokens.
    let ends = steps.div_ceil(3).min(15);
    let [first, last] =
        [&losses[..ends], &losses[steps - ends..]].map(|losses| quantile(losses.to_vec(), 0.5).unwrap_or(f64::NAN));
    let mut text = format!("{steps} steps, {tokens} tokens, loss {first:.3} to {last:.3}");
    if let [(_, first), .., (_, last)] = validation[..] {
        text += &format!(", validation loss {first:.3} to {last:.3}");
    }
    if let Some(warmup) = recipe.warmup.filter(|warmup| warmup > steps) {
        text += &format!("; it ended within its warm-up, at {steps}/{warmup} of the learning rate, so lower `warmup`");
    }
    text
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
