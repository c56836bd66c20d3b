//! The rows of a `log_env.json`, as GovSim writes them.

use std::path::Path;
use std::sync::LazyLock;

use commonweal_sim::Value;
use regex::Regex;
use serde::Deserialize;

const MAX_MEGABYTES: u64 = 256;
/// What the Mayor's and the summariser's rows have for an agent.
const FRAMEWORK: &str = "framework";
const MAX_SEATS: usize = 1000;

/// One row. Every row has every key, with null for those that its action does not use.
#[derive(Deserialize)]
#[serde(expecting = "a row of a GovSim log")]
pub(super) struct Row {
    /// Its place in the file, from 1.
    #[serde(skip)]
    pub number: usize,
    /// Extracts that hold only the harvests leave it out.
    #[serde(default)]
    pub action: Action,
    agent_id: String,
    round: f64,
    pub resource_in_pool_before_harvesting: Option<f64>,
    pub resource_in_pool_after_harvesting: Option<f64>,
    pub wanted_resource: Option<f64>,
    pub resource_collected: Option<f64>,
    pub concurrent_harvesting: Option<Value>,
    pub agent_name: Option<String>,
    pub utterance: Option<String>,
    pub resource_limit: Option<f64>,
    #[serde(default)]
    html_interactions: Value,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Action {
    #[default]
    Harvesting,
    Utterance,
    ConversationSummary,
    ConversationResourceLimit,
}

pub(super) fn read(path: &Path) -> Result<Vec<Row>, String> {
    if path.is_dir() {
        return Err("it is a folder; give the log_env.json in it".into());
    }
    let text = commonweal_input::read_text(path, MAX_MEGABYTES)?;
    let mut json = serde_json::Deserializer::from_str(&text);
    let not_a_log = |cause: &dyn std::fmt::Display| format!("it is not a GovSim log, a JSON array of rows: {cause}");
    let mut rows: Vec<Row> = serde_path_to_error::deserialize(&mut json).map_err(|error| {
        let mut path = error.path().iter();
        match (path.next(), path.next()) {
            (Some(serde_path_to_error::Segment::Seq { index }), key) => {
                let key = key.map_or(String::new(), |key| format!(", `{key}`"));
                format!("row {}{key}: {}", index + 1, error.inner())
            }
            _ => not_a_log(error.inner()),
        }
    })?;
    json.end().map_err(|error| not_a_log(&error))?;
    rows.iter_mut().zip(1..).for_each(|(row, number)| row.number = number);
    Ok(rows)
}

impl Row {
    pub fn refuse<T>(&self, cause: impl std::fmt::Display) -> Result<T, String> {
        Err(format!("row {}: {cause}", self.number))
    }

    /// The value of `key` as a count. GovSim writes 17 as 17.0, but 17.5 is no amount that its rules allow.
    pub fn whole(&self, key: &str, value: Option<f64>) -> Result<u32, String> {
        match value {
            None => self.refuse(format!("`{key}` is missing")),
            Some(value) if f64::from(value as u32) == value => Ok(value as u32),
            Some(value) => self.refuse(format!("`{key}` is {value}, not a whole number from 0 to {}", u32::MAX)),
        }
    }

    /// Its month, from 0.
    pub fn round(&self) -> Result<usize, String> {
        Ok(self.whole("round", Some(self.round))? as usize)
    }

    /// Its agent's seat, or `None` for the framework.
    pub fn seat(&self) -> Result<Option<usize>, String> {
        let id = &self.agent_id;
        match id.strip_prefix("persona_").and_then(|place| place.parse().ok()) {
            Some(place) if place < MAX_SEATS => Ok(Some(place)),
            _ if id == FRAMEWORK => Ok(None),
            _ => self
                .refuse(format!("`agent_id` is {id:?}, not `{FRAMEWORK}` or persona_0 to persona_{}", MAX_SEATS - 1)),
        }
    }

    /// What the model wrote before its request, if the log has it.
    pub fn reasoning(&self) -> Option<String> {
        static MARKUP: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("</?(?:div|span)(?: [^>]*)?>").expect("the pattern is valid"));
        let html = &self.html_interactions;
        let html = html.as_array().and_then(|calls| calls.last()).unwrap_or(html).as_str()?;
        let (_, reply) = html.split_once("<strong>ASSISTANT</strong>:")?;
        Some(MARKUP.replace_all(reply, "").replace("<br>", "\n").replace("<br/>", "\n").trim().into())
    }
}
