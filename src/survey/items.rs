//! An instrument's items from a file of the user's, in a published layout or in columns named as its placeholders.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;

use commonweal_input::records::{self, Record};
use commonweal_scenarios::survey::{Cell, Fields, Filter, List};
use commonweal_sim::Template;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::study::strict;

/// An instrument's `[layout]`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Layout {
    /// What file it takes, for a user who gave none.
    about: String,
    /// For a field, templates over a row's columns. The first that can be filled is used.
    columns: IndexMap<String, List>,
    /// The values that a row's fields must have for it to be read.
    only: Filter,
    /// The items that the key is for. All must be there, and other rows are passed over.
    ids: List,
    /// Those of them whose scale is turned around.
    reversed: List,
}

/// Takes `layout` out of an instrument, and `items` if that is a path. Gives the items, and where they are from.
pub(super) fn take(instrument: &mut Table) -> Result<Option<(Vec<Fields>, String)>, String> {
    let layout: Layout = match instrument.remove("layout") {
        Some(Value::Table(table)) => strict(table).map_err(|problem| format!("in `layout`: {}", problem.cause))?,
        Some(_) => return Err("`layout` must be a table".into()),
        None => Layout::default(),
    };
    let Some(file) = instrument.get("items").and_then(Value::as_str).map(String::from) else {
        let is_empty = instrument.get("items").and_then(Value::as_array).is_none_or(Vec::is_empty);
        let name = instrument.get("name").and_then(Value::as_str).unwrap_or_default();
        return match is_empty && !layout.about.is_empty() {
            true => Err(format!(
                "its items are not shipped: write {{ from = \"{name}\", items = \"FILE\" }}. {}",
                layout.about
            )),
            false if layout.ids.0.is_empty() => Ok(None),
            false => Err("its key is for items in a file, so `items` must be a path".into()),
        };
    };
    instrument.remove("items");
    let mut wanted = BTreeSet::from(["id".to_owned(), "reversed".to_owned()]);
    wanted.extend(layout.only.keys().cloned());
    gather_names(&Value::Table(instrument.clone()), &mut wanted);
    let items = layout.read(Path::new(&file), &wanted).map_err(|cause| format!("{file}: {cause}"))?;
    let own = instrument.get("source").and_then(Value::as_str).map(String::from);
    // A column that was not recognised shows in this count.
    let reversed =
        items.iter().filter(|item| item.get("reversed").is_some_and(|cell| cell.truth() == Some(true))).count();
    let counted = format!("The user's own file gave {} items, of which {reversed} are reversed.", items.len());
    Ok(Some((items, own.unwrap_or(counted))))
}

/// Every placeholder, and every field that a `when` looks at.
fn gather_names(value: &Value, names: &mut BTreeSet<String>) {
    match value {
        Value::String(text) => names.extend(Template::parse(text).placeholders().map(String::from)),
        Value::Array(values) => values.iter().for_each(|value| gather_names(value, names)),
        Value::Table(table) => {
            names.extend(table.get("when").and_then(Value::as_table).into_iter().flat_map(Table::keys).cloned());
            table.values().for_each(|value| gather_names(value, names));
        }
        _ => {}
    }
}

impl Layout {
    fn read(&self, path: &Path, wanted: &BTreeSet<String>) -> Result<Vec<Fields>, String> {
        let templates = |field: &String| match self.columns.get(field) {
            Some(listed) => listed.0.iter().map(|text| Template::parse(text)).collect(),
            None => vec![Template::parse(&format!("{{{field}}}"))],
        };
        let sources: Vec<(&String, Vec<Template>)> = wanted.iter().map(|field| (field, templates(field))).collect();
        let columns = sources.iter().flat_map(|(_, templates)| templates).flat_map(Template::placeholders);
        let columns: BTreeSet<_> = columns.map(str::to_lowercase).collect();
        let rows = records::read(path, &columns.iter().map(String::as_str).collect::<Vec<_>>())?;
        let item = |row: &Record| {
            let filled = |templates: &[Template]| templates.iter().find_map(|template| fill(template, row)).map(Cell);
            sources.iter().filter_map(|(field, templates)| Some(((*field).clone(), filled(templates)?))).collect()
        };
        let mut items: Vec<Fields> = rows.iter().map(item).collect();
        items.retain(|item| self.only.iter().all(|(name, kept)| item.get(name).is_none_or(|cell| kept.has(&cell.0))));
        if self.ids.0.is_empty() { Ok(items) } else { self.keyed(items) }
    }

    /// The items in the key's order, with its names and reversals.
    fn keyed(&self, items: Vec<Fields>) -> Result<Vec<Fields>, String> {
        let ids = &self.ids.0;
        let is_numbered = items.iter().all(|item| !item.contains_key("id"));
        if is_numbered && items.len() != ids.len() {
            return Err(format!("it has {} items and no `id` column, and the key is for {}", items.len(), ids.len()));
        }
        // Published names of reversed items end in an x, which copies often drop.
        let plain = |id: &str| id.trim().to_lowercase().trim_end_matches('x').to_owned();
        let own_id = |place: usize| {
            items[place].get("id").map(|id| plain(&id.0)).or(is_numbered.then(|| (place + 1).to_string()))
        };
        let keyed = |id: &String| {
            let mut found = (0..items.len()).filter(|place| own_id(*place) == Some(plain(id)));
            let mut item = match (found.next(), found.next()) {
                (Some(place), None) => items[place].clone(),
                (None, _) => return Err(format!("no row has the `id` {id}. {}", self.about)),
                (Some(_), Some(_)) => return Err(format!("two rows have the `id` {id}")),
            };
            item.insert("id".into(), Cell(id.clone()));
            item.insert("reversed".into(), Cell(self.reversed.0.contains(id).to_string()));
            Ok(item)
        };
        ids.iter().map(keyed).collect()
    }
}

fn fill(template: &Template, row: &Record) -> Option<String> {
    let cell = |name| Some((name, row.get(&[&str::to_lowercase(name)])?.trim().replace("\r\n", "\n")));
    let cells: Vec<(&str, String)> = template.placeholders().map(cell).collect::<Option<_>>()?;
    let values: Vec<_> = cells.iter().map(|(name, text)| (*name, text as &dyn Display)).collect();
    template.fill(&values).ok().map(|text| text.to_string())
}
