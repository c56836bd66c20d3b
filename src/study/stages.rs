//! A study's `[stages]`, each cut out as a study of its own or as the keys of a training.

use indexmap::IndexMap;
use toml::{Table, Value};

use super::{Problem, Study};
use crate::Error;
use crate::error::unknown;

const MAX_STAGES: usize = 200;

/// What comes before a study's own play.
pub(crate) enum StageTable {
    /// A study with a `scenario`.
    Play(Table),
    /// A training's keys, over those of `[training]`.
    Train(Table),
}

/// What a training stage gives to a brain.
pub(crate) struct Trained {
    pub model: String,
    /// One for each seed.
    pub adapters: Vec<String>,
}

fn table_at<'a>(table: &'a Table, key: &str) -> Result<Option<&'a Table>, Problem> {
    table.get(key).map(|value| value.as_table().ok_or_else(|| Problem::at(&[key], "it must be a table"))).transpose()
}

/// A training stage's `own` keys, over those that it shares.
fn training(shared: Option<&Table>, own: Table) -> Result<Table, Problem> {
    let mut keys = shared.cloned().unwrap_or_default();
    if let Some(key) = ["rank", "alpha"].into_iter().find(|key| own.contains_key(*key))
        && (own.contains_key("from") || keys.contains_key("from"))
    {
        return Err(Problem::at(&[key], "a training that carries on `from` an adapter keeps that adapter's"));
    }
    // Either says how long to train.
    const DURATIONS: [&str; 2] = ["tokens", "epochs"];
    if DURATIONS.into_iter().any(|key| own.contains_key(key)) {
        keys.retain(|key, _| !DURATIONS.contains(&key));
    }
    keys.extend(own);
    Ok(keys)
}

impl Study {
    /// In the order in which they run.
    pub(crate) fn stages(&self) -> Result<IndexMap<String, StageTable>, Error> {
        self.read_stages().map_err(|problem| self.refuse(problem))
    }

    fn read_stages(&self) -> Result<IndexMap<String, StageTable>, Problem> {
        let shared = table_at(&self.table, "training")?;
        let mut stages = IndexMap::new();
        let listed = table_at(&self.table, "stages")?.cloned().unwrap_or_default();
        if listed.len() > MAX_STAGES {
            return Err(Problem::at(&["stages"], format!("a study may have {MAX_STAGES} stages")));
        }
        for (name, value) in listed {
            let refuse = |cause| Err(Problem::at(&["stages", &name], cause));
            if !(1..=60).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
                return refuse("a stage's name is part of a folder's: use up to 60 letters, digits, `-` and `_`");
            }
            let stage = match value {
                Value::Table(own) if own.contains_key("scenario") => StageTable::Play(own),
                Value::Table(own) if own.contains_key("data") => {
                    StageTable::Train(training(shared, own).map_err(|problem| problem.under(&["stages", &name]))?)
                }
                _ => return refuse("a stage needs a `scenario` to play, or `data` to train on"),
            };
            stages.insert(name, stage);
        }
        if shared.is_some() && !stages.values().any(|stage| matches!(stage, StageTable::Train(_))) {
            return Err(Problem::at(&["training"], "no stage has `data` to train on"));
        }
        if self.shard.is_some() && !stages.is_empty() {
            let cause = "every shard would repeat the stages: run them once with --until, and shard a study that names their adapters";
            return Err(Problem::at(&["stages"], cause));
        }
        Ok(stages)
    }

    /// The error for a problem with a training's keys, placed in `[training]` if the key came from there.
    pub(crate) fn refuse_training(&self, stage: &str, problem: Problem) -> Error {
        let has =
            |table: Option<&Value>| problem.path.first().is_some_and(|key| table.and_then(|t| t.get(key)).is_some());
        let is_shared = has(self.table.get("training")) && !has(self.table["stages"].get(stage));
        self.refuse(if is_shared { problem.under(&["training"]) } else { problem.under(&["stages", stage]) })
    }

    /// The study's own play, which comes last.
    pub(crate) fn last_stage(&self, trained: &IndexMap<String, Trained>) -> Result<Self, Error> {
        let mut table = self.table.clone();
        table.retain(|key, _| !["stages", "training"].contains(&key));
        self.with_adapters(Self { table, ..self.clone() }, trained)
    }

    /// A stage that plays, with those of the study's brains that it lists.
    pub(crate) fn stage(&self, name: &str, own: &Table, trained: &IndexMap<String, Trained>) -> Result<Self, Error> {
        let refuse = |cause: String| self.refuse(Problem::at(&["stages", name, "brains"], cause));
        let all = table_at(&self.table, "brains").map_err(|problem| self.refuse(problem))?.cloned().unwrap_or_default();
        let listed = own.get("brains").and_then(|names| names.clone().try_into::<Vec<String>>().ok());
        let listed = listed.ok_or_else(|| refuse("it must list those of the study's brains that play in it".into()))?;
        let brain = |name: String| match all.get(&name) {
            Some(table) => Ok((name, table.clone())),
            None => Err(refuse(unknown("brain", &name, all.keys().map(String::as_str)))),
        };
        let mut table = own.clone();
        table.insert("brains".into(), listed.into_iter().map(brain).collect::<Result<Table, _>>()?.into());
        let stage = Self { name: name.into(), stage: Some(name.into()), table, swaps: Vec::new(), ..self.clone() };
        self.with_adapters(stage, trained)
    }

    /// Gives each brain with `trained = "STAGE"` that stage's model and adapters.
    fn with_adapters(&self, mut part: Self, trained: &IndexMap<String, Trained>) -> Result<Self, Error> {
        let brains = part.table.get_mut("brains").and_then(Value::as_table_mut).into_iter().flatten();
        for (name, table) in brains.filter_map(|(name, value)| Some((name, value.as_table_mut()?))) {
            let Some(stage) = table.remove("trained") else { continue };
            let refuse = |key, cause: String| self.refuse(Problem::at(&["brains", name, key], cause));
            if let Some(key) = ["model", "adapter", "api", "script"].into_iter().find(|key| table.contains_key(*key)) {
                return Err(refuse(
                    key,
                    "`trained` gives this brain its model and adapters; set `training.model`".into(),
                ));
            }
            let stage = stage.as_str().map_or_else(|| stage.to_string(), String::from);
            let cause = || unknown("earlier training stage", &stage, trained.keys().map(String::as_str));
            let Trained { model, adapters } = trained.get(&stage).ok_or_else(|| refuse("trained", cause()))?;
            table.extend([("model".into(), model.as_str().into()), ("adapter".into(), adapters.clone().into())]);
        }
        Ok(part)
    }
}
