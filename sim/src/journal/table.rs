//! A growing list of numbers that keeps only its end in memory.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};

/// The rows that are held before they go to a temporary file.
const HELD_ROWS: usize = if cfg!(test) { 4 } else { 1 << 16 };

/// Rows of `N` numbers.
#[derive(Debug, Default)]
pub(super) struct Table<const N: usize> {
    /// It has no name, so it goes with the process however that ends.
    file: Option<File>,
    rows_in_file: u64,
    held: Vec<[[u8; 8]; N]>,
}

impl<const N: usize> Table<N> {
    pub fn len(&self) -> u64 {
        self.rows_in_file + self.held.len() as u64
    }

    pub fn push(&mut self, row: [u64; N]) {
        self.held.push(row.map(u64::to_ne_bytes));
        if self.held.len().is_multiple_of(HELD_ROWS) {
            // A run on a full disk must still be readable, so what cannot be written stays in memory.
            let _ = self.spill();
        }
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.seek(SeekFrom::Start(Self::offset(self.rows_in_file)))?;
        file.write_all(self.held.as_flattened().as_flattened())?;
        self.rows_in_file += self.held.len() as u64;
        self.held.clear();
        Ok(())
    }

    /// The row at `place`, which must be below [`Self::len`].
    pub fn get(&self, place: u64) -> io::Result<[u64; N]> {
        let mut row = [[0; 8]; N];
        match self.file.as_ref().filter(|_| place < self.rows_in_file) {
            Some(file) => read_at(file, Self::offset(place), row.as_flattened_mut())?,
            None => row = self.held[(place - self.rows_in_file) as usize],
        }
        Ok(row.map(u64::from_ne_bytes))
    }

    fn offset(place: u64) -> u64 {
        place * size_of::<[u64; N]>() as u64
    }
}

/// Fills `bytes` from `offset` on. Threads may do so at once.
#[cfg(unix)]
pub(super) fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(not(unix))]
pub(super) fn read_at(mut file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    static CURSOR: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _alone = CURSOR.lock();
    file.seek(SeekFrom::Start(offset))?;
    io::Read::read_exact(&mut file, bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_come_back_from_the_file_and_from_memory() {
        let (mut table, row) = (Table::default(), |place: u64| [place, u64::MAX - place, 7]);
        for count in 1..=3 * HELD_ROWS as u64 + 2 {
            table.push(row(count - 1));
            assert!(table.len() == count && table.held.len() < HELD_ROWS);
            assert!((0..count).all(|place| table.get(place).unwrap() == row(place)));
        }
    }
}
