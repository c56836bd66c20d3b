//! How far two judges agree.

use std::collections::HashMap;
use std::hash::Hash;

use serde::Serialize;

/// Two judges on one code, over the texts on which both gave a verified code or an absence.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct Agreement {
    pub texts: u64,
    /// The share on which they gave the same value.
    pub same: Option<f64>,
    /// Cohen's kappa. There is none if both always gave one and the same value.
    pub kappa: Option<f64>,
}

impl Agreement {
    pub fn of<T: Hash + Eq>(pairs: impl IntoIterator<Item = (T, T)>) -> Self {
        let (mut texts, mut same, mut margins) = (0, 0, HashMap::<T, [u64; 2]>::new());
        for (first, second) in pairs {
            (texts, same) = (texts + 1, same + u64::from(first == second));
            margins.entry(first).or_default()[0] += 1;
            margins.entry(second).or_default()[1] += 1;
        }
        let by_chance: u64 = margins.values().map(|[first, second]| first * second).sum();
        let kappa = ((texts * same) as f64 - by_chance as f64) / (texts * texts - by_chance) as f64;
        Self { texts, same: (texts > 0).then(|| same as f64 / texts as f64), kappa: kappa.is_finite().then_some(kappa) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kappa_matches_statsmodels() {
        // statsmodels.stats.inter_rater.cohens_kappa on the table of these pairs
        let kappa = |first: &str, second: &str| Agreement::of(first.chars().zip(second.chars())).kappa;
        assert!((kappa("aabbbcccnnnnnaab", "abbbbcanndnnnaac").unwrap() - 0.5854922279793).abs() < 1e-12);
        assert!((kappa("yynnn", "nnyyn").unwrap() + 0.6666666666667).abs() < 1e-12);
        assert_eq!((kappa("nnn", "nnn"), kappa("", "")), (None, None));
    }
}
