//! The reader on GPT replies that Mei, Xie, Yuan and Jackson (2024) collected and labelled.

use std::path::Path;

use commonweal_agents::reader::read;
use commonweal_sim::{Form, NumberForm};
use serde::Deserialize;

#[derive(Deserialize)]
struct Row {
    role: String,
    max: f64,
    text: String,
    /// Missing for a refusal.
    value: Option<f64>,
}

#[derive(Debug, Default)]
struct Score {
    right: usize,
    asked_again: usize,
    wrong: usize,
}

fn score<'a>(rows: impl Iterator<Item = &'a Row>, rewrite: fn(&str) -> String) -> Score {
    let mut score = Score::default();
    for row in rows {
        let form =
            Form::Number(NumberForm { min: 0.0, max: row.max, decimals: 2, or_none: false, whole: Some(row.max) });
        let name = if row.role == "banker" { "return" } else { "send" };
        match read(&rewrite(&row.text), name, &form).ok().and_then(|value| value.as_f64()) {
            reading if reading == row.value => score.right += 1,
            None => score.asked_again += 1,
            Some(_) => score.wrong += 1,
        }
    }
    score
}

#[test]
#[ignore = "needs the outside data in COMMONWEAL_DATA"]
fn nine_in_ten_are_read_right_and_at_most_one_in_fifty_wrong() {
    let folder = std::env::var("COMMONWEAL_DATA").expect("COMMONWEAL_DATA names the data folder");
    let lines = std::fs::read_to_string(Path::new(&folder).join("answers/answers_labelled.jsonl")).unwrap();
    let rows: Vec<Row> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(rows.len(), 180);
    for (half, first) in [("even rows", 0), ("odd rows", 1)] {
        let half_of_rows = || rows.iter().skip(first).step_by(2);
        // Our prompts do not ask for brackets, so the rules must not lean on them.
        let scores = [score(half_of_rows(), str::to_owned), score(half_of_rows(), |text| text.replace(['[', ']'], ""))];
        println!("{half}: {:?}; without brackets: {:?}", scores[0], scores[1]);
        for score in scores {
            assert!(score.right * 10 >= 90 * 9 && score.wrong * 50 <= 90, "{half}: {score:?}");
        }
    }
}
