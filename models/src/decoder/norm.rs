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

    /// As [`Self::forward`], on plain rows.
    pub fn values(&self, input: &[f32]) -> Vec<f32> {
        let width = self.weights.len();
        map_rows(input.len() / width, width, |row, out| self.write(&input[row * width..][..width], out))
    }

    /// The gradient by `input`, from that by its normalised rows.
    pub fn backward(&self, input: &[f32], by_output: &[f32]) -> Vec<f32> {
        let width = self.weights.len();
        map_rows(input.len() / width, width, |row, out: &mut [f32]| {
            out.copy_from_slice(&by_output[row * width..][..width]);
            self.turn_back(&input[row * width..][..width], out);
        })
    }

    /// Replaces the gradient by what [`Self::write`] makes of `values` with the gradient by `values`.
    pub fn turn_back(&self, values: &[f32], gradient: &mut [f32]) {
        let (kernel, width) = (self.kernel, self.weights.len());
        let mean = |values: &[f32]| if self.bias.is_some() { kernel.sum(values) / width as f32 } else { 0.0 };
        for (values, gradient) in values.chunks(width).zip(gradient.chunks_mut(width)) {
            let centre = mean(values);
            let centred: Vec<f32> = values.iter().map(|value| value - centre).collect();
            gradient.iter_mut().zip(&self.weights).for_each(|(gradient, weight)| *gradient *= weight);
            let variance = kernel.dot(&centred, &centred) / width as f32 + self.epsilon;
            let (shift, along) = (mean(gradient), kernel.dot(gradient, &centred) / width as f32 / variance);
            let scale = variance.sqrt().recip();
            for (gradient, value) in gradient.iter_mut().zip(centred) {
                *gradient = (*gradient - shift - along * value) * scale;
            }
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
