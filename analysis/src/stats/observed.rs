//! One metric in the episodes of one replicate.

use commonweal_sim::MetricKind;
use serde::Serialize;

use super::spread::Spread;
use super::{Estimate, Life, LifeTable, Moments};

/// The least and the most that a figure can be, whatever became of the episodes that were censored early.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Bounds {
    /// If each collapsed in the first round that was not seen.
    pub worst: f64,
    /// If each lasted to the horizon.
    pub best: f64,
}

/// A metric's values, by episode number, and the figure that they give.
#[derive(Clone, Debug)]
pub struct Observed {
    pub(super) kind: MetricKind,
    pub(super) estimate: Estimate,
    /// Under censoring these are pseudo-values, whose mean is the Kaplan-Meier figure and whose spread is Greenwood's.
    pub(super) values: Vec<Option<f64>>,
    /// For a survival figure, what is known of each episode that has started.
    pub(super) lives: Vec<Option<Life>>,
    pub(super) horizon: u32,
    /// Whether the episodes differ. If they do not, they are one observation.
    pub(super) varies: bool,
}

impl Observed {
    /// A mean, or with `is_share` a share, over the episodes that have a value.
    pub fn measured(values: Vec<Option<f64>>, is_share: bool) -> Self {
        let moments: Moments = values.iter().flatten().copied().collect();
        let (kind, estimate) =
            if is_share { (MetricKind::Rate, moments.share()) } else { (MetricKind::Mean, moments.estimate()) };
        Self { kind, estimate, values, lives: Vec::new(), horizon: 0, varies: true }
    }

    /// The restricted mean survival, or with `is_share` the share that reach round `horizon`.
    pub fn survival(lives: Vec<Option<Life>>, horizon: u32, is_share: bool) -> Self {
        let table = LifeTable::of(horizon, lives.iter().flatten().copied());
        let (kind, estimate, first) = match is_share {
            true => (MetricKind::SurvivalRate, table.rate(), horizon as usize - 1),
            false => (MetricKind::SurvivalTime, table.restricted_mean(), 0),
        };
        let mut observed = Self { kind, estimate, values: Vec::new(), lives, horizon, varies: true };
        let (influence, is_censored) = (table.influence(first), observed.known() < estimate.n);
        let value = |life: &Option<Life>| {
            let life = life.filter(|life| life.rounds > 0)?;
            let pseudo_value = estimate.value? + estimate.n as f64 * influence.as_ref()?(life);
            Some(if is_censored { pseudo_value } else { observed.range(life).0 })
        };
        observed.values = observed.lives.iter().map(value).collect();
        observed
    }

    /// Says whether the episodes' transcripts differ. Identical ones give no interval and no p-value.
    pub fn varying(self, varies: bool) -> Self {
        Self { varies, estimate: if varies { self.estimate } else { self.estimate.without_interval() }, ..self }
    }

    /// Whether every episode with a value has the same one.
    pub fn is_constant(&self) -> bool {
        self.values.iter().flatten().copied().collect::<Moments>().estimate().low.is_none()
    }

    /// The figure of one replicate, or the mean of several replicates' figures.
    pub fn estimate(replicates: &[Self]) -> Estimate {
        if let [only] = replicates {
            return only.estimate;
        }
        let n = replicates.iter().map(|one| one.estimate.n).sum();
        let Some(estimate) = Self::spread(replicates).map(|spread| spread.estimate(n)) else {
            return Estimate { n, ..Estimate::default() };
        };
        match estimate.low.is_none() && replicates[0].is_share() && replicates.iter().any(|one| one.varies) {
            true => {
                Estimate { n, ..replicates.iter().filter_map(|one| one.estimate.value).collect::<Moments>().share() }
            }
            false => estimate,
        }
    }

    /// What a survival figure lies between. They are equal if no episode was censored early.
    pub fn bounds(replicates: &[Self]) -> Option<Bounds> {
        let mean = |end: fn((f64, f64)) -> f64| {
            let of_replicate = |one: &Self| Moments::from_iter(one.ranges().map(end)).mean();
            replicates.iter().filter_map(of_replicate).collect::<Moments>().mean()
        };
        Some(Bounds { worst: mean(|range| range.0)?, best: mean(|range| range.1)? })
    }

    /// The episodes that started and stopped before their survival time was known.
    pub fn censored(replicates: &[Self]) -> u64 {
        replicates.iter().flat_map(Self::ranges).filter(|(worst, best)| worst != best).count() as u64
    }

    pub(super) fn spread(replicates: &[Self]) -> Option<Spread> {
        // A replicate whose survivors were all censored has no figure, and leaving it out would drop the longest lives.
        if replicates.iter().any(|one| one.estimate.n > 0 && one.estimate.value.is_none()) {
            return None;
        }
        Spread::across(&replicates.iter().map(|one| &one.values[..]).collect::<Vec<_>>())
    }

    pub(super) fn is_share(&self) -> bool {
        matches!(self.kind, MetricKind::Rate | MetricKind::SurvivalRate)
    }

    pub(super) fn is_survival(&self) -> bool {
        matches!(self.kind, MetricKind::SurvivalTime | MetricKind::SurvivalRate)
    }

    pub(super) fn table(&self) -> LifeTable {
        LifeTable::of(self.horizon, self.lives.iter().flatten().copied())
    }

    /// The episodes in the life table whose survival time is known.
    pub(super) fn known(&self) -> u64 {
        let spans = self.lives.iter().flatten().filter(|life| life.rounds > 0).map(|life| life.span(self.horizon));
        spans.filter(|(least, most)| least == most).count() as u64
    }

    fn ranges(&self) -> impl Iterator<Item = (f64, f64)> {
        self.lives.iter().flatten().map(|life| self.range(*life))
    }

    fn range(&self, life: Life) -> (f64, f64) {
        let value = |rounds: u32| if self.is_share() { f64::from(rounds == self.horizon) } else { f64::from(rounds) };
        let (least, most) = life.span(self.horizon);
        (value(least), value(most))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::stats::close;

    fn lives(episodes: &[(u32, bool)]) -> Vec<Option<Life>> {
        episodes.iter().map(|&(rounds, collapsed)| Some(Life { rounds, collapsed })).collect()
    }

    #[test]
    fn bounds_hold_every_episode_that_started() {
        let mut lakes = lives(&[(2, true), (3, false), (0, false), (11, false), (12, false)]);
        lakes.push(None);
        let (time, rate) = ([Observed::survival(lakes.clone(), 12, false)], [Observed::survival(lakes, 12, true)]);
        assert_eq!(Observed::bounds(&time), Some(Bounds { worst: (2 + 4 + 1 + 12 + 12) as f64 / 5.0, best: 10.0 }));
        assert_eq!(Observed::bounds(&rate), Some(Bounds { worst: 0.4, best: 0.8 }));
        assert_eq!(Observed::censored(&time), 2);
    }

    #[test]
    fn a_replicate_whose_survivors_were_censored_leaves_bounds_and_no_figure() {
        let replicates = [[(2, true); 2], [(5, false); 2]].map(|lakes| Observed::survival(lives(&lakes), 12, false));
        assert_eq!(Observed::estimate(&replicates).value, None);
        assert_eq!(Observed::bounds(&replicates), Some(Bounds { worst: 4.0, best: 7.0 }));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn pseudo_values_have_the_mean_and_spread_of_kaplan_meier(lakes in prop::collection::vec((1..=8u32, any::<bool>()), 2..30)) {
            let (time, rate) = (Observed::survival(lives(&lakes), 6, false), Observed::survival(lives(&lakes), 6, true));
            prop_assume!(time.estimate.low.is_some());
            let plain = |observed: &Observed| Spread::of(&observed.values).unwrap().estimate(0);
            prop_assert!(close(plain(&time).low, time.estimate.low.unwrap()));
            prop_assert!(close(plain(&time).high, time.estimate.high.unwrap()));
            prop_assert!(close(plain(&rate).value, rate.estimate.value.unwrap()));
        }
    }
}
