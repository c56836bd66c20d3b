//! A summary as plain text.

use std::fmt;

use comfy_table::Table;
use comfy_table::presets::NOTHING;

use crate::Summary;
use crate::section::Section;
use crate::stats::Estimate;
use crate::tables::CONDITIONS_ACROSS;
use crate::transcript::printable;

/// More than these do not fit across a terminal.
const DIFFERENCES_ACROSS: usize = 2;

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}\n\n{}", printable(&self.title), printable(&self.finding))?;
        let tables = [self.condition_tables(CONDITIONS_ACROSS), self.difference_tables(DIFFERENCES_ACROSS)].concat();
        tables.iter().chain([&self.brain_table()]).try_for_each(|table| write_rows(f, table))?;
        writeln!(f)?;
        self.notes().iter().try_for_each(|note| writeln!(f, "{note}"))?;
        self.sections.iter().try_for_each(|section| section.fmt(f))
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "\n{}", printable(&self.title))?;
        self.findings.iter().try_for_each(|finding| writeln!(f, "- {}", printable(finding)))?;
        self.tables.iter().try_for_each(|table| write_rows(f, table))
    }
}

pub(crate) fn figure(estimate: &Estimate) -> String {
    let Some(value) = estimate.value else { return "-".into() };
    let Some((low, high)) = estimate.low.zip(estimate.high) else { return number(value) };
    let places = places(value.abs().max((high - low).min(0.5)));
    format!("{value:.places$} [{low:.places$}, {high:.places$}]")
}

pub(crate) fn number(value: f64) -> String {
    format!("{value:.*}", places(value))
}

/// Enough decimals that a small value does not pass for 0.
fn places(value: f64) -> usize {
    match value.abs() {
        1.0.. => 2,
        size @ 1e-8..0.001 => (1.0 - size.log10().floor()) as usize,
        _ => 3,
    }
}

pub(crate) fn p_value(p: f64) -> String {
    if p < 0.001 { "p < 0.001".into() } else { format!("p = {p:.3}") }
}

fn write_rows(f: &mut fmt::Formatter, rows: &[Vec<String>]) -> fmt::Result {
    let mut table = Table::new();
    table.load_preset(NOTHING).add_rows(rows.iter().map(|row| row.iter().map(|cell| printable(cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
    writeln!(f, "\n{}", table.trim_fmt())
}
