//! Kaplan-Meier estimates over whole rounds.

use statrs::function::erf::erfc;

use super::{Estimate, wilson};

/// What is known of one episode's survival.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Life {
    /// The rounds whose outcome is known.
    pub rounds: u32,
    /// Whether the last of them was a collapse.
    pub collapsed: bool,
}

impl Life {
    /// The fewest and the most rounds that it can have lasted, up to `horizon`. They differ if it was censored early.
    pub fn span(self, horizon: u32) -> (u32, u32) {
        match self.collapsed {
            true => (self.rounds.min(horizon), self.rounds.min(horizon)),
            false => ((self.rounds + 1).min(horizon), horizon),
        }
    }
}

/// How many episodes were seen in each round, and how many of them collapsed in it.
#[derive(Clone, Debug)]
pub struct LifeTable {
    at_risk: Vec<u64>,
    collapses: Vec<u64>,
}

impl LifeTable {
    /// An empty table for episodes of at most `horizon` rounds.
    pub fn new(horizon: u32) -> Self {
        Self { at_risk: vec![0; horizon as usize], collapses: vec![0; horizon as usize] }
    }

    /// The table of `lives`, which ignores what happened after `horizon`.
    pub fn of(horizon: u32, lives: impl IntoIterator<Item = Life>) -> Self {
        let mut table = Self::new(horizon);
        lives.into_iter().for_each(|life| table.add(life.rounds, life.collapsed));
        table
    }

    /// Adds an episode whose outcome is known for `rounds` rounds. If it had not collapsed by then it is censored.
    pub fn add(&mut self, rounds: u32, collapsed: bool) {
        self.at_risk.iter_mut().take(rounds as usize).for_each(|count| *count += 1);
        if let Some(count) = self.collapses.get_mut((rounds as usize).wrapping_sub(1)) {
            *count += u64::from(collapsed);
        }
    }

    /// The episodes that were seen to collapse.
    pub fn collapsed(&self) -> u64 {
        self.collapses.iter().sum()
    }

    /// The probability of no collapse in the first `t` rounds, from `t` = 0.
    /// It stops short of the horizon if every episode still alive was censored.
    pub fn curve(&self) -> Vec<f64> {
        let mut curve = vec![1.0];
        // Dividing by the count at the last censoring keeps an uncensored curve to exact fractions.
        let (mut level, mut base, mut alive) = (1.0, self.episodes(), self.episodes());
        for (at_risk, collapses) in self.at_risk.iter().zip(&self.collapses) {
            let so_far = curve[curve.len() - 1];
            if *at_risk == 0 && so_far > 0.0 {
                break;
            }
            if *at_risk != alive {
                (level, base) = (so_far, *at_risk);
            }
            alive = at_risk - collapses;
            curve.push(level * alive as f64 / base.max(1) as f64);
        }
        curve
    }

    /// The mean number of rounds played, counting the round of collapse: the area under the curve to the horizon.
    /// With no censoring, this is the plain mean with Student's interval.
    pub fn restricted_mean(&self) -> Estimate {
        let Some(curve) = self.curve_to_last_round() else { return self.unknown() };
        let (mut area, mut variance) = (0.0, 0.0);
        for round in (1..curve.len()).rev() {
            area += curve[round];
            variance += area * area * self.greenwood(round);
        }
        let n = self.episodes() as f64;
        Estimate::student(1.0 + area, (variance * n / (n - 1.0)).sqrt(), self.episodes())
    }

    /// The share of episodes that reach the last round, whatever happens in it, as GovSim's paper defines survival.
    /// Its interval is Wilson's, at the sample size that Greenwood's variance implies.
    pub fn rate(&self) -> Estimate {
        let Some(curve) = self.curve_to_last_round() else { return self.unknown() };
        let last = curve.len() - 1;
        let share = curve[last];
        let trials = match share {
            0.0 => self.collapses[..last].iter().sum::<u64>() as f64,
            1.0 => self.at_risk[last.saturating_sub(1)] as f64,
            _ => (1.0 - share) / (share * (1..=last).map(|round| self.greenwood(round)).sum::<f64>()),
        };
        let (low, high) = wilson(share, trials);
        Estimate { value: Some(share), low: Some(low), high: Some(high), n: self.episodes() }
    }

    /// The p-value of the log-rank test against independent episodes with the same horizon.
    pub fn log_rank(&self, other: &Self) -> Option<f64> {
        let (mut excess, mut variance) = (0.0, 0.0);
        for round in 0..self.at_risk.len() {
            let at_risk = (self.at_risk[round] + other.at_risk[round]) as f64;
            let collapses = (self.collapses[round] + other.collapses[round]) as f64;
            if at_risk > 1.0 {
                let ours = self.at_risk[round] as f64 / at_risk;
                excess += self.collapses[round] as f64 - collapses * ours;
                variance += collapses * ours * (1.0 - ours) * (at_risk - collapses) / (at_risk - 1.0);
            }
        }
        (variance > 0.0).then(|| erfc(excess.abs() / (2.0 * variance).sqrt()))
    }

    /// How far one of its episodes pulls the sum of the curve from `t` = `first` to the last round: the restricted
    /// mean from 0, and the rate from the horizon less one. The squares of all pulls add up to Greenwood's variance.
    pub(super) fn influence(&self, first: usize) -> Option<impl Fn(Life) -> f64> {
        let curve = self.curve_to_last_round()?;
        let mut areas = vec![0.0; curve.len() + 1];
        for round in (0..curve.len()).rev() {
            areas[round] = areas[round + 1] + if round >= first { curve[round] } else { 0.0 };
        }
        let mut for_lasting = vec![0.0; curve.len()];
        for round in 1..curve.len() {
            for_lasting[round] = for_lasting[round - 1] + areas[round] * self.greenwood(round);
        }
        Some(move |life: Life| {
            let (round, last) = (life.rounds as usize, for_lasting.len() - 1);
            let survivors = || (self.at_risk[round - 1] - self.collapses[round - 1]).max(1) as f64;
            let for_collapsing = if life.collapsed && round <= last { areas[round] / survivors() } else { 0.0 };
            for_lasting[round.min(last)] - for_collapsing
        })
    }

    fn episodes(&self) -> u64 {
        self.at_risk.first().copied().unwrap_or(0)
    }

    fn unknown(&self) -> Estimate {
        Estimate { n: self.episodes(), ..Estimate::default() }
    }

    fn curve_to_last_round(&self) -> Option<Vec<f64>> {
        self.curve().get(..self.at_risk.len()).filter(|_| self.episodes() > 0).map(<[f64]>::to_vec)
    }

    fn greenwood(&self, round: usize) -> f64 {
        let (at_risk, collapses) = (self.at_risk[round - 1] as f64, self.collapses[round - 1] as f64);
        if collapses < at_risk { collapses / (at_risk * (at_risk - collapses)) } else { 0.0 }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::stats::{Moments, close};

    fn table(horizon: u32, episodes: &[(u32, bool)]) -> LifeTable {
        let mut table = LifeTable::new(horizon);
        episodes.iter().for_each(|(rounds, collapsed)| table.add(*rounds, *collapsed));
        table
    }

    #[test]
    fn censored_episodes_match_lifelines() {
        // KaplanMeierFitter().fit([1, 2, 2, 3, 5, 7, 12, 12], [1, 1, 0, 0, 1, 0, 1, 0]), and its restricted mean at 12
        let lakes = [(1, true), (2, true), (2, false), (3, false), (5, true), (7, false), (12, true), (12, false)];
        let table = table(12, &lakes);
        assert!((table.restricted_mean().value.unwrap() - 8.0625).abs() < 1e-9);
        assert!((table.rate().value.unwrap() - 0.5625).abs() < 1e-12);
        assert!((table.curve()[12] - 0.28125).abs() < 1e-12);
    }

    #[test]
    fn log_rank_matches_lifelines() {
        // logrank_test([1, 2, 2, 3, 5, 7, 12, 12], [1, 1, 2, 2, 3, 4, 4, 6, 9],
        //              [1, 1, 0, 0, 1, 0, 1, 0], [1, 1, 1, 0, 1, 1, 1, 0, 1]).p_value
        let long = [(1, true), (2, true), (2, false), (3, false), (5, true), (7, false), (12, true), (12, false)];
        let short =
            [(1, true), (1, true), (2, true), (2, false), (3, true), (4, true), (4, true), (6, false), (9, true)];
        assert!(close(table(12, &long).log_rank(&table(12, &short)), 0.1334692794118009));
        assert_eq!(table(3, &[(3, false)]).log_rank(&table(3, &[(3, false)])), None);
    }

    #[test]
    fn nothing_is_estimated_past_the_last_episode_seen() {
        let table = table(12, &[(1, true), (3, false), (0, false)]);
        assert_eq!(table.curve(), [1.0, 0.5, 0.5, 0.5]);
        assert_eq!((table.restricted_mean().value, table.rate().value), (None, None));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn without_censoring_the_figures_are_the_plain_ones(ends in prop::collection::vec(1..=8u32, 1..30)) {
            let table = table(6, &ends.iter().map(|end| ((*end).min(6), *end <= 6)).collect::<Vec<_>>());
            let times: Moments = ends.iter().map(|end| f64::from((*end).min(6))).collect();
            let reached: Moments = ends.iter().map(|end| f64::from(*end >= 6)).collect();
            for (ours, plain) in [(table.restricted_mean(), times.estimate()), (table.rate(), reached.share())] {
                for (ours, plain) in [(ours.value, plain.value), (ours.low, plain.low), (ours.high, plain.high)] {
                    prop_assert_eq!(ours.is_some(), plain.is_some());
                    prop_assert!((ours.unwrap_or(0.0) - plain.unwrap_or(0.0)).abs() < 1e-9);
                }
            }
        }
    }
}
