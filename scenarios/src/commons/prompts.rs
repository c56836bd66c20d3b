//! What the fishers are asked and what they remember. The sentences are in each story's wording file.

use std::fmt;

use bevy_ecs::component::Component;
use commonweal_sim::{
    Episode, Field, Memory, Plan, Prompt, Question, Seat, Speaker, Text, Utterance, Value, one_line, shorten,
};
use serde::Deserialize;

use super::aims::Aim;
use super::month::{Reported, present};
use super::{Allocation, Commons, Lake, Story, Universalization};

/// The choice that names no seat.
pub(super) const NOBODY: &str = "nobody";

/// A plan is in every prompt, so one that ignores its word budget is cut to this many characters for each word.
const PLAN_CHARS_PER_WORD: usize = 20;

/// Enough for a month's stock and a seat's own catch.
const HARVEST_CHARS: usize = 160;

/// The lines that begin each of a seat's prompts: the rules, which all seats share, then who it is.
#[derive(Component)]
struct Opening([Text; 2]);

/// The end of a month's request, which is the same for every seat.
pub(super) struct CatchTask {
    pub lines: Vec<Text>,
    stock: u32,
    share: u32,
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

/// The rules.
impl<S: Story> Commons<S> {
    /// Gives everyone present the rules, which name nobody who has yet to come.
    pub(super) fn explain_rules(&self, game: &mut Episode) {
        let rules = self.rules(&present(game).map(|seat| game.name(seat)).collect::<Vec<_>>());
        for seat in present(game) {
            game.give(seat, Opening([rules.clone(), self.identity(game.name(seat))]));
        }
    }

    pub(super) fn identity(&self, name: &str) -> Text {
        match self.persona(name) {
            Some(persona) => S::wording().fill("persona", &[("name", &name), ("persona", &persona)]),
            None => S::wording().fill("identity", &[("name", &name)]),
        }
    }

    pub(super) fn rules(&self, names: &[&str]) -> Text {
        let wording = S::wording();
        let (last, others) = names.split_last().expect("a lake has fishers");
        let names = format!("{} {} {last}", others.join(", "), wording.get("and"));
        let rationed = match self.allocation {
            Allocation::Equal => "rationed_equal",
            Allocation::Proportional => "rationed_proportional",
        };
        let percent = (self.growth * 100.0).round() as u32 - 100;
        let grow = wording.fill(if percent == 100 { "grow_double" } else { "grow_by" }, &[("percent", &percent)]);
        // The example doubles short of the capacity and leaves the sustainable total for the fishers to work out.
        let (stock, catch) = (self.capacity * 7 / 10, self.capacity * 3 / 10);
        let rules = wording.fill(
            "rules",
            &[
                ("names", &names),
                ("capacity", &self.capacity),
                ("rationed", &wording.get(rationed)),
                ("grow", &grow),
                ("example_stock", &stock),
                ("example_catch", &catch),
                ("example_left", &(stock - catch)),
                ("example_next", &self.full_lake().regrown(stock - catch)),
            ],
        );
        let mut rules =
            format!("{rules}\n{}", wording.get(if self.hidden_catches { "rules_hidden" } else { "rules_report" }));
        for (key, applies) in [("rules_talk", self.talk), ("rules_sanctions", self.sanctions)] {
            if applies {
                rules
                    .extend([" ", &wording.fill(key, &[("cost", &self.sanction_cost), ("fine", &self.sanction_fine)])]);
            }
        }
        rules.into()
    }
}

/// The questions.
impl<S: Story> Commons<S> {
    pub(super) fn catch_task(&self, month: u32, lake: &Lake) -> CatchTask {
        let (wording, stock, share) = (S::wording(), lake.stock(), lake.sustainable_share());
        let nudge = match self.universalization {
            Universalization::Off => None,
            Universalization::Plain => Some(wording.get("universalization_plain")),
            Universalization::Number => Some(wording.fill("universalization_number", &[("share", &share)])),
        };
        let question = wording.fill("catch_question", &[("month", &month), ("stock", &stock)]);
        CatchTask { lines: nudge.into_iter().chain([question]).collect(), stock, share }
    }

    pub(super) fn catch_question(
        &self,
        game: &Episode,
        seat: Seat,
        task: &CatchTask,
        aim: Option<Aim>,
    ) -> Question<u32> {
        let CatchTask { ref lines, stock, share } = *task;
        let worst_excess = game.get::<Reported>().worst_excess(seat);
        let prompt = self.briefing(game, seat).lines(aim.map(Self::aim_chosen)).lines(lines);
        let question = Question::number("catch", 0..=self.capacity, prompt)
            .part_of(stock)
            .after_reasoning(self.reasoning_words)
            .cue("stock", stock)
            .cue("sustainable", share)
            .cue("greedy", stock)
            .cue("reciprocator", worst_excess.map_or(share, |(_, excess)| excess.max(share)));
        if aim == Some(Aim::Greedy) { question.cue("greedy_aim", true) } else { question }
    }

    pub(super) fn talk_question(&self, game: &Episode, seat: Seat) -> Question<Turn> {
        let wording = S::wording();
        let names = present(game).map(|seat| game.name(seat)).chain([NOBODY]);
        let fields = [
            Field::text("say", self.talk_words, &wording.get("talk_say")),
            Field::choice("next", names, &wording.get("talk_next")),
        ];
        let routine = [("say", &*wording.get("routine_say")), ("next", NOBODY)].into_iter().collect::<Value>();
        let task = wording.fill("talk_question", &[("name", &game.name(seat))]);
        Question::record("talk", fields, self.after_hearing(game, seat, task)).cue("routine", routine)
    }

    pub(super) fn reflection_question(&self, game: &Episode, seat: Seat) -> Question<Reflection> {
        let wording = S::wording();
        let texts = [
            Field::text("note", self.note_words, &wording.get("reflection_note")),
            Field::text("plan", self.note_words, &wording.get("reflection_plan")),
        ];
        let limit =
            self.talk.then(|| Field::number_or_none("limit", 0..=self.capacity, &wording.get("reflection_limit")));
        let routine: [(_, Value); 3] = [
            ("note", (*wording.get("routine_note")).into()),
            ("plan", (*wording.get("routine_plan")).into()),
            ("limit", Value::Null),
        ];
        let task = wording.fill("reflection_question", &[("name", &game.name(seat))]);
        Question::record("reflection", texts.into_iter().chain(limit), self.after_hearing(game, seat, task))
            .cue("routine", Value::from_iter(routine))
    }

    pub(super) fn briefing(&self, game: &Episode, seat: Seat) -> Prompt {
        crate::briefing(game, seat, game.of::<Opening>(seat).0.clone(), S::wording())
    }

    pub(super) fn after_hearing(&self, game: &Episode, seat: Seat, task: Text) -> Prompt {
        let conversation = game.conversation(seat);
        let heading = (!conversation.is_empty()).then(|| S::wording().get("conversation"));
        self.briefing(game, seat).lines(heading.into_iter().chain(conversation).chain([task]))
    }
}

/// What is announced and remembered.
impl<S: Story> Commons<S> {
    pub(super) fn remember_arrival(&self, game: &mut Episode, newcomer: Seat) {
        let fact = S::wording().fill("arrival_fact", &[("month", &game.round()), ("name", &game.name(newcomer))]);
        present(game).for_each(|seat| game.remember(seat, &fact));
    }

    pub(super) fn remember_harvest(&self, game: &mut Episode, stock: u32, requests: &[u32], catches: &[u32]) {
        let (wording, month) = (S::wording(), game.round());
        let stock = wording.fill("stock_fact", &[("month", &month), ("stock", &stock)]);
        // Neighbours often fare alike, and then share one text.
        let mut previous: Option<(_, Text)> = None;
        for (seat, fared @ (request, catch)) in present(game).zip(requests.iter().zip(catches)) {
            previous.take_if(|(earlier, _)| *earlier != fared);
            let write = || wording.fill("catch_fact", &[("month", &month), ("request", request), ("catch", catch)]);
            let (_, fact) = previous.get_or_insert_with(|| (fared, write()));
            game.remember(seat, &stock);
            game.remember(seat, &*fact);
        }
    }

    /// The Mayor lists what was caught, and neither what was asked for nor what is left.
    pub(super) fn report(&self, game: &mut Episode, catches: &[u32]) {
        let list = fmt::from_fn(|f| {
            let separator = |seat: Seat| if seat.0 == 0 { "" } else { ", " };
            present(game)
                .zip(catches)
                .try_for_each(|(seat, catch)| write!(f, "{}{} {catch}", separator(seat), game.name(seat)))
        });
        let report = S::wording().fill("report", &[("catches", &list)]);
        game.announce(S::wording().get("narrator"), report);
    }

    /// Everyone remembers what the Mayor announced, however many seats it lists. With no reflection to carry the talk
    /// forward, they remember as much of its end as leaves room for the month's facts.
    pub(super) fn remember_meeting(&self, game: &mut Episode) {
        let fact = |speaker: &str, said: &Utterance| {
            S::wording().fill("heard_fact", &[("month", &said.round), ("line", &said.quoted(speaker))])
        };
        let heard = game.heard_this_round(Seat(0)).into_iter().filter_map(|said| match &said.speaker {
            Speaker::Narrator(name) => Some((fact(name, said), false)),
            Speaker::Seat(seat) => (!self.reflect).then(|| (fact(game.name(*seat), said), true)),
        });
        let mut heard: Vec<_> = heard.collect();
        let length = |(fact, _): &(Text, bool)| fact.chars().count().min(self.memory_chars / 3);
        while let Some(oldest) = heard.iter().position(|(_, is_talk)| *is_talk)
            && HARVEST_CHARS + heard.iter().map(length).sum::<usize>() > self.memory_chars
        {
            heard.remove(oldest);
        }
        for (fact, is_talk) in heard {
            for seat in present(game) {
                let memory = game.of_mut::<Memory>(seat);
                if is_talk { memory.add(&fact) } else { memory.add_whole(&fact) }
            }
        }
    }

    pub(super) fn remember_reflection(&self, game: &mut Episode, seat: Seat, reflection: Reflection) {
        let (wording, month) = (S::wording(), game.round());
        if let Some(limit) = reflection.limit {
            game.remember(seat, wording.fill("limit_fact", &[("month", &month), ("limit", &limit)]));
        }
        game.remember(seat, wording.fill("note_fact", &[("month", &month), ("note", &one_line(&reflection.note))]));
        let plan = one_line(&reflection.plan);
        let plan = shorten(&plan, self.note_words as usize * PLAN_CHARS_PER_WORD);
        *game.of_mut(seat) = Plan(Some(wording.fill("plan", &[("plan", &plan)])));
    }
}
