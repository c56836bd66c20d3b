//! Where each episode, text and shape lies in a journal, from one pass that keeps none of them.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::path::Path;

use foldhash::HashMap;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::line::{Header, Line, SkimmedLine, json_cause};
use super::table::Table;
use super::{FORMAT, JournalError, Manifest, io_error};
use crate::EpisodeId;

/// In place of the span before an episode's first.
const NO_SPAN: u64 = u64::MAX;

/// Its memory grows with the episodes alone, by one entry for each.
#[derive(Debug, Default)]
pub(super) struct Index {
    /// Each started episode's last row of `spans`.
    last_spans: HashMap<EpisodeId, u64>,
    /// The start and end of consecutive lines that hold entries of one episode, and its span before that.
    /// A span takes in the texts and shapes just before it, which its entries are the first to use.
    spans: Table<3>,
    /// The start and end of each `text` line.
    pub texts: Table<2>,
    /// The start and end of each `shape` line.
    pub shapes: Table<2>,
    /// The length of the file without a last line that was cut short.
    pub whole_bytes: u64,
    pub ends_with_line_break: bool,
}

/// An index that is being made.
struct Scan {
    index: Index,
    manifest: Manifest,
    /// The episode of the latest entry, and its span so far.
    open: Option<(EpisodeId, Range<u64>)>,
    /// How that entry spelled its episode.
    spelled: Vec<u8>,
    next_span_start: u64,
}

impl Index {
    /// Reads the header, and skims the rest. The bodies of entries are checked when their episode is read.
    pub fn of(file: &File, path: &Path) -> Result<(Manifest, Self), JournalError> {
        let damaged = |line, cause| JournalError::Damaged { path: path.into(), line, cause };
        let (mut reader, mut line) = (BufReader::with_capacity(1 << 18, file), Vec::new());
        let length = reader.read_until(b'\n', &mut line).map_err(io_error(path))? as u64;
        let mut scan = Scan {
            index: Self { whole_bytes: length, ends_with_line_break: line.ends_with(b"\n"), ..Self::default() },
            manifest: read_header(&line).map_err(|cause| damaged(1, cause))?,
            open: None,
            spelled: Vec::new(),
            next_span_start: length,
        };
        let mut number = 1;
        let mut take = |line: &[u8]| {
            number += 1;
            scan.take(line).map_err(|cause| damaged(number, cause))
        };
        while line.ends_with(b"\n") {
            // Only a line that runs past the buffer's end is copied.
            let (held, mut start) = (reader.fill_buf().map_err(io_error(path))?, 0);
            for end in memchr::memchr_iter(b'\n', held) {
                take(&held[std::mem::replace(&mut start, end + 1)..=end])?;
            }
            reader.consume(start);
            line.clear();
            if reader.read_until(b'\n', &mut line).map_err(io_error(path))? > 0 {
                take(&line)?;
            }
        }
        scan.close_span();
        Ok((scan.manifest, scan.index))
    }

    /// The mean over those that have started.
    pub fn bytes_for_an_episode(&self) -> u64 {
        self.whole_bytes / self.last_spans.len().max(1) as u64
    }

    pub fn has_started(&self, id: EpisodeId) -> bool {
        self.last_spans.contains_key(&id)
    }

    /// The parts of the file that hold an episode, in order.
    pub fn spans(&self, id: EpisodeId) -> io::Result<Vec<Range<u64>>> {
        let (mut spans, mut place) = (Vec::new(), self.last_spans.get(&id).copied().unwrap_or(NO_SPAN));
        while place != NO_SPAN {
            let [start, end, before] = self.spans.get(place)?;
            spans.push(start..end);
            place = before;
        }
        spans.reverse();
        Ok(spans)
    }
}

impl Scan {
    fn take(&mut self, line: &[u8]) -> Result<(), String> {
        let (start, is_whole) = (self.index.whole_bytes, line.ends_with(b"\n"));
        let extent = [start, start + line.len() as u64];
        match self.skim(line).filter(|_| is_whole) {
            Some(id) => self.entry(id, extent[1])?,
            None if line.trim_ascii().is_empty() => {}
            None => match serde_json::from_slice(line) {
                Ok(parsed) => self.other(parsed, extent)?,
                Err(_) if !is_whole => return Ok(()),
                Err(error) => return Err(json_cause(&error)),
            },
        }
        (self.index.whole_bytes, self.index.ends_with_line_break) = (extent[1], is_whole);
        Ok(())
    }

    /// The episode of a reply or an event as we write one, from the start of its line alone.
    fn skim(&mut self, line: &[u8]) -> Option<EpisodeId> {
        let rest = line.strip_prefix(br#"{"reply":["#).or_else(|| line.strip_prefix(br#"{"event":["#))?;
        if let Some((id, _)) =
            self.open.as_ref().filter(|_| !self.spelled.is_empty() && rest.starts_with(&self.spelled))
        {
            return Some(*id);
        }
        let id = EpisodeId::deserialize(&mut serde_json::Deserializer::from_slice(rest)).ok()?;
        rest[..=memchr::memchr(b']', rest)?].clone_into(&mut self.spelled);
        Some(id)
    }

    fn other(&mut self, line: SkimmedLine, extent: [u64; 2]) -> Result<(), String> {
        let add = |table: &mut Table<2>, id: u32| match u64::from(id) == table.len() {
            true => {
                table.push(extent);
                Ok(())
            }
            false => Err(format!("number {id} stands where {} should, so lines are missing or repeated", table.len())),
        };
        match line {
            Line::Text(id, IgnoredAny) => add(&mut self.index.texts, id),
            Line::Shape(id, shape, _) => shape.check().and_then(|()| add(&mut self.index.shapes, id)),
            Line::Episodes(episodes) => {
                self.manifest.episodes = episodes.max(self.manifest.episodes);
                self.manifest.check_size()
            }
            Line::Reply(id, ..) | Line::Event(id, ..) | Line::Failure(id, ..) => {
                self.spelled.clear();
                self.entry(id, extent[1])
            }
        }
    }

    fn entry(&mut self, id: EpisodeId, end: u64) -> Result<(), String> {
        match &mut self.open {
            Some((latest, span)) if *latest == id => span.end = end,
            _ if !self.manifest.holds(id) => return Err("its episode is not one of this run's".into()),
            _ => {
                self.close_span();
                self.open = Some((id, self.next_span_start..end));
            }
        }
        Ok(())
    }

    fn close_span(&mut self) {
        let Some((id, span)) = self.open.take() else { return };
        let Index { last_spans, spans, .. } = &mut self.index;
        let before = last_spans.insert(id, spans.len());
        spans.push([span.start, span.end, before.unwrap_or(NO_SPAN)]);
        self.next_span_start = span.end;
    }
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
