//! What stands for the servers in a program that was built without API brains.

use std::path::Path;

use commonweal_sim::driver::{Experiment, RunError};
use commonweal_sim::journal::Journal;

use crate::play::Watch;

pub(crate) struct Servers;

impl Servers {
    pub fn new(_budget: Option<f64>) -> Self {
        Self
    }

    pub fn inherit(&mut self, _budget: Option<f64>) {}

    pub fn renamed(self, _name: &str, _new_name: &str) -> Self {
        self
    }

    pub fn check(&self, _: &Experiment, _: &Path, _: Option<&Journal>, _: &mut dyn Watch) -> Result<(), RunError> {
        Ok(())
    }

    pub fn stop(&self, _reason: &str) {}

    pub fn open_calls(&self) -> usize {
        0
    }

    pub fn waiting(&self) -> Option<String> {
        None
    }

    pub fn money(&self) -> Option<String> {
        None
    }
}
