//! The first line of a journal: all that decides a run's results.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{EpisodeId, Outline, Seat};

/// What was run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The scenario's name.
    pub scenario: String,
    /// What every random stream is keyed by.
    pub seed: u64,
    /// Episodes for each condition and replicate.
    pub episodes: u32,
    /// How often a question is asked before its episode is invalid.
    pub attempts: u32,
    /// The condition that the others are compared with.
    pub baseline: String,
    /// The conditions, in the study's order.
    pub conditions: Vec<Condition>,
    /// The identity of each brain that holds a seat: one, or one for each replicate.
    pub brains: IndexMap<String, Vec<Value>>,
    /// The part of the study that this journal holds, if not all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
}

/// Shard `index` of `count`, from 1. It plays every `count`th episode number, in all conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// Which shard this is.
    pub index: u32,
    /// How many there are.
    pub count: u32,
}

impl Shard {
    /// The most that a study can be split into.
    pub const MAX_COUNT: u32 = 100_000;

    /// Shard `index` of `count`, if there can be one.
    pub fn new(index: u32, count: u32) -> Result<Self, String> {
        match (1..=count).contains(&index) && count <= Self::MAX_COUNT {
            true => Ok(Self { index, count }),
            false => Err(format!(
                "a shard's number must be from 1 to the number of shards, which is at most {}",
                Self::MAX_COUNT
            )),
        }
    }
}

/// Where a condition branches from the same condition of an earlier run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    /// The first round that the later brains play.
    pub round: u32,
    /// The name of the brain in each seat before that.
    pub seats: Vec<String>,
}

/// One arm of a study.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    /// Its name.
    pub name: String,
    /// The scenario's settings, defaults included.
    pub settings: Value,
    /// What the scenario declared under those settings.
    pub outline: Outline,
    /// The name of the brain in each seat.
    pub seats: Vec<String>,
    /// How many versions of its brains there are.
    pub replicates: u32,
    /// The value of each key that a sweep set for it.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub swept: IndexMap<String, Value>,
    /// In a fork, who held the seats earlier, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub branches: Vec<Branch>,
}

impl Condition {
    /// The name of the brain that holds `seat` in `round`.
    pub fn brain(&self, seat: Seat, round: u32) -> &str {
        &self.branches.iter().find(|branch| round < branch.round).map_or(&self.seats, |branch| &branch.seats)[seat.0]
    }
}

impl Manifest {
    /// The most episodes in a study, over all its conditions and replicates.
    pub const MAX_EPISODES: u64 = 10_000_000;

    /// The condition that an episode is in.
    pub fn condition(&self, id: EpisodeId) -> &Condition {
        &self.conditions[id.condition as usize]
    }

    /// The episode numbers that this journal holds.
    pub fn numbers(&self) -> impl Iterator<Item = u32> + use<> {
        let Shard { index, count } = self.shard.unwrap_or(Shard { index: 1, count: 1 });
        (index..=self.episodes).step_by(count as usize)
    }

    /// Episode `number` of every condition and replicate.
    pub fn cohort(&self, number: u32) -> impl Iterator<Item = EpisodeId> {
        (0..).zip(&self.conditions).flat_map(move |(condition, arm)| {
            (1..=arm.replicates).map(move |replicate| EpisodeId { condition, replicate, number })
        })
    }

    /// Every episode, started or not, in canonical order.
    pub fn episode_ids(&self) -> impl Iterator<Item = EpisodeId> {
        self.cohort(1).flat_map(|first| self.numbers().map(move |number| EpisodeId { number, ..first }))
    }

    /// Every episode in the order in which they enter play: the first of every condition, then the second.
    pub fn order_of_play(&self) -> impl Iterator<Item = EpisodeId> {
        self.numbers().flat_map(|number| self.cohort(number))
    }

    /// An episode, in words.
    pub fn describe(&self, id: EpisodeId) -> String {
        let Condition { name, replicates, .. } = self.condition(id);
        match replicates {
            1 => format!("{name}, episode {}", id.number),
            _ => format!("{name}, replicate {}, episode {}", id.replicate, id.number),
        }
    }

    pub(super) fn holds(&self, id: EpisodeId) -> bool {
        let replicates = self.conditions.get(id.condition as usize).map_or(0, |condition| condition.replicates);
        (1..=replicates).contains(&id.replicate) && (1..=self.episodes).contains(&id.number)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        self.shard.map(|Shard { index, count }| Shard::new(index, count)).transpose()?;
        self.check_size()?;
        if !self.conditions.iter().any(|condition| condition.name == self.baseline) {
            return Err(format!("the baseline `{}` is not a condition", self.baseline));
        }
        self.conditions.iter().try_for_each(|condition| {
            condition.outline.check()?;
            let mut seatings = condition.branches.iter().map(|branch| &branch.seats).chain([&condition.seats]);
            let refuse = |cause: &str| Err(format!("condition `{}` {cause}", condition.name));
            seatings.try_for_each(|seats| match seats {
                _ if seats.len() != condition.outline.seats.len() => refuse("has the wrong number of seats"),
                _ if !seats.iter().all(|brain| self.brains.contains_key(brain)) => refuse("seats an unknown brain"),
                _ => Ok(()),
            })
        })
    }

    /// Readers walk through every episode that is declared, so a damaged count must not get past here.
    pub(super) fn check_size(&self) -> Result<(), String> {
        let cohort: u64 = self.conditions.iter().map(|condition| u64::from(condition.replicates)).sum();
        let has_empty_condition = self.conditions.iter().any(|condition| condition.replicates == 0);
        match cohort.saturating_mul(self.episodes.into()) {
            1..=Self::MAX_EPISODES if !has_empty_condition => Ok(()),
            _ => {
                Err(format!("a study must have episodes in each condition, and at most {} in all", Self::MAX_EPISODES))
            }
        }
    }

    /// The first thing that keeps `wanted` from carrying on this run.
    pub(crate) fn obstacle(&self, wanted: &Self) -> Option<String> {
        if wanted.episodes < self.episodes {
            return Some(format!("it has {} episodes, which cannot be lowered to {}", self.episodes, wanted.episodes));
        }
        let json = |manifest: &Self| {
            let mut json = serde_json::json!(Self { episodes: 0, ..manifest.clone() });
            // Naming the conditions makes the path of a difference readable.
            json["order of conditions"] = manifest.conditions.iter().map(|arm| arm.name.as_str()).collect();
            json["conditions"] = manifest.conditions.iter().map(|arm| (&arm.name, serde_json::json!(arm))).collect();
            json
        };
        first_difference("", &json(self), &json(wanted))
    }
}

fn first_difference(path: &str, was: &Value, now: &Value) -> Option<String> {
    match (was, now) {
        _ if was == now => None,
        (Value::Object(old), Value::Object(new)) => old
            .keys()
            .chain(new.keys())
            .find_map(|key| first_difference(&format!("{path}.{key}"), &was[key], &now[key])),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() && old.iter().all(Value::is_object) => {
            old.iter().zip(new).find_map(|(was, now)| first_difference(path, was, now))
        }
        _ => {
            let show = |value: &Value| match value {
                Value::Null => "absent".into(),
                value => crate::shorten(&value.to_string(), 200).into_owned(),
            };
            Some(format!("`{}` was {} and is now {}", &path[1..], show(was), show(now)))
        }
    }
}
