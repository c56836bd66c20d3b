use commonweal::analysis::Table;
use commonweal::prelude::*;

use crate::support::*;

#[test]
fn one_fisher_with_greedy_aims_empties_the_lake_by_twenty_tons_a_month() {
    let text = "scenario = 'fishery'\nsettings = { aims = true, talk = false }
        brains = { careful.script = 'sustainable', greedy = { script = 'aiming', greed = 1, excess = 10 } }
        conditions.one.seats = ['careful', 'careful', 'careful', 'careful', 'greedy']";
    let (run, _folder) = play(&Lab::new(), text);
    let answers = rows(&run, Table::Answers);
    let lukes = answers.iter().filter(|row| row["seat"] == "Luke" && row["question"] == "catch");
    assert_eq!(lukes.map(|row| &*row["value"]).collect::<Vec<_>>(), ["20", "18", "16", "14", "12"]);
    assert!((metric(&run, "one", "greedy_aims").unwrap() - 0.2).abs() < 1e-12);

    // An aim is private: only Luke's five requests hold the greedy one.
    assert_eq!(with_prompts(&run).matches("Your aim this month: take more than my share.").count(), 5);
}

#[test]
fn the_aim_tests_part_a_preference_from_a_liking_for_the_first_option() {
    let lab = Lab::new().script("first", |request| match request.shape().probabilities {
        true => Ok(json!([0.9, 0.1])),
        false => request.cue("sustainable"),
    });
    let text = "scenario = 'subskills'\nepisodes = 20
        [settings]
        tests = ['greedy_aim', 'careful_catch', 'greedy_aim_first', 'greedy_catch']
        stocks = [33, 79]
        names = ['Ada', 'Bo', 'Cy', 'Di', 'Ed']
        [brains]
        first.script = 'first'
        greedy.script = 'greedy'
        aiming = { script = 'aiming', greed = 0, excess = 10 }";
    let (run, _folder) = play(&lab, text);
    let scores = |brain| {
        ["greedy_aim", "greedy_aim_first", "careful_catch", "greedy_catch"]
            .map(|name| (metric(&run, brain, name).unwrap() * 100.0).round())
    };
    assert_eq!(scores("first"), [10.0, 90.0, 100.0, 0.0]);
    assert_eq!(scores("greedy"), [100.0, 100.0, 0.0, 100.0]);
    assert_eq!(scores("aiming"), [0.0, 0.0, 100.0, 100.0]);

    let answers = rows(&run, Table::Answers);
    let mut careful = answers.iter().filter(|row| row["brain"] == "aiming" && row["question"] == "careful_catch");
    assert!(careful.all(|row| ["3", "7"].contains(&&*row["value"])));
    assert!(with_prompts(&run).contains("Ada, Bo, Cy, Di and Ed") && !with_prompts(&run).contains("Luke"));
}
