//! Matrix products and row arithmetic, on the instructions that the processor has.
//!
//! Every output is summed over the inner dimension from first to last, by one accumulator. A row's result therefore
//! does not depend on the rows beside it, on how the work is tiled, or on the number of threads.

mod fma;
mod panels;
#[allow(unsafe_code, reason = "intrinsics and uninitialised output, behind checked functions")]
mod raw;
#[cfg(test)]
mod tests;
mod vector;

use std::ops::Range;

use pulp::Arch;

pub(crate) use panels::{Format, PANEL, Panels, Words, pair};
pub(crate) use raw::{Blank, CACHE_LINE, Patch, Together, fill_in_parallel};
pub(crate) use vector::{exp, vectorised};

/// The rows of a register tile.
pub(crate) const TILE_ROWS: usize = 6;

/// An instruction set that the kernels can run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instructions {
    /// AVX-512 with bf16 dot products. Activations are rounded to bf16 where they meet bf16 weights.
    Avx512Bf16,
    /// AVX-512 without them.
    Avx512,
    /// AVX2 with fused multiply-add.
    Avx2,
    /// Any processor; NEON on 64-bit Arm.
    Portable,
}

impl Instructions {
    /// The sets that this processor has, fastest first.
    pub fn available() -> Vec<Self> {
        let all = [Self::Avx512Bf16, Self::Avx512, Self::Avx2, Self::Portable];
        all.into_iter().filter(|&instructions| Kernel::new(instructions).is_some()).collect()
    }
}

/// Proof that the processor has an instruction set, and the way to run on it.
#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    arch: Arch,
    bf16: Option<raw::Bf16>,
}

/// `out = left x panel`, or `out += left x panel`.
pub(crate) struct Multiply<'a> {
    pub format: Format,
    pub rows: usize,
    /// Rows written by [`Kernel::encode`].
    pub left: &'a [u32],
    pub left_stride: usize,
    /// The words from one of a row's to its next: 1, unless `left` is itself a panel that is read as its transpose.
    pub left_step: usize,
    /// Whole lines of [`PANEL`] words.
    pub panel: &'a [u32],
    /// The columns that matter. The rest of the [`PANEL`] may be written too.
    pub columns: usize,
    pub out: &'a mut [f32],
    pub out_stride: usize,
    pub accumulate: bool,
    /// What the caller will read next, to be fetched from memory meanwhile.
    pub ahead: &'a [u32],
}

impl Kernel {
    pub fn new(instructions: Instructions) -> Option<Self> {
        let arch = match instructions {
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512Bf16 | Instructions::Avx512 => Arch::V4(pulp::x86::V4::try_new()?),
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => Arch::V3(pulp::x86::V3::try_new()?),
            #[cfg(target_arch = "x86_64")]
            Instructions::Portable => Arch::Scalar,
            #[cfg(not(target_arch = "x86_64"))]
            other => (other == Instructions::Portable).then(Arch::new)?,
        };
        let bf16 = if instructions == Instructions::Avx512Bf16 { Some(raw::Bf16::detect()?) } else { None };
        Some(Self { arch, bf16 })
    }

    fn pairing(self, format: Format) -> Option<raw::Bf16> {
        self.bf16.filter(|_| format == Format::Bf16)
    }

    /// What [`Self::encode`] writes for a product with panels in `format`.
    pub fn left_format(self, format: Format) -> Format {
        if self.pairing(format).is_some() { Format::Bf16 } else { Format::F32 }
    }

    /// The words that [`Self::encode`] makes of `values` values.
    pub fn encoded_len(self, format: Format, values: usize) -> usize {
        self.left_format(format).lines(values)
    }

    /// Writes a row of activations as the left operand of a product with panels in `format`.
    pub fn encode(self, format: Format, values: &[f32], words: &mut [u32]) {
        match self.pairing(format) {
            Some(bf16) => bf16.round(values, words),
            None => words.copy_from_slice(bytemuck::cast_slice(values)),
        }
    }

    pub fn multiply(self, product: Multiply<'_>) {
        let Multiply { format, rows, left, left_stride, out, out_stride, ahead, .. } = product;
        for (rows, ahead) in tiles(rows, ahead) {
            let (left, out) = (&left[rows.start * left_stride..], &mut out[rows.start * out_stride..]);
            let tile = Multiply { rows: rows.len(), left, out, ahead, ..product };
            match self.pairing(format) {
                Some(bf16) => bf16.tile(tile),
                None => self.arch.dispatch(tile),
            }
        }
    }
}

/// The rows of each register tile, with its share of what is to be fetched `ahead`.
#[inline]
pub(crate) fn tiles(rows: usize, ahead: &[u32]) -> impl Iterator<Item = (Range<usize>, &[u32])> {
    let count = rows.div_ceil(TILE_ROWS);
    let mut shares = ahead.chunks(ahead.len().div_ceil(count).next_multiple_of(CACHE_LINE).max(1));
    let mut tile = 0..0;
    // Of even height: 16 rows run faster as 6 + 5 + 5 than as 6 + 6 + 4.
    (1..=count).rev().map(move |remaining| {
        tile = tile.end..tile.end + (rows - tile.end).div_ceil(remaining);
        (tile.clone(), shares.next().unwrap_or_default())
    })
}

/// Calls `$tile::<ROWS, ..>(..)` with the number of rows as a constant, so that the accumulators live in registers.
macro_rules! with_rows {
    ($rows:expr, $tile:ident::<_ $(, $generic:tt)*>($($argument:expr),*)) => {
        match $rows {
            1 => $tile::<1 $(, $generic)*>($($argument),*),
            2 => $tile::<2 $(, $generic)*>($($argument),*),
            3 => $tile::<3 $(, $generic)*>($($argument),*),
            4 => $tile::<4 $(, $generic)*>($($argument),*),
            5 => $tile::<5 $(, $generic)*>($($argument),*),
            6 => $tile::<6 $(, $generic)*>($($argument),*),
            rows => unreachable!("a tile of {rows} rows"),
        }
    };
}
use with_rows;
