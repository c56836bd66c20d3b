//! OpenAI's forms of a completion, whole or streamed.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, SystemTime};

use commonweal_models::Heard;
use serde_json::{Map, Value, json};

use super::generation::{Delta, Generation};
use super::http::Connection;
use super::parameters::{Endpoint, Order};
use super::refusal::Refusal;

/// How long a client that has hung up may go unnoticed.
const HANG_UP_CHECK: Duration = Duration::from_millis(50);

/// Gives the client all that `generation` writes. `fingerprint` says what wrote it.
pub(super) fn deliver(
    connection: &mut Connection,
    order: &Order,
    mut generation: Generation,
    fingerprint: &str,
) -> Result<(), Refusal> {
    let (prefix, object) = match (order.endpoint, order.stream) {
        (Endpoint::Chat, false) => ("chatcmpl", "chat.completion"),
        (Endpoint::Chat, true) => ("chatcmpl", "chat.completion.chunk"),
        (Endpoint::Completions, _) => ("cmpl", "text_completion"),
    };
    let (id, created) = (format!("{prefix}-{:016x}", RandomState::new().hash_one(())), now());
    let body = |choices: Vec<Value>, usage: Value| {
        json!({
            "id": id, "object": object, "created": created, "model": order.model, "system_fingerprint": fingerprint,
            "choices": choices, "usage": usage,
        })
    };

    let mut choices: Vec<Option<Delta>> = (0..generation.running).map(|_| None).collect();
    while generation.running > 0 {
        connection.check_client()?;
        let Some(delta) = generation.next(HANG_UP_CHECK)? else { continue };
        let is_first = choices[delta.index].is_none();
        let so_far = choices[delta.index].get_or_insert_default();
        match order.stream {
            true => connection.send_event(&body(vec![choice(order, &delta, is_first)], Value::Null))?,
            false => so_far.append(delta),
        }
    }
    let Generation { prompt_tokens: read, completion_tokens: written, .. } = generation;
    let usage = json!({ "prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written });
    if !order.stream {
        let choices = choices.iter().flatten().map(|whole| choice(order, whole, true));
        return Ok(connection.respond(200, &body(choices.collect(), usage))?);
    }
    if order.stream_usage {
        connection.send_event(&body(Vec::new(), usage))?;
    }
    Ok(connection.send_event(&"[DONE]")?)
}

/// Seconds since 1970.
pub(super) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

fn choice(order: &Order, Delta { index, said, tokens, finish }: &Delta, is_first: bool) -> Value {
    let mut choice = json!({ "index": index, "finish_reason": finish });
    if order.endpoint == Endpoint::Completions {
        choice["text"] = said.text.as_str().into();
        choice["logprobs"] = order.logprobs.map(|_| completion_logprobs(tokens)).into();
        return choice;
    }
    let message = &mut choice[if order.stream { "delta" } else { "message" }];
    if is_first {
        message["role"] = "assistant".into();
    }
    message["content"] = said.text.as_str().into();
    if !said.thought.is_empty() {
        message["reasoning_content"] = said.thought.as_str().into();
    }
    choice["logprobs"] = order.logprobs.map(|_| chat_logprobs(tokens)).into();
    choice
}

fn chat_logprobs(tokens: &[(usize, Heard)]) -> Value {
    let entry =
        |bytes: &[u8], logprob: Option<f64>| json!({ "token": name(bytes), "logprob": logprob, "bytes": bytes });
    let with_likeliest = |(_, token): &(usize, Heard)| {
        let mut own = entry(&token.bytes, token.logprob);
        own["top_logprobs"] = token.likeliest.iter().map(|(bytes, logprob)| entry(bytes, Some(*logprob))).collect();
        own
    };
    json!({ "content": tokens.iter().map(with_likeliest).collect::<Value>() })
}

fn completion_logprobs(tokens: &[(usize, Heard)]) -> Value {
    // The token itself is always listed. Should two tokens be spelt alike, the likelier keeps the name.
    let likeliest = |token: &Heard| {
        let (own, mut listed) = ((token.bytes.clone(), token.logprob?), Map::new());
        for (bytes, logprob) in token.likeliest.iter().chain([&own]) {
            listed.entry(name(bytes)).or_insert((*logprob).into());
        }
        Some(listed)
    };
    json!({
        "tokens": tokens.iter().map(|(_, token)| name(&token.bytes)).collect::<Value>(),
        "token_logprobs": tokens.iter().map(|(_, token)| token.logprob).collect::<Value>(),
        "top_logprobs": tokens.iter().map(|(_, token)| likeliest(token)).collect::<Value>(),
        "text_offset": tokens.iter().map(|(offset, _)| *offset).collect::<Value>(),
    })
}

/// A token's text, or OpenAI's notation for one that is part of a character.
fn name(bytes: &[u8]) -> String {
    let escaped = || bytes.iter().fold("bytes:".to_owned(), |name, byte| format!("{name}\\x{byte:02x}"));
    str::from_utf8(bytes).map_or_else(|_| escaped(), Into::into)
}
