//! The hook that averages one passage's rows.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Activations, Capture, Mean, Pooling};
use crate::error::{Error, Result};
use crate::{BlockOutput, Completion, Hook};

/// Each captured block's mean over a passage's first `tokens`. Another passage that starts alike can carry on from it.
#[derive(Clone, Default)]
pub struct Start {
    pub tokens: usize,
    means: Vec<Mean>,
}

pub struct Pool {
    capture: Capture,
    /// The tokens that came already counted.
    inherited: usize,
    state: Mutex<State>,
}

struct State {
    /// For each captured block, the first position that has not been counted, and the mean of those that have.
    means: Vec<(usize, Mean)>,
    /// Filled in as their last tokens go by.
    starts: Vec<Start>,
}

impl Pool {
    /// It carries on `from` another passage's start, and keeps its own starts of these `lengths`.
    pub fn new(capture: Capture, mut from: Start, lengths: impl Iterator<Item = usize>) -> Self {
        let empty = vec![Mean::default(); capture.layers.len()];
        from.means.resize(empty.len(), Mean::default());
        let state = State {
            means: from.means.into_iter().map(|mean| (0, mean)).collect(),
            starts: lengths.map(|tokens| Start { tokens, means: empty.clone() }).collect(),
        };
        Self { capture, inherited: from.tokens, state: state.into() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The passage's activations, and the starts that were asked for.
    pub fn finish(&self, completion: &Completion) -> Result<(Activations, Vec<Start>)> {
        if self.must_see(completion.prompt_tokens).start >= completion.prompt_tokens + completion.completion_tokens {
            return Err(Error::job(match self.capture.skip {
                0 => "there is no reply to average over".into(),
                skip => format!("no token is left to average over once {skip} are skipped"),
            }));
        }
        let State { means, starts } = &mut *self.state();
        if let Some(place) = means.iter().position(|(_, mean)| mean.count() == 0) {
            return Err(Error::job(format!("the model has no block {}", self.capture.layers[place])));
        }
        let values = means.iter().map(|(_, mean)| mean.get().values).collect::<Vec<_>>().concat();
        match values.iter().all(|value| value.is_finite()) {
            true => Ok((Activations { width: values.len() / means.len().max(1), values }, std::mem::take(starts))),
            false => Err(Error::job("the activations are not finite: check the weights and the adapter")),
        }
    }
}

impl Hook for Pool {
    fn content_hash(&self) -> &str {
        ""
    }

    fn after_block(&self, output: BlockOutput<'_>) {
        let wanted = self.must_see(output.prompt_tokens);
        let State { means, starts } = &mut *self.state();
        for (place, (next, mean)) in means.iter_mut().enumerate() {
            if self.capture.layers[place] != output.layer {
                continue;
            }
            for (&position, row) in output.positions.iter().zip(output.rows.chunks(output.width)) {
                // A capture writes nothing, so a position that is shown again has the same row.
                if position < wanted.start.max(*next) {
                    continue;
                }
                if self.capture.pooling == Pooling::Last {
                    *mean = Mean::default();
                }
                mean.add_values(row, output.width);
                *next = position + 1;
                for start in starts.iter_mut().filter(|start| start.tokens == *next) {
                    start.means[place] = mean.clone();
                }
            }
        }
    }

    fn acts_on(&self, layer: usize) -> bool {
        self.capture.layers.contains(&layer)
    }

    fn must_see(&self, prompt_tokens: usize) -> Range<usize> {
        let first = match self.capture.pooling {
            Pooling::All => self.capture.skip.max(self.inherited),
            Pooling::Reply => prompt_tokens.saturating_add(self.capture.skip),
            Pooling::Last => prompt_tokens - 1,
        };
        first..usize::MAX
    }
}
