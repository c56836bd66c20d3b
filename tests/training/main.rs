//! Training, by command and as a study's stage, on a tiny random checkpoint.
#![cfg(feature = "local")]

mod command;
mod stages;
#[allow(dead_code, reason = "it is shared with other tests")]
#[path = "../spine/support.rs"]
mod support;

const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/models/fixtures/llama");
