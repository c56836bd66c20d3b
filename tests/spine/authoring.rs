//! What someone who writes a scenario can count on.

use commonweal::analysis::Table;
use commonweal::prelude::*;

use crate::support::*;

/// Plays whichever small game or mistake `case` names.
#[derive(Serialize, Deserialize)]
struct Sketch {
    case: String,
}

const ANN: Seat = Seat(0);
const BOB: Seat = Seat(1);
const CAT: Seat = Seat(2);

impl Scenario for Sketch {
    const NAME: &str = "sketch";

    fn outline(&self) -> Outline {
        Outline::new(["Ann", "Bob", "Cat"]).metric(Metric::mean("score").within(0, 10))
    }

    fn start(&self, game: &mut Episode) -> Next<Self> {
        match &*self.case {
            "privacy" => {
                game.leave(CAT);
                game.say(ANN, "before Cat came");
                game.join(CAT);
                game.whisper(ANN, &[BOB], "for Bob alone");
                game.say(BOB, "for all");
                game.record_seats(
                    "heard",
                    game.seats().into_iter().map(|seat| game.heard(seat).count()).collect::<Vec<_>>(),
                );
            }
            "kinds" => {
                let odds = game.ask(ANN, Question::number("odds", 0..=3, "?").probabilities());
                let share = game.ask(ANN, Question::number("share", 0.0..=5.0, "?").or_none());
                return (odds, share).then(|_, game, (odds, share)| {
                    game.measure("score", odds[2] + share.unwrap());
                    Next::done()
                });
            }
            "undeclared" => game.measure("scroe", 1),
            "out of bounds" => game.measure("score", f64::NAN),
            "overtime" => game.next_round(),
            "absent" => {
                game.leave(BOB);
                return game.ask(BOB, Question::text("hello", 5, "?")).then(|_, _, _| Next::done());
            }
            _ => return game.ask(ANN, Question::choice("pick", ["a", "A"], "?")).then(|_, _, _| Next::done()),
        }
        Next::done()
    }
}

fn sketch(case: &str) -> String {
    format!("scenario = 'sketch'\nsettings.case = '{case}'\nbrains.b = {{ script = 'fixed', amount = 2 }}")
}

#[test]
fn a_seat_hears_only_what_was_said_to_it_while_it_was_there() {
    let (run, _folder) = play(&Lab::new().scenario::<Sketch>(), &sketch("privacy"));
    assert!(rows(&run, Table::Series).iter().map(|row| &row["value"]).eq(["3", "3", "1"]));
    assert!(rows(&run, Table::Utterances).iter().map(|row| &row["audience"]).eq(["Ann;Bob", "Ann;Bob", "all"]));
}

#[test]
fn answers_of_different_types_are_awaited_together() {
    assert_eq!(metric(&play(&Lab::new().scenario::<Sketch>(), &sketch("kinds")).0, "b", "score"), Some(3.0));
}

#[test]
fn a_mistake_stops_the_run_and_never_becomes_a_figure() {
    let cases = [
        ("undeclared", "no mean or rate named `scroe`"),
        ("out of bounds", "NaN is outside the bounds"),
        ("overtime", "past the 1 rounds"),
        ("absent", "Bob, who has left"),
        ("alike", "appears twice"),
    ];
    for (case, cause) in cases {
        let folder = folder();
        let error = Lab::new().scenario::<Sketch>().run(&study(&sketch(case)), folder.path()).unwrap_err().to_string();
        assert!(error.contains("b, episode 1") && error.contains(cause), "{error}");
        assert_eq!(metric(&Run::open(folder.path()).unwrap(), "b", "score"), None);
    }
}

#[test]
fn a_new_scenario_refuses_unknown_keys_without_asking_to() {
    let study = study(&sketch("kinds")).set("csae", "x").unwrap();
    let error = Lab::new().scenario::<Sketch>().run(&study, folder().path()).unwrap_err().to_string();
    assert!(error.contains("the nearest is `case`"), "{error}");
}

#[test]
fn a_recording_does_not_pass_for_a_study_that_was_edited() {
    let lab = Lab::new().scenario::<Sketch>();
    let (_, folder) = play(&lab, &sketch("kinds"));
    assert_eq!(metric(&lab.recorded(&study(&sketch("kinds")), folder.path()).unwrap(), "b", "score"), Some(3.0));
    let error = lab.recorded(&study(&sketch("privacy")), folder.path()).unwrap_err().to_string();
    assert!(error.contains("another name, seating or setting") && error.contains("COMMONWEAL_RECORD=1"), "{error}");
}
