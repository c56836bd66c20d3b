//! Finds the options of a choice in a sentence.

use super::mention::{self, Mention};
use super::tokens::{among, is_word, normalise, split};

pub const TORN: &str = "it gives more than one of the options";

/// Words that are an option in one place and grammar in another: "no idea", "a good plan".
const ALSO_GRAMMAR: &str = "a i no none";
const NOBODY: [&str; 5] = ["nobody", "none", "no one", "no-one", "noone"];

/// The options, each with the ways to write it.
pub struct Options<'a> {
    /// Longest first, so that "not accept" is found before "accept".
    spellings: Vec<(Vec<String>, &'a str)>,
}

impl<'a> Options<'a> {
    pub fn new(options: &'a [String]) -> Self {
        let words = |text: &str| -> Vec<String> {
            split(&normalise(text)).into_iter().filter(|token| !among(token, ". ! ?")).map(Into::into).collect()
        };
        let mut spellings: Vec<_> = options.iter().map(|option| (words(option), option.as_str())).collect();
        let mut empty_choices = options.iter().filter(|option| NOBODY.contains(&option.to_lowercase().as_str()));
        if let (Some(option), None) = (empty_choices.next(), empty_choices.next()) {
            spellings.extend(NOBODY.map(|synonym| (words(synonym), option.as_str())));
        }
        spellings.retain(|(spelling, _)| !spelling.is_empty());
        spellings.sort_by_key(|(spelling, _)| std::cmp::Reverse(spelling.len()));
        Self { spellings }
    }

    /// Every option that a sentence names.
    pub fn find(&self, tokens: &[&str]) -> Vec<Mention> {
        let mut mentions = mention::scan(tokens, TORN, |rest| {
            let mut fits = self.spellings.iter().filter(|(spelling, _)| starts_with(rest, spelling));
            let (spelling, option) = fits.next()?;
            let length = spelling.len();
            let runs_on = rest.get(length).is_some_and(|next| is_word(next) && !among(next, "because since as or and"));
            if length == 1 && runs_on && among(rest[0], ALSO_GRAMMAR) {
                return None;
            }
            let tied = fits.any(|(other, text)| other.len() == length && text != option);
            Some((if tied { Err(TORN.into()) } else { Ok((*option).into()) }, length))
        });
        for mention in &mut mentions {
            let neighbours = [mention.start.checked_sub(1), Some(mention.end)];
            let beside = neighbours.into_iter().filter_map(|at| tokens.get(at?));
            if beside.into_iter().any(|word| self.is_part_of_longer(word, &tokens[mention.start..mention.end])) {
                mention.meaning = Err("it does not give an option in its exact words".into());
            }
        }
        mentions
    }

    /// "Agree strongly" is not "agree" when "strongly agree" is on offer.
    fn is_part_of_longer(&self, word: &str, found: &[&str]) -> bool {
        let holds = |spelling: &[String], word: &str| spelling.iter().any(|part| part == word);
        let longer = self.spellings.iter().map(|(spelling, _)| spelling).filter(|other| other.len() > found.len());
        is_word(word) && longer.into_iter().any(|other| holds(other, word) && found.iter().all(|w| holds(other, w)))
    }
}

fn starts_with(tokens: &[&str], spelling: &[String]) -> bool {
    tokens.len() >= spelling.len() && spelling.iter().zip(tokens).all(|(word, token)| word == token)
}
