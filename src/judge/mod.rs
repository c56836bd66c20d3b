//! Coding a finished run with a judge, whose own journal is kept within the run.

mod scenario;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use commonweal_analysis::codes::{Assignment, Codebook, JUDGES_FOLDER, judge_folders};
use commonweal_scenarios::commons::Logged;
use commonweal_sim::driver::{self, Arm, Experiment, RunError, Tally};
use commonweal_sim::journal::{Journal, JournalError};
use commonweal_sim::{Brain, EpisodeId, Form, Game, Scenario};
use serde::Deserialize;

use crate::brains::{self, Recipe, Servers};
use crate::error::unknown;
use crate::lab::all_ended;
use crate::play::{Unwatched, Watch, play};
use crate::study::{Problem, line_of, strict};
use crate::{Error, Lab, Run, Study};
pub(crate) use scenario::Judging;

const MAX_CODEBOOK_MEGABYTES: u64 = 1;
const ATTEMPTS: u32 = 3;
/// Episodes in play beyond one of each condition. Each has hundreds of questions in flight, so few are needed, but
/// one that is stuck on a text keeps its place and must not hold up the rest.
const SPARE_WINDOW: usize = 16;

/// Who codes a run, and by what codebook.
#[derive(Clone, Debug)]
pub struct Judge {
    study: Study,
    brain: String,
    name: String,
    codebook: Option<PathBuf>,
}

impl Judge {
    /// The codebook that is used unless another is given, as TOML.
    pub const DEFAULT_CODEBOOK: &str = include_str!("codebook.toml");

    /// The brain `brain` of `study`, of which nothing else is read but its [budget](Study::budget).
    pub fn new(study: Study, brain: &str) -> Self {
        Self { study, brain: brain.into(), name: brain.into(), codebook: None }
    }

    /// Codes by the codebook in this file.
    pub fn codebook(self, path: impl Into<PathBuf>) -> Self {
        Self { codebook: Some(path.into()), ..self }
    }

    /// Gives the judge another name than its brain's, so that one brain can apply several codebooks.
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    pub(crate) fn code(&self, lab: &Lab, run: Run, watch: &mut dyn Watch) -> Result<Tally, Error> {
        let (folder, codebook) = (self.folder_in(run.folder())?, self.read_codebook()?);
        check_codable(&run, &codebook)?;
        let run = Arc::new(run.into_journal());
        let manifest = run.manifest();
        let arm = |first: EpisodeId| {
            let assignment =
                Assignment { condition: first.condition, replicate: first.replicate, codebook: codebook.clone() };
            let name = format!("{}, replicate {}", manifest.condition(first).name, first.replicate);
            let game = Game::new(Judging { assignment, run: Some(run.clone()) }).map_err(Error::Input)?;
            Ok(Arm { name, game, seats: vec![self.name.clone()], swept: [].into() })
        };
        let arms = manifest.cohort(1).map(arm).collect::<Result<Vec<_>, Error>>()?;
        let (brain, servers) = self.build_brain(lab)?;
        let experiment = Experiment {
            scenario: Judging::NAME.into(),
            seed: manifest.seed,
            episodes: manifest.episodes,
            attempts: ATTEMPTS,
            window: arms.len() + SPARE_WINDOW,
            baseline: arms[0].name.clone(),
            arms,
            brains: [(self.name.clone(), vec![brain])].into(),
            shard: manifest.shard,
            fork: None,
        };
        play(&experiment, &servers, &folder, || Ok(()), watch).map_err(|error| match error {
            RunError::Diverged(_) | RunError::Journal(JournalError::Conflict { .. }) => Error::Input(format!(
                "{error}\nA judge carries on only with the same run, brain and codebook. To start afresh, remove {} or \
                 give this judge another --name",
                folder.display()
            )),
            other => other.into(),
        })
    }

    fn folder_in(&self, run: &Path) -> Result<PathBuf, Error> {
        let (name, is_plain) = (&self.name, |c: char| c.is_alphanumeric() || "-_.+".contains(c));
        match name.starts_with(char::is_alphanumeric) && name.chars().all(is_plain) {
            true => Ok(run.join(JUDGES_FOLDER).join(name)),
            false => Err(Error::Input(format!("{name:?} cannot name a judge's folder; give a plain word with --name"))),
        }
    }

    fn read_codebook(&self) -> Result<Codebook, Error> {
        let origin = self.codebook.as_ref().map_or("the default codebook".into(), |path| path.display().to_string());
        let refuse = |cause: &dyn std::fmt::Display| Error::Input(format!("{origin}: {cause}").trim_end().into());
        let text = match &self.codebook {
            None => Self::DEFAULT_CODEBOOK.into(),
            Some(path) => commonweal_input::read_text(path, MAX_CODEBOOK_MEGABYTES).map_err(|cause| refuse(&cause))?,
        };
        let codebook: Codebook =
            strict(text.parse().map_err(|error| refuse(&error))?).map_err(|Problem { path, cause }| {
                match line_of(&text, &path) {
                    Some(line) => refuse(&format!("line {line}, at `{}`: {cause}", path.join("."))),
                    None => refuse(&cause),
                }
            })?;
        codebook.check().map_err(|cause| refuse(&cause))?;
        Ok(codebook)
    }

    pub(crate) fn build_brain(&self, lab: &Lab) -> Result<(Arc<dyn Brain>, Servers), Error> {
        let (study, name) = (&self.study, &self.brain);
        let known = study.table.get("brains").and_then(toml::Value::as_table).cloned().unwrap_or_default();
        let Some(mut table) = known.get(name).and_then(toml::Value::as_table).cloned() else {
            return Err(
                study.refuse(Problem::at(&["brains"], unknown("brain", name, known.keys().map(String::as_str))))
            );
        };
        brains::anchor_paths(&mut table, &study.folder);
        let recipe = Recipe::read(table, lab).map_err(|problem| study.refuse(problem.under(&["brains", name])))?;
        if recipe.replicates() > 1 {
            return Err(study.refuse(Problem::at(&["brains", name], "a judge is one model, and this is a list")));
        }
        let (built, servers) =
            brains::build([(name.clone(), recipe)].into(), study.budget).map_err(|problem| study.refuse(problem))?;
        Ok((built[name][0].clone(), servers.renamed(name, &self.name)))
    }
}

/// Refuses a run whose episodes may still change, or in which the codebook would find nothing to hold words against.
fn check_codable(run: &Run, codebook: &Codebook) -> Result<(), Error> {
    let refuse = |cause: String| Err(Error::Input(format!("{}: {cause}", run.folder().display())));
    let (mut pending, mut has_requests, mut questions) = (0, false, BTreeSet::new());
    for log in run.journal().episodes() {
        let log = log?;
        pending += u64::from(log.ending().is_none());
        for (_, exchange) in log.exchanges() {
            has_requests |= exchange.name == codebook.request && matches!(exchange.shape.form, Form::Number(_));
            questions.insert(exchange.name.clone());
        }
    }
    // An imported log that was interrupted stays as it is for good.
    if pending > 0 && run.journal().manifest().scenario != Logged::NAME {
        return refuse(format!("{pending} episodes are pending; run the study again to finish them, then judge"));
    }
    if !has_requests {
        let request = &codebook.request;
        return refuse(format!(
            "it has no number question `{request}`, the codebook's `request`; give a --codebook for it"
        ));
    }
    // A lake with `reflect = false` has no such question, and its plans are the reasoning alone.
    match codebook.private.iter().find(|name| *name != "reflection" && !questions.contains(name.as_str())) {
        Some(name) => {
            let cause = unknown("question", name, questions.iter().map(|name| &**name));
            refuse(format!("the codebook's `private` has an {cause}"))
        }
        None => Ok(()),
    }
}

impl Lab {
    /// Has `judge` code the finished run in `folder`, or carry on coding it. The run's summary and its table
    /// `codes` then hold the result. It is an error if the brain's failure leaves episodes pending.
    pub fn judge(&self, folder: impl AsRef<Path>, judge: &Judge) -> Result<Run, Error> {
        all_ended(&judge.code(self, Run::open(&folder)?, &mut Unwatched)?)?;
        Run::open(folder)
    }

    /// Plays every judge of the run in `folder` again from its journal, with no brain, and gives each one's name and
    /// tally. It is an error if a prompt differs, or if a coding is incomplete.
    pub fn replay_judges(&self, folder: impl AsRef<Path>) -> Result<Vec<(String, Tally)>, Error> {
        let run = Arc::new(Run::open(&folder)?.into_journal());
        let judges = judge_folders(folder.as_ref())?;
        if judges.is_empty() {
            return Err(Error::Input(format!("{} has not been judged", folder.as_ref().display())));
        }
        let replay = |(name, folder): (String, PathBuf)| {
            let (journal, failed) =
                (Journal::open(folder)?, |cause: String| Error::Failed(format!("judge `{name}`: {cause}")));
            let games = journal.manifest().conditions.iter().map(|condition| {
                let assignment = Assignment::deserialize(&condition.settings).map_err(|error| error.to_string())?;
                Game::new(Judging { assignment, run: Some(run.clone()) })
            });
            let games = games.collect::<Result<Vec<_>, _>>().map_err(failed)?;
            let tally = driver::replay(&journal, &games).map_err(|error| failed(error.to_string()))?;
            match (run.manifest().episode_ids().count() as u64).saturating_sub(tally.complete + tally.invalid) {
                0 => Ok((name, tally)),
                left => {
                    Err(failed(format!("what was recorded matches, but {left} episodes are not coded; judge again")))
                }
            }
        };
        judges.into_iter().map(replay).collect()
    }
}
