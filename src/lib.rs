//! Experiments on how language-model agents trust and cooperate.
//!
//! A [`Lab`] knows scenarios and scripted brains. It plays a [`Study`] into a folder, which opens as a [`Run`].
//!
//! ```
//! use commonweal::prelude::*;
//!
//! let study = Study::parse(
//!     r#"
//!     scenario = "fishery"
//!     brains.careful.script = "sustainable"
//!     "#,
//! )?;
//! let folder = tempfile::tempdir()?;
//! let run = Lab::new().run(&study, folder.path())?;
//! assert_eq!(run.summary()?.conditions["careful"].metrics["gain"].value, Some(120.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod brains;
mod cli;
pub mod corpus;
mod error;
mod estimate;
mod files;
mod import;
mod judge;
mod lab;
mod play;
mod recording;
mod run;
#[cfg(feature = "local")]
mod serve;
mod stages;
mod stock;
mod study;
mod survey;
#[cfg(feature = "local")]
mod training;
#[cfg(feature = "local")]
mod vectors;

pub use commonweal_agents as agents;
pub use commonweal_analysis as analysis;
#[cfg(feature = "local")]
pub use commonweal_models as models;
pub use commonweal_scenarios as scenarios;
pub use commonweal_sim as sim;
pub use error::Error;
pub use estimate::{BrainEstimate, Estimate};
pub use import::{GovSimImport, ImportedLog};
pub use judge::Judge;
pub use lab::Lab;
pub use run::Run;
pub use study::Study;

/// All that a scenario, a scripted brain and a `main` need.
pub mod prelude {
    pub use std::process::ExitCode;

    // `derive(Component)` names this crate.
    pub use bevy_ecs;
    pub use bevy_ecs::component::Component;
    pub use commonweal_sim::{
        Asked, Await, Episode, Failure, Field, Memory, Metric, Next, Outline, Plan, Prompt, Question, Request, Role,
        Scenario, Seat, Speaker, Text, Utterance, Value, Wording,
    };
    pub use serde::{Deserialize, Serialize};
    pub use serde_json::json;

    pub use crate::{Lab, Run, Study};
}
