//! Reading a journal, one episode at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::decode::{Decoder, Flaw, Glossary};
use super::index::Index;
use super::{EpisodeLog, FILE_NAME, JournalError, Manifest, io_error};
use crate::EpisodeId;

/// Episodes that are parsed at once, on all cores.
const READ_TOGETHER: u64 = 16;
/// Fewer are, if they are so long that their lines would take more than this.
const BYTES_TOGETHER: u64 = 8 << 20;

/// A run's record. It knows where each episode lies, and reads episodes and their texts on demand.
#[derive(Debug)]
pub struct Journal {
    path: PathBuf,
    file: File,
    pub(super) manifest: Manifest,
    pub(super) index: Index,
    /// If it was joined from shards, each of them. They hold the episodes.
    pub(super) shards: Vec<Journal>,
    /// A thread takes one while it reads, since threads that share a text fight over its reference count.
    glossaries: Mutex<Vec<Glossary>>,
}

impl Journal {
    /// Opens the run in `folder`, finished or not.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, JournalError> {
        let path = folder.as_ref().join(FILE_NAME);
        let file = File::open(&path).map_err(io_error(&path))?;
        let (manifest, index) = Index::of(&file, &path)?;
        Ok(Self { index, ..Self::empty(path, file, manifest) })
    }

    pub(super) fn empty(path: PathBuf, file: File, manifest: Manifest) -> Self {
        Self { path, file, manifest, index: Index::default(), shards: Vec::new(), glossaries: Mutex::default() }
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
        self.episodes_among(self.manifest.episode_ids())
    }

    /// These episodes, in their order. A few are read ahead.
    pub fn episodes_among(
        &self,
        mut ids: impl Iterator<Item = EpisodeId>,
    ) -> impl Iterator<Item = Result<EpisodeLog, JournalError>> {
        let typical_bytes = self.parts().iter().map(|part| part.index.bytes_for_an_episode()).max().unwrap_or(0);
        let together = (BYTES_TOGETHER / typical_bytes.max(1)).clamp(1, READ_TOGETHER) as usize;
        let batch = move || {
            let ids: Vec<_> = ids.by_ref().take(together).collect();
            (!ids.is_empty()).then(|| ids.into_par_iter().map(|id| self.episode(id)).collect::<Vec<_>>())
        };
        std::iter::from_fn(batch).flatten()
    }

    /// One episode.
    pub fn episode(&self, id: EpisodeId) -> Result<EpisodeLog, JournalError> {
        if let Some(shard) = self.shards.iter().find(|shard| shard.index.has_started(id)) {
            return shard.episode(id);
        }
        let glossaries = || self.glossaries.lock().unwrap_or_else(PoisonError::into_inner);
        let mut glossary = glossaries().pop().unwrap_or_default();
        let read = Decoder::new(&self.file, &self.index, &self.manifest, &mut glossary, id).read();
        glossaries().push(glossary);
        read.map_err(|flaw| match flaw {
            Flaw::Io(cause) => io_error(&self.path)(cause),
            Flaw::At(offset, cause) => self.line_at(offset).map_or_else(io_error(&self.path), |line| {
                JournalError::Damaged { path: self.path.clone(), line, cause }
            }),
        })
    }

    /// The number of the line that holds this byte. Only an error needs it, so the index leaves it out.
    fn line_at(&self, offset: u64) -> io::Result<u64> {
        let mut lines = BufReader::new(File::open(&self.path)?.take(offset + 1));
        let mut number = 0;
        while lines.skip_until(b'\n')? > 0 {
            number += 1;
        }
        Ok(number)
    }
}
