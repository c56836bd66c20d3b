//! Playing an experiment under watch: servers are tried first, and an interruption waits for what is paid for.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use commonweal_analysis::Gathered;
use commonweal_sim::driver::{Experiment, RunError, Tally};
use commonweal_sim::journal::{EpisodeLog, FILE_NAME, JournalError};

use crate::brains::Servers;

/// How long an interrupted run waits for its calls in flight. Slurm kills a job 30 s after it asks it to stop.
pub(crate) const GRACE: Duration = Duration::from_secs(10);
pub(crate) const INTERRUPTED: &str = "the run was interrupted";

/// Whoever follows a run.
pub(crate) trait Watch {
    /// Called at least ten times a second. There is no tally while the servers are being tried.
    fn update(&mut self, _tally: Option<&Tally>, _servers: &Servers) {}

    #[cfg_attr(not(feature = "api"), allow(dead_code, reason = "only servers give warnings"))]
    fn warn(&mut self, warning: &str) {
        eprintln!("warning: {warning}");
    }

    fn is_interrupted(&self) -> bool {
        false
    }

    /// If a summary is to follow, where to leave the episodes that were summed up as they were played.
    fn gathered(&mut self) -> Option<&mut Option<Gathered>> {
        None
    }

    /// Called when play has ended.
    fn finish(&mut self, _servers: &Servers) {}
}

/// A call from a program, which shows only warnings.
pub(crate) struct Unwatched;

impl Watch for Unwatched {}

/// Plays into `folder`, calling `opened` once that is known to be this run's.
pub(crate) fn play(
    experiment: &Experiment,
    servers: &Servers,
    folder: &Path,
    opened: impl FnOnce() -> Result<(), JournalError>,
    watch: &mut dyn Watch,
) -> Result<Tally, RunError> {
    // A new run gets its journal only after the probes, so that a misspelt model does not claim the folder.
    // An old one is checked before them, so that nothing is paid for a run that is refused or finished.
    let session = if folder.join(FILE_NAME).metadata().is_ok_and(|journal| journal.len() > 0) {
        let session = experiment.open(folder)?;
        servers.check(experiment, folder, session.earlier(), watch)?;
        session
    } else {
        experiment.manifest()?;
        servers.check(experiment, folder, None, watch)?;
        experiment.open(folder)?
    };
    opened()?;
    let mut deadline = None;
    let mut gathered = watch.gathered().map(|_| Gathered::new(session.manifest()));
    let mut witness = gathered.as_mut().map(|gathered| |log: &EpisodeLog| gathered.add(log));
    let played = session.play_before(witness.as_mut().map(|witness| witness as _), &mut |tally| {
        watch.update(Some(tally), servers);
        if !watch.is_interrupted() {
            return ControlFlow::Continue(());
        }
        let deadline = *deadline.get_or_insert_with(|| {
            servers.stop(INTERRUPTED);
            Instant::now() + GRACE
        });
        match servers.open_calls() > 0 && Instant::now() < deadline {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        }
    });
    watch.finish(servers);
    if let Some(place) = watch.gathered() {
        *place = gathered;
    }
    let mut tally = played?;
    if deadline.is_some() {
        tally.failures.retain(|cause| !cause.ends_with(INTERRUPTED));
        tally.failures.insert(0, INTERRUPTED.into());
    }
    Ok(tally)
}
