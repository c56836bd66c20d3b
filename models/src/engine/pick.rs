//! The exact probability of each of several options.

use std::collections::HashMap;

use super::context::Context;
use super::sample::Sampler;
use super::tree::{ROOT, Tree};
use crate::Piece;
use crate::error::{Error, Result};
use crate::text::{Tail, Tokenizer, Vocabulary};

/// Whether `1.` is a full stop or the start of `1.5` costs a row to tell. The likeliest cases are told, until the
/// rest, which count as full stops, hold at most this share of the valid mass.
const UNEXAMINED_SHARE: f64 = 0.005;

struct Spelling {
    option: usize,
    text: String,
    tokens: Vec<u32>,
    node: usize,
    /// After a number: the nodes for `.` and `,`.
    separators: Vec<usize>,
}

/// Runs one [`Segment::Pick`](crate::Segment::Pick).
pub struct Picker {
    pub tree: Tree,
    /// Longest first.
    spellings: Vec<Spelling>,
    /// The spelling that ends at a node.
    ending_at: HashMap<usize, usize>,
    options: usize,
}

impl Picker {
    pub fn new(options: Vec<Vec<String>>, tokenizer: &Tokenizer) -> Result<Self> {
        if options.is_empty() || options.iter().any(Vec::is_empty) {
            return Err(Error::job("a pick needs at least one option, and a spelling for each"));
        }
        let (mut tree, mut spellings, mut owners) = (Tree::new(), Vec::new(), HashMap::new());
        for (option, text) in options.iter().enumerate().flat_map(|(i, texts)| texts.iter().map(move |t| (i, t))) {
            let tokens = tokenizer.encode_continuation(text)?;
            let node = tree.insert(&tokens)?;
            match owners.insert(node, option) {
                None if node != ROOT => {}
                Some(owner) if owner == option => continue,
                _ => return Err(Error::job(format!("the spelling {text:?} is empty, or belongs to two options"))),
            }
            let tail = Tail::of(text);
            if tail != Tail::Closed {
                tree.nodes[node].tail = Some(tail);
                tree.want(node);
            }
            let separators = if tail == Tail::Number { &tokenizer.vocabulary.separators[..] } else { &[] };
            let separators = separators.iter().map(|&token| tree.child(node, token)).collect();
            spellings.push(Spelling { option, text: text.clone(), tokens, node, separators });
        }
        spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.tokens.len()));
        let ending_at = spellings.iter().enumerate().map(|(index, spelling)| (spelling.node, index)).collect();
        Ok(Self { tree, spellings, ending_at, options: options.len() })
    }

    /// Once the tree is read, either asks it for more rows or chooses.
    pub fn finish(
        &mut self,
        vocabulary: &Vocabulary,
        sampler: &mut Sampler,
        context: &mut Context,
    ) -> Result<Option<Piece>> {
        // Masses are relative to the likeliest path, so that long options do not underflow.
        let top = self.spellings.iter().map(|s| self.tree.logprob(s.node)).fold(f64::NEG_INFINITY, f64::max);
        let masses = self.masses(vocabulary, top);
        let total: f64 = masses.iter().sum();
        self.examine_separators(top, UNEXAMINED_SHARE * total);
        if !self.tree.is_read() {
            return Ok(None);
        }
        let mut probabilities = vec![0.0; self.options];
        self.spellings.iter().zip(&masses).for_each(|(spelling, mass)| probabilities[spelling.option] += mass / total);
        let index = sampler.draw(probabilities.iter().map(|probability| probability.ln() as f32).collect())?;
        let spellings = self.spellings.iter().zip(&masses).filter(|(spelling, _)| spelling.option == index);
        let (chosen, _) = spellings.max_by(|a, b| a.1.total_cmp(b.1)).expect("every option has a spelling");
        context.extend(&chosen.tokens)?;
        let valid_mass = (total * top.exp()).min(1.0);
        Ok(Some(Piece::Picked { index, text: chosen.text.clone(), probabilities, valid_mass }))
    }

    fn reach(&self, node: usize, top: f64) -> f64 {
        (self.tree.logprob(node) - top).exp()
    }

    /// The separators after a number, but for those that end a spelling of their own.
    fn separators<'a>(&'a self, spelling: &'a Spelling) -> impl Iterator<Item = usize> + 'a {
        spelling.separators.iter().copied().filter(|node| !self.ending_at.contains_key(node))
    }

    /// The mass of each spelling, as events that exclude each other.
    fn masses(&self, vocabulary: &Vocabulary, top: f64) -> Vec<f64> {
        let nodes = &self.tree.nodes;
        let ends_there = |spelling: &Spelling| {
            let decimals = |node: usize| nodes[node].next.map_or(0.0, |next| self.reach(node, top) * next.digit);
            let ending = nodes[spelling.node].next.map_or(1.0, |next| next.ending);
            self.reach(spelling.node, top) * ending - self.separators(spelling).map(decimals).sum::<f64>()
        };
        let mut masses: Vec<f64> = self.spellings.iter().map(ends_there).collect();
        // "Yes" must not also hold the mass of an option "Yes please".
        for (index, longer) in self.spellings.iter().enumerate() {
            masses[index] = masses[index].max(0.0);
            for node in self.tree.path(longer.node) {
                let Some(&shorter) = self.ending_at.get(&nodes[node].parent) else { continue };
                let spelling = &self.spellings[shorter];
                let rest = &longer.tokens[spelling.tokens.len()..];
                let carries_on = vocabulary.ends(Tail::of(&spelling.text))[rest[0] as usize] == 0.0
                    || self.separators(spelling).any(|separator| separator == node)
                        && vocabulary.starts_number[rest[1] as usize] == 1.0;
                if !carries_on {
                    masses[shorter] -= masses[index];
                }
            }
        }
        masses
    }

    /// Asks for the rows after the likeliest separators, until the others hold at most `tolerance`.
    fn examine_separators(&mut self, top: f64, tolerance: f64) {
        let separators = self.spellings.iter().flat_map(|spelling| self.separators(spelling));
        let unexamined = separators.filter(|&node| self.tree.nodes[node].next.is_none());
        let mut unexamined: Vec<(f64, usize)> = unexamined.map(|node| (self.reach(node, top), node)).collect();
        unexamined.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut neglected = 0.0;
        for (mass, node) in unexamined {
            neglected += mass;
            if neglected > tolerance {
                self.tree.want(node);
            }
        }
    }
}
