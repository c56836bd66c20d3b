//! Brains that follow a rule. They read a question's cues and never its prompt.

use commonweal_sim::{Brain, Failure, Form, Request, Response, Value};
use serde_json::json;

type Rule = dyn Fn(&Request) -> Result<Value, Failure> + Send + Sync;

/// A brain made of a closure.
pub struct Script {
    identity: Value,
    rule: Box<Rule>,
}

impl Script {
    /// The names of the stock scripts that answer with the cue of the same name.
    pub const STRATEGIES: [&str; 4] = ["sustainable", "greedy", "reciprocator", "echo"];

    /// A brain that answers with whatever `rule` returns: a number, an option's text, text, or an object for a record.
    pub fn new(name: &str, rule: impl Fn(&Request) -> Result<Value, Failure> + Send + Sync + 'static) -> Self {
        Self { identity: json!({ "script": name }), rule: Box::new(rule) }
    }

    /// Answers every number question with `amount`, whatever its range.
    pub fn fixed(amount: f64) -> Self {
        let rule = move |request: &Request| match request.shape().form {
            Form::Number(_) => Ok(amount.into()),
            _ => routine(request, "fixed"),
        };
        Self { identity: json!({ "script": "fixed", "amount": amount }), rule: Box::new(rule) }
    }

    /// Answers with the cue named `strategy`: each scenario says what it means to be greedy in it.
    pub fn following(strategy: &str) -> Self {
        let cue = strategy.to_owned();
        Self::new(strategy, move |request| request.find_cue(&cue).cloned().map_or_else(|| routine(request, &cue), Ok))
    }

    /// Adds settings that the closure depends on, so that a run does not resume under others.
    pub fn with_settings(mut self, settings: Value) -> Self {
        self.identity["settings"] = settings;
        self
    }
}

pub(crate) fn routine(request: &Request, script: &str) -> Result<Value, Failure> {
    let no_rule = || Failure(format!("the script `{script}` has no rule for question `{}`", request.name()));
    request.find_cue("routine").cloned().ok_or_else(no_rule)
}

impl Brain for Script {
    fn identity(&self) -> Value {
        self.identity.clone()
    }

    fn ask(&self, request: &Request) -> Response {
        let shape = request.shape();
        let answer = (self.rule)(request).map(|value| match shape.probabilities && !value.is_array() {
            true => certainty(&shape.form, value),
            false => value,
        });
        Response::now(answer.map(Into::into))
    }
}

/// All the probability on `value`.
fn certainty(form: &Form, value: Value) -> Value {
    let is_it = |option: &String| match (form, value.as_f64()) {
        (Form::Number(_), Some(number)) => option.parse() == Ok(number),
        _ => *option == commonweal_sim::as_written(&value),
    };
    form.options().unwrap_or_default().iter().map(|option| f64::from(is_it(option))).collect()
}
