//! A figure with its sampling variance, from which Student's interval and test follow.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::interval::Z;
use super::{Estimate, Moments};

#[derive(Clone, Copy, Debug)]
pub(super) struct Spread {
    pub value: f64,
    pub variance: f64,
    /// The degrees of freedom of the variance. With none, it is unknown.
    pub freedom: f64,
}

impl Spread {
    /// The mean of the values that are there.
    pub fn of(values: &[Option<f64>]) -> Option<Self> {
        values.iter().flatten().copied().collect::<Moments>().spread()
    }

    /// The mean of the replicates' means, from each one's values by episode number.
    ///
    /// Replicates share their draws, so a lucky draw moves them all and leaves no trace in the scatter of their means.
    /// That part is the mean covariance between two replicates' means, and is added.
    pub fn across(replicates: &[&[Option<f64>]]) -> Option<Self> {
        if let [only] = replicates {
            return Self::of(only);
        }
        let rows = replicates.iter().filter_map(|row| Some((*row, Self::of(row)?)));
        let rows: Vec<_> = rows.collect();
        let between = rows.iter().map(|(_, mean)| mean.value).collect::<Moments>().spread()?;
        let varied = || rows.iter().filter(|(_, mean)| mean.variance > 0.0);
        let mut products = 0.0;
        for number in 0..rows[0].0.len() {
            let pulls = varied().filter_map(|(row, mean)| {
                Some((row[number]? - mean.value) / (mean.freedom * (mean.freedom + 1.0)).sqrt())
            });
            let (sum, squares) = pulls.fold((0.0, 0.0), |(sum, squares), pull| (sum + pull, squares + pull * pull));
            products += sum * sum - squares;
        }
        // Products that cancel leave rounding behind, which must not pass for spread.
        if products <= 1e-9 * varied().map(|(_, mean)| mean.variance).sum::<f64>() {
            return Some(between);
        }
        let variance = products / (rows.len() * (rows.len() - 1)) as f64;
        let freedom = varied().map(|(_, mean)| mean.freedom).fold(f64::INFINITY, f64::min);
        Some(between.minus(Self { value: 0.0, variance, freedom }))
    }

    /// The difference from an independent figure, with Satterthwaite's degrees of freedom.
    pub fn minus(self, other: Self) -> Self {
        let variance = self.variance + other.variance;
        let freedom = match self.freedom.min(other.freedom) > 0.0 && variance > 0.0 {
            true => 1.0 / [self, other].iter().map(|one| (one.variance / variance).powi(2) / one.freedom).sum::<f64>(),
            false => 0.0,
        };
        Self { value: gap(self.value, other.value), variance, freedom }
    }

    /// Its interval, if any spread was seen.
    pub fn estimate(self, n: u64) -> Estimate {
        let Self { value, variance, .. } = self;
        let reach = self.student().map(|t| quantile(&t) * variance.sqrt());
        Estimate {
            value: Some(value),
            low: reach.map(|reach| value - reach),
            high: reach.map(|reach| value + reach),
            n,
        }
    }

    /// The p-value of its being 0, if any spread was seen.
    pub fn p(self) -> Option<f64> {
        self.student().map(|t| 2.0 * t.sf(self.value.abs() / self.variance.sqrt()))
    }

    fn student(self) -> Option<StudentsT> {
        StudentsT::new(0.0, 1.0, self.freedom).ok().filter(|_| self.variance > 0.0)
    }
}

/// The 97.5th percentile. statrs's search loses digits with many degrees of freedom, where a series converges fast.
fn quantile(t: &StudentsT) -> f64 {
    match t.freedom() {
        ..1000.0 => t.inverse_cdf(0.975),
        many => {
            Z + (Z.powi(3) + Z) / (4.0 * many) + (5.0 * Z.powi(5) + 16.0 * Z.powi(3) + 3.0 * Z) / (96.0 * many * many)
        }
    }
}

/// `a` less `b`, or 0 if only rounding parts them.
pub(crate) fn gap(a: f64, b: f64) -> f64 {
    if (a - b).abs() <= 1e-12 * a.abs().max(b.abs()) { 0.0 } else { a - b }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::close;

    #[test]
    fn large_samples_match_scipy() {
        // t.ppf(0.975, freedom) and 2 * t.sf(2, 9_999_999)
        for (freedom, quantile) in
            [(999.0, 1.9623415), (1001.0, 1.9623367), (99_999.0, 1.9599877), (9_999_999.0, 1.9599642)]
        {
            let high = Spread { value: 0.0, variance: 1.0, freedom }.estimate(0).high.unwrap();
            assert!((high - quantile).abs() < 1e-7, "{high}");
        }
        assert!((Spread { value: 2.0, variance: 1.0, freedom: 9_999_999.0 }.p().unwrap() - 0.0455003).abs() < 1e-6);
    }

    #[test]
    fn replicates_that_copy_each_other_are_worth_one() {
        let row = [3.0, 4.0, 4.0, 7.0, 12.0].map(Some);
        let (one, three) = (Spread::of(&row).unwrap(), Spread::across(&[&row, &row, &row]).unwrap());
        assert!(close(three.variance, one.variance) && close(three.freedom, one.freedom), "{three:?}");
    }

    #[test]
    fn replicates_that_share_nothing_have_the_interval_of_their_means() {
        let rows = [[1.0, 3.0].map(Some), [6.0, 4.0].map(Some), [9.0, 9.0].map(Some)];
        let across = Spread::across(&rows.each_ref().map(|row| &row[..])).unwrap();
        assert_eq!(across.estimate(3), Moments::from_iter([2.0, 5.0, 9.0]).estimate());
    }
}
