//! What is kept of a condition's episodes: a few numbers for each, and running means of its series.

use std::collections::HashSet;
use std::num::NonZeroU64;

use commonweal_sim::journal::{Condition, Ending, EpisodeLog, Event, Manifest, Shard};
use commonweal_sim::{Metric, MetricKind, Name, Value};
use indexmap::IndexMap;

use crate::EpisodeCounts;
use crate::stats::{Life, LifeTable, Moments, Observed};
use crate::variety::{Trails, Variety};

/// How many episodes of a condition keep their own series, to be drawn behind the mean.
pub(crate) const EXAMPLES: u32 = 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sample {
    pub condition: Condition,
    pub draws: Draws,
    pub replicates: Vec<Replicate>,
    pub series: IndexMap<Name, Series>,
    /// For each name, a series for each seat.
    pub seat_series: IndexMap<Name, Vec<Series>>,
    /// In a fork, the episodes that lasted to the round of the branch.
    pub reached_branch: u64,
    variety: Variety,
}

/// Two samples with equal draws hold the same episode numbers, played on the same random streams.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Draws {
    pub scenario: String,
    seed: u64,
    episodes: u32,
    shard: Option<Shard>,
}

/// Its lists are in the order of the episodes' numbers.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Replicate {
    pub episodes: EpisodeCounts,
    /// For each metric that is measured, each episode's value.
    values: IndexMap<Name, Vec<Measured>>,
    lives: Vec<Option<Life>>,
    fingerprints: Vec<Option<NonZeroU64>>,
    variety: Variety,
    decisions: Variety,
}

/// A value or none, in half the room of an `Option`. It is the bits of a float, with NaN for none.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Measured(u64);

impl Measured {
    fn new(value: Option<f64>) -> Self {
        Self(value.unwrap_or(f64::NAN).to_bits())
    }

    fn get(&self) -> Option<f64> {
        Some(f64::from_bits(self.0)).filter(|value| !value.is_nan())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Series {
    by_round: Vec<Moments>,
    /// The points of the first episodes, by replicate and number.
    pub examples: IndexMap<(u32, u32), Vec<(f64, f64)>>,
}

impl Sample {
    /// An empty sample for each condition.
    pub fn for_each(manifest: &Manifest) -> Vec<Self> {
        let Manifest { seed, episodes, shard, .. } = *manifest;
        // The only shard of one is the whole study.
        let draws =
            Draws { scenario: manifest.scenario.clone(), seed, episodes, shard: shard.filter(|of| of.count > 1) };
        let count = manifest.numbers().count();
        let sample = |condition: &Condition| {
            let measured = condition.outline.metrics.iter().filter(|metric| !is_survival(metric));
            let replicate = |_| Replicate {
                values: measured.clone().map(|metric| (metric.name.clone(), Vec::with_capacity(count))).collect(),
                lives: Vec::with_capacity(count),
                fingerprints: Vec::with_capacity(count),
                ..Replicate::default()
            };
            Self {
                condition: condition.clone(),
                draws: draws.clone(),
                replicates: (0..condition.replicates).map(replicate).collect(),
                series: IndexMap::new(),
                seat_series: IndexMap::new(),
                reached_branch: 0,
                variety: Variety::default(),
            }
        };
        manifest.conditions.iter().map(sample).collect()
    }

    /// Adds the next episode of its replicate.
    pub fn add(&mut self, log: &EpisodeLog) {
        let replicate = &mut self.replicates[log.id.replicate as usize - 1];
        let trails = Variety::trails(log);
        self.variety.add(&trails.all);
        replicate.add(log, &trails);
        let is_example = replicate.lives.len() as u32 <= EXAMPLES.div_ceil(self.condition.replicates);
        let last = self.condition.branches.last().zip(log.entries.last());
        self.reached_branch += u64::from(last.is_some_and(|(branch, entry)| entry.round >= branch.round));
        for (round, event) in log.events().filter(|(round, _)| (1..=self.condition.outline.rounds).contains(round)) {
            match event {
                Event::Series(name, value) if number(value).is_some() => {
                    let example = is_example.then_some((log.id.replicate, log.id.number));
                    self.series.entry(name.clone()).or_default().add(round, value, example);
                }
                Event::SeatSeries(name, values) if values.iter().any(|value| number(value).is_some()) => {
                    let seats = self.seat_series.entry(name.clone()).or_default();
                    seats.resize_with(self.condition.seats.len(), Series::default);
                    seats.iter_mut().zip(values).for_each(|(series, value)| series.add(round, value, None));
                }
                _ => {}
            }
        }
    }

    pub fn horizon(&self) -> u32 {
        self.condition.outline.rounds
    }

    /// A declared metric in each replicate. Survival is cut off at `horizon`.
    pub fn observe(&self, metric: &Metric, horizon: u32) -> Vec<Observed> {
        let is_share = matches!(metric.kind, MetricKind::Rate | MetricKind::SurvivalRate);
        let observe = |replicate: &Replicate| match replicate.values.get(&metric.name) {
            Some(values) => Observed::measured(values.iter().map(Measured::get).collect(), is_share),
            None => Observed::survival(replicate.lives.clone(), horizon, is_share),
        };
        // Where every brain decided alike, chance that moved other figures is no evidence about this one.
        let with_variety = |one: &Replicate| {
            let observed = observe(one);
            let varies = one.distinct_transcripts() > 1 && (one.decisions.has_parted() || !observed.is_constant());
            observed.varying(varies)
        };
        self.replicates.iter().map(with_variety).collect()
    }

    pub fn distinct_transcripts(&self) -> usize {
        distinct(&self.variety, self.replicates.iter().flat_map(|replicate| &replicate.fingerprints))
    }

    /// Whether each episode went exactly as its partner did.
    pub fn repeats(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|sample| sample.replicates.iter().map(|one| &one.fingerprints));
        ours.eq(theirs)
    }

    /// The life table of each replicate in which an outcome was seen.
    pub fn life_tables(&self) -> impl Iterator<Item = LifeTable> {
        let lives = self.replicates.iter().map(|replicate| replicate.lives.iter().flatten().copied());
        lives
            .filter(|lives| lives.clone().any(|life| life.rounds > 0))
            .map(|lives| LifeTable::of(self.horizon(), lives))
    }
}

impl Replicate {
    fn add(&mut self, log: &EpisodeLog, trails: &Trails) {
        let mut metrics = None;
        match log.ending() {
            Some(Ending::Complete(values)) => {
                (self.episodes.complete, metrics) = (self.episodes.complete + 1, Some(values))
            }
            Some(Ending::Invalid) => self.episodes.invalid += 1,
            None => self.episodes.pending += 1,
        }
        for (name, values) in &mut self.values {
            values.push(Measured::new(metrics.and_then(|metrics| metrics.get(name).copied())));
        }
        // Survivors answer more questions and so fail more often: dropping them would bias survival down.
        self.lives.push(life(log));
        self.fingerprints.push(trails.all.last().map(|hash| NonZeroU64::MIN | *hash));
        self.variety.add(&trails.all);
        self.decisions.add(&trails.decisions);
    }

    pub fn distinct_transcripts(&self) -> usize {
        distinct(&self.variety, &self.fingerprints)
    }
}

impl Series {
    fn add(&mut self, round: u32, value: &Value, example: Option<(u32, u32)>) {
        let Some(value) = number(value) else { return };
        if self.by_round.len() < round as usize {
            self.by_round.resize(round as usize, Moments::default());
        }
        self.by_round[round as usize - 1].add(value);
        if let Some(episode) = example {
            self.examples.entry(episode).or_default().push((round.into(), value));
        }
    }

    /// Each round with the mean over the episodes that recorded a value in it.
    pub fn means(&self) -> Vec<(f64, f64)> {
        (1u32..).zip(&self.by_round).filter_map(|(round, moments)| Some((round.into(), moments.mean()?))).collect()
    }
}

/// What is known of an episode's survival, if it has started.
pub(crate) fn life(log: &EpisodeLog) -> Option<Life> {
    let (rounds, collapsed) = log.outcome().unwrap_or_default();
    (!log.entries.is_empty()).then_some(Life { rounds, collapsed })
}

pub(crate) fn is_survival(metric: &Metric) -> bool {
    matches!(metric.kind, MetricKind::SurvivalTime | MetricKind::SurvivalRate)
}

/// The least and the greatest value that a metric can have.
pub(crate) fn limits(metric: &Metric, horizon: u32) -> (Option<f64>, Option<f64>) {
    match metric.kind {
        MetricKind::SurvivalTime => (Some(1.0), Some(horizon.into())),
        MetricKind::SurvivalRate => (Some(0.0), Some(1.0)),
        MetricKind::Mean | MetricKind::Rate => (metric.min, metric.max),
    }
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or(value.as_bool().map(f64::from))
}

fn distinct<'a>(variety: &Variety, fingerprints: impl IntoIterator<Item = &'a Option<NonZeroU64>>) -> usize {
    let count = fingerprints.into_iter().flatten().collect::<HashSet<_>>().len();
    if variety.has_parted() { count } else { count.min(1) }
}
