//! What training asks of a device.

use super::MOST_TAPE_BYTES;
use super::data::Sequence;
use super::lora::Dropout;
use super::network::{Adapters, Network};
use crate::error::Result;

pub trait Learner {
    /// The summed loss of the sequences' targets. With a `weight`, that many times its gradient is added to the
    /// adapters'.
    fn learn_all(&self, adapters: &mut Adapters, batch: &[(Dropout, &Sequence)], weight: Option<f32>) -> Result<f64>;
}

impl Learner for Network {
    fn learn_all(&self, adapters: &mut Adapters, batch: &[(Dropout, &Sequence)], weight: Option<f32>) -> Result<f64> {
        let learn = |(dropout, sequence): &(Dropout, &Sequence)| {
            let recompute = sequence.tokens.len() * self.tape_bytes() > MOST_TAPE_BYTES;
            self.learn(adapters, sequence, *dropout, weight, recompute)
        };
        // On one of the pool's threads, since handing each small product over to the pool would cost more than it does.
        rayon::scope(|_| batch.iter().map(learn).sum())
    }
}
