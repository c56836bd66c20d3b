//! A tiny local model, with adapters and under steering.

use std::fs;
use std::process::Command;

use commonweal::analysis::Table;
use commonweal::prelude::*;

use crate::support::{Desk, Scores, assert_close, assert_says};

const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/models/fixtures/llama");

fn commonweal(desk: &Desk, arguments: &[&str]) -> String {
    let output =
        Command::new(env!("CARGO_BIN_EXE_commonweal")).current_dir(desk.path("")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn adapters_are_named_on_the_command_line_and_a_transfer_is_an_exact_expectation() {
    let desk = Desk::new();
    let instrument = "{ from = 'trust-game', max_items = 2, questions.expected.when.record = 'none', questions.sent.when = { record = 'none' }, scores = [{ name = 'sent', of = 'sent' }] }";
    desk.study(&format!("settings.instruments = [{instrument}]\nbrains.base.model = '{MODEL}'"));
    fs::create_dir(desk.path("other")).unwrap();
    let config = fs::read_to_string(format!("{MODEL}/adapter/adapter_config.json")).unwrap();
    let mut config: Value = serde_json::from_str(&config).unwrap();
    config["lora_alpha"] = 1.into();
    fs::write(desk.path("other/adapter_config.json"), config.to_string()).unwrap();
    fs::copy(format!("{MODEL}/adapter/adapter_model.safetensors"), desk.path("other/adapter_model.safetensors"))
        .unwrap();
    let seeds = format!("tuned={MODEL}/adapter,other");
    assert_says(&commonweal(&desk, &["run", "study.toml", "--adapter", &seeds, "--out", "run"]), "minus base");
    let run = Lab::new().replay(desk.path("run")).unwrap();
    let summary = run.summary().unwrap();
    assert_eq!(summary.conditions["tuned"].replicates, 2);
    assert_ne!(Scores::of(&summary, "tuned").0["difference"]["metrics"]["trust-game.sent"]["value"], 0.0);

    let table = run.table(Table::Answers).unwrap();
    let rows = csv::Reader::from_reader(table.as_bytes()).into_records().map(Result::unwrap);
    let expectation = |row: csv::StringRecord| {
        let shares: Vec<f64> = serde_json::from_str(&row[7]).unwrap();
        (0..).zip(shares).map(|(dollars, share)| f64::from(dollars) * share).sum::<f64>()
    };
    let sent: Vec<_> = rows.filter(|row| &row[0] == "base" && &row[6] == "trust-game.sent").map(expectation).collect();
    assert_eq!(sent.len(), 8);
    assert_close(
        &Scores::of(&summary, "base").0["metrics"]["trust-game.sent"]["value"],
        sent.iter().sum::<f64>() / 8.0,
    );
}

#[test]
fn a_dose_sweep_plots_endorsement_beside_a_random_direction() {
    let desk = Desk::new();
    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/steering/fixtures/statements.csv");
    commonweal(&desk, &["vector", "--model", MODEL, "--data", data, "--out", "trusting.safetensors"]);
    let model = format!("brains.steered.model={MODEL}");
    commonweal(&desk, &["run", "dose-endorsement", "--set", &model, "--set", "max_items=2", "--out", "run"]);
    let summary = Run::open(desk.path("run")).unwrap().summary().unwrap();
    let figure = &summary.sections[0].figures[1];
    let (real, random) = (&figure.layers[0], &figure.layers[2]);
    let names = ["dose-endorsement.antisocial", "steered, the vector", "steered, random direction 1"];
    assert_eq!([&figure.name, &real.label, &random.label], names);
    assert!(real.points[2] == random.points[2] && real.points[4] != random.points[4]);
}
