//! `fork`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;

use super::run::{assignment, play};
use crate::{Error, Lab, Run};

/// Branch a finished run with other brains in some seats, and print the paired effect.
#[derive(Args)]
#[command(after_help = "Example:
  commonweal fork runs/first --at 5 --seat Luke=adapters/antisocial --out runs/first-at-5")]
pub(super) struct Fork {
    /// The folder of the run to branch from
    run: PathBuf,
    /// The first round to play anew; the rounds before it are kept
    #[arg(long, value_name = "ROUND")]
    at: u32,
    /// From then on, give a seat one of the study's brains or a PEFT adapter's folder
    #[arg(long, value_name = "SEAT=BRAIN", value_parser = assignment)]
    seat: Vec<(String, String)>,
    /// The fork's folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Stop before the fork's own API calls can cost more than this many dollars
    #[arg(long, value_name = "USD")]
    budget: Option<f64>,
}

impl Fork {
    pub fn execute(self, lab: &Lab, out: &mut dyn Write) -> Result<(), Error> {
        let seats: Vec<_> = self.seat.iter().map(|(seat, brain)| (seat.as_str(), brain.as_str())).collect();
        play(lab.prepare_fork(Run::open(self.run)?, self.at, &seats, self.budget)?, Some(self.out), out)
    }
}
