//! What the tests share.

use std::path::{Path, PathBuf};
use std::process::Command;

use commonweal::models::Checkpoint;
use commonweal::models::steering::Vector;
use tempfile::TempDir;

pub const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/steering/fixtures");

pub fn model(name: &str) -> String {
    format!("{}/models/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub fn checkpoint(name: &str) -> Checkpoint {
    Checkpoint::locate(&model(name)).unwrap()
}

/// What the program printed, or its complaint about bad input.
pub fn commonweal(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let output = Command::new(env!("CARGO_BIN_EXE_commonweal")).current_dir(folder).args(arguments).output().unwrap();
    let [out, complaint] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    match output.status.code() {
        Some(0) => Ok(out),
        Some(2) => Err(complaint),
        other => panic!("status {other:?}: {complaint}"),
    }
}

/// A folder with `v.safetensors` in it.
#[derive(Debug)]
pub struct Made {
    pub folder: TempDir,
    pub file: PathBuf,
    pub vector: Vector,
}

pub fn make(name: &str, data: &str, more: &[&str]) -> Result<Made, String> {
    let folder = TempDir::new().unwrap();
    let arguments = ["vector", "--model", &model(name), "--data", data, "--out", "v.safetensors"];
    commonweal(folder.path(), &[&arguments, more].concat())?;
    let file = folder.path().join("v.safetensors");
    Ok(Made { vector: Vector::load(&file, &checkpoint(name)).unwrap(), file, folder })
}

/// The mean difference of the statements, with a floor and a gap.
pub fn calibrated(name: &str) -> Made {
    let more = ["--floor", "75", "--gap", &format!("{}/adapter", model(name)), "base"];
    make(name, &format!("{DATA}/statements.csv"), &more).unwrap()
}

pub fn values(vector: &Vector) -> Vec<f64> {
    vector.directions.values().flat_map(|direction| &direction.values).map(|value| f64::from(*value)).collect()
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T, impl ToString>, expected: &str) {
    let message = result.map_err(|error| error.to_string()).unwrap_err();
    assert!(message.contains(expected), "{message:?} does not mention {expected:?}");
}

#[track_caller]
pub fn assert_close(ours: &[f64], theirs: &[f64], tolerance: f64, what: &str) {
    assert_eq!(ours.len(), theirs.len(), "{what}");
    assert!(ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() <= tolerance), "{what}: {ours:?} is not {theirs:?}");
}
