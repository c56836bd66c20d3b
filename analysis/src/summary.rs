//! A run's figures, from one pass over its episodes.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use commonweal_sim::journal::{Condition, Ending, EpisodeLog, Event, Item, Journal, JournalError};
use commonweal_sim::{Metric, MetricKind, Name, Outline};
use indexmap::IndexMap;
use serde::Serialize;

use crate::section::Section;
use crate::stats::{Estimate, LifeTable, Moments};

/// What `report` prints, and what `report --json` gives.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    /// The scenario and the seed of each run.
    pub title: String,
    /// The condition that the others are compared with.
    pub baseline: String,
    /// Each condition, in the study's order.
    pub conditions: IndexMap<String, ConditionSummary>,
    /// Each brain that was asked anything.
    pub brains: IndexMap<String, BrainSummary>,
    /// Further findings, tables and plots, for people. Their numbers are in each condition's `details`.
    #[serde(skip)]
    pub sections: Vec<Section>,
}

/// The figures of one condition.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ConditionSummary {
    /// How its episodes ended.
    pub episodes: EpisodeCounts,
    /// How many versions of its brains played. With several, intervals are over their means.
    pub replicates: u32,
    /// How many different transcripts its episodes have. With one, there is no interval.
    pub distinct_transcripts: usize,
    /// For a scenario with an outcome, the episodes that were seen to collapse, in the last round too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collapsed: Option<u64>,
    /// Each declared metric.
    pub metrics: IndexMap<Name, Estimate>,
    /// What further analyses found, by the name of the analysis.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub details: IndexMap<Name, serde_json::Value>,
}

/// Episodes by how they ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct EpisodeCounts {
    /// Played out.
    pub complete: u64,
    /// Stopped by a question that used up its attempts.
    pub invalid: u64,
    /// Not ended yet.
    pub pending: u64,
}

/// How well one brain kept to the form of its questions.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct BrainSummary {
    /// Questions that it replied to.
    pub questions: u64,
    /// Replies, counting every attempt.
    pub replies: u64,
    /// The share of questions whose first reply was unusable.
    pub reask_rate: f64,
    /// Under constrained decoding, the mean probability that the model itself put on valid answers.
    pub valid_mass: Option<f64>,
    /// Tokens read.
    pub input_tokens: u64,
    /// Tokens written.
    pub output_tokens: u64,
}

#[derive(Default)]
struct BrainTotals {
    summary: BrainSummary,
    reasked: u64,
    valid_mass: Moments,
}

struct ReplicateTotals {
    metrics: Vec<Moments>,
    lives: LifeTable,
}

struct ConditionTotals {
    episodes: EpisodeCounts,
    transcripts: HashSet<u64>,
    replicates: Vec<ReplicateTotals>,
}

impl Summary {
    /// Summarises a run, finished or not.
    pub fn of(journal: &Journal) -> Result<Self, JournalError> {
        let manifest = journal.manifest();
        let mut conditions: Vec<_> = manifest.conditions.iter().map(ConditionTotals::new).collect();
        let mut brains: IndexMap<&str, BrainTotals> = IndexMap::new();
        for log in journal.episodes() {
            let log = log?;
            let condition = manifest.condition(log.id);
            conditions[log.id.condition as usize].add(&log, &condition.outline);
            for (round, exchange) in log.exchanges() {
                let BrainTotals { summary, reasked, valid_mass } =
                    brains.entry(condition.brain(exchange.seat, round)).or_default();
                summary.questions += 1;
                *reasked += u64::from(exchange.attempts[0].reply.reading.is_err());
                for reply in exchange.attempts.iter().map(|attempt| &attempt.reply) {
                    summary.replies += 1;
                    summary.input_tokens += reply.usage.unwrap_or_default().input;
                    summary.output_tokens += reply.usage.unwrap_or_default().output;
                    reply.valid_mass.into_iter().for_each(|mass| valid_mass.add(mass));
                }
            }
        }
        let condition = |(condition, totals): (&Condition, ConditionTotals)| {
            (condition.name.clone(), totals.summarise(&condition.outline))
        };
        let brain = |(name, BrainTotals { summary, reasked, valid_mass }): (&str, _)| {
            let reask_rate = reasked as f64 / summary.questions as f64;
            (name.to_owned(), BrainSummary { reask_rate, valid_mass: valid_mass.mean(), ..summary })
        };
        let mut summary = Self {
            sections: Vec::new(),
            title: format!("{}, seed {}", manifest.scenario, manifest.seed),
            baseline: manifest.baseline.clone(),
            conditions: manifest.conditions.iter().zip(conditions).map(condition).collect(),
            brains: brains.into_iter().map(brain).collect(),
        };
        crate::chains::extend(&mut summary, journal)?;
        Ok(summary)
    }

    /// Several labelled runs as one table. Nothing is pooled: a name that two runs share gets each run's label.
    ///
    /// # Panics
    /// If there is no run.
    pub fn side_by_side(runs: Vec<(String, Self)>) -> Self {
        fn gather<T: Clone>(
            runs: &[(String, Summary)],
            part: fn(&Summary) -> &IndexMap<String, T>,
        ) -> IndexMap<String, T> {
            let is_shared = |name: &String| runs.iter().filter(|(_, run)| part(run).contains_key(name)).count() > 1;
            let entries = runs.iter().flat_map(|(label, run)| part(run).iter().map(move |entry| (label, entry)));
            let name =
                |label: &str, name: &String| if is_shared(name) { format!("{label}:{name}") } else { name.clone() };
            entries.map(|(label, (key, value))| (name(label, key), value.clone())).collect()
        }
        let (conditions, brains) = (gather(&runs, |run| &run.conditions), gather(&runs, |run| &run.brains));
        let first = &runs[0].1;
        let baseline = conditions.keys()[first.conditions.get_index_of(&first.baseline).unwrap_or(0)].clone();
        let titles: indexmap::IndexSet<_> = runs.iter().map(|(_, run)| run.title.as_str()).collect();
        let sections = runs.iter().flat_map(|(_, run)| run.sections.clone()).collect();
        Self { sections, title: Vec::from_iter(titles).join("; "), baseline, conditions, brains }
    }
}

impl ConditionTotals {
    fn new(Condition { outline, replicates, .. }: &Condition) -> Self {
        let replicate = |_| ReplicateTotals {
            metrics: vec![Moments::default(); outline.metrics.len()],
            lives: LifeTable::new(outline.rounds),
        };
        let replicates = (0..*replicates).map(replicate).collect();
        Self { episodes: EpisodeCounts::default(), transcripts: HashSet::new(), replicates }
    }

    fn add(&mut self, log: &EpisodeLog, outline: &Outline) {
        let replicate = &mut self.replicates[log.id.replicate as usize - 1];
        match log.ending() {
            Some(Ending::Complete(values)) => {
                self.episodes.complete += 1;
                for (metric, moments) in outline.metrics.iter().zip(&mut replicate.metrics) {
                    values.get(&metric.name).into_iter().for_each(|value| moments.add(*value));
                }
            }
            Some(Ending::Invalid) => self.episodes.invalid += 1,
            None => self.episodes.pending += 1,
        }
        // Survivors answer more questions and so fail more often: dropping them would bias survival down.
        if let Some((rounds, collapsed)) = log.outcome() {
            replicate.lives.add(rounds, collapsed);
        }
        if matches!(log.ending(), Some(Ending::Complete(_))) || log.outcome().is_some() {
            self.transcripts.insert(fingerprint(log));
        }
    }

    fn summarise(self, outline: &Outline) -> ConditionSummary {
        let metric = |(place, metric): (usize, &Metric)| {
            let each: Vec<_> = self.replicates.iter().map(|totals| totals.estimate(place, metric.kind)).collect();
            let estimate = over_replicates(&each, metric.kind);
            let estimate = match metric.kind {
                _ if self.transcripts.len() <= 1 => estimate.without_interval(),
                MetricKind::SurvivalTime => estimate.within(Some(1.0), Some(outline.rounds.into())),
                MetricKind::SurvivalRate => estimate.within(Some(0.0), Some(1.0)),
                MetricKind::Mean | MetricKind::Rate => estimate.within(metric.min, metric.max),
            };
            (metric.name.clone(), estimate)
        };
        ConditionSummary {
            episodes: self.episodes,
            details: IndexMap::new(),
            replicates: self.replicates.len() as u32,
            distinct_transcripts: self.transcripts.len(),
            collapsed: outline.has_outcome().then(|| self.replicates.iter().map(|one| one.lives.collapsed()).sum()),
            metrics: outline.metrics.iter().enumerate().map(metric).collect(),
        }
    }
}

impl ReplicateTotals {
    fn estimate(&self, place: usize, kind: MetricKind) -> Estimate {
        match kind {
            MetricKind::Mean => self.metrics[place].estimate(),
            MetricKind::Rate => self.metrics[place].share(),
            MetricKind::SurvivalTime => self.lives.restricted_mean(),
            MetricKind::SurvivalRate => self.lives.rate(),
        }
    }
}

/// Episodes of one replicate share its training, so across replicates each counts as one observation.
fn over_replicates(each: &[Estimate], kind: MetricKind) -> Estimate {
    if let [only] = each {
        return *only;
    }
    let n = each.iter().map(|estimate| estimate.n).sum();
    // A replicate whose survivors were all censored has no figure, and leaving it out would drop the longest lives.
    if each.iter().any(|estimate| estimate.n > 0 && estimate.value.is_none()) {
        return Estimate { n, ..Estimate::default() };
    }
    let means: Moments = each.iter().filter_map(|estimate| estimate.value).collect();
    let (estimate, is_share) = (means.estimate(), matches!(kind, MetricKind::Rate | MetricKind::SurvivalRate));
    Estimate { n, ..if is_share && estimate.low.is_none() { means.share() } else { estimate } }
}

/// Equal for episodes in which the same was said and done.
fn fingerprint(log: &EpisodeLog) -> u64 {
    let mut hasher = DefaultHasher::new();
    for entry in &log.entries {
        match &entry.item {
            Item::Exchange(exchange) => {
                (exchange.seat, exchange.value()).hash(&mut hasher);
                exchange.attempts.iter().for_each(|attempt| attempt.reply.text.hash(&mut hasher));
                exchange.prompt.messages.iter().for_each(|message| message.lines.hash(&mut hasher));
            }
            Item::Event(Event::Series(_, value)) => value.hash(&mut hasher),
            Item::Event(Event::SeatSeries(_, values)) => values.hash(&mut hasher),
            Item::Event(Event::Said { text, .. }) => text.hash(&mut hasher),
            Item::Event(Event::Collapsed(collapsed)) => collapsed.hash(&mut hasher),
            Item::Event(Event::Joined(seat) | Event::Left(seat)) => seat.hash(&mut hasher),
            Item::Event(Event::End(Ending::Complete(values))) => {
                values.values().for_each(|value| value.to_bits().hash(&mut hasher));
            }
            Item::Event(Event::End(Ending::Invalid)) => {}
        }
    }
    hasher.finish()
}
