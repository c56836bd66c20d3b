//! From the JSON of a request to what it asks for. A parameter is honoured or refused by name, and never dropped.

use std::ops::RangeInclusive;

use commonweal_models::{Message, Prompt};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::refusal::Refusal;

const MAX_CHOICES: usize = 128;
const MAX_ALTERNATIVES: usize = 20;
const MAX_STOPS: usize = 32;
const MAX_STOP_BYTES: usize = 256;
/// OpenAI's default for `/completions`.
const USUAL_COMPLETION_TOKENS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Endpoint {
    Chat,
    Completions,
}

/// One request. What is `None` is left to the brain's table in the study.
pub(super) struct Order {
    pub endpoint: Endpoint,
    pub model: String,
    pub prompts: Vec<Prompt>,
    /// For each prompt.
    pub choices: usize,
    /// `None` for the rest of the context.
    pub max_tokens: Option<usize>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub top_k: Option<Option<usize>>,
    pub thinking: Option<bool>,
    pub seed: Option<u64>,
    pub stops: Vec<String>,
    /// If log-probabilities are wanted, how many of the likeliest tokens come with each.
    pub logprobs: Option<usize>,
    pub echo: bool,
    pub stream: bool,
    pub stream_usage: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "it must be a string or a list of strings")]
enum Stops {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "it must be a string, a list of token ids, or a list of either")]
enum Prompts {
    Text(String),
    Texts(Vec<String>),
    Tokens(Vec<u32>),
    Lists(Vec<Vec<u32>>),
}

impl Order {
    pub fn read(endpoint: Endpoint, body: &[u8]) -> Result<Self, Refusal> {
        let body = serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body));
        let body = body.map_err(|error| Refusal::new(400, format!("the body is not a JSON object: {error}")))?;
        let mut fields = Fields { left: body, path: String::new() };
        let mut order = Self {
            endpoint,
            model: fields.need("model")?,
            prompts: Vec::new(),
            choices: fields.within("n", 1..=MAX_CHOICES)?.unwrap_or(1),
            max_tokens: fields.take("max_tokens")?,
            temperature: fields.within("temperature", 0.0..=10.0)?,
            top_p: fields.within("top_p", 0.0..=1.0)?.map(|share: f64| share.max(f64::MIN_POSITIVE)),
            // vLLM writes "no limit" as -1, and llama-server as 0.
            top_k: fields.within("top_k", -1..=i64::MAX)?.map(|count| (count > 0).then_some(count as usize)),
            thinking: None,
            seed: fields.within("seed", i64::MIN.into()..=u64::MAX.into())?.map(|seed: i128| seed as u64),
            stops: stops(&mut fields)?,
            logprobs: None,
            echo: false,
            stream: fields.take("stream")?.unwrap_or(false),
            stream_usage: fields.nested_flag("stream_options", "include_usage")?.unwrap_or(false),
        };
        match endpoint {
            Endpoint::Chat => order.read_chat(&mut fields)?,
            Endpoint::Completions => order.read_completions(&mut fields)?,
        }
        // They label a request, and cannot change its answer.
        fields.left.retain(|key, _| !["user", "metadata"].contains(&key.as_str()));
        fields.refuse_the_rest().map(|()| order)
    }

    fn read_chat(&mut self, fields: &mut Fields) -> Result<(), Refusal> {
        let messages: Vec<Value> = fields.need("messages")?;
        if messages.is_empty() {
            return Err(Refusal::of("messages", "it is empty"));
        }
        let read = |(place, object)| message(Fields::of(object, format!("messages[{place}]"))?);
        self.prompts = vec![Prompt::Chat(messages.into_iter().enumerate().map(read).collect::<Result<_, _>>()?)];
        self.max_tokens = fields.take("max_completion_tokens")?.or(self.max_tokens);
        self.thinking = fields.nested_flag("chat_template_kwargs", "enable_thinking")?;
        self.logprobs = match (fields.take("logprobs")?, fields.within("top_logprobs", 0..=MAX_ALTERNATIVES)?) {
            (Some(true), alternatives) => Some(alternatives.unwrap_or(0)),
            (_, None | Some(0)) => None,
            (_, Some(_)) => return Err(Refusal::of("top_logprobs", "it needs `logprobs` to be true")),
        };
        Ok(())
    }

    fn read_completions(&mut self, fields: &mut Fields) -> Result<(), Refusal> {
        self.prompts = match fields.need("prompt")? {
            Prompts::Text(text) => vec![Prompt::Raw(text)],
            Prompts::Texts(texts) => texts.into_iter().map(Prompt::Raw).collect(),
            Prompts::Tokens(tokens) => vec![Prompt::Tokens(tokens)],
            Prompts::Lists(lists) => lists.into_iter().map(Prompt::Tokens).collect(),
        };
        if self.prompts.is_empty() {
            return Err(Refusal::of("prompt", "it is empty"));
        }
        self.max_tokens.get_or_insert(USUAL_COMPLETION_TOKENS);
        self.logprobs = fields.within("logprobs", 0..=MAX_ALTERNATIVES)?;
        self.echo = fields.take("echo")?.unwrap_or(false);
        Ok(())
    }
}

fn stops(fields: &mut Fields) -> Result<Vec<String>, Refusal> {
    let stops = match fields.take("stop")? {
        None => Vec::new(),
        Some(Stops::One(stop)) => vec![stop],
        Some(Stops::Several(stops)) => stops,
    };
    match stops.len() <= MAX_STOPS && stops.iter().all(|stop| (1..=MAX_STOP_BYTES).contains(&stop.len())) {
        true => Ok(stops),
        false => Err(Refusal::of("stop", format!("it may have {MAX_STOPS} strings, of 1 to {MAX_STOP_BYTES} bytes"))),
    }
}

fn message(mut fields: Fields) -> Result<Message, Refusal> {
    let role = match fields.need::<String>("role")?.as_str() {
        "system" | "developer" => "system",
        "user" => "user",
        "assistant" => "assistant",
        _ => return Err(fields.unsupported("role", "it must be system, developer, user or assistant")),
    };
    let text = |(place, part): (usize, Value)| {
        let mut part = Fields::of(part, format!("{}content[{place}]", fields.path))?;
        match part.need::<String>("type")? == "text" {
            true => part.need::<String>("text").and_then(|text| part.refuse_the_rest().map(|()| text)),
            false => Err(part.unsupported("type", "only text is supported")),
        }
    };
    let content = match fields.left.shift_remove("content") {
        Some(Value::String(content)) => content,
        Some(Value::Array(parts)) => parts.into_iter().enumerate().map(text).collect::<Result<Vec<_>, _>>()?.join("\n"),
        _ => return Err(Refusal::of(&fields.name("content"), "it must be a string or a list of text parts")),
    };
    // Chat templates leave out the thoughts of earlier turns.
    fields.left.shift_remove("reasoning_content");
    fields.refuse_the_rest().map(|()| Message { role: role.into(), content })
}

/// The parameters of one JSON object that have not been read yet. Null is the same as absent.
struct Fields {
    left: Map<String, Value>,
    /// What leads to this object, for errors.
    path: String,
}

impl Fields {
    fn of(value: Value, path: String) -> Result<Self, Refusal> {
        match value {
            Value::Object(left) => Ok(Self { left, path: path + "." }),
            _ => Err(Refusal::of(&path, "it must be an object")),
        }
    }

    fn name(&self, key: &str) -> String {
        format!("{}{key}", self.path)
    }

    fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, Refusal> {
        serde_json::from_value(self.left.shift_remove(key).into()).map_err(|error| Refusal::of(&self.name(key), error))
    }

    fn need<T: DeserializeOwned>(&mut self, key: &str) -> Result<T, Refusal> {
        self.take(key)?.ok_or_else(|| Refusal::of(&self.name(key), "it is missing"))
    }

    fn within<T>(&mut self, key: &str, range: RangeInclusive<T>) -> Result<Option<T>, Refusal>
    where
        T: DeserializeOwned + PartialOrd + std::fmt::Display,
    {
        match self.take(key)? {
            Some(value) if !range.contains(&value) => {
                Err(Refusal::of(key, format!("{value} is outside {} to {}", range.start(), range.end())))
            }
            value => Ok(value),
        }
    }

    /// The one supported key of the object under `key`.
    fn nested_flag(&mut self, key: &str, flag: &str) -> Result<Option<bool>, Refusal> {
        let Some(object) = self.take(key)? else { return Ok(None) };
        let mut inner = Self::of(object, self.name(key))?;
        inner.take(flag).and_then(|flag| inner.refuse_the_rest().map(|()| flag))
    }

    fn unsupported(&self, key: &str, cause: &str) -> Refusal {
        Refusal::of(&self.name(key), cause).coded(400, "unsupported_parameter")
    }

    fn refuse_the_rest(&self) -> Result<(), Refusal> {
        match self.left.iter().find(|(key, value)| !does_nothing(key, value)) {
            Some((key, _)) => Err(self.unsupported(key, "this server does not support it")),
            None => Ok(()),
        }
    }
}

/// Clients often send a parameter at the value that turns it off.
fn does_nothing(key: &str, value: &Value) -> bool {
    value.is_null()
        || match key {
            "frequency_penalty" | "presence_penalty" | "min_p" => value.as_f64() == Some(0.0),
            "repetition_penalty" | "repeat_penalty" | "best_of" => value.as_f64() == Some(1.0),
            "tools" | "tool_calls" | "annotations" => *value == json!([]),
            "tool_choice" => value == "none" || value == "auto",
            "logit_bias" => *value == json!({}),
            "response_format" => *value == json!({ "type": "text" }),
            "store" | "echo" => value == false,
            _ => false,
        }
}
