//! RMS and layer normalisation.

use candle_core::Tensor;

use super::op::{apply, map_rows};
use crate::checkpoint::Checkpoint;
use crate::checkpoint::layout::NormName;
use crate::error::Result;
use crate::kernel::Kernel;

pub struct Norm {
    kernel: Kernel,
    weights: Vec<f32>,
    /// Layer norms have one; RMS norms do not.
    bias: Option<Vec<f32>>,
    epsilon: f32,
}

impl Norm {
    pub fn load(checkpoint: &Checkpoint, NormName(path, _): &NormName, kernel: Kernel) -> Result<Self> {
        let read = |suffix| checkpoint.tensors.values(&format!("{path}.{suffix}"));
        let bias = checkpoint.layout.norm_bias.then(|| read("bias")).transpose()?;
        Ok(Self { kernel, weights: read("weight")?, bias, epsilon: checkpoint.config.epsilon })
    }

    /// `norm(input) + residual`.
    pub fn forward(&self, input: &Tensor, residual: Option<&Tensor>) -> Result<Tensor> {
        let width = self.weights.len();
        Ok(apply("norm", width, input, residual, |input, residual| {
            map_rows(input.len() / width, width, |row, out| {
                self.write(&input[row * width..][..width], out);
                if let Some(residual) = residual {
                    self.kernel.add(out, &residual[row * width..]);
                }
            })
        })?)
    }

    /// Replaces the gradient by what [`Self::write`] makes of `values` with the gradient by `values`.
    pub fn turn_back(&self, values: &[f32], gradient: &mut [f32]) {
        for (values, gradient) in values.chunks(self.weights.len()).zip(gradient.chunks_mut(self.weights.len())) {
            self.kernel.normalise_back(values, &self.weights, self.epsilon, self.bias.is_some(), gradient);
        }
    }

    /// Normalises each run of as many values as there are weights: a whole row, or each of its heads.
    pub fn write(&self, values: &[f32], out: &mut [f32]) {
        for (values, out) in values.chunks(self.weights.len()).zip(out.chunks_mut(self.weights.len())) {
            self.kernel.normalise(values, &self.weights, self.epsilon, self.bias.is_some(), out);
            if let Some(bias) = &self.bias {
                self.kernel.add(out, bias);
            }
        }
    }
}
