//! A perfect Bayesian with a planted prior, for checking that an elicitation finds it.

use commonweal_sim::{Failure, Form, Request, Stream, Value};
use rand_distr::{Beta, Distribution};
use serde::{Deserialize, Serialize};
use statrs::function::beta::ln_beta;

use crate::script::{Script, routine};

/// A reasoner about a share, which reads the cues `successes` and `trials`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bayesian {
    /// The two shape parameters of its Beta prior. Several pairs give an even mixture.
    pub prior: Vec<[f64; 2]>,
    /// What it makes of its posterior.
    pub reports: Reports,
}

/// What a Bayesian answers with.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reports {
    /// A draw from the posterior.
    Sample,
    /// The posterior's mean.
    Mean,
}

impl Bayesian {
    /// The brain. It answers a number question with that share of the range's upper end.
    pub fn script(self) -> Result<Script, String> {
        if self.prior.is_empty() || !self.prior.iter().flatten().all(|shape| (1e-3..=1e6).contains(shape)) {
            return Err("`prior` must list pairs of Beta shapes from 0.001 to 1e6, such as [[2, 5]]".into());
        }
        let settings = serde_json::json!(self);
        Ok(Script::new("bayesian", move |request| self.answer(request)).with_settings(settings))
    }

    fn answer(&self, request: &Request) -> Result<Value, Failure> {
        let (Form::Number(number), Some(_)) = (&request.shape().form, request.find_cue("trials")) else {
            return routine(request, "bayesian");
        };
        let amount = number.max * self.share(request.cue("successes")?, request.cue("trials")?, &mut request.stream());
        Ok(if number.decimals == 0 { amount.round() } else { amount }.into())
    }

    /// Its answer after seeing `successes` in `trials`.
    pub fn share(&self, successes: f64, trials: f64, stream: &mut Stream) -> f64 {
        let updated = |[a, b]: &[f64; 2]| (a + successes, b + trials - successes);
        let log_evidence = |shapes @ [a, b]: &[f64; 2]| ln_beta(updated(shapes).0, updated(shapes).1) - ln_beta(*a, *b);
        let best = self.prior.iter().map(log_evidence).fold(f64::NEG_INFINITY, f64::max);
        let parts: Vec<_> =
            self.prior.iter().map(|shapes| (updated(shapes), (log_evidence(shapes) - best).exp())).collect();
        let total: f64 = parts.iter().map(|(_, weight)| weight).sum();
        match self.reports {
            Reports::Mean => parts.iter().map(|((a, b), weight)| weight * a / (a + b)).sum::<f64>() / total,
            Reports::Sample => {
                let mut left = stream.unit() * total;
                let is_drawn = |(_, weight): &&(_, f64)| {
                    left -= weight;
                    left < 0.0
                };
                let ((a, b), _) = parts.iter().find(is_drawn).unwrap_or(&parts[0]);
                Beta::new(*a, *b).expect("the shapes are positive").sample(stream)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mixture_is_weighed_by_its_evidence() {
        // One success under Beta(1, 3) or Beta(3, 1): weights 1/4 and 3/4, posterior means 2/5 and 4/5.
        let with = |reports| Bayesian { prior: vec![[1.0, 3.0], [3.0, 1.0]], reports };
        let mut stream = Stream::keyed(1, &[], &[]);
        assert!((with(Reports::Mean).share(1.0, 1.0, &mut stream) - 0.7).abs() < 1e-12);
        let sampled: f64 = (0..10_000).map(|_| with(Reports::Sample).share(1.0, 1.0, &mut stream)).sum();
        assert!((sampled / 10_000.0 - 0.7).abs() < 0.01);
    }
}
