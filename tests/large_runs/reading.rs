//! Journals are read without being held, and what is summed up in play equals what is read back.

use std::fs;
use std::ops::ControlFlow;
use std::sync::Arc;

use commonweal::agents::script::Script;
use commonweal::analysis::{Gathered, Summary};
use commonweal::prelude::*;
use commonweal::scenarios::Fishery;
use commonweal::sim::driver::{Arm, Experiment};
use commonweal::sim::journal::{EpisodeLog, Journal};
use commonweal::sim::{Brain, Form, Game, Reply, Response, Usage};

use crate::support::*;

/// Catches at random, and often out of range. It makes the lake wait in one episode, and reads a probe that is broken.
struct Erratic {
    waits_in: u32,
}

impl Brain for Erratic {
    fn identity(&self) -> Value {
        json!("erratic")
    }

    fn ask(&self, request: &Request) -> Response {
        let mut stream = request.stream();
        let value = match request.shape().form {
            Form::Number(_) if stream.below(4) == 0 => json!(101),
            Form::Number(_) => json!(stream.below(25)),
            _ => request.cue("routine").unwrap(),
        };
        let reply = Reply {
            text: format!("So: {value}"),
            valid_mass: Some(stream.unit()),
            usage: Some(Usage { input: 9, output: stream.below(9) as u64 }),
            readings: [("sound".into(), stream.unit()), ("broken".into(), f64::NAN)].into(),
            ..value.into()
        };
        match request.episode() == self.waits_in {
            true => request.defer(|responder| responder.send(Ok(reply))),
            false => Response::now(Ok(reply)),
        }
    }
}

fn experiment(episodes: u32, waits_in: u32) -> Experiment {
    let arm = |name: &str| {
        let game = Game::new(serde_json::from_value::<Fishery>(json!({ "months": 3 })).unwrap()).unwrap();
        let seats = ["erratic", "erratic", "erratic", "erratic", name].map(String::from).into();
        Arm { name: name.into(), game, seats, swept: [].into() }
    };
    let fixed = [5.0, 20.0].map(|amount| Arc::new(Script::fixed(amount)) as _).into();
    Experiment {
        scenario: "fishery".into(),
        seed: 1,
        episodes,
        attempts: 3,
        window: 6,
        baseline: "erratic".into(),
        arms: vec![arm("erratic"), arm("fixed")],
        brains: [("erratic".into(), vec![Arc::new(Erratic { waits_in }) as _]), ("fixed".into(), fixed)].into(),
        shard: None,
        fork: None,
    }
}

#[test]
fn what_is_summed_up_in_play_is_what_the_journal_holds() {
    let desk = Desk::with("");
    let play = |episodes, waits_in| {
        let (experiment, mut seen) = (experiment(episodes, waits_in), Vec::new());
        let session = experiment.open(&desk.path("run")).unwrap();
        let mut gathered = Gathered::new(session.manifest());
        session.play_before(Some(&mut |log| seen.push(log.clone())), &mut |_| ControlFlow::Continue(())).unwrap();
        let journal = Journal::open(desk.path("run")).unwrap();
        let read = journal.episodes_among(journal.manifest().order_of_play()).take(seen.len());
        assert_eq!(seen, read.collect::<Result<Vec<EpisodeLog>, _>>().unwrap());
        seen.iter().for_each(|log| gathered.add(log));
        let summary = Summary::carrying_on(&journal, Some(gathered)).unwrap();
        assert!(summary == Summary::of(&journal).unwrap());
        (seen.len(), summary.conditions["erratic"].episodes.invalid)
    };
    let (seen, invalid) = play(12, 0);
    assert!(seen == 36 && (1..12).contains(&invalid), "{seen} {invalid}");
    assert_eq!(play(20, 15).0, 3 * 14, "those before the first that waits");
    let bytes = fs::read(desk.path("run/journal.jsonl")).unwrap();
    fs::write(desk.path("run/journal.jsonl"), &bytes[..bytes.len() / 3]).unwrap();
    assert!((1..36).contains(&play(20, 0).0), "those before the one that was cut short");
}

#[test]
fn run_and_report_print_the_same_and_write_the_same_page() {
    let desk = Desk::with(
        "scenario = 'fishery'\nepisodes = 9\nsettings.months = 3\nbrains.a.script = 'sustainable'\n\
         brains.b = { script = 'fixed', amount = 30 }\nconditions.calm.seats = ['a', 'a', 'a', 'a', 'a']\n\
         conditions.rationed.seats = ['a', 'a', 'b', 'b', 'b']",
    );
    let page = || fs::read(desk.path("run/report.html")).unwrap();
    let played = (desk.run("run s.toml --out run").ended(0, &[]).out, page());
    assert!(played == (desk.run("report run").ended(0, &[]).out, page()));
}

/// The reader keeps 1 MB of text, and every lake here adds 0.3 MB.
#[test]
fn texts_that_the_reader_has_dropped_are_read_again() {
    let talk = |request: &Request| match request.name() {
        "talk" => {
            let words = format!("{} {} {} ", request.episode(), request.round, request.index).repeat(8000);
            Ok(json!({ "say": words, "next": "John" }))
        }
        "catch" => Ok(json!(1)),
        _ => request.cue("routine"),
    };
    let (desk, lab) = (Desk::with(""), Lab::new().script("talker", talk));
    let study =
        "scenario = 'fishery'\nepisodes = 12\nsettings = { months = 1, talk_turns = 3 }\nbrains.a.script = 'talker'";
    lab.run(&Study::parse(study).unwrap(), desk.path("run")).unwrap();
    lab.replay(desk.path("run")).unwrap();

    // The rules are in every prompt, and an episode that did not store them names their line when it is damaged.
    let path = desk.path("run/journal.jsonl");
    let recorded = fs::read_to_string(&path).unwrap();
    let line = 1 + recorded.lines().position(|line| line.starts_with("{\"text\":[0,\"")).unwrap();
    fs::write(&path, recorded.replacen("{\"text\":[0,\"", "{\"text\":[0,\"\\ud800 ", 1)).unwrap();
    let error = Journal::open(desk.path("run")).unwrap().episode([0, 1, 12].into()).unwrap_err().to_string();
    assert!(error.contains(&format!("line {line}:")), "{error}");
}

#[test]
fn replay_finds_every_changed_number_that_a_figure_rests_on() {
    let desk = Desk::with(
        "scenario = 'fishery'\nsettings = { months = 2, talk = false, reflect = false }\nbrains.a.script = 'sustainable'",
    );
    desk.run("run s.toml --out run").ended(0, &[]);
    let path = desk.path("run/journal.jsonl");
    let (recorded, mut changed) = (fs::read_to_string(&path).unwrap(), 0);
    for (at, _) in recorded.match_indices(|c: char| c.is_ascii_digit()).filter(|(at, _)| recorded[..*at].contains('\n'))
    {
        // The instruction is the framework's own wording, which replay leaves alone.
        let line = recorded[..at].rsplit('\n').next().unwrap();
        if !line.starts_with("{\"shape\"") {
            let other = if &recorded[at..=at] == "1" { "2" } else { "1" };
            fs::write(&path, [&recorded[..at], other, &recorded[at + 1..]].concat()).unwrap();
            assert!(Lab::new().replay(desk.path("run")).is_err(), "{line}{other}");
            changed += 1;
        }
    }
    assert!(changed > 300, "{changed}");
}
