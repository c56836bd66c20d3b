//! The prior behind the answers, from how they follow the evidence.
//!
//! With a Beta(a, b) prior, a Bayesian who sees y of n answers (a + y) / (a + b + n) on average, whether it samples
//! its posterior or reports the mean. That is a line in y / n, and only a Beta prior gives a line. So its slope and
//! intercept give the prior, and need no convergence.

use serde::Serialize;
use statrs::function::beta::ln_beta;
use statrs::function::gamma::digamma;

use super::regression::{Fit, Row, least_squares};
use super::sample::{Parameters, Sample, beta_shapes};
use crate::stats::Estimate;

/// Clustered errors need this many chains to be trusted.
const MIN_CHAINS: usize = 9;
/// Less weight than this on the evidence is none to speak of, and so is this little on the prior.
const LEAST_ON_EVIDENCE: f64 = 0.05;
const LEAST_ON_PRIOR: f64 = 0.005;
/// Scatter, as a multiple of a sampler's.
const AVERAGES_BELOW: f64 = 0.25;
const SAMPLES_WITHIN: std::ops::RangeInclusive<f64> = 0.6..=1.6;
const NOISE_ABOVE: f64 = 3.0;
/// The largest twentieth of a sampler's squared residuals is about a third of their sum, and more if its prior lies at
/// an end of the scale. With an echo that has lapses it is three quarters or more.
const LAPSES_ABOVE: f64 = 0.6;
/// A bend counts if it is this unlikely by chance, larger than rounding leaves, and this large beside the prior's pull.
const BEND_P: f64 = 0.001;
const BEND_LEAST: f64 = 0.003;
const BEND_OVER_PULL: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    TooLittleData,
    IgnoresEvidence,
    /// It follows the evidence, but scatters far more than any Bayesian with that slope.
    TooNoisy,
    /// Its mean answer is not a line that a Beta prior could give.
    NotBeta,
    EchoesEvidence,
    Samples,
    Averages,
    /// Its line is a Bayesian's, and its scatter is neither a sampler's nor an averager's.
    Bayesian,
}

#[derive(Debug, Serialize)]
pub(super) struct Prior {
    pub verdict: Verdict,
    pub mean: Estimate,
    pub sd: Estimate,
    /// KL(prior || human) in nats.
    pub kl_human: Estimate,
    /// The Beta shapes a and b.
    pub shapes: Option<(f64, f64)>,
    /// The slope, n / (a + b + n): 0 ignores the evidence and 1 echoes it.
    pub evidence_weight: Estimate,
    pub intercept: Option<f64>,
    pub r_squared: Option<f64>,
    /// The variance around the line over a sampler's: 1 samples and 0 averages.
    pub scatter: Option<f64>,
    /// The root mean square by which a quintic departs from the line, and the p-value of that departure.
    pub bend: Option<f64>,
    pub bend_p: Option<f64>,
    pub transitions: usize,
}

impl Prior {
    pub fn of(sample: &Sample) -> Self {
        let rows: Vec<_> = sample.transitions().map(|(cluster, seen, y)| Row { cluster, x: [1.0, seen], y }).collect();
        let mut prior = Self {
            verdict: Verdict::TooLittleData,
            mean: Estimate::default(),
            sd: Estimate::default(),
            kl_human: Estimate::default(),
            shapes: None,
            evidence_weight: Estimate::default(),
            intercept: None,
            r_squared: None,
            scatter: None,
            bend: None,
            bend_p: None,
            transitions: rows.len(),
        };
        let Some(line) = least_squares(&rows).filter(|fit| fit.clusters >= MIN_CHAINS) else { return prior };
        let (intercept, weight, trials) = (line.coefficients[0], line.coefficients[1], sample.parameters.trials);
        let average = |term: &dyn Fn(f64, f64) -> f64| {
            rows.iter().map(|row| term(row.x[1], intercept + weight * row.x[1])).sum::<f64>() / rows.len() as f64
        };
        // The posterior has a + b + n = n / weight.
        let sampler_variance = average(&|_, mean| (mean * (1.0 - mean)).max(0.0) / (trials / weight + 1.0));
        let pull = average(&|seen, mean| (mean - seen).powi(2)).sqrt();
        prior.evidence_weight = line.coefficient(1);
        prior.intercept = Some(intercept);
        prior.r_squared = line.r_squared;
        prior.scatter = (weight > 1e-9 && sampler_variance > 0.0)
            .then(|| line.residual_squares / rows.len() as f64 / sampler_variance);
        (prior.bend, prior.bend_p) = bend(&rows, &line);
        prior.verdict = prior.judge(intercept, weight, pull, has_lapses(&rows, &line));
        if matches!(prior.verdict, Verdict::Samples | Verdict::Averages | Verdict::Bayesian) {
            (prior.mean, prior.sd, prior.shapes) = beta_behind(&line, trials);
            // A model that rounds errs alike whenever it sees the same total, which more chains do not average away.
            let by_evidence = |row: &Row<2>| Row { cluster: (row.x[1] * trials).round() as usize, ..*row };
            if let Some(line) = least_squares(&rows.iter().map(by_evidence).collect::<Vec<_>>()) {
                let (mean, sd, _) = beta_behind(&line, trials);
                (prior.mean, prior.sd) = (widened(prior.mean, mean), widened(prior.sd, sd));
            }
            prior.kl_human = divergence(prior.mean, prior.sd, &sample.parameters).unwrap_or_default();
        }
        prior
    }

    fn judge(&self, intercept: f64, weight: f64, pull: f64, has_lapses: bool) -> Verdict {
        let (low, high) = (self.evidence_weight.low.unwrap_or(weight), self.evidence_weight.high.unwrap_or(weight));
        let scatter = self.scatter.unwrap_or(f64::INFINITY);
        let is_bent = self.bend_p.is_some_and(|p| p < BEND_P)
            && self.bend.is_some_and(|bend| bend > BEND_LEAST && bend > BEND_OVER_PULL * pull);
        match () {
            () if low <= 0.0 && high > 0.25 => Verdict::TooLittleData,
            () if low <= 0.0 || weight < LEAST_ON_EVIDENCE => Verdict::IgnoresEvidence,
            () if scatter > NOISE_ABOVE && self.r_squared.is_none_or(|explained| explained < 0.1) => {
                Verdict::IgnoresEvidence
            }
            () if scatter > NOISE_ABOVE => Verdict::TooNoisy,
            () if is_bent => Verdict::NotBeta,
            () if high >= 1.0 && low < 0.95 => Verdict::TooLittleData,
            () if high >= 1.0 || weight > 1.0 - LEAST_ON_PRIOR => Verdict::EchoesEvidence,
            () if intercept <= 0.0 || intercept + weight >= 1.0 => Verdict::NotBeta,
            () if scatter < AVERAGES_BELOW => Verdict::Averages,
            () if has_lapses => Verdict::NotBeta,
            () if SAMPLES_WITHIN.contains(&scatter) => Verdict::Samples,
            () => Verdict::Bayesian,
        }
    }
}

/// In closed form. Its interval is its range over the intervals of the mean and the SD, since it has no slope near 0.
fn divergence(mean: Estimate, sd: Estimate, parameters: &Parameters) -> Option<Estimate> {
    let (c, d) = parameters.human();
    let at = |mean: f64, sd: f64| {
        let (a, b) = beta_shapes(mean, sd);
        let nats = || {
            ln_beta(c, d) - ln_beta(a, b)
                + (a - c) * digamma(a)
                + (b - d) * digamma(b)
                + (c - a + d - b) * digamma(a + b)
        };
        (a > 0.0 && b > 0.0 && a.is_finite()).then(|| nats().max(0.0))
    };
    let spread = |Estimate { low, high, value, .. }, human: f64| {
        let (low, high) = (low?, high?);
        let steps = (0..=20).map(move |step| low + (high - low) * f64::from(step) / 20.0);
        Some(steps.chain([value?, human.max(low).min(high)]).collect::<Vec<_>>())
    };
    let (means, sds) = (spread(mean, parameters.human_mean)?, spread(sd, parameters.human_sd)?);
    let all: Vec<_> = means.iter().flat_map(|mean| sds.iter().map(|sd| at(*mean, *sd))).collect();
    let end = |outer| all.iter().flatten().copied().reduce(outer).filter(|_| all.iter().all(Option::is_some));
    Some(Estimate {
        value: at(mean.value?, sd.value?),
        low: end(f64::min as fn(_, _) -> _),
        high: end(f64::max),
        n: mean.n,
    })
}

pub(super) fn widened(estimate: Estimate, other: Estimate) -> Estimate {
    let end = |ends: [Option<f64>; 2], outer| ends.into_iter().flatten().reduce(outer);
    let low = end([estimate.low, other.low], f64::min as fn(_, _) -> _);
    Estimate { low, high: end([estimate.high, other.high], f64::max), ..estimate }
}

/// An echo that now and then says 0.5 has a sampler's line and scatter, but all of that scatter is in a few answers.
fn has_lapses(rows: &[Row<2>], line: &Fit) -> bool {
    let residual = |row: &Row<2>| row.y - line.coefficients[0] - line.coefficients[1] * row.x[1];
    let mut squares: Vec<_> = rows.iter().map(|row| residual(row).powi(2)).collect();
    squares.sort_by(|a, b| b.total_cmp(a));
    squares[..squares.len() / 20].iter().sum::<f64>() > LAPSES_ABOVE * line.residual_squares
}

fn bend(rows: &[Row<2>], line: &Fit) -> (Option<f64>, Option<f64>) {
    let (least, most) =
        rows.iter().fold((1.0f64, 0.0f64), |(least, most), row| (least.min(row.x[1]), most.max(row.x[1])));
    let powers = |row: &Row<2>| {
        let centred = (2.0 * row.x[1] - least - most) / (most - least);
        Row { cluster: row.cluster, x: std::array::from_fn::<_, 6, _>(|power| centred.powi(power as i32)), y: row.y }
    };
    let Some(curve) = least_squares(&rows.iter().map(powers).collect::<Vec<_>>()) else { return (None, None) };
    let bend = ((line.residual_squares - curve.residual_squares).max(0.0) / rows.len() as f64).sqrt();
    (Some(bend), curve.wald_test(2).filter(|_| bend > 1e-7))
}

/// The prior's mean, SD and shapes, from a line that has 0 < intercept < 1 - slope < 1.
fn beta_behind(line: &Fit, trials: f64) -> (Estimate, Estimate, Option<(f64, f64)>) {
    let (intercept, weight) = (line.coefficients[0], line.coefficients[1]);
    let (mean, strength) = (intercept / (1.0 - weight), trials * (1.0 - weight) / weight);
    let sd = (mean * (1.0 - mean) / (strength + 1.0)).sqrt();

    let mean_gradient = [1.0 / (1.0 - weight), mean / (1.0 - weight)];
    let sd_by_mean = sd * (1.0 - 2.0 * mean) / (2.0 * mean * (1.0 - mean));
    let sd_by_weight = sd * trials / (2.0 * (strength + 1.0) * weight * weight);
    let sd_gradient = [sd_by_mean * mean_gradient[0], sd_by_mean * mean_gradient[1] + sd_by_weight];
    (
        line.delta_method(mean, &mean_gradient).within(Some(0.0), Some(1.0)),
        line.delta_method(sd, &sd_gradient).within(Some(0.0), Some(0.5)),
        Some((mean * strength, (1.0 - mean) * strength)),
    )
}
