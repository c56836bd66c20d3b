//! Estimates of length in tokens, made without the model's tokenizer.

use commonweal_sim::{Form, Role, Shape};

/// Models overrun the words that they are asked for, and a word may be several tokens.
const TOKENS_PER_WORD: u32 = 4;
const SPARE_TOKENS: u32 = 256;
const TOKENS_PER_VALUE: u32 = 32;
/// Room for thinking, on top of the reply.
pub const THINKING_TOKENS: u32 = 8192;

/// What a chat template may add to a prompt, and to each message.
const TEMPLATE_TOKENS: u64 = 128;
const MESSAGE_TOKENS: u64 = 16;

/// Room enough for a reply of this shape.
pub fn reply_cap(shape: &Shape) -> u32 {
    let reasoning = shape.reasoning.unwrap_or(0) * TOKENS_PER_WORD;
    SPARE_TOKENS.saturating_add(reasoning).saturating_add(answer_tokens(&shape.form))
}

fn answer_tokens(form: &Form) -> u32 {
    match form {
        Form::Number(_) => TOKENS_PER_VALUE,
        Form::Choice(options) => TOKENS_PER_VALUE + options.iter().map(|text| text.len() as u32).max().unwrap_or(0),
        Form::Text { words } => words * TOKENS_PER_WORD,
        Form::Record(fields) => fields.iter().map(|field| answer_tokens(&field.form)).sum(),
    }
}

/// More tokens than `text` is likely to take.
pub fn most_tokens(text: &str) -> u64 {
    text.len() as u64 / 3 + 8
}

/// The most tokens that a prompt can be billed as: no token is shorter than a byte.
pub fn billed_at_most(messages: &[(Role, String)]) -> u64 {
    TEMPLATE_TOKENS + messages.iter().map(|(_, text)| text.len() as u64 + MESSAGE_TOKENS).sum::<u64>()
}

/// Fewer tokens than `text` can take: tokenizers rarely join words, and this allows for one word in five.
pub fn fewest_tokens(text: &str) -> u64 {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.count() as u64 * 4 / 5
}
