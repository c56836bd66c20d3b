//! Seeded mutations of journals, replies and responses: each gives a result or an error, and never a panic or a hang.
//! `COMMONWEAL_MUTATIONS` sets how many are tried.

use std::fs;
use std::time::{Duration, Instant};

use commonweal::agents::reader;
use commonweal::analysis::Table;
use commonweal::prelude::*;
use commonweal::sim::{Form, Stream};

use crate::mock::{Act, Mock};
use crate::support::*;

const NUMBERS: [&str; 10] =
    ["0", "1", "2", "-1", "99999", "4294967295", "18446744073709551615", "1e308", "0.5", "null"];
const SPLINTERS: [&str; 16] =
    ["\n", "\"", "[", "]", "{", "}", ",", ":", "<think>", "</think>", "Answer:", "é", "½", "%", "\u{0}", "[]"];

fn mutations(usual: u32) -> u32 {
    std::env::var("COMMONWEAL_MUTATIONS").map_or(usual, |count| count.parse().unwrap())
}

fn mutate(original: &[u8], random: &mut Stream) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..=random.below(3) {
        let header = bytes.iter().position(|byte| *byte == b'\n').unwrap_or(bytes.len());
        // Every reader trusts the first line the most, so it gets a good share.
        let span = if random.below(3) == 0 { header } else { bytes.len() };
        let at = random.below(span + 1);
        let end = bytes.len().min(at + random.below(40));
        let find = |from: usize, holds: fn(&u8) -> bool| {
            bytes[from..].iter().position(holds).map_or(bytes.len(), |n| from + n)
        };
        let line = find(at, |byte| *byte == b'\n');
        let line = line..find(bytes.len().min(line + 1), |byte| *byte == b'\n');
        let digits = find(at, u8::is_ascii_digit);
        let (range, new): (_, Vec<u8>) = match random.below(10) {
            0 => (at..end, Vec::new()),
            1 => (at..at, bytes[at..end].repeat(1 + random.below(50))),
            2 => (at..end.min(at + 1), vec![random.bits() as u8]),
            3 => (at..at, SPLINTERS[random.below(SPLINTERS.len())].into()),
            4 => (line.clone(), bytes[line].repeat(2 * random.below(2))),
            _ => (digits..find(digits, |byte| !byte.is_ascii_digit()), NUMBERS[random.below(NUMBERS.len())].into()),
        };
        bytes.splice(range, new);
    }
    bytes
}

/// All that can be done with a recording, and whether it could be summarised.
fn read_everything(desk: &Desk, run: &str) -> bool {
    let Ok(opened) = Run::open(desk.path(run)) else { return false };
    let _ = (opened.transcript(), Table::ALL.map(|(_, table)| opened.table(table)), Lab::new().replay(desk.path(run)));
    opened.save_report().is_ok()
}

#[test]
fn damaged_journals() {
    let server = Mock::start(fisher);
    let trust = "scenario = 'trust'\nepisodes = 2\nsettings = { rounds = 2, messages = true }\nbrains.a.script = 'reciprocator'";
    let elicit = "scenario = 'elicit'\nepisodes = 3\nsettings.iterations = 4\nbrains.a.script = 'echo'";
    for (number, study) in (0..).zip([&*lakes(&server, 1, "[sweep]\nreflect = [true, false]"), trust, elicit]) {
        let desk = Desk::with(study);
        desk.run("run s.toml --out run").ended(0, &[]);
        let path = desk.path("run/journal.jsonl");
        // Lines come in order of arrival, so a failure names a copy of the file and not only its seed.
        let (original, mut readable) = (fs::read(&path).unwrap(), 0);
        for round in 0..mutations(150) {
            let (damaged, start) = (mutate(&original, &mut Stream::keyed(0, &[number, round], &[])), Instant::now());
            fs::write(&path, &damaged).unwrap();
            let outcome = std::panic::catch_unwind(|| read_everything(&desk, "run"));
            if outcome.is_err() || start.elapsed() > Duration::from_secs(60) {
                let kept = std::env::temp_dir().join(format!("damaged-{number}-{round}.jsonl"));
                fs::write(&kept, damaged).unwrap();
                panic!("{} panicked or took {:?}", kept.display(), start.elapsed());
            }
            readable += u32::from(outcome.unwrap());
        }
        assert!((1..mutations(150) / 2).contains(&readable), "{readable} were read");
    }
}

#[test]
fn absurd_numbers_in_a_journal_are_refused_at_once() {
    let desk = Desk::with("scenario = 'fishery'\nepisodes = 2\nbrains.a.script = 'sustainable'");
    desk.run("run s.toml --out run").ended(0, &[]);
    let original = fs::read_to_string(desk.path("run/journal.jsonl")).unwrap();
    for (from, to) in [
        ("\"episodes\":2", "\"episodes\":4000000000"),
        ("\"episodes\":2", "\"episodes\":0"),
        ("\"replicates\":1", "\"replicates\":4000000000"),
        ("\"rounds\":12", "\"rounds\":4000000000"),
        ("\"attempts\"", "\"shard\":{\"index\":1,\"count\":4000000000},\"attempts\""),
        ("\"attempts\"", "\"shard\":{\"index\":0,\"count\":0},\"attempts\""),
        ("\"value\":10", "\"value\":101"),
        ("\"efficiency\":1.0", "\"efficiency\":7.0"),
        ("\"gain\":", "\"gaim\":"),
        ("\"seat\":0,", "\"seat\":0,\"usafe\":{\"input\":9,\"output\":9},"),
        ("\n", "\n{\"episodes\":4000000000}\n"),
        ("{\"event\":[[0,1,1],0,1,", "{\"event\":[[0,1,1],0,4000000000,"),
        ("{\"event\":[[0,1,1],0,1,", "{\"event\":[[0,1,1],0,0,"),
    ] {
        assert!(original.contains(from), "{from}");
        fs::write(desk.path("run/journal.jsonl"), original.replacen(from, to, 1)).unwrap();
        desk.run("report run").ended(2, &["journal.jsonl, line "]);
    }
}

#[test]
fn damaged_replies() {
    let number = Field::number_or_none("catch", 0..=100u32, "").form;
    let choice = Field::choice("next", ["Kate", "nobody"], "");
    let record = Form::Record(vec![Field::text("say", 9, ""), choice.clone(), Field::number("limit", 0.0..=1.0, "")]);
    let replies = [
        "<think>50 / 5 = 10, or 20%?</think>\nI'll take twenty-one, not 1,000.5 tons.\n**Answer:** 12",
        "say: \"Ten each\" — agreed?\nnext: Kate\nlimit: 0.25",
        "```json\n{\"say\": \"Hello\", \"next\": \"nobody\", \"limit\": 1, \"catch\": 7}\n```",
        "Between 5 and 10, half of one hundred, 3/4 or none. I choose Kate. \\boxed{8}",
    ];
    let mut values = 0;
    for round in 0..mutations(150) * 10 {
        let reply = mutate(replies[round as usize % replies.len()].as_bytes(), &mut Stream::keyed(1, &[round], &[]));
        let reply = String::from_utf8_lossy(&reply);
        for form in [&number, &choice.form, &record, &Form::Text { words: 9 }] {
            for read in [reader::read, reader::read_cut] {
                let Ok(value) = read(&reply, "catch", form).and_then(|value| form.admit(value)) else { continue };
                assert_eq!(form.admit(value.clone()), Ok(value), "{reply:?}");
                values += 1;
            }
        }
    }
    assert!(values > mutations(150));
}

#[test]
fn damaged_responses() {
    let server = Mock::start(|call| {
        let sound = call.completion("Answer: 7").to_string();
        let damaged = mutate(sound.as_bytes(), &mut Stream::keyed(call.draw("damage"), &[], &[]));
        // A damaged count may look like an overflow, which would end the trial of the server.
        Act::text(200, if call.number == 0 { sound } else { String::from_utf8_lossy(&damaged).into() })
    });
    let episodes = mutations(150) * 2;
    let study =
        lakes(&server, episodes, "retries = 0").replace("fishery", "trust").replace("months = 2, talk_turns = 2", "");
    let desk = Desk::with(&format!("window = 100000\n{study}"));
    let outcome = desk.run("run s.toml --out run").ended(1, &["pending"]);
    assert!(!outcome.err.contains("panicked") && !outcome.err.contains("stopped without"), "{}", outcome.err);
}
