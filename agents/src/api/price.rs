//! What tokens cost.

use commonweal_sim::Usage;
use serde::{Deserialize, Serialize};

/// A dollar for each token, which is past any real price and keeps every sum finite.
const HIGHEST: f64 = 1e6;

/// Dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Price {
    /// In the prompt.
    pub input: f64,
    /// In the reply, reasoning included.
    pub output: f64,
}

impl Price {
    /// The dollars that `usage` costs.
    pub fn of(self, usage: Usage) -> f64 {
        (self.input * usage.input as f64 + self.output * usage.output as f64) / 1e6
    }

    pub(super) fn is_valid(self) -> bool {
        [self.input, self.output].iter().all(|dollars| (0.0..=HIGHEST).contains(dollars))
    }
}
