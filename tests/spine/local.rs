//! Local brains, on the tiny random checkpoints that the engine is tested with.

use commonweal::analysis::Table;
use commonweal::prelude::*;

use crate::refusals::assert_refused;
use crate::support::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/models/fixtures");

fn lakes(episodes: u32, window: u32) -> String {
    format!(
        "scenario = 'fishery'\nepisodes = {episodes}\nwindow = {window}
        settings = {{ months = 2, talk_turns = 2, reasoning_words = 2, talk_words = 2, note_words = 2 }}
        brains.tiny.model = '{FIXTURES}/llama'"
    )
}

/// The first reply of each seat, with the probability that it put on valid answers.
fn first_replies(run: &Run) -> Vec<(String, Option<f64>)> {
    let log = run.journal().episodes().next().unwrap().unwrap();
    let replies = log.exchanges().take(5).map(|(_, exchange)| &exchange.attempts[0].reply);
    replies.map(|reply| (reply.text.clone(), reply.valid_mass)).collect()
}

#[test]
fn invariant_five_a_lake_is_the_same_alone_and_in_a_batch() {
    let answers = |episodes, window| {
        let mut answers = rows(&play(&Lab::new(), &lakes(episodes, window)).0, Table::Answers);
        answers.retain(|row| row["episode"] != "3");
        answers
    };
    let alone = answers(2, 1);
    assert_eq!(alone, answers(3, 64));
    let catches: Vec<_> = alone.iter().filter(|row| row["question"] == "catch").collect();
    assert!(catches.len() >= 10);
    assert!(
        catches
            .iter()
            .all(|row| row["attempts"] == "1" && (0.0..=1.0).contains(&row["valid_mass"].parse::<f64>().unwrap()))
    );
}

#[test]
fn an_adapter_goes_to_its_seat_and_to_no_other() {
    let ((plain, _kept), folder) = (play(&Lab::new(), &lakes(1, 1)), folder());
    let swapped = study(&lakes(1, 1)).seat("Luke", &format!("{FIXTURES}/llama/adapter"));
    let swapped = Lab::new().run(&swapped, folder.path()).unwrap();
    let (plain_replies, swapped_replies) = (first_replies(&plain), first_replies(&swapped));
    assert_eq!(plain_replies[..4], swapped_replies[..4]);
    assert_ne!(plain_replies[4], swapped_replies[4]);
    assert!(
        rows(&swapped, Table::Answers).iter().all(|row| (row["seat"] == "Luke") == (row["brain"] == "tiny+adapter"))
    );

    let everyone = format!("{}\nbrains.tiny.adapter = '{FIXTURES}/llama/adapter'", lakes(1, 1));
    assert_eq!(first_replies(&play(&Lab::new(), &everyone).0)[4], swapped_replies[4]);
}

#[test]
fn a_run_does_not_resume_with_other_weights_under_the_same_name() {
    let (adapter, out) = (folder(), folder());
    for file in ["adapter_config.json", "adapter_model.safetensors"] {
        std::fs::copy(format!("{FIXTURES}/llama/adapter/{file}"), adapter.path().join(file)).unwrap();
    }
    let study = study(&format!("scenario = 'trust'\nbrains.tiny.model = '{FIXTURES}/llama'"));
    let study = study.seat("Trustor", adapter.path().to_str().unwrap());
    Lab::new().run(&study, out.path()).unwrap();

    let weights = adapter.path().join("adapter_model.safetensors");
    let mut bytes = std::fs::read(&weights).unwrap();
    let last_value = bytes.len() - 4;
    bytes[last_value] ^= 1;
    std::fs::write(weights, bytes).unwrap();
    assert!(Lab::new().run(&study, out.path()).unwrap_err().to_string().contains(".adapter` was"));
}

#[test]
fn a_range_too_long_to_list_is_still_always_valid() {
    let text = format!(
        "scenario = 'trust'\nepisodes = 8\nsettings.endowment = 250000\nbrains.tiny.model = '{FIXTURES}/llama'"
    );
    let answers = rows(&play(&Lab::new(), &text).0, Table::Answers);
    assert!(answers.len() >= 8 && answers.iter().all(|row| row["valid"] == "true" && row["attempts"] == "1"));
}

#[test]
fn missing_models_and_foreign_adapters_are_refused() {
    let with = |keys: &str| format!("scenario = 'trust'\n[brains.b]\n{keys}");
    assert_refused(&with("model = './nowhere'"), &[], &["line 3", "nowhere"]);
    assert_refused(&with("model = 'nobody/nothing'"), &[], &["line 3", "nobody/nothing"]);
    assert_refused(&with(&format!("model = '{FIXTURES}/llama'\nadapter = 'nowhere'")), &[], &["line 4", "no folder"]);
    assert_refused(
        &with(&format!("model = '{FIXTURES}/llama'\nadapter = '{FIXTURES}/gptj/adapter'")),
        &[],
        &["line 4", "gptj/adapter"],
    );
    assert_refused(&with(&format!("model = '{FIXTURES}/llama'\ntemperature = -1")), &[], &["line 4", "from 0 to 10"]);
}

#[test]
fn ask_gives_the_log_probabilities_that_transformers_and_peft_do() {
    let expected: Value =
        serde_json::from_slice(&std::fs::read(format!("{FIXTURES}/olmo2/expected.json")).unwrap()).unwrap();
    let (model, adapter) = (format!("{FIXTURES}/olmo2"), format!("{FIXTURES}/olmo2/adapter"));
    let options = expected["options"].as_array().unwrap().iter().flat_map(|text| ["--option", text.as_str().unwrap()]);
    let ask = ["ask", "--model", &model, "--raw", "--json", expected["prompt"].as_str().unwrap()];
    let ask: Vec<_> = ask.into_iter().chain(options).collect();
    for (extra, theirs) in [(&[][..], &expected["base"]), (&["--adapter", &adapter], &expected["adapted"])] {
        let ours: Value = serde_json::from_str(&commonweal(folder().path(), &[&ask, extra].concat()).out).unwrap();
        for (place, theirs) in theirs.as_array().unwrap().iter().enumerate() {
            let ours = ours["options"][place]["logprob"].as_f64().unwrap();
            assert!((ours - theirs.as_f64().unwrap()).abs() < 1e-3, "{ours} against {theirs}");
        }
    }
}
