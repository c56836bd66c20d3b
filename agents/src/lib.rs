//! Brains for commonweal, and the reader that turns a model's reply into an answer.

#[cfg(feature = "api")]
pub mod api;
pub mod bayesian;
pub mod human;
#[cfg(feature = "local")]
pub mod local;
pub mod money;
pub mod reader;
pub mod script;
