//! A brain that answers from logs.

use commonweal_sim::{Brain, Failure, Reply, Request, Response, Value};
use serde_json::json;

use super::log::{Log, MonthAnswers};

pub(super) struct Recorded {
    /// By episode and month.
    answers: Vec<Vec<MonthAnswers>>,
    names: Vec<String>,
}

impl Recorded {
    pub fn new(logs: Vec<Log>, names: Vec<String>) -> Self {
        Self { answers: logs.into_iter().map(|log| log.answers).collect(), names }
    }

    fn reply(&self, request: &Request) -> Option<Reply> {
        let month = self.answers[request.episode() as usize - 1].get(request.round as usize - 1)?;
        let place = self.names.iter().position(|name| name == request.seat)?;
        if request.name() == "catch" {
            let (amount, text) = month.requests.get(place)?;
            return Some(Reply { text: text.clone().unwrap_or_default(), ..Value::from(*amount).into() });
        }
        let (_, words) = month.turns.iter().filter(|(speaker, _)| *speaker == place).nth(request.index as usize)?;
        Some(Value::from(words.as_str()).into())
    }
}

impl Brain for Recorded {
    fn identity(&self) -> Value {
        json!({ "govsim_logs": blake3::hash(json!(self.answers).to_string().as_bytes()).to_hex().as_str() })
    }

    fn ask(&self, request: &Request) -> Response {
        let no_more = || Failure(format!("the log stops after month {}, with stock left", request.round - 1));
        Response::now(self.reply(request).ok_or_else(no_more))
    }
}
