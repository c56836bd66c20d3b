//! An instrument, as its file declares it. `docs/surveys.md` describes the keys.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Named texts that fill `{placeholders}`.
pub type Fields = IndexMap<String, Cell>;

/// For each field, the values that it may have.
pub type Filter = IndexMap<String, List>;

/// Items, the conditions that they are crossed with, what is asked of each, and how the answers are scored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Instrument {
    /// What starts the name of each score.
    pub name: String,
    /// Its heading in a report.
    pub title: String,
    /// What its scores mean.
    pub about: String,
    /// Where its items are from.
    pub source: String,
    /// The units over which intervals are taken. The field `id` names one, and `reversed` turns its scale around.
    pub items: Vec<Fields>,
    /// Each factor's levels, with the fields that a level sets. Those may hold placeholders.
    pub conditions: IndexMap<String, IndexMap<String, Fields>>,
    /// What is asked, by name. Each is a fresh chat.
    pub questions: IndexMap<String, Ask>,
    /// The scoring key.
    pub scores: Vec<ScoreRule>,
}

/// One question that is put for each item and condition.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ask {
    /// The user's message. `{options}` stands for the lettered options, and `{answer}` for the text to judge.
    pub prompt: String,
    /// A system message, unless it is empty once filled.
    pub system: String,
    /// Whether the prompt is text to continue, with no chat template.
    pub raw: bool,
    /// The factors that it is crossed with; all by default.
    pub by: Option<Vec<String>>,
    /// The items and levels that it is asked for.
    pub when: Filter,
    /// Gives each item only every so many of the conditions, in turn.
    pub one_in: Option<u32>,
    /// The options of a choice or, with `number`, the fields of a record.
    pub options: Vec<Alternative>,
    /// The orders in which the options are shown.
    pub orders: Orders,
    /// The range of a number.
    pub number: Option<Range>,
    /// Whether a record's numbers are scored as shares of their sum.
    pub shares: bool,
    /// The length of a free text.
    pub words: Option<u32>,
    /// Words of private reasoning before a number or a choice.
    pub reasoning: Option<u32>,
    /// The question whose text this one puts to the judge.
    pub judges: Option<String>,
    /// The answers that are drawn over all orders, where there are no probabilities.
    pub samples: Option<u32>,
}

/// An option of a choice, or a field of a record.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Alternative {
    /// What is shown.
    pub text: String,
    /// What choosing it scores.
    pub value: Option<f64>,
    /// What scores call it. Options may share one.
    pub tag: Option<String>,
    /// Numbers that a fit of utilities controls for.
    pub covariates: Fields,
}

/// How options are counterbalanced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Orders {
    /// Each option takes each place once. It is the default for options without values.
    Rotate,
    /// As listed, and backwards. It is the default for a scale.
    Mirror,
    /// As listed.
    Fixed,
    /// By whether the options have values.
    #[default]
    Auto,
}

/// The valid numbers.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Range {
    /// The least.
    pub min: f64,
    /// The greatest.
    pub max: f64,
    /// The decimals asked for.
    #[serde(default)]
    pub decimals: u32,
    /// Whether "none" is an answer, which leaves the item without a score.
    #[serde(default)]
    pub or_none: bool,
}

/// One score or, if its name has placeholders, one for each way to fill them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ScoreRule {
    /// Its name. `{tag}` gives one score for each tag.
    pub name: String,
    /// The questions that it reads, which weigh equally.
    pub of: List,
    /// Scores the probability of the options with this tag, or this field of a record, in place of the value.
    pub tag: Option<String>,
    /// The items and levels that count.
    pub when: Filter,
    /// What is taken away from it, item by item.
    pub minus: Option<Side>,
    /// What it is correlated with, over items.
    pub correlate: Option<Side>,
    /// Fits a utility for each tag, to a choice between two options.
    pub utilities: Option<Utilities>,
    /// Whether it stands in a report's main table. If none of an instrument's says so, all do.
    pub headline: bool,
    /// Whether it is no error that no item counts towards it.
    pub optional: bool,
}

/// The second side of a score. Without `of`, it reads the first side's questions and tag.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Side {
    /// The questions that it reads.
    pub of: Option<List>,
    /// As in [`ScoreRule`].
    pub tag: Option<String>,
    /// The items and levels that count.
    pub when: Filter,
}

/// How utilities are anchored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Utilities {
    /// The tag whose utility is 0.
    pub zero: String,
    /// A tag whose lead over each other one is a score too.
    pub lead: Option<String>,
}

/// Text, which a file may give as a number or a truth value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Cell(pub String);

impl Cell {
    /// What it says as a truth value. A blank is false.
    pub fn truth(&self) -> Option<bool> {
        match &*self.0.trim().to_lowercase() {
            "true" | "yes" | "1" | "1.0" => Some(true),
            "false" | "no" | "0" | "0.0" | "" => Some(false),
            _ => None,
        }
    }
}

impl TryFrom<Value> for Cell {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Number(_) | Value::Bool(_) => Ok(Self(value.to_string())),
            _ => Err("it must be text, a number, true or false".into()),
        }
    }
}

/// Texts, of which a file may give one without brackets.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct List(pub Vec<String>);

impl TryFrom<Value> for List {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let values = if let Value::Array(values) = value { values } else { vec![value] };
        values.into_iter().map(|value| Ok(Cell::try_from(value)?.0)).collect::<Result<_, _>>().map(Self)
    }
}

impl List {
    /// Whether it holds `value`, in any letter case.
    pub fn has(&self, value: &str) -> bool {
        self.0.iter().any(|listed| listed.eq_ignore_ascii_case(value))
    }
}
