//! Brains behind an OpenAI-compatible server.

mod caller;
mod chat;
mod completion;
mod fault;
mod gate;
mod key;
mod length;
mod probabilities;
mod profile;
mod settings;
mod transport;

use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use caller::Caller;
use chat::{Chat, Turn};
use commonweal_sim::{Brain, Failure, Form, Request, Response, Role, Stream, Value};
use fault::Kind;
use gate::{Gate, Limits};
use key::Key;
use profile::Profile;
use serde_json::json;
pub use settings::ApiSettings;
use tokio::runtime::Runtime;
use transport::Transport;

const TIMEOUT_SECONDS: f64 = 600.0;
/// With delays that double from half a second, this rides out about a minute of trouble.
const RETRIES: u32 = 7;
/// Someone is watching a probe, and would rather hear soon that the server is down.
const PROBE_RETRIES: u32 = 2;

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

impl ApiBrain {
    /// Checks the URL, the key and the settings, and calls nobody.
    pub fn new(settings: ApiSettings) -> Result<Self, String> {
        settings.check()?;
        let url = transport::base_url(&settings.url)?;
        let (provider, profile) = Profile::choose(settings.provider.as_deref(), &url)?;
        let sampling = profile.sampling(&settings).map_err(|cause| format!("provider `{provider}` {cause}"))?;
        let key = settings.api_key_env.as_deref().map(Key::from_env).transpose()?.unwrap_or_default();
        let timeout = Duration::from_secs_f64(settings.timeout_seconds.unwrap_or(TIMEOUT_SECONDS));
        let gate = Gate::new(Limits {
            concurrency: settings.concurrency.unwrap_or(profile.concurrency),
            requests_per_minute: settings.requests_per_minute,
            tokens_per_minute: settings.tokens_per_minute,
        });
        let caller = Caller { transport: Transport::new(&url, key, timeout)?, gate };
        let ApiSettings { model, thinking, max_tokens, .. } = &settings;
        Ok(Self {
            identity: json!({ "model": model, "sampling": sampling, "thinking": thinking, "max_tokens": max_tokens }),
            chat: Arc::new(Chat::new(caller, profile, sampling, &settings)),
            retries: settings.retries.unwrap_or(RETRIES),
            runtime: RUNTIME.as_ref().map_err(|error| format!("cannot start threads for API calls: {error}"))?,
            alive: tokio::sync::watch::Sender::new(()),
        })
    }

    /// Makes one small call with this brain's settings, and waits for it.
    pub fn probe(&self) -> Result<(), ProbeError> {
        let turn = Turn {
            name: "probe".into(),
            shape: Form::Text { words: 1 }.into(),
            messages: vec![(Role::User, "Reply with the one word OK.".into())],
            stream: Stream::keyed(0, &[], &["probe"]),
            retries: self.retries.min(PROBE_RETRIES),
        };
        let (chat, (sender, outcome)) = (self.chat.clone(), mpsc::channel());
        self.runtime.spawn(async move { sender.send(chat.complete(&turn).await.map(drop)) });
        let outcome = outcome.recv().map_err(|_| ProbeError::Unreachable("the call stopped without a reply".into()))?;
        outcome.map_err(|fault| match fault.kind {
            Kind::Refused | Kind::Unauthorised => ProbeError::Refused(fault.text),
            _ => ProbeError::Unreachable(fault.text),
        })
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
        let (chat, mut alive) = (self.chat.clone(), self.alive.subscribe());
        request.defer(|responder| {
            self.runtime.spawn(async move {
                tokio::select! {
                    outcome = chat.reply(&turn) => responder.send(outcome),
                    _ = alive.changed() => {}
                }
            });
        })
    }
}
