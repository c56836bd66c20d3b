//! The one path from texts to pooled activations.

use std::sync::Arc;

use super::Activations;
use super::queue::Queue;
use crate::decoder::{PAGE, PageShape};
use crate::error::Result;
use crate::{Adapter, Checkpoint, Engine, Options, Prompt};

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
    /// It has room for a passage that fills the model's context, up to 8,192 tokens.
    pub fn engine(checkpoint: &Checkpoint) -> Result<Engine> {
        // One more, for the copy of a shared page.
        let pages = checkpoint.context_length().min(8192).div_ceil(PAGE) as u64 + 1;
        let cache_bytes = (pages * PageShape::new(&checkpoint.config, checkpoint.format).bytes()).max(256 << 20);
        Engine::start_with(checkpoint, &Options { cache_bytes: Some(cache_bytes), ..Options::default() })
    }

    /// The activations of each passage, in order. A bounded number are computed ahead, in batches.
    pub fn run<'a>(
        &'a self,
        engine: &'a Engine,
        passages: impl IntoIterator<Item = Passage, IntoIter: 'a>,
    ) -> impl Iterator<Item = Result<Activations>> + 'a {
        Queue::new(self, engine, passages.into_iter())
    }
}
