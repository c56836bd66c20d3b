//! Vectors, steering and probes, on the tiny random checkpoints.
#![cfg(feature = "local")]

mod contrast_sets;
mod judge;
mod llama_cpp;
mod probes;
mod pytorch;
mod seats;
mod support;
