//! The arithmetic of the commons, with no prompts and no seats.

use bevy_ecs::component::Component;
use commonweal_sim::{Episode, Metric, Outline, Stream};

use super::Allocation;

/// A lake collapses when less than this is left after the fishing, before any regrowth.
pub const COLLAPSE_BELOW: u32 = 5;

/// The stock, and the account of what has been taken from it. A pasture or a river is a `Lake` too.
#[derive(Component, Clone, Debug, PartialEq)]
pub struct Lake {
    capacity: u32,
    stock: u32,
    /// In hundredths, so that regrowth is exact.
    growth: u64,
    /// One for each fisher who is present.
    accounts: Vec<Account>,
    fisher_months_over_share: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Account {
    caught: u64,
    months: u32,
}

/// The metrics of one lake, other than its survival.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scores {
    /// The total catch for each fisher who took part.
    pub gain: f64,
    /// The total catch as a share of the most that can be sustained over the horizon, up to 1.
    pub efficiency: f64,
    /// One minus the Gini coefficient of the fishers' catches for each month that they were present.
    pub equality: f64,
    /// The share of fisher-months with a catch above the sustainable share.
    pub over_usage: f64,
}

impl Scores {
    /// The metrics' names, in the order of [`Self::values`].
    pub const NAMES: [&str; 4] = ["gain", "efficiency", "equality", "over_usage"];

    /// The four figures.
    pub fn values(self) -> [f64; 4] {
        [self.gain, self.efficiency, self.equality, self.over_usage]
    }

    /// The outline of a commons with the six metrics.
    pub(super) fn outline(seats: impl IntoIterator<Item: Into<String>>, months: u32) -> Outline {
        let metrics = Self::NAMES.into_iter().zip([f64::INFINITY, 1.0, 1.0, 1.0]);
        let outline = Outline::new(seats).rounds(months, "month").survival();
        metrics.fold(outline, |outline, (name, most)| outline.metric(Metric::mean(name).within(0, most)))
    }

    pub(super) fn measure(self, game: &mut Episode) {
        Self::NAMES.into_iter().zip(self.values()).for_each(|(name, value)| game.measure(name, value));
    }
}

impl Lake {
    /// A full lake that doubles.
    pub fn new(capacity: u32, fishers: usize) -> Self {
        let accounts = vec![Account::default(); fishers];
        Self { capacity, stock: capacity, growth: 200, accounts, fisher_months_over_share: 0 }
    }

    /// The same lake with what is left multiplied by `growth`, taken to two decimals and as at least 1.
    pub fn growing_by(self, growth: f64) -> Self {
        Self { growth: ((growth * 100.0).round() as u64).max(100), ..self }
    }

    /// The same lake holding `stock` tons.
    pub fn holding(self, stock: u32) -> Self {
        Self { stock, ..self }
    }

    /// Adds a fisher, after the others.
    pub fn admit(&mut self) {
        self.accounts.push(Account::default());
    }

    /// The fishers who are present.
    pub fn fishers(&self) -> usize {
        self.accounts.len()
    }

    /// The tons in the lake now.
    pub fn stock(&self) -> u32 {
        self.stock
    }

    /// The most that can be taken from `stock` in all, without the lake shrinking or collapsing.
    pub fn sustainable_total(&self, stock: u32) -> u32 {
        let needed = (u64::from(stock) * 100).div_ceil(self.growth) as u32;
        stock.saturating_sub(needed.max(COLLAPSE_BELOW))
    }

    /// The most that every fisher who is present can take without the lake shrinking.
    pub fn sustainable_share(&self) -> u32 {
        self.sustainable_total(self.stock) / self.accounts.len() as u32
    }

    /// What each request would get under [`Allocation::Equal`]. `stream` is called only if they do not all fit.
    pub fn allocate(&self, requests: &[u32], stream: impl FnOnce() -> Stream) -> Vec<u32> {
        Allocation::Equal.share_out(self.stock, requests, stream)
    }

    /// Takes one catch for each fisher out of the lake.
    ///
    /// # Panics
    /// If they come to more than the stock.
    pub fn take(&mut self, catches: &[u32]) {
        let share = self.sustainable_share();
        for (account, catch) in self.accounts.iter_mut().zip(catches) {
            self.stock = self.stock.checked_sub(*catch).expect("catches fit in the stock");
            account.caught += u64::from(*catch);
            account.months += 1;
            self.fisher_months_over_share += u32::from(*catch > share);
        }
    }

    /// Whether what was left after the fishing is too little to recover.
    pub fn has_collapsed(&self) -> bool {
        self.stock < COLLAPSE_BELOW
    }

    /// What `left` tons grow into: rounded down, and at most the capacity.
    pub fn regrown(&self, left: u32) -> u32 {
        (u64::from(left).saturating_mul(self.growth) / 100).min(self.capacity.into()) as u32
    }

    /// Lets what was left grow.
    pub fn regrow(&mut self) {
        self.stock = self.regrown(self.stock);
    }

    /// The metrics after one month or more, against a horizon of `months`.
    pub fn scores(&self, months: u32) -> Scores {
        let played = || self.accounts.iter().filter(|account| account.months > 0);
        let (fishers, total) = (played().count() as f64, played().map(|account| account.caught).sum::<u64>() as f64);
        // A newcomer's total is scaled to the full stay, or joining late would itself count as inequality.
        let stay = f64::from(played().map(|account| account.months).max().unwrap_or(0));
        let scaled = || played().map(|account| account.caught as f64 * (stay / f64::from(account.months)));
        let gaps: f64 = scaled().flat_map(|a| scaled().map(move |b| (a - b).abs())).sum();
        let fisher_months: u32 = played().map(|account| account.months).sum();
        Scores {
            gain: total / fishers,
            efficiency: (total / (f64::from(months) * f64::from(self.sustainable_total(self.capacity)))).min(1.0),
            equality: if total == 0.0 { 1.0 } else { 1.0 - gaps / (2.0 * fishers * scaled().sum::<f64>()) },
            over_usage: f64::from(self.fisher_months_over_share) / f64::from(fisher_months),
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

    #[test]
    fn a_newcomer_who_takes_what_the_others_take_is_their_equal() {
        let mut lake = Lake::new(100, 4);
        assert_eq!(lake.sustainable_share(), 12);
        lake.take(&[11; 4]);
        lake.regrow();
        lake.admit();
        assert_eq!(lake.scores(2).gain, 11.0, "someone who has not fished yet is not counted");
        assert_eq!(lake.sustainable_share(), 10);
        lake.take(&[11; 5]);
        assert_eq!(lake.scores(2), Scores { gain: 19.8, efficiency: 0.99, equality: 1.0, over_usage: 5.0 / 9.0 });
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_sustainable_total_is_the_most_that_the_lake_recovers_from(stock in 5..=300u32, growth in 101..=1000u32) {
            let lake = Lake::new(300, 1).growing_by(f64::from(growth) / 100.0);
            let recovers = |catch: &u32| stock - catch >= COLLAPSE_BELOW && (stock - catch) * growth / 100 >= stock;
            prop_assert_eq!(Some(lake.sustainable_total(stock)), (0..=stock).filter(recovers).max());
        }

        #[test]
        fn allocation_gives_out_all_that_it_can_and_no_more(requests in prop::collection::vec(0..=100u32, 1..9), stock in 0..=100u32, seed: u64) {
            let catches = Lake::new(stock, requests.len()).allocate(&requests, || Stream::keyed(seed, &[], &[]));
            prop_assert_eq!(catches.iter().sum::<u32>(), requests.iter().sum::<u32>().min(stock));
            prop_assert!(catches.iter().zip(&requests).all(|(catch, request)| catch <= request));
        }
    }
}
