//! From labelled texts to vectors.

mod calibrate;
mod extract;
mod screen;
mod texts;
mod truth;

pub(crate) use extract::{Method, Reader, Recipe};
pub(crate) use screen::{Rater, Screen};
pub(crate) use texts::Texts;
pub(crate) use truth::Statements;

use crate::Error;

pub(crate) fn refuse(cause: impl ToString) -> Error {
    Error::Input(cause.to_string())
}
