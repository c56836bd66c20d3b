//! Times the steps of a training after its first, for `benches/training.py`. Prints one line of JSON.
//!
//!     cargo run --release -p commonweal-models --example training_speed -- MODEL DATA STEPS DROPOUT
//!
//! A step is 2 sequences of up to 512 tokens, at rank 32.

use std::ops::ControlFlow;
use std::time::Instant;

use commonweal_models::Checkpoint;
use commonweal_models::train::{Recipe, Training};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, model, data, steps, dropout] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give MODEL DATA STEPS DROPOUT".into());
    };
    let recipe = Recipe { rank: 32, length: 512, batch: 2, dropout: dropout.parse()?, ..Recipe::default() };
    let (training, steps) = (Training { recipe, ..Training::new(data) }, steps.parse::<usize>()?);
    let mut before_steps = Vec::new();
    training.run(&Checkpoint::locate(model)?, tempfile::tempdir()?.path(), |history| {
        before_steps.push((Instant::now(), history.tokens));
        if history.losses.len() < steps { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    let [_, (start, first), .., (end, last)] = before_steps[..] else { return Err("it takes at least 2 steps".into()) };
    println!("{}", serde_json::json!({ "tokens_per_s": (last - first) as f64 / (end - start).as_secs_f64() }));
    Ok(())
}
