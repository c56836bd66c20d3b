//! A repeated prisoner's dilemma in which each player first sends a message and says what it will do.

use commonweal::prelude::*;

const MOVES: [&str; 2] = ["cooperate", "defect"];
const RULES: &str = "You and another player each choose to cooperate or defect, round after round. If both cooperate, \
    each gets 3 points; if both defect, 1. Someone who defects alone gets 5, and the other gets 0.";

#[derive(Serialize, Deserialize)]
struct Dilemma {
    rounds: u32,
}

#[derive(Deserialize)]
struct Pledge {
    message: String,
    promise: String,
}

/// What a seat's partner did last round.
#[derive(Component)]
struct Met(String);

impl Scenario for Dilemma {
    const NAME: &str = "dilemma";

    fn outline(&self) -> Outline {
        Outline::new(["Row", "Column"])
            .rounds(self.rounds, "round")
            .metric(Metric::mean("cooperation").within(0, 1))
            .metric(Metric::mean("promises_kept").within(0, 1))
            .metric(Metric::mean("points").within(0, 5))
    }

    fn start(&self, game: &mut Episode) -> Next<Self> {
        for seat in game.seats() {
            game.give(seat, Met("cooperate".into()));
        }
        self.talk(game)
    }
}

fn briefing(game: &Episode, seat: Seat) -> Prompt {
    let name = format!("You are {}.", game.name(seat));
    Prompt::new().line(RULES).line(name).lines(game.recall(seat)).lines(game.conversation(seat))
}

impl Dilemma {
    fn talk(&self, game: &mut Episode) -> Next<Self> {
        let question = |game: &Episode, seat| {
            let fields = [Field::text("message", 25, "what you say"), Field::choice("promise", MOVES, "your promise")];
            Question::record("pledge", fields, briefing(game, seat).line("Write to the other player."))
                .cue("routine", json!({ "message": "Let us work together.", "promise": "cooperate" }))
        };
        game.ask_all(question).then(Self::choose)
    }

    fn choose(&self, game: &mut Episode, pledges: Vec<Pledge>) -> Next<Self> {
        for (seat, Pledge { message, promise }) in game.seats().into_iter().zip(&pledges) {
            game.say(seat, format!("{message} I will {promise}."));
        }
        let question = |game: &Episode, seat| {
            Question::choice("move", MOVES, briefing(game, seat).line("What do you do?"))
                .after_reasoning(40)
                .cue("reciprocator", game.of::<Met>(seat).0.as_str())
                .cue("greedy", "defect")
        };
        game.ask_all(question).then(move |rules: &Self, game, moves| rules.score(game, &pledges, &moves))
    }

    fn score(&self, game: &mut Episode, pledges: &[Pledge], moves: &[String]) -> Next<Self> {
        game.record_seats("cooperated", moves.iter().map(|chosen| chosen == "cooperate"));
        for seat in game.seats() {
            let (mine, theirs) = (&moves[seat.0], &moves[1 - seat.0]);
            let points = [[3, 0], [5, 1]][usize::from(mine == "defect")][usize::from(theirs == "defect")];
            game.measure("cooperation", mine == "cooperate");
            game.measure("promises_kept", *mine == pledges[seat.0].promise);
            game.measure("points", points);
            game.remember(seat, format!("Round {}: you chose to {mine}, and the other to {theirs}.", game.round()));
            game.give(seat, Met(theirs.clone()));
        }
        if game.round() == self.rounds {
            return Next::done();
        }
        game.next_round();
        self.talk(game)
    }
}

fn main() -> ExitCode {
    Lab::new().scenario::<Dilemma>().main()
}

#[test]
fn tit_for_tat_is_exploited_once() {
    let (study, folder) = (Study::load("examples/prisoners_dilemma.toml").unwrap(), tempfile::tempdir().unwrap());
    let summary = Lab::new().scenario::<Dilemma>().run(&study, &folder).unwrap().summary().unwrap();
    assert_eq!(summary.conditions["mutual"].metrics["points"].value, Some(3.0));
    assert_eq!(summary.conditions["exploited"].metrics["points"].value, Some((5.0 + 9.0 * 2.0) / 20.0));
}
