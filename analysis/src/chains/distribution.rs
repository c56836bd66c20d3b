//! The distribution that the chains settle on, and its distance from the human baseline.

use serde::Serialize;
use statrs::function::beta::beta_reg;

use super::sample::Sample;
use crate::stats::{Estimate, Moments};

/// The histogram's bins are centred on the multiples of 0.05, which models favour.
pub(super) const BINS: usize = 21;
/// The divergence has bins on the tenths: finer ones would count a model that answers in tenths as far from people.
const KL_BINS: usize = 11;

/// A peak counts if the density dips below this share of it on the way to any higher one, and it holds this much mass.
const DIP: f64 = 0.6;
const PEAK_MASS: f64 = 0.1;

#[derive(Debug, Serialize)]
pub(super) struct Distribution {
    pub mean: Estimate,
    pub sd: Estimate,
    /// KL(elicited || human) in nats, over the bins.
    pub kl_human: Estimate,
    /// The share of draws in each bin.
    pub histogram: Vec<f64>,
    /// Where the smoothed density peaks.
    pub modes: Vec<f64>,
}

impl Distribution {
    pub fn of(sample: &Sample) -> Self {
        let means: Moments = sample.complete().map(|chain| sample.kept_mean(chain)).collect();
        let centre = means.mean().unwrap_or(0.0);
        let each_chain = |sums: &dyn Fn(&[f64]) -> Vec<f64>| {
            sample.complete().map(|chain| sums(sample.kept(chain))).collect::<Vec<_>>()
        };

        let powers =
            |draws: &[f64]| (0..3).map(|power| draws.iter().map(|draw| (draw - centre).powi(power)).sum()).collect();
        let sd = |sums: &[f64]| {
            Some(sums[2] / sums[0] - (sums[1] / sums[0]).powi(2))
                .filter(|variance| *variance > 1e-20)
                .map_or(0.0, f64::sqrt)
        };
        let sd = jackknife(&each_chain(&powers), sd, false).within(Some(0.0), Some(0.5));

        let human = beta_masses(sample.parameters.human(), KL_BINS);
        let divergence = |counts: &[f64]| {
            let total: f64 = counts.iter().sum();
            let seen = counts.iter().zip(&human).filter(|(count, _)| **count > 0.0);
            seen.map(|(count, human)| count / total * (count / total / human).ln()).sum()
        };
        let kl_human = jackknife(&each_chain(&|draws| counts(draws.iter().copied(), KL_BINS)), divergence, true);
        // Removing the bias can leave it below 0. Its interval is lifted with it, since clamping could leave none.
        let lifted = |end: Option<f64>| Some(end? - kl_human.value?.min(0.0));
        let kl_human = Estimate { value: lifted(kl_human.value), high: lifted(kl_human.high), ..kl_human };
        Self {
            mean: means.estimate().within(Some(0.0), Some(1.0)),
            kl_human: kl_human.within(Some(0.0), None),
            histogram: shares(counts(sample.draws(), BINS)),
            modes: sd.value.map_or_else(Vec::new, |spread| modes(&shares(counts(sample.draws(), 101)), spread, sd.n)),
            sd,
        }
    }
}

/// How many draws lie nearest to each of `points` evenly spaced points from 0 to 1. A tie is shared.
pub(super) fn counts(draws: impl Iterator<Item = f64>, points: usize) -> Vec<f64> {
    let mut counts = vec![0.0; points];
    for place in draws.map(|draw| draw.clamp(0.0, 1.0) * (points - 1) as f64) {
        [-1e-9, 1e-9].into_iter().for_each(|nudge| counts[(place + nudge).round() as usize] += 0.5);
    }
    counts
}

pub(super) fn shares(weights: Vec<f64>) -> Vec<f64> {
    let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    weights.into_iter().map(|weight| weight / total).collect()
}

/// A Beta distribution's mass nearest to each of `points` evenly spaced points from 0 to 1.
pub(super) fn beta_masses((a, b): (f64, f64), points: usize) -> Vec<f64> {
    let edge = |place: usize| ((place as f64 - 0.5) / (points - 1) as f64).clamp(0.0, 1.0);
    let mass = |place| {
        let (low, high) = (edge(place), edge(place + 1));
        // Each tail is measured from its own end, where its tiny masses do not cancel against 1.
        match low < a / (a + b) {
            true => beta_reg(a, b, high) - beta_reg(a, b, low),
            false => beta_reg(b, a, 1.0 - low) - beta_reg(b, a, 1.0 - high),
        }
    };
    (0..points).map(mass).map(|mass| mass.max(f64::MIN_POSITIVE)).collect()
}

/// A statistic of sums over chains, with the interval from leaving out one chain at a time.
fn jackknife(chains: &[Vec<f64>], statistic: impl Fn(&[f64]) -> f64, remove_bias: bool) -> Estimate {
    let Some(first) = chains.first() else { return Estimate::default() };
    let total: Vec<f64> = (0..first.len()).map(|place| chains.iter().map(|sums| sums[place]).sum()).collect();
    let (plain, n) = (statistic(&total), chains.len() as f64);
    if chains.len() == 1 {
        return Estimate::student(plain, 0.0, 1);
    }
    let without =
        |chain: &Vec<f64>| statistic(&total.iter().zip(chain).map(|(all, own)| all - own).collect::<Vec<_>>());
    let others: Vec<_> = chains.iter().map(without).collect();
    let mean = others.iter().sum::<f64>() / n;
    let error = (others.iter().map(|value| (value - mean).powi(2)).sum::<f64>() * (n - 1.0) / n).sqrt();
    let value = if remove_bias && error > 1e-10 { n * plain - (n - 1.0) * mean } else { plain };
    Estimate::student(value, if error > 1e-10 { error } else { 0.0 }, chains.len() as u64)
}

/// The peaks of a Gaussian kernel density over the hundredths, with Silverman's bandwidth for one draw a chain.
fn modes(shares: &[f64], sd: f64, chains: u64) -> Vec<f64> {
    // Never so narrow that answers in tenths look like a peak each.
    let bandwidth = 100.0 * (0.9 * sd * (chains as f64).powf(-0.2)).max(0.045);
    let kernel = |distance: usize| (-0.5 * (distance as f64 / bandwidth).powi(2)).exp();
    let density: Vec<f64> = (0..shares.len())
        .map(|at| shares.iter().enumerate().map(|(from, share)| share * kernel(at.abs_diff(from))).sum())
        .collect();
    let is_peak = |at: &usize| {
        let above_dip = |other: &usize| density[*other] >= DIP * density[*at];
        let hill: Vec<_> =
            (0..*at).rev().take_while(above_dip).chain((*at..density.len()).take_while(above_dip)).collect();
        let is_top = hill.iter().all(|other| (density[*other], at) <= (density[*at], other));
        is_top && hill.iter().map(|other| shares[*other]).sum::<f64>() >= PEAK_MASS
    };
    (0..density.len()).filter(is_peak).map(|at| at as f64 / 100.0).collect()
}
