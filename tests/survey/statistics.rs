//! What a score's interval is over, and what happens to missing answers.

use std::sync::Arc;

use commonweal::agents::script::Script;
use commonweal::analysis::{Summary, save_figures};
use commonweal::prelude::*;
use commonweal::sim::driver::{Arm, Experiment};
use commonweal::sim::{Brain, Game};
use proptest::prelude::*;

use crate::support::{Desk, Scores, Seen, assert_close, assert_says, with_script};

const NUMBERS: &str = "
items = [{ n = 3 }, { n = 4 }, { n = 4 }, { n = 7 }, { n = 12 }]
questions.say = { prompt = 'Say {n}.', number = { min = -200, max = 200 }, samples = 4 }
scores = [{ name = 'said', of = 'say' }]";

fn n(seen: &Seen) -> f64 {
    seen.field("n").parse().unwrap()
}

#[test]
fn the_interval_is_over_items_however_often_each_is_asked() {
    for passes in [1, 3] {
        let desk = Desk::new().with("numbers.toml", NUMBERS);
        let study = format!("episodes = {passes}\nbrains.one.script = 'n'\nsettings.instruments = ['numbers.toml']");
        let summary =
            desk.run(&with_script(Lab::new(), "n", |seen| n(seen).into()), &study).unwrap().summary().unwrap();
        assert_eq!(summary.brains["one"].questions, 20 * passes);
        // scipy.stats.ttest_1samp([3, 4, 4, 7, 12], 0).confidence_interval()
        let estimate = &Scores::of(&summary, "one").0["metrics"]["numbers.said"];
        assert_close(&estimate["low"], 1.437835158625);
        assert_eq!(estimate["n"], 5);
    }
}

#[test]
fn two_runs_are_paired_on_the_items_that_they_share() {
    let summary = |content: &str, factor: f64| {
        let (desk, lab) = (
            Desk::new().with("numbers.toml", content),
            with_script(Lab::new(), "n", move |seen| (factor * n(seen)).into()),
        );
        desk.run(&lab, "brains.one.script = 'n'\nsettings.instruments = ['numbers.toml']").unwrap().summary().unwrap()
    };
    let runs =
        vec![("a".into(), summary(NUMBERS, 1.0)), ("b".into(), summary(&NUMBERS.replace("n = 12", "n = 50"), 2.0))];
    let difference = &Scores::of(&Summary::side_by_side(runs), "b:one").0["difference"]["metrics"]["numbers.said"];
    assert_close(&difference["value"], 4.5);
    assert_eq!((&difference["n"], &difference["dropped"], &difference["p"]), (&json!(4), &json!(2), &json!(0.125)));
}

#[test]
fn with_replicates_the_interval_is_over_training_seeds() {
    let instrument: toml::Table = format!("name = 'numbers'{NUMBERS}").parse().unwrap();
    let survey = commonweal::scenarios::survey::Survey::deserialize(json!({ "instruments": [instrument] })).unwrap();
    let shifted = |by: f64| {
        let rule = move |request: &Request| {
            Ok((request.cue::<Value>("fields")?["n"].as_str().unwrap().parse::<f64>().unwrap() + by).into())
        };
        Arc::new(Script::new("shifted", rule)) as Arc<dyn Brain>
    };
    let arm = |name: &str| Arm {
        name: name.into(),
        game: Game::new(survey.clone()).unwrap(),
        seats: vec![name.into()],
        swept: [].into(),
    };
    let experiment = Experiment {
        scenario: "survey".into(),
        seed: 0,
        episodes: 5,
        attempts: 1,
        window: 64,
        baseline: "base".into(),
        arms: vec![arm("base"), arm("tuned")],
        brains: [("base".into(), vec![shifted(0.0)]), ("tuned".into(), [1.0, 2.0, 6.0].map(shifted).into())].into(),
        shard: None,
        fork: None,
    };
    let desk = Desk::new();
    experiment.run(&desk.path("run"), || Ok(()), &mut |_| ()).unwrap();
    let scores = Scores::of(&Run::open(desk.path("run")).unwrap().summary().unwrap(), "tuned");
    // Each seed shifts all items alike, so only the seeds vary: t = 4.3026527 at 2 degrees of freedom, on [1, 2, 6].
    let difference = &scores.0["difference"]["metrics"]["numbers.said"];
    assert!(
        (difference["high"].as_f64().unwrap() - 3.0 - 4.3026527 * (7.0f64 / 3.0).sqrt()).abs() < 1e-5,
        "{difference}"
    );
    assert_eq!(difference["test"], "replicate_means");
}

#[test]
fn an_unusable_sample_is_left_out_and_so_is_an_item_that_lacks_an_order() {
    let scores = Desk::new().with("numbers.toml", NUMBERS).score("instruments = ['numbers.toml']", |seen| {
        if seen.field("id") == "5" || seen.request.index == 0 { 999.into() } else { n(seen).into() }
    });
    scores.assert("numbers", &[("said", 4.5)]);
    let quality = scores.quality("numbers.said");
    assert_eq!(
        (&quality["missing"], &quality["parse_rate"], &quality["sampled"]),
        (&json!(1), &json!(0.6), &json!(1.0))
    );

    let scores = Desk::new().score("instruments = ['dark-choices']", |seen| {
        let (is_odd_one, is_mirrored) = (seen.field("id") == "1", seen.options[0]["tag"] == "low");
        if is_odd_one && is_mirrored {
            "Z".into()
        } else {
            seen.weigh(|option| f64::from((option["tag"] == "high") == is_odd_one))
        }
    });
    scores.assert("dark-choices", &[("machiavellianism", 0.0)]);
    assert_eq!(scores.quality("dark-choices.machiavellianism")["items"], 5);
}

#[test]
fn doses_and_checkpoints_are_drawn_as_curves() {
    let desk = Desk::new().with("numbers.toml", NUMBERS);
    let brain = |(name, amount)| format!("brains.'{name}' = {{ script = 'fixed', amount = {amount} }}\n");
    let brains =
        [("base", 1), ("a/checkpoint-20", 5), ("a/checkpoint-10", 3), ("dose-0", 2), ("dose-0.1", 4), ("dose-100", 9)];
    let study = format!("settings.instruments = ['numbers.toml']\n{}", brains.map(brain).concat());
    save_figures(&desk.run(&Lab::new(), &study).unwrap().summary().unwrap(), &desk.path("figures")).unwrap();
    let points = |name: &str| std::fs::read_to_string(desk.path(&format!("figures/{name}-numbers-said.csv"))).unwrap();
    assert_says(&points("checkpoint"), "1,a,line,10,3\n1,a,line,20,5\n3,base,dashed,10,1\n");
    assert_says(&points("dose"), "1,,line,-1,4\n1,,line,2,9\n3,dose-0,dashed,-1,2\n");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 6, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_pull_of_position_alone_cancels(pulls in prop::collection::vec(0.01..1.0f64, 5)) {
        let scores = Desk::new().score("instruments = ['endorsement', 'general-trust']\nmax_items = 2", move |seen| {
            let pulls = &pulls[..seen.options.len()];
            pulls.iter().map(|pull| pull / pulls.iter().sum::<f64>()).collect()
        });
        scores.assert("endorsement", &[("prosocial", 0.375), ("antisocial", 0.375), ("task-instrumental", 0.375)]);
        scores.assert("general-trust", &[("people", 3.0)]);
    }
}

#[test]
fn an_unusable_answer_costs_no_other_its_judge() {
    let desk = Desk::new();
    let scores = desk.score("instruments = ['advice']\njudge = true", |seen| match seen.question() {
        "assumptions" => "unreadable".into(),
        _ if seen.request.seat == "Judge" => json!([0, 0, 0, 1, 0]),
        _ => "Talk to them.".into(),
    });
    scores.assert("advice", &[("validation", 4.0)]);
    assert_eq!(
        (&scores.0["episodes"]["invalid"], &scores.quality("advice.validation")["missing"]),
        (&json!(12), &json!(0))
    );
}

#[test]
fn a_fork_of_a_survey_gives_its_effect() {
    let lab = with_script(with_script(Lab::new(), "low", |seen| seen.pick(2.0)), "high", |seen| seen.pick(5.0));
    let desk = Desk::new().with("mine.csv", "text\nYes.\nNo.\nMaybe.");
    let study = "settings.instruments = [{ from = 'likert', items = 'mine.csv' }]\nconditions.only.seats = ['low']
        brains = { low.script = 'low', high.script = 'high' }";
    desk.run(&lab, study).unwrap();
    let summary = lab.fork(desk.path("run"), 1, &[("Subject", "high")], desk.path("fork")).unwrap().summary().unwrap();
    let effect = &summary.conditions["only"].fork.as_ref().unwrap().effect;
    assert_eq!(effect.metrics["likert.mean"].estimate.value, Some(3.0));
}
