//! The rows of a CSV, JSON Lines or YAML file, as text under lower-case column names.

use std::collections::HashMap;
use std::path::Path;

use commonweal_analysis::Sheet;
use serde_json::Value;

const MAX_BYTES: u64 = 256 << 20;

pub(crate) struct Record {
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
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("yaml" | "yml") => from_yaml(&read_text(path)?),
        Some(kind @ ("parquet" | "pdf" | "xlsx")) => Err(format!("a {kind} file cannot be read; save it as CSV")),
        _ => parse(&read_text(path)?, known),
    }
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
        add_objects(value, line, &mut records)?;
    }
    Ok(records)
}

/// A list of objects, alone or under the key `items`.
fn from_yaml(text: &str) -> Result<Vec<Record>, String> {
    let mut value: Value = serde_saphyr::from_str(text).map_err(|error| error.to_string())?;
    let mut records = Vec::new();
    add_objects(value.get_mut("items").map(Value::take).unwrap_or(value), 1, &mut records)?;
    Ok(records)
}

/// A list in a field `name` gives the columns `name_1`, `name_2` and so on.
fn add_objects(value: Value, line: u64, records: &mut Vec<Record>) -> Result<(), String> {
    let text = |value: Value| match value {
        Value::String(text) => Some(text),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    };
    for object in if let Value::Array(list) = value { list } else { vec![value] } {
        let Value::Object(fields) = object else { return Err(format!("line {line} is not a JSON object")) };
        let mut cells = HashMap::new();
        for (key, value) in fields {
            let key = key.trim().to_lowercase();
            match value {
                Value::Array(list) => {
                    cells.extend((1..).zip(list).filter_map(|(k, one)| Some((format!("{key}_{k}"), text(one)?))))
                }
                one => cells.extend(text(one).map(|text| (key, text))),
            }
        }
        records.push(Record { line, cells });
    }
    Ok(())
}
