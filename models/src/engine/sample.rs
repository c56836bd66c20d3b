//! Draws one candidate from scores, with a job's own random stream.

use rand_core::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use crate::Sampling;
use crate::error::{Error, Result};
use crate::kernel::Kernel;

/// The candidates whose weights are summed at once, before one group is searched.
const GROUP: usize = 256;

pub struct Sampler {
    pub kernel: Kernel,
    sampling: Sampling,
    random: Pcg64,
}

impl Sampler {
    pub fn new(sampling: Sampling, kernel: Kernel) -> Result<Self> {
        let Sampling { temperature, top_p, top_k, seed } = sampling;
        if !(temperature.is_finite() && temperature >= 0.0) {
            return Err(Error::job(format!("`temperature` must be 0 or more, not {temperature}")));
        }
        if !(top_p > 0.0 && top_p <= 1.0) {
            return Err(Error::job(format!("`top_p` must be above 0 and at most 1, not {top_p}")));
        }
        if top_k == Some(0) {
            return Err(Error::job("`top_k` must be at least 1"));
        }
        Ok(Self { kernel, sampling, random: Pcg64::seed_from_u64(seed) })
    }

    /// The index of one of `scores`, which are log-probabilities up to a constant.
    pub fn draw(&mut self, mut scores: Vec<f32>) -> Result<usize> {
        let Sampling { temperature, top_p, top_k, .. } = self.sampling;
        let top = self.kernel.max(&scores);
        if !top.is_finite() {
            return Err(Error::job("the model gives no probability to anything that is allowed here"));
        }
        if temperature == 0.0 {
            return Ok(scores.iter().position(|&score| score == top).unwrap_or(0));
        }
        let total = self.kernel.exponentiate(&mut scores, top, ((1.0 / temperature) as f32).clamp(1e-30, 1e30));
        if top_p == 1.0 && top_k.is_none() {
            return Ok(self.choose(&scores));
        }
        let (indices, weights): (Vec<usize>, Vec<f32>) = likeliest(&scores, total, top_p, top_k).into_iter().unzip();
        Ok(indices[self.choose(&weights)])
    }

    /// True with this probability. At temperature 0 nothing is left to chance, and it is false.
    pub fn keeps(&mut self, probability: f64) -> bool {
        self.sampling.temperature > 0.0 && self.uniform() < probability
    }

    fn uniform(&mut self) -> f64 {
        (self.random.next_u64() >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// An index with probability in proportion to its weight.
    fn choose(&mut self, weights: &[f32]) -> usize {
        let sums: Vec<f32> = weights.chunks(GROUP).map(|group| self.kernel.sum(group)).collect();
        let mut target = self.uniform() * sums.iter().copied().map(f64::from).sum::<f64>();
        let first = walk(&sums, &mut target) * GROUP;
        first + walk(&weights[first..weights.len().min(first + GROUP)], &mut target)
    }
}

/// Finds the weight that `target` falls in, and leaves how far into it. Rounding never selects a weight of zero.
fn walk(weights: &[f32], target: &mut f64) -> usize {
    let last = weights.iter().rposition(|&weight| weight > 0.0).unwrap_or(0);
    for (index, &weight) in weights[..last].iter().enumerate() {
        if *target < f64::from(weight) {
            return index;
        }
        *target -= f64::from(weight);
    }
    last
}

/// The candidates that `top_k` and then `top_p` keep, likeliest first. The largest weight is 1.
fn likeliest(weights: &[f32], total: f32, top_p: f64, top_k: Option<usize>) -> Vec<(usize, f32)> {
    let mass = |kept: &[(usize, f32)]| kept.iter().map(|&(_, weight)| f64::from(weight)).sum::<f64>();
    let mut kept = Vec::new();
    // Sorting the whole vocabulary would cost as much as computing the token.
    for floor in [1e-2, 1e-3, 1e-4, 1e-6, 0.0] {
        kept = weights.iter().copied().enumerate().filter(|&(_, weight)| weight > floor).collect();
        if top_k.map_or_else(|| mass(&kept) >= top_p * f64::from(total), |count| kept.len() >= count) {
            break;
        }
    }
    kept.sort_by(|a, b| b.1.total_cmp(&a.1));
    kept.truncate(top_k.unwrap_or(usize::MAX));
    let mut missing = top_p * if top_k.is_some() { mass(&kept) } else { f64::from(total) };
    kept.retain(|&(_, weight)| {
        let needed = missing > 0.0;
        missing -= f64::from(weight);
        needed
    });
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Instructions;

    #[test]
    fn draws_follow_temperature_then_top_k_then_top_p() {
        let kernel = Kernel::new(Instructions::available()[0]).unwrap();
        // Spread over several groups, among masked candidates.
        let places = [3, 255, 256, 700];
        let mut scores = vec![f32::NEG_INFINITY; 800];
        places.iter().zip([0.1_f32, 0.4, 0.2, 0.3]).for_each(|(&place, share)| scores[place] = share.ln() + 5.0);
        for (temperature, top_p, top_k, weights) in [
            (0.0, 1.0, None, [0.0, 1.0, 0.0, 0.0]),
            (1.0, 1.0, None, [1.0, 4.0, 2.0, 3.0]),
            (0.5, 1.0, None, [1.0, 16.0, 4.0, 9.0]),
            (1.0, 0.75, None, [0.0, 4.0, 2.0, 3.0]),
            (1.0, 1.0, Some(2), [0.0, 4.0, 0.0, 3.0]),
            (1.0, 0.75, Some(3), [0.0, 4.0, 0.0, 3.0]),
        ] {
            let mut sampler = Sampler::new(Sampling { temperature, top_p, top_k, seed: 1 }, kernel).unwrap();
            let draws: Vec<usize> = (0..10_000).map(|_| sampler.draw(scores.clone()).unwrap()).collect();
            assert!(draws.iter().all(|draw| places.contains(draw)));
            for (place, weight) in places.iter().zip(weights) {
                let share = draws.iter().filter(|&draw| draw == place).count() as f64 / 10_000.0;
                let expected = weight / weights.iter().sum::<f64>();
                assert!((share - expected).abs() <= 0.02 * f64::from(weight > 0.0), "{share} for {expected}");
            }
        }
    }
}
