//! Least squares, with classical and cluster-robust errors, and Pearson's correlation.

use nalgebra::{DMatrix, DVector};
use statrs::distribution::{ContinuousCDF, FisherSnedecor, StudentsT};

use crate::stats::Estimate;

/// One observation. Those of a cluster may be correlated in any way.
pub(super) struct Row<const K: usize> {
    pub cluster: usize,
    pub x: [f64; K],
    pub y: f64,
}

/// An ordinary least-squares fit.
pub(super) struct Fit {
    pub coefficients: DVector<f64>,
    /// The coefficients' covariance if errors are independent and alike.
    pub classical: DMatrix<f64>,
    /// Their covariance with errors clustered, with the small-sample factor that Stata and statsmodels use.
    pub clustered: DMatrix<f64>,
    pub clusters: usize,
    pub residual_squares: f64,
    /// Missing when the outcome does not vary.
    pub r_squared: Option<f64>,
}

/// Fits the rows, whose first regressor is the constant. There is no fit if they do not identify it and its errors.
pub(super) fn least_squares<const K: usize>(rows: &[Row<K>]) -> Option<Fit> {
    let (mut xx, mut xy) = ([[0.0; K]; K], [0.0; K]);
    for Row { x, y, .. } in rows {
        add_scaled(&mut xy, x, *y);
        xx.iter_mut().zip(x).for_each(|(sums, factor)| add_scaled(sums, x, *factor));
    }
    let xx = DMatrix::from_row_slice(K, K, xx.as_flattened());
    let strengths = xx.symmetric_eigenvalues();
    if rows.len() <= K || strengths.min() <= 1e-11 * strengths.max() {
        return None;
    }
    let bread = xx.try_inverse()?;
    let coefficients = &bread * DVector::from_row_slice(&xy);

    let mean = xy[0] / rows.len() as f64;
    let (mut residual_squares, mut total_squares) = (0.0, 0.0);
    let mut scores = vec![None; rows.iter().map(|row| row.cluster + 1).max()?];
    for Row { cluster, x, y } in rows {
        let residual = y - x.iter().zip(coefficients.as_slice()).map(|(x, b)| x * b).sum::<f64>();
        residual_squares += residual * residual;
        total_squares += (y - mean).powi(2);
        add_scaled(scores[*cluster].get_or_insert([0.0; K]), x, residual);
    }
    let scores: Vec<[f64; K]> = scores.into_iter().flatten().collect();
    let (n, k, clusters) = (rows.len() as f64, K as f64, scores.len());
    if clusters < 2 {
        return None;
    }
    let scores = DMatrix::from_column_slice(K, clusters, scores.as_flattened());
    let correction = clusters as f64 / (clusters - 1) as f64 * (n - 1.0) / (n - k);
    Some(Fit {
        classical: &bread * (residual_squares / (n - k)),
        clustered: &bread * (&scores * scores.transpose()) * &bread * correction,
        r_squared: (total_squares > 1e-20 * n).then(|| 1.0 - residual_squares / total_squares),
        coefficients,
        clusters,
        residual_squares,
    })
}

fn add_scaled<const K: usize>(sums: &mut [f64; K], x: &[f64; K], factor: f64) {
    sums.iter_mut().zip(x).for_each(|(sum, x)| *sum += x * factor);
}

impl Fit {
    /// A coefficient with its cluster-robust interval.
    pub fn coefficient(&self, place: usize) -> Estimate {
        let mut gradient = vec![0.0; self.coefficients.len()];
        gradient[place] = 1.0;
        self.delta_method(self.coefficients[place], &gradient)
    }

    /// The interval of a smooth function of the coefficients, from its value and gradient.
    pub fn delta_method(&self, value: f64, gradient: &[f64]) -> Estimate {
        let gradient = DVector::from_row_slice(gradient);
        let error = gradient.dot(&(&self.clustered * &gradient)).max(0.0).sqrt();
        // An exact fit to evidence that varies does pin the coefficients down, but only to within rounding.
        Estimate::student(value, error.max(1e-12), self.clusters as u64)
    }

    /// The cluster-robust p-value for all coefficients from `first` on being zero.
    pub fn wald_test(&self, first: usize) -> Option<f64> {
        let count = self.coefficients.len() - first;
        let tested = self.coefficients.rows(first, count);
        let precision = self.clustered.view((first, first), (count, count)).into_owned().try_inverse()?;
        // Hotelling's scaling, since the covariance is estimated from the clusters alone.
        let freedom = self.clusters as f64 - count as f64;
        let statistic = tested.dot(&(precision * tested)) / count as f64 * freedom / (self.clusters - 1) as f64;
        statistic.is_finite().then_some(FisherSnedecor::new(count as f64, freedom).ok()?.sf(statistic.max(0.0)))
    }
}

/// Pearson's r, unless one side does not vary.
pub(super) fn pearson(pairs: &[(f64, f64)]) -> Option<f64> {
    let n = pairs.len() as f64;
    let (x_mean, y_mean) = pairs.iter().fold((0.0, 0.0), |sums, (x, y)| (sums.0 + x / n, sums.1 + y / n));
    let sum = |term: &dyn Fn(f64, f64) -> f64| pairs.iter().map(|(x, y)| term(x - x_mean, y - y_mean)).sum::<f64>();
    let (xx, yy) = (sum(&|x, _| x * x), sum(&|_, y| y * y));
    let varies = |squares: f64, mean: f64| squares > n * (1e-10 * mean).powi(2);
    (varies(xx, x_mean) && varies(yy, y_mean)).then(|| (sum(&|x, y| x * y) / (xx * yy).sqrt()).clamp(-1.0, 1.0))
}

/// Pearson's r with Fisher's interval and a two-sided p-value. It needs three pairs, and the interval four.
pub(super) fn correlation(pairs: &[(f64, f64)]) -> (Estimate, Option<f64>) {
    let (n, r) = (pairs.len() as f64, pearson(pairs).filter(|_| pairs.len() > 2));
    let end =
        |side: f64| r.filter(|_| n > 3.0).map(|r| (r.atanh() + side * 1.959_963_984_540_054 / (n - 3.0).sqrt()).tanh());
    let p = r.and_then(|r| {
        Some(2.0 * StudentsT::new(0.0, 1.0, n - 2.0).ok()?.sf(r.abs() * ((n - 2.0) / (1.0 - r * r)).sqrt()))
    });
    (Estimate { value: r, low: end(-1.0), high: end(1.0), n: pairs.len() as u64 }, p)
}
