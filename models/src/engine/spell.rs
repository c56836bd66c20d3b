//! Decoding under a constraint, token by token, without the bias that masking alone has.
//!
//! Masking turns a model that is about to write `15` or `1/3` into one that answers `1`. Here a path is kept only with
//! the probability that the model stays within the constraint; otherwise the draw starts again, knowing what was
//! learnt. At temperature 1 that samples exactly the model's own distribution given a valid text.

use std::collections::HashMap;
use std::sync::Arc;

use super::context::Context;
use super::sample::Sampler;
use crate::error::{Error, Result};
use crate::text::{Kind, Tail, Vocabulary};
use crate::{Language, Piece};

pub const MAX_SPELLED_TOKENS: usize = 256;

/// After this many fresh starts the present path is kept, which bounds the work on a model that is never valid.
const MAX_RESTARTS: usize = 32;

/// A text that a member of the language starts with.
struct Node {
    parent: usize,
    text: String,
    tokens: Vec<u32>,
    /// Whether it is a valid number and then `.` or `,`, which ends that number unless a digit follows.
    is_separator: bool,
    /// The probability of its last token.
    chance: f64,
    /// At most this share of its continuations is valid. It is 1 until the node is read.
    bound: f64,
    /// Once it is read: the allowed tokens, and the probability that the text ends here.
    next: Option<(Vec<usize>, f64)>,
}

/// Writes one [`Segment::Spell`](crate::Segment::Spell).
pub struct Speller {
    language: Arc<dyn Language>,
    nodes: Vec<Node>,
    /// The node that the context ends in.
    at: usize,
    restarts: usize,
}

impl Speller {
    pub fn new(language: Arc<dyn Language>) -> Self {
        let (text, tokens) = Default::default();
        let root = Node { parent: 0, text, tokens, is_separator: false, chance: 1.0, bound: 1.0, next: None };
        Self { language, nodes: vec![root], at: 0, restarts: 0 }
    }

    /// Learns what follows the present node, and moves on to a node that needs logits or to the end of a text.
    pub fn read(
        &mut self,
        logits: &[f32],
        vocabulary: &Vocabulary,
        sampler: &mut Sampler,
        context: &mut Context,
    ) -> Result<Option<Piece>> {
        self.expand(logits, vocabulary, sampler);
        let kept = self.nodes[self.at].bound;
        let restarts = kept == 0.0 || self.restarts < MAX_RESTARTS && !sampler.keeps(kept);
        self.restarts += usize::from(restarts);
        if self.nodes[0].bound == 0.0 || self.restarts > MAX_SPELLED_TOKENS {
            return Err(Error::job(format!("no token continues `{}` within the constraint", self.nodes[self.at].text)));
        }
        let mut node = if restarts { 0 } else { self.at };
        let mut has_ended = false;
        while !has_ended && let Some((children, ending)) = &self.nodes[node].next {
            let masses = children.iter().map(|child| self.mass(*child)).chain([*ending]);
            match children.get(sampler.draw(masses.map(|mass| mass.ln() as f32).collect())?) {
                Some(child) => node = *child,
                None => has_ended = true,
            }
        }
        if has_ended && self.nodes[node].is_separator {
            node = self.nodes[node].parent;
        }
        self.move_to(node, context)?;
        let valid_mass = self.nodes[0].bound.min(1.0);
        Ok(has_ended.then(|| Piece::Spelled { text: self.nodes[node].text.clone(), valid_mass }))
    }

    fn mass(&self, node: usize) -> f64 {
        self.nodes[node].chance * self.nodes[node].bound
    }

    /// The end has the mass of the other tokens that close the word or number.
    fn expand(&mut self, logits: &[f32], vocabulary: &Vocabulary, sampler: &Sampler) {
        let (kernel, parent) = (sampler.kernel, self.at);
        let (mut weights, total, top) = kernel.weigh(logits);
        let (mut children, separators) = (Vec::new(), self.separators(vocabulary));
        for (token, spelling) in self.allowed(vocabulary, separators) {
            let text = [&self.nodes[parent].text, spelling].concat();
            let tokens = [&self.nodes[parent].tokens[..], &[token as u32]].concat();
            let next = self.language.is_finished(&text).then(|| (Vec::new(), 1.0));
            let chance = f64::from(logits[token] - top).exp() / total;
            let is_separator = separators.contains(&(token as u32)) && !self.language.accepts(&text);
            children.push(self.nodes.len());
            self.nodes.push(Node { parent, text, tokens, is_separator, chance, bound: 1.0, next });
            weights[token] = 0.0;
        }
        let ending = match &self.nodes[parent] {
            Node { is_separator: true, .. } => {
                (kernel.sum(&weights) - kernel.dot(&weights, &vocabulary.starts_number)).max(0.0)
            }
            Node { text, .. } if self.language.accepts(text) => kernel.dot(&weights, vocabulary.ends(Tail::of(text))),
            _ => 0.0,
        };
        self.nodes[parent].next = Some((children, f64::from(ending) / total));

        let ancestors = std::iter::successors(Some(parent), |node| (*node > 0).then(|| self.nodes[*node].parent));
        for node in ancestors.collect::<Vec<_>>() {
            let (children, ending) = self.nodes[node].next.as_ref().expect("a parent has been read");
            self.nodes[node].bound = ending + children.iter().map(|child| self.mass(*child)).sum::<f64>();
        }
    }

    fn move_to(&mut self, node: usize, context: &mut Context) -> Result<()> {
        let (from, to) = (&self.nodes[self.at].tokens, &self.nodes[node].tokens);
        if to.len() > MAX_SPELLED_TOKENS {
            return Err(Error::job(format!("a constrained text did not end within {MAX_SPELLED_TOKENS} tokens")));
        }
        let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
        context.truncate(context.len() - from.len() + shared);
        self.at = node;
        context.extend(&to[shared..])
    }

    /// The tokens after which the next one tells whether the present node's number has ended.
    fn separators<'v>(&self, vocabulary: &'v Vocabulary) -> &'v [u32] {
        let text = &self.nodes[self.at].text;
        if Tail::of(text) == Tail::Number && self.language.accepts(text) { &vocabulary.separators } else { &[] }
    }

    fn allowed<'v>(&self, vocabulary: &'v Vocabulary, separators: &[u32]) -> Vec<(usize, &'v str)> {
        let so_far = &self.nodes[self.at].text;
        let mut text = so_far.clone();
        let mut could_follow = |more: &str| {
            text.replace_range(so_far.len().., more);
            self.language.could_start(&text)
        };
        // Most tokens fail within two characters, which few distinct questions settle.
        let mut openings = HashMap::new();
        let texts = vocabulary.bytes.iter().enumerate().filter(|&(token, _)| vocabulary.kinds[token] == Kind::Text);
        let whole = texts.filter_map(|(token, bytes)| Some((token, str::from_utf8(bytes).ok()?)));
        let is_allowed = |&(token, spelling): &(usize, &'v str)| {
            let opening = &spelling[..spelling.ceil_char_boundary(2)];
            separators.contains(&(token as u32))
                || *openings.entry(opening).or_insert_with(|| could_follow(opening)) && could_follow(spelling)
        };
        whole.filter(is_allowed).collect()
    }
}
