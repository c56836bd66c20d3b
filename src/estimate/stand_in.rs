//! A brain that keeps an episode going for as long as it can, writes all the words that it may, and counts them.

use std::sync::{Arc, Mutex, PoisonError};

use commonweal_sim::{Brain, Form, Request, Response, Shape, Stream, Value};

use super::BrainEstimate;

/// The usual rule for English.
const BYTES_PER_TOKEN: f64 = 4.0;
/// A chat template's marks around a message.
const TOKENS_PER_MESSAGE: f64 = 8.0;
/// With its space it is as long as an English word, and a little more.
const WORD: &str = "about";
/// The cues whose answers end no episode early, the best first.
const LASTING: [&str; 3] = ["sustainable", "echo", "routine"];

/// The most tokens that a brain allows a reply of some shape, and whether it has probabilities for one.
pub(crate) type ReplyCap = Box<dyn Fn(&Shape) -> (u32, bool) + Send + Sync>;

pub(super) struct StandIn {
    pub cap: Option<ReplyCap>,
    pub counts: Arc<Mutex<BrainEstimate>>,
}

impl Brain for StandIn {
    fn identity(&self) -> Value {
        "stand-in".into()
    }

    fn ask(&self, request: &Request) -> Response {
        let shape = request.shape();
        let cue = LASTING.iter().find_map(|cue| request.find_cue(cue));
        let (cap, has_probabilities) = self.cap.as_ref().map(|cap| cap(shape)).unzip();
        let is_weighed = shape.probabilities && !(shape.or_sample && has_probabilities == Some(false));
        let value = match shape.form.options().filter(|_| is_weighed) {
            Some(options) => vec![1.0 / options.len() as f64; options.len()].into(),
            None => answer(&shape.form, cue, &mut request.stream()),
        };
        let spoken = if is_weighed { 1 } else { value.to_string().len() };
        let written = spoken + Shape::ANSWER_LABEL.len() + words(shape.reasoning.unwrap_or(0)).len();
        let output = (written as f64 / BYTES_PER_TOKEN).ceil();
        let messages = request.prompt().messages;
        let input =
            messages.iter().map(|message| message.content().len() as f64 / BYTES_PER_TOKEN + TOKENS_PER_MESSAGE);

        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        counts.calls += 1.0;
        counts.weighed_calls += f64::from(is_weighed && shape.or_sample && has_probabilities.is_some());
        counts.input_tokens += input.sum::<f64>();
        counts.output_tokens += output;
        counts.capped_output_tokens += cap.map_or(output, f64::from);
        Response::now(Ok(value.into()))
    }
}

fn words(count: u32) -> String {
    vec![WORD; count as usize].join(" ")
}

fn answer(form: &Form, cue: Option<&Value>, stream: &mut Stream) -> Value {
    let cued = cue.and_then(|cue| form.admit(cue.clone()).ok());
    match form {
        Form::Text { words: count } => words(*count).into(),
        Form::Number(number) => cued.filter(|cue| !cue.is_null()).unwrap_or_else(|| {
            let middle = number.steps().start().midpoint(*number.steps().end());
            number.write_step(middle).parse::<f64>().ok().into()
        }),
        Form::Choice(options) => cued.unwrap_or_else(|| options[stream.below(options.len())].as_str().into()),
        Form::Record(fields) => {
            let field = |field: &commonweal_sim::Field| {
                let cue = cue.and_then(|cue| cue.get(&*field.name));
                let value = match &field.form {
                    // A script ends a conversation as soon as it can, by such a choice as who speaks next.
                    Form::Choice(options) if options.len() > 1 => {
                        let others = options.iter().filter(|option| cue.is_none_or(|cue| cue != *option));
                        answer(&Form::Choice(others.cloned().collect()), None, stream)
                    }
                    form => answer(form, cue, stream),
                };
                (field.name.to_string(), value)
            };
            fields.iter().map(field).collect()
        }
    }
}
