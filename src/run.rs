//! A run's folder, opened for reading.

use std::path::{Path, PathBuf};

use commonweal_analysis::{Summary, Table, TranscriptOptions, export, write_transcript};
use commonweal_sim::journal::{FILE_NAME, Journal};

use crate::Error;

/// A recorded run, finished or not. Reading it needs no scenario, model or key.
#[derive(Debug)]
pub struct Run {
    folder: PathBuf,
    journal: Journal,
}

impl Run {
    /// Opens the run in `folder`.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = folder.as_ref();
        if !folder.join(FILE_NAME).exists() {
            return Err(Error::Input(format!(
                "{} is not a run: give the folder that holds {FILE_NAME}",
                folder.display()
            )));
        }
        Ok(Self { folder: folder.into(), journal: Journal::open(folder)? })
    }

    /// Where it is.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Every question, reply and event.
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub(crate) fn into_journal(self) -> Journal {
        self.journal
    }

    /// Its figures.
    pub fn summary(&self) -> Result<Summary, Error> {
        Ok(Summary::of(&self.journal)?)
    }

    /// The transcript that `show` prints, which suits a snapshot test.
    pub fn transcript(&self) -> Result<String, Error> {
        self.transcript_with(&TranscriptOptions::default())
    }

    /// Part of the transcript, or one with the prompts.
    pub fn transcript_with(&self, options: &TranscriptOptions) -> Result<String, Error> {
        let mut text = Vec::new();
        write_transcript(&self.journal, options, &mut text)?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    /// A table as CSV.
    pub fn table(&self, table: Table) -> Result<String, Error> {
        let mut text = Vec::new();
        export(&self.journal, table, &mut text)?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }
}
