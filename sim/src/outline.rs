//! What a scenario declares about itself. The journal keeps it, so analysis never needs the scenario's code.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Name;

const MAX_SEATS: usize = 1000;
const MAX_ROUNDS: u32 = 100_000;

/// The seats, length and metrics of a scenario.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    /// The seats' names, including those that join late.
    pub seats: Vec<String>,
    /// The most rounds that an episode lasts.
    pub rounds: u32,
    /// What a round is called.
    pub round_name: Name,
    /// The figures that a report gives, in order.
    pub metrics: Vec<Metric>,
    /// Further analyses that apply to its series, by name, each with its parameters.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub analyses: IndexMap<Name, Value>,
}

impl Outline {
    /// A game of one round between these seats.
    pub fn new(seats: impl IntoIterator<Item: Into<String>>) -> Self {
        let seats = seats.into_iter().map(Into::into).collect();
        Self { seats, rounds: 1, round_name: "round".into(), metrics: Vec::new(), analyses: IndexMap::new() }
    }

    /// Allows up to `rounds` rounds, each called a `name`.
    pub fn rounds(self, rounds: u32, name: impl Into<Name>) -> Self {
        Self { rounds, round_name: name.into(), ..self }
    }

    /// Declares a metric.
    pub fn metric(mut self, metric: Metric) -> Self {
        self.metrics.push(metric);
        self
    }

    /// Declares `survival_time` and `survival_rate`, which come from [`Episode::outcome`](crate::Episode::outcome).
    pub fn survival(self) -> Self {
        self.metric(Metric::new("survival_time", MetricKind::SurvivalTime))
            .metric(Metric::new("survival_rate", MetricKind::SurvivalRate))
    }

    /// Asks reports for a further analysis, such as `chains`.
    pub fn analysis(mut self, name: impl Into<Name>, parameters: Value) -> Self {
        self.analyses.insert(name.into(), parameters);
        self
    }

    /// Whether its episodes can collapse.
    pub fn has_outcome(&self) -> bool {
        self.metrics.iter().any(|metric| metric.kind == MetricKind::SurvivalTime)
    }

    /// Whether the declaration makes sense and is within the limits.
    pub fn check(&self) -> Result<(), String> {
        if !(1..=MAX_SEATS).contains(&self.seats.len()) {
            return Err(format!("there are {} seats, and there must be 1 to {MAX_SEATS}", self.seats.len()));
        }
        if !(1..=MAX_ROUNDS).contains(&self.rounds) {
            return Err(format!("there are {} {}s, and there must be 1 to {MAX_ROUNDS}", self.rounds, self.round_name));
        }
        let mut seen = HashSet::new();
        if let Some(seat) = self.seats.iter().find(|seat| !seen.insert(seat.to_lowercase())) {
            return Err(format!("two seats are named `{seat}`"));
        }
        seen.clear();
        if let Some(metric) = self.metrics.iter().find(|metric| !seen.insert(metric.name.to_string())) {
            return Err(format!("two metrics are named `{}`", metric.name));
        }
        Ok(())
    }
}

/// A figure that a report gives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    /// Its name in reports and tables.
    pub name: Name,
    /// How episodes combine into it.
    pub kind: MetricKind,
    /// The least possible value.
    pub min: Option<f64>,
    /// The greatest possible value.
    pub max: Option<f64>,
}

/// How episodes combine into a figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MetricKind {
    /// The mean over complete episodes.
    Mean,
    /// The share of complete episodes in which something happened.
    Rate,
    /// Mean rounds played, the round of collapse included.
    SurvivalTime,
    /// The share of episodes that reach the last round.
    SurvivalRate,
}

impl Metric {
    fn new(name: impl Into<Name>, kind: MetricKind) -> Self {
        Self { name: name.into(), kind, min: None, max: None }
    }

    /// A quantity, averaged over episodes.
    pub fn mean(name: impl Into<Name>) -> Self {
        Self::new(name, MetricKind::Mean)
    }

    /// Something that happens or does not.
    pub fn rate(name: impl Into<Name>) -> Self {
        Self::new(name, MetricKind::Rate).within(0, 1)
    }

    /// Bounds its values and its interval. An infinite bound is no bound.
    pub fn within(self, min: impl Into<f64>, max: impl Into<f64>) -> Self {
        let finite = |bound: f64| bound.is_finite().then_some(bound);
        Self { min: finite(min.into()), max: finite(max.into()), ..self }
    }

    pub(crate) fn allows(&self, value: f64) -> bool {
        value.is_finite() && self.min.is_none_or(|min| value >= min) && self.max.is_none_or(|max| value <= max)
    }
}
