//! A list of records, from CSV, JSON Lines, a JSON list or YAML.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use serde_json::{Map, Value};

use crate::{Sheet, read_text};

/// The size of a file of texts, items or statements.
pub const MAX_MEGABYTES: u64 = 256;

/// Where a record is in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The line that it starts on, from 1.
    Line(u64),
    /// Its number in a list, from 1.
    Entry(u64),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Entry(number) => write!(f, "entry {number}"),
        }
    }
}

/// What a column is known by: `Reverse scored?` and `reverse-scored` are `reverse_scored`.
fn column_key(title: &str) -> String {
    title.trim().trim_end_matches('?').to_lowercase().replace([' ', '-'], "_")
}

/// One row or object. Letter case does not matter in a column's name, and a space or a hyphen is an underscore.
#[derive(Debug)]
pub struct Record {
    /// For errors.
    pub place: Place,
    cells: HashMap<String, String>,
    lists: HashMap<String, Vec<Value>>,
}

impl Record {
    /// The first of these columns that is not blank. A list `name` also gives `name_1`, `name_2` and so on.
    pub fn get(&self, columns: &[&str]) -> Option<&str> {
        columns
            .iter()
            .filter_map(|column| self.cells.get(&column_key(column)))
            .map(String::as_str)
            .find(|cell| !cell.trim().is_empty())
    }

    /// The list in this column, as it was written.
    pub fn list(&self, column: &str) -> Option<&[Value]> {
        self.lists.get(&column_key(column)).map(Vec::as_slice)
    }

    fn of_object(place: Place, fields: Map<String, Value>) -> Self {
        let text = |value: Value| match value {
            Value::String(text) => Some(text),
            Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
            _ => None,
        };
        let (mut cells, mut lists) = (HashMap::new(), HashMap::new());
        for (key, value) in fields {
            let key = column_key(&key);
            match value {
                Value::Array(list) => {
                    let plain = (1..).zip(&list).filter(|(_, one)| !one.is_object());
                    cells.extend(plain.filter_map(|(k, one)| Some((format!("{key}_{k}"), text(one.clone())?))));
                    lists.insert(key, list);
                }
                one => cells.extend(text(one).map(|text| (key, text))),
            }
        }
        Self { place, cells, lists }
    }
}

/// The records of the file at `path`, of at most [`MAX_MEGABYTES`]. `known` is as for [`parse`].
pub fn read(path: &Path, known: &[&str]) -> Result<Vec<Record>, String> {
    read_within(MAX_MEGABYTES, path, known)
}

/// The same, under another limit.
pub fn read_within(megabytes: u64, path: &Path, known: &[&str]) -> Result<Vec<Record>, String> {
    parse(path, &read_text(path, megabytes)?, known)
}

/// The records in `text`, which is the content of `path`. The header of a CSV file is its first row with two of the
/// `known` columns or, failing that, with one.
pub fn parse(path: &Path, text: &str, known: &[&str]) -> Result<Vec<Record>, String> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("yaml" | "yml") => from_yaml(text),
        Some("json" | "jsonl" | "ndjson") => from_json(text),
        _ if text.trim_start().starts_with(['{', '[']) => from_json(text),
        _ => from_sheet(text, known),
    }
}

fn from_sheet(text: &str, known: &[&str]) -> Result<Vec<Record>, String> {
    let known: Vec<_> = known.iter().map(|title| column_key(title)).collect();
    let titles = |row: &csv::StringRecord| {
        let cells: Vec<_> = row.iter().map(column_key).collect();
        known.iter().filter(|title| cells.contains(title)).count()
    };
    let sheet = match Sheet::find(text, |row| titles(row) > 1)? {
        None => Sheet::find(text, |row| titles(row) == 1)?,
        found => found,
    };
    let no_header = || format!("no row is a header, with columns among `{}`", known.join("`, `"));
    let Sheet { header, rows, .. } = sheet.ok_or_else(no_header)?;
    let header: Vec<_> = header.iter().map(column_key).collect();
    if let Some(title) = known.iter().find(|title| header.iter().filter(|other| other == title).count() > 1) {
        return Err(format!("two columns are named `{title}`"));
    }
    let record = |row: csv::StringRecord| Record {
        place: Place::Line(Sheet::line(&row)),
        cells: header.iter().cloned().zip(row.iter().map(Into::into)).collect(),
        lists: HashMap::new(),
    };
    Ok(rows.into_iter().map(record).collect())
}

/// Objects one after another, or lists of them.
fn from_json(text: &str) -> Result<Vec<Record>, String> {
    let (mut records, mut values) = (Vec::new(), serde_json::Deserializer::from_str(text).into_iter::<Value>());
    let (mut line, mut counted) = (1, 0);
    loop {
        let start = text.len() - text[values.byte_offset()..].trim_start().len();
        line += text[counted..start].matches('\n').count() as u64;
        counted = start;
        let Some(value) = values.next() else { return Ok(records) };
        let value = value.map_err(|error| format!("line {line} does not start whole JSON: {error}"))?;
        let is_alone = records.is_empty() && text[values.byte_offset()..].trim_start().is_empty();
        add_objects(if is_alone { unwrapped(value) } else { value }, line, &mut records)?;
    }
}

fn from_yaml(text: &str) -> Result<Vec<Record>, String> {
    // The text "No" is not false.
    let options = serde_saphyr::options! { strict_booleans: true };
    let value = serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())?;
    let mut records = Vec::new();
    add_objects(unwrapped(value), 1, &mut records)?;
    Ok(records)
}

/// A whole file's list of objects may stand under the key `items`.
fn unwrapped(mut file: Value) -> Value {
    let is_list = |items: &&mut Value| items.as_array().is_some_and(|items| items.iter().all(Value::is_object));
    file.get_mut("items").filter(is_list).map(Value::take).unwrap_or(file)
}

fn add_objects(value: Value, line: u64, records: &mut Vec<Record>) -> Result<(), String> {
    let mut add = |(place, value)| match value {
        Value::Object(fields) => {
            records.push(Record::of_object(place, fields));
            Ok(())
        }
        _ => Err(format!("{place} is not an object with named fields")),
    };
    match value {
        Value::Array(list) => (1..).map(Place::Entry).zip(list).try_for_each(add),
        one => add((Place::Line(line), one)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(file: &str) -> Result<Vec<String>, String> {
        let line = |record: &Record| format!("{}: {}", record.place, record.get(&["text"]).unwrap_or_default());
        Ok(parse(Path::new("items"), file, &["id", "text"])?.iter().map(line).collect())
    }

    #[test]
    fn every_form_gives_the_same_records_and_says_where_they_were() {
        for (file, first, second) in [
            ("id,text\n1,\"a, \"\"b\"\"\nc\"\n2,d", "line 2", "line 4"),
            ("My items\n Text ;ID;\n\"a, \"\"b\"\"\nc\" ;1;\n;;\ntext;id;\n d ;2;\n", "line 3", "line 7"),
            ("\n{\"Text\":\n\"a, \\\"b\\\"\\nc\"}\n\n{\"text\": \"d\", \"items\": [{}]}\n", "line 2", "line 5"),
            ("[{\"text\": \"a, \\\"b\\\"\\nc\"},\n{\"text\": \"d\"}]", "entry 1", "entry 2"),
        ] {
            assert_eq!(texts(file).unwrap(), [format!("{first}: a, \"b\"\nc"), format!("{second}: d")], "{file}");
        }
    }

    #[test]
    fn a_text_that_holds_a_title_is_not_the_header() {
        for (file, text) in [
            ("doc\ttext\n1\ta\n2\timages, text, and sound\n", "images, text, and sound"),
            ("doc\ttext\n1\ta\n2\t\"b\ntext\nc\"\n", "b\ntext\nc"),
            ("doc,text\n1,a\n2,\"b\n| Text | Text |\"\n", "b\n| Text | Text |"),
        ] {
            assert_eq!(texts(file).unwrap(), ["line 2: a".into(), format!("line 3: {text}")]);
        }
    }

    #[test]
    fn titles_may_be_spelled_with_spaces_and_words_stay_as_written() {
        for (name, file) in [
            ("a.csv", "Self advancing\nNo"),
            ("a.yaml", "items:\n- self_advancing: No"),
            ("a.json", "{\"items\": [{\"Self-Advancing\": \"No\"}]}"),
        ] {
            let records = parse(Path::new(name), file, &["self-advancing"]).unwrap();
            assert_eq!(records[0].get(&["self-advancing"]), Some("No"), "{name}");
        }
    }

    #[test]
    fn no_row_is_lost_in_silence() {
        for (file, cause) in [
            ("id,text\n1,a\n2,\"b\n3,c\n", "line 3 has a quotation mark"),
            ("id,text\n1,\"a\n2,b\n3,\"c\"\n4,d", "line 2 has a quotation mark"),
            ("id,text\n\n\n1,a, or b", "line 4 has 3 cells"),
            ("text,Text\na,b", "two columns are named `text`"),
            ("{\"text\": \"a\"}\n{\"text\": \"b\"\n{\"text\": \"c\"}", "line 2 does not start whole JSON"),
            ("[{\"text\": \"a\"}, \"b\"]", "entry 2 is not an object"),
        ] {
            assert!(texts(file).unwrap_err().starts_with(cause), "{file}: {:?}", texts(file));
        }
    }
}
