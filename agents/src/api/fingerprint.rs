//! Tells weights apart by the probabilities that they give to the first tokens of one fixed reply.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::completion::Token;

/// A thinking model's first few tokens are the same whatever its weights.
const PLACES: usize = 8;
/// Batching moves a 16-bit logit by up to about 0.25, which shifts at most 0.06 of the probability.
const MOST_NOISE: f64 = 0.15;
/// Log-probabilities that all agree this closely come from the same weights.
const SAME_LOGPROB: f64 = 0.02;

/// The likeliest tokens at each of the first places of the probe's reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint(Vec<Place>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Place {
    written: String,
    logprobs: BTreeMap<String, f64>,
}

impl Fingerprint {
    pub(super) fn of(tokens: &[Token]) -> Option<Self> {
        let place = |written: &Token| {
            // Tokens that are parts of a character may be spelled alike. The likeliest comes first, and is kept.
            let listed = written.top_logprobs.iter().flatten().rev();
            let logprobs: BTreeMap<_, _> =
                listed.filter_map(|token| Some((token.token.clone(), token.logprob?.min(0.0)))).collect();
            (!logprobs.is_empty()).then(|| Place { written: written.token.clone(), logprobs })
        };
        Some(Self(tokens.iter().take(PLACES).map_while(place).collect())).filter(|print| !print.0.is_empty())
    }

    /// The places at which both had written the same so far.
    fn comparable<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a Place, &'a Place)> {
        let pairs = self.0.iter().zip(&other.0);
        pairs.clone().take(pairs.take_while(|(ours, theirs)| ours.written == theirs.written).count() + 1)
    }

    /// The share of the probability that went to other tokens, if that is more than noise can explain.
    pub fn shift_from(&self, earlier: &Self) -> Option<f64> {
        let shifts = self.comparable(earlier).map(|(now, was)| now.gain_over(was).max(was.gain_over(now)));
        shifts.reduce(f64::max).filter(|shift| *shift > MOST_NOISE)
    }

    /// Whether both give every token the same probability. Certainty, which any weights can have, does not count.
    pub fn is_twin_of(&self, other: &Self) -> bool {
        let agree = |(ours, theirs): (&Place, &Place)| {
            ours.logprobs.iter().all(|(token, logprob)| (logprob - theirs.at_most(token)).abs() <= SAME_LOGPROB)
        };
        self.comparable(other).any(|(ours, _)| ours.logprobs.len() > 1) && self.comparable(other).all(agree)
    }
}

impl Place {
    /// A token that is not listed is no likelier than the last that is, nor than all that the list leaves over.
    fn at_most(&self, token: &str) -> f64 {
        self.logprobs.get(token).copied().unwrap_or_else(|| {
            let left_over = 1.0 - self.logprobs.values().map(|logprob| logprob.exp()).sum::<f64>();
            self.logprobs.values().copied().fold(left_over.max(0.0).ln(), f64::min)
        })
    }

    /// The least probability that its tokens have beyond what `other` gives them.
    fn gain_over(&self, other: &Self) -> f64 {
        self.logprobs.iter().map(|(token, logprob)| (logprob.exp() - other.at_most(token).exp()).max(0.0)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn print(places: &[&[(&str, f64)]]) -> Fingerprint {
        let place = |shares: &&[(&str, f64)]| Place {
            written: shares[0].0.into(),
            logprobs: shares.iter().map(|(token, share)| (token.to_string(), share.ln())).collect(),
        };
        Fingerprint(places.iter().map(place).collect())
    }

    #[test]
    fn noise_is_no_shift_even_where_it_changes_the_reply_or_the_list() {
        let was = print(&[&[("Cat", 0.35), ("Dog", 0.33), ("Fox", 0.16)], &[("fish", 0.9)]]);
        let now = print(&[&[("Dog", 0.36), ("Cat", 0.32), ("Owl", 0.16)], &[("house", 0.9)]]);
        assert_eq!((now.shift_from(&was), now.is_twin_of(&was)), (None, false));
        assert!(was.is_twin_of(&was));
    }

    #[test]
    fn other_weights_show_after_a_start_that_all_share() {
        let was = print(&[&[("<think>", 1.0)], &[("Okay", 0.8), ("The", 0.2)]]);
        let now = print(&[&[("<think>", 1.0)], &[("Okay", 0.5), ("The", 0.5)]]);
        assert!((now.shift_from(&was).unwrap() - 0.3).abs() < 1e-9);
        assert!(print(&[&[("Cat", 0.99)]]).shift_from(&print(&[&[("Dog", 0.99)]])).is_some());
    }
}
