//! A judge's journal, as its scenario writes it and as reports read it.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use commonweal_sim::journal::{Event, FILE_NAME, Item, Journal, JournalError};
use commonweal_sim::{EpisodeId, Seat, Value};
use serde::{Deserialize, Serialize};

use super::verdict::Verdict;
use super::{Codebook, Material};

/// The folder within a run that has a folder for each of its judges.
pub const JUDGES_FOLDER: &str = "judges";
/// The series that opens a judge's episode, with the digest of what it coded.
pub const DIGEST_SERIES: &str = "coded";
/// The series that comes before the questions on each passage, with its sentences and their authors.
pub const SENTENCES_SERIES: &str = "sentences";

/// The settings of one condition of a judge's journal. Its episode k codes episode k of this part of the run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    /// The place of the judged condition in its run.
    pub condition: u32,
    /// The judged replicate.
    pub replicate: u32,
    /// What is asked.
    pub codebook: Codebook,
}

/// The name and the folder of each judge of the run in `run`, by name.
pub fn judge_folders(run: &Path) -> Result<Vec<(String, PathBuf)>, JournalError> {
    let path = run.join(JUDGES_FOLDER);
    let folders = match fs::read_dir(&path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Vec::new(),
        folders => folders.map_err(|cause| JournalError::Io { path, cause })?,
    };
    let named = |folder: PathBuf| Some((folder.file_name()?.to_string_lossy().into_owned(), folder));
    let mut judges: Vec<_> =
        folders.into_iter().filter(|folder| folder.join(FILE_NAME).exists()).filter_map(named).collect();
    judges.sort();
    Ok(judges)
}

/// Each judge's name and journals: one, or one for each shard of the run that it has coded.
pub(super) fn journals(run: &Journal) -> Result<BTreeMap<String, Vec<JudgeJournal>>, JournalError> {
    let mut judges = BTreeMap::<_, Vec<JudgeJournal>>::new();
    for part in run.parts() {
        for (name, folder) in judge_folders(part.folder())? {
            let (shards, next) = (judges.entry(name).or_default(), JudgeJournal::open(&folder)?);
            if let Some(first) = shards.first().filter(|first| !first.is_same_judge(&next)) {
                let other = first.journal.folder().display();
                let cause = format!("{other} has this name with another brain or codebook; rename one of the folders");
                return Err(JournalError::Conflict { path: folder, cause });
            }
            shards.push(next);
        }
    }
    Ok(judges)
}

/// How a judge's journal stands to an episode of the run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Coverage {
    /// It has asked about this very episode.
    Coded,
    /// It has not come to it.
    Uncoded,
    /// It coded another episode that was in this place. None of that is used.
    Changed,
}

pub(super) struct JudgeJournal {
    journal: Journal,
    assignments: Vec<Assignment>,
}

impl JudgeJournal {
    fn open(folder: &Path) -> Result<Self, JournalError> {
        let journal = Journal::open(folder)?;
        let read = |settings: &Value| {
            let assignment = Assignment::deserialize(settings).map_err(|error| error.to_string())?;
            assignment.codebook.check().map(|()| assignment)
        };
        let assignments = journal.manifest().conditions.iter().map(|condition| read(&condition.settings));
        let assignments = assignments.collect::<Result<Vec<_>, String>>().and_then(|assignments| {
            if assignments.is_empty() { Err("it has no condition".into()) } else { Ok(assignments) }
        });
        let assignments = assignments.map_err(|cause| JournalError::Damaged {
            path: folder.join(FILE_NAME),
            line: 1,
            cause: format!("this is not a judge's journal: {cause}"),
        })?;
        Ok(Self { journal, assignments })
    }

    pub fn codebook(&self) -> &Codebook {
        &self.assignments[0].codebook
    }

    /// Whether episodes of this number are in its shard.
    pub fn has_number(&self, number: u32) -> bool {
        self.journal.manifest().shard.is_none_or(|shard| number % shard.count == shard.index % shard.count)
    }

    fn is_same_judge(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|judge| judge.journal.manifest().brains.values());
        self.codebook() == other.codebook() && own.eq(others)
    }

    /// For each passage of episode `id`, a verdict at the place of each code of the codebook.
    pub fn verdicts(&self, id: EpisodeId, material: &Material) -> Result<(Coverage, Vec<Vec<Verdict>>), JournalError> {
        let codes = &self.codebook().codes;
        let mut verdicts = vec![vec![Verdict::Missing; codes.len()]; material.passages.len()];
        let is_its_part = |part: &Assignment| (part.condition, part.replicate) == (id.condition, id.replicate);
        let Some(condition) = self.assignments.iter().position(is_its_part) else {
            return Ok((Coverage::Uncoded, verdicts));
        };
        let log = self.journal.episode(EpisodeId { condition: condition as u32, replicate: 1, number: id.number })?;
        match log.events().next() {
            None => return Ok((Coverage::Uncoded, verdicts)),
            Some((_, Event::Series(name, digest))) if name == DIGEST_SERIES && *digest == material.digest() => {}
            Some(_) => return Ok((Coverage::Changed, verdicts)),
        }
        let mut passages = material.passages.iter().zip(&mut verdicts);
        let (mut current, mut sentences) = (None, Vec::<(Seat, String)>::new());
        for entry in &log.entries {
            match (&entry.item, &mut current) {
                (Item::Event(Event::Series(name, shown)), _) if name == SENTENCES_SERIES => {
                    (current, sentences) = (passages.next(), Deserialize::deserialize(shown).unwrap_or_default());
                }
                (Item::Exchange(exchange), Some((passage, verdicts))) => {
                    if let (Some((place, _, code)), Some(record)) = (codes.get_full(&*exchange.name), exchange.value())
                    {
                        verdicts[place] = Verdict::of(record, code.gives, passage, &sentences);
                    }
                }
                _ => {}
            }
        }
        Ok((Coverage::Coded, verdicts))
    }
}
