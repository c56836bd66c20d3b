//! Writing sums of money.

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
