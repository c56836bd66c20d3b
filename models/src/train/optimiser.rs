//! AdamW with the whole gradient clipped, as PyTorch computes them.

use rayon::prelude::*;

use super::Recipe;
use super::lora::{Lora, Parameter};
use super::matrix::Arithmetic;
use super::network::Adapters;
use crate::kernel::vectorised;

const DECAYS: [f64; 2] = [0.9, 0.999];
const EPSILON: f32 = 1e-8;

pub fn each_adapter(adapters: &mut Adapters) -> impl ParallelIterator<Item = &mut Lora> {
    adapters.par_iter_mut().flat_map_iter(|block| block.iter_mut().flatten())
}

pub fn gradient_norm(adapters: &mut Adapters, arithmetic: Arithmetic) -> f64 {
    let squares = |lora: &mut Lora| {
        lora.parameters().map(|Parameter { gradient, .. }| f64::from(arithmetic.kernel.dot(gradient, gradient))).sum()
    };
    // Summed in order, so that the number of threads changes nothing.
    each_adapter(adapters).map(squares).collect::<Vec<f64>>().into_iter().sum::<f64>().sqrt()
}

/// Takes `step`, from 0, and clears the gradients.
pub fn step(adapters: &mut Adapters, arithmetic: Arithmetic, recipe: &Recipe, step: usize, rate: f64, norm: f64) {
    let clipping = (recipe.clip / (norm + 1e-6)).min(1.0) as f32;
    let [first_bias, second_bias] = DECAYS.map(|decay| 1.0 - decay.powf(step as f64 + 1.0));
    let (size, unbias) = ((rate / first_bias) as f32, second_bias.sqrt().recip() as f32);
    let (shrink, [first_gain, second_gain]) =
        ((1.0 - rate * recipe.weight_decay) as f32, DECAYS.map(|decay| (1.0 - decay) as f32));
    each_adapter(adapters).for_each(|lora| {
        for Parameter { values, gradient, moments: [firsts, seconds] } in lora.parameters() {
            vectorised!(
                arithmetic.kernel,
                for ((value, gradient), (first, second)) in
                    values.iter_mut().zip(gradient).zip(firsts.iter_mut().zip(seconds))
                {
                    let clipped = std::mem::take(gradient) * clipping;
                    *first += first_gain * (clipped - *first);
                    *second += second_gain * (clipped * clipped - *second);
                    *value = *value * shrink - size * *first / (second.sqrt() * unbias + EPSILON);
                }
            );
        }
        lora.repack(arithmetic);
    });
}
