//! Paid and large runs through the real program, against servers that the tests start on loopback.

#![cfg(feature = "api")]

mod budget;
mod damage;
mod dry_run;
#[cfg(unix)]
mod faults;
#[path = "../../agents/tests/mock/mod.rs"]
mod mock;
mod probes;
mod reading;
mod support;
mod sweep;
