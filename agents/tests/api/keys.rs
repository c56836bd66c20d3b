//! A key goes only to the host that it was set for, and never into anything that is written down.

use std::process::Command;

use commonweal_agents::api::{ApiBrain, ApiSettings};
use commonweal_sim::Brain;
use serde_json::json;

use crate::mock::{Act, Mock};
use crate::play::{Quiz, brain, play, settings};

const KEY: &str = "sk-test/0123456789abcdefghij";

/// A test cannot safely set its own environment, so it runs itself again in a process that has the keys.
fn with_keys(test: impl FnOnce()) {
    if std::env::var_os("TEST_KEY").is_some() {
        return test();
    }
    let proxy = Mock::start(|call| call.say("Answer: 1"));
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]);
    command.envs([("TEST_KEY", KEY), ("OPENAI_API_KEY", KEY), ("OPENAI_ORG_ID", KEY), ("PLACEHOLDER", "10")]);
    command.env("BROKEN_KEY", format!("{KEY}\nX-More: 1")).env_remove("NO_PROXY").env_remove("no_proxy");
    command.envs(["HTTP_PROXY", "http_proxy", "ALL_PROXY", "OPENAI_BASE_URL"].map(|name| (name, proxy.url())));
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}");
    assert!(proxy.calls().is_empty());
}

fn keyed(variable: &str, server: &Mock) -> ApiSettings {
    ApiSettings { api_key_env: Some(variable.into()), retries: Some(0), ..settings(server) }
}

#[track_caller]
fn assert_no_key(text: &str) {
    assert!((0..=KEY.len() - 8).all(|at| !text.contains(&KEY[at..at + 8])), "{text}");
}

#[test]
fn only_the_named_key_is_sent() {
    with_keys(|| {
        let server = Mock::start(|call| call.say("Answer: 10"));
        play(settings(&server), Quiz::number(), 1);
        play(keyed("TEST_KEY", &server), Quiz::number(), 1);
        let calls = server.calls();
        assert_no_key(&format!("{:?}", calls[0]));
        assert_eq!(calls[0].headers.get("authorization"), None);
        assert_eq!(calls[1].headers["authorization"], format!("Bearer {KEY}"));
    });
}

#[test]
fn a_redirect_is_not_followed() {
    with_keys(|| {
        let elsewhere = Mock::start(|call| call.say("Answer: 10"));
        let target = elsewhere.url() + "/chat/completions";
        let server = Mock::start(move |_| Act::text(307, "").header("location", &target));
        play(keyed("TEST_KEY", &server), Quiz::number(), 1).assert_failed("redirects");
        assert!(elsewhere.calls().is_empty());
    });
}

#[test]
fn a_key_that_the_server_echoes_is_written_nowhere() {
    with_keys(|| {
        let server = Mock::start(|call| {
            let escaped = |body: serde_json::Value| body.to_string().replace('/', "\\/");
            match call.number % 7 {
                0 => Act::text(200, escaped(call.completion(&format!("Your key is {KEY}.")))),
                1 => Act::error(400, &format!("Incorrect key {}***", &KEY[..14])),
                2 => Act::text(500, format!("{}{KEY}", "x".repeat(350))),
                3 => Act::text(200, format!("<html>{KEY}</html>")),
                4 => Act::json(200, json!({ KEY: KEY })),
                5 => Act::text(200, escaped(json!({ "error": { "detail": KEY } }))),
                _ => Act::HangUpAfter(format!("{KEY}\r\n\r\n").into()),
            }
        });
        let run = play(keyed("TEST_KEY", &server), Quiz::Text, 7);
        assert_eq!((run.tally.pending, &*run.replies()[0].text), (6, "Your key is [key]."));
        for file in std::fs::read_dir(run.folder.path()).unwrap() {
            assert_no_key(&std::fs::read_to_string(file.unwrap().path()).unwrap());
        }
        let brain = brain(keyed("TEST_KEY", &server));
        let probes: Vec<_> = (0..7).map(|_| brain.probe()).collect();
        assert_no_key(&format!("{:?} {brain:?} {} {probes:?}", run.tally, brain.identity()));
    });
}

#[test]
fn a_placeholder_key_does_not_change_a_reply() {
    with_keys(|| {
        let server = Mock::start(|call| call.say("Answer: 100"));
        assert_eq!(play(keyed("PLACEHOLDER", &server), Quiz::number(), 1).replies()[0].reading, Ok(json!(100)));
    });
}

#[test]
fn a_misplaced_or_broken_key_is_refused_without_being_repeated() {
    with_keys(|| {
        let server = Mock::start(|call| call.say("Answer: 10"));
        let at = |url: String| ApiSettings { url, ..settings(&server) };
        for (settings, words) in [
            (keyed("BROKEN_KEY", &server), "`BROKEN_KEY` holds"),
            (keyed("NO_SUCH_KEY", &server), "`NO_SUCH_KEY` is not set"),
            (keyed(KEY, &server), "is not set"),
            (at(server.url().replace("//", &format!("//me:{}@", &KEY[8..]))), "`api_key_env`"),
            (at(format!("{}?key={KEY}", server.url())), "`api_key_env`"),
        ] {
            let refusal = ApiBrain::new(settings).unwrap_err();
            assert!(refusal.contains(words), "{refusal}");
            assert_no_key(&refusal);
        }
    });
}
