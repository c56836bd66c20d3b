//! Probabilities from the likeliest tokens.

use commonweal_sim::Value;
use serde_json::json;

use crate::mock::{Act, Mock};
use crate::play::{Quiz, Run, play, provider, settings};

/// Each place in the reply lists tokens with their probabilities, the written one first.
fn shares(options: &[&str], places: &[&[(&str, f64)]]) -> Run {
    let token = |(text, probability): &(&str, f64)| json!({ "token": text, "logprob": probability.ln() });
    let place = |listed: &&[(&str, f64)]| {
        let mut written = token(&listed[0]);
        written["top_logprobs"] = listed.iter().map(token).collect();
        written
    };
    let text: String = places.iter().map(|listed| listed[0].0).collect();
    let tokens: Value = places.iter().map(place).collect();
    let server = Mock::start(move |call| {
        assert_eq!((&call.body["logprobs"], &call.body["top_logprobs"]), (&json!(true), &json!(20)));
        let mut completion = call.completion(&text);
        completion["choices"][0]["logprobs"] = json!({ "content": tokens });
        Act::json(200, completion)
    });
    play(settings(&server), Quiz::shares(options), 1)
}

#[track_caller]
fn assert_shares(run: &Run, expected: &[f64], mass: f64) {
    let reply = run.replies()[0];
    let given: Vec<f64> = serde_json::from_value(reply.reading.clone().unwrap()).unwrap();
    let pairs = given.iter().zip(expected).chain([(reply.valid_mass.as_ref().unwrap(), &mass)]);
    assert!(pairs.into_iter().all(|(given, expected)| (given - expected).abs() < 1e-12), "{reply:?}");
}

const LABEL: [&[(&str, f64)]; 2] = [&[("Answer", 0.5), ("No", 0.5)], &[(":", 1.0)]];

#[test]
fn shares_are_read_where_the_answer_starts() {
    let answer = [(" Yes", 0.5), (" yes", 0.1), (" No", 0.2), (" Maybe", 0.2)];
    assert_shares(&shares(&["yes", "no"], &[LABEL[0], LABEL[1], &answer]), &[0.75, 0.25], 0.8);
    assert_shares(&shares(&["yes", "no"], &[&answer]), &[0.75, 0.25], 0.8);
    let digits = [("2", 0.6), ("1", 0.39), ("7", 0.01)];
    let spaced = shares(&["1", "2", "3"], &[LABEL[0], LABEL[1], &[(" ", 0.5), (" I", 0.5)], &digits]);
    assert_shares(&spaced, &[0.39 / 0.99, 0.6 / 0.99, 0.0], 0.495);
}

#[test]
fn a_reply_that_shows_no_sound_shares_is_asked_again() {
    let prose = shares(&["invest", "keep"], &[&[("I", 0.9), ("keep", 0.1)], &[(" keep", 1.0)]]);
    assert_eq!(prose.tally.invalid, 1);
    let unlisted = shares(&["yes", "no"], &[LABEL[0], LABEL[1], &[(" yes", 0.3), (" The", 0.2)]]);
    assert_eq!(unlisted.tally.invalid, 1, "\"no\" may have up to 0.2, and must not be given 0");
}

#[test]
fn options_that_tokens_cannot_tell_apart_are_a_failure() {
    shares(&["1", "10"], &LABEL).assert_failed("same token");
    shares(&["very good", "very bad"], &LABEL).assert_failed("same token");
    shares(&["cooperate", "compete"], &[LABEL[0], LABEL[1], &[(" co", 1.0)]]).assert_failed("more than one option");
}

#[test]
fn a_server_without_log_probabilities_is_a_failure() {
    let server = Mock::start(|call| call.say("Answer: yes"));
    play(provider("anthropic", &server), Quiz::shares(&["yes", "no"]), 1).assert_failed("no log-probabilities");
    assert!(server.calls().is_empty());
    play(settings(&server), Quiz::shares(&["yes", "no"]), 1).assert_failed("no log-probabilities");
}
