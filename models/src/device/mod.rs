//! Where a model runs, and the decoder in candle's tensor ops, which is how it runs on a GPU.
//!
//! The wiring of a block, the settings of a family, the names of tensors, the rotations and the hooks are those of
//! [`crate::decoder`]. Only products, norms and attention differ.
//!
//! Candle's GPU back ends take less than its CPU one does, so the code here keeps to these rules:
//!
//! - A product's operands have two or three dimensions, and each is contiguous or the transpose of one that is.
//! - Indices are contiguous `u32`, into a contiguous tensor of fewer than 2³¹ values. `u32::MAX` selects zeros.
//! - No tensor is empty, since CUDA refuses to launch an empty grid.
//! - All but the operands of products is `f32`.
//! - A fused op has no backward pass, so it is only called through [`gradient::op`].

mod attention;
mod block;
mod cache;
mod choice;
mod decoder;
pub(crate) mod gradient;
mod linear;
mod memory;
mod norm;
mod rope;
mod weights;

pub(crate) use attention::{Attention, Sequence};
pub(crate) use block::Pass;
pub(crate) use cache::{Place, Places};
pub use choice::Device;
pub(crate) use decoder::TensorDecoder;
pub(crate) use linear::{Changes, Linear, LowRank};
pub(crate) use weights::Weights;

/// How work is cut up on a device. It changes results by rounding only.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// The rows in one step of the engine.
    pub step_rows: usize,
    /// The rows of one sequence whose attention scores, or whose logits in training, are held at once.
    pub piece_rows: usize,
    /// The most attention scores that are held at once, and the most gathered keys.
    pub attention_values: usize,
    /// The default size of the cache.
    pub cache_pages: usize,
}

impl Device {
    pub(crate) fn limits(self) -> Limits {
        match self {
            Self::Cuda(_) | Self::Metal(_) => {
                Limits { step_rows: 2048, piece_rows: 512, attention_values: 1 << 26, cache_pages: 2048 }
            }
            // So small that tiny models are cut up as large ones are on a GPU.
            Self::Cpu | Self::CandleCpu => {
                Limits { step_rows: 200, piece_rows: 48, attention_values: 1 << 16, cache_pages: 256 }
            }
        }
    }
}

/// Indices for a device.
pub(crate) fn indices(
    indices: impl IntoIterator<Item = Option<usize>>,
    device: &candle_core::Device,
) -> candle_core::Result<candle_core::Tensor> {
    candle_core::Tensor::from_iter(
        indices.into_iter().map(|index| index.map_or(u32::MAX, |index| index as u32)),
        device,
    )
}
