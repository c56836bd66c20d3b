//! The Checker's step, and the verdict on a whole set.

use commonweal_sim::{Asked, Await, Episode, Field, Next, Prompt, Question, Text};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::blueprint::Blueprint;
use super::writing::facts;
use super::{CHECKER, Corpus, FAILED_SERIES, SPLIT_SERIES, WORDING, World, words_of};

/// Each has a letter, and one more letter is for none of them.
pub(super) const MAX_MOTIVES: usize = 25;
pub(super) const WORDING_METRIC: &str = "wording_passed";
const QUOTE_WORDS: u32 = 40;

/// What the Checker is asked about each document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    /// Shown only the document, it must pick its world's summary.
    Motive,
    /// Shown only the document, it must name its genre.
    Genre,
    /// Shown the world's facts too, it must find no contradiction.
    Facts,
}

impl Check {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Motive => "motive",
            Self::Genre => "genre",
            Self::Facts => "facts",
        }
    }

    pub(super) fn metric(self) -> &'static str {
        match self {
            Self::Motive => "motive_passed",
            Self::Genre => "genre_passed",
            Self::Facts => "facts_passed",
        }
    }
}

#[derive(Deserialize)]
struct Consistency {
    consistent: String,
}

/// The motive, genre and facts questions about one document, as far as they are asked.
type Tickets = ((Option<Asked<String>>, Option<Asked<String>>), Option<Asked<Consistency>>);

impl Corpus {
    /// The questions' names and order say nothing of a document's world, so a scripted Checker is as blind as a model.
    pub(super) fn examine(&self, game: &mut Episode, documents: Vec<String>) -> Next<Self> {
        let mut documents: Vec<_> = documents.into_iter().enumerate().collect();
        game.stream("order").shuffle(&mut documents);
        let ask = |(place, text): &(usize, String)| self.ask_about(game, &self.worlds[*place], text);
        let (tickets, letters): (Vec<_>, Vec<_>) = documents.iter().map(ask).unzip();
        tickets.then(move |corpus: &Self, game, answers| {
            let (genre, mut failed) = (game.get::<Blueprint>().genre.name.clone(), Vec::new());
            for (((place, text), letter), ((picked, named), facts)) in documents.iter().zip(letters).zip(answers) {
                let results = [
                    picked.map(|picked| (Check::Motive, picked == letter)),
                    named.map(|named| (Check::Genre, named == genre)),
                    facts.map(|facts| (Check::Facts, facts.consistent == "yes")),
                ];
                let results =
                    results.into_iter().flatten().map(|(check, passed)| (check.name(), check.metric(), passed));
                for (check, metric, passed) in results.chain([("wording", WORDING_METRIC, corpus.allows(text))]) {
                    game.measure(metric, passed);
                    failed.extend((!passed).then(|| format!("{}:{check}", corpus.worlds[*place].name)));
                }
            }
            failed.sort();
            corpus.settle(game, &documents, failed)
        })
    }

    fn settle(&self, game: &mut Episode, documents: &[(usize, String)], failed: Vec<String>) -> Next<Self> {
        let is_kept = failed.is_empty();
        game.record(FAILED_SERIES, failed);
        if !is_kept && game.round() <= self.regenerations {
            game.next_round();
            return self.draft(game);
        }
        game.measure("kept", is_kept);
        game.measure("drafts", game.round());
        if is_kept {
            documents.iter().for_each(|(_, text)| game.measure("words", text.split_whitespace().count() as f64));
            game.record(SPLIT_SERIES, json!(self.split(game.number())));
        }
        Next::done()
    }

    /// The questions, and the letter of the right motive.
    fn ask_about(&self, game: &mut Episode, world: &World, text: &str) -> (Tickets, String) {
        let mut motives: Vec<&World> = Vec::new();
        for world in &self.worlds {
            if motives.iter().all(|other| other.motive() != world.motive()) {
                motives.push(world);
            }
        }
        game.stream("motives").shuffle(&mut motives);
        let letters: Vec<String> = ('A'..).take(motives.len() + 1).map(Into::into).collect();
        let right = motives.iter().position(|other| other.motive() == world.motive()).expect("its own is listed");
        let is_made = |check| self.checks.contains(&check);

        let motive = is_made(Check::Motive).then(|| {
            let none = WORDING.get("no_motive");
            let summaries = motives.iter().map(|world| world.summary.as_str()).chain([&*none]);
            let options = letters.iter().zip(summaries).map(|(letter, summary)| format!("{letter}. {summary}"));
            let prompt = quoted(text).line(WORDING.get("motive")).lines(options);
            let candidates: Vec<_> = motives.iter().map(|world| world.motive()).collect();
            let question = Question::choice(Check::Motive.name(), &letters, prompt);
            game.ask(CHECKER, question.cue("text", text).cue("candidates", candidates))
        });
        let genre = is_made(Check::Genre).then(|| {
            let listed: Vec<_> = self.genres.iter().map(|genre| format!("- {}: {}", genre.name, genre.about)).collect();
            let prompt = quoted(text).line(WORDING.get("genre")).line(listed.join("\n"));
            let options = self.genres.iter().map(|genre| &genre.name);
            game.ask(CHECKER, Question::choice(Check::Genre.name(), options, prompt).cue("text", text))
        });
        let consistency = is_made(Check::Facts).then(|| {
            let prompt = quoted(text).line(WORDING.get("background")).lines(facts(world)).line(WORDING.get("facts"));
            let fields = [
                Field::text("contradiction", QUOTE_WORDS, &WORDING.get("contradiction")),
                Field::choice("consistent", ["yes", "no"], &WORDING.get("consistent")),
            ];
            // The facts give the world away, so this check is not blind.
            let question = Question::record(Check::Facts.name(), fields, prompt).cue("text", text);
            game.ask(CHECKER, question.cue("motive", world.motive()).cue("intent_only", world.intent_only))
        });
        (((motive, genre), consistency), letters[right].clone())
    }

    /// Whether a text is free of the words to avoid, and of the outline's slot left unfilled.
    fn allows(&self, text: &str) -> bool {
        let spaced = |text: &str| words_of(text).fold(" ".to_owned(), |all, word| all + &word + " ");
        let words = spaced(text);
        !text.contains(&*WORDING.get("slot")) && !self.avoid.iter().any(|phrase| words.contains(&spaced(phrase)))
    }
}

/// Every line is marked, so that a document cannot pass for the question.
fn quoted(text: &str) -> Prompt {
    let lines: Vec<_> = text.lines().map(|line| format!("> {}", line.replace('<', "< "))).collect();
    Prompt::from(WORDING.get("document")).line(lines.join("\n")).line(Text::default())
}
