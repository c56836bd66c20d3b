//! Running a study's stages in order. Each has a folder named by its inputs, so what is there already is not redone.

#[cfg(feature = "local")]
mod data;
mod record;
#[cfg_attr(not(feature = "local"), path = "no_training.rs")]
mod train;

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use commonweal_agents::money::dollars;
use indexmap::IndexMap;
pub(crate) use record::StageRecord;
use toml::Table;
#[cfg(feature = "local")]
pub(crate) use train::Meter;
use train::TrainStage;

use crate::brains::{self, Recipe};
use crate::error::unknown;
use crate::files::replace_file;
use crate::lab::all_ended;
use crate::play::{Unwatched, Watch};
use crate::study::{Draft, Prepared, RUNS, StageTable, Trained};
use crate::{Error, Lab, Run, Study};

/// The folder of the stages' folders: in the run's own if that is given, and else beside it.
const FOLDER: &str = "stages";

/// Whoever follows the stages.
pub(crate) trait Audience {
    fn tell(&mut self, _news: &str) {}

    fn of_play(&mut self, _prepared: &Prepared) -> Box<dyn Watch> {
        Box::new(Unwatched)
    }

    #[cfg(feature = "local")]
    fn of_training(&mut self) -> Meter {
        Box::new(|_| std::ops::ControlFlow::Continue(()))
    }
}

impl Audience for Unwatched {}

enum Stage {
    /// The sketch is the stage as a study, with made-up names for adapters that are yet to be trained.
    Play {
        table: Table,
        sketch: Box<Study>,
    },
    Train(Box<TrainStage>),
}

/// What the stages so far have made.
#[derive(Default)]
struct Outputs {
    runs: IndexMap<String, PathBuf>,
    trained: IndexMap<String, Trained>,
    /// While stages are read: the worlds of each that plays, which only a corpus has.
    worlds: IndexMap<String, Vec<String>>,
}

/// A study with its stages, checked as far as can be without their outputs.
pub(crate) struct Pipeline<'a> {
    study: &'a Study,
    lab: &'a Lab,
    stages: IndexMap<String, Stage>,
    sketch: Study,
    /// An equal part of the budget for each play that seats an API brain, so that no order of resumes can overspend.
    budget_of_each: Option<f64>,
}

impl<'a> Pipeline<'a> {
    pub fn read(study: &'a Study, lab: &'a Lab) -> Result<Self, Error> {
        let (mut stages, mut planned) = (IndexMap::new(), Outputs::default());
        for (name, table) in study.stages()? {
            let stage = match table {
                StageTable::Play(table) => {
                    planned.runs.insert(name.clone(), PathBuf::new());
                    let sketch = study.stage(&name, &table, &planned.trained)?;
                    planned.worlds.insert(name.clone(), worlds_of(&sketch.draft(lab)?));
                    Stage::Play { sketch: sketch.into(), table }
                }
                StageTable::Train(table) => {
                    let training = TrainStage::read(table, &study.folder, &planned);
                    let training = training.map_err(|problem| study.refuse_training(&name, problem))?;
                    planned.trained.insert(name.clone(), training.sketch());
                    Stage::Train(training.into())
                }
            };
            stages.insert(name, stage);
        }
        let sketch = study.last_stage(&planned.trained)?;
        let mut pipeline = Self { study, lab, stages, sketch, budget_of_each: study.budget };
        // A slip in the last stage must not come to light after hours of training.
        if !pipeline.stages.is_empty() {
            let pays = |part: &Study| Ok(u32::from(part.draft(lab)?.recipes.values().any(Recipe::calls_a_server)));
            let payers = pipeline.sketches().map(pays).sum::<Result<u32, Error>>()?;
            pipeline.budget_of_each = study.budget.map(|budget| budget / f64::from(payers.max(1)));
        }
        Ok(pipeline)
    }

    /// The study's own play, to look at and not to run.
    pub fn sketch(&self) -> &Study {
        &self.sketch
    }

    /// The same for every stage that plays, and then for the study's own.
    pub fn sketches(&self) -> impl Iterator<Item = &Study> {
        let plays = self.stages.values().filter_map(|stage| match stage {
            Stage::Play { sketch, .. } => Some(&**sketch),
            Stage::Train(_) => None,
        });
        plays.chain([&self.sketch])
    }

    fn training_stages(&self) -> impl Iterator<Item = (&String, &TrainStage)> {
        self.stages.iter().filter_map(|(name, stage)| match stage {
            Stage::Train(training) => Some((name, &**training)),
            Stage::Play { .. } => None,
        })
    }

    pub fn trainings(&self) -> usize {
        self.training_stages().map(|(_, training)| training.sketch().adapters.len()).sum()
    }

    /// Keeps each play's budget under `root` or, if none is given, reads what was kept. A play that has yet to begin
    /// has no folder to remember it in.
    fn carry_budget(&self, root: &Path, audience: &mut dyn Audience) -> Result<Option<f64>, Error> {
        let path = root.join(format!("{}.budget", self.study.name));
        let refuse = |cause: &dyn Display| Error::Failed(format!("{}: {cause}", path.display()));
        match self.budget_of_each {
            _ if self.stages.is_empty() => Ok(None),
            Some(given) => {
                // A budget that some brain has no price for must not be kept.
                for part in self.sketches() {
                    let mut recipes = part.draft(self.lab)?.recipes;
                    recipes.retain(|_, recipe| recipe.calls_a_server());
                    brains::build(recipes, Some(given)).map_err(|problem| part.refuse(problem))?;
                }
                fs::create_dir_all(root).map_err(|error| refuse(&error))?;
                Ok(replace_file(&path, &given.to_string()).map(|()| None)?)
            }
            None if path.exists() => {
                let text = fs::read_to_string(&path).map_err(|error| refuse(&error))?;
                let kept: f64 = text.trim().parse().map_err(|error| refuse(&error))?;
                if kept.is_finite() {
                    let (kept, path) = (dollars(kept), path.display());
                    audience.tell(&format!("a play with no budget gets the {kept} in {path}; --budget inf lifts that"));
                }
                Ok(Some(kept))
            }
            None => Ok(None),
        }
    }

    /// Runs the stages, and gives the study's own play unless told to stop at `until`.
    pub fn run(
        &self,
        out: Option<&Path>,
        until: Option<&str>,
        audience: &mut dyn Audience,
    ) -> Result<Option<Prepared>, Error> {
        if let Some(name) = until.filter(|name| !self.stages.contains_key(*name)) {
            return Err(Error::Input(unknown("stage", name, self.stages.keys().map(String::as_str))));
        }
        let mut bases = train::Bases::default();
        for (name, training) in self.training_stages() {
            training.check(&mut bases).map_err(|problem| self.study.refuse_training(name, problem))?;
        }
        let root = out.unwrap_or(Path::new(RUNS)).join(FOLDER);
        let relative = |folder: &Path| {
            Path::new(if out.is_some() { "" } else { ".." }).join(FOLDER).join(folder.file_name().unwrap_or_default())
        };
        let inherited = self.carry_budget(&root, audience)?;
        let prepare = |mut part: Study| {
            part.budget = self.budget_of_each;
            let mut prepared = part.prepare(self.lab)?;
            prepared.servers.inherit(inherited);
            Ok::<_, Error>(prepared)
        };
        let (mut made, mut earlier) = (Outputs::default(), Vec::new());
        for (place, (name, stage)) in self.stages.iter().enumerate() {
            audience.tell(&format!("stage {} of {}: {name}", place + 1, self.stages.len()));
            match stage {
                Stage::Play { table, .. } => {
                    let prepared = prepare(self.study.stage(name, table, &made.trained)?)?;
                    let folder = prepared.stage_folder(&root)?;
                    let tally = prepared.play(&folder, &mut *audience.of_play(&prepared))?;
                    all_ended(&tally).map_err(|error| Error::Failed(format!("stage `{name}`: {error}")))?;
                    Run::open(&folder)?.save_report()?;
                    let note = format!("{} episodes complete, {} invalid", tally.complete, tally.invalid);
                    audience.tell(&format!("{}: {note}", folder.display()));
                    let is_reported = !self.training_stages().any(|(_, training)| training.reads(name));
                    earlier.push(StageRecord { name: name.clone(), folder: relative(&folder), note, is_reported });
                    made.runs.insert(name.clone(), folder);
                }
                Stage::Train(training) => {
                    let done = training.run(name, &bases, &made, &root, audience)?;
                    let absolute = |folder| std::path::absolute(folder).map(|path| path.to_string_lossy().into());
                    let adapters = done.iter().map(|(folder, _)| absolute(folder)).collect::<Result<_, _>>();
                    let adapters = adapters.map_err(|error| Error::Failed(format!("{}: {error}", root.display())))?;
                    made.trained.insert(name.clone(), Trained { adapters, ..training.sketch() });
                    earlier.extend(done.into_iter().map(|(folder, note)| StageRecord {
                        name: name.clone(),
                        folder: relative(&folder),
                        note,
                        is_reported: false,
                    }));
                }
            }
            if until == Some(name) {
                return Ok(None);
            }
        }
        let mut prepared = prepare(self.study.last_stage(&made.trained)?)?;
        prepared.earlier = earlier;
        Ok(Some(prepared))
    }
}

fn worlds_of(draft: &Draft) -> Vec<String> {
    let worlds = draft.experiment.arms.iter().filter_map(|arm| arm.game.settings()["worlds"].as_array()).flatten();
    worlds.filter_map(|world| Some(world["name"].as_str()?.into())).collect()
}
