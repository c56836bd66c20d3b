//! RMS and layer normalisation.

use candle_core::{Device, Result, Tensor};
use candle_nn::ops::{layer_norm, rms_norm};

use super::gradient::op;
use crate::Checkpoint;
use crate::checkpoint::layout::NormName;

#[derive(Clone)]
pub struct Norm {
    weights: Tensor,
    /// Layer norms have one; RMS norms do not.
    bias: Option<Tensor>,
    epsilon: f32,
}

impl Norm {
    pub fn load(checkpoint: &Checkpoint, NormName(path, _): &NormName, device: &Device) -> crate::error::Result<Self> {
        let read = |suffix| super::weights::vector(checkpoint, &format!("{path}.{suffix}"), device);
        let bias = checkpoint.layout.norm_bias.then(|| read("bias")).transpose()?;
        Ok(Self { weights: read("weight")?, bias, epsilon: checkpoint.config.epsilon })
    }

    /// Normalises each run of as many values as there are weights: a whole row, or each of its heads.
    pub fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let forward = |[input]: [Tensor; 1]| {
            let normalised = match &self.bias {
                Some(bias) => layer_norm(&self.runs(&input)?, &self.weights, bias, self.epsilon),
                None => rms_norm(&self.runs(&input)?, &self.weights, self.epsilon),
            };
            normalised?.reshape(input.shape())
        };
        let norm = self.clone();
        op([input], forward, move |[input], by_output| Ok([norm.backward(&input, by_output)?]))
    }

    /// The gradient by `input`, from that by its normalised rows.
    pub fn backward(&self, input: &Tensor, by_output: &Tensor) -> Result<Tensor> {
        let centre = |values: Tensor| match self.bias {
            Some(_) => values.broadcast_sub(&values.mean_keepdim(1)?),
            None => Ok(values),
        };
        let centred = centre(self.runs(input)?)?;
        let gradient = self.runs(by_output)?.broadcast_mul(&self.weights)?;
        let variance = (centred.sqr()?.mean_keepdim(1)? + f64::from(self.epsilon))?;
        let along = ((&gradient * &centred)?.mean_keepdim(1)? / &variance)?;
        (centre(gradient)? - centred.broadcast_mul(&along)?)?.broadcast_div(&variance.sqrt()?)?.reshape(input.shape())
    }

    fn runs(&self, rows: &Tensor) -> Result<Tensor> {
        rows.reshape(((), self.weights.elem_count()))
    }
}
