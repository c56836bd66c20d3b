//! Each metric against the strength of steering, in a run that sweeps a brain's `steer.scale`.

use commonweal_sim::Name;
use commonweal_sim::journal::{Condition, Manifest};
use indexmap::{IndexMap, IndexSet};

use super::layer;
use crate::section::{Figure, Mark, Section};
use crate::{ConditionSummary, Summary};

pub(crate) const SCALE: &str = ".steer.scale";
const RANDOM: &str = ".steer.random";

/// Each curve's conditions, with their places on an axis.
pub(crate) type Curves<'a> = IndexMap<String, Vec<(f64, &'a ConditionSummary)>>;

pub(super) fn section(summary: &Summary, manifest: &Manifest) -> Option<Section> {
    let key = manifest.conditions.iter().flat_map(|arm| arm.swept.keys()).find(|key| key.ends_with(SCALE))?;
    let mut curves = Curves::new();
    for condition in &manifest.conditions {
        let Some(scale) = condition.swept.get(key).and_then(|scale| scale.as_f64()) else { continue };
        curves.entry(curve_name(condition, key)).or_default().push((scale, &summary.conditions[&condition.name]));
    }
    let about = "Whiskers are 95% intervals. An effect that a random direction of the same norm also has is not \
                 evidence about the vector.";
    Some(Section {
        title: "Dose sweep".into(),
        findings: vec![about.into()],
        figures: figures(summary, curves, "dose", "strength of steering", "scale"),
        ..Section::default()
    })
}

/// A figure for each main metric, named `STEM-METRIC` and titled `METRIC by AXIS`.
pub(crate) fn figures(summary: &Summary, mut curves: Curves, stem: &str, axis: &str, x_label: &str) -> Vec<Figure> {
    curves.values_mut().for_each(|doses| doses.sort_by(|a, b| a.0.total_cmp(&b.0)));
    let figure = |metric: &Name| {
        let mut layers = Vec::new();
        for (name, doses) in &curves {
            let estimates = || doses.iter().filter_map(|(scale, arm)| Some((*scale, arm.metrics.get(metric)?)));
            let whiskers = estimates().filter_map(|(scale, at)| Some([(scale, at.low?), (scale, at.high?)]));
            layers.push(layer(name, Mark::Line, estimates().filter_map(|(scale, at)| Some((scale, at.value?)))));
            layers.push(layer(name, Mark::Whiskers, whiskers.flatten()));
        }
        Figure {
            name: format!("{stem}-{metric}"),
            title: format!("{metric} by {axis}"),
            x_label: x_label.into(),
            y_label: metric.to_string(),
            layers,
            ..Figure::default()
        }
    };
    let headlines = summary.conditions.values().flat_map(|arm| arm.metrics.keys().filter(|name| arm.is_headline(name)));
    let figures = headlines.collect::<IndexSet<_>>().into_iter().map(figure);
    figures.filter(|figure| figure.layers.iter().any(|layer| !layer.points.is_empty())).collect()
}

/// The condition as it was listed, with every swept value but the scale.
pub(crate) fn curve_name(condition: &Condition, scale_key: &str) -> String {
    let listed = condition.name.split('[').next().unwrap_or_default();
    let others = condition.swept.iter().filter(|(key, _)| *key != scale_key).map(|(key, value)| match value {
        seed if key.ends_with(RANDOM) && *seed == 0 => "the vector".into(),
        seed if key.ends_with(RANDOM) => format!("random direction {seed}"),
        value => format!("{key}={value}"),
    });
    [listed.to_owned()].into_iter().chain(others).collect::<Vec<_>>().join(", ")
}
