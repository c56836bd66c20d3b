//! Arithmetic on single rows, written so that the compiler vectorises it.
//!
//! Sums run in [`LANES`] interleaved parts on every instruction set, so zeros at the end of a row change nothing.

use super::Kernel;

const LANES: usize = 16;

/// Compiles `$body` for each instruction set, and runs the kernel's.
macro_rules! vectorised {
    ($kernel:expr, $body:expr) => {
        $kernel.run_once(
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use vectorised;

impl Kernel {
    /// The bound matters: any other kind of closure is called through a shim that is compiled for the baseline.
    #[inline(always)]
    pub fn run_once<T>(self, body: impl FnOnce() -> T) -> T {
        self.arch.dispatch(body)
    }

    pub fn add(self, values: &mut [f32], other: &[f32]) {
        vectorised!(self, values.iter_mut().zip(other).for_each(|(value, other)| *value += other));
    }

    /// The largest value that is not NaN.
    pub fn max(self, values: &[f32]) -> f32 {
        vectorised!(self, max(values))
    }

    pub fn sum(self, values: &[f32]) -> f32 {
        vectorised!(self, sum(values, |value| value))
    }

    pub fn scale(self, values: &mut [f32], factor: f32) {
        vectorised!(self, values.iter_mut().for_each(|value| *value *= factor));
    }

    /// Replaces each value by `exp(scale * (value - top))`, and gives their sum.
    pub fn exponentiate(self, values: &mut [f32], top: f32, scale: f32) -> f32 {
        vectorised!(self, {
            for value in values.iter_mut() {
                *value = exp((*value - top) * scale);
            }
            sum(values, |value| value)
        })
    }

    /// Weights in proportion to the probabilities of `logits`, with their total, and the logit whose weight is 1.
    pub fn weigh(self, logits: &[f32]) -> (Vec<f32>, f64, f32) {
        let (mut weights, top) = (logits.to_vec(), self.max(logits));
        let total = self.exponentiate(&mut weights, top, 1.0);
        (weights, total.into(), top)
    }

    pub fn dot(self, left: &[f32], right: &[f32]) -> f32 {
        vectorised!(self, dot(left, right, |left, right| left * right))
    }

    /// RMS normalisation, or layer normalisation where `centred`.
    pub fn normalise(self, values: &[f32], weights: &[f32], epsilon: f32, centred: bool, out: &mut [f32]) {
        vectorised!(self, {
            let (mean, scale) = standardise(values, epsilon, centred);
            for ((out, value), weight) in out.iter_mut().zip(values).zip(weights) {
                *out = (value - mean) * scale * weight;
            }
        });
    }

    /// Replaces the gradient by the result of [`Self::normalise`] with that by its `values`.
    pub fn normalise_back(self, values: &[f32], weights: &[f32], epsilon: f32, centred: bool, gradient: &mut [f32]) {
        vectorised!(self, {
            let ((mean, scale), count) = (standardise(values, epsilon, centred), values.len() as f32);
            gradient.iter_mut().zip(weights).for_each(|(gradient, weight)| *gradient *= weight);
            let shift = if centred { sum(gradient, |value| value) / count } else { 0.0 };
            let along = dot(gradient, values, |gradient, value| gradient * (value - mean)) / count * scale * scale;
            for (gradient, value) in gradient.iter_mut().zip(values) {
                *gradient = (*gradient - shift - along * (value - mean)) * scale;
            }
        });
    }

    /// `silu(gate) * up`, for a block of rows that each hold `N` gates and then `N` ups. It replaces the gates.
    pub fn gate<const N: usize>(self, rows: &mut [f32]) {
        vectorised!(self, {
            for [gates, ups] in rows.as_chunks_mut::<N>().0.as_chunks_mut::<2>().0 {
                for (gate, up) in gates.iter_mut().zip(ups) {
                    *gate = *gate / (1.0 + exp(-*gate)) * *up;
                }
            }
        });
    }

    /// The tanh form of GELU, through `(1 + tanh x) / 2 = sigmoid 2x`.
    pub fn gelu(self, values: &mut [f32]) {
        const TWICE_ROOT_OF_TWO_OVER_PI: f32 = 1.595_769_2;
        vectorised!(self, {
            for value in values {
                let inner = TWICE_ROOT_OF_TWO_OVER_PI * (*value + 0.044715 * *value * *value * *value);
                *value /= 1.0 + exp(-inner);
            }
        });
    }
}

/// What a norm subtracts, and what it then multiplies by.
#[inline(always)]
fn standardise(values: &[f32], epsilon: f32, centred: bool) -> (f32, f32) {
    let count = values.len() as f32;
    let mean = if centred { sum(values, |value| value) / count } else { 0.0 };
    (mean, 1.0 / (sum(values, |value| (value - mean) * (value - mean)) / count + epsilon).sqrt())
}

#[inline(always)]
fn dot(left: &[f32], right: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let mut lanes = [0.0; LANES];
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<LANES>(), right.as_chunks::<LANES>());
    for (left, right) in left.iter().zip(right) {
        for lane in 0..LANES {
            lanes[lane] += term(left[lane], right[lane]);
        }
    }
    let rest = left_rest.iter().zip(right_rest).map(|(left, right)| term(*left, *right));
    std::hint::black_box(lanes).iter().sum::<f32>() + rest.sum::<f32>()
}

#[inline(always)]
fn sum(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    fold(values, 0.0, |sum, value| sum + term(value)).iter().sum()
}

#[inline(always)]
fn max(values: &[f32]) -> f32 {
    let larger = |top, value| if value > top { value } else { top };
    fold(values, f32::NEG_INFINITY, larger).into_iter().fold(f32::NEG_INFINITY, larger)
}

#[inline(always)]
fn fold(values: &[f32], start: f32, step: impl Fn(f32, f32) -> f32) -> [f32; LANES] {
    let mut lanes = [start; LANES];
    let (chunks, rest) = values.as_chunks::<LANES>();
    for chunk in chunks {
        for lane in 0..LANES {
            lanes[lane] = step(lanes[lane], chunk[lane]);
        }
    }
    // A copy, so that indexing by a length known only at run time does not keep the loop above out of registers.
    let mut result = std::hint::black_box(lanes);
    for (lane, value) in result.iter_mut().zip(rest) {
        *lane = step(*lane, *value);
    }
    result
}

/// `e^x` to a relative error of 3e-7; exactly 0 below -87, and level above 88.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    /// Adding this leaves the nearest integer, plus the exponent's bias, in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    let bounded = if x > 88.0 { 88.0 } else { x };
    let rounded = bounded.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let twos = rounded - ROUNDER;
    let rest = twos.mul_add(-LN_2_LOW, twos.mul_add(-LN_2_HIGH, bounded));
    let mut series = 1.0_f32 / 720.0;
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series.mul_add(rest, coefficient);
    }
    if x < -87.0 { 0.0 } else { series * f32::from_bits(rounded.to_bits() << 23) }
}
