//! Random streams keyed by what they are for, so that no draw depends on the order of any other.

use std::convert::Infallible;

use rand_core::{Rng, SeedableRng, TryRng};
use rand_pcg::Pcg64;

/// A `rand_pcg` generator. Its own methods give the same draws in every release; it also works with the `rand` crate.
#[derive(Clone, Debug)]
pub struct Stream(Pcg64);

impl Stream {
    /// The stream for one identity. The encoding is part of the journal format.
    pub fn keyed(seed: u64, numbers: &[u32], names: &[&str]) -> Self {
        let mut key = Vec::with_capacity(128);
        key.extend(seed.to_le_bytes());
        key.extend((numbers.len() as u32).to_le_bytes());
        key.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
        for name in names {
            key.extend((name.len() as u32).to_le_bytes());
            key.extend(name.as_bytes());
        }
        Self(Pcg64::from_seed(blake3::hash(&key).into()))
    }

    /// 64 random bits.
    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// A uniform draw from `0..count`.
    ///
    /// # Panics
    /// If `count` is 0.
    pub fn below(&mut self, count: usize) -> usize {
        let count = count as u64;
        let unbiased = u64::MAX - u64::MAX % count;
        loop {
            let draw = self.bits();
            if draw < unbiased {
                return (draw % count) as usize;
            }
        }
    }

    /// Puts `items` in a uniformly random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }

    /// A uniform draw from `0.0..1.0`.
    pub fn unit(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }
}

impl TryRng for Stream {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.0.try_next_u32()
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.0.try_next_u64()
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.0.try_fill_bytes(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identities_that_concatenate_alike_differ() {
        assert_ne!(Stream::keyed(1, &[], &["ab", "c"]).bits(), Stream::keyed(1, &[], &["a", "bc"]).bits());
        assert_ne!(Stream::keyed(1, &[0], &[]).bits(), Stream::keyed(1, &[], &[""]).bits());
    }

    #[test]
    fn every_order_is_as_likely_as_another() {
        let (mut stream, mut counts) = (Stream::keyed(7, &[], &[]), std::collections::HashMap::new());
        for _ in 0..6000 {
            let mut items = [0, 1, 2];
            stream.shuffle(&mut items);
            *counts.entry(items).or_insert(0) += 1;
        }
        assert!(counts.len() == 6 && counts.values().all(|count| (900..1100).contains(count)), "{counts:?}");
    }

    #[test]
    fn first_draws_of_neighbouring_streams_are_uniform() {
        let mut counts = [0.0f64; 5];
        for episode in 0..10_000 {
            counts[Stream::keyed(7, &[episode], &["x"]).below(5)] += 1.0;
        }
        let chi_square: f64 = counts.iter().map(|count| (count - 2000.0).powi(2) / 2000.0).sum();
        assert!(chi_square < 18.47, "past the 99.9th percentile at 4 degrees of freedom: {counts:?}");
    }
}
