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
    write("s.toml", &format!("scenario = 'trust'\nbrains.tiny.model = '{MODEL}'"));
    let (status, said) = run(&["run", "s.toml", "--seat", "Trustor=a"]);
    assert!(status == 0 && said.contains("tiny+a"), "{said}");
}
