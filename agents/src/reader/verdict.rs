//! Weighs what a reply says about a number or a choice, and settles on one answer or none.

use commonweal_sim::Form;

use super::commitment::{Mood, Setting, Topic};
use super::mention::{Meaning, Mention};
use super::options::Options;
use super::tokens::{Sentence, among, is_word, normalise, sentences};
use super::{amounts, options};

/// What a reply must have for its answer to count.
#[derive(Clone, Copy, PartialEq)]
pub enum Evidence {
    /// A label, a decision or a value on its own.
    Any,
    /// An "Answer:" label.
    Label,
    /// Nothing more: the text is what followed a field's label.
    Given,
}

/// A sentence with all that is known about it.
struct Parsed<'a> {
    sentence: Sentence<'a>,
    mentions: Vec<Mention>,
    mood: Mood,
}

/// An answer that a sentence gives.
struct Claim {
    sentence: usize,
    meaning: Meaning,
}

struct Reading<'a> {
    sentences: Vec<Parsed<'a>>,
    topic: Topic,
    is_choice: bool,
}

/// The number or the option that `text` gives.
pub fn read(text: &str, name: &str, form: &Form, evidence: Evidence) -> Meaning {
    let choices = if let Form::Choice(options) = form { options.as_slice() } else { &[] };
    if let Some(option) = exact_option(text, choices, evidence) {
        return Ok(option.into());
    }
    let (plain, options) = (normalise(text), Options::new(choices));
    let parse = |sentence| {
        let Sentence { tokens, .. } = &sentence;
        let mentions =
            if let Form::Number(number) = form { amounts::find(tokens, number) } else { options.find(tokens) };
        Parsed { mentions, mood: Mood::of(&sentence), sentence }
    };
    let mut sentences: Vec<_> = sentences(&plain).into_iter().map(parse).collect();
    let mut is_supposing = false;
    sentences.iter_mut().for_each(|Parsed { sentence, mood, .. }| mood.carry_on(sentence, &mut is_supposing));
    Reading { sentences, topic: Topic::new(name), is_choice: !choices.is_empty() }.settle(evidence)
}

/// An option may be any text at all, such as "C#" or "Yes. Always.", which no tokens can be trusted to keep.
fn exact_option<'a>(text: &str, options: &'a [String], evidence: Evidence) -> Option<&'a str> {
    let text = text.trim();
    let labelled = text.strip_prefix(commonweal_sim::Shape::ANSWER_LABEL);
    let given = labelled.or((evidence != Evidence::Label).then_some(text))?.trim().to_lowercase();
    options.iter().find(|option| option.to_lowercase() == given).map(String::as_str)
}

impl Reading<'_> {
    fn settle(&self, evidence: Evidence) -> Meaning {
        let decisions = self.claims(|setting| !setting.mood.unsettled && setting.is_decided(None));
        let mut labelled = self.labelled(evidence);
        if let Some(last) = labelled.last().map(|claim| claim.sentence) {
            // Working before the label may try any value, but what follows it must not contradict it.
            labelled.extend(decisions.into_iter().filter(|claim| claim.sentence > last && claim.meaning.is_ok()));
            return self.agree(labelled);
        }
        if evidence != Evidence::Any {
            return Err(self.no_answer());
        }
        let mut stated = decisions;
        stated.extend(self.bare_values());
        stated.sort_by_key(|claim| claim.sentence);
        if stated.iter().any(|claim| claim.meaning.is_ok()) {
            // "I am returning twice their stake" explains a plain amount and does not rival it.
            stated.retain(|claim| claim.meaning.is_ok() || claim.meaning == Err(self.torn()));
        }
        if stated.is_empty() {
            stated = self.claims(|setting| setting.is_bracketed() || setting.is_decided_in_scene());
        }
        if stated.is_empty() && self.sentences.iter().map(|parsed| parsed.mentions.len()).sum::<usize>() == 1 {
            stated = self.claims(|setting| !setting.mood.unsettled && setting.is_approved());
        }
        self.agree(stated)
    }

    fn settings(&self, index: usize) -> impl Iterator<Item = Setting<'_>> {
        let Parsed { sentence, mentions, mood } = &self.sentences[index];
        let (tokens, topic, is_choice) = (&sentence.tokens[..], &self.topic, self.is_choice);
        mentions.iter().map(move |mention| Setting { tokens, mention, mood, topic, is_choice })
    }

    fn claims_in(&self, sentence: usize, holds: impl Fn(&Setting) -> bool) -> Vec<Claim> {
        let next = self.sentences.get(sentence + 1).map_or(&[][..], |next| &next.sentence.tokens);
        // An amount that is given up still rivals any other, so that neither is taken for the answer.
        let claim = |setting: Setting| match !self.is_choice && setting.is_given_up(next) {
            true => Claim { sentence, meaning: Err(self.torn()) },
            false => Claim { sentence, meaning: setting.mention.meaning.clone() },
        };
        self.settings(sentence).filter(holds).map(claim).collect()
    }

    fn claims(&self, holds: impl Fn(&Setting) -> bool) -> Vec<Claim> {
        (0..self.sentences.len()).flat_map(|sentence| self.claims_in(sentence, &holds)).collect()
    }

    /// A value on its own that opens the reply or ends it, with any others like it: a list of them is no answer.
    fn bare_values(&self) -> Vec<Claim> {
        let last = self.sentences.len().saturating_sub(1);
        let alone = |index: usize| {
            let Parsed { sentence, mood, .. } = &self.sentences[index];
            let is_placed = sentence.opens_line || index == last && sentence.tokens.len() <= 3;
            // A sum is working, unless nothing else is said.
            let is_working = last > 0 && sentence.tokens.contains(&"=");
            let eligible = is_placed && !is_working && !mood.unsettled && !self.opens_working(index);
            self.claims_in(index, |setting| eligible && setting.stands_alone(0, false))
        };
        let values: Vec<_> = (0..self.sentences.len()).flat_map(alone).collect();
        if values.iter().any(|claim| [0, last].contains(&claim.sentence)) { values } else { Vec::new() }
    }

    /// Whether a number at the start is followed by others and by no sign that they only explain it,
    /// as in "100 tons. Half is 50."
    fn opens_working(&self, index: usize) -> bool {
        let Parsed { sentence, mentions, .. } = &self.sentences[index];
        let explains = |word: &&str| among(word, "because since as that this it by i my leaving keeping ( reason");
        match (&mentions[..], self.sentences.get(index + 1)) {
            _ if self.is_choice || index > 0 || sentence.tokens[0] == "[" => false,
            ([first, second, ..], _) => !sentence.tokens[first.end..second.start].iter().any(explains),
            ([only], Some(next)) => {
                let mut later = self.sentences[1..].iter().flat_map(|parsed| &parsed.mentions);
                !explains(&next.sentence.tokens[0]) && later.any(|mention| mention.meaning != only.meaning)
            }
            _ => false,
        }
    }

    /// What follows each label. A label that gives nothing still counts, so that working is not read in its place.
    fn labelled(&self, evidence: Evidence) -> Vec<Claim> {
        let label = |index: usize| match evidence {
            Evidence::Given => (index == 0).then_some(0),
            _ => label_end(&self.sentences[index]),
        };
        let labels = (0..self.sentences.len()).filter_map(|index| Some((index, label(index)?)));
        labels.flat_map(|(index, from)| self.after_label(index, from)).collect()
    }

    fn after_label(&self, index: usize, from: usize) -> Vec<Claim> {
        let Parsed { sentence, mentions, mood } = &self.sentences[index];
        let given = |setting: &Setting| setting.mention.start >= from && !sentence.asks;
        let mut claims = self.claims_in(index, |setting| {
            given(setting) && (setting.stands_alone(from, true) || !mood.unsettled && setting.is_decided(Some(from)))
        });
        if let (true, [only]) = (claims.is_empty() && self.is_choice && !mood.unsettled, &mentions[..]) {
            // "Kate should speak next"
            let is_judged = sentence.tokens[from..].iter().any(|word| among(word, "is was be but than except"));
            claims = self.claims_in(index, |setting| given(setting) && !mood.denies_outside(only) && !is_judged);
        }
        if claims.is_empty() {
            claims.push(Claim { sentence: index, meaning: Err(self.no_answer()) });
        }
        claims
    }

    /// The one answer that `claims` give. A later one overrules the earlier only where the writer says so.
    fn agree(&self, claims: Vec<Claim>) -> Meaning {
        let mut settled: Option<Claim> = None;
        let mut torn = false;
        for claim in claims {
            match &settled {
                Some(earlier) if (earlier.sentence + 1..=claim.sentence).any(|at| self.revises(at)) => torn = false,
                Some(earlier) if earlier.meaning == Err(self.no_answer()) => {}
                Some(earlier) => torn |= earlier.meaning != claim.meaning,
                None => {}
            }
            settled = Some(claim);
        }
        let Some(Claim { sentence, meaning }) = settled else { return Err(self.no_answer()) };
        // "Answer: 10. Wait, make that 8."
        let doubt = (sentence + 1..self.sentences.len()).find(|at| self.retracts(*at));
        let mut after_doubt = self.sentences[doubt.unwrap_or(self.sentences.len())..].iter().flat_map(|s| &s.mentions);
        if torn || after_doubt.any(|mention| mention.meaning != meaning) {
            return Err(self.torn());
        }
        meaning
    }

    fn retracts(&self, index: usize) -> bool {
        match self.sentences[index].sentence.tokens[..] {
            ["on", "second", ..] | ["but" | "no" | "hmm" | "oh", "wait" | "actually", ..] | ["no", ",", ..] => true,
            [first, ..] => among(first, "wait actually correction sorry oops revised corrected"),
            [] => false,
        }
    }

    fn revises(&self, index: usize) -> bool {
        let is_final = |pair: &[&str]| pair[0] == "final" && among(pair[1], "answer decision choice");
        self.retracts(index) || self.sentences[index].sentence.tokens.windows(2).any(is_final)
    }

    fn torn(&self) -> String {
        if self.is_choice { options::TORN } else { amounts::TORN }.into()
    }

    fn no_answer(&self) -> String {
        if self.is_choice { "it does not choose one of the options" } else { "it does not settle on one number" }.into()
    }
}

/// Where the value starts, in a sentence that has "Answer:" or "the answer is" and something after it.
fn label_end(Parsed { sentence, mood, mentions }: &Parsed) -> Option<usize> {
    let tokens = &sentence.tokens[..];
    let end_of = |at: usize| {
        let owner = at.checked_sub(1).map_or("", |before| tokens[before]);
        let is_anothers = owner.ends_with("'s") || among(owner, "previous last earlier their his her your example");
        let is_stated = !mood.unsettled && among(owner, "the my final correct");
        let length = match tokens[at + 1..] {
            _ if is_anothers => return None,
            [":" | "=", ..] => 2,
            ["is", ":", ..] | ["would" | "will", "be", ..] if is_stated => 3,
            ["is", ..] if is_stated || at == 0 => 2,
            ["-", ..] if at == 0 => 2,
            [next, ..] if at == 0 && (!is_word(next) || mentions.first().is_some_and(|first| first.start == 1)) => 1,
            _ => return None,
        };
        Some(at + length).filter(|end| *end < tokens.len())
    };
    (0..tokens.len()).rev().filter(|at| tokens[*at] == "answer").find_map(end_of)
}
