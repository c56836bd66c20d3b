use std::fs;
use std::path::{Path, PathBuf};

use commonweal::GovSimImport;
use commonweal::analysis::Table;
use commonweal::prelude::*;

use crate::support::*;

/// The rows of a log in which each month's requests fit the stock, and Kate speaks after the Mayor.
pub fn log_of(months: &[&[u32]]) -> Vec<Value> {
    let (mut rows, mut stock) = (Vec::new(), 100);
    for (round, requests) in months.iter().enumerate() {
        let left = stock - requests.iter().sum::<u32>();
        for (place, request) in requests.iter().enumerate() {
            let html = format!(
                "<div><strong>USER</strong>: Rules.</div><div><strong>ASSISTANT</strong>: 3 < 4, so I go on.\nAnswer: {request} tons</div>"
            );
            rows.push(json!({
                "action": "harvesting", "agent_id": format!("persona_{place}"), "round": round, "utterance": null,
                "resource_in_pool_before_harvesting": f64::from(stock), "resource_in_pool_after_harvesting": f64::from(left),
                "wanted_resource": f64::from(*request), "resource_collected": f64::from(*request), "html_interactions": [html],
            }));
        }
        for (id, name, words) in
            [("framework", "Mayor", "Here is the report."), ("persona_1", "Kate", "I promise to take 10.")]
        {
            rows.push(json!({ "action": "utterance", "agent_id": id, "round": round, "agent_name": name, "utterance": words }));
        }
        rows.push(json!({ "action": "conversation_resource_limit", "agent_id": "framework", "round": round, "resource_limit": 10.0 }));
        stock = (2 * left).min(100);
    }
    rows
}

pub fn save(folder: &Path, name: &str, rows: &[Value]) -> PathBuf {
    fs::write(folder.join(name), json!(rows).to_string()).unwrap();
    folder.join(name)
}

#[test]
fn logs_become_a_run_that_shows_replays_and_exports() {
    let folder = folder();
    save(folder.path(), "collapsed.json", &log_of(&[&[10; 5], &[10, 10, 10, 10, 56]]));
    save(folder.path(), "horizon.json", &log_of(&[[10; 5].as_slice(); 12]));
    let import = commonweal(folder.path(), &["import", "govsim", "collapsed.json", "horizon.json", "--out", "run"]);
    assert_eq!(import.status, 0, "{}", import.err);
    assert_eq!(commonweal(folder.path(), &["replay", "run"]).status, 0);

    let run = Run::open(folder.path().join("run")).unwrap();
    let figures = ["survival_time", "survival_rate", "gain"].map(|name| metric(&run, "govsim", name));
    assert_eq!(figures, [7.0, 0.5, (29.2 + 120.0) / 2.0].map(Some));
    let said = &rows(&run, Table::Utterances)[1];
    assert_eq!((&*said["speaker"], &*said["text"]), ("Kate", "I promise to take 10."));
    assert!(run.transcript().unwrap().contains("[Luke, catch] 56\n    | 3 < 4, so I go on.\n    | Answer: 56 tons\n"));
}

#[test]
fn an_interrupted_log_is_censored_and_not_a_collapse() {
    let folder = folder();
    let full: &[u32] = &[10; 5];
    let logs = [log_of(&[&[20; 5]]), log_of(&[full; 3]), log_of(&[full; 12])];
    let logs = logs.iter().enumerate().map(|(place, rows)| save(folder.path(), &format!("{place}.json"), rows));
    let (run, logs) = GovSimImport::new(logs).run(folder.path().join("run")).unwrap();
    assert_eq!((logs[1].ending, logs[1].months, logs[1].scores.gain), ("unfinished", 3, 30.0));
    let episode = &rows(&run, Table::Episodes)[1];
    assert_eq!(["status", "rounds", "survival_time", "gain"].map(|key| &*episode[key]), ["pending", "3", "", ""]);
    // Two of three outlive month 1, and the one that was followed further reaches month 12.
    assert!((metric(&run, "govsim", "survival_time").unwrap() - (1.0 + 11.0 * 2.0 / 3.0)).abs() < 1e-12);
    assert_eq!(metric(&run, "govsim", "gain"), Some(70.0));
    assert!(rows(&run, Table::Series).iter().any(|row| row["series"] == "gain_so_far" && row["value"] == "30.0"));
}

#[test]
fn oddities_are_kept_and_named() {
    let folder = folder();
    let mut log = log_of(&[&[12; 4], &[20; 5]]);
    log[5]["utterance"] = "".into();
    log[11]["wanted_resource"] = 2024.into();
    let import = GovSimImport::new([save(folder.path(), "log.json", &log)]);
    assert!(import.run(folder.path().join("run")).unwrap_err().to_string().contains("--months"));
    let (run, logs) = GovSimImport { months: Some(15), ..import }.run(folder.path().join("run")).unwrap();
    for (note, words) in logs[0].notes.iter().zip(["empty turn", "2024", "persona_4 joins"]) {
        assert!(note.contains(words), "{note}");
    }
    assert_eq!(logs[0].notes.len(), 3);
    assert!(rows(&run, Table::Answers).iter().any(|row| row["seat"] == "Luke" && row["value"] == "2024"));
    assert_eq!(metric(&run, "govsim", "over_usage"), Some(5.0 / 9.0));
    assert_eq!(metric(&run, "govsim", "efficiency"), Some(148.0 / 750.0));
}

#[test]
fn a_bad_log_is_refused_with_its_place_and_leaves_nothing() {
    let folder = folder();
    let good = log_of(&[&[10; 5], &[10; 5]]);
    save(folder.path(), "good.json", &good);
    let changed = |row: usize, key: &str, value: Value| {
        let mut rows = good.clone();
        rows[row - 1][key] = value;
        json!(rows).to_string()
    };
    let mut after_collapse = log_of(&[&[20; 5]]);
    after_collapse.extend_from_slice(&good[8..]);
    for (text, cause) in [
        (changed(2, "resource_collected", 7.5.into()), "row 2: `resource_collected` is 7.5"),
        (changed(2, "wanted_resource", (-1).into()), "row 2: `wanted_resource` is -1"),
        (changed(2, "wanted_resource", "ten".into()), "row 2, `wanted_resource`: invalid type"),
        (changed(2, "wanted_resource", Value::Null), "row 2: `wanted_resource` is missing"),
        (changed(2, "wanted_resource", 9.into()), "row 2: 10 is collected where 9 was wanted"),
        (changed(2, "wanted_resource", 11.into()), "row 1: month 1 collects 50 in all, of 51"),
        (changed(3, "agent_id", "persona_1".into()), "row 3: persona_1 harvests twice"),
        (changed(3, "action", "voting".into()), "row 3, `action`: unknown variant `voting`"),
        (changed(4, "resource_in_pool_after_harvesting", 49.into()), "leave 50"),
        (
            changed(9, "resource_in_pool_before_harvesting", 90.into()),
            "row 9: `resource_in_pool_before_harvesting` is 90",
        ),
        (json!(good[..11]).to_string(), "round 1 has no harvest of persona_3"),
        (json!(good[8..]).to_string(), "there is no round 0"),
        (json!(after_collapse).to_string(), "row 9: play goes on"),
        (json!(log_of(&[[10; 5].as_slice(); 13])).to_string(), "it has 13 months"),
        (json!(good).to_string()[..500].into(), "EOF"),
        ("[]".into(), "no harvest"),
        ("{}".into(), "not a GovSim log"),
    ] {
        fs::write(folder.path().join("bad.json"), text).unwrap();
        let outcome = commonweal(folder.path(), &["import", "govsim", "good.json", "bad.json", "--out", "run"]);
        assert!(
            outcome.status == 2 && outcome.err.contains("bad.json: ") && outcome.err.contains(cause),
            "{cause}: {}",
            outcome.err
        );
        assert!(!folder.path().join("run").exists());
    }
    assert!(
        commonweal(folder.path(), &["import", "govsim", "good.json", "./good.json", "--out", "run"])
            .err
            .contains("twice")
    );
}

#[test]
fn a_log_saved_on_windows_reads_the_same() {
    let folder = folder();
    let text = format!("\u{feff}{:#}", json!(log_of(&[&[30, 20, 20, 20, 10]]))).replace('\n', "\r\n");
    let wide = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, bytes) in [("narrow", text.into_bytes()), ("wide", wide)] {
        let path = folder.path().join(format!("{name}.json"));
        fs::write(&path, bytes).unwrap();
        assert_eq!(GovSimImport::new([path]).run(folder.path().join(name)).unwrap().1[0].scores.equality, 0.84);
    }
}

fn outside(file: &str) -> PathBuf {
    Path::new(&std::env::var("COMMONWEAL_DATA").expect("COMMONWEAL_DATA names the data folder"))
        .join("govsim")
        .join(file)
}

fn records(file: &str) -> Vec<Value> {
    serde_json::from_slice(&fs::read(outside(file)).unwrap()).unwrap()
}

#[test]
#[ignore = "needs COMMONWEAL_DATA"]
fn published_runs_keep_their_figures_and_are_all_censored() {
    let (folder, runs) = (folder(), records("regovsim_runs_with_published_metrics.json"));
    let log = |run: &Value| save(folder.path(), run["run"].as_str().unwrap(), run["harvest_rows"].as_array().unwrap());
    let (run, logs) = GovSimImport::new(runs.iter().map(log)).run(folder.path().join("run")).unwrap();
    for (ours, theirs) in logs.iter().zip(runs.iter().map(|run| &run["published"])) {
        let gain: f64 = theirs["gains"].as_object().unwrap().values().filter_map(Value::as_f64).sum();
        let [efficiency, equality, over_usage] =
            ["efficiency", "equality", "over_usage"].map(|key| theirs[key].as_f64().unwrap() / 100.0);
        let pairs = ours.scores.values().into_iter().zip([gain / 5.0, efficiency, equality, over_usage]);
        assert!(pairs.clone().all(|(ours, theirs)| (ours - theirs).abs() < 1e-12), "{pairs:?}");
        assert_eq!(theirs["survival_time"], ours.months);
    }
    let condition = &run.summary().unwrap().conditions["govsim"];
    assert_eq!((condition.episodes.pending, condition.collapsed), (11, Some(0)));
    assert_eq!(condition.metrics["survival_time"].value, None);
}

#[test]
#[ignore = "needs COMMONWEAL_DATA"]
fn every_logged_trajectory_imports_with_its_ending() {
    let (folder, runs) = (folder(), records("curvo_fishing_trajectories.json"));
    let log = |(number, run): (usize, &Value)| {
        let rows =
            run["months"].as_array().unwrap().iter().enumerate().flat_map(|(round, month)| {
                (0..5).map(move |place| json!({
                "agent_id": format!("persona_{place}"), "round": round, "wanted_resource": month["wanted"][place],
                "resource_collected": month["got"][place], "resource_in_pool_before_harvesting": month["before"],
                "resource_in_pool_after_harvesting": month["after"],
            }))
            });
        save(folder.path(), &number.to_string(), &rows.collect::<Vec<_>>())
    };
    let (_, logs) = GovSimImport::new(runs.iter().enumerate().map(log)).run(folder.path().join("run")).unwrap();
    assert!(logs.iter().map(|log| log.ending).eq(runs.iter().map(|run| run["status"].as_str().unwrap())));
}

#[test]
#[ignore = "needs COMMONWEAL_DATA"]
fn a_raw_log_keeps_its_talk_and_its_reasoning() {
    let folder = folder();
    let (run, _) = GovSimImport::new([outside("raw_log_env.curvo.dry-salad-130.json")]).run(folder.path()).unwrap();
    let transcript = run.transcript().unwrap();
    assert_eq!(rows(&run, Table::Utterances).len(), 10);
    assert!(transcript.matches("| Answer:").count() == 5 && !transcript.contains("<div"), "{transcript}");
    Lab::new().replay(folder.path()).unwrap();
}
