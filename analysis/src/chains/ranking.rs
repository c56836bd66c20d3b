//! Conditions ranked by their distance from the human baseline, and that distance against benchmark scores.

use std::path::Path;

use indexmap::IndexSet;
use serde_json::json;

use super::present::{number, plot, table};
use super::regression::correlation;
use super::scores::Scores;
use crate::Summary;
use crate::section::{Layer, Mark, Section};
use crate::stats::Estimate;
use crate::terminal::figure;

const TITLE: &str = "Closeness to the human baseline";

/// The conditions that have `metric`, the least first.
fn by_least<'a>(summary: &'a Summary, metric: &str) -> Vec<(&'a String, f64, &'a Estimate)> {
    let estimates =
        summary.conditions.iter().filter_map(|(name, condition)| Some((name, condition.metrics.get(metric)?)));
    let mut ranked: Vec<_> = estimates.filter_map(|(name, estimate)| Some((name, estimate.value?, estimate))).collect();
    ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
    ranked
}

/// What an opening sentence must not leave out.
pub(super) fn caveat(without_prior: usize, all: usize, things: &str) -> String {
    if without_prior == 0 {
        String::new()
    } else {
        format!(" Of the {all} {things}, {without_prior} gave no Bayesian prior.")
    }
}

/// Ranks the conditions that have chains, in place of any earlier ranking of some of them.
/// Priors come first, by their own divergence, since that of the answers punishes a model for averaging.
pub(crate) fn rank(summary: &mut Summary) {
    summary.sections.retain(|section| !section.title.ends_with(TITLE));
    let (priors, answers) = (by_least(summary, "kl_prior"), by_least(summary, "kl_human"));
    if answers.len() < 2 {
        return;
    }
    let closest = |subject: &str, verb: &str, ranked: &[(&String, f64, &Estimate)]| {
        let (best, _, kl) = ranked[0];
        let is_clear = ranked.get(1).is_none_or(|next| kl.high.zip(next.2.low).is_some_and(|(high, low)| high < low));
        let doubt = if is_clear { "" } else { ", though the intervals do not set it apart from the next" };
        format!(
            "The {subject} of {best} {verb} closest to the human baseline, at a KL divergence of {}{doubt}.",
            figure(kl)
        )
    };
    let order: IndexSet<_> = priors.iter().chain(&answers).map(|(name, ..)| *name).collect();
    let mut findings: Vec<_> = (!priors.is_empty()).then(|| closest("prior", "is", &priors)).into_iter().collect();
    findings.push(closest("answers", "are", &answers));
    findings[0] += &caveat(order.len() - priors.len(), order.len(), "conditions");
    findings.push("The answers' divergence is the paper's measure. It overstates the distance of a model that averages, and is no prior's distance where there is no prior.".into());

    let rows = order.iter().zip(1..).map(|(name, rank)| {
        let condition = &summary.conditions[*name];
        let arms = condition.details.get("chains").and_then(|arms| arms.as_array()).into_iter().flatten();
        let verdicts: IndexSet<_> =
            arms.filter_map(|arm| Some(arm["prior"]["verdict"].as_str()?.replace('_', " "))).collect();
        let [prior, answers] = ["kl_prior", "kl_human"].map(|metric| figure(&condition.metrics[metric]));
        vec![format!("{rank}"), (*name).clone(), Vec::from_iter(verdicts).join(", "), prior, answers]
    });
    let drawn = |file: &str, subject: &str, ranked: &[(&String, f64, &Estimate)]| {
        let marks = ranked.iter().zip((1..).map(f64::from)).flat_map(|((name, value, kl), rank)| {
            let interval = [kl.low, kl.high].into_iter().flatten().map(|end| (rank, end)).collect();
            let marks = [(Mark::Points, vec![(rank, *value)]), (Mark::Whiskers, interval)];
            marks.map(|(mark, points)| Layer { label: (*name).clone(), mark, points })
        });
        let title = format!("The {subject} against the human baseline");
        (!ranked.is_empty()).then(|| plot(file.into(), title, ("rank", "KL divergence"), marks.collect()))
    };
    let section = Section {
        title: TITLE.into(),
        findings,
        tables: vec![table(["rank", "condition", "fit", "KL of the prior", "KL of the answers"], rows)],
        figures: drawn("kl-priors", "priors", &priors)
            .into_iter()
            .chain(drawn("kl-answers", "answers", &answers))
            .collect(),
    };
    summary.leading_finding = section.findings.first().cloned();
    summary.sections.insert(0, section);
}

/// Correlates each condition's KL divergence with each benchmark in a CSV file that has a row for each condition.
pub fn correlate_with_scores(summary: &mut Summary, path: &Path) -> Result<(), String> {
    let scores = Scores::read(path).map_err(|cause| format!("{}: {cause}", path.display()))?;
    let ranked: Vec<_> = by_least(summary, "kl_human").into_iter().map(|(name, kl, _)| (name.clone(), kl)).collect();
    let unscored: Vec<_> =
        ranked.iter().map(|(name, _)| name.as_str()).filter(|name| scores.row(name).is_none()).collect();
    if unscored.len() == ranked.len() {
        return Err(format!(
            "{}: no row names a condition that has a KL divergence ({})",
            path.display(),
            unscored.join(", ")
        ));
    }
    let mut section = Section { title: "The answers' KL divergence against benchmarks".into(), ..Section::default() };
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
        [] if adjusted.iter().all(Option::is_none) => "Too few models have differing scores for a test.".into(),
        [] => "No benchmark is detectably correlated with the KL divergence, allowing for the number tried.".into(),
        found => format!("The KL divergence is correlated with {}, allowing for the number tried.", found.join(", ")),
    });
    if !scores.skipped.is_empty() {
        section.findings.push(format!("Columns with no number were skipped: {}.", scores.skipped.join(", ")));
    }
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

/// Holm's adjustment over the tests that could be made.
pub(super) fn holm(p_values: &[Option<f64>]) -> Vec<Option<f64>> {
    let mut adjusted = crate::stats::holm(&p_values.iter().flatten().copied().collect::<Vec<_>>()).into_iter();
    p_values.iter().map(|p| p.and_then(|_| adjusted.next())).collect()
}
