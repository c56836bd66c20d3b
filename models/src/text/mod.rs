//! From messages and text to tokens, and back.

mod template;
mod tokenizer;
mod vocabulary;

pub use template::{ChatTemplate, THINK_CLOSE};
pub use tokenizer::Tokenizer;
pub use vocabulary::{Kind, Tail, Vocabulary};

use crate::checkpoint::Json;

/// A token named in `tokenizer_config.json`, as a string or as an object.
fn named_token<'a>(config: &'a Json, name: &str) -> Option<&'a str> {
    let token = config.value(name)?;
    token.get("content").unwrap_or(token).as_str()
}
