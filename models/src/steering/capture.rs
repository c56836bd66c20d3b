//! The one path from texts to pooled activations.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::{Activations, Mean};
use crate::error::{Error, Result};
use crate::{Adapter, BlockOutput, Checkpoint, Completion, Engine, Hook, Job, Options, Prompt, Segment};

/// Passages in flight: enough to fill every batch, and all that memory has to hold.
const WINDOW: usize = 128;

/// Which tokens of a passage are averaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pooling {
    /// Every token, special ones too.
    All,
    /// The tokens that follow the prompt.
    Reply,
    /// The last token alone.
    Last,
}

/// A prompt, and the reply that follows it.
#[derive(Clone, Debug, PartialEq)]
pub struct Passage {
    /// A bare text, or a chat up to the start of the assistant's turn.
    pub prompt: Prompt,
    /// Tokenized as a continuation, with no end of turn. It may be empty.
    pub reply: String,
}

impl Passage {
    /// A text with no chat template.
    pub fn bare(text: impl Into<String>) -> Self {
        Self { prompt: Prompt::Raw(text.into()), reply: String::new() }
    }
}

/// What to keep of each passage.
#[derive(Clone, Debug)]
pub struct Capture {
    /// The blocks, in the order of the rows.
    pub layers: Vec<usize>,
    /// Which tokens are averaged.
    pub pooling: Pooling,
    /// How many of those are left out at the start.
    pub skip: usize,
    /// The adapter that reads the passages.
    pub adapter: Option<Arc<Adapter>>,
}

impl Capture {
    /// A capture on the base model.
    pub fn new(layers: impl IntoIterator<Item = usize>, pooling: Pooling) -> Self {
        Self { layers: layers.into_iter().collect(), pooling, skip: 0, adapter: None }
    }

    /// An engine with a small cache, since passages share little and would only fill a large one.
    pub fn engine(checkpoint: &Checkpoint) -> Result<Engine> {
        let cache_bytes = (8192 * checkpoint.layers() * checkpoint.width()).max(256 << 20) as u64;
        Engine::start_with(checkpoint, &Options { cache_bytes: Some(cache_bytes), ..Options::default() })
    }

    /// The activations of each passage, in order. A bounded number are computed ahead, in batches.
    pub fn run<'a>(
        &'a self,
        engine: &'a Engine,
        passages: impl IntoIterator<Item = Passage, IntoIter: 'a>,
    ) -> impl Iterator<Item = Result<Activations>> + 'a {
        let (mut passages, mut in_flight) = (passages.into_iter().fuse(), VecDeque::new());
        std::iter::from_fn(move || {
            for Passage { prompt, reply } in passages.by_ref().take(WINDOW - in_flight.len()) {
                let pool = Arc::new(Pool::new(self.clone()));
                let program = if reply.is_empty() { Vec::new() } else { vec![Segment::Force(reply)] };
                let job = Job { adapter: self.adapter.clone(), hooks: vec![pool.clone()], ..Job::new(prompt, program) };
                let (sender, receiver) = crossbeam_channel::bounded(1);
                engine.submit(job, move |done| drop(sender.send(done.and_then(|done| pool.finish(&done)))));
                in_flight.push_back(receiver);
            }
            Some(in_flight.pop_front()?.recv().map_err(Error::engine).flatten())
        })
    }
}

/// Averages one job's rows.
struct Pool {
    capture: Capture,
    /// For each captured block, the first position that has not been counted, and the mean of those that have.
    means: Mutex<Vec<(usize, Mean)>>,
}

impl Pool {
    fn new(capture: Capture) -> Self {
        Self { means: Mutex::new(vec![Default::default(); capture.layers.len()]), capture }
    }

    fn finish(&self, completion: &Completion) -> Result<Activations> {
        if self.must_see(completion.prompt_tokens).start >= completion.prompt_tokens + completion.completion_tokens {
            return Err(Error::job(match self.capture.skip {
                0 => "there is no reply to average over".into(),
                skip => format!("no token is left to average over once {skip} are skipped"),
            }));
        }
        let means = self.means.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(place) = means.iter().position(|(_, mean)| mean.count() == 0) {
            return Err(Error::job(format!("the model has no block {}", self.capture.layers[place])));
        }
        let values: Vec<f32> = means.iter().flat_map(|(_, mean)| mean.get().values).collect();
        match values.iter().all(|value| value.is_finite()) {
            true => Ok(Activations { width: values.len() / means.len().max(1), values }),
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
        let mut means = self.means.lock().unwrap_or_else(PoisonError::into_inner);
        for ((next, mean), _) in means.iter_mut().zip(&self.capture.layers).filter(|(_, at)| **at == output.layer) {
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
            }
        }
    }

    fn acts_on(&self, layer: usize) -> bool {
        self.capture.layers.contains(&layer)
    }

    fn must_see(&self, prompt_tokens: usize) -> Range<usize> {
        let first = match self.capture.pooling {
            Pooling::All => self.capture.skip,
            Pooling::Reply => prompt_tokens.saturating_add(self.capture.skip),
            Pooling::Last => prompt_tokens - 1,
        };
        first..usize::MAX
    }
}
