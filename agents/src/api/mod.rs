//! Brains behind an OpenAI-compatible server.

mod settings;

use commonweal_sim::{Brain, Failure, Request, Response, Value};
pub use settings::ApiSettings;

const UNBUILT: &str = "the API client is not written yet";

/// A model behind an OpenAI-compatible server.
#[derive(Debug)]
pub struct ApiBrain(ApiSettings);

/// Why a server did not answer a trial call.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ProbeError {
    /// It does not accept the model, the key or a setting.
    #[error("{0}")]
    Refused(String),
    /// It is down, overloaded or out of quota.
    #[error("{0}")]
    Unreachable(String),
}

impl ApiBrain {
    /// Checks the URL, the key and the settings, and calls nobody.
    pub fn new(settings: ApiSettings) -> Result<Self, String> {
        settings.check().map(|()| Self(settings))
    }

    /// Makes one small call and waits for it.
    pub fn probe(&self) -> Result<(), ProbeError> {
        Err(ProbeError::Unreachable(UNBUILT.into()))
    }

    /// What calls are waiting for, if they are, for a progress bar.
    pub fn waiting(&self) -> Option<String> {
        None
    }
}

impl Brain for ApiBrain {
    fn identity(&self) -> Value {
        serde_json::json!({ "model": self.0.model })
    }

    fn ask(&self, _: &Request) -> Response {
        Response::now(Err(Failure(UNBUILT.into())))
    }
}
