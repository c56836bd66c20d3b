//! What answers a question.

use std::collections::BTreeMap;

use bevy_ecs::entity::Entity;
use crossbeam_channel::Sender;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::question::Query;
use crate::{EpisodeId, Prompt, Role, Shape, Stream, Text, without_thinking};

/// How much of an unusable reply is shown back to its writer.
const ECHOED_CHARS: usize = 2000;

/// Whatever sits in a seat: a script, a local model, a server. One brain may hold many seats at once.
pub trait Brain: Send + Sync {
    /// Everything that decides this brain's replies, by content and not by path, and with no secret.
    /// A run resumes only with brains of the same identity.
    fn identity(&self) -> Value;

    /// Answers at once with [`Response::now`], or hands the work on with [`Request::defer`]. It must not block.
    fn ask(&self, request: &Request) -> Response;

    /// Whether it talks to a person on the terminal, where progress must then not be drawn.
    fn uses_terminal(&self) -> bool {
        false
    }
}

/// What a brain said, and what that was read as.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    /// The reply as written, reasoning included. A script leaves it empty.
    pub text: String,
    /// The value that it gives, or why it gives none. The driver checks the value against the question's form.
    pub reading: Result<Value, String>,
    /// Under constrained decoding, the probability that the model itself put on valid answers.
    pub valid_mass: Option<f64>,
    /// The tokens that it took.
    pub usage: Option<Usage>,
    /// What probes read inside the model as it replied, by name.
    pub readings: BTreeMap<String, f64>,
}

impl From<Value> for Reply {
    fn from(value: Value) -> Self {
        Self { text: String::new(), reading: Ok(value), valid_mass: None, usage: None, readings: BTreeMap::new() }
    }
}

/// Tokens read and written for one reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// In the prompt.
    pub input: u64,
    /// In the reply, reasoning included.
    pub output: u64,
}

impl Usage {
    /// More than one reply can read or write. A journal that says otherwise is damaged.
    pub const MAX_TOKENS: u64 = 1 << 32;
}

/// Why a brain could not reply at all. Its episode stays pending, to be resumed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Failure(pub String);

/// What [`Brain::ask`] returns.
#[derive(Debug)]
pub struct Response(pub(crate) Option<Result<Reply, Failure>>);

impl Response {
    /// A reply that is ready.
    pub fn now(outcome: Result<Reply, Failure>) -> Self {
        Self(Some(outcome))
    }
}

/// Which open question a late reply belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Address {
    pub episode: Entity,
    pub slot: usize,
    pub position: u32,
    pub attempt: u32,
}

pub(crate) type Arrival = (Address, Result<Reply, Failure>);

/// Carries a late reply back from any thread. Dropping it unused counts as a failure, so a run cannot hang on it.
#[derive(Debug)]
pub struct Responder {
    address: Address,
    inbox: Option<Sender<Arrival>>,
}

impl Responder {
    /// Delivers the reply.
    pub fn send(mut self, outcome: Result<Reply, Failure>) {
        self.deliver(outcome);
    }

    fn deliver(&mut self, outcome: Result<Reply, Failure>) {
        if let Some(inbox) = self.inbox.take() {
            // A closed inbox means that the run has stopped, and nobody is left to tell.
            let _ = inbox.send((self.address, outcome));
        }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        if self.inbox.is_some() {
            self.deliver(Err(Failure("the brain stopped without replying".into())));
        }
    }
}

/// An unusable reply and the message that asks again.
#[derive(Clone, Debug)]
pub(crate) struct Retry {
    pub reply: String,
    pub complaint: Text,
}

/// One attempt at one question, as a brain sees it. It does not say which condition it is in.
#[derive(Debug)]
pub struct Request<'a> {
    /// The round, from 1.
    pub round: u32,
    /// The name of the seat that is asked.
    pub seat: &'a str,
    /// How many questions of this name the seat was asked earlier in the round.
    pub index: u32,
    /// The attempt, from 1.
    pub attempt: u32,
    pub(crate) seed: u64,
    pub(crate) episode: EpisodeId,
    pub(crate) query: &'a Query,
    pub(crate) retry: Option<&'a Retry>,
    pub(crate) address: Address,
    pub(crate) inbox: &'a Sender<Arrival>,
}

impl Request<'_> {
    /// The question's name.
    pub fn name(&self) -> &str {
        &self.query.name
    }

    /// The episode's number, from 1.
    pub fn episode(&self) -> u32 {
        self.episode.number
    }

    /// What counts as an answer.
    pub fn shape(&self) -> &Shape {
        &self.query.shape
    }

    /// All that a model is shown: the scenario's prompt, the answer instruction and, when the question is asked
    /// again, the last reply and what was wrong with it.
    pub fn prompt(&self) -> Prompt {
        let retry = self.retry.map(|retry| (retry.reply.as_str(), &retry.complaint));
        self.query.prompt.as_shown(&self.shape().instruction(), retry)
    }

    /// The fact that the scenario attached under `name`.
    pub fn cue<T: DeserializeOwned>(&self, name: &str) -> Result<T, Failure> {
        let question = self.name();
        let value = self.find_cue(name).ok_or_else(|| Failure(format!("question `{question}` has no cue `{name}`")))?;
        T::deserialize(value).map_err(|error| Failure(format!("cue `{name}` of question `{question}`: {error}")))
    }

    /// The fact that the scenario attached under `name`, if it did.
    pub fn find_cue(&self, name: &str) -> Option<&Value> {
        self.query.cues.iter().find(|(cue, _)| cue == name).map(|(_, value)| value)
    }

    /// The random stream for this attempt, the same in every condition.
    pub fn stream(&self) -> Stream {
        let numbers = [self.episode.number, self.round, self.index, self.attempt];
        Stream::keyed(self.seed, &numbers, &["question", self.seat, self.name()])
    }

    /// Replies later, through the responder that `start` is given.
    pub fn defer(&self, start: impl FnOnce(Responder)) -> Response {
        start(Responder { address: self.address, inbox: Some(self.inbox.clone()) });
        Response(None)
    }
}

impl Prompt {
    /// This prompt with the framework's wording added. Raw text gets none.
    pub(crate) fn as_shown(&self, instruction: &str, retry: Option<(&str, &Text)>) -> Self {
        if self.is_raw() {
            return self.clone();
        }
        let first = if instruction.is_empty() { self.clone() } else { self.clone().lines(["", instruction]) };
        match retry.map(|(reply, complaint)| (echo(reply), complaint)) {
            // Some servers refuse an empty message.
            Some((reply, complaint)) if reply.is_empty() => first.line("").line(complaint),
            Some((reply, complaint)) => first.message(Role::Assistant, reply).message(Role::User, complaint),
            None => first,
        }
    }
}

/// What a model is shown of its own reply: no thinking, and both ends of a long one, since the answer is at one.
fn echo(reply: &str) -> String {
    let spoken: Vec<char> = without_thinking(reply).trim().chars().collect();
    match spoken.len() > ECHOED_CHARS {
        true => {
            spoken[..ECHOED_CHARS / 2].iter().chain(&['…']).chain(&spoken[spoken.len() - ECHOED_CHARS / 2..]).collect()
        }
        false => spoken.into_iter().collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_that_is_asked_again_sees_its_answer() {
        let long = "é ".repeat(3000);
        assert_eq!(echo(&format!("<think>{long}</think>\nAnswer: 400")), "Answer: 400");
        assert_eq!(echo(&format!("<think>{long}")), "");
        let rambling = echo(&format!("Well. {long}Answer: 400"));
        assert!(rambling.starts_with("Well.") && rambling.ends_with("Answer: 400"));
        assert_eq!(rambling.chars().count(), ECHOED_CHARS + 1);
    }
}
