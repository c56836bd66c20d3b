//! Sweeps and shards.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::thread::sleep;
use std::time::Duration;

use commonweal::prelude::*;

use crate::mock::Mock;
use crate::support::*;

const SCRIPTED: &str = "scenario = 'fishery'
episodes = 2
baseline = 'calm'
settings = { months = 9, talk = false }
brains.careful.script = 'sustainable'
brains.greedy.script = 'greedy'
brains.steady.script = 'fixed'
conditions.mixed.seats = ['careful', 'careful', 'careful', 'careful', 'steady']
conditions.calm.seats = ['careful', 'careful', 'careful', 'careful', 'careful']
[sweep]
";
const GRID: &str = "'settings.months' = [2, 3]\nbrains.steady.amount = [4, 7]\n";

fn names(report: &Value) -> Vec<&str> {
    report["conditions"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn a_sweep_crosses_the_conditions_and_labels_every_row() {
    let desk = Desk::with(&format!("{SCRIPTED}{GRID}"));
    desk.run("run s.toml --out run").ended(0, &[]);
    let report = desk.report("run");
    let expected = [
        "mixed[months=2,steady.amount=4]",
        "mixed[months=2,steady.amount=7]",
        "mixed[months=3,steady.amount=4]",
        "mixed[months=3,steady.amount=7]",
        "calm[months=2]",
        "calm[months=3]",
    ];
    assert_eq!((names(&report), &report["baseline"]), (expected.into(), &json!("calm[months=2]")));
    assert_eq!(report["conditions"]["calm[months=3]"]["metrics"]["gain"]["value"], 30.0);

    let differences = expected.map(|name| {
        let difference = &report["conditions"][name]["difference"];
        (
            difference["baseline"].as_str(),
            difference["metrics"]["gain"]["value"].as_f64().map(|gain| (gain * 10.0).round()),
        )
    });
    // Four catch 10 and one its amount, where the calm five all catch 10.
    let (two, three) = (Some("calm[months=2]"), Some("calm[months=3]"));
    let tenths = [
        (two, Some(-24.0)),
        (two, Some(-12.0)),
        (three, Some(-36.0)),
        (three, Some(-18.0)),
        (None, None),
        (two, Some(100.0)),
    ];
    assert_eq!(differences, tenths);
    let printed = desk.run("report run").out;
    assert!(printed.contains("minus calm[months=3]") && printed.contains("minus calm[months=2]"), "{printed}");

    let table = desk.run("export run --table answers").out;
    let rows: Vec<HashMap<String, String>> =
        csv::Reader::from_reader(table.as_bytes()).deserialize().map(Result::unwrap).collect();
    let steady = rows.iter().filter(|row| row["brain"].starts_with("steady") && row["question"] == "catch");
    let seen = steady.map(|row| ["brain", "brains.steady.amount", "value", "settings.months"].map(|key| &*row[key]));
    let expected = [
        ["steady[amount=4]", "4", "4", "2"],
        ["steady[amount=4]", "4", "4", "3"],
        ["steady[amount=7]", "7", "7", "2"],
        ["steady[amount=7]", "7", "7", "3"],
    ];
    assert_eq!(seen.collect::<BTreeSet<_>>(), expected.into());

    desk.run("run s.toml --out other --set baseline=calm[months=3]").ended(0, &[]);
    assert_eq!(desk.report("other")["baseline"], "calm[months=3]");
    let both = desk.report("other run");
    let compared = ["other:calm[months=2]", "run:calm[months=2]", "run:mixed[months=2,steady.amount=7]"];
    let baselines = ["other:calm[months=3]", "other:calm[months=2]", "other:calm[months=2]"];
    assert_eq!(compared.map(|name| both["conditions"][name]["difference"]["baseline"].clone()), baselines);
}

#[test]
fn a_swept_run_resumes_from_its_resolved_study_replays_and_forks() {
    let desk = Desk::with(&format!("{SCRIPTED}{GRID}"));
    desk.run("run s.toml --out run").ended(0, &[]);
    desk.run("run run/study.resolved.toml --out run --episodes 3").ended(0, &[]);
    desk.run("run s.toml --out run --episodes 4").ended(0, &[]);
    desk.run("replay run").ended(0, &[]);
    desk.run("fork run --at 2 --seat Luke=steady[amount=7] --out fork").ended(0, &[]);
    assert_eq!(desk.report("fork")["conditions"]["calm[months=2]"]["metrics"]["gain"]["value"], 19.4);
    desk.run("run s.toml --out run --episodes 4 --set sweep.\"settings.months\"=[2,4]").ended(2, &["another run"]);
}

#[test]
fn seats_and_group_sizes_can_be_swept() {
    let desk = Desk::with(&format!("{SCRIPTED}'seats.Kate' = ['greedy', 'steady']\n'brains.steady.amount' = [1, 2]"));
    desk.run("run s.toml --out run").ended(0, &[]);
    let report = desk.report("run");
    let calm = ["calm[Kate=greedy]", "calm[Kate=steady,steady.amount=1]", "calm[Kate=steady,steady.amount=2]"];
    assert_eq!(names(&report)[4..], calm);
    let baseline = |name: &&str| report["conditions"][*name]["difference"]["baseline"].as_str().unwrap();
    assert_eq!(Vec::from_iter(names(&report)[..4].iter().map(baseline)), [calm[0], calm[0], calm[1], calm[2]]);
    assert_eq!(
        calm.map(|name| report["conditions"][name]["metrics"]["survival_time"]["value"].as_f64()),
        [1.0, 9.0, 9.0].map(Some)
    );

    let study =
        Study::parse("scenario = 'fishery'\nbrains.a.script = 'sustainable'\nsweep.group_size = [2, 10]").unwrap();
    let summary = Lab::new().run(&study, desk.path("sizes")).unwrap().summary().unwrap();
    let gains = ["a[group_size=2]", "a[group_size=10]"].map(|name| summary.conditions[name].metrics["gain"].value);
    assert_eq!(gains, [Some(300.0), Some(60.0)]);
}

#[test]
fn a_swept_brain_sends_each_value_within_one_set_of_limits() {
    let server = Mock::start(|call| {
        sleep(Duration::from_millis(3));
        fisher(call)
    });
    let desk = Desk::with(&lakes(&server, 1, "concurrency = 2\n[sweep]\n'brains.remote.temperature' = [0, 0.5, 1]"));
    desk.run("run s.toml").ended(0, &[]);
    let calls = server.calls();
    let sent: BTreeSet<_> = calls.iter().map(|call| call.body["temperature"].to_string()).collect();
    assert_eq!(Vec::from_iter(sent), ["0.0", "0.5", "1.0"]);
    assert!(calls.iter().all(|call| call.in_flight <= 2));
}

#[test]
fn a_sweep_that_cannot_mean_what_it_says_is_refused() {
    let wide = |key: &str| format!("{key} = {:?}\n", Vec::from_iter(1..=200));
    let (huge, long) = (wide("months") + &wide("talk_words") + &wide("note_words"), "x".repeat(9000));
    let heavy =
        wide("months") + &format!("personas.Luke = {:?}", Vec::from_iter((0..20).map(|n| format!("{n}{long}"))));
    for (sweep, flags, words) in [
        ("monts = [1]", "", "the nearest is `months`"),
        ("months = [1, 0]", "", "in mixed[months=0]: `months` is 0"),
        ("months = 3", "", "line 11, at `sweep.months`: it must be a list"),
        ("months = []", "", "it must be a list"),
        ("growth = [2, 2.0]", "", "listed twice"),
        ("months = [1]\n'settings.months' = [2]", "", "swept already"),
        ("seed = [1, 2]", "", "can be swept"),
        ("brains.stedy.amount = [1]", "", "the nearest is `steady`"),
        ("brains.steady.amont = [1]", "", "unknown key `amont`"),
        ("brains.greedy.script = ['echo']", "", "holds no seat"),
        ("seats.Luc = ['greedy']", "", "the nearest is `Luke`"),
        ("seats.Luke = ['greedy']", " --seat luke=careful", "overridden too"),
        ("months = [1, 2]", " --set months=3", "overridden too"),
        ("months = [1, 2]", " --set conditions.calm.settings.months=3", "condition `calm` sets it too"),
        (&huge, "", "10000 conditions"),
        (&heavy, "", "over 16 MB"),
    ] {
        let desk = Desk::with(&format!("{SCRIPTED}{sweep}"));
        desk.run(&format!("run s.toml --out run{flags}")).ended(2, &[words]);
        assert!(!desk.path("run").exists());
    }
}

#[test]
fn shards_in_their_own_folders_report_as_the_whole() {
    let server = Mock::start(fisher);
    let desk = Desk::with(&lakes(&server, 3, "[sweep]\ntalk = [true, false]"));
    desk.run("run s.toml --out whole").ended(0, &[]);
    // The last has no episode.
    (1..=4).for_each(|shard| _ = desk.run(&format!("run s.toml --shard {shard}/4")).ended(0, &[]));
    let folders = fs::read_dir(desk.path("runs")).unwrap();
    let folders: Vec<_> = folders.map(|entry| format!("runs/{}", entry.unwrap().file_name().display())).collect();
    assert_eq!((folders.len(), desk.report(&folders.join(" "))), (4, desk.report("whole")));

    desk.run("run s.toml --out whole --shard 1/4").ended(2, &["`shard` was absent"]);
    for shard in ["0/4", "5/4", "1/0", "1/4000000000", "1", "a/b"] {
        desk.run(&format!("run s.toml --shard {shard}")).ended(2, &["shard"]);
    }
}

#[test]
fn a_swept_brain_does_not_repeat_a_condition_that_it_was_swapped_out_of() {
    let desk = Desk::with(
        "scenario = 'fishery'\nconditions.a.seats = ['c', 'c', 'c', 'c', 'g']
        brains = { c.script = 'sustainable', g.script = 'fixed' }
        sweep = { 'brains.g.amount' = [10, 30], 'seats.Luke' = ['c', 'g'] }",
    );
    desk.run("run s.toml --out run").ended(0, &[]);
    let report = desk.report("run");
    let names: Vec<_> = report["conditions"].as_object().unwrap().keys().collect();
    assert_eq!(names, ["a[Luke=c]", "a[g.amount=10,Luke=g]", "a[g.amount=30,Luke=g]"]);
}
