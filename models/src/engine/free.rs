//! Free text, and the thought that may come before a program.

use super::context::Context;
use super::sample::Sampler;
use crate::Piece;
use crate::error::{Error, Result};
use crate::text::{Kind, THINK_CLOSE, Tokenizer};

/// Writes one [`Segment::Free`](crate::Segment::Free).
pub struct Writer {
    words: Option<usize>,
    pub max_tokens: usize,
    stops: Vec<String>,
    bytes: Vec<u8>,
    /// Where each token ends in `bytes`.
    ends: Vec<usize>,
}

impl Writer {
    pub fn new(words: Option<usize>, max_tokens: usize, stops: Vec<String>) -> Result<Self> {
        if max_tokens == 0 || stops.iter().any(String::is_empty) {
            return Err(Error::job("free text needs `max_tokens` of at least 1, and no empty stop string"));
        }
        Ok(Self { words, max_tokens, stops, bytes: Vec::new(), ends: Vec::new() })
    }

    /// Draws one token. Gives the piece once the text has ended.
    pub fn read(
        &mut self,
        logits: &[f32],
        tokenizer: &Tokenizer,
        sampler: &mut Sampler,
        context: &mut Context,
    ) -> Result<Option<Piece>> {
        let vocabulary = &tokenizer.vocabulary;
        let (before, may_end) = (self.bytes.len(), !is_blank(&self.bytes));
        let is_masked = |&token: &u32| !may_end || vocabulary.kinds[token as usize] == Kind::Control;
        let mut masked: Vec<u32> = vocabulary.non_text.iter().copied().filter(is_masked).collect();
        let (token, stop) = loop {
            let token = sampler.draw(without(logits, &masked))?;
            if vocabulary.kinds[token] == Kind::EndOfTurn {
                return Ok(Some(self.piece(false)));
            }
            self.bytes.extend(&vocabulary.bytes[token]);
            let stop = self.stops.iter().filter_map(|stop| find_new(&self.bytes, before, stop)).min();
            if !stop.is_some_and(|stop| is_blank(&self.bytes[..stop])) {
                break (token as u32, stop);
            }
            self.bytes.truncate(before);
            masked.push(token as u32);
        };
        let Some(end) = stop.into_iter().chain(self.sentence_end(before)).min() else {
            context.extend(&[token])?;
            self.ends.push(self.bytes.len());
            return Ok((self.ends.len() == self.max_tokens).then(|| self.piece(true)));
        };
        if end == self.bytes.len() {
            context.extend(&[token])?;
        } else {
            // A token that straddles the end is replaced by the part of it that stays.
            let kept = self.ends.partition_point(|&token_end| token_end <= end);
            context.truncate(context.len() - (self.ends.len() - kept));
            let rest = &self.bytes[self.ends[..kept].last().copied().unwrap_or(0)..end];
            context.extend(&tokenizer.encode_continuation(&String::from_utf8_lossy(rest))?)?;
            self.bytes.truncate(end);
        }
        Ok(Some(self.piece(false)))
    }

    /// The first end of a sentence, at or after byte `from`, that has enough words before it.
    fn sentence_end(&self, from: usize) -> Option<usize> {
        let words = self.words?;
        let enough = |end: usize| String::from_utf8_lossy(&self.bytes[..end]).split_whitespace().count() >= words;
        (from..=self.bytes.len()).find(|&end| ends_sentence(&self.bytes, end) && enough(end))
    }

    fn piece(&self, cut: bool) -> Piece {
        Piece::Free { text: String::from_utf8_lossy(&self.bytes).into_owned(), cut }
    }
}

/// Lets the model think until it closes the think block that the prompt opened.
pub struct Thinker {
    pub max_tokens: usize,
    written: usize,
    bytes: Vec<u8>,
}

impl Thinker {
    pub fn new(max_tokens: usize) -> Self {
        Self { max_tokens, written: 0, bytes: Vec::new() }
    }

    /// Draws one token. Gives the thought once it is closed.
    pub fn read(
        &mut self,
        logits: &[f32],
        tokenizer: &Tokenizer,
        sampler: &mut Sampler,
        context: &mut Context,
    ) -> Result<Option<String>> {
        if self.written == self.max_tokens {
            return Err(Error::Thinking(self.max_tokens));
        }
        let vocabulary = &tokenizer.vocabulary;
        let is_masked = |&token: &u32| *vocabulary.bytes[token as usize] != *THINK_CLOSE.as_bytes();
        let masked: Vec<u32> = vocabulary.non_text.iter().copied().filter(is_masked).collect();
        let token = sampler.draw(without(logits, &masked))?;
        context.extend(&[token as u32])?;
        self.written += 1;
        let before = self.bytes.len();
        self.bytes.extend(&vocabulary.bytes[token]);
        let Some(end) = find_new(&self.bytes, before, THINK_CLOSE) else { return Ok(None) };
        if self.bytes.ends_with(THINK_CLOSE.as_bytes()) {
            context.extend(&tokenizer.encode_continuation("\n\n")?)?;
        }
        Ok(Some(String::from_utf8_lossy(&self.bytes[..end]).trim().to_owned()))
    }
}

fn without(logits: &[f32], masked: &[u32]) -> Vec<f32> {
    let mut scores = logits.to_vec();
    masked.iter().for_each(|&token| scores[token as usize] = f32::NEG_INFINITY);
    scores
}

fn is_blank(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(bytes).trim().is_empty()
}

/// Where `needle` first starts, given that it is not within the first `old` bytes.
fn find_new(bytes: &[u8], old: usize, needle: &str) -> Option<usize> {
    (old.saturating_sub(needle.len() - 1)..bytes.len()).find(|&start| bytes[start..].starts_with(needle.as_bytes()))
}

/// After a digit, only what comes next tells a full stop from a decimal point.
fn ends_sentence(bytes: &[u8], end: usize) -> bool {
    let mut before = &bytes[..end];
    while let Some(rest) = ["\"", "'", ")", "”", "’"].iter().find_map(|closer| before.strip_suffix(closer.as_bytes()))
    {
        before = rest;
    }
    let undecided = matches!(bytes[..end], [.., b'0'..=b'9', b'.']);
    matches!(before, [.., b'.' | b'!' | b'?']) && bytes.get(end).map_or(!undecided, u8::is_ascii_whitespace)
}
