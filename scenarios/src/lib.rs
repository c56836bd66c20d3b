//! The stock games of commonweal. They use only the public API of `commonweal-sim`, as a user's game does.

pub mod commons;
pub mod corpus;
pub mod elicit;
mod stories;
pub mod survey;
mod trust;

pub use commons::{Fishery, Pasture, Pollution};
pub use stories::Stories;
pub use trust::Trust;

use std::fmt::Display;
use std::ops::RangeInclusive;

use commonweal_sim::{Episode, Memory, Plan, Prompt, Seat, Text, Wording};

/// Refuses a setting outside its limits.
fn within<T: PartialOrd + Display>(name: &str, value: T, limits: RangeInclusive<T>) -> Result<(), String> {
    match limits.contains(&value) {
        true => Ok(()),
        false => Err(format!("`{name}` is {value}, and must be from {} to {}", limits.start(), limits.end())),
    }
}

/// `opening`, then what `seat` remembers and plans. Memory only grows at its end, so prompts share long beginnings.
fn briefing(game: &Episode, seat: Seat, opening: impl IntoIterator<Item = Text>, wording: &Wording) -> Prompt {
    let memory = game.of::<Memory>(seat).entries();
    let heading = (memory.len() > 0).then(|| wording.get("memory"));
    let plan = game.of::<Plan>(seat).0.clone();
    Prompt::new().lines(opening.into_iter().chain(heading).chain(memory.cloned()).chain(plan))
}
