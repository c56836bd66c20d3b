//! The loop that admits episodes, steps them, and routes questions and replies.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use bevy_ecs::prelude::*;
use crossbeam_channel::{Receiver, Sender};

use super::divergence::difference;
use super::fork::Past;
use super::{Divergence, Experiment, RunError, Tally};
use crate::brain::{Address, Arrival, Retry};
use crate::episode::{Deed, DeedKind, State};
use crate::journal::{
    Answered, Attempt, Ending, Entry, EpisodeLog, Event, Exchange, Item, Journal, JournalError, Manifest, Writer,
};
use crate::next::Flow;
use crate::question::Query;
use crate::{Episode, EpisodeId, Failure, Game, Reply, Request, Seat, Shape};

const REPORTED_FAILURES: usize = 5;
/// The longest that `progress` goes uncalled while brains think.
const HEARTBEAT: Duration = Duration::from_millis(100);

/// A question of the current step that the journal did not settle.
struct Open {
    position: u32,
    round: u32,
    seat: Seat,
    index: u32,
    query: Query,
    attempt: u32,
    retry: Option<Retry>,
    /// Where the reply that is in flight will be addressed.
    awaited: Option<Address>,
    /// Its replies and the journal's copy of its shape, while there is a witness.
    attempts: Vec<Attempt>,
    shape: Option<Arc<Shape>>,
}

/// An episode in play.
struct Playing {
    state: State,
    recorded: Option<EpisodeLog>,
    /// In a fork, the same episode of the parent.
    past: Option<Past>,
    /// What to do when the open questions are settled.
    flow: Flow,
    open: Vec<Open>,
    in_flight: usize,
    /// A question used up its attempts.
    invalid: bool,
    /// A question got no reply.
    stalled: bool,
}

/// Attached to an episode's entity while its brains think.
#[derive(Component)]
struct Waiting(Box<Playing>);

pub(super) struct Driver<'a> {
    world: World,
    manifest: &'a Manifest,
    games: &'a [Game],
    earlier: Option<&'a Journal>,
    /// Absent in a replay, which therefore cannot reach a brain.
    live: Option<(Writer, &'a Experiment)>,
    inbox: (Sender<Arrival>, Receiver<Arrival>),
    in_flight: usize,
    /// A stalled episode keeps its place, so that a dead server stops the run and leaves it balanced.
    places_taken: usize,
    tally: Tally,
    /// It is let go when an episode waits, so it only ever sees one episode in play at a time.
    pub witness: Option<&'a mut dyn FnMut(&EpisodeLog)>,
    /// What that episode has added to the journal.
    witnessed: Vec<Entry>,
}

impl<'a> Driver<'a> {
    pub fn new(
        manifest: &'a Manifest,
        games: &'a [Game],
        earlier: Option<&'a Journal>,
        live: Option<(Writer, &'a Experiment)>,
    ) -> Self {
        let episodes = manifest.numbers().count() as u64;
        let tally = Tally {
            pending: manifest.cohort(1).count() as u64 * episodes,
            rounds: manifest.cohort(1).map(|id| u64::from(manifest.condition(id).outline.rounds) * episodes).sum(),
            ..Tally::default()
        };
        let inbox = crossbeam_channel::unbounded();
        Self {
            world: World::new(),
            manifest,
            games,
            earlier,
            live,
            inbox,
            in_flight: 0,
            places_taken: 0,
            tally,
            witness: None,
            witnessed: Vec::new(),
        }
    }

    pub fn play(
        mut self,
        window: usize,
        progress: &mut dyn FnMut(&Tally) -> ControlFlow<()>,
    ) -> Result<Tally, RunError> {
        let manifest = self.manifest;
        let cohort = manifest.cohort(1).count();
        let mut numbers = manifest.numbers();
        loop {
            if progress(&self.tally).is_break() {
                self.receive(None)?;
                return self.write(Writer::sync).map(|()| self.tally);
            }
            let has_room = self.places_taken == 0 || self.places_taken + cohort <= window;
            if has_room && let Some(number) = numbers.next() {
                manifest.cohort(number).try_for_each(|id| self.admit(id))?;
                continue;
            }
            if self.in_flight == 0 {
                return self.write(Writer::sync).map(|()| self.tally);
            }
            // Nothing waits in memory while we sleep, so a killed process loses no reply that it has seen.
            self.write(Writer::sync_if_due)?;
            self.receive(self.inbox.1.recv_timeout(HEARTBEAT).ok())?;
        }
    }

    fn write(&mut self, how: fn(&mut Writer) -> Result<(), JournalError>) -> Result<(), RunError> {
        self.live.as_mut().map_or(Ok(()), |(writer, _)| Ok(how(writer)?))
    }

    fn admit(&mut self, id: EpisodeId) -> Result<(), RunError> {
        let game = &self.games[id.condition as usize];
        let fork = self.live.as_ref().and_then(|(_, experiment)| experiment.fork.as_ref());
        self.places_taken += 1;
        let recorded = self.earlier.map(|journal| journal.episode(id)).transpose()?;
        let recorded = recorded.filter(|log| !log.entries.is_empty() || log.failure.is_some());
        if recorded.as_ref().is_some_and(|log| log.ending().is_none()) {
            self.witness = None;
        }
        let playing = Playing {
            state: State::spawn(&mut self.world, id, self.manifest.seed, game.outline()),
            recorded,
            past: fork.map(|fork| fork.past(id, self.manifest)).transpose()?,
            flow: Flow::Then(Box::new(game.start)),
            open: Vec::new(),
            in_flight: 0,
            invalid: false,
            stalled: false,
        };
        self.advance(Box::new(playing))
    }

    /// Writes down every reply that has come before acting on any, so that no call is paid for on the strength of a
    /// reply that a kill or a full disk could still lose.
    fn receive(&mut self, first: Option<Arrival>) -> Result<(), RunError> {
        let arrivals: Vec<_> = first.into_iter().chain(self.inbox.1.try_iter()).collect();
        let settled: Vec<_> = arrivals.into_iter().filter_map(|arrival| self.take_in(arrival)).collect();
        self.write(Writer::flush)?;
        for (address, asks_again) in settled {
            let mut playing = self.detach(address);
            self.in_flight -= 1;
            playing.in_flight -= 1;
            if asks_again {
                self.ask(&mut playing, address.slot);
            }
            self.advance(playing)?;
        }
        Ok(())
    }

    /// Journals a reply that is awaited, and says whether to ask again. Its episode goes on waiting.
    fn take_in(&mut self, (address, outcome): Arrival) -> Option<(Address, bool)> {
        let Waiting(playing) = self.world.get(address.episode)?;
        // A brain that replies twice must not have its second reply taken for another question's.
        playing.open.get(address.slot)?.awaited.filter(|awaited| *awaited == address)?;
        let mut playing = self.detach(address);
        playing.open[address.slot].awaited = None;
        let asks_again = self.settle(&mut playing, address.slot, outcome);
        self.live.iter_mut().for_each(|(writer, _)| writer.mark_dear());
        self.world.entity_mut(address.episode).insert(Waiting(playing));
        Some((address, asks_again))
    }

    fn detach(&mut self, address: Address) -> Box<Playing> {
        self.world.entity_mut(address.episode).take::<Waiting>().expect("an episode waits for each reply in flight").0
    }

    /// Steps an episode until it has to wait, stalls or ends.
    fn advance(&mut self, mut playing: Box<Playing>) -> Result<(), RunError> {
        let game = &self.games[playing.state.id.condition as usize];
        let outline = game.outline();
        while playing.in_flight == 0 && !playing.stalled {
            playing.open.clear();
            let step = match std::mem::replace(&mut playing.flow, Flow::Done) {
                Flow::Anyway(step) => step,
                _ if playing.invalid => return self.end(playing, Ending::Invalid),
                Flow::Then(step) => step,
                Flow::Done => {
                    let metrics = playing.state.metrics(outline).map_err(|cause| self.fault(&playing.state, cause))?;
                    return self.end(playing, Ending::Complete(metrics));
                }
            };
            let round = playing.state.round;
            playing.flow =
                step(&*game.rules, &mut Episode { world: &mut self.world, state: &mut playing.state, outline });
            if let Some(cause) = playing.state.fault.take() {
                return Err(self.fault(&playing.state, cause));
            }
            self.tally.rounds_done += u64::from(playing.state.round - round);
            self.carry_out(&mut playing)?;
        }
        self.witness = None;
        if playing.in_flight > 0 {
            self.world.entity_mut(playing.state.entity).insert(Waiting(playing));
        } else {
            self.places_taken -= usize::from(self.live.is_none());
            playing.state.despawn(&mut self.world);
        }
        Ok(())
    }

    fn end(&mut self, mut playing: Box<Playing>, ending: Ending) -> Result<(), RunError> {
        *if ending == Ending::Invalid { &mut self.tally.invalid } else { &mut self.tally.complete } += 1;
        playing.state.push(DeedKind::Event(Event::End(ending)));
        self.carry_out(&mut playing)?;
        if let Some(witness) = &mut self.witness {
            let played =
                EpisodeLog { id: playing.state.id, entries: std::mem::take(&mut self.witnessed), failure: None };
            witness(playing.recorded.as_ref().unwrap_or(&played));
            self.witnessed = played.entries;
            self.witnessed.clear();
        }
        let rounds = self.games[playing.state.id.condition as usize].outline().rounds;
        self.tally.rounds_done += u64::from(rounds + 1 - playing.state.round);
        self.tally.pending -= 1;
        self.places_taken -= 1;
        playing.state.despawn(&mut self.world);
        Ok(())
    }

    /// Checks a step's deeds against the journal, then journals the new events and sends the new questions.
    fn carry_out(&mut self, playing: &mut Playing) -> Result<(), RunError> {
        let mut deeds = std::mem::take(&mut playing.state.deeds);
        if let Some(recorded) = &playing.recorded {
            // All of them first, so that a step that differs adds nothing to the journal.
            deeds.iter().try_for_each(|deed| self.compare(recorded, deed))?;
        }
        if let Some(past) = &playing.past {
            deeds.iter().filter(|deed| past.is_shared(deed)).try_for_each(|deed| self.compare(&past.log, deed))?;
        }
        let parts = playing.past.as_ref().is_some_and(|past| deeds.iter().any(|deed| past.parts_at(deed)));
        for Deed { position, round, kind } in deeds.drain(..) {
            let recorded = playing.recorded.as_ref().and_then(|log| log.at(position)).map(|entry| &entry.item);
            match kind {
                DeedKind::Event(event) => {
                    if let (None, Some((writer, _))) = (recorded, &mut self.live) {
                        let seen = self.witness.is_some().then(|| Item::Event(event.clone()));
                        self.witnessed.extend(seen.map(|item| Entry { position, round, item }));
                        writer.event(playing.state.id, position, round, event);
                    }
                }
                DeedKind::Ask { seat, index, query } => {
                    let mut open = Open {
                        position,
                        round,
                        seat,
                        index,
                        query,
                        attempt: 1,
                        retry: None,
                        awaited: None,
                        attempts: Vec::new(),
                        shape: None,
                    };
                    if let Some(Item::Exchange(exchange)) = recorded {
                        open.attempt = exchange.attempts.len() as u32;
                        self.tally.replies += u64::from(open.attempt);
                        let reply = exchange.attempts[open.attempt as usize - 1].reply.clone();
                        if !self.judge(&mut playing.state, &mut playing.invalid, &mut open, reply) {
                            continue;
                        }
                    }
                    playing.open.push(open);
                    self.ask(playing, playing.open.len() - 1);
                    if self.witness.is_some()
                        && let Some(Open { query, attempts, shape: Some(shape), .. }) =
                            playing.open.pop_if(|open| open.awaited.is_none())
                    {
                        let Query { name, prompt, .. } = query;
                        let item = Item::Exchange(Exchange { seat, name, index, prompt, shape, attempts });
                        self.witnessed.push(Entry { position, round, item });
                    }
                }
            }
        }
        playing.state.deeds = deeds;
        playing.past.iter_mut().for_each(|past| past.has_parted |= parts);
        self.write(Writer::flush_if_full)
    }

    fn compare(&self, recorded: &EpisodeLog, deed: &Deed) -> Result<(), RunError> {
        let entry = recorded.at(deed.position);
        let is_past_the_end = recorded.entries.last().is_none_or(|last| last.position < deed.position);
        // A pending episode lacks only what came after its last entry, and questions that got no reply.
        let is_new = recorded.ending().is_none() && (is_past_the_end || matches!(deed.kind, DeedKind::Ask { .. }));
        if entry.is_none() && is_new {
            return Ok(());
        }
        match difference(entry, deed, self.games[recorded.id.condition as usize].outline()) {
            Some(difference) => {
                Err(Box::new(Divergence { place: self.place(recorded.id, deed.round), difference }).into())
            }
            None => Ok(()),
        }
    }

    /// Asks an open question until it is settled or in flight.
    fn ask(&mut self, playing: &mut Playing, slot: usize) {
        let Some((_, experiment)) = self.live else {
            playing.stalled = true;
            return;
        };
        let id = playing.state.id;
        let condition = self.manifest.condition(id);
        loop {
            let open = &playing.open[slot];
            let address =
                Address { episode: playing.state.entity, slot, position: open.position, attempt: open.attempt };
            let versions = &experiment.brains[&condition.seats[open.seat.0]];
            let request = Request {
                round: open.round,
                seat: &condition.outline.seats[open.seat.0],
                index: open.index,
                attempt: open.attempt,
                seed: self.manifest.seed,
                episode: id,
                query: &open.query,
                retry: open.retry.as_ref(),
                address,
                inbox: &self.inbox.0,
            };
            let inherited = playing.past.as_ref().and_then(|past| past.reply(open.seat, &request)).map(Ok);
            let brain = &versions[(id.replicate as usize - 1) % versions.len()];
            let Some(outcome) = inherited.or_else(|| brain.ask(&request).0) else {
                playing.open[slot].awaited = Some(address);
                playing.in_flight += 1;
                self.in_flight += 1;
                return;
            };
            if !self.settle(playing, slot, outcome) {
                return;
            }
        }
    }

    /// Journals what a brain gave, and says whether to ask again.
    fn settle(&mut self, playing: &mut Playing, slot: usize, outcome: Result<Reply, Failure>) -> bool {
        let (writer, _) = self.live.as_mut().expect("only a live run asks brains");
        let (id, open) = (playing.state.id, &mut playing.open[slot]);
        let Open { position, round, seat, index, attempt, .. } = *open;
        match outcome {
            Ok(mut reply) => {
                reply.reading = reply.reading.and_then(|value| open.query.shape.admit(value));
                // JSON has no such numbers, so one would make the journal unreadable.
                reply.readings.retain(|_, reading| reading.is_finite());
                reply.valid_mass = reply.valid_mass.filter(|mass| mass.is_finite());
                let complaint = open.retry.as_ref().map(|retry| &retry.complaint);
                let answered = Answered { seat, index, attempt, query: &open.query, complaint, reply: &reply };
                let (shape, instruction) = writer.reply(id, position, round, &answered);
                if self.witness.is_some() {
                    open.shape = Some(shape);
                    // Nearly every question has one attempt, and a vector would make room for four.
                    open.attempts.reserve_exact(1);
                    open.attempts.push(Attempt { instruction, complaint: complaint.cloned(), reply: reply.clone() });
                }
                self.tally.replies += 1;
                self.judge(&mut playing.state, &mut playing.invalid, open, reply)
            }
            Err(failure) => {
                let cause = format!("brain `{}`: {failure}", self.manifest.condition(id).seats[seat.0]);
                if self.tally.failures.len() < REPORTED_FAILURES && !self.tally.failures.contains(&cause) {
                    self.tally.failures.push(cause.clone());
                }
                writer.failure(id, position, round, cause);
                playing.stalled = true;
                false
            }
        }
    }

    /// Takes a checked reply as the answer, or says whether to ask again.
    fn judge(&self, state: &mut State, invalid: &mut bool, open: &mut Open, reply: Reply) -> bool {
        match reply.reading {
            Ok(value) => drop(state.answers.insert(open.position, value)),
            Err(_) if open.attempt >= self.manifest.attempts => *invalid = true,
            Err(problem) => {
                open.attempt += 1;
                open.retry = Some(Retry { reply: reply.text, complaint: open.query.shape.ask_again(&problem).into() });
                return true;
            }
        }
        false
    }

    fn place(&self, id: EpisodeId, round: u32) -> String {
        format!("{}, {} {round}", self.manifest.describe(id), self.manifest.condition(id).outline.round_name)
    }

    fn fault(&self, state: &State, cause: String) -> RunError {
        RunError::Fault { place: self.place(state.id, state.round), cause }
    }
}
