//! From a study's `instruments`, which are names and paths, to a survey that holds their content.

mod items;

use std::path::Path;

use commonweal_input::read_text;
use commonweal_input::records::MAX_MEGABYTES;
use commonweal_scenarios::survey::{Instrument, Survey};
use commonweal_sim::{Game, Stream};
use include_dir::{Dir, include_dir};
use toml::{Table, Value};

use crate::error::unknown;
use crate::study::{Problem, line_of, merged, strict};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/instruments");

/// How many files may build on one another.
const MAX_DEPTH: usize = 8;

/// Each built-in instrument's name and file.
pub(crate) fn built_in() -> impl Iterator<Item = (&'static str, &'static str)> {
    BUILT_IN.files().filter_map(|file| Some((file.path().to_str()?.strip_suffix(".toml")?, file.contents_utf8()?)))
}

fn is_path(name: &str) -> bool {
    name.contains(['.', '/', '\\'])
}

/// Makes the paths in a survey's settings absolute.
pub(crate) fn anchor(settings: &mut Table, folder: &Path) {
    match settings.get_mut("instruments") {
        Some(Value::Array(entries)) => entries.iter_mut().for_each(|entry| anchor_entry(entry, folder)),
        Some(entry) => anchor_entry(entry, folder),
        None => {}
    }
}

fn anchor_entry(entry: &mut Value, folder: &Path) {
    let anchor = |name: &mut String| {
        if let Ok(path) = std::path::absolute(folder.join(&*name)) {
            *name = path.to_string_lossy().into();
        }
    };
    match entry {
        Value::String(name) if is_path(name) => anchor(name),
        Value::Table(table) => {
            if let Some(Value::String(file)) = table.get_mut("items") {
                anchor(file);
            }
            table.get_mut("from").filter(|from| from.is_str()).into_iter().for_each(|from| anchor_entry(from, folder));
        }
        _ => {}
    }
}

/// The game of a survey's settings, whose paths are anchored.
pub(crate) fn from_study(mut settings: Table) -> Result<Game, Problem> {
    let entries = match settings.remove("instruments") {
        Some(Value::Array(entries)) => entries,
        Some(entry) => vec![entry],
        None => Vec::new(),
    };
    let max_items = settings.remove("max_items");
    let survey: Survey = strict(settings)?;
    if entries.is_empty() {
        let cause =
            "a survey needs `instruments`, a list of files or of the names that `commonweal instruments` prints";
        return Err(cause.to_owned().into());
    }
    let max_items = limit(max_items).map_err(|cause| Problem::at(&["max_items"], cause))?;
    let load = |(place, entry): (usize, Value)| {
        load(entry, max_items).map_err(|cause| Problem::at(&["instruments", &place.to_string()], cause))
    };
    let instruments = entries.into_iter().enumerate().map(load).collect::<Result<_, _>>()?;
    Ok(Game::new(Survey { instruments, ..survey })?)
}

fn limit(max_items: Option<Value>) -> Result<Option<usize>, String> {
    let count = |value: Value| value.as_integer().and_then(|count| count.try_into().ok()).filter(|count| *count > 0);
    max_items.map(|value| count(value).ok_or("`max_items` must be a whole number from 1".into())).transpose()
}

fn load(entry: Value, max_items: Option<usize>) -> Result<Instrument, String> {
    let named = entry.as_str().or_else(|| entry.get("from")?.as_str()).map(String::from);
    let in_file = |line: Option<usize>, cause: String| match (&named, line) {
        (Some(name), Some(line)) => format!("{name}, line {line}: {cause}"),
        (Some(name), None) => format!("{name}: {cause}"),
        (None, _) => cause,
    };
    let mut table = resolve(entry, 0)?;
    let max_items = limit(table.remove("max_items")).map_err(|cause| in_file(None, cause))?.or(max_items);
    let from_file = items::take(&mut table).map_err(|cause| in_file(None, cause))?;
    let mut instrument: Instrument = strict(table).map_err(|Problem { path, cause }| {
        let text =
            named.as_ref().filter(|name| is_path(name)).and_then(|name| read_text(Path::new(name), MAX_MEGABYTES).ok());
        in_file(text.and_then(|text| line_of(&text, &path)), format!("at `{}`: {cause}", path.join(".")))
    })?;
    if let Some((items, source)) = from_file {
        (instrument.items, instrument.source) = (items, source);
    }
    instrument.check().map_err(|cause| in_file(None, cause))?;
    // The same draw for every run and seed, so that runs stay paired, and a smaller draw lies inside a larger one.
    let mut places: Vec<_> = (0..instrument.items.len()).collect();
    Stream::keyed(0, &[], &["items"]).shuffle(&mut places);
    places.truncate(max_items.unwrap_or(usize::MAX));
    places.sort_unstable();
    Ok(instrument.with_items(&places))
}

/// An entry's table, laid over that of the instrument that it is `from`.
fn resolve(entry: Value, depth: usize) -> Result<Table, String> {
    let mut table = match entry {
        _ if depth > MAX_DEPTH => return Err("its files are `from` one another in a circle".into()),
        Value::String(name) => read(&name)?,
        Value::Table(table) => table,
        _ => return Err("an instrument must be a name, a path or a table".into()),
    };
    let Some(from) = table.remove("from") else { return Ok(table) };
    let mut base = resolve(from, depth + 1)?;
    // Other items are not from where the base's were.
    if table.contains_key("items") {
        base.remove("source");
    }
    Ok(merged(base, &table))
}

fn read(name: &str) -> Result<Table, String> {
    let path = Path::new(name);
    let text = match built_in().find(|(known, _)| *known == name) {
        Some((_, text)) => text.into(),
        None if is_path(name) => read_text(path, MAX_MEGABYTES).map_err(|cause| format!("{name}: {cause}"))?,
        None => return Err(unknown("instrument", name, built_in().map(|(name, _)| name))),
    };
    let mut table: Table = text.parse().map_err(|error| format!("{name}: {error}").trim_end().to_owned())?;
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    table.entry("name").or_insert_with(|| stem.replace(|c: char| !c.is_alphanumeric() && c != '_', "-").into());
    let mut entry = Value::Table(table);
    anchor_entry(&mut entry, path.parent().unwrap_or(Path::new("")));
    entry.try_into().map_err(|error: toml::de::Error| error.to_string())
}
