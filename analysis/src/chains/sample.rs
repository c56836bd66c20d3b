//! The chains of one condition and replicate, as read from their series.

use commonweal_sim::journal::{Ending, EpisodeLog, Event};
use serde::Deserialize;

const MAX_TRIALS: f64 = 1e9;

/// What a scenario declares under the analysis `chains`.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct Parameters {
    /// The units in the evidence of one step.
    pub trials: f64,
    pub burn_in: usize,
    pub human_mean: f64,
    pub human_sd: f64,
    /// The trustor's warmth and competence, in a factorial design.
    pub design: Option<(f64, f64)>,
}

impl Parameters {
    /// Refuses values that no study could have, on which the statistics would panic or never end.
    pub fn checked(self) -> Result<Self, String> {
        let (a, b) = self.human();
        match [a, b].iter().all(|shape| shape.is_normal() && *shape > 0.0) && (1.0..=MAX_TRIALS).contains(&self.trials)
        {
            true => Ok(self),
            false => Err("its trials or its human baseline are impossible".into()),
        }
    }

    /// The shapes of the Beta distribution with the human mean and SD.
    pub fn human(&self) -> (f64, f64) {
        beta_shapes(self.human_mean, self.human_sd)
    }
}

pub(super) fn beta_shapes(mean: f64, sd: f64) -> (f64, f64) {
    let strength = mean * (1.0 - mean) / sd.powi(2) - 1.0;
    (mean * strength, (1.0 - mean) * strength)
}

/// The answer to one pair that was shown alone.
#[derive(Clone, Copy, Debug)]
pub(super) struct Check {
    pub trials: f64,
    pub successes: f64,
    pub answer: f64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Chain {
    pub number: u32,
    pub is_complete: bool,
    pub start: f64,
    /// The evidence of each step. A chain that broke off has one more of these than it has answers.
    pub successes: Vec<f64>,
    pub answers: Vec<f64>,
    pub check: Option<Check>,
    /// The subject's ratings of the trustor's warmth and competence.
    pub ratings: Option<(f64, f64)>,
}

impl Chain {
    pub fn read(log: &EpisodeLog) -> Self {
        let series = |wanted: &'static str| {
            log.events().filter_map(move |(_, event)| match event {
                Event::Series(name, value) if name == wanted => value.as_f64(),
                _ => None,
            })
        };
        let one = |name| series(name).next();
        let check = || {
            Some(Check {
                trials: one("check_trials")?,
                successes: one("check_successes")?,
                answer: one("check_answer")?,
            })
        };
        let answers: Vec<_> = series("answer").collect();
        Self {
            number: log.id.number,
            is_complete: matches!(log.ending(), Some(Ending::Complete(_))),
            start: one("start").unwrap_or(f64::NAN),
            successes: series("successes").collect(),
            answers,
            check: check(),
            ratings: one("warmth").zip(one("competence")),
        }
    }
}

#[derive(Debug)]
pub(super) struct Sample {
    pub parameters: Parameters,
    /// The length of a complete chain.
    pub iterations: usize,
    pub chains: Vec<Chain>,
}

impl Sample {
    /// The chains from `round` on, as if they had started there. In a fork, the steps before are another brain's.
    pub fn since(mut self, round: usize) -> Self {
        let skipped = round.saturating_sub(1).min(self.iterations - 1);
        for chain in self.chains.iter_mut().filter(|_| skipped > 0) {
            chain.start = chain.answers.drain(..skipped.min(chain.answers.len())).next_back().unwrap_or(chain.start);
            chain.successes.drain(..skipped.min(chain.successes.len()));
        }
        self.parameters.burn_in = self.parameters.burn_in * (self.iterations - skipped) / self.iterations;
        Self { iterations: self.iterations - skipped, ..self }
    }

    pub fn complete(&self) -> impl Iterator<Item = &Chain> {
        let has_draws = self.parameters.burn_in < self.iterations;
        self.chains.iter().filter(move |chain| has_draws && chain.is_complete && chain.answers.len() == self.iterations)
    }

    /// A complete chain's answers after burn-in.
    pub fn kept<'a>(&self, chain: &'a Chain) -> &'a [f64] {
        &chain.answers[self.parameters.burn_in..]
    }

    pub fn kept_mean(&self, chain: &Chain) -> f64 {
        self.kept(chain).iter().sum::<f64>() / self.kept(chain).len() as f64
    }

    /// The draws of the elicited distribution.
    pub fn draws(&self) -> impl Iterator<Item = f64> {
        self.complete().flat_map(|chain| self.kept(chain)).copied()
    }

    /// Every step, of broken chains too: its chain's place, the share that was shown, and the answer.
    pub fn transitions(&self) -> impl Iterator<Item = (usize, f64, f64)> {
        self.chains.iter().enumerate().flat_map(move |(place, chain)| {
            let steps = chain.successes.iter().zip(&chain.answers);
            steps.map(move |(successes, answer)| (place, successes / self.parameters.trials, *answer))
        })
    }
}
