//! A tree of the token prefixes that have been computed, with one page at each node.
//!
//! A node's key is a hash of all that precedes it (the variant and the earlier tokens) and then its own tokens. In
//! that order a node's children lie side by side, and the closest match to any tokens is one of their two neighbours.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::decoder::{PAGE, Page};

type Key = ([u8; 32], Vec<u32>);

struct Entry {
    page: Arc<Page>,
    /// The time of its last use. A page is always younger than those that follow it, so leaves are evicted first.
    used: (u64, std::cmp::Reverse<usize>),
}

#[derive(Default)]
pub struct PrefixCache {
    entries: BTreeMap<Key, Entry>,
    clock: u64,
}

impl PrefixCache {
    /// The pages of the longest known prefix of `tokens`, and its length.
    pub fn find(&mut self, variant: blake3::Hash, tokens: &[u32]) -> (Vec<Arc<Page>>, usize) {
        self.clock += 1;
        let (mut pages, mut len) = (Vec::new(), 0);
        for key in keys(variant, tokens) {
            let Some((closest, shared)) = self.closest(&key) else { break };
            pages.push(self.touch(&closest, pages.len()));
            len += shared;
            if shared < PAGE {
                break;
            }
        }
        (pages, len)
    }

    /// Records that `pages` hold `tokens`.
    pub fn insert(&mut self, variant: blake3::Hash, tokens: &[u32], pages: &[Arc<Page>]) {
        self.clock += 1;
        for (depth, (key, page)) in keys(variant, tokens).zip(pages).enumerate() {
            if let Some((known, _)) = self.closest(&key).filter(|(_, shared)| *shared == key.1.len()) {
                self.touch(&known, depth);
                continue;
            }
            let before = self.entries.range(..&key).next_back().map(|(before, _)| before);
            if let Some(outgrown) = before.filter(|before| before.0 == key.0 && key.1.starts_with(&before.1)).cloned() {
                self.entries.remove(&outgrown);
            }
            self.entries.insert(key, Entry { page: Arc::clone(page), used: (self.clock, std::cmp::Reverse(depth)) });
        }
    }

    /// The pages that no job holds.
    pub fn idle(&self) -> usize {
        self.entries.values().filter(|entry| entry.is_idle()).count()
    }

    /// Frees up to `count` idle pages, least recently used first.
    pub fn evict(&mut self, count: usize) {
        let mut ages: Vec<_> = self.entries.values().filter(|entry| entry.is_idle()).map(|entry| entry.used).collect();
        ages.sort_unstable();
        let newest_evicted = ages[..count.min(ages.len())].last().copied();
        self.entries.retain(|_, entry| !entry.is_idle() || Some(entry.used) > newest_evicted);
    }

    /// The sibling that shares the most leading tokens with `key`, and how many.
    fn closest(&self, key: &Key) -> Option<(Key, usize)> {
        let neighbours = self.entries.range(..key).next_back().into_iter().chain(self.entries.range(key..).next());
        let siblings = neighbours.filter(|(other, _)| other.0 == key.0);
        let shared = siblings.map(|(other, _)| (other, shared_len(&other.1, &key.1)));
        let (closest, shared) = shared.max_by_key(|(_, shared)| *shared)?;
        (shared > 0).then(|| (closest.clone(), shared))
    }

    fn touch(&mut self, key: &Key, depth: usize) -> Arc<Page> {
        let entry = self.entries.get_mut(key).expect("a key that was just found");
        entry.used = (self.clock, std::cmp::Reverse(depth));
        Arc::clone(&entry.page)
    }
}

impl Entry {
    fn is_idle(&self) -> bool {
        Arc::strong_count(&self.page) == 1
    }
}

/// The length of the prefix that two runs of tokens share.
pub fn shared_len(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

fn keys(variant: blake3::Hash, tokens: &[u32]) -> impl Iterator<Item = Key> {
    tokens.chunks(PAGE).scan(*variant.as_bytes(), |before, tokens| {
        let key = (*before, tokens.to_vec());
        *before = *blake3::keyed_hash(before, bytemuck::cast_slice(tokens)).as_bytes();
        Some(key)
    })
}
