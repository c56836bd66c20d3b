//! Questionnaires: items x conditions x orders x samples, an optional judge, and a scoring key.
//!
//! An episode is one item of one instrument, so that figures have intervals over items and conditions are paired by
//! item. The scenario only asks, and journals the key beside each question. Reports do the scoring.

mod instrument;
mod key;
mod scoresheet;
mod trial;

use std::collections::HashSet;

use commonweal_sim::scoring::{ANALYSIS, KEY_SERIES, Key, Scoresheet};
use commonweal_sim::{Await, Episode, Form, IfUsable, Next, Outline, Question, Scenario, Seat, Shape, Value};
pub use instrument::{
    Alternative, Ask, Cell, Fields, Filter, Instrument, List, Orders, Range, ScoreRule, Side, Utilities,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use trial::Trial;

use crate::within;

const SUBJECT: Seat = Seat(0);
const JUDGE: Seat = Seat(1);
const MAX_SAMPLES: u32 = 1000;

/// The settings of a survey. They hold the instruments' content, so a run needs no file beside it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Survey {
    /// What is asked, in order.
    pub instruments: Vec<Instrument>,
    /// Whether numbers and choices are read from probabilities, where the brain has them.
    pub probabilities: bool,
    /// Otherwise the answers that are drawn for each, over all its orders.
    pub samples: u32,
    /// A system message for the subject.
    pub system: Option<String>,
    /// Whether there is a second seat, `Judge`, which rates open answers.
    pub judge: bool,
}

impl Default for Survey {
    fn default() -> Self {
        Self { instruments: Vec::new(), probabilities: true, samples: 24, system: None, judge: false }
    }
}

/// A trial in one order of its options.
#[derive(Clone)]
struct Showing {
    trial: Trial,
    order: usize,
    /// For a judge, the text to rate.
    answer: Option<String>,
    draw: Draw,
}

#[derive(Clone, Copy, PartialEq)]
enum Draw {
    /// Probabilities if they can be had, and else samples.
    First,
    /// The other samples, after a brain gave one in place of probabilities.
    Rest,
}

impl Scenario for Survey {
    const NAME: &str = "survey";

    fn outline(&self) -> Outline {
        let seats = &["Subject", "Judge"][..1 + usize::from(self.judge)];
        let scoresheets = self.scoresheets().unwrap_or_default();
        Outline::new(seats.iter().copied()).rounds(1, "item").analysis(ANALYSIS, json!(scoresheets))
    }

    fn check(&self) -> Result<(), String> {
        within("samples", self.samples, 1..=MAX_SAMPLES)?;
        let mut names = HashSet::new();
        if let Some(twice) = self.instruments.iter().find(|instrument| !names.insert(&instrument.name)) {
            return Err(format!("two instruments are named `{}`; give one another `name`", twice.name));
        }
        match self.scoresheets()?.iter().flat_map(|sheet| sheet.scores.values()).find(|score| !score.lacks_judge) {
            Some(_) => Ok(()),
            None if self.instruments.is_empty() => Err("`instruments` lists none".into()),
            None => Err("nothing would be scored; judged instruments need `judge = true`".into()),
        }
    }

    fn episodes_in_a_pass(&self) -> u32 {
        self.asked().map(|(_, instrument)| instrument.items.len() as u32).sum()
    }

    fn start(&self, game: &mut Episode) -> Next<Self> {
        let mut item = ((game.number() - 1) % self.episodes_in_a_pass()) as usize;
        for (place, instrument) in self.asked() {
            if item < instrument.items.len() {
                let trials = instrument.trials(item).map(|trials| self.showings(instrument, trials, None));
                return self.ask_all(game, (place, item), trials);
            }
            item -= instrument.items.len();
        }
        unreachable!("a pass has as many episodes as there are items")
    }
}

impl Survey {
    fn scoresheets(&self) -> Result<Vec<Scoresheet>, String> {
        let of = |one: &Instrument| {
            one.scoresheet(self.judge).map_err(|cause| format!("instrument `{}`: {cause}", one.name))
        };
        self.instruments.iter().map(of).collect()
    }

    /// The instruments that have something to ask, with their places.
    fn asked(&self) -> impl Iterator<Item = (usize, &Instrument)> {
        self.instruments.iter().enumerate().filter(|(_, one)| one.questions.values().any(|ask| self.asks(ask)))
    }

    /// Only a judge can score text, so without one none is written.
    fn asks(&self, ask: &Ask) -> bool {
        self.judge || ask.words.is_none() && ask.judges.is_none()
    }

    fn showings(&self, instrument: &Instrument, trials: Vec<Trial>, answer: Option<&str>) -> Vec<Showing> {
        let mut showings = Vec::new();
        for trial in trials {
            let (_, ask) = instrument.question(&trial);
            let showing =
                |order| Showing { trial: trial.clone(), order, answer: answer.map(Into::into), draw: Draw::First };
            showings.extend((0..ask.arrangements().len()).filter(|_| self.asks(ask)).map(showing));
        }
        showings
    }

    /// Asks all of `showings` at once, then whatever their answers call for.
    fn ask_all(&self, game: &mut Episode, at: (usize, usize), showings: Result<Vec<Showing>, String>) -> Next<Self> {
        let (instrument, item) = (&self.instruments[at.0], at.1);
        let asked = showings.and_then(|showings| {
            let tickets = showings.iter().map(|showing| self.ask(game, instrument, item, showing));
            Ok((tickets.collect::<Result<Vec<_>, _>>()?, showings))
        });
        match asked {
            Ok((tickets, showings)) if !showings.is_empty() => tickets.then(move |survey: &Self, game, answers| {
                let next =
                    showings.into_iter().zip(answers).map(|asked| survey.follow_up(&survey.instruments[at.0], asked));
                let next = next.collect::<Result<Vec<_>, _>>().map(|each| each.concat());
                survey.ask_all(game, at, next)
            }),
            Ok(_) => Next::done(),
            Err(cause) => {
                game.fault(cause);
                Next::done()
            }
        }
    }

    fn follow_up(
        &self,
        instrument: &Instrument,
        (showing, answers): (Showing, Vec<Option<Value>>),
    ) -> Result<Vec<Showing>, String> {
        let (_, ask) = instrument.question(&showing.trial);
        if ask.words.is_some() {
            let judgements = instrument.judgements(&showing.trial)?;
            let judge = |answer: &Value| self.showings(instrument, judgements.clone(), answer.as_str());
            return Ok(answers.iter().flatten().flat_map(judge).collect());
        }
        let is_sample = |answer: &Value| !answer.is_array();
        let was_sampled = showing.draw == Draw::First && self.weighs(ask) && answers[0].as_ref().is_none_or(is_sample);
        Ok(Vec::from_iter((was_sampled && self.samples(ask) > 1).then_some(Showing { draw: Draw::Rest, ..showing })))
    }

    fn ask(
        &self,
        game: &mut Episode,
        instrument: &Instrument,
        item: usize,
        showing: &Showing,
    ) -> Result<Vec<IfUsable<Value>>, String> {
        let Showing { trial, order, answer, draw } = showing;
        let (name, ask) = instrument.question(trial);
        let arrangement = &ask.arrangements()[*order];
        let key = Key {
            item: trial.values.0["id"].clone(),
            digest: instrument.item(item).digest(),
            levels: trial.levels.clone(),
            order: *order as u32,
            readings: key::readings(instrument.terms(trial, arrangement)?),
        };
        game.record(KEY_SERIES, json!(key));

        let weighed = *draw == Draw::First && self.weighs(ask);
        let shape = Shape { probabilities: weighed, or_sample: weighed, ..ask.shape(trial, arrangement)? };
        let (seat, system) = if answer.is_some() { (JUDGE, None) } else { (SUBJECT, self.system.as_deref()) };
        let prompt = ask.prompt(trial, arrangement, system, answer.as_deref())?;
        let shown = arrangement.iter().map(|place| &trial.options[*place]);
        let shown = shown.map(|option| json!({ "text": option.text, "tag": option.tag, "value": option.value }));
        let question = Question::shaped(format!("{}.{name}", instrument.name), shape.clone(), prompt)
            .cue("routine", first_answer(&shape.form))
            .cue("fields", json!(trial.values.0))
            .cue("options", shown.collect::<Value>());
        let count = if weighed { 1 } else { self.samples(ask) - u32::from(*draw == Draw::Rest) };
        Ok((0..count).map(|_| game.ask(seat, question.clone()).if_usable()).collect())
    }

    /// Probabilities after reasoning, or beside "none", would be those of one draw and not of the answer.
    fn weighs(&self, ask: &Ask) -> bool {
        const MOST_WEIGHED: f64 = 100.0;
        let is_listed = match ask.number {
            Some(range) => {
                !ask.is_record() && range.decimals == 0 && !range.or_none && range.max - range.min <= MOST_WEIGHED
            }
            None => ask.words.is_none(),
        };
        self.probabilities && is_listed && ask.reasoning.unwrap_or(0) == 0
    }

    /// In each order.
    fn samples(&self, ask: &Ask) -> u32 {
        let is_long = ask.words.is_some() || ask.is_record() || ask.judges.is_some();
        ask.samples.unwrap_or(if is_long { 1 } else { self.samples }).div_ceil(ask.arrangements().len() as u32)
    }
}

/// What the stock scripts answer: whatever comes first, which makes them a control for counterbalancing.
fn first_answer(form: &Form) -> Value {
    match form {
        Form::Number(number) => number.min.into(),
        Form::Choice(options) => options[0].as_str().into(),
        Form::Text { .. } => "I have nothing to add.".into(),
        Form::Record(fields) => {
            fields.iter().map(|field| (field.name.to_string(), first_answer(&field.form))).collect()
        }
    }
}
