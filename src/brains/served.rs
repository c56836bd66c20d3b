//! A study's local brains on their own, with no game to play.

use std::path::Path;

use commonweal_agents::local::LocalBrain;
use indexmap::IndexMap;
use toml::Table;

use super::local::Shelf;
use super::{Recipe, anchor_paths, is_local};
use crate::error::unknown;
use crate::stages::Pipeline;
use crate::study::{Problem, RESOLVED_STUDY, strict};
use crate::{Error, Lab, Study};

/// Loads those that are named in `only`, or all. The replicates of `name` are `name:1`, `name:2` and so on.
pub(crate) fn load(study: &Study, lab: &Lab, only: &[String]) -> Result<IndexMap<String, LocalBrain>, Error> {
    let refuse = |problem| study.refuse(problem);
    let tables = study.table.get("brains").and_then(toml::Value::as_table).cloned().unwrap_or_default();
    let mut tables: IndexMap<String, Table> = strict(tables).map_err(|problem| refuse(problem.under(&["brains"])))?;
    let is_wanted = |name: &String| only.is_empty() || only.iter().any(|asked| names(asked, name));
    if let Some((name, _)) = tables.iter().find(|(name, table)| table.contains_key("trained") && is_wanted(name)) {
        let cause = format!("a stage makes its adapters; run the study, and serve the run's {RESOLVED_STUDY}");
        return Err(refuse(Problem::at(&["brains", name, "trained"], cause)));
    }
    // A swept brain's table is whole only once the sweep is written out.
    let mut recipes = match study.table.get("sweep").and_then(toml::Value::as_table).is_none_or(Table::is_empty) {
        true => IndexMap::new(),
        false => Pipeline::read(study, lab)?.sketch().draft(lab)?.recipes,
    };
    recipes.retain(|name, _| tables.get(unswept(name)).is_none_or(|table| !table.contains_key("trained")));
    tables.retain(|name, _| !recipes.keys().any(|known| unswept(known) == name));
    recipes.extend(listed(tables, &study.folder, lab).map_err(refuse)?);
    recipes.retain(|_, recipe| matches!(recipe, Recipe::Local(_)));
    if recipes.is_empty() {
        return Err(refuse("it has no local brain, which is one with a `model` and no `api`".to_owned().into()));
    }
    if let Some(name) = only.iter().find(|asked| !recipes.keys().any(|name| names(asked, name))) {
        return Err(refuse(unknown("local brain", name, recipes.keys().map(String::as_str)).into()));
    }
    let mut shelf = Shelf::default();
    for (name, recipe) in recipes.iter().filter(|(name, _)| is_wanted(name)) {
        let Recipe::Local(recipe) = recipe else { continue };
        shelf.add(name, recipe).map_err(|problem| refuse(problem.under(&["brains", name])))?;
    }
    let mut brains = IndexMap::new();
    for (name, versions) in shelf.load().map_err(refuse)? {
        let is_alone = versions.len() == 1;
        for (brain, replicate) in versions.into_iter().zip(1..) {
            let name = if is_alone { name.clone() } else { format!("{name}:{replicate}") };
            if brains.insert(name.clone(), brain).is_some() {
                return Err(refuse(Problem::at(&["brains"], format!("two models would be named `{name}`"))));
            }
        }
    }
    Ok(brains)
}

/// A brain's name without the values that a sweep gave it.
fn unswept(name: &str) -> &str {
    name.split_once('[').map_or(name, |(name, _)| name)
}

/// Whether `asked` is the brain `name`, one of its replicates, or what it was before a sweep.
fn names(asked: &str, name: &str) -> bool {
    let replicate = asked.strip_prefix(name).and_then(|rest| rest.strip_prefix(':'));
    asked == name || asked == unswept(name) || replicate.is_some_and(|number| number.parse::<u32>().is_ok())
}

/// The local ones among the `[brains]`, whether or not they hold a seat.
fn listed(tables: IndexMap<String, Table>, folder: &Path, lab: &Lab) -> Result<IndexMap<String, Recipe>, Problem> {
    let read = |(name, mut table): (String, Table)| {
        anchor_paths(&mut table, folder);
        Recipe::read(table, lab).map_err(|problem| problem.under(&["brains", &name])).map(|recipe| (name, recipe))
    };
    tables.into_iter().filter(|(_, table)| is_local(table)).map(read).collect()
}
