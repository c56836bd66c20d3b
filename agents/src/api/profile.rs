//! What each provider accepts, from `providers.toml`.

use std::sync::LazyLock;

use commonweal_sim::Value;
use indexmap::IndexMap;
use reqwest::Url;
use serde::Deserialize;

use super::ApiSettings;

/// Keys of a request's body.
pub type Fields = serde_json::Map<String, Value>;

static PROFILES: LazyLock<IndexMap<String, Profile>> =
    LazyLock::new(|| toml::from_str(include_str!("providers.toml")).expect("providers.toml holds profiles"));

/// One provider's dialect.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    /// A URL with one of these hosts, or this port, gets the profile by default.
    hosts: Vec<String>,
    port: Option<u16>,
    /// Its name for the most tokens in a reply.
    pub token_cap: String,
    /// The calls in flight, unless the study says.
    pub concurrency: usize,
    /// Whether it takes a seed.
    pub seed: bool,
    /// Whether it honours `top_k`.
    top_k: bool,
    /// Whether an adapter is chosen by its id in `lora`, and not by its name in `model`.
    lora: bool,
    /// Whether it may drop a `response_format`, with no error.
    ignores_schema: bool,
    /// How many of the likeliest tokens it reports.
    pub top_logprobs: usize,
    max_temperature: Option<f64>,
    /// Whether every call leaves room for thinking, which its models may do unseen.
    pub may_think: bool,
    /// Whether it shortens a prompt that does not fit, with no error.
    pub cuts_prompts: bool,
    /// Sent with every call.
    pub always: Fields,
    /// The values that sample from the model's own distribution.
    neutral: Fields,
    thinking_on: Fields,
    thinking_off: Fields,
}

impl Profile {
    /// The profile that the study names or its URL implies, with its name.
    pub fn choose(named: Option<&str>, url: &Url) -> Result<(&'static str, &'static Self), String> {
        let serves = |profile: &Self| {
            profile.hosts.iter().any(|host| url.host_str() == Some(host))
                || profile.port.is_some_and(|port| url.port() == Some(port))
        };
        let implied = PROFILES.iter().find(|(_, profile)| serves(profile)).map_or("generic", |(name, _)| name);
        let wanted = named.unwrap_or(implied);
        PROFILES.get_key_value(wanted).map(|(name, profile)| (name.as_str(), profile)).ok_or_else(|| {
            let known: Vec<_> = PROFILES.keys().map(String::as_str).collect();
            format!("there is no provider `{wanted}`; the providers are {}", known.join(", "))
        })
    }

    /// The sampling values and adapter to send, or the one that this provider would ignore or change.
    pub fn sampling(&self, settings: &ApiSettings) -> Result<Fields, String> {
        if let Some(most) = self.max_temperature.filter(|most| settings.temperature > Some(*most)) {
            return Err(format!("cannot honour a `temperature` above {most}"));
        }
        if settings.top_k.is_some() && !self.top_k {
            let able: Vec<_> = PROFILES.iter().filter(|(_, other)| other.top_k).map(|(name, _)| &**name).collect();
            return Err(format!("cannot honour `top_k`; remove it, or set `provider` to one of {}", able.join(", ")));
        }
        if settings.json_schema && self.ignores_schema {
            return Err("cannot honour `json_schema`".into());
        }
        if settings.lora.is_some() && !self.lora {
            return Err("cannot honour `lora`, which is llama-server's; choose the adapter with `model`".into());
        }
        let set = [
            ("temperature", settings.temperature.map(Value::from)),
            ("top_p", settings.top_p.map(Value::from)),
            ("top_k", settings.top_k.map(Value::from)),
            ("lora", settings.lora.map(|id| serde_json::json!([{ "id": id, "scale": 1.0 }]))),
        ];
        let mut fields = self.neutral.clone();
        fields.extend(set.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
        Ok(fields)
    }

    /// The keys that turn thinking on or off.
    pub fn thinking(&self, on: bool) -> &Fields {
        if on { &self.thinking_on } else { &self.thinking_off }
    }
}
