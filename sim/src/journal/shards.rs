//! The shards of one study, read as one journal.

use std::fs::File;

use super::{FILE_NAME, Journal, JournalError, Manifest, Shard, io_error};

impl Journal {
    /// Whether both are shards of one study.
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        let study = |journal: &Self| Manifest { shard: None, episodes: 0, ..journal.manifest.clone() };
        self.manifest.shard.is_some() && other.manifest.shard.is_some() && study(self) == study(other)
    }

    /// Reads shards as the whole study, in which the episodes of a missing shard are pending.
    /// One journal stays as it is.
    ///
    /// # Panics
    /// If there is none.
    pub fn join(mut shards: Vec<Self>) -> Result<Self, JournalError> {
        if shards.len() == 1 {
            return Ok(shards.remove(0));
        }
        for (place, shard) in shards.iter().enumerate() {
            if let Some(cause) = shards[..place].iter().find_map(|earlier| shard.clash_with(earlier)) {
                return Err(JournalError::Conflict { path: shard.folder().into(), cause });
            }
        }
        let episodes = shards.iter().map(|shard| shard.manifest.episodes).max().unwrap_or(0);
        let manifest = Manifest { shard: None, episodes, ..shards[0].manifest.clone() };
        let path = shards[0].folder().join(FILE_NAME);
        let file = File::open(&path).map_err(io_error(&path))?;
        let mut whole = Self::empty(path, file, manifest);
        whole.shards = shards;
        Ok(whole)
    }

    /// The journal in each of its folders: its shards if it was joined, and otherwise itself.
    pub fn parts(&self) -> &[Self] {
        if self.shards.is_empty() { std::slice::from_ref(self) } else { &self.shards }
    }

    /// The shards of its study that it lacks.
    pub fn missing_shards(&self) -> Vec<Shard> {
        let held: Vec<_> = self.parts().iter().filter_map(|part| part.manifest.shard).collect();
        let count = held.first().map_or(0, |shard| shard.count);
        (1..=count).map(|index| Shard { index, count }).filter(|shard| !held.contains(shard)).collect()
    }

    fn clash_with(&self, earlier: &Self) -> Option<String> {
        let other = earlier.folder().display();
        match self.manifest.shard.zip(earlier.manifest.shard).filter(|_| self.is_sibling_of(earlier)) {
            None => Some(format!("this and {other} are not shards of one study")),
            Some((Shard { count, .. }, theirs)) if count != theirs.count => {
                Some(format!("this is one of {count} shards and {other} is one of {}, so they overlap", theirs.count))
            }
            Some((Shard { index, count }, theirs)) if index == theirs.index => {
                Some(format!("shard {index}/{count} is doubled: {other} holds it too"))
            }
            Some(_) => None,
        }
    }
}
