//! The commands that make a run out of existing records.

mod import;
mod judge;

use std::io::Write;

use clap::Subcommand;

use crate::{Error, Lab};

#[derive(Subcommand)]
pub(super) enum Derived {
    Judge(judge::Judge),
    Import(import::Import),
}

impl Derived {
    pub fn execute(self, lab: &Lab, out: &mut dyn Write) -> Result<(), Error> {
        match self {
            Self::Judge(command) => command.execute(lab, out),
            Self::Import(command) => command.execute(out),
        }
    }
}
