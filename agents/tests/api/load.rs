//! How many calls are in flight, and when they start.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use commonweal_agents::api::ApiSettings;
use tempfile::TempDir;

use crate::mock::{Act, Call, Mock};
use crate::play::{Quiz, brain, play, play_in, settings};

fn slowly(call: &Call, milliseconds: u64) -> Act {
    thread::sleep(Duration::from_millis(milliseconds));
    call.say("Answer: 10")
}

fn span(server: &Mock) -> Duration {
    let calls = server.calls();
    calls[calls.len() - 1].at - calls[0].at
}

#[test]
fn calls_fill_the_concurrency_and_never_exceed_it() {
    let server = Mock::start(|call| slowly(call, 200));
    assert_eq!(play(ApiSettings { concurrency: Some(8), ..settings(&server) }, Quiz::number(), 32).tally.complete, 32);
    assert_eq!(server.calls().iter().map(|call| call.in_flight).max(), Some(8));
}

#[test]
fn concurrency_adapts_to_a_server_that_takes_few() {
    let server = Mock::start(|call| match call.in_flight {
        ..=4 => slowly(call, 20),
        _ => Act::error(429, "busy").header("retry-after-ms", 10),
    });
    assert_eq!(
        play(ApiSettings { concurrency: Some(64), ..settings(&server) }, Quiz::number(), 200).tally.complete,
        200
    );
    // At a steady 64 in flight, fifteen tries in sixteen would be refused.
    assert!(server.calls().len() < 400, "{}", server.calls().len());
}

#[test]
fn every_form_of_retry_after_is_obeyed() {
    let cases: [&[(&str, &str)]; 3] = [
        &[("retry-after", "1")],
        &[("retry-after-ms", "1000"), ("retry-after", "500")],
        &[("retry-after", "Tue, 05 Jan 2027 10:00:01 GMT"), ("date", "Tue, 05 Jan 2027 10:00:00 GMT")],
    ];
    for headers in cases {
        let server = Mock::start(move |call| match call.number {
            0 => headers.iter().fold(Act::error(429, "wait"), |act, (name, value)| act.header(name, value)),
            _ => call.say("Answer: 10"),
        });
        assert_eq!(
            play(ApiSettings { concurrency: Some(1), ..settings(&server) }, Quiz::number(), 2).tally.complete,
            2
        );
        let calls = server.calls();
        assert!(calls[1].at - calls[0].at >= Duration::from_secs(1), "the other call waits too: {headers:?}");
    }
}

#[test]
fn a_call_that_backs_off_gives_up_its_place_and_says_so() {
    let server = Mock::start(|call| match call.number {
        0 => Act::error(500, "oops").header("retry-after", 2),
        _ => call.say("Answer: 10"),
    });
    let brain = brain(ApiSettings { concurrency: Some(1), ..settings(&server) });
    let player = Arc::clone(&brain);
    let run = thread::spawn(move || play_in(TempDir::new().unwrap(), player, Quiz::number(), 4).tally);
    let mut notices = Vec::new();
    while !run.is_finished() {
        notices.extend(brain.waiting());
        thread::sleep(Duration::from_millis(20));
    }
    assert_eq!((run.join().unwrap().complete, brain.waiting()), (4, None));
    assert!(notices.iter().any(|notice| notice.starts_with("the server is failing, next try in ")), "{notices:?}");
    assert_eq!(server.calls().iter().map(|call| call.repeat).collect::<Vec<_>>(), [0, 0, 0, 0, 1]);
}

#[test]
fn limits_for_a_minute_space_the_calls() {
    let server = Mock::start(|call| call.say("Answer: 10"));
    let start = Instant::now();
    play(ApiSettings { requests_per_minute: Some(600), ..settings(&server) }, Quiz::number(), 6);
    assert!(start.elapsed() >= Duration::from_millis(500));

    // A call reserves 330 tokens and takes 39, and it is the 39 that count in the end.
    let server = Mock::start(|call| call.say("Answer: 10"));
    let start = Instant::now();
    play(ApiSettings { tokens_per_minute: Some(39 * 600), ..settings(&server) }, Quiz::number(), 6);
    assert!(start.elapsed() >= Duration::from_millis(480) && span(&server) < Duration::from_secs(3));
}
