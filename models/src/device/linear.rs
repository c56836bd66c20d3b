//! A linear module, and an adapter's change to one.

use candle_core::{DType, Device, Result, Tensor};

use super::weights::{dtype, vector};
use crate::Checkpoint;
use crate::adapter::Module;
use crate::checkpoint::layout::Projection;
use crate::kernel::Format;

#[derive(Clone)]
pub struct Linear {
    /// A row for each output.
    weights: Tensor,
    bias: Option<Tensor>,
}

impl Linear {
    /// Each of a product's modules.
    pub fn load(
        checkpoint: &Checkpoint,
        projection: &Projection,
        format: Format,
        device: &Device,
    ) -> crate::error::Result<Vec<Self>> {
        let load = |(path, outputs): &(String, usize)| {
            let (words, shape) =
                (checkpoint.tensors.words(&format!("{path}.weight"), format)?, [*outputs, projection.inputs]);
            Ok(Self {
                weights: Tensor::from_raw_buffer(bytemuck::cast_slice(&words), dtype(format), &shape, device)?,
                bias: projection.bias.then(|| vector(checkpoint, &format!("{path}.bias"), device)).transpose()?,
            })
        };
        projection.parts.iter().map(load).collect()
    }

    pub fn outputs(&self) -> usize {
        self.weights.dims()[0]
    }

    /// `values` in the type of the weights, which modules that read the same input need only once.
    pub fn operand(&self, values: &Tensor) -> Result<Tensor> {
        values.to_dtype(self.weights.dtype())
    }

    pub fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let output = self.operand(input)?.matmul(&self.weights.t()?)?.to_dtype(DType::F32)?;
        match &self.bias {
            Some(bias) => output.broadcast_add(bias),
            None => Ok(output),
        }
    }

    /// The gradient by the input, from that by the output.
    pub fn backward(&self, by_output: &Tensor) -> Result<Tensor> {
        self.operand(by_output)?.matmul(&self.weights)?.to_dtype(DType::F32)
    }

    /// The weights of some outputs, as rows: an embedding.
    pub fn look_up(&self, tokens: &[u32]) -> Result<Tensor> {
        self.weights.index_select(&Tensor::new(tokens, self.weights.device())?, 0)?.to_dtype(DType::F32)
    }
}

/// `x * downᵀ * up`, in f32. Both matrices have a row for each rank, and the scale is folded into `up`.
#[derive(Clone)]
pub struct LowRank {
    pub down: Tensor,
    pub up: Tensor,
}

impl LowRank {
    pub fn forward(&self, input: &Tensor) -> Result<Tensor> {
        input.matmul(&self.down.t()?)?.matmul(&self.up)
    }
}

/// One adapter on a device: for each block and product, the modules that it changes, with their places in the product.
#[derive(Default)]
pub struct Changes(pub Vec<Vec<Vec<(usize, LowRank)>>>);

impl Changes {
    pub fn upload(blocks: &[Vec<Vec<Module>>], device: &Device) -> Result<Self> {
        let module = |Module { part, rank, scale, a, b }: &Module| {
            let up = (0..*rank).flat_map(|row| b[row..].iter().step_by(*rank)).map(|value| value * scale);
            let (down, up) = (Tensor::new(&a[..], device)?, Tensor::from_iter(up, device)?);
            Ok((*part, LowRank { down: down.reshape((*rank, ()))?, up: up.reshape((*rank, ()))? }))
        };
        let block =
            |products: &Vec<Vec<Module>>| products.iter().map(|parts| parts.iter().map(module).collect()).collect();
        blocks.iter().map(block).collect::<Result<_>>().map(Self)
    }
}
