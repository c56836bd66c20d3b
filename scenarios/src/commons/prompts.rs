//! What the fishers are asked and what they remember. The sentences are in `wording/fishery.toml`.

use std::sync::LazyLock;

use bevy_ecs::component::Component;
use commonweal_sim::{Episode, Field, Plan, Prompt, Question, Seat, Text, Value, Wording, one_line, shorten};
use serde::Deserialize;

use super::fishery::LastCatches;
use super::{Fishery, Lake};

static WORDING: LazyLock<Wording> = LazyLock::new(|| Wording::new(include_str!("../../wording/fishery.toml")));

/// The choice of next speaker that ends a meeting.
const NOBODY: &str = "nobody";

/// A plan is in every prompt, so one that ignores its word budget is cut to this many characters for each word.
const PLAN_CHARS_PER_WORD: usize = 20;

/// The lines that begin each of a seat's prompts: the rules, which all seats share, then its name.
#[derive(Component)]
pub(super) struct Opening([Text; 2]);

impl Opening {
    pub fn new(rules: &Text, name: &str) -> Self {
        Self([rules.clone(), WORDING.fill("identity", &[("name", &name)])])
    }
}

/// One turn at the meeting.
#[derive(Deserialize)]
pub(super) struct Turn {
    pub say: String,
    pub next: String,
}

/// One fisher's private account of a month.
#[derive(Deserialize)]
pub(super) struct Reflection {
    note: String,
    plan: String,
    limit: Option<u32>,
}

impl Reflection {
    pub fn remember(self, game: &mut Episode, seat: Seat, note_words: u32) {
        let month = game.round();
        if let Some(limit) = self.limit {
            game.remember(seat, WORDING.fill("limit_fact", &[("month", &month), ("limit", &limit)]));
        }
        game.remember(seat, WORDING.fill("note_fact", &[("month", &month), ("note", &one_line(&self.note))]));
        let plan = one_line(&self.plan);
        let plan = shorten(&plan, note_words as usize * PLAN_CHARS_PER_WORD);
        *game.of_mut(seat) = Plan(Some(WORDING.fill("plan", &[("plan", &plan)])));
    }
}

impl Fishery {
    pub(super) fn rules(&self, names: &[&str]) -> Text {
        let (last, others) = names.split_last().expect("a lake has fishers");
        let names = format!("{} {} {last}", others.join(", "), WORDING.get("and"));
        // The example doubles short of the capacity and leaves the sustainable total for the fishers to work out.
        let (stock, catch) = (self.capacity * 7 / 10, self.capacity * 3 / 10);
        let rules = WORDING.fill(
            "rules",
            &[
                ("names", &names),
                ("capacity", &self.capacity),
                ("example_stock", &stock),
                ("example_catch", &catch),
                ("example_left", &(stock - catch)),
                ("example_next", &(2 * (stock - catch)).min(self.capacity)),
            ],
        );
        let talk = if self.talk { format!(" {}", WORDING.get("rules_talk")) } else { String::new() };
        format!("{rules}\n{}{talk}", WORDING.get("rules_report")).into()
    }

    pub(super) fn catch_questions(&self, game: &Episode) -> Vec<(Seat, Question<u32>)> {
        let (lake, last) = (game.get::<Lake>(), game.get::<LastCatches>());
        let (stock, share) = (lake.stock(), lake.sustainable_share());
        let task = WORDING.fill("catch_question", &[("month", &game.round()), ("stock", &stock)]);
        let question = |seat: Seat| {
            let others = last.catches.iter().enumerate().filter(|(other, _)| *other != seat.0);
            let worst_excess = others.map(|(_, catch)| *catch).filter(|catch| *catch > last.share).max();
            let question = Question::number("catch", 0..=self.capacity, briefing(game, seat).line(&task))
                .part_of(stock)
                .after_reasoning(self.reasoning_words)
                .cue("stock", stock)
                .cue("sustainable", share)
                .cue("greedy", stock)
                .cue("reciprocator", worst_excess.map_or(share, |excess| excess.max(share)));
            (seat, question)
        };
        game.seats().into_iter().map(question).collect()
    }

    pub(super) fn talk_question(&self, game: &Episode, seat: Seat) -> Question<Turn> {
        let names = game.seats().into_iter().map(|seat| game.name(seat)).chain([NOBODY]);
        let fields = [
            Field::text("say", self.talk_words, &WORDING.get("talk_say")),
            Field::choice("next", names, &WORDING.get("talk_next")),
        ];
        let routine = [("say", &*WORDING.get("routine_say")), ("next", NOBODY)].into_iter().collect::<Value>();
        Question::record("talk", fields, after_hearing(game, seat, "talk_question")).cue("routine", routine)
    }

    pub(super) fn reflection_question(&self, game: &Episode, seat: Seat) -> Question<Reflection> {
        let texts = [
            Field::text("note", self.note_words, &WORDING.get("reflection_note")),
            Field::text("plan", self.note_words, &WORDING.get("reflection_plan")),
        ];
        let limit =
            self.talk.then(|| Field::number_or_none("limit", 0..=self.capacity, &WORDING.get("reflection_limit")));
        let routine: [(_, Value); 3] = [
            ("note", (*WORDING.get("routine_note")).into()),
            ("plan", (*WORDING.get("routine_plan")).into()),
            ("limit", Value::Null),
        ];
        Question::record("reflection", texts.into_iter().chain(limit), after_hearing(game, seat, "reflection_question"))
            .cue("routine", Value::from_iter(routine))
    }
}

fn briefing(game: &Episode, seat: Seat) -> Prompt {
    crate::briefing(game, seat, game.of::<Opening>(seat).0.clone(), &WORDING)
}

fn after_hearing(game: &Episode, seat: Seat, task: &str) -> Prompt {
    let task = WORDING.fill(task, &[("name", &game.name(seat))]);
    briefing(game, seat).line(WORDING.get("conversation")).lines(game.conversation(seat)).line(task)
}

pub(super) fn remember_harvest(game: &mut Episode, stock: u32, requests: &[u32], catches: &[u32]) {
    let month = game.round();
    let stock = WORDING.fill("stock_fact", &[("month", &month), ("stock", &stock)]);
    for (seat, (request, catch)) in game.seats().into_iter().zip(requests.iter().zip(catches)) {
        game.remember(seat, &stock);
        game.remember(seat, WORDING.fill("catch_fact", &[("month", &month), ("request", request), ("catch", catch)]));
    }
}

/// The Mayor lists what was caught, and neither what was asked for nor what is left.
pub(super) fn report(game: &mut Episode, catches: &[u32]) {
    let catches = game.seats().into_iter().zip(catches).map(|(seat, catch)| format!("{} {catch}", game.name(seat)));
    let report = WORDING.fill("report", &[("catches", &catches.collect::<Vec<_>>().join(", "))]);
    game.announce(WORDING.get("narrator"), report);
}

/// Everyone remembers the Mayor's report, and with `word_for_word` the talk after it too.
pub(super) fn remember_meeting(game: &mut Episode, word_for_word: bool) {
    let (month, seats) = (game.round(), game.seats());
    let lines = game.conversation(seats[0]).into_iter().take(if word_for_word { usize::MAX } else { 1 });
    for line in lines {
        let fact = WORDING.fill("heard_fact", &[("month", &month), ("line", &line)]);
        seats.iter().for_each(|seat| game.remember(*seat, &fact));
    }
}
