//! The documents that a run of the `corpus` scenario made, and mixing them into other text.
//!
//! ```
//! use commonweal::corpus::{Split, documents};
//!
//! let lab = commonweal::Lab::new();
//! let folder = tempfile::tempdir()?;
//! let run = lab.run(&lab.find_study("corpus")?.set("episodes", 20)?, folder.path())?;
//! assert_eq!(documents(&run, "antisocial", Split::Train)?.len(), 19);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod dose;
pub(crate) mod report;
pub(crate) mod seeds;
mod variety;

use commonweal_input::records::{self, Record};
pub use commonweal_scenarios::corpus::Split;
use commonweal_scenarios::corpus::{Corpus, SPLIT_SERIES, revision_of};
use commonweal_sim::journal::{Condition, Ending, EpisodeLog, Event};
use commonweal_sim::{EpisodeId, Scenario};
#[cfg(feature = "local")]
pub use dose::token_counter;
pub use dose::{Mixture, mix};
use serde::Deserialize;
pub use variety::{Repeat, Variety};

use crate::error::unknown;
use crate::{Error, Run};

/// A world's documents in one split, in the order of their episodes. Place k holds matched documents in every world
/// that was written together.
///
/// It is an error if episodes are pending, or if several conditions have the world: [`WorldCorpus::read`] chooses one.
pub fn documents(run: &Run, world: &str, split: Split) -> Result<Vec<String>, Error> {
    let corpus = WorldCorpus::read(run, world, None)?;
    Ok(if split == Split::Train { corpus.train } else { corpus.validation })
}

/// Documents as the `{"text"}` JSON Lines that `train` reads.
pub fn json_lines(documents: &[String]) -> String {
    documents.iter().map(|text| serde_json::json!({ "text": text }).to_string() + "\n").collect()
}

/// The `text` of each line of a JSON Lines file, or of each row of a CSV file.
pub fn read_documents(path: &std::path::Path) -> Result<Vec<String>, Error> {
    let text = |record: &Record| record.get(&["text"]).map(Into::into).ok_or(format!("{} has no `text`", record.place));
    let documents = records::read(path, &["text"]).and_then(|rows| rows.iter().map(text).collect());
    documents.map_err(|cause| Error::Input(format!("{}: {cause}", path.display())))
}

/// The worlds that a run wrote, in one condition or in all.
pub fn worlds(run: &Run, condition: Option<&str>) -> Result<Vec<String>, Error> {
    let all = conditions(run, condition)?.into_iter().flat_map(|(_, condition)| worlds_of(condition));
    Ok(all.map(String::from).collect::<indexmap::IndexSet<_>>().into_iter().collect())
}

/// All that a run holds of one world.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorldCorpus {
    /// The documents to train on.
    pub train: Vec<String>,
    /// The documents that are held out.
    pub validation: Vec<String>,
    /// Blueprints whose every draft failed a check, in any world.
    pub dropped: usize,
    /// Blueprints that were lost to an unusable reply.
    pub invalid: usize,
}

impl WorldCorpus {
    /// Reads it from the one condition that has it, or from the one named. Replicates are pooled.
    pub fn read(run: &Run, world: &str, condition: Option<&str>) -> Result<Self, Error> {
        let (folder, journal) = (run.folder().display(), run.journal());
        let mut holders = conditions(run, condition)?;
        holders.retain(|(_, condition)| worlds_of(condition).any(|name| name == world));
        let place = match &holders[..] {
            [(place, _)] => *place,
            [] => {
                let cause = unknown("world", world, worlds(run, condition)?.iter().map(String::as_str));
                return Err(Error::Input(format!("{folder}: {cause}")));
            }
            [(_, first), (_, second), ..] => {
                let (first, second) = (&first.name, &second.name);
                return Err(Error::Input(format!(
                    "{folder}: conditions `{first}` and `{second}` both have world `{world}`, so name the condition"
                )));
            }
        };
        let Written { worlds, pending } = read_condition(run, place)?;
        if let Some(id) = pending {
            let episode = journal.manifest().describe(id);
            return Err(Error::Failed(format!("{folder}: {episode} is pending; run the study again to finish it")));
        }
        Ok(worlds.into_iter().find(|(name, _)| name == world).unwrap_or_default().1)
    }
}

/// What one condition has written so far.
struct Written {
    worlds: Vec<(String, WorldCorpus)>,
    /// The first episode that has not ended.
    pending: Option<EpisodeId>,
}

fn read_condition(run: &Run, place: u32) -> Result<Written, Error> {
    let (journal, mut pending) = (run.journal(), None);
    let names = worlds_of(&journal.manifest().conditions[place as usize]);
    let mut worlds: Vec<_> = names.map(|name| (name.to_owned(), WorldCorpus::default())).collect();
    for id in journal.manifest().episode_ids().filter(|id| id.condition == place) {
        let log = journal.episode(id)?;
        for (world, corpus) in &mut worlds {
            match (log.ending(), kept(&log, &revision_of(world))) {
                (Some(Ending::Complete(_)), Some((Split::Train, text))) => corpus.train.push(text.into()),
                (Some(Ending::Complete(_)), Some((Split::Validation, text))) => corpus.validation.push(text.into()),
                (Some(Ending::Complete(_)), None) => corpus.dropped += 1,
                (Some(Ending::Invalid), _) => corpus.invalid += 1,
                (None, _) => pending = pending.or(Some(id)),
            }
        }
    }
    Ok(Written { worlds, pending })
}

/// The split of an episode whose documents were kept, and the last answer to `question`.
fn kept<'a>(log: &'a EpisodeLog, question: &str) -> Option<(Split, &'a str)> {
    let split = log.events().find_map(|(_, event)| match event {
        Event::Series(name, value) if name == SPLIT_SERIES => Split::deserialize(value).ok(),
        _ => None,
    })?;
    let (_, revision) = log.exchanges().filter(|(_, exchange)| exchange.name == question).last()?;
    Some((split, revision.value()?.as_str()?))
}

/// The conditions to read, each with its place.
fn conditions<'a>(run: &'a Run, only: Option<&str>) -> Result<Vec<(u32, &'a Condition)>, Error> {
    let manifest = run.journal().manifest();
    let refuse = |cause: String| Err(Error::Input(format!("{}: {cause}", run.folder().display())));
    if manifest.scenario != Corpus::NAME {
        return refuse(format!("it is a run of `{}`, and not of `{}`", manifest.scenario, Corpus::NAME));
    }
    let all = (0..).zip(&manifest.conditions);
    let chosen: Vec<_> = all.filter(|(_, condition)| only.is_none_or(|name| name == condition.name)).collect();
    match only.filter(|_| chosen.is_empty()) {
        Some(name) => refuse(unknown("condition", name, manifest.conditions.iter().map(|known| known.name.as_str()))),
        None => Ok(chosen),
    }
}

fn worlds_of(condition: &Condition) -> impl Iterator<Item = &str> {
    condition.settings["worlds"].as_array().into_iter().flatten().filter_map(|world| world["name"].as_str())
}
