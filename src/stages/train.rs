//! A stage that trains an adapter for each of its seeds.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use commonweal_models::train::{History, Training};
use commonweal_models::{Adapter, Checkpoint};
use serde::{Deserialize, Serialize};
use serde_json::json;
use toml::{Table, Value};

use super::data::Data;
use super::{Audience, Outputs};
use crate::Error;
use crate::brains::anchor_paths;
use crate::corpus::Split;
use crate::error::unknown;
use crate::study::{Problem, Trained, strict};
use crate::training::{RecipeKeys, describe, train};

const MAX_SEEDS: usize = 1000;

/// Follows a training step by step, and may stop it.
pub(crate) type Meter = Box<dyn FnMut(&History) -> ControlFlow<()>>;

/// Each model that is trained, by name.
pub(super) type Bases = HashMap<String, Checkpoint>;

/// The keys that are not the recipe's.
#[derive(Serialize, Deserialize)]
struct Keys {
    model: String,
    data: Value,
    validation: Option<Value>,
    from: Option<String>,
    seeds: Option<Vec<u64>>,
}

/// The adapter that a training carries on from.
enum Start {
    Stage(String),
    Folder(PathBuf),
}

pub(super) struct TrainStage {
    model: String,
    data: Data,
    validation: Option<Data>,
    from: Option<Start>,
    seeds: Vec<u64>,
    recipe: RecipeKeys,
}

impl TrainStage {
    /// Its paths are relative to `folder`, and it may name the stages that are `planned` before it.
    pub fn read(mut table: Table, folder: &Path, planned: &Outputs) -> Result<Self, Problem> {
        anchor_paths(&mut table, folder);
        let is_own = |key: &str| {
            let likeness = |own| strsim::jaro_winkler(key, own);
            ["model", "data", "validation", "from", "seeds"].into_iter().any(|own| likeness(own) > 0.9)
        };
        let (own, recipe): (Table, Table) = table.into_iter().partition(|(key, _)| is_own(key));
        if recipe.contains_key("tokens") && recipe.contains_key("epochs") {
            return Err(Problem::at(&["tokens"], "it takes the place of `epochs`; give one of them"));
        }
        let has_tokens = recipe.contains_key("tokens");
        let (recipe, Keys { model, data, validation, from, seeds }) = (strict(recipe)?, strict(own)?);
        let seeds = seeds.unwrap_or(vec![0]);
        if !(1..=MAX_SEEDS).contains(&seeds.len()) || seeds.iter().collect::<HashSet<_>>().len() < seeds.len() {
            return Err(Problem::at(&["seeds"], format!("it must list 1 to {MAX_SEEDS} different seeds")));
        }
        let start = |from: String| match planned.trained.get(&from) {
            Some(earlier) if earlier.model != model => Err(format!("stage `{from}` trains another model")),
            Some(Trained { adapters, .. }) if ![1, seeds.len()].contains(&adapters.len()) => {
                Err(format!("its {} seeds cannot be paired with this stage's {}", adapters.len(), seeds.len()))
            }
            Some(_) => Ok(Start::Stage(from)),
            None if folder.join(&from).is_dir() => Ok(Start::Folder(folder.join(from))),
            None => {
                let cause = unknown("earlier training stage", &from, planned.trained.keys().map(String::as_str));
                Err(format!("there is no adapter folder {from}, and it is an {cause}"))
            }
        };
        let from = from.map(start).transpose().map_err(|cause| Problem::at(&["from"], cause))?;
        let read =
            |key, value, split| Data::read(value, split, folder, planned).map_err(|problem| problem.under(&[key]));
        let validation = validation.map(|value| read("validation", value, Split::Validation)).transpose()?;
        let data = read("data", data, Split::Train)?;
        if validation.as_ref().is_some_and(|held_out| held_out.overlaps(&data)) {
            let cause = "it is not held out: `data` has the same file, background or replies";
            return Err(Problem::at(&["validation"], cause));
        }
        if has_tokens && data.has_dose_among_others() {
            return Err(Problem::at(&["data"], "with `tokens`, a `dose` cannot be one of several sources"));
        }
        Ok(Self { data, validation, from, model, seeds, recipe })
    }

    /// What it will give, with made-up names for the adapters.
    pub fn sketch(&self) -> Trained {
        Trained { model: self.model.clone(), adapters: self.seeds.iter().map(|seed| format!("seed-{seed}")).collect() }
    }

    /// Whether its data comes from `stage`.
    pub fn reads(&self, stage: &str) -> bool {
        self.validation.iter().chain([&self.data]).any(|data| data.reads(stage))
    }

    /// Fetches its model, and checks the recipe against that.
    pub fn check(&self, bases: &mut Bases) -> Result<(), Problem> {
        if !bases.contains_key(&self.model) {
            let base = Checkpoint::locate(&self.model).map_err(|error| Problem::at(&["model"], error))?;
            bases.insert(self.model.clone(), base);
        }
        self.recipe.recipe(0).check(bases[&self.model].context_length()).map_err(|error| Problem::at(&[], error))
    }

    /// Gives each adapter's folder under `root`, and how its training went.
    pub fn run(
        &self,
        name: &str,
        bases: &Bases,
        made: &Outputs,
        root: &Path,
        audience: &mut dyn Audience,
    ) -> Result<Vec<(PathBuf, String)>, Error> {
        let base = &bases[&self.model];
        let in_stage = |error| match error {
            Error::Input(cause) => Error::Input(format!("stage `{name}`: {cause}")),
            other => other,
        };
        let data = self.data.write(made, base, root, self.recipe.recipe(0).tokens).map_err(in_stage)?;
        let validation = self.validation.as_ref().map(|data| data.write(made, base, root, None));
        let validation = validation.transpose().map_err(in_stage)?;
        // Stages with the same seed play the same episodes. Games also begin alike, so a few repeats are no mistake.
        let caveat = match validation.as_ref().map(|file| file.shared_with(&data)).transpose().map_err(in_stage)? {
            None | Some((0, _)) => String::new(),
            Some((shared, all)) if shared < all => {
                format!("; {shared} of the {all} validation texts are in `data` too")
            }
            Some(_) => {
                let cause = "all of `validation` is in `data` too; if a stage made it, give that another `seed`";
                return Err(in_stage(Error::Input(cause.into())));
            }
        };
        let mut done = Vec::new();
        for (place, seed) in self.seeds.iter().enumerate() {
            let from = self.from.as_ref().map(|start| match start {
                Start::Folder(folder) => folder.clone(),
                Start::Stage(stage) => {
                    made.trained[stage].adapters[place % made.trained[stage].adapters.len()].clone().into()
                }
            });
            let start = from.as_ref().map(|folder| Adapter::load(folder, base)).transpose();
            let start = start.map_err(|error| in_stage(Error::Input(error.to_string())))?;
            let recipe = self.recipe.recipe(*seed);
            let hashes =
                (&data.hash, validation.as_ref().map(|file| &file.hash), start.as_ref().map(Adapter::content_hash));
            let hash = blake3::hash(json!([base.content_hash(), hashes, recipe]).to_string().as_bytes()).to_hex();
            let folder = root.join(format!("{name}-seed-{seed}-{}", &hash[..8]));
            let validation = validation.as_ref().map(|file| file.path.clone());
            let training = Training { validation, from, recipe, ..Training::new(&data.path) };
            let note = describe(&train(&training, base, &folder, audience.of_training()).map_err(in_stage)?) + &caveat;
            audience.tell(&format!("{}: {note}", folder.display()));
            done.push((folder, note));
        }
        Ok(done)
    }
}
