//! Reading a journal, one episode at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;
use rayon::prelude::*;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::line::{FullLine, Header, Line, ReplyBody, SkimmedLine, TextId};
use super::{Attempt, Entry, EpisodeLog, Event, Exchange, FILE_NAME, FORMAT, Item, JournalError, Manifest, io_error};
use crate::{EpisodeId, Message, Prompt, Reply, Seat, Shape, Speaker, Text, Usage};

/// Episodes that are parsed at once, on all cores.
const READ_TOGETHER: usize = 32;

/// Consecutive lines that hold entries of one episode and of no other.
#[derive(Debug)]
struct Span {
    first_line: u64,
    start: u64,
    end: u64,
}

/// A run's record. It holds the distinct texts and where each episode lies, and reads episodes on demand.
#[derive(Debug)]
pub struct Journal {
    path: PathBuf,
    file: Mutex<File>,
    pub(super) manifest: Manifest,
    spans: HashMap<EpisodeId, Vec<Span>>,
    /// If it was joined from shards, each of them. They hold the episodes.
    pub(super) shards: Vec<Journal>,
    pub(super) texts: Vec<Text>,
    pub(super) shapes: Vec<(Shape, Text)>,
    /// The length of the file without a last line that was cut short.
    pub(super) whole_bytes: u64,
    pub(super) ends_with_line_break: bool,
}

impl Journal {
    /// Opens the run in `folder`, finished or not.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, JournalError> {
        let path = folder.as_ref().join(FILE_NAME);
        let file = File::open(&path).map_err(io_error(&path))?;
        let mut lines = BufReader::with_capacity(1 << 18, file.try_clone().map_err(io_error(&path))?);
        let mut line = Vec::new();
        lines.read_until(b'\n', &mut line).map_err(io_error(&path))?;
        let manifest =
            read_header(&line).map_err(|cause| JournalError::Damaged { path: path.clone(), line: 1, cause })?;
        let mut journal = Self {
            whole_bytes: line.len() as u64,
            ends_with_line_break: line.ends_with(b"\n"),
            ..Self::empty(path, file, manifest)
        };
        let mut latest = None;
        for number in 2.. {
            line.clear();
            if lines.read_until(b'\n', &mut line).map_err(io_error(&journal.path))? == 0 {
                break;
            }
            let (start, is_whole) = (journal.whole_bytes, line.ends_with(b"\n"));
            let span = Span { first_line: number, start, end: start + line.len() as u64 };
            if !line.trim_ascii().is_empty() {
                // The rest of an entry is parsed when its episode is read.
                let skimmed = skim_entry(&line).filter(|_| is_whole);
                match skimmed.map_or_else(|| serde_json::from_slice(&line), Ok) {
                    Ok(parsed) => journal.index(parsed, span, &mut latest),
                    Err(_) if !is_whole => break,
                    Err(error) => Err(json_cause(&error)),
                }
                .map_err(|cause| journal.damaged(number, cause))?;
            }
            journal.whole_bytes += line.len() as u64;
            journal.ends_with_line_break = is_whole;
            if !is_whole {
                break;
            }
        }
        Ok(journal)
    }

    pub(super) fn empty(path: PathBuf, file: File, manifest: Manifest) -> Self {
        Self {
            path,
            file: file.into(),
            manifest,
            spans: HashMap::default(),
            shards: Vec::new(),
            texts: Vec::new(),
            shapes: Vec::new(),
            whole_bytes: 0,
            ends_with_line_break: true,
        }
    }

    /// What was run.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The run's folder, or that of the first of its shards.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// For a fork, the run that it branched from. It has the same conditions and episodes.
    pub fn parent(&self) -> Result<Option<Self>, JournalError> {
        let is_fork = self.manifest.conditions.iter().any(|condition| !condition.branches.is_empty());
        let parents = self.parts().iter().map(|part| Self::open(part.folder().join(super::PARENT_FOLDER)));
        is_fork.then(|| Self::join(parents.collect::<Result<_, _>>()?)).transpose()
    }

    /// Every episode in canonical order. Those that have not started have no entries.
    pub fn episodes(&self) -> impl Iterator<Item = Result<EpisodeLog, JournalError>> {
        let mut ids = self.manifest.episode_ids();
        let batch = move || {
            let ids: Vec<_> = ids.by_ref().take(READ_TOGETHER).collect();
            (!ids.is_empty()).then(|| ids.into_par_iter().map(|id| self.episode(id)).collect::<Vec<_>>())
        };
        std::iter::from_fn(batch).flatten()
    }

    /// One episode.
    pub fn episode(&self, id: EpisodeId) -> Result<EpisodeLog, JournalError> {
        if let Some(shard) = self.shards.iter().find(|shard| shard.spans.contains_key(&id)) {
            return shard.episode(id);
        }
        let mut entries = Vec::new();
        let mut failures = BTreeMap::new();
        for span in self.spans.get(&id).into_iter().flatten() {
            let bytes = self.read(span).map_err(io_error(&self.path))?;
            let text = str::from_utf8(&bytes).map_err(|error| self.damaged(span.first_line, error.to_string()))?;
            for (number, line) in (span.first_line..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
                match serde_json::from_str::<FullLine>(line) {
                    Ok(Line::Reply(_, _, round, _) | Line::Event(_, _, round, _))
                        if !(1..=self.manifest.condition(id).outline.rounds).contains(&round) =>
                    {
                        Err(format!("there is no round {round}"))
                    }
                    Ok(Line::Reply(_, position, round, body)) => {
                        failures.remove(&position);
                        self.add_reply(id, &mut entries, position, round, body)
                    }
                    Ok(Line::Event(_, position, round, event)) => self
                        .resolve_event(id, event)
                        .and_then(|event| add(&mut entries, Entry { position, round, item: Item::Event(event) })),
                    Ok(Line::Failure(_, position, _, cause)) => {
                        failures.insert(position, cause);
                        Ok(())
                    }
                    Ok(Line::Text(..) | Line::Shape(..) | Line::Episodes(_)) => Ok(()),
                    Err(error) => Err(json_cause(&error)),
                }
                .map_err(|cause| self.damaged(number, cause))?;
            }
        }
        let log = EpisodeLog { id, entries, failure: failures.into_values().next() };
        // An episode ends only when all its entries are in, so a gap means that lines were lost.
        if log.ending().is_some() && has_gap(&log) {
            let cause = format!("lines of {} are missing", self.manifest.describe(id));
            return Err(self.damaged(self.spans[&id][0].first_line, cause));
        }
        Ok(log)
    }

    fn index(&mut self, line: SkimmedLine, span: Span, latest: &mut Option<EpisodeId>) -> Result<(), String> {
        let in_turn = |id: u32, count: usize| match id as usize == count {
            true => Ok(()),
            false => Err(format!("number {id} stands where {count} should, so lines are missing or repeated")),
        };
        match line {
            Line::Text(id, text) => in_turn(id, self.texts.len()).map(|()| self.texts.push(text))?,
            Line::Shape(id, shape, instruction) => {
                shape.check()?;
                in_turn(id, self.shapes.len()).map(|()| self.shapes.push((*shape, instruction)))?;
            }
            Line::Episodes(episodes) => {
                self.manifest.episodes = episodes.max(self.manifest.episodes);
                self.manifest.check_size()?;
            }
            Line::Reply(id, ..) | Line::Event(id, ..) | Line::Failure(id, ..) => {
                if !self.manifest.holds(id) {
                    return Err("its episode is not one of this run's".into());
                }
                let spans = self.spans.entry(id).or_insert_with(|| Vec::with_capacity(1));
                match spans.last_mut() {
                    Some(last) if *latest == Some(id) => last.end = span.end,
                    _ => spans.push(span),
                }
                *latest = Some(id);
            }
        }
        Ok(())
    }

    fn read(&self, span: &Span) -> std::io::Result<Vec<u8>> {
        let mut bytes = vec![0; (span.end - span.start) as usize];
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(span.start))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn add_reply(
        &self,
        id: EpisodeId,
        entries: &mut Vec<Entry>,
        position: u32,
        round: u32,
        body: ReplyBody,
    ) -> Result<(), String> {
        let (shape, instruction) =
            self.shapes.get(body.shape as usize).ok_or_else(|| format!("there is no shape {}", body.shape))?;
        if body.usage.is_some_and(|usage| usage.input.max(usage.output) > Usage::MAX_TOKENS) {
            return Err("its count of tokens is impossible".into());
        }
        let reading = match body.problem {
            Some(problem) => Err(problem.into_owned()),
            // Scenarios and tables take it for a valid answer.
            None => {
                Ok(shape.admit(body.value.into_owned()).map_err(|cause| format!("its value is no answer: {cause}"))?)
            }
        };
        let (text, readings) = (body.text.into_owned(), body.readings.into_owned());
        let reply = Reply { text, reading, valid_mass: body.valid_mass, usage: body.usage, readings };
        let complaint = body.complaint.map(|text| self.text(text)).transpose()?;
        let attempt = Attempt { instruction: instruction.clone(), complaint, reply };
        if body.attempt > 1 {
            let place = entries.binary_search_by_key(&position, |entry| entry.position);
            return match place.ok().map(|place| &mut entries[place]) {
                Some(Entry { item: Item::Exchange(earlier), .. })
                    if earlier.attempts.len() + 1 == body.attempt as usize && earlier.value().is_none() =>
                {
                    earlier.attempts.push(attempt);
                    Ok(())
                }
                _ => Err(format!("attempt {} does not follow an unusable reply", body.attempt)),
            };
        }
        if let Some(highest) = body.prompt.iter().flat_map(|(_, lines)| lines).max() {
            self.text(*highest)?;
        }
        let message = |(role, lines): &(_, Vec<TextId>)| Message {
            role: *role,
            lines: lines.iter().map(|line| self.texts[*line as usize].clone()).collect(),
        };
        let exchange = Exchange {
            seat: self.seat(id, body.seat)?,
            name: body.name.into_owned().into(),
            index: body.index,
            prompt: Prompt { messages: body.prompt.iter().map(message).collect() },
            shape: shape.clone(),
            attempts: vec![attempt],
        };
        add(entries, Entry { position, round, item: Item::Exchange(exchange) })
    }

    fn resolve_event(&self, id: EpisodeId, event: Event<TextId>) -> Result<Event, String> {
        if let Event::Said { by: Speaker::Seat(seat), .. } | Event::Joined(seat) | Event::Left(seat) = event {
            self.seat(id, seat)?;
        }
        if let Event::Said { to: Some(audience), .. } = &event {
            audience.iter().try_for_each(|seat| self.seat(id, *seat).map(drop))?;
        }
        event.map_text(|text| self.text(text))
    }

    fn seat(&self, id: EpisodeId, seat: Seat) -> Result<Seat, String> {
        if seat.0 < self.manifest.condition(id).seats.len() {
            Ok(seat)
        } else {
            Err(format!("there is no seat {}", seat.0))
        }
    }

    fn text(&self, id: TextId) -> Result<Text, String> {
        self.texts.get(id as usize).cloned().ok_or_else(|| format!("there is no text {id}"))
    }

    fn damaged(&self, line: u64, cause: String) -> JournalError {
        JournalError::Damaged { path: self.path.clone(), line, cause }
    }
}

/// The episode of a reply or an event as we write one, from the start of its line alone.
fn skim_entry(line: &[u8]) -> Option<SkimmedLine> {
    let rest = line.strip_prefix(br#"{"reply":["#).or_else(|| line.strip_prefix(br#"{"event":["#))?;
    let id = EpisodeId::deserialize(&mut serde_json::Deserializer::from_slice(rest)).ok()?;
    Some(Line::Event(id, 0, 0, IgnoredAny))
}

fn has_gap(log: &EpisodeLog) -> bool {
    log.entries.last().is_some_and(|last| last.position as usize + 1 != log.entries.len())
}

fn add(entries: &mut Vec<Entry>, entry: Entry) -> Result<(), String> {
    let place = entries.partition_point(|earlier| earlier.position < entry.position);
    if entries.get(place).is_some_and(|later| later.position == entry.position) {
        return Err(format!("position {} is repeated", entry.position));
    }
    entries.insert(place, entry);
    Ok(())
}

fn read_header(line: &[u8]) -> Result<Manifest, String> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let not_a_journal = |error| format!("this is not the start of a commonweal journal: {}", json_cause(&error));
    let Version { format } = serde_json::from_slice(line).map_err(not_a_journal)?;
    if format != FORMAT {
        return Err(format!(
            "the journal has format {format}, and this release reads format {FORMAT}; upgrade commonweal"
        ));
    }
    let Header { manifest, .. } = serde_json::from_slice(line).map_err(not_a_journal)?;
    manifest.check()?;
    Ok(manifest)
}

/// serde's message, without its line number, which counts within one line of ours.
fn json_cause(error: &serde_json::Error) -> String {
    error.to_string().replace(&format!(" at line {} column", error.line()), " at column")
}
