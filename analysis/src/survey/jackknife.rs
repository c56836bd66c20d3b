//! Correlations and fitted utilities as one pseudo-value for each item, so that they get intervals and paired
//! differences as a mean does. The values' mean is the figure, and their standard error is the jackknife's.

use nalgebra::{DMatrix, DVector};

/// On the summed cross-entropy. It keeps choices that are all but certain from driving a utility to infinity.
const RIDGE: f64 = 1e-3;
const MOST_STEPS: usize = 200;

/// From the figure, and the figure with each item left out.
fn pseudo_values(whole: f64, without: &[f64]) -> Vec<f64> {
    let count = without.len() as f64;
    let mean = without.iter().sum::<f64>() / count;
    without.iter().map(|one| whole + (count - 1.0) * (mean - one)).collect()
}

/// Pearson's r. There is none unless both sides vary, also with any one item left out.
pub(super) fn correlation(pairs: &[[f64; 2]]) -> Option<Vec<f64>> {
    let count = pairs.len() as f64;
    let means = [0, 1].map(|side| pairs.iter().map(|pair| pair[side]).sum::<f64>() / count);
    let products = |[x, y]: &[f64; 2]| {
        let (x, y) = (x - means[0], y - means[1]);
        [x * x, y * y, x * y]
    };
    let sums = pairs.iter().map(products).fold([0.0; 3], |sums, own| [0, 1, 2].map(|k| sums[k] + own[k]));
    let r = |[xx, yy, xy]: [f64; 3]| {
        let varies = |squares: f64, side: usize| squares > 1e-10 * sums[side] + count * (1e-10 * means[side]).powi(2);
        (varies(xx, 0) && varies(yy, 1)).then(|| (xy / (xx * yy).sqrt()).clamp(-1.0, 1.0))
    };
    let without = |pair| r([0, 1, 2].map(|k| sums[k] - products(pair)[k] * count / (count - 1.0)));
    let without: Vec<_> = pairs.iter().map(without).collect::<Option<_>>().filter(|_| pairs.len() > 3)?;
    Some(pseudo_values(r(sums)?, &without))
}

/// A forced choice: the first option's features less the second's, and the probability that the first was taken.
pub(super) type Choice = (DVector<f64>, f64);

/// The coefficients of a logistic fit, as a row for each item. There are none if the choices do not identify them.
pub(super) fn logistic(items: &[Vec<Choice>]) -> Option<DMatrix<f64>> {
    let all: Vec<_> = items.iter().flatten().cloned().collect();
    let size = all.first()?.0.len();
    let design = all.iter().fold(DMatrix::zeros(size, size), |sum, (x, _)| sum + x * x.transpose());
    let strengths = design.symmetric_eigenvalues();
    if strengths.min() <= 1e-10 * strengths.max() {
        return None;
    }
    let (fit, curvature) = newton(&all, size)?;
    // One Newton step from the fit stands in for a fit without each item.
    let without = |own: &Vec<Choice>| {
        let (slope, own_curvature) = derivatives(own, &fit);
        Some(&fit + (&curvature - own_curvature).cholesky()?.solve(&slope))
    };
    let without: Vec<_> = items.iter().map(without).collect::<Option<_>>()?;
    let column = |k: usize| pseudo_values(fit[k], &without.iter().map(|one| one[k]).collect::<Vec<_>>());
    Some(DMatrix::from_iterator(items.len(), size, (0..size).flat_map(column)))
}

/// The minimum of the loss, and its curvature there.
fn newton(choices: &[Choice], size: usize) -> Option<(DVector<f64>, DMatrix<f64>)> {
    let mut fit = DVector::zeros(size);
    for _ in 0..MOST_STEPS {
        let (slope, curvature) = derivatives(choices, &fit);
        let curvature = curvature + DMatrix::identity(size, size) * RIDGE;
        let step = curvature.clone().cholesky()?.solve(&(slope + &fit * RIDGE));
        // A step that moves some log-odds by more than 1 can overshoot.
        let reach = choices.iter().map(|(x, _)| x.dot(&step).abs()).fold(0.0, f64::max);
        if reach < 1e-10 {
            return Some((fit, curvature));
        }
        fit -= step / reach.max(1.0);
    }
    None
}

/// The gradient and the Hessian of the cross-entropy.
fn derivatives(choices: &[Choice], fit: &DVector<f64>) -> (DVector<f64>, DMatrix<f64>) {
    let (mut slope, mut curvature) = (DVector::zeros(fit.len()), DMatrix::zeros(fit.len(), fit.len()));
    for (x, seen) in choices {
        let expected = 1.0 / (1.0 + (-x.dot(fit)).exp());
        slope.axpy(expected - seen, x, 1.0);
        curvature.ger(expected * (1.0 - expected), x, x, 1.0);
    }
    (slope, curvature)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mean_and_error(values: &[f64]) -> (f64, f64) {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0) / count).sqrt())
    }

    fn items(seen: impl Fn(u32) -> f64) -> Vec<Vec<Choice>> {
        let x = |k: u32| DVector::from_vec(vec![1.0, f64::from(k % 3) - 1.0, (f64::from(k * k % 7) - 3.0) / 2.0]);
        (0..12).map(|item| (5 * item..5 * item + 5).map(|k| (x(k), seen(k))).collect()).collect()
    }

    #[test]
    fn the_fit_and_its_errors_match_statsmodels() {
        // GLM(y, X, family=Binomial()).fit().params, and the jackknife over whole refits without each item
        let theirs = [(-0.5889015, 0.1241561), (0.6810032, 0.1182242), (-0.0064895, 0.1133648)];
        let seen = |k: u32| (f64::from((5 * k * k + k) % 19) + 0.5) / 38.0 + 0.15 * f64::from(k % 3);
        for (column, (value, error)) in logistic(&items(seen)).unwrap().column_iter().zip(theirs) {
            let ours = mean_and_error(column.as_slice());
            assert!((ours.0 - value).abs() < 2e-4 && (ours.1 / error - 1.0).abs() < 0.01, "{ours:?}");
        }
    }

    #[test]
    fn certain_choices_stay_finite_and_confounded_ones_have_no_fit() {
        let certain = logistic(&items(|k| f64::from(k % 3 == 2))).unwrap();
        assert!((5.0..30.0).contains(&certain.column(1).mean()), "{certain}");
        let confounded = vec![vec![(DVector::from_vec(vec![1.0, 2.0]), 0.3)]; 9];
        assert_eq!(logistic(&confounded), None);
    }

    #[test]
    fn a_correlation_matches_numpy_and_needs_spread() {
        // np.corrcoef, of all pairs and without each
        let pairs: Vec<_> = (0..15).map(|k: u32| [k * k % 11, k * 7 % 13 + k * k % 11].map(f64::from)).collect();
        let (r, error) = mean_and_error(&correlation(&pairs).unwrap());
        assert!((r - 0.6347184320615582).abs() < 1e-12 && (error - 0.1612246832305509).abs() < 1e-12);
        assert_eq!(correlation(&pairs.iter().map(|[x, _]| [*x, 0.1]).collect::<Vec<_>>()), None);
        assert_eq!(correlation(&pairs[..3]), None);
    }
}
