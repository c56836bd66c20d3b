//! Steering and probes in a study.

use std::collections::HashMap;

use commonweal::analysis::Table;
use commonweal::models::{BlockOutput, Hook};
use commonweal::prelude::*;

use crate::support::*;

/// Plays a short fishery, beside the vector, in which Luke's brain has these further keys.
fn play(lab: &Lab, made: &Made, out: &str, keys: &str) -> Result<Run, commonweal::Error> {
    let (path, model) = (made.folder.path().join("study.toml"), model("llama"));
    let study = format!(
        "scenario = 'fishery'\nepisodes = 2\nsettings = {{ months = 2, talk = false, reasoning_words = 0 }}
        conditions.one.seats = ['plain', 'plain', 'plain', 'plain', 'luke']
        brains.plain.model = '{model}'\n[brains.luke]\nmodel = '{model}'\n{keys}"
    );
    std::fs::write(&path, study).unwrap();
    lab.run(&Study::load(path)?, made.folder.path().join(out))
}

fn rows(run: &Run, table: Table) -> Vec<HashMap<String, String>> {
    csv::Reader::from_reader(run.table(table).unwrap().as_bytes()).deserialize().map(Result::unwrap).collect()
}

fn first_month(run: &Run) -> Vec<String> {
    rows(run, Table::Answers)[..5].iter().map(|row| row["valid_mass"].clone()).collect()
}

#[derive(Serialize, Deserialize)]
struct Shift {
    by: f32,
}

struct Shifted(f32, String);

impl Hook for Shifted {
    fn content_hash(&self) -> &str {
        &self.1
    }

    fn after_block(&self, output: BlockOutput<'_>) {
        output.rows.iter_mut().step_by(output.width).for_each(|value| *value += self.0);
    }
}

#[test]
fn steering_reaches_its_seat_alone_and_watching_changes_nothing() {
    let lab = Lab::new().hook("shift", |Shift { by }, _| Ok(Shifted(*by, format!("shift {by}"))));
    let made = calibrated("llama");
    let month = |out, keys| first_month(&play(&lab, &made, out, keys).unwrap());
    let plain = month("plain", "");
    assert_eq!(plain, month("zero", "steer = [{ vector = 'v.safetensors', scale = 0 }]"));
    assert_eq!(plain, month("watched", "probes = [{ vector = 'v.safetensors' }]"));
    for steered in [
        month("added", "steer = [{ vector = 'v.safetensors', layers = [0], scale = 2.0 }]"),
        month("own", "steer = [{ hook = 'shift', by = 3.0 }]"),
    ] {
        assert!(plain[..4] == steered[..4] && plain[4] != steered[4]);
    }
}

#[test]
fn a_run_resumes_by_the_vectors_content_and_replays_without_it() {
    let (lab, made) = (Lab::new(), calibrated("llama"));
    let keys = |file| format!("steer = {{ vector = '{file}', scale = 1 }}");
    let run = play(&lab, &made, "run", &keys("v.safetensors")).unwrap();
    std::fs::rename(&made.file, made.folder.path().join("moved")).unwrap();
    lab.replay(run.folder()).unwrap();
    play(&lab, &made, "run", &keys("moved")).unwrap();
    made.vector.randomised(1).save(&made.file).unwrap();
    assert_refused(play(&lab, &made, "run", &keys("v.safetensors")), "brains.luke.steer.vector");
}

#[test]
fn bad_steering_is_refused_before_a_run_starts() {
    let (made, other) = (make("llama", &format!("{DATA}/statements.csv"), &[]).unwrap(), calibrated("qwen3"));
    for (keys, cause) in [
        (&*format!("steer = [{{ vector = '{}', scale = 1 }}]", other.file.display()), "a vector of another model"),
        ("steer = [{ vector = 'v.safetensors', scale = 1, layer = 1 }]", "the nearest is `layers`"),
        ("steer = [{ vector = 'v.safetensors', scale = 1, layers = [2] }]", "no block 2"),
        ("steer = [{ vector = 'v.safetensors' }]", "missing key `scale`"),
        ("steer = [{ vector = 'v.safetensors', mode = 'cap' }]", "has no floor"),
        ("steer = [{ vector = 'v.safetensors', scale = 1, unit = 'gap' }]", "has no gap"),
        ("steer = [{ hook = 'shift' }]", "unknown hook"),
        ("probes = [{ vector = 'v.safetensors' }, { vector = 'v.safetensors' }]", "two probes are named"),
    ] {
        assert_refused(play(&Lab::new(), &made, "run", keys), cause);
        assert!(!made.folder.path().join("run").exists());
    }
}

#[test]
fn readings_are_journalled_exported_and_plotted_beside_the_stock() {
    let made = calibrated("llama");
    let keys = "steer = { vector = 'v.safetensors', mode = 'cap', floor = 100 }
        probes = [{ vector = 'v.safetensors', name = 'trust' }]";
    let run = play(&Lab::new(), &made, "run", keys).unwrap();
    let readings = rows(&Lab::new().replay(run.folder()).unwrap(), Table::Readings);
    assert!(readings.len() >= 6 && readings.iter().all(|row| row["seat"] == "Luke"));
    let summary = run.summary().unwrap();
    let read = |name: &str| summary.conditions["one"].details["readings"][name]["Luke"]["value"].as_f64().unwrap();
    assert_close(&[read("trust"), read("cap:prompt"), read("cap:reply")], &[100.0, 1.0, 1.0], 1e-3, "readings");
    let figures = summary.sections.iter().flat_map(|section| &section.figures);
    assert_eq!(Vec::from_iter(figures.map(|figure| &figure.name)), ["watch-trust-one", "watch-stock-one"]);
}

#[test]
fn a_dose_sweep_is_plotted_beside_a_random_direction() {
    let made = calibrated("llama");
    let study = Lab::new().find_study("dose").unwrap().set("episodes", 3).unwrap();
    let study = study.set("brains.steered.model", model("llama")).unwrap();
    let study = study.set("brains.steered.steer.vector", made.file.to_str().unwrap()).unwrap();
    let summary = Lab::new().run(&study, made.folder.path().join("run")).unwrap().summary().unwrap();
    let figure = &summary.sections[0].figures[0];
    let (real, random) = (&figure.layers[0], &figure.layers[2]);
    assert_eq!(
        [&figure.name, &real.label, &random.label],
        ["dose-sent", "sender, the vector", "sender, random direction 1"]
    );
    assert_eq!(real.points[2], random.points[2]);
    let strongest = summary.conditions.iter().find(|(name, _)| name.ends_with("scale=8,steered.steer.random=0]"));
    assert_eq!(real.points[4], (8.0, strongest.unwrap().1.metrics["sent"].value.unwrap()));
}
