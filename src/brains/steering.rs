//! The `steer` and `probes` keys of a local brain.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use commonweal_models::steering::{Action, Positions, Probe, ReadAt, Steer, Steering, Unit, Vector};
use commonweal_models::{Checkpoint, Hook};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use toml::{Table, Value};

use crate::Lab;
use crate::error::unknown;
use crate::study::{Problem, strict};

const KEYS: [&str; 2] = ["steer", "probes"];
const MAX_ENTRIES: usize = 64;

type BuildHook = Box<dyn Fn(&Checkpoint) -> Result<Arc<dyn Hook>, String> + Send + Sync>;
pub(crate) type MakeHook = Box<dyn Fn(Table) -> Result<BuildHook, Problem> + Send + Sync>;

impl Lab {
    /// Adds a hook that a local brain uses with `steer = [{ hook = "name", ... }]`, made from the entry's other keys.
    pub fn hook<T: Serialize + DeserializeOwned + Send + Sync + 'static, H: Hook + 'static>(
        mut self,
        name: &str,
        make: impl Fn(&T, &Checkpoint) -> Result<H, String> + Send + Sync + 'static,
    ) -> Self {
        let make = Arc::new(make);
        let read = move |table| -> Result<BuildHook, Problem> {
            let (settings, make) = (strict::<T>(table)?, make.clone());
            Ok(Box::new(move |checkpoint| Ok(Arc::new(make(&settings, checkpoint)?))))
        };
        self.hooks.insert(name.into(), Box::new(read));
        self
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Mode {
    #[default]
    Add,
    ProjectOut,
    Cap,
}

#[derive(Serialize, Deserialize)]
struct SteerKeys {
    vector: PathBuf,
    layers: Option<Vec<usize>>,
    #[serde(default)]
    mode: Mode,
    scale: Option<f64>,
    unit: Option<Unit>,
    floor: Option<f64>,
    #[serde(default)]
    positions: Positions,
    /// The seed of a random direction to use instead; 0 for the vector itself.
    #[serde(default)]
    random: u64,
}

#[derive(Serialize, Deserialize)]
struct ProbeKeys {
    vector: PathBuf,
    layers: Option<Vec<usize>>,
    name: Option<String>,
    #[serde(default)]
    at: ReadAt,
}

enum Entry {
    Steer(SteerKeys, Action),
    Own(String, BuildHook),
    Probe(ProbeKeys),
}

/// The entries, each with its path in the brain's table.
pub(super) struct SteeringRecipe(Vec<(Vec<String>, Entry)>);

/// Makes the vectors' paths absolute, taking them from `folder`.
pub(super) fn anchor_paths(table: &mut Table, folder: &Path) {
    for (_, value) in table.iter_mut().filter(|(key, _)| KEYS.contains(&key.as_str())) {
        let entries = if let Value::Array(entries) = value { entries } else { std::slice::from_mut(value) };
        for file in entries.iter_mut().filter_map(|entry| entry.get_mut("vector")) {
            if let Some(Ok(path)) = file.as_str().map(|name| std::path::absolute(folder.join(name))) {
                *file = Value::from(&*path.to_string_lossy());
            }
        }
    }
}

impl SteeringRecipe {
    /// Each key holds a list of tables, or one table, whose keys can then be swept.
    pub fn read(values: [Option<Value>; 2], lab: &Lab) -> Result<Self, Problem> {
        let mut entries = Vec::new();
        for (key, value) in KEYS.into_iter().zip(values) {
            let listed = match value {
                None => Vec::new(),
                Some(Value::Array(list)) if list.len() > MAX_ENTRIES => {
                    return Err(Problem::at(&[key], format!("the list may have {MAX_ENTRIES} entries")));
                }
                Some(Value::Array(list)) => list
                    .into_iter()
                    .enumerate()
                    .map(|(place, one)| (vec![key.into(), place.to_string()], one))
                    .collect(),
                Some(one) => vec![(vec![key.to_owned()], one)],
            };
            for (path, value) in listed {
                let entry = Entry::read(key, value, lab).map_err(|problem| under(problem, &path))?;
                entries.push((path, entry));
            }
        }
        Ok(Self(entries))
    }

    /// Reads the vectors and checks them against the model. Also gives what they add to the brain's identity.
    pub fn build(
        &self,
        checkpoint: &Checkpoint,
    ) -> Result<(Steering, serde_json::Map<String, serde_json::Value>), Problem> {
        let (mut steering, mut identity) = (Steering::default(), indexmap::IndexMap::<_, Vec<_>>::new());
        for (path, entry) in &self.0 {
            let described = entry.add_to(&mut steering, checkpoint).map_err(|problem| under(problem, path))?;
            let earlier = identity.entry(path[0].clone()).or_default();
            if let Some(name) =
                described.get("name").filter(|name| earlier.iter().any(|e: &serde_json::Value| e["name"] == **name))
            {
                return Err(under(format!("two probes are named {name}; give one a `name`").into(), path));
            }
            earlier.push(described);
        }
        Ok((steering, identity.into_iter().map(|(key, entries)| (key, entries.into())).collect()))
    }
}

fn under(problem: Problem, path: &[String]) -> Problem {
    problem.under(&path.iter().map(String::as_str).collect::<Vec<_>>())
}

impl Entry {
    fn read(key: &str, value: Value, lab: &Lab) -> Result<Self, Problem> {
        let Value::Table(mut table) = value else {
            return Err(Problem::at(&[], "it must be a table such as { vector = \"FILE\", layers = [14] }"));
        };
        if key == "probes" {
            return strict(table).map(Self::Probe);
        }
        if let Some(name) = table.remove("hook") {
            let name = name.as_str().ok_or_else(|| Problem::at(&["hook"], "it must be a hook's name"))?;
            let refuse = || Problem::at(&["hook"], unknown("hook", name, lab.hooks.keys().map(String::as_str)));
            return Ok(Self::Own(name.into(), lab.hooks.get(name).ok_or_else(refuse)?(table)?));
        }
        let keys: SteerKeys = strict(table)?;
        let refuse = |cause: &str| Err(Problem::at(&[], cause));
        let action = match (keys.mode, keys.scale, keys.unit, keys.floor) {
            (Mode::Add, Some(scale), unit, None) => Action::Add { scale, unit: unit.unwrap_or_default() },
            (Mode::ProjectOut, None, None, None) => Action::ProjectOut,
            (Mode::Cap, None, None, None) if keys.random != 0 => {
                return refuse("a calibrated floor means nothing on a random direction; give a `floor`");
            }
            (Mode::Cap, None, None, floor) => Action::Cap { floor },
            (Mode::Add, None, _, None) => return refuse("missing key `scale`"),
            _ => return refuse("`scale` and `unit` go only with mode = \"add\", and `floor` only with mode = \"cap\""),
        };
        Ok(Self::Steer(keys, action))
    }

    /// Gives its description by content.
    fn add_to(&self, steering: &mut Steering, checkpoint: &Checkpoint) -> Result<serde_json::Value, Problem> {
        let load = |file| Vector::load(file, checkpoint).map_err(|error| Problem::at(&["vector"], error));
        let refuse = |error| Problem::at(&[], error);
        match self {
            Self::Steer(SteerKeys { vector, layers, positions, random, .. }, action) => {
                let vector = load(vector)?;
                let hash = vector.content_hash();
                let vector = if *random == 0 { vector } else { vector.randomised(*random) };
                let steer = Steer::new(&vector, layers.as_deref(), *action, *positions).map_err(refuse)?;
                let layers = steer.layers();
                steering.steer(steer);
                Ok(
                    json!({ "vector": hash, "layers": layers, "action": action, "positions": positions, "random": random }),
                )
            }
            Self::Own(name, build) => {
                let hook = build(checkpoint)?;
                steering.hook(hook.clone());
                Ok(json!({ "hook": name, "hash": hook.content_hash() }))
            }
            Self::Probe(ProbeKeys { vector: file, layers, name, at }) => {
                let name = name.clone().unwrap_or_else(|| file.file_stem().unwrap_or_default().display().to_string());
                if name.is_empty() || name.starts_with(Steering::CAP) {
                    return Err(Problem::at(
                        &["name"],
                        format!("it cannot be empty or start with `{}`", Steering::CAP),
                    ));
                }
                let vector = load(file)?;
                let probe = Probe::new(&vector, layers.as_deref(), *at).map_err(refuse)?;
                let layers = probe.layers();
                steering.probe(&name, probe);
                Ok(json!({ "name": name, "vector": vector.content_hash(), "layers": layers, "at": at }))
            }
        }
    }
}
