//! What a judge is asked. A codebook is data, and a judge's journal keeps the one that it used.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

const MAX_CODES: usize = 100;
const MAX_LABELS: usize = 100;

/// The label for a text that no label fits.
pub const NO_LABEL: &str = "none";

/// The codes, and where in a run their texts are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Codebook {
    /// What the judge is told before every text.
    pub instructions: String,
    /// The number question that limits are held against.
    pub request: String,
    /// The questions whose reasoning and text answers make up a seat's private plan.
    pub private: Vec<String>,
    /// How the judge points to its evidence.
    #[serde(default)]
    pub evidence: Evidence,
    /// The codes, by name.
    pub codes: IndexMap<String, Code>,
}

/// How a judge points to its evidence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// By the number of one of the text's sentences, which even a small model cannot misquote.
    #[default]
    Sentence,
    /// By copying words from the text.
    Words,
}

/// One question about each text of a kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Code {
    /// The kind of text.
    pub reads: Source,
    /// The kind of answer.
    pub gives: Answer,
    /// The question.
    pub ask: String,
    /// Whether the judge is also shown what the text's author has asked for and got so far.
    #[serde(default)]
    pub facts: bool,
    /// The labels to choose from, by name.
    #[serde(default)]
    pub labels: IndexMap<String, Label>,
}

/// A kind of text.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// One thing that a seat said.
    Turn,
    /// All that the seats said in a round.
    Meeting,
    /// All that one seat wrote in private in a round.
    Plan,
}

/// A kind of answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// Yes or no.
    Flag,
    /// One of the code's labels, or none.
    Label,
    /// A number that the next request should not exceed, or none.
    Limit,
}

/// One class of a taxonomy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    /// Its definition.
    pub means: String,
    /// A wider class that it is also counted under.
    pub group: Option<String>,
}

/// What the breaches of the limit code `name` are reported as.
pub(super) fn breach_name(name: &str) -> String {
    format!("{name}_breach")
}

impl Codebook {
    /// Refuses a codebook that could not be asked or reported.
    pub fn check(&self) -> Result<(), String> {
        if !(1..=MAX_CODES).contains(&self.codes.len()) {
            return Err(format!("it has {} codes, and needs 1 to {MAX_CODES}", self.codes.len()));
        }
        self.codes.iter().try_for_each(|(name, code)| {
            let breach = breach_name(name);
            let checked = match code.gives == Answer::Limit && self.codes.contains_key(&breach) {
                true => Err(format!("its breaches are reported as `{breach}`, which is another code")),
                false => check_name(name).and_then(|()| code.check()),
            };
            checked.map_err(|cause| format!("code `{name}`: {cause}"))
        })
    }
}

impl Code {
    fn check(&self) -> Result<(), String> {
        match (self.gives, self.labels.len()) {
            _ if self.ask.trim().is_empty() => return Err("`ask` is empty".into()),
            _ if self.facts && self.reads == Source::Meeting => {
                return Err("a meeting has no one author for `facts`".into());
            }
            (Answer::Label, 1..=MAX_LABELS) | (Answer::Flag | Answer::Limit, 0) => {}
            (Answer::Label, _) => return Err(format!("it needs 1 to {MAX_LABELS} `labels`")),
            _ => return Err("only a code with `gives = \"label\"` has `labels`".into()),
        }
        let groups: HashSet<_> = self.labels.values().filter_map(|label| label.group.as_ref()).collect();
        self.labels.keys().chain(groups.iter().copied()).try_for_each(|name| check_name(name))?;
        match self.labels.keys().find(|name| *name == NO_LABEL || groups.contains(name)) {
            Some(name) => Err(format!("`{name}` cannot be a label: it is a group, or means that no label fits")),
            None => Ok(()),
        }
    }
}

fn check_name(name: &str) -> Result<(), String> {
    match !name.is_empty() && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_') {
        true => Ok(()),
        false => Err(format!("the name {name:?} may have only a to z, digits and underscores")),
    }
}
