//! The probability of each option, from the likeliest tokens at the place where the answer starts.

use std::sync::LazyLock;

use commonweal_sim::{Failure, Form, Shape, Value};
use regex::Regex;

use super::completion::Token;

/// More probability than this on a token that starts several options makes their shares a guess.
const MOST_AMBIGUOUS: f64 = 1e-3;
/// An option that is not listed counts as 0, so the least that is listed must be this small beside the options.
const MOST_UNLISTED: f64 = 0.05;

static LABEL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)answer[*_ ]*:").expect("a valid pattern"));

/// The probability of each option and their total before scaling, or why the reply is asked again.
pub type Shares = Result<(Value, f64), String>;

/// The options in lower case, if one token can tell them apart on a server that lists `listed` tokens.
pub fn options(form: &Form, listed: usize) -> Result<Vec<String>, Failure> {
    let options: Vec<_> = form.options().unwrap_or_default().iter().map(|option| option.to_lowercase()).collect();
    let refuse =
        |cause: String| Err(Failure(format!("this server cannot give probabilities: {cause}; use a local brain")));
    if listed == 0 {
        return refuse("it reports no log-probabilities".into());
    }
    if options.len() > listed {
        return refuse(format!("it lists {listed} tokens and there are {} options", options.len()));
    }
    if matches!(form, Form::Number(number) if number.or_none) {
        return refuse("digits and \"none\" start at different tokens".into());
    }
    let first_word = |option: &str| option.split([' ', '.']).next().unwrap_or_default().to_owned();
    for (index, option) in options.iter().enumerate() {
        let starts_alike = |(at, other): &(usize, &String)| *at != index && other.starts_with(&first_word(option));
        if let Some((_, other)) = options.iter().enumerate().find(starts_alike) {
            return refuse(format!("\"{option}\" and \"{other}\" may start with the same token"));
        }
    }
    Ok(options)
}

/// The shares of `options` in a reply made of `tokens`.
pub fn read(tokens: &[Token], options: &[String], shape: &Shape) -> Result<Shares, Failure> {
    if tokens.is_empty() {
        return Err(Failure("the server sent no log-probabilities".into()));
    }
    let Some((start, labelled)) = answer_start(tokens).filter(|(_, labelled)| *labelled || shape.reasoning.is_none())
    else {
        return Ok(Err(format!("it has no answer after \"{}\"", Shape::ANSWER_LABEL)));
    };
    let mut masses = vec![0.0; options.len()];
    // The probability of the spaces and markup that were written before the answer.
    let mut path = 1.0;
    for written in &tokens[start..] {
        let listed = written.top_logprobs.as_deref().filter(|listed| !listed.is_empty());
        let listed = listed.ok_or_else(|| Failure("the server did not list the likeliest tokens".into()))?;
        for token in listed {
            match started_by(&token.token, options)[..] {
                [option] => masses[option] += path * probability(token),
                [_, _, ..] if path * probability(token) > MOST_AMBIGUOUS => {
                    let token = token.token.trim();
                    return Err(Failure(format!(
                        "the token \"{token}\" starts more than one option; use a local brain"
                    )));
                }
                _ => {}
            }
        }
        if bare(&written.token).is_empty() {
            path *= probability(written);
            continue;
        }
        let total: f64 = masses.iter().sum();
        let least_listed = path * listed.iter().map(probability).fold(1.0, f64::min);
        let is_sound = total > 0.0 && (!masses.contains(&0.0) || least_listed <= MOST_UNLISTED * total);
        if is_sound && (labelled || !started_by(&written.token, options).is_empty()) {
            return Ok(Ok((masses.iter().map(|mass| mass / total).collect(), total.min(1.0))));
        }
        break;
    }
    Ok(Err("its answer does not start with one of the options".into()))
}

/// The first token after any thinking and after the last label, and whether there is a label.
fn answer_start(tokens: &[Token]) -> Option<(usize, bool)> {
    let text: String = tokens.iter().map(|token| &*token.token).collect();
    let spoken = text.rfind("</think>").map_or(0, |at| at + "</think>".len());
    if text[spoken..].contains("<think>") {
        return None;
    }
    let label_end = LABEL.find_iter(&text[spoken..]).last().map(|label| spoken + label.end());
    let mut end = 0;
    let start = tokens.iter().position(|token| {
        end += token.token.len();
        end > label_end.unwrap_or(spoken)
    })?;
    Some((start, label_end.is_some()))
}

fn probability(token: &Token) -> f64 {
    token.logprob.map_or(0.0, |logprob| logprob.min(0.0).exp())
}

/// A token in lower case, without the spaces and markup around it.
fn bare(token: &str) -> String {
    token.trim_matches(|c: char| c.is_whitespace() || "*_`\"'[](){}:".contains(c)).to_lowercase()
}

fn started_by(token: &str, options: &[String]) -> Vec<usize> {
    let start = bare(token);
    // "I" and "A" open sentences, far more often than they open "Invest" or "Accept".
    let is_sentence_opener = matches!(&*start, "i" | "a");
    let starts = |option: &str| {
        let rest = option.trim_start_matches(['[', '(', '"']).strip_prefix(&start);
        !start.is_empty() && rest.is_some_and(|rest| !(is_sentence_opener && rest.starts_with(char::is_alphabetic)))
    };
    (0..options.len()).filter(|index| starts(&options[*index])).collect()
}
