//! Products of matrices that change at every step, on the same tile as the model's weights.

use std::ops::Range;

use rayon::prelude::*;

use crate::kernel::{Format, Kernel, Multiply, PANEL, TILE_ROWS, pair};

/// The rows of one task.
const BAND: usize = 4 * TILE_ROWS;
/// The words in a cache line, which panels start on.
const ALIGNMENT: usize = 16;

/// Part of a matrix that is stored row by row.
#[derive(Clone, Copy)]
pub struct View<'a> {
    values: &'a [f32],
    pub rows: usize,
    pub columns: usize,
    stride: usize,
}

impl<'a> View<'a> {
    pub fn new(values: &'a [f32], columns: usize) -> Self {
        Self { values, rows: values.len() / columns, columns, stride: columns }
    }

    pub fn row(&self, row: usize) -> &'a [f32] {
        &self.values[row * self.stride..][..self.columns]
    }

    pub fn rows(self, rows: Range<usize>) -> Self {
        Self { values: &self.values[rows.start * self.stride..], rows: rows.len(), ..self }
    }

    pub fn columns(self, columns: Range<usize>) -> Self {
        Self { values: &self.values[columns.start..], columns: columns.len(), ..self }
    }

    pub fn transposed(self) -> Vec<f32> {
        let mut turned = vec![0.0; self.rows * self.columns];
        // A few rows at a time, so that both sides stay in the cache.
        for first in (0..self.rows).step_by(ALIGNMENT) {
            let rows = first..self.rows.min(first + ALIGNMENT);
            for (column, out) in turned.chunks_mut(self.rows).enumerate() {
                for (out, row) in out[rows.clone()].iter_mut().zip(rows.clone()) {
                    *out = self.values[row * self.stride + column];
                }
            }
        }
        turned
    }
}

/// The instructions and the precision that products run in.
#[derive(Clone, Copy)]
pub struct Arithmetic {
    pub kernel: Kernel,
    pub format: Format,
}

/// A right operand, in panels.
pub struct Packed {
    arithmetic: Arithmetic,
    words: Vec<u32>,
    start: usize,
    depth: usize,
    columns: usize,
}

impl Arithmetic {
    pub fn pack(self, matrix: View<'_>) -> Packed {
        let lines = self.format.lines(matrix.rows);
        let len = lines * matrix.columns.next_multiple_of(PANEL);
        let mut words = vec![0u32; len + ALIGNMENT];
        let start = words.as_ptr().align_offset(4 * ALIGNMENT).min(ALIGNMENT);
        words[start..][..len].par_chunks_mut(lines * PANEL).enumerate().with_min_len(4).for_each(|(panel, words)| {
            let part = matrix.columns(panel * PANEL..matrix.columns.min((panel + 1) * PANEL));
            self.kernel.run_once(
                #[inline(always)]
                || {
                    words.chunks_mut(PANEL).enumerate().for_each(
                        #[inline(always)]
                        |(line, words)| self.pack_line(part, line, words),
                    )
                },
            );
        });
        Packed { arithmetic: self, words, start, depth: matrix.rows, columns: matrix.columns }
    }

    #[inline(always)]
    fn pack_line(self, part: View<'_>, line: usize, words: &mut [u32]) {
        match self.format {
            Format::F32 => words[..part.columns].copy_from_slice(bytemuck::cast_slice(part.row(line))),
            Format::Bf16 => {
                let high = if 2 * line + 1 < part.rows { part.row(2 * line + 1) } else { &[0.0; PANEL] };
                for ((word, low), high) in words.iter_mut().zip(part.row(2 * line)).zip(high) {
                    *word = pair(*low, *high);
                }
            }
        }
    }

    pub fn pack_transposed(self, matrix: View<'_>) -> Packed {
        self.pack(View::new(&matrix.transposed(), matrix.rows))
    }
}

impl Packed {
    /// `left x self`.
    pub fn product(&self, left: View<'_>) -> Vec<f32> {
        self.part_product(left, 0, 0..self.columns)
    }

    /// `left` times the rows from `first` on, which is even, and `columns`, which start at a panel.
    pub fn part_product(&self, left: View<'_>, first: usize, columns: Range<usize>) -> Vec<f32> {
        let mut out = vec![0.0; left.rows * columns.len()];
        self.accumulate(left, first, columns.clone(), &mut out, columns.len());
        out
    }

    /// Adds `left x self` to the rows of `out`, which are `stride` apart.
    pub fn add_product(&self, left: View<'_>, out: &mut [f32], stride: usize) {
        self.accumulate(left, 0, 0..self.columns, out, stride);
    }

    /// Each output is summed by one task in one order, so the number of threads changes nothing.
    fn accumulate(&self, left: View<'_>, first: usize, columns: Range<usize>, out: &mut [f32], stride: usize) {
        let Arithmetic { kernel, format } = self.arithmetic;
        let (lines, panel_len) = (format.lines(left.columns), format.lines(self.depth) * PANEL);
        let left_stride = kernel.encoded_len(format, lines * format.per_word());
        // Two tasks for the few rows of an adapter's gradient, and taller ones otherwise.
        let height = left.rows.div_ceil(2).clamp(1, 2 * BAND);
        out.par_chunks_mut(height * stride).take(left.rows.div_ceil(height)).enumerate().for_each(|(band, out)| {
            let left = left.rows(band * height..left.rows.min((band + 1) * height));
            let (mut encoded, mut padded) = (vec![0; left.rows * left_stride], Vec::new());
            for (row, words) in encoded.chunks_mut(left_stride).enumerate() {
                if left.columns.is_multiple_of(format.per_word()) {
                    kernel.encode(format, left.row(row), words);
                } else {
                    padded.splice(.., left.row(row).iter().copied().chain([0.0]));
                    kernel.encode(format, &padded, words);
                }
            }
            let mut sums = [0.0; 2 * BAND * PANEL];
            for column in columns.clone().step_by(PANEL) {
                let panel = &self.words[self.start + column / PANEL * panel_len + format.lines(first) * PANEL..];
                kernel.multiply(Multiply {
                    format,
                    rows: left.rows,
                    left: &encoded,
                    left_stride,
                    panel: &panel[..lines * PANEL],
                    out: &mut sums,
                    out_stride: PANEL,
                    accumulate: false,
                    ahead: &[],
                });
                let count = PANEL.min(columns.end - column);
                for (out, sums) in out.chunks_mut(stride).zip(sums.chunks(PANEL)).take(left.rows) {
                    kernel.add(&mut out[column - columns.start..][..count], sums);
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Instructions;

    #[test]
    fn products_of_awkward_sizes_match_the_definition() {
        // Small whole numbers are exact in bf16 too.
        let values =
            |count: usize, step: usize| (0..count).map(|at| ((at * step) % 7) as f32 - 3.0).collect::<Vec<_>>();
        for kernel in Instructions::available().into_iter().filter_map(Kernel::new) {
            for (format, (rows, depth, columns)) in [Format::Bf16, Format::F32]
                .into_iter()
                .flat_map(|format| [(1, 1, 1), (7, 33, 65), (101, 6, 130)].map(|size| (format, size)))
            {
                let (left, right) = (values(rows * depth, 3), values(columns * depth, 5));
                let packed = Arithmetic { kernel, format }.pack_transposed(View::new(&right, depth));
                let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
                let expected: Vec<_> =
                    left.chunks(depth).flat_map(|row| right.chunks(depth).map(|column| dot(row, column))).collect();
                assert_eq!(packed.product(View::new(&left, depth)), expected);
            }
        }
    }
}
