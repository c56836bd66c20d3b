//! Fetches a model's files from the Hugging Face hub into the cache that Python's clients share.

use std::path::{Path, PathBuf};

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{
    CONFIG, INDEX, Json, OPTIONAL_FILES, TOKENIZER, WEIGHTS, config::Config, layout::Layout, shard_names, spare_memory,
};
use crate::Device;
use crate::error::{Error, Result};
use crate::kernel::Format;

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
    pub fn download(&self, device: Device) -> Result<PathBuf> {
        let client = HFClientSync::new().map_err(|e| self.error(e))?;
        let config = self.fetch(&client, self.revision.as_deref().unwrap_or("main"), CONFIG);
        let config = config.map_err(|e| self.error(e))?;
        // Before gigabytes are fetched for a model that would be refused.
        let layout = Layout::new(&Config::parse(&Json::read(&config)?)?, false);
        let folder = config.parent().unwrap_or(&config).to_owned();
        spare_memory(&folder, &layout, Format::Bf16, device)?;
        // The folder is named after the commit, which keeps all files to one revision.
        let commit = folder.file_name().unwrap_or_default().to_string_lossy();
        let fetch = |file: &str| self.fetch(&client, &commit, file);
        let fetch_optional = |file: &str| match fetch(file) {
            Ok(_) => Ok(true),
            Err(HFError::EntryNotFound { .. }) => {
                // Without the mark, which mirrors do not cause, the next run would need the network to learn this.
                let _ = mark_absent(&folder, file);
                Ok(false)
            }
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
            HFError::Request { .. } => "; HF_HUB_OFFLINE=1 makes do with the files in the cache",
            _ => "",
        };
        let revision = self.revision.as_ref().map(|revision| format!("@{revision}")).unwrap_or_default();
        Error::Locate {
            name: format!("{}/{}{revision}", self.owner, self.name),
            cause: format!("there is no such folder, and it could not be fetched from the hub: {error}{advice}"),
        }
    }
}

/// Records, as the hub's clients do, that a commit has no such file.
fn mark_absent(snapshot: &Path, file: &str) -> std::io::Result<()> {
    let marks = snapshot.join("../../.no_exist").join(snapshot.file_name().unwrap_or_default());
    std::fs::create_dir_all(&marks)?;
    std::fs::write(marks.join(file), "")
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

#[cfg(test)]
mod tests {
    use super::HubName;

    #[test]
    fn names_are_told_from_paths() {
        let name = HubName::parse("EleutherAI/gpt-j-6b@refs/pr/40").unwrap();
        assert_eq!(
            (&*name.owner, &*name.name, name.revision.as_deref()),
            ("EleutherAI", "gpt-j-6b", Some("refs/pr/40"))
        );
        for path in ["gpt2", "./a", "../a", "/a/b", "a/b/c", "a/b@", "a/b@../c", "a b/c"] {
            assert_eq!(HubName::parse(path), None, "{path}");
        }
    }
}
