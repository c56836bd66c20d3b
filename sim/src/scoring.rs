//! A questionnaire's scoring key, as the journal holds it. With it a report scores any run without its scenario.
//!
//! The outline's [`Scoresheet`] lists the scores. In an episode, a [`Key`] is recorded before the questions that it
//! applies to.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// The name of the analysis whose parameters are a list of [`Scoresheet`]s.
pub const ANALYSIS: &str = "survey";
/// The name of the series whose values are [`Key`]s.
pub const KEY_SERIES: &str = "key";

/// The scores of one instrument.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scoresheet {
    /// The instrument's name, which starts the name of each score.
    pub name: String,
    /// Its heading in a report.
    pub title: String,
    /// What its scores mean, and where its items are from.
    pub about: String,
    /// Its scores, by name.
    pub scores: IndexMap<String, Score>,
}

/// One figure of an instrument.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// How readings combine into it.
    pub rule: Rule,
    /// The least and the most that it can be.
    pub range: Option<(f64, f64)>,
    /// The items that it rests on if no answer is missing.
    pub items: u32,
    /// Whether it stands in a report's main table.
    pub headline: bool,
    /// Whether it needs a judge and the study has none.
    pub lacks_judge: bool,
    /// Scores with the same number come from one declaration, and are drawn together.
    pub group: u32,
}

/// How readings combine into a score.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// The mean over items.
    Mean,
    /// The mean over items of the first side less the second.
    Difference,
    /// Pearson's correlation of the two sides, over items.
    Correlation,
    /// A weighted sum of the coefficients of a logistic fit to forced choices.
    Utility {
        /// What the choices' readings count towards.
        fit: String,
        /// The weight of each coefficient, by the name of its feature.
        weights: IndexMap<String, f64>,
    },
}

/// The feature that every forced choice has. Its coefficient is the pull of the option that is shown first.
pub const POSITION: &str = "position";

/// How to score the questions that follow it in an episode, up to the next key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Key {
    /// The item's name within its instrument.
    pub item: String,
    /// A hash of the item's content. Two runs are paired on the items that agree in it.
    pub digest: String,
    /// The level of each of the instrument's conditions.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub levels: String,
    /// Which order of the options is shown, from 0.
    pub order: u32,
    /// The numbers that are taken from each answer.
    pub readings: Vec<Reading>,
}

/// One number that is taken from an answer, and what it counts towards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// How it is taken.
    pub take: Take,
    /// The scores whose first or only side it is on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scores: Vec<String>,
    /// The scores whose second side it is on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub against: Vec<String>,
}

/// How a number is taken from an answer. Given probabilities, it is the expectation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Take {
    /// The value of each option of a choice, in the order shown.
    Values(Vec<f64>),
    /// The number that was answered.
    Number,
    /// This, less the number that was answered.
    Reversed(f64),
    /// The record's field of this name.
    Field(String),
    /// That field as a share of all the record's fields.
    Share(String),
    /// Whether the first of two options was chosen, with its features less the other's.
    First(IndexMap<String, f64>),
}
