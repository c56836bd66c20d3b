//! One block in tensor ops, for inference and for training.

use candle_core::{Device, Result, Tensor};
use candle_nn::ops::sigmoid;

use super::gradient::op;
use super::linear::Linear;
use super::norm::Norm;
use super::rope::Rotations;
use crate::Checkpoint;
use crate::checkpoint::config::Wiring;
use crate::checkpoint::layout::{Activation, BlockLayout, NormName};
use crate::decoder::{ATTENTION_OUT, MLP_IN, MLP_OUT, QKV};
use crate::kernel::Format;

/// What inference and training do differently within a block.
pub trait Pass {
    /// The output of each module of one of the block's products, with its adapters.
    fn product(&self, index: usize, modules: &[Linear], input: &Tensor) -> Result<Vec<Tensor>>;

    /// Each row of `keys_and_values` has the keys of every head, and then the values.
    fn attend(&self, queries: &Tensor, keys_and_values: &Tensor) -> Result<Tensor>;
}

pub struct Block {
    wiring: Wiring,
    activation: Activation,
    products: Vec<Vec<Linear>>,
    norms: Vec<Norm>,
    qk_norms: Vec<Norm>,
}

impl Block {
    pub fn load(
        checkpoint: &Checkpoint,
        layout: &BlockLayout,
        format: Format,
        device: &Device,
    ) -> crate::error::Result<Self> {
        let norms = |names: &[NormName]| -> crate::error::Result<_> {
            names.iter().map(|name| Norm::load(checkpoint, name, device)).collect()
        };
        let products = layout.projections.iter().map(|product| Linear::load(checkpoint, product, format, device));
        Ok(Self {
            wiring: checkpoint.config.wiring,
            activation: layout.projections[MLP_IN].activation,
            products: products.collect::<crate::error::Result<_>>()?,
            norms: norms(&layout.norms)?,
            qk_norms: norms(&layout.qk_norms)?,
        })
    }

    pub fn forward(&self, stream: &Tensor, rotations: &Rotations, pass: &impl Pass) -> Result<Tensor> {
        let sum = |change: Tensor, residual: Option<&Tensor>| match residual {
            Some(residual) => change + residual,
            None => Ok(change),
        };
        let norm =
            |index: usize, input: &Tensor, residual: Option<&Tensor>| sum(self.norms[index].forward(input)?, residual);
        let product = |index: usize, input: &Tensor| pass.product(index, &self.products[index], input);

        let input = self.wiring.attention_input(stream, norm)?;
        let attend = |residual: Option<&Tensor>| {
            let qkv = product(QKV, &input)?;
            let rotated = |part: usize| match self.qk_norms.get(part) {
                Some(norm) => rotations.rotate(&norm.forward(&qkv[part])?),
                None => rotations.rotate(&qkv[part]),
            };
            let attended = pass.attend(&rotated(0)?, &Tensor::cat(&[&rotated(1)?, &qkv[2]], 1)?)?;
            sum(product(ATTENTION_OUT, &attended)?.remove(0), residual)
        };
        let mlp = |input: &Tensor, residual: Option<&Tensor>| {
            let hidden = activate(self.activation, product(MLP_IN, input)?)?;
            sum(product(MLP_OUT, &hidden)?.remove(0), residual)
        };
        self.wiring.finish(stream, &input, norm, attend, mlp)
    }
}

fn activate(activation: Activation, mut parts: Vec<Tensor>) -> Result<Tensor> {
    match activation {
        Activation::None => Ok(parts.remove(0)),
        // One op, so that training keeps no more of the widest tensors than it must.
        Activation::Gated => op(
            [&parts[0], &parts[1]],
            |[gate, value]| gate.silu()? * value,
            |[gate, value], by_output| {
                let (share, opened) = (sigmoid(&gate)?, gate.silu()?);
                let slope = ((share * (1.0 - &opened)?)? + &opened)?;
                Ok([((slope * value)? * by_output)?, (opened * by_output)?])
            },
        ),
        // The tanh form. The backward pass of candle's own takes powers of negative numbers, which Metal may not.
        Activation::Gelu => {
            let (x, gain) = (&parts[0], (8.0 / std::f64::consts::PI).sqrt());
            x * sigmoid(&(x * x.sqr()?.affine(0.044715 * gain, gain)?)?)?
        }
    }
}
