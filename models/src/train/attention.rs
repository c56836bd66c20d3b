//! Attention's backward pass over one sequence. The weights are computed again, a band of queries at a time.

use rayon::prelude::*;

use super::bands::Stack;
use super::matrix::{Arithmetic, Encoded, Matrix, Packed, panels};
use crate::decoder::{Attention, Row};
use crate::kernel::{PANEL, vectorised};

/// The queries in a band.
const BAND: usize = PANEL;

pub struct Backward<'a> {
    pub attention: &'a Attention<'a>,
    pub arithmetic: Arithmetic,
    pub rows: &'a [Row],
    /// Before they were rotated.
    pub qkv: &'a Stack,
}

/// One key head, packed for each product that reads it.
struct Keys {
    keys: Packed,
    turned_keys: Packed,
    turned_values: Packed,
}

/// The gradients of one query head, and its part of those of its keys and values.
pub struct Head {
    /// In bands.
    queries: Vec<Matrix>,
    keys: Matrix,
    values: Matrix,
}

impl Backward<'_> {
    /// From the gradient by attention's output to each head's gradients.
    pub fn heads(&self, by_output: &Stack) -> Vec<Head> {
        let config = self.attention.config;
        let pack = |head: usize| {
            let keys = self.rotated(0, self.rows.len(), config.heads + head);
            let values = self.encode(self.qkv, 0, self.rows.len(), config.heads + config.kv_heads + head);
            Keys { keys: keys.pack(), turned_keys: keys.pack_transposed(), turned_values: values.pack_transposed() }
        };
        let keys: Vec<_> = (0..config.kv_heads).into_par_iter().map(pack).collect();
        let heads = (0..config.heads).into_par_iter().with_max_len(1);
        heads.map(|head| self.head(head, &keys[head / self.attention.group()], by_output)).collect()
    }

    /// Writes the gradient by one row of queries, keys and values.
    pub fn gather(&self, heads: &[Head], row: usize, out: &mut [f32]) {
        let Attention { config, rotations, kernel, .. } = *self.attention;
        let (queries, rest) = out.split_at_mut(config.query_width());
        let (keys, values) = rest.split_at_mut(config.kv_width());
        let width = config.head_width;
        for ((sharing, keys), values) in
            heads.chunks(self.attention.group()).zip(keys.chunks_mut(width)).zip(values.chunks_mut(width))
        {
            // The keys' sum is made where the values' will be.
            values.fill(0.0);
            sharing.iter().for_each(|head| kernel.add(values, head.keys.row(row)));
            rotations.rotate_back(row, values, keys);
            values.fill(0.0);
            sharing.iter().for_each(|head| kernel.add(values, head.values.row(row)));
        }
        for (head, out) in heads.iter().zip(queries.chunks_mut(width)) {
            rotations.rotate_back(row, head.queries[row / BAND].row(row % BAND), out);
        }
    }

    fn encode(&self, source: &Stack, first: usize, rows: usize, head: usize) -> Encoded {
        let width = self.attention.config.head_width;
        let mut encoded = self.arithmetic.blank(rows, width);
        (0..rows).for_each(|row| encoded.set_row(row, &source.row(first + row)[head * width..][..width]));
        encoded
    }

    fn rotated(&self, first: usize, rows: usize, head: usize) -> Encoded {
        let Attention { config, rotations, .. } = self.attention;
        self.arithmetic.encode(rows, config.head_width, |row, out| {
            rotations.rotate(first + row, &self.qkv.row(first + row)[head * out.len()..][..out.len()], out);
        })
    }

    fn head(&self, head: usize, keys: &Keys, by_output: &Stack) -> Head {
        let (kernel, width) = (self.attention.kernel, self.attention.config.head_width);
        let scale = 1.0 / (width as f32).sqrt();
        let [mut by_keys, mut by_values] = [(); 2].map(|()| Matrix::zeroed(self.rows.len(), width));
        let band = |(index, rows): (usize, &[Row])| {
            let (first, seen) = (index * BAND, self.attention.visible_slots(rows));
            let (queries, by_output) =
                (self.rotated(first, rows.len(), head), self.encode(by_output, first, rows.len(), head));
            let mut scores = queries.times_columns(0, &keys.turned_keys, seen.clone());
            let mut by_weights = by_output.times_columns(0, &keys.turned_values, seen.clone());
            let [mut weights, mut by_scores] = [(); 2].map(|()| self.arithmetic.blank(rows.len(), seen.len()));
            for (place, row) in rows.iter().enumerate() {
                let (scores, gradients) = (scores.row_mut(place), by_weights.row_mut(place));
                self.attention.mask(row, seen.start, scores);
                let share = 1.0 / kernel.exponentiate(scores, kernel.max(scores), scale);
                let mean = kernel.dot(scores, gradients) * share;
                vectorised!(kernel, {
                    for (weight, gradient) in scores.iter_mut().zip(gradients.iter_mut()) {
                        *weight *= share;
                        *gradient = *weight * (*gradient - mean) * scale;
                    }
                });
                weights.set_row(place, scores);
                by_scores.set_row(place, gradients);
            }
            weights.pack().add_transposed_times(&by_output.pack(), panels(0..width), &mut by_values, seen.start);
            by_scores.pack().add_transposed_times(&queries.pack(), panels(0..width), &mut by_keys, seen.start);
            by_scores.times_rows(&keys.keys, seen.start)
        };
        Head { queries: self.rows.chunks(BAND).enumerate().map(band).collect(), keys: by_keys, values: by_values }
    }
}
