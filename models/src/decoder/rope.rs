//! Rotary position embeddings. Frequencies and angles are rounded to f32 where transformers rounds them.

use std::f64::consts::TAU;

use crate::checkpoint::Json;
use crate::error::Result;

/// How queries and keys are rotated.
#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    frequencies: Vec<f32>,
    magnitude: f32,
    /// Whether neighbours form a pair, and not values half a head apart.
    interleaved: bool,
}

/// The cosines, then the sines, of each row of a batch.
pub struct Rotations {
    pub table: Vec<f32>,
    pub pairs: usize,
    pub interleaved: bool,
}

impl Rope {
    pub fn halves(width: usize, theta: f64) -> Self {
        let frequency = |pair: usize| 1.0 / (theta as f32).powf((2 * pair) as f32 / width as f32);
        Self { frequencies: (0..width / 2).map(frequency).collect(), magnitude: 1.0, interleaved: false }
    }

    /// GPT-J's rotation of the first `width` values of a head.
    pub fn interleaved(width: usize) -> Self {
        Self { interleaved: true, ..Self::halves(width, 10_000.0) }
    }

    /// Slows the waves that are long beside the `original` context.
    pub fn llama3(self, parameters: &Json, original: f64) -> Result<Self> {
        let (low, high): (f64, f64) = (parameters.need("low_freq_factor")?, parameters.need("high_freq_factor")?);
        Ok(self.slowed(parameters.need("factor")?, |_, frequency| (high - original * frequency / TAU) / (high - low)))
    }

    /// Slows the pairs that turn only a few times within the `original` context, and sharpens attention.
    pub fn yarn(self, parameters: &Json, theta: f64, original: f64) -> Result<Self> {
        if let Some(key) = ["mscale", "mscale_all_dim"].into_iter().find(|key| parameters.value(key).is_some()) {
            return Err(parameters.unsupported(key));
        }
        let factor: f64 = parameters.need("factor")?;
        let width = 2.0 * self.frequencies.len() as f64;
        let pair_turning = |turns: f64| width * (original / (TAU * turns)).ln() / (2.0 * theta.ln());
        let mut low = pair_turning(parameters.get("beta_fast")?.unwrap_or(32.0));
        let mut high = pair_turning(parameters.get("beta_slow")?.unwrap_or(1.0));
        if parameters.get("truncate")?.unwrap_or(true) {
            (low, high) = (low.floor(), high.ceil());
        }
        let (low, high) = (low.max(0.0), high.min(width - 1.0));
        let span = if high == low { 0.001 } else { high - low };
        let magnitude = parameters.get("attention_factor")?.unwrap_or(1.0 + 0.1 * factor.max(1.0).ln()) as f32;
        Ok(Self { magnitude, ..self.slowed(factor, |pair, _| (pair as f64 - low) / span) })
    }

    /// Moves each frequency a `share` of the way to being `factor` times slower.
    fn slowed(mut self, factor: f64, share: impl Fn(usize, f64) -> f64) -> Self {
        for (pair, frequency) in self.frequencies.iter_mut().enumerate() {
            let plain = f64::from(*frequency);
            let share = share(pair, plain).clamp(0.0, 1.0);
            *frequency = (plain * (1.0 - share) + plain / factor * share) as f32;
        }
        self
    }

    pub fn at(&self, positions: impl Iterator<Item = usize>) -> Rotations {
        let mut table = Vec::new();
        for position in positions {
            let angles = self.frequencies.iter().map(|frequency| position as f32 * frequency);
            table.extend(angles.clone().map(|angle| angle.cos() * self.magnitude));
            table.extend(angles.map(|angle| angle.sin() * self.magnitude));
        }
        Rotations { table, pairs: self.frequencies.len(), interleaved: self.interleaved }
    }
}

impl Rotations {
    /// Writes one head of one row, rotated.
    #[inline(always)]
    pub fn rotate(&self, row: usize, head: &[f32], out: &mut [f32]) {
        self.turn(row, head, 1.0, out);
    }

    /// The transpose of [`Self::rotate`], which carries a gradient back.
    #[inline]
    pub fn rotate_back(&self, row: usize, head: &[f32], out: &mut [f32]) {
        self.turn(row, head, -1.0, out);
    }

    #[inline(always)]
    fn turn(&self, row: usize, head: &[f32], direction: f32, out: &mut [f32]) {
        let (cosines, sines) = self.table[2 * row * self.pairs..][..2 * self.pairs].split_at(self.pairs);
        let turn = |((x, y), (cosine, sine)): ((&mut f32, &mut f32), (&f32, &f32))| {
            let sine = direction * sine;
            (*x, *y) = (*x * cosine - *y * sine, *y * cosine + *x * sine);
        };
        out.copy_from_slice(head);
        if self.interleaved {
            out.as_chunks_mut().0.iter_mut().map(|[x, y]| (x, y)).zip(cosines.iter().zip(sines)).for_each(turn);
        } else {
            let (xs, ys) = out.split_at_mut(self.pairs);
            xs.iter_mut().zip(ys).zip(cosines.iter().zip(sines)).for_each(turn);
        }
    }
}
