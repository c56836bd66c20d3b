//! Fixtures and short ways to write jobs.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use commonweal_models::{
    Adapter, BlockOutput, Checkpoint, Engine, Error, Hook, Job, Language, Message, Options, Piece, Prompt, Segment,
};
use serde_json::Value;
use tempfile::TempDir;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

pub fn locate(folder: &Path) -> Checkpoint {
    Checkpoint::locate(folder.to_str().unwrap()).unwrap()
}

pub fn start(name: &str, options: &Options) -> Engine {
    Engine::start_with(&locate(&fixture(name)), options).unwrap()
}

pub fn full_precision() -> Options {
    Options { full_precision: true, ..Options::default() }
}

pub fn adapter(name: &str) -> Arc<Adapter> {
    Arc::new(Adapter::load(&fixture(name).join("adapter"), &locate(&fixture(name))).unwrap())
}

pub fn raw(prompt: &str, program: impl IntoIterator<Item = Segment>) -> Job {
    Job::new(Prompt::Raw(prompt.into()), program.into_iter().collect())
}

pub fn score(texts: &[impl ToString]) -> Segment {
    Segment::Score { texts: texts.iter().map(ToString::to_string).collect() }
}

pub fn free(words: Option<usize>, max_tokens: usize, stops: &[&str]) -> Segment {
    Segment::Free { words, max_tokens, stops: stops.iter().map(ToString::to_string).collect() }
}

pub fn pick(options: &[&[&str]]) -> Segment {
    Segment::Pick { options: options.iter().map(|texts| texts.iter().map(ToString::to_string).collect()).collect() }
}

pub fn chat(content: &str, program: impl IntoIterator<Item = Segment>) -> Job {
    Job::new(
        Prompt::Chat(vec![Message { role: "user".into(), content: content.into() }]),
        program.into_iter().collect(),
    )
}

/// A copy of a folder's files, to be altered.
pub fn copy(folder: &Path) -> TempDir {
    let copy = TempDir::new().unwrap();
    for file in folder.read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
        std::fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    copy
}

/// Sets some keys of a JSON file.
pub fn edit(file: &Path, changes: Value) {
    let mut json: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    json.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    std::fs::write(file, json.to_string()).unwrap();
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T, Error>, expected: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(expected), "{message:?} does not mention {expected:?}");
}

/// The log-probabilities of a job's last segment.
pub fn logprobs(engine: &Engine, job: Job) -> Vec<f64> {
    match engine.run(job).unwrap().pieces.pop() {
        Some(Piece::Scored { logprobs }) => logprobs,
        other => panic!("{other:?}"),
    }
}

#[track_caller]
pub fn assert_close<T: Copy + Into<f64>>(actual: &[T], expected: &[T], tolerance: f64, what: &str) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    for (index, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
        let (actual, expected): (f64, f64) = (actual.into(), expected.into());
        assert!((actual - expected).abs() <= tolerance, "{what}, at {index}: {actual} is not {expected}");
    }
}

/// Keeps every block's output at every position of the context.
#[derive(Default)]
pub struct Capture(Mutex<BTreeMap<(usize, usize), Vec<f32>>>);

impl Capture {
    /// By block, then position.
    pub fn values(&self) -> Vec<f32> {
        self.0.lock().unwrap().values().flatten().copied().collect()
    }
}

impl Hook for Capture {
    fn content_hash(&self) -> &str {
        "capture"
    }

    fn after_block(&self, output: BlockOutput<'_>) {
        if !output.hypothetical {
            let rows = output.positions.iter().zip(output.rows.chunks(output.width));
            self.0.lock().unwrap().extend(rows.map(|(&position, row)| ((output.layer, position), row.to_vec())));
        }
    }

    fn must_see(&self, _prompt_tokens: usize) -> std::ops::Range<usize> {
        0..usize::MAX
    }
}

/// Adds a constant to the first value of block 0's output.
pub struct Steer(f32, String);

impl Steer {
    pub fn by(amount: f32) -> Arc<dyn Hook> {
        Arc::new(Self(amount, format!("steer {amount}")))
    }
}

impl Hook for Steer {
    fn content_hash(&self) -> &str {
        &self.1
    }

    fn after_block(&self, output: BlockOutput<'_>) {
        if output.layer == 0 {
            output.rows.iter_mut().step_by(output.width).for_each(|value| *value += self.0);
        }
    }
}

/// A space, then a whole number up to the bound, without leading zeros.
pub struct UpTo(pub u32);

impl Language for UpTo {
    fn could_start(&self, text: &str) -> bool {
        text.is_empty() || text == " " || self.accepts(text)
    }

    fn accepts(&self, text: &str) -> bool {
        text.trim_start().parse::<u32>().is_ok_and(|number| number <= self.0 && text == format!(" {number}"))
    }
}
