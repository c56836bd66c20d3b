//! Statistics of order.

/// The value that `share` of the others lie below, interpolated as numpy does by default.
pub fn quantile(mut values: Vec<f64>, share: f64) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let place = share * values.len().checked_sub(1)? as f64;
    let (below, above) = (values.get(place.floor() as usize)?, values.get(place.ceil() as usize)?);
    Some(below + place.fract() * (above - below))
}

/// The chance that a positive lies above a negative, with a tie as half.
pub fn auc(positives: &[f64], negatives: &[f64]) -> Option<f64> {
    let mut sorted = negatives.to_vec();
    sorted.sort_by(f64::total_cmp);
    let halves =
        |value: &f64| sorted.partition_point(|other| other < value) + sorted.partition_point(|other| other <= value);
    let pairs = positives.len() * negatives.len();
    (pairs > 0).then(|| positives.iter().map(halves).sum::<usize>() as f64 / (2 * pairs) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tie_counts_half() {
        assert_eq!([auc(&[2.0, 3.0], &[2.0, 1.0]), auc(&[1.0], &[])], [Some(0.875), None]);
    }

    #[test]
    fn quantiles_are_interpolated() {
        let values = || vec![4.0, 1.0, 10.0, 2.0];
        assert_eq!([0.0, 0.25, 1.0].map(|share| quantile(values(), share)), [Some(1.0), Some(1.75), Some(10.0)]);
        assert_eq!(quantile(Vec::new(), 0.5), None);
    }
}
