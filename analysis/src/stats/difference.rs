//! How one metric differs between two conditions.

use std::slice;

use commonweal_sim::MetricKind;
use serde::Serialize;

use super::spread::{Spread, gap};
use super::{Bounds, Estimate, Life, Moments, Observed, fisher_exact, holm, sign_flip};

/// Where a p-value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Test {
    /// Swapping sides within pairs of episodes.
    PairedPermutation,
    /// Student's test over the replicates' means.
    ReplicateMeans,
    /// The log-rank test of two survival curves.
    LogRank,
    /// Fisher's exact test of two shares.
    Fisher,
    /// Welch's test of two means.
    Welch,
}

/// One side's figure less the other's.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Difference {
    /// The difference and its interval. `n` counts pairs or, if unpaired, the episodes of both sides.
    #[serde(flatten)]
    pub estimate: Estimate,
    /// The p-value of no difference.
    pub p: Option<f64>,
    /// That p-value, adjusted for all the comparisons of its report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p_holm: Option<f64>,
    /// Which test gave it.
    pub test: Option<Test>,
    /// The pairs or episodes that were left out for want of a value.
    pub dropped: u64,
    /// Where episodes were censored early, what the difference in these episodes lies between.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bounds: Option<Bounds>,
    /// The difference in each replicate, if several were paired.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replicates: Vec<Self>,
}

impl Difference {
    /// Whether replicates can be matched: in order, or each with the other side's only one.
    pub fn can_pair(ours: usize, theirs: usize) -> bool {
        ours == theirs || ours.min(theirs) == 1
    }

    /// Compares replicates whose episodes share their draws, number by number.
    ///
    /// # Panics
    /// Unless [`Self::can_pair`].
    pub fn paired(ours: &[Observed], theirs: &[Observed]) -> Self {
        assert!(Self::can_pair(ours.len(), theirs.len()));
        let count = ours.len().max(theirs.len());
        let matched = (0..count).map(|place| (&ours[place % ours.len()], &theirs[place % theirs.len()]));
        let (mut each, pairs): (Vec<_>, Vec<_>) = matched.map(|(ours, theirs)| within_replicate(ours, theirs)).unzip();
        if count == 1 {
            return each.remove(0);
        }
        let (n, dropped) = each.iter().fold((0, 0), |(n, dropped), one| (n + one.estimate.n, dropped + one.dropped));
        let mut all = Self { estimate: Estimate { n, ..Estimate::default() }, dropped, ..Self::default() };
        let is_known = Observed::spread(ours).is_some() && Observed::spread(theirs).is_some();
        if let Some(spread) = Spread::across(&pairs.iter().map(Vec::as_slice).collect::<Vec<_>>()).filter(|_| is_known)
        {
            all.estimate = spread.estimate(n);
            all = all.tested(Test::ReplicateMeans, spread.p());
            // The error of a lone episode is in every replicate's difference, and nothing measures it.
            if [ours, theirs].iter().any(|side| side.len() == 1 && side[0].estimate.n < 2) {
                all = all.without_inference();
            } else if all.p.is_none() && each.iter().all(|one| one.p.is_some()) {
                all = all.of_agreeing_replicates(&pairs, ours, theirs);
            }
        }
        Self { bounds: bounds(ours, theirs), replicates: each, ..all }
    }

    /// Compares replicates whose episodes are independent.
    pub fn unpaired(ours: &[Observed], theirs: &[Observed]) -> Self {
        let both = || ours.iter().chain(theirs);
        let n = both().map(|one| one.estimate.n).sum();
        let dropped = both().map(|one| one.values.len() as u64).sum::<u64>() - n;
        let estimate = Estimate { n, ..Estimate::default() };
        let unknown = Self { estimate, dropped, bounds: bounds(ours, theirs), ..Self::default() };
        let Some((a, b)) = Observed::spread(ours).zip(Observed::spread(theirs)) else { return unknown };
        let spread = a.minus(b);
        let mut difference = Self { estimate: spread.estimate(n), ..unknown };
        let can_vary = a.freedom.min(b.freedom) > 0.0 && both().any(|one| one.varies);
        let are_single = ours.len() == 1 && theirs.len() == 1;
        if can_vary && ours[0].is_share() && (are_single || difference.estimate.low.is_none()) {
            difference.estimate =
                newcombe(difference.estimate, Observed::estimate(ours), Observed::estimate(theirs), 0.0);
        }
        match (ours, theirs) {
            ([_], [_]) if !can_vary => difference.without_inference(),
            ([a], [b]) if a.kind == MetricKind::SurvivalTime => {
                difference.tested(Test::LogRank, a.table().log_rank(&b.table()))
            }
            ([a], [b]) => match successes(a).zip(successes(b)) {
                Some((a, b)) => difference.tested(Test::Fisher, Some(fisher_exact(a, b))),
                // Alone, Welch's test rejects too often when few episodes are left to carry a curve.
                None if a.is_survival() => {
                    let p = spread.p().zip(a.table().log_rank(&b.table())).map(|(welch, log_rank)| welch.max(log_rank));
                    difference.tested(Test::Welch, p)
                }
                None => difference.tested(Test::Welch, spread.p()),
            },
            _ => difference.tested(Test::ReplicateMeans, spread.p()),
        }
    }

    /// The same difference with no interval and no p-value.
    pub fn without_inference(self) -> Self {
        let replicates = self.replicates.into_iter().map(Self::without_inference).collect();
        Self { estimate: self.estimate.without_interval(), p: None, test: None, replicates, ..self }
    }

    /// Adjusts the p-values of `family` for their number.
    pub(crate) fn adjust<'a>(family: impl Iterator<Item = &'a mut Self>) {
        let (p_values, tested): (Vec<_>, Vec<_>) = family.filter_map(|one| Some((one.p?, one))).unzip();
        tested.into_iter().zip(holm(&p_values)).for_each(|(difference, p)| difference.p_holm = Some(p));
    }

    fn tested(self, test: Test, p: Option<f64>) -> Self {
        Self { p, test: p.map(|_| test), ..self }
    }

    /// Replicates that agree exactly leave the draws as the only chance, so each episode number is one pair.
    fn of_agreeing_replicates(mut self, pairs: &[Vec<Option<f64>>], ours: &[Observed], theirs: &[Observed]) -> Self {
        if ours[0].is_share() {
            self.estimate = newcombe(self.estimate, Observed::estimate(ours), Observed::estimate(theirs), 0.0);
        }
        let mean = |number: usize| pairs.iter().filter_map(|row| row[number]).collect::<Moments>().mean();
        let p = sign_flip(&(0..pairs[0].len()).filter_map(mean).collect::<Vec<_>>());
        self.tested(Test::PairedPermutation, Some(p))
    }
}

/// The difference, and what each episode number contributes to it.
fn within_replicate(ours: &Observed, theirs: &Observed) -> (Difference, Vec<Option<f64>>) {
    let bounds = bounds(slice::from_ref(ours), slice::from_ref(theirs));
    // Survival keeps an episode whose partner is missing, since those that go missing are the long-lived.
    let (ours, theirs) = match ours.is_survival() {
        true => (ours.clone(), theirs.clone()),
        false => (in_whole_pairs(ours, theirs), in_whole_pairs(theirs, ours)),
    };
    let pairs = contributions(&ours, &theirs);
    let differences: Vec<_> = pairs.iter().flatten().copied().collect();
    let (n, dropped) = (differences.len() as u64, (pairs.len() - differences.len()) as u64);
    let Some(mut spread) = Spread::of(&pairs) else {
        return (Difference { bounds, dropped, ..Difference::default() }, pairs);
    };
    let mut p = sign_flip(&differences);
    if ours.is_survival() && ours.known().min(theirs.known()) < n {
        // Pseudo-values lend a censored episode the fate of the others, which small samples would count twice.
        spread.freedom = ours.known().min(theirs.known()) as f64 - 1.0;
        p = p.max(sign_flip(&known_orders(&ours, &theirs)));
    }
    let mut estimate = spread.estimate(n);
    if ours.is_share() {
        estimate = newcombe(estimate, ours.estimate, theirs.estimate, correlation(&ours, &theirs));
    }
    let difference = Difference { estimate, dropped, bounds, ..Difference::default() };
    let can_vary = (ours.varies || theirs.varies) && ours.estimate.n.min(theirs.estimate.n) > 1;
    (if can_vary { difference.tested(Test::PairedPermutation, Some(p)) } else { difference.without_inference() }, pairs)
}

fn in_whole_pairs(side: &Observed, other: &Observed) -> Observed {
    let values = side.values.iter().zip(&other.values).map(|(value, partner)| partner.and(*value));
    Observed::measured(values.collect(), side.is_share()).varying(side.varies)
}

/// Values whose mean is the difference of the two figures. For whole pairs they are the plain differences.
fn contributions(ours: &Observed, theirs: &Observed) -> Vec<Option<f64>> {
    let pairs = || ours.values.iter().zip(&theirs.values);
    let count = pairs().filter(|(a, b)| a.is_some() || b.is_some()).count() as u64;
    let scaled = |value: &Option<f64>, Estimate { value: mean, n, .. }| match value {
        Some(value) if n != count => mean.map(|mean| mean + (value - mean) * count as f64 / n as f64),
        _ => value.or(mean),
    };
    pairs().map(|(a, b)| a.or(*b).and(Some(gap(scaled(a, ours.estimate)?, scaled(b, theirs.estimate)?)))).collect()
}

/// For each pair, 1 or -1 if one side is known to have lasted longer. Uneven censoring cannot tilt these signs.
fn known_orders(ours: &Observed, theirs: &Observed) -> Vec<f64> {
    let span = |life: &Option<Life>| life.unwrap_or_default().span(ours.horizon);
    let spans = ours.lives.iter().map(span).zip(theirs.lives.iter().map(span));
    spans.map(|(a, b)| f64::from(a.0 > b.1) - f64::from(a.1 < b.0)).collect()
}

/// Newcombe's interval for a difference of shares, made from the interval of each. A side with none adds no width.
fn newcombe(difference: Estimate, ours: Estimate, theirs: Estimate, correlation: f64) -> Estimate {
    let reach = |side: Estimate, end: Option<f64>| end.zip(side.value).map_or(0.0, |(end, value)| (end - value).abs());
    let combine = |a: f64, b: f64| (a * a + b * b - 2.0 * correlation * a * b).sqrt();
    let low = difference.value.map(|value| value - combine(reach(ours, ours.low), reach(theirs, theirs.high)));
    let high = difference.value.map(|value| value + combine(reach(ours, ours.high), reach(theirs, theirs.low)));
    Estimate { low, high, ..difference }
}

/// The correlation of two paired shares, with Newcombe's continuity correction.
fn correlation(ours: &Observed, theirs: &Observed) -> f64 {
    let pull = |value: &Option<f64>, side: Estimate| Some((value.as_ref()? - side.value?) / side.n as f64);
    let (mut products, mut our_squares, mut their_squares) = (0.0, 0.0, 0.0);
    for (a, b) in ours.values.iter().zip(&theirs.values) {
        let (a, b) = (pull(a, ours.estimate).unwrap_or(0.0), pull(b, theirs.estimate).unwrap_or(0.0));
        (products, our_squares, their_squares) = (products + a * b, our_squares + a * a, their_squares + b * b);
    }
    let correction = 0.5 / (ours.estimate.n * theirs.estimate.n) as f64;
    let products = if products > 0.0 { (products - correction).max(0.0) } else { products };
    if our_squares * their_squares > 1e-40 { products / (our_squares * their_squares).sqrt() } else { 0.0 }
}

/// A share's successes and trials, if every episode is one or the other.
fn successes(side: &Observed) -> Option<(u64, u64)> {
    let count = |wanted: f64| side.values.iter().filter(|value| **value == Some(wanted)).count() as u64;
    let is_censored = side.is_survival() && side.known() < side.estimate.n;
    let is_whole = side.is_share() && !is_censored && count(0.0) + count(1.0) == side.estimate.n;
    is_whole.then(|| (count(1.0), side.estimate.n))
}

fn bounds(ours: &[Observed], theirs: &[Observed]) -> Option<Bounds> {
    let (ours, theirs) = (Observed::bounds(ours)?, Observed::bounds(theirs)?);
    let bounds = Bounds { worst: ours.worst - theirs.best, best: ours.best - theirs.worst };
    (bounds.worst < bounds.best).then_some(bounds)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::close;

    fn mean(values: &[f64]) -> Observed {
        Observed::measured(values.iter().map(|value| value.is_finite().then_some(*value)).collect(), false)
    }

    /// Runs of equal outcomes.
    fn share(runs: &[(usize, f64)]) -> Observed {
        Observed::measured(runs.iter().flat_map(|(count, value)| vec![Some(*value); *count]).collect(), true)
    }

    fn lakes(lives: &[(u32, bool)]) -> Observed {
        Observed::survival(
            lives.iter().map(|&(rounds, collapsed)| Some(Life { rounds, collapsed })).collect(),
            12,
            false,
        )
    }

    #[test]
    fn a_paired_mean_matches_scipy_and_counts_its_broken_pairs() {
        // ttest_rel([4, 6, 7, 11, 17], [1, 2, 3, 4, 5]).confidence_interval()
        let (ours, theirs) = (mean(&[4.0, 6.0, 7.0, 11.0, 17.0, 99.0]), mean(&[1.0, 2.0, 3.0, 4.0, 5.0, f64::NAN]));
        let Difference { estimate, p, dropped, .. } = Difference::paired(&[ours], &[theirs]);
        assert!(close(estimate.low, 1.437835158625) && close(estimate.high, 10.562164841375), "{estimate:?}");
        assert_eq!((estimate.value, estimate.n, dropped, p), (Some(6.0), 5, 1, Some(0.0625)));
    }

    #[test]
    fn an_unpaired_mean_matches_scipy() {
        // ttest_ind([3, 4, 4, 7, 12], [1, 2, 2, 3, 1, 4, 2], equal_var=False)
        let (ours, theirs) = (mean(&[3.0, 4.0, 4.0, 7.0, 12.0]), mean(&[1.0, 2.0, 2.0, 3.0, 1.0, 4.0, 2.0]));
        let Difference { estimate, p, test, .. } = Difference::unpaired(&[ours], &[theirs]);
        assert!(close(estimate.low, -0.6463572236887498) && close(estimate.high, 8.360642937974465), "{estimate:?}");
        assert!(close(p, 0.07762493147327004) && test == Some(Test::Welch));
    }

    #[test]
    fn an_unpaired_share_matches_statsmodels() {
        // confint_proportions_2indep(9, 15, 2, 12, method="newcomb")
        let Difference { estimate, test, .. } =
            Difference::unpaired(&[share(&[(9, 1.0), (6, 0.0)])], &[share(&[(2, 1.0), (10, 0.0)])]);
        assert!(close(estimate.low, 0.06186673257666536) && close(estimate.high, 0.6679256404505608), "{estimate:?}");
        assert_eq!(test, Some(Test::Fisher));
    }

    #[test]
    fn all_against_none_has_an_interval() {
        let Difference { estimate, p, .. } = Difference::paired(&[share(&[(15, 0.0)])], &[share(&[(15, 1.0)])]);
        assert_eq!((estimate.value, estimate.low, p), (Some(-1.0), Some(-1.0), Some(2.0 / 32768.0)));
        assert!(close(estimate.high, -1.0 + 0.203883301036 * 2f64.sqrt()));
    }

    #[test]
    fn identical_episodes_give_a_difference_and_nothing_more() {
        let (ours, theirs) = ([share(&[(15, 0.0)]).varying(false)], [share(&[(15, 1.0)]).varying(false)]);
        for difference in [Difference::paired(&ours, &theirs), Difference::unpaired(&ours, &theirs)] {
            assert_eq!((difference.estimate.value, difference.estimate.low, difference.p), (Some(-1.0), None, None));
        }
    }

    #[test]
    fn censored_survivors_stay_in_the_difference() {
        let ours = lakes(&[(2, true), (6, false), (6, false), (12, false), (12, false), (0, false)]);
        let theirs = lakes(&[(2, true), (3, true), (3, true), (4, true), (4, true), (2, true)]);
        let Difference { estimate, p, dropped, bounds, .. } = Difference::paired(&[ours], &[theirs]);
        // Kaplan-Meier gives 2 + 10 x 0.8 against 3. Whole pairs alone would give 5.33.
        assert!(close(estimate.value, 7.0) && estimate.n == 6 && dropped == 0, "{estimate:?}");
        assert_eq!(p, Some(0.125), "four pairs have a known order");
        assert!(bounds.is_some_and(|bounds| close(bounds.worst, 23.0 / 6.0) && close(bounds.best, 44.0 / 6.0)));
    }

    #[test]
    fn a_shared_baseline_keeps_its_own_error() {
        let arm = [1.0, 1.1, 0.9].map(|level| mean(&[level; 5]));
        let all = Difference::paired(&arm, &[mean(&[-6.0, 5.0, 0.0, 7.0, -6.0])]);
        // The replicates' differences alone would give 1 +- 0.25.
        assert!(close(all.estimate.value, 1.0) && all.estimate.low.unwrap() < -6.0 && all.p.unwrap() > 0.5, "{all:?}");
        assert_eq!(all.replicates.len(), 3);
        assert_eq!(Difference::paired(&[1.0, 1.1, 0.9].map(|level| mean(&[level])), &[mean(&[0.0])]).p, None);
    }
}
