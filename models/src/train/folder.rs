//! The output folder: a checkpoint while training is under way, and a PEFT adapter once it is done.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;

use super::History;
use super::lora::{Lora, Parameter};
use super::network::Adapters;
use crate::adapter::{CONFIG, WEIGHTS};
use crate::error::{Error, Result};

const HISTORY: &str = "training.json";
const CHECKPOINT: &str = "checkpoint.safetensors";
const LOCK: &str = ".lock";
const PARTIAL: &str = ".partial";

/// Held by one training at a time.
pub struct Folder {
    path: PathBuf,
    lock: File,
}

fn state(adapters: &mut Adapters) -> impl Iterator<Item = &mut Vec<f32>> {
    let parameters = adapters.iter_mut().flatten().flatten().flat_map(Lora::parameters);
    parameters.flat_map(|Parameter { values, moments: [first, second], .. }| [values, first, second])
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let refuse = |cause: &dyn std::fmt::Display| Error::file(path, cause);
        let is_ours = path.join(HISTORY).exists() || path.join(CHECKPOINT).exists();
        if !is_ours && [CONFIG, WEIGHTS].iter().any(|file| path.join(file).exists()) {
            return Err(refuse(&"it holds an adapter from elsewhere, which would be overwritten"));
        }
        let lock =
            fs::create_dir_all(path).and_then(|()| File::create(path.join(LOCK))).map_err(|error| refuse(&error))?;
        lock.try_lock().map_err(|_| refuse(&"another process is training into this folder"))?;
        Ok(Self { path: path.into(), lock })
    }

    /// The history of the training that was finished here, if one was.
    pub fn finished(&self, wanted: &History) -> Result<Option<History>> {
        let path = self.path.join(HISTORY);
        if !path.exists() {
            return Ok(None);
        }
        let history =
            self.same_training(&fs::read_to_string(&path).map_err(|error| Error::file(&path, error))?, wanted)?;
        Ok([CONFIG, WEIGHTS].iter().all(|file| self.path.join(file).exists()).then_some(history))
    }

    /// Puts the checkpoint's state into `adapters`, if there is one, and gives its history.
    pub fn resume(&self, wanted: &History, adapters: &mut Adapters) -> Result<Option<History>> {
        let path = self.path.join(CHECKPOINT);
        if !path.exists() {
            return Ok(None);
        }
        let refuse = |cause: &dyn std::fmt::Display| Error::file(&path, cause);
        let bytes = fs::read(&path).map_err(|error| refuse(&error))?;
        let (_, header) = SafeTensors::read_metadata(&bytes).map_err(|error| refuse(&error))?;
        let history = header
            .metadata()
            .as_ref()
            .and_then(|notes| notes.get("history"))
            .ok_or_else(|| refuse(&"it has no history"))?;
        let history = self.same_training(history, wanted)?;
        let tensors = SafeTensors::deserialize(&bytes).map_err(|error| refuse(&error))?;
        for (place, values) in state(adapters).enumerate() {
            let stored =
                tensors.tensor(&place.to_string()).ok().filter(|tensor| tensor.data().len() == 4 * values.len());
            bytemuck::cast_slice_mut(values)
                .copy_from_slice(stored.ok_or_else(|| refuse(&format!("tensor {place} is damaged")))?.data());
        }
        Ok(Some(history))
    }

    fn same_training(&self, stored: &str, wanted: &History) -> Result<History> {
        let history: History = serde_json::from_str(stored).map_err(|error| Error::file(&self.path, error))?;
        let [was, now] = [&history, wanted].map(|history| serde_json::json!([history.inputs, history.recipe]));
        let mut keys =
            (0..2).flat_map(|part| was[part].as_object().into_iter().flatten().map(move |(key, _)| (part, key)));
        match keys.find(|(part, key)| was[*part][key] != now[*part][key]) {
            Some((part, key)) => {
                let (was, now) = (&was[part][key], &now[part][key]);
                Err(Error::file(&self.path, format!("it holds another training: `{key}` was {was} and is now {now}")))
            }
            None => Ok(history),
        }
    }

    pub fn save_checkpoint(&self, history: &History, adapters: &mut Adapters) -> Result<()> {
        let tensors =
            state(adapters).enumerate().map(|(place, values)| (place.to_string(), vec![values.len()], &values[..]));
        self.save_tensors(CHECKPOINT, tensors, ("history", serde_json::json!(history).to_string()))
    }

    /// The config comes last, so that nothing loads a folder that is not whole.
    pub fn save_adapter(&self, history: &History, adapters: &Adapters, config: &Value) -> Result<()> {
        let tensors: Vec<_> =
            adapters.iter().flatten().flatten().flat_map(|lora| lora.tensors(|matrix| &matrix.values)).collect();
        let write = |text: String| move |partial: &Path| Ok(writeln!(File::create(partial)?, "{text}")?);
        self.replace(HISTORY, write(serde_json::json!(history).to_string()))?;
        self.save_tensors(
            WEIGHTS,
            tensors.iter().map(|(name, shape, values)| (name.clone(), shape.clone(), &values[..])),
            ("format", "pt".into()),
        )?;
        self.replace(CONFIG, write(format!("{config:#}")))?;
        match fs::remove_file(self.path.join(CHECKPOINT)) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(Error::file(&self.path, error)),
            _ => Ok(()),
        }
    }

    fn save_tensors<'a>(
        &self,
        name: &str,
        tensors: impl Iterator<Item = (String, Vec<usize>, &'a [f32])>,
        (key, note): (&str, String),
    ) -> Result<()> {
        self.replace(name, |partial| {
            let view =
                |(name, shape, values)| Ok((name, TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(values))?));
            let views: std::result::Result<Vec<_>, safetensors::SafeTensorError> = tensors.map(view).collect();
            Ok(safetensors::serialize_to_file(views?, Some(HashMap::from([(key.to_owned(), note)])), partial)?)
        })
    }

    /// A kill at any moment leaves the old file or the new one.
    fn replace(
        &self,
        name: &str,
        write: impl FnOnce(&Path) -> std::result::Result<(), Box<dyn std::error::Error>>,
    ) -> Result<()> {
        let (partial, path) = (self.path.join(PARTIAL), self.path.join(name));
        write(&partial).map_err(|error| Error::file(&path, error))?;
        let kept = File::options()
            .write(true)
            .open(&partial)
            .and_then(|file| file.sync_all())
            .and_then(|()| fs::rename(&partial, &path));
        kept.map_err(|error| Error::file(&path, error))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}
