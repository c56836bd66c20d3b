//! From a journal to figures, transcripts and tables. Nothing here knows any one game or brain.

mod baselines;
mod chains;
pub mod codes;
mod comparison;
mod export;
mod finding;
mod gathered;
mod report;
mod sample;
pub mod section;
mod stages;
pub mod stats;
mod summary;
mod survey;
mod tables;
mod terminal;
mod transcript;
mod variety;
pub mod vectors;

pub use chains::correlate_with_scores;
pub use comparison::{Comparison, ForkEffect};
pub use export::{Table, export};
pub use gathered::Gathered;
pub use report::{PAGE_NAME, save_figure, save_figures, save_page, save_section};
pub use summary::{BrainSummary, ConditionSummary, EpisodeCounts, ReplicateSummary, Summary, Survival};
pub use transcript::{TranscriptOptions, printable, write_transcript};

use commonweal_sim::journal::JournalError;

/// Why a transcript or a table could not be written.
#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    /// The run cannot be read.
    #[error(transparent)]
    Journal(#[from] JournalError),
    /// The destination refused.
    #[error("cannot write the output: {0}")]
    Write(#[from] std::io::Error),
}
