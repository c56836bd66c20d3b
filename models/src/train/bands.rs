//! Cuts a sequence into bands of rows. A thread takes a band through several products while it is in that core's cache.

use std::ops::Range;

use rayon::prelude::*;

use super::matrix::Matrix;
use crate::kernel::TILE_ROWS;

/// The most rows in a band, and the fewest that are worth a trip through the weights.
const HEIGHTS: Range<usize> = 2 * TILE_ROWS..22 * TILE_ROWS;

/// As many bands for each thread. Their height is even, so that rows pair up alike however many threads there are.
pub fn bands(rows: Range<usize>) -> impl IndexedParallelIterator<Item = Range<usize>> {
    let count = rows.len().div_ceil(HEIGHTS.end).max(1).next_multiple_of(rayon::current_num_threads());
    let (height, end) = (rows.len().div_ceil(count).next_multiple_of(2).max(HEIGHTS.start), rows.end);
    rows.into_par_iter().step_by(height).with_max_len(1).map(move |start| start..end.min(start + height))
}

/// What was made for each of [`bands`], as one matrix. The rows above the first band are zero.
pub struct Stack {
    first: usize,
    bands: Vec<Matrix>,
    zeros: Vec<f32>,
}

impl Stack {
    pub fn new(first: usize, bands: Vec<Matrix>) -> Self {
        Self { first, zeros: vec![0.0; if first > 0 { bands[0].columns } else { 0 }], bands }
    }

    pub fn from_rows(rows: Range<usize>, columns: usize, fill: impl Fn(usize, &mut [f32]) + Sync) -> Self {
        let band = |band: Range<usize>| Matrix::from_rows(band.len(), columns, |row, out| fill(band.start + row, out));
        Self::new(rows.start, bands(rows).map(band).collect())
    }

    pub fn row(&self, row: usize) -> &[f32] {
        let height = self.bands[0].rows;
        row.checked_sub(self.first).map_or(&self.zeros, |row| self.bands[row / height].row(row % height))
    }
}
