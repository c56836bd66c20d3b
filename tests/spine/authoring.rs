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

/// The variable cannot be set safely within a process, so the test runs itself again.
#[test]
fn a_recording_is_made_when_missing_or_out_of_date_and_survives_a_failed_attempt() {
    if std::env::var("COMMONWEAL_RECORD").is_err() {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again.arg("a_recording_is_made_when").env("COMMONWEAL_RECORD", "1").output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        return assert!(said.contains("1 passed; 0 failed"), "{said}");
    }
    let sending = |amount: Option<u32>| {
        Lab::new().script("b", move |_| amount.map(Value::from).ok_or_else(|| Failure("the server is down".into())))
    };
    let (first, place) = (study("scenario = 'trust'\nbrains.b.script = 'b'"), folder());
    let (edited, kept) = (first.clone().set("endowment", 20).unwrap(), place.path().join("recorded/small"));
    let sent = |lab: Lab, study: &Study| lab.recorded(study, &kept).map(|run| metric(&run, "b", "sent").unwrap());

    assert_eq!(sent(sending(Some(3)), &first).unwrap(), 3.0);
    assert!(sent(sending(None), &edited).unwrap_err().to_string().contains("the server is down"));
    assert_eq!(sent(sending(None), &first).unwrap(), 3.0);
    let third = first.clone().set("endowment", 30).unwrap();
    assert!(sent(sending(Some(5)), &third).unwrap_err().to_string().contains("To give up the earlier attempt"));
    assert_eq!(sent(sending(Some(5)), &edited).unwrap(), 5.0);
    assert!(kept.read_dir().unwrap().map(|entry| entry.unwrap().file_name()).eq(["journal.jsonl"]));
}

#[test]
fn seats_are_given_by_name_by_range_or_as_the_others() {
    let seated = |seats: &str| {
        let brains = "brains = { a.script = 'sustainable', b.script = 'greedy' }";
        let text = format!("scenario = 'fishery'\nsettings.months = 1\n{brains}\nconditions.c.seats = {seats}");
        let run = Lab::new().run(&study(&text), folder().path());
        run.map_or_else(|error| error.to_string(), |run| run.journal().manifest().conditions[0].seats.concat())
    };
    for (seats, expected) in [
        ("{ others = 'a', luke = 'b' }", "aaaab"),
        ("{ 'Kate..Emma' = 'b', others = 'a' }", "abbba"),
        ("{ 'John..Emma' = 'a' }", "line 4, at `conditions.c.seats`: seat Luke has no brain"),
        ("{ 'John..Luke' = 'a', Jack = 'b' }", "seat Jack is given twice"),
        ("{ 'Luke..John' = 'a' }", "John comes before Luke"),
        ("{ others = 'a', Luk = 'b' }", "the nearest is `Luke`"),
        ("{ others = 'c' }", "unknown brain `c`"),
        ("{ a = 4, b = 1 }", "it must be a list of brains' names, or a table"),
    ] {
        assert!(seated(seats).contains(expected), "{seats}: {}", seated(seats));
    }
}
