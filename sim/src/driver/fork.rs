//! Branching a finished run: its replies are used again for as long as they apply.

use std::fs;
use std::path::Path;

use foldhash::HashMap;

use super::divergence::{same_shape, same_words};
use crate::episode::{Deed, DeedKind};
use crate::journal::{Branch, EpisodeLog, FILE_NAME, Item, Journal, JournalError, Manifest, PARENT_FOLDER};
use crate::{EpisodeId, Name, Reply, Request, Seat};

/// The run that an experiment branches from, and where.
pub struct Fork {
    /// A finished run of the same study, but for who holds the seats.
    pub parent: Journal,
    /// The first round that the experiment's brains play.
    pub round: u32,
}

impl Fork {
    /// Notes the branch in `manifest`, which may differ from the parent's in its seats alone.
    pub(super) fn branch(&self, parent: &Manifest, manifest: &mut Manifest) -> Result<(), String> {
        for (name, identity) in &parent.brains {
            if manifest.brains.entry(name.clone()).or_insert_with(|| identity.clone()) != identity {
                return Err(format!("brain `{name}` is no longer what it was in the run that is forked"));
            }
        }
        manifest.brains.sort_keys();
        let mut unchanged = Manifest { brains: parent.brains.clone(), ..manifest.clone() };
        for ((condition, same), before) in
            manifest.conditions.iter_mut().zip(&mut unchanged.conditions).zip(&parent.conditions)
        {
            let (rounds, round_name) = (before.outline.rounds, &before.outline.round_name);
            let earliest = before.branches.last().map_or(1, |branch| branch.round);
            if !(earliest..=rounds).contains(&self.round) {
                return Err(format!(
                    "this run can be forked at {round_name} {earliest} to {rounds}, not at {}",
                    self.round
                ));
            }
            if condition.replicates != before.replicates {
                return Err(format!(
                    "a fork must keep the {} replicates of condition `{}`",
                    before.replicates, before.name
                ));
            }
            condition.branches = before.branches.clone();
            condition.branches.push(Branch { round: self.round, seats: before.seats.clone() });
            (same.seats, same.branches) = (before.seats.clone(), before.branches.clone());
        }
        match parent.obstacle(&unchanged).or_else(|| unchanged.obstacle(parent)) {
            Some(obstacle) => Err(format!("the study no longer matches the run that is forked: {obstacle}")),
            None => Ok(()),
        }
    }

    /// Copies the parent's journal into the fork, whose report compares the two wherever it is moved.
    pub(super) fn keep_parent(&self, folder: &Path) -> Result<(), JournalError> {
        let kept = folder.join(PARENT_FOLDER);
        let (from, path, partial) = (self.parent.folder().join(FILE_NAME), kept.join(FILE_NAME), kept.join("partial"));
        let failed = |cause| JournalError::Io { path: path.clone(), cause };
        if !path.exists() {
            let copy = fs::create_dir_all(&kept).and_then(|()| fs::copy(&from, &partial));
            return copy.and_then(|_| fs::rename(&partial, &path)).map_err(failed);
        }
        let hash = |path| Ok(blake3::Hasher::new().update_reader(fs::File::open(path)?)?.finalize());
        match hash(&from).map_err(failed)? == hash(&path).map_err(failed)? {
            true => Ok(()),
            false => Err(JournalError::Conflict { path, cause: "this folder is a fork of another run".into() }),
        }
    }

    pub(super) fn past(&self, id: EpisodeId, manifest: &Manifest) -> Result<Past, JournalError> {
        let log = self.parent.episode(id)?;
        let questions = log.entries.iter().enumerate().filter_map(|(place, entry)| match &entry.item {
            Item::Exchange(exchange) => {
                Some(((entry.round, exchange.seat, exchange.name.clone(), exchange.index), place))
            }
            Item::Event(_) => None,
        });
        let seats = self.parent.manifest().condition(id).seats.iter().zip(&manifest.condition(id).seats);
        let changed = seats.map(|(before, after)| manifest.brains[before] != manifest.brains[after]).collect();
        Ok(Past { questions: questions.collect(), log, changed, round: self.round, has_parted: false })
    }
}

/// One episode of the parent.
pub(super) struct Past {
    pub log: EpisodeLog,
    /// Where each question is in the log, by round, seat, name and index.
    questions: HashMap<(u32, Seat, Name, u32), usize>,
    /// Whether each seat has another brain after the branch.
    changed: Vec<bool>,
    round: u32,
    /// Whether one of those has answered, after which the world may differ from the parent's.
    pub has_parted: bool,
}

impl Past {
    /// Whether `deed` comes before the branch, where it must be the same as in the parent.
    pub fn is_shared(&self, deed: &Deed) -> bool {
        deed.round < self.round
    }

    /// Whether `deed` asks a seat's new brain.
    pub fn parts_at(&self, deed: &Deed) -> bool {
        !self.is_shared(deed) && matches!(deed.kind, DeedKind::Ask { seat, .. } if self.changed[seat.0])
    }

    /// The parent's reply, if the same brain was asked the very same thing. Asking again would only add noise.
    pub fn reply(&self, seat: Seat, request: &Request) -> Option<Reply> {
        let query = request.query;
        let place = self.questions.get(&(request.round, seat, query.name.clone(), request.index))?;
        let Item::Exchange(exchange) = &self.log.entries[*place].item else { return None };
        let applies = (request.round < self.round || !self.changed[seat.0])
            && same_shape(&exchange.shape, &query.shape)
            && same_words(&exchange.prompt, &query.prompt);
        let attempt = exchange.attempts.get(request.attempt as usize - 1).filter(|_| applies)?;
        // A script writes no words. It answers from cues, which the journal does not keep and which may differ now.
        let may_be_stale = self.has_parted && attempt.reply.text.is_empty() && attempt.reply.reading.is_ok();
        // Its tokens were spent by the parent.
        (!may_be_stale).then(|| Reply { usage: None, ..attempt.reply.clone() })
    }
}
