//! What is read from inside a model, and what steering does to it.

pub(crate) mod dose;
mod projections;
mod readings;
mod trust_models;
mod trust_report;

use commonweal_sim::journal::{Journal, JournalError};

pub use projections::{Drift, Projected, TruthReading};
pub use trust_models::{Alignment, Score, Stories, TrustModels, Uncertainty};

use crate::Summary;
use crate::section::{Layer, Mark};

/// Adds the probes' readings and the dose sweep, where a run has them.
pub(crate) fn extend(summary: &mut Summary, journal: &Journal) -> Result<(), JournalError> {
    summary.sections.extend(dose::section(summary, journal.manifest()));
    readings::extend(summary, journal)
}

fn layer(label: &str, mark: Mark, points: impl IntoIterator<Item = (f64, f64)>) -> Layer {
    Layer { label: label.into(), mark, points: points.into_iter().collect() }
}

fn row<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(String::from).into()
}
