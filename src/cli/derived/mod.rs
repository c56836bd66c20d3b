//! The commands that make a run out of existing records.

use std::io::Write;

use clap::Subcommand;

use crate::{Error, Lab};

#[derive(Subcommand)]
pub(super) enum Derived {}

impl Derived {
    pub fn execute(self, _lab: &Lab, _out: &mut dyn Write) -> Result<(), Error> {
        match self {}
    }
}
