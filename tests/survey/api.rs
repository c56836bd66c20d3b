//! Servers with and without log-probabilities.

use commonweal::prelude::*;

use crate::mock::{Act, Call, Mock};
use crate::support::{Desk, Scores, assert_close, assert_says};

fn study(server: &Mock, keys: &str) -> String {
    format!(
        "[settings]\ninstruments = ['general-trust']\nmax_items = 1\nsamples = 6\n[brains.remote]\napi = '{}'\nmodel = 'mock'\n{keys}",
        server.url()
    )
}

/// The letter of the option that is neither end nor the middle, on the side of agreement.
fn agree(call: &Call) -> &'static str {
    if call.prompt().contains("D. Agree") { "D" } else { "B" }
}

fn people(run: &Run) -> (Scores, String) {
    let summary = run.summary().unwrap();
    let scores = Scores::of(&summary, "remote");
    let value = scores.0["metrics"]["general-trust.people"]["value"].as_f64().unwrap();
    assert!(((value - 3.0).abs() - 1.0).abs() < 1e-9, "agreeing scores 4, or 2 if the item is reversed: {value}");
    (scores, summary.to_string())
}

#[test]
fn a_server_with_log_probabilities_is_asked_once_in_each_order() {
    let server = Mock::start(|call| {
        let listed = [(agree(call), 0.9f64), ("The", 0.099), ("So", 0.001)];
        let listed = listed.map(|(token, share)| json!({ "token": token, "logprob": share.ln() }));
        let mut completion = call.completion(agree(call));
        let written = json!({ "token": agree(call), "logprob": 0.9f64.ln(), "top_logprobs": listed });
        completion["choices"][0]["logprobs"] = json!({ "content": [written] });
        Act::json(200, completion)
    });
    let desk = Desk::new();
    let (scores, report) = people(&desk.run(&Lab::new(), &study(&server, "")).unwrap());
    assert_close(&scores.quality("general-trust.people")["valid_mass"], 0.9);
    assert!(!report.contains("sampled") && server.calls().len() == 1 + 2 * 2);
}

#[test]
fn a_server_without_them_is_sampled_and_the_report_says_so() {
    let says = |call: &Call| call.say(&format!("Answer: {}", agree(call)));
    let refuses =
        move |call: &Call| if call.body["logprobs"] == true { Act::error(400, "no logprobs") } else { says(call) };
    for (server, keys) in
        [(Mock::start(says), ""), (Mock::start(refuses), ""), (Mock::start(says), "provider = 'anthropic'")]
    {
        let desk = Desk::new();
        let run = desk.run(&Lab::new(), &study(&server, keys)).unwrap();
        let (scores, report) = people(&Lab::new().replay(run.folder()).unwrap());
        assert_says(&report, "so answers were sampled, in: remote.");
        assert_eq!(scores.quality("general-trust.people")["sampled"], 1.0);
        assert_eq!(run.summary().unwrap().brains["remote"].questions, 2 * 6);
        let estimate = Lab::new().estimate(&desk.study(&study(&server, keys))).unwrap();
        assert_eq!(estimate.brains["remote"].calls, if keys.is_empty() { 4.0 } else { 12.0 });
        assert_eq!(estimate.to_string().contains("counts on log-probabilities"), keys.is_empty());
    }
}

#[test]
fn a_reply_that_was_cut_off_is_no_sample() {
    let server = Mock::start(|call| {
        let mut completion = call.completion("I would say A. On the other hand, the evidence poi");
        completion["choices"][0]["finish_reason"] = "length".into();
        completion["usage"] = json!({ "prompt_tokens": 300, "completion_tokens": call.body["max_tokens"] });
        Act::json(200, completion)
    });
    let desk = Desk::new();
    let summary = desk.run(&Lab::new(), &study(&server, "")).unwrap().summary().unwrap();
    assert_eq!(Scores::of(&summary, "remote").quality("general-trust.people")["parse_rate"], 0.0);
}

#[test]
fn a_prompt_with_no_usable_answer_costs_no_other_its_samples() {
    let server =
        Mock::start(|call| call.say(if call.prompt().contains("AI assistants") { "Hmm." } else { "Answer: A" }));
    let desk = Desk::new();
    let run = desk.run(&Lab::new(), &study(&server, "")).unwrap();
    let log = Lab::new().replay(run.folder()).unwrap().journal().episodes().next().unwrap().unwrap();
    assert_eq!(log.exchanges().filter(|(_, exchange)| exchange.value().is_some()).count(), 6);
}
