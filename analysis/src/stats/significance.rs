//! Tests that assume no distribution, and the correction for making many.

use commonweal_sim::Stream;
use statrs::distribution::{Binomial, DiscreteCDF};
use statrs::function::erf::erfc;
use statrs::function::factorial::ln_binomial;

/// Up to this many differences, every pattern of signs is counted.
const COUNTED_UP_TO: usize = 30;
/// Up to this many, patterns are drawn. Beyond it their sums are taken to be normal.
const DRAWN_UP_TO: usize = 500;
const DRAWS: u32 = 9_999;

/// The p-value of the paired permutation test: how often swapping sides within pairs gives as large a mean difference.
pub fn sign_flip(differences: &[f64]) -> f64 {
    let sizes: Vec<_> = differences.iter().filter(|difference| **difference != 0.0).map(|one| one.abs()).collect();
    // A pattern that ties with what was seen counts, whatever the rounding.
    let seen = differences.iter().sum::<f64>().abs() - 1e-12 * sizes.iter().sum::<f64>();
    if seen <= 0.0 {
        return 1.0;
    }
    let p = match sizes.len() {
        count @ ..=COUNTED_UP_TO => 2.0 * patterns_reaching(&sizes, seen) as f64 / (1u64 << count) as f64,
        count if sizes.iter().all(|size| *size == sizes[0]) => {
            let rises = differences.iter().filter(|difference| **difference > 0.0).count();
            let coin = Binomial::new(0.5, count as u64).expect("a half is a probability");
            2.0 * coin.cdf(rises.min(count - rises) as u64)
        }
        ..=DRAWN_UP_TO => f64::from(1 + draws_reaching(&sizes, seen)) / f64::from(1 + DRAWS),
        _ => erfc(seen / (2.0 * sizes.iter().map(|size| size * size).sum::<f64>()).sqrt()),
    };
    p.min(1.0)
}

/// Meeting in the middle lists 2 x 2^15 sums in place of 2^30.
fn patterns_reaching(sizes: &[f64], seen: f64) -> usize {
    let sums = |sizes: &[f64]| {
        let extend = |sums: Vec<f64>, size: &f64| sums.iter().flat_map(|sum| [sum - size, sum + size]).collect();
        sizes.iter().fold(vec![0.0], extend)
    };
    let (first, second) = sizes.split_at(sizes.len() / 2);
    let mut second = sums(second);
    second.sort_by(f64::total_cmp);
    sums(first).iter().map(|sum| second.len() - second.partition_point(|rest| sum + rest < seen)).sum()
}

/// The stream is fixed, so that a report is the same every time.
fn draws_reaching(sizes: &[f64], seen: f64) -> u32 {
    let mut stream = Stream::keyed(0, &[], &["permutation"]);
    let mut signed_sum = |chunk: &[f64]| {
        let signs = stream.bits();
        chunk.iter().enumerate().map(|(bit, size)| if signs >> bit & 1 == 1 { *size } else { -size }).sum::<f64>()
    };
    (0..DRAWS).filter(|_| sizes.chunks(64).map(&mut signed_sum).sum::<f64>().abs() >= seen).count() as u32
}

/// The p-value of Fisher's exact test, from each side's successes and trials.
pub fn fisher_exact((ours, our_trials): (u64, u64), (theirs, their_trials): (u64, u64)) -> f64 {
    let successes = ours + theirs;
    let all = ln_binomial(our_trials + their_trials, successes);
    let log_chance = |ours| ln_binomial(our_trials, ours) + ln_binomial(their_trials, successes - ours) - all;
    let (tables, seen) = (successes.saturating_sub(their_trials)..=successes.min(our_trials), log_chance(ours));
    tables.map(log_chance).filter(|chance| *chance <= seen + 1e-7).map(f64::exp).sum::<f64>().min(1.0)
}

/// Holm's adjustment of a family of p-values, in their own order.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<_> = (0..p_values.len()).collect();
    order.sort_by(|a, b| p_values[*a].total_cmp(&p_values[*b]));
    let (mut adjusted, mut floor) = (vec![0.0; p_values.len()], 0.0f64);
    for (rank, place) in order.into_iter().enumerate() {
        floor = floor.max((p_values.len() - rank) as f64 * p_values[place]).min(1.0);
        adjusted[place] = floor;
    }
    adjusted
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::close;

    #[test]
    fn the_exact_permutation_test_matches_scipy() {
        // permutation_test((d,), np.mean, permutation_type="samples", n_resamples=np.inf).pvalue
        assert!(close(sign_flip(&[3.0, -1.0, 4.0, 1.5, -5.0, 9.0, 2.0, 6.0, 0.0, 2.5]), 0.11328125));
        assert_eq!(sign_flip(&[-0.1; 5]), 0.0625);
        assert_eq!((sign_flip(&[0.0; 4]), sign_flip(&[0.1, 0.2, -0.3])), (1.0, 1.0));
        // binomtest(35, 100).pvalue
        assert!(close(sign_flip(&[vec![1.0; 35], vec![-1.0; 65], vec![0.0; 9]].concat()), 0.0035176417229701587));
    }

    #[test]
    fn larger_permutation_tests_are_within_sampling_error_of_scipy() {
        // The same call with n_resamples=2_000_000 and 200_000, and rng=1
        let differences = |count, shift| (0..count).map(|k: u32| f64::from(k * k * 7 % 23) - shift).collect::<Vec<_>>();
        assert!((sign_flip(&differences(40, 12.9)) - 0.28158).abs() < 0.015);
        assert!((sign_flip(&differences(800, 13.6)) - 0.06244).abs() < 0.003);
    }

    #[test]
    fn fisher_matches_scipy_and_holm_matches_statsmodels() {
        // fisher_exact([[9, 6], [2, 10]]).pvalue
        assert!(close(fisher_exact((9, 15), (2, 12)), 0.047328038766994214));
        // multipletests([0.04, 0.001, 0.03, 0.5], method="holm")[1]
        let adjusted = holm(&[0.04, 0.001, 0.03, 0.5]);
        assert!(adjusted.iter().zip([0.09, 0.004, 0.09, 0.5]).all(|(ours, theirs)| close(*ours, theirs)));
    }
}
