//! What is not implemented, or is damaged, is refused by name before any work.

use std::path::Path;

use commonweal_models::{Adapter, Checkpoint, Error, Job, Options, Sampling};
use serde_json::json;

use crate::support::*;

fn try_locate(folder: &Path) -> Result<Checkpoint, Error> {
    Checkpoint::locate(folder.to_str().unwrap())
}

#[test]
fn unsupported_or_inconsistent_configs() {
    for (name, changes, expected) in [
        ("llama", json!({ "model_type": "mistral" }), "\"mistral\" is not implemented"),
        ("llama", json!({ "hidden_act": "gelu" }), "`hidden_act` = \"gelu\""),
        ("llama", json!({ "quantization_config": { "bits": 4 } }), "`quantization_config`"),
        ("llama", json!({ "rope_parameters": { "rope_type": "dynamic" } }), "`rope_type` = \"dynamic\""),
        ("llama", json!({ "rope_scaling": { "type": "linear", "factor": 2 } }), "`type` = \"linear\""),
        ("llama", json!({ "rope_scaling": { "type": "yarn", "factor": 2, "mscale": 1 } }), "`mscale`"),
        ("llama", json!({ "partial_rotary_factor": 0.5 }), "`partial_rotary_factor`"),
        ("llama", json!({ "num_attention_heads": 0 }), "`num_attention_heads`"),
        ("llama", json!({ "hidden_size": "wide" }), "config.json: `hidden_size`"),
        ("llama", json!({ "intermediate_size": 64 }), "down_proj.weight` has shape [32, 72]"),
        ("llama", json!({ "num_hidden_layers": 1 }), "has no place"),
        ("llama", json!({ "tie_word_embeddings": false }), "`lm_head.weight` is missing"),
        ("llama3", json!({ "attention_bias": false }), "k_proj.bias` has no place"),
        ("olmo3", json!({ "layer_types": ["full_attention", "linear_attention"] }), "\"linear_attention\""),
        ("gptj", json!({ "rotary_dim": 18 }), "`rotary_dim`"),
    ] {
        let folder = copy(&fixture(name));
        edit(&folder.path().join("config.json"), changes);
        assert_refused(try_locate(folder.path()), expected);
    }
}

#[test]
fn missing_or_damaged_files() {
    assert_refused(Checkpoint::locate("./no/such/folder"), "neither a folder nor a hub name");
    let weights = std::fs::read(fixture("llama/model.safetensors")).unwrap();
    for (file, content, expected) in [
        ("model.safetensors", None, "only safetensors"),
        ("model.safetensors", Some(&weights[..weights.len() - 1]), "its header describes"),
        ("model.safetensors", Some(b"version 1"), "not a safetensors file"),
        ("tokenizer.json", None, "tokenizer.json"),
        ("chat_template.jinja", Some(b"{% if %}"), "chat_template.jinja: syntax error"),
    ] {
        let folder = copy(&fixture("llama"));
        let path = folder.path().join(file);
        content.map_or_else(|| std::fs::remove_file(&path), |content| std::fs::write(&path, content)).unwrap();
        assert_refused(try_locate(folder.path()), expected);
    }
}

#[test]
fn a_model_that_cannot_fit_in_memory() {
    let folder = copy(&fixture("llama"));
    let sizes = json!({ "hidden_size": 1 << 20, "intermediate_size": 1 << 20, "num_hidden_layers": 100 });
    edit(&folder.path().join("config.json"), sizes);
    assert_refused(try_locate(folder.path()), "needs 659.7");
}

#[test]
fn the_hash_follows_content_and_not_place() {
    let hash = |folder: &Path| locate(folder).content_hash().to_owned();
    let original = hash(&fixture("llama"));
    assert_eq!(hash(copy(&fixture("llama")).path()), original);
    for file in ["model.safetensors", "config.json", "tokenizer.json", "chat_template.jinja"] {
        let folder = copy(&fixture("llama"));
        let mut bytes = std::fs::read(folder.path().join(file)).unwrap();
        if file.ends_with("json") {
            bytes.push(b' ')
        } else {
            *bytes.last_mut().unwrap() ^= 1
        }
        std::fs::write(folder.path().join(file), bytes).unwrap();
        assert_ne!(hash(folder.path()), original, "{file}");
    }
}

#[test]
fn adapters_that_would_run_wrongly() {
    let base = locate(&fixture("llama"));
    for (changes, expected) in [
        (json!({ "use_dora": true }), "`use_dora`"),
        (json!({ "peft_type": "IA3" }), "`peft_type`"),
        (json!({ "bias": "all" }), "`bias`"),
        (json!({ "modules_to_save": ["lm_head"] }), "`modules_to_save`"),
        (json!({ "init_lora_weights": "pissa" }), "`init_lora_weights`"),
        (json!({ "a_later_variant": { "on": true } }), "`a_later_variant`"),
        (json!({ "r": 8 }), "at rank 8"),
    ] {
        let folder = copy(&fixture("llama/adapter"));
        edit(&folder.path().join("adapter_config.json"), changes);
        assert_refused(Adapter::load(folder.path(), &base), expected);
    }
    assert_refused(Adapter::load(&fixture("llama3/adapter"), &base), "has shape [64, 4]");
    assert_refused(Adapter::load(&fixture("gptj/adapter"), &base), "for another base");
    assert_refused(Adapter::load(&fixture("llama"), &base), "adapter_config.json");
}

#[test]
fn jobs_that_make_no_sense() {
    let engine = start("llama", &Options { cache_bytes: Some(100_000), ..Options::default() });
    let sampled =
        |temperature, top_p, top_k| Job { sampling: Sampling { temperature, top_p, top_k, seed: 0 }, ..raw("a", []) };
    for (job, expected) in [
        (raw("", [score(&["a"])]), "the prompt is empty"),
        (raw("a", [pick(&[])]), "at least one option"),
        (raw("a", [pick(&[&[""]])]), "is empty"),
        (raw("a", [pick(&[&["b"], &["b"]])]), "two options"),
        (raw("a", [free(None, 5, &[""])]), "empty stop"),
        (raw("a", [free(None, usize::MAX, &[])]), "of memory"),
        (sampled(f64::NAN, 1.0, None), "`temperature`"),
        (sampled(1.0, 0.0, None), "`top_p`"),
        (sampled(1.0, 1.0, Some(0)), "`top_k`"),
        (Job { adapter: Some(adapter("olmo2")), ..raw("a", []) }, "another model"),
    ] {
        assert_refused(engine.run(job), expected);
    }
}
