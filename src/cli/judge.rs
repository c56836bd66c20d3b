//! `judge`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;

use super::print;
use super::progress::Progress;
use super::read::report_after_play;
use crate::lab::all_ended;
use crate::{Error, Lab, Run, Study};

/// Have a model code a finished run's talk and private plans, and find the broken promises. Running it again resumes.
#[derive(Args)]
#[command(
    override_usage = "commonweal judge RUN --study FILE --brain NAME [--codebook FILE] [--name NAME] [--budget USD]
       commonweal judge RUN --replay
       commonweal judge --print-codebook",
    after_help = "Example:
  commonweal judge runs/first --study judges.toml --brain large
  commonweal export runs/first --table codes"
)]
pub(super) struct Judge {
    /// The run's folder
    #[arg(required_unless_present = "print_codebook")]
    run: Option<PathBuf>,
    /// A TOML file or a built-in study that has the brain
    #[arg(long, value_name = "FILE", required_unless_present_any = ["replay", "print_codebook"])]
    study: Option<PathBuf>,
    /// The brain that judges
    #[arg(long, value_name = "NAME", required_unless_present_any = ["replay", "print_codebook"])]
    brain: Option<String>,
    /// A codebook to use in place of the default
    #[arg(long, value_name = "FILE")]
    codebook: Option<PathBuf>,
    /// What the judge is called [default: the brain's name]
    #[arg(long)]
    name: Option<String>,
    /// Stop before the judge's API calls can cost more than this many dollars
    #[arg(long, value_name = "USD")]
    budget: Option<f64>,
    /// Check every judge of the run against its journal, with no model
    #[arg(long, conflicts_with_all = ["study", "brain", "codebook", "name", "budget"])]
    replay: bool,
    /// Print the default codebook, to start your own from
    #[arg(long, exclusive = true)]
    print_codebook: bool,
}

impl Judge {
    pub fn execute(self, lab: &Lab, out: &mut dyn Write) -> Result<(), Error> {
        let Some(folder) = self.run else { return print(out, crate::Judge::DEFAULT_CODEBOOK) };
        let Some((study, brain)) = self.study.zip(self.brain) else {
            return lab.replay_judges(folder)?.into_iter().try_for_each(|(name, tally)| {
                print(out, format!("The replay of judge {name} matches: {} replies.", tally.replies))
            });
        };
        let study = self.budget.into_iter().try_fold(lab.find_study(study)?, Study::budget)?;
        let judge = crate::Judge::new(study, &brain).named(self.name.as_ref().unwrap_or(&brain));
        let judge = self.codebook.into_iter().fold(judge, crate::Judge::codebook);
        let tally = judge.code(lab, Run::open(&folder)?, &mut Progress::new())?;
        let printed = report_after_play(&Run::open(&folder)?, None, out);
        all_ended(&tally).and(printed)
    }
}
