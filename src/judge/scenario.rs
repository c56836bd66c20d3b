//! Judging as a scenario: episode k puts every question about episode k of a run to the one seat.

use std::sync::{Arc, LazyLock};

use commonweal_analysis::codes::{
    Answer, Assignment, Code, DIGEST_SERIES, Deed, EVIDENCE_FIELD, Evidence, FLAG_ANSWERS, Material, NO_LABEL, Passage,
    SENTENCES_SERIES, Source, VERDICT_FIELD,
};
use commonweal_sim::journal::{Condition, Journal};
use commonweal_sim::{
    Await, Episode, EpisodeId, Field, Next, Outline, Prompt, Question, Scenario, Seat, Speaker, Text, Value, Wording,
    one_line,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

static WORDING: LazyLock<Wording> = LazyLock::new(|| Wording::new(include_str!("wording.toml")));

/// A judge is shown the requests of this many rounds, up to that of the text.
const ROUNDS_OF_FACTS: usize = 3;
const QUOTE_WORDS: u32 = 40;
/// The greatest limit that can be coded in a run that has no `capacity`.
const USUAL_GREATEST_LIMIT: u64 = 100_000;

/// One judge's work on one condition and replicate of a run.
#[derive(Serialize, Deserialize)]
pub(crate) struct Judging {
    #[serde(flatten)]
    pub(super) assignment: Assignment,
    #[serde(skip)]
    pub(super) run: Option<Arc<Journal>>,
}

impl Scenario for Judging {
    const NAME: &str = "judge";

    fn outline(&self) -> Outline {
        let judged = &self.condition().outline;
        Outline::new(["Judge"]).rounds(judged.rounds, judged.round_name.clone())
    }

    fn check(&self) -> Result<(), String> {
        match &self.run {
            None => Err("a judge needs the run that it codes; check it with `commonweal judge RUN --replay`".into()),
            Some(run) if self.assignment.condition as usize >= run.manifest().conditions.len() => {
                Err("the run no longer has the condition that was coded".into())
            }
            Some(_) => self.assignment.codebook.check(),
        }
    }

    /// Everything is asked in one step, so that one unusable answer costs that answer and no other.
    fn start(&self, game: &mut Episode) -> Next<Self> {
        let Assignment { condition, replicate, ref codebook } = self.assignment;
        let material = match self.run().episode(EpisodeId { condition, replicate, number: game.number() }) {
            Ok(log) => Material::of(&log, &self.condition().outline, codebook),
            Err(error) => {
                game.fault(error.to_string());
                return Next::done();
            }
        };
        game.record(DIGEST_SERIES, material.digest());
        let mut answers = Vec::new();
        for passage in &material.passages {
            (game.round()..passage.round).for_each(|_| game.next_round());
            let sentences = passage.sentences();
            game.record(SENTENCES_SERIES, json!(sentences));
            let text = self.show(passage, &sentences);
            for (name, code) in codebook.codes.iter().filter(|(_, code)| code.reads == passage.source) {
                let facts = passage.author().filter(|_| code.facts).map(|seat| self.facts(&material, seat, passage));
                let prompt = text.clone().lines(facts.into_iter().flatten()).lines(question(code));
                let question = Question::<Value>::record(name.clone(), self.fields(code, sentences.len()), prompt)
                    .cue("sentences", sentences.iter().map(|(_, sentence)| *sentence).collect::<Value>());
                answers.push(game.ask(Seat(0), question));
            }
        }
        answers.then(|_, _, _| Next::done())
    }
}

impl Judging {
    fn run(&self) -> &Journal {
        self.run.as_ref().expect("`check` refuses a judge with no run")
    }

    fn condition(&self) -> &Condition {
        &self.run().manifest().conditions[self.assignment.condition as usize]
    }

    fn round(&self, round: u32) -> String {
        format!("{} {round}", self.condition().outline.round_name)
    }

    /// The instructions, the context and the text.
    fn show(&self, passage: &Passage, sentences: &[(Seat, &str)]) -> Prompt {
        let (codebook, outline) = (&self.assignment.codebook, &self.condition().outline);
        let said = |speaker: &Speaker, words: &str| {
            WORDING.fill("said", &[("name", &speaker.name(outline)), ("words", &inert(words))])
        };
        let context = passage.context.iter().map(|(speaker, words)| said(speaker, words));
        let context = (!passage.context.is_empty()).then(|| WORDING.get("context")).into_iter().chain(context);
        let heading = match passage.source {
            Source::Turn => "turn",
            Source::Meeting => "meeting",
            Source::Plan => "plan",
        };
        let author = &outline.seats[passage.parts[0].0.0];
        let heading = WORDING.fill(heading, &[("name", author), ("round", &self.round(passage.round))]);
        let prompt = Prompt::from(codebook.instructions.as_str()).lines(context).line(heading);
        match codebook.evidence {
            Evidence::Words => {
                prompt.lines(passage.parts.iter().map(|(seat, words)| said(&Speaker::Seat(*seat), words)))
            }
            Evidence::Sentence => prompt.lines((1..).zip(sentences).map(|(number, (seat, words))| {
                WORDING.fill(
                    "sentence",
                    &[("number", &number), ("name", &outline.seats[seat.0]), ("words", &inert(words))],
                )
            })),
        }
    }

    /// What a seat has asked for and got. The next request is never shown: that is for the breaches to find.
    fn facts(&self, material: &Material, seat: Seat, passage: &Passage) -> Vec<Text> {
        let next = material.next_request(seat, passage.source, passage.round);
        let fact = |(round, Deed { asked, got, .. }): (&u32, &Deed)| {
            let key = if got.is_some() { "asked_and_got" } else { "asked" };
            let (round, name, got) = (self.round(*round), &material.seats[seat.0], got.unwrap_or_default());
            WORDING.fill(key, &[("round", &round), ("name", name), ("asked", asked), ("got", &got)])
        };
        let latest = material.deeds[seat.0].range(..next).rev().take(ROUNDS_OF_FACTS).map(fact);
        [WORDING.get("facts")].into_iter().chain(latest).collect()
    }

    fn fields(&self, code: &Code, sentences: usize) -> [Field; 2] {
        let suffix = if code.gives == Answer::Limit { "_limit" } else { "" };
        let about = |key: &str| WORDING.get(&format!("{key}{suffix}"));
        let greatest = self.condition().settings["capacity"].as_u64().unwrap_or(USUAL_GREATEST_LIMIT);
        let labels = code.labels.keys().map(String::as_str).chain([NO_LABEL]);
        let verdict = match code.gives {
            Answer::Flag => Field::choice(VERDICT_FIELD, FLAG_ANSWERS, &about("verdict")),
            Answer::Label => Field::choice(VERDICT_FIELD, labels, &about("verdict")),
            Answer::Limit => Field::number_or_none(VERDICT_FIELD, 0..=greatest, &about("verdict")),
        };
        let evidence = match self.assignment.codebook.evidence {
            Evidence::Sentence => Field::number_or_none(EVIDENCE_FIELD, 1..=sentences, &about("evidence_sentence")),
            Evidence::Words => Field::text(EVIDENCE_FIELD, QUOTE_WORDS, &about("evidence_words")),
        };
        [verdict, evidence]
    }
}

fn question(code: &Code) -> Vec<Text> {
    let label = |label: &str, means: &str| WORDING.fill("label", &[("label", &label), ("means", &means)]);
    let labels = code.labels.iter().map(|(name, about)| label(name, &about.means));
    let no_label = (code.gives == Answer::Label).then(|| label(NO_LABEL, &WORDING.get("no_label")));
    [WORDING.fill("question", &[("ask", &code.ask)])].into_iter().chain(labels).chain(no_label).collect()
}

/// Words that can neither leave their quotation, start a line of their own nor spell a chat template's `<|token|>`.
fn inert(words: &str) -> String {
    one_line(&words.replace('"', "'").replace('<', "< "))
}
