//! The table of a brain that runs in this process.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use commonweal_agents::local::{LocalBrain, LocalModel, LocalSettings};
use commonweal_models::{Adapter, Checkpoint};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use toml::Table;

use super::OneOrMore;
use super::steering::SteeringRecipe;
use crate::Lab;
use crate::study::{Problem, strict};

#[derive(Serialize, Deserialize)]
struct Keys {
    model: OneOrMore,
    adapter: Option<OneOrMore>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    top_k: Option<usize>,
    thinking: Option<bool>,
    steer: Option<toml::Value>,
    probes: Option<toml::Value>,
}

pub(crate) struct LocalRecipe {
    models: Vec<String>,
    adapters: Vec<String>,
    settings: Box<LocalSettings>,
    steering: SteeringRecipe,
}

impl LocalRecipe {
    pub fn read(table: Table, lab: &Lab) -> Result<Self, Problem> {
        let keys: Keys = strict(table)?;
        let models = keys.model.checked("model")?;
        let adapters = keys.adapter.map_or(Ok(Vec::new()), |adapters| adapters.checked("adapter"))?;
        if models.len() > 1 && adapters.len() > 1 && models.len() != adapters.len() {
            let cause = format!("{} adapters cannot be paired with {} models", adapters.len(), models.len());
            return Err(Problem::at(&["adapter"], cause));
        }
        let usual = LocalSettings::default();
        let settings = LocalSettings {
            temperature: keys.temperature.unwrap_or(usual.temperature),
            top_p: keys.top_p.unwrap_or(usual.top_p),
            top_k: keys.top_k,
            thinking: keys.thinking.unwrap_or(usual.thinking),
            ..usual
        };
        if !(0.0..=10.0).contains(&settings.temperature) {
            return Err(Problem::at(&["temperature"], "it must be from 0 to 10"));
        }
        if !(settings.top_p > 0.0 && settings.top_p <= 1.0) {
            return Err(Problem::at(&["top_p"], "it must be above 0 and at most 1"));
        }
        if settings.top_k == Some(0) {
            return Err(Problem::at(&["top_k"], "it must be at least 1; leave it out for no limit"));
        }
        let steering = SteeringRecipe::read([keys.steer, keys.probes], lab)?;
        Ok(Self { models, adapters, settings: Box::new(settings), steering })
    }

    pub fn replicates(&self) -> usize {
        self.models.len().max(self.adapters.len())
    }
}

/// The models of a study, each once however many brains and names it has.
#[derive(Default)]
pub(super) struct Shelf {
    checkpoints: IndexMap<String, Checkpoint>,
    /// For each brain and replicate, its model's name and how it uses that model.
    brains: IndexMap<String, Vec<(String, LocalSettings)>>,
}

impl Shelf {
    /// Finds a brain's models and checks its adapters and vectors against them.
    pub fn add(&mut self, name: &str, recipe: &LocalRecipe) -> Result<(), Problem> {
        if let Some(missing) = recipe.adapters.iter().find(|folder| !Path::new(folder).is_dir()) {
            return Err(Problem::at(&["adapter"], format!("there is no folder {missing}")));
        }
        let mut adapters = recipe.adapters.iter().cycle();
        for model in recipe.models.iter().cycle().take(recipe.replicates()) {
            if !self.checkpoints.contains_key(model) {
                let checkpoint = Checkpoint::locate(model).map_err(|error| Problem::at(&["model"], error))?;
                self.checkpoints.insert(model.clone(), checkpoint);
            }
            let adapter = adapters.next().map(|folder| Adapter::load(Path::new(folder), &self.checkpoints[model]));
            let adapter = adapter.transpose().map_err(|error| Problem::at(&["adapter"], error))?.map(Arc::new);
            let (steering, steering_identity) = recipe.steering.build(&self.checkpoints[model])?;
            let settings = LocalSettings { adapter, steering, steering_identity, ..*recipe.settings.clone() };
            self.brains.entry(name.into()).or_default().push((model.clone(), settings));
        }
        Ok(())
    }

    pub fn load(self) -> Result<IndexMap<String, Vec<LocalBrain>>, Problem> {
        let (mut by_content, mut by_name) = (HashMap::<_, Arc<LocalModel>>::new(), HashMap::new());
        for (name, checkpoint) in self.checkpoints {
            let hash = checkpoint.content_hash().to_owned();
            let model = match by_content.get(&hash) {
                Some(model) => model.clone(),
                None => LocalModel::load(checkpoint).map_err(|error| Problem::at(&["brains"], error))?,
            };
            by_content.insert(hash, model.clone());
            by_name.insert(name, model);
        }
        let brain = |(model, settings): (String, _)| LocalBrain::new(by_name[&model].clone(), settings);
        Ok(self.brains.into_iter().map(|(name, versions)| (name, versions.into_iter().map(brain).collect())).collect())
    }
}
