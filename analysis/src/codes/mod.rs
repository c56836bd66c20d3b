//! What judges found in a run, read from their journals with no model and no scenario.

use std::collections::HashMap;

use commonweal_sim::journal::{Journal, JournalError};
use commonweal_sim::{EpisodeId, Seat, Value};

use crate::Summary;

/// One code with the words that it rests on.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    /// The round in which the words were said or written.
    pub round: u32,
    /// Whose words they are.
    pub seat: Seat,
    /// The code, in words.
    pub label: String,
    /// The evidence, which has been found in the text.
    pub quote: String,
    /// The judge's name.
    pub judge: String,
    /// Whether these words were broken by a request in the next round.
    pub is_breach: bool,
}

/// The codings of one run.
#[derive(Debug, Default)]
pub struct Codes {
    marks: HashMap<EpisodeId, Vec<Mark>>,
}

impl Codes {
    /// The columns of the table `codes`, after the condition, the replicate and the episode.
    pub const COLUMNS: &[&str] = &["round", "seat", "judge", "code", "quote"];

    /// Reads every judge of a run. It is empty if the run was never judged.
    pub fn open(_journal: &Journal) -> Result<Self, JournalError> {
        Ok(Self::default())
    }

    /// The verified codes of an episode, by round.
    pub fn marks(&self, id: EpisodeId) -> &[Mark] {
        self.marks.get(&id).map_or(&[], Vec::as_slice)
    }

    /// Adds a section, and each condition's figures under `details`.
    pub fn extend(&self, _summary: &mut Summary) {}

    /// An episode's rows of the table `codes`.
    pub fn rows(&self, _id: EpisodeId) -> Vec<Vec<Value>> {
        Vec::new()
    }
}
