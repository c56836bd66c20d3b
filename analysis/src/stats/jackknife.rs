//! Intervals for any smooth figure, from how it moves when each group of observations is left out.

use super::{Estimate, Moments};

/// `figure(None)` with Student's interval, where `figure(Some(k))` leaves out group `k` of `groups` independent ones.
pub(crate) fn jackknife(groups: usize, figure: impl Fn(Option<usize>) -> Option<f64>) -> Estimate {
    let (value, n) = (figure(None), groups as u64);
    let pseudo_value = |group| Some(groups as f64 * value? - (groups as f64 - 1.0) * figure(Some(group))?);
    let spread = (0..groups).map(pseudo_value).collect::<Option<Moments>>().and_then(|all| all.spread());
    match value.zip(spread) {
        Some((value, spread)) => Estimate::student(value, spread.variance.sqrt(), n),
        None => Estimate { value, n, ..Estimate::default() },
    }
}

impl Estimate {
    /// The interval of a share made symmetric in its log-odds, so that it keeps its coverage near 0 and 1.
    pub(crate) fn on_log_odds(self) -> Self {
        let Some(share) = self.value.filter(|share| 0.0 < *share && *share < 1.0) else {
            return self.without_interval();
        };
        let moved = |end: f64| 1.0 / (1.0 + (1.0 - share) / share * ((share - end) / (share * (1.0 - share))).exp());
        Self { low: self.low.map(moved), high: self.high.map(moved), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::close;

    #[test]
    fn a_mean_gets_students_interval() {
        let values = [3.0, 4.0, 4.0, 7.0, 12.0];
        let mean = |left_out| (0..5).filter(|k| Some(*k) != left_out).map(|k| values[k]).collect::<Moments>().mean();
        let estimate = jackknife(5, mean);
        assert!(close(estimate.low, 1.437835158625) && close(estimate.high, 10.562164841375), "{estimate:?}");
    }
}
