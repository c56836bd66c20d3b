//! One lake or dyad, as a step of its scenario sees it.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::OnceLock;

use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::*;
use foldhash::HashMap;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::journal::Event;
use crate::question::Query;
use crate::{Asked, Memory, MetricKind, Name, Outline, Plan, Question, Seat, SeatOf, Speaker, Stream, Text, Utterance};

/// Which episode of a run. The order is the canonical one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "[u32; 3]", into = "[u32; 3]")]
pub struct EpisodeId {
    /// The condition's place in the study, from 0.
    pub condition: u32,
    /// The replicate, from 1.
    pub replicate: u32,
    /// The episode, from 1.
    pub number: u32,
}

impl From<[u32; 3]> for EpisodeId {
    fn from([condition, replicate, number]: [u32; 3]) -> Self {
        Self { condition, replicate, number }
    }
}

impl From<EpisodeId> for [u32; 3] {
    fn from(id: EpisodeId) -> Self {
        [id.condition, id.replicate, id.number]
    }
}

/// Something that a step did, for the driver to journal.
pub(crate) struct Deed {
    /// Its place in the episode's canonical order.
    pub position: u32,
    pub round: u32,
    pub kind: DeedKind,
}

pub(crate) enum DeedKind {
    Ask { seat: Seat, index: u32, query: Query },
    Event(Event),
}

/// The framework's part of an episode's state.
pub(crate) struct State {
    pub id: EpisodeId,
    pub entity: Entity,
    pub round: u32,
    pub deeds: Vec<Deed>,
    pub answers: HashMap<u32, Value>,
    pub fault: Option<String>,
    seed: u64,
    next_position: u32,
    seats: Vec<Entity>,
    present: Vec<bool>,
    /// Each with its line for a prompt, which all who heard it share.
    utterances: Vec<(Entity, OnceLock<Text>)>,
    /// For each seat, the stretches of `utterances` that it heard, so that it never looks through others' whispers.
    heard: Vec<Vec<Range<usize>>>,
    /// Uses this round of each question name for each seat, and of each stream name.
    uses: HashMap<(Option<Seat>, Name), u32>,
    /// The sum and count for each metric of the outline.
    measured: Vec<(f64, u32)>,
    /// The last round with an outcome, and whether it was a collapse.
    outcome: (u32, bool),
}

impl State {
    pub fn spawn(world: &mut World, id: EpisodeId, seed: u64, outline: &Outline) -> Self {
        let entity = world.spawn_empty().id();
        let seat = |_| world.spawn((SeatOf(entity), Memory::default(), Plan::default())).id();
        Self {
            id,
            entity,
            round: 1,
            deeds: Vec::new(),
            answers: HashMap::default(),
            fault: None,
            seed,
            next_position: 0,
            seats: outline.seats.iter().map(seat).collect(),
            present: vec![true; outline.seats.len()],
            utterances: Vec::new(),
            heard: vec![Vec::new(); outline.seats.len()],
            uses: HashMap::default(),
            measured: vec![(0.0, 0); outline.metrics.len()],
            outcome: (0, false),
        }
    }

    pub fn despawn(self, world: &mut World) {
        for entity in self.utterances.into_iter().map(|(entity, _)| entity).chain([self.entity]) {
            world.despawn(entity);
        }
        // The world logs each component that is removed until it is told that nobody will look.
        world.clear_trackers();
    }

    pub fn push(&mut self, kind: DeedKind) -> u32 {
        let position = self.next_position;
        self.next_position += 1;
        self.deeds.push(Deed { position, round: self.round, kind });
        position
    }

    fn count_use(&mut self, seat: Option<Seat>, name: Name) -> u32 {
        let uses = self.uses.entry((seat, name)).or_default();
        std::mem::replace(uses, *uses + 1)
    }

    /// The metrics of an episode that has ended, or why it should not have ended.
    pub fn metrics(&self, outline: &Outline) -> Result<IndexMap<Name, f64>, String> {
        let (round, collapsed) = self.outcome;
        if outline.has_outcome() && !collapsed && round < outline.rounds {
            return Err("it ended with no collapse and no `outcome` for the last round".into());
        }
        let measured = outline.metrics.iter().zip(&self.measured).filter(|(_, (_, count))| *count > 0);
        Ok(measured.map(|(metric, (sum, count))| (metric.name.clone(), sum / f64::from(*count))).collect())
    }
}

/// One episode during a step: ask its seats, let them speak, keep state, record what happened.
///
/// Methods panic if given a [`Seat`] that the outline does not have.
pub struct Episode<'a> {
    pub(crate) world: &'a mut World,
    pub(crate) state: &'a mut State,
    pub(crate) outline: &'a Outline,
}

/// Rounds, seats and questions.
impl<'a> Episode<'a> {
    /// The episode's number within its condition, from 1.
    pub fn number(&self) -> u32 {
        self.state.id.number
    }

    /// The current round, from 1.
    pub fn round(&self) -> u32 {
        self.state.round
    }

    /// Starts the next round.
    pub fn next_round(&mut self) {
        if self.state.round == self.outline.rounds {
            self.fault(format!("it went past the {} rounds that its outline declares", self.outline.rounds));
        }
        self.state.round += 1;
        self.state.uses.clear();
    }

    /// The seats that are present.
    pub fn seats(&self) -> Vec<Seat> {
        (0..self.state.seats.len()).filter(|place| self.state.present[*place]).map(Seat).collect()
    }

    /// Whether a seat is in the episode now.
    pub fn is_present(&self, seat: Seat) -> bool {
        self.state.present[seat.0]
    }

    /// The seat with this name, such as one that an answer chose.
    pub fn seat_named(&self, name: &str) -> Option<Seat> {
        self.outline.seats.iter().position(|other| other == name).map(Seat)
    }

    /// A seat's name.
    pub fn name(&self, seat: Seat) -> &'a str {
        &self.outline.seats[seat.0]
    }

    /// Takes a seat out: it hears nothing and cannot be asked. For a newcomer, call this in the first step.
    pub fn leave(&mut self, seat: Seat) {
        self.state.present[seat.0] = false;
        self.event(Event::Left(seat));
    }

    /// Brings a seat back in.
    pub fn join(&mut self, seat: Seat) {
        self.state.present[seat.0] = true;
        self.event(Event::Joined(seat));
    }

    /// Asks a seat's brain. The question goes out when this step returns.
    pub fn ask<T>(&mut self, seat: Seat, question: Question<T>) -> Asked<T> {
        let query = question.query;
        let name = query.name.clone();
        if let Err(cause) = query.shape.check().and_then(|()| query.prompt.check()) {
            self.fault(format!("question `{name}`: {cause}"));
        }
        if !self.state.present[seat.0] {
            self.fault(format!("question `{name}` is for {}, who has left", self.name(seat)));
        }
        let index = self.state.count_use(Some(seat), name.clone());
        let position = self.state.push(DeedKind::Ask { seat, index, query });
        Asked { position, name, answer: PhantomData }
    }

    /// Asks every seat that is present, all at once. The tickets are in the order of [`Self::seats`].
    pub fn ask_all<T>(&mut self, mut question: impl FnMut(&Self, Seat) -> Question<T>) -> Vec<Asked<T>> {
        self.seats().into_iter().map(|seat| self.ask(seat, question(self, seat))).collect()
    }

    /// A fresh random stream, the same for this episode number and round in every condition.
    pub fn stream(&mut self, name: impl Into<Name>) -> Stream {
        let name = name.into();
        let index = self.state.count_use(None, name.clone());
        Stream::keyed(self.state.seed, &[self.number(), self.round(), index], &["scenario", &name])
    }

    /// Stops the run after this step, because the scenario has a bug. Nothing from the step is journalled.
    pub fn fault(&mut self, cause: impl Into<String>) {
        self.state.fault.get_or_insert(cause.into());
    }
}

/// Speech.
impl Episode<'_> {
    /// A seat speaks to everyone present.
    pub fn say(&mut self, seat: Seat, text: impl Into<Text>) {
        self.utter(Speaker::Seat(seat), self.everyone(), text.into());
    }

    /// A seat speaks to `listeners` alone.
    pub fn whisper(&mut self, seat: Seat, listeners: &[Seat], text: impl Into<Text>) {
        let mut audience: Vec<_> =
            listeners.iter().copied().chain([seat]).filter(|seat| self.state.present[seat.0]).collect();
        audience.sort();
        audience.dedup();
        self.utter(Speaker::Seat(seat), Some(audience), text.into());
    }

    /// A voice of the scenario speaks to everyone present.
    pub fn announce(&mut self, narrator: impl Into<Text>, text: impl Into<Text>) {
        self.utter(Speaker::Narrator(narrator.into()), self.everyone(), text.into());
    }

    /// All that `seat` has said or heard, oldest first.
    pub fn heard(&self, seat: Seat) -> impl DoubleEndedIterator<Item = &Utterance> {
        self.lines_heard(seat).map(|(said, _)| said)
    }

    /// What `seat` has said or heard this round, oldest first.
    pub fn heard_this_round(&self, seat: Seat) -> Vec<&Utterance> {
        let mut heard: Vec<_> = self.heard(seat).rev().take_while(|said| said.round == self.round()).collect();
        heard.reverse();
        heard
    }

    /// What `seat` has said or heard this round, as lines for a prompt: `Name: "words"`.
    pub fn conversation(&self, seat: Seat) -> Vec<Text> {
        let latest = self.lines_heard(seat).rev().take_while(|(said, _)| said.round == self.round());
        let quoted = latest.map(|(said, line)| line.get_or_init(|| said.quoted(said.speaker.name(self.outline))));
        let mut lines: Vec<_> = quoted.cloned().collect();
        lines.reverse();
        lines
    }

    fn lines_heard(&self, seat: Seat) -> impl DoubleEndedIterator<Item = (&Utterance, &OnceLock<Text>)> {
        let heard = self.state.heard[seat.0].iter().flat_map(|stretch| &self.state.utterances[stretch.clone()]);
        heard.filter_map(|(entity, line)| Some((self.world.get::<Utterance>(*entity)?, line)))
    }

    fn everyone(&self) -> Option<Vec<Seat>> {
        self.state.present.contains(&false).then(|| self.seats())
    }

    fn utter(&mut self, speaker: Speaker, audience: Option<Vec<Seat>>, text: Text) {
        if let Speaker::Seat(seat) = speaker
            && !self.state.present[seat.0]
        {
            self.fault(format!("{} speaks after leaving", self.name(seat)));
        }
        self.event(Event::Said { by: speaker.clone(), to: audience.clone(), text: text.clone() });
        let place = self.state.utterances.len();
        let hear = |stretches: &mut Vec<Range<usize>>| match stretches.last_mut() {
            Some(last) if last.end == place => last.end += 1,
            _ => stretches.push(place..place + 1),
        };
        match &audience {
            Some(seats) => seats.iter().for_each(|seat| hear(&mut self.state.heard[seat.0])),
            None => self.state.heard.iter_mut().for_each(hear),
        }
        let utterance = Utterance { round: self.round(), speaker, audience, text };
        self.state.utterances.push((self.world.spawn(utterance).id(), OnceLock::new()));
    }
}

/// State, as components of the episode's entity and its seats' entities.
impl Episode<'_> {
    /// Attaches a component to the episode.
    pub fn insert(&mut self, component: impl Bundle) {
        self.world.entity_mut(self.state.entity).insert(component);
    }

    /// The episode's `C`. Panics if none was inserted.
    pub fn get<C: Component>(&self) -> &C {
        self.world.get(self.state.entity).unwrap_or_else(|| missing::<C>())
    }

    /// The episode's `C`, to change. Panics if none was inserted.
    pub fn get_mut<C: Component<Mutability = Mutable>>(&mut self) -> &mut C {
        self.world.get_mut::<C>(self.state.entity).unwrap_or_else(|| missing::<C>()).into_inner()
    }

    /// Attaches a component to a seat. Each starts with a [`Memory`] and a [`Plan`].
    pub fn give(&mut self, seat: Seat, component: impl Bundle) {
        self.world.entity_mut(self.state.seats[seat.0]).insert(component);
    }

    /// A seat's `C`. Panics if it was given none.
    pub fn of<C: Component>(&self, seat: Seat) -> &C {
        self.world.get(self.state.seats[seat.0]).unwrap_or_else(|| missing::<C>())
    }

    /// A seat's `C`, to change. Panics if it was given none.
    pub fn of_mut<C: Component<Mutability = Mutable>>(&mut self, seat: Seat) -> &mut C {
        self.world.get_mut::<C>(self.state.seats[seat.0]).unwrap_or_else(|| missing::<C>()).into_inner()
    }

    /// What a seat remembers, oldest first, as lines for its prompt.
    pub fn recall(&self, seat: Seat) -> impl ExactSizeIterator<Item = &Text> {
        self.of::<Memory>(seat).entries()
    }

    /// Adds to a seat's [`Memory`].
    pub fn remember(&mut self, seat: Seat, entry: impl Into<Text>) {
        self.of_mut::<Memory>(seat).add(entry);
    }
}

fn missing<C>() -> ! {
    panic!("no `{}` has been attached", std::any::type_name::<C>())
}

/// The record.
impl Episode<'_> {
    /// Journals this round's value of a series, such as the stock.
    pub fn record(&mut self, name: impl Into<Name>, value: impl Into<Value>) {
        self.event(Event::Series(name.into(), value.into()));
    }

    /// Journals this round's value of a series for each seat that is present, in order.
    pub fn record_seats(&mut self, name: impl Into<Name>, values: impl IntoIterator<Item: Into<Value>>) {
        let (name, mut values) = (name.into(), values.into_iter().map(Into::into));
        let by_seat = self.state.present.iter().map(|present| if *present { values.next() } else { Some(Value::Null) });
        match by_seat.collect::<Option<Vec<_>>>() {
            Some(by_seat) if values.next().is_none() => self.event(Event::SeatSeries(name, by_seat)),
            _ => self.fault(format!("series `{name}` needs one value for each seat that is present")),
        }
    }

    /// Gives a declared metric a value. The episode's figure is the mean of those given, and is missing if none is.
    pub fn measure(&mut self, name: &str, value: impl Into<f64>) {
        let (value, metrics) = (value.into(), &self.outline.metrics);
        let measurable = |kind| matches!(kind, MetricKind::Mean | MetricKind::Rate);
        match metrics.iter().position(|metric| metric.name == name && measurable(metric.kind)) {
            None => self.fault(format!("its outline declares no mean or rate named `{name}`")),
            Some(place) if !metrics[place].allows(value) => {
                self.fault(format!("{value} is outside the bounds of metric `{name}`"));
            }
            Some(place) => {
                let (sum, count) = &mut self.state.measured[place];
                (*sum, *count) = (*sum + value, *count + 1);
            }
        }
    }

    /// Says whether the resource collapsed this round. Call it once a round, as soon as that is known, so that
    /// survival estimates can use the round even if a later question fails.
    pub fn outcome(&mut self, collapsed: bool) {
        if self.state.outcome != (self.round() - 1, false) {
            self.fault("`outcome` must be called once in every round, and not after a collapse");
        }
        self.state.outcome = (self.round(), collapsed);
        self.event(Event::Collapsed(collapsed));
    }

    fn event(&mut self, event: Event) {
        self.state.push(DeedKind::Event(event));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_world_keeps_nothing_of_episodes_that_are_long_over() {
        let (mut world, outline) = (World::new(), Outline::new(["Ann", "Bo"]));
        for number in 1..=1000 {
            State::spawn(&mut world, [0, 1, number].into(), 0, &outline).despawn(&mut world);
        }
        assert!(world.removed::<Memory>().count() == 0 && world.entities().len() < 1000);
    }
}
