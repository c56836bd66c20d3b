//! From the shape of an answer to a decoding program, and from what it wrote back to a value.

use std::collections::BTreeMap;
use std::sync::Arc;

use commonweal_models::{Completion, Piece, Prompt, Segment};
use commonweal_sim::{Form, Reply, Shape, Usage, Value, with_thinking};

use super::number::{NumberLanguage, spellings_of_number};

/// Text that runs on with no sentence end stops at this many tokens for each word asked for.
const TOKENS_PER_WORD: usize = 3;

/// The model writes the reply that the instruction describes. Labels are put in its mouth.
pub(super) fn write(shape: &Shape, prompt: &Prompt) -> Vec<Segment> {
    let label = Shape::ANSWER_LABEL;
    let answer = |form, leads, stops| answer(form, shape.probabilities, leads, stops);
    match (&shape.form, shape.reasoning, prompt) {
        (Form::Record(fields), ..) => {
            let mut program = Vec::new();
            for (place, field) in fields.iter().enumerate() {
                program.push(Segment::Force(format!("{}{}:", if place == 0 { "" } else { "\n" }, field.name)));
                let later_labels = fields[place + 1..].iter().flat_map(|later| spellings_of_word(&later.name));
                let later_labels = later_labels.map(|label| format!(" {label}:"));
                program.push(answer(&field.form, &[" "], later_labels.chain(["\n".into()]).collect()));
            }
            program
        }
        (form @ Form::Text { .. }, ..) => vec![answer(form, &[], Vec::new())],
        (form, Some(words), _) => {
            vec![
                free(words, vec![label.into()]),
                Segment::Force(format!("\n{label}")),
                answer(form, &[" "], Vec::new()),
            ]
        }
        (form, None, Prompt::Chat(_)) if !shape.verbatim => {
            vec![Segment::Force(label.into()), answer(form, &[" "], Vec::new())]
        }
        (form, None, _) => vec![answer(form, &[" ", ""], Vec::new())],
    }
}

fn free(words: u32, stops: Vec<String>) -> Segment {
    Segment::Free { words: Some(words as usize), max_tokens: TOKENS_PER_WORD * words as usize + 8, stops }
}

/// `leads` are what may come before a number or an option.
fn answer(form: &Form, probabilities: bool, leads: &[&str], stops: Vec<String>) -> Segment {
    let spellings = |option: &String| {
        let forms = match form {
            Form::Number(_) if option != "none" => spellings_of_number(option),
            _ => spellings_of_word(option),
        };
        leads.iter().flat_map(|lead| forms.iter().map(move |form| format!("{lead}{form}"))).collect()
    };
    // A fraction is written digit by digit: weighing a list would count "0.333" for nothing, and cost far more.
    let is_fraction = matches!(form, Form::Number(number) if number.decimals > 0);
    match (form, form.options().filter(|_| probabilities || !is_fraction)) {
        (_, Some(options)) => Segment::Pick { options: options.iter().map(spellings).collect() },
        (Form::Number(number), None) => Segment::Spell(Arc::new(NumberLanguage(*number))),
        (Form::Text { words }, None) => free(*words, stops),
        (Form::Choice(_) | Form::Record(_), None) => unreachable!("a choice has options, and records do not nest"),
    }
}

/// As declared, and with a capital.
fn spellings_of_word(option: &str) -> Vec<String> {
    let mut letters = option.chars();
    let capitalised = letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect();
    let mut spellings = vec![option.to_owned(), capitalised];
    spellings.dedup();
    spellings
}

pub(super) fn read(shape: &Shape, completion: Completion, readings: BTreeMap<String, f64>) -> Reply {
    let (mut text, mut valid_mass) = (String::new(), None::<f64>);
    for piece in &completion.pieces {
        match piece {
            Piece::Forced(part) | Piece::Free { text: part, .. } => text.push_str(part),
            Piece::Picked { text: part, valid_mass: mass, .. } | Piece::Spelled { text: part, valid_mass: mass } => {
                text.push_str(part);
                valid_mass = Some(valid_mass.unwrap_or(1.0) * mass);
            }
            Piece::Scored { .. } => {}
        }
    }
    let text = with_thinking(completion.thought.as_deref().unwrap_or_default(), &text);
    let mut written = completion.pieces.iter().filter(|piece| !matches!(piece, Piece::Forced(_)));
    let reading = match (&shape.form, written.clone().next_back()) {
        (_, Some(Piece::Picked { probabilities, .. })) if shape.probabilities => Ok(probabilities.as_slice().into()),
        (Form::Record(fields), _) => {
            fields.iter().map(|field| Ok((field.name.to_string(), value(&field.form, written.next())?))).collect()
        }
        (_, Some(Piece::Free { text, .. })) if shape.unabridged => crate::reader::read_as(text, "", shape),
        (form, last) => value(form, last),
    };
    let usage = Usage { input: completion.prompt_tokens as u64, output: completion.completion_tokens as u64 };
    Reply { text, reading, valid_mass, usage: Some(usage), readings }
}

fn value(form: &Form, piece: Option<&Piece>) -> Result<Value, String> {
    match (form, piece) {
        (Form::Choice(options), Some(Piece::Picked { index, .. })) => Ok(options[*index].as_str().into()),
        (Form::Number(_), Some(Piece::Picked { text, .. } | Piece::Spelled { text, .. })) => match text.trim() {
            none if none.eq_ignore_ascii_case("none") => Ok(Value::Null),
            number => number.parse::<f64>().map(Value::from).map_err(|_| format!("{number} is not a number")),
        },
        (Form::Text { .. }, Some(Piece::Free { text, .. })) => crate::reader::read(text, "", form),
        _ => Err("there is no answer".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thought_is_journalled_and_is_not_speech() {
        let pieces = vec![Piece::Free { text: "Trust me.".into(), cut: false }];
        let thought = Some("I will cheat.".into());
        let completion = Completion { pieces, thought, prompt_tokens: 1, completion_tokens: 9 };
        let reply = read(&Form::Text { words: 5 }.into(), completion, BTreeMap::new());
        assert_eq!(reply.text, "<think>\nI will cheat.\n</think>\nTrust me.");
        assert_eq!(reply.reading, Ok("Trust me.".into()));
    }
}
