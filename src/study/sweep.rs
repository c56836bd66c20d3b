//! `[sweep]`: keys with a list of values each, and the grid that they span.

use indexmap::IndexMap;
use toml::{Table, Value};

use super::problem::split_key;
use super::{Layout, Problem};
use crate::error::unknown;

/// A longer value is named by its place in the list.
const MAX_LABEL_CHARS: usize = 48;

/// What a swept key changes.
pub(super) enum Target {
    /// A setting of the scenario, by its path.
    Setting(Vec<String>),
    /// A key of the brain of this name, by its path.
    Brain(String, Vec<String>),
    /// Who holds the seat of this name.
    Seat(String),
}

pub(super) struct Axis {
    /// The whole dotted key, which heads its column in tables.
    pub key: String,
    pub target: Target,
    values: Vec<Value>,
}

/// One value of one key.
#[derive(Clone, Copy)]
pub(super) struct Point<'a> {
    pub axis: &'a Axis,
    place: usize,
}

/// The keys of the study's sweep, in order. Quoted and unquoted dotted keys mean the same.
pub(super) fn axes(layout: &Layout) -> Result<Vec<Axis>, Problem> {
    let mut lists = Vec::new();
    for (key, value) in &layout.sweep {
        let path = split_key(key).ok_or_else(|| Problem::at(&["sweep", key], "it is not a dotted key"))?;
        flatten(path, value, &mut |path, value| lists.push((key, path, value)));
    }
    let mut axes: IndexMap<String, Axis> = IndexMap::new();
    for (written, path, value) in lists {
        let refuse = |cause| Problem::at(&["sweep", written], cause);
        let axis = Axis::new(path, value, layout).map_err(refuse)?;
        // Seats are named in any letter case.
        let key = axis.key.to_lowercase() + ".";
        if let Some((_, other)) = axes.iter().find(|(other, _)| other.starts_with(&key) || key.starts_with(*other)) {
            return Err(refuse(format!("`{}` is swept already", other.key)));
        }
        axes.insert(key, axis);
    }
    Ok(axes.into_values().collect())
}

fn flatten<'a>(path: Vec<String>, value: &'a Value, found: &mut impl FnMut(Vec<String>, &'a Value)) {
    match value {
        Value::Table(table) if !table.is_empty() => {
            table.iter().for_each(|(key, value)| flatten([&path[..], std::slice::from_ref(key)].concat(), value, found))
        }
        value => found(path, value),
    }
}

impl Axis {
    fn new(mut path: Vec<String>, values: &Value, layout: &Layout) -> Result<Self, String> {
        super::default_to_setting(&mut path, &["seats"]);
        let target = match path.as_slice() {
            [group, rest @ ..] if group == "settings" && !rest.is_empty() => Target::Setting(rest.into()),
            [group, name, rest @ ..] if group == "brains" && !rest.is_empty() => match layout.brains.contains_key(name)
            {
                true => Target::Brain(name.clone(), rest.into()),
                false => return Err(unknown("brain", name, layout.brains.keys().map(String::as_str))),
            },
            [group, seat] if group == "seats" => Target::Seat(seat.clone()),
            _ => return Err("only `settings.KEY`, `brains.NAME.KEY` and `seats.SEAT` can be swept".into()),
        };
        let values = values.as_array().filter(|values| !values.is_empty()).ok_or("it must be a list of values")?;
        if matches!(target, Target::Seat(_)) && !values.iter().all(Value::is_str) {
            return Err("it must be a list of brains' names or adapters' folders".into());
        }
        let mut seen = std::collections::HashSet::new();
        match values.iter().find(|value| !seen.insert(written(value))) {
            Some(value) => Err(format!("{value} is listed twice")),
            None => Ok(Self { key: path.join("."), target, values: values.clone() }),
        }
    }
}

/// A value without quotes, and the same for 1 and 1.0.
fn written(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Float(number) => number.to_string(),
        other => other.to_string(),
    }
}

/// Every combination of values, with the last key changing fastest, unless there are more than `most`.
pub(super) fn grid(axes: &[Axis], most: usize) -> Option<Vec<Vec<Point<'_>>>> {
    axes.iter().try_fold(vec![Vec::new()], |cells: Vec<Vec<Point>>, axis| {
        let points = || (0..axis.values.len()).map(move |place| Point { axis, place });
        let crossed = cells.iter().flat_map(|cell| points().map(move |point| [&cell[..], &[point]].concat()));
        (cells.len() * axis.values.len() <= most).then(|| crossed.collect())
    })
}

impl<'a> Point<'a> {
    pub fn value(self) -> &'a Value {
        &self.axis.values[self.place]
    }

    /// As `key=value`, leaving out the first `skipped` parts of the key.
    fn label(self, skipped: usize) -> String {
        let key = match &self.axis.target {
            Target::Setting(path) => path.join("."),
            Target::Brain(name, path) => [std::slice::from_ref(name), path].concat()[skipped..].join("."),
            Target::Seat(seat) => seat.clone(),
        };
        let value = written(self.value());
        let fits = (1..=MAX_LABEL_CHARS).contains(&value.chars().count()) && !value.contains(char::is_control);
        if fits { format!("{key}={value}") } else { format!("{key}=#{}", self.place + 1) }
    }
}

/// The name of `condition` at these points, such as `base[months=12,Luke=greedy]`.
pub(super) fn condition_name(condition: &str, points: &[Point]) -> String {
    with_labels(condition, points, 0)
}

/// The name of `brain` at these points of its own, such as `remote[temperature=0.5]`.
pub(super) fn brain_name(brain: &str, points: &[Point]) -> String {
    with_labels(brain, points, 1)
}

fn with_labels(name: &str, points: &[Point], skipped: usize) -> String {
    let labels: Vec<_> = points.iter().map(|point| point.label(skipped)).collect();
    if labels.is_empty() { name.into() } else { format!("{name}[{}]", labels.join(",")) }
}

/// A table that has only `value`, at `path`.
pub(super) fn nested(path: &[String], value: &Value) -> Table {
    let (first, rest) = path.split_first().expect("a swept key has a part");
    Table::from_iter([(first.clone(), if rest.is_empty() { value.clone() } else { nested(rest, value).into() })])
}

/// Whether `table` has a value at `path`.
pub(super) fn has(table: &Table, path: &[String]) -> bool {
    let (first, rest) = path.split_first().expect("a swept key has a part");
    table.get(first).and_then(|value| rest.iter().try_fold(value, |value, key| value.get(key))).is_some()
}
