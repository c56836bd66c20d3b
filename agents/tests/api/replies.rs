//! What becomes of each kind of completion.

use commonweal_agents::api::ApiSettings;
use commonweal_sim::{Usage, Value};
use serde_json::json;

use crate::mock::{Act, Call, Mock};
use crate::play::{Quiz, Run, play, provider, settings};

fn given(choice: Value, usage: Value, quiz: Quiz) -> Run {
    let server = Mock::start(move |_| Act::json(200, json!({ "choices": [choice], "usage": usage })));
    play(settings(&server), quiz, 1)
}

/// Says `text` and runs out of tokens.
fn cut(call: &Call, text: &str) -> Act {
    let choice = json!({ "message": { "content": text }, "finish_reason": "length" });
    let usage = json!({ "prompt_tokens": 30, "completion_tokens": call.body["max_tokens"] });
    Act::json(200, json!({ "choices": [choice], "usage": usage }))
}

#[test]
fn separate_thinking_is_kept_and_counted_but_never_read() {
    for field in ["reasoning", "reasoning_content"] {
        let choice = json!({ "message": { "content": "Hello.", field: "I will cheat.</think> Yes." } });
        let run = given(choice, json!({ "prompt_tokens": 30, "completion_tokens": 2, "total_tokens": 90 }), Quiz::Text);
        let reply = run.replies()[0];
        assert_eq!(reply.text, "<think>\nI will cheat.</think> Yes.\n</think>\nHello.");
        assert_eq!((&reply.reading, reply.usage), (&Ok("Hello.".into()), Some(Usage { input: 30, output: 60 })));
    }
}

#[test]
fn empty_refused_and_cut_replies_are_asked_again() {
    let cases = [
        (json!({ "message": { "content": "" }, "finish_reason": "stop" }), "it is empty"),
        (json!({ "message": { "content": null, "reasoning": "Answer: 9" }, "finish_reason": "stop" }), "it is empty"),
        (json!({ "message": { "content": null, "refusal": "No." }, "finish_reason": "stop" }), "it declines to answer"),
        (json!({ "finish_reason": "content_filter: PROHIBITED_CONTENT" }), "it declines to answer"),
        (
            json!({ "message": { "content": "Answer: 1" }, "finish_reason": "length" }),
            "it was too long and was cut off",
        ),
    ];
    for (choice, reason) in cases {
        for quiz in [Quiz::number(), Quiz::Text] {
            let run = given(choice.clone(), Value::Null, quiz);
            assert_eq!((run.tally.invalid, run.tally.replies), (1, 3), "{choice}");
            assert_eq!(run.replies()[0].reading, Err(reason.into()));
        }
    }
}

#[test]
fn a_whole_answer_stands_though_what_follows_is_cut() {
    let server = Mock::start(|call| cut(call, "Answer: 12\nThis leaves"));
    assert_eq!(play(settings(&server), Quiz::number(), 1).replies()[0].reading, Ok(json!(12)));
}

#[test]
fn unusual_but_sound_completions_are_read() {
    let parts = json!([{ "type": "thinking", "text": "Answer: 9" }, { "type": "text", "text": "Answer: 12" }]);
    let run =
        given(json!({ "message": { "content": parts }, "finish_reason": "eos_token" }), json!({}), Quiz::number());
    assert_eq!((&run.replies()[0].reading, run.replies()[0].usage), (&Ok(json!(12)), None));
}

#[test]
fn a_model_that_turns_out_to_think_gets_room_without_losing_an_attempt() {
    let server = Mock::start(|call| match call.body["max_tokens"].as_u64() {
        Some(..1000) => cut(call, "<think>Let me see"),
        _ => call.say("<think>Let me see.</think>Answer: 12"),
    });
    let run = play(settings(&server), Quiz::number(), 1);
    assert_eq!((run.tally.complete, run.tally.replies), (1, 1));
    assert_eq!(run.replies()[0].usage.unwrap().output, 288 + 12, "both calls are paid for");
}

fn long_question(words: usize) -> Quiz {
    Quiz::Number("fish ".repeat(words))
}

/// Reads at most `context` words of a prompt and says nothing about the rest.
fn cutting_server(context: usize) -> Mock {
    Mock::start(move |call| {
        let mut completion = call.completion("Answer: 12");
        let read = call.prompt().split_whitespace().count().min(context);
        completion["usage"] = json!({ "prompt_tokens": read, "completion_tokens": 3 });
        Act::json(200, completion)
    })
}

#[test]
fn a_silently_cut_prompt_is_a_failure() {
    let server = cutting_server(1000);
    play(settings(&server), long_question(2000), 1).assert_failed("silently cut");
    play(provider("ollama", &server), long_question(1010), 1).assert_failed("silently cut");
    assert_eq!(play(provider("ollama", &server), long_question(900), 1).tally.complete, 1);
}

#[test]
fn a_prompt_that_leaves_no_room_is_a_failure() {
    let choice = json!({ "message": { "content": "Ans" }, "finish_reason": "length" });
    given(choice, json!({ "prompt_tokens": 4095, "completion_tokens": 1 }), Quiz::number())
        .assert_failed("longer context");
    for (status, body) in [
        (400, json!({ "error": { "code": "context_length_exceeded", "message": "too long" } })),
        (400, json!({ "object": "error", "code": 400, "message": "This model's maximum context length is 9" })),
        (500, json!({ "error": { "code": 500, "type": "exceed_context_size_error", "message": "too long" } })),
        (400, json!([{ "error": { "code": 400, "message": "The input token count (9) exceeds the maximum" } }])),
    ] {
        let server = Mock::start(move |_| Act::json(status, body.clone()));
        play(ApiSettings { retries: Some(1), ..settings(&server) }, Quiz::number(), 1).assert_failed("do not fit");
        assert_eq!(server.calls().len(), 1);
    }
}
