//! Statistics as plain functions. Every interval is two-sided at 95%, and every p-value is two-sided.

#[cfg(test)]
mod calibration;
mod difference;
mod interval;
mod jackknife;
mod observed;
mod ranks;
mod significance;
mod spread;
mod survival;

pub use difference::{Difference, Test};
pub use interval::{Estimate, Moments, wilson};
pub(crate) use jackknife::jackknife;
pub use observed::{Bounds, Observed};
pub use ranks::{auc, quantile};
pub use significance::{fisher_exact, holm, sign_flip};
pub(crate) use spread::gap;
pub use survival::{Life, LifeTable};

/// Whether `ours` is a value recorded from scipy, statsmodels or lifelines.
#[cfg(test)]
fn close(ours: impl Into<Option<f64>>, theirs: f64) -> bool {
    ours.into().is_some_and(|ours| (ours - theirs).abs() < 1e-9)
}
