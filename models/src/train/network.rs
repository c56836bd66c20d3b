//! The decoder's own weights, norms and attention, run forward and then backward over one sequence.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::bands::{Stack, bands};
use super::block::Pass;
use super::buffer;
use super::data::Sequence;
use super::head::Head;
use super::lora::{Dropout, Lora};
use super::matrix::Arithmetic;
use crate::Checkpoint;
use crate::checkpoint::config::Wiring;
use crate::checkpoint::layout::Activation;
use crate::decoder::{Decoder, Linear, MLP_IN, PAGE, PagePool, Row, Run};
use crate::error::Result;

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
        let (Decoder { config, blocks, .. }, Arithmetic { kernel, format }) = (&self.decoder, self.arithmetic);
        let norm_inputs = config.width * if config.wiring == Wiring::PostNorm { 3 } else { 2 };
        let qkv = (config.query_width() + 2 * config.kv_width()) * if blocks[0].qk_norms.is_empty() { 1 } else { 2 };
        let rounded = kernel.encoded_len(format, 2 * config.width + config.query_width() + 3 * config.mlp_width);
        4 * config.layers() * (norm_inputs + qkv + rounded)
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
        let predicting: Vec<_> = sequence.predicting_rows().collect();
        let read = predicting[0]..tokens.len();
        let pass = |layer: usize| Pass {
            arithmetic: self.arithmetic,
            activation: self.activation,
            block: &decoder.blocks[layer],
            transposed: &self.backward_products[layer],
            attention: decoder.attention(layer, &rotations),
            dropout: dropout.for_part(layer),
            needed: if layer + 1 == decoder.blocks.len() { read.clone() } else { 0..tokens.len() },
        };

        let (embedded, width) = (decoder.embed(tokens), decoder.config.width);
        let mut stream =
            Stack::from_rows(0..tokens.len(), width, |row, out| out.copy_from_slice(&embedded[row * width..][..width]));
        let mut kept = Vec::new();
        for (layer, adapters) in adapters.iter().enumerate() {
            let (output, tape) = pass(layer).forward(adapters, &stream, runs);
            let input = std::mem::replace(&mut stream, output);
            kept.extend(weight.map(|_| (input, (!recompute).then_some(tape))));
        }
        let scored: Vec<_> = predicting.iter().map(|&row| (stream.row(row), sequence.tokens[row + 1])).collect();
        let (loss, by_scored) = self.score(&scored, weight);
        let Some(by_scored) = by_scored else { return Ok(loss) };
        let mut by_stream = Stack::from_rows(read.clone(), width, |row, out| match predicting.binary_search(&row) {
            Ok(place) => out.copy_from_slice(by_scored.row(place)),
            Err(_) => out.fill(0.0),
        });
        for (layer, (input, tape)) in kept.into_iter().enumerate().rev() {
            let (pass, adapters) = (pass(layer), &mut adapters[layer]);
            let tape = tape.unwrap_or_else(|| pass.forward(adapters, &input, runs).1);
            by_stream = pass.backward(adapters, &runs[0].rows, &input, tape, &by_stream);
        }
        Ok(loss)
    }

    /// The summed loss of rows with their targets and, with a weight, its gradient by each.
    fn score(&self, rows: &[(&[f32], u32)], weight: Option<f32>) -> (f64, Option<Stack>) {
        let head = Head { arithmetic: self.arithmetic, decoder: &self.decoder, transposed: &self.backward_head };
        let (losses, gradients): (Vec<_>, Vec<_>) =
            bands(0..rows.len()).map(|band: Range<usize>| head.score(&rows[band], weight)).unzip();
        let gradients: Option<_> = gradients.into_iter().collect();
        (losses.into_iter().flatten().sum(), gradients.map(|bands| Stack::new(0, bands)))
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        buffer::release();
    }
}
