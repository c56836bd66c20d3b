//! From a study to an experiment. Whatever is cheap to check is checked before any model is fetched.

use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use commonweal_sim::driver::{Arm, Experiment, Tally};
use commonweal_sim::journal::Manifest;
use indexmap::IndexMap;
use toml::Table;

use super::{Layout, MAX_FILE_BYTES, Problem, Study, strict};
use crate::brains::{self, Recipe, Servers};
use crate::error::unknown;
use crate::files::{copy_files, replace_file};
use crate::play::{Watch, play};
use crate::stages::StageRecord;
use crate::{Error, Lab};

/// Not `study.toml`, which may be the user's own file in the same folder.
pub(crate) const RESOLVED_STUDY: &str = "study.resolved.toml";

/// Where runs go by default.
pub(crate) const RUNS: &str = "runs";

/// A study that is checked as far as it can be without its models and servers.
pub(crate) struct Draft {
    /// It has no brains yet.
    pub experiment: Experiment,
    /// Of the brains that hold a seat.
    pub recipes: IndexMap<String, Recipe>,
    /// The study with its overrides applied, its sweep written out and its paths made absolute.
    resolved: String,
}

/// A study whose every part has been found and checked.
pub(crate) struct Prepared {
    pub experiment: Experiment,
    pub servers: Servers,
    name: String,
    resolved: String,
    /// The stages that came before it.
    pub earlier: Vec<StageRecord>,
}

impl Study {
    pub(crate) fn draft(&self, lab: &Lab) -> Result<Draft, Error> {
        let refuse = |problem| self.refuse(problem);
        let mut layout: Layout = strict(self.table.clone()).map_err(refuse)?;
        if layout.stages.is_some() || layout.training.is_some() {
            return Err(refuse("a stage cannot have `stages` or `training` of its own".to_owned().into()));
        }
        let most = Manifest::MAX_EPISODES;
        let episodes = limited("episodes", layout.episodes.unwrap_or(1), most as u32).map_err(refuse)?;
        let attempts = limited("attempts", layout.attempts.unwrap_or(3), 20).map_err(refuse)?;
        let window = layout.window.map(|window| limited("window", window, 100_000)).transpose().map_err(refuse)?;

        let arms = self.write_out(&mut layout, lab)?;
        let baseline = layout.baseline.clone().unwrap_or_else(|| arms[0].name.clone());
        if !arms.iter().any(|arm| arm.name == baseline) {
            return Err(refuse(Problem::at(
                &["baseline"],
                unknown("condition", &baseline, arms.iter().map(|arm| &*arm.name)),
            )));
        }
        let pass = arms[0].game.episodes_in_a_pass();
        if let Some(arm) = arms.iter().find(|arm| arm.game.episodes_in_a_pass() != pass) {
            let cause =
                format!("`{}` has another number of items than `{}`; give it a run of its own", arm.name, arms[0].name);
            return Err(refuse(Problem::at(&["conditions"], cause)));
        }
        let episodes = episodes.saturating_mul(pass);
        let mut recipes = read_recipes(&layout.brains, lab).map_err(refuse)?;
        let seated: std::collections::HashSet<_> = arms.iter().flat_map(|arm| &arm.seats).collect();
        recipes.retain(|name, _| seated.contains(name));
        // A person cannot follow several games at once.
        let has_person =
            recipes.values().any(|recipe| matches!(recipe, Recipe::Script(brain) if brain.uses_terminal()));
        let window = window.unwrap_or(if has_person { 1 } else { 64 }) as usize;
        let cohort = arms.iter().map(|arm| replicates(arm, &recipes)).sum::<Result<usize, _>>().map_err(refuse)?;
        if cohort as u64 * u64::from(episodes) > most {
            return Err(refuse(Problem::at(&["episodes"], format!("a study may have {most} episodes in all"))));
        }
        let resolved = toml::to_string(&layout).map_err(|error| refuse(error.to_string().into()))?;
        // A fork reads it as a study file.
        if resolved.len() as u64 > MAX_FILE_BYTES {
            return Err(refuse(
                format!("with every condition written out, it has over {} MB", MAX_FILE_BYTES >> 20).into(),
            ));
        }
        let (Layout { scenario, seed, .. }, shard, brains) = (layout, self.shard, IndexMap::new());
        let experiment =
            Experiment { scenario, seed, episodes, attempts, window, baseline, arms, brains, shard, fork: None };
        Ok(Draft { experiment, recipes, resolved })
    }

    pub(crate) fn prepare(&self, lab: &Lab) -> Result<Prepared, Error> {
        let Draft { experiment, recipes, resolved } = self.draft(lab)?;
        let (brains, servers) = brains::build(recipes, self.budget).map_err(|problem| self.refuse(problem))?;
        Ok(Prepared {
            experiment: Experiment { brains, ..experiment },
            servers,
            name: self.name.clone(),
            resolved,
            earlier: Vec::new(),
        })
    }
}

fn limited(key: &str, value: u32, most: u32) -> Result<u32, Problem> {
    if (1..=most).contains(&value) {
        Ok(value)
    } else {
        Err(Problem::at(&[key], format!("{value} is outside 1 to {most}")))
    }
}

fn read_recipes(tables: &IndexMap<String, Table>, lab: &Lab) -> Result<IndexMap<String, Recipe>, Problem> {
    let read = |(name, table): (&String, &Table)| match Recipe::read(table.clone(), lab) {
        Ok(recipe) => Ok((name.clone(), recipe)),
        Err(problem) => Err(problem.under(&["brains", name])),
    };
    tables.iter().map(read).collect()
}

fn replicates(arm: &Arm, recipes: &IndexMap<String, Recipe>) -> Result<usize, Problem> {
    let mut lists = arm.seats.iter().map(|name| (name, recipes[name].replicates())).filter(|(_, count)| *count > 1);
    let Some((first, count)) = lists.next() else { return Ok(1) };
    lists.find(|(_, other)| *other != count).map_or(Ok(count), |(second, other)| {
        let cause =
            format!("brain `{first}` has {count} replicates and `{second}` has {other}, so they cannot be paired");
        Err(Problem::at(&["conditions", &arm.name, "seats"], cause))
    })
}

impl Prepared {
    /// `runs/NAME-HASH`, so that the same study resumes and a changed one starts afresh. Shards share the hash.
    pub fn default_folder(&self) -> Result<PathBuf, Error> {
        Ok(Path::new(RUNS).join(self.folder_name()?))
    }

    fn folder_name(&self) -> Result<String, Error> {
        let manifest = serde_json::json!(Manifest { episodes: 0, shard: None, ..self.experiment.manifest()? });
        let hash = blake3::hash(manifest.to_string().as_bytes()).to_hex();
        let part = self.experiment.shard.map(|shard| format!("-shard-{}-of-{}", shard.index, shard.count));
        Ok(format!("{}-{}{}", self.name, &hash[..8], part.unwrap_or_default()))
    }

    /// The folder under `root` for a stage. Each number of episodes has its own, since earlier runs' reports read theirs.
    /// A new one starts as a copy of the nearest smaller one, so that nothing is asked twice.
    pub fn stage_folder(&self, root: &Path) -> Result<PathBuf, Error> {
        let (stem, wanted) = (format!("{}-", self.folder_name()?), self.experiment.episodes);
        let episodes = |entry: DirEntry| entry.file_name().to_str()?.strip_prefix(&stem)?.parse::<u32>().ok();
        let known = root.read_dir().into_iter().flatten().flatten().filter_map(episodes);
        let folder = |episodes| root.join(format!("{stem}{episodes}"));
        if let Some(fewer) = known.filter(|known| *known <= wanted).max().filter(|nearest| *nearest < wanted) {
            copy_files(&folder(fewer), &folder(wanted))?;
        }
        Ok(folder(wanted))
    }

    pub fn play(&self, folder: &Path, watch: &mut dyn Watch) -> Result<Tally, Error> {
        let opened = || {
            replace_file(&folder.join(RESOLVED_STUDY), &self.resolved)
                .and_then(|()| StageRecord::save(&self.earlier, folder))
        };
        Ok(play(&self.experiment, &self.servers, folder, opened, watch)?)
    }
}
