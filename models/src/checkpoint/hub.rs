//! Fetches a model's files from the Hugging Face hub into the cache that Python's clients share.

use std::path::PathBuf;

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{CONFIG, INDEX, Json, OPTIONAL_FILES, TOKENIZER, WEIGHTS, config::Config, shard_names};
use crate::error::{Error, Result};

/// `owner/name`, or `owner/name@revision`.
#[derive(Clone, Debug, PartialEq)]
pub struct HubName {
    pub owner: String,
    pub name: String,
    pub revision: Option<String>,
}

impl HubName {
    pub fn parse(text: &str) -> Option<Self> {
        let (repository, revision) = text.split_once('@').map_or((text, None), |(left, right)| (left, Some(right)));
        let (owner, name) = repository.split_once('/')?;
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        (is_word(owner) && is_word(name) && revision.is_none_or(|revision| revision.split('/').all(is_word)))
            .then(|| Self { owner: owner.into(), name: name.into(), revision: revision.map(Into::into) })
    }

    /// The folder that holds the model. Files in the cache are used without asking the hub.
    pub fn download(&self) -> Result<PathBuf> {
        let client = HFClientSync::new().map_err(|e| self.error(e))?;
        let config = self.fetch(&client, self.revision.as_deref().unwrap_or("main"), CONFIG);
        let config = config.map_err(|e| self.error(e))?;
        // Before gigabytes are fetched for a model that would be refused.
        Config::parse(&Json::read(&config)?)?;
        let folder = config.parent().unwrap_or(&config).to_owned();
        // The folder is named after the commit, which keeps all files to one revision.
        let commit = folder.file_name().unwrap_or_default().to_string_lossy();
        let fetch = |file: &str| self.fetch(&client, &commit, file);
        let fetch_optional = |file: &str| match fetch(file) {
            Ok(_) => Ok(true),
            Err(HFError::EntryNotFound { .. }) => Ok(false),
            Err(HFError::LocalEntryNotFound { .. }) if is_offline() => Ok(false),
            Err(error) => Err(self.error(error)),
        };
        fetch(TOKENIZER).map_err(|e| self.error(e))?;
        for file in OPTIONAL_FILES {
            fetch_optional(file)?;
        }
        if !fetch_optional(WEIGHTS)? {
            fetch_optional(INDEX)?;
        }
        for file in shard_names(&folder)? {
            fetch(&file).map_err(|e| self.error(e))?;
        }
        Ok(folder)
    }

    fn fetch(&self, client: &HFClientSync, revision: &str, file: &str) -> hf_hub::HFResult<PathBuf> {
        let repository = client.model(&self.owner, &self.name);
        let request = || repository.download_file().filename(file).revision(revision);
        match request().local_files_only(true).send() {
            Err(HFError::LocalEntryNotFound { .. }) if !is_offline() => request().progress(Bar::new(file)).send(),
            known => known,
        }
    }

    fn error(&self, error: HFError) -> Error {
        let advice = match error {
            HFError::AuthRequired { .. } | HFError::Forbidden { .. } => {
                "; check the name, and set HF_TOKEN if the model is gated or private"
            }
            _ => "",
        };
        let revision = self.revision.as_ref().map(|revision| format!("@{revision}")).unwrap_or_default();
        Error::Locate {
            name: format!("{}/{}{revision}", self.owner, self.name),
            cause: format!("there is no such folder, and it could not be fetched from the hub: {error}{advice}"),
        }
    }
}

fn is_offline() -> bool {
    std::env::var("HF_HUB_OFFLINE").is_ok_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

/// One file's progress, on standard error.
struct Bar(ProgressBar);

impl Bar {
    fn new(file: &str) -> Self {
        let style = ProgressStyle::with_template("downloading {msg} {wide_bar} {bytes}/{total_bytes} {eta}");
        let bar = ProgressBar::no_length().with_style(style.expect("a valid template"));
        Self(bar.with_message(file.to_owned()).with_finish(ProgressFinish::AndClear))
    }
}

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => self.0.set_length(*total_bytes),
            DownloadEvent::Progress { files } => files.iter().for_each(|f| self.0.set_position(f.bytes_completed)),
            DownloadEvent::AggregateProgress { bytes_completed, .. } => self.0.set_position(*bytes_completed),
            DownloadEvent::Complete => self.0.finish_and_clear(),
        }
    }
}
