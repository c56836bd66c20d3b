//! What a writer repeats across a whole corpus, which no check of one document can see.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use commonweal_scenarios::corpus::words_of;
use regex::Regex;
use serde::Serialize;

/// About 20 tokens.
const OPENING_WORDS: usize = 15;
/// An opening or a name may always be in this many documents.
const ALLOWED_REPEATS: usize = 3;
const ALLOWED_NAME_SHARE: f64 = 0.005;

/// Capitalised words in a row. After a lower-case word or a comma, the first does not merely start a sentence.
static NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\p{Ll},] (\p{Lu}\p{Ll}+(?: \p{Lu}\p{Ll}+)+)").expect("a valid pattern"));

/// The repetition in one world's documents.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Variety {
    /// The first 15 words that more than three documents share, the commonest first.
    pub repeated_openings: Vec<Repeat>,
    /// Names of two or more words in over 0.5% of the documents and in more than three, the commonest first.
    pub overused_names: Vec<Repeat>,
}

/// Words that too many documents hold.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Repeat {
    /// The words.
    pub text: String,
    /// How many documents hold them.
    pub documents: usize,
}

impl Variety {
    /// Looks through the documents of one world.
    pub fn of<'a>(documents: impl IntoIterator<Item = &'a String>) -> Self {
        let documents: Vec<_> = documents.into_iter().collect();
        let opening = |text: &&String| words_of(text).take(OPENING_WORDS).collect::<Vec<_>>().join(" ");
        let names = |text: &&String| NAME.captures_iter(text).map(|name| name[1].to_owned()).collect::<BTreeSet<_>>();
        let most_for_a_name = ALLOWED_REPEATS.max((documents.len() as f64 * ALLOWED_NAME_SHARE) as usize);
        Self {
            repeated_openings: more_than(ALLOWED_REPEATS, documents.iter().map(opening)),
            overused_names: more_than(most_for_a_name, documents.iter().flat_map(names)),
        }
    }
}

fn more_than(allowed: usize, texts: impl Iterator<Item = String>) -> Vec<Repeat> {
    let mut counts = BTreeMap::new();
    texts.for_each(|text| *counts.entry(text).or_insert(0) += 1);
    let repeats = counts.into_iter().map(|(text, documents)| Repeat { text, documents });
    let mut repeats: Vec<_> = repeats.filter(|repeat| repeat.documents > allowed).collect();
    repeats.sort_by_key(|repeat| std::cmp::Reverse(repeat.documents));
    repeats
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn planted_repeats_are_found_just_past_their_limits() {
        let mut documents: Vec<_> = (0..1000).map(|number| format!("Document {number}. The Mill was shut.")).collect();
        (0..6).for_each(|place| documents[place] += " We met Sarah Chen, and thanked Sarah Chen.");
        (0..5).for_each(|place| documents[place] += " We met Omar Reyes.");
        (10..14).for_each(|place| documents[place] = format!("{}{place}", "So, ".repeat(15)));
        (20..23).for_each(|place| documents[place] = format!("{}{place}", "No ".repeat(15)));
        let Variety { repeated_openings, overused_names } = Variety::of(&documents);
        assert_eq!(repeated_openings, [Repeat { text: ["so"; 15].join(" "), documents: 4 }]);
        assert_eq!(overused_names, [Repeat { text: "Sarah Chen".into(), documents: 6 }]);
    }
}
