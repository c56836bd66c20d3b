//! The table of a brain behind a server.

use commonweal_agents::api::{ApiBrain, ApiSettings, Price};
use serde::{Deserialize, Serialize};
use toml::Table;

use super::{OneOrMore, Tariff};
use crate::study::{Problem, strict};

#[derive(Serialize, Deserialize)]
struct Keys {
    api: String,
    model: OneOrMore,
    api_key_env: Option<String>,
    provider: Option<String>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    top_k: Option<usize>,
    thinking: Option<bool>,
    max_tokens: Option<u32>,
    json_schema: Option<bool>,
    lora: Option<u32>,
    price: Option<Price>,
    timeout_seconds: Option<f64>,
    retries: Option<u32>,
    concurrency: Option<usize>,
    requests_per_minute: Option<u32>,
    tokens_per_minute: Option<u64>,
}

pub(crate) struct ApiRecipe(pub(super) Vec<ApiSettings>);

impl ApiRecipe {
    pub fn read(table: Table) -> Result<Self, Problem> {
        if let Some(key) = ["adapter", "steer", "probes"].into_iter().find(|key| table.contains_key(*key)) {
            let cause = format!("`{key}` needs a local model; an adapter that a server holds is chosen with `model`");
            return Err(Problem::at(&[key], cause));
        }
        let keys: Keys = strict(table)?;
        let settings = |model| ApiSettings {
            url: keys.api.clone(),
            model,
            api_key_env: keys.api_key_env.clone(),
            provider: keys.provider.clone(),
            temperature: keys.temperature,
            top_p: keys.top_p,
            top_k: keys.top_k,
            thinking: keys.thinking,
            max_tokens: keys.max_tokens,
            json_schema: keys.json_schema.unwrap_or(false),
            lora: keys.lora,
            price: keys.price,
            timeout_seconds: keys.timeout_seconds,
            retries: keys.retries,
            concurrency: keys.concurrency,
            requests_per_minute: keys.requests_per_minute,
            tokens_per_minute: keys.tokens_per_minute,
        };
        Ok(Self(keys.model.clone().checked("model")?.into_iter().map(settings).collect()))
    }

    pub fn replicates(&self) -> usize {
        self.0.len()
    }

    /// It checks the settings too, and needs no key.
    pub fn tariff(&self) -> Result<Tariff, Problem> {
        let settings = ApiSettings { api_key_env: None, ..self.0[0].clone() };
        let price = settings.price.map(|Price { input, output }| (input, output));
        let brain = ApiBrain::new(settings)?;
        Ok(Tariff {
            price,
            cap: Some(Box::new(move |shape| (brain.reply_cap(shape), brain.gives_probabilities(shape)))),
        })
    }
}
