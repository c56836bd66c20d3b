//! Text with no constraint, told to a listener as it is written.

use std::sync::Arc;

use super::context::Context;
use super::sample::Sampler;
use crate::error::Result;
use crate::kernel::Kernel;
use crate::text::{Kind, Vocabulary};
use crate::{Heard, Listener, Piece, Source};

/// Writes one [`Segment::Stream`](crate::Segment::Stream).
pub struct Streamer {
    pub max_tokens: usize,
    /// With `echo`, how many of the context's rows have been read.
    pub echoed: Option<usize>,
    alternatives: usize,
    pub listener: Arc<dyn Listener>,
    written: usize,
    bytes: Vec<u8>,
}

impl Streamer {
    pub fn new(max_tokens: usize, echo: bool, alternatives: usize, listener: Arc<dyn Listener>) -> Self {
        Self { max_tokens, echoed: echo.then_some(0), alternatives, listener, written: 0, bytes: Vec::new() }
    }

    /// Takes the logits of one row, or of several while it echoes. Gives the piece once the text has ended.
    pub fn read(
        &mut self,
        logits: &[f32],
        vocabulary: &Vocabulary,
        sampler: &mut Sampler,
        context: &mut Context,
    ) -> Result<Option<Piece>> {
        let (mut rows, kernel) = (logits.chunks(vocabulary.bytes.len()), sampler.kernel);
        let logits = loop {
            let Some(logits) = rows.next() else { return Ok(None) };
            let Some(row) = self.echoed.take() else { break logits };
            if row == 0 {
                let bytes = vocabulary.bytes[context.tokens()[0] as usize].to_vec();
                let _ =
                    self.listener.hear(Heard { source: Source::Prompt, bytes, logprob: None, likeliest: Vec::new() });
            }
            let Some(&next) = context.tokens().get(row + 1) else { break logits };
            let _ = self.listener.hear(self.describe(next as usize, Source::Prompt, logits, vocabulary, kernel));
            self.echoed = Some(row + 1);
        };
        if self.max_tokens == 0 {
            return Ok(Some(self.piece(true)));
        }
        let token = sampler.draw(logits.to_vec())?;
        let source = if vocabulary.kinds[token] == Kind::EndOfTurn { Source::End } else { Source::Reply };
        if source == Source::Reply {
            context.extend(&[token as u32])?;
            self.bytes.extend(&vocabulary.bytes[token]);
            self.written += 1;
        }
        let is_stopped = self.listener.hear(self.describe(token, source, logits, vocabulary, kernel)).is_break();
        let has_ended = is_stopped || source == Source::End;
        Ok((has_ended || self.written == self.max_tokens).then(|| self.piece(!has_ended)))
    }

    fn describe(&self, token: usize, source: Source, logits: &[f32], vocabulary: &Vocabulary, kernel: Kernel) -> Heard {
        let (_, total, top) = kernel.weigh(logits);
        let log_total = f64::from(top) + total.ln();
        let entry = |token: usize| (vocabulary.bytes[token].to_vec(), f64::from(logits[token]) - log_total);
        let (bytes, logprob) = entry(token);
        let likeliest = greatest(logits, self.alternatives).into_iter().map(entry).collect();
        Heard { source, bytes, logprob: Some(logprob), likeliest }
    }

    fn piece(&self, cut: bool) -> Piece {
        Piece::Free { text: String::from_utf8_lossy(&self.bytes).into_owned(), cut }
    }
}

/// The places of the `count` greatest logits, greatest first. Of equals the earlier wins, as in a greedy draw.
fn greatest(logits: &[f32], count: usize) -> Vec<usize> {
    let mut best: Vec<usize> = Vec::new();
    for (token, &logit) in logits.iter().enumerate() {
        if best.len() < count || best.last().is_some_and(|&least| logit > logits[least]) {
            best.insert(best.partition_point(|&other| logits[other] >= logit), token);
            best.truncate(count);
        }
    }
    best
}
