//! A run's list of the stages that came before it, from which its report shows them.

use std::fs;
use std::path::{Path, PathBuf};

use commonweal_analysis::Summary;
use commonweal_analysis::section::Section;
use commonweal_sim::journal::{FILE_NAME, Journal, JournalError};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::files::replace_file;

const FILE: &str = "stages.json";

/// One run or adapter.
#[derive(Serialize, Deserialize)]
pub(crate) struct StageRecord {
    pub name: String,
    /// From the run's folder, so that both can be moved together.
    pub folder: PathBuf,
    /// How it went.
    pub note: String,
    /// Whether it is a run that measures something, and not one that makes training data.
    pub is_reported: bool,
}

impl StageRecord {
    pub fn save(records: &[Self], run: &Path) -> Result<(), JournalError> {
        if records.is_empty() {
            Ok(())
        } else {
            replace_file(&run.join(FILE), &format!("{:#}\n", serde_json::json!(records)))
        }
    }

    /// Adds the stages of the run in `folder`, if it has any.
    pub fn add_to(summary: &mut Summary, folder: &Path) -> Result<(), Error> {
        let path = folder.join(FILE);
        if !path.exists() {
            return Ok(());
        }
        let refuse = |cause: &dyn std::fmt::Display| Error::Input(format!("{}: {cause}", path.display()));
        let text = fs::read_to_string(&path).map_err(|error| refuse(&error))?;
        let records: Vec<Self> = serde_json::from_str(&text).map_err(|error| refuse(&error))?;
        let (mut rows, mut findings) = (vec![["stage", "folder", "outcome"].map(String::from).to_vec()], Vec::new());
        for Self { name, folder: place, note, is_reported } in records {
            if is_reported && folder.join(&place).join(FILE_NAME).exists() {
                summary.add_stage(&name, Summary::of(&Journal::open(folder.join(&place))?)?);
            } else if is_reported {
                findings.push(format!("The figures of stage {name} are left out, since {} is gone.", place.display()));
            }
            rows.push(vec![name, place.display().to_string(), note]);
        }
        summary.sections.push(Section { title: "Stages".into(), findings, tables: vec![rows], figures: Vec::new() });
        Ok(())
    }
}
