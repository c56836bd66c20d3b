//! The decoder of a checkpoint's device, with the pages that it works on.

use std::sync::Arc;

use candle_core::Tensor;

use super::Options;
use crate::checkpoint::spare_memory;
use crate::decoder::{Decoder, PagePool, PageShape, Run};
use crate::device::TensorDecoder;
use crate::error::{Error, Result};
use crate::kernel::{Format, Kernel};
use crate::{Checkpoint, Device};

/// The default cap on the CPU's cache is this, or 512 pages where that is more, but at most half of the free memory.
const CACHE_BYTES: u64 = 4 << 30;

pub struct Backend {
    decoder: Either,
    /// Logits are read on the processor, wherever they are computed.
    pub kernel: Kernel,
    pub pool: Arc<PagePool>,
    pub page_bytes: u64,
    /// The cap on pages, cached or in use.
    pub capacity: usize,
    /// The rows in a step, where the device has a say.
    pub step_rows: Option<usize>,
}

enum Either {
    Kernels(Box<Decoder>),
    Tensors(Box<TensorDecoder>),
}

impl Backend {
    pub fn load(checkpoint: &Checkpoint, options: &Options, kernel: Kernel) -> Result<Self> {
        let (device, format) =
            (checkpoint.device(), if options.full_precision { Format::F32 } else { checkpoint.format });
        let spare = spare_memory(checkpoint.folder(), &checkpoint.layout, format, device)?;
        let shape = PageShape::new(&checkpoint.config, format);
        let pages = |bytes: u64, page_bytes: u64| usize::try_from(bytes / page_bytes).unwrap_or(usize::MAX);
        if device == Device::Cpu {
            let (decoder, page_bytes) = (Decoder::load(checkpoint, format, kernel)?, shape.bytes());
            let bytes = options.cache_bytes.unwrap_or(CACHE_BYTES.max(512 * page_bytes).min(spare / 2));
            let (decoder, capacity) = (Either::Kernels(decoder.into()), pages(bytes, page_bytes));
            return Ok(Self { decoder, kernel, pool: PagePool::new(shape), page_bytes, capacity, step_rows: None });
        }
        // A device's cache is allocated at once, so a later model is checked against what is really left.
        let (limits, page_bytes) = (device.limits(), TensorDecoder::page_bytes(checkpoint, format));
        let needed = options.cache_bytes.unwrap_or((limits.cache_pages as u64 * page_bytes).min(spare / 4 * 3));
        if needed > spare {
            let what = format!("on {device} and besides the model, the cache");
            return Err(Error::Memory { what, needed, available: spare });
        }
        let capacity = pages(needed, page_bytes).min(TensorDecoder::most_pages(checkpoint));
        let decoder = TensorDecoder::load(checkpoint, format, capacity)?;
        let (pool, step_rows) = (PagePool::on_device(shape, decoder.places()), Some(limits.step_rows));
        Ok(Self { decoder: Either::Tensors(decoder.into()), kernel, pool, page_bytes, capacity, step_rows })
    }

    /// Runs a batch through every block and fills its pages. Gives the last block's output for the rows that are read.
    pub fn forward(&self, runs: &mut [Run<'_>]) -> Result<Tensor> {
        match &self.decoder {
            Either::Kernels(decoder) => decoder.forward(runs),
            Either::Tensors(decoder) => decoder.forward(runs),
        }
    }

    /// The logits of some rows of [`Self::forward`]'s result, in the processor's memory.
    pub fn logits(&self, stream: &Tensor) -> Result<Tensor> {
        match &self.decoder {
            Either::Kernels(decoder) => decoder.logits(stream),
            Either::Tensors(decoder) => decoder.logits(stream),
        }
    }
}
