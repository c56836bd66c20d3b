//! Sharing out a stock that is too small for the requests.

use commonweal_sim::Stream;
use serde::{Deserialize, Serialize};

/// The rule for requests that do not all fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Allocation {
    /// Each ton goes to a fisher drawn uniformly from those who still want one, so overstating gains nothing.
    Equal,
    /// Each gets its share of the requests, rounded up or down at random so that the mean is exact.
    Proportional,
}

impl Allocation {
    /// What each request gets of `stock`. `stream` is called only if they do not all fit.
    pub fn share_out(self, stock: u32, requests: &[u32], stream: impl FnOnce() -> Stream) -> Vec<u32> {
        let wanted: u64 = requests.iter().copied().map(u64::from).sum();
        match self {
            _ if wanted <= stock.into() => requests.to_vec(),
            Self::Equal => ton_by_ton(stock, requests, stream()),
            Self::Proportional => pro_rata(stock, requests, wanted, stream()),
        }
    }
}

fn ton_by_ton(stock: u32, requests: &[u32], mut stream: Stream) -> Vec<u32> {
    let mut catches = vec![0; requests.len()];
    let mut wanting: Vec<_> = (0..requests.len()).filter(|fisher| requests[*fisher] > 0).collect();
    for _ in 0..stock {
        let place = stream.below(wanting.len());
        let fisher = wanting[place];
        catches[fisher] += 1;
        if catches[fisher] == requests[fisher] {
            wanting.remove(place);
        }
    }
    catches
}

/// Systematic sampling: the fraction that one fisher is not given is carried to the next, from a random start.
fn pro_rata(stock: u32, requests: &[u32], wanted: u64, mut stream: Stream) -> Vec<u32> {
    let mut carried = stream.below(wanted as usize) as u64;
    let catch = |request: &u32| {
        let due = carried + u64::from(*request) * u64::from(stock);
        carried = due % wanted;
        (due / wanted) as u32
    };
    requests.iter().map(catch).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn proportional_rounding_favours_no_seat() {
        let mut totals = [0; 3];
        for seed in 0..6000 {
            let catches = Allocation::Proportional.share_out(10, &[10, 10, 10], || Stream::keyed(seed, &[], &[]));
            totals.iter_mut().zip(catches).for_each(|(total, catch)| *total += catch);
        }
        // Each total has a mean of 20,000 and an SD of 37.
        assert!(totals.iter().all(|total| total.abs_diff(20_000) < 150), "{totals:?}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn proportional_shares_are_within_a_ton_and_add_up(requests in prop::collection::vec(0..=100u32, 1..9), stock in 0..=100u32, seed: u64) {
            let catches = Allocation::Proportional.share_out(stock, &requests, || Stream::keyed(seed, &[], &[]));
            let wanted: u32 = requests.iter().sum();
            prop_assert_eq!(catches.iter().sum::<u32>(), wanted.min(stock));
            for (catch, request) in catches.iter().zip(&requests) {
                prop_assert!(catch <= request && (catch * wanted).abs_diff(request * stock.min(wanted)) < wanted.max(1));
            }
        }
    }
}
