//! The trainable matrices of one of a block's products, and their part in both passes.

use std::borrow::Cow;
use std::ops::Range;

use rand_core::Rng;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::matrix::{Arithmetic, Packed, View};
use crate::adapter::Module;
use crate::checkpoint::layout::Projection;

/// A matrix with its gradient and AdamW's two moments.
pub struct Parameter {
    pub values: Vec<f32>,
    pub gradient: Vec<f32>,
    pub moments: [Vec<f32>; 2],
}

impl From<Vec<f32>> for Parameter {
    fn from(values: Vec<f32>) -> Self {
        let zeros = || vec![0.0; values.len()];
        Self { gradient: zeros(), moments: [zeros(), zeros()], values }
    }
}

/// One linear module's B, transposed.
pub struct Up {
    pub path: String,
    pub scale: f32,
    /// Its rows of the shared A.
    pub ranks: Range<usize>,
    /// Its columns of the product.
    pub outputs: Range<usize>,
    pub matrix: Parameter,
}

pub struct Lora {
    pub inputs: usize,
    outputs: usize,
    /// The As of the modules, one below another, since they read the same input.
    pub down: Parameter,
    pub ups: Vec<Up>,
    /// A and each B, as the right operand of the forward pass and of the backward one.
    packed: Vec<[Packed; 2]>,
}

/// Which inputs are dropped. The modules of one product share their mask.
#[derive(Clone, Copy)]
pub struct Dropout {
    pub rate: f32,
    pub key: u64,
}

impl Dropout {
    pub fn for_part(self, part: usize) -> Self {
        let hash = blake3::hash(&[self.key, part as u64].map(u64::to_le_bytes).concat());
        Self { key: u64::from_le_bytes(hash.as_bytes().as_chunks().0[0]), ..self }
    }

    fn apply(self, values: &[f32]) -> Cow<'_, [f32]> {
        const CHUNK: usize = 1 << 14;
        if self.rate == 0.0 {
            return values.into();
        }
        let (threshold, gain) = ((self.rate * 65536.0) as u16, 1.0 / (1.0 - self.rate));
        let mut kept = values.to_vec();
        kept.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, values)| {
            let (mut random, mut draws) = (Pcg64Mcg::new(u128::from(self.key) << 64 | 1), [0u16; CHUNK]);
            random.advance((chunk * CHUNK) as u128);
            let words = draws.as_chunks_mut::<4>().0.iter_mut().take(values.len().div_ceil(4));
            words.for_each(|four| *four = bytemuck::cast(random.next_u64()));
            for (value, draw) in values.iter_mut().zip(&draws) {
                *value *= f32::from(*draw >= threshold) * gain;
            }
        });
        kept.into()
    }
}

impl Lora {
    /// `projection` has no activation, so its parts lie side by side.
    pub fn new(projection: &Projection, modules: Vec<Module>) -> Option<Self> {
        let (mut down, mut ups) = (Vec::new(), Vec::new());
        for Module { part, rank, scale, a, b } in modules {
            let ((path, outputs), first) = (&projection.parts[part], projection.column(part, 0));
            let above = down.len() / projection.inputs;
            let matrix = View::new(&b, rank).transposed().into();
            ups.push(Up {
                path: path.clone(),
                scale,
                ranks: above..above + rank,
                outputs: first..first + outputs,
                matrix,
            });
            down.extend(a);
        }
        let (inputs, outputs) = (projection.inputs, projection.columns());
        (!ups.is_empty()).then(|| Self { inputs, outputs, down: down.into(), ups, packed: Vec::new() })
    }

    pub fn parameters(&mut self) -> impl Iterator<Item = &mut Parameter> {
        [&mut self.down].into_iter().chain(self.ups.iter_mut().map(|up| &mut up.matrix))
    }

    /// Each tensor as PEFT names and shapes it. `read` chooses between values and gradients.
    pub fn tensors(&self, read: fn(&Parameter) -> &[f32]) -> impl Iterator<Item = (String, Vec<usize>, Vec<f32>)> {
        self.ups.iter().flat_map(move |Up { path, ranks, outputs, matrix, .. }| {
            let a = read(&self.down)[ranks.start * self.inputs..ranks.end * self.inputs].to_vec();
            let b = View::new(read(matrix), outputs.len()).transposed();
            let [a_name, b_name] = crate::adapter::tensor_names(path);
            [(a_name, vec![ranks.len(), self.inputs], a), (b_name, vec![outputs.len(), ranks.len()], b)]
        })
    }

    /// To be called whenever the values have changed.
    pub fn repack(&mut self, arithmetic: Arithmetic) {
        let down = View::new(&self.down.values, self.inputs);
        let up = |up: &Up| {
            let matrix = View::new(&up.matrix.values, up.outputs.len());
            [arithmetic.pack(matrix), arithmetic.pack_transposed(matrix)]
        };
        let down = [arithmetic.pack_transposed(down), arithmetic.pack(down)];
        self.packed = [down].into_iter().chain(self.ups.iter().map(up)).collect();
    }

    fn rank(&self) -> usize {
        self.down.values.len() / self.inputs
    }

    fn scale(&self, low: &mut [f32]) {
        for row in low.chunks_mut(self.rank()) {
            self.ups.iter().for_each(|up| row[up.ranks.clone()].iter_mut().for_each(|value| *value *= up.scale));
        }
    }

    /// Adds the change to `output`, and gives the scaled low-rank values that the backward pass needs.
    pub fn forward(&self, input: &[f32], dropout: Dropout, output: &mut [f32]) -> Vec<f32> {
        let mut low = self.packed[0][0].product(View::new(&dropout.apply(input), self.inputs));
        self.scale(&mut low);
        for (up, [packed, _]) in self.ups.iter().zip(&self.packed[1..]) {
            let low = View::new(&low, self.rank()).columns(up.ranks.clone());
            packed.add_product(low, &mut output[up.outputs.start..], self.outputs);
        }
        low
    }

    /// Adds to the matrices' gradients, and gives the adapter's part of the input's.
    pub fn backward(
        &mut self,
        arithmetic: Arithmetic,
        input: &[f32],
        low: &[f32],
        dropout: Dropout,
        by_output: &[f32],
    ) -> Vec<f32> {
        let (rank, by_output) = (self.rank(), View::new(by_output, self.outputs));
        let (turned_low, mut by_low) = (View::new(low, rank).transposed(), vec![0.0; low.len()]);
        for (up, [_, packed]) in self.ups.iter_mut().zip(&self.packed[1..]) {
            let by_output = by_output.columns(up.outputs.clone());
            packed.add_product(by_output, &mut by_low[up.ranks.start..], rank);
            let low = View::new(&turned_low, by_output.rows).rows(up.ranks.clone());
            arithmetic.pack(by_output).add_product(low, &mut up.matrix.gradient, up.outputs.len());
        }
        self.scale(&mut by_low);
        let by_low = View::new(&by_low, rank);
        let input = arithmetic.pack(View::new(&dropout.apply(input), self.inputs));
        input.add_product(View::new(&by_low.transposed(), by_low.rows), &mut self.down.gradient, self.inputs);
        let by_input = self.packed[0][1].product(by_low);
        if dropout.rate == 0.0 { by_input } else { dropout.apply(&by_input).into_owned() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dropout_keeps_the_mean_and_its_mask_follows_its_key() {
        let (ones, dropout) = (vec![1.0; 100_000], Dropout { rate: 0.25, key: 1 }.for_part(0));
        let kept = dropout.apply(&ones);
        assert!((kept.iter().filter(|value| **value == 0.0).count() as f32 / 1e5 - 0.25).abs() < 0.01);
        assert!((kept.iter().sum::<f32>() / 1e5 - 1.0).abs() < 0.01);
        assert_eq!(kept, dropout.apply(&ones));
        assert_ne!(kept, dropout.for_part(1).apply(&ones));
        assert_ne!(kept[..1 << 14], kept[1 << 14..1 << 15]);
    }
}
