//! A run's folder, opened for reading.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use commonweal_analysis::{
    Gathered, PAGE_NAME, Summary, Table, TranscriptOptions, export, save_page, write_transcript,
};
use commonweal_sim::journal::{FILE_NAME, Journal};

use crate::Error;
use crate::stages::StageRecord;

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

    /// Opens several folders, in their order. The shards of a study become one run, in the folder of the first.
    pub fn open_all(folders: impl IntoIterator<Item: AsRef<Path>>) -> Result<Vec<Self>, Error> {
        let (mut studies, mut seen) = (Vec::<Vec<Journal>>::new(), HashSet::new());
        for folder in folders {
            let Self { folder, journal } = Self::open(folder)?;
            if !seen.insert(folder.canonicalize().unwrap_or_else(|_| folder.clone())) {
                return Err(Error::Input(format!("{} is given twice", folder.display())));
            }
            match studies.iter_mut().find(|shards| shards[0].is_sibling_of(&journal)) {
                Some(shards) => shards.push(journal),
                None => studies.push(vec![journal]),
            }
        }
        let join = |shards| Journal::join(shards).map(|journal| Self { folder: journal.folder().into(), journal });
        Ok(studies.into_iter().map(join).collect::<Result<_, _>>()?)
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

    /// Its figures, with those of its study's earlier stages as further sections.
    pub fn summary(&self) -> Result<Summary, Error> {
        self.summary_from(None)
    }

    pub(crate) fn summary_from(&self, so_far: Option<Gathered>) -> Result<Summary, Error> {
        let mut summary = Summary::carrying_on(&self.journal, so_far)?;
        StageRecord::add_to(&mut summary, &self.folder)?;
        crate::corpus::report::add_to(&mut summary, self)?;
        Ok(summary)
    }

    /// Writes its page into its folder, and says where.
    pub fn save_report(&self) -> Result<PathBuf, Error> {
        let path = self.folder.join(PAGE_NAME);
        save_page(&self.summary()?, &[&self.journal], &path)?;
        Ok(path)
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
