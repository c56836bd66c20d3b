//! A brain that runs in this process. Seats that differ only in adapter, steering or sampling share one engine.

mod number;
mod program;

use std::sync::Arc;

use commonweal_models::steering::{Attached, Steering};
use commonweal_models::{Adapter, Checkpoint, Engine, Error, Job, Message, Prompt, Sampling, Segment};
use commonweal_sim::{Brain, Failure, Reply, Request, Response, Value};
use serde_json::{Map, json};

/// One copy of a model's weights, with the thread that batches every request to it.
pub struct LocalModel {
    checkpoint: Checkpoint,
    engine: Engine,
}

impl LocalModel {
    /// Loads the weights.
    pub fn load(checkpoint: Checkpoint) -> Result<Arc<Self>, Error> {
        Ok(Arc::new(Self { engine: Engine::start(&checkpoint)?, checkpoint }))
    }

    /// Its files.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// What runs its jobs.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }
}

/// How one brain uses a model.
#[derive(Clone)]
pub struct LocalSettings {
    /// A PEFT adapter for this brain alone.
    pub adapter: Option<Arc<Adapter>>,
    /// What is done to this brain's residual stream, and what is read from it.
    pub steering: Steering,
    /// What the steering adds to the brain's identity: a description of it by content.
    pub steering_identity: Map<String, Value>,
    /// 0 always takes the most likely token or option.
    pub temperature: f64,
    /// The share of probability that sampling keeps.
    pub top_p: f64,
    /// The most candidates that sampling keeps.
    pub top_k: Option<usize>,
    /// Whether a thinking model thinks before it replies.
    pub thinking: bool,
}

impl Default for LocalSettings {
    fn default() -> Self {
        let (steering, steering_identity) = Default::default();
        Self { adapter: None, steering, steering_identity, temperature: 1.0, top_p: 1.0, top_k: None, thinking: false }
    }
}

/// A local model in a seat. Numbers and choices are decoded under a constraint, so they are always valid.
pub struct LocalBrain {
    model: Arc<LocalModel>,
    settings: LocalSettings,
}

impl LocalBrain {
    /// A brain on `model`.
    pub fn new(model: Arc<LocalModel>, settings: LocalSettings) -> Self {
        Self { model, settings }
    }

    /// The model that it may share with other brains.
    pub fn model(&self) -> &LocalModel {
        &self.model
    }

    /// How it uses that model.
    pub fn settings(&self) -> &LocalSettings {
        &self.settings
    }

    /// A job with this brain's adapter, steering and sampling, and what its probes will read from that job.
    pub fn job(&self, prompt: Prompt, program: Vec<Segment>, seed: u64) -> (Job, Attached) {
        let LocalSettings { ref adapter, temperature, top_p, top_k, thinking, ref steering, .. } = self.settings;
        let (attached, sampling) = (steering.attach(), Sampling { temperature, top_p, top_k, seed });
        let (adapter, hooks) = (adapter.clone(), attached.hooks.clone());
        (Job { prompt, thinking: Some(thinking), adapter, hooks, sampling, program }, attached)
    }
}

impl Brain for LocalBrain {
    fn identity(&self) -> Value {
        let LocalSettings { adapter, temperature, top_p, top_k, thinking, steering_identity, .. } = &self.settings;
        let mut identity = json!({
            "weights": self.model.checkpoint.content_hash(),
            "adapter": adapter.as_ref().map(|adapter| adapter.content_hash()),
            "temperature": temperature,
            "top_p": top_p,
            "top_k": top_k,
            "thinking": thinking,
        });
        steering_identity.iter().for_each(|(key, value)| identity[key] = value.clone());
        identity
    }

    fn ask(&self, request: &Request) -> Response {
        let (shown, shape) = (request.prompt(), request.shape().clone());
        let prompt = match shown.is_raw() {
            true => Prompt::Raw(shown.messages[0].content()),
            false => Prompt::Chat(
                shown.messages.iter().map(|m| Message { role: m.role.as_str().into(), content: m.content() }).collect(),
            ),
        };
        let program = program::write(&shape, &prompt);
        let (job, attached) = self.job(prompt, program, request.stream().bits());
        request.defer(|responder| {
            self.model.engine.submit(job, move |completion| {
                responder.send(match completion {
                    Ok(completion) => {
                        let readings = attached.readings(&completion);
                        Ok(program::read(&shape, completion, readings))
                    }
                    // A resume would draw the very same thought, where another attempt draws a new one.
                    Err(Error::Thinking(_)) => {
                        Ok(Reply { reading: Err("it ran out of tokens while thinking".into()), ..Value::Null.into() })
                    }
                    Err(error) => Err(Failure(error.to_string())),
                });
            });
        })
    }
}
