//! One block on one sequence: forward, keeping a tape, and backward.
//!
//! Only attention and the adapters' gradients mix rows. What comes before attention, and all that comes after it, is
//! one task for each band. `by_x` is the gradient of the loss by `x`.

use std::ops::Range;

use rayon::prelude::*;

use super::activation;
use super::attention::Backward;
use super::bands::{Stack, bands};
use super::lora::{Dropout, Lora};
use super::matrix::{Arithmetic, Encoded, Matrix};
use super::product::{Factors, Kept, Product, add_gradients};
use crate::checkpoint::config::Wiring;
use crate::checkpoint::layout::Activation;
use crate::decoder::{ATTENTION_OUT, Attention, Block, Linear, MLP_IN, MLP_OUT, QKV, Row, Run};

pub struct Pass<'a> {
    pub arithmetic: Arithmetic,
    pub activation: Activation,
    pub block: &'a Block,
    /// The block's weights, transposed.
    pub transposed: &'a [Linear],
    pub attention: Attention<'a>,
    pub dropout: Dropout,
    /// The rows whose output is needed. Those before them give only their keys and values.
    pub needed: Range<usize>,
}

/// What the backward pass needs, besides the block's input.
pub struct Tape {
    before: Vec<BeforeAttention>,
    qkv: Stack,
    after: Vec<AfterAttention>,
}

struct BeforeAttention {
    product: Option<Kept>,
    /// Where queries and keys have norms, their input.
    raw_qkv: Option<Matrix>,
}

struct AfterAttention {
    products: [Option<Kept>; 3],
    before_activation: Encoded,
    norm_inputs: NormInputs,
}

/// What went into the norms, other than the block's input.
enum NormInputs {
    PreNorm { middle: Matrix },
    PostNorm { attended: Matrix, change: Matrix },
    Parallel,
}

impl Pass<'_> {
    pub fn forward(&self, adapters: &[Option<Lora>], input: &Stack, runs: &mut [Run<'_>]) -> (Stack, Tape) {
        let (qkv, before) = bands(0..self.needed.end).map(|rows| self.project(adapters, input, rows)).unzip();
        let qkv = Stack::new(0, qkv);
        self.attention.store_rows(&|row| qkv.row(row), runs);
        let mixed = self.attention.attend_rows(&|row| qkv.row(row), runs);
        let (output, after) = bands(self.needed.clone()).map(|rows| self.finish(adapters, input, &mixed, rows)).unzip();
        (Stack::new(self.needed.start, output), Tape { before, qkv, after })
    }

    /// From the gradient by the block's output to that by its input, adding to the adapters' on the way.
    pub fn backward(
        &self,
        adapters: &mut [Option<Lora>],
        rows: &[Row],
        input: &Stack,
        Tape { before, qkv, after }: Tape,
        by_output: &Stack,
    ) -> Stack {
        let finish_back = |(rows, tape)| self.finish_back(adapters, input, tape, by_output, rows);
        let ((by_mixed, by_residual), factors): ((_, _), Vec<_>) =
            bands(self.needed.clone()).zip(after).map(finish_back).unzip();
        let [by_mixed, by_residual] = [by_mixed, by_residual].map(|bands| Stack::new(self.needed.start, bands));

        let attention = Backward { attention: &self.attention, arithmetic: self.arithmetic, rows, qkv: &qkv };
        // Side by side, since heads alone seldom divide evenly among the threads.
        let (heads, ()) =
            rayon::join(|| attention.heads(&by_mixed), || self.add_gradients(&mut adapters[ATTENTION_OUT..], factors));

        let project_back = |(rows, tape)| {
            self.project_back(adapters, input, tape, |row, out| attention.gather(&heads, row, out), &by_residual, rows)
        };
        let (by_input, factors) = bands(0..self.needed.end).zip(before).map(project_back).unzip();
        self.add_gradients(&mut adapters[QKV..ATTENTION_OUT], factors);
        Stack::new(0, by_input)
    }

    fn product<'p>(&'p self, adapters: &'p [Option<Lora>], index: usize, rows: &Range<usize>) -> Product<'p> {
        Product {
            arithmetic: self.arithmetic,
            linear: &self.block.products[index],
            transposed: &self.transposed[index],
            lora: adapters[index].as_ref(),
            dropout: self.dropout.for_part(index),
            rows: rows.clone(),
        }
    }

    /// `factors` has, for each band, those of each adapter.
    fn add_gradients<const N: usize>(&self, adapters: &mut [Option<Lora>], factors: Vec<[Option<Factors>; N]>) {
        adapters.par_iter_mut().enumerate().for_each(|(index, lora)| {
            let bands: Vec<_> = factors.iter().flat_map(|band| &band[index]).collect();
            lora.iter_mut().for_each(|lora| add_gradients(self.arithmetic.kernel, lora, &bands));
        });
    }

    /// The queries, keys and values that attention reads.
    fn project(&self, adapters: &[Option<Lora>], input: &Stack, rows: Range<usize>) -> (Matrix, BeforeAttention) {
        let (block, config) = (self.block, self.attention.config);
        let (raw, product) = self.product(adapters, QKV, &rows).forward(|row, out| match config.wiring {
            Wiring::PreNorm | Wiring::Parallel => block.norms[0].write(input.row(rows.start + row), out),
            Wiring::PostNorm => out.copy_from_slice(input.row(rows.start + row)),
        });
        if block.qk_norms.is_empty() {
            return (raw, BeforeAttention { product, raw_qkv: None });
        }
        let qkv = Matrix::from_rows(raw.rows, raw.columns, |row, out| block.write_qkv(config, raw.row(row), out));
        (qkv, BeforeAttention { product, raw_qkv: Some(raw) })
    }

    fn project_back(
        &self,
        adapters: &[Option<Lora>],
        input: &Stack,
        tape: BeforeAttention,
        by_qkv: impl Fn(usize, &mut [f32]),
        by_residual: &Stack,
        rows: Range<usize>,
    ) -> (Matrix, [Option<Factors>; 1]) {
        let Attention { config, kernel, .. } = self.attention;
        let (by_input, factors) = self.product(adapters, QKV, &rows).backward(tape.product, |row, out| {
            by_qkv(rows.start + row, out);
            let Some(raw) = &tape.raw_qkv else { return };
            for (norm, part) in self.block.qk_parts(config) {
                norm.turn_back(&raw.row(row)[part.clone()], &mut out[part]);
            }
        });
        let by_input = by_input.with_rows(|row, values| {
            if config.wiring != Wiring::PostNorm {
                self.block.norms[0].turn_back(input.row(rows.start + row), values);
            }
            kernel.add(values, by_residual.row(rows.start + row));
        });
        (by_input, [factors])
    }

    /// The rest of the block, from the values that attention has `mixed`.
    fn finish(
        &self,
        adapters: &[Option<Lora>],
        input: &Stack,
        mixed: &[f32],
        rows: Range<usize>,
    ) -> (Matrix, AfterAttention) {
        let (Attention { config, kernel, .. }, norms) = (self.attention, &self.block.norms);
        let (product, input) = (|index| self.product(adapters, index, &rows), |row| input.row(rows.start + row));
        // A branch's output as it joins the stream, and as it was before any norm.
        let normed = |index: usize, raw: Matrix| match config.wiring {
            Wiring::PreNorm | Wiring::Parallel => (raw, None),
            Wiring::PostNorm => {
                (Matrix::from_rows(raw.rows, raw.columns, |row, out| norms[index].write(raw.row(row), out)), Some(raw))
            }
        };

        let (attended, attention_out) = product(ATTENTION_OUT)
            .forward(|row, out| out.copy_from_slice(&mixed[(rows.start + row) * out.len()..][..out.len()]));
        let (middle, attended) = normed(0, attended);
        let middle = middle.with_rows(|row, values| kernel.add(values, input(row)));

        let (raised, mlp_in) = product(MLP_IN).forward(|row, out| match config.wiring {
            Wiring::PreNorm => norms[1].write(middle.row(row), out),
            Wiring::PostNorm => out.copy_from_slice(middle.row(row)),
            Wiring::Parallel => norms[0].write(input(row), out),
        });
        let mut before_activation = self.arithmetic.blank(raised.rows, raised.columns);
        let (change, mlp_out) = product(MLP_OUT).forward(|row, out| {
            activation::forward(kernel, self.activation, raised.row(row), out);
            before_activation.set_row(row, raised.row(row));
        });
        let (output, change) = normed(1, change);
        let output = output.with_rows(|row, values| kernel.add(values, middle.row(row)));

        let norm_inputs = match attended.zip(change) {
            Some((attended, change)) => NormInputs::PostNorm { attended, change },
            None if config.wiring == Wiring::PreNorm => NormInputs::PreNorm { middle },
            None => NormInputs::Parallel,
        };
        (output, AfterAttention { products: [attention_out, mlp_in, mlp_out], before_activation, norm_inputs })
    }

    /// The gradient by what attention mixed, and that by the block's input along every other path.
    fn finish_back(
        &self,
        adapters: &[Option<Lora>],
        input: &Stack,
        tape: AfterAttention,
        by_output: &Stack,
        rows: Range<usize>,
    ) -> ((Matrix, Matrix), [Option<Factors>; 3]) {
        let (kernel, norms) = (self.attention.kernel, &self.block.norms);
        let (product, by_output) =
            (|index| self.product(adapters, index, &rows), |row| by_output.row(rows.start + row));
        let AfterAttention { products: [attention_out, mlp_in, mlp_out], before_activation, norm_inputs } = tape;

        let (by_hidden, mlp_out) = product(MLP_OUT).backward(mlp_out, |row, out| {
            out.copy_from_slice(by_output(row));
            if let NormInputs::PostNorm { change, .. } = &norm_inputs {
                norms[1].turn_back(change.row(row), out);
            }
        });
        let (by_mlp_input, mlp_in) = product(MLP_IN).backward(mlp_in, |row, out| {
            before_activation.read_row(row, out);
            activation::backward(kernel, self.activation, by_hidden.row(row), out);
        });
        let by_residual = by_mlp_input.with_rows(|row, values| {
            match &norm_inputs {
                NormInputs::PreNorm { middle } => norms[1].turn_back(middle.row(row), values),
                NormInputs::PostNorm { .. } => {}
                NormInputs::Parallel => norms[0].turn_back(input.row(rows.start + row), values),
            }
            kernel.add(values, by_output(row));
        });
        let (by_mixed, attention_out) = product(ATTENTION_OUT).backward(attention_out, |row, out| {
            let is_parallel = matches!(norm_inputs, NormInputs::Parallel);
            out.copy_from_slice(if is_parallel { by_output(row) } else { by_residual.row(row) });
            if let NormInputs::PostNorm { attended, .. } = &norm_inputs {
                norms[0].turn_back(attended.row(row), out);
            }
        });
        ((by_mixed, by_residual), [attention_out, mlp_in, mlp_out])
    }
}
