//! Means and shares with their intervals.

use serde::Serialize;

use super::spread::Spread;

/// The standard normal's 97.5th percentile.
pub(super) const Z: f64 = 1.959_963_984_540_054;

/// A figure. What the data cannot give is `None`, never 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Estimate {
    /// The point estimate.
    pub value: Option<f64>,
    /// The lower end of its interval.
    pub low: Option<f64>,
    /// The upper end of its interval.
    pub high: Option<f64>,
    /// How many episodes it rests on.
    pub n: u64,
}

impl Estimate {
    /// Student's interval from `n` observations. With no spread seen there is none: zero width would claim certainty.
    pub fn student(value: f64, standard_error: f64, n: u64) -> Self {
        Spread { value, variance: standard_error.powi(2), freedom: n as f64 - 1.0 }.estimate(n)
    }

    /// The same value with no interval.
    pub fn without_interval(self) -> Self {
        Self { low: None, high: None, ..self }
    }

    /// The interval cut to the values that are possible.
    pub fn within(self, min: Option<f64>, max: Option<f64>) -> Self {
        let low = self.low.map(|low| min.map_or(low, |min| low.max(min)));
        let high = self.high.map(|high| max.map_or(high, |max| high.min(max)));
        Self { low, high, ..self }
    }
}

/// Wilson's interval for a `share` seen in `trials`, which need not be whole.
pub fn wilson(share: f64, trials: f64) -> (f64, f64) {
    let pull = Z * Z / trials;
    let centre = (share + pull / 2.0) / (1.0 + pull);
    let reach = Z * (share * (1.0 - share) / trials + pull / (4.0 * trials)).sqrt() / (1.0 + pull);
    // Rounding must not leave a share of 0 or 1 outside its own interval.
    ((centre - reach).clamp(0.0, share), (centre + reach).clamp(share, 1.0))
}

/// A running mean and variance.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moments {
    count: u64,
    sum: f64,
    /// Welford's running mean and sum of squared deviations, which are exact when all values are equal.
    mean: f64,
    squares: f64,
}

impl Moments {
    /// Adds an observation.
    pub fn add(&mut self, value: f64) {
        self.count += 1;
        self.sum += value;
        let deviation = value - self.mean;
        self.mean += deviation / self.count as f64;
        self.squares += deviation * (value - self.mean);
    }

    /// The mean, if there is an observation.
    pub fn mean(&self) -> Option<f64> {
        // The plain sum is exact for whole numbers, where the running mean gives 2.9999999999999996.
        (self.count > 0).then(|| if self.squares == 0.0 { self.mean } else { self.sum / self.count as f64 })
    }

    /// The mean with Student's interval.
    pub fn estimate(&self) -> Estimate {
        self.spread().map_or_else(Estimate::default, |spread| spread.estimate(self.count))
    }

    /// How many observations there are.
    pub fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn spread(&self) -> Option<Spread> {
        let n = self.count as f64;
        // Means of equal values taken in another order differ by rounding, which is not spread.
        let is_flat = self.squares <= n * (1e-12 * self.mean).powi(2);
        let variance = if is_flat { 0.0 } else { self.squares / (n - 1.0) / n };
        Some(Spread { value: self.mean()?, variance, freedom: n - 1.0 })
    }

    /// The mean of values from 0 to 1 with Wilson's interval, which is conservative unless each is 0 or 1.
    pub fn share(&self) -> Estimate {
        let Some(share) = self.mean() else { return Estimate::default() };
        let (low, high) = wilson(share, self.count as f64);
        Estimate { value: Some(share), low: Some(low), high: Some(high), n: self.count }
    }
}

impl FromIterator<f64> for Moments {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut moments = Self::default();
        values.into_iter().for_each(|value| moments.add(value));
        moments
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::close;

    #[test]
    fn student_matches_scipy() {
        // scipy.stats.ttest_1samp([3, 4, 4, 7, 12], 0).confidence_interval()
        let estimate = Moments::from_iter([3.0, 4.0, 4.0, 7.0, 12.0]).estimate();
        assert!(close(estimate.low, 1.437835158625) && close(estimate.high, 10.562164841375), "{estimate:?}");
    }

    #[test]
    fn wilson_matches_statsmodels() {
        // proportion_confint(6, 15, method="wilson") and proportion_confint(0, 15, method="wilson")
        let (some, none) = (wilson(0.4, 15.0), wilson(0.0, 15.0));
        assert!(close(Some(some.0), 0.198244961413) && close(Some(some.1), 0.642531698794), "{some:?}");
        assert!(none.0 == 0.0 && close(Some(none.1), 0.203883301036), "{none:?}");
    }

    #[test]
    fn too_little_data_gives_no_figure_and_no_spread_gives_no_interval() {
        assert_eq!(Moments::default().estimate(), Estimate::default());
        for values in [vec![0.1], vec![0.1; 7]] {
            let n = values.len() as u64;
            assert_eq!(Moments::from_iter(values).estimate(), Estimate { value: Some(0.1), low: None, high: None, n });
        }
    }
}
