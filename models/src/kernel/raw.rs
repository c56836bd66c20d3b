//! All of the crate's `unsafe` code. Each public function checks what its unsafe part relies on.

use std::mem::MaybeUninit;
use std::ops::Range;

use rayon::prelude::*;

/// The words in a cache line.
pub const CACHE_LINE: usize = 16;

/// One task's part of a matrix that is being filled.
pub struct Patch<'a, 'b, T> {
    /// Which of the bands of rows this is.
    pub band: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// For each row, its columns.
    pub out: &'a mut [Blank<'b, T>],
}

/// Part of a row, to be written from left to right. What is left unwritten becomes zero.
pub struct Blank<'a, T> {
    cells: &'a mut [MaybeUninit<T>],
    /// The cells before this are initialised.
    written: usize,
}

impl<T: Copy + Default> Blank<'_, T> {
    #[inline]
    pub fn push(&mut self, values: &[T]) {
        self.cells[self.written..][..values.len()].write_copy_of_slice(values);
        self.written += values.len();
    }

    /// All of it, with zeros where nothing was written.
    #[inline]
    pub fn whole(&mut self) -> &mut [T] {
        self.cells[self.written..].fill(MaybeUninit::new(T::default()));
        self.written = self.cells.len();
        // SAFETY: the cells up to `written` were initialised, and the rest are now.
        unsafe { self.cells.assume_init_mut() }
    }
}

/// Which patches are neighbours in the queue, and so tend to run on one core.
#[derive(Clone, Copy, PartialEq)]
pub enum Together {
    Rows,
    Columns,
}

/// Makes a matrix from bands of `heights` rows, cut every `step` columns, with one parallel task for each patch.
///
/// Nothing is zeroed beforehand, which would be one more pass over memory.
pub fn fill_in_parallel<T: Copy + Default + Send>(
    heights: &[usize],
    width: usize,
    step: usize,
    together: Together,
    fill: impl Fn(Patch<'_, '_, T>) + Sync,
) -> Vec<T> {
    let len = heights.iter().sum::<usize>().checked_mul(width).expect("a matrix that fits in memory");
    let mut matrix = Vec::with_capacity(len);
    let blank_rows = matrix.spare_capacity_mut()[..len].chunks_mut(width).map(|row| row.chunks_mut(step));
    let mut cutters: Vec<_> = blank_rows.collect();
    let mut patches = Vec::with_capacity(heights.len() * width.div_ceil(step));
    let mut rows = 0..0;
    for (band, height) in heights.iter().enumerate() {
        rows = rows.end..rows.end + height;
        for column in (0..width).step_by(step) {
            let cells = cutters[rows.clone()].iter_mut().map(|row| row.next().unwrap_or_default());
            let blanks: Vec<_> = cells.map(|cells| Blank { cells, written: 0 }).collect();
            patches.push((band, rows.clone(), column..width.min(column + step), blanks));
        }
    }
    if together == Together::Columns {
        patches.sort_by_key(|(_, _, columns, _)| columns.start);
    }
    patches.into_par_iter().with_max_len(1).for_each(|(band, rows, columns, mut blanks)| {
        fill(Patch { band, rows, columns, out: &mut blanks });
        blanks.iter_mut().for_each(|blank| _ = blank.whole());
    });
    // SAFETY: the patches cover the first `len` elements, and each was initialised before `for_each` returned.
    unsafe { matrix.set_len(len) };
    matrix
}

/// Hints that `word` will be read soon.
#[inline(always)]
pub fn prefetch(word: &u32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch changes nothing.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(std::ptr::from_ref(word).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = word;
}

pub use avx512::Bf16;

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::super::{Multiply, PANEL, pair, with_rows};
    use super::{CACHE_LINE, prefetch};

    const LANES: usize = 16;

    /// Proof that the processor has AVX-512 BF16.
    #[derive(Clone, Copy)]
    pub struct Bf16(());

    impl Bf16 {
        pub fn detect() -> Option<Self> {
            (is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bf16")).then_some(Self(()))
        }

        /// Rounds values to bf16, two to a word. An odd one out is paired with zero.
        pub fn round(self, values: &[f32], words: &mut [u32]) {
            assert_eq!(values.len().div_ceil(2), words.len());
            // SAFETY: `self` proves the features.
            unsafe { round(values, words) }
        }

        pub fn tile(self, tile: Multiply<'_>) {
            let last_line = (tile.panel.len() / PANEL).saturating_sub(1);
            assert!(tile.left.len() > (tile.rows - 1) * tile.left_stride + last_line * tile.left_step);
            assert!(tile.out.len() >= (tile.rows - 1) * tile.out_stride + PANEL);
            // SAFETY: `self` proves the features, and the assertions the bounds.
            unsafe {
                if tile.columns <= 2 * LANES {
                    with_rows!(tile.rows, multiply::<_, 2>(tile))
                } else {
                    with_rows!(tile.rows, multiply::<_, 4>(tile))
                }
            }
        }
    }

    #[target_feature(enable = "avx512f,avx512bf16")]
    fn round(values: &[f32], words: &mut [u32]) {
        let (whole, rest) = values.as_chunks::<{ 2 * LANES }>();
        let (whole_words, rest_words) = words.split_at_mut(whole.len() * LANES);
        for (values, words) in whole.iter().zip(whole_words.as_chunks_mut::<LANES>().0) {
            let [low, high]: [__m512; 2] = bytemuck::cast(*values);
            // SAFETY: both types are 64 bytes of plain data.
            *words = unsafe { transmute::<__m512bh, [u32; LANES]>(_mm512_cvtne2ps_pbh(high, low)) };
        }
        for (values, word) in rest.chunks(2).zip(rest_words) {
            *word = pair(values[0], values.get(1).copied().unwrap_or(0.0));
        }
    }

    /// # Safety
    /// `left` must hold `ROWS` rows of one word for each line of the panel, and `out` as many rows of `PANEL` values.
    #[target_feature(enable = "avx512f,avx512bf16")]
    unsafe fn multiply<const ROWS: usize, const VECTORS: usize>(tile: Multiply<'_>) {
        const { assert!(VECTORS * LANES <= PANEL) };
        let Multiply { left, left_stride, left_step, panel, out, out_stride, accumulate, ahead, .. } = tile;
        let lines = panel.as_chunks::<PANEL>().0;
        let (left, out) = (left.as_ptr(), out.as_mut_ptr());
        let mut ahead = ahead.as_chunks::<CACHE_LINE>().0.iter();
        let fetches = ahead.len().div_ceil(lines.len().max(1));
        let mut sums = [[_mm512_setzero_ps(); VECTORS]; ROWS];
        // SAFETY: the caller vouches for every offset, and the transmutes are between 64-byte plain types.
        unsafe {
            if accumulate {
                for (row, sums) in sums.iter_mut().enumerate() {
                    *sums = out.add(row * out_stride).cast::<[__m512; VECTORS]>().read_unaligned();
                }
            }
            for (step, line) in lines.iter().enumerate() {
                ahead.by_ref().take(fetches).for_each(|line| prefetch(&line[0]));
                let weights = line.as_ptr().cast::<[__m512bh; VECTORS]>().read_unaligned();
                for (row, sums) in sums.iter_mut().enumerate() {
                    let pair = _mm512_set1_epi32(left.add(row * left_stride + step * left_step).read().cast_signed());
                    for (sum, weights) in sums.iter_mut().zip(weights) {
                        *sum = _mm512_dpbf16_ps(*sum, weights, transmute::<__m512i, __m512bh>(pair));
                    }
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                for (vector, sum) in sums.iter().enumerate() {
                    _mm512_storeu_ps(out.add(row * out_stride + vector * LANES), *sum);
                }
            }
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod avx512 {
    /// Has no values on this architecture.
    #[derive(Clone, Copy)]
    pub enum Bf16 {}

    impl Bf16 {
        pub fn detect() -> Option<Self> {
            None
        }

        pub fn round(self, _: &[f32], _: &mut [u32]) {
            match self {}
        }

        pub fn tile(self, _: super::super::Multiply<'_>) {
            match self {}
        }
    }
}
