//! What can go wrong, sorted by who has to act.

use std::fmt;
use std::io::ErrorKind;

use commonweal_analysis::OutputError;
use commonweal_sim::driver::RunError;
use commonweal_sim::journal::JournalError;

/// Why a command stopped.
#[derive(thiserror::Error)]
pub enum Error {
    /// Bad usage or input. The exit status is 2.
    #[error("{0}")]
    Input(String),
    /// The work failed or is incomplete. The exit status is 1.
    #[error("{0}")]
    Failed(String),
    /// Whoever was reading the output stopped reading.
    #[error("the output was closed")]
    OutputClosed,
}

/// As `Display`, so that a test that unwraps a failed replay shows a readable diff.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<JournalError> for Error {
    fn from(error: JournalError) -> Self {
        let is_the_machine = matches!(
            &error,
            JournalError::Io { cause, .. } if !matches!(
                cause.kind(),
                ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::AlreadyExists | ErrorKind::PermissionDenied
            )
        );
        let full = [ErrorKind::StorageFull, ErrorKind::QuotaExceeded, ErrorKind::FileTooLarge];
        if matches!(&error, JournalError::Io { cause, .. } if full.contains(&cause.kind())) {
            return Self::Failed(format!("{error}; what was written is kept, so make room and run again to resume"));
        }
        if is_the_machine { Self::Failed(error.to_string()) } else { Self::Input(error.to_string()) }
    }
}

impl From<RunError> for Error {
    fn from(error: RunError) -> Self {
        match error {
            RunError::Journal(error) => error.into(),
            RunError::Setup(cause) => Self::Input(cause),
            RunError::Diverged(_) | RunError::Fault { .. } => Self::Failed(error.to_string()),
        }
    }
}

impl From<OutputError> for Error {
    fn from(error: OutputError) -> Self {
        match error {
            OutputError::Journal(error) => error.into(),
            OutputError::Write(error) if error.kind() == ErrorKind::BrokenPipe => Self::OutputClosed,
            OutputError::Write(_) => Self::Failed(error.to_string()),
        }
    }
}

/// Says that `name` is no known `kind` of thing, and which was probably meant.
pub(crate) fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let likeness = |other: &&&str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    match known.iter().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) => format!("unknown {kind} `{name}`; the nearest is `{nearest}` (known: {})", listed(&known)),
        None => format!("unknown {kind} `{name}`; there are none here"),
    }
}

/// Names for a message, of which a long list gives only the first and the last.
pub(crate) fn listed(names: &[impl std::borrow::Borrow<str>]) -> String {
    match names.len() {
        ..=40 => names.join(", "),
        count => format!("{}, ..., {}", names[..10].join(", "), names[count - 1].borrow()),
    }
}
