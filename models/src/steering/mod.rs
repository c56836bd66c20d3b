//! Reading and changing the residual stream: capture, vectors, steering and probes.
//!
//! A [`Capture`] turns texts into [`Activations`], [`fit`] turns those into the directions of a [`Vector`], and a
//! [`Steering`] applies vectors to jobs. A layer is always the output of that block, counted from 0.

mod activations;
mod capture;
mod file;
pub mod fit;
mod gguf;
mod plan;
mod pool;
mod queue;
mod steer;
mod vector;
mod watch;

pub use activations::{Activations, Mean};
pub use capture::{Capture, Passage, Pooling};
pub use plan::{Attached, Steering};
pub use steer::{Action, Positions, Steer, Unit};
pub use vector::{Direction, Origin, Vector};
pub use watch::{Probe, ReadAt};
