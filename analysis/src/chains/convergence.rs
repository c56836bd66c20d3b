//! Gelman and Rubin's R-hat, and the rank-normalised R-hat and effective sample sizes of Vehtari et al. (2021).
//!
//! Chains are equally long. What is undefined is `None`: ArviZ gives constant chains a full sample size, and we do not.

use statrs::distribution::{ContinuousCDF, Normal};
use statrs::statistics::Statistics;

type Chains = [Vec<f64>];

/// The mean variance within chains, and the estimate of the whole variance.
fn variances(chains: &Chains) -> Option<(f64, f64)> {
    let length = chains.first()?.len() as f64;
    let moves = chains.iter().any(|chain| chain.iter().any(|draw| *draw != chain[0]));
    let within = chains.iter().map(|chain| chain.variance()).mean();
    let between = chains.iter().map(|chain| chain.mean()).variance();
    (moves && chains.len() > 1).then_some((within, within * (length - 1.0) / length + between))
}

pub(super) fn classic_r_hat(chains: &Chains) -> Option<f64> {
    variances(chains).map(|(within, whole)| (whole / within).sqrt())
}

/// The worse of the split R-hats of the draws' ranks and of the ranks of their distances from the median.
pub(super) fn rank_r_hat(chains: &Chains) -> Option<f64> {
    let halves = split(chains)?;
    let median = quantile(&halves, 0.5);
    let folded = classic_r_hat(&normal_scores(&map(&halves, |draw| (draw - median).abs())));
    classic_r_hat(&normal_scores(&halves)).map(|bulk| folded.map_or(bulk, |tail| bulk.max(tail)))
}

pub(super) fn bulk_ess(chains: &Chains) -> Option<f64> {
    effective_size(&normal_scores(&split(chains)?))
}

/// The smaller of the sample sizes for the 5% and the 95% quantile.
pub(super) fn tail_ess(chains: &Chains) -> Option<f64> {
    let halves = split(chains)?;
    let size = |share| {
        let limit = quantile(chains, share);
        effective_size(&map(&halves, |draw| f64::from(draw <= limit)))
    };
    [0.05, 0.95].into_iter().filter_map(size).reduce(f64::min)
}

fn effective_size(chains: &Chains) -> Option<f64> {
    let (within, whole) = variances(chains)?;
    let length = chains[0].len();
    let centred: Vec<Vec<f64>> = chains
        .iter()
        .zip(chains.iter().map(|chain| chain.mean()))
        .map(|(chain, mean)| chain.iter().map(|draw| draw - mean).collect())
        .collect();
    let correlation = |lag: usize| {
        let products = centred.iter().map(|chain| chain.iter().zip(&chain[lag..]).map(|(a, b)| a * b).sum::<f64>());
        if lag == 0 { 1.0 } else { 1.0 - (within - products.mean() / length as f64) / whole }
    };
    // Geyer's rule: add pairs of lags while they are positive, and never let a pair exceed the one before.
    let (mut time, mut ceiling, mut lag) = (-1.0, f64::INFINITY, 0);
    let mut pair = (1.0, correlation(1));
    while lag + 4 < length && pair.0 + pair.1 > 0.0 {
        ceiling = ceiling.min(pair.0 + pair.1);
        time += 2.0 * ceiling;
        lag += 2;
        pair = (correlation(lag), correlation(lag + 1));
    }
    if pair.0 > 0.0 || pair.0 + pair.1 >= 0.0 {
        time += pair.0;
    }
    let draws = (chains.len() * length) as f64;
    Some(draws / time.max(1.0 / draws.log10()))
}

/// Each chain's two halves as chains of their own, without an odd middle draw.
fn split(chains: &Chains) -> Option<Vec<Vec<f64>>> {
    let half = chains.first()?.len() / 2;
    (half >= 2).then(|| {
        chains.iter().flat_map(|chain| [chain[..half].to_vec(), chain[chain.len() - half..].to_vec()]).collect()
    })
}

fn map(chains: &Chains, change: impl Fn(f64) -> f64) -> Vec<Vec<f64>> {
    chains.iter().map(|chain| chain.iter().map(|draw| change(*draw)).collect()).collect()
}

fn sorted(chains: &Chains) -> Vec<f64> {
    let mut draws = chains.concat();
    draws.sort_by(f64::total_cmp);
    draws
}

fn quantile(chains: &Chains, share: f64) -> f64 {
    crate::stats::quantile(sorted(chains), share).expect("chains have draws")
}

/// Each draw's rank among all, ties averaged, as a standard normal quantile.
fn normal_scores(chains: &Chains) -> Vec<Vec<f64>> {
    let draws = sorted(chains);
    map(chains, |draw| {
        let (below, through) =
            (draws.partition_point(|other| *other < draw), draws.partition_point(|other| *other <= draw));
        let rank = (below + 1 + through) as f64 / 2.0;
        Normal::standard().inverse_cdf((rank - 0.375) / (draws.len() as f64 + 0.25))
    })
}
