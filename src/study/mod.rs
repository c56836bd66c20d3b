//! Study files: reading them, overriding them, and saying where they are wrong.

mod adapters;
mod conditions;
mod prepare;
mod problem;
mod seating;
mod stages;
mod swap;
mod sweep;

use std::path::{Path, PathBuf};

use commonweal_sim::journal::Shard;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

pub(crate) use conditions::merged;
pub(crate) use prepare::{Draft, Prepared, RESOLVED_STUDY, RUNS};
pub(crate) use problem::{Problem, line_of, strict};
pub(crate) use stages::{StageTable, Trained};

use crate::Error;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// What to play, with which brains. `docs/studies.md` describes the file.
#[derive(Clone, Debug)]
pub struct Study {
    /// What a default output folder is named after.
    pub(crate) name: String,
    /// What errors call it.
    origin: String,
    /// The file as written, for the line numbers of errors.
    text: String,
    /// The file with its overrides.
    pub(crate) table: Table,
    /// What its paths are relative to.
    pub(crate) folder: PathBuf,
    /// If it was cut out of a study's `[stages]`, its name there.
    stage: Option<String>,
    /// The keys that were overridden, which have no line.
    overridden: Vec<Vec<String>>,
    /// Each seat that is given another brain, with that brain's name or an adapter's folder.
    swaps: Vec<(String, String)>,
    shard: Option<Shard>,
    /// In dollars, over all shards.
    pub(crate) budget: Option<f64>,
}

/// The top level of the file.
#[derive(Serialize, Deserialize)]
struct Layout {
    scenario: String,
    #[serde(default)]
    seed: u64,
    episodes: Option<u32>,
    baseline: Option<String>,
    attempts: Option<u32>,
    window: Option<u32>,
    #[serde(default)]
    settings: Table,
    #[serde(default)]
    brains: IndexMap<String, Table>,
    #[serde(default)]
    conditions: IndexMap<String, ConditionLayout>,
    #[serde(default)]
    sweep: Table,
    /// These two are taken out before the rest is read. They are named for the sake of a misspelling.
    stages: Option<Table>,
    training: Option<Table>,
}

#[derive(Serialize, Deserialize)]
struct ConditionLayout {
    seats: seating::Seating,
    #[serde(default, skip_serializing_if = "Table::is_empty")]
    settings: Table,
    /// In a resolved study, the values that a sweep gave it. They label it, and set nothing.
    #[serde(default, skip_serializing_if = "Table::is_empty")]
    swept: Table,
}

/// Takes a key for one of the scenario's settings, unless it is at the top level or among `others`.
fn default_to_setting(path: &mut Vec<String>, others: &[&str]) {
    const TOP_LEVEL: [&str; 12] = [
        "scenario",
        "seed",
        "episodes",
        "baseline",
        "attempts",
        "window",
        "settings",
        "brains",
        "conditions",
        "sweep",
        "stages",
        "training",
    ];
    if !TOP_LEVEL.iter().chain(others).any(|key| *key == path[0]) {
        path.insert(0, "settings".into());
    }
}

impl Study {
    /// Reads a study file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = commonweal_input::read_text(path, MAX_FILE_BYTES >> 20);
        let text = text.map_err(|cause| Error::Input(format!("{}: {cause}", path.display())))?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        Self::new(&name, path.display().to_string(), &text, path.parent().unwrap_or(Path::new("")))
    }

    /// Reads a study from text. Its paths are relative to the working folder.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::new("study", "the study".into(), text, Path::new(""))
    }

    pub(crate) fn built_in(name: &str, text: &str) -> Result<Self, Error> {
        Self::new(name, format!("the built-in study {name}"), text, Path::new(""))
    }

    fn new(name: &str, origin: String, text: &str, folder: &Path) -> Result<Self, Error> {
        let table = text.parse().map_err(|error| Error::Input(format!("{origin}: {error}").trim_end().into()))?;
        let (name, text, folder) = (name.into(), text.into(), folder.into());
        Ok(Self {
            name,
            origin,
            text,
            table,
            folder,
            stage: None,
            overridden: Vec::new(),
            swaps: Vec::new(),
            shard: None,
            budget: None,
        })
    }

    /// Overrides a dotted key, such as `seed` or `brains.reference.temperature`.
    /// A key that is not at the top level is taken for one of the scenario's settings.
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Result<Self, Error> {
        let refuse = |cause: &str| Error::Input(format!("cannot set `{key}`: {cause}"));
        let mut path = problem::split_key(key).ok_or_else(|| refuse("it is not a dotted key"))?;
        default_to_setting(&mut path, &[]);
        // Making a brain or a condition out of a misspelt name would leave the intended one unchanged, in silence.
        if let [group, name, _, ..] = path.as_slice()
            && let ("brains" | "conditions" | "stages", Some(Value::Table(known))) =
                (group.as_str(), self.table.get(group))
            && !known.contains_key(name)
        {
            return Err(refuse(&crate::error::unknown("name", name, known.keys().map(String::as_str))));
        }
        let (last, parents) = path.split_last().expect("a key has a part");
        let mut table = &mut self.table;
        for parent in parents {
            let entry = table.entry(parent).or_insert_with(|| Table::new().into());
            table = entry.as_table_mut().ok_or_else(|| refuse(&format!("`{parent}` is not a table")))?;
        }
        table.insert(last.clone(), value.into());
        self.overridden.push(path);
        Ok(self)
    }

    /// Gives `seat` another brain in every condition: one named in the study, or a PEFT adapter's folder.
    pub fn seat(mut self, seat: &str, brain: &str) -> Self {
        self.swaps.push((seat.into(), brain.into()));
        self
    }

    /// Plays only shard `index` of `count`, from 1: every `count`th episode number, in all conditions.
    pub fn shard(self, index: u32, count: u32) -> Result<Self, Error> {
        Ok(Self { shard: Some(Shard::new(index, count).map_err(Error::Input)?), ..self })
    }

    /// Stops the run before its API calls can cost more than `dollars`, earlier sittings included. Each shard gets an
    /// equal part. The run keeps its budget until it is given another, and an infinite one is none.
    pub fn budget(self, dollars: f64) -> Result<Self, Error> {
        match dollars >= 0.0 {
            true => Ok(Self { budget: Some(dollars), ..self }),
            false => Err(Error::Input(format!("a budget must be 0 dollars or more, not {dollars}"))),
        }
    }

    /// The error for a problem, with its file, line and key.
    pub(crate) fn refuse(&self, problem: Problem) -> Error {
        let Problem { path, cause } = match &self.stage {
            // A stage's brains are written in the study's own table.
            Some(stage) if problem.path.first().is_none_or(|key| key != "brains") => problem.under(&["stages", stage]),
            _ => problem,
        };
        let is_overridden = self.overridden.iter().any(|key| path.starts_with(key));
        let place = match problem::line_of(&self.text, &path) {
            _ if is_overridden => ", as overridden".into(),
            Some(line) => format!(", line {line}"),
            None => String::new(),
        };
        let key = if path.is_empty() { String::new() } else { format!(", at `{}`", path.join(".")) };
        Error::Input(format!("{}{place}{key}: {cause}", self.origin))
    }
}
