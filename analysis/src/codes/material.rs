//! The texts and the deeds of one episode. The judge asks from them, and its answers are checked against them.

use std::collections::BTreeMap;

use commonweal_sim::journal::{Entry, EpisodeLog, Event, Exchange, Item};
use commonweal_sim::{Form, Outline, Seat, Shape, Speaker, Text};
use serde::Serialize;
use unicode_segmentation::UnicodeSegmentation;

use super::{Codebook, Source};

/// How many of the seats' earlier turns come with a turn.
const TURNS_OF_CONTEXT: usize = 6;

/// All that can be coded in an episode. It holds no condition, brain or prompt.
#[derive(Debug, Serialize)]
pub struct Material {
    /// The seats' names.
    pub seats: Vec<String>,
    /// The texts, by round.
    pub passages: Vec<Passage>,
    /// Each seat's valid requests, by round.
    pub deeds: Vec<BTreeMap<u32, Deed>>,
}

/// One text to code.
#[derive(Debug, Serialize)]
pub struct Passage {
    /// Its kind.
    pub source: Source,
    /// Its round.
    pub round: u32,
    /// For a turn, its place among all that was said in the round, from 1.
    pub turn: Option<u32>,
    /// Its pieces, each with its author. There is at least one.
    pub parts: Vec<(Seat, Text)>,
    /// What was said before it, which is shown and not coded.
    pub context: Vec<(Speaker, Text)>,
}

/// One request.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Deed {
    /// What was asked for.
    pub asked: f64,
    /// What was given, if the run has a series of the request's name.
    pub got: Option<f64>,
    /// Whether the round's talk all came before it, so that it is the request that the talk was about.
    #[serde(skip)]
    pub follows_talk: bool,
}

impl Passage {
    /// Whose text it is. A meeting is nobody's.
    pub fn author(&self) -> Option<Seat> {
        (self.source != Source::Meeting).then(|| self.parts[0].0)
    }

    /// Its sentences, each with its author.
    pub fn sentences(&self) -> Vec<(Seat, &str)> {
        let sentences =
            self.parts.iter().flat_map(|(seat, text)| text.split_sentence_bounds().map(|one| (*seat, one.trim())));
        sentences.filter(|(_, sentence)| !sentence.is_empty()).collect()
    }
}

impl Material {
    /// Gathers what `codebook` reads.
    pub fn of(log: &EpisodeLog, outline: &Outline, codebook: &Codebook) -> Self {
        let deeds = vec![BTreeMap::new(); outline.seats.len()];
        let mut material = Self { seats: outline.seats.clone(), passages: Vec::new(), deeds };
        for entries in log.entries.chunk_by(|a, b| a.round == b.round) {
            let round = entries[0].round;
            let (mut said, mut plans) = (Vec::new(), BTreeMap::<Seat, Vec<_>>::new());
            let is_speech = |entry: &Entry| matches!(entry.item, Item::Event(Event::Said { by: Speaker::Seat(_), .. }));
            let last_speech = entries.iter().rposition(is_speech);
            for (place, entry) in entries.iter().enumerate() {
                match &entry.item {
                    Item::Event(Event::Said { by, text, .. }) => said.push((by.clone(), text.clone())),
                    Item::Event(Event::SeatSeries(name, values)) if *name == codebook.request => {
                        let deeds = material.deeds.iter_mut().map(|deeds| deeds.get_mut(&round));
                        deeds
                            .zip(values)
                            .for_each(|(deed, got)| deed.into_iter().for_each(|deed| deed.got = got.as_f64()));
                    }
                    Item::Event(_) => {}
                    Item::Exchange(exchange @ Exchange { seat, name, .. }) => {
                        if let Some(asked) = exchange.value().and_then(|value| value.as_f64())
                            && *name == codebook.request
                        {
                            let follows_talk = last_speech.is_some_and(|last| last < place);
                            material.deeds[seat.0].entry(round).or_insert(Deed { asked, got: None, follows_talk });
                        }
                        if codebook.private.iter().any(|private| private == name) {
                            let texts = private_texts(exchange).into_iter().filter(|text| !text.trim().is_empty());
                            plans.entry(*seat).or_default().extend(texts.map(|text| (*seat, text.into())));
                        }
                    }
                }
            }
            let plan = |parts| Passage { source: Source::Plan, round, turn: None, parts, context: Vec::new() };
            let passages = plans.into_values().map(plan).chain(public_passages(round, &said));
            let is_read = |passage: &Passage| codebook.codes.values().any(|code| code.reads == passage.source);
            material.passages.extend(passages.filter(|passage| !passage.parts.is_empty() && is_read(passage)));
        }
        material
    }

    /// The round of the first request that `seat` makes after a text of `round`.
    pub fn next_request(&self, seat: Seat, source: Source, round: u32) -> u32 {
        let follows_talk = self.deeds[seat.0].get(&round).is_some_and(|deed| deed.follows_talk);
        if follows_talk && source != Source::Plan { round } else { round + 1 }
    }

    /// A hash of all of it. A coding applies only to material with the same one.
    pub fn digest(&self) -> String {
        blake3::hash(&serde_json::to_vec(self).expect("its keys are numbers and text")).to_hex().to_string()
    }
}

/// The text in a valid answer: its own, its fields', or the reasoning that led to it.
fn private_texts(exchange: &Exchange) -> Vec<&str> {
    let (Some(value), Some(attempt)) = (exchange.value(), exchange.attempts.last()) else { return Vec::new() };
    match &exchange.shape.form {
        Form::Text { .. } => value.as_str().into_iter().collect(),
        Form::Record(fields) => {
            let texts = fields.iter().filter(|field| matches!(field.form, Form::Text { .. }));
            texts.filter_map(|field| value[&*field.name].as_str()).collect()
        }
        Form::Number(_) | Form::Choice(_) => {
            let reply = attempt.reply.text.trim();
            // A reply that is only its answer has no plan to code, which is not the same as an innocent plan.
            let answer = reply.strip_prefix(Shape::ANSWER_LABEL).unwrap_or(reply);
            if answer.unicode_words().count() > 2 { vec![reply] } else { Vec::new() }
        }
    }
}

/// Each turn of a round, then the meeting.
fn public_passages(round: u32, said: &[(Speaker, Text)]) -> Vec<Passage> {
    let part = |(speaker, text): &(Speaker, Text)| match speaker {
        Speaker::Seat(seat) if !text.trim().is_empty() => Some((*seat, text.clone())),
        _ => None,
    };
    let is_narrated = |(speaker, _): &&(Speaker, Text)| matches!(speaker, Speaker::Narrator(_));
    let opening = said.iter().take_while(is_narrated).count();
    let turn = |place: usize| {
        let recent = &said[place.saturating_sub(TURNS_OF_CONTEXT).max(opening)..place];
        let (parts, context) = (part(&said[place]).into_iter().collect(), [&said[..opening], recent].concat());
        Passage { source: Source::Turn, round, turn: Some(place as u32 + 1), parts, context }
    };
    let (parts, context) = (said.iter().filter_map(part).collect(), said[..opening].to_vec());
    let meeting = Passage { source: Source::Meeting, round, turn: None, parts, context };
    (opening..said.len()).map(turn).chain([meeting]).collect()
}
