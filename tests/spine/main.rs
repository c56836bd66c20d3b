//! The whole product, through its library and its command line.

mod authoring;
mod command_line;
mod forks;
mod invariants;
mod journal;
#[cfg(feature = "local")]
mod local;
mod refusals;
mod snapshots;
mod support;
mod trust;
