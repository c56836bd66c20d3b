//! A run's file of what it has spent. It is written before each call, so a kill hides no cost.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use commonweal_sim::journal::{JournalError, LockedFile};
use serde::{Deserialize, Serialize};

/// Each version of the file overwrites the last in one write, which needs no new space on a full disk.
const FILE_BYTES: usize = 128;

/// What a run's API calls have cost, in dollars at the study's prices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    /// For tokens that a server counted.
    pub reported: f64,
    /// The most that the other calls can have cost: those that were lost, or came with no count.
    pub assumed: f64,
    /// The limit for the whole study.
    pub budget: Option<f64>,
}

impl Spending {
    /// Its name in a run's folder.
    pub const FILE_NAME: &str = "spending.json";

    /// What the run in `folder` has spent. It is nothing if no brain had a price.
    pub fn of(folder: impl AsRef<Path>) -> Result<Self, JournalError> {
        let path = folder.as_ref().join(Self::FILE_NAME);
        let bytes = match fs::read(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(JournalError::Io { path, cause }),
            read => read.unwrap_or_default(),
        };
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let is_sound = |spending: &Self| spending.reported >= 0.0 && spending.assumed >= 0.0;
        let cause = "this is damaged; remove it and give --budget again to count only the replies in the journal";
        serde_json::from_slice(&bytes).ok().filter(is_sound).ok_or(JournalError::Damaged {
            path,
            line: 1,
            cause: cause.into(),
        })
    }

    /// All that counts against the budget.
    pub fn total(&self) -> f64 {
        self.reported + self.assumed
    }
}

/// The file, locked for one process.
#[derive(Debug)]
pub struct SpendingFile {
    path: PathBuf,
    file: LockedFile,
}

impl SpendingFile {
    pub fn lock(folder: &Path) -> Result<Self, JournalError> {
        let path = folder.join(Spending::FILE_NAME);
        let file = LockedFile::open(&path, File::options().create(true).truncate(false).write(true))?;
        Ok(Self { path, file })
    }

    pub fn write(&mut self, spending: Spending) -> Result<(), JournalError> {
        let line = format!("{:<1$}\n", serde_json::json!(spending).to_string(), FILE_BYTES - 1);
        let written = self.file.rewind().and_then(|()| self.file.write_all(line.as_bytes()));
        written.map_err(|cause| JournalError::Io { path: self.path.clone(), cause })
    }
}
