//! The decoder's own weights, norms and attention, run forward and then backward over a batch.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::MOST_TAPE_BYTES;
use super::bands::{Stack, bands};
use super::block::Pass;
use super::buffer;
use super::data::Sequence;
use super::head::Head;
use super::learner::Learner;
use super::lora::{Dropout, Lora};
use super::matrix::Arithmetic;
use super::tree::Tree;
use crate::Checkpoint;
use crate::checkpoint::config::Wiring;
use crate::checkpoint::layout::Activation;
use crate::decoder::{Decoder, Linear, MLP_IN, PAGE, PagePool, Run};
use crate::error::Result;

/// Sequences are joined into trees of at most this many rows.
const MOST_TREE_ROWS: usize = 2048;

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
    fn tape_bytes(&self) -> usize {
        let (Decoder { config, blocks, .. }, Arithmetic { kernel, format }) = (&self.decoder, self.arithmetic);
        let norm_inputs = config.width * if config.wiring == Wiring::PostNorm { 3 } else { 2 };
        let qkv = (config.query_width() + 2 * config.kv_width()) * if blocks[0].qk_norms.is_empty() { 1 } else { 2 };
        let rounded = kernel.encoded_len(format, 2 * config.width + config.query_width() + 3 * config.mlp_width);
        4 * config.layers() * (norm_inputs + qkv + rounded)
    }

    /// [`Learner::learn_all`] for one tree. With `recompute`, only each block's input is kept, and the block is run
    /// again when its turn comes.
    pub fn learn(&self, adapters: &mut Adapters, tree: Tree, weight: Option<f32>, recompute: bool) -> Result<f64> {
        let (decoder, Tree { rows, targets, dropout, .. }) = (&self.decoder, tree);
        let tokens: Vec<_> = rows.iter().map(|row| row.token).collect();
        let page = |_| self.pages.take(None, 0).map(Arc::new);
        let mut pages = (0..tokens.len().div_ceil(PAGE)).map(page).collect::<Result<Vec<_>>>()?;
        let runs = &mut [Run { rows, pages: &mut pages, adapter: None, hooks: &[], prompt_tokens: 0, failure: None }];
        let rotations = decoder.rotations(runs);
        let read = targets[0].0..tokens.len();
        let pass = |layer: usize| Pass {
            arithmetic: self.arithmetic,
            activation: self.activation,
            block: &decoder.blocks[layer],
            transposed: &self.backward_products[layer],
            attention: decoder.attention(layer, &rotations),
            dropout: dropout.for_part(layer),
            needed: if layer + 1 == decoder.blocks.len() { read.clone() } else { 0..tokens.len() },
        };

        let (embedded, width) = (decoder.embed(&tokens), decoder.config.width);
        let mut stream =
            Stack::from_rows(0..tokens.len(), width, |row, out| out.copy_from_slice(&embedded[row * width..][..width]));
        let mut kept = Vec::new();
        for (layer, adapters) in adapters.iter().enumerate() {
            let (output, tape) = pass(layer).forward(adapters, &stream, runs);
            let input = std::mem::replace(&mut stream, output);
            kept.extend(weight.map(|_| (input, (!recompute).then_some(tape))));
        }
        let scored: Vec<_> = targets.iter().map(|&(row, token)| (stream.row(row), token)).collect();
        let (loss, by_scored) = self.score(&scored, weight);
        let Some(by_scored) = by_scored else { return Ok(loss) };
        let mut by_stream = Stack::from_rows(read.clone(), width, |row, out| {
            let [first, end] = [row, row + 1].map(|row| targets.partition_point(|target| target.0 < row));
            out.fill(0.0);
            (first..end).for_each(|place| decoder.kernel.add(out, by_scored.row(place)));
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

impl Learner for Network {
    fn learn_all(&self, adapters: &mut Adapters, batch: &[(Dropout, &Sequence)], weight: Option<f32>) -> Result<f64> {
        let taped_rows = MOST_TAPE_BYTES / self.tape_bytes();
        let learn = |tree: Tree| {
            let recompute = tree.rows.len() > taped_rows;
            self.learn(adapters, tree, weight, recompute)
        };
        // On one of the pool's threads, since handing each small product over to the pool would cost more than it does.
        rayon::scope(|_| Tree::plant(batch, taped_rows.min(MOST_TREE_ROWS)).map(learn).sum())
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        buffer::release();
    }
}
