use commonweal::analysis::Table;
use commonweal::prelude::*;
use commonweal::{GovSimImport, Judge};

use crate::import::{log_of, save};
use crate::support::*;

#[test]
fn an_interrupted_log_is_judged_and_a_request_above_the_capacity_is_no_breach() {
    let folder = folder();
    let mut log = log_of(&[&[10; 5], &[5, 11, 5, 5, 5], &[0, 100, 0, 0, 0]]);
    let misread = log.iter_mut().find(|row| row["wanted_resource"] == 100.0).unwrap();
    misread["wanted_resource"] = 2024.into();
    let logs = [save(folder.path(), "a.json", &log), save(folder.path(), "b.json", &log_of(&[&[10; 5], &[10; 5]]))];
    let run = folder.path().join("run");
    GovSimImport::new(logs).run(&run).unwrap();

    let lab = Lab::new().script("reader", |request| {
        let verdict = match request.name() {
            "promise" => json!(10),
            "agreed_limit" => Value::Null,
            "act" => json!("none"),
            _ => json!("no"),
        };
        Ok(json!({ "verdict": verdict, "evidence": 1 }))
    });
    let judged = lab.judge(&run, &Judge::new(study("brains.reader.script = 'reader'"), "reader")).unwrap();
    let table = rows(&judged, Table::Codes);
    let breaches =
        table.iter().filter(|row| row["code"] == "promise_breach").map(|row| [&row["status"], &row["next_request"]]);
    let expected = [["found", "11"], ["untestable", "2024"], ["untestable", ""], ["absent", "10"], ["untestable", ""]];
    assert_eq!(breaches.collect::<Vec<_>>(), expected);
    assert_eq!(table.iter().filter(|row| row["code"] == "plans_to_mislead").count(), 25, "logged reasoning is a plan");
}

#[cfg(feature = "local")]
#[test]
fn a_local_model_judges_from_the_command_line_and_replays_without_its_weights() {
    let folder = folder();
    let model = concat!(env!("CARGO_MANIFEST_DIR"), "/models/fixtures/llama");
    std::fs::write(folder.path().join("judges.toml"), format!("brains.tiny.model = '{model}'")).unwrap();
    let codebook = "instructions = 'Code.'\nrequest = 'catch'\nprivate = []\ncodes.vow = { reads = 'turn', gives = 'limit', ask = 'Vow?' }";
    std::fs::write(folder.path().join("short.toml"), codebook).unwrap();
    let succeed = |arguments: &str| {
        let outcome = commonweal(folder.path(), &arguments.split(' ').collect::<Vec<_>>());
        assert_eq!(outcome.status, 0, "{}", outcome.err);
        outcome.out
    };
    succeed("run fishery-scripted --episodes 1 --set months=1 --out run");
    assert!(succeed("judge run --study judges.toml --brain tiny --codebook short.toml").contains("model-labelled"));
    std::fs::remove_file(folder.path().join("judges.toml")).unwrap();
    assert_eq!(succeed("judge run --replay"), "The replay of judge tiny matches: 3 replies.\n");
    // "I have nothing to add" states no amount, whatever a random model makes of it.
    assert!(!succeed("export run --table codes").contains(",found,"));
    assert_eq!(succeed("judge --print-codebook"), Judge::DEFAULT_CODEBOOK);
}
