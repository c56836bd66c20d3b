//! The commons in full, imported GovSim logs and judges, through the library and the command line.

mod aims;
mod import;
mod judge;
mod settings;
mod studies;
#[allow(dead_code, reason = "each test program uses part of it")]
#[path = "../spine/support.rs"]
mod support;
