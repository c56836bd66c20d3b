//! Matrices that change at every step, and their products on the same tile as the model's weights.
//!
//! All of it runs on the calling thread, on a band of rows that its cache can hold.

use std::ops::Range;

use super::buffer::Buffer;
use crate::kernel::{CACHE_LINE, Format, Kernel, Multiply, PANEL, Panels, vectorised};

/// The most lines of a panel of weights that a band passes over while the next are fetched.
const STRETCH: usize = 512;

/// The instructions and the precision that products run in.
#[derive(Clone, Copy)]
pub struct Arithmetic {
    pub kernel: Kernel,
    /// That of the model's weights.
    pub format: Format,
}

/// Rows of words, each with room for whole panels.
struct Grid {
    words: Buffer,
    stride: usize,
}

impl Grid {
    fn new(rows: usize, columns: usize, format: Format) -> Self {
        // An odd number of cache lines, so that the rows of one panel do not all fall in the same set of a cache.
        let stride = format.lines(columns.next_multiple_of(PANEL)) + CACHE_LINE;
        Self { words: Buffer::take(rows * stride), stride }
    }
}

/// Values in f32.
pub struct Matrix {
    grid: Grid,
    pub rows: usize,
    pub columns: usize,
}

impl Matrix {
    /// Its values are arbitrary until they are written.
    pub fn blank(rows: usize, columns: usize) -> Self {
        Self { grid: Grid::new(rows, columns, Format::F32), rows, columns }
    }

    pub fn zeroed(rows: usize, columns: usize) -> Self {
        let mut matrix = Self::blank(rows, columns);
        matrix.grid.words.fill(0);
        matrix
    }

    pub fn from_rows(rows: usize, columns: usize, fill: impl FnMut(usize, &mut [f32])) -> Self {
        Self::blank(rows, columns).with_rows(fill)
    }

    pub fn with_rows(mut self, mut change: impl FnMut(usize, &mut [f32])) -> Self {
        (0..self.rows).for_each(|row| change(row, self.row_mut(row)));
        self
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[f32] {
        bytemuck::cast_slice(&self.grid.words[row * self.grid.stride..][..self.columns])
    }

    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.grid.words[row * self.grid.stride..][..self.columns])
    }

    /// One panel's columns, from row `top` down, to be overwritten or added to.
    fn target(&mut self, top: usize, panel: usize, accumulate: bool) -> Target<'_> {
        let values = bytemuck::cast_slice_mut(&mut self.grid.words[top * self.grid.stride + panel * PANEL..]);
        Target { values, stride: self.grid.stride, columns: self.columns - panel * PANEL, accumulate }
    }

    pub fn panel(&mut self, panel: usize, accumulate: bool) -> Target<'_> {
        self.target(0, panel, accumulate)
    }
}

/// Where the product with one panel goes.
pub struct Target<'a> {
    values: &'a mut [f32],
    stride: usize,
    columns: usize,
    accumulate: bool,
}

/// A left operand: rows as [`Kernel::encode`] writes them, with zeros to the end of the last panel.
pub struct Encoded {
    kernel: Kernel,
    format: Format,
    grid: Grid,
    rows: usize,
    columns: usize,
}

/// A right operand, in panels, and the transpose of a left one.
pub struct Packed {
    kernel: Kernel,
    format: Format,
    words: Buffer,
    lines: usize,
    columns: usize,
}

impl Arithmetic {
    /// Its rows are arbitrary until they are set.
    pub fn blank(self, rows: usize, columns: usize) -> Encoded {
        let format = self.kernel.left_format(self.format);
        Encoded { kernel: self.kernel, format, grid: Grid::new(rows, columns, format), rows, columns }
    }

    /// Each row is rounded as soon as `fill` has made it, so the whole is never held in f32.
    pub fn encode(self, rows: usize, columns: usize, mut fill: impl FnMut(usize, &mut [f32])) -> Encoded {
        let (mut encoded, mut scratch) = (self.blank(rows, columns), Matrix::blank(1, columns));
        for row in 0..rows {
            fill(row, scratch.row_mut(0));
            encoded.set_row(row, scratch.row(0));
        }
        encoded
    }
}

impl Encoded {
    pub fn set_row(&mut self, row: usize, values: &[f32]) {
        let words = &mut self.grid.words[row * self.grid.stride..];
        let words = &mut words[..self.format.lines(self.columns.next_multiple_of(PANEL))];
        let (words, padding) = words.split_at_mut(self.format.lines(self.columns));
        self.kernel.encode(self.format, values, words);
        padding.fill(0);
    }

    pub fn read_row(&self, row: usize, values: &mut [f32]) {
        let words = self.row(row);
        match self.format {
            Format::F32 => values.copy_from_slice(bytemuck::cast_slice(&words[..self.columns])),
            Format::Bf16 => vectorised!(self.kernel, {
                for (value, half) in values.iter_mut().zip(bytemuck::cast_slice::<_, u16>(words)) {
                    *value = f32::from_bits(u32::from(*half) << 16);
                }
            }),
        }
    }

    #[inline(always)]
    fn row(&self, row: usize) -> &[u32] {
        &self.grid.words[row * self.grid.stride..][..self.grid.stride]
    }

    fn blank_packed(&self, depth: usize, columns: usize) -> Packed {
        let lines = self.format.lines(depth);
        let words = Buffer::take(lines * columns.next_multiple_of(PANEL));
        Packed { kernel: self.kernel, format: self.format, words, lines, columns }
    }

    pub fn pack(&self) -> Packed {
        let mut packed = self.blank_packed(self.rows, self.columns);
        for (panel, words) in packed.words.chunks_mut(packed.lines * PANEL).enumerate() {
            vectorised!(self.kernel, {
                for (line, words) in words.as_chunks_mut::<PANEL>().0.iter_mut().enumerate() {
                    *words = self.line(line, panel);
                }
            });
        }
        packed
    }

    #[inline(always)]
    fn line(&self, line: usize, panel: usize) -> [u32; PANEL] {
        if self.format == Format::F32 {
            return self.row(line).as_chunks().0[panel];
        }
        let halves = |row: usize| &bytemuck::cast_slice::<_, u16>(self.row(row)).as_chunks::<PANEL>().0[panel];
        let (low, high) = (halves(2 * line), if 2 * line + 1 < self.rows { halves(2 * line + 1) } else { &[0; PANEL] });
        let mut words = [0; PANEL];
        for column in 0..PANEL {
            words[column] = u32::from(low[column]) | u32::from(high[column]) << 16;
        }
        words
    }

    pub fn pack_transposed(&self) -> Packed {
        let mut packed = self.blank_packed(self.columns, self.rows);
        for (panel, words) in packed.words.chunks_mut(packed.lines * PANEL).enumerate() {
            let rows = panel * PANEL..self.rows.min((panel + 1) * PANEL);
            // A cache line of each row at a time, so that both sides stay in the cache.
            for (part, lines) in words.as_chunks_mut::<PANEL>().0.chunks_mut(CACHE_LINE).enumerate() {
                if rows.len() < PANEL {
                    lines.fill([0; PANEL]);
                }
                for (column, row) in (0..PANEL).zip(rows.clone()) {
                    let words = &self.row(row)[part * CACHE_LINE..];
                    lines.iter_mut().zip(words).for_each(|(line, word)| line[column] = *word);
                }
            }
        }
        packed
    }

    fn multiply(&self, first: usize, format: Format, panel: &[u32], ahead: &[u32], target: &mut Target<'_>) {
        self.kernel.multiply(Multiply {
            format,
            rows: self.rows,
            left: &self.grid.words[self.format.lines(first)..],
            left_stride: self.grid.stride,
            left_step: 1,
            panel,
            columns: target.columns,
            out: target.values,
            out_stride: target.stride,
            accumulate: target.accumulate,
            ahead,
        });
    }

    /// Times one panel of `weights`, of which it meets the rows from `top` on, which is even.
    pub fn times_weights(&self, weights: &Panels, top: usize, panel: usize, mut target: Target<'_>) {
        let format = weights.format;
        let lines = format.lines(top)..format.lines(top + self.columns);
        for (done, now, ahead) in weights.stretches(panel, lines, STRETCH) {
            self.multiply(done * format.per_word(), format, now, ahead, &mut target);
            target.accumulate = true;
        }
    }

    /// Its columns from `first` on, which is even, times one panel of `right`.
    pub fn times_panel(&self, first: usize, right: &Packed, panel: usize, mut target: Target<'_>) {
        self.multiply(first, self.format, right.panel(panel), right.panel(panel + 1), &mut target);
    }

    /// Its columns from `first` on, which is even, times `right`.
    pub fn times(&self, first: usize, right: &Packed) -> Matrix {
        self.times_columns(first, right, 0..right.columns)
    }

    /// As [`Self::times`], for some `columns` of `right`, which start at a panel.
    pub fn times_columns(&self, first: usize, right: &Packed, columns: Range<usize>) -> Matrix {
        let mut out = Matrix::blank(self.rows, columns.len());
        for (index, panel) in panels(columns).enumerate() {
            self.times_panel(first, right, panel, out.panel(index, false));
        }
        out
    }

    /// Times the rows of `right` from `top` on, which is even.
    pub fn times_rows(&self, right: &Packed, top: usize) -> Matrix {
        let mut out = Matrix::blank(self.rows, right.columns);
        let words = self.format.lines(top) * PANEL..self.format.lines(top + self.columns) * PANEL;
        for panel in panels(0..right.columns) {
            self.multiply(0, self.format, &right.panel(panel)[words.clone()], &[], &mut out.panel(panel, false));
        }
        out
    }
}

impl Packed {
    /// Empty past the last.
    fn panel(&self, index: usize) -> &[u32] {
        self.words.get(index * self.lines * PANEL..(index + 1) * self.lines * PANEL).unwrap_or_default()
    }

    /// Adds its transpose times some `panels` of `right` to `out`, from row `top` down.
    ///
    /// Both have a line for each token or pair of tokens. Sums carry on from `out`, so where bands end changes no bit.
    pub fn add_transposed_times(&self, right: &Self, panels: Range<usize>, out: &mut Matrix, top: usize) {
        for (index, panel) in panels.enumerate() {
            for first in (0..self.columns).step_by(PANEL) {
                let target = out.target(top + first, index, true);
                self.kernel.multiply(Multiply {
                    format: self.format,
                    rows: PANEL.min(self.columns - first),
                    left: self.panel(first / PANEL),
                    left_stride: 1,
                    left_step: PANEL,
                    panel: right.panel(panel),
                    columns: target.columns,
                    out: target.values,
                    out_stride: target.stride,
                    accumulate: true,
                    ahead: if first == 0 { right.panel(panel + 1) } else { &[] },
                });
            }
        }
    }
}

/// The panels that hold some columns.
pub fn panels(columns: Range<usize>) -> Range<usize> {
    columns.start / PANEL..columns.end.div_ceil(PANEL)
}

/// The transpose of a matrix that is stored row by row.
pub fn transposed(values: &[f32], columns: usize) -> Vec<f32> {
    (0..columns).flat_map(|column| values[column..].iter().step_by(columns).copied()).collect()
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
        let flat = |matrix: Matrix| (0..matrix.rows).flat_map(|row| matrix.row(row).to_vec()).collect::<Vec<_>>();
        for kernel in Instructions::available().into_iter().filter_map(Kernel::new) {
            for (format, (rows, depth, columns)) in [Format::Bf16, Format::F32]
                .into_iter()
                .flat_map(|format| [(1, 1, 1), (7, 33, 65), (101, 6, 130), (9, 95, 32)].map(|size| (format, size)))
            {
                let encode = |values: &[f32], width: usize| {
                    let copy = |row: usize, out: &mut [f32]| out.copy_from_slice(&values[row * width..][..width]);
                    Arithmetic { kernel, format }.encode(values.len() / width, width, copy)
                };
                let (left, right) = (values(rows * depth, 3), values(columns * depth, 5));
                let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
                let expected: Vec<_> =
                    left.chunks(depth).flat_map(|row| right.chunks(depth).map(|column| dot(row, column))).collect();
                assert_eq!(flat(encode(&left, depth).times(0, &encode(&right, depth).pack_transposed())), expected);

                let (right, mut sums) =
                    (encode(&transposed(&right, depth), columns).pack(), Matrix::zeroed(rows, columns));
                assert_eq!(flat(encode(&left, depth).times_rows(&right, 0)), expected);
                encode(&transposed(&left, depth), rows).pack().add_transposed_times(
                    &right,
                    panels(0..columns),
                    &mut sums,
                    0,
                );
                assert_eq!(flat(sums), expected);
            }
        }
    }
}
