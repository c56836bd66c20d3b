//! The choices that decide what training makes, and the schedule that follows from them.

use rand_core::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::data::Sequence;
use crate::error::{Error, Result};

const MAX_SEQUENCES: usize = 10_000_000;

/// How to train. LoRA goes on every linear module of the blocks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// The rank of each module's adapter.
    pub rank: usize,
    /// An adapter's change is scaled by `alpha / rank`.
    pub alpha: f64,
    /// The share of an adapter's inputs that is dropped.
    pub dropout: f64,
    /// The peak learning rate, which then falls along a cosine towards 0.
    pub learning_rate: f64,
    /// The steps over which the rate rises to its peak; by default a twentieth of them.
    pub warmup: Option<usize>,
    /// AdamW's decoupled weight decay.
    pub weight_decay: f64,
    /// The norm that the whole gradient is clipped to.
    pub clip: f64,
    /// The most tokens in a sequence.
    pub length: usize,
    /// The sequences whose gradients are accumulated for one step.
    pub batch: usize,
    /// Passes over the data.
    pub epochs: usize,
    /// In place of `epochs`, exactly this many predicted tokens, so that conditions get equal budgets.
    pub tokens: Option<usize>,
    /// Of the first weights, the order of the data and the dropout.
    pub seed: u64,
}

impl Default for Recipe {
    /// Suits a small model and up to a few million tokens.
    fn default() -> Self {
        Self { learning_rate: 3e-4, warmup: None, length: 512, batch: 4, ..Self::SOCIAL_PRIORS }
    }
}

impl Recipe {
    /// The recipe of the Social Priors paper (arXiv 2610.16946).
    pub const SOCIAL_PRIORS: Self = Self {
        rank: 32,
        alpha: 64.0,
        dropout: 0.05,
        learning_rate: 1e-4,
        warmup: Some(300),
        weight_decay: 0.0,
        clip: 1.0,
        length: 4096,
        batch: 8,
        epochs: 1,
        tokens: None,
        seed: 0,
    };

    /// Whether its values make sense for a model with this context length.
    pub fn check(&self, context: usize) -> Result<()> {
        let is_positive = |value: f64| value > 0.0 && value.is_finite();
        let rules = [
            ((1..=1024).contains(&self.rank), "the rank must be from 1 to 1024".to_owned()),
            (is_positive(self.alpha), "alpha must be above 0".into()),
            ((0.0..1.0).contains(&self.dropout), "the dropout must be from 0 to below 1".into()),
            (is_positive(self.learning_rate), "the learning rate must be above 0".into()),
            ((0.0..=1.0).contains(&self.weight_decay), "the weight decay must be from 0 to 1".into()),
            (is_positive(self.clip), "the clipping norm must be above 0".into()),
            (
                (2..=context).contains(&self.length),
                format!("the length must be from 2 to the model's context, {context}"),
            ),
            (
                self.batch > 0 && self.epochs > 0 && self.tokens != Some(0),
                "the batch, epochs and tokens must be at least 1".into(),
            ),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(Error::job(rule)))
    }

    /// The places of `sequences` in the order in which they are learnt, shuffled anew for each pass.
    /// Under a budget of tokens, the last is a copy, added to them, that holds only the targets that still fit.
    pub(super) fn order(&self, sequences: &mut Vec<Sequence>) -> Result<Vec<usize>> {
        let sizes: Vec<_> = sequences.iter().map(|sequence| sequence.predicting_rows().count()).collect();
        let in_a_pass: usize = sizes.iter().sum();
        let mut left = self.tokens.unwrap_or(self.epochs.saturating_mul(in_a_pass));
        if (left / in_a_pass).saturating_mul(sizes.len()) > MAX_SEQUENCES {
            return Err(Error::job(format!("a training may read {MAX_SEQUENCES} sequences in all")));
        }
        let (mut random, mut order) = (Pcg64::seed_from_u64(self.seed), Vec::new());
        while left > 0 {
            let mut pass: Vec<_> = (0..sizes.len()).collect();
            pass.sort_by_cached_key(|_| random.next_u64());
            for place in pass {
                if sizes[place] <= left {
                    order.push(place);
                } else if left > 0 {
                    order.push(sequences.len());
                    sequences.push(shortened(&sequences[place], left));
                }
                left = left.saturating_sub(sizes[place]);
            }
        }
        Ok(order)
    }

    /// For `step` from 0. No step has a rate of 0, which would waste its tokens.
    pub(super) fn rate(&self, step: usize, steps: usize) -> f64 {
        let warmup = self.warmup.unwrap_or(steps.div_ceil(20));
        match step.checked_sub(warmup) {
            None => self.learning_rate * (step + 1) as f64 / warmup as f64,
            Some(after) => {
                self.learning_rate * 0.5 * (1.0 + (std::f64::consts::PI * after as f64 / (steps - warmup) as f64).cos())
            }
        }
    }
}

fn shortened(sequence: &Sequence, targets: usize) -> Sequence {
    let end = sequence.predicting_rows().nth(targets - 1).expect("it has more targets") + 2;
    let kept = sequence.targets.iter().map(|range| range.start..range.end.min(end)).filter(|range| !range.is_empty());
    Sequence { tokens: sequence.tokens[..end].to_vec(), targets: kept.collect() }
}
