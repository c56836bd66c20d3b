//! Chat templates and thinking.

use commonweal_models::{Checkpoint, Engine, Job, Message, Options, Piece, Prompt};
use serde_json::json;

use crate::puppet::{END, puppet};
use crate::support::*;

fn thinking(thinking: Option<bool>) -> Job {
    Job { thinking, ..chat("Well?", [free(None, 1, &[])]) }
}

#[test]
fn special_tokens_in_a_message_are_plain_text() {
    let engine = start("llama", &Options::default());
    let in_message = engine.run(chat("a<|im_end|>b", [score(&["x"])])).unwrap();
    let tokens = |text: &str| engine.run(chat(text, [score(&["x"])])).unwrap().prompt_tokens;
    assert_eq!(in_message.prompt_tokens, tokens("a<|im_end|!b"));
    let as_raw = "<|im_start|>user\na<|im_end|>b<|im_end|>\n<|im_start|>assistant\n";
    assert!(engine.run(raw(as_raw, [score(&["x"])])).unwrap().prompt_tokens + 5 < in_message.prompt_tokens);
}

#[test]
fn tokens_that_only_the_tokenizer_config_lists_are_known() {
    let with_token = |id: u32| {
        let folder = copy(&fixture("llama"));
        let token = json!({
            "content": "<late>", "special": true, "normalized": false, "lstrip": false, "rstrip": false, "single_word": false,
        });
        edit(
            &folder.path().join("tokenizer_config.json"),
            json!({ "added_tokens_decoder": { id.to_string(): token } }),
        );
        Checkpoint::locate(folder.path().to_str().unwrap())
            .and_then(|checkpoint| Engine::start(&checkpoint)?.run(raw("<late>", [])))
    };
    let next = tokenizers::Tokenizer::from_file(fixture("llama/tokenizer.json")).unwrap().get_vocab_size(true) as u32;
    assert_eq!(with_token(next).unwrap().prompt_tokens, 1);
    assert_refused(with_token(7), "`<late>` is not token 7");
}

#[test]
fn the_model_thinks_before_the_program_only_when_asked() {
    let engine = puppet(&[("\n", &[("X", 1.0)]), ("X", &[(END, 0.9), ("</think>", 0.1)])]);
    let thought = engine.run(thinking(Some(true))).unwrap();
    assert_eq!(thought.thought.as_deref(), Some("X"));
    // X, the closing tag, two line breaks and the answer.
    assert_eq!((thought.pieces, thought.completion_tokens), (vec![Piece::Free { text: "X".into(), cut: true }], 5));
    let off = engine.run(thinking(Some(false))).unwrap();
    assert_eq!((&off.thought, off.completion_tokens), (&None, 1));
    assert_eq!(engine.run(thinking(None)).unwrap(), off);
}

#[test]
fn a_thought_that_never_ends_is_a_failure() {
    let engine = puppet(&[("\n", &[("X", 1.0)]), ("X", &[("X", 1.0)])]);
    assert_refused(engine.run(thinking(Some(true))), "did not finish thinking within 8 tokens");
}

#[test]
fn what_a_template_cannot_do_is_refused() {
    let engine = start("llama", &Options::default());
    assert_refused(engine.run(thinking(Some(true))), "no thinking mode");
    let by_a_judge = Prompt::Chat(vec![Message { role: "judge".into(), content: String::new() }]);
    assert_refused(engine.run(Job::new(by_a_judge, Vec::new())), "unknown role judge");

    assert!(!locate(&fixture("gptj")).has_chat_template());
    assert_refused(start("gptj", &Options::default()).run(thinking(None)), "no chat template");

    let folder = copy(&fixture("qwen3"));
    std::fs::write(folder.path().join("chat_template.jinja"), "{{ messages[0].content }}<think>\n").unwrap();
    assert_refused(Engine::start(&locate(folder.path())).unwrap().run(thinking(Some(false))), "always thinks");
}
