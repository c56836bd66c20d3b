//! Turning GovSim's `log_env.json` files into an ordinary run.

mod log;
mod recorded;
mod row;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use commonweal_scenarios::commons::{Logged, LoggedRun, Scores, seat_name};
use commonweal_sim::driver::{Arm, Experiment};
use commonweal_sim::{Brain, Game, Scenario};

use crate::{Error, Run};
use log::Log;
use recorded::Recorded;

const USUAL_MONTHS: u32 = 12;
const MAX_MONTHS: u32 = 10_000;
const MAX_LOGS: usize = 10_000;

/// GovSim logs of one condition, to be imported as its episodes.
#[derive(Clone, Debug)]
pub struct GovSimImport {
    /// The `log_env.json` files, in the order of their episodes.
    pub logs: Vec<PathBuf>,
    /// What the condition and its brain are called.
    pub name: String,
    /// The horizon that the runs were given, which a log does not state. It is 12 unless there is a newcomer.
    pub months: Option<u32>,
}

/// What was read from one log.
#[derive(Clone, Debug)]
pub struct ImportedLog {
    /// The file.
    pub file: String,
    /// The months that it holds.
    pub months: u32,
    /// `collapsed`, `horizon` or `unfinished`.
    pub ending: &'static str,
    /// The metrics over those months, whether or not it finished.
    pub scores: Scores,
    /// What it holds that a run played here would not.
    pub notes: Vec<String>,
}

impl GovSimImport {
    /// These logs, as a condition named `govsim`.
    pub fn new(logs: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        Self { logs: logs.into_iter().map(Into::into).collect(), name: "govsim".into(), months: None }
    }

    /// Writes the run into `folder`. Every log is read and checked first, so a bad one leaves nothing behind.
    pub fn run(&self, folder: impl AsRef<Path>) -> Result<(Run, Vec<ImportedLog>), Error> {
        let logs = self.read()?;
        let logged = Logged {
            months: self.horizon(&logs)?,
            capacity: shared_capacity(&logs)?,
            names: shared_names(&logs)?,
            logs: logs.iter().map(|log| log.run.clone()).collect(),
        };
        let game = Game::new(logged.clone()).map_err(|cause| Error::Input(format!("cannot import: {cause}")))?;
        let figures = logs.iter().map(|log| figures(&logged, &log.run, log.notes.clone())).collect();
        // Runs with one seed are compared in pairs, and two sets of logs share no random draws.
        let content = blake3::hash(game.settings().to_string().as_bytes());
        let seed = content.as_bytes()[..4].iter().fold(0, |seed, byte| seed << 8 | u64::from(*byte));
        let (name, episodes) = (&self.name, logs.len());
        let brain: Arc<dyn Brain> = Arc::new(Recorded::new(logs, logged.names.clone()));
        let experiment = Experiment {
            scenario: Logged::NAME.into(),
            seed,
            episodes: episodes as u32,
            attempts: 1,
            // An unfinished log stays pending, and so keeps its place in the window.
            window: episodes,
            baseline: name.clone(),
            arms: vec![Arm {
                name: name.clone(),
                game,
                seats: vec![name.clone(); logged.names.len()],
                swept: [].into(),
            }],
            brains: [(name.clone(), vec![brain])].into(),
            shard: None,
            fork: None,
        };
        experiment.run(folder.as_ref(), || Ok(()), &mut |_| ())?;
        Ok((Run::open(folder)?, figures))
    }

    fn read(&self) -> Result<Vec<Log>, Error> {
        if !(1..=MAX_LOGS).contains(&self.logs.len()) {
            return Err(Error::Input(format!("an import takes 1 to {MAX_LOGS} logs, not {}", self.logs.len())));
        }
        if self.name.trim().is_empty() {
            return Err(Error::Input("the condition's name is empty".into()));
        }
        let mut seen = HashSet::new();
        let read = |path: &PathBuf| {
            let log = Log::read(path).map_err(|cause| Error::Input(format!("{}: {cause}", path.display())))?;
            match seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.clone())) {
                true => Ok(log),
                false => Err(refusal(&log, "it is given twice, and would count as two episodes")),
            }
        };
        self.logs.iter().map(read).collect()
    }

    /// Efficiency and survival both rest on the horizon, so a log that contradicts it is refused.
    fn horizon(&self, logs: &[Log]) -> Result<u32, Error> {
        let months = self.months.unwrap_or(USUAL_MONTHS);
        if !(1..=MAX_MONTHS).contains(&months) {
            return Err(Error::Input(format!("--months is {months}, and must be from 1 to {MAX_MONTHS}")));
        }
        let advice = "give the horizon that the run had with --months";
        if let Some(log) = logs.iter().find(|log| log.run.months.len() > months as usize) {
            let held = log.run.months.len();
            return Err(refusal(log, &format!("it has {held} months, and the horizon is {months}; {advice}")));
        }
        match logs.iter().find(|log| log.has_newcomer()).filter(|_| self.months.is_none()) {
            Some(log) => Err(refusal(log, &format!("it has a newcomer, for which GovSim plays 15 months; {advice}"))),
            None => Ok(months),
        }
    }
}

fn refusal(log: &Log, cause: &str) -> Error {
    Error::Input(format!("{}: {cause}", log.run.file))
}

fn shared_capacity(logs: &[Log]) -> Result<u32, Error> {
    let first = &logs[0];
    logs.iter().find(|log| log.capacity != first.capacity).map_or(Ok(first.capacity), |log| {
        let (own, other, file) = (log.capacity, first.capacity, &first.run.file);
        Err(refusal(log, &format!("it starts with a stock of {own}, and {file} with {other}; import them apart")))
    })
}

/// Each seat's name as the logs give it, or the usual one for a seat that never spoke.
fn shared_names(logs: &[Log]) -> Result<Vec<String>, Error> {
    let name = |place: usize| {
        let mut given = logs.iter().filter_map(|log| Some((log, log.names.get(&place)?)));
        let Some((first, name)) = given.next() else { return Ok(seat_name(place).into_owned()) };
        given.find(|(_, other)| *other != name).map_or(Ok(name.clone()), |(log, other)| {
            let file = &first.run.file;
            Err(refusal(log, &format!("persona_{place} is {other} here and {name} in {file}; import them apart")))
        })
    };
    let seats = logs.iter().flat_map(|log| &log.run.months).map(|month| month.catches.len()).max();
    (0..seats.unwrap_or(0)).map(name).collect()
}

fn figures(logged: &Logged, run: &LoggedRun, notes: Vec<String>) -> ImportedLog {
    let (lake, months) = (logged.lake_after(run).expect("the game was checked"), run.months.len() as u32);
    let ending = match lake.has_collapsed() {
        true => "collapsed",
        false if months == logged.months => "horizon",
        false => "unfinished",
    };
    ImportedLog { file: run.file.clone(), months, ending, scores: lake.scores(logged.months), notes }
}
