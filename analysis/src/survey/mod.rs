//! Scores a run by the key in its journal. It applies to any scenario that declares the analysis `survey`.

mod curves;
mod jackknife;
mod present;
mod profile;
mod tally;

use std::sync::Arc;

use commonweal_sim::journal::{Condition, Event, Exchange, Journal, JournalError};
use commonweal_sim::scoring::{ANALYSIS, Rule, Scoresheet};
use commonweal_sim::{Name, Value};
use indexmap::IndexMap;
pub(crate) use present::{headline_rows, notes, sections};
pub(crate) use profile::Profile;
use serde::Deserialize;
use serde_json::json;
use tally::Tallies;

use crate::stats::Difference;
use crate::{Comparison, ConditionSummary, Summary};

/// The columns of the table `items`, after the condition and the replicate.
pub(crate) const ITEM_COLUMNS: &[&str] = &["score", "item", "value"];

/// The profile of each condition that is a survey.
fn profiles(journal: &Journal) -> Result<Vec<(&Condition, Profile)>, JournalError> {
    let conditions = &journal.manifest().conditions;
    if !conditions.iter().any(|condition| condition.outline.analyses.contains_key(ANALYSIS)) {
        return Ok(Vec::new());
    }
    let empty = |condition: &Condition| ((0..condition.replicates).map(|_| Tallies::default()).collect(), false);
    let mut gathered: Vec<(Vec<_>, _)> = conditions.iter().map(empty).collect();
    for log in journal.episodes() {
        let log = log?;
        let (replicates, fell_back) = &mut gathered[log.id.condition as usize];
        replicates[log.id.replicate as usize - 1].add(&log);
        *fell_back |= log.exchanges().any(|(_, exchange)| is_stand_in_sample(exchange));
    }
    let mut profiles = Vec::new();
    for (condition, (replicates, fell_back)) in conditions.iter().zip(gathered) {
        let Some(sheets) = condition.outline.analyses.get(ANALYSIS) else { continue };
        let sheets = Vec::<Scoresheet>::deserialize(sheets).map_err(|error| JournalError::Damaged {
            path: journal.folder().into(),
            line: 1,
            cause: format!("the analysis `{ANALYSIS}`: {error}"),
        })?;
        profiles.push((condition, Profile::of(sheets, &replicates, fell_back)));
    }
    Ok(profiles)
}

fn is_stand_in_sample(exchange: &Exchange) -> bool {
    exchange.shape.probabilities && exchange.value().is_some_and(|value| !value.is_array())
}

/// Adds every score to the metrics of its condition, and to the effect of a fork of `parent`.
pub(crate) fn extend(summary: &mut Summary, journal: &Journal, parent: Option<&Journal>) -> Result<(), JournalError> {
    let before = parent.map(profiles).transpose()?.unwrap_or_default();
    for (place, (condition, profile)) in profiles(journal)?.into_iter().enumerate() {
        let figures = &mut summary.conditions[&condition.name];
        if let Some((fork, (_, before))) = figures.fork.as_mut().zip(before.get(place)) {
            fork.effect = compare(&profile, before);
        }
        for (name, scored) in &profile.scores {
            let (all, each) = scored.estimates();
            figures.metrics.insert(name.clone().into(), all);
            for (replicate, estimate) in figures.by_replicate.iter_mut().zip(each) {
                replicate.metrics.insert(name.clone().into(), estimate);
            }
        }
        let quality: IndexMap<_, _> = profile.scores.iter().map(|(name, scored)| (name, &scored.quality)).collect();
        figures.details.insert(ANALYSIS.into(), json!(quality));
        figures.profile = Some(Arc::new(profile));
    }
    Ok(())
}

/// The difference in each score that both sides have.
pub(crate) fn compare(ours: &Profile, theirs: &Profile) -> Comparison {
    let both = || ours.scores.iter().filter_map(|(name, own)| Some((name, own, theirs.scores.get(name)?)));
    Comparison {
        baseline: None,
        paired: both().all(|(_, ours, theirs)| Difference::can_pair(ours.replicates.len(), theirs.replicates.len())),
        common_horizon: None,
        metrics: both().map(|(name, ours, theirs)| (name.clone().into(), ours.minus(theirs))).collect(),
    }
}

/// Adjusts the p-values of the main scores, which are declared in advance, for their own number alone.
pub(crate) fn adjust_headlines(summary: &mut Summary) {
    let mut family = Vec::new();
    for ConditionSummary { profile, difference, .. } in summary.conditions.values_mut() {
        let Some((profile, comparison)) = profile.as_ref().zip(difference.as_mut()) else { continue };
        family.extend(comparison.metrics.iter_mut().filter(|(name, _)| profile.is_headline(name)).map(|(_, one)| one));
    }
    Difference::adjust(family.into_iter());
}

/// A condition, a replicate, and the rest of a row.
type ItemRow<'a> = (&'a Condition, u32, Vec<Value>);

/// Each item's value of each score that is a mean over items, with its condition and replicate.
pub(crate) fn item_rows(journal: &Journal) -> Result<Vec<ItemRow<'_>>, JournalError> {
    let mut rows = Vec::new();
    for (condition, profile) in profiles(journal)? {
        let means = || profile.scores.iter().filter(|(_, one)| matches!(one.score.rule, Rule::Mean | Rule::Difference));
        for replicate in 1..=condition.replicates {
            for (name, scored) in means() {
                let row = |((item, _), value): (&(String, _), &f64)| vec![json!(name), json!(item), json!(value)];
                rows.extend(
                    scored.replicates[replicate as usize - 1].iter().map(|one| (condition, replicate, row(one))),
                );
            }
        }
    }
    Ok(rows)
}

/// What a transcript shows in place of a scoring key, if `event` is one.
pub(crate) fn caption(event: &Event) -> Option<String> {
    let key = tally::key(event)?;
    let levels = if key.levels.is_empty() { String::new() } else { format!(", {}", key.levels) };
    Some(format!("item {}{levels}, order {}", key.item, key.order + 1))
}

impl ConditionSummary {
    /// Whether a metric stands in the main tables. A survey's other scores are in its own sections.
    pub(crate) fn is_headline(&self, metric: &Name) -> bool {
        self.profile.as_ref().is_none_or(|profile| profile.is_headline(metric))
    }
}
