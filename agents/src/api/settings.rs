//! What a study says about an API brain.

use super::Price;

/// The keys of a `[brains.NAME]` table. `docs/api-brains.md` gives the defaults.
#[derive(Clone, Debug, Default)]
pub struct ApiSettings {
    /// The base URL, without `/chat/completions`.
    pub url: String,
    /// The model's name on that server.
    pub model: String,
    /// The environment variable that holds the key. Without it no key is sent.
    pub api_key_env: Option<String>,
    /// The provider's profile. By default it is chosen from the URL, and is otherwise `generic`.
    pub provider: Option<String>,
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// Samples among the likeliest tokens that together have this probability.
    pub top_p: Option<f64>,
    /// Samples among this many of the likeliest tokens.
    pub top_k: Option<usize>,
    /// Whether the model thinks before it replies. Unset, it does as its server decides.
    pub thinking: Option<bool>,
    /// The most tokens in a reply, thinking included. Unset, it follows from the question.
    pub max_tokens: Option<u32>,
    /// Whether the server holds a record to its form, by having it written as JSON.
    pub json_schema: bool,
    /// On llama-server, the id of the loaded adapter to apply.
    pub lora: Option<u32>,
    /// What its tokens cost. Without it they count as free.
    pub price: Option<Price>,
    /// How long one try may take.
    pub timeout_seconds: Option<f64>,
    /// How often a call is repeated after a passing fault.
    pub retries: Option<u32>,
    /// The most calls in flight.
    pub concurrency: Option<usize>,
    /// The most calls started in a minute.
    pub requests_per_minute: Option<u32>,
    /// The most tokens read and written in a minute.
    pub tokens_per_minute: Option<u64>,
}

const DAY_SECONDS: f64 = 86_400.0;

impl ApiSettings {
    /// Refuses values that no provider could use.
    pub(super) fn check(&self) -> Result<(), String> {
        let within = |value: Option<f64>, most: f64| value.is_none_or(|value| value > 0.0 && value <= most);
        let rules = [
            (!self.model.trim().is_empty(), "`model` must not be empty"),
            (self.temperature.is_none_or(|value| value.is_finite() && value >= 0.0), "`temperature` must be 0 or more"),
            (within(self.top_p, 1.0), "`top_p` must be above 0 and at most 1"),
            (within(self.timeout_seconds, DAY_SECONDS), "`timeout_seconds` must be above 0 and at most 86400"),
            (self.price.is_none_or(Price::is_valid), "each `price` must be from 0 to 1000000 dollars"),
            (self.top_k != Some(0), "`top_k` must be at least 1"),
            (self.max_tokens != Some(0), "`max_tokens` must be at least 1"),
            (self.concurrency != Some(0), "`concurrency` must be at least 1"),
            (self.requests_per_minute != Some(0), "`requests_per_minute` must be at least 1"),
            (self.tokens_per_minute != Some(0), "`tokens_per_minute` must be at least 1"),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err((*rule).into()))
    }
}
