//! What can go wrong with a model or a job.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a model could not be loaded or a job could not be run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file is missing or damaged, or asks for something that is not implemented.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file or folder at fault.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A model could not be found or downloaded.
    #[error("model `{name}`: {cause}")]
    Locate {
        /// The name as it was given.
        name: String,
        /// What went wrong.
        cause: String,
    },
    /// A device is unknown or cannot be used.
    #[error("device `{name}`: {cause}")]
    Device {
        /// The device as it was named.
        name: String,
        /// What went wrong.
        cause: String,
    },
    /// Something does not fit in memory.
    #[error("{what} needs {} of memory, but {} is available", size(*needed), size(*available))]
    Memory {
        /// The model or job.
        what: String,
        /// Bytes needed.
        needed: u64,
        /// Bytes available.
        available: u64,
    },
    /// A job is longer than the model's context.
    #[error("the prompt and reply need at least {needed} tokens, but the model's context holds {limit}")]
    Context {
        /// Tokens needed so far.
        needed: usize,
        /// Tokens that the model can attend to.
        limit: usize,
    },
    /// A thought was still open after this many tokens.
    #[error("the model did not finish thinking within {0} tokens")]
    Thinking(usize),
    /// A job cannot be run as it is written.
    #[error("{0}")]
    Job(String),
    /// The engine could not start, was stopped, or failed.
    #[error("local engine: {0}")]
    Engine(String),
}

impl Error {
    pub(crate) fn file(path: &Path, cause: impl Display) -> Self {
        Self::File { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn job(cause: impl Display) -> Self {
        Self::Job(cause.to_string())
    }

    pub(crate) fn engine(cause: impl Display) -> Self {
        Self::Engine(cause.to_string())
    }
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::engine(error)
    }
}

fn size(bytes: u64) -> indicatif::DecimalBytes {
    indicatif::DecimalBytes(bytes)
}

/// Turns a panic into an error, so that one job's hook or callback cannot stop the others.
pub(crate) fn contain<T>(what: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::engine(format!("{what} panicked: {}", message.unwrap_or("no message"))))
    })
}
