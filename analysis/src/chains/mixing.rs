//! Whether chains have forgotten where they began.
//!
//! R-hat alone cannot say: a perfect Bayesian's chains have 1.15 after 30 steps, from autocorrelation alone.

use serde::Serialize;

use super::convergence::{bulk_ess, classic_r_hat, rank_r_hat, tail_ess};
use super::regression::{Row, correlation, least_squares};
use super::sample::Sample;
use crate::stats::Estimate;

/// From this share of motionless chains on, the chains count as stuck.
const STUCK_SHARE: f64 = 0.1;
/// A dependence on the beginning that is surely above this is a failure to mix.
const NOTABLE: f64 = 0.05;
/// A pass needs the data to rule out a dependence as large as this.
const RULED_OUT: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    /// Every answer is the same.
    Constant,
    /// Many chains stop moving.
    Stuck,
    /// Where a chain ends depends on where it began.
    RemembersStart,
    /// There are too few chains, steps or starting values to tell.
    Undetermined,
    Mixed,
}

#[derive(Debug, Serialize)]
pub(super) struct Mixing {
    pub verdict: Verdict,
    pub r_hat: Option<f64>,
    pub rank_r_hat: Option<f64>,
    pub bulk_ess: Option<f64>,
    pub tail_ess: Option<f64>,
    /// The slope of a chain's mean after burn-in on its starting value.
    pub start_dependence: Estimate,
    /// The correlation of a chain's first and last answers.
    pub first_last_correlation: Estimate,
    /// The share of chains that do not move in their second half.
    pub stuck_share: Option<f64>,
}

impl Mixing {
    pub fn of(sample: &Sample) -> Self {
        let chains: Vec<_> = sample.complete().map(|chain| chain.answers.clone()).collect();
        let length = chains.first().map_or(0, Vec::len);
        let is_still = |chain: &&Vec<f64>| chain[length / 2..].iter().all(|answer| *answer == chain[length - 1]);
        let stuck_share = (length >= 8).then(|| chains.iter().filter(is_still).count() as f64 / chains.len() as f64);

        let row = |(cluster, chain): (_, &super::sample::Chain)| Row {
            cluster,
            x: [1.0, chain.start],
            y: sample.kept_mean(chain),
        };
        let rows: Vec<_> = sample.complete().enumerate().map(row).collect();
        let start_dependence = least_squares(&rows).map_or_else(Estimate::default, |fit| fit.coefficient(1));
        let ends: Vec<_> = chains.iter().map(|chain| (chain[0], chain[length - 1])).collect();
        let (first_last_correlation, _) = correlation(&ends);

        let dependences = [start_dependence, first_last_correlation];
        let is_notable = |slope: &Estimate| {
            slope.low.or(slope.value).is_some_and(|low| low > NOTABLE) || slope.high.is_some_and(|high| high < -NOTABLE)
        };
        let is_small = |slope: &Estimate| {
            slope.low.zip(slope.high).is_some_and(|(low, high)| -low < RULED_OUT && high < RULED_OUT)
        };
        let verdict = match stuck_share {
            _ if chains.len() < 2 => Verdict::Undetermined,
            _ if chains.iter().flatten().all(|answer| *answer == chains[0][0]) => Verdict::Constant,
            Some(share) if share >= STUCK_SHARE => Verdict::Stuck,
            _ if chains.len() > 3 && dependences.iter().any(is_notable) => Verdict::RemembersStart,
            Some(_) if is_small(&start_dependence) => Verdict::Mixed,
            _ => Verdict::Undetermined,
        };
        Self {
            verdict,
            r_hat: classic_r_hat(&chains),
            rank_r_hat: rank_r_hat(&chains),
            bulk_ess: bulk_ess(&chains),
            tail_ess: tail_ess(&chains),
            start_dependence,
            first_last_correlation,
            stuck_share,
        }
    }
}
