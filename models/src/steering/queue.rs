//! Feeds a capture's passages to the engine, and gives their activations in order.
//!
//! A mean over all tokens must see every one, so the prefix cache alone saves it nothing. A passage that starts as an
//! earlier one does therefore waits for it, and carries on from its sums, which gives the same bits as starting anew.

use std::collections::VecDeque;
use std::iter::Fuse;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};

use super::pool::{Pool, Start};
use super::{Activations, Capture, Passage, Pooling};
use crate::engine::shared_len;
use crate::error::Result;
use crate::{Engine, Job, Segment};

/// The passages that are compared with each other. Two groups are enough to fill every batch, and all that memory has
/// to hold.
const GROUP: usize = 128;

/// A passage's number, with what came of it.
type Done = (usize, Result<(Activations, Vec<Start>)>);

pub struct Queue<'a, I> {
    capture: &'a Capture,
    engine: &'a Engine,
    passages: Fuse<I>,
    /// The number of the first slot's passage.
    first: usize,
    slots: VecDeque<Slot>,
    done: (Sender<Done>, Receiver<Done>),
}

#[derive(Default)]
struct Slot {
    heirs: Vec<Heir>,
    result: Option<Result<Activations>>,
}

/// A passage that waits for the one with which it shares most.
struct Heir {
    number: usize,
    passage: Passage,
    shared_tokens: usize,
}

impl<'a, I: Iterator<Item = Passage>> Queue<'a, I> {
    pub fn new(capture: &'a Capture, engine: &'a Engine, passages: I) -> Self {
        let done = crossbeam_channel::unbounded();
        Self { capture, engine, passages: passages.fuse(), first: 0, slots: VecDeque::new(), done }
    }

    fn admit_group(&mut self) {
        let (offset, group) = (self.slots.len(), Vec::from_iter(self.passages.by_ref().take(GROUP)));
        let (mut earlier, mut ready): (Vec<Vec<u32>>, _) = (Vec::new(), Vec::new());
        for (number, passage) in (self.first + offset..).zip(group) {
            let tokens = self.sharable_tokens(&passage);
            // The earliest of the closest, since it is the one that computes the last of the tokens that they share.
            let shares = earlier.iter().map(|other| shared_len(other, &tokens)).enumerate().rev();
            match shares.max_by_key(|(_, shared)| *shared).filter(|(_, shared)| *shared > self.capture.skip) {
                Some((place, shared_tokens)) => {
                    self.slots[offset + place].heirs.push(Heir { number, passage, shared_tokens });
                }
                None => ready.push((number, passage)),
            }
            self.slots.push_back(Slot::default());
            earlier.push(tokens);
        }
        ready.into_iter().for_each(|(number, passage)| self.submit(number, passage, Start::default()));
    }

    /// The engine always computes a prompt's last token. It also reports a prompt that cannot be encoded.
    fn sharable_tokens(&self, passage: &Passage) -> Vec<u32> {
        if self.capture.pooling != Pooling::All {
            return Vec::new();
        }
        let (mut tokens, _) = self.engine.checkpoint.encode_prompt(passage.prompt.clone(), None).unwrap_or_default();
        tokens.pop();
        tokens
    }

    fn submit(&self, number: usize, Passage { prompt, reply }: Passage, from: Start) {
        let lengths = self.slots[number - self.first].heirs.iter().map(|heir| heir.shared_tokens);
        let (pool, sender) = (Arc::new(Pool::new(self.capture.clone(), from, lengths)), self.done.0.clone());
        let program = if reply.is_empty() { Vec::new() } else { vec![Segment::Force(reply)] };
        let job = Job { adapter: self.capture.adapter.clone(), hooks: vec![pool.clone()], ..Job::new(prompt, program) };
        self.engine.submit(job, move |done| drop(sender.send((number, done.and_then(|done| pool.finish(&done))))));
    }

    fn receive(&mut self, (number, outcome): Done) {
        let (slot, mut starts) = (&mut self.slots[number - self.first], Vec::new().into_iter());
        slot.result = Some(outcome.map(|(activations, kept)| {
            starts = kept.into_iter();
            activations
        }));
        for Heir { number, passage, .. } in std::mem::take(&mut slot.heirs) {
            // The heirs of a passage that failed start anew.
            self.submit(number, passage, starts.next().unwrap_or_default());
        }
    }
}

impl<I: Iterator<Item = Passage>> Iterator for Queue<'_, I> {
    type Item = Result<Activations>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.slots.len() <= GROUP {
            self.admit_group();
        }
        while self.slots.front()?.result.is_none() {
            self.receive(self.done.1.recv().expect("the queue holds a sender"));
        }
        self.first += 1;
        self.slots.pop_front()?.result
    }
}
