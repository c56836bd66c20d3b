//! The append-only record of a run. `docs/journal.md` describes the file.

mod decode;
mod entry;
mod index;
mod line;
mod lock;
mod manifest;
mod reader;
mod shards;
mod table;
mod writer;

use std::path::PathBuf;

pub use entry::{Attempt, Ending, Entry, EpisodeLog, Event, Exchange, Item};
pub use lock::LockedFile;
pub use manifest::{Branch, Condition, Manifest, Shard};
pub use reader::Journal;
pub(crate) use writer::{Answered, Writer};

/// The journal's name in a run's folder.
pub const FILE_NAME: &str = "journal.jsonl";

/// The folder within a fork that holds a copy of the journal it branched from.
pub const PARENT_FOLDER: &str = "parent";

/// The format that this release writes.
pub const FORMAT: u32 = 1;

/// Why a journal cannot be read or written.
#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    /// The file system refused.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// The file is not what a run writes.
    #[error("{}, line {line}: {cause}", path.display())]
    Damaged {
        /// The journal.
        path: PathBuf,
        /// The line, from 1.
        line: u64,
        /// What is wrong there.
        cause: String,
    },
    /// The run cannot go on in this folder.
    #[error("{}: {cause}", path.display())]
    Conflict {
        /// The journal.
        path: PathBuf,
        /// What stands in the way.
        cause: String,
    },
}

fn io_error(path: &std::path::Path) -> impl Fn(std::io::Error) -> JournalError {
    move |cause| JournalError::Io { path: path.into(), cause }
}
