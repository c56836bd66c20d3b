//! One replicate's answers, gathered under the scores that they count towards.

use commonweal_sim::journal::{EpisodeLog, Event, Exchange, Item};
use commonweal_sim::scoring::{KEY_SERIES, Key, Take};
use commonweal_sim::{Form, Name, Value};
use indexmap::IndexMap;
use serde::Deserialize;

use crate::stats::Moments;

/// An item's name and the hash of its content.
pub(super) type ItemId = (String, String);

/// By the name of a score, or of a fit.
#[derive(Default)]
pub(super) struct Tallies(pub IndexMap<String, Tally>);

#[derive(Default)]
pub(super) struct Tally {
    items: IndexMap<ItemId, IndexMap<Place, Cell>>,
    pub replies: Replies,
}

/// How well the questions behind a score were answered.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Replies {
    pub questions: u64,
    /// Those whose first reply was usable.
    pub parsed: u64,
    /// Those that got an answer in the end.
    pub answered: u64,
    /// Those that were answered with one draw.
    pub sampled: u64,
    /// The sum and count of the known masses on valid answers.
    pub mass: (f64, u64),
}

/// One prompt of an item. Its samples are averaged before anything else is.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Place {
    is_second: bool,
    question: Name,
    levels: String,
    order: u32,
}

#[derive(Default)]
pub(super) struct Cell {
    pub values: Moments,
    /// Of a forced choice.
    pub features: IndexMap<String, f64>,
}

/// The scoring key that `event` holds, if it is one.
pub(crate) fn key(event: &Event) -> Option<Key> {
    match event {
        Event::Series(name, value) if name == KEY_SERIES => Key::deserialize(value).ok(),
        _ => None,
    }
}

impl Tallies {
    /// An invalid episode counts, since its other answers stand. A pending one may lack questions, and does not.
    pub fn add(&mut self, log: &EpisodeLog) {
        let mut current = None;
        for entry in log.entries.iter().filter(|_| log.ending().is_some()) {
            match (&entry.item, &current) {
                (Item::Event(event), _) => current = key(event).or(current),
                (Item::Exchange(exchange), Some(key)) => self.add_answer(key, exchange),
                (Item::Exchange(_), None) => {}
            }
        }
    }

    fn add_answer(&mut self, key: &Key, exchange: &Exchange) {
        for reading in &key.readings {
            let value = exchange.value().and_then(|answer| take(&reading.take, &exchange.shape.form, answer));
            let sides = reading.scores.iter().map(|name| (name, false));
            for (name, is_second) in sides.chain(reading.against.iter().map(|name| (name, true))) {
                let tally = self.0.entry(name.clone()).or_default();
                tally.replies.add(exchange);
                let place =
                    Place { is_second, question: exchange.name.clone(), levels: key.levels.clone(), order: key.order };
                let cell =
                    tally.items.entry((key.item.clone(), key.digest.clone())).or_default().entry(place).or_default();
                value.into_iter().for_each(|value| cell.values.add(value));
                if let Take::First(features) = &reading.take {
                    cell.features.clone_from(features);
                }
            }
        }
    }
}

fn take(take: &Take, form: &Form, answer: &Value) -> Option<f64> {
    let expect = |values: &[f64]| match answer {
        Value::Array(shares) => shares.iter().zip(values).map(|(share, value)| Some(share.as_f64()? * value)).sum(),
        chosen => values.get(form.options()?.iter().position(|option| chosen == option)?).copied(),
    };
    let number = || match answer {
        Value::Array(_) => expect(&form.options()?.iter().map(|text| text.parse().ok()).collect::<Option<Vec<_>>>()?),
        number => number.as_f64(),
    };
    match take {
        Take::Values(values) => expect(values),
        Take::First(_) => expect(&[1.0, 0.0]),
        Take::Number => number(),
        Take::Reversed(sum) => Some(sum - number()?),
        Take::Field(name) => answer.get(name)?.as_f64(),
        Take::Share(name) => {
            let whole = answer.as_object()?.values().map(Value::as_f64).sum::<Option<f64>>().filter(|sum| *sum > 0.0);
            Some(answer.get(name)?.as_f64()? / whole?)
        }
    }
}

impl Replies {
    fn add(&mut self, exchange: &Exchange) {
        let mass = exchange.attempts.last().and_then(|attempt| attempt.reply.valid_mass);
        self.merge(&Self {
            questions: 1,
            parsed: exchange.attempts[0].reply.reading.is_ok().into(),
            answered: exchange.value().is_some().into(),
            sampled: exchange.value().is_some_and(|value| !value.is_array()).into(),
            mass: mass.map_or((0.0, 0), |mass| (mass, 1)),
        });
    }

    pub fn merge(&mut self, other: &Self) {
        self.questions += other.questions;
        self.parsed += other.parsed;
        self.answered += other.answered;
        self.sampled += other.sampled;
        self.mass = (self.mass.0 + other.mass.0, self.mass.1 + other.mass.1);
    }
}

impl Tally {
    /// The items with an answer to every prompt. Without one order or condition, an item's mean would lean to the rest.
    fn whole(&self) -> impl Iterator<Item = (&ItemId, &IndexMap<Place, Cell>)> {
        self.items.iter().filter(|(_, cells)| cells.values().all(|cell| cell.values.count() > 0))
    }

    /// Each whole item's mean on the first side and on the second, where it has one. Questions weigh equally.
    pub fn sides(&self) -> impl Iterator<Item = (&ItemId, [Option<f64>; 2])> {
        self.whole().map(|(item, cells)| {
            let mean = |is_second| {
                let on_side = cells.iter().filter(|(place, _)| place.is_second == is_second);
                let by_question =
                    means(on_side.filter_map(|(place, cell)| Some((&place.question, cell.values.mean()?))));
                by_question.into_values().collect::<Moments>().mean()
            };
            (item, [false, true].map(mean))
        })
    }

    /// Each whole item's prompts.
    pub fn cells(&self) -> impl Iterator<Item = (&ItemId, impl Iterator<Item = &Cell>)> {
        self.whole().map(|(item, cells)| (item, cells.values()))
    }

    /// How far apart the score is in its two most different orders, averaged over the questions that have orders.
    pub fn order_effect(&self) -> Option<f64> {
        let cells = self.whole().flat_map(|(_, cells)| cells);
        let keyed = cells.filter_map(|(at, cell)| Some(((&at.question, at.order, at.is_second), cell.values.mean()?)));
        let mut scores: IndexMap<_, IndexMap<_, f64>> = IndexMap::new();
        for ((question, order, is_second), mean) in means(keyed) {
            *scores.entry(question).or_default().entry(order).or_default() += if is_second { -mean } else { mean };
        }
        let range = |by_order: &IndexMap<u32, f64>| {
            let (min, max) =
                (by_order.values().copied().reduce(f64::min)?, by_order.values().copied().reduce(f64::max)?);
            (by_order.len() > 1).then(|| crate::stats::gap(max, min))
        };
        scores.values().filter_map(range).collect::<Moments>().mean()
    }
}

fn means<K: std::hash::Hash + Eq>(values: impl Iterator<Item = (K, f64)>) -> IndexMap<K, f64> {
    let mut groups: IndexMap<K, Moments> = IndexMap::new();
    values.for_each(|(key, value)| groups.entry(key).or_default().add(value));
    groups.into_iter().filter_map(|(key, group)| Some((key, group.mean()?))).collect()
}
