//! The framework's own wording. A run stores what it used, so a change here breaks no recording.

use crate::{Form, Shape};

impl Shape {
    /// What a reply puts before a number or a choice.
    pub const ANSWER_LABEL: &str = "Answer:";

    /// The last paragraph of a chat prompt, which says how to answer. A verbatim question has none.
    pub fn instruction(&self) -> String {
        if self.verbatim { String::new() } else { self.how_to_answer() }
    }

    fn how_to_answer(&self) -> String {
        let (wanted, label) = (self.form.describe(), Self::ANSWER_LABEL);
        match (&self.form, self.reasoning) {
            (Form::Text { .. }, _) => format!("Reply in {wanted}."),
            (Form::Record(_), _) => format!("Reply with one line for each of these labels, in this order:\n{wanted}"),
            (_, Some(words)) => format!(
                "Think it through in at most {words} words. Then end with a line that has \"{label}\" and {wanted}."
            ),
            (_, None) => format!("Reply with one line that has \"{label}\" and {wanted}."),
        }
    }

    /// The message that asks again after a reply with this problem.
    pub(crate) fn ask_again(&self, problem: &str) -> String {
        format!("That reply cannot be used: {problem}. {}", self.how_to_answer())
    }
}

impl Form {
    /// What a valid answer is, in words.
    pub fn describe(&self) -> String {
        match self {
            Form::Number(number) => {
                let (min, max) = (number.min, number.max);
                let none = if number.or_none { ", or none" } else { "" };
                match number.decimals {
                    0 => format!("a whole number from {min} to {max}{none}"),
                    places => format!("a number from {min} to {max} with up to {places} decimals{none}"),
                }
            }
            Form::Choice(options) => format!("one of: {}", options.join(", ")),
            Form::Text { words } => format!("at most {words} words"),
            Form::Record(fields) => {
                let lines =
                    fields.iter().map(|field| format!("{}: {} ({})", field.name, field.about, field.form.describe()));
                lines.collect::<Vec<_>>().join("\n")
            }
        }
    }
}
