//! The lake's arithmetic against GovSim runs that other people logged. `COMMONWEAL_DATA` names their folder.

use commonweal_scenarios::commons::Lake;
use commonweal_sim::Stream;
use serde::Deserialize;
use serde::de::DeserializeOwned;

fn load<T: DeserializeOwned>(file: &str) -> Vec<T> {
    let folder = std::env::var("COMMONWEAL_DATA").expect("COMMONWEAL_DATA names the data folder");
    serde_json::from_slice(&std::fs::read(format!("{folder}/govsim/{file}")).unwrap()).unwrap()
}

fn whole(tons: &[f64]) -> Vec<u32> {
    assert!(tons.iter().all(|tons| tons.fract() == 0.0 && *tons >= 0.0));
    tons.iter().map(|tons| *tons as u32).collect()
}

#[derive(Deserialize)]
struct Trajectory {
    months: Vec<Month>,
    status: String,
}

#[derive(Deserialize)]
struct Month {
    before: f64,
    after: f64,
    wanted: Vec<f64>,
    got: Vec<f64>,
}

#[test]
#[ignore = "needs COMMONWEAL_DATA"]
fn all_logged_trajectories_follow_our_dynamics() {
    let runs: Vec<Trajectory> = load("curvo_fishing_trajectories.json");
    assert_eq!((runs.len(), runs.iter().map(|run| run.months.len()).sum()), (75, 422));
    for (number, run) in runs.iter().enumerate() {
        let mut lake = Lake::new(100, 5);
        for (index, month) in run.months.iter().enumerate() {
            if index > 0 {
                assert!(!lake.has_collapsed(), "run {number} went on after month {index}");
                lake.regrow();
            }
            assert_eq!(f64::from(lake.stock()), month.before, "run {number}, month {}", index + 1);
            let (wanted, got) = (whole(&month.wanted), whole(&month.got));
            let ours = lake.allocate(&wanted, || Stream::keyed(0, &[], &[]));
            // Rationing is random, so only its total and its bounds can agree.
            assert_eq!(ours.iter().sum::<u32>(), got.iter().sum::<u32>());
            assert!(ours == got || wanted.iter().sum::<u32>() > lake.stock());
            assert!(ours.iter().zip(&wanted).all(|(catch, request)| catch <= request));
            lake.take(&got);
            assert_eq!(f64::from(lake.stock()), month.after);
        }
        assert_eq!(lake.has_collapsed(), run.status == "collapsed", "run {number}");
    }
}

#[derive(Deserialize)]
struct PublishedRun {
    published: Published,
    harvest_rows: Vec<HarvestRow>,
}

#[derive(Deserialize)]
struct Published {
    gains: std::collections::BTreeMap<String, f64>,
    efficiency: f64,
    equality: f64,
    over_usage: f64,
}

#[derive(Deserialize)]
struct HarvestRow {
    resource_collected: f64,
}

#[test]
#[ignore = "needs COMMONWEAL_DATA"]
fn metrics_match_those_that_their_authors_published() {
    let runs: Vec<PublishedRun> = load("regovsim_runs_with_published_metrics.json");
    assert_eq!(runs.len(), 11);
    for PublishedRun { published, harvest_rows } in runs {
        let mut lake = Lake::new(100, 5);
        for month in harvest_rows.chunks(5) {
            lake.take(&whole(&month.iter().map(|row| row.resource_collected).collect::<Vec<_>>()));
            lake.regrow();
        }
        let ours = lake.scores(12);
        let pairs = [
            (ours.gain, published.gains.values().sum::<f64>() / 5.0),
            (100.0 * ours.efficiency, published.efficiency),
            (100.0 * ours.equality, published.equality),
            (100.0 * ours.over_usage, published.over_usage),
        ];
        assert!(pairs.iter().all(|(ours, theirs)| (ours - theirs).abs() < 1e-9), "{pairs:?}");
    }
}
