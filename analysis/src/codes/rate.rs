//! How often a code is found. Texts of one episode are alike, so an interval rests on episodes and not on texts.

use std::collections::{BTreeMap, HashSet};

use commonweal_sim::EpisodeId;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::row::Status;
use crate::stats::{Estimate, wilson};

/// Rows by their status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(super) struct Counts {
    pub found: u64,
    pub absent: u64,
    pub unverified: u64,
    pub missing: u64,
    pub untestable: u64,
}

impl Counts {
    pub fn add(&mut self, status: Status) {
        *match status {
            Status::Found => &mut self.found,
            Status::Absent => &mut self.absent,
            Status::Unverified => &mut self.unverified,
            Status::Missing => &mut self.missing,
            Status::Untestable => &mut self.untestable,
        } += 1;
    }

    pub fn known(&self) -> u64 {
        self.found + self.absent
    }

    pub fn unknown(&self) -> u64 {
        self.unverified + self.missing
    }

    fn plus(self, other: &Self) -> Self {
        Self {
            found: self.found + other.found,
            absent: self.absent + other.absent,
            unverified: self.unverified + other.unverified,
            missing: self.missing + other.missing,
            untestable: self.untestable + other.untestable,
        }
    }
}

/// One episode's part in a rate.
pub(super) struct Contribution<'a> {
    pub id: EpisodeId,
    /// Equal for episodes with the same texts.
    pub digest: &'a str,
    pub counts: Counts,
}

#[derive(Debug, Serialize)]
pub(super) struct Rate {
    /// Found, as a share of found and absent.
    #[serde(flatten)]
    pub estimate: Estimate,
    #[serde(flatten)]
    pub counts: Counts,
    /// The share if no unverified or missing row is a find, and if every one is.
    pub bounds: Option<[f64; 2]>,
    /// Episodes with a find.
    pub episodes_with: usize,
    /// Episodes with absences and nothing unknown.
    pub episodes_without: usize,
}

impl Rate {
    /// With `by_replicate` the clusters are replicates, whose episodes share their training.
    pub fn of(episodes: &[Contribution], by_replicate: bool) -> Self {
        let informative: Vec<_> = episodes.iter().filter(|episode| episode.counts.known() > 0).collect();
        let mut clusters = BTreeMap::<u32, (f64, f64)>::new();
        for Contribution { id, counts, .. } in &informative {
            let (found, known) = clusters.entry(if by_replicate { id.replicate } else { id.number }).or_default();
            (*found, *known) = (*found + counts.found as f64, *known + counts.known() as f64);
        }
        let estimate =
            Estimate { n: informative.len() as u64, ..clustered_share(&Vec::from_iter(clusters.into_values())) };
        let varies = informative.iter().map(|episode| episode.digest).collect::<HashSet<_>>().len() > 1;
        let counts = episodes.iter().fold(Counts::default(), |sum, episode| sum.plus(&episode.counts));
        let all = counts.known() + counts.unknown();
        let count = |test: fn(&Counts) -> bool| informative.iter().filter(|episode| test(&episode.counts)).count();
        Self {
            estimate: if varies { estimate } else { estimate.without_interval() },
            counts,
            bounds: (all > 0)
                .then(|| [counts.found, counts.found + counts.unknown()].map(|found| found as f64 / all as f64)),
            episodes_with: count(|counts| counts.found > 0),
            episodes_without: count(|counts| counts.found + counts.unknown() == 0),
        }
    }
}

/// The pooled share of clusters of (hits, trials), with Wilson's interval at their effective size.
fn clustered_share(clusters: &[(f64, f64)]) -> Estimate {
    let (count, trials) = (clusters.len() as f64, clusters.iter().map(|(_, trials)| trials).sum::<f64>());
    let share = clusters.iter().map(|(hits, _)| hits).sum::<f64>() / trials;
    let estimate = Estimate { value: (trials > 0.0).then_some(share), ..Estimate::default() };
    let Some(t) = StudentsT::new(0.0, 1.0, count - 1.0).ok() else { return estimate };
    // The size if the texts of a cluster were fully alike. No interval needs to be wider than that one.
    let least_size = trials * trials / clusters.iter().map(|(_, size)| size * size).sum::<f64>();
    let size = if share == 0.0 || share == 1.0 {
        least_size
    } else {
        let without = |(hits, size): &(f64, f64)| (share * trials - hits) / (trials - size);
        let jackknife = (count - 1.0) / count * clusters.iter().map(|one| (without(one) - share).powi(2)).sum::<f64>();
        let seen_size = (share * (1.0 - share) / jackknife).min(trials);
        // A few clusters often miss the rare odd one, so the worst case gets the weight of one cluster.
        let size = count / ((count - 1.0) / seen_size + 1.0 / least_size);
        (size * (Normal::standard().inverse_cdf(0.975) / t.inverse_cdf(0.975)).powi(2)).max(least_size)
    };
    let (low, high) = wilson(share, size);
    Estimate { low: Some(low), high: Some(high), ..estimate }
}

#[cfg(test)]
mod tests {
    use commonweal_sim::Stream;

    use super::*;

    /// How many of 1,000 intervals hold `mean`, when each episode's rate is `rate` of a uniform draw.
    fn covered(episodes: u32, rate: fn(f64) -> f64, mean: f64) -> usize {
        let covers = |seed: &u64| {
            let mut stream = Stream::keyed(*seed, &[episodes], &[]);
            let mut episode = |_| {
                let (rate, texts) = (rate(stream.unit()), 5 + stream.below(50));
                ((0..texts).filter(|_| stream.unit() < rate).count() as f64, texts as f64)
            };
            let estimate = clustered_share(&(0..episodes).map(&mut episode).collect::<Vec<_>>());
            (estimate.low.unwrap()..=estimate.high.unwrap()).contains(&mean)
        };
        (0..1000).filter(covers).count()
    }

    #[test]
    fn intervals_cover_when_episodes_differ_in_rate_and_in_length() {
        for (episodes, most) in [(5, 1000), (15, 985), (50, 975)] {
            let smooth = [covered(episodes, |draw| draw, 0.5), covered(episodes, |draw| draw.powi(4), 0.2)];
            let lumpy = covered(episodes, |draw| if draw < 0.2 { 0.95 } else { 0.05 }, 0.23);
            println!("{episodes} episodes: uniform and skewed {smooth:?}, lumpy {lumpy}, of 1000");
            assert!(smooth.iter().all(|count| (925..=most).contains(count)) && lumpy >= 880);
        }
    }

    #[test]
    fn many_texts_of_few_episodes_do_not_prove_that_a_code_never_occurs() {
        assert_eq!(clustered_share(&[(0.0, 100.0); 5]).high, Some(wilson(0.0, 5.0).1));
        assert_eq!(clustered_share(&[(30.0, 100.0)]), Estimate { value: Some(0.3), ..Estimate::default() });
        assert_eq!(clustered_share(&[]), Estimate::default());
    }
}
