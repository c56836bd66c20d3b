//! The plots that any scenario gets: its metrics, its series, its survival and its seats.

use std::collections::HashMap;

use commonweal_sim::{Name, Seat};
use indexmap::IndexSet;

use crate::sample::EXAMPLES;
use crate::section::{Figure, Layer, Mark, Section};
use crate::transcript::holders;
use crate::{ConditionSummary, Summary};

/// As many as can be told apart by colour.
const CONDITIONS_IN_A_PLOT: usize = 8;
const CONDITIONS_PLOTTED: usize = 32;
const SERIES_PLOTTED: usize = 12;
const SEATS_PLOTTED: usize = 12;
/// Beyond this many, bars are too thin to read and become lines.
const MOST_BARS: usize = 90;

type Arm<'a> = (&'a String, &'a ConditionSummary);

pub(super) fn sections(summary: &Summary) -> Vec<Section> {
    let arms: Vec<_> = summary.conditions.iter().take(CONDITIONS_PLOTTED).collect();
    let groups = || arms.chunks(CONDITIONS_IN_A_PLOT);
    let most_series = arms.iter().map(|(_, arm)| arm.sample.series.len().max(arm.sample.seat_series.len())).max();
    let is_cut = summary.conditions.len() > arms.len() || most_series > Some(SERIES_PLOTTED);
    let section = |title: &str, about: String, figures: Vec<Figure>| {
        let limit = format!("Only the first {CONDITIONS_PLOTTED} conditions and {SERIES_PLOTTED} series are plotted.");
        let findings = [about].into_iter().chain(is_cut.then_some(limit)).collect();
        let figures = figures.into_iter().filter(|figure| figure.layers.iter().any(|layer| !layer.points.is_empty()));
        Section { title: title.into(), findings, figures: figures.collect(), ..Section::default() }
    };
    let sections = [
        section(
            "Over time",
            format!(
                "A bold line is the mean over the episodes still being played, so it can rise when the worst drop out. \
                 Faint lines are single episodes, about the first {EXAMPLES} of each condition."
            ),
            groups().flat_map(|group| trajectories(group).into_iter().chain([survival(group)])).collect(),
        ),
        section(
            "By seat",
            "Means over the episodes still being played.".into(),
            on_shared_scales(arms.iter().flat_map(|arm| by_seat(*arm)).collect()),
        ),
        section(
            "Metrics",
            "Dots are estimates, whiskers are 95% intervals, and rings are replicates.".into(),
            groups().filter(|_| arms.len() > 1).flat_map(metrics).collect(),
        ),
    ];
    sections.into_iter().filter(|section| !section.figures.is_empty()).chain(crate::survey::sections(summary)).collect()
}

fn layer(label: &str, mark: Mark, points: impl IntoIterator<Item = (f64, f64)>) -> Layer {
    Layer { label: label.into(), mark, points: points.into_iter().collect() }
}

fn round_name((_, arm): Arm) -> String {
    arm.sample.condition.outline.round_name.to_string()
}

fn trajectories(arms: &[Arm]) -> Vec<Figure> {
    // The series of a further analysis are its raw material, and it draws its own plots.
    let plain = arms.iter().filter(|(_, arm)| arm.sample.condition.outline.analyses.is_empty());
    let names: IndexSet<_> = plain.flat_map(|(_, arm)| arm.sample.series.keys()).collect();
    let figure = |name: &Name| {
        let (mut layers, mut examples) = (Vec::new(), Vec::new());
        for (label, arm) in arms {
            let series = arm.sample.series.get(name);
            layers.push(layer(label, Mark::Line, series.map(|series| series.means()).unwrap_or_default()));
            let episodes = series.iter().flat_map(|series| series.examples.values());
            examples.extend(episodes.map(|points| layer(label, Mark::Faint, points.iter().copied())));
        }
        layers.extend(examples);
        let x_label = round_name(arms[0]);
        Figure {
            name: name.to_string(),
            title: format!("{name} by {x_label}"),
            x_label,
            y_label: name.to_string(),
            y_reaches: None,
            layers,
        }
    };
    names.into_iter().take(SERIES_PLOTTED).map(figure).collect()
}

fn survival(arms: &[Arm]) -> Figure {
    let curve = |(label, arm): &Arm| {
        let curve = arm.survival.iter().flat_map(|survival| survival.curve.iter().copied());
        layer(label, Mark::Step, (0u32..).map(f64::from).zip(curve))
    };
    Figure {
        name: "survival".into(),
        title: "Survival (Kaplan-Meier)".into(),
        x_label: round_name(arms[0]),
        y_label: "share not collapsed".into(),
        y_reaches: None,
        layers: arms.iter().map(curve).collect(),
    }
}

fn by_seat(named @ (label, arm): Arm) -> impl Iterator<Item = Figure> {
    let condition = &arm.sample.condition;
    arm.sample.seat_series.iter().take(SERIES_PLOTTED).map(move |(name, seats)| {
        let means: Vec<_> = seats.iter().take(SEATS_PLOTTED).map(|series| series.means()).collect();
        let mark = if means.iter().map(Vec::len).sum::<usize>() <= MOST_BARS { Mark::Grouped } else { Mark::Line };
        let seat = |(place, points)| {
            layer(&format!("{} ({})", condition.outline.seats[place], holders(condition, Seat(place))), mark, points)
        };
        let limit = if seats.len() > SEATS_PLOTTED { format!(", first {SEATS_PLOTTED} seats") } else { String::new() };
        Figure {
            name: format!("{name}-by-seat-{label}"),
            title: format!("{name} by seat: {label}{limit}"),
            x_label: round_name(named),
            y_label: name.to_string(),
            y_reaches: None,
            layers: means.into_iter().enumerate().map(seat).collect(),
        }
    })
}

fn on_shared_scales(mut figures: Vec<Figure>) -> Vec<Figure> {
    let mut tops = HashMap::new();
    for figure in &figures {
        for (_, y) in figure.layers.iter().flat_map(|layer| &layer.points) {
            tops.entry(figure.y_label.clone()).and_modify(|top| *top = y.max(*top)).or_insert(*y);
        }
    }
    figures.iter_mut().for_each(|figure| figure.y_reaches = tops.get(&figure.y_label).copied());
    figures
}

fn metrics(arms: &[Arm]) -> Vec<Figure> {
    let declared = arms.iter().flat_map(|(_, arm)| &arm.sample.condition.outline.metrics);
    let names: IndexSet<_> = declared.map(|metric| &metric.name).collect();
    let figure = |name: &Name| {
        let marks = |(place, (label, arm)): (u32, &Arm)| {
            let (at, estimate) = (|y| (f64::from(place), y), arm.metrics.get(name).copied().unwrap_or_default());
            let replicates = arm.by_replicate.iter().filter_map(|one| one.metrics.get(name)?.value);
            [
                layer(label, Mark::Points, estimate.value.map(at)),
                layer(label, Mark::Whiskers, estimate.low.into_iter().chain(estimate.high).map(at)),
                layer(label, Mark::Rings, replicates.map(at)),
            ]
        };
        let layers = (1..).zip(arms).flat_map(marks).collect();
        Figure {
            name: name.to_string(),
            title: name.to_string(),
            x_label: String::new(),
            y_label: name.to_string(),
            y_reaches: None,
            layers,
        }
    };
    names.into_iter().map(figure).collect()
}
