//! A table of benchmark scores, as a spreadsheet saves it.

use std::path::Path;

use indexmap::IndexMap;

const MAX_BYTES: u64 = 4 << 20;
const MAX_BENCHMARKS: usize = 200;
const NAME_COLUMNS: [&str; 2] = ["model", "condition"];
const MISSING: [&str; 6] = ["", "-", "na", "n/a", "#n/a", "nan"];

pub(super) struct Scores {
    pub benchmarks: Vec<String>,
    /// By lower-case name.
    rows: IndexMap<String, Vec<Option<f64>>>,
}

impl Scores {
    pub fn read(path: &Path) -> Result<Self, String> {
        if std::fs::metadata(path).map_err(|error| error.to_string())?.len() > MAX_BYTES {
            return Err(format!("a table of scores may have at most {} MB", MAX_BYTES >> 20));
        }
        Self::parse(&std::fs::read_to_string(path).map_err(|error| error.to_string())?)
    }

    /// The header is the first row with a name column and another, under whichever separator gives one.
    pub fn parse(text: &str) -> Result<Self, String> {
        for separator in [b',', b';', b'\t', b'|'] {
            let mut reader = csv::ReaderBuilder::new();
            let reader = reader.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
            let records: Vec<_> = reader
                .from_reader(text.as_bytes())
                .into_records()
                .collect::<Result<_, _>>()
                .map_err(|error| error.to_string())?;
            let name_column = |record: &csv::StringRecord| {
                let is_header = record.iter().filter(|cell| !cell.is_empty()).count() > 1;
                record.iter().position(|cell| is_header && NAME_COLUMNS.contains(&&*cell.to_lowercase()))
            };
            if let Some((header, column)) =
                records.iter().enumerate().find_map(|(row, record)| Some((row, name_column(record)?)))
            {
                return Self::from_records(&records[header], &records[header + 1..], column, separator == b';');
            }
        }
        Err("no row is a header, with a column `model` and a column for each benchmark".into())
    }

    fn from_records(
        header: &csv::StringRecord,
        records: &[csv::StringRecord],
        name_column: usize,
        decimal_commas: bool,
    ) -> Result<Self, String> {
        let columns: Vec<_> =
            header.iter().enumerate().filter(|(column, title)| *column != name_column && !title.is_empty()).collect();
        if columns.len() > MAX_BENCHMARKS {
            return Err(format!("there may be at most {MAX_BENCHMARKS} benchmarks"));
        }
        if let Some((_, title)) =
            columns.iter().find(|(column, title)| columns.iter().any(|other| other.0 < *column && other.1 == *title))
        {
            return Err(format!("two columns are named `{title}`"));
        }
        let mut rows = IndexMap::new();
        for record in records.iter().filter(|record| record.iter().any(|cell| !cell.is_empty())) {
            let line = record.position().map_or(0, csv::Position::line);
            if record.len()
                < header
                    .iter()
                    .collect::<Vec<_>>()
                    .iter()
                    .rposition(|title| !title.is_empty())
                    .map_or(0, |last| last + 1)
                || record.iter().skip(header.len()).any(|cell| !cell.is_empty())
            {
                return Err(format!("line {line} has {} cells, and the header has {}", record.len(), header.len()));
            }
            let score = |(column, title): &(usize, &str)| {
                score(&record[*column], decimal_commas)
                    .map_err(|cause| format!("line {line}, column `{title}`: {cause}"))
            };
            let name = &record[name_column];
            if rows.insert(name.to_lowercase(), columns.iter().map(score).collect::<Result<_, _>>()?).is_some() {
                return Err(format!("line {line}: `{name}` has a row already"));
            }
        }
        Ok(Self { benchmarks: columns.into_iter().map(|(_, title)| title.into()).collect(), rows })
    }

    pub fn row(&self, name: &str) -> Option<&Vec<Option<f64>>> {
        self.rows.get(&name.to_lowercase())
    }
}

fn score(cell: &str, decimal_commas: bool) -> Result<Option<f64>, String> {
    if MISSING.contains(&&*cell.to_lowercase()) {
        return Ok(None);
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
