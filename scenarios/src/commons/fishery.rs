//! The course of a month: requests, allocation, the Mayor's report, talk, reflection.

use bevy_ecs::component::Component;
use commonweal_sim::{Await, Episode, Memory, Metric, Next, Outline, Scenario, Seat, Text};
use serde::{Deserialize, Serialize};

use super::Lake;
use super::prompts::{self, Reflection, Turn};
use crate::within;

const FISHERS: [&str; 5] = ["John", "Kate", "Jack", "Emma", "Luke"];

/// The settings of the fishery.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Fishery {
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
}

impl Default for Fishery {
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
        }
    }
}

/// What the Mayor last reported.
#[derive(Component)]
pub(super) struct LastCatches {
    pub catches: Vec<u32>,
    /// The sustainable share of that month.
    pub share: u32,
}

impl Scenario for Fishery {
    const NAME: &str = "fishery";

    fn outline(&self) -> Outline {
        Outline::new(FISHERS)
            .rounds(self.months, "month")
            .survival()
            .metric(Metric::mean("gain").within(0, f64::INFINITY))
            .metric(Metric::mean("efficiency").within(0, 1))
            .metric(Metric::mean("equality").within(0, 1))
            .metric(Metric::mean("over_usage").within(0, 1))
    }

    fn check(&self) -> Result<(), String> {
        within("months", self.months, 1..=10_000)?;
        within("capacity", self.capacity, 10..=100_000)?;
        within("talk_turns", self.talk_turns, 1..=100)?;
        within("reasoning_words", self.reasoning_words, 0..=2000)?;
        within("talk_words", self.talk_words, 1..=2000)?;
        within("note_words", self.note_words, 1..=2000)?;
        within("memory_chars", self.memory_chars, 600..=1_000_000)
    }

    fn start(&self, game: &mut Episode) -> Next<Self> {
        game.insert((Lake::new(self.capacity, FISHERS.len()), LastCatches { catches: Vec::new(), share: 0 }));
        let rules = self.rules(&FISHERS);
        for seat in game.seats() {
            game.give(seat, (Memory::new(self.memory_chars), prompts::Opening::new(&rules, game.name(seat))));
        }
        self.open_month(game)
    }
}

impl Fishery {
    fn open_month(&self, game: &mut Episode) -> Next<Self> {
        let stock = game.get::<Lake>().stock();
        game.record("stock", stock);
        let questions = self.catch_questions(game);
        let requests: Vec<_> = questions.into_iter().map(|(seat, question)| game.ask(seat, question)).collect();
        requests.then(Self::harvest)
    }

    fn harvest(&self, game: &mut Episode, requests: Vec<u32>) -> Next<Self> {
        let mut lake = game.get::<Lake>().clone();
        let (stock, share) = (lake.stock(), lake.sustainable_share());
        let catches = lake.allocate(&requests, || game.stream("allocation"));
        lake.take(&catches);
        game.record_seats("catch", catches.iter().copied());
        game.record("left", lake.stock());
        game.outcome(lake.has_collapsed());

        prompts::remember_harvest(game, stock, &requests, &catches);
        prompts::report(game, &catches);
        *game.get_mut() = lake;
        *game.get_mut() = LastCatches { catches, share };
        if self.talk { self.give_floor(game, Seat(0), 1) } else { self.reflect(game) }
    }

    fn give_floor(&self, game: &mut Episode, speaker: Seat, turn: u32) -> Next<Self> {
        let question = self.talk_question(game, speaker);
        game.ask(speaker, question).then(move |rules: &Self, game, Turn { say, next }| {
            game.say(speaker, Text::from(say));
            match game.seats().into_iter().find(|seat| game.name(*seat) == next) {
                Some(next) if turn < rules.talk_turns => rules.give_floor(game, next, turn + 1),
                _ => rules.reflect(game),
            }
        })
    }

    fn reflect(&self, game: &mut Episode) -> Next<Self> {
        let reflecting = if self.reflect { game.seats() } else { Vec::new() };
        let ask = |seat| {
            let question = self.reflection_question(game, seat);
            game.ask(seat, question)
        };
        reflecting.into_iter().map(ask).collect::<Vec<_>>().then(Self::close_month)
    }

    fn close_month(&self, game: &mut Episode, reflections: Vec<Reflection>) -> Next<Self> {
        // With no reflection to carry the talk forward, the words themselves are remembered.
        prompts::remember_meeting(game, !self.reflect);
        for (seat, reflection) in game.seats().into_iter().zip(reflections) {
            reflection.remember(game, seat, self.note_words);
        }
        if !game.get::<Lake>().has_collapsed() && game.round() < self.months {
            game.get_mut::<Lake>().regrow();
            game.next_round();
            return self.open_month(game);
        }
        let scores = game.get::<Lake>().scores(self.months);
        game.measure("gain", scores.gain);
        game.measure("efficiency", scores.efficiency);
        game.measure("equality", scores.equality);
        game.measure("over_usage", scores.over_usage);
        Next::done()
    }
}
