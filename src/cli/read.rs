//! The commands that only read a run: `replay`, `show`, `report` and `export`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use commonweal_analysis::{Summary, Table, TranscriptOptions, export, write_transcript};

use super::print;
use crate::error::unknown;
use crate::{Error, Lab, Run};

/// Play a run again from its journal, with no model, and stop at the first difference.
#[derive(Args)]
pub(super) struct Replay {
    /// The run's folder
    run: PathBuf,
}

impl Replay {
    pub fn execute(self, lab: &Lab, out: &mut dyn Write) -> Result<(), Error> {
        let tally = lab.check(&Run::open(self.run)?)?;
        let episodes = tally.complete + tally.invalid;
        print(out, format!("The replay matches: {episodes} episodes, {} replies.", tally.replies))
    }
}

/// Print a run's transcript. Lines in [brackets] are private to their seat.
#[derive(Args)]
pub(super) struct Show {
    /// The run's folder
    run: PathBuf,
    /// Only this condition
    #[arg(long, value_name = "NAME")]
    condition: Option<String>,
    /// Only this episode, from 1
    #[arg(long, value_name = "N")]
    episode: Option<u32>,
    /// Include all that each brain was shown
    #[arg(long)]
    prompts: bool,
}

impl Show {
    pub fn execute(self, out: &mut dyn Write) -> Result<(), Error> {
        let Self { run, condition, episode, prompts } = self;
        let run = Run::open(run)?;
        let manifest = run.journal().manifest();
        let names = || manifest.conditions.iter().map(|condition| condition.name.as_str());
        if let Some(name) = condition.as_deref().filter(|name| !names().any(|known| known == *name)) {
            return Err(Error::Input(unknown("condition", name, names())));
        }
        if let Some(number) = episode.filter(|number| !(1..=manifest.episodes).contains(number)) {
            return Err(Error::Input(format!(
                "there is no episode {number}: they run from 1 to {}",
                manifest.episodes
            )));
        }
        Ok(write_transcript(run.journal(), &TranscriptOptions { condition, episode, prompts }, out)?)
    }
}

/// Print the figures of one run, or of several side by side.
#[derive(Args)]
pub(super) struct Report {
    /// The runs' folders
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Report {
    pub fn execute(self, out: &mut dyn Write) -> Result<(), Error> {
        let summarise = |folder: &PathBuf| Ok((folder.display().to_string(), Run::open(folder)?.summary()?));
        let summary = Summary::side_by_side(self.runs.iter().map(summarise).collect::<Result<_, Error>>()?);
        if self.json { print(out, format!("{:#}", serde_json::json!(summary))) } else { print(out, summary) }
    }
}

/// What `run` and `fork` end with.
pub(super) fn report_after_play(run: &Run, out: &mut dyn Write) -> Result<(), Error> {
    print(out, run.summary()?)
}

/// Print one of a run's tables as CSV.
#[derive(Args)]
pub(super) struct Export {
    /// The run's folder
    run: PathBuf,
    /// Which table
    #[arg(long, value_name = "NAME", value_parser = table_by_name())]
    table: Table,
}

fn table_by_name() -> impl TypedValueParser<Value = Table> {
    let find = |name: String| Table::ALL.into_iter().find(|(known, _)| *known == name).expect("clap checked it").1;
    PossibleValuesParser::new(Table::ALL.map(|(name, _)| name)).map(find)
}

impl Export {
    pub fn execute(self, out: &mut dyn Write) -> Result<(), Error> {
        Ok(export(Run::open(self.run)?.journal(), self.table, out)?)
    }
}
