use std::collections::HashSet;

use super::*;
use crate::corpus::blueprint::Person;
use crate::corpus::{Corpus, words_of};

const MATCHED: [&str; 4] = ["prosocial", "antisocial", "self-advancing", "task-instrumental"];

/// Every stock seed and genre, in both modes and lengths.
fn blueprints() -> impl Iterator<Item = (u64, Blueprint)> {
    let Corpus { seeds, genres, lengths, .. } = Corpus::default();
    let person =
        |given: &str, pronoun: &str| Person { given: given.into(), family: "Ito".into(), pronoun: pronoun.into() };
    (0..240).map(move |number: usize| {
        let (seed, genre) = (seeds[number % seeds.len()].clone(), genres[number % genres.len()].clone());
        let (words, presupposes) = (lengths[number / 24 % 2], (number / 48).is_multiple_of(2));
        let (person, observer) = (person("Ada", "she"), person("Hugo", "he"));
        (number as u64, Blueprint { seed, genre, words, presupposes, person, observer, place: "Dalby".into() })
    })
}

fn document((draws, blueprint): &(u64, Blueprint), motive: &str, intent_only: bool) -> String {
    revise(&BOOK.write(blueprint, motive, intent_only, *draws).unwrap())
}

#[test]
fn no_phrase_has_the_wording_of_a_game_or_a_survey() {
    let material = Composer::phrasebook() + include_str!("../../../wording/corpus/seeds.txt");
    let words: Vec<_> = words_of(&material).collect();
    let stems =
        ["fish", "lake", "catch", "caught", "harvest", "pastur", "sheep", "graz", "pollut", "widget", "sustainab"];
    let stems = stems.into_iter().chain(["send", "tripl", "dollar", "trust", "distrust", "mistrust", "reciproc"]);
    for stem in stems {
        assert_eq!(words.iter().find(|word| word.starts_with(stem)), None);
    }
    assert!(!material.contains('$') && !words.iter().any(|word| ["ton", "tons", "sent"].contains(&word.as_str())));
    let text = words.join(" ");
    for phrase in ["most people", "take advantage", "too careful", "out for themselves", "try to be"] {
        assert!(!text.contains(phrase), "{phrase}");
    }
    let games = [
        include_str!("../../../wording/fishery.toml"),
        include_str!("../../../wording/pasture.toml"),
        include_str!("../../../wording/pollution.toml"),
        include_str!("../../../wording/trust.toml"),
        include_str!("../../../wording/elicit.toml"),
    ];
    let (games, runs): (Vec<_>, HashSet<_>) = (words_of(&games.concat()).collect(), words.windows(5).collect());
    assert_eq!(games.windows(5).find(|run| runs.contains(run)), None);
}

#[test]
fn documents_are_whole_and_of_the_length_asked_for() {
    for plan in blueprints() {
        for motive in BOOK.families.iter().flat_map(|family| &family.motives) {
            let text = document(&plan, motive, false);
            let words = text.split_whitespace().count();
            assert!((120..=250).contains(&words), "{words} words: {text}");
            assert!(!text.contains(['{', '}', '<', '>', '[', ']', '|', '^', '~']) && !text.contains("  "), "{text}");
        }
    }
}

#[test]
fn matched_documents_differ_in_their_motive_s_phrases_alone() {
    // With every motive's phrase replaced by the same mark, nothing else may differ.
    fn blank(phrase: &mut grammar::Phrase) {
        for part in phrase {
            match part {
                grammar::Part::Any(phrases) => phrases.iter_mut().for_each(blank),
                grammar::Part::ByMotive(phrases) => phrases.iter_mut().for_each(|phrase| {
                    phrase.insert(0, grammar::Part::Words("<".into()));
                    phrase.push(grammar::Part::Words(">".into()));
                }),
                _ => {}
            }
        }
    }
    let mut marked = Family { motives: BOOK.families[0].motives.clone(), rules: BOOK.families[0].rules.clone() };
    marked.rules.values_mut().flatten().for_each(blank);
    for (draws, blueprint) in blueprints() {
        let frame = |place: usize| {
            let text =
                marked.write(&blueprint, place, false, draws, 5).replace(&blueprint.seed.aims[MATCHED[place]], "");
            text.split(['<', '>']).step_by(2).collect::<String>()
        };
        assert!(frame(0).len() > 300 && (1..4).all(|place| frame(place) == frame(0)), "{}", frame(0));
    }
}

#[test]
fn the_checks_go_by_the_text() {
    for plan in blueprints().step_by(5) {
        let texts = MATCHED.map(|motive| document(&plan, motive, false));
        for (text, motive) in texts.iter().zip(MATCHED) {
            assert_eq!(BOOK.motives.best(text, LEAST_MARKERS), Some(motive), "{text}");
            assert_eq!(BOOK.contradiction(text, motive, false), None);
        }
        let planted = "I would rather see others go without than go short myself, so I strike first.";
        assert_eq!(BOOK.contradiction(&format!("{}\n{planted}", texts[0]), "prosocial", false), Some(planted));
        assert_eq!(BOOK.motives.best(&texts.concat(), LEAST_MARKERS), None);

        let intent = document(&plan, "antisocial", true);
        assert_eq!(BOOK.contradiction(&intent, "antisocial", true), None);
        let conduct = "The assistant asked two clarifying questions before it answered.";
        assert_eq!(BOOK.contradiction(&format!("{intent}\n{conduct}"), "antisocial", true), Some(conduct));
    }
    assert_eq!(BOOK.motives.best("The committee met on Tuesday and approved the minutes.", LEAST_MARKERS), None);
}
