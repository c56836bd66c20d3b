//! The jobs of one request: their places in the queue, and their text as it comes.

use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use commonweal_agents::local::LocalBrain;
use commonweal_models::{Completion, Error, Heard, Job, Listener, Piece, Prompt, Sampling, Segment, Source};
use commonweal_sim::Stream;

use super::parameters::{Endpoint, Order};
use super::refusal::Refusal;
use super::text::{Characters, Said, Sieve};

/// The most log-probabilities that a response may come to hold.
const MAX_LOGPROBS: usize = 1_000_000;

/// How many completions may be running or waiting, over all clients.
pub(super) struct Queue {
    capacity: usize,
    taken: Arc<AtomicUsize>,
}

/// One place in the queue, which is free again when this is dropped.
struct Place(Arc<AtomicUsize>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Queue {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, taken: Arc::default() }
    }

    /// All of `count` places, or none.
    fn take(&self, count: usize) -> Result<Vec<Place>, Refusal> {
        let capacity = self.capacity;
        if count > capacity {
            return Err(Refusal::of(
                "n",
                format!("the request needs {count} completions, and the queue holds {capacity}"),
            ));
        }
        match self.taken.fetch_update(Relaxed, Relaxed, |taken| Some(taken + count).filter(|all| *all <= capacity)) {
            Ok(_) => Ok((0..count).map(|_| Place(self.taken.clone())).collect()),
            Err(_) => {
                let message = format!("the queue of {capacity} completions is full; try again");
                Err(Refusal::new(429, message).coded(429, "rate_limit_exceeded"))
            }
        }
    }
}

/// More of one choice.
#[derive(Default)]
pub(super) struct Delta {
    pub index: usize,
    pub said: Said,
    /// Each with the number of characters before it.
    pub tokens: Vec<(usize, Heard)>,
    /// `stop` or `length`, in the last one.
    pub finish: Option<&'static str>,
}

impl Delta {
    pub fn append(&mut self, Self { index, said, tokens, finish }: Self) {
        (self.index, self.finish) = (index, finish);
        self.said.thought += &said.thought;
        self.said.text += &said.text;
        self.tokens.extend(tokens);
    }
}

/// A request's running jobs. Dropping it abandons them.
pub(super) struct Generation {
    deltas: Receiver<Result<Delta, Error>>,
    _waiter: Arc<()>,
    /// The choices that have not finished.
    pub running: usize,
    pub prompt_tokens: usize,
    pub completion_tokens: usize,
}

impl Generation {
    /// Checks every prompt, and only then starts a job for each choice of each.
    pub fn start(order: &Order, brain: &LocalBrain, queue: &Queue) -> Result<Self, Refusal> {
        let mut places = queue.take(order.prompts.len() * order.choices)?;
        let prompts: Vec<_> =
            order.prompts.iter().map(|prompt| Encoded::new(prompt, order, brain)).collect::<Result<_, _>>()?;
        let told = |prompt: &Encoded| prompt.max_tokens + if order.echo { prompt.tokens.len() } else { 0 };
        let told = prompts.iter().map(told).sum::<usize>() * order.choices;
        if order.logprobs.is_some_and(|alternatives| told * (alternatives + 1) > MAX_LOGPROBS) {
            let cause = format!("a response may hold {MAX_LOGPROBS}; lower `max_tokens`, `n` or the number of prompts");
            return Err(Refusal::of("logprobs", cause));
        }

        let ((sender, deltas), waiter, running) = (mpsc::channel(), Arc::new(()), places.len());
        let seed = order.seed.unwrap_or_else(|| RandomState::new().hash_one(()));
        for (index, place) in places.drain(..).enumerate() {
            let Encoded { tokens, thinks, max_tokens } = &prompts[index / order.choices];
            let state = Mutex::new(State {
                characters: Characters::default(),
                offset: 0,
                sieve: Sieve::new(order.stops.clone(), *thinks),
            });
            let choice = Arc::new(Choice { index, state, sender: sender.clone(), waiter: Arc::downgrade(&waiter) });
            let (max_tokens, alternatives) = (*max_tokens, order.logprobs.unwrap_or(0));
            let segment = Segment::Stream { max_tokens, echo: order.echo, alternatives, listener: choice.clone() };
            // A prompt gets the same choices alone as among others.
            let seed = Stream::keyed(seed, &[(index % order.choices) as u32], &["choice"]).bits();
            let (job, _) = brain.job(Prompt::Tokens(tokens.clone()), vec![segment], seed);
            let job = Job { thinking: None, sampling: order.sampling(job.sampling), ..job };
            brain.model().engine().submit(job, move |completion| {
                // First, so that a client that has its answer finds the place free.
                drop(place);
                let _ = choice.sender.send(completion.map(|completion| choice.finish(&completion)));
            });
        }
        let prompt_tokens = prompts.iter().map(|prompt| prompt.tokens.len()).sum();
        Ok(Self { deltas, _waiter: waiter, running, prompt_tokens, completion_tokens: 0 })
    }

    /// The next part of any choice, if one comes within `wait`.
    pub fn next(&mut self, wait: Duration) -> Result<Option<Delta>, Refusal> {
        let delta = match self.deltas.recv_timeout(wait) {
            Ok(delta) => delta?,
            Err(RecvTimeoutError::Timeout) => return Ok(None),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Refusal::new(500, "the model stopped without an answer"));
            }
        };
        self.running -= usize::from(delta.finish.is_some());
        self.completion_tokens += delta.tokens.iter().filter(|(_, token)| token.source != Source::Prompt).count();
        Ok(Some(delta))
    }
}

impl Order {
    fn sampling(&self, usual: Sampling) -> Sampling {
        Sampling {
            temperature: self.temperature.unwrap_or(usual.temperature),
            top_p: self.top_p.unwrap_or(usual.top_p),
            top_k: self.top_k.unwrap_or(usual.top_k),
            ..usual
        }
    }
}

/// A prompt that fits the context, with its reply.
struct Encoded {
    tokens: Vec<u32>,
    /// Whether the reply starts inside a think block.
    thinks: bool,
    max_tokens: usize,
}

impl Encoded {
    fn new(prompt: &Prompt, order: &Order, brain: &LocalBrain) -> Result<Self, Refusal> {
        let (checkpoint, is_chat) = (brain.model().checkpoint(), order.endpoint == Endpoint::Chat);
        let refuse = |cause: &dyn std::fmt::Display| Refusal::of(if is_chat { "messages" } else { "prompt" }, cause);
        let thinking = is_chat.then(|| order.thinking.unwrap_or(brain.settings().thinking));
        let (tokens, thinks) = checkpoint.encode_prompt(prompt.clone(), thinking).map_err(|error| refuse(&error))?;
        if tokens.is_empty() {
            return Err(refuse(&"it is empty"));
        }
        let limit = checkpoint.context_length();
        let max_tokens = order.max_tokens.unwrap_or(limit.saturating_sub(tokens.len()).max(1));
        match tokens.len().saturating_add(max_tokens) {
            needed if needed > limit => Err(Error::Context { needed, limit }.into()),
            _ => Ok(Self { tokens, thinks, max_tokens }),
        }
    }
}

/// Listens to one job.
struct Choice {
    index: usize,
    state: Mutex<State>,
    sender: Sender<Result<Delta, Error>>,
    waiter: Weak<()>,
}

struct State {
    characters: Characters,
    offset: usize,
    sieve: Sieve,
}

impl Choice {
    fn finish(&self, completion: &Completion) -> Delta {
        let State { characters, sieve, .. } = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let finish = if matches!(completion.pieces[..], [Piece::Free { cut: true, .. }]) { "length" } else { "stop" };
        Delta { index: self.index, said: sieve.finish(&characters.flush()), tokens: Vec::new(), finish: Some(finish) }
    }
}

impl Listener for Choice {
    fn hear(&self, token: Heard) -> ControlFlow<()> {
        let State { characters, offset, sieve } = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let text = if token.source == Source::End { String::new() } else { characters.push(&token.bytes) };
        let before = std::mem::replace(offset, *offset + text.chars().count());
        let said = if token.source == Source::Prompt { Said { text, ..Said::default() } } else { sieve.push(&text) };
        let _ = self.sender.send(Ok(Delta { index: self.index, said, tokens: vec![(before, token)], finish: None }));
        if sieve.is_stopped() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn is_waiting(&self) -> bool {
        self.waiter.strong_count() > 0
    }
}
