//! Compares the chosen device with the CPU, or times training on it, for `benches/gpu.py`. Prints lines of JSON.
//!
//!     device_check compare MODEL SCRATCH
//!     device_check train MODEL SCRATCH LENGTH STEPS
//!
//! `MODEL` is a folder with an adapter in `adapter/`, and `SCRATCH` is an empty one.

use std::error::Error;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use commonweal_models::steering::{Action, Capture, Passage, Pooling, Positions, Steer, Steering, Unit, Vector};
use commonweal_models::train::{History, Recipe, Training};
use commonweal_models::{Adapter, Checkpoint, Device, Engine, Job, Options, Piece, Prompt, Segment};
use safetensors::SafeTensors;
use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["compare", model, scratch] => compare(model, Path::new(scratch)),
        ["train", model, scratch, length, steps] => time(model, Path::new(scratch), length.parse()?, steps.parse()?),
        _ => Err("usage: device_check compare MODEL SCRATCH | train MODEL SCRATCH LENGTH STEPS".into()),
    }
}

fn compare(model: &str, scratch: &Path) -> Result<()> {
    let (cpu, device) = (Checkpoint::locate_on(model, Device::Cpu)?, Checkpoint::locate(model)?);
    if device.device() == Device::Cpu {
        return Err("the chosen device is the CPU, so there is nothing to compare".into());
    }
    let report = |check: &str, error: f64| println!("{}", json!({ "check": check, "error": error }));
    let expected = infer(&cpu, true)?;
    for (precision, full_precision) in [("f32", true), ("stored", false)] {
        let actual = infer(&device, full_precision)?;
        let gaps = actual.logprobs.iter().zip(&expected.logprobs).map(|(actual, expected)| (actual - expected).abs());
        report(&format!("log-probabilities, {precision}"), largest(gaps));
        report(&format!("blocks, {precision}"), largest_relative_error(&actual.blocks, &expected.blocks));
    }
    report("gradients, stored", largest_relative_error(&gradients(&device, scratch)?, &gradients(&cpu, scratch)?));
    Ok(())
}

/// It is not a number if any of them is not.
fn largest(errors: impl Iterator<Item = f64>) -> f64 {
    errors.map(f64::abs).max_by(f64::total_cmp).unwrap_or(f64::NAN)
}

fn largest_relative_error(actual: &[Vec<f32>], expected: &[Vec<f32>]) -> f64 {
    largest(actual.iter().zip(expected).map(|(actual, expected)| {
        let squares = |value: fn((&f32, &f32)) -> f32| -> f64 {
            actual.iter().zip(expected).map(|pair| f64::from(value(pair)).powi(2)).sum()
        };
        (squares(|(actual, expected)| actual - expected) / squares(|(_, expected)| *expected)).sqrt()
    }))
}

/// One token for each digit.
fn digits(count: usize) -> String {
    (0..count).map(|index| char::from(b'0' + (index * index / 7 % 10) as u8)).collect()
}

struct Inferred {
    logprobs: Vec<f64>,
    /// Each block's mean output.
    blocks: Vec<Vec<f32>>,
}

/// A ragged batch of plain, adapted and steered prompts that share their starts: cold, and then cached.
fn infer(checkpoint: &Checkpoint, full_precision: bool) -> Result<Inferred> {
    let engine = Engine::start_with(checkpoint, &Options { full_precision, ..Options::default() })?;
    let adapter = Arc::new(Adapter::load(&checkpoint.folder().join("adapter"), checkpoint)?);
    let capture = Capture { adapter: Some(adapter.clone()), ..Capture::new(0..checkpoint.layers(), Pooling::All) };
    let blocks = capture.run(&engine, [Passage::bare(digits(90))]).next().ok_or("nothing was captured")??;

    let (mut direction, mut steering) = (blocks.clone(), Steering::default());
    direction.values = (0..checkpoint.width()).map(|index| (index as f32).sin() / 10.0).collect();
    let (vector, add) =
        (Vector::new(checkpoint, "sines", &[0], &direction)?, Action::Add { scale: 1.0, unit: Unit::Raw });
    steering.steer(Steer::new(&vector, Some(&[0]), add, Positions::All)?);

    let texts: Vec<String> = ["1", "12", "7", "734", "735"].map(Into::into).into();
    let job = |(index, len): (usize, usize)| Job {
        adapter: (index % 3 == 1).then(|| adapter.clone()),
        hooks: if index % 4 == 2 { steering.attach().hooks } else { Vec::new() },
        ..Job::new(
            Prompt::Raw(digits(len.min(checkpoint.context_length() - 8))),
            vec![Segment::Score { texts: texts.clone() }],
        )
    };
    let mut logprobs = Vec::new();
    for _ in 0..2 {
        for completion in engine.run_all([600, 130, 65, 64, 1, 17, 63, 200].into_iter().enumerate().map(job)) {
            let Piece::Scored { logprobs: scores } = completion?.pieces.remove(0) else { unreachable!() };
            logprobs.extend(scores);
        }
    }
    Ok(Inferred { logprobs, blocks: blocks.values.chunks(blocks.width).map(<[f32]>::to_vec).collect() })
}

/// Trains on digits until `go_on` says no. It is asked before each step.
fn train(
    checkpoint: &Checkpoint,
    out: &Path,
    (from, recipe): (Option<&str>, Recipe),
    mut go_on: impl FnMut(&History) -> bool,
) -> Result<()> {
    let data = out.with_extension("jsonl");
    std::fs::write(&data, json!({ "text": digits(2 * recipe.length) }).to_string())?;
    let from = from.map(|from| checkpoint.folder().join(from));
    let training = Training { from, recipe: Recipe { batch: 1, epochs: 1000, ..recipe }, ..Training::new(data) };
    training.run(
        checkpoint,
        out,
        |history| if go_on(history) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) },
    )?;
    Ok(())
}

/// After one step with no clipping, AdamW's first moments are a tenth of the gradients.
fn gradients(checkpoint: &Checkpoint, scratch: &Path) -> Result<Vec<Vec<f32>>> {
    let out = scratch.join(checkpoint.device().to_string().replace(':', "-"));
    let recipe = Recipe { length: checkpoint.context_length().min(600), dropout: 0.0, clip: 1e9, ..Recipe::default() };
    train(checkpoint, &out, (Some("adapter"), recipe), |history| history.losses.is_empty())?;
    let bytes = std::fs::read(out.join("checkpoint.safetensors"))?;
    let state = SafeTensors::deserialize(&bytes)?;
    let moments = |place: usize| {
        Ok(state.tensor(&place.to_string())?.data().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    };
    (1..state.len()).step_by(3).map(moments).collect()
}

/// The tokens a second of the default recipe, without its first step.
fn time(model: &str, scratch: &Path, length: usize, steps: usize) -> Result<()> {
    let mut marks = Vec::new();
    train(
        &Checkpoint::locate(model)?,
        &scratch.join("timed"),
        (None, Recipe { length, ..Recipe::default() }),
        |history| {
            marks.push((Instant::now(), history.tokens));
            history.losses.len() <= steps
        },
    )?;
    let [_, (start, before), .., (end, after)] = marks[..] else { return Err("it takes at least one step".into()) };
    println!("{}", json!({ "tokens_per_second": (after - before) as f64 / (end - start).as_secs_f64() }));
    Ok(())
}
