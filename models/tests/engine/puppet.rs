//! A checkpoint whose next token depends only on the last, by a table, so that expected results follow by hand.

use commonweal_models::{Engine, Options};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;

use crate::support::*;

pub const END: &str = "<|im_end|>";
const VOCABULARY: usize = 400;
const WIDTH: usize = 32;

/// For each token, the probabilities of the next. Any other token is followed by the end of the turn.
pub type Table<'a> = &'a [(&'a str, &'a [(&'a str, f32)])];

/// It has the `qwen3` fixture's tokenizer and template, and blocks that do nothing.
pub fn puppet(table: Table<'_>) -> Engine {
    let folder = copy(&fixture("qwen3"));
    let tokenizer = tokenizers::Tokenizer::from_file(folder.path().join("tokenizer.json")).unwrap();
    let id = |text: &str| match tokenizer.encode(text, false).unwrap().get_ids() {
        [id] => *id as usize,
        ids => panic!("{text:?} is {} tokens", ids.len()),
    };
    let mut states = [0; VOCABULARY];
    let mut head = vec![-60.0; VOCABULARY * WIDTH];
    head[id(END) * WIDTH] = 0.0;
    for (state, (token, next)) in (1..).zip(table) {
        states[id(token)] = state;
        next.iter().for_each(|(token, probability)| head[id(token) * WIDTH + state] = probability.ln());
    }
    let embedding = states.iter().flat_map(|&state| (0..WIDTH).map(move |index| f32::from(index == state))).collect();

    let original = std::fs::read(folder.path().join("model.safetensors")).unwrap();
    let original = safetensors::SafeTensors::deserialize(&original).unwrap();
    let zeros = |shape: &[usize]| (shape.to_vec(), vec![0.0; shape.iter().product()]);
    let mut tensors: std::collections::BTreeMap<_, _> = original.iter().map(|(n, t)| (n, zeros(t.shape()))).collect();
    tensors.insert("model.embed_tokens.weight", (vec![VOCABULARY, WIDTH], embedding));
    tensors.insert("model.norm.weight", (vec![WIDTH], vec![(WIDTH as f32).sqrt().recip(); WIDTH]));
    tensors.insert("lm_head.weight", (vec![VOCABULARY, WIDTH], head));
    let views = tensors.iter().map(|(name, (shape, values))| {
        (name, TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice::<f32, u8>(values)).unwrap())
    });
    safetensors::serialize_to_file(views, None, &folder.path().join("model.safetensors")).unwrap();
    edit(&folder.path().join("config.json"), json!({ "tie_word_embeddings": false, "rms_norm_eps": 1e-12 }));
    Engine::start_with(&locate(folder.path()), &Options { thinking_tokens: 8, ..Options::default() }).unwrap()
}
