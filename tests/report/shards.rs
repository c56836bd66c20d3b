//! Reading a study that was played in parts.

use std::fs;

use commonweal::prelude::*;
use commonweal::sim::driver::{Experiment, Fork};
use commonweal::sim::journal::{Journal, Shard};
use tempfile::TempDir;

use crate::support::*;

fn study(shard: Option<Shard>) -> Experiment {
    let mumbler = |greed| Fisher { mumbles: 0.2, ..Fisher::taking(greed) };
    Experiment { shard, ..experiment(8, &[("base", &[Fisher::taking(9)]), ("trained", &[20, 30].map(mumbler))]) }
}

fn parts() -> impl Iterator<Item = (String, Option<Shard>)> {
    (1..=3).map(|index| (format!("s{index}"), Some(Shard { index, count: 3 }))).chain([("whole".into(), None)])
}

fn played() -> TempDir {
    let folder = folder();
    parts().for_each(|(name, shard)| drop(play(&study(shard), &folder.path().join(name))));
    folder
}

#[test]
fn shards_in_any_order_give_the_report_and_tables_of_the_whole() {
    let folder = played();
    assert_eq!(report(folder.path(), "s3 s1 s2"), report(folder.path(), "whole"));
    let page = |run: &str| fs::read_to_string(folder.path().join(run).join("report.html")).unwrap();
    assert!(page("s3") == page("whole"));
    let export = |runs| commonweal(folder.path(), &format!("export {runs} --table answers")).out;
    assert!(export("s2 s3 s1") == export("whole") && export("whole").lines().count() > 100);
}

#[test]
fn forks_of_shards_give_the_effect_of_the_whole_fork() {
    let folder = played();
    for (name, shard) in parts() {
        let fork = Fork { parent: Journal::open(folder.path().join(&name)).unwrap(), round: 3 };
        let mut forked = Experiment { fork: Some(fork), ..study(shard) };
        forked.arms.iter_mut().for_each(|arm| arm.seats[0] = "base".into());
        play(&forked, &folder.path().join(format!("{name}-fork")));
    }
    let whole = report(folder.path(), "whole-fork");
    assert!(number(&whole["conditions"]["base"]["fork"]["metrics"]["gain"]["value"]) < 0.0);
    assert_eq!(report(folder.path(), "s1-fork s2-fork s3-fork"), whole);
}

#[test]
fn a_missing_shard_is_named_and_its_episodes_are_pending() {
    let folder = played();
    let report = report(folder.path(), "s1 s3");
    assert_eq!(
        (&report["missing_shards"], &report["conditions"]["base"]["episodes"]["pending"]),
        (&json!(["2/3"]), &json!(3))
    );
    assert!(text(&report["finding"]).contains("Missing shards: 2/3."));
    assert!(commonweal(folder.path(), "export s1 s3 --table episodes").err.contains("shard 2/3"));
}

#[test]
fn what_would_count_an_episode_twice_is_refused() {
    let folder = played();
    play(&study(Some(Shard { index: 2, count: 3 })), &folder.path().join("again"));
    play(&study(Some(Shard { index: 1, count: 2 })), &folder.path().join("half"));
    for (command, complaint) in [
        ("report s1 s2 s3 again", "shard 2/3 is doubled"),
        ("report s2 half", "they overlap"),
        ("report whole ./whole/", "is given twice"),
        ("export whole s1 --table answers", "not shards of one study"),
    ] {
        let Outcome { status, out, err } = commonweal(folder.path(), command);
        assert!(status == 2 && out.is_empty() && err.contains(complaint), "{command}: {err}");
    }
}
