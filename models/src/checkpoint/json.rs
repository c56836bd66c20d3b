//! Settings files, read so that every error names the file and the key.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Error, Result};

/// A JSON object, in which `null` counts as absent.
#[derive(Clone)]
pub struct Json {
    path: PathBuf,
    pub fields: Map<String, Value>,
}

impl Json {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|e| Error::file(path, e))?;
        Ok(Self { path: path.to_owned(), fields: serde_json::from_slice(&bytes).map_err(|e| Error::file(path, e))? })
    }

    /// An empty object where the file does not exist.
    pub fn read_optional(path: &Path) -> Result<Self> {
        if path.exists() { Self::read(path) } else { Ok(Self { path: path.to_owned(), fields: Map::new() }) }
    }

    pub fn error(&self, cause: impl Display) -> Error {
        Error::file(&self.path, cause)
    }

    /// The refusal of the value under `key`.
    pub fn unsupported(&self, key: &str) -> Error {
        self.error(format!("`{key}` = {} is not implemented", self.fields.get(key).unwrap_or(&Value::Null)))
    }

    pub fn value(&self, key: &str) -> Option<&Value> {
        self.fields.get(key).filter(|value| !value.is_null())
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.value(key).map(|value| T::deserialize(value).map_err(|e| self.error(format!("`{key}`: {e}")))).transpose()
    }

    pub fn need<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| self.error(format!("`{key}` is missing")))
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.get(key)?.unwrap_or(false))
    }

    pub fn object(&self, key: &str) -> Result<Option<Self>> {
        Ok(self.get(key)?.map(|fields| Self { path: self.path.clone(), fields }))
    }

    /// A value that may be given once or as a list.
    pub fn one_or_many<T: DeserializeOwned>(&self, key: &str) -> Result<Vec<T>> {
        match self.value(key) {
            Some(Value::Array(_)) => self.need(key),
            _ => Ok(self.get(key)?.into_iter().collect()),
        }
    }
}
