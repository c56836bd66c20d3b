//! The ways in which a local model may write a number.

use commonweal_models::Language;
use commonweal_sim::NumberForm;

/// "0.50" is also "0.5", and "1.00" is also "1.0" and "1". Each way holds some of the model's probability.
pub(super) fn spellings_of_number(written: &str) -> Vec<String> {
    let mut spellings = vec![written.to_owned()];
    let mut rest = written;
    while rest.contains('.')
        && let Some(shorter) = rest.strip_suffix('0')
    {
        rest = shorter.strip_suffix('.').unwrap_or(shorter);
        spellings.push(rest.to_owned());
    }
    spellings
}

/// The numbers of a range that is too long to list, with or without a space before them.
pub(super) struct NumberLanguage(pub NumberForm);

/// A number as far as it has been written.
struct Partial<'a> {
    negative: bool,
    whole: &'a str,
    /// Present once the point is written.
    fraction: Option<&'a str>,
}

impl NumberLanguage {
    fn parse<'a>(&self, text: &'a str) -> Option<Partial<'a>> {
        let digits = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = digits.split_once('.').map_or((digits, None), |(whole, rest)| (whole, Some(rest)));
        let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        let decimals = self.0.decimals as usize;
        let well_formed = is_digits(whole)
            && whole.len() <= 16
            && (whole.len() < 2 || !whole.starts_with('0'))
            && fraction
                .is_none_or(|part| is_digits(part) && !whole.is_empty() && decimals > 0 && part.len() <= decimals);
        well_formed.then_some(Partial { negative: digits.len() < text.len(), whole, fraction })
    }

    /// Whether a valid answer has a size from `least` to `most`, in steps, and this sign.
    fn reaches(&self, negative: bool, least: i128, most: i128) -> bool {
        let (least, most) = if negative { (-most, -least.max(1)) } else { (least, most) };
        let steps = self.0.steps();
        least.max((*steps.start()).into()) <= most.min((*steps.end()).into())
    }

    /// The size of what is written, in steps, and the steps that its last digit stands for.
    fn size(&self, number: &Partial) -> (i128, i128) {
        let fraction = number.fraction.unwrap_or("");
        let unit = 10i128.pow(self.0.decimals - fraction.len() as u32);
        ([number.whole, fraction].concat().parse::<i128>().unwrap_or(0) * unit, unit)
    }
}

impl Language for NumberLanguage {
    fn could_start(&self, text: &str) -> bool {
        let text = text.strip_prefix(' ').unwrap_or(text);
        if text.is_empty() || self.0.or_none && "none".starts_with(text) {
            return true;
        }
        let Some(number) = self.parse(text) else { return false };
        if number.whole.is_empty() {
            return self.reaches(number.negative, 0, i64::MAX.into());
        }
        let (size, unit) = self.size(&number);
        let more_digits = if number.fraction.is_some() || number.whole == "0" { 0 } else { 15 };
        (0..=more_digits)
            .map(|digits| 10i128.pow(digits))
            .any(|shift| self.reaches(number.negative, size * shift, (size + unit) * shift - 1))
    }

    fn accepts(&self, text: &str) -> bool {
        let text = text.strip_prefix(' ').unwrap_or(text);
        let in_range = |number: Partial| {
            let (size, _) = self.size(&number);
            !number.whole.is_empty() && number.fraction != Some("") && self.reaches(number.negative, size, size)
        };
        self.0.or_none && text == "none" || self.parse(text).is_some_and(in_range)
    }

    fn is_finished(&self, text: &str) -> bool {
        self.accepts(text)
            && text.split_once('.').is_some_and(|(_, fraction)| fraction.len() == self.0.decimals as usize)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn trailing_zeros_may_be_left_off_after_the_point_only() {
        assert_eq!(spellings_of_number("10.00"), ["10.00", "10.0", "10"]);
        assert_eq!(spellings_of_number("100"), ["100"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_language_is_the_listed_range(low in -300..300i32, span in 0..400i32, decimals in 0..3u32) {
            let scale = 10f64.powi(decimals as i32);
            let (min, max) = (f64::from(low) / scale, f64::from(low + span) / scale);
            let form = NumberForm { min, max, decimals, or_none: false, whole: None };
            let valid: HashSet<_> = form.steps().flat_map(|step| spellings_of_number(&form.write_step(step))).collect();
            let starts: HashSet<_> = valid.iter().flat_map(|text| (0..=text.len()).map(|end| &text[..end])).collect();
            let language = NumberLanguage(form);
            for text in starts.iter().flat_map(|start| "0123456789.-x".chars().map(move |next| format!("{start}{next}"))) {
                prop_assert_eq!(language.could_start(&text), starts.contains(&*text), "{}", text);
                prop_assert_eq!(language.accepts(&text), valid.contains(&text), "{}", text);
            }
        }
    }
}
