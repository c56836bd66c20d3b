//! Plays episodes. Replay and resume are one mechanism: answer from the journal for as long as it applies.

mod divergence;
mod fork;
mod play;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

pub use divergence::Divergence;
pub use fork::Fork;
use play::Driver;

use crate::journal::{Condition, EpisodeLog, Journal, JournalError, Manifest, Shard, Writer};
use crate::{Brain, Game};

/// One condition of an [`Experiment`].
pub struct Arm {
    /// Its name.
    pub name: String,
    /// The scenario with this condition's settings.
    pub game: Game,
    /// The name of the brain in each seat.
    pub seats: Vec<String>,
    /// The value of each key that a sweep set for it.
    pub swept: IndexMap<String, Value>,
}

/// A study that is ready to play.
pub struct Experiment {
    /// The scenario's name.
    pub scenario: String,
    /// What every random stream is keyed by.
    pub seed: u64,
    /// Episodes for each condition and replicate.
    pub episodes: u32,
    /// How often a question is asked before its episode is invalid.
    pub attempts: u32,
    /// How many episodes are in play at once. It cannot change a result.
    pub window: usize,
    /// The name of the condition that the others are compared with.
    pub baseline: String,
    /// The conditions.
    pub arms: Vec<Arm>,
    /// Each brain, or its version for each replicate.
    pub brains: IndexMap<String, Vec<Arc<dyn Brain>>>,
    /// The part of the episodes to play, if not all.
    pub shard: Option<Shard>,
    /// The run that this one branches from, if any.
    pub fork: Option<Fork>,
}

/// How far a run has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    /// Episodes that were played out.
    pub complete: u64,
    /// Episodes in which a question used up its attempts.
    pub invalid: u64,
    /// Episodes that have not ended, started or not.
    pub pending: u64,
    /// Replies, from brains or from the journal.
    pub replies: u64,
    /// Rounds that are behind us, counting those that an episode skipped by ending early.
    pub rounds_done: u64,
    /// The rounds of the whole run.
    pub rounds: u64,
    /// The first few distinct reasons why a brain could not reply.
    pub failures: Vec<String>,
}

/// Why a run or a replay stopped.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// The experiment does not hang together.
    #[error("{0}")]
    Setup(String),
    /// The journal cannot be read or written.
    #[error(transparent)]
    Journal(#[from] JournalError),
    /// The scenario no longer does what the journal holds.
    #[error(transparent)]
    Diverged(#[from] Box<Divergence>),
    /// The scenario broke a rule of the framework.
    #[error("the scenario has a fault in {place}: {cause}")]
    Fault {
        /// The episode and round.
        place: String,
        /// The rule.
        cause: String,
    },
}

impl Experiment {
    /// What the journal's first line will hold.
    pub fn manifest(&self) -> Result<Manifest, RunError> {
        let identities = |versions: &Vec<Arc<dyn Brain>>| versions.iter().map(|brain| brain.identity()).collect();
        let mut brains: IndexMap<_, _> =
            self.brains.iter().map(|(name, versions)| (name.clone(), identities(versions))).collect();
        brains.sort_keys();
        let mut manifest = Manifest {
            scenario: self.scenario.clone(),
            seed: self.seed,
            episodes: self.episodes,
            attempts: self.attempts,
            baseline: self.baseline.clone(),
            conditions: self.arms.iter().map(|arm| self.condition(arm)).collect::<Result<_, _>>()?,
            brains,
            shard: self.shard,
        };
        manifest.check().map_err(RunError::Setup)?;
        if let Some(fork) = &self.fork {
            fork.branch(&self.up_to_date(fork.parent.manifest()), &mut manifest).map_err(RunError::Setup)?;
        }
        Ok(manifest)
    }

    /// A run from before its scenario gained a setting is a run with that setting's default.
    fn up_to_date(&self, recorded: &Manifest) -> Manifest {
        let mut manifest = recorded.clone();
        for (condition, arm) in manifest.conditions.iter_mut().zip(&self.arms) {
            if let Some(settings) = (arm.game.complete)(&condition.settings) {
                condition.settings = settings;
            }
        }
        manifest
    }

    fn condition(&self, Arm { name, game, seats, swept }: &Arm) -> Result<Condition, RunError> {
        let versions = |brain: &String| self.brains.get(brain).map_or(0, Vec::len);
        let replicates = seats.iter().map(versions).max().unwrap_or(1);
        let refuse = |cause: String| Err(RunError::Setup(format!("condition `{name}`: {cause}")));
        if seats.len() != game.outline().seats.len() {
            return refuse(format!("it fills {} of {} seats", seats.len(), game.outline().seats.len()));
        }
        if let Some(brain) = seats.iter().find(|brain| ![1, replicates.max(1)].contains(&versions(brain))) {
            return refuse(format!(
                "brain `{brain}` has {} replicates where another has {replicates}",
                versions(brain)
            ));
        }
        let (settings, outline) = (game.settings().clone(), game.outline().clone());
        Ok(Condition {
            name: name.clone(),
            settings,
            outline,
            seats: seats.clone(),
            replicates: replicates as u32,
            swept: swept.clone(),
            branches: Vec::new(),
        })
    }

    /// Plays into `folder`, carrying on from the journal there if there is one.
    /// `opened` is called once the folder is known to be this run's, and `progress` whenever the tally changes.
    pub fn run(
        &self,
        folder: &Path,
        opened: impl FnOnce() -> Result<(), JournalError>,
        progress: &mut dyn FnMut(&Tally),
    ) -> Result<Tally, RunError> {
        let session = self.open(folder)?;
        opened()?;
        session.play(&mut |tally| {
            progress(tally);
            ControlFlow::Continue(())
        })
    }

    /// Takes the lock on `folder` and checks that any journal there is this run's. No brain is asked yet.
    pub fn open(&self, folder: &Path) -> Result<Session<'_>, RunError> {
        let manifest = self.manifest()?;
        let (writer, earlier) = Writer::open(folder, &manifest, |recorded| self.up_to_date(recorded))?;
        self.fork.iter().try_for_each(|fork| fork.keep_parent(folder))?;
        Ok(Session { experiment: self, manifest, writer, earlier })
    }
}

/// An experiment that holds its folder.
pub struct Session<'a> {
    experiment: &'a Experiment,
    manifest: Manifest,
    writer: Writer,
    earlier: Option<Journal>,
}

impl Session<'_> {
    /// What is played.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// What the folder already held.
    pub fn earlier(&self) -> Option<&Journal> {
        self.earlier.as_ref()
    }

    /// Plays until no episode can go on, or `progress` breaks off. That is called whenever the tally changes, and ten
    /// times a second while no reply arrives.
    pub fn play(self, progress: &mut dyn FnMut(&Tally) -> ControlFlow<()>) -> Result<Tally, RunError> {
        self.play_before(None, progress)
    }

    /// Like [`Self::play`]. The `witness` is shown each episode as the journal holds it, in their
    /// [order of play](Manifest::order_of_play), until one has to wait for a brain or is only partly recorded.
    pub fn play_before(
        self,
        witness: Option<&mut dyn FnMut(&EpisodeLog)>,
        progress: &mut dyn FnMut(&Tally) -> ControlFlow<()>,
    ) -> Result<Tally, RunError> {
        let Self { experiment, manifest, writer, earlier } = self;
        let games: Vec<_> = experiment.arms.iter().map(|arm| arm.game.clone()).collect();
        let mut driver = Driver::new(&manifest, &games, earlier.as_ref(), Some((writer, experiment)));
        driver.witness = witness.map(|witness| witness as _);
        driver.play(experiment.window, progress)
    }
}

/// Plays a run again from its journal alone, with the game of each condition in `games`, and writes nothing.
pub fn replay(journal: &Journal, games: &[Game]) -> Result<Tally, RunError> {
    let manifest = journal.manifest();
    let seats = games.iter().map(|game| &game.outline().seats);
    if !seats.eq(manifest.conditions.iter().map(|condition| &condition.outline.seats)) {
        return Err(RunError::Setup("the scenario no longer has the seats that were recorded".into()));
    }
    Driver::new(manifest, games, Some(journal), None).play(1, &mut |_| ControlFlow::Continue(()))
}
