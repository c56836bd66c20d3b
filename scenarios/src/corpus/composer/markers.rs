//! How the composer reads: by the pairs of words that its phrasebook has under one label and nowhere else.

use std::collections::HashMap;

use crate::corpus::words_of;

/// The label of each pair of words, or `None` for one that tells nothing.
#[derive(Default)]
pub(super) struct Markers(HashMap<(String, String), Option<String>>);

impl Markers {
    pub fn learn(&mut self, text: &str, label: Option<&str>) {
        for pair in pairs(text) {
            let known = self.0.entry(pair).or_insert_with(|| label.map(Into::into));
            known.take_if(|known| Some(known.as_str()) != label);
        }
    }

    /// How many markers of each label a text holds.
    pub fn count(&self, text: &str) -> HashMap<&str, usize> {
        let mut counts = HashMap::new();
        for label in pairs(text).iter().filter_map(|pair| self.0.get(pair)?.as_deref()) {
            *counts.entry(label).or_default() += 1;
        }
        counts
    }

    /// The label with the most markers in a text, if it has `least` and over twice as many as any other.
    pub fn best(&self, text: &str, least: usize) -> Option<&str> {
        let counts = self.count(text);
        let is_clear = |label: &str, count: usize| counts.iter().all(|(other, n)| *other == label || count > 2 * n);
        counts.iter().find(|(label, count)| **count >= least && is_clear(label, **count)).map(|(label, _)| *label)
    }
}

fn pairs(text: &str) -> Vec<(String, String)> {
    text.split(['.', '?', '!', '\n']).flat_map(|part| words_of(part).zip(words_of(part).skip(1))).collect()
}
