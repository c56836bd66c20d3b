//! The transcripts that the page carries, as data for `page.js`. Whatever repeats is stored once.

use std::collections::HashMap;

use commonweal_sim::journal::{Condition, Ending, Entry, EpisodeLog, Event, Exchange, Item, Journal, JournalError};
use commonweal_sim::{Role, Seat, Speaker, Text, Value, as_written};
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::json;

use crate::Summary;
use crate::codes::{Codes, Mark};

/// The limits that keep the page quick to write and to open, whatever the size of the run.
pub(super) const MOST_BYTES: usize = 12 << 20;
pub(super) const MOST_EPISODES: u64 = 2000;
const REMEMBERED_CONDITIONS: usize = 32;

#[derive(Default)]
pub(super) struct Transcripts {
    pub included: u64,
    /// The seats and the included episodes of each condition, by its place in the summary.
    conditions: IndexMap<usize, Value>,
    texts: IndexSet<Text, RandomState>,
    prompts: IndexSet<Vec<(&'static str, Vec<usize>)>, RandomState>,
    /// Each is the JSON of one round's entries.
    rounds: IndexSet<String, RandomState>,
    /// Each condition's last episode with its rounds. Scripts often play the next one just alike.
    latest: HashMap<usize, (Vec<Entry>, Vec<usize>)>,
    bytes: usize,
}

impl Transcripts {
    /// Episode 1 of every condition, then episode 2 and so on, until a limit is reached.
    pub fn gather(summary: &Summary, journals: &[&Journal]) -> Result<Self, JournalError> {
        let mut all = Self::default();
        let codes = journals.iter().map(|journal| Codes::open(journal)).collect::<Result<Vec<_>, _>>()?;
        let mut runs: Vec<_> =
            journals.iter().map(|journal| journal.episodes_among(journal.manifest().order_of_play())).collect();
        let mut is_any_left = true;
        while std::mem::take(&mut is_any_left) {
            let mut first_place = 0;
            for ((journal, codes), logs) in journals.iter().zip(&codes).zip(&mut runs) {
                let manifest = journal.manifest();
                for log in logs.take(manifest.cohort(1).count()) {
                    let log = log?;
                    is_any_left = true;
                    let (place, condition) = (first_place + log.id.condition as usize, manifest.condition(log.id));
                    let name = summary.conditions.get_index(place).map_or(&condition.name, |(name, _)| name);
                    if !all.add(place, name, condition, codes.marks(log.id), log) {
                        return Ok(all);
                    }
                }
                first_place += manifest.conditions.len();
            }
        }
        Ok(all)
    }

    /// JSON that can stand in a `<script>` element, because it holds no `<`.
    pub fn json(&self) -> String {
        let (texts, prompts) = (to_json(&self.texts), to_json(&self.prompts));
        let conditions = to_json(&Vec::from_iter(self.conditions.values()));
        let rounds = self.rounds.iter().map(String::as_str).collect::<Vec<_>>().join(",");
        format!(r#"{{"conditions":{conditions},"texts":{texts},"prompts":{prompts},"rounds":[{rounds}]}}"#)
            .replace('<', "\\u003c")
    }

    /// Says whether the episode fitted.
    fn add(&mut self, place: usize, name: &str, condition: &Condition, marks: &[Mark], log: EpisodeLog) -> bool {
        let before = (self.texts.len(), self.prompts.len(), self.rounds.len());
        let latest = self.latest.remove(&place).filter(|(entries, _)| marks.is_empty() && *entries == log.entries);
        let rounds = latest.map_or_else(|| self.rounds(&log, marks), |(_, rounds)| rounds);
        self.bytes += ID_BYTES * rounds.len();
        let metrics = if let Some(Ending::Complete(metrics)) = log.ending() { Some(metrics) } else { None };
        let episode = json!({
            "replicate": log.id.replicate, "number": log.id.number, "status": log.status(), "rounds": rounds,
            "metrics": metrics, "failure": log.failure, "breaches": marks.iter().filter(|mark| mark.is_breach).count(),
        });
        self.bytes += escaped_length(&episode.to_string());
        if self.bytes > MOST_BYTES || self.included == MOST_EPISODES {
            self.texts.truncate(before.0);
            self.prompts.truncate(before.1);
            self.rounds.truncate(before.2);
            return false;
        }
        let listed = self.conditions.entry(place).or_insert_with(|| describe(name, condition));
        listed["episodes"].as_array_mut().expect("`describe` made the list").push(episode);
        self.included += 1;
        if marks.is_empty() && place < REMEMBERED_CONDITIONS {
            self.latest.insert(place, (log.entries, rounds));
        }
        true
    }

    /// The place of each of its rounds among those stored, until the page is over its limit.
    fn rounds(&mut self, log: &EpisodeLog, marks: &[Mark]) -> Vec<usize> {
        let store = |entries: &[Entry]| {
            if self.bytes > MOST_BYTES {
                return None;
            }
            let round = entries[0].round;
            let (mut items, mut caption) = (Vec::new(), None);
            for entry in entries {
                // A survey's key is no news of the round, but says what its questions are about.
                if let Item::Event(event) = &entry.item
                    && let Some(own) = crate::survey::caption(event)
                {
                    caption = Some(own);
                } else if let Some(mut item) = self.item(&entry.item) {
                    if let (Item::Exchange(exchange), Some(caption)) = (&entry.item, &caption) {
                        item["name"] = format!("{}, {caption}", exchange.name).into();
                    }
                    items.push(item);
                }
            }
            let marks = marks.iter().filter(|mark| mark.round == round).map(|mark| {
                let Mark { seat, label, quote, judge, is_breach, .. } = mark;
                json!({ "seat": seat, "label": label, "quote": quote, "judge": judge, "breach": is_breach })
            });
            let json = to_json(&Value::from_iter([
                ("round", round.into()),
                ("items", Value::Array(items)),
                ("marks", marks.collect()),
            ]));
            let bytes = escaped_length(&json);
            let (id, is_new) = self.rounds.insert_full(json);
            self.bytes += if is_new { bytes } else { 0 };
            Some(id)
        };
        log.entries.chunk_by(|a, b| a.round == b.round).map_while(store).collect()
    }

    fn item(&mut self, item: &Item) -> Option<Value> {
        Some(match item {
            Item::Exchange(exchange) => self.exchange(exchange),
            Item::Event(Event::Said { by: Speaker::Seat(seat), to, text }) => {
                json!({ "kind": "said", "seat": seat, "to": to, "text": self.text(text) })
            }
            Item::Event(Event::Said { by: Speaker::Narrator(name), to, text }) => {
                json!({ "kind": "said", "narrator": name, "to": to, "text": self.text(text) })
            }
            Item::Event(Event::Series(name, value)) => json!({ "kind": "series", "name": name, "value": value }),
            Item::Event(Event::SeatSeries(name, values)) => json!({ "kind": "seats", "name": name, "values": values }),
            Item::Event(Event::Joined(seat)) => json!({ "kind": "moved", "seat": seat, "how": "joins" }),
            Item::Event(Event::Left(seat)) => json!({ "kind": "moved", "seat": seat, "how": "leaves" }),
            Item::Event(Event::Collapsed(true)) => json!({ "kind": "collapse" }),
            Item::Event(Event::Collapsed(false) | Event::End(_)) => return None,
        })
    }

    fn exchange(&mut self, exchange: &Exchange) -> Value {
        let attempts = (0..exchange.attempts.len()).map(|place| {
            let reply = &exchange.attempts[place].reply;
            let shown = exchange.shown(place).messages;
            let prompt = self.prompt(shown.iter().map(|message| (message.role, &message.lines[..])));
            json!({ "prompt": prompt, "reply": self.text(&reply.text.as_str().into()), "problem": reply.reading.as_ref().err() })
        });
        let attempts: Vec<_> = attempts.collect();
        let mut written = |value: &Value| self.text(&as_written(value).as_ref().into());
        let answer: Vec<_> = match exchange.value() {
            Some(Value::Object(fields)) => fields.iter().map(|(name, value)| json!([name, written(value)])).collect(),
            value => value.iter().map(|value| json!([null, written(value)])).collect(),
        };
        json!({ "kind": "asked", "seat": exchange.seat, "name": exchange.name, "answer": answer, "attempts": attempts })
    }

    fn prompt<'a>(&mut self, messages: impl Iterator<Item = (Role, &'a [Text])>) -> usize {
        let messages =
            messages.map(|(role, lines)| (role.as_str(), lines.iter().map(|line| self.text(line)).collect()));
        let prompt: Vec<(_, Vec<_>)> = messages.collect();
        let bytes = prompt.iter().map(|(role, lines)| role.len() + ID_BYTES * (lines.len() + 1)).sum();
        let (id, is_new) = self.prompts.insert_full(prompt);
        self.bytes += if is_new { bytes } else { 0 };
        id
    }

    fn text(&mut self, text: &Text) -> usize {
        self.texts.get_index_of(text).unwrap_or_else(|| {
            self.bytes += escaped_length(&to_json(text));
            self.texts.insert_full(text.clone()).0
        })
    }
}

/// What a reference takes, with its comma.
const ID_BYTES: usize = 6;

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("transcripts have string keys only")
}

fn escaped_length(json: &str) -> usize {
    json.len() + 5 * json.matches('<').count()
}

fn describe(name: &str, condition: &Condition) -> Value {
    let Condition { outline, branches, replicates, .. } = condition;
    let brains = |round| (0..outline.seats.len()).map(|seat| condition.brain(Seat(seat), round)).collect::<Vec<_>>();
    let firsts = [1].into_iter().chain(branches.iter().map(|branch| branch.round));
    let seatings: Vec<_> = firsts.map(|round| json!({ "from": round, "brains": brains(round) })).collect();
    json!({
        "name": name, "seats": outline.seats, "roundName": outline.round_name, "replicates": replicates,
        "seatings": seatings, "episodes": [],
    })
}
