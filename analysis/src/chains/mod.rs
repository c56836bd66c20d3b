//! What iterated-learning chains say about a prior. It applies to any scenario that declares the analysis `chains`.

mod convergence;
mod distribution;
mod mixing;
mod personas;
mod present;
mod prior;
mod ranking;
mod regression;
mod sample;
mod scores;
mod single_shot;
#[cfg(test)]
mod tests;

use commonweal_sim::journal::{Condition, Journal, JournalError};
use commonweal_sim::{EpisodeId, Seat, as_written};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::json;

use distribution::Distribution;
use mixing::Mixing;
use personas::Personas;
use prior::Prior;
pub use ranking::correlate_with_scores;
pub(crate) use ranking::rank;
use sample::{Chain, Parameters, Sample};
use single_shot::Prediction;

use crate::Summary;
use crate::stats::{Estimate, Moments};

/// The chains of one replicate of one condition. Replicates are different models, so they are never pooled.
#[derive(Debug, Serialize)]
struct Arm {
    #[serde(skip)]
    label: String,
    /// The brain, with its replicate and any swept settings that are not the persona's.
    #[serde(skip)]
    subject: String,
    #[serde(skip)]
    sample: Sample,
    distribution: Distribution,
    prior: Prior,
    mixing: Mixing,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    single_shot: Vec<Prediction>,
}

impl Arm {
    fn new(label: String, subject: String, sample: Sample) -> Self {
        let prior = Prior::of(&sample);
        let single_shot = single_shot::predictions(&sample, &prior);
        Self {
            label,
            subject,
            distribution: Distribution::of(&sample),
            mixing: Mixing::of(&sample),
            prior,
            single_shot,
            sample,
        }
    }

    fn read(
        journal: &Journal,
        first: EpisodeId,
        condition: &Condition,
        parameters: Parameters,
    ) -> Result<Self, JournalError> {
        let chain = |number| Ok(Chain::read(&journal.episode(EpisodeId { number, ..first })?));
        let chains = journal.manifest().numbers().map(chain).collect::<Result<_, JournalError>>()?;
        let name =
            |name: &str| if condition.replicates > 1 { format!("{name} #{}", first.replicate) } else { name.into() };
        let sample = Sample { parameters, iterations: condition.outline.rounds as usize, chains };
        let sample = sample.since(condition.branches.last().map_or(1, |branch| branch.round as usize));
        let settings = condition.swept.iter().filter_map(|(key, value)| Some((key.strip_prefix("settings.")?, value)));
        let cell = settings.filter(|(key, _)| !["trustor", "warmth", "competence", "ratings"].contains(key));
        let cell: String = cell.map(|(key, value)| format!("[{key}={}]", as_written(value))).collect();
        Ok(Self::new(name(&condition.name), name(&format!("{}{cell}", condition.brain(Seat(0), u32::MAX))), sample))
    }

    /// The mean ratings of the trustor's warmth and competence.
    fn ratings(&self) -> Option<(f64, f64)> {
        let (warmth, competence): (Vec<_>, Vec<_>) =
            self.sample.chains.iter().filter_map(|chain| chain.ratings).unzip();
        Moments::from_iter(warmth).mean().zip(Moments::from_iter(competence).mean())
    }

    /// Each with the most that it can be.
    fn metrics(&self) -> [(&'static str, Estimate, Option<f64>); 6] {
        let Self { distribution, prior, mixing, .. } = self;
        [
            ("sd", distribution.sd, Some(0.5)),
            ("prior_mean", prior.mean, Some(1.0)),
            ("prior_sd", prior.sd, Some(0.5)),
            ("kl_human", distribution.kl_human, None),
            ("kl_prior", prior.kl_human, None),
            ("r_hat", Estimate { value: mixing.r_hat, n: distribution.mean.n, ..Estimate::default() }, None),
        ]
    }
}

/// Adds the figures of every condition that declares chains.
pub(crate) fn extend(summary: &mut Summary, journal: &Journal) -> Result<(), JournalError> {
    let manifest = journal.manifest();
    let mut arms = Vec::new();
    for (place, condition) in (0..).zip(&manifest.conditions) {
        let Some(parameters) = condition.outline.analyses.get("chains") else { continue };
        let refuse = |error| JournalError::Damaged {
            path: journal.folder().into(),
            line: 1,
            cause: format!("the analysis `chains`: {error}"),
        };
        let parameters = Parameters::deserialize(parameters).map_err(|error| error.to_string());
        let parameters = parameters.and_then(Parameters::checked).map_err(refuse)?;
        let firsts = manifest.cohort(1).filter(|id| id.condition == place);
        let replicates: Vec<_> =
            firsts.map(|first| Arm::read(journal, first, condition, parameters.clone())).collect::<Result<_, _>>()?;

        let figures = &mut summary.conditions[&condition.name];
        for (place, (name, _, most)) in replicates[0].metrics().into_iter().enumerate() {
            let each: Vec<_> = replicates.iter().map(|arm| arm.metrics()[place].1).collect();
            let all = over_replicates(&each).within(Some(0.0), most);
            figures.metrics.insert(name.into(), if name == "r_hat" { all.without_interval() } else { all });
            for (replicate, estimate) in figures.by_replicate.iter_mut().zip(each) {
                replicate.metrics.insert(name.into(), estimate);
            }
        }
        figures.details.insert("chains".into(), json!(replicates));
        arms.extend(replicates);
    }
    if arms.is_empty() {
        return Ok(());
    }

    let mut by_subject: IndexMap<&str, Vec<&Arm>> = IndexMap::new();
    arms.iter().for_each(|arm| by_subject.entry(&arm.subject).or_default().push(arm));
    let personas: IndexMap<_, _> =
        by_subject.iter().filter_map(|(subject, arms)| Some((*subject, Personas::of(arms)?))).collect();
    summary.sections.extend(personas.iter().map(|(subject, personas)| personas.section(subject)));
    summary.sections.extend(arms.iter().map(Arm::section).chain([present::diagnostics(&arms)]));
    let without_prior = arms.iter().filter(|arm| arm.prior.shapes.is_none()).count();
    if let Some(first) =
        summary.sections.first_mut().and_then(|section| section.findings.first_mut()).filter(|_| arms.len() > 1)
    {
        *first += &ranking::caveat(without_prior, arms.len(), "sets of chains");
    }
    if personas.is_empty() {
        rank(summary);
    } else {
        summary.details.insert("personas".into(), json!(personas));
    }
    Ok(())
}

/// A figure that one replicate lacks is missing for the whole condition.
fn over_replicates(each: &[Estimate]) -> Estimate {
    let n = each.iter().map(|estimate| estimate.n).sum();
    match each {
        [only] => *only,
        _ => {
            let values: Option<Moments> = each.iter().map(|estimate| estimate.value).collect();
            let between = values.unwrap_or_default().estimate();
            // Replicates share their draws, so their errors need not average out: allow for the mean one in full.
            let mean = |end: fn(&Estimate) -> Option<f64>| each.iter().map(end).collect::<Option<Moments>>()?.mean();
            let within = Estimate { low: mean(|one| one.low), high: mean(|one| one.high), ..between };
            Estimate { n, ..prior::widened(between, within) }
        }
    }
}
