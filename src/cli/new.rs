//! `new`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use include_dir::{Dir, DirEntry, include_dir};

use super::print;
use crate::Error;

static TEMPLATE: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates/new");

/// Names that the template already uses for something else, or that Rust keeps for itself.
const TAKEN: &str = "commonweal serde insta tempfile test core std alloc build deps examples incremental proc_macro \
    abstract as async await become box break const continue crate do dyn else enum extern false final fn for gen if impl \
    in let loop macro match mod move mut override priv pub ref return self static struct super trait true try type \
    typeof unsafe unsized use virtual where while yield";

/// Make a crate with a working game, a study, a snapshot test and this whole command line.
#[derive(Args)]
#[command(after_help = "Example:
  commonweal new stag-hunt && cd stag-hunt && cargo test")]
pub(super) struct New {
    /// The new folder. Its last part names the crate and the scenario
    name: PathBuf,
    /// Where the crate gets commonweal: a folder or a git URL [default: the source that this was built from]
    #[arg(long, value_name = "PATH|URL")]
    source: Option<String>,
}

impl New {
    pub fn execute(self, out: &mut dyn Write) -> Result<(), Error> {
        let refuse = |cause: &str| Error::Input(format!("{}: {cause}", self.name.display()));
        let name = self.name.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let library = name.replace('-', "_");
        let is_plain = library.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
        if !is_plain
            || !name.starts_with(|c: char| c.is_ascii_lowercase())
            || TAKEN.split(' ').any(|taken| taken == library)
        {
            return Err(refuse(
                "a crate's name starts with a small letter, holds only small letters, digits, `-` and `_`, and is not a reserved word",
            ));
        }
        if self.name.read_dir().map_or(self.name.exists(), |mut entries| entries.next().is_some()) {
            return Err(refuse("it exists already, and is not an empty folder"));
        }
        let source = dependency(self.source.as_deref().unwrap_or(env!("CARGO_MANIFEST_DIR")))?;
        let fill = |text: &str| text.replace("my_game", &library).replace("my-game", name).replace("SOURCE", &source);
        copy(&TEMPLATE, &self.name, &fill)
            .map_err(|error| Error::Failed(format!("{}: {error}", self.name.display())))?;
        print(out, format!("Made {}. In it, try:\n  cargo test\n  cargo run -- run study.toml", self.name.display()))
    }
}

/// The key of a Cargo dependency that says where commonweal is.
fn dependency(source: &str) -> Result<String, Error> {
    if source.contains("://") {
        return Ok(format!("git = {}", toml::Value::from(source)));
    }
    match fs::canonicalize(source).ok().filter(|folder| folder.join("Cargo.toml").is_file()) {
        Some(folder) => Ok(format!("path = {}", toml::Value::from(&*folder.to_string_lossy()))),
        None => Err(Error::Input(format!(
            "commonweal's source is not in {source}; give its folder or git URL with --source"
        ))),
    }
}

fn copy(template: &Dir, root: &Path, fill: &dyn Fn(&str) -> String) -> io::Result<()> {
    fs::create_dir_all(root.join(template.path()))?;
    template.entries().iter().try_for_each(|entry| match entry {
        DirEntry::Dir(inner) => copy(inner, root, fill),
        DirEntry::File(file) => {
            // Under their real names, cargo and git would act on these two in this repository.
            let name = match file.path().to_str() {
                Some("Cargo.toml.in") => Path::new("Cargo.toml"),
                Some("gitignore.in") => Path::new(".gitignore"),
                _ => file.path(),
            };
            fs::write(root.join(name), fill(&String::from_utf8_lossy(file.contents())))
        }
    })
}
