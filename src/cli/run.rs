//! `run`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;

use super::progress::Progress;
use crate::lab::all_ended;
use crate::play::Watch;
use crate::stages::{Audience, Pipeline};
use crate::study::Prepared;
use crate::{Error, Lab, Study};

/// Play a study and print its figures. Running it again resumes.
#[derive(Args)]
#[command(after_help = "Examples:
  commonweal run fishery
  commonweal run fishery --seat Luke=adapters/antisocial --set months=12 --episodes 15
  commonweal run swap --set 'training.seeds=[0, 1, 2]'
  commonweal run profile --adapter adapters/prosocial --adapter antisocial=seed0,seed1,seed2
  commonweal run my-study.toml --out runs/first
  commonweal run my-study.toml --dry-run
  commonweal run my-study.toml --shard 2/8 --budget 40")]
pub(super) struct Run {
    /// A TOML file, or a built-in study's name
    study: PathBuf,
    /// The run's folder [default: runs/STUDY-HASH]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Override the study's seed
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(0..))]
    seed: Option<i64>,
    /// Override the episodes for each condition and replicate
    #[arg(long, value_name = "N")]
    episodes: Option<u32>,
    /// In every condition, give a seat one of the study's brains or a PEFT adapter's folder
    #[arg(long, value_name = "SEAT=BRAIN", value_parser = assignment)]
    seat: Vec<(String, String)>,
    /// In a survey, add a condition: the baseline's model with this adapter. Several folders are replicates
    #[arg(long, value_name = "[NAME=]DIR[,DIR]...")]
    adapter: Vec<String>,
    /// Override a setting or any dotted key of the study
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Play only part I of N, from 1. `report` joins the parts
    #[arg(long, value_name = "I/N", value_parser = shard)]
    shard: Option<(u32, u32)>,
    /// Stop before API calls can cost more than this many dollars, over all resumes and shards; `inf` lifts it
    #[arg(long, value_name = "USD")]
    budget: Option<f64>,
    /// Stop after this one of the study's stages
    #[arg(long, value_name = "STAGE", conflicts_with = "dry_run")]
    until: Option<String>,
    /// Estimate calls, tokens and cost, without calling a model or writing a run
    #[arg(long)]
    dry_run: bool,
}

fn shard(text: &str) -> Result<(u32, u32), String> {
    let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    numbers.ok_or_else(|| "it needs two whole numbers and a slash, such as 2/8".into())
}

pub(super) fn assignment(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((left, right)) if !left.trim().is_empty() && !right.trim().is_empty() => {
            Ok((left.trim().into(), right.trim().into()))
        }
        _ => Err("it needs a name, `=` and a value".into()),
    }
}

impl Run {
    pub fn execute(self, lab: &Lab, out: &mut dyn Write) -> Result<(), Error> {
        let mut study = lab.find_study(&self.study)?;
        // A shell strips quotes, so what is not a TOML value is text.
        let sets = self
            .set
            .iter()
            .map(|(key, text)| (key.as_str(), text.parse().unwrap_or_else(|_| toml::Value::from(&**text))));
        let flags = [("seed", self.seed), ("episodes", self.episodes.map(i64::from))];
        for (key, value) in sets.chain(flags.into_iter().filter_map(|(key, value)| Some((key, value?.into())))) {
            study = study.set(key, value)?;
        }
        for text in &self.adapter {
            let (name, folders) = text.split_once('=').map_or((None, &**text), |(name, rest)| (Some(name), rest));
            study = study.adapter(name, &folders.split(',').collect::<Vec<_>>())?;
        }
        let study = self.seat.iter().fold(study, |study, (seat, brain)| study.seat(seat, brain));
        let study = self.shard.into_iter().try_fold(study, |study, (index, count)| study.shard(index, count))?;
        let study = self.budget.into_iter().try_fold(study, Study::budget)?;
        if self.dry_run {
            return super::print(out, lab.estimate(&study)?);
        }
        match Pipeline::read(&study, lab)?.run(self.out.as_deref(), self.until.as_deref(), &mut Terminal)? {
            Some(prepared) => play(prepared, self.out, out),
            None => Ok(()),
        }
    }
}

struct Terminal;

impl Audience for Terminal {
    fn tell(&mut self, news: &str) {
        eprintln!("{news}");
    }

    fn of_play(&mut self, prepared: &Prepared) -> Box<dyn Watch> {
        let has_person = prepared.experiment.brains.values().flatten().any(|brain| brain.uses_terminal());
        Box::new(if has_person { Progress::silent() } else { Progress::new() })
    }

    #[cfg(feature = "local")]
    fn of_training(&mut self) -> crate::stages::Meter {
        Box::new(super::train::meter())
    }
}

/// Plays with a progress bar, then prints the figures, also of a run that could not finish.
pub(super) fn play(prepared: Prepared, folder: Option<PathBuf>, out: &mut dyn Write) -> Result<(), Error> {
    let folder = folder.map_or_else(|| prepared.default_folder(), Ok)?;
    eprintln!("run folder: {}", folder.display());
    let mut watch = Terminal.of_play(&prepared);
    let tally = prepared.play(&folder, &mut *watch)?;
    let so_far = watch.gathered().and_then(Option::take);
    drop((watch, prepared));
    let printed = super::read::report_after_play(&crate::Run::open(&folder)?, so_far, out);
    all_ended(&tally).and(printed)
}
