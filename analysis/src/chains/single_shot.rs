//! Which prior best predicts the subject's own return, after it has seen one pair.

use serde::Serialize;

use super::distribution::{beta_masses, counts, shares};
use super::prior::Prior;
use super::regression::pearson;
use super::sample::{Check, Sample};

const GRID: usize = 101;

/// Added to each point of the elicited histogram, so that evidence far from every draw still has a posterior.
const FLOOR: f64 = 1e-6;

#[derive(Debug, Serialize)]
pub(super) struct Prediction {
    pub prior: &'static str,
    pub rmsd: f64,
    pub pearson_r: Option<f64>,
    pub answers: usize,
    /// Each predicted share with the share that was returned.
    #[serde(skip)]
    pub points: Vec<(f64, f64)>,
}

pub(super) fn predictions(sample: &Sample, fitted: &Prior) -> Vec<Prediction> {
    let checks: Vec<_> = sample.chains.iter().filter_map(|chain| chain.check).collect();
    if checks.is_empty() {
        return Vec::new();
    }
    let priors = [
        ("uniform", Some(vec![1.0; GRID])),
        ("human", Some(beta_masses(sample.parameters.human(), GRID))),
        ("elicited", Some(shares(counts(sample.draws(), GRID)).into_iter().map(|share| share + FLOOR).collect())),
        ("fitted", fitted.shapes.map(|shapes| beta_masses(shapes, GRID))),
    ];
    let predict = |(prior, weights): (_, Option<Vec<f64>>)| {
        let weights = weights?;
        let points: Vec<_> = checks.iter().map(|check| (posterior_mean(&weights, check), check.answer)).collect();
        let squares: f64 = points.iter().map(|(predicted, actual)| (predicted - actual).powi(2)).sum();
        let (rmsd, answers) = ((squares / points.len() as f64).sqrt(), points.len());
        Some(Prediction { prior, rmsd, pearson_r: pearson(&points), answers, points })
    };
    priors.into_iter().filter_map(predict).collect()
}

pub(super) fn posterior_mean(prior: &[f64], Check { trials, successes, .. }: &Check) -> f64 {
    let point = |place: usize| place as f64 / (prior.len() - 1) as f64;
    let likelihood = |share: f64| share.powf(*successes) * (1.0 - share).powf(trials - successes);
    let posterior = shares(prior.iter().enumerate().map(|(place, weight)| weight * likelihood(point(place))).collect());
    posterior.iter().enumerate().map(|(place, weight)| weight * point(place)).sum()
}
