//! `import`.

use std::io::Write;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use comfy_table::{Table, presets};
use commonweal_analysis::printable;
use commonweal_scenarios::commons::Scores;

use super::print;
use crate::{Error, GovSimImport, ImportedLog};

/// Read another program's logs into a run.
#[derive(Args)]
pub(super) struct Import {
    #[command(subcommand)]
    format: Format,
}

#[derive(Subcommand)]
enum Format {
    Govsim(GovSim),
}

/// Read GovSim's log_env.json files as the episodes of one condition, and print each one's figures.
#[derive(Args)]
#[command(after_help = "Example:
  commonweal import govsim results/gpt-4o/*/log_env.json --name gpt-4o --out runs/gpt-4o
  commonweal report runs/gpt-4o runs/other")]
struct GovSim {
    /// The log_env.json files
    #[arg(required = true, value_name = "LOG")]
    logs: Vec<PathBuf>,
    /// The run's folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// What the condition is called
    #[arg(long, default_value = "govsim")]
    name: String,
    /// The horizon that the runs were given [default: 12]
    #[arg(long, value_name = "N")]
    months: Option<u32>,
}

impl Import {
    pub fn execute(self, out: &mut dyn Write) -> Result<(), Error> {
        let Format::Govsim(GovSim { logs, out: folder, name, months }) = self.format;
        let (run, logs) = GovSimImport { logs, name, months }.run(folder)?;
        eprintln!("run folder: {}", run.folder().display());
        print(out, table(&logs).trim_fmt())?;
        for log in &logs {
            log.notes.iter().try_for_each(|note| print(out, printable(&format!("{}, {note}", log.file))))?;
        }
        match logs.iter().filter(|log| log.ending == "unfinished").count() {
            0 => Ok(()),
            count => print(
                out,
                format!(
                    "\n{count} of {} logs stop early with stock left. Their figures above cover the months played. \
                     A report counts them as pending: it censors their survival and leaves them out of its other figures.",
                    logs.len()
                ),
            ),
        }
    }
}

fn table(logs: &[ImportedLog]) -> Table {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.add_row(["episode", "months", "ending"].into_iter().chain(Scores::NAMES).chain(["log"]));
    for (number, log) in (1u32..).zip(logs) {
        let known = [number.to_string(), log.months.to_string(), log.ending.into()];
        let scores = log.scores.values().map(|value| format!("{value:.4}"));
        table.add_row(known.into_iter().chain(scores).chain([printable(&log.file)]));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
    table
}
