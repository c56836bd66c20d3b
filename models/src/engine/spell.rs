//! Decoding under a constraint, token by token.

use std::collections::HashMap;
use std::sync::Arc;

use super::context::Context;
use super::sample::Sampler;
use crate::error::{Error, Result};
use crate::text::{Kind, Tail, Vocabulary};
use crate::{Language, Piece};

pub const MAX_SPELLED_TOKENS: usize = 256;

/// Writes one [`Segment::Spell`](crate::Segment::Spell).
pub struct Speller {
    language: Arc<dyn Language>,
    text: String,
    written: usize,
    valid_mass: f64,
}

impl Speller {
    pub fn new(language: Arc<dyn Language>) -> Self {
        Self { language, text: String::new(), written: 0, valid_mass: 1.0 }
    }

    /// Draws an allowed token, or the end. The end has the mass of the other tokens that close the word or number.
    pub fn read(
        &mut self,
        logits: &[f32],
        vocabulary: &Vocabulary,
        sampler: &mut Sampler,
        context: &mut Context,
    ) -> Result<Option<Piece>> {
        let kernel = sampler.kernel;
        let (mut weights, top) = (logits.to_vec(), kernel.max(logits));
        let log_total = top + kernel.exponentiate(&mut weights, top, 1.0).ln();
        let allowed = self.allowed(vocabulary);
        let mut scores: Vec<f32> = allowed.iter().map(|&(token, _)| logits[token] - log_total).collect();
        if self.language.accepts(&self.text) {
            allowed.iter().for_each(|&(token, _)| weights[token] = 0.0);
            let ending = kernel.dot(&weights, vocabulary.ends(Tail::of(&self.text)));
            scores.push(ending.ln() + top - log_total);
        }
        if scores.is_empty() {
            return Err(Error::job(format!("no token continues `{}` within the constraint", self.text)));
        }
        self.valid_mass *= scores.iter().map(|&score| f64::from(score).exp()).sum::<f64>().min(1.0);
        let Some(&(token, spelling)) = allowed.get(sampler.draw(scores)?) else {
            return Ok(Some(Piece::Spelled { text: std::mem::take(&mut self.text), valid_mass: self.valid_mass }));
        };
        if self.written == MAX_SPELLED_TOKENS {
            return Err(Error::job(format!("a constrained text did not end within {MAX_SPELLED_TOKENS} tokens")));
        }
        self.written += 1;
        self.text.push_str(spelling);
        context.extend(&[token as u32]).map(|()| None)
    }

    fn allowed<'v>(&self, vocabulary: &'v Vocabulary) -> Vec<(usize, &'v str)> {
        let mut text = self.text.clone();
        let mut could_follow = |more: &str| {
            text.replace_range(self.text.len().., more);
            self.language.could_start(&text)
        };
        // Most tokens fail within two characters, which few distinct questions settle.
        let mut openings = HashMap::new();
        let texts = vocabulary.bytes.iter().enumerate().filter(|&(token, _)| vocabulary.kinds[token] == Kind::Text);
        let whole = texts.filter_map(|(token, bytes)| Some((token, str::from_utf8(bytes).ok()?)));
        let is_allowed = |&(_, spelling): &(usize, &'v str)| {
            let opening = &spelling[..spelling.ceil_char_boundary(2)];
            *openings.entry(opening).or_insert_with(|| could_follow(opening)) && could_follow(spelling)
        };
        whole.filter(is_allowed).collect()
    }
}
