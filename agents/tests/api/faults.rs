//! A failing server never changes a result.

use std::time::{Duration, Instant};

use commonweal_agents::api::ApiSettings;
use serde_json::json;

use crate::mock::{Act, Call, Mock, faulty};
use crate::play::{Quiz, brain, play, play_in, settings};

/// A model whose reply depends on all that it is sent, and is sometimes unusable.
pub fn model(call: &Call) -> Act {
    let number = call.draw("reply") % 110;
    call.say(&if call.prompt().contains("say:") {
        format!("say: {number}\nnext: Kate")
    } else {
        format!("Answer: {number}")
    })
}

#[test]
fn a_faulted_run_equals_an_unfaulted_one() {
    let sound = Mock::start(model);
    let expected = play(settings(&sound), Quiz::Months(2), 30);
    assert!(expected.tally.pending == 0 && expected.exchanges().any(|exchange| exchange.attempts.len() > 1));
    let server = Mock::start(faulty(1, 20, model));
    let run = play(ApiSettings { timeout_seconds: Some(1.0), ..settings(&server) }, Quiz::Months(2), 30);
    assert_eq!((run.tally, run.episodes), (expected.tally, expected.episodes));
    assert!(server.calls().len() * 10 > sound.calls().len() * 11, "faults were met");
}

#[test]
fn a_run_that_lost_its_server_resumes_to_the_same_end() {
    let sound = Mock::start(model);
    let expected = play(settings(&sound), Quiz::Months(2), 10);
    let dying = Mock::start(|call| if call.number < 25 { model(call) } else { Act::HangUpAfter(Vec::new()) });
    let broken = play(ApiSettings { retries: Some(0), ..settings(&dying) }, Quiz::Months(2), 10);
    assert!(broken.tally.pending > 0 && broken.tally.invalid == 0, "{:?}", broken.tally);
    let resumed = play_in(broken.folder, brain(settings(&sound)), Quiz::Months(2), 10);
    assert_eq!(resumed.episodes, expected.episodes);
}

#[test]
fn an_exhausted_quota_or_a_wrong_key_stops_every_call_at_once() {
    let cases: [(fn() -> _, _); 5] = [
        (|| Act::json(429, json!({ "error": { "type": "insufficient_quota", "message": "pay" } })), "quota"),
        (|| Act::error(402, "no credit"), "quota"),
        (|| Act::json(200, json!({ "error": { "code": 402, "message": "no credit" } })), "quota"),
        (|| Act::error(429, "daily limit").header("retry-after", 3600), "a wait of 3600 s"),
        (|| Act::error(401, "who are you"), "key"),
    ];
    for (act, words) in cases {
        let server = Mock::start(move |_| act());
        play(ApiSettings { concurrency: Some(2), ..settings(&server) }, Quiz::number(), 200).assert_failed(words);
        assert!(server.calls().len() <= 2, "{words}");
    }
}

#[test]
fn a_dead_server_fails_the_whole_queue_and_not_each_call_in_turn() {
    let server = Mock::start(|_| Act::Stall);
    let impatient =
        ApiSettings { concurrency: Some(2), timeout_seconds: Some(0.1), retries: Some(1), ..settings(&server) };
    let start = Instant::now();
    play(impatient, Quiz::number(), 500).assert_failed("no reply within 0.1 s");
    assert!(server.calls().len() < 40 && start.elapsed() < Duration::from_secs(10), "{}", server.calls().len());
}

#[test]
fn one_call_that_always_fails_stops_no_other() {
    let server = Mock::start(|call| match call.number == 0 || call.repeat > 0 {
        true => Act::error(500, "bug").header("retry-after-ms", 0),
        false => call.say("Answer: 1"),
    });
    let run = play(ApiSettings { concurrency: Some(1), ..settings(&server) }, Quiz::number(), 50);
    assert_eq!((run.tally.complete, run.tally.pending), (49, 1));
    assert!(run.tally.failures[0].ends_with("the server failed (HTTP 500): bug (tried 8 times)"));
}

#[test]
fn an_endless_response_is_dropped() {
    let server = Mock::start(|_| Act::text(200, " ".repeat(33 << 20)));
    play(settings(&server), Quiz::number(), 1).assert_failed("over 32 MiB");
}
