//! Sequences of one batch that start alike, such as chats with the same instructions, with that start computed once.
//!
//! The gradient by a shared row is the sum of the sequences', so without dropout this changes only the rounding.

use super::data::Sequence;
use super::lora::Dropout;
use crate::decoder::Row;

/// Attention scores every earlier row of a tree, seen or not. About this many scores cost as much as a whole row does.
const SCORES_PER_ROW: usize = 1000;

pub struct Tree {
    pub rows: Vec<Row>,
    /// Each row that predicts a token, with that token, in the order of the rows. A shared row may predict several.
    pub targets: Vec<(usize, u32)>,
    /// That of its first sequence.
    pub dropout: Dropout,
    /// The row of each token of the last sequence to be added.
    path: Vec<usize>,
}

impl Tree {
    pub fn new(sequence: &Sequence, dropout: Dropout) -> Self {
        let mut tree = Self { rows: Vec::new(), targets: Vec::new(), dropout, path: Vec::new() };
        tree.add(sequence);
        tree
    }

    /// Joins a batch's sequences wherever that saves work and leaves a tree with at most `most_rows`.
    pub fn plant<'a>(batch: &[(Dropout, &'a Sequence)], most_rows: usize) -> impl Iterator<Item = Self> + use<'a> {
        let mut sorted = batch.to_vec();
        sorted.sort_by_key(|(_, sequence)| &sequence.tokens);
        let mut sorted = sorted.into_iter().peekable();
        std::iter::from_fn(move || {
            let mut tree = sorted.next().map(|(dropout, sequence)| Self::new(sequence, dropout))?;
            while let Some((_, sequence)) = sorted.next_if(|(_, sequence)| tree.gains_by(sequence, most_rows)) {
                tree.add(sequence);
            }
            Some(tree)
        })
    }

    fn shared(&self, sequence: &Sequence) -> usize {
        self.path.iter().zip(inputs(sequence)).take_while(|(row, token)| self.rows[**row].token == **token).count()
    }

    fn gains_by(&self, sequence: &Sequence, most_rows: usize) -> bool {
        let shared = self.shared(sequence);
        let own = inputs(sequence).len() - shared;
        self.rows.len() + own <= most_rows && shared * SCORES_PER_ROW > own * (self.rows.len() - shared)
    }

    fn add(&mut self, sequence: &Sequence) {
        let (tokens, shared) = (inputs(sequence), self.shared(sequence));
        self.path.splice(shared.., (self.rows.len()..).take(tokens.len() - shared));
        let trunk = self.path.iter().enumerate().take_while(|(position, row)| position == *row).count();
        self.rows.extend(tokens.iter().zip(1..).skip(shared).map(|(&token, seen)| {
            let trunk = trunk.min(seen);
            Row { token, trunk, branch: self.path[trunk..seen].to_vec(), read: true }
        }));
        self.targets.extend(sequence.predicting_rows().map(|row| (self.path[row], sequence.tokens[row + 1])));
        self.targets.sort_unstable();
    }
}

/// The last token is only predicted.
fn inputs(sequence: &Sequence) -> &[u32] {
    &sequence.tokens[..sequence.tokens.len() - 1]
}
