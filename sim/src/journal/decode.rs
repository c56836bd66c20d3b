//! From an episode's lines to its log, checking each against the manifest.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::index::Index;
use super::line::{FullLine, Line, ReplyBody, ShapeId, TextId, json_cause};
use super::table::{Table, read_at};
use super::{Attempt, Ending, Entry, EpisodeLog, Event, Exchange, Item, Manifest};
use crate::{EpisodeId, Message, Outline, Prompt, Reply, Seat, Shape, Speaker, Text, Usage};

/// What a glossary may carry from one episode to the next.
const KEPT_BYTES: usize = 1 << 20;

/// The texts and shapes that were read lately. Any other is read from the file again.
#[derive(Debug, Default)]
pub(super) struct Glossary {
    texts: HashMap<TextId, Text>,
    shapes: HashMap<ShapeId, (Arc<Shape>, Text)>,
    bytes: usize,
}

/// Why an episode cannot be read.
pub(super) enum Flaw {
    Io(io::Error),
    /// The line that starts at this byte is damaged.
    At(u64, String),
}

impl From<io::Error> for Flaw {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// One episode that is being read.
pub(super) struct Decoder<'a> {
    file: &'a File,
    index: &'a Index,
    manifest: &'a Manifest,
    glossary: &'a mut Glossary,
    id: EpisodeId,
    entries: Vec<Entry>,
    /// Where the line in hand starts.
    offset: u64,
}

impl<'a> Decoder<'a> {
    pub fn new(
        file: &'a File,
        index: &'a Index,
        manifest: &'a Manifest,
        glossary: &'a mut Glossary,
        id: EpisodeId,
    ) -> Self {
        if glossary.bytes > KEPT_BYTES {
            *glossary = Glossary::default();
        }
        Self { file, index, manifest, glossary, id, entries: Vec::new(), offset: 0 }
    }

    pub fn read(mut self) -> Result<EpisodeLog, Flaw> {
        let (mut failures, mut first_entry) = (BTreeMap::new(), None);
        for span in self.index.spans(self.id)? {
            self.offset = span.start;
            for line in self.lines(span)?.split_inclusive('\n') {
                if !line.trim_ascii().is_empty() {
                    self.take(line, &mut failures)?;
                }
                first_entry = first_entry.or((!self.entries.is_empty()).then_some(self.offset));
                self.offset += line.len() as u64;
            }
        }
        let log = EpisodeLog { id: self.id, entries: self.entries, failure: failures.into_values().next() };
        // An episode ends only when all its entries are in, so a gap means that lines were lost.
        let has_gap = log.entries.last().is_some_and(|last| last.position as usize + 1 != log.entries.len());
        match first_entry.filter(|_| has_gap && log.ending().is_some()) {
            Some(offset) => Err(Flaw::At(offset, format!("lines of {} are missing", self.manifest.describe(log.id)))),
            None => Ok(log),
        }
    }

    fn lines(&self, span: Range<u64>) -> Result<String, Flaw> {
        let mut bytes = vec![0; (span.end - span.start) as usize];
        read_at(self.file, span.start, &mut bytes)?;
        String::from_utf8(bytes)
            .map_err(|error| Flaw::At(span.start + error.utf8_error().valid_up_to() as u64, "it is not UTF-8".into()))
    }

    fn take(&mut self, line: &str, failures: &mut BTreeMap<u32, String>) -> Result<(), Flaw> {
        match parse(line, self.offset)? {
            Line::Reply(_, _, round, _) | Line::Event(_, _, round, _)
                if !(1..=self.outline().rounds).contains(&round) =>
            {
                Err(self.flaw(format!("there is no round {round}")))
            }
            Line::Reply(_, position, round, body) => {
                failures.remove(&position);
                self.add_reply(position, round, body)
            }
            Line::Event(_, position, round, event) => {
                self.check_event(&event)?;
                let item = Item::Event(event.map_text(|text| self.text(text))?);
                self.add(Entry { position, round, item })
            }
            Line::Failure(_, position, _, cause) => {
                failures.insert(position, cause);
                Ok(())
            }
            definition => {
                self.glossary.learn(definition, line.len());
                Ok(())
            }
        }
    }

    fn add_reply(&mut self, position: u32, round: u32, body: ReplyBody) -> Result<(), Flaw> {
        let (shape, instruction) = self.shape(body.shape)?;
        if body.usage.is_some_and(|usage| usage.input.max(usage.output) > Usage::MAX_TOKENS) {
            return Err(self.flaw("its count of tokens is impossible".into()));
        }
        let reading = match body.problem {
            Some(problem) => Err(problem.into_owned()),
            // Scenarios and tables take it for a valid answer.
            None => Ok(shape
                .admit(body.value.into_owned())
                .map_err(|cause| self.flaw(format!("its value is no answer: {cause}")))?),
        };
        let (text, readings) = (body.text.into_owned(), body.readings.into_owned());
        let reply = Reply { text, reading, valid_mass: body.valid_mass, usage: body.usage, readings };
        let complaint = body.complaint.map(|text| self.text(text)).transpose()?;
        let attempt = Attempt { instruction, complaint, reply };
        if body.attempt > 1 {
            let place = self.entries.binary_search_by_key(&position, |entry| entry.position);
            return match place.ok().map(|place| &mut self.entries[place]) {
                Some(Entry { item: Item::Exchange(earlier), .. })
                    if earlier.attempts.len() + 1 == body.attempt as usize && earlier.value().is_none() =>
                {
                    earlier.attempts.push(attempt);
                    Ok(())
                }
                _ => Err(self.flaw(format!("attempt {} does not follow an unusable reply", body.attempt))),
            };
        }
        let mut messages = Vec::with_capacity(body.prompt.len());
        for (role, ids) in body.prompt.iter() {
            let mut lines = Vec::with_capacity(ids.len());
            ids.iter().try_for_each(|id| self.text(*id).map(|text| lines.push(text)))?;
            messages.push(Message { role: *role, lines });
        }
        self.check_seat(body.seat)?;
        let (name, prompt) = (body.name.into_owned().into(), Prompt { messages });
        let exchange = Exchange { seat: body.seat, name, index: body.index, prompt, shape, attempts: vec![attempt] };
        self.add(Entry { position, round, item: Item::Exchange(exchange) })
    }

    fn add(&mut self, entry: Entry) -> Result<(), Flaw> {
        let place = match self.entries.last() {
            Some(last) if last.position >= entry.position => {
                self.entries.binary_search_by_key(&entry.position, |other| other.position).err()
            }
            _ => Some(self.entries.len()),
        };
        let place = place.ok_or_else(|| self.flaw(format!("position {} is repeated", entry.position)))?;
        self.entries.insert(place, entry);
        Ok(())
    }

    fn check_event(&self, event: &Event<TextId>) -> Result<(), Flaw> {
        match event {
            Event::Said { by, to, .. } => {
                let speaker = if let Speaker::Seat(seat) = by { Some(seat) } else { None };
                to.iter().flatten().chain(speaker).try_for_each(|seat| self.check_seat(*seat))
            }
            Event::Joined(seat) | Event::Left(seat) => self.check_seat(*seat),
            Event::End(Ending::Complete(values)) => values.iter().try_for_each(|(name, value)| {
                let metric = self.outline().metrics.iter().find(|metric| metric.name == *name);
                // A mean of values at a bound can pass it by rounding.
                let near = [1.0, 1.0 - 1e-9, 1.0 + 1e-9].map(|factor| value * factor);
                match metric.is_some_and(|metric| near.into_iter().any(|value| metric.allows(value))) {
                    true => Ok(()),
                    false => Err(self.flaw(format!("no metric `{name}` can be {value}"))),
                }
            }),
            Event::Series(..) | Event::SeatSeries(..) | Event::Collapsed(_) | Event::End(Ending::Invalid) => Ok(()),
        }
    }

    fn check_seat(&self, Seat(seat): Seat) -> Result<(), Flaw> {
        if seat < self.outline().seats.len() { Ok(()) } else { Err(self.flaw(format!("there is no seat {seat}"))) }
    }

    fn text(&mut self, id: TextId) -> Result<Text, Flaw> {
        if let Some(text) = self.glossary.texts.get(&id) {
            return Ok(text.clone());
        }
        self.look_up(&self.index.texts, id)?;
        self.glossary.texts.get(&id).cloned().ok_or_else(|| self.flaw(format!("there is no text {id}")))
    }

    fn shape(&mut self, id: ShapeId) -> Result<(Arc<Shape>, Text), Flaw> {
        if !self.glossary.shapes.contains_key(&id) {
            self.look_up(&self.index.shapes, id)?;
        }
        self.glossary.shapes.get(&id).cloned().ok_or_else(|| self.flaw(format!("there is no shape {id}")))
    }

    /// Has the glossary learn the line of `table` with this number, if there is one.
    fn look_up(&mut self, table: &Table<2>, id: u32) -> Result<(), Flaw> {
        if u64::from(id) < table.len() {
            let [start, end] = table.get(id.into())?;
            let line = self.lines(start..end)?;
            self.glossary.learn(parse(&line, start)?, line.len());
        }
        Ok(())
    }

    fn outline(&self) -> &'a Outline {
        &self.manifest.condition(self.id).outline
    }

    fn flaw(&self, cause: String) -> Flaw {
        Flaw::At(self.offset, cause)
    }
}

fn parse(line: &str, offset: u64) -> Result<FullLine<'_>, Flaw> {
    serde_json::from_str(line.trim_ascii_end()).map_err(|error| Flaw::At(offset, json_cause(&error)))
}

impl Glossary {
    fn learn(&mut self, line: FullLine, bytes: usize) {
        self.bytes += bytes + size_of::<(TextId, Text)>();
        match line {
            Line::Text(id, text) => drop(self.texts.insert(id, text)),
            Line::Shape(id, shape, instruction) => drop(self.shapes.insert(id, (shape.into(), instruction))),
            _ => {}
        }
    }
}
