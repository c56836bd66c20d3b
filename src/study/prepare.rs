//! From a study to an experiment. Whatever is cheap to check is checked before any model is fetched.

use std::io::Write;
use std::path::{Path, PathBuf};

use commonweal_sim::driver::{Arm, Experiment, Tally};
use commonweal_sim::journal::{JournalError, Manifest};
use indexmap::IndexMap;
use toml::{Table, Value};

use super::swap::swap;
use super::{ConditionLayout, Layout, Problem, Study, strict};
use crate::brains::{self, Recipe};
use crate::error::unknown;
use crate::{Error, Lab};

/// Not `study.toml`, which may be the user's own file in the same folder.
pub(crate) const RESOLVED_STUDY: &str = "study.resolved.toml";

const MAX_EPISODES: u64 = 10_000_000;
const MAX_CONDITIONS: usize = 10_000;

/// A study whose every part has been found and checked.
pub(crate) struct Prepared {
    pub experiment: Experiment,
    name: String,
    /// The study with its overrides applied and its paths made absolute.
    resolved: String,
}

impl Study {
    pub(crate) fn prepare(&self, lab: &Lab) -> Result<Prepared, Error> {
        let refuse = |problem| self.refuse(problem);
        let mut layout: Layout = strict(self.table.clone()).map_err(refuse)?;
        let episodes = limited("episodes", layout.episodes.unwrap_or(1), MAX_EPISODES as u32).map_err(refuse)?;
        let attempts = limited("attempts", layout.attempts.unwrap_or(3), 20).map_err(refuse)?;
        let window = limited("window", layout.window.unwrap_or(64), 100_000).map_err(refuse)? as usize;

        let mut arms = arms(&layout, lab).map_err(refuse)?;
        let baseline = layout.baseline.clone().unwrap_or_else(|| arms[0].name.clone());
        if !arms.iter().any(|arm| arm.name == baseline) {
            return Err(refuse(Problem::at(
                &["baseline"],
                unknown("condition", &baseline, arms.iter().map(|arm| &*arm.name)),
            )));
        }
        if arms.len() as u64 * u64::from(episodes) > MAX_EPISODES {
            return Err(refuse(Problem::at(&["episodes"], format!("a study may have {MAX_EPISODES} episodes in all"))));
        }
        layout.brains.values_mut().for_each(|table| brains::anchor_paths(table, &self.folder));
        let mut recipes = read_recipes(&layout.brains, lab).map_err(refuse)?;
        for (seat, brain) in &self.swaps {
            swap(&mut arms, &mut layout.brains, seat, brain)
                .map_err(|cause| Error::Input(format!("cannot seat {seat}={brain}: {cause}")))?;
            recipes = read_recipes(&layout.brains, lab).map_err(refuse)?;
        }
        recipes.retain(|name, _| arms.iter().any(|arm| arm.seats.contains(name)));
        arms.iter().try_for_each(|arm| check_replicates(arm, &recipes)).map_err(refuse)?;
        let brains = brains::build(recipes).map_err(refuse)?;

        for Arm { name, seats, .. } in &arms {
            let unlisted = || ConditionLayout { seats: Vec::new(), settings: Table::new() };
            layout.conditions.entry(name.clone()).or_insert_with(unlisted).seats = seats.clone();
        }
        let resolved = toml::to_string(&layout).map_err(|error| refuse(error.to_string().into()))?;
        let Layout { scenario, seed, .. } = layout;
        let experiment =
            Experiment { scenario, seed, episodes, attempts, window, baseline, arms, brains, shard: None, fork: None };
        Ok(Prepared { experiment, name: self.name.clone(), resolved })
    }
}

fn limited(key: &str, value: u32, most: u32) -> Result<u32, Problem> {
    if (1..=most).contains(&value) {
        Ok(value)
    } else {
        Err(Problem::at(&[key], format!("{value} is outside 1 to {most}")))
    }
}

/// The conditions as listed or, if none is, one for each brain with that brain in every seat.
fn arms(layout: &Layout, lab: &Lab) -> Result<Vec<Arm>, Problem> {
    let maker = lab.maker(&layout.scenario).map_err(|cause| Problem::at(&["scenario"], cause))?;
    if layout.brains.is_empty() {
        return Err(Problem::at(&[], "a study needs a [brains.NAME] table with `model`, `api` or `script`"));
    }
    if layout.conditions.len() > MAX_CONDITIONS {
        return Err(Problem::at(&["conditions"], format!("a study may have {MAX_CONDITIONS} conditions")));
    }
    if layout.conditions.is_empty() {
        let game = (maker.from_study)(layout.settings.clone()).map_err(|problem| problem.under(&["settings"]))?;
        let seats = game.outline().seats.len();
        let arm = |name: &String| Arm {
            name: name.clone(),
            game: game.clone(),
            seats: vec![name.clone(); seats],
            swept: [].into(),
        };
        return Ok(layout.brains.keys().map(arm).collect());
    }
    let arm = |(name, ConditionLayout { seats, settings }): (&String, &ConditionLayout)| {
        let game = (maker.from_study)(merged(layout.settings.clone(), settings)).map_err(|problem| {
            let is_shared = match problem.path.first() {
                Some(key) => !settings.contains_key(key),
                None => (maker.from_study)(layout.settings.clone()).is_err_and(|other| other.cause == problem.cause),
            };
            if is_shared { problem.under(&["settings"]) } else { problem.under(&["conditions", name, "settings"]) }
        })?;
        let refuse = |cause| Err(Problem::at(&["conditions", name, "seats"], cause));
        let wanted = &game.outline().seats;
        if seats.len() != wanted.len() {
            let (scenario, names) = (&layout.scenario, wanted.join(", "));
            return refuse(format!("{scenario} has {} seats ({names}), and this lists {}", wanted.len(), seats.len()));
        }
        match seats.iter().find(|brain| !layout.brains.contains_key(*brain)) {
            Some(brain) => refuse(unknown("brain", brain, layout.brains.keys().map(String::as_str))),
            None => Ok(Arm { name: name.clone(), game, seats: seats.clone(), swept: [].into() }),
        }
    };
    layout.conditions.iter().map(arm).collect()
}

fn merged(mut base: Table, over: &Table) -> Table {
    for (key, value) in over {
        let value = match (base.remove(key), value) {
            (Some(Value::Table(inner)), Value::Table(over)) => merged(inner, over).into(),
            _ => value.clone(),
        };
        base.insert(key.clone(), value);
    }
    base
}

fn read_recipes(tables: &IndexMap<String, Table>, lab: &Lab) -> Result<IndexMap<String, Recipe>, Problem> {
    let read = |(name, table): (&String, &Table)| match Recipe::read(table.clone(), lab) {
        Ok(recipe) => Ok((name.clone(), recipe)),
        Err(problem) => Err(problem.under(&["brains", name])),
    };
    tables.iter().map(read).collect()
}

fn check_replicates(arm: &Arm, recipes: &IndexMap<String, Recipe>) -> Result<(), Problem> {
    let mut lists = arm.seats.iter().map(|name| (name, recipes[name].replicates())).filter(|(_, count)| *count > 1);
    let Some((first, count)) = lists.next() else { return Ok(()) };
    lists.find(|(_, other)| *other != count).map_or(Ok(()), |(second, other)| {
        let cause =
            format!("brain `{first}` has {count} replicates and `{second}` has {other}, so they cannot be paired");
        Err(Problem::at(&["conditions", &arm.name, "seats"], cause))
    })
}

impl Prepared {
    /// `runs/NAME-HASH`, so that the same study resumes and a changed one starts afresh.
    pub fn default_folder(&self) -> Result<PathBuf, Error> {
        let manifest = serde_json::json!(Manifest { episodes: 0, ..self.experiment.manifest()? });
        let hash = blake3::hash(manifest.to_string().as_bytes()).to_hex();
        Ok(Path::new("runs").join(format!("{}-{}", self.name, &hash[..8])))
    }

    pub fn play(&self, folder: &Path, progress: &mut dyn FnMut(&Tally)) -> Result<Tally, Error> {
        let path = folder.join(RESOLVED_STUDY);
        let save = || {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(self.resolved.as_bytes())?;
            file.as_file()
                .set_permissions(std::fs::metadata(folder.join(commonweal_sim::journal::FILE_NAME))?.permissions())?;
            file.persist(&path).map(drop).map_err(|error| error.error)
        };
        let opened = || save().map_err(|cause| JournalError::Io { path: path.clone(), cause });
        Ok(self.experiment.run(folder, opened, progress)?)
    }
}
