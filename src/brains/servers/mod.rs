//! The API brains of one run, with what they share: limits, money, and the checks before play.

mod money;
mod probes;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use commonweal_agents::api::{ApiBrain, ApiSettings, Switchboard};
use commonweal_sim::driver::{Experiment, RunError};
use commonweal_sim::journal::{Journal, JournalError};
use indexmap::IndexMap;

use super::Versions;
use super::api::ApiRecipe;
use crate::play::Watch;
use crate::study::Problem;

/// More than is freed when a journal's torn last line is dropped.
const LEAST_ROOM: usize = 8 << 10;

/// One version of one brain.
struct Remote {
    settings: ApiSettings,
    brain: Arc<ApiBrain>,
}

pub(crate) struct Servers {
    switchboard: Switchboard,
    /// Each brain's version for each replicate.
    remotes: IndexMap<String, Vec<Remote>>,
    /// The dollars for the whole study, if they are given this time.
    budget: Option<f64>,
    /// What an earlier sitting of a study with stages allowed each play. It holds for a run with no budget of its own.
    inherited: Option<f64>,
}

impl Servers {
    pub fn new(budget: Option<f64>) -> Self {
        Self { switchboard: Switchboard::default(), remotes: IndexMap::new(), budget, inherited: None }
    }

    pub fn inherit(&mut self, budget: Option<f64>) {
        self.inherited = budget;
    }

    /// Makes a brain, and calls nobody.
    pub(super) fn add(&mut self, name: &str, ApiRecipe(versions): ApiRecipe) -> Result<Versions, Problem> {
        let remotes = self.remotes.entry(name.into()).or_default();
        for settings in versions {
            remotes.push(Remote { brain: Arc::new(self.switchboard.brain(settings.clone())?), settings });
        }
        let brains = remotes.iter().map(|remote| remote.brain.clone() as _).collect();
        self.check_prices(self.budget)?;
        Ok(brains)
    }

    /// For a brain that the journal knows by another name than the study does.
    pub fn renamed(mut self, name: &str, new_name: &str) -> Self {
        let versions = self.remotes.shift_remove(name);
        self.remotes.extend(versions.map(|versions| (new_name.into(), versions)));
        self
    }

    fn all(&self) -> impl Iterator<Item = (&str, &Remote)> {
        self.remotes.iter().flat_map(|(name, versions)| versions.iter().map(move |remote| (&**name, remote)))
    }

    /// Opens the run's account and, unless the `earlier` journal lacks nothing, tries each brain once.
    pub fn check(
        &self,
        experiment: &Experiment,
        folder: &Path,
        earlier: Option<&Journal>,
        watch: &mut dyn Watch,
    ) -> Result<(), RunError> {
        if self.remotes.is_empty() {
            return Ok(());
        }
        let (journalled, is_finished) = earlier.map_or(Ok((0.0, false)), |journal| self.survey(journal, experiment))?;
        let had_folder = folder.exists();
        self.open_account(folder, experiment.shard.map_or(1, |shard| shard.count), journalled)?;
        if is_finished {
            return Ok(());
        }
        check_room(folder)?;
        let known_from = earlier.into_iter().chain(experiment.fork.iter().map(|fork| &fork.parent));
        let probed = self.probe(folder, known_from.map(Journal::folder), watch);
        if probed.is_err() && !had_folder {
            self.withdraw_from(folder);
        }
        probed
    }

    /// What the replies in `journal` cost, and whether it holds every episode to its end.
    fn survey(&self, journal: &Journal, experiment: &Experiment) -> Result<(f64, bool), JournalError> {
        let (mut dollars, mut is_finished) = (0.0, journal.manifest().episodes == experiment.episodes);
        for log in journal.episodes() {
            let log = log?;
            dollars += self.cost_of(&log, journal.manifest());
            is_finished &= log.ending().is_some();
        }
        Ok((dollars, is_finished))
    }

    /// Sends no more calls. Those in flight may still be answered.
    pub fn stop(&self, reason: &str) {
        self.switchboard.stop(reason);
    }

    pub fn open_calls(&self) -> usize {
        self.all().map(|(_, remote)| remote.brain.open_calls()).sum()
    }

    pub fn waiting(&self) -> Option<String> {
        self.switchboard.waiting()
    }
}

/// On a disk that is still full, each resume would pay for a round of calls and then lose their replies.
fn check_room(folder: &Path) -> Result<(), JournalError> {
    let trial = || tempfile::tempfile_in(folder)?.write_all(&[b' '; LEAST_ROOM]);
    if folder.exists() { trial().map_err(|cause| JournalError::Io { path: folder.into(), cause }) } else { Ok(()) }
}

impl Drop for Servers {
    /// Abandoned calls end on other threads, and the next run into this folder must not wait for them.
    fn drop(&mut self) {
        self.switchboard.budget().close();
    }
}
