//! Attention's backward pass over one sequence. The weights are computed again, a band of queries at a time.

use rayon::prelude::*;

use super::matrix::{Arithmetic, Packed, View};
use crate::decoder::{Attention, map_rows};
use crate::kernel::PANEL;

/// The queries in a band. Bands start on panels.
const BAND: usize = 2 * PANEL;

/// One key head, packed for each product that reads it.
struct Keys {
    keys: Packed,
    turned_keys: Packed,
    turned_values: Packed,
}

/// The gradients of one query head, and its part of those of its keys and values.
struct Head {
    queries: Vec<f32>,
    keys: Vec<f32>,
    values: Vec<f32>,
}

/// From the gradient of attention's output to that of its queries, keys and values before they were rotated.
pub fn backward(attention: &Attention<'_>, arithmetic: Arithmetic, qkv: &[f32], by_output: &[f32]) -> Vec<f32> {
    let Attention { config, rotations, kernel, .. } = *attention;
    let (width, stride) = (config.head_width, config.query_width() + 2 * config.kv_width());
    let (qkv, by_output) = (View::new(qkv, stride), View::new(by_output, config.query_width()));
    let head_of = |head: usize| head * width..(head + 1) * width;
    let rotated =
        |head: usize| map_rows(qkv.rows, width, |row, out| rotations.rotate(row, &qkv.row(row)[head_of(head)], out));

    let pack = |head: usize| {
        let keys = rotated(config.heads + head);
        Keys {
            keys: arithmetic.pack(View::new(&keys, width)),
            turned_keys: arithmetic.pack_transposed(View::new(&keys, width)),
            turned_values: arithmetic.pack_transposed(qkv.columns(head_of(config.heads + config.kv_heads + head))),
        }
    };
    let keys: Vec<_> = (0..config.kv_heads).into_par_iter().map(pack).collect();
    let group = config.heads / config.kv_heads;
    let one = |head| {
        one_head(
            attention,
            arithmetic,
            View::new(&rotated(head), width),
            &keys[head / group],
            by_output.columns(head_of(head)),
        )
    };
    let heads: Vec<_> = (0..config.heads).into_par_iter().map(one).collect();

    map_rows(qkv.rows, stride, |row, out: &mut [f32]| {
        let (queries, rest) = out.split_at_mut(config.query_width());
        let (keys, values) = rest.split_at_mut(config.kv_width());
        for (head, out) in heads.iter().zip(queries.chunks_mut(width)) {
            rotations.rotate_back(row, &head.queries[head_of(row)], out);
        }
        let mut by_key = vec![0.0; width];
        for ((sharing, keys), values) in heads.chunks(group).zip(keys.chunks_mut(width)).zip(values.chunks_mut(width)) {
            by_key.fill(0.0);
            values.fill(0.0);
            for head in sharing {
                kernel.add(&mut by_key, &head.keys[head_of(row)]);
                kernel.add(values, &head.values[head_of(row)]);
            }
            rotations.rotate_back(row, &by_key, keys);
        }
    })
}

fn one_head(
    attention: &Attention<'_>,
    arithmetic: Arithmetic,
    queries: View<'_>,
    keys: &Keys,
    by_output: View<'_>,
) -> Head {
    let (kernel, tokens, width) = (attention.kernel, queries.rows, queries.columns);
    let scale = 1.0 / (width as f32).sqrt();
    let first_visible =
        |row: usize| attention.config.windows[attention.layer].map_or(0, |window| (row + 1).saturating_sub(window));
    let (mut by_queries, mut by_keys, mut by_values) =
        (Vec::new(), vec![0.0; width * tokens], vec![0.0; width * tokens]);
    for start in (0..tokens).step_by(BAND) {
        let rows = start..tokens.min(start + BAND);
        let seen = first_visible(start) / PANEL * PANEL..rows.end;
        let (queries, by_output) = (queries.rows(rows.clone()), by_output.rows(rows.clone()));
        let mut weights = keys.turned_keys.part_product(queries, 0, seen.clone());
        let mut by_scores = keys.turned_values.part_product(by_output, 0, seen.clone());
        for ((row, weights), by_scores) in
            rows.zip(weights.chunks_mut(seen.len())).zip(by_scores.chunks_mut(seen.len()))
        {
            weights[..first_visible(row) - seen.start].fill(f32::NEG_INFINITY);
            weights[row + 1 - seen.start..].fill(f32::NEG_INFINITY);
            let share = 1.0 / kernel.exponentiate(weights, kernel.max(weights), scale);
            let mean = kernel.dot(weights, by_scores) * share;
            for (weight, by_score) in weights.iter_mut().zip(by_scores) {
                *weight *= share;
                *by_score = *weight * (*by_score - mean) * scale;
            }
        }
        let (weights, by_scores) = (View::new(&weights, seen.len()), View::new(&by_scores, seen.len()));
        by_queries.extend(keys.keys.part_product(by_scores, seen.start, 0..width));
        // Transposed, so that the narrow operand is the one to be turned.
        for (left, right, sums) in [(queries, by_scores, &mut by_keys), (by_output, weights, &mut by_values)] {
            arithmetic.pack(right).add_product(
                View::new(&left.transposed(), left.rows),
                &mut sums[seen.start..],
                tokens,
            );
        }
    }
    let [keys, values] = [by_keys, by_values].map(|turned| View::new(&turned, tokens).transposed());
    Head { queries: by_queries, keys, values }
}
