//! Whether episodes differ, or only stopped at different points of one transcript.

use std::hash::{BuildHasher, Hash, Hasher};

use commonweal_sim::journal::{Ending, EpisodeLog, Event, Item};
use foldhash::quality::FixedState;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Variety {
    longest: Vec<u64>,
    has_parted: bool,
}

#[derive(Default)]
pub(crate) struct Trails {
    /// Of all that was said and done.
    pub all: Vec<u64>,
    /// Of what the brains were asked and what they answered.
    pub decisions: Vec<u64>,
}

impl Variety {
    /// Hashes of an episode up to each outcome, and up to its end if it is complete.
    /// They are empty for an episode that no figure rests on.
    pub fn trails(log: &EpisodeLog) -> Trails {
        let (seeds, mut trails) = ([1, 2].map(FixedState::with_seed), Trails::default());
        let [mut exchanges, mut events] = seeds.each_ref().map(FixedState::build_hasher);
        for entry in &log.entries {
            hash(&entry.item, if matches!(entry.item, Item::Exchange(_)) { &mut exchanges } else { &mut events });
            let is_outcome = matches!(entry.item, Item::Event(Event::Collapsed(_)));
            if is_outcome || matches!(entry.item, Item::Event(Event::End(Ending::Complete(_)))) {
                trails.all.push(exchanges.finish() ^ events.finish());
                // What is said after the last outcome cannot change it.
                if is_outcome || trails.decisions.is_empty() {
                    trails.decisions.push(exchanges.finish());
                }
            }
        }
        trails
    }

    pub fn add(&mut self, trail: &[u64]) {
        self.has_parted |= self.longest.iter().zip(trail).any(|(ours, theirs)| ours != theirs);
        if trail.len() > self.longest.len() {
            self.longest = trail.to_vec();
        }
    }

    /// Whether any two episodes differ in a part that both have played.
    pub fn has_parted(&self) -> bool {
        self.has_parted
    }
}

fn hash(item: &Item, hasher: &mut impl Hasher) {
    match item {
        Item::Exchange(exchange) => {
            (exchange.seat, exchange.value()).hash(hasher);
            exchange.attempts.iter().for_each(|attempt| attempt.reply.text.hash(hasher));
            exchange.prompt.messages.iter().for_each(|message| message.lines.hash(hasher));
        }
        Item::Event(Event::Series(_, value)) => value.hash(hasher),
        Item::Event(Event::SeatSeries(_, values)) => values.hash(hasher),
        Item::Event(Event::Said { text, .. }) => text.hash(hasher),
        Item::Event(Event::Collapsed(collapsed)) => collapsed.hash(hasher),
        Item::Event(Event::Joined(seat) | Event::Left(seat)) => seat.hash(hasher),
        Item::Event(Event::End(Ending::Complete(values))) => {
            values.values().for_each(|value| value.to_bits().hash(hasher))
        }
        Item::Event(Event::End(Ending::Invalid)) => {}
    }
}
