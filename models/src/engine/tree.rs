//! The probabilities of many continuations of one context, with each shared start computed once.
//!
//! Nodes take the slots after the context in a fixed order, and each sees only the context and its own path.

use rayon::prelude::*;

use crate::decoder::Row;
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::text::{Tail, Vocabulary};

/// The context's last token.
pub const ROOT: usize = 0;
const MAX_NODES: usize = 16_384;

#[derive(Default)]
pub struct Node {
    pub token: u32,
    pub parent: usize,
    children: Vec<usize>,
    /// Of the token, given its path.
    pub logprob: f64,
    /// Set where a text ends here whose end must be measured.
    pub tail: Option<Tail>,
    /// Its place in the order of computing, where its logits are needed.
    turn: Option<usize>,
    pub next: Option<Next>,
}

/// Shares of the distribution over the token after a node.
#[derive(Clone, Copy)]
pub struct Next {
    /// Those that do not carry on the node's tail.
    pub ending: f64,
    pub digit: f64,
}

pub struct Tree {
    pub nodes: Vec<Node>,
    /// The nodes whose logits are needed. A parent comes before its children.
    order: Vec<usize>,
    /// How many of them have been given out as rows, the root included.
    planned: usize,
    read: usize,
    /// The tokens in the longest text.
    pub depth: usize,
}

impl Tree {
    pub fn new() -> Self {
        let root = Node { turn: Some(0), ..Node::default() };
        Self { nodes: vec![root], order: vec![ROOT], planned: 1, read: 0, depth: 0 }
    }

    /// Adds a text, and gives the node at which it ends.
    pub fn insert(&mut self, tokens: &[u32]) -> Result<usize> {
        self.depth = self.depth.max(tokens.len());
        let end = tokens.iter().fold(ROOT, |node, &token| self.child(node, token));
        if self.nodes.len() > MAX_NODES {
            return Err(Error::job(format!("the texts of one segment make more than {MAX_NODES} distinct tokens")));
        }
        Ok(end)
    }

    /// The node for `token` after `parent`, which is added if it is new.
    pub fn child(&mut self, parent: usize, token: u32) -> usize {
        self.find_child(parent, token).unwrap_or_else(|| {
            self.want(parent);
            let child = self.nodes.len();
            self.nodes.push(Node { token, parent, ..Node::default() });
            self.nodes[parent].children.push(child);
            child
        })
    }

    fn find_child(&self, parent: usize, token: u32) -> Option<usize> {
        self.nodes[parent].children.iter().copied().find(|&child| self.nodes[child].token == token)
    }

    /// Asks for the logits after a node.
    pub fn want(&mut self, node: usize) {
        if self.nodes[node].turn.is_none() {
            self.nodes[node].turn = Some(self.order.len());
            self.order.push(node);
        }
    }

    /// A node and its ancestors, without the root.
    pub fn path(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| Some(self.nodes[node].parent)).take_while(|&node| node != ROOT)
    }

    /// Of the whole path to a node.
    pub fn logprob(&self, node: usize) -> f64 {
        self.path(node).fold(0.0, |sum, node| sum + self.nodes[node].logprob)
    }

    pub fn unplanned(&self) -> usize {
        self.order.len() - self.planned
    }

    pub fn is_read(&self) -> bool {
        self.read == self.order.len()
    }

    /// At most `limit` more rows, after a context of `trunk` tokens.
    pub fn plan(&mut self, trunk: usize, limit: usize) -> Vec<Row> {
        let turns = self.planned..self.planned + limit.min(self.unplanned());
        self.planned = turns.end;
        let row = |&node: &usize| {
            let turns = self.path(node).filter_map(|node| self.nodes[node].turn);
            let mut branch: Vec<usize> = turns.map(|turn| trunk + turn - 1).collect();
            branch.reverse();
            Row { token: self.nodes[node].token, trunk, branch, read: true }
        };
        self.order[turns].iter().map(row).collect()
    }

    /// Takes the logits of the next nodes in order.
    pub fn read(&mut self, logits: &[f32], vocabulary: &Vocabulary, kernel: Kernel) {
        let measure = |(logits, &node): (&[f32], &usize)| {
            let (weights, total, top) = kernel.weigh(logits);
            let share = |table| f64::from(kernel.dot(&weights, table)) / total;
            let ending = self.nodes[node].tail.map_or(1.0, |tail| share(vocabulary.ends(tail)));
            let is_separator = vocabulary.separators.contains(&self.nodes[node].token);
            let digit = if is_separator { share(&vocabulary.starts_number) } else { 0.0 };
            (f64::from(top) + total.ln(), Next { ending, digit })
        };
        let size = vocabulary.bytes.len();
        let measured: Vec<_> = logits.par_chunks(size).zip(&self.order[self.read..]).map(measure).collect();
        for (logits, (log_total, next)) in logits.chunks(size).zip(measured) {
            let node = self.order[self.read];
            self.read += 1;
            self.nodes[node].next = Some(next);
            for child in self.nodes[node].children.clone() {
                self.nodes[child].logprob = f64::from(logits[self.nodes[child].token as usize]) - log_total;
            }
        }
    }
}
