//! Appending to a journal.

use std::convert::Infallible;
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use serde::Serialize;
use serde_json::Value;

use super::line::{FullLine, Header, ReplyBody, ShapeId, TextId};
use super::{Event, FILE_NAME, FORMAT, Journal, JournalError, LockedFile, Manifest, io_error};
use crate::question::Query;
use crate::{EpisodeId, Reply, Role, Seat, Shape, Text};

/// The bytes of text that one generation of the table holds. Text unused for two generations is stored again.
const GENERATION_BYTES: usize = 8 << 20;
const MAX_SHAPES: usize = 10_000;
const BUFFER_BYTES: usize = 256 << 10;
/// What a power cut can lose. A wait for the disk after every reply would slow a run with many calls in flight.
const SYNC_INTERVAL: Duration = Duration::from_secs(2);

/// One attempt at a question, with its reply.
pub(crate) struct Answered<'a> {
    pub seat: Seat,
    pub index: u32,
    pub attempt: u32,
    pub query: &'a Query,
    pub complaint: Option<&'a Text>,
    pub reply: &'a Reply,
}

/// Holds the lock on a journal and appends whole lines to it.
pub(crate) struct Writer {
    path: PathBuf,
    file: LockedFile,
    buffer: Vec<u8>,
    texts: HashMap<Text, TextId>,
    older_texts: HashMap<Text, TextId>,
    text_bytes: usize,
    text_count: u32,
    /// Each with its instruction.
    shapes: HashMap<Arc<Shape>, (ShapeId, Text)>,
    shape_count: u32,
    /// Kept between replies to save its allocations.
    prompt: Vec<(Role, Vec<TextId>)>,
    /// Since when there has been something that is dear to make again and may not have reached the disk.
    at_risk_since: Option<Instant>,
}

impl Writer {
    /// Starts a journal in `folder`, or carries on the one there, which is returned too.
    pub fn open(
        folder: &Path,
        manifest: &Manifest,
        up_to_date: impl Fn(&Manifest) -> Manifest,
    ) -> Result<(Self, Option<Journal>), JournalError> {
        let path = folder.join(FILE_NAME);
        let conflict = |cause: String| JournalError::Conflict { path: path.clone(), cause };
        let file = LockedFile::open(&path, File::options().create(true).read(true).append(true))?;
        let commonweal = env!("CARGO_PKG_VERSION").into();
        let header = Header { format: FORMAT, commonweal, manifest: manifest.clone() };
        let header = serde_json::to_string(&header).expect("a manifest has string keys only") + "\n";
        // A file that holds no more than the start of this very header has nothing in it to lose.
        let mut start = Vec::new();
        (&*file).take(header.len() as u64).read_to_end(&mut start).map_err(io_error(&path))?;
        let is_new = start.len() < header.len() && header.as_bytes().starts_with(&start);
        let earlier = if is_new { None } else { Some(Journal::open(folder)?) };
        if let Some(obstacle) = earlier.as_ref().and_then(|journal| up_to_date(journal.manifest()).obstacle(manifest)) {
            return Err(conflict(format!("this is another run: {obstacle}. Choose another folder for the new one")));
        }
        let mut writer = Self {
            path,
            file,
            buffer: Vec::with_capacity(2 * BUFFER_BYTES),
            texts: HashMap::default(),
            older_texts: HashMap::default(),
            text_bytes: 0,
            text_count: 0,
            shapes: HashMap::default(),
            shape_count: 0,
            prompt: Vec::new(),
            at_risk_since: None,
        };
        match &earlier {
            Some(journal) => writer.carry_on(journal, manifest.episodes)?,
            None => writer.buffer.extend(&header.as_bytes()[start.len()..]),
        }
        writer.flush()?;
        Ok((writer, earlier))
    }

    fn carry_on(&mut self, journal: &Journal, episodes: u32) -> Result<(), JournalError> {
        // Drops a last line that was cut short when an earlier process died.
        self.file.set_len(journal.index.whole_bytes).map_err(io_error(&self.path))?;
        if !journal.index.ends_with_line_break {
            self.buffer.push(b'\n');
        }
        // Texts and shapes that are still in use are stored once more, which spares holding all the earlier ones.
        self.text_count = journal.index.texts.len() as u32;
        self.shape_count = journal.index.shapes.len() as u32;
        if episodes > journal.manifest().episodes {
            self.append(&FullLine::Episodes(episodes));
        }
        Ok(())
    }

    /// Gives the shape and the instruction that it recorded with the reply.
    pub fn reply(&mut self, id: EpisodeId, position: u32, round: u32, answered: &Answered) -> (Arc<Shape>, Text) {
        let Answered { seat, index, attempt, query, complaint, reply } = *answered;
        let mut prompt = std::mem::take(&mut self.prompt);
        prompt.resize_with(query.prompt.messages.len(), || (Role::User, Vec::new()));
        for ((role, lines), message) in prompt.iter_mut().zip(&query.prompt.messages) {
            *role = message.role;
            lines.clear();
            lines.extend(message.lines.iter().map(|line| self.text_id(line)));
        }
        let (shape, recorded) = self.shape_id(&query.shape);
        let body = ReplyBody {
            seat,
            name: (*query.name).into(),
            index,
            attempt,
            shape,
            prompt: prompt.as_slice().into(),
            complaint: complaint.map(|text| self.text_id(text)),
            text: reply.text.as_str().into(),
            value: std::borrow::Cow::Borrowed(reply.reading.as_ref().unwrap_or(&Value::Null)),
            problem: reply.reading.as_ref().err().map(Into::into),
            valid_mass: reply.valid_mass,
            usage: reply.usage,
            readings: std::borrow::Cow::Borrowed(&reply.readings),
        };
        self.append(&FullLine::Reply(id, position, round, body));
        self.prompt = prompt;
        recorded
    }

    pub fn event(&mut self, id: EpisodeId, position: u32, round: u32, event: Event) {
        let Ok(event) = event.map_text(|text| Ok::<_, Infallible>(self.text_id(&text)));
        self.append(&FullLine::Event(id, position, round, event));
    }

    pub fn failure(&mut self, id: EpisodeId, position: u32, round: u32, cause: String) {
        self.append(&FullLine::Failure(id, position, round, cause));
    }

    pub fn flush(&mut self) -> Result<(), JournalError> {
        let written = self.file.write_all(&self.buffer);
        // Never written twice: after a partial write, a second try would put a broken line in the middle.
        self.buffer.clear();
        written.map_err(io_error(&self.path))
    }

    pub fn flush_if_full(&mut self) -> Result<(), JournalError> {
        if self.buffer.len() < BUFFER_BYTES { Ok(()) } else { self.flush() }
    }

    /// Marks what was appended as worth a wait for the disk. A script's replies are not, as they cost nothing to redo.
    pub fn mark_dear(&mut self) {
        self.at_risk_since.get_or_insert_with(Instant::now);
    }

    /// Flushes, and waits for the disk if something dear has been at risk for long enough.
    pub fn sync_if_due(&mut self) -> Result<(), JournalError> {
        if self.at_risk_since.is_some_and(|since| since.elapsed() >= SYNC_INTERVAL) {
            self.sync()
        } else {
            self.flush()
        }
    }

    /// Flushes, and waits until all that is dear is on the disk. A network file system may say only now that it is full.
    pub fn sync(&mut self) -> Result<(), JournalError> {
        self.flush()?;
        self.at_risk_since.take().map_or(Ok(()), |_| self.file.sync_data().map_err(io_error(&self.path)))
    }

    fn append(&mut self, line: &impl Serialize) {
        serde_json::to_writer(&mut self.buffer, line).expect("journal lines have string keys only");
        self.buffer.push(b'\n');
    }

    fn text_id(&mut self, text: &Text) -> TextId {
        if let Some(id) = self.texts.get(text) {
            return *id;
        }
        let id = self.older_texts.get(text).copied().unwrap_or_else(|| {
            self.append(&FullLine::Text(self.text_count, text.clone()));
            self.text_count += 1;
            self.text_count - 1
        });
        self.text_bytes += text.len() + size_of::<(Text, TextId)>();
        if self.text_bytes > GENERATION_BYTES {
            self.older_texts = std::mem::take(&mut self.texts);
            self.text_bytes = 0;
        }
        self.texts.insert(text.clone(), id);
        id
    }

    fn shape_id(&mut self, shape: &Shape) -> (ShapeId, (Arc<Shape>, Text)) {
        if let Some((shared, (id, instruction))) = self.shapes.get_key_value(shape) {
            return (*id, (shared.clone(), instruction.clone()));
        }
        if self.shapes.len() == MAX_SHAPES {
            self.shapes.clear();
        }
        let (id, instruction) = (self.shape_count, Text::from(shape.instruction()));
        self.shape_count += 1;
        self.append(&FullLine::Shape(id, Box::new(shape.clone()), instruction.clone()));
        let shared = Arc::new(shape.clone());
        self.shapes.insert(shared.clone(), (id, instruction.clone()));
        (id, (shared, instruction))
    }
}

impl Drop for Writer {
    /// Keeps the replies that came before an error or a panic.
    fn drop(&mut self) {
        let _ = self.sync();
    }
}
