//! Causal attention over a ragged batch, with sliding windows and tree masks.
//!
//! Sequences are cut into pieces, and pieces of a like size are padded to one and run as a batched product. Padding
//! is gathered as zeros, so no row ever reads a slot that its sequence has not written.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use candle_core::{DType, Result, Tensor};
use candle_nn::ops::softmax_last_dim;

use super::gradient::op;
use super::{Weights, indices};
use crate::checkpoint::config::Config;
use crate::decoder::{PAGE, Row};

/// Added to the score of a hidden slot. It is finite, since Metal's fast arithmetic promises nothing for infinities.
const HIDDEN: f32 = -1e30;
/// Tensor cores want rows that are a multiple of this.
const ALIGNMENT: usize = 8;

/// The new rows of one sequence.
pub struct Sequence<'a> {
    pub rows: &'a [Row],
    /// Where each of its pages is among all keys and values.
    pub pages: Vec<usize>,
}

impl Sequence<'_> {
    /// The row of all keys and values that holds a slot.
    pub fn place(&self, slot: usize) -> usize {
        self.pages[slot / PAGE] * PAGE + slot % PAGE
    }
}

/// The plan for one batch, which all blocks with the same window follow.
#[derive(Clone)]
pub struct Attention {
    groups: Arc<[Group]>,
    /// For each row and query head, where its result is among those of the groups.
    order: Tensor,
    heads: usize,
    kv_heads: usize,
    head_width: usize,
    dtype: DType,
}

/// Some rows of one sequence.
struct Piece<'a> {
    sequence: &'a Sequence<'a>,
    rows: &'a [Row],
    first_row: usize,
    /// All that any of the rows can see.
    slots: Range<usize>,
}

/// Pieces that run together.
struct Group {
    /// By piece, query head and row.
    queries: Tensor,
    /// By piece, key head and slot.
    keys: Tensor,
    /// By piece, and then by row and slot together.
    mask: Tensor,
    padded_slots: usize,
    /// The slots of each piece.
    slots: Vec<Range<usize>>,
}

/// What a group reads and its weights, each a matrix for every piece and key head.
struct Weighed {
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    weights: Tensor,
}

impl Attention {
    pub fn plan(model: &Weights, sequences: &[Sequence<'_>], window: Option<usize>) -> Result<Self> {
        let Config { heads, kv_heads, head_width, .. } = model.config;
        let mut pieces = cut(model, sequences, window);
        let mut order = vec![None; pieces.iter().map(|piece| piece.rows.len() * heads).sum()];
        pieces.sort_by_key(|piece| Reverse((piece.rows.len().next_power_of_two(), piece.slots.len())));

        let (mut groups, mut rest, mut results) = (Vec::new(), &pieces[..], 0);
        while !rest.is_empty() {
            let together;
            (together, rest) = rest.split_at(alike(model, rest));
            let (rows, slots) = padded(together);
            let (mut queries, mut keys) = (Vec::new(), Vec::new());
            let mut mask = vec![HIDDEN; together.len() * rows * slots];
            for (piece, mask) in together.iter().zip(mask.chunks_mut(rows * slots)) {
                let places: Vec<_> = piece.slots.clone().map(|slot| piece.sequence.place(slot)).collect();
                for head in 0..heads {
                    let query = |row: usize| (row < piece.rows.len()).then(|| (piece.first_row + row) * heads + head);
                    queries.extend((0..rows).map(query));
                }
                for head in 0..kv_heads {
                    keys.extend((0..slots).map(|slot| places.get(slot).map(|place| place * 2 * kv_heads + head)));
                }
                for (row, mask) in piece.rows.iter().zip(mask.chunks_mut(slots)) {
                    let (trunk, branch) = visible(row, window);
                    mask[trunk.start - piece.slots.start..trunk.end - piece.slots.start].fill(0.0);
                    branch.iter().for_each(|slot| mask[slot - piece.slots.start] = 0.0);
                }
            }
            for (result, query) in (results..).zip(&queries) {
                if let Some(query) = query {
                    order[*query] = Some(result);
                }
            }
            results += queries.len();
            groups.push(Group {
                queries: indices(queries, &model.device)?,
                keys: indices(keys, &model.device)?,
                mask: Tensor::from_vec(mask, (together.len(), 1, rows * slots), &model.device)?,
                padded_slots: slots,
                slots: together.iter().map(|piece| piece.slots.clone()).collect(),
            });
        }
        let order = indices(order, &model.device)?;
        Ok(Self { groups: groups.into(), order, heads, kv_heads, head_width, dtype: model.dtype })
    }

    /// Attends to `stored`, whose rows hold the keys of every head and then the values. It has a gradient only where
    /// the batch is one sequence whose pages are in order.
    pub fn forward(&self, queries: &Tensor, stored: &Tensor) -> Result<Tensor> {
        let forward = |[queries, stored]: [Tensor; 2]| {
            let (scaled, stored) = ((&queries * self.scale())?, stored.to_dtype(self.dtype)?);
            let mix = |group| {
                let Weighed { weights, values, .. } = self.weigh(group, &scaled, &stored)?;
                weights.to_dtype(self.dtype)?.matmul(&values)
            };
            self.in_order(self.groups.iter().map(mix).collect::<Result<_>>()?, &queries)?.to_dtype(DType::F32)
        };
        let this = self.clone();
        op([queries, stored], forward, move |[queries, stored], by_output| this.backward(&queries, &stored, by_output))
    }

    /// The weights are computed again, since keeping them would take memory by the square of the length.
    fn backward(&self, queries: &Tensor, stored: &Tensor, by_output: &Tensor) -> Result<[Tensor; 2]> {
        let (scaled, rounded) = ((queries * self.scale())?, stored.to_dtype(self.dtype)?);
        let (mut by_queries, by_stored) = (Vec::new(), stored.zeros_like()?);
        for group in self.groups.iter() {
            let Weighed { queries, keys, values, weights } = self.weigh(group, &scaled, &rounded)?;
            let by_mixed = self.rows_of(group, by_output)?;
            let by_weights = by_mixed.matmul(&values.to_dtype(DType::F32)?.t()?)?;
            let mean = (&by_weights * &weights)?.sum_keepdim(2)?;
            let by_scores = (by_weights.broadcast_sub(&mean)? * &weights)?;
            by_queries.push(by_scores.matmul(&keys)?);
            let by_parts = [by_scores.t()?.matmul(&queries)?, weights.t()?.matmul(&by_mixed)?];
            for (piece, slots) in group.slots.iter().enumerate() {
                let of_piece = |part: usize| by_parts[part].narrow(0, piece * self.kv_heads, self.kv_heads);
                let by_slots = Tensor::cat(&[of_piece(0)?, of_piece(1)?], 0)?.transpose(0, 1)?.contiguous()?;
                let by_slots = by_slots.narrow(0, 0, slots.len())?.flatten_from(1)?;
                by_stored.slice_set(&(by_stored.narrow(0, slots.start, slots.len())? + by_slots)?, 0, slots.start)?;
            }
        }
        Ok([(self.in_order(by_queries, queries)? * self.scale())?, by_stored])
    }

    fn scale(&self) -> f64 {
        (self.head_width as f64).sqrt().recip()
    }

    /// Scores are f32, since those of some families are too large for bf16 to tell apart.
    fn weigh(&self, group: &Group, queries: &Tensor, stored: &Tensor) -> Result<Weighed> {
        let (pieces, slots) = (group.slots.len(), group.padded_slots);
        let heads = stored.reshape(((), self.head_width))?;
        let gather = |skipped: usize| {
            let heads = heads.narrow(0, skipped, heads.dim(0)? - skipped)?;
            heads.index_select(&group.keys, 0)?.reshape(((), slots, self.head_width))
        };
        let (queries, keys) = (self.rows_of(group, queries)?, gather(0)?.to_dtype(DType::F32)?);
        let scores = queries.matmul(&keys.t()?)?.reshape((pieces, self.heads, ()))?.broadcast_add(&group.mask)?;
        let weights = softmax_last_dim(&scores.reshape((pieces * self.kv_heads, (), slots))?)?;
        Ok(Weighed { queries, keys, values: gather(self.kv_heads)?, weights })
    }

    /// A group's part of a tensor that is shaped like the queries.
    fn rows_of(&self, group: &Group, all: &Tensor) -> Result<Tensor> {
        let rows = all.reshape(((), self.head_width))?.index_select(&group.queries, 0)?;
        rows.reshape((group.slots.len() * self.kv_heads, (), self.head_width))
    }

    /// The inverse of [`Self::rows_of`], over all groups.
    fn in_order(&self, parts: Vec<Tensor>, like: &Tensor) -> Result<Tensor> {
        let parts = parts.iter().map(|part| part.reshape(((), self.head_width)));
        Tensor::cat(&parts.collect::<Result<Vec<_>>>()?, 0)?.index_select(&self.order, 0)?.reshape(like.shape())
    }
}

/// The slots of the trunk and of its branch that a row attends to.
fn visible(row: &Row, window: Option<usize>) -> (Range<usize>, &[usize]) {
    let first = window.map_or(0, |window| (row.position() + 1).saturating_sub(window));
    (first.min(row.trunk)..row.trunk, &row.branch[first.saturating_sub(row.trunk)..])
}

fn cut<'a>(model: &Weights, sequences: &'a [Sequence<'a>], window: Option<usize>) -> Vec<Piece<'a>> {
    let (mut pieces, mut first_row) = (Vec::new(), 0);
    for sequence in sequences {
        let end = |rows: &[Row]| rows.last().map_or(1, |row| row.slot() + 1);
        let fitting = model.limits.attention_values / (model.config.heads * end(sequence.rows));
        for rows in sequence.rows.chunks(fitting.clamp(1, model.limits.piece_rows)) {
            let first = rows.iter().map(|row| visible(row, window).0.start).min().unwrap_or(0);
            pieces.push(Piece { sequence, rows, first_row, slots: first..end(rows) });
            first_row += rows.len();
        }
    }
    pieces
}

/// The rows and slots that each of the pieces is padded to.
fn padded(pieces: &[Piece<'_>]) -> (usize, usize) {
    let most = |size: fn(&Piece<'_>) -> usize| pieces.iter().map(size).max().unwrap_or(0);
    (most(|piece| piece.rows.len()), most(|piece| piece.slots.len()).next_multiple_of(ALIGNMENT))
}

/// How many of the first pieces fit in memory together, with little enough padding that it beats another launch.
fn alike(model: &Weights, pieces: &[Piece<'_>]) -> usize {
    let (config, most) = (&model.config, model.limits.attention_values);
    let cost = |pieces: &[Piece<'_>]| {
        let (rows, slots) = padded(pieces);
        pieces.len() * slots * (rows * config.heads).max(config.kv_width())
    };
    let mut apart = cost(&pieces[..1]);
    let joins = |count: &usize| {
        apart += cost(&pieces[count - 1..*count]);
        cost(&pieces[..*count]) <= most.min(apart + apart / 4 + most / 16)
    };
    1 + (2..=pieces.len()).take_while(joins).count()
}
