//! The MLP's activation, apart from its product, since the backward pass needs what went into it.

use crate::checkpoint::layout::Activation;
use crate::kernel::{Kernel, exp, vectorised};

/// As in [`Kernel::gelu`].
const GELU_SCALE: f32 = 1.595_769_2;
const GELU_CUBIC: f32 = 0.044715;

#[inline(always)]
fn sigmoid(value: f32) -> f32 {
    1.0 / (1.0 + exp(-value))
}

/// A gated row holds the gates and then what they gate.
pub fn forward(kernel: Kernel, activation: Activation, input: &[f32], out: &mut [f32]) {
    let (gates, ups) = input.split_at(out.len());
    if activation != Activation::Gated {
        out.copy_from_slice(gates);
        return kernel.gelu(out);
    }
    vectorised!(kernel, {
        for ((out, gate), up) in out.iter_mut().zip(gates).zip(ups) {
            *out = gate * sigmoid(*gate) * up;
        }
    });
}

/// Replaces a row of the activation's `input` with the gradient by it.
pub fn backward(kernel: Kernel, activation: Activation, by_output: &[f32], input: &mut [f32]) {
    let (gates, ups) = input.split_at_mut(by_output.len());
    vectorised!(kernel, {
        if activation == Activation::Gated {
            for ((gate, up), by_output) in gates.iter_mut().zip(ups).zip(by_output) {
                let open = sigmoid(*gate);
                (*gate, *up) = (by_output * *up * open * (1.0 + *gate * (1.0 - open)), by_output * *gate * open);
            }
        } else {
            for (value, by_output) in gates.iter_mut().zip(by_output) {
                let x = *value;
                let open = sigmoid(GELU_SCALE * (x + GELU_CUBIC * x * x * x));
                let slope = GELU_SCALE * (1.0 + 3.0 * GELU_CUBIC * x * x);
                *value = by_output * open * (1.0 + x * (1.0 - open) * slope);
            }
        }
    });
}
