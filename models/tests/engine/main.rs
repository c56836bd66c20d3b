//! The crate as its users see it, on the tiny checkpoints that `fixtures/make.py` writes.

mod batching;
mod chats;
mod device;
mod puppet;
mod refusals;
mod segments;
mod support;
mod transformers;
