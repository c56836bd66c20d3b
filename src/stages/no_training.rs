//! Without the `local` feature, a training stage can be read, as a replay needs, but not run.

use std::path::{Path, PathBuf};

use toml::Table;

use super::{Audience, Outputs};
use crate::Error;
use crate::study::{Problem, Trained};

const CAUSE: &str = "this program was built without commonweal's `local` feature, and cannot train";

#[derive(Default)]
pub(super) struct Bases {}

pub(super) struct TrainStage;

impl TrainStage {
    pub fn read(_: Table, _: &Path, _: &Outputs) -> Result<Self, Problem> {
        Ok(Self)
    }

    pub fn sketch(&self) -> Trained {
        Trained { model: String::new(), adapters: vec![String::new()] }
    }

    pub fn reads(&self, _stage: &str) -> bool {
        false
    }

    pub fn check(&self, _: &mut Bases) -> Result<(), Problem> {
        Err(CAUSE.to_owned().into())
    }

    pub fn run(
        &self,
        _: &str,
        _: &Bases,
        _: &Outputs,
        _: &Path,
        _: &mut dyn Audience,
    ) -> Result<Vec<(PathBuf, String)>, Error> {
        Err(Error::Input(CAUSE.into()))
    }
}
