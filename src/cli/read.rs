//! The commands that only read a run: `replay`, `show`, `report` and `export`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use commonweal_analysis::{
    Gathered, PAGE_NAME, Summary, Table, TranscriptOptions, correlate_with_scores, export, save_figures, save_page,
    write_transcript,
};
use commonweal_sim::journal::Shard;

use super::print;
use crate::error::unknown;
use crate::{Error, Lab, Run};

/// Play a run again from its journal, with no model, and stop at the first difference.
#[derive(Args)]
#[command(after_help = "Example:
  commonweal replay runs/first")]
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
#[command(after_help = "Examples:
  commonweal show runs/first
  commonweal show runs/first --condition one-antisocial --episode 2 --prompts")]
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

/// Print the figures of one run, or of several side by side, and write report.html in the first.
#[derive(Args)]
#[command(after_help = "Examples:
  commonweal report runs/first --figures figures
  commonweal report runs/first runs/second --json
  commonweal report runs/shard-*")]
pub(super) struct Report {
    /// The runs' folders. The shards of a study count as one run
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also save each figure there, as SVG and CSV
    #[arg(long, value_name = "DIR")]
    figures: Option<PathBuf>,
    /// Correlate each condition's `kl_human` with the benchmark scores in this CSV file
    #[arg(long, value_name = "FILE")]
    scores: Option<PathBuf>,
}

impl Report {
    pub fn execute(self, out: &mut dyn Write) -> Result<(), Error> {
        let runs = Run::open_all(&self.runs)?;
        runs.iter().for_each(warn_of_missing_shards);
        let summarise = |run: &Run| Ok((run.folder().display().to_string(), run.summary()?));
        let mut summary = Summary::side_by_side(runs.iter().map(summarise).collect::<Result<_, Error>>()?);
        self.scores.iter().try_for_each(|file| correlate_with_scores(&mut summary, file)).map_err(Error::Input)?;
        let printed =
            if self.json { print(out, format!("{:#}", serde_json::json!(summary))) } else { print(out, &summary) };
        leave_page(&summary, &runs);
        if let Some(folder) = self.figures {
            eprintln!("{} figures: {}", save_figures(&summary, &folder)?, folder.display());
        }
        printed
    }
}

/// What `run` and `fork` end with.
pub(super) fn report_after_play(run: &Run, so_far: Option<Gathered>, out: &mut dyn Write) -> Result<(), Error> {
    let summary = run.summary_from(so_far)?;
    let printed = print(out, &summary);
    leave_page(&summary, std::slice::from_ref(run));
    printed
}

/// A run in a read-only folder still has its figures, so a page that cannot be written is only a warning.
fn leave_page(summary: &Summary, runs: &[Run]) {
    let path = runs[0].folder().join(PAGE_NAME);
    match save_page(summary, &runs.iter().map(Run::journal).collect::<Vec<_>>(), &path) {
        Ok(()) => eprintln!("report: {}", path.display()),
        Err(error) => eprintln!("warning: no {PAGE_NAME} was written: {error}"),
    }
}

fn warn_of_missing_shards(run: &Run) {
    for Shard { index, count } in run.journal().missing_shards() {
        eprintln!("warning: shard {index}/{count} of the study in {} is missing", run.folder().display());
    }
}

/// Print one of a run's tables as CSV.
#[derive(Args)]
#[command(after_help = "Example:
  commonweal export runs/first --table answers > answers.csv")]
pub(super) struct Export {
    /// The run's folder, or the folders of its shards
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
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
        Ok(export(open_one_study(&self.runs)?.journal(), self.table, out)?)
    }
}

/// One run, from its folder or those of its shards.
pub(super) fn open_one_study(folders: &[PathBuf]) -> Result<Run, Error> {
    let mut runs = Run::open_all(folders)?;
    if let [first, second, ..] = &runs[..] {
        let (first, second) = (first.folder().display(), second.folder().display());
        return Err(Error::Input(format!(
            "{first} and {second} are not shards of one study; export them one at a time"
        )));
    }
    warn_of_missing_shards(&runs[0]);
    Ok(runs.remove(0))
}
