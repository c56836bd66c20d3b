//! The one decoder. Every family is a setting of its block; caches, adapters and hooks come with the batch.

mod attention;
mod batch;
mod kv;
mod linear;
mod norm;
mod op;
mod rope;
mod wiring;

use std::ops::Range;

use candle_core::{Device, Tensor};
use rayon::prelude::*;

use crate::checkpoint::Checkpoint;
use crate::checkpoint::config::Config;
use crate::checkpoint::layout::{BlockLayout, NormName, Projection};
use crate::error::{Result, contain};
use crate::hook::BlockOutput;
use crate::kernel::{Format, Kernel};
pub use attention::Attention;
pub use batch::{Row, Run, spans};
pub use kv::{PAGE, Page, PagePool, PageShape};
use linear::Adapted;
pub use linear::{Linear, LowRank};
pub use norm::Norm;
pub use op::with_values;
pub use rope::Rope;
use rope::Rotations;

// A block's products, in the order of `BlockLayout::projections`.
pub const QKV: usize = 0;
pub const ATTENTION_OUT: usize = 1;
pub const MLP_IN: usize = 2;
pub const MLP_OUT: usize = 3;

pub struct Decoder {
    pub config: Config,
    pub kernel: Kernel,
    pub page_shape: PageShape,
    /// `None` where it is tied to the head.
    embedding: Option<Linear>,
    pub blocks: Vec<Block>,
    pub final_norm: Norm,
    pub head: Linear,
}

pub struct Block {
    pub products: Vec<Linear>,
    pub norms: Vec<Norm>,
    pub qk_norms: Vec<Norm>,
}

impl Decoder {
    pub fn load(checkpoint: &Checkpoint, format: Format, kernel: Kernel) -> Result<Self> {
        let layout = &checkpoint.layout;
        let linear = |projection: &Projection| Linear::load(&checkpoint.tensors, projection, format, kernel);
        let norm = |name: &NormName| Norm::load(checkpoint, name, kernel);
        let block = |block: &BlockLayout| {
            Ok(Block {
                products: block.projections.iter().map(linear).collect::<Result<_>>()?,
                norms: block.norms.iter().map(norm).collect::<Result<_>>()?,
                qk_norms: block.qk_norms.iter().map(norm).collect::<Result<_>>()?,
            })
        };
        // The largest tensors come first, while there is most room for the copy that packing needs.
        Ok(Self {
            head: linear(&layout.head)?,
            embedding: layout.embedding.as_ref().map(linear).transpose()?,
            blocks: layout.blocks.par_iter().map(block).collect::<Result<_>>()?,
            final_norm: norm(&layout.final_norm)?,
            config: checkpoint.config.clone(),
            kernel,
            page_shape: PageShape::new(&checkpoint.config, format),
        })
    }

    /// Runs a batch through every block and fills its pages. Gives the last block's output for the rows that are read.
    pub fn forward(&self, runs: &mut [Run<'_>]) -> Result<Tensor> {
        let tokens: Vec<u32> = runs.iter().flat_map(|run| &run.rows).map(|row| row.token).collect();
        let mut rotations = self.rotations(runs);
        let mut stream = Tensor::from_vec(self.embed(&tokens), (tokens.len(), self.config.width), &Device::Cpu)?;
        for (layer, block) in self.blocks.iter().enumerate() {
            let (mut input, mut qkv) = block.project(&stream, &self.attention(layer, &rotations), runs)?;
            self.attention(layer, &rotations).store(&qkv, runs)?;
            if layer + 1 == self.blocks.len() {
                // From the last block, the rows that are neither read nor watched need only their keys and values.
                let kept = retain_rows(runs, |run, row| row.read || run.watches(layer, row))?;
                for tensor in [&mut stream, &mut input, &mut qkv] {
                    *tensor = tensor.index_select(&kept, 0)?;
                }
                if kept.elem_count() == 0 {
                    return Ok(stream);
                }
                rotations = self.rotations(runs);
            }
            stream = block.finish(&stream, &input, &qkv, &self.attention(layer, &rotations), runs)?;
            if runs.iter().flat_map(|run| run.hooks).any(|hook| hook.acts_on(layer)) {
                stream = run_hooks(stream, layer, runs)?;
            }
        }
        Ok(stream.index_select(&retain_rows(runs, |_, row| row.read)?, 0)?)
    }

    pub fn embed(&self, tokens: &[u32]) -> Vec<f32> {
        self.embedding.as_ref().unwrap_or(&self.head).look_up(tokens)
    }

    /// For the full blocks, and for the sliding ones where there are any.
    pub fn rotations(&self, runs: &[Run<'_>]) -> (Rotations, Option<Rotations>) {
        let at = |rope: &Rope| rope.at(runs.iter().flat_map(|run| &run.rows).map(Row::position));
        let slides = self.config.windows.iter().any(Option::is_some);
        (at(&self.config.full_rope), slides.then(|| at(&self.config.sliding_rope)))
    }

    pub fn attention<'a>(&'a self, layer: usize, (full, sliding): &'a (Rotations, Option<Rotations>)) -> Attention<'a> {
        let rotations = self.config.windows[layer].and(sliding.as_ref()).unwrap_or(full);
        Attention { kernel: self.kernel, config: &self.config, shape: self.page_shape, layer, rotations }
    }

    /// The logits of some rows of [`Self::forward`]'s result.
    pub fn logits(&self, stream: &Tensor) -> Result<Tensor> {
        self.head.forward(&self.final_norm.forward(stream, None)?, &[], None)
    }
}

impl Block {
    /// Attention's input, and the queries, keys and values that come of it.
    fn project(&self, stream: &Tensor, attention: &Attention<'_>, runs: &[Run<'_>]) -> Result<(Tensor, Tensor)> {
        let norm = |index: usize, input: &Tensor, residual: Option<&Tensor>| self.norms[index].forward(input, residual);
        let input = attention.config.wiring.attention_input(stream, norm)?;
        let qkv = self.products[QKV].forward(&input, &adapted_rows(runs, attention.layer, QKV), None)?;
        Ok((input, self.normalise_qk(qkv, attention.config)?))
    }

    /// The rest of the block, once the keys and values are stored.
    fn finish(
        &self,
        stream: &Tensor,
        input: &Tensor,
        qkv: &Tensor,
        attention: &Attention<'_>,
        runs: &[Run<'_>],
    ) -> Result<Tensor> {
        let product = |index: usize, input: &Tensor, residual: Option<&Tensor>| {
            self.products[index].forward(input, &adapted_rows(runs, attention.layer, index), residual)
        };
        let attend = |residual: Option<&Tensor>| product(ATTENTION_OUT, &attention.attend(qkv, runs)?, residual);
        let mlp = |input: &Tensor, residual: Option<&Tensor>| {
            let [first, second] = [MLP_IN, MLP_OUT].map(|index| adapted_rows(runs, attention.layer, index));
            self.products[MLP_IN].forward_through(&self.products[MLP_OUT], input, [&first, &second], residual)
        };
        let norm = |index: usize, input: &Tensor, residual: Option<&Tensor>| self.norms[index].forward(input, residual);
        attention.config.wiring.finish(stream, input, norm, attend, mlp)
    }

    fn normalise_qk(&self, qkv: Tensor, config: &Config) -> Result<Tensor> {
        if self.qk_norms.is_empty() {
            return Ok(qkv);
        }
        let width = qkv.dim(1)?;
        Ok(op::apply("qk-norm", width, &qkv, None, |qkv, _| {
            op::map_rows(qkv.len() / width, width, |row, out| self.write_qkv(config, &qkv[row * width..][..width], out))
        })?)
    }

    /// Copies a row of queries, keys and values, through their norms where there are any.
    pub fn write_qkv(&self, config: &Config, row: &[f32], out: &mut [f32]) {
        out.copy_from_slice(row);
        self.qk_parts(config).for_each(|(norm, part)| norm.write(&row[part.clone()], &mut out[part]));
    }

    /// The norms of queries and keys, if the family has them, with their columns.
    pub fn qk_parts(&self, config: &Config) -> impl Iterator<Item = (&Norm, Range<usize>)> {
        let (keys, values) = (config.query_width(), config.query_width() + config.kv_width());
        self.qk_norms.iter().zip([0..keys, keys..values])
    }
}

/// The rows whose adapters change one product, with neighbours of the same adapter joined.
fn adapted_rows<'a>(runs: &[Run<'a>], layer: usize, product: usize) -> Vec<Adapted<'a>> {
    let mut adapted: Vec<Adapted<'a>> = Vec::new();
    for (run, span) in runs.iter().zip(spans(runs)) {
        let Some(change) = run.adapter.and_then(|adapter| adapter.blocks[layer][product].as_ref()) else { continue };
        match adapted.last_mut() {
            Some((rows, last)) if rows.end == span.start && std::ptr::eq(*last, change) => rows.end = span.end,
            _ => adapted.push((span, change)),
        }
    }
    adapted
}

/// Drops the other rows from the runs, and gives the places that the kept ones had in the batch.
fn retain_rows(runs: &mut [Run<'_>], keep: impl Fn(&Run<'_>, &Row) -> bool) -> Result<Tensor> {
    let (mut places, mut kept) = (0_u32.., Vec::new());
    for run in runs {
        for (row, place) in std::mem::take(&mut run.rows).into_iter().zip(&mut places) {
            if keep(run, &row) {
                run.rows.push(row);
                kept.push(place);
            }
        }
    }
    Ok(Tensor::new(kept, &Device::Cpu)?)
}

pub fn run_hooks(stream: Tensor, layer: usize, runs: &mut [Run<'_>]) -> Result<Tensor> {
    let (rows, width) = stream.dims2()?;
    let copy =
        |values: &[f32]| op::map_rows(rows, width, |row, out| out.copy_from_slice(&values[row * width..][..width]));
    let mut values = with_values(&stream, copy)?;
    let mut unshared = &mut values[..];
    let shares = runs.iter().map(|run| unshared.split_off_mut(..run.rows.len() * width).unwrap_or_default());
    let shares: Vec<_> = shares.collect();
    runs.par_iter_mut().zip(shares).filter(|(run, _)| run.failure.is_none()).for_each(|(run, mut rest)| {
        let outcome = contain("a hook", || {
            for alike in run.rows.chunk_by(|a, b| a.branch.is_empty() == b.branch.is_empty()) {
                let rows = rest.split_off_mut(..alike.len() * width).unwrap_or_default();
                let positions: Vec<usize> = alike.iter().map(Row::position).collect();
                let hypothetical = !alike[0].branch.is_empty();
                let (positions, prompt_tokens) = (&positions[..], run.prompt_tokens);
                for hook in run.hooks {
                    hook.after_block(BlockOutput { layer, positions, prompt_tokens, hypothetical, width, rows });
                }
            }
            Ok(())
        });
        run.failure = outcome.err();
    });
    Ok(Tensor::from_vec(values, stream.shape(), &Device::Cpu)?)
}
