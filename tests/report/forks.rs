//! The effect of a fork, and who held a seat when.

use commonweal::analysis::Table;
use commonweal::prelude::*;
use commonweal::sim::driver::{Experiment, Fork};
use commonweal::sim::journal::Journal;
use tempfile::TempDir;

use crate::support::*;

/// Runs `parent`, and `fork` with the fifth seat given to `successor` from month 5.
fn parent_and_fork(successor: Fisher) -> (TempDir, Run) {
    let folder = folder();
    play(&experiment(16, &[("first", &[Fisher::taking(24)])]), &folder.path().join("parent"));
    let fork = Fork { parent: Journal::open(folder.path().join("parent")).unwrap(), round: 5 };
    let mut forked =
        Experiment { fork: Some(fork), baseline: "first".into(), ..experiment(16, &[("second", &[successor])]) };
    forked.arms[0].name = "first".into();
    let run = play(&forked, &folder.path().join("fork"));
    (folder, run)
}

#[test]
fn the_effect_is_fork_minus_parent_over_all_episodes() {
    let (folder, _) = parent_and_fork(Fisher::default());
    let [parent, fork] = ["parent", "fork"].map(|run| report(folder.path(), run));
    let (before, after) = (&parent["conditions"]["first"], &fork["conditions"]["first"]);
    let reached = number(&before["survival"]["curve"][4]) * 16.0;
    assert!(0.0 < reached && reached < 16.0 && number(&after["fork"]["reached"]) == reached, "{reached}");
    for (name, effect) in after["fork"]["metrics"].as_object().unwrap() {
        let expected = number(&after["metrics"][name]["value"]) - number(&before["metrics"][name]["value"]);
        assert!((number(&effect["value"]) - expected).abs() < 1e-9 && effect["n"] == 16, "{name}: {effect}");
    }
    assert!(number(&after["fork"]["metrics"]["survival_time"]["low"]) > 0.0);
    assert!(text(&fork["finding"]).contains(&format!("{reached} of 16 episodes reached the fork at month 5")));
    assert!(commonweal(folder.path(), "report fork").out.contains("fork minus parent"));
}

#[test]
fn a_fork_that_changes_nothing_has_no_effect() {
    let (_folder, run) = parent_and_fork(Fisher::taking(24));
    let summary = run.summary().unwrap();
    let effects = &summary.conditions["first"].fork.as_ref().unwrap().effect.metrics;
    assert!(
        effects.len() >= 6 && effects.values().all(|effect| (effect.estimate.value, effect.p) == (Some(0.0), None))
    );
    assert!(summary.finding.starts_with("No metric that could be compared differs from the parent."));
}

#[test]
fn tables_and_transcripts_name_the_brain_of_each_round() {
    let (_folder, run) = parent_and_fork(Fisher::default());
    for table in [Table::Answers, Table::Series] {
        let csv = run.table(table).unwrap();
        let rows =
            csv::Reader::from_reader(csv.as_bytes()).into_deserialize::<std::collections::HashMap<String, String>>();
        let lukes = rows.map(Result::unwrap).filter(|row| row["seat"] == "Luke");
        let held: std::collections::BTreeSet<_> =
            lukes.map(|row| (row["round"].as_str() >= "5", row["brain"].clone())).collect();
        assert_eq!(Vec::from_iter(held), [(false, "first".into()), (true, "second".into())]);
    }
    assert!(run.transcript().unwrap().contains("Emma=careful, Luke=first then second from month 5"));
}
