//! A table of benchmark scores, as a spreadsheet saves it.

use std::path::Path;

use commonweal_input::{Sheet, read_text};
use indexmap::IndexMap;

const MAX_MEGABYTES: u64 = 4;
const MAX_BENCHMARKS: usize = 200;
const NAME_COLUMNS: [&str; 2] = ["model", "condition"];
const MISSING: [&str; 6] = ["", "-", "na", "n/a", "#n/a", "nan"];

pub(super) struct Scores {
    pub benchmarks: Vec<String>,
    /// Columns that hold no number, such as a maker's name.
    pub skipped: Vec<String>,
    /// By lower-case name.
    rows: IndexMap<String, Vec<Option<f64>>>,
}

impl Scores {
    pub fn read(path: &Path) -> Result<Self, String> {
        Self::parse(&read_text(path, MAX_MEGABYTES)?)
    }

    /// The header is the first row with a name column and another.
    pub fn parse(text: &str) -> Result<Self, String> {
        let name_column = |record: &csv::StringRecord| {
            let is_header = record.iter().filter(|cell| !cell.is_empty()).count() > 1;
            record.iter().position(|cell| is_header && NAME_COLUMNS.contains(&&*cell.to_lowercase()))
        };
        let sheet = Sheet::find(text, |record| name_column(record).is_some())?;
        let (column, sheet) = sheet
            .and_then(|sheet| Some((name_column(&sheet.header)?, sheet)))
            .ok_or("no row is a header, with a column `model` and a column for each benchmark")?;
        Self::from_records(&sheet.header, &sheet.rows, column, sheet.separator == b';')
    }

    fn from_records(
        header: &csv::StringRecord,
        records: &[csv::StringRecord],
        name_column: usize,
        decimal_commas: bool,
    ) -> Result<Self, String> {
        let columns: Vec<_> =
            header.iter().enumerate().filter(|(column, title)| *column != name_column && !title.is_empty()).collect();
        let has_number = |(column, _): &(usize, &str)| {
            records.iter().any(|record| {
                record[*column].trim_start_matches(['-', '+', '.']).starts_with(|c: char| c.is_ascii_digit())
            })
        };
        let (columns, skipped): (Vec<_>, Vec<_>) = columns.into_iter().partition(has_number);
        if columns.len() > MAX_BENCHMARKS {
            return Err(format!("there may be at most {MAX_BENCHMARKS} benchmarks"));
        }
        if let Some((_, title)) =
            columns.iter().find(|(column, title)| columns.iter().any(|other| other.0 < *column && other.1 == *title))
        {
            return Err(format!("two columns are named `{title}`"));
        }
        let is_mixed = |(column, _): &&(usize, &str)| {
            let cells = || records.iter().map(|record| &record[*column]);
            let is_over_1 = |cell: &str| score(cell, decimal_commas).is_ok_and(|score| score.is_some_and(|n| n > 1.0));
            cells().any(|cell| cell.ends_with('%')) && cells().any(|cell| !cell.ends_with('%') && is_over_1(cell))
        };
        if let Some((_, title)) = columns.iter().find(is_mixed) {
            return Err(format!("column `{title}` has scores with and without `%`, which would differ a hundredfold"));
        }
        let mut rows = IndexMap::new();
        for record in records {
            let line = Sheet::line(record);
            let score = |(column, title): &(usize, &str)| {
                score(&record[*column], decimal_commas)
                    .map_err(|cause| format!("line {line}, column `{title}`: {cause}"))
            };
            let name = &record[name_column];
            if rows.insert(name.to_lowercase(), columns.iter().map(score).collect::<Result<_, _>>()?).is_some() {
                return Err(format!("line {line}: `{name}` has a row already"));
            }
        }
        let [benchmarks, skipped] =
            [columns, skipped].map(|columns| columns.into_iter().map(|(_, title)| title.into()).collect());
        Ok(Self { benchmarks, skipped, rows })
    }

    pub fn row(&self, name: &str) -> Option<&Vec<Option<f64>>> {
        self.rows.get(&name.to_lowercase())
    }
}

fn score(cell: &str, decimal_commas: bool) -> Result<Option<f64>, String> {
    if MISSING.contains(&&*cell.to_lowercase()) {
        return Ok(None);
    }
    if let Some(percent) = cell.strip_suffix('%') {
        return Ok(score(percent.trim_end_matches(['%', ' ']), decimal_commas)?.map(|percent| percent / 100.0));
    }
    let could_be_thousands =
        cell.split_once(',').is_some_and(|(whole, rest)| rest.len() == 3 && !whole.starts_with('0'));
    if could_be_thousands {
        return Err(format!(
            "the comma in {cell} could mark thousands or decimals; write it with none, or with a point"
        ));
    }
    let text = if decimal_commas { cell.replace(',', ".") } else { cell.into() };
    text.parse()
        .ok()
        .filter(|score: &f64| score.is_finite())
        .map(Some)
        .ok_or_else(|| format!("`{cell}` is not a plain number"))
}
