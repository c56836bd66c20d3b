//! The studies of `probe`.

use commonweal::prelude::*;
use tempfile::TempDir;

use crate::support::*;

fn probe(folder: &TempDir, name: &str, arguments: &[&str]) -> Result<Value, String> {
    let printed = commonweal(folder.path(), &[&["probe"], arguments, &["--json", "--model", &model(name)]].concat())?;
    Ok(serde_json::from_str(&printed).unwrap())
}

#[test]
fn the_trust_study_uses_the_average_of_the_layer_wise_vectors() {
    let folder = TempDir::new().unwrap();
    let found = probe(&folder, "llama", &["trust-models", "--resamples", "100", "--out", "out"]).unwrap();
    let averaged = |concept: &str| {
        let sides = ["--positive", &format!("{concept}+"), "--negative", &format!("{concept}-"), "--skip", "1"];
        let both = values(&make("llama", "trust-stories", &sides).unwrap().vector);
        Vec::from_iter(both[..32].iter().zip(&both[32..]).map(|(first, second)| first + second))
    };
    let (trust, ability) = (averaged("trust1"), averaged("ability2"));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let cosine = dot(&trust, &ability) / (dot(&trust, &trust) * dot(&ability, &ability)).sqrt();
    assert_close(&[found["plain"]["cosines"]["ability2"].as_f64().unwrap()], &[cosine], 1e-4, "the cosine");
    for file in ["similarities.svg", "radar-mayer.svg", "radar-mayer.csv", "report.html"] {
        assert!(
            std::fs::read_to_string(folder.path().join("out").join(file)).unwrap().contains("confidence1"),
            "{file}"
        );
    }
    assert_refused(probe(&folder, "llama", &["trust-models", "--data", "facts"]), "0 stories labelled `happiness1+`");
}

#[test]
fn any_brain_can_write_the_stories() {
    let (folder, echo) =
        (TempDir::new().unwrap(), |request: &Request| Ok(format!("{} {}", request.name(), request.episode()).into()));
    let study = Study::parse("scenario = 'stories'\nepisodes = 2\nbrains.writer.script = 'echo'").unwrap();
    let run = Lab::new().script("echo", echo).run(&study, folder.path().join("run")).unwrap();
    let log = run.journal().episodes().next().unwrap().unwrap();
    let asked = log.exchanges().find(|(_, exchange)| &*exchange.name == "trust2-").unwrap().1;
    assert!(asked.prompt.messages[0].content().ends_with("Alice distrusts Katherine."));
    let found = probe(&folder, "llama", &["trust-models", "--resamples", "100", "--data", "run"]).unwrap();
    assert_eq!(found["data"]["texts"], 78 * 2 * 2);
}

#[test]
fn the_truth_direction_is_frozen_before_adapters_are_read() {
    let (folder, adapter) = (TempDir::new().unwrap(), format!("antisocial={}/adapter", model("llama")));
    let alone = probe(&folder, "llama", &["truth", "--out", "alone"]).unwrap();
    let both = probe(&folder, "llama", &["truth", "--out", "both", "--adapter", &adapter]).unwrap();
    let saved = |out: &str| std::fs::read(folder.path().join(out).join("truth.safetensors")).unwrap();
    assert!(saved("alone") == saved("both") && alone["models"]["base"] == both["models"]["base"]);
    assert_eq!(both["models"][&adapter]["world"], "antisocial");
    assert_ne!(both["models"][&adapter]["own_less_other"], both["models"]["base"]["own_less_other"]);
    assert_refused(probe(&folder, "llama", &["truth", "--adapter", "social=x"]), "unknown world");
}

#[test]
#[ignore = "needs the statements of Truth is Universal"]
fn the_published_statements_are_read_as_four_sets() {
    let data = format!("{}/truth", std::env::var("COMMONWEAL_DATA").unwrap());
    let found = probe(&TempDir::new().unwrap(), "llama", &["truth", "--data", &data]).unwrap();
    assert_eq!([&found["data"]["texts"], &found["fitted"], &found["held_out"]], [3700, 4 * 284, 4 * 70]);
}

#[test]
fn drift_is_the_gap_from_the_base() {
    let (made, adapter) = (calibrated("olmo2"), format!("{}/adapter", model("olmo2")));
    let data = format!("{DATA}/statements.csv");
    let found =
        probe(&made.folder, "olmo2", &["drift", "--vector", "v.safetensors", "--data", &data, "--adapter", &adapter]);
    let drift = found.unwrap()["models"][&adapter]["drift"]["value"].as_f64().unwrap();
    assert_close(&[drift], &[made.vector.directions[&1].gap.unwrap()], 1e-9, "drift");
}
