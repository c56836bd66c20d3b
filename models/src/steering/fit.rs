//! From activations to directions, one for each block.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::activations::{add_scaled, dot};
use super::{Activations, Mean};
use crate::error::{Error, Result};

/// The mean of the `positive` classes' means, less that of the `negative` ones. A class counts once whatever its size.
pub fn mean_difference(positive: &[&Mean], negative: &[&Mean]) -> Activations {
    let ours = positive.iter().map(|mean| (1.0 / positive.len() as f64, *mean));
    let theirs = negative.iter().map(|mean| (-1.0 / negative.len() as f64, *mean));
    Mean::combine(&ours.chain(theirs).collect::<Vec<_>>())
}

/// The first principal component of pair-centred (positive, negative) pairs, which repeng calls `pca_center`.
/// It has length 1, and points to where the positives lie on average.
pub fn principal_component(pairs: &[(&Activations, &Activations)]) -> Activations {
    let Some(&(Activations { width, values }, _)) = pairs.first() else { return Activations::default() };
    let component = |start: usize| -> Vec<f32> {
        let difference = |pair: usize, at: usize| {
            f64::from(pairs[pair].0.values[start + at]) - f64::from(pairs[pair].1.values[start + at])
        };
        let differences = DMatrix::from_fn(pairs.len(), *width, difference);
        let Some((_, axis)) = axes(&differences).into_iter().next() else { return vec![0.0; *width] };
        let sign = (&differences * &axis).sum().signum();
        axis.iter().map(|value| (sign * value) as f32).collect()
    };
    Activations {
        width: *width,
        values: (0..values.len()).into_par_iter().step_by(*width).flat_map(component).collect(),
    }
}

/// Takes out of `directions` the leading principal components of `neutral`, enough for `share` of its variance.
pub fn remove_components(directions: &mut Activations, neutral: &[&Activations], share: f64) {
    let width = directions.width;
    directions.values.par_chunks_mut(width).enumerate().for_each(|(row, direction)| {
        let value = |text: usize, at: usize| f64::from(neutral[text].values[row * width + at]);
        let mut centred = DMatrix::from_fn(neutral.len(), width, value);
        centred.column_iter_mut().for_each(|mut column| column.add_scalar_mut(-column.mean()));
        let mut left = share * centred.norm_squared();
        for (variance, axis) in axes(&centred) {
            let axis: Vec<f32> = axis.iter().map(|value| *value as f32).collect();
            add_scaled(direction, -dot(direction, &axis) as f32, &axis);
            left -= variance;
            if left <= 0.0 {
                break;
            }
        }
    });
}

/// The unit axes along which the rows spread, each with its sum of squares, largest first.
fn axes(rows: &DMatrix<f64>) -> Vec<(f64, DVector<f64>)> {
    // The two products have the same eigenvalues, so the smaller will do.
    let is_wide = rows.nrows() < rows.ncols();
    let eigen = if is_wide { rows * rows.transpose() } else { rows.transpose() * rows }.symmetric_eigen();
    let noise = 1e-12 * eigen.eigenvalues.sum();
    let pairs = eigen.eigenvalues.iter().zip(eigen.eigenvectors.column_iter()).filter(|(size, _)| **size > noise);
    let mut axes: Vec<_> =
        pairs.map(|(size, axis)| (*size, if is_wide { rows.tr_mul(&axis).normalize() } else { axis.into() })).collect();
    axes.sort_by(|a, b| b.0.total_cmp(&a.0));
    axes
}

/// The texts of one data set that have one label and one polarity.
#[derive(Clone, Copy, Debug)]
pub struct Cell<'a> {
    /// The data set, which is centred on its own mean.
    pub set: usize,
    /// The label.
    pub is_positive: bool,
    /// Whether the statements are negations.
    pub is_negated: bool,
    /// Their activations.
    pub mean: &'a Mean,
}

/// `t` in the least-squares fit of `a - mean of its set = y t + y p s`, where the label `y` and the polarity `p` are
/// ±1. With one polarity the two terms cannot be told apart, and the result is their sum.
pub fn least_squares(cells: &[Cell]) -> Result<Activations> {
    let sign = |yes: bool| if yes { 1.0 } else { -1.0 };
    let count = |cell: &Cell| cell.mean.count() as f64;
    let total: f64 = cells.iter().map(count).sum();
    let cross: f64 = cells.iter().map(|cell| count(cell) * sign(!cell.is_negated)).sum();
    // The first row of the inverse of the normal equations, applied to one text's regressors.
    let weight = |cell: &Cell| match sign(cell.is_positive) {
        y if cross.abs() == total => y / total,
        y => y * (total - cross * sign(!cell.is_negated)) / (total * total - cross * cross),
    };
    let mut terms = Vec::new();
    for cell in cells {
        let set = || cells.iter().filter(|other| other.set == cell.set);
        if set().all(|other| other.is_positive == cell.is_positive) {
            return Err(Error::job("each data set is centred on its own mean, so each needs texts of both labels"));
        }
        let centring = set().map(|other| count(other) * weight(other)).sum::<f64>() / set().map(count).sum::<f64>();
        terms.push((count(cell) * (weight(cell) - centring), cell.mean));
    }
    Ok(Mean::combine(&terms))
}

/// For each block, the variance between two classes over the variance within them.
pub fn separation(positive: &Mean, negative: &Mean) -> Vec<f64> {
    let difference = mean_difference(&[positive], &[negative]);
    let within = positive.variances().into_iter().zip(negative.variances()).map(|(ours, theirs)| (ours + theirs) / 2.0);
    difference.rows().zip(within).map(|(row, within)| dot(row, row) / 4.0 / within).collect()
}
