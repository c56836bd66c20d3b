//! The commands that make a run out of existing records.

mod import;

use std::io::Write;

use clap::Subcommand;

use crate::{Error, Lab};

#[derive(Subcommand)]
pub(super) enum Derived {
    Import(import::Import),
}

impl Derived {
    pub fn execute(self, _lab: &Lab, out: &mut dyn Write) -> Result<(), Error> {
        match self {
            Self::Import(command) => command.execute(out),
        }
    }
}
