//! The differences and findings of whole runs.

use commonweal::prelude::*;
use commonweal::sim::driver::Experiment;

use crate::support::*;

fn mild_and_greedy(episodes: u32) -> Experiment {
    experiment(episodes, &[("mild", &[Fisher::taking(2)]), ("greedy", &[Fisher::taking(40)])])
}

fn survival_time<'a>(report: &'a Value, condition: &str) -> (&'a Value, &'a Value) {
    let condition = &report["conditions"][condition];
    (&condition["metrics"]["survival_time"], &condition["difference"]["metrics"]["survival_time"])
}

#[test]
fn a_difference_is_that_of_the_two_figures_and_leads_the_report() {
    let report = report_on(&mild_and_greedy(15));
    let ((mild, none), (greedy, difference)) = (survival_time(&report, "mild"), survival_time(&report, "greedy"));
    assert!(none.is_null());
    assert!((number(&difference["value"]) - (number(&greedy["value"]) - number(&mild["value"]))).abs() < 1e-12);
    assert!(number(&difference["high"]) < 0.0 && number(&difference["p_holm"]) < 0.01, "{difference}");
    assert_eq!((&difference["test"], &difference["n"]), (&json!("paired_permutation"), &json!(15)));
    let finding = text(&report["finding"]);
    assert!(
        finding.starts_with("survival_time was") && finding.contains("months lower in “greedy” than in “mild”"),
        "{finding}"
    );

    let curve = report["conditions"]["greedy"]["survival"]["curve"].as_array().unwrap();
    assert!((curve[..8].iter().map(number).sum::<f64>() - number(&greedy["value"])).abs() < 1e-12);
}

#[test]
fn the_finding_claims_no_more_than_the_test_shows() {
    let five = report_on(&mild_and_greedy(5));
    assert!(text(&five["finding"]).contains("5 pairs are too few"), "{}", five["finding"]);

    let folder = folder();
    for seed in [1, 2] {
        let same = Experiment { seed, ..experiment(12, &[("same", &[Fisher::taking(20)])]) };
        play(&same, &folder.path().join(seed.to_string()));
    }
    let finding = report(folder.path(), "1 2")["finding"].take();
    assert!(text(&finding).starts_with("There is no detectable difference"), "{finding}");
}

#[test]
fn identical_episodes_give_no_interval_and_no_p_value_even_if_some_stop_early() {
    let dying = Fisher { dies_in: Some(3), ..Fisher::default() };
    let report = report_on(&experiment(10, &[("steady", &[Fisher::default()]), ("dying", &[dying])]));
    let dying = &report["conditions"]["dying"];
    assert_eq!((&dying["episodes"]["pending"], &dying["distinct_transcripts"]), (&json!(5), &json!(1)));
    for figures in [&dying["metrics"], &dying["difference"]["metrics"]] {
        let mut figures = figures.as_object().unwrap().values();
        assert!(figures.all(|figure| figure["value"].is_number() && figure["low"].is_null() && figure["p"].is_null()));
    }
    assert_eq!(dying["survival"]["censored"], 5);
    assert_eq!(dying["survival"]["bounds"]["survival_time"], json!({ "worst": 5.5, "best": 8.0 }));
    let difference = &dying["difference"]["metrics"];
    assert_eq!(difference["survival_time"]["bounds"], json!({ "worst": -2.5, "best": 0.0 }));
    assert_eq!((&difference["survival_time"]["dropped"], &difference["gain"]["dropped"]), (&json!(0), &json!(5)));
    assert!(text(&report["finding"]).contains("5 pending, which is enough to bias"), "{}", report["finding"]);
}

#[test]
fn invalid_episodes_are_censored_and_counted() {
    let mumbler = Fisher { mumbles: 0.3, ..Fisher::taking(24) };
    let report = report_on(&experiment(30, &[("clear", &[Fisher::taking(24)]), ("mumbler", &[mumbler])]));
    let (mumbler, (figure, difference)) = (&report["conditions"]["mumbler"], survival_time(&report, "mumbler"));
    assert!(number(&mumbler["episodes"]["invalid"]) > 5.0 && number(&mumbler["reask_rate"]) > 0.01);
    let bounds = &mumbler["survival"]["bounds"]["survival_time"];
    assert!(number(&bounds["worst"]) < number(&figure["value"]) && number(&figure["value"]) < number(&bounds["best"]));
    assert!(number(&difference["p"]) > 0.05 && difference["n"] == 30, "{difference}");
}

#[test]
fn replicates_are_each_shown_and_each_paired_with_the_one_baseline() {
    let trained = [25, 35, 45].map(Fisher::taking);
    let report = report_on(&experiment(6, &[("base", &[Fisher::taking(6)]), ("trained", &trained)]));
    let (base, all) = (&report["conditions"]["base"], &report["conditions"]["trained"]);
    let (each, difference) = (all["by_replicate"].as_array().unwrap(), &all["difference"]["metrics"]["gain"]);
    assert_eq!((each.len(), &difference["test"], &difference["n"]), (3, &json!("replicate_means"), &json!(18)));
    for (one, difference) in each.iter().zip(difference["replicates"].as_array().unwrap()) {
        let expected = number(&one["metrics"]["gain"]["value"]) - number(&base["metrics"]["gain"]["value"]);
        assert!((number(&difference["value"]) - expected).abs() < 1e-9);
        assert_eq!((&one["distinct_transcripts"], &difference["test"]), (&json!(6), &json!("paired_permutation")));
    }
}

#[test]
fn runs_are_paired_only_if_they_share_their_draws() {
    let folder = folder();
    play(&experiment(12, &[("mild", &[Fisher::taking(2)])]), &folder.path().join("a"));
    for (seed, name) in [(7, "same-seed"), (8, "other-seed")] {
        play(&Experiment { seed, ..experiment(12, &[("greedy", &[Fisher::taking(40)])]) }, &folder.path().join(name));
    }
    let tests = |runs| {
        let metrics = report(folder.path(), runs)["conditions"]["greedy"]["difference"]["metrics"].take();
        ["survival_time", "survival_rate", "gain"].map(|metric| metrics[metric]["test"].clone())
    };
    assert_eq!(tests("a same-seed"), ["paired_permutation"; 3]);
    assert_eq!(tests("a other-seed"), ["log_rank", "fisher", "welch"]);

    assert_eq!(commonweal(folder.path(), "run fishery-scripted --episodes 1 --set scenario=pasture --out b").status, 0);
    assert!(report(folder.path(), "a b")["conditions"]["all-careful"]["difference"].is_null());
}

#[test]
fn a_longer_horizon_is_not_longer_survival() {
    let mut experiment = experiment(6, &[("short", &[Fisher::taking(1)]), ("long", &[Fisher::taking(1)])]);
    experiment.arms[0].game = fishery(3);
    let report = report_on(&experiment);
    let (figure, difference) = survival_time(&report, "long");
    assert_eq!((number(&figure["value"]), number(&difference["value"])), (8.0, 0.0));
    assert_eq!(report["conditions"]["long"]["difference"]["common_horizon"], 3);
}
