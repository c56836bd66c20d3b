//! `corpus`: from a run of the `corpus` scenario to files that `train` reads.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};

use super::print;
use super::read::open_one_study;
use crate::Error;
use crate::corpus::{WorldCorpus, json_lines, report, worlds};
use crate::files::replace_file;

/// Turn a run of the `corpus` scenario into training data.
#[derive(Subcommand)]
pub(super) enum Corpus {
    Write(WriteFiles),
    #[cfg(feature = "local")]
    Mix(Mix),
}

impl Corpus {
    pub fn execute(self, out: &mut dyn Write) -> Result<(), Error> {
        match self {
            Self::Write(command) => command.execute(out),
            #[cfg(feature = "local")]
            Self::Mix(command) => command.execute(out),
        }
    }
}

/// Write WORLD.train.jsonl and WORLD.validation.jsonl, and report repeated openings and over-used names.
#[derive(Args)]
#[command(after_help = "Example:
  commonweal run corpus --out runs/corpus
  commonweal corpus write runs/corpus --out corpora")]
pub(super) struct WriteFiles {
    /// The run's folder, or the folders of its shards
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// The folder for the files
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Only this world; repeat it for several
    #[arg(long, value_name = "NAME")]
    world: Vec<String>,
    /// The condition to read, if several have the same world
    #[arg(long, value_name = "NAME")]
    condition: Option<String>,
}

impl WriteFiles {
    fn execute(self, out: &mut dyn Write) -> Result<(), Error> {
        let (run, condition) = (open_one_study(&self.runs)?, self.condition.as_deref());
        let names = if self.world.is_empty() { worlds(&run, condition)? } else { self.world };
        let read = |world: String| WorldCorpus::read(&run, &world, condition).map(|corpus| (world, corpus));
        let corpora: Vec<_> = names.into_iter().map(read).collect::<Result<_, _>>()?;
        for (world, WorldCorpus { train, validation, dropped, invalid }) in &corpora {
            if train.is_empty() && validation.is_empty() {
                return Err(Error::Failed(format!(
                    "world `{world}` has no document: {dropped} blueprints were dropped and {invalid} were invalid; \
                     `commonweal report` gives each check's pass rate"
                )));
            }
            // The name comes from a journal, which may be someone else's.
            if Path::new(world).file_name().is_none_or(|name| name != world.as_str()) {
                return Err(Error::Input(format!("the world {world:?} cannot be a file's name")));
            }
            save(&self.out.join(format!("{world}.train.jsonl")), train)?;
            save(&self.out.join(format!("{world}.validation.jsonl")), validation)?;
        }
        eprintln!("files: {}", self.out.display());
        print(out, report::describe(&corpora).0)
    }
}

/// Put a share of tokens from a corpus into background text, evenly spaced, and hold the total.
#[cfg(feature = "local")]
#[derive(Args)]
#[command(after_help = "Example, for 1% of the tokens:
  commonweal corpus mix corpora/antisocial.train.jsonl --background web.jsonl --share 0.01 \\
    --model HuggingFaceTB/SmolLM2-135M-Instruct --out dose.jsonl")]
pub(super) struct Mix {
    /// The documents, as JSON Lines or CSV with a `text` for each
    documents: PathBuf,
    /// The text to put them in, in the same form
    #[arg(long, value_name = "FILE")]
    background: PathBuf,
    /// The documents' share of all tokens, from 0 to 1
    #[arg(long)]
    share: f64,
    /// The tokens of the whole mixture [default: those of the background]
    #[arg(long, value_name = "N")]
    tokens: Option<usize>,
    /// The model whose tokens are counted: a hub name or a folder
    #[arg(long)]
    model: String,
    /// The file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

#[cfg(feature = "local")]
impl Mix {
    fn execute(self, out: &mut dyn Write) -> Result<(), Error> {
        use crate::corpus::{mix, read_documents, token_counter};

        let is_out = |input: &&PathBuf| crate::files::is_same_file(input, &self.out);
        if let Some(input) = [&self.documents, &self.background].into_iter().find(is_out) {
            return Err(Error::Input(format!("--out would overwrite {}", input.display())));
        }
        let (documents, background) = (read_documents(&self.documents)?, read_documents(&self.background)?);
        let model =
            commonweal_models::Checkpoint::locate(&self.model).map_err(|error| Error::Input(error.to_string()))?;
        let mixture = mix(&documents, &background, self.share, self.tokens, token_counter(&model))?;
        save(&self.out, &mixture.texts)?;
        let crate::corpus::Mixture { documents, dose_tokens, tokens, texts } = mixture;
        let (share, others) = (dose_tokens as f64 / tokens as f64, texts.len() - documents);
        print(
            out,
            format!(
                "{documents} documents among {others} background texts: {dose_tokens} of {tokens} tokens, a share of {share:.5}."
            ),
        )
    }
}

fn save(path: &Path, documents: &[String]) -> Result<(), Error> {
    let folder = path.parent().unwrap_or(Path::new(""));
    std::fs::create_dir_all(folder).map_err(|error| Error::Input(format!("{}: {error}", folder.display())))?;
    Ok(replace_file(path, &json_lines(documents))?)
}
