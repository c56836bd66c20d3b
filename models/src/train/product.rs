//! One of a block's products with its adapter, on one band of rows, in both passes.
//!
//! An adapter's part is more terms of the same sums, added to each panel while it is in the cache.

use std::ops::Range;

use rayon::prelude::*;

use super::lora::{Dropout, Lora, Parameter, Up};
use super::matrix::{Arithmetic, Encoded, Matrix, Packed, panels};
use crate::decoder::Linear;
use crate::kernel::{Kernel, PANEL};

pub struct Product<'a> {
    pub arithmetic: Arithmetic,
    pub linear: &'a Linear,
    pub transposed: &'a Linear,
    pub lora: Option<&'a Lora>,
    pub dropout: Dropout,
    /// The band, within the sequence. Closures are given rows that count from its start.
    pub rows: Range<usize>,
}

/// What the forward pass keeps for an adapter's gradients.
pub struct Kept {
    /// After dropout.
    input: Packed,
    /// For each module, its scaled low-rank values.
    lows: Vec<Packed>,
}

/// One band's factors of an adapter's gradients.
pub struct Factors {
    kept: Kept,
    by_output: Packed,
    by_low: Packed,
}

impl Product<'_> {
    pub fn forward(&self, mut input: impl FnMut(usize, &mut [f32])) -> (Matrix, Option<Kept>) {
        let (arithmetic, kernel, rows) = (self.arithmetic, self.arithmetic.kernel, self.rows.len());
        let Linear { weights, bias, outputs, .. } = self.linear;
        let (mut left, mut scratch) = (arithmetic.blank(rows, weights.depth), Matrix::blank(1, weights.depth));
        let mut dropped =
            (self.lora.is_some() && self.dropout.rate > 0.0).then(|| arithmetic.blank(rows, weights.depth));
        for row in 0..rows {
            let values = scratch.row_mut(0);
            input(row, values);
            left.set_row(row, values);
            if let Some(dropped) = &mut dropped {
                self.dropout.mask(kernel, self.place(row, 0), values);
                dropped.set_row(row, values);
            }
        }
        let adapted = self.lora.map(|lora| {
            let input = dropped.as_ref().unwrap_or(&left);
            let lows = self.project_down(lora, input);
            let kept = Kept { input: input.pack(), lows: lows.iter().map(Encoded::pack).collect() };
            (lora, lows, kept)
        });
        drop(dropped);

        let mut output = Matrix::blank(rows, *outputs);
        for panel in panels(0..*outputs) {
            left.times_weights(weights, 0, panel, output.panel(panel, false));
            let Some((lora, lows, _)) = &adapted else { continue };
            for ((up, packed), low) in lora.ups.iter().zip(&lora.packed[1..]).zip(lows) {
                let own = panels(up.outputs.clone());
                if own.contains(&panel) {
                    low.times_panel(0, &packed.forward, panel - own.start, output.panel(panel, true));
                }
            }
        }
        if let Some(bias) = bias {
            output = output.with_rows(|_, values| kernel.add(values, bias));
        }
        (output, adapted.map(|(.., kept)| kept))
    }

    /// Gives the gradient by the input.
    pub fn backward(&self, kept: Option<Kept>, by_output: impl FnMut(usize, &mut [f32])) -> (Matrix, Option<Factors>) {
        let (rows, inputs) = (self.rows.len(), self.linear.weights.depth);
        let by_output = self.arithmetic.encode(rows, self.linear.outputs, by_output);
        let adapted = self.lora.zip(kept).map(|(lora, kept)| {
            let by_low = self.by_low(lora, &by_output);
            let factors = Factors { kept, by_output: by_output.pack(), by_low: by_low.pack() };
            (lora, by_low, factors)
        });

        let mut by_input = Matrix::blank(rows, inputs);
        for panel in panels(0..inputs) {
            // The adapter's part comes first, since the mask applies to it alone.
            if let Some((lora, by_low, _)) = &adapted {
                by_low.times_panel(0, &lora.packed[0].backward, panel, by_input.panel(panel, false));
                let columns = panel * PANEL..inputs.min((panel + 1) * PANEL);
                for row in (0..rows).filter(|_| self.dropout.rate > 0.0) {
                    let values = &mut by_input.row_mut(row)[columns.clone()];
                    self.dropout.mask(self.arithmetic.kernel, self.place(row, columns.start), values);
                }
            }
            by_output.times_weights(&self.transposed.weights, 0, panel, by_input.panel(panel, adapted.is_some()));
        }
        (by_input, adapted.map(|(.., factors)| factors))
    }

    /// Of an input, among all of the sequence's.
    fn place(&self, row: usize, column: usize) -> usize {
        (self.rows.start + row) * self.linear.weights.depth + column
    }

    /// Dropout's gain is applied with the module's scale, where there are fewest values.
    fn write_scaled(&self, up: &Up, low: &[f32], out: &mut [f32]) {
        let scale = up.scale * self.dropout.gain();
        out.iter_mut().zip(low).for_each(|(out, low)| *out = low * scale);
    }

    fn project_down(&self, lora: &Lora, input: &Encoded) -> Vec<Encoded> {
        let low = input.times(0, &lora.packed[0].forward);
        let module = |up: &Up| {
            let scaled = |row, out: &mut [f32]| self.write_scaled(up, &low.row(row)[up.ranks.clone()], out);
            self.arithmetic.encode(low.rows, up.ranks.len(), scaled)
        };
        lora.ups.iter().map(module).collect()
    }

    fn by_low(&self, lora: &Lora, by_output: &Encoded) -> Encoded {
        let modules = lora.ups.iter().zip(&lora.packed[1..]);
        let parts: Vec<_> = modules.map(|(up, packed)| by_output.times(up.outputs.start, &packed.backward)).collect();
        self.arithmetic.encode(self.rows.len(), lora.rank(), |row, out| {
            for (up, part) in lora.ups.iter().zip(&parts) {
                self.write_scaled(up, part.row(row), &mut out[up.ranks.clone()]);
            }
        })
    }
}

/// Adds to an adapter's gradients. Each is summed by one task over the bands in order, whatever the threads.
pub fn add_gradients(kernel: Kernel, lora: &mut Lora, bands: &[&Factors]) {
    let down = (&mut lora.down, 0..lora.inputs, None);
    let ups = lora.ups.iter_mut().enumerate().map(|(module, up)| (&mut up.matrix, up.outputs.clone(), Some(module)));
    let matrices: Vec<_> = [down].into_iter().chain(ups).collect();
    matrices.into_par_iter().with_max_len(1).for_each(|(Parameter { gradient, .. }, columns, module)| {
        let blank = columns.start % PANEL;
        let mut sums = Matrix::zeroed(gradient.len() / columns.len(), blank + columns.len());
        for Factors { kept, by_output, by_low } in bands {
            let (left, right) = module.map_or((by_low, &kept.input), |module| (&kept.lows[module], by_output));
            left.add_transposed_times(right, panels(columns.clone()), &mut sums, 0);
        }
        for (row, gradient) in gradient.chunks_mut(columns.len()).enumerate() {
            kernel.add(gradient, &sums.row(row)[blank..]);
        }
    });
}
