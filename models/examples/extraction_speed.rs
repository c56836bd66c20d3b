//! Times the mean of every block's output over each line of a file, for `benches/extraction.py`. Prints the seconds.
//!
//!     cargo run --release -p commonweal-models --example extraction_speed -- MODEL TEXTS
//!
//! The texts are read twice and the second time counts. It reuses the first's memory, and none of its work.

use std::time::Instant;

use commonweal_models::Checkpoint;
use commonweal_models::steering::{Capture, Mean, Passage, Pooling};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, model, texts] = &std::env::args().collect::<Vec<_>>()[..] else { return Err("give MODEL TEXTS".into()) };
    let (checkpoint, texts) = (Checkpoint::locate(model)?, std::fs::read_to_string(texts)?);
    let (engine, capture) = (Capture::engine(&checkpoint)?, Capture::new(0..checkpoint.layers(), Pooling::All));
    let read = || {
        let (start, rows, mut mean) = (Instant::now(), engine.work().rows, Mean::default());
        let all =
            capture.run(&engine, texts.lines().map(Passage::bare)).try_for_each(|one| one.map(|one| mean.add(&one)));
        all.map(|()| (start.elapsed(), engine.work().rows - rows))
    };
    let ((_, first_rows), (time, rows)) = (read()?, read()?);
    if rows < first_rows {
        return Err(format!("the second reading took {rows} rows, and the first {first_rows}").into());
    }
    println!("{}", time.as_secs_f64());
    Ok(())
}
