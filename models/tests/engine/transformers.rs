//! Agreement with what transformers and PEFT compute in f32.

use std::path::Path;
use std::sync::Arc;

use commonweal_models::{Checkpoint, Engine, Instructions, Job, Message, Options, Prompt};
use serde::Deserialize;

use crate::support::*;

#[derive(Deserialize)]
pub struct Expected {
    prompt: String,
    options: Vec<String>,
    pub base: Vec<f64>,
    #[serde(default)]
    pub adapted: Vec<f64>,
    #[serde(default)]
    chat: Vec<Turn>,
    after_chat: Option<Vec<f64>>,
}

#[derive(Deserialize)]
struct Turn {
    role: String,
    content: String,
}

impl Expected {
    pub fn read(path: &Path) -> Self {
        serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
    }

    pub fn raw_job(&self) -> Job {
        raw(&self.prompt, [score(&self.options)])
    }

    fn chat_job(&self) -> Job {
        let messages = self.chat.iter().map(|turn| Message { role: turn.role.clone(), content: turn.content.clone() });
        Job::new(Prompt::Chat(messages.collect()), vec![score(&self.options)])
    }
}

pub fn expected_blocks(name: &str, variant: &str) -> Vec<f32> {
    let bytes = std::fs::read(fixture(name).join("expected_blocks.safetensors")).unwrap();
    let tensor = safetensors::SafeTensors::deserialize(&bytes).unwrap().tensor(variant).unwrap();
    tensor.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect()
}

/// The largest error of a row, as a share of its length.
pub fn relative_error(actual: &[f32], expected: &[f32]) -> f32 {
    const WIDTH: usize = 32;
    assert_eq!(actual.len(), expected.len());
    let of_row = |(actual, expected): (&[f32], &[f32])| {
        let error: f32 = actual.iter().zip(expected).map(|(a, e)| (a - e).powi(2)).sum();
        (error / expected.iter().map(|e| e * e).sum::<f32>()).sqrt()
    };
    actual.chunks(WIDTH).zip(expected.chunks(WIDTH)).map(of_row).max_by(f32::total_cmp).unwrap()
}

/// Checks log-probabilities and every block's output, on every instruction set, in f32 and as stored.
fn check(name: &str, stored_as_bf16: bool) {
    let (expected, adapter) = (Expected::read(&fixture(name).join("expected.json")), adapter(name));
    assert!(expected.base.iter().zip(&expected.adapted).any(|(base, adapted)| (base - adapted).abs() > 0.05));
    for (instructions, full_precision) in Instructions::available().into_iter().flat_map(|i| [(i, true), (i, false)]) {
        let engine = start(name, &Options { instructions: Some(instructions), full_precision, ..Options::default() });
        let (tolerance, relative) = if stored_as_bf16 && !full_precision { (0.15, 0.1) } else { (1e-4, 5e-5) };
        for (variant, adapter, scores) in
            [("base", None, &expected.base), ("adapted", Some(adapter.clone()), &expected.adapted)]
        {
            let what = format!("{name}, {variant}, {instructions:?}, full precision {full_precision}");
            let capture = Arc::new(Capture::default());
            let job = Job { adapter, hooks: vec![capture.clone()], ..expected.raw_job() };
            let unhooked = logprobs(&engine, Job { hooks: Vec::new(), ..job.clone() });
            let actual = logprobs(&engine, job);
            assert_eq!(actual, unhooked, "{what}");
            let error = relative_error(&capture.values(), &expected_blocks(name, variant));
            assert!(error < relative, "the blocks of {what} are off by {error}");
            assert_close(&actual, scores, tolerance, &what);
        }
        if let Some(scores) = &expected.after_chat {
            assert_close(&logprobs(&engine, expected.chat_job()), scores, tolerance, "after the chat");
        }
    }
}

#[test]
fn llama_with_a_tied_head() {
    check("llama", true);
}

#[test]
fn llama_with_llama3_rope_biases_shards_sentencepiece_and_rslora() {
    check("llama3", true);
}

#[test]
fn qwen2_with_a_window_yarn_and_an_adapter_on_one_block() {
    check("qwen2", true);
}

#[test]
fn qwen3_with_rank_and_alpha_patterns() {
    check("qwen3", true);
}

#[test]
fn olmo2_in_f32() {
    check("olmo2", false);
}

#[test]
fn olmo3_from_transformers_5() {
    check("olmo3", true);
}

#[test]
fn olmo3_from_transformers_4() {
    check("olmo3-v4", true);
}

#[test]
fn gptj_in_f16() {
    check("gptj", false);
}

#[test]
#[ignore = "downloads SmolLM2-135M-Instruct"]
fn the_real_smollm2() {
    let checkpoint = Checkpoint::locate("HuggingFaceTB/SmolLM2-135M-Instruct").unwrap();
    let expected = Expected::read(&fixture("smollm2.json"));
    for (options, tolerance) in [(full_precision(), 1e-3), (Options::default(), 0.2)] {
        let engine = Engine::start_with(&checkpoint, &options).unwrap();
        assert_close(&logprobs(&engine, expected.raw_job()), &expected.base, tolerance, "after the raw prompt");
        let after_chat = expected.after_chat.as_ref().unwrap();
        assert_close(&logprobs(&engine, expected.chat_job()), after_chat, tolerance, "after the chat");
    }
}
