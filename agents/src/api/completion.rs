//! A chat completion, read leniently: servers leave out and add fields as they please.

use commonweal_sim::{Usage, Value};
use serde::Deserialize;

/// One reply may add up the counts of a few calls.
const MOST_TOKENS: u64 = Usage::MAX_TOKENS / 4;
const DECLINED: Ending = Ending::Stopped("it declines to answer");

/// How a reply ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Finished,
    /// It ran out of tokens.
    Cut,
    /// It was stopped for this reason, and is no answer whatever it says.
    Stopped(&'static str),
}

/// A token that was written, with the likeliest ones in its place.
#[derive(Debug, Deserialize)]
pub struct Token {
    pub token: String,
    pub logprob: Option<f64>,
    pub top_logprobs: Option<Vec<Token>>,
}

/// What a server sent back for one call.
#[derive(Debug)]
pub struct Completion {
    pub content: String,
    /// Thinking that came in a field of its own.
    pub reasoning: String,
    pub ending: Ending,
    /// Whether the server says that the model thought, even if it keeps the thoughts to itself.
    pub thought: bool,
    pub usage: Option<Usage>,
    /// Empty unless log-probabilities were asked for and given.
    pub tokens: Vec<Token>,
}

impl Completion {
    /// Refuses what is no completion, so that a broken server is never taken for a silent model.
    pub fn parse(json: &Value) -> Result<Self, String> {
        let choice = &json["choices"][0];
        let message = &choice["message"];
        let refusal = message["refusal"].as_str().unwrap_or_default();
        let ending = match choice["finish_reason"].as_str().unwrap_or_default().to_lowercase().as_str() {
            reason @ ("error" | "abort" | "aborted" | "cancelled" | "insufficient_system_resource") => {
                return Err(format!("the server gave up on the reply ({reason})"));
            }
            reason if reason.starts_with("content_filter") || reason == "refusal" => DECLINED,
            "length" | "max_tokens" | "model_length" => Ending::Cut,
            "repetition" => Ending::Stopped("it keeps repeating itself"),
            _ if !refusal.is_empty() => DECLINED,
            reason if message["content"].is_null() && (reason.is_empty() || !message.is_object()) => {
                return Err(format!("the response holds no reply: {json}"));
            }
            _ => Ending::Finished,
        };
        let content = match &message["content"] {
            Value::Null => refusal.into(),
            Value::String(text) => text.clone(),
            Value::Array(parts) => {
                parts.iter().filter(|part| part["type"] == "text").filter_map(|part| part["text"].as_str()).collect()
            }
            other => return Err(format!("the reply is not text: {other}")),
        };
        let thoughts = ["reasoning_content", "reasoning"].into_iter().filter_map(|field| message[field].as_str());
        let reasoning = thoughts.map(str::trim).find(|text| !text.is_empty()).unwrap_or_default().to_owned();
        let counts = &json["usage"];
        let thought =
            !reasoning.is_empty() || counts["completion_tokens_details"]["reasoning_tokens"].as_u64() > Some(0);
        let tokens = Vec::deserialize(&choice["logprobs"]["content"]).unwrap_or_default();
        Ok(Self { content, reasoning, ending, thought, usage: usage(counts), tokens })
    }

    /// The reply as the journal keeps it.
    pub fn text(&self) -> String {
        commonweal_sim::with_thinking(&self.reasoning, &self.content)
    }
}

/// The tokens that a server counted. Zeros and absurd numbers are no count.
pub fn usage(counts: &Value) -> Option<Usage> {
    let input = counts["prompt_tokens"].as_u64()?;
    // Gemini counts thinking only in the total.
    let beyond_prompt = counts["total_tokens"].as_u64().map(|total| total.saturating_sub(input));
    let reasoning = counts["completion_tokens_details"]["reasoning_tokens"].as_u64().unwrap_or(0);
    let written = counts["completion_tokens"].as_u64();
    // Reasoning should be a part of the completion's count. If it is the larger, it was left out.
    let written = written.map(|written| if reasoning > written { written.saturating_add(reasoning) } else { written });
    Some(Usage { input, output: written.max(beyond_prompt)? })
        .filter(|usage| (1..=MOST_TOKENS).contains(&usage.input.max(usage.output)))
}
