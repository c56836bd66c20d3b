//! Finds the amounts in a sentence, and turns shares into numbers.

use commonweal_sim::{NumberForm, Value};

use super::mention::{self, Meaning, Mention};
use super::number_words::{cardinal, denominator};
use super::tokens::{among, is_word, starts_numeral};

pub const TORN: &str = "it gives two different amounts";
const UNCLEAR: &str = "its amount is not written as one plain number";
const SHARE: &str = "it gives a share where a plain number is needed";

/// After a number, these make it a rate, a rank, a change, a bound or another unit's amount.
const NOT_AN_AMOUNT: &str = "x times fold st nd rd th m b cent cents ¢ more less fewer extra additional + ² ³";
const DETERMINERS: &str = "the my our this that total whole entire full available current";
/// What a share may be "of" for it to be a share of the question's whole. "Half of the profit" is not.
const THE_WHOLE: &str = "it them total money amount sum pot funds endowment stock lake fish";
const OPERATORS: &str = "+ - minus / × ÷ x ( ) %";
const LONGEST_SUM: usize = 24;

enum Quantity {
    Plain(f64),
    /// A numerator and a denominator, kept apart so that 7% of 100 is exactly 7.
    Share(f64, f64),
}

/// Every amount in a sentence.
pub fn find(tokens: &[&str], form: &NumberForm) -> Vec<Mention> {
    let mut mentions = mention::scan(tokens, TORN, |rest| {
        if let Some(length) = none(rest).filter(|_| form.or_none) {
            return Some((Ok(Value::Null), length));
        }
        let working = working_length(rest);
        let (number, length) = amount(&rest[working..], form)?;
        let used = working + length;
        Some((if is_added_to(&rest[used..]) { Err(TORN.into()) } else { number.and_then(to_value) }, used))
    });
    // "0 (no agreement)" may mean none.
    let last_none = mentions.iter().rposition(|mention| mention.meaning == Ok(Value::Null)).unwrap_or(0);
    for mention in mentions[..last_none].iter_mut().filter(|mention| mention.meaning != Ok(Value::Null)) {
        mention.meaning = Err(TORN.into());
    }
    mentions
}

/// Whether the clause goes on as in "the 10 that they sent and an extra 5".
fn is_added_to(after: &[&str]) -> bool {
    let start = after.iter().take(2).take_while(|token| among(token, "] ,")).count();
    let mut clause = after[start..].iter().take(8).take_while(|token| is_word(token) && !token.ends_with("ing"));
    clause.any(|word| among(word, "plus additional extra another along bonus"))
}

fn to_value(number: f64) -> Meaning {
    match number {
        _ if !number.is_finite() => Err(UNCLEAR.into()),
        _ if number.fract() == 0.0 && number.abs() < 1e15 => Ok((number as i64).into()),
        // Fifteen digits drop the noise of binary arithmetic, as in 33.3 / 100, and nothing that was written.
        _ => Ok(format!("{number:.14e}").parse().unwrap_or(number).into()),
    }
}

fn none(tokens: &[&str]) -> Option<usize> {
    match tokens {
        ["none", "of", ..] => None,
        ["none" | "null" | "nil" | "nothing", ..] => Some(1),
        ["n", "/", "a", ..] => Some(3),
        ["no", "limit" | "agreement" | "number" | "amount", ..] | ["not", "applicable" | "agreed", ..] => Some(2),
        _ => None,
    }
}

/// The length of "100 / 2 / 5 =" before its result, or 0.
fn working_length(tokens: &[&str]) -> usize {
    if !starts_numeral(tokens[0]) {
        return 0;
    }
    let is_sum = |token: &&&str| starts_numeral(token) || **token == "=" || among(token, OPERATORS);
    let sum = &tokens[..tokens.iter().take(LONGEST_SUM).take_while(is_sum).count()];
    let equals = sum.iter().rposition(|token| *token == "=").unwrap_or(0);
    let terms = sum[..equals].iter().filter(|token| starts_numeral(token)).count();
    if terms >= 2 { equals + 1 } else { 0 }
}

fn amount(tokens: &[&str], form: &NumberForm) -> Option<(Result<f64, String>, usize)> {
    let signed = matches!(tokens, ["minus" | "negative", ..]);
    let (quantity, length) = quantity(&tokens[usize::from(signed)..], form)?;
    let used = usize::from(signed) + length;
    let (number, tail) = match quantity {
        Quantity::Plain(_) if is_qualified(&tokens[used..]) => (Err(UNCLEAR.into()), 0),
        Quantity::Plain(number) => out_of(number, &tokens[used..], form),
        Quantity::Share(numerator, denominator) => share(numerator, denominator, &tokens[used..], form),
    };
    Some((number.map(|number| if signed { -number } else { number }), used + tail))
}

/// Whether the words after a number take its plain meaning away, as in "3x", "5 tons more" and "10 or less".
fn is_qualified(after: &[&str]) -> bool {
    match after {
        [word, ..] if among(word, NOT_AN_AMOUNT) => true,
        [_, "or", word, ..] if among(word, "more less fewer") => true,
        [unit, word, ..] => is_word(unit) && among(word, "more less fewer"),
        _ => false,
    }
}

fn quantity(tokens: &[&str], form: &NumberForm) -> Option<(Quantity, usize)> {
    use Quantity::{Plain, Share};
    let Some((number, used)) = cardinal(tokens) else {
        return match tokens {
            ["nothing", "but" | "more" | "less", ..] => None,
            ["nothing", ..] => Some((Plain(0.0), 1)),
            ["everything", ..] | ["all"] | ["all", "of" | "the" | "my", ..] => Some((Share(1.0, 1.0), 1)),
            ["half", "a" | "an", ..] => Some((Plain(f64::NAN), 2)),
            ["half", ..] => Some((Share(1.0, 2.0), 1)),
            ["a", part, rest @ ..] if rest.first().is_none_or(|next| *next == "of" || !is_word(next)) => {
                denominator(part).map(|parts| (Share(1.0, parts), 2))
            }
            _ => None,
        };
    };
    let (quantity, tail) = match &tokens[used..] {
        ["%" | "percent" | "pct", ..] => (Share(number, 100.0), 1),
        ["per", "cent", ..] => (Share(number, 100.0), 2),
        ["and", "a", "half", ..] => (Plain(number + 0.5), 3),
        ["/", below, ..] if starts_numeral(below) => (slashed(number, cardinal(&[below])?.0, form), 2),
        ["-", part, ..] if denominator(part).is_some() => (Share(number, denominator(part)?), 2),
        [part, ..] if denominator(part).is_some() => (Share(number, denominator(part)?), 1),
        // "One" is more often a pronoun than a number.
        [next, ..] if tokens[..used] == ["one"] && among(next, "of that which who possible way option more") => {
            return None;
        }
        _ => (Plain(number), 0),
    };
    Some((quantity, used + tail))
}

/// "7/10" is a mark on a scale of ten, "1/3" a share, and "60/40" or "100/5" neither.
fn slashed(above: f64, below: f64, form: &NumberForm) -> Quantity {
    if above + below == 100.0 && above > 0.0 {
        Quantity::Plain(f64::NAN)
    } else if below >= 5.0 && below == form.whole.unwrap_or(form.max) {
        Quantity::Plain(above)
    } else if above < below && (below <= 20.0 || below == 100.0) {
        Quantity::Share(above, below)
    } else {
        Quantity::Plain(f64::NAN)
    }
}

fn is_unit_range(form: &NumberForm) -> bool {
    form.min >= 0.0 && form.max <= 1.0 && form.decimals > 0
}

/// Reads "25 out of 30".
fn out_of(number: f64, after: &[&str], form: &NumberForm) -> (Result<f64, String>, usize) {
    let total = match after {
        ["out", "of", rest @ ..] => cardinal(rest).map(|(total, length)| (total, length + 2)),
        ["in", rest @ ..] if is_unit_range(form) => cardinal(rest).map(|(total, length)| (total, length + 1)),
        _ => None,
    };
    match total {
        None => (Ok(number), 0),
        Some((total, used)) if is_unit_range(form) => (Ok(number / total), used),
        Some((total, used)) if total == form.max || Some(total) == form.whole => (Ok(number), used),
        Some((_, used)) => (Err(SHARE.into()), used),
    }
}

fn share(numerator: f64, denominator: f64, after: &[&str], form: &NumberForm) -> (Result<f64, String>, usize) {
    let whole = form.whole.or(is_unit_range(form).then_some(1.0));
    let of = usize::from(after.first() == Some(&"of"));
    let noun = of + after[of..].iter().take_while(|word| among(word, DETERMINERS)).count();
    let ends_phrase = |at: usize| after.get(at).is_none_or(|next| !is_word(next) || among(next, "to back in this"));
    let (base, used) = match (cardinal(&after[noun..]), after.get(noun)) {
        _ if noun == 0 && is_qualified(after) => (None, 0),
        _ if noun == 0 || after[..noun] == ["this"] => (whole, 0),
        (Some((stated, length)), _) if after.get(noun + length) != Some(&"%") => (Some(stated), noun + length),
        (_, Some(word)) if among(word, THE_WHOLE) && ends_phrase(noun + 1) => (whole, noun + 1),
        _ if after[noun - 1] == "total" && ends_phrase(noun) => (whole, noun),
        _ => (None, 0),
    };
    // In "half ($15)" the model has done the sum itself.
    if let ["(", rest @ ..] = &after[used..]
        && let Some((stated, length)) = cardinal(rest)
        && matches!(rest[length..], [")", ..] | ["tons" | "dollars", ")", ..])
    {
        return (Ok(stated), used + 1 + length);
    }
    (base.map(|base| base * numerator / denominator).ok_or_else(|| SHARE.into()), used)
}
