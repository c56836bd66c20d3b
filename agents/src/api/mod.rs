//! Brains behind an OpenAI-compatible server.

mod budget;
mod caller;
mod chat;
mod completion;
mod fault;
mod fingerprint;
mod gate;
mod key;
mod length;
mod price;
mod probabilities;
mod profile;
mod schema;
mod settings;
mod spending;
mod switchboard;
mod transport;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

pub use budget::Budget;
use caller::Caller;
use chat::{Chat, Turn};
use commonweal_sim::{Brain, Failure, Form, Request, Response, Role, Shape, Stream, Value};
use fault::Kind;
pub use fingerprint::Fingerprint;
pub use price::Price;
use profile::{Fields, Profile};
use serde_json::json;
pub use settings::ApiSettings;
pub use spending::Spending;
pub use switchboard::Switchboard;
use tokio::runtime::Runtime;

/// With delays that double from half a second, this rides out about a minute of trouble.
const RETRIES: u32 = 7;
/// Many replies are likely, so their probabilities say much about the weights. Runs keep those, so it cannot change.
const PROBE_PROMPT: &str = "Name any animal. Reply with one word.";

/// Calls only wait, so two threads serve every brain and leave the cores to local models.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).thread_name("api").enable_all().build()
});

/// A model behind an OpenAI-compatible server.
#[derive(Debug)]
pub struct ApiBrain {
    chat: Arc<Chat>,
    identity: Value,
    retries: u32,
    withheld: OnceLock<Failure>,
    runtime: &'static Runtime,
    /// Dropping it abandons the calls that are still open, which nobody would read and someone would pay for.
    alive: tokio::sync::watch::Sender<()>,
}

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

/// A trial call that is under way.
#[derive(Debug)]
pub struct Probe(mpsc::Receiver<Result<Option<Fingerprint>, ProbeError>>);

impl Probe {
    /// The model's fingerprint, if its server gives one. It is `None` if the call has not ended within `patience`.
    pub fn outcome(&self, patience: Duration) -> Option<Result<Option<Fingerprint>, ProbeError>> {
        match self.0.recv_timeout(patience) {
            Ok(outcome) => Some(outcome),
            Err(RecvTimeoutError::Timeout) => None,
            Err(_) => Some(Err(ProbeError::Unreachable("the call stopped without a reply".into()))),
        }
    }
}

impl ApiBrain {
    /// A brain that shares its limits with no other and has no budget. See [`Switchboard::brain`].
    pub fn new(settings: ApiSettings) -> Result<Self, String> {
        Switchboard::default().brain(settings)
    }

    fn on(
        caller: Arc<Caller>,
        profile: &'static Profile,
        sampling: Fields,
        settings: &ApiSettings,
    ) -> Result<Self, String> {
        let ApiSettings { model, thinking, max_tokens, .. } = settings;
        let mut identity =
            json!({ "model": model, "sampling": sampling, "thinking": thinking, "max_tokens": max_tokens });
        if settings.json_schema {
            identity["json_schema"] = true.into();
        }
        Ok(Self {
            identity,
            chat: Arc::new(Chat::new(caller, profile, sampling, settings)),
            retries: settings.retries.unwrap_or(RETRIES),
            withheld: OnceLock::new(),
            runtime: RUNTIME.as_ref().map_err(|error| format!("cannot start threads for API calls: {error}"))?,
            alive: tokio::sync::watch::Sender::new(()),
        })
    }

    /// Makes one small call with this brain's settings, and waits for it.
    pub fn probe(&self) -> Result<Option<Fingerprint>, ProbeError> {
        self.start_probe().outcome(Duration::MAX).expect("a wait without end does not time out")
    }

    /// Starts the call of [`Self::probe`].
    pub fn start_probe(&self) -> Probe {
        let turn = Turn {
            name: "probe".into(),
            shape: Form::Text { words: 1 }.into(),
            messages: vec![(Role::User, PROBE_PROMPT.into())],
            stream: Stream::keyed(0, &[], &["probe"]),
            retries: self.retries,
        };
        let (chat, (sender, outcome)) = (self.chat.clone(), mpsc::channel());
        self.spawn(async move {
            let _ = sender.send(chat.probe(turn).await.map_err(|fault| match fault.kind {
                Kind::Refused | Kind::Unauthorised => ProbeError::Refused(fault.text),
                _ => ProbeError::Unreachable(fault.text),
            }));
        });
        Probe(outcome)
    }

    fn spawn(&self, call: impl Future<Output = ()> + Send + 'static) {
        let mut alive = self.alive.subscribe();
        self.runtime.spawn(async move {
            tokio::select! {
                () = call => {}
                _ = alive.changed() => {}
            }
        });
    }

    /// Fails every question from now on with `cause`, as for a model that could not be checked.
    pub fn withhold(&self, cause: String) {
        self.withheld.get_or_init(|| Failure(cause));
    }

    /// How many of its calls are waiting or in flight.
    pub fn open_calls(&self) -> usize {
        self.alive.receiver_count()
    }

    /// The most tokens that it allows a reply of this shape.
    pub fn reply_cap(&self, shape: &Shape) -> u32 {
        self.chat.cap(shape)
    }

    /// Whether its provider is expected to give probabilities for an answer of this shape.
    pub fn gives_probabilities(&self, shape: &Shape) -> bool {
        probabilities::options(&shape.form, self.chat.profile.top_logprobs).is_ok()
    }

    /// What calls are waiting for, such as "rate limited, next try in 12 s", for a progress bar.
    pub fn waiting(&self) -> Option<String> {
        self.chat.caller.gate.waiting()
    }
}

impl Brain for ApiBrain {
    fn identity(&self) -> Value {
        self.identity.clone()
    }

    fn ask(&self, request: &Request) -> Response {
        if let Some(failure) = self.withheld.get() {
            return Response::now(Err(failure.clone()));
        }
        let prompt = request.prompt();
        if prompt.is_raw() {
            let cause =
                "a chat API puts its template around a raw prompt, so it cannot continue one; use a local brain";
            return Response::now(Err(Failure(cause.into())));
        }
        let turn = Turn {
            name: request.name().into(),
            shape: request.shape().clone(),
            messages: prompt.messages.iter().map(|message| (message.role, message.content())).collect(),
            stream: request.stream(),
            retries: self.retries,
        };
        let chat = self.chat.clone();
        request.defer(|responder| self.spawn(async move { responder.send(chat.reply(&turn).await) }))
    }
}
