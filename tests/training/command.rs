//! From a file of documents to a seat in a game, as a user types it.

use crate::MODEL;
use crate::support::commonweal;

#[test]
fn a_trained_adapter_takes_a_seat_and_bad_data_is_bad_input() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let run = |arguments: &[&str]| {
        let outcome = commonweal(folder.path(), arguments);
        (outcome.status, outcome.out + &outcome.err)
    };
    let train = ["train", "--model", MODEL, "--data", "d.jsonl", "--out", "a", "--rank", "2", "--length", "32"];

    write("d.jsonl", "{\"text\": \"Take ten tons.\"}\nTake more.\n");
    let (status, said) = run(&train);
    assert!(status == 2 && said.contains("d.jsonl: line 2"), "{said}");

    write("d.jsonl", &"{\"text\": \"Take ten tons.\"}\n".repeat(40));
    assert_eq!(run(&train).0, 0);
    assert!(std::fs::read_to_string(folder.path().join("a/loss.svg")).unwrap().contains("nats a token"));
    // A spreadsheet's copy is the same data, so the finished training is not refused as another.
    write("d.csv", &format!("\u{feff}ID;Text\r\n{}", "1;Take ten tons.\r\n".repeat(40)));
    assert_eq!(run(&train.map(|word| if word == "d.jsonl" { "d.csv" } else { word })).0, 0);

    // As PowerShell saves a study that is printed into a file.
    let study = format!("\u{feff}scenario = 'trust'\r\nbrains.tiny.model = '{MODEL}'");
    std::fs::write(folder.path().join("s.toml"), Vec::from_iter(study.encode_utf16().flat_map(u16::to_le_bytes)))
        .unwrap();
    let (status, said) = run(&["run", "s.toml", "--seat", "Trustor=a"]);
    assert!(status == 0 && said.contains("tiny+a"), "{said}");
}
