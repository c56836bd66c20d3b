//! Plain numbers, in digits or in English words. Each parser gives a value and how many tokens it took.

use super::tokens::starts_numeral;

const SMALL: [&str; 20] = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
];
const TENS: [&str; 8] = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"];

/// The unsigned number that `tokens` start with. It is NaN if it can be read in two ways, as "2,5" can.
pub fn cardinal(tokens: &[&str]) -> Option<(f64, usize)> {
    let (mut total, mut used) = group(tokens)?;
    let Some(mut last_scale) = tokens.get(used).and_then(|word| scale(word)) else { return Some((total, used)) };
    total *= last_scale;
    used += 1;
    loop {
        let start = used + usize::from(tokens.get(used) == Some(&"and"));
        let Some((value, length)) = group(&tokens[start..]) else { return Some((total, used)) };
        used = start + length;
        match tokens.get(used).and_then(|word| scale(word)) {
            Some(next) if next < last_scale => (total, last_scale, used) = (total + value * next, next, used + 1),
            Some(_) => return Some((f64::NAN, used + 1)),
            None => return Some((total + value, used)),
        }
    }
}

/// What "third" or "quarters" divides by.
pub fn denominator(word: &str) -> Option<f64> {
    const PARTS: [&str; 9] = ["half", "third", "quarter", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"];
    let singular = match word.strip_suffix('s').unwrap_or(word) {
        "fourth" => "quarter",
        other => other,
    };
    PARTS.iter().position(|part| *part == singular).map(|index| (index + 2) as f64)
}

fn scale(word: &str) -> Option<f64> {
    match word {
        "dozen" => Some(12.0),
        "thousand" | "k" => Some(1e3),
        "million" => Some(1e6),
        "billion" | "bn" => Some(1e9),
        "trillion" => Some(1e12),
        _ => None,
    }
}

/// A numeral, or words for less than a thousand.
fn group(tokens: &[&str]) -> Option<(f64, usize)> {
    let (mut value, mut used) = match tokens {
        [digits, ..] if starts_numeral(digits) => (numeral(digits), 1),
        ["a", next, ..] if *next == "hundred" || scale(next).is_some() => (1.0, 1),
        _ => below_hundred(tokens)?,
    };
    if tokens.get(used) == Some(&"hundred") {
        (value, used) = (value * 100.0, used + 1);
        let start = used + usize::from(tokens.get(used) == Some(&"and"));
        if let Some((rest, length)) = below_hundred(&tokens[start..]) {
            (value, used) = (value + rest, start + length);
        }
    }
    if tokens.get(used) == Some(&"point") {
        let digits: String = tokens[used + 1..].iter().map_while(|word| digit(word)).map(|d| d.to_string()).collect();
        if !digits.is_empty() {
            return Some((numeral(&format!("{value}.{digits}")), used + 1 + digits.len()));
        }
    }
    Some((value, used))
}

fn digit(word: &str) -> Option<usize> {
    SMALL[..10].iter().position(|name| *name == word)
}

fn below_hundred(tokens: &[&str]) -> Option<(f64, usize)> {
    let first = tokens.first()?;
    if let Some(value) = SMALL.iter().position(|name| name == first) {
        return Some((value as f64, 1));
    }
    let tens = (TENS.iter().position(|name| name == first)? + 2) * 10;
    let at = 1 + usize::from(tokens.get(1) == Some(&"-"));
    Some(match tokens.get(at).and_then(|word| digit(word)) {
        Some(units) => ((tens + units) as f64, at + 1),
        None => (tens as f64, 1),
    })
}

fn numeral(digits: &str) -> f64 {
    let (integer, decimals) = digits.split_once('.').unwrap_or((digits, ""));
    let commas_are_thousands = integer.split_once(',').is_none_or(|(head, tail)| {
        head.len() <= 3 && !head.starts_with('0') && tail.split(',').all(|group| group.len() == 3)
    });
    if !commas_are_thousands || decimals.contains(',') {
        return f64::NAN;
    }
    digits.replace(',', "").parse().unwrap_or(f64::NAN)
}
