//! Puts one question to a chat model and makes a reply or a failure of what comes back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use commonweal_sim::{Failure, Reply, Role, Shape, Stream, Usage, Value};
use serde_json::json;

use super::caller::{Call, Caller};
use super::completion::{Completion, Ending};
use super::fault::{Fault, Kind};
use super::profile::{Fields, Profile};
use super::{ApiSettings, Fingerprint, Price, length, probabilities, schema};
use crate::reader;

/// No server's context is so small that it cuts a prompt of fewer tokens.
const SMALLEST_CONTEXT: u64 = 250;
const PADDING_WORDS: usize = 200;

/// One attempt at a question, owned so that it can outlive the request.
#[derive(Clone)]
pub struct Turn {
    pub name: String,
    pub shape: Shape,
    pub messages: Vec<(Role, String)>,
    pub stream: Stream,
    pub retries: u32,
}

impl Turn {
    fn count(&self, tokens: fn(&str) -> u64) -> u64 {
        self.messages.iter().map(|(_, text)| tokens(text)).sum()
    }
}

/// One model on one server.
#[derive(Debug)]
pub struct Chat {
    pub caller: Arc<Caller>,
    price: Price,
    pub profile: &'static Profile,
    /// The keys that every call has.
    fixed: Fields,
    max_tokens: Option<u32>,
    thinking: Option<bool>,
    json_schema: bool,
    /// Whether calls leave room for thinking.
    thinks: AtomicBool,
    /// Whether the server has refused a call with log-probabilities that it took without.
    refuses_logprobs: AtomicBool,
    /// The longest prompt that the server has been seen to read.
    longest_prompt: AtomicU64,
}

impl Chat {
    pub fn new(caller: Arc<Caller>, profile: &'static Profile, sampling: Fields, settings: &ApiSettings) -> Self {
        let mut fixed = profile.always.clone();
        fixed.insert("model".into(), settings.model.clone().into());
        fixed.extend(sampling);
        fixed.extend(settings.thinking.into_iter().flat_map(|on| profile.thinking(on).clone()));
        let thinks = settings.thinking.unwrap_or(profile.may_think).into();
        let ApiSettings { max_tokens, thinking, json_schema, .. } = *settings;
        let price = settings.price.unwrap_or_default();
        let (refuses_logprobs, longest_prompt) = Default::default();
        Self {
            caller,
            price,
            profile,
            fixed,
            max_tokens,
            thinking,
            json_schema,
            thinks,
            refuses_logprobs,
            longest_prompt,
        }
    }

    pub async fn reply(&self, turn: &Turn) -> Result<Reply, Failure> {
        let Turn { name, shape, .. } = turn;
        let (completion, options) = self.complete_with_options(turn).await?;
        let content = &completion.content;
        let mut valid_mass = None;
        let as_written = || match completion.ending {
            Ending::Cut => reader::read_cut(content, name, &shape.form),
            _ => reader::read_as(content, name, shape),
        };
        let reading = match (completion.ending, options) {
            (Ending::Stopped(reason), _) => Err(reason.into()),
            (_, Some(options)) if !content.trim().is_empty() => {
                match probabilities::read(&completion.tokens, &options, shape) {
                    Err(_) if shape.or_sample => as_written(),
                    shares => shares?.map(|(shares, mass)| {
                        valid_mass = Some(mass);
                        shares
                    }),
                }
            }
            _ => as_written(),
        };
        Ok(Reply { text: completion.text(), reading, valid_mass, usage: completion.usage, readings: [].into() })
    }

    /// The reply, and the options whose probabilities are to be read from it.
    async fn complete_with_options(&self, turn: &Turn) -> Result<(Completion, Option<Vec<String>>), Failure> {
        let Shape { form, probabilities, or_sample, .. } = &turn.shape;
        let options = match probabilities.then(|| probabilities::options(form, self.profile.top_logprobs)) {
            Some(_) if *or_sample && self.refuses_logprobs.load(Relaxed) => None,
            Some(Err(_)) if *or_sample => None,
            options => options.transpose()?,
        };
        let plain = || Turn { shape: Shape { probabilities: false, ..turn.shape.clone() }, ..turn.clone() };
        let outcome = match options {
            None => self.complete(&plain()).await.map(|completion| (completion, None)),
            Some(options) => match self.complete(turn).await {
                Err(fault) if *or_sample && fault.kind == Kind::Refused => {
                    let completion = self.complete(&plain()).await;
                    self.refuses_logprobs.fetch_or(completion.is_ok(), Relaxed);
                    completion.map(|completion| (completion, None))
                }
                outcome => outcome.map(|completion| (completion, Some(options))),
            },
        };
        outcome.map_err(|fault| Failure(fault.text))
    }

    /// Tries `turn`, with log-probabilities unless they are refused.
    pub async fn probe(&self, mut turn: Turn) -> Result<Option<Fingerprint>, Fault> {
        turn.shape.probabilities = self.profile.top_logprobs > 0;
        let completion = match self.complete(&turn).await {
            Err(fault) if fault.kind == Kind::Refused && turn.shape.probabilities => {
                turn.shape.probabilities = false;
                self.complete(&turn).await?
            }
            outcome => outcome?,
        };
        Ok(Fingerprint::of(&completion.tokens))
    }

    /// The model's reply to the whole of the prompt.
    async fn complete(&self, turn: &Turn) -> Result<Completion, Fault> {
        let mut cap = self.cap(&turn.shape);
        let mut completion = self.call(turn, cap).await?;
        let mut wasted = None;
        if completion.thought && self.thinking == Some(false) {
            return Err(Fault::new(Kind::Refused, "the model thinks although `thinking` is false"));
        }
        let thinks_aloud = reader::without_thinking(&completion.content).len() < completion.content.len();
        if self.thinking.is_none() && (completion.thought || thinks_aloud) {
            self.thinks.store(true, Relaxed);
            // Too little room was our mistake, which must not use up one of the model's attempts.
            if completion.ending == Ending::Cut && self.cap(&turn.shape) > cap {
                cap = self.cap(&turn.shape);
                wasted = std::mem::replace(&mut completion, self.call(turn, cap).await?).usage;
            }
        }
        self.check_context(turn, cap, &mut completion).await?;
        add_usage(&mut completion, wasted);
        Ok(completion)
    }

    /// The most tokens that a reply may have.
    pub fn cap(&self, shape: &Shape) -> u32 {
        let thinking = if self.thinks.load(Relaxed) { length::THINKING_TOKENS } else { 0 };
        self.max_tokens.unwrap_or_else(|| length::reply_cap(shape).saturating_add(thinking))
    }

    async fn call(&self, turn: &Turn, cap: u32) -> Result<Completion, Fault> {
        let mut stream = turn.stream.clone();
        // Every server takes a seed of 31 bits.
        let seed = stream.bits() >> 33;
        let mut body = self.fixed.clone();
        let messages = turn.messages.iter().map(|(role, text)| json!({ "role": role.as_str(), "content": text }));
        body.insert("messages".into(), messages.collect());
        body.insert(self.profile.token_cap.clone(), cap.into());
        if self.profile.seed {
            body.insert("seed".into(), seed.into());
        }
        if turn.shape.probabilities {
            body.insert("logprobs".into(), Value::Bool(true));
            body.insert("top_logprobs".into(), self.profile.top_logprobs.into());
        }
        let format = self.json_schema.then(|| schema::response_format(&turn.shape.form)).flatten();
        // Some providers put the schema in the prompt, and bill it.
        let schema_tokens = format.as_ref().map_or(0, |format| format.to_string().len() as u64);
        body.extend(format.map(|format| ("response_format".into(), format)));
        let tokens = turn.count(length::most_tokens) + u64::from(cap);
        let at_most = Usage { input: length::billed_at_most(&turn.messages) + schema_tokens, output: cap.into() };
        self.caller.call(Call { body, tokens, at_most, price: self.price, retries: turn.retries, jitter: stream }).await
    }

    /// Fails if the model saw only part of the prompt, or had too little room left after it.
    async fn check_context(&self, turn: &Turn, cap: u32, completion: &mut Completion) -> Result<(), Fault> {
        let Some(Usage { input, output }) = completion.usage.filter(|usage| usage.input > 0) else { return Ok(()) };
        let overflow = |what: &str| Err(Fault::new(Kind::Refused, format!("{what}; give the model a longer context")));
        let fewest = turn.count(length::fewest_tokens);
        if fewest >= SMALLEST_CONTEXT && input < fewest {
            return overflow("the server silently cut the prompt");
        }
        if completion.ending == Ending::Cut && output < u64::from(cap) * 9 / 10 {
            return overflow("the reply was cut off before its limit");
        }
        let may_be_full = input >= SMALLEST_CONTEXT && self.longest_prompt.load(Relaxed) <= input;
        if self.profile.cuts_prompts && may_be_full {
            // A prompt that was cut to fit does not grow when more is added to it.
            let mut padded = turn.clone();
            padded.shape.probabilities = false;
            if let Some((_, text)) = padded.messages.last_mut() {
                *text += &" x".repeat(PADDING_WORDS);
            }
            let longer = self.call(&padded, 1).await?.usage;
            let read = longer.map_or(0, |usage| usage.input);
            if read <= input {
                return overflow("the prompt fills the context, so the server may have silently cut it");
            }
            self.longest_prompt.fetch_max(read, Relaxed);
            add_usage(completion, longer);
        }
        Ok(())
    }
}

fn add_usage(completion: &mut Completion, more: Option<Usage>) {
    if let (Some(usage), Some(more)) = (&mut completion.usage, more) {
        usage.input = usage.input.saturating_add(more.input);
        usage.output = usage.output.saturating_add(more.output);
    }
}
