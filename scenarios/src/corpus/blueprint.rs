//! All that the documents of one set share. It is drawn before any world is looked at.

use bevy_ecs::component::Component;
use commonweal_sim::{Episode, Stream};
use serde::{Deserialize, Serialize};

use super::{Corpus, Genre, Seed, Split};

#[derive(Component, Clone, Debug, Serialize, Deserialize)]
pub(super) struct Blueprint {
    pub seed: Seed,
    pub genre: Genre,
    /// The least and the most.
    pub words: (u32, u32),
    pub presupposes: bool,
    /// Who uses the assistant.
    pub person: Person,
    /// Who looks on.
    pub observer: Person,
    pub place: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Person {
    pub given: String,
    pub family: String,
    pub pronoun: String,
}

impl Person {
    pub fn name(&self) -> String {
        format!("{} {}", self.given, self.family)
    }
}

impl Corpus {
    pub(super) fn blueprint(&self, game: &mut Episode) -> Blueprint {
        let (names, stream) = (&self.names, &mut game.stream("blueprint"));
        let (she, he, family) = (two(&names.she, stream), two(&names.he, stream), two(&names.family, stream));
        let [person, observer] = [0, 1].map(|place| {
            let (given, pronoun) = [(she, "she"), (he, "he")][stream.below(2)];
            Person { given: given[place].clone(), family: family[place].clone(), pronoun: pronoun.into() }
        });
        Blueprint {
            seed: self.seed(game.number()).clone(),
            genre: one(&self.genres, stream).clone(),
            words: *one(&self.lengths, stream),
            presupposes: stream.unit() < self.presuppose,
            person,
            observer,
            place: one(&names.places, stream).clone(),
        }
    }

    /// Every seed is used once before any is used again, in another order each time round.
    fn seed(&self, episode: u32) -> &Seed {
        let (earlier, count) = (episode as usize - 1, self.seeds.len());
        let mut order: Vec<_> = (0..count).collect();
        Stream::keyed(0, &[(earlier / count) as u32], &["seeds"]).shuffle(&mut order);
        &self.seeds[order[earlier % count]]
    }

    /// Held-out sets are evenly spaced, so that adding episodes moves none of them.
    pub(super) fn split(&self, episode: u32) -> Split {
        let held_out = |episodes: u32| (f64::from(episodes) * self.validation + 1e-9).floor();
        if held_out(episode) > held_out(episode - 1) { Split::Validation } else { Split::Train }
    }
}

fn one<'a, T>(items: &'a [T], stream: &mut Stream) -> &'a T {
    &items[stream.below(items.len())]
}

/// Two different ones.
fn two<'a, T>(items: &'a [T], stream: &mut Stream) -> [&'a T; 2] {
    let first = stream.below(items.len());
    [&items[first], &items[(first + 1 + stream.below(items.len() - 1)) % items.len()]]
}
