//! Local language models: one decoder on candle, with LoRA adapters, hooks and continuous batching.
//!
//! [`Checkpoint::locate`] finds and checks a model, [`Engine::start`] loads it, and each [`Job`] gives the engine a
//! prompt and a program of [`Segment`]s to write or to score. On one machine's CPU a job's result is bit-identical
//! whether it runs alone or in a batch, cold or cached. With the `cuda` or `metal` feature, models run on a GPU: see
//! [`Device`].
//!
//! ```
//! use commonweal_models::{Checkpoint, Engine, Job, Piece, Prompt, Segment};
//!
//! let engine = Engine::start(&Checkpoint::locate("fixtures/llama")?)?;
//! let options = vec![vec![" Yes".into(), " yes".into()], vec![" No".into(), " no".into()]];
//! let job = Job::new(Prompt::Raw("Can strangers be trusted?".into()), vec![Segment::Pick { options }]);
//! let Piece::Picked { probabilities, .. } = &engine.run(job)?.pieces[0] else { unreachable!() };
//! assert!((probabilities[0] + probabilities[1] - 1.0).abs() < 1e-9);
//! # Ok::<(), commonweal_models::Error>(())
//! ```

mod adapter;
mod checkpoint;
mod decoder;
mod device;
mod engine;
mod error;
mod hook;
mod job;
mod kernel;
mod listener;
pub mod steering;
mod text;
pub mod train;

pub use adapter::Adapter;
pub use checkpoint::Checkpoint;
pub use device::Device;
pub use engine::{Engine, Options, Work};
pub use error::Error;
pub use hook::{BlockOutput, Hook};
pub use job::{Completion, Job, Language, Message, Piece, Prompt, Sampling, Segment};
pub use kernel::Instructions;
pub use listener::{Heard, Listener, Source};
