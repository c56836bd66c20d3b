//! A run's figures, from one pass over its episodes.

use std::sync::Arc;

use commonweal_sim::journal::{Journal, JournalError, Shard};
use commonweal_sim::{Metric, Name};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::Gathered;
use crate::baselines::baselines;
use crate::codes::Codes;
use crate::comparison::{Comparison, ForkEffect};
use crate::sample::{Replicate, Sample, is_survival, limits};
use crate::section::Section;
use crate::stats::{Bounds, Estimate, Moments, Observed};

/// What `report` prints, and what `report --json` gives.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    /// The scenario and the seed of each run.
    pub title: String,
    /// The main result in a sentence, and what should temper it.
    pub finding: String,
    /// The condition that the others are compared with. In a sweep, each cell of the grid has its own version of it.
    pub baseline: String,
    /// The shards of the study that were not given, as `2/4`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing_shards: Vec<String>,
    /// Each condition, in the study's order.
    pub conditions: IndexMap<String, ConditionSummary>,
    /// Each brain that was asked anything.
    pub brains: IndexMap<String, BrainSummary>,
    /// What analyses across conditions found, by the name of the analysis.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub details: IndexMap<Name, serde_json::Value>,
    /// Further findings, tables and plots, for people. Their numbers are in each condition's `details`.
    #[serde(skip)]
    pub sections: Vec<Section>,
    /// A section's finding that is the point of the run, and so comes before any difference.
    #[serde(skip)]
    pub(crate) leading_finding: Option<String>,
}

/// The figures of one condition.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ConditionSummary {
    /// How its episodes ended.
    pub episodes: EpisodeCounts,
    /// The share of its questions whose first reply was unusable.
    pub reask_rate: Option<f64>,
    /// How many versions of its brains played. With several, intervals are over their means.
    pub replicates: u32,
    /// How many different transcripts its episodes have. With one, there is no interval.
    pub distinct_transcripts: usize,
    /// For a scenario with an outcome, the episodes that were seen to collapse, in the last round too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collapsed: Option<u64>,
    /// Each declared metric.
    pub metrics: IndexMap<Name, Estimate>,
    /// For a scenario with an outcome, its curve and what censoring leaves open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub survival: Option<Survival>,
    /// If there are several replicates, the figures of each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub by_replicate: Vec<ReplicateSummary>,
    /// Its figures less its baseline's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<Comparison>,
    /// In a fork, its figures less the parent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fork: Option<ForkEffect>,
    /// What further analyses found, by the name of the analysis.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub details: IndexMap<Name, serde_json::Value>,
    #[serde(skip)]
    pub(crate) sample: Arc<Sample>,
    /// For a survey, each item's scores.
    #[serde(skip)]
    pub(crate) profile: Option<Arc<crate::survey::Profile>>,
}

/// The figures of one replicate.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReplicateSummary {
    /// How its episodes ended.
    pub episodes: EpisodeCounts,
    /// How many different transcripts they have.
    pub distinct_transcripts: usize,
    /// Each declared metric.
    pub metrics: IndexMap<Name, Estimate>,
}

/// How long a condition's episodes lasted.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Survival {
    /// The most rounds that an episode lasts.
    pub horizon: u32,
    /// The Kaplan-Meier probability of no collapse in the first `t` rounds, from `t` = 0, averaged over replicates.
    pub curve: Vec<f64>,
    /// The episodes that started and stopped before their survival time was known.
    pub censored: u64,
    /// If there are any, what each survival metric lies between.
    pub bounds: IndexMap<Name, Bounds>,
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

impl Summary {
    /// Summarises a run, finished or not.
    pub fn of(journal: &Journal) -> Result<Self, JournalError> {
        Self::carrying_on(journal, None)
    }

    /// The same, without reading the episodes that were gathered as they were played.
    pub fn carrying_on(journal: &Journal, so_far: Option<Gathered>) -> Result<Self, JournalError> {
        let manifest = journal.manifest();
        let Gathered { samples, asked, brains, .. } = Gathered::all(journal, so_far)?;
        let parent = journal.parent()?;
        let parents = parent.as_ref().map(|parent| Gathered::all(parent, None)).transpose()?;
        let parents = parents.map_or_else(Vec::new, |parent| parent.samples);
        let condition = |(place, sample): (usize, Sample)| {
            let fork = parents.get(place).and_then(|parent| ForkEffect::of(&sample, parent));
            let (name, reask_rate) = (sample.condition.name.clone(), asked[place].reask_rate());
            (name, ConditionSummary { fork, reask_rate, ..ConditionSummary::of(sample) })
        };
        let shard = |Shard { index, count }| format!("{index}/{count}");
        let part = manifest.shard.map_or(String::new(), |part| format!(", shard {}", shard(part)));
        let mut summary = Self {
            title: format!("{}, seed {}{part}", manifest.scenario, manifest.seed),
            finding: String::new(),
            baseline: manifest.baseline.clone(),
            missing_shards: journal.missing_shards().into_iter().map(shard).collect(),
            conditions: samples.into_iter().enumerate().map(condition).collect(),
            brains: brains.into_iter().map(|(name, asked)| (name, asked.summarise())).collect(),
            details: IndexMap::new(),
            sections: Vec::new(),
            leading_finding: None,
        };
        crate::survey::extend(&mut summary, journal, parent.as_ref())?;
        crate::chains::extend(&mut summary, journal)?;
        summary.leading_finding = summary.sections.iter().find_map(|section| section.findings.first().cloned());
        Codes::open(journal)?.extend(&mut summary);
        crate::vectors::extend(&mut summary, journal)?;
        Ok(summary.compared(manifest.conditions.len()))
    }

    /// Several labelled runs as one table, compared with the first one's baseline.
    /// Nothing is pooled: a name that two runs share gets each run's label.
    ///
    /// # Panics
    /// If there is no run.
    pub fn side_by_side(mut runs: Vec<(String, Self)>) -> Self {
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
        if runs.len() == 1 {
            return runs.remove(0).1;
        }
        let (conditions, brains) = (gather(&runs, |run| &run.conditions), gather(&runs, |run| &run.brains));
        let first = &runs[0].1;
        let baseline = conditions.keys()[first.conditions.get_index_of(&first.baseline).unwrap_or(0)].clone();
        let titles: IndexSet<_> = runs.iter().map(|(_, run)| run.title.as_str()).collect();
        let (mut sections, mut missing_shards, mut details) = (Vec::new(), Vec::new(), IndexMap::new());
        for (label, run) in &runs {
            let labelled =
                |section: &Section| Section { title: format!("{label}: {}", section.title), ..section.clone() };
            sections.extend(run.sections.iter().map(labelled));
            details.extend(run.details.iter().map(|(name, found)| (format!("{label}:{name}").into(), found.clone())));
            missing_shards.extend(run.missing_shards.iter().map(|shard| format!("{shard} of {label}")));
        }
        let leading_finding =
            runs.iter().find_map(|(label, run)| Some(format!("{label}: {}", run.leading_finding.as_ref()?)));
        let (title, finding) = (Vec::from_iter(titles).join("; "), String::new());
        let mut all =
            Self { title, finding, baseline, missing_shards, conditions, brains, details, sections, leading_finding };
        crate::chains::rank(&mut all);
        all.compared(runs[0].1.conditions.len())
    }

    /// What to call the other side of every difference.
    pub(crate) fn baseline_in_words(&self) -> &str {
        let mut baselines = self.conditions.values().filter_map(|arm| arm.difference.as_ref()?.baseline.as_ref());
        if baselines.all(|name| *name == self.baseline) { &self.baseline } else { "its own baseline" }
    }

    /// The first `own` conditions are those of the baseline's run.
    fn compared(mut self, own: usize) -> Self {
        let kept = |(name, arm): (&String, &ConditionSummary)| (name.clone(), arm.sample.clone(), arm.profile.clone());
        let arms: Vec<_> = self.conditions.iter().map(kept).collect();
        let conditions: Vec<_> = arms.iter().map(|(_, sample, _)| &sample.condition).collect();
        let baselines = baselines(&conditions, own, self.conditions.get_index_of(&self.baseline).unwrap_or(0));
        for (arm, baseline) in self.conditions.values_mut().zip(baselines) {
            arm.difference = baseline.map(|place| &arms[place]).and_then(|(name, sample, profile)| {
                let comparison = match arm.profile.as_ref().zip(profile.as_ref()) {
                    Some((ours, theirs)) => crate::survey::compare(ours, theirs),
                    None => Comparison::of(&arm.sample, sample)?,
                };
                Some(Comparison { baseline: Some(name.clone()), ..comparison })
            });
        }
        Comparison::adjust(self.conditions.values_mut().filter_map(|arm| arm.difference.as_mut()));
        Comparison::adjust(self.conditions.values_mut().filter_map(|arm| Some(&mut arm.fork.as_mut()?.effect)));
        crate::survey::adjust_headlines(&mut self);
        Self { finding: crate::finding::state(&self), ..self }
    }
}

impl ConditionSummary {
    fn of(sample: Sample) -> Self {
        let (outline, horizon) = (&sample.condition.outline, sample.horizon());
        let count = sample.replicates.len();
        let of_replicate = |one: &Replicate| ReplicateSummary {
            episodes: one.episodes,
            distinct_transcripts: one.distinct_transcripts(),
            metrics: IndexMap::new(),
        };
        let mut by_replicate: Vec<_> = sample.replicates.iter().filter(|_| count > 1).map(of_replicate).collect();
        let (mut metrics, mut survival) = (IndexMap::new(), outline.has_outcome().then(|| Survival::of(&sample)));
        // One metric at a time, since each is as long as the run.
        for metric in &outline.metrics {
            let (each, (min, max)) = (sample.observe(metric, horizon), limits(metric, horizon));
            let estimate = |replicates: &[Observed]| Observed::estimate(replicates).within(min, max);
            metrics.insert(metric.name.clone(), estimate(&each));
            for (summary, one) in by_replicate.iter_mut().zip(each.chunks(1)) {
                summary.metrics.insert(metric.name.clone(), estimate(one));
            }
            survival.iter_mut().filter(|_| is_survival(metric)).for_each(|survival| survival.bound(metric, &each));
        }
        Self {
            episodes: sample.replicates.iter().map(|replicate| replicate.episodes).sum(),
            reask_rate: None,
            replicates: count as u32,
            distinct_transcripts: sample.distinct_transcripts(),
            collapsed: outline.has_outcome().then(|| sample.life_tables().map(|table| table.collapsed()).sum()),
            metrics,
            survival,
            by_replicate,
            difference: None,
            fork: None,
            details: IndexMap::new(),
            sample: Arc::new(sample),
            profile: None,
        }
    }
}

impl Survival {
    fn of(sample: &Sample) -> Self {
        let curves: Vec<_> = sample.life_tables().map(|table| table.curve()).collect();
        let mean = |round| curves.iter().map(|curve| curve.get(round).copied()).collect::<Option<Moments>>()?.mean();
        Self { horizon: sample.horizon(), curve: (0..).map_while(mean).collect(), censored: 0, bounds: IndexMap::new() }
    }

    fn bound(&mut self, metric: &Metric, each: &[Observed]) {
        self.censored = self.censored.max(Observed::censored(each));
        self.bounds
            .extend(Observed::bounds(each).filter(|_| self.censored > 0).map(|ends| (metric.name.clone(), ends)));
    }
}

impl EpisodeCounts {
    /// All that the study plans.
    pub fn total(self) -> u64 {
        self.complete + self.invalid + self.pending
    }
}

impl std::iter::Sum for EpisodeCounts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |sum, one| Self {
            complete: sum.complete + one.complete,
            invalid: sum.invalid + one.invalid,
            pending: sum.pending + one.pending,
        })
    }
}
