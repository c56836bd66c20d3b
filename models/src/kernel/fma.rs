//! The register tile for every instruction set without bf16 dot products, and for f32 weights.

use pulp::{Simd, WithSimd};

use super::raw::{CACHE_LINE, prefetch};
use super::{Format, Multiply, PANEL, with_rows};

impl WithSimd for Multiply<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // Six rows of 4 vectors need 32 registers. With 16, only the few rows of decoding have room for them.
        let wide = (S::REGISTER_COUNT >= 32 || self.rows <= 2) && self.columns > 2 * S::F32_LANES;
        match (self.format, wide) {
            (Format::Bf16, true) => with_rows!(self.rows, tile::<_, 4, 2, S>(simd, self)),
            (Format::Bf16, false) => with_rows!(self.rows, tile::<_, 2, 2, S>(simd, self)),
            (Format::F32, true) => with_rows!(self.rows, tile::<_, 4, 1, S>(simd, self)),
            (Format::F32, false) => with_rows!(self.rows, tile::<_, 2, 1, S>(simd, self)),
        }
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
fn tile<const ROWS: usize, const VECTORS: usize, const PER_WORD: usize, S: Simd>(simd: S, tile: Multiply<'_>) {
    let Multiply { left, left_stride, left_step, panel, columns, out, out_stride, accumulate, ahead, .. } = tile;
    assert!(PER_WORD == 1 || left_step == 1, "a bf16 panel is a left operand only with bf16 dot products");
    let left_step = if PER_WORD == 1 { left_step } else { 1 };
    let lines = panel.as_chunks::<PANEL>().0;
    // The sums leave no spare register on AVX2. So each half of a word is loaded anew, from what the compiler takes for
    // another slice, and the prefetch loop stands between the halves so that it does not interleave them.
    let sources = [lines, &std::hint::black_box(lines)[..lines.len()]];
    let strip = VECTORS * S::F32_LANES;
    let strips = columns.min(PANEL).div_ceil(strip);
    let mut ahead = ahead.as_chunks::<CACHE_LINE>().0.iter();
    let fetches = ahead.len().div_ceil((lines.len() * PER_WORD * strips).max(1));
    let mut rows: [&[[u32; PER_WORD]]; ROWS] = [&[]; ROWS];
    for row in 0..ROWS {
        rows[row] = &left[row * left_stride..].as_chunks().0[..(lines.len() * left_step).saturating_sub(left_step - 1)];
    }
    for column in (0..strips.min(PANEL / strip)).map(|index| index * strip) {
        let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
        if accumulate {
            for row in 0..ROWS {
                sums[row].copy_from_slice(S::as_simd_f32s(&out[row * out_stride + column..][..strip]).0);
            }
        }
        for step in 0..lines.len() {
            for half in 0..PER_WORD {
                ahead.by_ref().take(fetches).for_each(|line| prefetch(&line[0]));
                let words = S::as_simd_u32s(&sources[half][step][column..column + strip]).0;
                let mut weights = [simd.splat_f32s(0.0); VECTORS];
                for vector in 0..VECTORS {
                    weights[vector] = simd.transmute_f32s_u32s(match (PER_WORD, half) {
                        (1, _) => words[vector],
                        (_, 0) => simd.wrapping_dyn_shl_u32s(words[vector], simd.splat_u32s(16)),
                        _ => simd.and_u32s(words[vector], simd.splat_u32s(0xffff_0000)),
                    });
                }
                for row in 0..ROWS {
                    let value = simd.splat_f32s(f32::from_bits(rows[row][step * left_step][half]));
                    for vector in 0..VECTORS {
                        sums[row][vector] = simd.mul_add_e_f32s(value, weights[vector], sums[row][vector]);
                    }
                }
            }
        }
        for row in 0..ROWS {
            S::as_mut_simd_f32s(&mut out[row * out_stride + column..][..strip]).0.copy_from_slice(&sums[row]);
        }
    }
}
