//! What an engine is asked, and what it answers.

use std::sync::Arc;

use crate::{Adapter, Hook, Listener};

/// One turn of a chat.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Message {
    /// `system`, `user` or `assistant`.
    pub role: String,
    /// Plain text: the name of a special token has no power here.
    pub content: String,
}

/// What the model reads before the program starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Prompt {
    /// Rendered with the model's own chat template, up to the start of the assistant's turn.
    Chat(Vec<Message>),
    /// Tokenized as it stands, with the tokenizer's default special tokens.
    Raw(String),
    /// The ids of tokens, with nothing added.
    Tokens(Vec<u32>),
}

/// How a token or an option is drawn: temperature, then `top_k`, then `top_p`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    /// 0 takes the most likely.
    pub temperature: f64,
    /// Keeps the fewest likeliest candidates that hold this share of the probability.
    pub top_p: f64,
    /// Keeps this many of the likeliest candidates.
    pub top_k: Option<usize>,
    /// Seeds the job's own random stream.
    pub seed: u64,
}

impl Sampling {
    /// Always the most likely candidate.
    pub const GREEDY: Self = Self { temperature: 0.0, top_p: 1.0, top_k: None, seed: 0 };
}

/// A prompt, and a program to run after it.
#[derive(Clone, Debug)]
pub struct Job {
    /// What the model reads first.
    pub prompt: Prompt,
    /// Whether the model thinks up to `</think>` before the program. `None` is off, unless the chat template always
    /// thinks. A setting that the template cannot honour is refused.
    pub thinking: Option<bool>,
    /// A LoRA adapter for this job alone.
    pub adapter: Option<Arc<Adapter>>,
    /// Run in order after every block.
    pub hooks: Vec<Arc<dyn Hook>>,
    /// How tokens and options are drawn.
    pub sampling: Sampling,
    /// Run in order, within one turn.
    pub program: Vec<Segment>,
}

impl Job {
    /// A greedy job on the base model.
    pub fn new(prompt: Prompt, program: Vec<Segment>) -> Self {
        Self { prompt, thinking: None, adapter: None, hooks: Vec::new(), sampling: Sampling::GREEDY, program }
    }
}

/// One step of a program. Its texts are tokenized as a continuation: no special tokens and no added space.
#[derive(Clone, Debug)]
pub enum Segment {
    /// Text put in the model's mouth.
    Force(String),
    /// Free text without special tokens. It ends at the end of the turn (which is not fed, so later segments carry on
    /// in the same turn) or at a limit below, but only `max_tokens` can end it while it is blank.
    Free {
        /// Ends the text at the first sentence end once this many words are written.
        words: Option<usize>,
        /// Cuts the text after this many tokens.
        max_tokens: usize,
        /// Each ends the text, and is left out of both the text and the context.
        stops: Vec<String>,
    },
    /// One of several options. A spelling's probability is that of its tokens, times that of the word or number ending
    /// there, so `1` does not take the mass of `10` or `1.5`. Sampling applies to whole options, and the likeliest
    /// spelling of the chosen one is fed.
    Pick {
        /// For each option, the spellings whose probabilities are summed.
        options: Vec<Vec<String>>,
    },
    /// A member of a set too big to list, decoded token by token, in at most 256 tokens.
    /// At temperature 1 it is a draw from the model's own distribution, given that it writes a member.
    Spell(Arc<dyn Language>),
    /// The log-probability of each text following the context. Nothing is fed.
    Score {
        /// Each is tokenized on its own.
        texts: Vec<String>,
    },
    /// Whatever the model writes, with no token ruled out, up to the end of its turn. It gives a [`Piece::Free`].
    Stream {
        /// Cuts the text after this many tokens, which may be 0.
        max_tokens: usize,
        /// Whether the prompt's tokens are scored and told first, for which none of it can come from the cache.
        /// Only a job's first step can echo.
        echo: bool,
        /// How many of the likeliest tokens are told with each.
        alternatives: usize,
        /// Is told each token, and may end the text.
        listener: Arc<dyn Listener>,
    },
}

/// A set of texts.
pub trait Language: Send + Sync {
    /// Whether some member starts with `text`, or is `text`.
    fn could_start(&self, text: &str) -> bool;
    /// Whether `text` is a member.
    fn accepts(&self, text: &str) -> bool;
    /// Whether `text` is a member that counts whatever would follow it, as `0.333` does for `0.33333`.
    fn is_finished(&self, _text: &str) -> bool {
        false
    }
}

impl std::fmt::Debug for dyn Language {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Language")
    }
}

/// The result of one [`Segment`].
#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    /// From [`Segment::Force`].
    Forced(String),
    /// From [`Segment::Free`].
    Free {
        /// What the model wrote.
        text: String,
        /// Whether it ran into `max_tokens`.
        cut: bool,
    },
    /// From [`Segment::Pick`].
    Picked {
        /// The chosen option.
        index: usize,
        /// The spelling that was fed.
        text: String,
        /// For each option, untempered and normalised over the options.
        probabilities: Vec<f64>,
        /// Their sum before normalising.
        valid_mass: f64,
    },
    /// From [`Segment::Spell`].
    Spelled {
        /// A member of the language.
        text: String,
        /// The model's probability of writing a member, where paths that were never read count as valid.
        valid_mass: f64,
    },
    /// From [`Segment::Score`].
    Scored {
        /// For each text, in nats.
        logprobs: Vec<f64>,
    },
}

/// The result of a [`Job`].
#[derive(Clone, Debug, PartialEq)]
pub struct Completion {
    /// One for each segment, in order.
    pub pieces: Vec<Piece>,
    /// What the model thought before the program, where it did.
    pub thought: Option<String>,
    /// The prompt's length, cached or not.
    pub prompt_tokens: usize,
    /// The tokens that follow the prompt: thought, forced, written and picked.
    pub completion_tokens: usize,
}
