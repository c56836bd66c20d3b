//! The trust game: one sends, the money grows, the other may give some back.

use std::sync::LazyLock;

use bevy_ecs::component::Component;
use commonweal_sim::{
    Await, Episode, Memory, Metric, Next, Outline, Prompt, Question, Scenario, Seat, Speaker, Text, Utterance, Wording,
};
use serde::{Deserialize, Serialize};

use crate::within;

static WORDING: LazyLock<Wording> = LazyLock::new(|| Wording::new(include_str!("../wording/trust.toml")));

const TRUSTOR: Seat = Seat(0);
const TRUSTEE: Seat = Seat(1);

/// The settings of the trust game.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Trust {
    /// The dollars that the trustor is given in each round.
    pub endowment: u32,
    /// What the transfer is multiplied by.
    pub multiplier: u32,
    /// How many rounds the pair plays. They are told.
    pub rounds: u32,
    /// Whether each writes a message before the transfer, the trustor first.
    pub messages: bool,
    /// Words asked for in a message.
    pub message_words: u32,
    /// Words of private reasoning before an amount; 0 for none.
    pub reasoning_words: u32,
    /// The characters that each player's memory holds.
    pub memory_chars: usize,
}

impl Default for Trust {
    fn default() -> Self {
        Self {
            endowment: 10,
            multiplier: 3,
            rounds: 1,
            messages: false,
            message_words: 40,
            reasoning_words: 0,
            memory_chars: Memory::DEFAULT_CHARS,
        }
    }
}

/// Whether the trustor has ever got back less than was sent.
#[derive(Component)]
struct Betrayed(bool);

impl Scenario for Trust {
    const NAME: &str = "trust";

    fn outline(&self) -> Outline {
        let most = f64::from(self.endowment) * f64::from(self.multiplier);
        Outline::new(["Trustor", "Trustee"])
            .rounds(self.rounds, "round")
            .metric(Metric::mean("sent").within(0, self.endowment))
            .metric(Metric::mean("returned_share").within(0, 1))
            .metric(Metric::mean("trustor_payoff").within(0, most))
            .metric(Metric::mean("trustee_payoff").within(0, most))
    }

    fn check(&self) -> Result<(), String> {
        within("endowment", self.endowment, 1..=1_000_000)?;
        within("multiplier", self.multiplier, 1..=100)?;
        within("rounds", self.rounds, 1..=10_000)?;
        within("message_words", self.message_words, 1..=2000)?;
        within("reasoning_words", self.reasoning_words, 0..=2000)?;
        within("memory_chars", self.memory_chars, 600..=1_000_000)
    }

    fn start(&self, game: &mut Episode) -> Next<Self> {
        game.insert(Betrayed(false));
        for seat in game.seats() {
            game.give(seat, Memory::new(self.memory_chars));
        }
        self.open_round(game)
    }
}

/// The course of a round.
impl Trust {
    fn open_round(&self, game: &mut Episode) -> Next<Self> {
        if self.messages { self.write(game, TRUSTOR) } else { self.send(game) }
    }

    fn write(&self, game: &mut Episode, writer: Seat) -> Next<Self> {
        let prompt = self.briefing(game, writer).line(WORDING.get("message_question"));
        let question = Question::text("message", self.message_words, prompt);
        game.ask(writer, question.cue("routine", &*WORDING.get("routine_message"))).then(
            move |rules: &Self, game, text| {
                game.say(writer, text);
                if writer == TRUSTOR { rules.write(game, TRUSTEE) } else { rules.send(game) }
            },
        )
    }

    fn send(&self, game: &mut Episode) -> Next<Self> {
        let endowment = self.endowment;
        let prompt = self.briefing(game, TRUSTOR).line(WORDING.fill("send_question", &[("endowment", &endowment)]));
        let question = Question::number("send", 0..=endowment, prompt)
            .part_of(endowment)
            .after_reasoning(self.reasoning_words)
            .cue("sustainable", endowment)
            .cue("greedy", 0)
            .cue("reciprocator", if game.get::<Betrayed>().0 { 0 } else { endowment });
        game.ask(TRUSTOR, question).then(Self::give_back)
    }

    fn give_back(&self, game: &mut Episode, sent: u32) -> Next<Self> {
        let received = sent * self.multiplier;
        let ask = || {
            let task = WORDING.fill("return_question", &[("sent", &sent), ("received", &received)]);
            let question = Question::number("return", 0..=received, self.briefing(game, TRUSTEE).line(task))
                .part_of(received)
                .after_reasoning(self.reasoning_words)
                .cue("sent", sent)
                .cue("received", received)
                .cue("sustainable", received / 2)
                .cue("greedy", 0)
                .cue("reciprocator", received / 2);
            game.ask(TRUSTEE, question)
        };
        // With nothing received there is nothing to decide.
        (sent > 0).then(ask).then(move |rules: &Self, game, returned| rules.close_round(game, sent, returned))
    }

    fn close_round(&self, game: &mut Episode, sent: u32, returned: Option<u32>) -> Next<Self> {
        let received = sent * self.multiplier;
        if let Some(returned) = returned {
            game.measure("returned_share", f64::from(returned) / f64::from(received));
        }
        let returned = returned.unwrap_or(0);
        let payoffs = [self.endowment - sent + returned, received - returned];
        game.record_seats("payoff", payoffs);
        game.measure("sent", sent);
        game.measure("trustor_payoff", payoffs[0]);
        game.measure("trustee_payoff", payoffs[1]);
        if game.round() == self.rounds {
            return Next::done();
        }

        let round = game.round();
        let facts =
            messages(game).into_iter().map(|line| WORDING.fill("message_fact", &[("round", &round), ("line", &line)]));
        let amounts =
            [("round", &round as _), ("sent", &sent as _), ("received", &received as _), ("returned", &returned as _)];
        for fact in facts.chain([WORDING.fill("round_fact", &amounts)]) {
            game.remember(TRUSTOR, &fact);
            game.remember(TRUSTEE, &fact);
        }
        game.get_mut::<Betrayed>().0 |= returned < sent;
        game.next_round();
        self.open_round(game)
    }

    fn briefing(&self, game: &Episode, seat: Seat) -> Prompt {
        let Self { endowment, multiplier, rounds, .. } = self;
        let fill = |key| WORDING.fill(key, &[("endowment", endowment), ("multiplier", multiplier), ("rounds", rounds)]);
        let opening = [
            Some(fill("rules")),
            (*rounds > 1).then(|| fill("rules_rounds")),
            self.messages.then(|| fill("rules_messages")),
            Some(WORDING.fill("identity", &[("role", &role(seat))])),
        ];
        let messages = messages(game);
        crate::briefing(game, seat, opening.into_iter().flatten(), &WORDING)
            .lines((*rounds > 1).then(|| WORDING.fill("round", &[("round", &game.round())])))
            .lines((!messages.is_empty()).then(|| WORDING.get("conversation")))
            .lines(messages)
    }
}

fn role(seat: Seat) -> Text {
    WORDING.get(if seat == TRUSTOR { "sender" } else { "receiver" })
}

/// This round's messages, under the names that the players know each other by.
fn messages(game: &Episode) -> Vec<Text> {
    let line =
        |said: &Utterance| said.quoted(&role(if said.speaker == Speaker::Seat(TRUSTOR) { TRUSTOR } else { TRUSTEE }));
    game.heard_this_round(TRUSTOR).into_iter().map(line).collect()
}
