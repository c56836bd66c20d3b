//! Keeping a second process out of a run.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::ops::{Deref, DerefMut};
use std::path::Path;

use super::{JournalError, io_error};

/// One of a run's files, which nobody else can lock while this lives.
#[derive(Debug)]
pub struct LockedFile(File);

impl LockedFile {
    /// Opens the file at `path`, after making its folder.
    pub fn open(path: &Path, options: &OpenOptions) -> Result<Self, JournalError> {
        let folder = path.parent().unwrap_or(Path::new(""));
        fs::create_dir_all(folder).map_err(io_error(folder))?;
        let file = options.open(path).map_err(io_error(path))?;
        match file.try_lock() {
            Ok(()) => Ok(Self(file)),
            Err(TryLockError::Error(cause)) => Err(io_error(path)(cause)),
            Err(TryLockError::WouldBlock) => {
                Err(JournalError::Conflict { path: path.into(), cause: "another process is writing this run".into() })
            }
        }
    }
}

impl Deref for LockedFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl DerefMut for LockedFile {
    fn deref_mut(&mut self) -> &mut File {
        &mut self.0
    }
}

impl Drop for LockedFile {
    /// Closing is not enough while a child process that is just starting still shares the file.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn the_lock_ends_with_its_holder_though_the_file_is_still_shared() {
        let folder = tempfile::tempdir().unwrap();
        let open = || LockedFile::open(&folder.path().join("run/file"), File::options().create(true).append(true));
        let held = open().unwrap();
        let _shared = held.try_clone().unwrap();
        assert!(open().unwrap_err().to_string().contains("another process"));
        drop(held);
        open().unwrap();
    }
}
