//! One row of the residual stream for each of several blocks, and the arithmetic on rows.

/// A text's pooled residual stream, or anything of that shape, such as a mean or a direction.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Activations {
    /// The number of values in a row.
    pub width: usize,
    /// A row for each captured block, one after another.
    pub values: Vec<f32>,
}

impl Activations {
    /// The row of each captured block.
    pub fn rows(&self) -> std::slice::Chunks<'_, f32> {
        self.values.chunks(self.width.max(1))
    }

    /// Each row's projection on the unit vector of the same row of `directions`. It is NaN where that row is zero.
    pub fn along(&self, directions: &Self) -> Vec<f64> {
        self.rows().zip(directions.rows()).map(|(row, direction)| dot(row, direction) / length(direction)).collect()
    }

    /// The mean of the rows.
    pub fn averaged_over_layers(&self) -> Vec<f32> {
        let mut mean = Mean::default();
        self.rows().for_each(|row| mean.add_values(row, self.width));
        mean.get().values
    }
}

/// A running mean of activations, whose size does not depend on how many it has seen.
#[derive(Clone, Debug, Default)]
pub struct Mean {
    count: usize,
    width: usize,
    sums: Vec<f64>,
    /// For each row, the sum of its squared lengths.
    squares: Vec<f64>,
}

impl Mean {
    /// Counts one more.
    pub fn add(&mut self, activations: &Activations) {
        self.add_values(&activations.values, activations.width);
    }

    pub(super) fn add_values(&mut self, values: &[f32], width: usize) {
        (self.count, self.width) = (self.count + 1, width);
        self.sums.resize(values.len(), 0.0);
        self.squares.resize(values.len() / width, 0.0);
        self.sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += f64::from(*value));
        self.squares.iter_mut().zip(values.chunks(width)).for_each(|(sum, row)| *sum += dot(row, row));
    }

    /// How many it has seen.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The mean so far. It has no rows until something is added.
    pub fn get(&self) -> Activations {
        Self::combine(&[(1.0, self)])
    }

    /// A weighted sum of means, rounded once.
    pub fn combine(terms: &[(f64, &Self)]) -> Activations {
        let Some((_, first)) = terms.first() else { return Activations::default() };
        let value = |at: usize| terms.iter().map(|(weight, mean)| weight * mean.at(at)).sum::<f64>() as f32;
        Activations { width: first.width, values: (0..first.sums.len()).map(value).collect() }
    }

    /// For each row, the mean squared distance from the mean.
    pub fn variances(&self) -> Vec<f64> {
        let count = self.count as f64;
        let centre = |sums: &[f64]| sums.iter().map(|sum| (sum / count).powi(2)).sum::<f64>();
        let rows = self.squares.iter().zip(self.sums.chunks(self.width.max(1)));
        rows.map(|(squares, sums)| (squares / count - centre(sums)).max(0.0)).collect()
    }

    fn at(&self, index: usize) -> f64 {
        self.sums[index] / self.count as f64
    }
}

/// In a fixed order, with lanes that the compiler can keep side by side.
pub(super) fn dot(a: &[f32], b: &[f32]) -> f64 {
    let mut lanes = [0.0; 8];
    let mut add = |a: &[f32], b: &[f32]| {
        lanes.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (a, b))| *sum += f64::from(*a) * f64::from(*b));
    };
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    a.iter().zip(b).for_each(|(a, b)| add(a, b));
    add(a_rest, b_rest);
    lanes.iter().sum()
}

pub(super) fn length(row: &[f32]) -> f64 {
    dot(row, row).sqrt()
}

pub(super) fn scaled(row: &[f32], factor: f64) -> Vec<f32> {
    row.iter().map(|value| (f64::from(*value) * factor) as f32).collect()
}

pub(super) fn add_scaled(row: &mut [f32], factor: f32, direction: &[f32]) {
    row.iter_mut().zip(direction).for_each(|(value, step)| *value += factor * step);
}
