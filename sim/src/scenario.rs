//! The trait that a game implements.

use std::any::Any;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::next::Flow;
use crate::{Episode, Next, Outline};

/// A game. The implementing type holds its settings; what changes during play lives on the [`Episode`].
///
/// A step must depend only on the settings, the answers and [`Episode::stream`], or the run will not replay.
pub trait Scenario: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// What a study's `scenario` calls it.
    const NAME: &str;

    /// Its seats, length and metrics.
    fn outline(&self) -> Outline;

    /// Refuses settings that make no sense, before any work starts.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    /// The episodes that one pass through it takes, such as one for each item. A study's `episodes` counts passes.
    fn episodes_in_a_pass(&self) -> u32 {
        1
    }

    /// The first step of an episode.
    fn start(&self, game: &mut Episode) -> Next<Self>;
}

/// A checked scenario of any type, with its settings.
#[derive(Clone)]
pub struct Game {
    pub(crate) rules: Arc<dyn Any + Send + Sync>,
    pub(crate) start: fn(&dyn Any, &mut Episode) -> Flow,
    /// Settings from a journal, with the default of any that has been added since.
    pub(crate) complete: fn(&serde_json::Value) -> Option<serde_json::Value>,
    outline: Outline,
    episodes_in_a_pass: u32,
    settings: serde_json::Value,
}

impl Game {
    /// Checks `scenario` and erases its type.
    pub fn new<S: Scenario>(scenario: S) -> Result<Self, String> {
        scenario.check()?;
        let outline = scenario.outline();
        outline.check()?;
        let settings = serde_json::to_value(&scenario).map_err(|error| error.to_string())?;
        let start = |rules: &dyn Any, game: &mut Episode| rules_of::<S>(rules).start(game).flow;
        let complete = |settings: &serde_json::Value| serde_json::to_value(S::deserialize(settings).ok()?).ok();
        let episodes_in_a_pass = scenario.episodes_in_a_pass();
        Ok(Self { rules: Arc::new(scenario), start, complete, outline, episodes_in_a_pass, settings })
    }

    /// Its seats, length and metrics.
    pub fn outline(&self) -> &Outline {
        &self.outline
    }

    /// See [`Scenario::episodes_in_a_pass`].
    pub fn episodes_in_a_pass(&self) -> u32 {
        self.episodes_in_a_pass
    }

    /// Every setting, defaults included.
    pub fn settings(&self) -> &serde_json::Value {
        &self.settings
    }
}

pub(crate) fn rules_of<S: Scenario>(rules: &dyn Any) -> &S {
    rules.downcast_ref().expect("a `Next<S>` only comes from a step of `S`")
}
