//! A condition's `seats`: a brain for each seat in order, or brains by the names of seats.

use std::ops::RangeInclusive;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::error::{listed, unknown};

/// The key for every seat that no other key names.
const OTHERS: &str = "others";

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "it must be a list of brains' names, or a table such as { others = \"reference\" }")]
pub(super) enum Seating {
    InOrder(Vec<String>),
    /// Each key is a seat, `FIRST..LAST` or [`OTHERS`].
    ByName(IndexMap<String, String>),
}

impl Seating {
    pub fn all(brain: &str) -> Self {
        Self::ByName([(OTHERS.into(), brain.into())].into())
    }

    /// The brains that it names.
    pub fn brains(&self) -> Box<dyn Iterator<Item = &String> + '_> {
        match self {
            Self::InOrder(brains) => Box::new(brains.iter()),
            Self::ByName(brains) => Box::new(brains.values()),
        }
    }

    /// Puts `brain` in the first seat, whose name is `seat`, and gives the brain that held it.
    pub fn replace_first(&mut self, seat: &str, brain: &str) -> Option<String> {
        match self {
            Self::InOrder(brains) => Some(std::mem::replace(brains.first_mut()?, brain.into())),
            Self::ByName(named) => {
                let key = named.keys().find(|key| key.eq_ignore_ascii_case(seat)).map_or(seat.into(), String::clone);
                named.insert(key, brain.into()).or_else(|| named.get(OTHERS).cloned())
            }
        }
    }

    /// The brain in each of the `seats` of `scenario`.
    pub fn fill(&self, scenario: &str, seats: &[String]) -> Result<Vec<String>, String> {
        let named = match self {
            Self::InOrder(brains) if brains.len() == seats.len() => return Ok(brains.clone()),
            Self::InOrder(brains) => {
                let (count, names) = (seats.len(), listed(seats));
                return Err(format!("{scenario} has {count} seats ({names}), and this lists {}", brains.len()));
            }
            Self::ByName(named) => named,
        };
        let mut holders = vec![None; seats.len()];
        for (key, brain) in named.iter().filter(|(key, _)| *key != OTHERS) {
            for place in places_of(key, seats)? {
                if holders[place].replace(brain).is_some() {
                    return Err(format!("seat {} is given twice", seats[place]));
                }
            }
        }
        let holder = |(holder, seat): (Option<&String>, &String)| {
            let brain = holder.or(named.get(OTHERS)).cloned();
            brain.ok_or_else(|| format!("seat {seat} has no brain; name it, or add `{OTHERS}`"))
        };
        holders.into_iter().zip(seats).map(holder).collect()
    }
}

/// Seats are named in any letter case.
pub(super) fn place_of(seat: &str, seats: &[String]) -> Result<usize, String> {
    let wanted = seat.to_lowercase();
    let place = seats.iter().position(|name| name.to_lowercase() == wanted);
    place.ok_or_else(|| unknown("seat", seat, seats.iter().map(String::as_str)))
}

fn places_of(key: &str, seats: &[String]) -> Result<RangeInclusive<usize>, String> {
    let (first, last) = key.split_once("..").unwrap_or((key, key));
    let places = place_of(first.trim(), seats)?..=place_of(last.trim(), seats)?;
    if places.is_empty() { Err(format!("in `{key}`, {last} comes before {first}")) } else { Ok(places) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_seat_is_replaced_however_the_seats_are_written() {
        for written in ["['a', 'a']", "{ others = 'a' }", "{ subject = 'a', Judge = 'a' }"] {
            let mut seating: Seating = written.parse::<toml::Value>().unwrap().try_into().unwrap();
            assert_eq!(seating.replace_first("Subject", "b").unwrap(), "a");
            assert_eq!(seating.fill("survey", &["Subject".into(), "Judge".into()]).unwrap(), ["b", "a"]);
        }
    }
}
