//! The matrix product, fused with its bias, each row's adapter, its activation and the residual sum.

use std::cell::RefCell;
use std::ops::Range;

use candle_core::Tensor;

use super::op::{apply, bands, map_rows};
use crate::checkpoint::Tensors;
use crate::checkpoint::layout::{Activation, Projection};
use crate::error::Result;
use crate::kernel::{Format, Kernel, Multiply, PANEL, Panels, Patch, TILE_ROWS, Together, fill_in_parallel, pair};

/// The most rows in a task. Their activations stay in the second-level cache while the weights stream by.
const BAND: usize = 22 * TILE_ROWS;

/// How a product is cut up. It affects speed only.
#[derive(Clone, Copy)]
struct Plan {
    /// The lines of a panel that all of a task's rows pass over while the next lines are fetched.
    stretch: usize,
    tasks_per_thread: usize,
}

impl Plan {
    fn for_rows(rows: usize) -> Self {
        if rows <= 8 * TILE_ROWS {
            // Memory is the limit, so each thread reads one unbroken stream, a little ahead of where it works.
            Self { stretch: 64, tasks_per_thread: 1 }
        } else {
            // Arithmetic is the limit, so sums stay in registers, and spare tasks even out the threads.
            Self { stretch: 1280, tasks_per_thread: 4 }
        }
    }
}

thread_local! {
    /// One panel's sums for a band of rows.
    static SUMS: RefCell<Vec<f32>> = RefCell::new(vec![0.0; BAND * PANEL]);
}

/// An adapter's change to a product: `x * down * up`, in f32, with the scale folded in.
pub struct LowRank {
    pub down: Panels,
    pub up: Panels,
}

/// Neighbouring rows that share an adapter.
pub type Adapted<'a> = (Range<usize>, &'a LowRank);

pub struct Linear {
    kernel: Kernel,
    pub weights: Panels,
    /// For each column of each panel.
    pub bias: Option<Vec<f32>>,
    activation: Activation,
    pub outputs: usize,
}

/// The operands of one call.
struct Operands<'a> {
    left: &'a [u32],
    plan: Plan,
    /// With each adapter's `x * down`.
    adapted: Vec<(&'a Adapted<'a>, Vec<f32>)>,
    residual: Option<&'a [f32]>,
}

impl Linear {
    pub fn load(tensors: &Tensors, projection: &Projection, format: Format, kernel: Kernel) -> Result<Self> {
        let mut weights = Panels::zeroed(format, projection.inputs, projection.columns())?;
        let mut bias = projection.bias.then(|| vec![0.0; weights.count() * PANEL]);
        for (part, (path, _)) in projection.parts.iter().enumerate() {
            let words = tensors.words(&format!("{path}.weight"), format)?;
            for (output, row) in words.chunks(format.lines(projection.inputs)).enumerate() {
                weights.set_column(projection.column(part, output), 0, row);
            }
            if let Some(bias) = &mut bias {
                for (output, value) in tensors.values(&format!("{path}.bias"))?.into_iter().enumerate() {
                    bias[projection.column(part, output)] = value;
                }
            }
        }
        Ok(Self { kernel, weights, bias, activation: projection.activation, outputs: projection.outputs() })
    }

    /// The product that takes the gradient by this one's outputs, before any activation, to that by its inputs.
    pub fn transposed(&self) -> Result<Self> {
        let Panels { format, depth, .. } = self.weights;
        // An odd number of outputs gets a column of zeros from the last panel.
        let mut weights = Panels::zeroed(format, self.outputs, depth)?;
        let (mut columns, mut line) = ([vec![0.0; depth], vec![0.0; depth]], vec![0; depth]);
        for first in (0..self.outputs).step_by(format.per_word()) {
            for (offset, column) in columns.iter_mut().enumerate().take(format.per_word()) {
                self.weights.read_column(first + offset, column);
            }
            for ((word, low), high) in line.iter_mut().zip(&columns[0]).zip(&columns[1]) {
                *word = if format == Format::Bf16 { pair(*low, *high) } else { low.to_bits() };
            }
            weights.set_line(first / format.per_word(), &line);
        }
        Ok(Self { kernel: self.kernel, weights, bias: None, activation: Activation::None, outputs: depth })
    }

    /// The weights of some outputs, as rows: an embedding.
    pub fn look_up(&self, tokens: &[u32]) -> Vec<f32> {
        map_rows(tokens.len(), self.weights.depth, |row, out| self.weights.read_column(tokens[row] as usize, out))
    }

    /// `activation(input * weights + bias + adapters) + residual`.
    pub fn forward(&self, input: &Tensor, adapted: &[Adapted<'_>], residual: Option<&Tensor>) -> Result<Tensor> {
        Ok(apply("linear", self.outputs, input, residual, |input, residual| self.product(input, adapted, residual))?)
    }

    fn product(&self, input: &[f32], adapted: &[Adapted<'_>], residual: Option<&[f32]>) -> Vec<f32> {
        let (kernel, &Panels { format, depth, .. }) = (self.kernel, &self.weights);
        let rows = input.len() / depth;
        let left = map_rows(rows, kernel.encoded_len(format, depth), |row, words| {
            kernel.encode(format, &input[row * depth..][..depth], words);
        });
        let adapted = adapted.iter().map(|adapted| (adapted, self.project_down(input, adapted))).collect();
        let operands = Operands { left: &left, plan: Plan::for_rows(rows), adapted, residual };
        let bands = bands(rows, rows.div_ceil(rows.div_ceil(BAND)).next_multiple_of(TILE_ROWS));
        let cuts = (operands.plan.tasks_per_thread * rayon::current_num_threads()).div_ceil(bands.len());
        let step = self.weights.count().div_ceil(cuts) * self.outputs_per_panel();
        fill_in_parallel(&bands, self.outputs, step, Together::Rows, |patch| {
            SUMS.with_borrow_mut(|sums| self.fill(&operands, &mut sums[..patch.rows.len() * PANEL], patch));
        })
    }

    fn outputs_per_panel(&self) -> usize {
        if self.activation == Activation::Gated { PANEL / 2 } else { PANEL }
    }

    fn project_down(&self, input: &[f32], (rows, change): &Adapted<'_>) -> Vec<f32> {
        let depth = change.down.depth;
        let input = &input[rows.start * depth..];
        fill_in_parallel(
            &bands(rows.len(), 2 * TILE_ROWS),
            change.down.count() * PANEL,
            PANEL,
            Together::Rows,
            |patch| {
                let mut sums = [0.0; 2 * TILE_ROWS * PANEL];
                let panel = change.down.panel(patch.columns.start / PANEL);
                self.add_f32(&input[patch.rows.start * depth..], depth, panel, &mut sums[..patch.rows.len() * PANEL]);
                patch.out.into_iter().zip(sums.chunks(PANEL)).for_each(|(out, sums)| out.copy_from_slice(sums));
            },
        )
    }

    fn add_f32(&self, left: &[f32], left_stride: usize, panel: &[u32], sums: &mut [f32]) {
        self.kernel.multiply(Multiply {
            format: Format::F32,
            rows: sums.len() / PANEL,
            left: bytemuck::cast_slice(left),
            left_stride,
            left_step: 1,
            panel,
            columns: PANEL,
            out: sums,
            out_stride: PANEL,
            accumulate: true,
            ahead: &[],
        });
    }

    fn fill(&self, operands: &Operands<'_>, sums: &mut [f32], mut patch: Patch<'_, f32>) {
        let (kernel, rows) = (self.kernel, &patch.rows);
        for column in patch.columns.clone().step_by(self.outputs_per_panel()) {
            let panel = column / self.outputs_per_panel();
            self.multiply_panel(operands, rows, panel, sums);
            for ((adapted, change), low) in &operands.adapted {
                let (start, end) = (adapted.start.max(rows.start), adapted.end.min(rows.end));
                if start < end {
                    let stride = low.len() / adapted.len();
                    let sums = &mut sums[(start - rows.start) * PANEL..(end - rows.start) * PANEL];
                    self.add_f32(&low[(start - adapted.start) * stride..], stride, change.up.panel(panel), sums);
                }
            }
            if let Some(bias) = &self.bias {
                sums.chunks_mut(PANEL).for_each(|sums| kernel.add(sums, &bias[panel * PANEL..]));
            }
            match self.activation {
                Activation::None => {}
                Activation::Gated => kernel.gate::<{ PANEL / 2 }>(sums),
                Activation::Gelu => kernel.gelu(sums),
            }
            let count = self.outputs_per_panel().min(self.outputs - column);
            for ((row, out), sums) in rows.clone().zip(&mut patch.out).zip(sums.chunks(PANEL)) {
                let out = &mut out[column - patch.columns.start..][..count];
                out.copy_from_slice(&sums[..count]);
                if let Some(residual) = operands.residual {
                    kernel.add(out, &residual[row * self.outputs + column..]);
                }
            }
        }
    }

    fn multiply_panel(&self, operands: &Operands<'_>, rows: &Range<usize>, panel: usize, sums: &mut [f32]) {
        let Panels { format, depth, .. } = self.weights;
        let (lines, left_stride) = (format.lines(depth), self.kernel.encoded_len(format, depth));
        for (line, now, ahead) in self.weights.stretches(panel, 0..lines, operands.plan.stretch) {
            self.kernel.multiply(Multiply {
                format,
                rows: rows.len(),
                left: &operands.left[rows.start * left_stride + line * (left_stride / lines)..],
                left_stride,
                left_step: 1,
                panel: now,
                columns: PANEL,
                out: sums,
                out_stride: PANEL,
                accumulate: line > 0,
                ahead,
            });
        }
    }
}
