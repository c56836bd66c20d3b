//! The MLP's activation, apart from its product, since the backward pass needs what went into it.

use crate::checkpoint::layout::Activation;
use crate::decoder::map_rows;
use crate::kernel::{Kernel, exp};

/// As in [`Kernel::gelu`].
const GELU_SCALE: f32 = 1.595_769_2;
const GELU_CUBIC: f32 = 0.044715;

#[inline(always)]
fn sigmoid(value: f32) -> f32 {
    1.0 / (1.0 + exp(-value))
}

/// A gated row holds `width` gates and then what they gate.
pub fn forward(kernel: Kernel, activation: Activation, width: usize, input: &[f32]) -> Vec<f32> {
    let stride = if activation == Activation::Gated { 2 * width } else { width };
    map_rows(input.len() / stride, width, |row, out: &mut [f32]| {
        let (gates, ups) = input[row * stride..][..stride].split_at(width);
        if activation != Activation::Gated {
            out.copy_from_slice(gates);
            return kernel.gelu(out);
        }
        kernel.run_once(
            #[inline(always)]
            || {
                for ((out, gate), up) in out.iter_mut().zip(gates).zip(ups) {
                    *out = gate * sigmoid(*gate) * up;
                }
            },
        );
    })
}

pub fn backward(kernel: Kernel, activation: Activation, width: usize, input: &[f32], by_output: &[f32]) -> Vec<f32> {
    let stride = if activation == Activation::Gated { 2 * width } else { width };
    map_rows(input.len() / stride, stride, |row, out: &mut [f32]| {
        let ((gates, ups), by_output) = (input[row * stride..][..stride].split_at(width), &by_output[row * width..]);
        let (by_gates, by_ups) = out.split_at_mut(width);
        let each = by_gates.iter_mut().zip(gates).zip(by_output);
        kernel.run_once(
            #[inline(always)]
            || {
                if activation == Activation::Gated {
                    for (((by_gate, gate), by_output), (by_up, up)) in each.zip(by_ups.iter_mut().zip(ups)) {
                        let open = sigmoid(*gate);
                        *by_up = by_output * gate * open;
                        *by_gate = by_output * up * open * (1.0 + gate * (1.0 - open));
                    }
                } else {
                    for ((by_input, x), by_output) in each {
                        let open = sigmoid(GELU_SCALE * (x + GELU_CUBIC * x * x * x));
                        let slope = GELU_SCALE * (1.0 + 3.0 * GELU_CUBIC * x * x);
                        *by_input = by_output * open * (1.0 + x * (1.0 - open) * slope);
                    }
                }
            },
        );
    })
}
