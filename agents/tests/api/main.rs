//! The API brain, driven through the public driver against servers that the tests start.

mod faults;
mod keys;
mod llama_server;
mod load;
#[path = "../mock/mod.rs"]
mod mock;
mod play;
mod probabilities;
mod replies;
mod requests;
