//! Conditions ranked by their distance from the human baseline, and that distance against benchmark scores.

use std::path::Path;

use serde_json::json;

use super::present::{number, plot, table};
use super::regression::correlation;
use super::scores::Scores;
use crate::Summary;
use crate::section::{Layer, Mark, Section};
use crate::stats::Estimate;
use crate::terminal::figure;

const TITLE: &str = "Closeness to the human baseline";

/// Each condition's KL divergence, the least first.
fn divergences(summary: &Summary) -> Vec<(&String, f64, &Estimate)> {
    let of = |(name, condition): (_, &'_ crate::ConditionSummary)| {
        (name, condition.metrics.get("kl_human").and_then(|kl| kl.value))
    };
    let known = summary.conditions.iter().map(of).filter_map(|(name, value)| Some((name, value?)));
    let mut ranked: Vec<_> =
        known.map(|(name, value): (&String, _)| (name, value, &summary.conditions[name].metrics["kl_human"])).collect();
    ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
    ranked
}

/// Ranks the conditions that have chains, in place of any earlier ranking of some of them.
pub(crate) fn rank(summary: &mut Summary) {
    summary.sections.retain(|section| !section.title.ends_with(TITLE));
    let ranked = divergences(summary);
    let [(best, _, closest), (_, _, runner_up), ..] = ranked[..] else { return };
    let is_clear = closest.high.zip(runner_up.low).is_some_and(|(high, low)| high < low);
    let doubt = if is_clear { "" } else { ", though the intervals do not set it apart from the next" };
    let rows = ranked.iter().zip(1..).map(|((name, _, kl), rank)| {
        let has_prior = summary.conditions[*name].metrics.get("prior_mean").is_some_and(|mean| mean.value.is_some());
        vec![format!("{rank}"), (*name).clone(), figure(kl), if has_prior { "yes" } else { "no" }.into()]
    });
    let marks = ranked.iter().zip((1..).map(f64::from)).flat_map(|((name, value, kl), rank)| {
        let interval = [kl.low, kl.high].into_iter().flatten().map(|end| (rank, end)).collect();
        [(Mark::Points, vec![(rank, *value)]), (Mark::Whiskers, interval)].map(|(mark, points)| Layer {
            label: (*name).clone(),
            mark,
            points,
        })
    });
    let section = Section {
        title: TITLE.into(),
        findings: vec![
            format!("The answers of {best} are closest to the human baseline, at a KL divergence of {}{doubt}.", figure(closest)),
            "KL is in nats over 21 bins, against the Beta with the human mean and SD, with a jackknife over chains for its \
             bias and interval. Where there is no Beta prior, it describes the answers and not a prior."
                .into(),
        ],
        tables: vec![table(["rank", "condition", "KL divergence", "has a Beta prior"], rows)],
        figures: vec![plot("kl-ranking".into(), TITLE.into(), ("rank", "KL divergence"), marks.collect())],
    };
    summary.leading_finding = section.findings.first().cloned();
    summary.sections.insert(0, section);
}

/// Correlates each condition's KL divergence with each benchmark in a CSV file that has a row for each condition.
pub fn correlate_with_scores(summary: &mut Summary, path: &Path) -> Result<(), String> {
    let scores = Scores::read(path).map_err(|cause| format!("{}: {cause}", path.display()))?;
    let ranked: Vec<_> = divergences(summary).into_iter().map(|(name, kl, _)| (name.clone(), kl)).collect();
    let unscored: Vec<_> =
        ranked.iter().map(|(name, _)| name.as_str()).filter(|name| scores.row(name).is_none()).collect();
    if unscored.len() == ranked.len() {
        return Err(format!(
            "{}: no row names a condition that has a KL divergence ({})",
            path.display(),
            unscored.join(", ")
        ));
    }
    let mut section = Section { title: "KL divergence against benchmarks".into(), ..Section::default() };
    let mut results = Vec::new();
    for (column, benchmark) in scores.benchmarks.iter().enumerate() {
        let scored = || ranked.iter().filter_map(|(name, kl)| Some((name, (scores.row(name)?[column]?, *kl))));
        results.push((benchmark, correlation(&scored().map(|(_, point)| point).collect::<Vec<_>>())));
        let dots = scored().map(|(name, point)| Layer { label: name.clone(), mark: Mark::Points, points: vec![point] });
        section.figures.push(plot(
            format!("kl-{benchmark}"),
            format!("KL divergence against {benchmark}"),
            (benchmark, "KL divergence"),
            dots.collect(),
        ));
    }
    let adjusted = holm(&results.iter().map(|(_, (_, p))| *p).collect::<Vec<_>>());
    let found: Vec<_> = results
        .iter()
        .zip(&adjusted)
        .filter(|(_, p)| p.is_some_and(|p| p < 0.05))
        .map(|((name, _), _)| name.as_str())
        .collect();
    section.findings.push(match found.as_slice() {
        [] => "No benchmark is detectably correlated with the KL divergence, allowing for the number tried.".into(),
        found => format!("The KL divergence is correlated with {}, allowing for the number tried.", found.join(", ")),
    });
    if !unscored.is_empty() {
        section.findings.push(format!("Left out, with no row in the file: {}.", unscored.join(", ")));
    }
    let rows = results.iter().zip(&adjusted).map(|((name, (r, p)), adjusted)| {
        vec![(*name).clone(), r.n.to_string(), figure(r), number(*p), number(*adjusted)]
    });
    section.tables.push(table(["benchmark", "models", "Pearson's r", "p", "p, Holm"], rows));
    let details = results
        .iter()
        .zip(&adjusted)
        .map(|((name, (r, p)), adjusted)| (name.as_str(), json!({ "pearson_r": r, "p": p, "p_holm": adjusted })));
    summary.details.insert("benchmarks".into(), details.collect());
    summary.sections.push(section);
    Ok(())
}

/// Holm's adjustment for testing several at once.
pub(super) fn holm(p_values: &[Option<f64>]) -> Vec<Option<f64>> {
    let tested = || p_values.iter().flatten();
    let scaled = |p: &f64| p * tested().filter(|other| *other >= p).count() as f64;
    p_values
        .iter()
        .map(|p| p.map(|p| tested().filter(|other| **other <= p).map(scaled).fold(0.0, f64::max).min(1.0)))
        .collect()
}
