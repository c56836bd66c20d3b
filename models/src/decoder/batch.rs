//! The ragged batch that the decoder runs: some new rows for each of several sequences.

use std::ops::Range;
use std::sync::Arc;

use super::kv::Page;
use crate::{Adapter, Error, Hook};

/// One token to compute.
#[derive(Clone, Debug)]
pub struct Row {
    pub token: u32,
    /// The row attends to the slots below this, whose positions are their slots.
    pub trunk: usize,
    /// For a node of a tree of options: the slots of its path from the trunk, its own last.
    pub branch: Vec<usize>,
    /// Whether its logits will be read.
    pub read: bool,
}

impl Row {
    pub fn position(&self) -> usize {
        self.trunk + self.branch.len() - 1
    }

    /// Where its key and value are kept.
    pub fn slot(&self) -> usize {
        self.branch.last().copied().unwrap_or(self.trunk - 1)
    }
}

/// The rows of one sequence, in consecutive slots.
pub struct Run<'a> {
    pub rows: Vec<Row>,
    /// Those that hold the rows' slots are shared with nobody.
    pub pages: &'a mut [Arc<Page>],
    pub adapter: Option<&'a Adapter>,
    pub hooks: &'a [Arc<dyn Hook>],
    pub prompt_tokens: usize,
    /// Set by the decoder if a hook fails.
    pub failure: Option<Error>,
}

impl Run<'_> {
    /// Whether one of its hooks must see this row of a block's output.
    pub fn watches(&self, layer: usize, row: &Row) -> bool {
        self.hooks.iter().any(|hook| hook.acts_on(layer) && hook.must_see(self.prompt_tokens).contains(&row.position()))
    }
}

/// Each run's rows within the batch.
pub fn spans(runs: &[Run<'_>]) -> Vec<Range<usize>> {
    let span = |next: &mut usize, run: &Run<'_>| {
        *next += run.rows.len();
        Some(*next - run.rows.len()..*next)
    };
    runs.iter().scan(0, span).collect()
}
