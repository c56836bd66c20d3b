//! The cross-entropy of the predicted tokens, and its gradient, without ever holding a row of logits.
//!
//! The gradient by a normalised row is the mean of the head's weights under the softmax, less the target's weights.
//! That mean is summed a slice of the vocabulary at a time, and rescaled whenever a larger logit turns up.

use super::matrix::{Arithmetic, Matrix, panels};
use crate::decoder::{Decoder, Linear};
use crate::kernel::{PANEL, exp};

/// The tokens in a slice. The tests' vocabularies are small, and must have several.
const SLICE: usize = if cfg!(test) { 2 * PANEL } else { 8 * PANEL };

pub struct Head<'a> {
    pub arithmetic: Arithmetic,
    pub decoder: &'a Decoder,
    pub transposed: &'a Linear,
}

/// One row's softmax so far. The target is kept apart, so that a gradient near zero is not a difference of near equals.
#[derive(Clone, Copy)]
struct Softmax {
    top: f32,
    /// The sum of `exp(logit - top)` over the other tokens.
    others: f32,
    target_logit: f32,
}

impl Softmax {
    fn total(self) -> f32 {
        self.others + exp(self.target_logit - self.top)
    }
}

impl Head<'_> {
    /// For rows of the last block's output, each with its target: their losses and, with a `weight`, that many times
    /// the gradient by each.
    pub fn score(&self, rows: &[(&[f32], u32)], weight: Option<f32>) -> (Vec<f64>, Option<Matrix>) {
        let Decoder { config, kernel, final_norm, head, .. } = self.decoder;
        let read = self.arithmetic.encode(rows.len(), config.width, |row, out| final_norm.write(rows[row].0, out));
        let mut softmaxes = vec![Softmax { top: f32::NEG_INFINITY, others: 0.0, target_logit: f32::NAN }; rows.len()];
        let mut mixed = Matrix::zeroed(rows.len(), config.width);
        for first in (0..config.vocabulary).step_by(SLICE) {
            let tokens = first..config.vocabulary.min(first + SLICE);
            let mut logits = Matrix::blank(rows.len(), tokens.len());
            for (index, panel) in panels(tokens.clone()).enumerate() {
                read.times_weights(&head.weights, 0, panel, logits.panel(index, false));
            }
            let mut shares = self.arithmetic.blank(rows.len(), tokens.len());
            for (row, (softmax, &(_, target))) in softmaxes.iter_mut().zip(rows).enumerate() {
                let logits = logits.row_mut(row);
                head.bias.iter().for_each(|bias| kernel.add(logits, &bias[first..]));
                let top = kernel.max(logits);
                if top > softmax.top {
                    let shrink = exp(softmax.top - top);
                    kernel.scale(mixed.row_mut(row), shrink);
                    (softmax.top, softmax.others) = (top, softmax.others * shrink);
                }
                if tokens.contains(&(target as usize)) {
                    softmax.target_logit = std::mem::replace(&mut logits[target as usize - first], f32::NEG_INFINITY);
                }
                softmax.others += kernel.exponentiate(logits, softmax.top, 1.0);
                shares.set_row(row, logits);
            }
            for panel in panels(0..config.width).filter(|_| weight.is_some()) {
                shares.times_weights(&self.transposed.weights, first, panel, mixed.panel(panel, true));
            }
        }
        let loss = |softmax: &Softmax| f64::from(softmax.total().ln() + (softmax.top - softmax.target_logit));
        let mut target_weights = vec![0.0; config.width];
        let gradient = weight.map(|weight| {
            mixed.with_rows(|row, mixed| {
                let ((values, target), softmax) = (rows[row], softmaxes[row]);
                head.weights.read_column(target as usize, &mut target_weights);
                kernel.scale(&mut target_weights, -softmax.others);
                kernel.add(mixed, &target_weights);
                kernel.scale(mixed, weight / softmax.total());
                final_norm.turn_back(values, mixed);
            })
        });
        (softmaxes.iter().map(loss).collect(), gradient)
    }
}
