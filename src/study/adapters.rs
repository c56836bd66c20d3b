//! Adding adapters to a survey without editing its file.

use std::path::Path;

use toml::{Table, Value};

use super::Study;
use super::seating::Seating;
use crate::Error;
use crate::brains::is_local;

impl Study {
    /// Adds a condition to a survey, in which the baseline's subject has a PEFT adapter. Several folders are replicates.
    /// It is called `name`, or else after the first folder as that is written.
    pub fn adapter(mut self, name: Option<&str>, folders: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let first = folders.first().map(|folder| folder.as_ref().components().as_path().to_string_lossy());
        let name = name.or(first.as_deref()).unwrap_or_default();
        self.add_adapter(name, folders)
            .map_err(|cause| Error::Input(format!("cannot add the adapter {name}: {cause}")))?;
        Ok(self)
    }

    fn add_adapter(&mut self, name: &str, folders: &[impl AsRef<Path>]) -> Result<(), String> {
        if self.table.get("scenario").and_then(Value::as_str) != Some("survey") {
            return Err("only a survey takes one; in a game, give a seat the adapter with --seat".into());
        }
        let group = |key: &str| self.table.get(key).and_then(Value::as_table).cloned().unwrap_or_default();
        let (mut brains, mut conditions) = (group("brains"), group("conditions"));
        if brains.contains_key(name) || conditions.contains_key(name) {
            return Err("the study has that name already; write NAME=DIR".into());
        }
        let listed = if conditions.is_empty() { &brains } else { &conditions };
        let baseline = self.table.get("baseline").and_then(Value::as_str).or(listed.keys().next().map(String::as_str));
        let mut subject = baseline.unwrap_or_default().to_owned();
        if let Some(mut condition) = conditions.get(&subject).cloned() {
            let mut seating: Seating = condition.get("seats").and_then(|seats| seats.clone().try_into().ok()).ok_or(
                format!("the `seats` of condition `{subject}` cannot be read; run the study alone to see why"),
            )?;
            subject = seating.replace_first("Subject", name).unwrap_or_default();
            condition["seats"] = Value::try_from(seating).expect("names are TOML");
            conditions.insert(name.into(), condition);
        }
        let base = brains.get(&subject).and_then(Value::as_table).filter(|table| is_local(table));
        let mut brain: Table = base.ok_or(format!("the baseline's brain `{subject}` is not a local model"))?.clone();
        let absolute = |folder: &Path| match std::fs::canonicalize(folder) {
            Ok(path) => Ok(Value::from(&*path.to_string_lossy())),
            Err(error) => Err(format!("{}: {error}", folder.display())),
        };
        let folders = folders.iter().map(|folder| absolute(folder.as_ref())).collect::<Result<Vec<_>, _>>()?;
        brain.insert("adapter".into(), folders.into());
        brains.insert(name.into(), brain.into());
        self.table.extend([("brains".into(), brains.into()), ("conditions".into(), conditions.into())]);
        Ok(())
    }
}
