//! Fixtures and short ways to write jobs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use commonweal_models::{Adapter, BlockOutput, Checkpoint, Engine, Hook, Job, Options, Piece, Prompt, Segment};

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

    fn needs_every_position(&self) -> bool {
        true
    }
}
