//! The whole product, through its library and its command line.

mod authoring;
mod command_line;
mod corpus;
mod forks;
mod invariants;
mod journal;
#[cfg(feature = "local")]
mod local;
mod refusals;
#[cfg(feature = "local")]
mod serve;
mod snapshots;
mod support;
mod trust;
