//! The rows of a CSV or JSON Lines file, as text under lower-case column names.

use std::collections::HashMap;
use std::path::Path;

use commonweal_analysis::Sheet;
use serde_json::Value;

const MAX_BYTES: u64 = 256 << 20;

pub(crate) struct Record {
    #[cfg_attr(not(feature = "local"), expect(dead_code, reason = "only local commands name lines"))]
    pub line: u64,
    cells: HashMap<String, String>,
}

impl Record {
    /// The first of these columns that is not blank.
    pub fn get(&self, columns: &[&str]) -> Option<&str> {
        columns
            .iter()
            .find_map(|column| self.cells.get(*column).map(String::as_str).filter(|cell| !cell.trim().is_empty()))
    }
}

pub(crate) fn read_text(path: &Path) -> Result<String, String> {
    if std::fs::metadata(path).map_err(|error| error.to_string())?.len() > MAX_BYTES {
        return Err(format!("a file of texts may have at most {} MB", MAX_BYTES >> 20));
    }
    match encoding_rs::UTF_8.decode(&std::fs::read(path).map_err(|error| error.to_string())?) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err("it is not UTF-8; save it as CSV UTF-8".into()),
    }
}

/// The rows of the file at `path`.
pub(crate) fn read(path: &Path, known: &[&str]) -> Result<Vec<Record>, String> {
    parse(&read_text(path)?, known)
}

/// A CSV's header is its first row with two of the `known` columns, or else its first row of just one of them.
pub(crate) fn parse(text: &str, known: &[&str]) -> Result<Vec<Record>, String> {
    if text.trim_start().starts_with(['{', '[']) {
        return from_json(text);
    }
    let titles = |row: &csv::StringRecord| row.iter().filter(|cell| known.contains(&&*cell.to_lowercase())).count();
    let sheet = match Sheet::find(text, |row| titles(row) > 1)? {
        None => Sheet::find(text, |row| titles(row) == 1)?,
        found => found,
    };
    let no_header = || format!("no row is a header, with columns among `{}`", known.join("`, `"));
    let Sheet { header, rows, .. } = sheet.ok_or_else(no_header)?;
    let header: Vec<_> = header.iter().map(str::to_lowercase).collect();
    if let Some(title) = known.iter().find(|title| header.iter().filter(|other| other == title).count() > 1) {
        return Err(format!("two columns are named `{title}`"));
    }
    let record = |row| Record {
        line: Sheet::line(row),
        cells: header.iter().cloned().zip(row.iter().map(Into::into)).collect(),
    };
    // Files that were joined end to end repeat their header.
    Ok(rows.iter().filter(|row| !row.iter().map(str::to_lowercase).eq(header.iter().cloned())).map(record).collect())
}

/// Objects one after another, or lists of them.
fn from_json(text: &str) -> Result<Vec<Record>, String> {
    let (mut records, mut values) = (Vec::new(), serde_json::Deserializer::from_str(text).into_iter::<Value>());
    let (mut line, mut counted) = (1, 0);
    while let Some(value) = values.next() {
        let value = value.map_err(|error| error.to_string())?;
        line += text[counted..values.byte_offset()].matches('\n').count() as u64;
        counted = values.byte_offset();
        for object in if let Value::Array(list) = value { list } else { vec![value] } {
            let Value::Object(fields) = object else { return Err(format!("line {line} is not a JSON object")) };
            let cell = |(key, value): (String, Value)| match value {
                Value::String(text) => Some((key.trim().to_lowercase(), text)),
                Value::Bool(_) | Value::Number(_) => Some((key.trim().to_lowercase(), value.to_string())),
                _ => None,
            };
            records.push(Record { line, cells: fields.into_iter().filter_map(cell).collect() });
        }
    }
    Ok(records)
}
