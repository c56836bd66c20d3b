//! The registry of scenarios, scripted brains and built-in studies.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use commonweal_agents::script::Script;
use commonweal_sim::driver::{self, Fork, Tally};
use commonweal_sim::{Brain, Failure, Game, Request, Scenario, Value};
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::unknown;
use crate::play::Unwatched;
use crate::stages::Pipeline;
use crate::study::{Prepared, Problem, RESOLVED_STUDY, strict};
use crate::{Error, Run, Study};

/// The ways to make one scenario's game.
pub(crate) struct Maker {
    /// From a study's settings, where an unknown key is an error.
    pub from_study: fn(toml::Table) -> Result<Game, Problem>,
    /// Makes the paths in a study's settings absolute, given the study's folder.
    pub anchor: fn(&mut toml::Table, &Path),
    /// From a journal's settings, where a setting added since then takes its default.
    pub from_journal: fn(&Value) -> Result<Game, String>,
}

pub(crate) type MakeBrain = Box<dyn Fn(toml::Table) -> Result<Arc<dyn Brain>, Problem> + Send + Sync>;

/// Everything that a study can name. [`Lab::main`] is the whole command line for it.
pub struct Lab {
    scenarios: IndexMap<&'static str, Maker>,
    pub(crate) scripts: IndexMap<String, MakeBrain>,
    pub(crate) studies: IndexMap<&'static str, &'static str>,
    #[cfg(feature = "local")]
    pub(crate) hooks: IndexMap<String, crate::brains::steering::MakeHook>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NoSettings {}

impl Default for Lab {
    fn default() -> Self {
        Self::new()
    }
}

impl Lab {
    /// A lab with the stock scenarios, scripts and studies.
    pub fn new() -> Self {
        crate::stock::add_to(Self {
            scenarios: IndexMap::new(),
            scripts: IndexMap::new(),
            studies: IndexMap::new(),
            #[cfg(feature = "local")]
            hooks: IndexMap::new(),
        })
    }

    /// Adds a scenario.
    pub fn scenario<S: Scenario>(mut self) -> Self {
        let maker = Maker {
            from_study: |settings| Game::new(strict::<S>(settings)?).map_err(Problem::from),
            anchor: |_, _| (),
            from_journal: |settings| Game::new(S::deserialize(settings).map_err(|error| error.to_string())?),
        };
        self.scenarios.insert(S::NAME, maker);
        self
    }

    /// Adds a scenario whose settings in a study name files, and in a journal hold their content.
    pub(crate) fn scenario_with_files<S: Scenario>(
        self,
        from_study: fn(toml::Table) -> Result<Game, Problem>,
        anchor: fn(&mut toml::Table, &Path),
    ) -> Self {
        let mut lab = self.scenario::<S>();
        let maker = &mut lab.scenarios[S::NAME];
        (maker.from_study, maker.anchor) = (from_study, anchor);
        lab
    }

    /// Adds a brain that a study seats with `script = "name"`, and that answers with whatever `rule` returns.
    ///
    /// A run knows it by its name alone. After changing the rule, rename it or run into another folder.
    pub fn script(self, name: &str, rule: impl Fn(&Request) -> Result<Value, Failure> + Send + Sync + 'static) -> Self {
        let (owned_name, rule) = (name.to_owned(), Arc::new(rule));
        self.brain(name, move |NoSettings {}| {
            let rule = rule.clone();
            Ok(Script::new(&owned_name, move |request| rule(request)))
        })
    }

    /// Adds a brain that a study seats with `script = "name"`, made from the other keys of its table.
    pub fn brain<T: Serialize + DeserializeOwned, B: Brain + 'static>(
        mut self,
        name: &str,
        make: impl Fn(T) -> Result<B, String> + Send + Sync + 'static,
    ) -> Self {
        self.scripts.insert(name.into(), Box::new(move |settings| Ok(Arc::new(make(strict(settings)?)?))));
        self
    }

    /// Adds a study that `run` finds by name.
    pub fn study(mut self, name: &'static str, toml: &'static str) -> Self {
        self.studies.insert(name, toml);
        self
    }

    /// A study file, or else the built-in study of that name.
    pub fn find_study(&self, path_or_name: impl AsRef<Path>) -> Result<Study, Error> {
        let path = path_or_name.as_ref();
        let name = path.to_string_lossy();
        match self.studies.get(&*name) {
            Some(text) if !path.is_file() => Study::built_in(&name, text),
            None if !path.exists() && path.extension().is_none() => {
                let cause = unknown("built-in study", &name, self.studies.keys().copied());
                Err(Error::Input(format!("there is no file {name}, and it is an {cause}")))
            }
            _ => Study::load(path),
        }
    }

    /// Plays `study` into `folder`, after any stages, or carries on the run that is there.
    /// It is an error if a brain's failure or the budget leaves episodes pending; what was played is kept.
    pub fn run(&self, study: &Study, folder: impl AsRef<Path>) -> Result<Run, Error> {
        let ready = Pipeline::read(study, self)?.run(Some(folder.as_ref()), None, &mut Unwatched)?;
        let tally = ready.expect("no stage was named to stop at").play(folder.as_ref(), &mut Unwatched)?;
        all_ended(&tally)?;
        Run::open(folder)
    }

    /// Plays the run in `folder` again from its journal, with no brain.
    /// It is an error if a prompt or an event differs, or if the recording is incomplete.
    pub fn replay(&self, folder: impl AsRef<Path>) -> Result<Run, Error> {
        let run = Run::open(folder)?;
        self.check(&run)?;
        Ok(run)
    }

    /// Branches the finished run in `parent` at `round`, with each (seat, brain) of `seats` changed from then on.
    /// No brain is asked what the parent already answered.
    pub fn fork(
        &self,
        parent: impl AsRef<Path>,
        round: u32,
        seats: &[(&str, &str)],
        folder: impl AsRef<Path>,
    ) -> Result<Run, Error> {
        self.fork_within(None, parent, round, seats, folder)
    }

    /// Like [`Self::fork`], with a [budget](Study::budget) for the fork's own calls.
    pub fn fork_within(
        &self,
        budget: Option<f64>,
        parent: impl AsRef<Path>,
        round: u32,
        seats: &[(&str, &str)],
        folder: impl AsRef<Path>,
    ) -> Result<Run, Error> {
        all_ended(
            &self.prepare_fork(Run::open(parent)?, round, seats, budget)?.play(folder.as_ref(), &mut Unwatched)?,
        )?;
        Run::open(folder)
    }

    pub(crate) fn prepare_fork(
        &self,
        parent: Run,
        round: u32,
        seats: &[(&str, &str)],
        budget: Option<f64>,
    ) -> Result<Prepared, Error> {
        if !parent.folder().join(RESOLVED_STUDY).exists() {
            let folder = parent.folder().display();
            return Err(Error::Input(format!(
                "{folder} has no {RESOLVED_STUDY}, and so no brains to play on with: an import or a bare journal cannot be forked"
            )));
        }
        self.check(&parent)
            .map_err(|error| Error::Input(format!("only a finished run that replays can be forked: {error}")))?;
        let study = budget.into_iter().try_fold(Study::load(parent.folder().join(RESOLVED_STUDY))?, Study::budget)?;
        let mut prepared = seats.iter().fold(study, |study, (seat, brain)| study.seat(seat, brain)).prepare(self)?;
        prepared.experiment.shard = parent.journal().manifest().shard;
        prepared.experiment.fork = Some(Fork { parent: parent.into_journal(), round });
        Ok(prepared)
    }

    /// Runs the command line of this process.
    pub fn main(&self) -> ExitCode {
        self.main_with(std::env::args_os())
    }

    /// Runs a command line, whose first word is the program's name.
    pub fn main_with(&self, arguments: impl IntoIterator<Item: Into<std::ffi::OsString>>) -> ExitCode {
        crate::cli::main(self, arguments.into_iter().map(Into::into))
    }

    pub(crate) fn check(&self, run: &Run) -> Result<Tally, Error> {
        let manifest = run.journal().manifest();
        let refuse = |cause| Error::Input(format!("{}: {cause}", run.folder().display()));
        let maker = self
            .maker(&manifest.scenario)
            .map_err(|cause| refuse(format!("{cause}; replay it with the program that recorded it")))?;
        let games = manifest.conditions.iter().map(|condition| (maker.from_journal)(&condition.settings));
        let games: Vec<_> =
            games.collect::<Result<_, _>>().map_err(|cause| refuse(format!("it cannot be replayed: {cause}")))?;
        let tally = driver::replay(run.journal(), &games)?;
        match tally.pending {
            0 => Ok(tally),
            pending => Err(Error::Failed(format!(
                "{}: what was recorded matches, but {pending} episodes are pending",
                run.folder().display()
            ))),
        }
    }

    pub(crate) fn maker(&self, scenario: &str) -> Result<&Maker, String> {
        self.scenarios.get(scenario).ok_or_else(|| unknown("scenario", scenario, self.scenarios.keys().copied()))
    }
}

pub(crate) fn all_ended(tally: &Tally) -> Result<(), Error> {
    let causes: String = tally.failures.iter().map(|cause| format!("\n  {cause}")).collect();
    match tally.pending {
        0 => Ok(()),
        pending => Err(Error::Failed(format!(
            "{pending} episodes are pending; run again into the same folder to resume{causes}"
        ))),
    }
}
