//! The command line. Results go to standard output and progress to standard error.

#[cfg(feature = "local")]
mod ask;
mod corpus;
mod fork;
mod import;
mod instruments;
mod interrupt;
mod judge;
mod new;
#[cfg(feature = "local")]
mod probe;
mod progress;
mod read;
mod run;
#[cfg(feature = "local")]
mod serve;
mod studies;
#[cfg(feature = "local")]
mod train;
#[cfg(feature = "local")]
mod vector;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use commonweal_analysis::OutputError;

use crate::{Error, Lab};

/// Experiments on how language-model agents trust and cooperate.
#[derive(Parser)]
#[command(
    name = "commonweal",
    version,
    after_help = "Exit status: 0 done, 1 failed or incomplete, 2 bad usage or input."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Replay(read::Replay),
    Fork(fork::Fork),
    Show(read::Show),
    Report(read::Report),
    Export(read::Export),
    Judge(judge::Judge),
    Import(import::Import),
    #[command(subcommand)]
    Corpus(corpus::Corpus),
    #[cfg(feature = "local")]
    Ask(ask::Ask),
    #[cfg(feature = "local")]
    Train(train::Train),
    #[cfg(feature = "local")]
    Vector(vector::MakeVector),
    #[cfg(feature = "local")]
    #[command(subcommand)]
    Probe(probe::Probe),
    #[cfg(feature = "local")]
    Serve(serve::Serve),
    Studies(studies::Studies),
    Instruments(instruments::Instruments),
    New(new::New),
    /// Print a completion script for a shell.
    #[command(after_help = "Example:\n  source <(commonweal completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

pub(crate) fn main(lab: &Lab, arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let command = Cli::parse_from(arguments).command;
    let out = &mut BufWriter::new(io::stdout());
    let outcome = match command {
        Command::Run(command) => command.execute(lab, out),
        Command::Replay(command) => command.execute(lab, out),
        Command::Fork(command) => command.execute(lab, out),
        Command::Show(command) => command.execute(out),
        Command::Report(command) => command.execute(out),
        Command::Export(command) => command.execute(out),
        Command::Judge(command) => command.execute(lab, out),
        Command::Import(command) => command.execute(out),
        Command::Corpus(command) => command.execute(out),
        #[cfg(feature = "local")]
        Command::Ask(command) => command.execute(out),
        #[cfg(feature = "local")]
        Command::Vector(command) => command.execute(lab, out),
        #[cfg(feature = "local")]
        Command::Probe(command) => command.execute(out),
        #[cfg(feature = "local")]
        Command::Train(command) => command.execute(out),
        #[cfg(feature = "local")]
        Command::Serve(command) => command.execute(lab, out),
        Command::Studies(command) => command.execute(lab, out),
        Command::Instruments(command) => command.execute(out),
        Command::New(command) => command.execute(out),
        Command::Completions { shell } => print(out, completions(shell)),
    };
    let flushed = out.flush().map_err(|error| OutputError::from(error).into());
    match outcome.and(flushed) {
        Ok(()) | Err(Error::OutputClosed) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(if matches!(error, Error::Input(_)) { 2 } else { 1 })
        }
    }
}

/// For the name that this program was called by, which in a user's crate is not `commonweal`.
fn completions(shell: clap_complete::Shell) -> String {
    let (program, mut script) = (std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default()), Vec::new());
    let name = program.file_stem().map_or("commonweal".into(), |name| name.to_string_lossy());
    clap_complete::generate(shell, &mut Cli::command(), name, &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// Writes a result and a line break.
fn print(out: &mut dyn Write, result: impl std::fmt::Display) -> Result<(), Error> {
    Ok(writeln!(out, "{}", result.to_string().trim_end()).and_then(|()| out.flush()).map_err(OutputError::from)?)
}
