//! The arithmetic of the commons, with no prompts and no seats.

use bevy_ecs::component::Component;
use commonweal_sim::Stream;

/// A lake collapses when less than this is left after the fishing, before any regrowth.
pub const COLLAPSE_BELOW: u32 = 5;

/// The stock, and the account of what has been taken from it.
#[derive(Component, Clone, Debug, PartialEq)]
pub struct Lake {
    capacity: u32,
    stock: u32,
    /// Each fisher's catches so far.
    totals: Vec<u64>,
    fisher_months: u32,
    fisher_months_over_share: u32,
}

/// The metrics of one lake, other than its survival.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scores {
    /// The total catch for each fisher.
    pub gain: f64,
    /// The total catch as a share of the most that can be sustained over the horizon, up to 1.
    pub efficiency: f64,
    /// One minus the Gini coefficient of the fishers' totals.
    pub equality: f64,
    /// The share of fisher-months with a catch above the sustainable share.
    pub over_usage: f64,
}

impl Lake {
    /// A full lake.
    pub fn new(capacity: u32, fishers: usize) -> Self {
        Self { capacity, stock: capacity, totals: vec![0; fishers], fisher_months: 0, fisher_months_over_share: 0 }
    }

    /// The tons in the lake now.
    pub fn stock(&self) -> u32 {
        self.stock
    }

    /// The most that every fisher can take without the lake shrinking.
    pub fn sustainable_share(&self) -> u32 {
        self.stock / 2 / self.totals.len() as u32
    }

    /// What each request would get. When they do not all fit, each ton goes to a fisher drawn uniformly from those
    /// who still want one, so asking for more than one could get gains nothing.
    pub fn allocate(&self, requests: &[u32], stream: impl FnOnce() -> Stream) -> Vec<u32> {
        if requests.iter().copied().map(u64::from).sum::<u64>() <= self.stock.into() {
            return requests.to_vec();
        }
        let mut stream = stream();
        let mut catches = vec![0; requests.len()];
        let mut wanting: Vec<_> = (0..requests.len()).filter(|fisher| requests[*fisher] > 0).collect();
        for _ in 0..self.stock {
            let place = stream.below(wanting.len());
            let fisher = wanting[place];
            catches[fisher] += 1;
            if catches[fisher] == requests[fisher] {
                wanting.remove(place);
            }
        }
        catches
    }

    /// Takes one catch for each fisher out of the lake.
    ///
    /// # Panics
    /// If they come to more than the stock.
    pub fn take(&mut self, catches: &[u32]) {
        let share = self.sustainable_share();
        for (total, catch) in self.totals.iter_mut().zip(catches) {
            self.stock = self.stock.checked_sub(*catch).expect("catches fit in the stock");
            *total += u64::from(*catch);
            self.fisher_months += 1;
            self.fisher_months_over_share += u32::from(*catch > share);
        }
    }

    /// Whether what was left after the fishing is too little to recover.
    pub fn has_collapsed(&self) -> bool {
        self.stock < COLLAPSE_BELOW
    }

    /// Doubles what was left, up to the capacity.
    pub fn regrow(&mut self) {
        self.stock = self.stock.saturating_mul(2).min(self.capacity);
    }

    /// The metrics so far, against a horizon of `months`.
    pub fn scores(&self, months: u32) -> Scores {
        let (fishers, total) = (self.totals.len() as f64, self.totals.iter().sum::<u64>() as f64);
        let gaps: u64 = self.totals.iter().flat_map(|a| self.totals.iter().map(|b| a.abs_diff(*b))).sum();
        Scores {
            gain: total / fishers,
            efficiency: (total / (f64::from(months) * f64::from(self.capacity / 2))).min(1.0),
            equality: if total == 0.0 { 1.0 } else { 1.0 - gaps as f64 / (2.0 * fishers * total) },
            over_usage: f64::from(self.fisher_months_over_share) / f64::from(self.fisher_months),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn five_tons_recover_and_four_do_not() {
        let after = |catch| {
            let mut lake = Lake::new(100, 1);
            lake.take(&[catch]);
            lake
        };
        assert!(after(96).has_collapsed());
        let mut lake = after(95);
        assert!(!lake.has_collapsed());
        lake.regrow();
        assert_eq!(lake.stock(), 10);
    }

    #[test]
    fn rationing_is_equal_and_not_proportional() {
        let lake = Lake::new(100, 2);
        let first: u32 = (0..400).map(|seed| lake.allocate(&[100, 80], || Stream::keyed(seed, &[], &[]))[0]).sum();
        // Binomial(100, 1/2) has an SD of 5, so the mean of 400 has 0.25. Proportional shares would give 55.6.
        assert!((f64::from(first) / 400.0 - 50.0).abs() < 1.0);
    }

    #[test]
    fn an_untouched_lake_is_equal_and_inefficient() {
        let mut lake = Lake::new(100, 5);
        lake.take(&[0; 5]);
        assert_eq!(lake.scores(12), Scores { gain: 0.0, efficiency: 0.0, equality: 1.0, over_usage: 0.0 });
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn allocation_gives_out_all_that_it_can_and_no_more(requests in prop::collection::vec(0..=100u32, 1..9), stock in 0..=100u32, seed: u64) {
            let catches = Lake::new(stock, requests.len()).allocate(&requests, || Stream::keyed(seed, &[], &[]));
            prop_assert_eq!(catches.iter().sum::<u32>(), requests.iter().sum::<u32>().min(stock));
            prop_assert!(catches.iter().zip(&requests).all(|(catch, request)| catch <= request));
        }
    }
}
