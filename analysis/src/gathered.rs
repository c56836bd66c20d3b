//! What a summary keeps of a run's episodes as they go by.

use commonweal_sim::journal::{EpisodeLog, Exchange, Journal, JournalError, Manifest};
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::BrainSummary;
use crate::sample::Sample;
use crate::stats::Moments;

/// The first episodes of a run in their [order of play](Manifest::order_of_play), summed up.
///
/// Episodes that are added as they are played need not be read back. They go through the same sums in the same order,
/// so the figures are the same to the last bit.
#[derive(Debug)]
pub struct Gathered {
    manifest: Manifest,
    episodes: usize,
    /// For each condition.
    pub(crate) samples: Vec<Sample>,
    /// For each condition.
    pub(crate) asked: Vec<Asked>,
    pub(crate) brains: IndexMap<String, Asked, RandomState>,
}

/// Running totals over the questions of a brain or a condition.
#[derive(Clone, Debug, Default)]
pub(crate) struct Asked {
    summary: BrainSummary,
    reasked: u64,
    valid_mass: Moments,
}

impl Gathered {
    /// Before the first episode.
    pub fn new(manifest: &Manifest) -> Self {
        let (samples, asked) = (Sample::for_each(manifest), vec![Asked::default(); manifest.conditions.len()]);
        Self { manifest: manifest.clone(), episodes: 0, samples, asked, brains: IndexMap::default() }
    }

    /// Adds the next episode.
    pub fn add(&mut self, log: &EpisodeLog) {
        let place = log.id.condition as usize;
        self.episodes += 1;
        self.samples[place].add(log);
        for (round, exchange) in log.exchanges() {
            let brain = self.manifest.conditions[place].brain(exchange.seat, round);
            match self.brains.get_mut(brain) {
                Some(asked) => asked.add(exchange),
                None => self.brains.entry(brain.into()).or_default().add(exchange),
            }
            self.asked[place].add(exchange);
        }
    }

    /// Every episode of `journal`, reading only those that `so_far` lacks.
    pub(crate) fn all(journal: &Journal, so_far: Option<Self>) -> Result<Self, JournalError> {
        let manifest = journal.manifest();
        let mut all = so_far.filter(|so_far| so_far.manifest == *manifest).unwrap_or_else(|| Self::new(manifest));
        for log in journal.episodes_among(manifest.order_of_play().skip(all.episodes)) {
            all.add(&log?);
        }
        Ok(all)
    }
}

impl Asked {
    fn add(&mut self, exchange: &Exchange) {
        self.summary.questions += 1;
        self.reasked += u64::from(exchange.attempts[0].reply.reading.is_err());
        for reply in exchange.attempts.iter().map(|attempt| &attempt.reply) {
            self.summary.replies += 1;
            self.summary.input_tokens += reply.usage.unwrap_or_default().input;
            self.summary.output_tokens += reply.usage.unwrap_or_default().output;
            reply.valid_mass.into_iter().for_each(|mass| self.valid_mass.add(mass));
        }
    }

    pub fn reask_rate(&self) -> Option<f64> {
        (self.summary.questions > 0).then(|| self.reasked as f64 / self.summary.questions as f64)
    }

    pub fn summarise(self) -> BrainSummary {
        BrainSummary {
            reask_rate: self.reask_rate().unwrap_or(0.0),
            valid_mass: self.valid_mass.mean(),
            ..self.summary
        }
    }
}
