//! Causal attention over paged keys and values, with sliding windows and tree masks.
//!
//! A masked slot has a weight of exactly zero, so a row's result does not depend on the rows that share its task.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use candle_core::Tensor;
use rayon::prelude::*;

use super::batch::{Row, Run, spans};
use super::kv::{PAGE, Page, PageShape};
use super::op::{apply, with_values};
use super::rope::Rotations;
use crate::checkpoint::config::Config;
use crate::error::Result;
use crate::kernel::{Kernel, Multiply, PANEL, Patch, TILE_ROWS, Together, fill_in_parallel, vectorised};

/// The queries (rows times the heads that share a key) in a task.
const QUERIES: usize = 4 * TILE_ROWS;

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

#[derive(Default)]
struct Scratch {
    head: Vec<f32>,
    /// The left operand: first queries, then weights.
    left: Vec<u32>,
    scores: Vec<f32>,
    totals: Vec<f32>,
    sums: Vec<f32>,
}

/// Gives each row of a batch by its number.
type Rows<'a> = dyn Fn(usize) -> &'a [f32] + Sync + 'a;

/// One block's attention, for one batch.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    pub kernel: Kernel,
    pub config: &'a Config,
    pub shape: PageShape,
    pub layer: usize,
    pub rotations: &'a Rotations,
}

/// Some rows of one run, for the heads that share one key.
struct Task<'a> {
    rows: &'a [Row],
    pages: &'a [Arc<Page>],
    kv_head: usize,
    /// The slots that any of the rows can see, from the start of a page.
    slots: Range<usize>,
    queries: usize,
    /// The length of a row of scores.
    stride: usize,
}

impl Attention<'_> {
    /// Writes the keys and values of `qkv` into the runs' pages.
    pub fn store(&self, qkv: &Tensor, runs: &mut [Run<'_>]) -> Result<()> {
        let width = qkv.dim(1)?;
        Ok(with_values(qkv, |qkv| self.store_rows(&|row| &qkv[row * width..][..width], runs))?)
    }

    /// Attends with the queries of `qkv` to what is stored.
    pub fn attend(&self, qkv: &Tensor, runs: &[Run<'_>]) -> Result<Tensor> {
        let width = qkv.dim(1)?;
        Ok(apply("attention", self.config.query_width(), qkv, None, |qkv, _| {
            self.attend_rows(&|row| &qkv[row * width..][..width], runs)
        })?)
    }

    /// As [`Self::store`], on plain rows.
    pub fn store_rows(&self, qkv: &Rows<'_>, runs: &mut [Run<'_>]) {
        let (config, spans) = (self.config, spans(runs));
        let mut writes = Vec::new();
        for (run, span) in runs.iter_mut().zip(spans) {
            let slots = run.rows[0].slot()..run.rows[0].slot() + run.rows.len();
            for (index, page) in run.pages[..slots.end.div_ceil(PAGE)].iter_mut().enumerate().skip(slots.start / PAGE) {
                let page = Arc::get_mut(page).expect("pages are made private before they are written");
                let within = slots.start.max(index * PAGE)..slots.end.min((index + 1) * PAGE);
                let row = span.start + within.start - slots.start;
                let heads = self.shape.heads_mut(page, self.layer).enumerate();
                writes.extend(heads.map(|(head, words)| (head, words, within.clone(), row)));
            }
        }
        let width = config.head_width;
        let writes = writes.into_par_iter().with_min_len(config.kv_heads);
        writes.for_each_init(
            || vec![0.0; width],
            |key, (head, words, slots, first_row)| {
                vectorised!(self.kernel, {
                    for (row, slot) in (first_row..).zip(slots) {
                        let source = &qkv(row)[config.query_width() + head * width..];
                        self.rotations.rotate(row, &source[..width], key);
                        self.shape.store(words, slot % PAGE, key, &source[config.kv_width()..][..width]);
                    }
                });
            },
        );
    }

    /// As [`Self::attend`], on plain rows.
    pub fn attend_rows(&self, qkv: &Rows<'_>, runs: &[Run<'_>]) -> Vec<f32> {
        let (config, group) = (self.config, self.group());
        let bands: Vec<(&[Row], &[Arc<Page>])> = runs
            .iter()
            .flat_map(|run| run.rows.chunks((QUERIES / group).max(1)).map(|rows| (rows, &*run.pages)))
            .collect();
        let heights: Vec<usize> = bands.iter().map(|(rows, _)| rows.len()).collect();
        let step = group * config.head_width;
        fill_in_parallel(&heights, config.query_width(), step, Together::Columns, |patch| {
            let (rows, pages) = bands[patch.band];
            let slots = self.visible_slots(rows);
            let (queries, stride) = (rows.len() * group, slots.len().next_multiple_of(PAGE));
            let task = Task { rows, pages, kv_head: patch.columns.start / step, slots, queries, stride };
            SCRATCH.with_borrow_mut(|scratch| {
                self.score(&task, qkv, &patch, scratch);
                self.weigh(&task, scratch);
                self.mix(&task, scratch, patch);
            });
        })
    }

    /// The query heads that share a key.
    pub fn group(&self) -> usize {
        self.config.heads / self.config.kv_heads
    }

    /// The slots that any of a run's `rows` can see, from the start of a page.
    pub fn visible_slots(&self, rows: &[Row]) -> Range<usize> {
        let first = rows.iter().map(|row| self.first_visible(row).min(row.trunk)).min().unwrap_or(0);
        first / PAGE * PAGE..rows[rows.len() - 1].slot() + 1
    }

    fn first_visible(&self, row: &Row) -> usize {
        self.config.windows[self.layer].map_or(0, |window| (row.position() + 1).saturating_sub(window))
    }

    /// Queries times keys.
    fn score(&self, task: &Task<'_>, qkv: &Rows<'_>, patch: &Patch<'_, '_, f32>, scratch: &mut Scratch) {
        let (config, format) = (self.config, self.shape.format);
        let left_stride = self.kernel.encoded_len(format, config.head_width);
        let head = at_least(&mut scratch.head, config.head_width);
        let left = at_least(&mut scratch.left, task.queries * left_stride);
        let mut encoded = left.chunks_mut(left_stride);
        for row in patch.rows.clone() {
            let queries = &qkv(row)[patch.columns.clone()];
            for (query, words) in queries.chunks(config.head_width).zip(&mut encoded) {
                vectorised!(self.kernel, self.rotations.rotate(row, query, head));
                self.kernel.encode(format, head, words);
            }
        }
        let scores = at_least(&mut scratch.scores, task.queries * task.stride);
        let keys = |slot: usize| self.shape.keys(&task.pages[slot / PAGE], self.layer, task.kv_head);
        for slot in task.slots.clone().step_by(PAGE) {
            let is_last = slot + PAGE >= task.slots.end;
            self.kernel.multiply(Multiply {
                format,
                rows: task.queries,
                left,
                left_stride,
                left_step: 1,
                panel: keys(slot),
                columns: task.slots.end - slot,
                out: &mut scores[slot - task.slots.start..],
                out_stride: task.stride,
                accumulate: false,
                ahead: if is_last { self.values(task, task.slots.start, 0) } else { keys(slot + PAGE) },
            });
        }
    }

    /// Turns scores into weights, which are divided by their totals only after mixing.
    fn weigh(&self, task: &Task<'_>, scratch: &mut Scratch) {
        let scale = 1.0 / (self.config.head_width as f32).sqrt();
        let left_stride = self.kernel.encoded_len(self.shape.format, task.stride);
        let weights = at_least(&mut scratch.left, task.queries * left_stride).chunks_mut(left_stride);
        scratch.totals.clear();
        for (query, (scores, weights)) in scratch.scores.chunks_mut(task.stride).zip(weights).enumerate() {
            self.mask(&task.rows[query / self.group()], task.slots.start, scores);
            let top = self.kernel.max(scores);
            scratch.totals.push(self.kernel.exponentiate(scores, top, scale));
            self.kernel.encode(self.shape.format, scores, weights);
        }
    }

    /// Hides what `row` cannot see, in scores that begin at slot `start`.
    pub fn mask(&self, row: &Row, start: usize, scores: &mut [f32]) {
        let first = self.first_visible(row);
        scores[..first.min(row.trunk) - start].fill(f32::NEG_INFINITY);
        let mut hidden_from = row.trunk;
        let mut branch = &row.branch[first.saturating_sub(row.trunk)..];
        while let [slot, ..] = *branch {
            // A long branch is a few runs of neighbouring slots, which are found by halving.
            let mut run = branch.len();
            while branch[run - 1] - slot != run - 1 {
                run /= 2;
            }
            scores[hidden_from - start..slot - start].fill(f32::NEG_INFINITY);
            (hidden_from, branch) = (slot + run, &branch[run..]);
        }
        scores[hidden_from - start..].fill(f32::NEG_INFINITY);
    }

    /// The values of the page that starts at `slot`, as far as the task can see.
    fn values<'t>(&self, task: &Task<'t>, slot: usize, panel: usize) -> &'t [u32] {
        if slot >= task.slots.end {
            return &[];
        }
        let lines = self.shape.format.lines(PAGE.min(task.slots.end - slot));
        &self.shape.values(&task.pages[slot / PAGE], self.layer, task.kv_head, panel)[..lines * PANEL]
    }

    /// Weights times values.
    fn mix(&self, task: &Task<'_>, scratch: &mut Scratch, patch: Patch<'_, '_, f32>) {
        let (format, width) = (self.shape.format, self.config.head_width);
        let out_stride = width.next_multiple_of(PANEL);
        let sums = at_least(&mut scratch.sums, task.queries * out_stride);
        for slot in task.slots.clone().step_by(PAGE) {
            for panel in 0..out_stride / PANEL {
                self.kernel.multiply(Multiply {
                    format,
                    rows: task.queries,
                    left: &scratch.left[self.kernel.encoded_len(format, slot - task.slots.start)..],
                    left_stride: self.kernel.encoded_len(format, task.stride),
                    left_step: 1,
                    panel: self.values(task, slot, panel),
                    columns: width - panel * PANEL,
                    out: &mut sums[panel * PANEL..],
                    out_stride,
                    accumulate: slot > task.slots.start,
                    ahead: self.values(task, slot + PAGE, panel),
                });
            }
        }
        for (query, (sums, total)) in sums.chunks_mut(out_stride).zip(&scratch.totals).enumerate() {
            self.kernel.scale(&mut sums[..width], 1.0 / total);
            patch.out[query / self.group()].push(&sums[..width]);
        }
    }
}

/// The first `len` elements of a buffer that only grows.
fn at_least<T: Clone + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    if buffer.len() < len {
        buffer.resize(len, T::default());
    }
    &mut buffer[..len]
}
