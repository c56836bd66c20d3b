//! An instrument's items from a file of the user's, in a published layout or in columns named as its placeholders.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;
use std::sync::LazyLock;

use commonweal_input::records::{self, Record};
use commonweal_scenarios::survey::{Cell, Fields, Filter, List};
use commonweal_sim::Template;
use indexmap::IndexMap;
use regex::Regex;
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
    if let Some(id) = layout.reversed.0.iter().find(|id| !layout.ids.0.contains(id)) {
        return Err(format!("`layout.reversed` has {id}, which `layout.ids` does not list"));
    }
    let mut wanted = BTreeSet::from(["id".to_owned(), "reversed".to_owned()]);
    wanted.extend(layout.only.keys().cloned());
    let mut wording =
        instrument.iter().filter(|(key, _)| !["items", "title", "about", "source"].contains(&key.as_str()));
    wording.try_for_each(|(_, value)| gather_names(value, &mut wanted))?;
    let Some(file) = instrument.get("items").and_then(Value::as_str).map(String::from) else {
        let listed = instrument.get("items").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let name = instrument.get("name").and_then(Value::as_str).unwrap_or_default();
        return match listed.is_empty() && !layout.about.is_empty() {
            true => Err(format!(
                "its items are not shipped: write {{ from = \"{name}\", items = \"FILE\" }}. {}",
                layout.about
            )),
            false if layout.ids.0.is_empty() => check_fields(listed, &wanted).map(|()| None),
            false => Err("its key is for items in a file, so `items` must be a path".into()),
        };
    };
    instrument.remove("items");
    let items = layout.read(Path::new(&file), &wanted).map_err(|cause| format!("{file}: {cause}"))?;
    let own = instrument.get("source").and_then(Value::as_str).map(String::from);
    // A column that was not recognised shows in this count.
    let reversed =
        items.iter().filter(|item| item.get("reversed").is_some_and(|cell| cell.truth() == Some(true))).count();
    let counted = format!("The user's own file gave {} items, of which {reversed} are reversed.", items.len());
    Ok(Some((items, own.unwrap_or(counted))))
}

/// Every placeholder, and every field that a `when` looks at.
fn gather_names(value: &Value, names: &mut BTreeSet<String>) -> Result<(), String> {
    static MISSPELT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\B\{(\{\w+\}| +\w+ *|\pL\w*[ -][\w -]*)\}").expect("a valid pattern"));
    match value {
        Value::String(text) => {
            if let Some(found) = MISSPELT.find(text).map(|found| found.as_str()) {
                return Err(format!(
                    "nothing would fill {found}: a placeholder has only letters, digits and `_` in one pair of braces. \
                     If it is meant as it stands, put it in an item's field"
                ));
            }
            names.extend(Template::parse(text).placeholders().map(String::from));
            Ok(())
        }
        Value::Array(values) => values.iter().try_for_each(|value| gather_names(value, names)),
        Value::Table(table) => {
            names.extend(table.get("when").and_then(Value::as_table).into_iter().flat_map(Table::keys).cloned());
            table.values().try_for_each(|value| gather_names(value, names))
        }
        _ => Ok(()),
    }
}

/// An item may have fields that nothing reads, but not one that was surely meant as `reversed` or `id`.
fn check_fields(items: &[Value], wanted: &BTreeSet<String>) -> Result<(), String> {
    for (number, fields) in (1..).zip(items).filter_map(|(number, item)| Some((number, item.as_table()?))) {
        for field in fields.keys().filter(|field| !wanted.contains(*field)) {
            let is_near = |own: &&str| {
                field.eq_ignore_ascii_case(own) || *own == "reversed" && field.to_lowercase().starts_with("revers")
            };
            if let Some(own) = ["reversed", "id"].into_iter().find(is_near) {
                return Err(format!("item {number}: nothing reads the field `{field}`; the nearest is `{own}`"));
            }
        }
    }
    Ok(())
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
        let mut items = vec![Fields::new(); rows.len()];
        for (field, templates) in &sources {
            for (item, cell) in items.iter_mut().zip(column(field, templates, &rows)?) {
                item.extend(cell.map(|cell| ((*field).clone(), cell)));
            }
        }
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

/// A field's value in each row. A template with no placeholder is its default.
fn column(field: &str, templates: &[Template], rows: &[Record]) -> Result<Vec<Option<Cell>>, String> {
    let (read, defaults): (Vec<_>, Vec<_>) = templates.iter().partition(|one| one.placeholders().next().is_some());
    let default = defaults.first().and_then(|default| default.fill(&[]).ok()).map(|text| Cell(text.to_string()));
    let cell = |row| {
        let mut texts = read.iter().filter_map(|template| fill(template, row));
        // A column headed `Item` or `Question` holds the statement as often as its number or its name.
        let is_word = |text: &String| text.chars().all(|c| c.is_ascii_graphic());
        if field == "text" { texts.min_by_key(|text| (is_item_number(text), is_word(text))) } else { texts.next() }
    };
    let given: Vec<_> = rows.iter().map(|row| cell(row).map(Cell)).collect();
    let is_flag = default.as_ref().is_some_and(|default| ["true", "false"].contains(&&*default.0));
    let is_given = given.iter().any(Option::is_some);
    let settle = |(cell, Record { place, .. }): (Option<Cell>, &Record)| match cell {
        Some(cell) if is_flag => match cell.truth() {
            Some(truth) => Ok(Some(Cell(truth.to_string()))),
            None => Err(format!("{place}: `{field}` is `{}`, and must be true or false", cell.0)),
        },
        Some(Cell(text)) if field == "text" && is_item_number(&text) => {
            Err(format!("{place}: the text is `{text}`; name the column of statements `text`"))
        }
        // As a spreadsheet saves merged cells.
        None if is_given && default.is_some() && !is_flag => {
            Err(format!("{place} has no `{field}`, and other rows have one"))
        }
        cell => Ok(cell.or_else(|| default.clone())),
    };
    given.into_iter().zip(rows).map(settle).collect()
}

/// Such as `7`, `Q7a` or `Item 7`.
fn is_item_number(text: &str) -> bool {
    let most_words = if text.ends_with('.') { 1 } else { 2 };
    let is_short = text.is_ascii() && text.len() <= 12 && text.split(' ').count() <= most_words;
    is_short && text.contains(|c: char| c.is_ascii_digit())
}

fn fill(template: &Template, row: &Record) -> Option<String> {
    let cell = |name| Some((name, row.get(&[name])?.trim().replace("\r\n", "\n")));
    let cells: Vec<(&str, String)> = template.placeholders().map(cell).collect::<Option<_>>()?;
    let values: Vec<_> = cells.iter().map(|(name, text)| (*name, text as &dyn Display)).collect();
    template.fill(&values).ok().map(|text| text.to_string())
}
