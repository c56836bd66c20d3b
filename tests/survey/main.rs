//! Surveys, from their files to their figures.

#[cfg(feature = "api")]
mod api;
mod files;
#[cfg(feature = "local")]
mod local;
#[cfg(feature = "api")]
#[path = "../../agents/tests/mock/mod.rs"]
mod mock;
mod planted;
mod published;
mod statistics;
mod support;
