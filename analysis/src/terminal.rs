//! A summary as plain text.

use std::fmt;

use comfy_table::Table;
use comfy_table::presets::NOTHING;

use crate::stats::Estimate;
use crate::transcript::printable;
use crate::{ConditionSummary, Summary};

/// More than this do not fit across a terminal.
const CONDITIONS_ACROSS: usize = 4;

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", printable(&self.title))?;
        let conditions: Vec<_> = self.conditions.iter().collect();
        for group in conditions.chunks(CONDITIONS_ACROSS) {
            write_rows(f, condition_rows(group))?;
        }
        let header = ["brain", "questions", "asked again", "mass on valid answers"].map(String::from).to_vec();
        let brains = self.brains.iter().map(|(name, brain)| {
            let percent = |share: f64| format!("{:.1}%", 100.0 * share);
            let valid_mass = brain.valid_mass.map_or("-".into(), percent);
            vec![name.clone(), brain.questions.to_string(), percent(brain.reask_rate), valid_mass]
        });
        write_rows(f, [header].into_iter().chain(brains))?;
        writeln!(f)?;
        self.notes().try_for_each(|note| writeln!(f, "{note}"))?;
        for section in &self.sections {
            writeln!(f, "\n{}", printable(&section.title))?;
            section.findings.iter().try_for_each(|finding| writeln!(f, "- {}", printable(finding)))?;
            section.tables.iter().try_for_each(|table| write_rows(f, table.clone()))?;
        }
        Ok(())
    }
}

impl Summary {
    fn notes(&self) -> impl Iterator<Item = &'static str> {
        let any = |test: fn(&ConditionSummary) -> bool| self.conditions.values().any(test);
        let notes = [
            (any(|arm| arm.metrics.values().any(|metric| metric.low.is_some())), "Brackets hold 95% intervals."),
            (
                any(|arm| arm.metrics.values().any(|metric| metric.value.is_some() && metric.low.is_none())),
                "A figure has no interval where its episodes do not vary.",
            ),
            (any(|arm| arm.replicates > 1), "With several replicates, intervals are over the replicates' means."),
            (
                any(|arm| arm.collapsed.is_some()),
                "survival_rate is the share that reach the last round, even if they collapse in it.",
            ),
            (
                any(|arm| arm.episodes.invalid + arm.episodes.pending > 0),
                "Survival figures censor invalid and pending episodes; other figures use complete episodes only.",
            ),
        ];
        notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note)
    }
}

fn condition_rows(group: &[(&String, &ConditionSummary)]) -> Vec<Vec<String>> {
    let row = |label: &str, cell: &dyn Fn(&ConditionSummary) -> String| {
        [label.to_owned()].into_iter().chain(group.iter().map(|(_, arm)| cell(arm))).collect::<Vec<_>>()
    };
    let mut rows = vec![
        [String::new()].into_iter().chain(group.iter().map(|(name, _)| (*name).clone())).collect(),
        row("complete / invalid / pending", &|arm| {
            format!("{} / {} / {}", arm.episodes.complete, arm.episodes.invalid, arm.episodes.pending)
        }),
        row("distinct transcripts", &|arm| arm.distinct_transcripts.to_string()),
    ];
    if group.iter().any(|(_, arm)| arm.replicates > 1) {
        rows.push(row("replicates", &|arm| arm.replicates.to_string()));
    }
    if group.iter().any(|(_, arm)| arm.collapsed.is_some()) {
        rows.push(row("collapsed", &|arm| arm.collapsed.map_or("-".into(), |count| count.to_string())));
    }
    let metrics: indexmap::IndexSet<_> = group.iter().flat_map(|(_, arm)| arm.metrics.keys()).collect();
    rows.extend(metrics.into_iter().map(|name| row(name, &|arm| arm.metrics.get(name).map_or("-".into(), figure))));
    rows
}

pub(crate) fn figure(estimate: &Estimate) -> String {
    let Some(value) = estimate.value else { return "-".into() };
    let places = if value.abs() < 1.0 { 3 } else { 2 };
    match estimate.low.zip(estimate.high) {
        Some((low, high)) => format!("{value:.places$} [{low:.places$}, {high:.places$}]"),
        None => format!("{value:.places$}"),
    }
}

fn write_rows(f: &mut fmt::Formatter, rows: impl IntoIterator<Item = Vec<String>>) -> fmt::Result {
    let mut table = Table::new();
    table.load_preset(NOTHING).add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| printable(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
    writeln!(f, "\n{}", table.trim_fmt())
}
