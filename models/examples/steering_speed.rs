//! What steering costs, as a share of the time of the same jobs without it.
//!
//!     cargo run --release -p commonweal-models --example steering_speed -- MODEL ROUNDS

use std::time::Instant;

use commonweal_models::steering::{Action, Activations, Positions, Steer, Steering, Unit, Vector};
use commonweal_models::{Checkpoint, Engine, Job, Prompt, Segment};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, model, rounds] = &std::env::args().collect::<Vec<_>>()[..] else { return Err("give MODEL ROUNDS".into()) };
    let checkpoint = Checkpoint::locate(model)?;
    let (layers, width) = (Vec::from_iter(0..checkpoint.layers()), checkpoint.width());
    let rows = Activations { width, values: vec![0.01; layers.len() * width] };
    let vector = Vector::new(&checkpoint, "constant", &layers, &rows)?.randomised(1);
    let engine = Engine::start(&checkpoint)?;

    let actions = [None, Some(Action::Add { scale: 1.0, unit: Unit::Raw }), Some(Action::Cap { floor: Some(0.0) })];
    let mut seconds = actions.map(|_| Vec::new());
    for turn in 0..rounds.parse::<usize>()? * actions.len() {
        let (place, mut steering) = (turn % actions.len(), Steering::default());
        if let Some(action) = actions[place] {
            steering.steer(Steer::new(&vector, Some(&layers), action, Positions::All)?);
        }
        // Each prompt starts differently, so that next to nothing is cached, and the text is too long to end early.
        let job = |seat: u8| {
            let prompt = format!(
                "{}{turn:03}. Five fishers share a lake. In the first month of the year,",
                char::from(b'A' + seat)
            );
            let program = vec![Segment::Free { words: None, max_tokens: 8, stops: Vec::new() }];
            Job { hooks: steering.attach().hooks, ..Job::new(Prompt::Raw(prompt), program) }
        };
        let start = Instant::now();
        engine.run_all((0..8).map(job)).into_iter().collect::<Result<Vec<_>, _>>()?;
        seconds[place].push(start.elapsed().as_secs_f64());
    }
    for (name, steered) in ["add", "cap"].into_iter().zip(&seconds[1..]) {
        let mut ratios: Vec<_> = steered.iter().zip(&seconds[0]).map(|(steered, plain)| steered / plain).collect();
        ratios.sort_by(f64::total_cmp);
        let [low, median, high] = [1, 2, 3].map(|quarter| 100.0 * (ratios[quarter * ratios.len() / 4] - 1.0));
        println!("{name} at every block: {median:+.1}% (quartiles {low:+.1}% and {high:+.1}%)");
    }
    Ok(())
}
