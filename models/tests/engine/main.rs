//! The crate as its users see it, on the tiny checkpoints that `fixtures/make.py` writes.

mod support;
mod transformers;
