//! The trainable matrices of one of a block's products.

use std::ops::Range;

use super::matrix::{Arithmetic, Packed, transposed};
use crate::adapter::Module;
use crate::checkpoint::layout::Projection;
use crate::kernel::{Kernel, PANEL, vectorised};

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
    /// The As of the modules, one below another, since they read the same input.
    pub down: Parameter,
    pub ups: Vec<Up>,
    /// For A, and then for each B.
    pub packed: Vec<Operands>,
}

/// A matrix as the right operand of each pass.
pub struct Operands {
    /// That of a B starts with the panel in which its outputs do.
    pub forward: Packed,
    pub backward: Packed,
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

    /// What the inputs that are kept must be multiplied by.
    pub fn gain(self) -> f32 {
        1.0 / (1.0 - self.rate)
    }

    /// Zeroes the dropped among `values`, which start at place `first` of a sequence's inputs.
    ///
    /// A draw is a hash of the key and its place, so either pass can make any part of the mask, a vector at a time.
    pub fn mask(self, kernel: Kernel, first: usize, values: &mut [f32]) {
        let threshold = (f64::from(self.rate) * 2_f64.powi(32)) as u32;
        let (start, salt) = ((self.key as u32).wrapping_add(first as u32), (self.key >> 32) as u32);
        vectorised!(kernel, {
            for (place, value) in values.iter_mut().enumerate() {
                let mut draw = start.wrapping_add(place as u32).wrapping_mul(0x9e37_79b1) ^ salt;
                for multiplier in [0x85eb_ca6b, 0xc2b2_ae35] {
                    draw = (draw ^ draw >> 15).wrapping_mul(multiplier);
                }
                *value = if draw < threshold { 0.0 } else { *value };
            }
        });
    }
}

impl Lora {
    /// `projection` has no activation, so its parts lie side by side.
    pub fn new(projection: &Projection, modules: Vec<Module>) -> Option<Self> {
        let (mut down, mut ups) = (Vec::new(), Vec::new());
        for Module { part, rank, scale, a, b } in modules {
            let ((path, outputs), first) = (&projection.parts[part], projection.column(part, 0));
            let above = down.len() / projection.inputs;
            let matrix = transposed(&b, rank).into();
            ups.push(Up {
                path: path.clone(),
                scale,
                ranks: above..above + rank,
                outputs: first..first + outputs,
                matrix,
            });
            down.extend(a);
        }
        (!ups.is_empty()).then(|| Self { inputs: projection.inputs, down: down.into(), ups, packed: Vec::new() })
    }

    pub fn parameters(&mut self) -> impl Iterator<Item = &mut Parameter> {
        [&mut self.down].into_iter().chain(self.ups.iter_mut().map(|up| &mut up.matrix))
    }

    /// Each tensor as PEFT names and shapes it. `read` chooses between values and gradients.
    pub fn tensors(&self, read: fn(&Parameter) -> &[f32]) -> impl Iterator<Item = (String, Vec<usize>, Vec<f32>)> {
        self.ups.iter().flat_map(move |Up { path, ranks, outputs, matrix, .. }| {
            let a = read(&self.down)[ranks.start * self.inputs..ranks.end * self.inputs].to_vec();
            let b = transposed(read(matrix), outputs.len());
            let [a_name, b_name] = crate::adapter::tensor_names(path);
            [(a_name, vec![ranks.len(), self.inputs], a), (b_name, vec![outputs.len(), ranks.len()], b)]
        })
    }

    /// To be called whenever the values have changed.
    pub fn repack(&mut self, arithmetic: Arithmetic) {
        let encode = |values: &[f32], columns: usize, blank: usize| {
            arithmetic.encode(values.len() / columns, blank + columns, |row, out| {
                out[..blank].fill(0.0);
                out[blank..].copy_from_slice(&values[row * columns..][..columns]);
            })
        };
        let up = |Up { matrix, outputs, .. }: &Up| Operands {
            forward: encode(&matrix.values, outputs.len(), outputs.start % PANEL).pack(),
            backward: encode(&matrix.values, outputs.len(), 0).pack_transposed(),
        };
        // The old ones go first, so that their memory is used again.
        self.packed.clear();
        let down = encode(&self.down.values, self.inputs, 0);
        self.packed.push(Operands { forward: down.pack_transposed(), backward: down.pack() });
        self.packed.extend(self.ups.iter().map(up));
    }

    /// Of all the modules together.
    pub fn rank(&self) -> usize {
        self.down.values.len() / self.inputs
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Instructions;

    #[test]
    fn dropout_keeps_the_mean_and_its_draws_are_independent() {
        const COUNT: usize = 200_000;
        let dropout = Dropout { rate: 0.25, key: 1 }.for_part(0);
        let masked = |dropout: Dropout, first: usize, instructions: Instructions| {
            let mut values = vec![1.0; COUNT];
            dropout.mask(Kernel::new(instructions).unwrap(), first, &mut values);
            values
        };
        let kept = masked(dropout, 0, Instructions::Portable);
        assert!((kept.iter().sum::<f32>() * dropout.gain() / COUNT as f32 - 1.0).abs() < 0.005);
        for instructions in Instructions::available() {
            assert_eq!(kept[7..], masked(dropout, 7, instructions)[..COUNT - 7]);
        }
        let shifted = [1, 2, 64, 576, 4096, 1 << 20].map(|first| (dropout, first));
        for (other, first) in shifted.into_iter().chain([(dropout.for_part(1), 0)]) {
            let both: f32 = kept.iter().zip(masked(other, first, Instructions::Portable)).map(|(a, b)| a * b).sum();
            assert!((both / COUNT as f32 - 0.75 * 0.75).abs() < 0.005, "from {first}");
        }
    }
}
