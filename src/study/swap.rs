//! Giving one seat another brain, or an adapter of its own.

use std::path::Path;

use commonweal_sim::driver::Arm;
use indexmap::IndexMap;
use toml::{Table, Value};

use super::seating::place_of;
use crate::brains::is_local;
use crate::error::unknown;

/// Puts `brain` in `seat` of `arm`. An adapter's folder becomes a new brain: the seat's own, with that adapter.
pub(super) fn swap(arm: &mut Arm, brains: &mut IndexMap<String, Table>, seat: &str, brain: &str) -> Result<(), String> {
    let place = place_of(seat, &arm.game.outline().seats)?;
    let is_named = brains.contains_key(brain);
    if !is_named && !Path::new(brain).is_dir() {
        let cause = unknown("brain", brain, brains.keys().map(String::as_str));
        return Err(format!("there is no adapter folder {brain}, and it is an {cause}"));
    }
    arm.seats[place] = if is_named { brain.into() } else { with_adapter(brains, &arm.seats[place], brain)? };
    Ok(())
}

/// Adds the brain that `holder` becomes with the adapter in `folder`, and returns its name.
fn with_adapter(brains: &mut IndexMap<String, Table>, holder: &str, folder: &str) -> Result<String, String> {
    let without_adapter =
        |table: &Table| table.clone().into_iter().filter(|(key, _)| key != "adapter").collect::<Table>();
    let mut bases =
        brains.iter().filter(|(name, table)| is_local(table) && (*name == holder || !is_local(&brains[holder])));
    let (base, mut table) = match bases.next().map(|(name, table)| (name, without_adapter(table))) {
        Some((base, table)) if bases.all(|(_, other)| without_adapter(other) == table) => (base, table),
        _ => {
            return Err(format!(
                "an adapter needs a base model: the seat's brain `{holder}` is not local, and the study does not have exactly one that is"
            ));
        }
    };
    let folder = std::fs::canonicalize(folder).map_err(|error| format!("{folder}: {error}"))?;
    let stem = format!("{base}+{}", folder.file_name().unwrap_or_default().to_string_lossy());
    table.insert("adapter".into(), Value::from(&*folder.to_string_lossy()));
    let mut names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
    let name = names.find(|name| brains.get(name).is_none_or(|taken| *taken == table)).expect("names do not run out");
    brains.insert(name.clone(), table);
    Ok(name)
}
