//! A model's weights on a device, and what every block needs to know of a batch.

use candle_core::{DType, Device, Tensor};

use super::Limits;
use super::attention::{Attention, Sequence};
use super::block::{Block, Pass};
use super::linear::Linear;
use super::norm::Norm;
use super::rope::Rotations;
use crate::Checkpoint;
use crate::checkpoint::config::Config;
use crate::decoder::Row;
use crate::error::Result;
use crate::kernel::Format;

pub struct Weights {
    pub config: Config,
    pub device: Device,
    pub limits: Limits,
    /// Of the blocks' matrices, and of keys and values.
    pub dtype: DType,
    pub embedding: Linear,
    blocks: Vec<Block>,
    pub final_norm: Norm,
    pub head: Linear,
}

/// The rotations and the plan of attention, for each window that the blocks have.
pub struct Batch(Vec<(Option<usize>, Rotations, Attention)>);

impl Weights {
    pub fn load(checkpoint: &Checkpoint, format: Format, head_format: Format) -> Result<Self> {
        let (layout, device) = (&checkpoint.layout, checkpoint.device().open()?);
        let table =
            |projection, format| Linear::load(checkpoint, projection, format, &device).map(|mut one| one.remove(0));
        let head = table(&layout.head, head_format)?;
        let blocks = layout.blocks.iter().map(|block| Block::load(checkpoint, block, format, &device));
        Ok(Self {
            config: checkpoint.config.clone(),
            limits: checkpoint.device().limits(),
            dtype: dtype(format),
            embedding: layout.embedding.as_ref().map_or_else(|| Ok(head.clone()), |own| table(own, format))?,
            blocks: blocks.collect::<Result<_>>()?,
            final_norm: Norm::load(checkpoint, &layout.final_norm, &device)?,
            head,
            device,
        })
    }

    pub fn plan(&self, sequences: &[Sequence<'_>]) -> Result<Batch> {
        let positions: Vec<_> = sequences.iter().flat_map(|sequence| sequence.rows).map(Row::position).collect();
        let (config, mut windows) = (&self.config, self.config.windows.clone());
        windows.sort_unstable();
        windows.dedup();
        let plan = |window: Option<usize>| {
            let rope = if window.is_some() { &config.sliding_rope } else { &config.full_rope };
            let rotations = Rotations::new(rope, &positions, config.head_width, &self.device)?;
            Ok((window, rotations, Attention::plan(self, sequences, window)?))
        };
        windows.into_iter().map(plan).collect::<Result<_>>().map(Batch)
    }

    /// Runs one block, under the pass that `pass` makes of the block's attention.
    pub fn block<'b, P: Pass>(
        &self,
        layer: usize,
        stream: &Tensor,
        batch: &'b Batch,
        pass: impl FnOnce(&'b Attention) -> P,
    ) -> candle_core::Result<Tensor> {
        let planned = batch.0.iter().find(|(window, ..)| *window == self.config.windows[layer]);
        let (_, rotations, attention) = planned.expect("every window is planned");
        self.blocks[layer].forward(stream, rotations, &pass(attention))
    }
}

pub fn dtype(format: Format) -> DType {
    match format {
        Format::Bf16 => DType::BF16,
        Format::F32 => DType::F32,
    }
}

/// A bias or a norm's weights, in f32.
pub fn vector(checkpoint: &Checkpoint, name: &str, device: &Device) -> Result<Tensor> {
    Ok(Tensor::new(checkpoint.tensors.values(name)?, device)?)
}
