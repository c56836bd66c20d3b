//! Runs the engine's batches on a device.

use std::ops::Range;
use std::sync::Arc;

use candle_core::{DType, Device, Tensor};

use super::cache::{Cache, Destination, Places};
use super::{Attention, Changes, Linear, Pass, Sequence, Weights, indices};
use crate::Checkpoint;
use crate::decoder::{PAGE, Run, run_hooks, spans};
use crate::error::Result;
use crate::kernel::Format;

/// The scheduler may go a little past its cap before it evicts.
const SPARE_PAGES: usize = 8;

pub struct TensorDecoder {
    weights: Weights,
    cache: Cache,
}

/// One block, for one batch.
struct Step<'a> {
    layer: usize,
    attention: &'a Attention,
    stored: &'a Tensor,
    destination: &'a Destination,
    adapted: &'a [(Range<usize>, &'a Changes)],
}

impl TensorDecoder {
    pub fn page_bytes(checkpoint: &Checkpoint, format: Format) -> u64 {
        4 * (checkpoint.layers() * PAGE * format.lines(2 * checkpoint.config.kv_width())) as u64
    }

    /// The most pages whose values a GPU can count in 31 bits.
    pub fn most_pages(checkpoint: &Checkpoint) -> usize {
        (i32::MAX as usize / (PAGE * 2 * checkpoint.config.kv_width())).saturating_sub(SPARE_PAGES)
    }

    /// The head is f32, since bf16 would round a logit of 20 to the nearest eighth.
    pub fn load(checkpoint: &Checkpoint, format: Format, pages: usize) -> Result<Self> {
        let weights = Weights::load(checkpoint, format, Format::F32)?;
        Ok(Self { cache: Cache::new(&weights, pages + SPARE_PAGES)?, weights })
    }

    pub fn places(&self) -> Arc<Places> {
        Arc::clone(&self.cache.places)
    }

    /// Runs a batch through every block and fills its pages. Gives the last block's output for the rows that are read.
    pub fn forward(&self, runs: &mut [Run<'_>]) -> Result<Tensor> {
        let Self { weights, cache } = self;
        cache.settle()?;
        let sequence = |run| -> Sequence<'_> {
            let Run { rows, pages, .. }: &Run<'_> = run;
            Sequence { rows, pages: pages.iter().flat_map(|page| &page.place).map(|place| place.index).collect() }
        };
        let sequences: Vec<_> = runs.iter().map(sequence).collect();
        let places = sequences.iter().flat_map(|sequence| sequence.rows.iter().map(|row| sequence.place(row.slot())));
        let destination = &Destination::new(&places.collect::<Vec<_>>(), &cache.layers[0])?;
        let (batch, adapted) = (weights.plan(&sequences)?, &adapted_rows(runs));
        let rows = || runs.iter().flat_map(|run| &run.rows);
        let read: Vec<_> = rows().enumerate().filter(|(_, row)| row.read).map(|(index, _)| Some(index)).collect();

        let mut stream = weights.embedding.look_up(&rows().map(|row| row.token).collect::<Vec<_>>())?;
        for (layer, stored) in cache.layers.iter().enumerate() {
            let step = |attention| Step { layer, attention, stored, destination, adapted };
            stream = weights.block(layer, &stream, &batch, step)?;
            if runs.iter().flat_map(|run| run.hooks).any(|hook| hook.acts_on(layer)) {
                stream = run_hooks(stream.to_device(&Device::Cpu)?, layer, runs)?.to_device(&weights.device)?;
            }
        }
        if read.is_empty() {
            // So that a failure is this step's, and its pages are not cached.
            weights.device.synchronize()?;
            return Ok(Tensor::zeros((0, weights.config.width), DType::F32, &Device::Cpu)?);
        }
        Ok(stream.index_select(&indices(read, &weights.device)?, 0)?)
    }

    /// The logits of some rows of [`Self::forward`]'s result, in the processor's memory.
    pub fn logits(&self, stream: &Tensor) -> Result<Tensor> {
        Ok(self.weights.head.forward(&self.weights.final_norm.forward(stream)?)?.to_device(&Device::Cpu)?)
    }
}

/// The rows of each adapter, with neighbours of the same one joined.
fn adapted_rows<'a>(runs: &[Run<'a>]) -> Vec<(Range<usize>, &'a Changes)> {
    let by_run: Vec<_> = spans(runs).into_iter().zip(runs.iter().map(|run| run.adapter)).collect();
    let joined = by_run.chunk_by(|a, b| a.1.map(std::ptr::from_ref) == b.1.map(std::ptr::from_ref));
    joined.filter_map(|runs| Some((runs[0].0.start..runs[runs.len() - 1].0.end, &runs[0].1?.on_device))).collect()
}

impl Pass for Step<'_> {
    fn product(&self, index: usize, modules: &[Linear], input: &Tensor) -> candle_core::Result<Vec<Tensor>> {
        let operand = modules[0].operand(input)?;
        let outputs = modules.iter().map(|module| module.forward(&operand)).collect::<candle_core::Result<Vec<_>>>()?;
        for (rows, changes) in self.adapted {
            let of_rows = |all: &Tensor| all.narrow(0, rows.start, rows.len());
            for (part, change) in &changes.0[self.layer][index] {
                let output = &outputs[*part];
                output.slice_set(&(of_rows(output)? + change.forward(&of_rows(input)?)?)?, 0, rows.start)?;
            }
        }
        Ok(outputs)
    }

    fn attend(&self, queries: &Tensor, keys_and_values: &Tensor) -> candle_core::Result<Tensor> {
        self.destination.write(&keys_and_values.to_dtype(self.stored.dtype())?, self.stored)?;
        self.attention.forward(queries, self.stored)
    }
}
