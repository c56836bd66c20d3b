//! Statistics as plain functions. Every interval is two-sided at 95%.

mod interval;
mod survival;

pub use interval::{Estimate, Moments, wilson};
pub use survival::LifeTable;
