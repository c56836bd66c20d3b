//! What is sent, and what is refused before anything is.

use commonweal_agents::api::{ApiBrain, ApiSettings, ProbeError};
use commonweal_sim::Brain;
use serde_json::json;

use crate::mock::{Act, Mock};
use crate::play::{Quiz, brain, play, provider, settings};

fn server() -> Mock {
    Mock::start(|call| call.say("Answer: 10"))
}

#[test]
fn sampling_is_explicit_and_each_attempt_has_its_own_lasting_seed() {
    let server = Mock::start(|call| call.say("No idea."));
    for _ in 0..2 {
        assert_eq!(
            play(ApiSettings { url: server.url() + "/", ..settings(&server) }, Quiz::number(), 1).tally.invalid,
            1
        );
    }
    let calls = server.calls();
    let seeds: Vec<_> = calls.iter().map(|call| call.body["seed"].as_u64().unwrap()).collect();
    assert!(seeds[..3] == seeds[3..] && seeds[0] != seeds[1] && seeds[1] != seeds[2], "{seeds:?}");
    let content =
        "How many tons do you catch?\n\nReply with one line that has \"Answer:\" and a whole number from 0 to 100.";
    let expected = json!({
        "model": "mock", "temperature": 1.0, "top_p": 1.0, "max_tokens": 288, "seed": seeds[0],
        "messages": [{ "role": "user", "content": content }],
    });
    assert_eq!((&*calls[0].path, &calls[0].body), ("/v1/chat/completions", &expected));
    assert!(calls[1].prompt().contains("No idea.\nThat reply cannot be used: it does not settle on one number."));
}

#[test]
fn each_provider_gets_its_own_dialect() {
    let cases = [
        ("openai", json!({ "max_completion_tokens": 99, "max_tokens": null, "reasoning_effort": "none" })),
        ("vllm", json!({ "top_k": -1, "chat_template_kwargs": { "enable_thinking": false } })),
        ("llama-server", json!({ "max_tokens": 99, "top_k": 0, "min_p": 0.0 })),
        ("ollama", json!({ "max_tokens": 99, "reasoning_effort": "none", "chat_template_kwargs": null })),
        ("openrouter", json!({ "provider": { "require_parameters": true }, "reasoning": { "effort": "none" } })),
        ("anthropic", json!({ "top_p": null, "seed": null, "thinking": { "type": "disabled" } })),
        ("gemini", json!({ "seed": null, "top_k": null, "reasoning": null })),
    ];
    for (name, expected) in cases {
        let server = server();
        let set = ApiSettings {
            thinking: Some(false),
            max_tokens: Some(99),
            temperature: Some(0.7),
            ..provider(name, &server)
        };
        assert_eq!(play(set, Quiz::number(), 1).tally.complete, 1);
        let body = &server.calls()[0].body;
        assert_eq!(body["temperature"], 0.7);
        expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&body[key], value, "{name}: {key}"));
    }
}

#[test]
fn settings_that_cannot_be_honoured_are_refused() {
    let server = server();
    let at = |url: &str| ApiSettings { url: url.into(), ..settings(&server) };
    let cases = [
        (ApiSettings { top_k: Some(20), ..at("https://api.openai.com/v1") }, "`openai` cannot honour `top_k`"),
        (ApiSettings { top_k: Some(20), ..at("http://localhost:11434/v1") }, "`ollama` cannot honour `top_k`"),
        (ApiSettings { temperature: Some(1.5), ..provider("anthropic", &server) }, "above 1"),
        (ApiSettings { temperature: Some(f64::NAN), ..settings(&server) }, "`temperature`"),
        (ApiSettings { timeout_seconds: Some(-1.0), ..settings(&server) }, "`timeout_seconds`"),
        (ApiSettings { concurrency: Some(0), ..settings(&server) }, "`concurrency`"),
        (provider("olama", &server), "ollama"),
        (at("localhost:8000/v1"), "http://"),
        (at(&(server.url() + "/chat/completions")), "base URL"),
    ];
    for (settings, words) in cases {
        let refusal = ApiBrain::new(settings).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
    assert!(server.calls().is_empty());
}

#[test]
fn identity_is_what_decides_replies_and_not_how_they_travel() {
    let (here, there) = (server(), server());
    let identity = |settings| brain(settings).identity();
    let plain = identity(settings(&here));
    let moved = ApiSettings { temperature: Some(1.0), retries: Some(1), concurrency: Some(2), ..settings(&there) };
    assert_eq!(identity(moved), plain);
    for changed in [
        ApiSettings { model: "other".into(), ..settings(&here) },
        ApiSettings { top_p: Some(0.9), ..settings(&here) },
        ApiSettings { thinking: Some(true), ..settings(&here) },
        ApiSettings { max_tokens: Some(9), ..settings(&here) },
    ] {
        assert_ne!(identity(changed), plain);
    }
}

#[test]
fn a_probe_tells_a_refusal_from_an_outage() {
    let probe =
        |server: Mock| brain(ApiSettings { thinking: Some(false), retries: Some(0), ..settings(&server) }).probe();
    assert_eq!(probe(server()), Ok(None));
    let no_model = probe(Mock::start(|_| Act::error(404, "no such model")));
    assert_eq!(no_model, Err(ProbeError::Refused("the server refused the call (HTTP 404): no such model".into())));
    assert!(matches!(probe(Mock::start(|_| Act::error(401, "bad key"))), Err(ProbeError::Refused(_))));
    assert!(matches!(probe(Mock::start(|_| Act::error(503, "loading"))), Err(ProbeError::Unreachable(_))));
    let thinker = Mock::start(|call| {
        let mut completion = call.completion("OK");
        completion["choices"][0]["message"]["reasoning"] = "Hmm.".into();
        Act::json(200, completion)
    });
    assert_eq!(probe(thinker), Err(ProbeError::Refused("the model thinks although `thinking` is false".into())));
}

#[test]
fn a_raw_prompt_is_not_sent_as_a_chat() {
    let server = server();
    play(settings(&server), Quiz::Raw, 1).assert_failed("raw prompt");
    assert!(server.calls().is_empty());
}
