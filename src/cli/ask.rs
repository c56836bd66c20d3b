//! `ask`.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use commonweal_analysis::printable;
use commonweal_models::steering::{Action, Positions, Steer, Steering, Unit, Vector};
use commonweal_models::{Adapter, Checkpoint, Engine, Job, Message, Piece, Prompt, Sampling, Segment};
use serde_json::json;

use super::print;
use crate::Error;

/// Put one prompt to a local model, for its reply or for the log-probabilities of given replies.
#[derive(Args)]
#[command(after_help = "Example:
  commonweal ask --model HuggingFaceTB/SmolLM2-360M-Instruct --option Yes --option No 'Can strangers be trusted?'")]
pub(super) struct Ask {
    /// The user's message
    prompt: String,
    /// A hub name or a folder
    #[arg(long, value_name = "M")]
    model: String,
    /// A PEFT adapter's folder
    #[arg(long, value_name = "DIR")]
    adapter: Option<PathBuf>,
    /// Add this multiple of a vector at every position; it may be repeated
    #[arg(long, value_name = "FILE:SCALE", value_parser = file_and_scale)]
    steer: Vec<(PathBuf, f64)>,
    /// The blocks that are steered, from 0 [default: those that each vector names]
    #[arg(long, value_name = "N,N", value_delimiter = ',', requires = "steer")]
    layers: Option<Vec<usize>>,
    /// Skip the chat template
    #[arg(long)]
    raw: bool,
    /// Give the log-probability of this text, tokenized on its own, following the prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    option: Vec<String>,
    /// The most tokens in the reply
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..))]
    max_tokens: u32,
    /// 0 takes the most likely token
    #[arg(long, value_name = "T", default_value_t = 0.0)]
    temperature: f64,
    /// The seed for sampling
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Let a thinking model think first
    #[arg(long)]
    thinking: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn file_and_scale(text: &str) -> Result<(PathBuf, f64), &'static str> {
    let parts = text.rsplit_once(':').and_then(|(file, scale)| Some((file.into(), scale.parse().ok()?)));
    parts.ok_or("it must be a file, a colon and a number, such as trust.safetensors:2")
}

impl Ask {
    pub fn execute(self, out: &mut dyn Write) -> Result<(), Error> {
        let refuse = |error: commonweal_models::Error| Error::Input(error.to_string());
        let checkpoint = Checkpoint::locate(&self.model).map_err(refuse)?;
        let adapter = self.adapter.map(|folder| Adapter::load(&folder, &checkpoint)).transpose().map_err(refuse)?;
        let mut steering = Steering::default();
        for (file, scale) in &self.steer {
            let vector = Vector::load(file, &checkpoint).map_err(refuse)?;
            let action = Action::Add { scale: *scale, unit: Unit::Raw };
            steering.steer(Steer::new(&vector, self.layers.as_deref(), action, Positions::All).map_err(refuse)?);
        }
        let job = Job {
            prompt: match self.raw {
                true => Prompt::Raw(self.prompt),
                false => Prompt::Chat(vec![Message { role: "user".into(), content: self.prompt }]),
            },
            thinking: Some(self.thinking),
            adapter: adapter.map(Arc::new),
            hooks: steering.attach().hooks,
            sampling: Sampling { temperature: self.temperature, top_p: 1.0, top_k: None, seed: self.seed },
            program: vec![match self.option.is_empty() {
                true => Segment::Free { words: None, max_tokens: self.max_tokens as usize, stops: Vec::new() },
                false => Segment::Score { texts: self.option.clone() },
            }],
        };
        let completion = Engine::start(&checkpoint).and_then(|engine| engine.run(job)).map_err(refuse)?;
        let (json, lines): (_, Vec<_>) = match completion.pieces.last() {
            Some(Piece::Scored { logprobs }) => {
                let scored = || self.option.iter().zip(logprobs);
                let options: Vec<_> =
                    scored().map(|(text, logprob)| json!({ "text": text, "logprob": logprob })).collect();
                (
                    json!({ "options": options }),
                    scored().map(|(text, logprob)| format!("{logprob:>10.4}  {text:?}")).collect(),
                )
            }
            Some(Piece::Free { text, cut }) => {
                if *cut {
                    eprintln!("the reply was cut at {} tokens; raise --max-tokens for more", self.max_tokens);
                }
                (json!({ "text": text, "cut": cut }), text.lines().map(printable).collect())
            }
            _ => unreachable!("the engine returns the piece that was asked for"),
        };
        if self.json { print(out, format!("{json:#}")) } else { print(out, lines.join("\n")) }
    }
}
