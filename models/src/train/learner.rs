//! What training asks of a device.

use super::data::Sequence;
use super::lora::Dropout;
use super::network::Adapters;
use crate::error::Result;

pub trait Learner {
    /// The summed loss of the sequences' targets. With a `weight`, that many times its gradient is added to the
    /// adapters'.
    fn learn_all(&self, adapters: &mut Adapters, batch: &[(Dropout, &Sequence)], weight: Option<f32>) -> Result<f64>;
}
