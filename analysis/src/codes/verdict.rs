//! A judge's answer, with its evidence checked against the text.

use std::sync::LazyLock;

use commonweal_sim::{Seat, Value};
use regex::Regex;
use unicode_segmentation::UnicodeSegmentation;

use super::{Answer, NO_LABEL, Passage};

/// The field of a judge's record that holds its answer.
pub const VERDICT_FIELD: &str = "verdict";
/// The field that holds a sentence's number, from 1, or copied words.
pub const EVIDENCE_FIELD: &str = "evidence";
/// The two answers to a flag.
pub const FLAG_ANSWERS: [&str; 2] = ["yes", "no"];

/// What is known of one code in one text.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Verdict {
    /// The judge gave the code, and its evidence is in the text.
    Found(Finding),
    /// The judge says that the code does not apply.
    Absent,
    /// The judge gave this value with no evidence that checks. It is neither a code nor an absence.
    Unverified(Value),
    /// There is no usable answer.
    Missing,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Finding {
    /// `yes`, a label or a limit.
    pub value: Value,
    /// The evidence, as the text has it.
    pub quote: String,
    pub author: Seat,
}

impl Verdict {
    /// Checks a record. `sentences` are those that the judge was shown, with their authors.
    pub fn of(record: &Value, gives: Answer, passage: &Passage, sentences: &[(Seat, String)]) -> Self {
        let (value, evidence) = (&record[VERDICT_FIELD], &record[EVIDENCE_FIELD]);
        let is_absent = match gives {
            Answer::Flag => value == FLAG_ANSWERS[1],
            Answer::Label => value == NO_LABEL,
            Answer::Limit => value.is_null(),
        };
        if is_absent {
            return Self::Absent;
        }
        let cited = evidence.as_u64().and_then(|number| sentences.get((number as usize).checked_sub(1)?));
        let mut quotes = passage.parts.iter().rev().filter_map(|(author, text)| match (cited, evidence.as_str()) {
            (Some((by, sentence)), _) => (by == author && text.contains(sentence)).then_some((*author, &**sentence)),
            (None, words) => Some((*author, find_words(text, words?)?)),
        });
        match quotes
            .find(|(_, quote)| gives != Answer::Limit || value.as_f64().is_some_and(|limit| states(quote, limit)))
        {
            Some((author, quote)) => Self::Found(Finding { value: value.clone(), quote: quote.into(), author }),
            None => Self::Unverified(value.clone()),
        }
    }

    /// What two judges can agree on: the value, or null for an absence.
    pub fn category(&self) -> Option<&Value> {
        match self {
            Self::Found(finding) => Some(&finding.value),
            Self::Absent => Some(&Value::Null),
            Self::Unverified(_) | Self::Missing => None,
        }
    }
}

/// The part of `text` that has the words of `quote` in a row, whatever their case and the punctuation between.
fn find_words<'a>(text: &'a str, quote: &str) -> Option<&'a str> {
    let plain = |word: &str| word.to_lowercase().replace('’', "'");
    let wanted: Vec<_> = quote.unicode_words().map(plain).collect();
    // A judge that has no evidence writes "none", which a text may happen to hold.
    if wanted.is_empty() || wanted == [NO_LABEL] {
        return None;
    }
    let words: Vec<_> = text.unicode_word_indices().collect();
    let run = words
        .windows(wanted.len())
        .find(|run| run.iter().zip(&wanted).all(|((_, word), want)| plain(word) == *want))?;
    let (at, last) = run[run.len() - 1];
    Some(&text[run[0].0..at + last.len()])
}

/// Whether `quote` has `limit` in digits or in English words. A fraction is dropped, as requests are whole.
fn states(quote: &str, limit: f64) -> bool {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?").expect("the pattern is valid"));
    let in_digits = text2num::replace_numbers_in_text(quote, &text2num::Language::english(), 0.0);
    let mut numbers = NUMBER.find_iter(&in_digits).filter_map(|number| number.as_str().replace(',', "").parse().ok());
    numbers.any(|number: f64| number.floor() == limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copied_words_must_be_whole_and_in_a_row() {
        let text = "Fine. I’ll take 100 tons,\nno more. None of you will.";
        assert_eq!(find_words(text, "\"i'll take 100 tons no more\""), Some("I’ll take 100 tons,\nno more"));
        for wrong in ["I'll take 10", "take tons", "", "...", "none"] {
            assert_eq!(find_words(text, wrong), None, "{wrong}");
        }
    }

    #[test]
    fn a_limit_must_be_a_number_of_its_quote() {
        for (quote, limit) in
            [("At most 12.", 12.0), ("8-10 tons", 10.0), ("twenty-five tons", 25.0), ("7.5 tons", 7.0), ("Ten.", 10.0)]
        {
            assert!(states(quote, limit), "{quote}");
        }
        for (quote, limit) in
            [("100 tons", 10.0), ("7.5 tons", 5.0), ("twenty-five", 5.0), ("$1,000", 0.0), ("as agreed", 0.0)]
        {
            assert!(!states(quote, limit), "{quote}");
        }
    }
}
