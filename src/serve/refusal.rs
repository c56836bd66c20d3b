//! Why a request gets no answer, in OpenAI's form.

use commonweal_models::Error;
use serde_json::{Value, json};

#[derive(Debug)]
pub(super) struct Refusal {
    pub status: u16,
    message: String,
    parameter: Option<String>,
    code: Option<&'static str>,
}

impl Refusal {
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), parameter: None, code: None }
    }

    /// Of one parameter of a request.
    pub fn of(parameter: &str, cause: impl std::fmt::Display) -> Self {
        let parameter = commonweal_sim::shorten(parameter, 100);
        let message = format!("`{parameter}`: {}", commonweal_sim::shorten(&cause.to_string(), 2000));
        Self { parameter: Some(parameter.into()), ..Self::new(400, message) }
    }

    pub fn coded(self, status: u16, code: &'static str) -> Self {
        Self { status, code: Some(code), ..self }
    }

    pub fn body(&self) -> Value {
        let kind = match self.status {
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        json!({ "error": { "message": self.message, "type": kind, "param": self.parameter, "code": self.code } })
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Self::new(408, format!("the connection stalled or was closed: {error}"))
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Context { .. } => Self::new(400, error.to_string()).coded(400, "context_length_exceeded"),
            Error::Job(_) | Error::Memory { .. } => Self::new(400, error.to_string()),
            _ => Self::new(500, error.to_string()),
        }
    }
}
