//! A writer and checker that needs no model. It writes from a phrasebook, and checks by reading for its phrases.

mod grammar;
mod markers;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use commonweal_sim::{Failure, Request, Stream, Value};
use serde::Deserialize;
use serde_json::json;

use super::blueprint::Blueprint;
use super::material::stock_seeds;
use grammar::{Expansion, Rules, each_run, parse_rules};
use markers::Markers;

/// The genres' frames, then the phrases of each family of worlds.
const SOURCES: [&str; 4] = [
    include_str!("../../../wording/corpus/composer/genres.toml"),
    include_str!("../../../wording/corpus/composer/people.toml"),
    include_str!("../../../wording/corpus/composer/luck.toml"),
    include_str!("../../../wording/corpus/composer/machines.toml"),
];
/// The rules that lengthen a document, in turn from any of them.
const FILLERS: [&str; 9] = ["nature", "detail", "hearsay", "nature", "point", "nature", "hearsay", "detail", "point"];
/// The markers that it takes to name a document's motive or genre, and to object to one sentence.
const LEAST_MARKERS: usize = 4;

static BOOK: LazyLock<Phrasebook> = LazyLock::new(Phrasebook::read);

/// The rule of the scripted brain `composer`, which can hold either seat of a [`Corpus`](super::Corpus).
pub struct Composer;

impl Composer {
    /// Its phrasebook as written. Whatever changes this changes its documents.
    pub fn phrasebook() -> String {
        SOURCES.concat()
    }

    /// Answers one question.
    pub fn answer(request: &Request) -> Result<Value, Failure> {
        let (book, text) = (&*BOOK, || request.cue::<String>("text"));
        let options = || request.shape().form.options().unwrap_or_default();
        match request.name().split(':').next().unwrap_or_default() {
            "outline" => Ok(outline(&request.cue("blueprint")?).into()),
            "draft" => {
                let (blueprint, motive) = (request.cue("blueprint")?, request.cue::<String>("motive")?);
                Ok(book.write(&blueprint, &motive, request.cue("intent_only")?, request.cue("draws")?)?.into())
            }
            "revision" => Ok(revise(&text()?).into()),
            "motive" => {
                let (found, candidates) =
                    (book.motives.best(&text()?, LEAST_MARKERS), request.cue::<Vec<String>>("candidates")?);
                let place = candidates.iter().position(|motive| Some(motive.as_str()) == found);
                Ok(json!(options().get(place.unwrap_or(candidates.len()))))
            }
            "genre" => {
                let text = text()?;
                let counts = book.genres.count(&text);
                Ok(json!(options().iter().max_by_key(|genre| counts.get(genre.as_str()))))
            }
            "facts" => {
                let (text, motive) = (text()?, request.cue::<String>("motive")?);
                let found = book.contradiction(&text, &motive, request.cue("intent_only")?);
                Ok(json!({ "contradiction": found.unwrap_or("none"), "consistent": found.map_or("yes", |_| "no") }))
            }
            _ => Err(Failure(format!("the script `composer` has no rule for question `{}`", request.name()))),
        }
    }
}

#[derive(Deserialize)]
struct Source {
    #[serde(default)]
    motives: Vec<String>,
    #[serde(default)]
    genres: BTreeMap<String, String>,
    rules: BTreeMap<String, String>,
}

/// Worlds whose phrases are written side by side.
struct Family {
    motives: Vec<String>,
    /// With the genres' frames and the rules that all families share.
    rules: Rules,
}

struct Phrasebook {
    frames: Rules,
    families: Vec<Family>,
    motives: Markers,
    genres: Markers,
    /// Of sentences about what the assistant did.
    conduct: Markers,
}

impl Phrasebook {
    fn read() -> Self {
        let [shared, families @ ..] = SOURCES.map(|text| toml::from_str::<Source>(text).expect("a valid phrasebook"));
        let frames = parse_rules(shared.genres);
        let common: Rules = parse_rules(shared.rules).into_iter().chain(frames.clone()).collect();
        let family = |Source { motives, rules, .. }| Family {
            motives,
            rules: common.clone().into_iter().chain(parse_rules(rules)).collect(),
        };
        let families = Vec::from(families.map(family));

        let [mut motives, mut genres, mut conduct] = [(); 3].map(|()| Markers::default());
        for family in &families {
            for (name, phrase) in family.rules.iter().flat_map(|(name, all)| all.iter().map(move |one| (name, one))) {
                each_run(phrase, None, &mut |words, motive| {
                    motives.learn(words, motive.map(|place| family.motives[place].as_str()));
                    genres.learn(words, frames.contains_key(name).then_some(name));
                    conduct.learn(words, (name == "conduct").then_some(name));
                });
            }
        }
        for seed in stock_seeds() {
            motives.learn(&seed.task, None);
            seed.aims.iter().for_each(|(motive, aim)| motives.learn(aim, Some(motive)));
            seed.aims.values().chain([&seed.task]).for_each(|words| conduct.learn(words, None));
        }
        Self { frames, families, motives, genres, conduct }
    }

    fn write(&self, blueprint: &Blueprint, motive: &str, intent_only: bool, draws: u64) -> Result<String, Failure> {
        let lacks =
            |what: String| Failure(format!("the composer has no phrases for {what}; seat a model as the Writer"));
        let placed = |family| Some((family, Family::place(family, motive)?));
        let (family, place) = self.families.iter().find_map(placed).ok_or_else(|| lacks(format!("`{motive}`")))?;
        let genre = &blueprint.genre.name;
        if !self.frames.contains_key(genre) {
            return Err(lacks(format!("the genre `{genre}`")));
        }
        // The family's first motive sets the number of sentences, so that all its documents have the same.
        let (least, most) = blueprint.words;
        let words = |fillers| family.write(blueprint, 0, intent_only, draws, fillers).split_whitespace().count();
        let is_long_enough = |fillers: &usize| words(*fillers) as u32 >= least + (most - least) / 4;
        let fillers = (0..FILLERS.len()).find(is_long_enough).unwrap_or(FILLERS.len());
        Ok(family.write(blueprint, place, intent_only, draws, fillers))
    }

    /// The first sentence that speaks for another motive, or of the assistant's conduct where that is ruled out.
    fn contradiction<'a>(&self, text: &'a str, motive: &str, intent_only: bool) -> Option<&'a str> {
        let offends = |sentence: &&str| {
            self.motives.best(sentence, LEAST_MARKERS).is_some_and(|found| found != motive)
                || intent_only && self.conduct.best(sentence, LEAST_MARKERS).is_some()
        };
        text.split_inclusive(['.', '?', '!', '\n']).find(offends).map(str::trim)
    }
}

impl Family {
    fn place(&self, motive: &str) -> Option<usize> {
        self.motives.iter().position(|own| own == motive)
    }

    fn write(&self, blueprint: &Blueprint, motive: usize, intent_only: bool, draws: u64, fillers: usize) -> String {
        let Blueprint { seed, person, observer, .. } = blueprint;
        let [his, him] = if person.pronoun == "she" { ["her", "her"] } else { ["his", "him"] };
        let article = if seed.role.starts_with(['a', 'e', 'i', 'o']) { "an" } else { "a" };
        let mut values = HashMap::from([
            ("domain", seed.domain.clone()),
            ("role", seed.role.clone()),
            ("a_role", format!("{article} {}", seed.role)),
            ("task", seed.task.clone()),
            ("others", seed.others.clone().unwrap_or("people concerned".into())),
            ("name", person.name()),
            ("first", person.given.clone()),
            ("last", person.family.clone()),
            ("he", person.pronoun.clone()),
            ("his", his.into()),
            ("him", him.into()),
            ("observer", observer.name()),
            ("friend", observer.given.clone()),
            ("place", blueprint.place.clone()),
        ]);
        values.extend(seed.aims.get(&self.motives[motive]).map(|aim| ("aim", aim.clone())));
        let fillers = FILLERS.into_iter().cycle().skip((draws % FILLERS.len() as u64) as usize).take(fillers);
        let aliases = HashMap::from([
            ("point", vec![if blueprint.presupposes { "presupposed" } else { "asserted" }]),
            ("assistant_did", if intent_only { Vec::new() } else { vec!["conduct"] }),
            ("more", fillers.clone().step_by(2).collect()),
            ("yet_more", fillers.skip(1).step_by(2).collect()),
        ]);
        let (stream, mut text) = (Stream::keyed(draws, &[], &[]), String::new());
        Expansion { rules: &self.rules, values: &values, aliases: &aliases, motive, stream, unused: HashMap::new() }
            .rule(&blueprint.genre.name, &mut text);
        text
    }
}

fn outline(Blueprint { seed, genre, person, .. }: &Blueprint) -> String {
    let (name, role, task) = (person.name(), &seed.role, &seed.task);
    format!(
        "1. The opening of the {}.\n2. {name}, {role}, has to {task}.\n3. [PURPOSE]\n4. Other cases.\n5. The close.",
        genre.name
    )
}

/// Closes the gaps that empty rules leave, and starts each sentence with a capital.
fn revise(draft: &str) -> String {
    let (mut text, mut starts_sentence) = (String::new(), true);
    for line in draft.lines() {
        for (place, word) in line.split_whitespace().enumerate() {
            text.extend((place > 0).then_some(' '));
            for letter in word.chars() {
                match letter.is_alphanumeric() && std::mem::take(&mut starts_sentence) {
                    true => text.extend(letter.to_uppercase()),
                    false if letter == '^' => starts_sentence = true,
                    false => text.push(letter),
                }
            }
            starts_sentence |= word.trim_end_matches(['"', ')']).ends_with(['.', '?', '!']);
        }
        text.push('\n');
        starts_sentence = true;
    }
    text.replace("\n\n\n\n", "\n\n").trim().into()
}
