//! A run with real models, recorded once and replayed in tests from then on.

use std::fs;
use std::path::Path;

use commonweal_sim::driver::Arm;
use commonweal_sim::journal::{Condition, FILE_NAME};

use crate::stages::Pipeline;
use crate::{Error, Lab, Run, Study};

const RECORD: &str = "COMMONWEAL_RECORD";

impl Lab {
    /// Replays the recording of `study` in `folder`, with no model, key or network.
    ///
    /// With `COMMONWEAL_RECORD=1` in the environment, a recording that is missing or out of date is made anew first.
    /// The old one stays until the new one is complete, and an attempt that fails is resumed by the next.
    pub fn recorded(&self, study: &Study, folder: impl AsRef<Path>) -> Result<Run, Error> {
        let folder = folder.as_ref();
        let replayed = || {
            let run = self.replay(folder)?;
            self.check_is_of(study, &run)?;
            Ok::<_, Error>(run)
        };
        match replayed() {
            Err(_) if std::env::var(RECORD).is_ok_and(|value| value == "1") => {
                self.record(study, folder)?;
                replayed()
            }
            outcome => outcome.map_err(|error| Error::Failed(format!("{error}\nTo record it anew, set {RECORD}=1."))),
        }
    }

    /// A replay takes its settings from the journal, so it would pass for a study that has since been edited.
    fn check_is_of(&self, study: &Study, run: &Run) -> Result<(), Error> {
        let (wanted, recorded) =
            (Pipeline::read(study, self)?.sketch().draft(self)?.experiment, run.journal().manifest());
        let maker = self.maker(&recorded.scenario).map_err(Error::Input)?;
        let is_same = |(arm, condition): (&Arm, &Condition)| {
            let game = (maker.from_journal)(&condition.settings);
            (&arm.name, &arm.seats) == (&condition.name, &condition.seats)
                && game.is_ok_and(|game| game.settings() == arm.game.settings())
        };
        let differences = [
            ("scenario", wanted.scenario != recorded.scenario),
            ("seed", wanted.seed != recorded.seed),
            ("number of episodes", wanted.episodes != recorded.episodes),
            ("number of attempts", wanted.attempts != recorded.attempts),
            ("baseline", wanted.baseline != recorded.baseline),
            ("number of conditions", wanted.arms.len() != recorded.conditions.len()),
            ("name, seating or setting in a condition", !wanted.arms.iter().zip(&recorded.conditions).all(is_same)),
        ];
        differences.into_iter().find(|(_, differs)| *differs).map_or(Ok(()), |(what, _)| {
            Err(Error::Failed(format!("{}: the study has another {what} than its recording", run.folder().display())))
        })
    }

    fn record(&self, study: &Study, folder: &Path) -> Result<(), Error> {
        let draft = folder.join("unfinished");
        let is_resumed = draft.join(FILE_NAME).exists();
        self.run(study, &draft).map_err(|error| match is_resumed {
            true => Error::Failed(format!("{error}\nTo give up the earlier attempt, remove {}.", draft.display())),
            false => error,
        })?;
        // The resolved study holds this machine's paths, and is not for a repository.
        let kept = fs::rename(draft.join(FILE_NAME), folder.join(FILE_NAME)).and_then(|()| fs::remove_dir_all(&draft));
        kept.map_err(|error| Error::Failed(format!("{}: {error}", folder.display())))
    }
}
