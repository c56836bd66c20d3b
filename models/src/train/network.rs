//! The decoder's own products, norms and attention, run forward while keeping what their backward passes need.
//!
//! `by_x` is the gradient of the loss by `x`.

use std::sync::Arc;

use candle_core::{Device, Tensor};
use rayon::prelude::*;

use super::data::Sequence;
use super::lora::{Dropout, Lora};
use super::matrix::Arithmetic;
use super::{activation, attention};
use crate::Checkpoint;
use crate::checkpoint::config::Wiring;
use crate::checkpoint::layout::Activation;
use crate::decoder::{
    ATTENTION_OUT, Attention, Decoder, Linear, MLP_IN, MLP_OUT, PAGE, PagePool, QKV, Row, Run, with_values,
};
use crate::error::Result;

/// The rows whose logits are held at once.
const HEAD_ROWS: usize = 132;

/// For each block, the adapter of each of its four products.
pub type Adapters = Vec<Vec<Option<Lora>>>;

pub struct Network {
    pub arithmetic: Arithmetic,
    decoder: Decoder,
    activation: Activation,
    /// Each block's weights and the head's, transposed.
    backward_products: Vec<Vec<Linear>>,
    backward_head: Linear,
    pages: Arc<PagePool>,
}

/// What went into a product, and what its adapter made of that.
#[derive(Default)]
struct Step {
    input: Vec<f32>,
    low: Vec<f32>,
}

/// What one block's backward pass needs.
#[derive(Default)]
struct Tape {
    products: [Step; 4],
    /// The input of each of the block's norms.
    normed: [Vec<f32>; 2],
    qkv: Vec<f32>,
    before_activation: Vec<f32>,
}

/// One block, for one sequence.
struct Pass<'a> {
    network: &'a Network,
    attention: Attention<'a>,
    dropout: Dropout,
}

/// `checkpoint` with its activations taken out of its products.
pub fn unfused(checkpoint: &Checkpoint) -> Checkpoint {
    let mut unfused = checkpoint.clone();
    unfused.layout.blocks.iter_mut().for_each(|block| block.projections[MLP_IN].activation = Activation::None);
    unfused
}

impl Network {
    pub fn load(checkpoint: &Checkpoint, arithmetic: Arithmetic) -> Result<Self> {
        let decoder = Decoder::load(&unfused(checkpoint), arithmetic.format, arithmetic.kernel)?;
        let backward = decoder.blocks.par_iter().map(|block| block.products.iter().map(Linear::transposed).collect());
        Ok(Self {
            arithmetic,
            activation: checkpoint.layout.blocks[0].projections[MLP_IN].activation,
            backward_products: backward.collect::<Result<_>>()?,
            backward_head: decoder.head.transposed()?,
            pages: PagePool::new(decoder.page_shape),
            decoder,
        })
    }

    /// The bytes that keeping every block's tape takes for each token.
    pub fn tape_bytes(&self) -> usize {
        let config = &self.decoder.config;
        4 * config.layers()
            * (4 * config.width + 2 * config.query_width() + 2 * config.kv_width() + 3 * config.mlp_width)
    }

    /// The summed loss of a sequence's targets. With a `weight`, that many times its gradient is added to the
    /// adapters'. With `recompute`, only each block's input is kept, and the block is run again when its turn comes.
    pub fn learn(
        &self,
        adapters: &mut Adapters,
        sequence: &Sequence,
        dropout: Dropout,
        weight: Option<f32>,
        recompute: bool,
    ) -> Result<f64> {
        let (decoder, tokens) = (&self.decoder, &sequence.tokens[..sequence.tokens.len() - 1]);
        let page = |_| self.pages.take(None).map(Arc::new);
        let mut pages = (0..tokens.len().div_ceil(PAGE)).map(page).collect::<Result<Vec<_>>>()?;
        let rows = tokens.iter().zip(1..).map(|(&token, trunk)| Row { token, trunk, branch: Vec::new(), read: true });
        let runs = &mut [Run {
            rows: rows.collect(),
            pages: &mut pages,
            adapter: None,
            hooks: &[],
            prompt_tokens: 0,
            failure: None,
        }];
        let rotations = decoder.rotations(runs);
        let pass = |layer| Pass {
            network: self,
            attention: decoder.attention(layer, &rotations),
            dropout: dropout.for_part(layer),
        };

        let (mut stream, mut kept) = (decoder.embed(tokens), Vec::new());
        for (layer, adapters) in adapters.iter().enumerate() {
            let (output, tape) = pass(layer).forward(adapters, &stream, runs)?;
            let input = std::mem::replace(&mut stream, output);
            kept.extend(weight.map(|_| if recompute { Err(input) } else { Ok(tape) }));
        }
        let (loss, mut by_stream) = self.score(&stream, sequence, weight);
        for (layer, kept) in kept.into_iter().enumerate().rev() {
            let tape =
                kept.or_else(|input| pass(layer).forward(&adapters[layer], &input, runs).map(|(_, tape)| tape))?;
            by_stream = pass(layer).backward(&mut adapters[layer], tape, by_stream)?;
        }
        Ok(loss)
    }

    /// The cross-entropy of the targets and, with a weight, its gradient by the last block's output.
    fn score(&self, stream: &[f32], sequence: &Sequence, weight: Option<f32>) -> (f64, Vec<f32>) {
        let Decoder { config, kernel, final_norm, head, .. } = &self.decoder;
        let (width, mut loss, mut by_stream) = (config.width, 0.0, vec![0.0; stream.len()]);
        for rows in sequence.predicting_rows().collect::<Vec<_>>().chunks(HEAD_ROWS) {
            let read = rows.iter().map(|row| &stream[row * width..][..width]).collect::<Vec<_>>().concat();
            let mut logits = head.product(&final_norm.values(&read), &[], None);
            let losses = logits.par_chunks_mut(config.vocabulary).zip(rows).map(|(logits, row)| {
                let (target, top) = (sequence.tokens[row + 1] as usize, kernel.max(logits));
                let below_top = top - logits[target];
                let (total, weight) = (kernel.exponentiate(logits, top, 1.0), weight.unwrap_or(0.0));
                let factor = weight / total;
                logits.iter_mut().for_each(|logit| *logit *= factor);
                logits[target] -= weight;
                f64::from(total.ln() + below_top)
            });
            loss += losses.collect::<Vec<_>>().into_iter().sum::<f64>();
            if weight.is_some() {
                let by_read = final_norm.backward(&read, &self.backward_head.product(&logits, &[], None));
                for (row, by_read) in rows.iter().zip(by_read.chunks(width)) {
                    by_stream[row * width..][..width].copy_from_slice(by_read);
                }
            }
        }
        (loss, by_stream)
    }
}

impl Pass<'_> {
    fn sum(&self, mut values: Vec<f32>, more: &[f32]) -> Vec<f32> {
        self.attention.kernel.add(&mut values, more);
        values
    }

    /// The queries, keys and values that attention reads.
    fn normalised(&self, qkv: &[f32]) -> Result<Tensor> {
        let Attention { config, layer, .. } = self.attention;
        let width = config.query_width() + 2 * config.kv_width();
        let qkv = Tensor::from_slice(qkv, (qkv.len() / width, width), &Device::Cpu)?;
        self.network.decoder.blocks[layer].normalise_qk(qkv, config)
    }

    fn forward(&self, adapters: &[Option<Lora>], stream: &[f32], runs: &mut [Run<'_>]) -> Result<(Vec<f32>, Tape)> {
        let Attention { config, kernel, layer, .. } = self.attention;
        let (block, mut tape) = (&self.network.decoder.blocks[layer], Tape::default());
        let mut product = |index: usize, input: Vec<f32>| {
            let mut output = block.products[index].product(&input, &[], None);
            let low =
                adapters[index].as_ref().map(|lora| lora.forward(&input, self.dropout.for_part(index), &mut output));
            tape.products[index] = Step { input, low: low.unwrap_or_default() };
            output
        };
        let mut norm = |index: usize, input: Vec<f32>| {
            tape.normed[index] = input;
            block.norms[index].values(&tape.normed[index])
        };
        let is_post = config.wiring == Wiring::PostNorm;

        let input = if is_post { stream.to_vec() } else { norm(0, stream.to_vec()) };
        let shared = (config.wiring == Wiring::Parallel).then(|| input.clone());
        tape.qkv = product(QKV, input);
        let qkv = self.normalised(&tape.qkv)?;
        self.attention.store(&qkv, runs)?;
        let attended = product(ATTENTION_OUT, with_values(&self.attention.attend(&qkv, runs)?, <[f32]>::to_vec)?);
        let stream = self.sum(if is_post { norm(0, attended) } else { attended }, stream);

        let input = shared.unwrap_or_else(|| if is_post { stream.clone() } else { norm(1, stream.clone()) });
        tape.before_activation = product(MLP_IN, input);
        let hidden = activation::forward(kernel, self.network.activation, config.mlp_width, &tape.before_activation);
        let change = product(MLP_OUT, hidden);
        Ok((self.sum(if is_post { norm(1, change) } else { change }, &stream), tape))
    }

    /// From the gradient by the block's output to that by its input.
    fn backward(&self, adapters: &mut [Option<Lora>], tape: Tape, by_output: Vec<f32>) -> Result<Vec<f32>> {
        let (network, Attention { config, kernel, layer, .. }) = (self.network, &self.attention);
        let block = &network.decoder.blocks[*layer];
        let mut product = |index: usize, by_output: &[f32]| {
            let (Step { input, low }, dropout) = (&tape.products[index], self.dropout.for_part(index));
            let adapted =
                adapters[index].as_mut().map(|lora| lora.backward(network.arithmetic, input, low, dropout, by_output));
            network.backward_products[*layer][index].product(by_output, &[], adapted.as_deref())
        };
        let norm = |index: usize, by_output: &[f32]| block.norms[index].backward(&tape.normed[index], by_output);
        let is_post = config.wiring == Wiring::PostNorm;

        let by_hidden = if is_post { product(MLP_OUT, &norm(1, &by_output)) } else { product(MLP_OUT, &by_output) };
        let by_product =
            activation::backward(*kernel, network.activation, config.mlp_width, &tape.before_activation, &by_hidden);
        let by_mlp_input = product(MLP_IN, &by_product);
        let by_middle = match config.wiring {
            Wiring::PreNorm => self.sum(norm(1, &by_mlp_input), &by_output),
            Wiring::PostNorm => self.sum(by_output, &by_mlp_input),
            Wiring::Parallel => by_output,
        };

        let by_attended =
            if is_post { product(ATTENTION_OUT, &norm(0, &by_middle)) } else { product(ATTENTION_OUT, &by_middle) };
        let backward = |qkv: &[f32]| attention::backward(&self.attention, network.arithmetic, qkv, &by_attended);
        let mut by_qkv = with_values(&self.normalised(&tape.qkv)?, backward)?;
        let (keys, values) = (config.query_width(), config.query_width() + config.kv_width());
        for (norm, part) in block.qk_norms.iter().zip([0..keys, keys..values]) {
            let rows =
                by_qkv.par_chunks_mut(values + config.kv_width()).zip(tape.qkv.par_chunks(values + config.kv_width()));
            rows.for_each(|(by_qkv, qkv)| norm.turn_back(&qkv[part.clone()], &mut by_qkv[part.clone()]));
        }
        let by_input = product(QKV, &by_qkv);
        let by_stream = match config.wiring {
            Wiring::PreNorm => norm(0, &by_input),
            Wiring::PostNorm => by_input,
            Wiring::Parallel => norm(0, &self.sum(by_input, &by_mlp_input)),
        };
        Ok(self.sum(by_stream, &by_middle))
    }
}
