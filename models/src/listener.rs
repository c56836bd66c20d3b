//! Following a reply token by token, as it is written.

use std::ops::ControlFlow;

/// Receives the tokens of a [`Segment::Stream`](crate::Segment::Stream). It runs on the engine's threads, so it must
/// not block.
pub trait Listener: Send + Sync {
    /// Takes the next token. Breaking ends the text after a written token, and does nothing at an echoed one.
    fn hear(&self, token: Heard) -> ControlFlow<()>;

    /// Whether anyone still waits. If not, the job fails at the engine's next step, wherever it has got to.
    fn is_waiting(&self) -> bool {
        true
    }
}

impl std::fmt::Debug for dyn Listener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Listener")
    }
}

/// A token in its place.
#[derive(Clone, Debug, PartialEq)]
pub struct Heard {
    /// Where it comes from.
    pub source: Source,
    /// What it spells, which may be part of a character.
    pub bytes: Vec<u8>,
    /// In nats, before temperature, `top_k` and `top_p`. The first token of a prompt has none.
    pub logprob: Option<f64>,
    /// The bytes and log-probabilities of the likeliest tokens in its place, likeliest first.
    pub likeliest: Vec<(Vec<u8>, f64)>,
}

/// Where a token comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// It is echoed from the prompt.
    Prompt,
    /// The model wrote it.
    Reply,
    /// The model ended its turn with it. It is no part of the text.
    End,
}
