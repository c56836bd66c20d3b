//! Memory that is used again without being cleared.
//!
//! A sequence's activations take hundreds of megabytes, which an allocator would give back to the system, to be mapped
//! and zeroed anew for the next sequence.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut, Range};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::kernel::CACHE_LINE;

/// By length, with the latest to be dropped, and so the likeliest to be in a cache, last. No list is empty.
type Spare = BTreeMap<usize, Vec<Vec<u32>>>;

fn spare() -> MutexGuard<'static, Spare> {
    static SPARE: Mutex<Spare> = Mutex::new(BTreeMap::new());
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn pop(spare: &mut Spare, len: usize) -> Option<Vec<u32>> {
    let mut list = spare.remove(&len)?;
    let words = list.pop();
    spare.extend((!list.is_empty()).then_some((len, list)));
    words
}

/// Gives back all the memory that is not in use.
pub fn release() {
    spare().clear();
}

/// Words that start on a cache line, and hold whatever their last user left.
pub struct Buffer {
    words: Vec<u32>,
    used: Range<usize>,
}

impl Buffer {
    pub fn take(len: usize) -> Self {
        // Few sizes, so that sequences of about the same length share their buffers.
        let size = (len + CACHE_LINE).next_multiple_of((len + CACHE_LINE).next_power_of_two() / 16);
        let mut spare = spare();
        let fitting = spare.range(size..2 * size).next().map(|(size, _)| *size);
        // Where none fits, the new one replaces one that was a little too small, so the pool grows only with the need.
        let found = fitting.or_else(|| spare.range(size / 2..size).next_back().map(|(size, _)| *size));
        let found = found.and_then(|size| pop(&mut spare, size));
        drop(spare);
        let mut words = found.filter(|words| words.len() >= size).unwrap_or_else(|| vec![0; size]);
        if cfg!(test) {
            // NaN as f32 and as bf16, so that no test passes on a word that was never written.
            words.fill(u32::MAX);
        }
        let start = words.as_ptr().align_offset(4 * CACHE_LINE).min(CACHE_LINE);
        Self { words, used: start..start + len }
    }
}

impl Deref for Buffer {
    type Target = [u32];

    #[inline]
    fn deref(&self) -> &[u32] {
        &self.words[self.used.clone()]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u32] {
        &mut self.words[self.used.clone()]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        spare().entry(self.words.len()).or_default().push(std::mem::take(&mut self.words));
    }
}
