//! Which condition each one is compared with.

use std::collections::HashMap;

use commonweal_sim::Value;
use commonweal_sim::journal::Condition;
use indexmap::IndexMap;

/// For each of `conditions`, the place of its baseline: the same listed condition as `conditions[main]` in its own cell
/// of a sweep. Those are sought among the first `own`, which are one run's. A condition that would be its own baseline,
/// or that has none in its cell, is compared with `main`.
pub(crate) fn baselines(conditions: &[&Condition], own: usize, main: usize) -> Vec<Option<usize>> {
    // A brain's keys are left out where it has no seat, so cells may differ in their keys as well as their values.
    let mut cells: IndexMap<Vec<&String>, HashMap<Vec<&Value>, usize>> = IndexMap::new();
    let listed = listed_name(conditions[main]);
    for (place, condition) in conditions[..own].iter().enumerate().filter(|(_, one)| listed_name(one) == listed) {
        cells.entry(condition.swept.keys().collect()).or_default().insert(condition.swept.values().collect(), place);
    }
    let baseline = |(place, condition): (usize, &&Condition)| {
        let value = |key: &&String| condition.swept.get(*key).or(conditions[main].swept.get(*key));
        let in_cell = cells
            .iter()
            .find_map(|(keys, cells)| cells.get(&keys.iter().map(value).collect::<Option<Vec<_>>>()?).copied());
        (place != main).then(|| in_cell.filter(|found| *found != place).unwrap_or(main))
    };
    conditions.iter().enumerate().map(baseline).collect()
}

/// Its name without the sweep's labels, of which the first is a swept key less its first part.
fn listed_name(condition: &Condition) -> &str {
    let first = condition.swept.keys().next().and_then(|key| key.split_once('.'));
    let labelled = first.and_then(|(_, label)| condition.name.split_once(&format!("[{label}=")));
    labelled.map_or(&condition.name, |(listed, _)| listed)
}
