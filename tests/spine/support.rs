//! What the tests share.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use commonweal::analysis::{Table, TranscriptOptions};
use commonweal::prelude::*;
use tempfile::TempDir;

pub type Row = HashMap<String, String>;

pub fn folder() -> TempDir {
    tempfile::tempdir().unwrap()
}

pub fn study(text: &str) -> Study {
    Study::parse(text).unwrap()
}

/// A finished run, and the folder that it lasts as long as.
pub fn play(lab: &Lab, text: &str) -> (Run, TempDir) {
    let folder = folder();
    (lab.run(&study(text), folder.path()).unwrap(), folder)
}

pub fn rows(run: &Run, table: Table) -> Vec<Row> {
    csv::Reader::from_reader(run.table(table).unwrap().as_bytes()).deserialize().map(Result::unwrap).collect()
}

pub fn metric(run: &Run, condition: &str, name: &str) -> Option<f64> {
    run.summary().unwrap().conditions[condition].metrics[name].value
}

pub fn with_prompts(run: &Run) -> String {
    run.transcript_with(&TranscriptOptions { prompts: true, ..Default::default() }).unwrap()
}

/// Answers a number at random from the lower `share` of its range, and anything else as the stock scripts do.
pub fn at_random(request: &Request, share: f64) -> Result<Value, Failure> {
    match &request.shape().form {
        commonweal::sim::Form::Number(number) => Ok(request.stream().below((number.max * share) as usize + 1).into()),
        _ => request.cue("routine"),
    }
}

pub struct Outcome {
    pub status: i32,
    pub out: String,
    pub err: String,
}

/// Runs the command in `folder`, where it cannot reach a model hub.
pub fn commonweal(folder: &Path, arguments: &[&str]) -> Outcome {
    let mut command = Command::new(env!("CARGO_BIN_EXE_commonweal"));
    let output =
        command.current_dir(folder).env("HF_HUB_OFFLINE", "1").env("HF_HOME", folder).args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { status: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}
