//! The matrix product, fused with its bias, each row's adapter, its activation and the residual sum.

use std::cell::RefCell;
use std::ops::Range;

use bytemuck::cast_slice;
use candle_core::Tensor;

use super::op::{apply, bands, map_rows};
use crate::checkpoint::Tensors;
use crate::checkpoint::layout::{Activation, Projection};
use crate::error::Result;
use crate::kernel::{
    Blank, Format, Kernel, Multiply, PANEL, Panels, Patch, TILE_ROWS, Together, fill_in_parallel, pair, tiles,
};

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
    /// Encoded rows.
    left: &'a [u32],
    /// With each adapter's `x * down`.
    adapted: Vec<(&'a Adapted<'a>, Vec<f32>)>,
    residual: Option<&'a [f32]>,
    /// Whether the result is written as the left operand of another product.
    encodes: bool,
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

    /// As [`Self::forward`] and then `next`'s, to the bit. Unless an adapter reads it, what lies between is never f32.
    pub fn forward_through(
        &self,
        next: &Self,
        input: &Tensor,
        [adapted, next_adapted]: [&[Adapted<'_>]; 2],
        residual: Option<&Tensor>,
    ) -> Result<Tensor> {
        if !next_adapted.is_empty() {
            return next.forward(&self.forward(input, adapted, None)?, next_adapted, residual);
        }
        Ok(apply("linear", next.outputs, input, residual, |input, residual| {
            let (left, adapted) = (&self.encode(input), self.project_down(input, adapted));
            let between = self.compute(&Operands { left, adapted, residual: None, encodes: true });
            next.compute(&Operands { left: cast_slice(&between), adapted: Vec::new(), residual, encodes: false })
        })?)
    }

    fn product(&self, input: &[f32], adapted: &[Adapted<'_>], residual: Option<&[f32]>) -> Vec<f32> {
        let (left, adapted) = (&self.encode(input), self.project_down(input, adapted));
        self.compute(&Operands { left, adapted, residual, encodes: false })
    }

    fn encoded_len(&self, values: usize) -> usize {
        self.kernel.encoded_len(self.weights.format, values)
    }

    fn encode(&self, input: &[f32]) -> Vec<u32> {
        let Panels { format, depth, .. } = self.weights;
        map_rows(input.len() / depth, self.encoded_len(depth), |row, words| {
            self.kernel.encode(format, &input[row * depth..][..depth], words);
        })
    }

    fn outputs_per_panel(&self) -> usize {
        if self.activation == Activation::Gated { PANEL / 2 } else { PANEL }
    }

    fn project_down<'a>(&self, input: &[f32], adapted: &'a [Adapted<'a>]) -> Vec<(&'a Adapted<'a>, Vec<f32>)> {
        let project = |(rows, LowRank { down, up }): &Adapted<'_>| {
            fill_in_parallel(&bands(rows.len(), 2 * TILE_ROWS), up.depth, PANEL, Together::Rows, |patch| {
                let (input, columns) = (&input[(rows.start + patch.rows.start) * down.depth..], patch.columns);
                let sums = &mut [0.0; 2 * TILE_ROWS * PANEL][..patch.rows.len() * PANEL];
                self.add_f32(input, down.depth, down.panel(columns.start / PANEL), columns.len(), sums);
                patch.out.iter_mut().zip(sums.chunks(PANEL)).for_each(|(out, sums)| out.push(&sums[..columns.len()]));
            })
        };
        adapted.iter().map(|adapted| (adapted, project(adapted))).collect()
    }

    fn add_f32(&self, left: &[f32], left_stride: usize, panel: &[u32], columns: usize, sums: &mut [f32]) {
        self.kernel.multiply(Multiply {
            format: Format::F32,
            rows: sums.len() / PANEL,
            left: cast_slice(left),
            left_stride,
            left_step: 1,
            panel,
            columns,
            out: sums,
            out_stride: PANEL,
            accumulate: true,
            ahead: &[],
        });
    }

    fn compute(&self, operands: &Operands<'_>) -> Vec<f32> {
        let rows = operands.left.len() / self.encoded_len(self.weights.depth);
        let plan = Plan::for_rows(rows);
        let bands = bands(rows, rows.div_ceil(rows.div_ceil(BAND)).next_multiple_of(TILE_ROWS));
        let cuts = (plan.tasks_per_thread * rayon::current_num_threads()).div_ceil(bands.len());
        let [width, panel_width] = [self.outputs, self.outputs_per_panel()]
            .map(|values| if operands.encodes { self.encoded_len(values) } else { values });
        fill_in_parallel(&bands, width, self.weights.count().div_ceil(cuts) * panel_width, Together::Rows, |patch| {
            let panels = patch.columns.start / panel_width..patch.columns.end.div_ceil(panel_width);
            SUMS.with_borrow_mut(|sums| self.fill(operands, plan, panels, sums, patch));
        })
    }

    fn fill(
        &self,
        operands: &Operands<'_>,
        plan: Plan,
        panels: Range<usize>,
        sums: &mut [f32],
        patch: Patch<'_, '_, f32>,
    ) {
        let (format, left_stride) = (self.weights.format, self.encoded_len(self.weights.depth));
        let lines = format.lines(self.weights.depth);
        for panel in panels {
            for (line, now, ahead) in self.weights.stretches(panel, 0..lines, plan.stretch) {
                let left = &operands.left[self.encoded_len(line * format.per_word())..];
                for (tile, ahead) in tiles(patch.rows.len(), ahead) {
                    let (first, sums) =
                        (patch.rows.start + tile.start, &mut sums[tile.start * PANEL..tile.end * PANEL]);
                    self.kernel.multiply(Multiply {
                        format,
                        rows: tile.len(),
                        left: &left[first * left_stride..],
                        left_stride,
                        left_step: 1,
                        panel: now,
                        columns: PANEL,
                        out: sums,
                        out_stride: PANEL,
                        accumulate: line > 0,
                        ahead,
                    });
                    // Tile by tile, so that the stores drain while the next is computed.
                    if line + now.len() / PANEL == lines {
                        self.finish(operands, first, panel, sums, &mut patch.out[tile]);
                    }
                }
            }
        }
    }

    /// From one panel's sums with the weights to the result, for the rows from `first` on.
    fn finish(
        &self,
        operands: &Operands<'_>,
        first: usize,
        panel: usize,
        sums: &mut [f32],
        out: &mut [Blank<'_, f32>],
    ) {
        let kernel = self.kernel;
        for ((adapted, LowRank { up, .. }), low) in &operands.adapted {
            let (start, end) = (adapted.start.max(first), adapted.end.min(first + out.len()));
            if start < end {
                let sums = &mut sums[(start - first) * PANEL..(end - first) * PANEL];
                self.add_f32(&low[(start - adapted.start) * up.depth..], up.depth, up.panel(panel), PANEL, sums);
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
        let column = panel * self.outputs_per_panel();
        let (count, mut words) = (self.outputs_per_panel().min(self.outputs - column), [0; PANEL]);
        for ((row, out), sums) in (first..).zip(out).zip(sums.chunks_mut(PANEL)) {
            let sums = &mut sums[..count];
            if let Some(residual) = operands.residual {
                kernel.add(sums, &residual[row * self.outputs + column..]);
            }
            if operands.encodes {
                let words = &mut words[..self.encoded_len(count)];
                kernel.encode(self.weights.format, sums, words);
                out.push(cast_slice(words));
            } else {
                out.push(sums);
            }
        }
    }
}
