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

/// An amount in cents or, if it is small, to three significant digits.
pub fn dollars(amount: f64) -> String {
    let decimals = if amount > 0.0 { (2.0 - amount.log10().floor()).clamp(2.0, 9.0) as usize } else { 2 };
    let text = format!("${amount:.decimals$}");
    let cents_end = text.len() - (decimals - 2);
    format!("{}{}", &text[..cents_end], text[cents_end..].trim_end_matches('0'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_amounts_are_not_shown_as_nothing() {
        let shown = [0.0, 0.5, 12.0, 1234.567, 0.0123456, 0.00004].map(dollars);
        assert_eq!(shown, ["$0.00", "$0.50", "$12.00", "$1234.57", "$0.0123", "$0.00004"]);
    }
}
