//! Vectors, steering and probes, on the tiny random checkpoints.
#![cfg(feature = "local")]

mod contrast_sets;
mod probes;
mod pytorch;
mod seats;
mod support;
