//! Writing files without losing any.

use std::fs;
use std::path::Path;

use commonweal_sim::journal::JournalError;

/// Writes a file of a run whole or not at all.
pub(crate) fn replace_file(path: &Path, text: &str) -> Result<(), JournalError> {
    let partial = path.with_extension(format!("partial-{}", std::process::id()));
    // A resume on a full disk gets further if it does not need to write what is there already.
    if fs::read(path).is_ok_and(|held| held == text.as_bytes()) {
        return Ok(());
    }
    fs::write(&partial, text).and_then(|()| fs::rename(&partial, path)).map_err(|cause| {
        let _ = fs::remove_file(&partial);
        JournalError::Io { path: path.into(), cause }
    })
}

/// Makes the folder `to`, with all the files of `from` or not at all.
pub(crate) fn copy_files(from: &Path, to: &Path) -> Result<(), JournalError> {
    let copy = || {
        let partial = tempfile::tempdir_in(from.join(".."))?;
        let inner = partial.path().join("copy");
        fs::create_dir(&inner)?;
        for entry in from.read_dir()?.flatten().filter(|entry| entry.path().is_file()) {
            fs::copy(entry.path(), inner.join(entry.file_name()))?;
        }
        fs::rename(inner, to)
    };
    copy().map_err(|cause| JournalError::Io { path: to.into(), cause })
}

/// Whether both paths lead to one file that exists.
#[cfg(feature = "local")]
pub(crate) fn is_same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}
