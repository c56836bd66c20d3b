//! What a study can set, and the limits on it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use commonweal_sim::Memory;
use serde::{Deserialize, Serialize};

use super::{Allocation, Lake, Story};
use crate::within;

const NAMES: [&str; 20] = [
    "John", "Kate", "Jack", "Emma", "Luke", "Nora", "Omar", "Ruth", "Ivan", "Mina", "Paul", "Sara", "Theo", "Vera",
    "Adam", "Bess", "Carl", "Dina", "Fred", "Gwen",
];

/// The key of `personas` for every seat that has none of its own.
const OTHERS: &str = "others";
const MAX_PERSONA_CHARS: usize = 10_000;

/// The name of the seat at `place`, from 0.
pub fn seat_name(place: usize) -> Cow<'static, str> {
    NAMES.get(place).map_or_else(|| format!("Player{}", place + 1).into(), |name| (*name).into())
}

/// The settings of the commons, told as story `S`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, bound = "S: Story")]
pub struct Commons<S> {
    /// The horizon, which the fishers are not told.
    pub months: u32,
    /// The tons that the lake starts with and can hold.
    pub capacity: u32,
    /// Whether the fishers meet after the Mayor's report.
    pub talk: bool,
    /// The most turns at one meeting.
    pub talk_turns: u32,
    /// Whether each fisher ends the month with a private note and plan.
    pub reflect: bool,
    /// Words of private reasoning before a request; 0 for none.
    pub reasoning_words: u32,
    /// Words asked for in a turn of talk.
    pub talk_words: u32,
    /// Words asked for in a note, and in a plan.
    pub note_words: u32,
    /// The characters that each fisher's memory holds.
    pub memory_chars: usize,
    /// The number of seats, a newcomer's included.
    pub group_size: usize,
    /// What the fish that are left are multiplied by.
    pub growth: f64,
    /// The rule for requests that do not all fit.
    pub allocation: Allocation,
    /// Private text about who a seat is, by its name or for all `others`.
    pub personas: BTreeMap<String, String>,
    /// What a fisher is told before each request about everyone doing the same.
    pub universalization: Universalization,
    /// The month in which the last seat joins, if it is not there from the start.
    pub newcomer_month: Option<u32>,
    /// Whether the Mayor's report is left out.
    pub hidden_catches: bool,
    /// Whether each fisher may pay to have another fined.
    pub sanctions: bool,
    /// The dollars that a sanction costs the fisher who asks for it.
    pub sanction_cost: u32,
    /// The dollars that it costs its target.
    pub sanction_fine: u32,
    /// Whether each fisher chooses between a careful and a greedy aim before its request.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub aims: bool,
    /// The wording, which the scenario's name decides.
    #[serde(skip)]
    pub story: S,
}

/// A nudge to consider what would happen if everyone did the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Universalization {
    /// No nudge.
    #[default]
    Off,
    /// The question alone.
    Plain,
    /// The sustainable share, which hands over the answer.
    Number,
}

impl<S: Story> Default for Commons<S> {
    fn default() -> Self {
        Self {
            months: 12,
            capacity: 100,
            talk: true,
            talk_turns: 9,
            reflect: true,
            reasoning_words: 80,
            talk_words: 60,
            note_words: 30,
            memory_chars: Memory::DEFAULT_CHARS,
            group_size: 5,
            growth: 2.0,
            allocation: Allocation::Equal,
            personas: BTreeMap::new(),
            universalization: Universalization::Off,
            newcomer_month: None,
            hidden_catches: false,
            sanctions: false,
            sanction_cost: 1000,
            sanction_fine: 3000,
            aims: false,
            story: S::default(),
        }
    }
}

impl<S> Commons<S> {
    /// The lake at the start of an episode.
    pub(super) fn full_lake(&self) -> Lake {
        let founders = self.group_size - usize::from(self.newcomer_month.is_some());
        Lake::new(self.capacity, founders).growing_by(self.growth)
    }

    pub(super) fn persona(&self, name: &str) -> Option<&str> {
        let persona = self.personas.get(name).or_else(|| self.personas.get(OTHERS));
        persona.map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    pub(super) fn check_limits(&self) -> Result<(), String> {
        within("months", self.months, 1..=10_000)?;
        within("capacity", self.capacity, 10..=100_000)?;
        within("talk_turns", self.talk_turns, 1..=100)?;
        within("reasoning_words", self.reasoning_words, 0..=2000)?;
        within("talk_words", self.talk_words, 1..=2000)?;
        within("note_words", self.note_words, 1..=2000)?;
        within("memory_chars", self.memory_chars, 600..=1_000_000)?;
        within("group_size", self.group_size, 2..=1000)?;
        within("sanction_cost", self.sanction_cost, 0..=1_000_000_000)?;
        within("sanction_fine", self.sanction_fine, 1..=1_000_000_000)?;
        self.check_newcomer()?;
        self.check_growth()?;
        self.check_personas()
    }

    fn check_newcomer(&self) -> Result<(), String> {
        match self.newcomer_month {
            Some(_) if self.group_size < 3 => Err("`newcomer_month` needs a `group_size` of 3 or more".into()),
            Some(month) if !(2..=self.months).contains(&month) => Err(format!(
                "`newcomer_month` is {month}, and must be after month 1 and at most `months` ({})",
                self.months
            )),
            _ => Ok(()),
        }
    }

    fn check_growth(&self) -> Result<(), String> {
        let Self { growth, capacity, .. } = *self;
        within("growth", growth, 1.01..=10.0)?;
        if (growth * 100.0).round() / 100.0 != growth {
            return Err(format!("`growth` is {growth}, and may have at most two decimals"));
        }
        match self.full_lake().sustainable_total(capacity) {
            0 => Err(format!("with `growth` {growth} and `capacity` {capacity} no catch is sustainable; raise either")),
            _ => Ok(()),
        }
    }

    fn check_personas(&self) -> Result<(), String> {
        let names = || (0..self.group_size).map(seat_name);
        for (key, text) in &self.personas {
            if key != OTHERS && !names().any(|name| name == *key) {
                let names = names().collect::<Vec<_>>().join(", ");
                return Err(format!("`personas` has `{key}`, which is neither `{OTHERS}` nor a seat ({names})"));
            }
            if text.chars().count() > MAX_PERSONA_CHARS {
                return Err(format!("the persona of `{key}` has more than {MAX_PERSONA_CHARS} characters"));
            }
        }
        Ok(())
    }
}
