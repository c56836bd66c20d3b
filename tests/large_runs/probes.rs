//! The trial call before a run, and the waits that a run shows.

use std::fs;

use commonweal::prelude::*;

use crate::mock::{Act, Call, Mock};
use crate::support::*;

/// A server whose probe starts with "Cat" as often as `cat` says, and otherwise with "Dog".
fn weights(cat: impl Fn(&Call) -> f64 + Send + Sync + 'static) -> Mock {
    Mock::start(move |call| {
        let mut completion = call.completion(&words(call));
        if call.body["logprobs"] == true {
            let listed = [("Cat", cat(call)), ("Dog", 1.0 - cat(call))];
            let listed = listed.map(|(token, share)| json!({ "token": token, "logprob": share.ln() }));
            completion["choices"][0]["logprobs"] = json!({ "content": [{ "token": "Cat", "top_logprobs": listed }] });
        }
        Act::json(200, completion)
    })
}

#[test]
fn other_weights_under_the_same_name_stop_a_resume_and_a_fork() {
    let (first, noisy, other) = (weights(|_| 0.6), weights(|_| 0.55), weights(|_| 0.2));
    let desk = Desk::with(&lakes(&first, 1, ""));
    desk.run("run s.toml --out run").ended(0, &[]);
    desk.rewrite(&lakes(&noisy, 2, ""));
    desk.run("run s.toml --out run").ended(0, &[]);

    let resolved = desk.path("run/study.resolved.toml");
    fs::write(&resolved, fs::read_to_string(&resolved).unwrap().replace(&noisy.url(), &other.url())).unwrap();
    desk.run("fork run --at 2 --out fork").ended(2, &["other weights", "run/fingerprints.json"]);
    desk.rewrite(&lakes(&other, 3, ""));
    desk.run("run s.toml --out run").ended(2, &["brain `remote`, model `mock`", "other weights", "40%"]);
    assert!(other.calls().iter().all(is_probe));
    fs::remove_file(desk.path("run/fingerprints.json")).unwrap();
    desk.run("run s.toml --out run").ended(0, &[]);
}

#[test]
fn an_adapter_that_answers_like_its_base_is_pointed_out() {
    let server = weights(|call| if call.body["model"] == "applied" { 0.57 } else { 0.6 });
    let study = lakes(&server, 1, "").replace("'mock'", "['base', 'applied', 'ignored']");
    let err = Desk::with(&study).run("run s.toml").ended(0, &["model `ignored` answers just like model `base`"]).err;
    assert_eq!(err.matches("just like").count(), 1, "{err}");
}

#[test]
fn llama_server_is_told_its_adapter_by_id() {
    let server = Mock::start(fisher);
    Desk::with(&lakes(&server, 1, "lora = 2")).run("run s.toml").ended(2, &["cannot honour `lora`"]);
    Desk::with(&lakes(&server, 1, "lora = 2\nprovider = 'llama-server'")).run("run s.toml").ended(0, &[]);
    assert!(server.calls().iter().all(|call| call.body["lora"] == json!([{ "id": 2, "scale": 1.0 }])));
}

#[test]
fn records_can_be_held_to_a_schema() {
    let server = Mock::start(|call| match &call.body["response_format"]["json_schema"]["schema"]["properties"] {
        Value::Null => call.say("Answer: 10"),
        talk if talk["next"]["enum"].is_array() => call.say(r#"{"say": "Hello.", "next": "nobody"}"#),
        _ => call.say(r#"{"note": "Calm.", "plan": "Ten.", "limit": null}"#),
    });
    let desk = Desk::with(&lakes(&server, 1, "json_schema = true"));
    desk.run("run s.toml --out run").ended(0, &[]);
    assert_eq!(server.count(), 1 + 2 * (5 + 1 + 5), "nothing is asked again");
    desk.run("run s.toml --out run --set brains.remote.json_schema=false").ended(2, &["json_schema` was true"]);
    desk.run("run s.toml --set brains.remote.provider=anthropic").ended(2, &["cannot honour `json_schema`"]);
}

#[test]
fn a_server_that_refuses_log_probabilities_is_still_used() {
    let server = Mock::start(|call| if call.body["logprobs"] == true { Act::error(400, "no") } else { fisher(call) });
    Desk::with(&lakes(&server, 1, "")).run("run s.toml").ended(0, &[]);
}

#[test]
fn a_misspelt_model_does_not_claim_the_folder() {
    let server = Mock::start(|call| if call.body["model"] == "mock" { fisher(call) } else { Act::error(404, "who?") });
    let desk = Desk::with(&lakes(&server, 1, PRICED));
    desk.run("run s.toml --out run --set brains.remote.model=mokc").ended(2, &["model `mokc`", "who?"]);
    assert!(!desk.path("run").exists());
    desk.run("run s.toml --out run").ended(0, &[]);
}

#[test]
fn a_model_that_could_not_be_checked_is_asked_nothing() {
    let server = Mock::start(|call| if is_probe(call) { Act::error(503, "loading") } else { fisher(call) });
    let desk = Desk::with(&lakes(&server, 2, "retries = 0"));
    desk.run("run s.toml --out run").ended(1, &["2 episodes are pending", "loading"]);
    assert_eq!(server.count(), 1);
}

#[test]
fn a_finished_run_and_a_changed_study_need_no_server() {
    let server = Mock::start(fisher);
    let desk = Desk::with(&lakes(&server, 2, ""));
    let figures = desk.run("run s.toml --out run").ended(0, &[]).out;
    let (calls, journal) = (server.count(), fs::read(desk.path("run/journal.jsonl")).unwrap());
    assert_eq!(desk.run("run s.toml --out run").ended(0, &[]).out, figures);
    desk.run("run s.toml --out run --set months=3").ended(2, &["months` was 2 and is now 3"]);
    desk.run("run s.toml --out run --set brains.remote.model=adapter")
        .ended(2, &["was \"mock\" and is now \"adapter\""]);
    assert!(server.count() == calls && fs::read(desk.path("run/journal.jsonl")).unwrap() == journal);
}

#[test]
fn a_wait_is_shown_while_no_reply_comes() {
    for first_refused in [0, 1] {
        let server = Mock::start(move |call| match call.number == first_refused {
            true => Act::error(429, "later").header("retry-after", 3),
            false => fisher(call),
        });
        let desk = Desk::with(&lakes(&server, 1, "concurrency = 1"));
        desk.run("run s.toml").ended(0, &["rate limited, next try in "]);
    }
}
