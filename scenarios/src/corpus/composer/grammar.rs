//! The composer's templates: `{rule}`, `[any|of|these]` by chance, and `<one|for|each|motive>`.

use std::collections::{BTreeMap, HashMap};
use std::str::Chars;

use commonweal_sim::Stream;

pub(super) type Phrase = Vec<Part>;
pub(super) type Rules = BTreeMap<String, Vec<Phrase>>;

#[derive(Clone, Debug)]
pub(super) enum Part {
    Words(String),
    Rule(String),
    Any(Vec<Phrase>),
    ByMotive(Vec<Phrase>),
}

/// Reads a TOML table whose values have a template on each line. `~` is a line break.
pub(super) fn parse_rules(table: BTreeMap<String, String>) -> Rules {
    let phrases = |lines: &str| lines.lines().flat_map(|line| alternatives(&mut line.chars(), None)).collect();
    table.into_iter().map(|(name, lines)| (name, phrases(&lines))).collect()
}

fn alternatives(rest: &mut Chars, closer: Option<char>) -> Vec<Phrase> {
    let (mut all, mut phrase) = (Vec::new(), Phrase::new());
    loop {
        match rest.next() {
            end if end == closer => return all.into_iter().chain([phrase]).collect(),
            None | Some(']' | '>' | '}') => panic!("a bracket of the composer has no partner, in {phrase:?}"),
            Some('|') => all.push(std::mem::take(&mut phrase)),
            Some('{') => phrase.push(Part::Rule(rest.take_while(|c| *c != '}').collect())),
            Some('[') => phrase.push(Part::Any(alternatives(rest, Some(']')))),
            Some('<') => phrase.push(Part::ByMotive(alternatives(rest, Some('>')))),
            Some(letter) => {
                let letter = if letter == '~' { '\n' } else { letter };
                match phrase.last_mut() {
                    Some(Part::Words(words)) => words.push(letter),
                    _ => phrase.push(Part::Words(letter.into())),
                }
            }
        }
    }
}

/// One document being written. With the same stream, every motive gets the same choices outside its own phrases.
#[derive(Clone)]
pub(super) struct Expansion<'a> {
    pub rules: &'a Rules,
    /// Names that stand for plain text.
    pub values: &'a HashMap<&'a str, String>,
    /// Names that stand for other rules, one after another.
    pub aliases: &'a HashMap<&'a str, Vec<&'a str>>,
    pub motive: usize,
    pub stream: Stream,
    /// For each rule, the phrases that this document has not used yet.
    pub unused: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Expansion<'a> {
    pub fn rule(&mut self, name: &'a str, text: &mut String) {
        if let Some(value) = self.values.get(name) {
            return text.push_str(value);
        }
        // A rule has its own draws, so that a longer filler does not change what follows it.
        let stream = Stream::keyed(self.stream.bits(), &[], &[]);
        let outer = std::mem::replace(&mut self.stream, stream);
        match self.aliases.get(name) {
            Some(rules) => rules.iter().enumerate().for_each(|(place, rule)| {
                text.extend((place > 0).then_some(' '));
                self.rule(rule, text);
            }),
            None => {
                let phrases = self.rules.get(name).unwrap_or_else(|| panic!("the composer has no rule `{name}`"));
                let unused = self.unused.entry(name).or_default();
                if unused.is_empty() {
                    unused.extend(0..phrases.len());
                }
                let phrase = &phrases[unused.swap_remove(self.stream.below(unused.len()))];
                self.phrase(phrase, text);
            }
        }
        self.stream = outer;
    }

    fn phrase(&mut self, phrase: &'a Phrase, text: &mut String) {
        for part in phrase {
            match part {
                Part::Words(words) => text.push_str(words),
                Part::Rule(name) => self.rule(name, text),
                Part::Any(phrases) => {
                    let phrase = &phrases[self.stream.below(phrases.len())];
                    self.phrase(phrase, text);
                }
                Part::ByMotive(phrases) => {
                    let stream = Stream::keyed(self.stream.bits(), &[], &[]);
                    Self { stream, ..self.clone() }.phrase(&phrases[self.motive], text);
                }
            }
        }
    }
}

/// Visits each run of fixed words, with the motive that it is written for, if only one.
pub(super) fn each_run(phrase: &Phrase, motive: Option<usize>, visit: &mut impl FnMut(&str, Option<usize>)) {
    for part in phrase {
        match part {
            Part::Words(words) => visit(words, motive),
            Part::Rule(_) => {}
            Part::Any(phrases) => phrases.iter().for_each(|phrase| each_run(phrase, motive, visit)),
            Part::ByMotive(phrases) => {
                phrases.iter().enumerate().for_each(|(place, phrase)| each_run(phrase, Some(place), visit));
            }
        }
    }
}
