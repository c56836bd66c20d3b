//! What a device has free, and what a model needs of it.

use super::Device;
use crate::checkpoint::layout::{Layout, Projection};
use crate::error::{Error, Result};
use crate::kernel::Format;

/// The processor's memory for activations, logits and the tokenizer.
const WORKING_BYTES: u64 = 200_000_000;

impl Device {
    /// The bytes that stay free after `needed` more. Refuses what does not fit.
    pub(crate) fn spare_after(self, what: &str, needed: u64) -> Result<u64> {
        let available = self.free_bytes()?;
        let what = if self == Self::Cpu { what.into() } else { format!("on {self}, {what}") };
        available.checked_sub(needed).ok_or(Error::Memory { what, needed, available })
    }

    /// What running a model takes, besides its cache and adapters.
    pub(crate) fn model_bytes(self, layout: &Layout, format: Format) -> u64 {
        let weights = weight_bytes(layout.projections(), format);
        if self == Self::Cpu {
            return weights + WORKING_BYTES;
        }
        let wider_head = weight_bytes([&layout.head], Format::F32) - weight_bytes([&layout.head], format);
        weights + wider_head + self.block_bytes(layout, self.limits().step_rows)
    }

    /// What training takes on sequences of `rows` tokens, for adapters of so many `parameters`.
    pub(crate) fn training_bytes(self, layout: &Layout, format: Format, rows: usize, parameters: usize) -> u64 {
        let kept_inputs = (layout.blocks.len() + 4) * rows * layout.head.inputs;
        let logits = 4 * self.limits().piece_rows * layout.head.columns();
        let values = (2 * parameters + kept_inputs + logits) as u64;
        weight_bytes(layout.projections(), format) + 4 * values + 2 * self.block_bytes(layout, rows)
    }

    /// The most that one block holds at once: a few copies of its widest product, and of its attention scores.
    fn block_bytes(self, layout: &Layout, rows: usize) -> u64 {
        let widest = layout.blocks[0].projections.iter().map(Projection::columns).max().unwrap_or(0);
        4 * (3 * rows * widest + 5 * self.limits().attention_values) as u64
    }

    fn free_bytes(self) -> Result<u64> {
        let device = self.open()?;
        // Memory comes back only once the work that was queued on it is done.
        device.synchronize()?;
        #[cfg(feature = "cuda")]
        if let candle_core::Device::Cuda(gpu) = &device {
            return Ok(gpu.cuda_stream().context().mem_get_info().map_err(Error::engine)?.0 as u64);
        }
        #[cfg(feature = "metal")]
        if let candle_core::Device::Metal(gpu) = &device {
            let gpu = gpu.metal_device();
            return Ok(gpu.recommended_max_working_set_size().saturating_sub(gpu.current_allocated_size()) as u64);
        }
        Ok(free_host_bytes())
    }
}

fn weight_bytes<'a>(products: impl IntoIterator<Item = &'a Projection>, format: Format) -> u64 {
    products.into_iter().map(|product| 4 * (format.lines(product.inputs) * product.columns()) as u64).sum()
}

fn free_host_bytes() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // A container's file cache can be reclaimed, so only its resident memory counts against its limit.
    let in_container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(in_container)
}
