//! Measuring texts along a vector: a cap's floor, and the gap between two adapters.

use commonweal_models::steering::{Capture, Vector};

use super::texts::Example;
use super::{Reader, refuse};
use crate::Error;

impl Reader {
    /// For each captured block, each example's projection on the vector's unit direction.
    pub fn project(&self, capture: &Capture, vector: &Vector, examples: &[Example]) -> Result<Vec<Vec<f64>>, Error> {
        let directions = vector.rows(&capture.layers).map_err(refuse)?;
        let mut projections = vec![Vec::new(); capture.layers.len()];
        self.each(capture, examples, |_, activations| {
            projections.iter_mut().zip(activations.along(&directions)).for_each(|(all, one)| all.push(one));
        })?;
        Ok(projections)
    }

    /// Sets each block's floor to a percentile of the examples' projections.
    pub fn set_floors(
        &self,
        capture: &Capture,
        vector: &mut Vector,
        examples: &[Example],
        percentile: f64,
    ) -> Result<(), Error> {
        let projections = self.project(capture, vector, examples)?;
        for (direction, projections) in vector.directions.values_mut().zip(projections) {
            direction.floor = commonweal_analysis::stats::quantile(projections, percentile / 100.0);
        }
        Ok(())
    }

    /// Sets each block's gap to the examples' mean projection under the first capture, less that under the second.
    pub fn set_gaps(
        &self,
        [first, second]: [&Capture; 2],
        vector: &mut Vector,
        examples: &[Example],
    ) -> Result<(), Error> {
        let pairs = self.project(first, vector, examples)?.into_iter().zip(self.project(second, vector, examples)?);
        for (direction, (first, second)) in vector.directions.values_mut().zip(pairs) {
            direction.gap = Some(first.iter().zip(&second).map(|(a, b)| a - b).sum::<f64>() / first.len() as f64);
        }
        Ok(())
    }
}
