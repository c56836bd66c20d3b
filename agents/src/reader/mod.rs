//! Reads a model's reply as the answer that it meant, or says why there is none.
//!
//! A reply that is asked again costs one call, and one that is misread becomes a published number. So every rule
//! needs a positive sign that a value is the answer, and two signs that disagree give no answer.

mod amounts;
mod commitment;
mod mention;
mod number_words;
mod options;
mod record;
mod text;
mod tokens;
mod verdict;

pub use commonweal_sim::without_thinking;
use commonweal_sim::{Form, Shape, Value};
use verdict::Evidence;

/// The value that `reply` gives, in range or not, or the reason to show the model when it is asked again.
pub fn read(reply: &str, question_name: &str, form: &Form) -> Result<Value, String> {
    let spoken = spoken_part(reply)?;
    match form {
        Form::Number(_) | Form::Choice(_) => verdict::read(&spoken, question_name, form, Evidence::Any),
        Form::Text { .. } => text::read(&spoken, question_name),
        Form::Record(fields) => record::read(&spoken, fields),
    }
}

/// Like [`read`], but a text is kept whole if `shape` says so.
pub fn read_as(reply: &str, question_name: &str, shape: &Shape) -> Result<Value, String> {
    match shape.form {
        Form::Text { .. } if shape.unabridged => text::unwrap(&spoken_part(reply)?),
        _ => read(reply, question_name, &shape.form),
    }
}

/// Like [`read`], for a reply that was cut off. It gives only an answer that the cut cannot have touched.
pub fn read_cut(reply: &str, question_name: &str, form: &Form) -> Result<Value, String> {
    let spoken = without_thinking(reply);
    let whole_lines = spoken.rfind('\n').map_or("", |end| &spoken[..end]);
    let value = match form {
        Form::Number(_) | Form::Choice(_) => verdict::read(whole_lines, question_name, form, Evidence::Label).ok(),
        Form::Record(fields) if !record::ends_in_text(whole_lines, fields) => record::read(whole_lines, fields).ok(),
        Form::Record(_) | Form::Text { .. } => None,
    };
    value.ok_or_else(|| "it was too long and was cut off".into())
}

fn spoken_part(reply: &str) -> Result<String, String> {
    match without_thinking(reply) {
        spoken if !spoken.trim().is_empty() => Ok(spoken),
        _ if reply.trim().is_empty() => Err("it is empty".into()),
        _ => Err("it has thinking and no answer".into()),
    }
}
