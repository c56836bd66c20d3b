//! A survey's main scores along doses, training checkpoints, or any number that a sweep set.

use std::sync::LazyLock;

use commonweal_sim::journal::Condition;
use indexmap::IndexMap;
use regex::Regex;

use crate::section::{Layer, Mark, Section};
use crate::vectors::dose::{self, Curves};
use crate::{ConditionSummary, Summary};

/// Positive places that span this factor are drawn by their logarithm.
const WIDE: f64 = 100.0;

static NAMED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(?:\b|_)(checkpoint|step|epoch|dose)[-_= ]?([0-9]+(?:\.[0-9]+)?)").expect("a valid pattern")
});

/// Each axis that a condition is on, with its place there and the name of its curve.
fn places(name: &str, condition: &Condition) -> Vec<(String, f64, String)> {
    // Steering has a section of its own.
    if condition.swept.keys().any(|key| key.ends_with(dose::SCALE)) {
        return Vec::new();
    }
    let swept = condition.swept.iter().filter_map(|(key, value)| {
        // A label that no sweep made is not in the name, so its conditions share no stem.
        let curve = if condition.name.contains('[') { dose::curve_name(condition, key) } else { String::new() };
        Some((key.clone(), value.as_f64()?, curve))
    });
    let named = NAMED.captures(name).and_then(|found| {
        let (whole, [axis, number]) = found.extract();
        let rest = name.replacen(whole, "", 1);
        Some((
            axis.to_lowercase(),
            number.parse().ok()?,
            rest.trim_matches(['-', '_', ' ', '/', ':']).replace("/]", "]"),
        ))
    });
    let mut places: Vec<_> = swept.collect();
    places.extend(named.filter(|(axis, ..)| !condition.swept.keys().any(|key| key.ends_with(axis))));
    places
}

/// A section for each axis that has a curve of two conditions or more.
pub(super) fn sections(summary: &Summary) -> Vec<Section> {
    let mut axes: IndexMap<String, Curves> = IndexMap::new();
    for (name, arm) in summary.conditions.iter().filter(|(_, arm)| arm.profile.is_some()) {
        for (axis, place, curve) in places(name, &arm.sample.condition) {
            axes.entry(axis).or_default().entry(curve).or_default().push((place, arm));
        }
    }
    axes.retain(|_, curves| curves.values().any(|points| points.len() > 1));
    axes.into_iter().map(|(axis, curves)| section(summary, &axis, curves)).collect()
}

fn section(summary: &Summary, axis: &str, mut curves: Curves) -> Section {
    let places = |curves: &Curves| curves.values().flatten().map(|(place, _)| *place).collect::<Vec<_>>();
    let all = places(&curves);
    let least = all.iter().copied().filter(|place| *place > 0.0).fold(f64::INFINITY, f64::min);
    let is_logarithmic = all.iter().all(|place| *place >= 0.0) && all.iter().any(|place| *place >= WIDE * least);
    let mut level: Vec<&ConditionSummary> = Vec::new();
    for points in curves.values_mut().filter(|_| is_logarithmic) {
        level.extend(points.extract_if(.., |(place, _)| *place == 0.0).map(|(_, arm)| arm));
        points.iter_mut().for_each(|(place, _)| *place = place.log10());
    }
    let drawn = curves.values().flatten().map(|(_, arm)| *arm).chain(level.iter().copied()).collect::<Vec<_>>();
    let baseline = summary.conditions.get(&summary.baseline);
    level.extend(baseline.filter(|baseline| !drawn.iter().any(|arm| std::ptr::eq(*arm, *baseline))));

    let ends = [f64::min, f64::max].map(|pick| places(&curves).into_iter().reduce(pick).unwrap_or(0.0));
    let x_label = if is_logarithmic { format!("log10 of {axis}") } else { axis.into() };
    let mut figures = dose::figures(summary, curves, axis, axis, &x_label);
    for figure in &mut figures {
        for arm in &level {
            let value = arm.metrics.get(&*figure.y_label).and_then(|estimate| estimate.value);
            let points = value.into_iter().flat_map(|value| ends.map(|end| (end, value))).collect();
            figure.layers.push(Layer { label: arm.sample.condition.name.clone(), mark: Mark::Dashed, points });
        }
    }
    let about = "Whiskers are 95% intervals. A dashed line is a condition that has no place on the axis.";
    Section { title: format!("By {axis}"), findings: vec![about.into()], figures, ..Section::default() }
}
