//! The names and shapes of a checkpoint's tensors, and how they are fused into the decoder's products.

use super::config::{Config, QkNorm, Wiring};
use crate::kernel::PANEL;

/// What follows a product.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    None,
    /// `silu(first part) * second part`.
    Gated,
    Gelu,
}

/// Linear modules that read the same input, run as one product.
#[derive(Clone, Debug, PartialEq)]
pub struct Projection {
    /// Each module's path and number of outputs.
    pub parts: Vec<(String, usize)>,
    pub inputs: usize,
    pub bias: bool,
    pub activation: Activation,
}

impl Projection {
    /// The column of the product that holds one output of one part. A gate shares a panel with what it gates.
    pub fn column(&self, part: usize, output: usize) -> usize {
        const HALF: usize = PANEL / 2;
        match self.activation {
            Activation::Gated => output / HALF * PANEL + part * HALF + output % HALF,
            _ => self.parts[..part].iter().map(|(_, outputs)| outputs).sum::<usize>() + output,
        }
    }

    pub fn columns(&self) -> usize {
        let last = self.parts.len() - 1;
        self.column(last, self.parts[last].1 - 1) + 1
    }

    /// The width of the result, after the activation.
    pub fn outputs(&self) -> usize {
        if self.activation == Activation::Gated { self.parts[0].1 } else { self.columns() }
    }
}

/// A norm's path and the number of its weights.
#[derive(Clone, Debug, PartialEq)]
pub struct NormName(pub String, pub usize);

#[derive(Clone, Debug, PartialEq)]
pub struct BlockLayout {
    /// Query-key-value, attention output, MLP input and MLP output.
    pub projections: [Projection; 4],
    /// Attention's norm, then the MLP's where it has its own.
    pub norms: Vec<NormName>,
    /// The query's and the key's, or none.
    pub qk_norms: Vec<NormName>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// `None` where the head's weights are the embedding.
    pub embedding: Option<Projection>,
    pub blocks: Vec<BlockLayout>,
    pub final_norm: NormName,
    pub head: Projection,
    pub norm_bias: bool,
}

impl Layout {
    /// `stored_head` says whether the files hold `lm_head.weight`, which then wins over tying, as in transformers 5.
    pub fn new(config: &Config, stored_head: bool) -> Self {
        let gptj = config.wiring == Wiring::Parallel;
        let (embedding, final_norm) =
            if gptj { ("transformer.wte", "transformer.ln_f") } else { ("model.embed_tokens", "model.norm") };
        let table = |name: &str, bias| Projection {
            parts: vec![(name.to_owned(), config.vocabulary)],
            inputs: config.width,
            bias,
            activation: Activation::None,
        };
        // GPT-J's head has a bias, so it is never the embedding alone.
        let tied = config.tied_head && !stored_head && !gptj;
        Self {
            embedding: (!tied).then(|| table(embedding, false)),
            blocks: (0..config.layers()).map(|layer| block(config, layer)).collect(),
            final_norm: NormName(final_norm.to_owned(), config.width),
            head: table(if tied { embedding } else { "lm_head" }, gptj),
            norm_bias: gptj,
        }
    }

    pub fn projections(&self) -> impl Iterator<Item = &Projection> {
        self.embedding.iter().chain(self.blocks.iter().flat_map(|block| &block.projections)).chain([&self.head])
    }

    /// Every tensor that the decoder reads, with its shape.
    pub fn tensors(&self) -> Vec<(String, Vec<usize>)> {
        let mut tensors = Vec::new();
        let mut module = |path: &str, shape: Vec<usize>, bias: bool| {
            let bias = bias.then(|| (format!("{path}.bias"), vec![shape[0]]));
            tensors.push((format!("{path}.weight"), shape));
            tensors.extend(bias);
        };
        for projection in self.projections() {
            for (path, outputs) in &projection.parts {
                module(path, vec![*outputs, projection.inputs], projection.bias);
            }
        }
        let in_blocks = self.blocks.iter().flat_map(|block| block.norms.iter().chain(&block.qk_norms));
        for NormName(path, width) in in_blocks.chain([&self.final_norm]) {
            module(path, vec![*width], self.norm_bias);
        }
        tensors
    }
}

/// Whether a stored tensor is a mask or a table that is computed from the config, and not a weight.
pub fn is_buffer(name: &str) -> bool {
    [".attn.bias", ".attn.masked_bias", ".rotary_emb.inv_freq"].iter().any(|suffix| name.ends_with(suffix))
}

fn block(config: &Config, layer: usize) -> BlockLayout {
    let gptj = config.wiring == Wiring::Parallel;
    let (stack, attention) = if gptj { ("transformer.h", "attn") } else { ("model.layers", "self_attn") };
    let (width, mlp, queries, keys) = (config.width, config.mlp_width, config.query_width(), config.kv_width());
    let projection = |group: &str, parts: &[(&str, usize)], inputs, bias, activation| Projection {
        parts: parts.iter().map(|(name, outputs)| (format!("{stack}.{layer}.{group}.{name}"), *outputs)).collect(),
        inputs,
        bias,
        activation,
    };
    let qkv = [("q_proj", queries), ("k_proj", keys), ("v_proj", keys)];
    let (out, down) = if gptj { ("out_proj", "fc_out") } else { ("o_proj", "down_proj") };
    let (up, activation): (&[_], _) = match gptj {
        true => (&[("fc_in", mlp)], Activation::Gelu),
        false => (&[("gate_proj", mlp), ("up_proj", mlp)], Activation::Gated),
    };
    let norms: &[&str] = match config.wiring {
        Wiring::PreNorm => &["input_layernorm", "post_attention_layernorm"],
        Wiring::PostNorm => &["post_attention_layernorm", "post_feedforward_layernorm"],
        Wiring::Parallel => &["ln_1"],
    };
    let qk_norms: &[(&str, usize)] = match config.qk_norm {
        None => &[],
        Some(QkNorm::EachHead) => &[("self_attn.q_norm", config.head_width), ("self_attn.k_norm", config.head_width)],
        Some(QkNorm::AllHeads) => &[("self_attn.q_norm", queries), ("self_attn.k_norm", keys)],
    };
    let norm = |name: &str, width| NormName(format!("{stack}.{layer}.{name}"), width);
    BlockLayout {
        projections: [
            projection(attention, &qkv, width, config.qkv_bias, Activation::None),
            projection(attention, &[(out, width)], queries, config.attention_out_bias, Activation::None),
            projection("mlp", up, width, config.mlp_bias, activation),
            projection("mlp", &[(down, width)], mlp, config.mlp_bias, Activation::None),
        ],
        norms: norms.iter().map(|name| norm(name, width)).collect(),
        qk_norms: qk_norms.iter().map(|(name, width)| norm(name, *width)).collect(),
    }
}
