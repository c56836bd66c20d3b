//! Seats and the components that they and their speech carry.

use std::collections::VecDeque;

use bevy_ecs::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Outline, Text, one_line, shorten};

/// A seat, by its place in the scenario's [`Outline`](crate::Outline), from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Seat(pub usize);

/// Relates a seat entity to its episode entity.
#[derive(Component, Debug)]
#[relationship(relationship_target = Seats)]
pub struct SeatOf(pub Entity);

/// The seat entities of an episode, which are despawned with it.
#[derive(Component, Debug)]
#[relationship_target(relationship = SeatOf, linked_spawn)]
pub struct Seats(Vec<Entity>);

/// What one seat remembers, oldest first. When it is full the oldest entries go.
///
/// The budget is in characters, because replay has no tokenizer.
#[derive(Component, Clone, Debug)]
pub struct Memory {
    entries: VecDeque<(Text, usize)>,
    used: usize,
    budget: usize,
}

impl Memory {
    /// The budget that a seat starts with: about 600 tokens.
    pub const DEFAULT_CHARS: usize = 2400;

    /// An empty memory that holds `budget` characters.
    pub fn new(budget: usize) -> Self {
        Self { entries: VecDeque::new(), used: 0, budget }
    }

    /// Adds an entry. One is cut to a third of the budget, so that a long note cannot push out every fact.
    pub fn add(&mut self, entry: impl Into<Text>) {
        let entry = entry.into();
        match (entry.chars().count(), self.budget / 3) {
            (chars, limit) if chars > limit => self.push((*shorten(&entry, limit)).into(), limit),
            (chars, _) => self.push(entry, chars),
        }
    }

    /// Adds an entry that must not be cut. The budget grows to three times its length, if it was less.
    pub fn add_whole(&mut self, entry: impl Into<Text>) {
        let entry = entry.into();
        let chars = entry.chars().count();
        self.budget = self.budget.max(3 * chars);
        self.push(entry, chars);
    }

    fn push(&mut self, entry: Text, chars: usize) {
        if chars == 0 {
            return;
        }
        self.entries.push_back((entry, chars));
        self.used += chars;
        while self.used > self.budget
            && let Some((_, oldest)) = self.entries.pop_front()
        {
            self.used -= oldest;
        }
    }

    /// The entries, oldest first.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = &Text> {
        self.entries.iter().map(|(entry, _)| entry)
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self::new(Self::DEFAULT_CHARS)
    }
}

/// What one seat privately intends to do.
#[derive(Component, Clone, Debug, Default)]
pub struct Plan(pub Option<Text>);

/// Who speaks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Speaker {
    /// A seat, in words that its own brain wrote.
    Seat(Seat),
    /// A voice of the scenario, such as the Mayor.
    Narrator(Text),
}

impl Speaker {
    /// The seat's or the narrator's name.
    pub fn name<'a>(&'a self, outline: &'a Outline) -> &'a str {
        match self {
            Self::Seat(seat) => &outline.seats[seat.0],
            Self::Narrator(name) => name,
        }
    }
}

/// Something said. Each is an entity that lasts as long as its episode.
#[derive(Component, Clone, Debug)]
pub struct Utterance {
    /// The round in which it was said.
    pub round: u32,
    /// Who said it.
    pub speaker: Speaker,
    /// Who may see it, or `None` for every seat of the scenario.
    pub audience: Option<Vec<Seat>>,
    /// The words.
    pub text: Text,
}

impl Utterance {
    /// A line for a prompt. With no line break or closing quote of their own, the words cannot pass for another's.
    pub fn quoted(&self, speaker: &str) -> Text {
        [speaker, ": \"", &one_line(&self.text).replace('"', "'"), "\""].concat().into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn memory_is_the_longest_recent_run_that_fits(lengths in prop::collection::vec(1..50usize, 1..40), budget in 30..200usize) {
            let mut memory = Memory::new(budget);
            let notes: Vec<String> = lengths.iter().zip('à'..).map(|(length, c)| c.to_string().repeat(*length)).collect();
            notes.iter().for_each(|note| memory.add(note.as_str()));

            let mut room = budget;
            let fits = |note: &String| room.checked_sub(note.chars().count()).inspect(|left| room = *left).is_some();
            let mut expected: Vec<_> = notes.iter().rev().map(|note| shorten(note, budget / 3).into_owned()).take_while(fits).collect();
            expected.reverse();
            prop_assert_eq!(memory.entries().map(|entry| entry.to_string()).collect::<Vec<_>>(), expected);
        }
    }
}
